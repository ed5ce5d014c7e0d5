"""A cross-entropy whose gradient takes the logits' memory."""

from collections.abc import Sequence
from typing import Any

import torch

from widerow import _native
from widerow._training import shards
from widerow._training.differentiable import keep, kept, materialized

_NO_OWN_GRADIENT = (
    "logits that overwrite_logits=True has replaced get no gradient of their own; call their "
    "retain_grad() before the loss, or leave overwrite_logits out"
)
_ONLY_ONCE = (
    "overwrite_logits=True has replaced the logits with their gradient, so there can be only one "
    "backward pass, and none with create_graph=True"
)
_NOT_COMPILED = (
    "compiled autograd cannot follow an eager loss with overwrite_logits=True; compile the forward "
    "pass too, or leave overwrite_logits out"
)
_USED_AGAIN = (
    "logits that overwrite_logits=True replaces with their gradient were used again; clone them "
    "first, or leave overwrite_logits out"
)


class _Source(torch.autograd.Function):
    """The same memory, with a history that `_Spent` does not rewrite."""

    @staticmethod
    def forward(context: Any, logits: torch.Tensor) -> torch.Tensor:
        return logits.detach()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


class _Spent(torch.autograd.Function):
    """Fails the backward pass of any later use. The new version fails those of earlier ones."""

    @staticmethod
    def forward(context: Any, logits: torch.Tensor) -> torch.Tensor:
        context.mark_dirty(logits)
        context.set_materialize_grads(False)
        return logits

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor | None) -> None:
        if gradient is not None:
            raise RuntimeError(_USED_AGAIN)


class _Overwriting(torch.autograd.Function):
    """Ties losses to the source, which gets their gradient, and to the spent logits, which get none.

    Without that second edge, a request for the logits' own gradient would never reach this node.
    """

    @staticmethod
    def forward(
        context: Any, source: torch.Tensor, spent: torch.Tensor, shard: Any, values: Sequence[Any]
    ) -> Any:
        losses, *rest = values
        keep(context, *rest)
        context.shard, context.spent = shard, _with_base(spent)
        return losses

    @staticmethod
    @torch._disable_dynamo
    def backward(context: Any, upstream: torch.Tensor) -> Any:
        # Compiled autograd brings a stand-in for the node, and has no engine to ask.
        if not isinstance(context, torch.autograd.function.BackwardCFunction):
            raise RuntimeError(_NOT_COMPILED)
        if context.spent is None or torch.is_grad_enabled():
            raise RuntimeError(_ONLY_ONCE)
        reaches_source = torch._C._will_engine_execute_node(context.next_functions[0][0])
        if not reaches_source or any(it.retains_grad for it in context.spent):
            raise RuntimeError(_NO_OWN_GRADIENT)
        held, assumed, saved, *settings = kept(context)
        context.spent, upstream = None, materialized(upstream)
        if assumed is None:
            of_each = None, None, None, upstream, None
            gradient = _native.scores_backward(
                held, settings, saved, of_each, held, shard=context.shard
            )
        else:
            gradient = _native.rescale(held, upstream, assumed)
        return gradient.detach(), None, None, None


def _with_base(logits: torch.Tensor) -> list[torch.Tensor]:
    return [logits] if logits._base is None else [logits, logits._base]


def is_possible(logits: torch.Tensor) -> bool:
    """Whether autograd lets the logits change in place, and nothing waits for their gradient."""
    if any(it.is_leaf or it.retains_grad or it._backward_hooks for it in _with_base(logits)):
        return False
    if logits._base is None:
        return True
    # A view shares its base's version and history, so spending a part would spend the rest.
    is_whole = logits.numel() == logits._base.numel() and 0 not in logits.stride()
    autograd = torch._C._autograd
    return is_whole and autograd._get_creation_meta(logits) == autograd.CreationMeta.DEFAULT


def losses(
    logits: torch.Tensor, settings: Sequence[Any], assumed: Any, shard: Any = None
) -> torch.Tensor:
    """With an assumed upstream gradient the forward pass overwrites, and else the backward one.

    A shard of a vocabulary assumes none, and gives its place and its group.
    """
    source, held = _Source.apply(logits), logits.detach()
    # These come first, so that a call that they refuse leaves the logits as they were.
    if shard is not None:
        *_, found, saved = shards.scores(held, settings, *shard)
    elif assumed is None:
        *_, found, saved = _native.scores(held, settings)
    else:
        found, saved, held = _native.loss_with_gradient(held, settings, assumed, held)
    place = None if shard is None else shards.numbers_of(shard[0])
    values = found, held, assumed, saved, *settings
    return _Overwriting.apply(source, _Spent.apply(logits), place, values)
