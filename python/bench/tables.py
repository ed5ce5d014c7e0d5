"""The kinds of Markdown table that the report is made of. Each is empty if it has no figures."""

from collections.abc import Collection, Iterable, Sequence
from statistics import median

from cases import CACHES, COPIES, OURS, PEERS
from ratios import best_peer, cost, costs, fullest
from record import Measurement

ABSENT = "–"
# A smaller loss is counted, but not listed.
LISTED_LOSS = 1.02
MOST_LISTED = 8

# The measurements behind each column, by its title.
Columns = dict[str, list[Measurement]]


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> list[str]:
    """The first column names a row. Rows and columns with no figure are left out."""
    rows = [row for row in rows if any(cell != ABSENT for cell in row[1:])]
    kept = [n for n in range(len(header)) if any(row[n] != ABSENT for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    text = "\n".join("| " + " | ".join(str(line[n]) for n in kept) + " |" for line in lines)
    return [text] if rows else []


def number(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.{2 if value < 100 else 0}f}"


def spread(values: Collection[float]) -> str:
    if len(values) < 2:
        return number(next(iter(values), None))
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def time_cells(found: list[Measurement], cache: str, names: Sequence[str]) -> list[str]:
    """The times of the one case in `found`."""
    chosen = fullest(found, cache)
    return [number(chosen[0].median_us(name, cache) if chosen else None) for name in names]


def times(corner: str, columns: dict[str, tuple[list[Measurement], str]]) -> list[str]:
    """A row for each contender. A column is one case in one cache mode."""
    names = OURS + COPIES + PEERS
    cells = (time_cells(found, cache, names) for found, cache in columns.values())
    return table([corner, *columns], zip(names, *cells))


def times_by_batch(found: list[Measurement], cache: str, corner: str) -> list[str]:
    columns = {
        f"batch {rows}": ([m for m in found if m.case.rows == rows], cache)
        for rows in sorted({m.case.rows for m in found})
    }
    return times(corner, columns)


def beside(columns: Columns) -> list[str]:
    """A row for the copy and each peer in each cache mode, with widerow's costs beside it."""
    rows = [
        [f"{name}, {cache}", *(spread(costs(c, name, cache).values()) for c in columns.values())]
        for name in ("copy", *PEERS)
        for cache in CACHES
    ]
    return table(["widerow's time over that of", *columns], rows)


def losses(found: list[Measurement]) -> list[str]:
    """How often a peer is faster than widerow, and the worst cases."""
    contests = [
        (value, m, cache)
        for cache in CACHES
        for m in fullest(found, cache)
        if (value := cost(m, best_peer(m, cache), cache))
    ]
    if not contests:
        return []
    counts = [
        f"{sum(value > 1 for value in values)} of {len(values)} {cache}"
        for cache in CACHES
        if (values := [value for value, _, mode in contests if mode == cache])
    ]
    lost = sorted((it for it in contests if it[0] > LISTED_LOSS), key=lambda it: -it[0])
    rows = [
        [f"{m.case}, {cache}", number(m.median_us("widerow", cache))]
        + [f"{number(m.median_us(peer := best_peer(m, cache), cache))} ({peer})", number(value)]
        for value, m, cache in lost[:MOST_LISTED]
    ]
    text = f"Cases in which some peer is faster: {', '.join(counts)}."
    text += f" The gap is over {LISTED_LOSS - 1:.0%} in {len(lost) or 'none'} of them"
    text += f"; these are the worst {MOST_LISTED}." if len(lost) > MOST_LISTED else "."
    return [text, *table(["case", "widerow, µs", "best peer, µs", "ratio"], rows)]
