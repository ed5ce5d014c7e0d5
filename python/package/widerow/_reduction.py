"""What a mean of losses counts and divides by, in operators that a compiler can see."""

from typing import Any

REDUCTIONS = ("mean", "sum", "none")


def is_counted(targets: Any, ignore_index: int) -> Any:
    """Whether each target is not ignored."""
    if targets.dtype.itemsize == 4 and not -(2**31) <= ignore_index < 2**31:
        # A comparison would wrap it round to one that a target can equal.
        return (targets != 0) | True
    return targets != ignore_index


def total_weight(targets: Any, ignore_index: int, weight: Any, dtype: Any) -> Any:
    """The sum of the targets' weights, on their device. One out of range spoils its own loss."""
    counts = is_counted(targets, ignore_index)
    if weight is not None:
        counts = weight[targets.clip(0, weight.shape[0] - 1)] * counts
    return counts.sum(dtype=dtype)
