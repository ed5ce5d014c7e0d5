"""The operators that PyTorch's graphs call. Saved graphs hold their names and arguments' names."""

from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from widerow import _native, window

_LIBRARY = torch.library.Library("widerow", "IMPL")


def _run(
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


def _define(name: str, *tags: torch.Tag) -> Any:
    torch.library.custom_op(f"widerow::{name}", _run, mutates_args=["out"], tags=tags)
    operator = getattr(torch.ops.widerow, name).default

    # PyTorch's own autograd kernel would silently detach the result.
    def under_autograd(keys: torch.DispatchKeySet, *arguments: Any) -> None:
        *inputs, out = tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        if any(unpack_dual(tensor).tangent is not None for tensor in tensors):
            raise RuntimeError(_native.NO_TANGENTS)
        with torch._C._AutoDispatchBelowAutograd():
            operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)
        if need_gradients(tensors):
            _NoBackward.apply(out, *inputs)

    for key in ("AutogradCPU", "AutogradCUDA"):
        _LIBRARY.impl(name, under_autograd, key, with_keyset=True)
    return operator


rows = _define("rows")
# Here `temperatures` is an `eps`. The host reads it, which a CUDA graph cannot repeat.
rows_uncaptured = _define("rows_uncaptured", torch.Tag.cudagraph_unsafe)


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
