"""Fused softmax and RMS scaling of very wide rows, on GPU kernels written in Rust.

Each function works over the last axis of a PyTorch, CuPy or NumPy array of float32, float16 or
bfloat16, computes in float32, and returns the same kind of array. On a GPU it queues one kernel on
the current stream of the array's device. All take these keywords:

- `out`: where to write, of the input's shape. It may be the input.
- `out_dtype`: the input's type (the default, unless there is an `out`) or float32.
- `batch_invariant`: make a row's bits independent of the batch that it came in.
- `programmatic`: let the kernel start while the one before it ends. Results are the same.
"""

import importlib
import sys
from typing import Any, TypeVar

from widerow import _native, window
from widerow._native import TimedOutError, __version__
from widerow._native import copy as _copy  # noqa: F401 (the benchmark's floor)

__all__ = [
    "TimedOutError",
    "__version__",
    "log_softmax",
    "register_operator",
    "reset",
    "rms_norm",
    "rms_softmax",
    "softmax",
    "window",
]

_Array = TypeVar("_Array")


def rms_softmax(
    x: _Array,
    eps: float = 1e-5,
    *,
    out: _Array | None = None,
    out_dtype: object = None,
    batch_invariant: bool = False,
    programmatic: bool = True,
) -> _Array:
    """`softmax(x / sqrt(mean(x**2) + eps))`.

    A NaN or an infinity gives a row of NaN, and squares that overflow give a uniform row.
    """
    return _route(x)("rms_softmax", x, eps, None, out, out_dtype, batch_invariant, programmatic)


def softmax(
    x: _Array,
    temperature: float | _Array = 1.0,
    *,
    out: _Array | None = None,
    out_dtype: object = None,
    batch_invariant: bool = False,
    programmatic: bool = True,
) -> _Array:
    """`softmax(x / temperature)`, in which -inf masks an element.

    The temperature is a number, or an array with one for each row. Zero puts all mass on the first
    maximum. A negative, infinite or NaN number is refused; in an array it makes its row NaN.
    """
    return _route(x)("softmax", x, temperature, None, out, out_dtype, batch_invariant, programmatic)


def log_softmax(
    x: _Array,
    temperature: float | _Array = 1.0,
    *,
    out: _Array | None = None,
    out_dtype: object = None,
    batch_invariant: bool = False,
    programmatic: bool = True,
) -> _Array:
    """The logarithm of `softmax`, under the same rules."""
    run = _route(x)
    return run("log_softmax", x, temperature, None, out, out_dtype, batch_invariant, programmatic)


def rms_norm(
    x: _Array,
    weight: _Array | None = None,
    eps: float = 1e-5,
    *,
    out: _Array | None = None,
    out_dtype: object = None,
    batch_invariant: bool = False,
    programmatic: bool = True,
) -> _Array:
    """`x / sqrt(mean(x**2) + eps) * weight`, with one weight for each column."""
    return _route(x)("rms_norm", x, eps, weight, out, out_dtype, batch_invariant, programmatic)


def register_operator() -> None:
    """Lets PyTorch load a saved export or trace that calls widerow. This imports PyTorch."""
    importlib.import_module("widerow._operators")


def reset(device: int = 0) -> None:
    """Waits for the GPU with that index, and lets calls succeed again after `TimedOutError`.

    Meanwhile no other thread may call widerow on that GPU, or capture or replay a graph on it.
    """
    _native.reset(device)


def _is_recording(torch: Any) -> bool:
    """Whether a compiler, a tracer or a dispatch mode has to see the call as an operator."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
    )


def _route(x: object) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not _is_recording(torch):
        return _native.apply
    if not isinstance(x, torch.Tensor):
        return torch.compiler.disable(_native.apply)
    # The tracer really runs an import, so this registers the operator without a graph break.
    from widerow._traced import apply

    return apply
