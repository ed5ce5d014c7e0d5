"""Eager losses that write their gradient in the forward pass.

A row that is held on the chip gives its loss and its gradient in one read and one write. So the
forward pass assumes the upstream gradient that `loss.backward()` would bring. The backward kernel
compares that with the real one, on the card, and redoes only the rows that differ.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from widerow._recording import is_recording
from widerow._training.differentiable import keep, kept, materialized, need_gradients


class Passes(NamedTuple):
    """Each takes a loss's arguments, of which only the first has a gradient, and then its own."""

    both: Callable[..., Any]
    """From the assumed upstream gradient to `(losses, saved, gradient)`."""
    correct: Callable[..., torch.Tensor]
    """From `saved`, the real and the assumed upstream gradient, and that gradient, to the true."""
    backward: Callable[..., torch.Tensor]
    """From `saved` and the real upstream gradient to a new gradient, by an operator."""
    reduce: Callable[..., torch.Tensor] | None = None
    """From the losses, which come first, to their sum times the assumed gradient. That is then the
    result."""


def is_plainly_trained(*tensors: torch.Tensor) -> bool:
    """Whether a backward pass will follow, and nothing else plans the memory that waits for it.

    A compiler does, and so do hooks for saved tensors, which activation checkpointing sets.
    """
    if is_recording(torch) or not need_gradients(*tensors):
        return False
    hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    return hooks is not None and hooks(True) is None


def survives_scaling(tensor: torch.Tensor) -> bool:
    """A gradient of float16 would underflow before a loss scale could reach it."""
    return tensor.dtype != torch.float16


class Ahead(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: Passes, assumed: torch.Tensor, *arguments: Any) -> Any:
        losses, saved, context.gradient = passes.both(*arguments, assumed)
        context.passes, context.assumed = passes, assumed
        keep(context, *arguments, saved)
        return losses if passes.reduce is None else passes.reduce(losses, *arguments)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> Any:
        values, gradient, context.gradient = kept(context), context.gradient, None
        upstream = materialized(upstream)
        if context.passes.reduce is not None:
            upstream = upstream * context.assumed
        # An earlier pass may have given the gradient away, and a recorded one needs an operator.
        if gradient is None or torch.is_grad_enabled() or is_recording(torch):
            gradient = context.passes.backward(*values, upstream)
        else:
            gradient = context.passes.correct(*values, upstream, context.assumed, gradient)
        return None, None, gradient, *[None] * (len(values) - 2)
