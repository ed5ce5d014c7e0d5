"""A call as tracers see it. Eager calls go round the operators, as dispatch costs microseconds."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_true, guard_scalar, has_static_value

from widerow import _native, _overlap
from widerow._operators import need_gradients, rows, rows_uncaptured, window_encode


def _is_changing_temperature(parameter: Any) -> bool:
    """An operator's float is fixed in the graph, so each new one would be compiled anew.

    One that is known to be out of range stays a number, to be refused.
    """
    return (
        isinstance(parameter, (int, float, torch.SymInt, torch.SymFloat))
        and not has_static_value(parameter)
        and guard_or_true(parameter >= 0)
        and guard_or_true(parameter < 3e38)
    )


def _is_numpy_scalar(parameter: Any) -> bool:
    """The compiler takes one for an array of no axes."""
    is_plain = isinstance(parameter, (int, float, torch.Tensor))
    return not is_plain and getattr(parameter, "ndim", None) == 0


@torch.compiler.assume_constant_result
def _fixed_layout_overlaps(shape: list[int], strides: list[int]) -> bool:
    return _overlap.overlaps_itself(shape, strides, 1)


def _is_in_row_major_order(out: torch.Tensor) -> bool:
    """Settles the usual case with guards that hold for every size, or without any."""
    span = 1
    for size, stride in zip(out.shape[::-1], out.stride()[::-1]):
        if not guard_or_true(stride >= span):
            return False
        span += (size - 1) * stride
    return True


def _overlaps_itself(out: torch.Tensor) -> bool:
    """A compiler may hand the operator a copy of `out`, so the operator's own check is too late."""
    if _is_in_row_major_order(out) or _overlap.is_nested(out.shape, out.stride(), 1):
        return False
    shape = [guard_scalar(size) for size in out.shape]
    return _fixed_layout_overlaps(shape, [guard_scalar(stride) for stride in out.stride()])


def apply(
    name: str,
    x: torch.Tensor,
    parameter: Any,
    weight: torch.Tensor | None,
    out: torch.Tensor | None,
    out_dtype: torch.dtype | None,
    batch_invariant: bool,
    programmatic: bool,
) -> torch.Tensor:
    """Stands for `_native.apply`, which makes the remaining checks when the graph runs."""
    for role, value in (("weight", weight), ("out", out)):
        if value is not None and not isinstance(value, torch.Tensor):
            raise TypeError(f"{role} must be a PyTorch tensor, as x is")
    is_temperature = name in ("softmax", "log_softmax")
    is_numpy_scalar = _is_numpy_scalar(parameter)
    if is_numpy_scalar:
        parameter = torch.as_tensor(parameter)
    if is_temperature and (is_numpy_scalar or _is_changing_temperature(parameter)):
        parameter = x.new_ones(x.shape[:-1], dtype=torch.float32) * parameter
    array = parameter if isinstance(parameter, torch.Tensor) else None
    if need_gradients([tensor for tensor in (x, array, weight, out) if tensor is not None]):
        raise RuntimeError(_native.NO_GRADIENTS)
    if out is None:
        out = x.new_empty(x.shape, dtype=out_dtype)
    elif out_dtype is not None and out_dtype != out.dtype:
        raise TypeError(f"out is {out.dtype}, but out_dtype is {out_dtype}")
    # `torch.jit.trace` makes tensors of sizes, and hands the operator `out` itself.
    elif not torch.jit.is_tracing() and _overlaps_itself(out):
        raise ValueError(_overlap.OUT_OVERLAPS)
    scalar = parameter if array is None else 1.0
    operator = rows if is_temperature or array is None else rows_uncaptured
    operator(name, x, scalar, array, weight, out, batch_invariant, programmatic)
    return out


def encode_window(
    features: torch.Tensor, colour: torch.Tensor, weights: torch.Tensor, shift: tuple[int, int]
) -> list[torch.Tensor]:
    if need_gradients([colour]):
        raise RuntimeError(_native.NO_GRADIENTS)
    return window_encode(features, colour, weights, list(shift))
