"""`add_rms_norm` and the norms' options under tracers and `torch.compile`."""

import subprocess
import sys

import numpy
import pytest
import torch
from formulas import assert_same, logits
from test_compile import TRACERS

import widerow

each_backend = pytest.mark.parametrize("backend", ["inductor", "aot_eager"])


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


def every_form(x, residual, weight, wide):
    y, h = widerow.add_rms_norm(x, residual, weight, 1e-3, batch_invariant=True)
    widerow.add_rms_norm(y, h, weight, weight_offset=1.0, out=(y, h))
    widerow.add_rms_norm(y, h, weight, round_before_weight=True, out=wide.chunk(2, -1))
    last, _ = widerow.add_rms_norm(y, residual, out=(None, residual))
    widerow.add_rms_norm(x, residual, out=(x, residual))
    gemma = widerow.rms_norm(x, weight, weight_offset=1, out_dtype=torch.float32)
    return y, h, last, gemma, widerow.rms_norm(h, weight, round_before_weight=True)


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_compiled_calls_give_the_eager_bits(backend, dynamic, device):
    compiled = torch.compile(every_form, fullgraph=True, backend=backend, dynamic=dynamic)
    for rows in [4, 6] if dynamic else [4]:
        shapes = [(rows, 5000), (rows, 5000), 5000, (rows, 10000)]
        found = [logits(shape, device, torch.half) for shape in shapes]
        expected = [tensor.clone() for tensor in found]
        assert_same(compiled(*found), every_form(*expected))
        assert_same(found, expected)


def test_an_eps_that_the_host_reads(device):
    def norms(x, eps):
        y, _ = widerow.add_rms_norm(x, x, eps=eps)
        return widerow.rms_norm(y, x[0], eps, weight_offset=1.0)

    compiled = torch.compile(norms, fullgraph=True, mode="reduce-overhead")
    x = logits((2, 100), device)
    # On a GPU, the later calls would show a value that was frozen into a CUDA graph.
    for eps in map(numpy.float32, (0.7, 1.3, 2.0, 3.0, 4.0)):
        assert_same(compiled(x, eps), norms(x, eps))


def test_a_changing_offset_is_followed(device):
    def norm(x, offset):
        return widerow.rms_norm(x, x[0], weight_offset=offset)

    compiled, x = torch.compile(norm, fullgraph=True, backend="aot_eager"), logits((2, 100), device)
    for offset in [1.0, 0.0, 0.5, 2.0]:
        assert_same(compiled(x, offset), norm(x, offset))


@each_backend
@pytest.mark.parametrize("shift", [0, 1])
def test_outputs_that_overlap_each_other_are_refused(shift, backend, device):
    def call(x, both):
        return widerow.add_rms_norm(x, x, out=(both[:3], both[shift : shift + 3]))

    with pytest.raises(ValueError, match="cannot hold y and h"):
        torch.compile(call, backend=backend)(logits((3, 8), device), logits((4, 8), device))


def test_numpy_arrays_in_a_compiled_function():
    def call(x):
        return widerow.add_rms_norm(x, x)[0] + widerow.rms_norm(x, x[0], weight_offset=1.0)

    x = logits((2, 100), "cpu").numpy()
    assert_same(torch.compile(call, backend="eager")(x), call(x))


class Layer(torch.nn.Module):
    def forward(self, x):
        y, h = widerow.add_rms_norm(x, 2 * x, x[0], weight_offset=1.0)
        return y, h, widerow.rms_norm(x, x[1], weight_offset=0.5, round_before_weight=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_traced_call_is_run_again_but_not_backwards(trace, device):
    example, x = (logits((2, 100), device, torch.bfloat16) for _ in range(2))
    traced = trace(Layer(), example)
    assert_same(traced(x), Layer()(x))
    for index in range(3):
        result = traced(x.requires_grad_())[index]
        with pytest.raises(RuntimeError, match="computes no gradients"):
            (x + result).sum().backward()


OPTIONS = "bool batch_invariant, bool programmatic, float weight_offset, bool round_before_weight"
ARGUMENTS = {
    "rms_norm": "Tensor x, Tensor? weight, float eps, Tensor? eps_tensor, Tensor(a4!) out",
    "add_rms_norm": (
        "Tensor x, Tensor residual, Tensor? weight, float eps, Tensor? eps_tensor, "
        "Tensor(a5!) y, Tensor(a6!) h"
    ),
}


@pytest.mark.parametrize("suffix", ["", "_uncaptured"])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_the_arguments_that_saved_graphs_name(name, suffix):
    widerow.register_operator()
    schema = getattr(torch.ops.widerow, name + suffix).default._schema
    assert str(schema) == f"widerow::{name}{suffix}({ARGUMENTS[name]}, {OPTIONS}) -> ()"


def test_a_saved_export_loads_in_a_new_process(tmp_path):
    x = logits((2, 100), "cpu")
    torch.export.save(torch.export.export(Layer(), (x,)), tmp_path / "layer.pt2")
    torch.save((x, Layer()(x)), tmp_path / "expected.pt")
    script = """
import torch, widerow
widerow.register_operator()
x, results = torch.load("expected.pt")
torch.testing.assert_close(torch.export.load("layer.pt2").module()(x), results, rtol=0, atol=0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_a_norm_may_be_the_first_call_that_the_compiler_sees():
    script = """
import torch, widerow
call = torch.compile(lambda x: widerow.add_rms_norm(x, x, eps=0), fullgraph=True, backend="eager")
assert [it.tolist() for it in call(torch.ones(2))] == [[1, 1], [2, 2]]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
