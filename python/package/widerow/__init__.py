"""Fused softmax and RMS scaling of very wide rows, on GPU kernels written in Rust.

Each function works over the last axis of a PyTorch, CuPy or NumPy array of float32, float16 or
bfloat16, computes in float32, and returns the same kind of array. On a GPU it queues one kernel on
the current stream of the array's device. All take these keywords:

- `out`: where to write, of the input's shape. It may be the input.
- `out_dtype`: the input's type (the default, unless there is an `out`) or float32.
- `batch_invariant`: make a row's bits independent of the batch that it came in.
- `programmatic`: let the kernel start while the one before it ends. Results are the same.

A `temperature`, or the `eps` of `rms_softmax`, may also be the second positional argument, unless it
is an integer: that would be an axis elsewhere, and is refused.
"""

import importlib
import sys
from typing import Any, TypeVar

from widerow import _native, window
from widerow._native import TimedOutError, __version__
from widerow._native import copy as _copy  # noqa: F401 (the benchmark's floor)
from widerow._positional import Default, second_argument
from widerow._recording import is_recording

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
_EPS: Any = Default(1e-5)
_TEMPERATURE: Any = Default(1.0)


def rms_softmax(
    x: _Array,
    *positional: float,
    eps: float = _EPS,
    out: _Array | None = None,
    out_dtype: object = None,
    batch_invariant: bool = False,
    programmatic: bool = True,
) -> _Array:
    """`softmax(x / sqrt(mean(x**2) + eps))`.

    A NaN or an infinity gives a row of NaN, and squares that overflow give a uniform row.
    """
    eps = second_argument("rms_softmax", "eps", positional, eps)
    return _route(x)("rms_softmax", x, eps, None, out, out_dtype, batch_invariant, programmatic)


def softmax(
    x: _Array,
    *positional: float | _Array,
    temperature: float | _Array = _TEMPERATURE,
    out: _Array | None = None,
    out_dtype: object = None,
    batch_invariant: bool = False,
    programmatic: bool = True,
) -> _Array:
    """`softmax(x / temperature)`, in which -inf masks an element.

    The temperature is a number, or an array with one for each row. Zero puts all mass on the first
    maximum. A negative, infinite or NaN number is refused; in an array it makes its row NaN.
    """
    temperature = second_argument("softmax", "temperature", positional, temperature)
    return _route(x)("softmax", x, temperature, None, out, out_dtype, batch_invariant, programmatic)


def log_softmax(
    x: _Array,
    *positional: float | _Array,
    temperature: float | _Array = _TEMPERATURE,
    out: _Array | None = None,
    out_dtype: object = None,
    batch_invariant: bool = False,
    programmatic: bool = True,
) -> _Array:
    """The logarithm of `softmax`, under the same rules."""
    temperature = second_argument("log_softmax", "temperature", positional, temperature)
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
    if isinstance(weight, (int, tuple, list)):
        raise TypeError(
            "weight must be a PyTorch, CuPy or NumPy array: rms_norm() always works over the last "
            "axis, and takes no normalized_shape or axis"
        )
    return _route(x)("rms_norm", x, eps, weight, out, out_dtype, batch_invariant, programmatic)


def register_operator() -> None:
    """Lets PyTorch load a saved export or trace that calls widerow. This imports PyTorch."""
    importlib.import_module("widerow._operators")


def reset(device: int = 0) -> None:
    """Waits for the GPU with that index, and lets calls succeed again after `TimedOutError`.

    Meanwhile no other thread may call widerow on that GPU, or capture or replay a graph on it.
    """
    _native.reset(device)


def _route(x: object) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not is_recording(torch):
        return _native.apply
    if not isinstance(x, torch.Tensor):
        is_compiling = torch.compiler.is_compiling()
        return torch.compiler.disable(_native.apply) if is_compiling else _native.apply
    # The tracer really runs an import, so this registers the operator without a graph break.
    from widerow._traced import apply

    return apply
