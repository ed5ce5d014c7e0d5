"""Whether two elements of a strided array share memory, so that it cannot hold a result."""

from collections.abc import Sequence

OUT_OVERLAPS = (
    "out overlaps itself, as an expanded or broadcast view does, so it cannot hold every result"
)


def is_nested(shape: Sequence[int], strides: Sequence[int], width: int) -> bool:
    """Whether each axis steps over all that the finer ones span, which rules out an overlap.

    So it is with every slice and transpose of a dense array. An element is `width` long, in the
    unit of the strides. Nothing is sorted, so that symbolic sizes stay symbolic.
    """
    axes = [(size, abs(stride)) for size, stride in zip(shape, strides) if size > 1]
    for index, (_, step) in enumerate(axes):
        span = width
        for other, (size, stride) in enumerate(axes):
            if other != index and stride <= step:
                span += (size - 1) * stride
        if step < span:
            return False
    return True


def overlaps_itself(shape: Sequence[int], strides: Sequence[int], width: int) -> bool:
    """The exact answer: axes may also interleave, as 3 × 2 elements with strides 2 and 3 do."""
    if 0 in shape or is_nested(shape, strides, width):
        return False
    axes = [(abs(stride), size - 1) for size, stride in zip(shape, strides) if size > 1]
    axes.sort(reverse=True)
    return axes[-1][0] < width or _can_meet(axes, width, 0, False)


def _can_meet(axes: list[tuple[int, int]], width: int, distance: int, has_moved: bool) -> bool:
    """Whether steps along `axes` can bring two distinct elements, now `distance` apart, together.

    Each axis is its stride and the most steps that it allows either way, the coarsest first.
    """
    if not axes:
        return has_moved
    (stride, most), *finer = axes
    # Only the steps that leave a distance which the finer axes could close are tried.
    slack = width - 1 + sum(step * count for step, count in finer)
    # The first move is forwards, since a move backwards only swaps the two elements.
    first = max(-most if has_moved else 0, -((slack + distance) // stride))
    last = min(most, (slack - distance) // stride)
    return any(
        _can_meet(finer, width, distance + steps * stride, has_moved or steps != 0)
        for steps in range(first, last + 1)
    )
