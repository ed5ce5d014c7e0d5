"""The timer and the validation, on `fake_cuda`."""

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

import torch

from cases import CACHES, Case
from contenders import residual
from contenders.form import Operands
from reference import WrongOutput, rms_norm
from timer import Timer
from validate import Validator

pytestmark = pytest.mark.usefixtures("cuda")
CALLS = 32


def timer_of(dtype="bf16", in_place=False):
    return Timer(Case("add-rms-norm", dtype, 3, 128, in_place=in_place), CALLS)


def checked(timer, call, cache, contender="widerow"):
    validator = Validator(timer)
    call(timer.inputs[0], timer.outputs[0])
    replay, result = timer.capture(call, cache)
    validator.check(contender, call, replay, result)
    return replay


def in_place(timer, gain=1.0):
    def call(inputs, _):
        x, h = inputs
        h.add_(x)
        x.copy_(rms_norm(h, timer.weight) * gain)
        return x, h

    return call


def copy(x, out):
    return out.copy_(x)


def test_between_times_what_the_call_adds_to_its_neighbours():
    timer = Timer(Case("softmax", "f32", 2, 64, misaligned=True), CALLS)
    once = checked(timer, lambda x, _: torch.softmax(x, -1), "between")
    twice = checked(timer, lambda x, out: out.copy_(torch.softmax(x, -1)), "between")
    assert once.baseline is twice.baseline
    assert [len(r.graph.steps) for r in (once.baseline, once)] == [2 * CALLS, 3 * CALLS]
    assert timer.samples_us([once, twice], 3) == [[1] * 3, [2] * 3]


def test_between_writes_x_before_the_call_and_reads_y_after_it():
    timer = Timer(Case("softmax", "f32", 2, 64), calls=1)
    expected = torch.softmax(timer.inputs[0], -1)
    replay, y = timer.capture(lambda x, _: torch.softmax(x, -1), "between")
    for tensor in (timer.inputs[0], y):
        tensor.fill_(torch.nan)
    replay.graph.replay()
    assert torch.equal(timer.neighbours.negated_y, -expected)


def test_a_call_in_place_has_a_baseline_that_reads_where_it_writes():
    timer = timer_of(in_place=True)
    ours = checked(timer, in_place(timer), "between")
    floor = checked(timer, copy, "between", "copy")
    timer.outputs[0].fill_(7)
    for replay, read in ((ours, timer.inputs[0]), (floor, timer.outputs[0])):
        replay.baseline.graph.replay()
        assert torch.equal(timer.neighbours.negated_y, -read[0])


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_calls_in_place_pass_and_every_sample_starts_afresh(cache, dtype):
    timer = timer_of(dtype, in_place=True)
    replay = checked(timer, in_place(timer), cache)
    timer.samples_us([replay], 1)
    first = timer.all_inputs.clone()
    timer.samples_us([replay], 3)
    assert first.isfinite().all() and torch.equal(timer.all_inputs, first)


@pytest.mark.parametrize("cache", CACHES)
def test_wrong_calls_in_place_fail(cache):
    timer = timer_of(in_place=True)
    elsewhere = residual.torch_forms(timer_of().case)[0].build(operands_of(timer))
    for call, message in ((in_place(timer, 1.05), "tolerance"), (elsewhere, "rounded sum")):
        with pytest.raises(WrongOutput, match=message):
            checked(timer, call, cache)
    idle, result = timer.capture(lambda x, _: x, cache)
    with pytest.raises(WrongOutput, match="one by one"):
        Validator(timer).check("widerow", in_place(timer), idle, result)


def operands_of(timer):
    return Operands(timer.case, timer.inputs[0], timer.weight, None)


@pytest.mark.parametrize("cache", CACHES)
def test_both_outputs_are_checked_out_of_place(cache):
    timer = timer_of()
    eager = residual.torch_forms(timer.case)[0].build(operands_of(timer))
    checked(timer, eager, cache)
    checked(timer, copy, cache, "copy")
    timer.outputs[0].copy_(torch.stack(eager(timer.inputs[0], None)))
    for contender, call in (
        ("torch", lambda x, out: (eager(x, out)[0], out[1])),
        ("torch", lambda x, out: (out[0], eager(x, out)[1])),
        ("copy", lambda x, out: (out[0].copy_(x[0]), out[1])),
    ):
        with pytest.raises(WrongOutput):
            checked(timer, call, cache, contender)


def test_y_may_come_from_the_sum_before_it_is_rounded():
    timer = timer_of()

    def call(inputs, _):
        h = inputs.float().sum(0)
        return rms_norm(h, timer.weight.float()).bfloat16(), h.bfloat16()

    checked(timer, call, "warm")
