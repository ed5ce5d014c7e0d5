"""The tables: each suite's times and its goals, as ratios within one measurement."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from cases import (
    CACHES,
    COPIES,
    DTYPE_BYTES,
    FLOORS,
    LARGE_BYTES,
    OPS,
    OURS,
    PEERS,
    SAMPLING,
    Case,
    aligned_neighbour,
)
from record import Measurement

ABSENT = "–"
# By batch: the most over the copy, and the least gain on torch.compile and on Triton.
PROTOCOL_GOALS = {
    1: (2.9, 2.1, 1.5),
    16: (1.85, 2.2, 1.5),
    32: (1.6, 2.2, 1.5),
    64: (1.15, 2.1, 1.5),
    1024: (1.04, 1.9, 1.5),
}


@dataclass(frozen=True)
class Goal:
    limit: float
    at_most: bool = True

    def met(self, value: float) -> bool:
        return value <= self.limit if self.at_most else value >= self.limit

    def verdict(self, value: float | None) -> str:
        if value is None:
            return "not measured"
        word = "met" if self.met(value) else "**missed**"
        return f"{value:.3f} ({'≤' if self.at_most else '≥'} {self.limit:g}, {word})"


NEAR_PEERS = Goal(1.02)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def ratio(m: Measurement, above: str, below: str, cache: str = "warm") -> float | None:
    return quotient(m.median_us(above, cache), m.median_us(below, cache))


def best_peer(m: Measurement, cache: str = "warm") -> str:
    return min(PEERS, key=lambda peer: m.median_us(peer, cache) or float("inf"))


def over_best_peer(m: Measurement, cache: str = "warm") -> float | None:
    return ratio(m, "widerow", best_peer(m, cache), cache)


def number(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.{2 if value < 100 else 0}f}"


def protocol(found: list[Measurement]) -> list[str]:
    found = sorted(found, key=lambda m: m.case.rows)
    batches = [f"batch {m.case.rows}" for m in found]
    parts = ["#### `rms_softmax`, f32, 131072 columns"]
    for cache in CACHES:
        rows = [
            [name, *(number(m.median_us(name, cache)) for m in found)]
            for name in OURS + COPIES + PEERS
            if any(m.median_us(name, cache) for m in found)
        ]
        parts.append(table([f"µs per call, {cache}", *batches], rows))

    def verdicts(m: Measurement) -> list[str]:
        copy, compiled, triton = PROTOCOL_GOALS[m.case.rows]
        return [
            Goal(copy).verdict(ratio(m, "widerow", "copy")),
            Goal(compiled, False).verdict(ratio(m, "torch-compile", "widerow")),
            Goal(triton, False).verdict(ratio(m, "triton", "widerow")),
            Goal(1, False).verdict(quotient(1, over_best_peer(m, "cold"))),
        ]

    names = ["time over the copy's", "faster than `torch.compile`"]
    names += ["faster than Triton", "cold, faster than the best peer"]
    return [*parts, table(["goal", *batches], zip(names, *map(verdicts, found)))]


def cliffs(found: list[Measurement]) -> list[str]:
    element_us = {
        m.case: quotient(m.median_us("widerow"), m.case.rows * m.case.cols) for m in found
    }
    batches = sorted({case.rows for case in element_us})
    rows = []
    for shape in sorted({replace(case, rows=1) for case in element_us}, key=order):
        aligned = replace(shape, cols=aligned_neighbour(shape.cols), misaligned=False)
        if shape != aligned:
            costs = [
                quotient(*(element_us.get(replace(c, rows=n)) for c in (shape, aligned)))
                for n in batches
            ]
            name = f"{shape.cols}{', misaligned' * shape.misaligned}"
            rows.append([name, aligned.cols, *map(Goal(1.15).verdict, costs)])
    return [
        "#### Awkward widths",
        (
            "Warm time per element of f32 `rms_softmax`, over that of an aligned width, "
            "which the `cliffs` suite times anew."
        ),
        table(["width", "beside", *(f"batch {n}" for n in batches)], rows),
    ]


def order(case: Case) -> tuple[int, int, bool]:
    return case.cols, case.rows, case.misaligned


def worst(goal: Goal, values: dict[Case, float | None]) -> str:
    measured = {case: value for case, value in values.items() if value}
    if not measured:
        return goal.verdict(None)
    case = max(measured, key=lambda case: measured[case])
    met = sum(map(goal.met, measured.values()))
    return f"{met} of {len(values)} cases; worst {goal.verdict(measured[case])}, {case}"


def gains(found: list[Measurement], cache: str) -> str:
    values = [1 / value for m in found if (value := over_best_peer(m, cache))]
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})" if values else ABSENT


def behind(found: list[Measurement]) -> list[str]:
    rows = [
        [m.case, cache, number(m.median_us("widerow", cache))]
        + [f"{number(m.median_us(peer := best_peer(m, cache), cache))} ({peer})"]
        for m in found
        for cache in CACHES
        if (value := over_best_peer(m, cache)) and not NEAR_PEERS.met(value)
    ]
    header = ["too far behind", "cache", "widerow, µs", "best peer, µs"]
    return [table(header, rows)] if rows else []


def operations(found: list[Measurement]) -> list[str]:
    def members(op: str, dtype: str) -> list[Measurement]:
        return [m for m in found if (m.case.op, m.case.dtype) == (op, dtype)]

    summary = [
        [f"`{op.replace('-', '_')}`, {cache}", *(gains(members(op, d), cache) for d in DTYPE_BYTES)]
        for op in OPS
        for cache in CACHES
    ]
    goals = [
        [
            f"{cache}, time over the best peer's",
            worst(NEAR_PEERS, {m.case: over_best_peer(m, cache) for m in found}),
        ]
        for cache in CACHES
    ]
    large = [m for m in found if m.case.input_bytes >= LARGE_BYTES]
    floors = {m.case: ratio(m, "widerow", "copy") for m in large}
    goals.append(["from 256 MiB, time over the copy's", worst(Goal(1.08), floors)])
    parts = [
        "#### Operations and types",
        (
            "How many times as fast widerow is as the best peer of each case: the median over "
            "the shapes, and the range. `results/peers.csv` has every time."
        ),
        table(["operation", *DTYPE_BYTES], summary),
        table(["goal", "result"], goals),
        *behind(found),
    ]
    if hurried := sum(bool(m.untried) for m in found):
        parts.append(
            f"In {hurried} of the cases, the time budget ran out before `torch.compile` was tried "
            "with `max-autotune`."
        )
    return parts + [part for m in found if m.case == SAMPLING for part in sampling(m)]


def sampling(m: Measurement) -> list[str]:
    times = [
        [name, *(number(m.median_us(name, cache)) for cache in CACHES)]
        for name in OURS + COPIES + PEERS
        if m.median_us(name)
    ]
    gain = Goal(2, False).verdict(ratio(m, "torch-compile", "widerow"))
    floor = Goal(1.6).verdict(ratio(m, "widerow", "copy"))
    goals = [["faster than `torch.compile`", gain], ["time over the copy's", floor]]
    return [
        f"#### `softmax`, f32, {m.case.rows} × {m.case.cols}",
        table(["µs per call", *CACHES], times),
        table(["goal, warm", "result"], goals),
    ]


def window(found: list[Measurement]) -> list[str]:
    (m,) = found
    forms = {timing.contender: timing.form for timing in m.timings}
    times = [[n, forms.get(n, ABSENT), number(m.median_us(n))] for n in m.case.contenders]
    floor = max(FLOORS, key=lambda name: m.median_us(name) or 0)
    gain = Goal(5, False).verdict(ratio(m, "torch-compile", "widerow"))
    goals = [
        ["faster than `torch.compile` in f16", gain],
        ["time over the greatest floor", Goal(2).verdict(ratio(m, "widerow", floor))],
    ]
    return [
        f"#### The window block, {m.case.cols} × {m.case.rows}",
        table(["contender", "form", "µs per call"], times),
        table(["goal", "result"], goals),
        *(f"The time budget ran out before `{form}` had compiled." for form in m.untried),
    ]


def host(samples_us: dict[str, list[float]]) -> list[str]:
    times = {name: median(samples) for name, samples in samples_us.items()}
    rows = []
    for shape in (name.split()[1] for name in times if name.startswith("torch ")):
        ours, theirs = times[f"widerow {shape}"], times[f"torch {shape}"]
        name = f"eager call, {shape}: {ours:.1f} µs over `torch.softmax`'s {theirs:.1f}"
        rows.append([name, Goal(2).verdict(ours / theirs)])
    first_s = quotient(times.get("first call"), 1e6)
    rows.append(["import and first call, empty driver cache, s", Goal(1).verdict(first_s)])
    return ["#### Host time of `softmax`", table(["goal", "result"], rows)]


SECTIONS: dict[str, Callable[[list[Measurement]], list[str]]] = {
    "protocol": protocol,
    "cliffs": cliffs,
    "operations": operations,
    "window": window,
}
