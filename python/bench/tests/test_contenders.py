"""The peers' code on the CPU: Triton's interpreter, and the check that judges them."""

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

import torch

import pilot
from cases import CACHES, OPS, Case
from contenders import FORMS, compiled, copies, forms, triton_forms
from contenders.form import Operands
from reference import DTYPES, FUNCTIONS, Reference, WrongOutput, arguments
from suites import SUITES


def operands_of(case, folder=None):
    torch.manual_seed(0)
    x = (3 * torch.randn(case.rows, case.cols) - 1).to(DTYPES[case.dtype])
    return Operands(case, x, (1 + torch.randn(case.cols) / 5).to(x.dtype), folder)


def output_of(form, operands):
    return form.build(operands)(operands.x, torch.full_like(operands.x, torch.nan))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_every_triton_family_is_right(op, dtype, monkeypatch):
    monkeypatch.setattr(triton_forms, "MIB", 1)
    case = Case(op, dtype, 9, 2500)
    operands = operands_of(case)
    reference = Reference(op, operands.x, operands.weight)
    for form in (
        triton_forms.split(case, 1024, 4, pdl=False),
        triton_forms.split(case, 1024, 4, slab_mib=1, store="evict_first", pdl=False),
        triton_forms.whole(case, 1024, 4, pdl=False),
        triton_forms.whole(case, 4096, 4, pdl=False),
    ):
        reference.check(output_of(form, operands))


def test_the_triton_copy_copies_a_tail():
    case = Case("softmax", "f16", 3, 1001)
    operands = operands_of(case)
    form = copies.triton_copy(case, 128, 1, "", "evict_first", programmatic=False)
    assert torch.equal(output_of(form, operands), operands.x)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_check_passes_pytorch_and_fails_wrong_outputs(op, dtype):
    operands = operands_of(Case(op, dtype, 2, 32000))
    reference = Reference(op, operands.x, operands.weight)
    y = FUNCTIONS[op](*arguments(op, operands.x.float(), operands.weight.float()))
    y = y.to(operands.x.dtype)
    reference.check(y)
    unwritten = y.clone()
    unwritten[1, -1] = torch.nan
    for wrong in (unwritten, y * (1.0001 if dtype == "f32" else 1.05), y[:1]):
        with pytest.raises(WrongOutput):
            reference.check(wrong)


def test_inductor_knows_every_option():
    known = set(torch._inductor.list_options())
    assert all(set(options) <= known for options in compiled.OPTIONS.values())
    mode = torch._inductor.list_mode_options("max-autotune-no-cudagraphs")
    assert mode == compiled.AUTOTUNE


def test_every_case_has_distinctly_named_forms_of_the_main_contenders():
    for case in SUITES["protocol"].cases + SUITES["operations"].cases:
        assert case.rows * case.cols < 2**31
        for contender in ("widerow", "copy", "torch", "torch-compile", "triton"):
            names = [form.name for form in FORMS[contender](case)]
            assert 0 < len(names) == len(set(names))


def test_the_narrow_suite_has_every_size_and_needs_no_workers():
    cases = SUITES["narrow"].cases
    assert len(set(cases)) == len(cases) == 4 * (4 + 2 * 12 * 3)
    assert Case("rms-norm", "bf16", 65536, 128) in cases
    sizes_mib = {round(case.input_bytes / 2**20, 1) for case in cases if case.rows > 256}
    assert sizes_mib == {2, 4, 8, 16, 32, 64}
    assert not any(map(pilot.needs_workers, cases))


def test_residual_peers_take_part_only_where_they_have_a_form():
    fields = {
        (case.in_place, *(name for name in case.contenders[3:] if forms(name, case)))
        for case in SUITES["residual"].cases
    }
    assert fields == {(True, "flashinfer", "quack"), (False, "torch", "liger", "quack")}


def test_choosing_contenders_narrows_each_case_and_drops_those_with_none():
    suite = SUITES["operations"].only(OPS, DTYPES, ["copy", "widerow"])
    assert [case.contenders for case in suite.cases] == [("widerow", "copy")] * 264
    assert not any(map(pilot.needs_workers, suite.cases))
    assert not SUITES["narrow"].only(OPS, DTYPES, ["quack"]).cases


def test_a_worker_that_dies_costs_only_its_own_job(tmp_path, monkeypatch):
    def try_forms(job, folder):
        if job.case.rows == 1:
            pilot.os._exit(1)
        if job.case.rows == 2:
            raise RuntimeError("no memory")
        job.trials[0].time_us = {"warm": 1.0}

    monkeypatch.setattr(pilot, "try_forms", try_forms)
    monkeypatch.setattr(pilot, "start_cuda", lambda: None)
    cases = [Case("softmax", "f32", n, 8, contenders=("torch",)) for n in (1, 2, 3)]
    jobs = pilot.plan(cases, CACHES, workers=1)
    pilot.run(jobs, 1, tmp_path, pilot.time.monotonic() + 120, 0)
    died, raised, ran = (job.trials[0] for job in jobs)
    assert "died" in died.failure
    assert raised.failure == "RuntimeError: no memory"
    assert ran.time_us == {"warm": 1.0}


def test_past_the_deadline_only_needed_forms_are_waited_for(tmp_path, monkeypatch):
    def try_forms(job, folder):
        pilot.time.sleep(30 if job.trials[0].form.optional else 0.3)
        job.trials[0].time_us = {"warm": 1.0}

    monkeypatch.setattr(pilot, "try_forms", try_forms)
    monkeypatch.setattr(pilot, "start_cuda", lambda: None)
    case = Case("softmax", "f32", 64, 8, contenders=("torch-compile",))
    jobs = pilot.plan([case], CACHES, workers=1)
    pilot.run(jobs, 1, tmp_path, pilot.time.monotonic(), 120)
    reached = {job.trials[0].form.name: job.trials[0].reached for job in jobs}
    assert reached == {"pdl": True, "autotune-pdl": False}


@pytest.mark.parametrize("op", OPS)
def test_a_compiled_graph_takes_its_arguments_in_our_order(op):
    operands = operands_of(Case(op, "f32", 2, 8))
    inputs, traced = arguments(op, operands.x, operands.weight), []

    def backend(graph, examples):
        traced.extend(example.shape for example in examples)
        return graph

    torch.compile(FUNCTIONS[op], backend=backend, fullgraph=True, dynamic=False)(*inputs)
    assert traced == [tensor.shape for tensor in inputs]
