"""The suites. A new one is a row of SUITES here and a table in `goals.SECTIONS`."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from itertools import product

import host_calls
from cases import DTYPE_BYTES, OPS, OURS, SAMPLING, Case, aligned_neighbour
from record import Measurement
from window import suite as window


@dataclass(frozen=True)
class Suite:
    # Most important first: a run that is short of time drops the last ones.
    cases: tuple[Case, ...] = ()
    # Named lists of microseconds, for what a graph replay cannot time.
    host_timings: Callable[[], dict[str, list[float]]] | None = None
    # A measurement that needs no pilot, from the run's name and its deadline.
    standalone: Callable[[str, float], Measurement] | None = None
    # The suite's share of the default budget, and how much of it timing takes.
    budget_s: float = 0
    timing_s: float = 0
    # Its results are not kept, so a case is timed even without some of its peers.
    rehearsal: bool = False

    def only(self, ops: Container[str], dtypes: Container[str]) -> "Suite":
        kept = tuple(c for c in self.cases if c.op in ops and c.dtype in dtypes)
        share = effort(kept) / effort(self.cases) if self.cases else 1
        return replace(self, cases=kept, timing_s=self.timing_s * share)


def effort(cases: tuple[Case, ...]) -> int:
    """A thorough case takes about as long to time as twelve others."""
    return sum(12 if case.thorough else 1 for case in cases)


def protocol() -> tuple[Case, ...]:
    batches = (16, 1, 32, 64, 1024)
    return tuple(Case("rms-softmax", "f32", n, 131072, thorough=True) for n in batches)


def cliffs() -> tuple[Case, ...]:
    cases = []
    for rows in (16, 1, 64, 1024):
        for awkward in (50257, 128256, 131073, 151936):
            for cols in (awkward, aligned_neighbour(awkward)):
                field = (*OURS, "copy")
                cases.append(Case("rms-softmax", "f32", rows, cols, contenders=field))
        cases.append(Case("rms-softmax", "f32", rows, 131072, True, contenders=OURS))
    return tuple(cases)


def operations() -> tuple[Case, ...]:
    cases = [SAMPLING]
    for dtype, op in product(DTYPE_BYTES, OPS):
        widths = [128256, 32000, 50257, 151936, 262144]
        if op == "rms-norm":
            widths += [4096, 8192]
        grid = product(widths, (16, 1, 64, 1024))
        cases += [Case(op, dtype, rows, cols) for cols, rows in grid]
    return tuple(dict.fromkeys(cases))


SUITES = {
    "protocol": Suite(protocol(), budget_s=55, timing_s=15),
    "calls": Suite(host_timings=host_calls.measure, budget_s=9, timing_s=8),
    "cliffs": Suite(cliffs(), budget_s=9, timing_s=7),
    "operations": Suite(operations(), budget_s=720, timing_s=180),
    "window": Suite(standalone=window.measure, budget_s=120, timing_s=120),
}

# Every contender, operation, type and family of forms, on the fewest cases.
SMOKE = Suite(
    (
        Case("rms-norm", "bf16", 16, 4096, thorough=True),
        Case("rms-softmax", "f32", 16, 131072),
        Case("softmax", "f32", 4, 50257),
        Case("log-softmax", "f16", 1024, 49152),
        Case("rms-softmax", "f32", 1, 131072, True, contenders=OURS),
    ),
    host_timings=host_calls.measure,
    budget_s=50,
    timing_s=14,
    rehearsal=True,
)
