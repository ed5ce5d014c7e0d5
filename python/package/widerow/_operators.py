"""The operators that PyTorch's graphs call. Saved graphs hold their names and arguments' names."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from widerow import _native, window

_LIBRARY = torch.library.Library("widerow", "IMPL")


def _rows(
    name: str,
    x: torch.Tensor,
    scalar: float,
    temperatures: torch.Tensor | None,
    weight: torch.Tensor | None,
    out: torch.Tensor,
    batch_invariant: bool,
    programmatic: bool,
) -> None:
    parameter = scalar if temperatures is None else temperatures
    with torch.no_grad():
        _native.apply(name, x, parameter, weight, out, None, batch_invariant, programmatic)


def _rms_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None,
    eps: float,
    eps_tensor: torch.Tensor | None,
    out: torch.Tensor,
    batch_invariant: bool,
    programmatic: bool,
    weight_offset: float,
    round_before_weight: bool,
) -> None:
    parameter = eps if eps_tensor is None else eps_tensor
    options = batch_invariant, programmatic, weight_offset, round_before_weight
    with torch.no_grad():
        _native.apply("rms_norm", x, parameter, weight, out, None, *options)


def _add_rms_norm(
    x: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor | None,
    eps: float,
    eps_tensor: torch.Tensor | None,
    y: torch.Tensor,
    h: torch.Tensor,
    batch_invariant: bool,
    programmatic: bool,
    weight_offset: float,
    round_before_weight: bool,
) -> None:
    parameter = eps if eps_tensor is None else eps_tensor
    options = batch_invariant, programmatic, weight_offset, round_before_weight
    with torch.no_grad():
        _native.add_rms_norm(x, residual, weight, parameter, y, h, *options)


def need_gradients(tensors: list[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


class _NoBackward(torch.autograd.Function):
    """Ties a result to its inputs, so that a backward pass through it fails.

    Failing sooner would stop inference with graphs from which tracing has dropped a `no_grad`.
    """

    @staticmethod
    def forward(context: Any, out: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        context.mark_dirty(out)
        return out

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> None:
        raise RuntimeError(_native.NO_GRADIENTS)


def _define(name: str, body: Callable[..., None], outputs: list[str], *tags: torch.Tag) -> Any:
    """The arguments named in `outputs` are the last tensors that `body` takes."""
    torch.library.custom_op(f"widerow::{name}", body, mutates_args=outputs, tags=tags)
    operator = getattr(torch.ops.widerow, name).default

    # PyTorch's own autograd kernel would silently detach the result.
    def under_autograd(keys: torch.DispatchKeySet, *arguments: Any) -> None:
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        if any(unpack_dual(tensor).tangent is not None for tensor in tensors):
            raise RuntimeError(_native.NO_TANGENTS)
        with torch._C._AutoDispatchBelowAutograd():
            operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)
        if need_gradients(tensors):
            for out in tensors[-len(outputs) :]:
                _NoBackward.apply(out, *tensors[: -len(outputs)])

    for key in ("AutogradCPU", "AutogradCUDA"):
        _LIBRARY.impl(name, under_autograd, key, with_keyset=True)
    return operator


rows = _define("rows", _rows, ["out"])
# For a norm with options, which `rows` has no arguments for.
rms_norm = _define("rms_norm", _rms_norm, ["out"])
add_rms_norm = _define("add_rms_norm", _add_rms_norm, ["y", "h"])

# These take `eps` as a tensor, `rows` in `temperatures`. The host reads it, which a CUDA graph
# cannot repeat.
_UNCAPTURED = torch.Tag.cudagraph_unsafe
rows_uncaptured = _define("rows_uncaptured", _rows, ["out"], _UNCAPTURED)
rms_norm_uncaptured = _define("rms_norm_uncaptured", _rms_norm, ["out"], _UNCAPTURED)
add_rms_norm_uncaptured = _define("add_rms_norm_uncaptured", _add_rms_norm, ["y", "h"], _UNCAPTURED)


@torch.library.custom_op("widerow::window_encode", mutates_args=[])
def window_encode(
    features: torch.Tensor, colour: torch.Tensor, weights: torch.Tensor, shift: list[int]
) -> list[torch.Tensor]:
    with torch.no_grad():
        return list(window._run(features, colour, weights, shift))


@window_encode.register_fake
def _window_shapes(
    features: torch.Tensor, colour: torch.Tensor, weights: torch.Tensor, shift: list[int]
) -> list[torch.Tensor]:
    return list(window._empty_outputs(features, colour))
