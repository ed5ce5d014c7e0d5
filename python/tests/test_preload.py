"""The list of operations, and loading their kernels ahead."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import torch

import widerow
from widerow import _native

NO_SUCH_GPU = 999


def test_every_operation_of_the_library_is_a_public_function():
    public = {name for name in widerow.__all__ if inspect.isfunction(getattr(widerow, name))}
    assert set(_native.OPERATIONS) == public - {"preload", "register_operator", "reset"}


@pytest.mark.parametrize(
    ("arguments", "operations", "dtypes"),
    [
        ((), list(_native.OPERATIONS), ["float32", "float16", "bfloat16"]),
        (("softmax", "float16"), ["softmax"], ["float16"]),
        ((widerow.add_rms_norm, torch.bfloat16), ["add_rms_norm"], ["bfloat16"]),
        (
            ([widerow.softmax, "rms_norm"], (np.float16, np.dtype("f4"), torch.half)),
            ["softmax", "rms_norm"],
            ["float16", "float32", "float16"],
        ),
    ],
)
def test_ways_to_name_what_is_loaded(arguments, operations, dtypes, monkeypatch):
    with pytest.raises(RuntimeError, match="no usable GPU"):
        widerow.preload(*arguments, device=NO_SUCH_GPU)
    calls = []
    monkeypatch.setattr(_native, "preload", lambda *call: calls.append(call))
    widerow.preload(*arguments, device=torch.device("cuda:3"))
    assert calls == [(3, operations, dtypes)]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"operations": "layer_norm"}, ValueError, 'no operation "layer_norm" among .*softmax'),
        ({"dtypes": torch.float64}, TypeError, "not float64"),
        ({"device": torch.device("cpu")}, ValueError, "must be a GPU, not cpu"),
        ({"device": -1}, ValueError, "index, not -1"),
        ({"device": "cuda"}, TypeError, "index or a torch.device"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        widerow.preload(**arguments)


@pytest.mark.gpu
def test_after_a_preload_no_first_call_waits_for_a_running_kernel():
    # In this process, other tests have loaded the kernels.
    script = """
import torch, widerow
widerow.preload([widerow.softmax, widerow.add_rms_norm], torch.bfloat16)
shapes = [(4096, 128), (16, 4096), (16, 50257), (16, 131072), (1, 1 << 22)]
arrays = [torch.zeros(3, *shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
busy = torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(busy):
    torch.cuda._sleep(4_000_000_000)
for x, residual, y in arrays:
    widerow.softmax(x, out=y)
    widerow.add_rms_norm(x, residual, out=(x, residual))
assert not busy.query(), "a call waited for the other stream"
torch.cuda.synchronize()
assert all(abs(y[0].float().sum().item() - 1) < 0.01 for _, _, y in arrays)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
