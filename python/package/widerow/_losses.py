"""Token scores and losses. Tensors go through autograd, and other arrays straight down."""

from typing import Any, Literal, NamedTuple

from widerow import _dlpack, _imported
from widerow._ndarrays import is_ndarray
from widerow._reduction import REDUCTIONS
from widerow._route import route


class TokenScores(NamedTuple):
    """What `token_logprobs` returns: float32 arrays of the targets' shape, all differentiable."""

    logprobs: Any
    """Each target's log-probability, which is never positive."""
    entropy: Any
    """Each row's entropy, in nats."""
    logsumexp: Any
    """That of the capped logits over the temperature."""


def token_logprobs(
    logits: Any,
    targets: Any,
    *,
    temperature: Any = 1.0,
    softcap: float | None = None,
    ignore_index: int = -100,
    top_k: Any = 0,
    top_p: Any = 1.0,
    min_p: Any = 0.0,
    batch_invariant: bool = False,
    group: Any = None,
) -> TokenScores:
    """Scores each row's target in one read of the logits, and allocates nothing of their size.

    - `targets`: int32 or int64, of shape `logits.shape[:-1]`. One out of range gives NaN.
    - `softcap`: each logit first becomes `softcap * tanh(logit / softcap)`. -inf stays a mask.
    - `temperature`: then divides them. It is positive: a number, or an array with one for each row.
    - `ignore_index`: a row with this target is not read, and its scores and gradient are zero.
    - `top_k`, `top_p`, `min_p`: as in `sample`. The scores are those of the kept set, which is a
      constant to the gradient, and a target outside it scores -inf. Each implies `batch_invariant`.
    - `batch_invariant`: gives the bits that `sample(logprobs="filtered")` reports, in any batch and
      on any device. It cannot go with a `softcap`.
    - `group`: each rank of this `torch.distributed` group has a slice of the columns, in rank order,
      and the same targets. A DTensor that is sharded on its last axis brings its own group.
    """
    settings = targets, temperature, softcap, ignore_index, None, 0.0, 0.0
    filters = top_k, top_p, min_p
    is_filtered = _is_filtered(top_k, top_p, min_p, batch_invariant)
    if group is not None or is_dtensor(logits):
        if is_filtered:
            raise ValueError(
                "top_k, top_p, min_p and batch_invariant cannot go with group or a DTensor"
            )
        results = _sharded("logits", logits).token_logprobs(logits, settings, group)
    elif not _is_tensor(logits):
        native = route(logits)
        if is_filtered:
            results = native.filtered_scores(logits, settings, filters)
        else:
            results = native.scores(logits, settings)
    elif is_filtered:
        from widerow._training import filtered

        results = filtered.filtered_scores(logits, settings, filters)
    else:
        from widerow._training import scores

        results = scores.scores(logits, settings)
    return TokenScores(results[0], results[1], results[2])


def cross_entropy(
    logits: Any,
    targets: Any,
    *,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    softcap: float | None = None,
    overwrite_logits: bool = False,
    group: Any = None,
) -> Any:
    """PyTorch's `cross_entropy` with the classes on the last axis, in float32.

    - `z_loss`: adds this times the target's weight and the square of the logsumexp to each loss.
    - `softcap`, `group`: as in `token_logprobs`. `weight` is that of the whole vocabulary.
    - `overwrite_logits`: lets the gradient take the logits' memory. Their values are then lost, and
      a backward pass through any other use of them fails. Some, such as a leaf or a slice, are kept.
    """
    _check_reduction(reduction)
    settings = targets, 1.0, softcap, ignore_index, weight, label_smoothing, z_loss
    if group is not None or is_dtensor(logits):
        sharded = _sharded("logits", logits)
        return sharded.cross_entropy(logits, settings, reduction, overwrite_logits, group)
    if _is_tensor(logits):
        from widerow._training import cross_entropy

        return cross_entropy.cross_entropy(logits, settings, reduction, overwrite_logits)
    losses = route(logits).scores(logits, settings)[3]
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum() if is_ndarray(logits) else _dlpack.total(losses, logits)
    mean = route(logits).mean_loss(targets, ignore_index, weight, losses)
    return mean[()] if is_ndarray(logits) else mean


def linear_cross_entropy(
    hidden: Any,
    lm_head: Any,
    targets: Any,
    *,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    softcap: float | None = None,
    group: Any = None,
) -> Any:
    """`cross_entropy(hidden @ lm_head.T, targets)` for PyTorch's tensors, a few rows at a time.

    The logits never exist whole. `lm_head` has shape `(classes, width)`, as in `torch.nn.Linear`.
    With `group`, or as a DTensor, it is sharded by classes, and every rank has all of `hidden`.
    A DTensor needs its `group` named, or a `hidden` that is replicated on its mesh. Under FSDP, call
    this in the `forward` of the module that owns the head, where that is whole.
    """
    _check_reduction(reduction)
    if not _is_tensor(hidden):
        raise TypeError(f"hidden must be a PyTorch tensor, not {type(hidden)}")
    settings = targets, 1.0, softcap, ignore_index, weight, label_smoothing, z_loss
    if group is not None or is_dtensor(lm_head):
        sharded = _sharded("lm_head", lm_head)
        return sharded.linear_cross_entropy(hidden, lm_head, settings, reduction, group)
    from widerow._training import linear

    return linear.linear_cross_entropy(hidden, lm_head, settings, reduction)


def kl_divergence(
    student: Any,
    teacher: Any,
    *,
    temperature: float = 1.0,
    reverse: bool = False,
    group: Any = None,
) -> Any:
    """`KL(teacher || student)` for each row, in float32, from logits of one shape and type.

    The temperature divides both. `reverse` gives `KL(student || teacher)`. -inf is a mask, and
    0 * log 0 is 0. Each of the two gets a gradient if it requires one. `group` is as in
    `token_logprobs`, and the two are sharded alike.
    """
    if group is not None or is_dtensor(student) or is_dtensor(teacher):
        options = temperature, reverse
        return _sharded("student", student).kl_divergence(student, teacher, options, group)
    if _is_tensor(student):
        from widerow._training import divergence

        return divergence.kl_divergence(student, teacher, temperature, reverse)
    return route(student).divergence(student, (teacher, temperature, reverse))[0]


def _is_filtered(top_k: Any, top_p: Any, min_p: Any, batch_invariant: object) -> bool:
    """Whatever is not a number that turns its filter off is for the native module to judge."""
    if not isinstance(batch_invariant, bool):
        raise TypeError(f"batch_invariant must be True or False, not {batch_invariant!r}")
    if isinstance(top_k, bool) or isinstance(top_p, bool) or isinstance(min_p, bool):
        return True
    return batch_invariant or not (
        isinstance(top_k, int)
        and isinstance(top_p, (int, float))
        and isinstance(min_p, (int, float))
        and top_k <= 0
        and top_p == 1
        and min_p == 0
    )


def _sharded(name: str, value: object) -> Any:
    """The module that serves a sharded vocabulary."""
    if not _is_tensor(value):
        raise TypeError(f"{name} must be a PyTorch tensor if the vocabulary is sharded")
    from widerow._training import sharded

    return sharded


def is_dtensor(value: object) -> bool:
    # A plain tensor is ruled out first, so that a compiled call does not depend on what is imported.
    if not _is_tensor(value) or type(value) is _imported.torch.Tensor:
        return False
    module = _imported.dtensors
    return module is not None and isinstance(value, module.DTensor)


def _is_tensor(value: object) -> bool:
    torch = _imported.torch
    return torch is not None and isinstance(value, torch.Tensor)


def _check_reduction(reduction: object) -> None:
    if not isinstance(reduction, str) or reduction not in REDUCTIONS:
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
