"""An `out` is refused exactly when two of its elements share memory."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from formulas import assert_right, assert_same, logits
from torch.fx.experimental.proxy_tensor import make_fx

import widerow


def into(x, out):
    return widerow.softmax(x, out=out)


def compile_and_run(x, out, **options):
    return torch.compile(into, backend="aot_eager", **options)(x, out)


RUNNERS = {
    "eager": lambda x, out, **_: into(x, out),
    "fx": lambda x, out, **_: make_fx(into, tracing_mode="symbolic")(x, out)(x, out),
    "jit": lambda x, out, **_: torch.jit.trace(into, (x, out), check_trace=False)(x, out),
    "compiled": compile_and_run,
    "dynamic": partial(compile_and_run, dynamic=True),
}
each_runner = pytest.mark.parametrize("run", RUNNERS.values(), ids=RUNNERS)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


@each_runner
@pytest.mark.parametrize("strides", [(0, 1), (3, 0), (2, 1), (2, 4)], ids=str)
def test_an_overlapping_out_is_refused(run, strides, device):
    memory = torch.zeros(40, device=device)
    with pytest.raises(ValueError, match="out overlaps itself"):
        run(logits((4, 3), device), memory.as_strided((4, 3), strides))
    assert not memory.any()


@each_runner
@pytest.mark.parametrize("strides", [(5, 1), (1, 4), (7, 2), (3, 4)], ids=str)
def test_any_other_out_is_written(run, strides, device):
    x, out = logits((4, 3), device), torch.zeros(40, device=device).as_strided((4, 3), strides)
    run(x, out, fullgraph=True)
    assert_same(out, widerow.softmax(x))


def test_every_small_layout_against_a_list_of_its_bytes():
    memory, outcomes = np.zeros(400, "f2"), set()
    for shape in [(3, 2, 3), (2, 1, 4)]:
        x = logits(shape, "cpu", torch.half).numpy()
        for strides in product([-9, -4, 0, 1, 2, 5, 6, 8, 14, 20], repeat=3):
            starts = [np.dot(index, strides) for index in np.ndindex(shape)]
            overlaps = len({start + byte for start in starts for byte in (0, 1)}) < 2 * x.size
            outcomes.add(overlaps)
            out = np.lib.stride_tricks.as_strided(memory[200:], shape, strides)
            if overlaps:
                with pytest.raises(ValueError, match="out overlaps itself"):
                    into(x, out)
            else:
                assert np.array_equal(into(x, out), widerow.softmax(x)), strides
    assert outcomes == {False, True}


@pytest.mark.gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    x = cupy.ones((4, 3), "f4")
    with pytest.raises(ValueError, match="out overlaps itself"):
        into(x, cupy.broadcast_to(cupy.zeros(3, "f4"), (4, 3)))


@pytest.mark.parametrize("view", [lambda x: x[..., 1:], lambda x: x.transpose(0, 2)])
def test_the_check_leaves_sizes_dynamic(view):
    class InPlace(torch.nn.Module):
        def forward(self, x):
            rows = view(x.clone())
            return into(rows, rows)

    shapes = [{axis: torch.export.Dim(f"size{axis}", min=3) for axis in range(3)}]
    exported = torch.export.export(InPlace(), (logits((4, 5, 6), "cpu"),), dynamic_shapes=shapes)
    compiled = torch.compile(InPlace(), fullgraph=True, backend="aot_eager", dynamic=True)
    compiled(logits((4, 5, 6), "cpu"))
    x = logits((9, 7, 30), "cpu")
    with torch.compiler.set_stance("fail_on_recompile"):
        for run in [exported.module(), compiled]:
            assert_right("softmax", view(x), 1.0, run(x))


def test_a_graph_compiled_for_distinct_rows_refuses_overlapping_ones():
    compiled = torch.compile(into, backend="aot_eager", dynamic=True)
    x, memory = logits((4, 6), "cpu"), torch.zeros(50)
    compiled(x, memory.as_strided((4, 6), (9, 1)))
    with pytest.raises(ValueError, match="out overlaps itself"):
        compiled(x, memory.as_strided((4, 6), (5, 1)))
