"""`cross_entropy` of tensors: which passes serve it, and its reduction."""

from collections.abc import Sequence
from typing import Any

import torch

from widerow import _native
from widerow._recording import is_recording
from widerow._reduction import total_weight
from widerow._training import ahead, overwrite, scores
from widerow._training.differentiable import refuse_other_derivatives


def _both(logits: torch.Tensor, *rest: Any) -> Any:
    *arguments, assumed = rest
    return _native.loss_with_gradient(logits, scores.as_settings(arguments), assumed, None)


def _correct(logits: torch.Tensor, *rest: Any) -> torch.Tensor:
    *arguments, saved, upstream, assumed, gradient = rest
    of_each = None, None, None, upstream, assumed
    return _native.scores_backward(logits, scores.as_settings(arguments), saved, of_each, gradient)


def _backward(*values: Any) -> torch.Tensor:
    return scores.backward(*values[:-1], None, None, None, values[-1])


def _mean(losses: torch.Tensor, _logits: torch.Tensor, *arguments: Any) -> Any:
    targets, _, _, ignore_index, weight, *_ = scores.as_settings(arguments)
    return _native.mean_loss(targets, ignore_index, weight, losses)


_PASSES = {
    "mean": ahead.Passes(_both, _correct, _backward, _mean),
    "sum": ahead.Passes(_both, _correct, _backward, lambda losses, *_: losses.sum()),
}


def scale_of(reduction: str, settings: Sequence[Any], classes: int) -> torch.Tensor | None:
    """What multiplies the sum of the losses, which is so the upstream gradient of each."""
    targets, _, _, ignore_index, weight, *_ = settings
    if reduction != "mean":
        return targets.new_ones((), dtype=torch.float32) if reduction == "sum" else None
    if weight is not None and (weight.shape != (classes,) or weight.device != targets.device):
        raise ValueError(f"weight must have shape [{classes}], and be on the targets' device")
    if not is_recording(torch):
        return _native.mean_loss(targets, ignore_index, weight, None)
    # In a graph, the native module's checks would come too late for these.
    if targets.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"targets must be int32 or int64, not {targets.dtype}")
    if isinstance(ignore_index, bool) or not hasattr(ignore_index, "__index__"):
        raise TypeError(f"ignore_index must be an int64, not {ignore_index!r}")
    return total_weight(targets, ignore_index, weight, torch.float32).reciprocal()


def cross_entropy(
    logits: torch.Tensor, settings: Sequence[Any], reduction: str, overwrite_logits: bool
) -> torch.Tensor:
    arguments = logits, *scores.as_arguments(logits, settings)
    if logits.ndim == 0:
        raise ValueError("logits must have at least one axis")
    scale = scale_of(reduction, settings, logits.shape[-1])
    if not ahead.is_plainly_trained(logits):
        losses = scores.scores(logits, settings)[3]
    else:
        refuse_other_derivatives(arguments, 1)
        _, _, softcap, _, _, label_smoothing, _ = settings
        is_fused = softcap is None and label_smoothing == 0 and ahead.survives_scaling(logits)
        if overwrite_logits and overwrite.is_possible(logits):
            losses = overwrite.losses(logits, settings, scale if is_fused else None)
        elif is_fused and scale is not None:
            return ahead.Ahead.apply(_PASSES[reduction], scale, *arguments)
        else:
            losses = scores.scores(logits, settings)[3]
    return losses if scale is None else losses.sum() * scale
