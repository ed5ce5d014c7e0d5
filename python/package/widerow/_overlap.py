"""Whether two elements of strided outputs share memory, so that they cannot hold the results."""

from collections.abc import Sequence

OUT_OVERLAPS = (
    "out overlaps itself, as an expanded or broadcast view does, so it cannot hold every result"
)
OUTPUTS_OVERLAP = (
    "out[0] and out[1] overlap, or interleave with different strides, so they cannot hold y and h"
)

# The address of an array's first element, and its strides.
Place = tuple[int, Sequence[int]]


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


def may_share_memory(
    shape: Sequence[int], first: Place, second: Place, width: int, element_bytes: int
) -> bool:
    """For two arrays that do not overlap themselves. Exact, unless their strides differ."""
    if 0 in shape:
        return False
    unit_bytes = element_bytes // width
    sizes = [size for size in shape if size > 1]
    (start, strides), (other_start, other_strides) = (
        (address, [unit_bytes * stride for size, stride in zip(shape, steps) if size > 1])
        for address, steps in (first, second)
    )
    if strides == other_strides:
        # Together they are one array with one more axis.
        return overlaps_itself([2, *sizes], [other_start - start, *strides], element_bytes)
    low, high = _bounds(start, sizes, strides)
    other_low, other_high = _bounds(other_start, sizes, other_strides)
    return low < other_high + element_bytes and other_low < high + element_bytes


def _bounds(start: int, sizes: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The addresses of the lowest element and of the highest."""
    reaches = [(size - 1) * stride for size, stride in zip(sizes, strides)]
    return start + sum(min(0, it) for it in reaches), start + sum(max(0, it) for it in reaches)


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
