"""Drop-ins for PyTorch's `softmax`, `log_softmax`, `rms_norm`, `cross_entropy` and `RMSNorm`.

They have its signatures, defaults, result types and autocast rules. A call that suits widerow's
kernels runs on them. Any other goes to PyTorch's function, which so also judges bad arguments.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from widerow._reduction import REDUCTIONS
from widerow.torch import _autograd, _choice

__all__ = ["RMSNorm", "cross_entropy", "log_softmax", "rms_norm", "softmax"]

# PyTorch's `eps=None` is that of the type that it computes in, and not of a 16-bit input.
_EPS = torch.finfo(torch.float32).eps
_MAX_EPS = torch.finfo(torch.float32).max


def softmax(
    input: torch.Tensor,
    dim: int | None = None,
    _stacklevel: int | torch.dtype | None = 3,
    dtype: torch.dtype | None = None,
) -> torch.Tensor:
    """`torch.nn.functional.softmax`. As in `torch.softmax`, the third argument may be `dtype`."""
    return _softmax("softmax", input, dim, _stacklevel, dtype)


def log_softmax(
    input: torch.Tensor,
    dim: int | None = None,
    _stacklevel: int | torch.dtype | None = 3,
    dtype: torch.dtype | None = None,
) -> torch.Tensor:
    """`torch.nn.functional.log_softmax`. The third argument may be `dtype` here too."""
    return _softmax("log_softmax", input, dim, _stacklevel, dtype)


def _softmax(name: str, x: Any, dim: Any, stacklevel: Any, dtype: Any) -> torch.Tensor:
    if not isinstance(stacklevel, int):
        if dtype is not None:
            raise TypeError(f"{name}() got multiple values for argument 'dtype'")
        stacklevel, dtype = 3, stacklevel
    if not (
        _choice.takes_input(x)
        and type(dim) is int
        and x.ndim > 0
        and (dim == -1 or dim == x.ndim - 1)
        and (dtype is None or dtype is torch.float32 or dtype is x.dtype)
        and _choice.takes_width(name, x.shape[-1])
    ):
        # The warning about a missing `dim` names the caller, who is two frames further away.
        return getattr(F, name)(x, dim, stacklevel + 2, dtype)
    if dtype is None:
        dtype = torch.float32 if _choice.is_autocast(name, x) else x.dtype
    return _autograd.softmax(name, x, dtype)


def rms_norm(
    input: torch.Tensor,
    normalized_shape: Sequence[int],
    weight: torch.Tensor | None = None,
    eps: float | None = None,
) -> torch.Tensor:
    """`torch.nn.functional.rms_norm`."""
    if not (
        _choice.takes_input(input)
        and _is_end_of_shape(normalized_shape, input)
        and _choice.takes_width("rms_norm", math.prod(normalized_shape))
        # PyTorch's result keeps a channels-last layout.
        and (input.ndim < 4 or input.stride(-1) == 1)
        and (weight is None or _choice.takes_weight(weight, input, tuple(normalized_shape)))
        and (eps is None or _choice.is_between(eps, 0, _MAX_EPS))
    ):
        return F.rms_norm(input, normalized_shape, weight, eps)  # type: ignore[arg-type]
    eps = _EPS if eps is None else eps
    dtype = torch.float32 if _choice.is_autocast("rms_norm", input) else input.dtype
    if len(normalized_shape) == 1:
        return _autograd.rms_norm(input, weight, eps, dtype)
    rows = input.flatten(-len(normalized_shape))
    weight = None if weight is None else weight.flatten()
    return _autograd.rms_norm(rows, weight, eps, dtype).view(input.shape)


def _is_end_of_shape(sizes: Any, x: torch.Tensor) -> bool:
    if not isinstance(sizes, (tuple, list)) or not 0 < len(sizes) <= x.ndim:
        return False
    for axis in range(-len(sizes), 0):
        if type(sizes[axis]) is not int or sizes[axis] != x.shape[axis]:
            return False
    return True


def cross_entropy(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> torch.Tensor:
    """`torch.nn.functional.cross_entropy`, whose classes are on the second axis."""
    if not (
        _choice.takes_input(input)
        and _choice.is_worth_a_loss(input)
        and _has_rows_of_classes(input, target)
        and (weight is None or _is_class_weight(weight, input))
        and size_average is None
        and reduce is None
        and type(ignore_index) is int
        and -(2**63) <= ignore_index < 2**63
        and reduction in REDUCTIONS
        and _choice.is_between(label_smoothing, 0, 1)
    ):
        return F.cross_entropy(
            input, target, weight, size_average, ignore_index, reduce, reduction, label_smoothing
        )
    # The kernels would only give NaN. This fails on the GPU without a wait, as PyTorch's check does.
    is_valid = (target.clamp(0, input.shape[1] - 1) == target) | (target == ignore_index)
    torch._assert_async(is_valid.all(), "cross_entropy: a target is out of bounds")
    logits = input if input.ndim == 2 else input.movedim(1, -1)
    loss = _autograd.cross_entropy(logits, target, weight, ignore_index, reduction, label_smoothing)
    return loss if _choice.is_autocast("cross_entropy", input) else loss.to(input.dtype)


def _has_rows_of_classes(x: torch.Tensor, target: Any) -> bool:
    """Each row lies together, as in `logits.transpose(1, 2)` too, and its target is an index."""
    return (
        x.ndim >= 2
        and _choice.takes_width("cross_entropy", x.shape[1])
        and x.stride(1) == 1
        and _choice.is_dense(target)
        and target.dtype == torch.int64
        and target.device == x.device
        and _choice.has_shape(target, x.shape[:1] + x.shape[2:])
    )


def _is_class_weight(weight: Any, x: torch.Tensor) -> bool:
    return (
        _choice.takes_weight(weight, x, x.shape[1:2])
        and not weight.requires_grad
        and (weight.dtype == x.dtype or _choice.is_autocast("cross_entropy", x))
    )


class RMSNorm(torch.nn.RMSNorm):
    """`torch.nn.RMSNorm`, with the same arguments and state."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if torch.jit.is_scripting():
            return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)
        else:
            return rms_norm(x, self.normalized_shape, self.weight, self.eps)
