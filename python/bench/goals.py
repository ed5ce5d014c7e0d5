"""The developers' goals for speed, which a run checks as it ends."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

from cases import CACHES, HEADLINE, LARGE_BYTES, MIB, Case
from models.cases import FINE_TUNE, STOCK
from ratios import awkwardness, best_peer, cost, greatest_floor, hardness, memory, peak_over
from record import Measurement
from sampling.cases import BATCHES, is_main
from training import cases as training

# Times within this factor of each other count as level.
LEVEL = 1.02
# By batch: the most over the copy, and the least gain on torch.compile and on Triton.
PROTOCOL = {
    1: (2.9, 2.1, 1.5),
    16: (1.85, 2.2, 1.5),
    32: (1.6, 2.2, 1.5),
    64: (1.15, 2.1, 1.5),
    1024: (1.04, 1.9, 1.5),
}
# The least gain on vLLM, at each of the sampler's batches.
SAMPLING = {
    "sample": (1.1, 2, 2.5, 2.5),
    "sample-top-k-top-p": (6, 9, 9, 10),
    "sample-top-p": (5, 6, 5, 5),
}
# The most over the copy.
TRAINING = {
    training.LOGPROBS: 0.6,
    training.LOGPROBS_BACKWARD: 1.65,
    training.CROSS_ENTROPY: 1.15,
    training.KL: 1.9,
}
BEST_PEER, GREATEST_FLOOR = "the best peer", "the greatest floor"


@dataclass(frozen=True)
class Goal:
    """widerow's time over the other's is at most `limit`."""

    suite: str
    other: str
    limit: float
    scope: str = "all"
    applies: Callable[[Case], bool] = lambda _: True
    caches: tuple[str, ...] = CACHES

    def values(self, found: list[Measurement], cache: str) -> dict[Case, float]:
        def other(m: Measurement) -> str:
            stand_ins = {BEST_PEER: best_peer(m, cache), GREATEST_FLOOR: greatest_floor(m)}
            return stand_ins.get(self.other, self.other)

        members = (m for m in found if m.suite == self.suite and self.applies(m.case))
        return {m.case: value for m in members if (value := cost(m, other(m), cache))}


def protocol_goals(rows: int, copy: float, compiled: float, triton: float) -> list[Goal]:
    limits = {"copy": copy, "torch-compile": 1 / compiled, "triton": 1 / triton}
    return [
        Goal("protocol", other, limit, f"batch {rows}", lambda case: case.rows == rows, ("warm",))
        for other, limit in limits.items()
    ]


def sampling_goal(op: str, rows: int, gain: float) -> Goal:
    def applies(case: Case) -> bool:
        return is_main(case) and (case.op, case.rows) == (op, rows)

    return Goal("sampling", "vllm", 1 / gain, f"{op}, batch {rows}", applies, ("warm",))


def training_goal(op: str, limit: float) -> Goal:
    wanted = Case(op, "bf16", training.TOKENS, training.WIDTH)
    return Goal("training", "copy", limit, op, lambda case: case == wanted)


def is_linear(case: Case) -> bool:
    return case.op == training.LINEAR


def is_fine_tuning(case: Case) -> bool:
    return case.op == FINE_TUNE


def is_large(case: Case) -> bool:
    return case.input_bytes >= LARGE_BYTES


def is_headline(case: Case) -> bool:
    return case == HEADLINE


def should_stream(case: Case) -> bool:
    return case.cols >= 64 and case.input_bytes >= 8 * MIB


GOALS = (
    *(goal for rows, limits in PROTOCOL.items() for goal in protocol_goals(rows, *limits)),
    Goal("protocol", BEST_PEER, 1, caches=("cold",)),
    Goal("operations", BEST_PEER, LEVEL),
    Goal("operations", "copy", 1.08, "from 256 MiB", is_large, ("warm",)),
    Goal("operations", "torch-compile", 1 / 2, "headline", is_headline, ("warm",)),
    Goal("operations", "copy", 1.6, "headline", is_headline, ("warm",)),
    Goal("narrow", "torch", 1),
    Goal("narrow", "copy", 1.25, "from width 64 and 8 MiB", should_stream),
    Goal("residual", "flashinfer", LEVEL),
    Goal("residual", "quack", LEVEL),
    *(sampling_goal(op, *it) for op, gains in SAMPLING.items() for it in zip(BATCHES, gains)),
    Goal("sampling", BEST_PEER, 1),
    *(training_goal(op, limit) for op, limit in TRAINING.items()),
    Goal("training", BEST_PEER, LEVEL, "but the linear loss", lambda case: not is_linear(case)),
    Goal("training", "liger", 1, "the linear loss", is_linear),
    Goal("window", "torch-compile", 1 / 5),
    Goal("window", GREATEST_FLOOR, 2),
    Goal("models", STOCK, 1),
    Goal("models", STOCK, 0.85, "fine-tuning", is_fine_tuning),
    Goal("models", "liger", LEVEL, "fine-tuning", is_fine_tuning),
)


def verdict(subject: str, limit: float, values: Mapping[Any, float]) -> Iterator[str]:
    """One line, or none if nothing was measured."""
    if values:
        worst = max(values, key=lambda key: values[key])
        met = sum(value <= limit for value in values.values())
        yield (
            f"{'met' if met == len(values) else 'MISSED':6} {subject} <= {limit:.3g}: "
            f"{met} of {len(values)}, worst {values[worst]:.3f} at {worst}"
        )


def verdicts(found: list[Measurement], host_samples_us: dict[str, list[float]]) -> Iterator[str]:
    for goal in GOALS:
        for cache in goal.caches:
            subject = f"{goal.suite}, {goal.scope}, {cache}, over {goal.other}"
            yield from verdict(subject, goal.limit, goal.values(found, cache))
    cliffs = awkwardness([m for m in found if m.suite == "cliffs"])
    yield from verdict("cliffs, per element, over an aligned width", 1.15, cliffs)
    for cache in CACHES:
        subject = f"sampling, hard inputs, {cache}, over peaked logits with k = 50"
        yield from verdict(subject, 3, hardness(found, cache))
    linear = (m for m in found if is_linear(m.case))
    held = {m.case: value for m in linear if (value := memory(m, "widerow")) is not None}
    yield from verdict("training, the linear loss's memory, over the logits'", 1 / 8, held)
    for other, limit in ((STOCK, 2 / 3), ("liger", LEVEL)):
        peaks = {
            m.case: it for m in found if is_fine_tuning(m.case) and (it := peak_over(m, other))
        }
        yield from verdict(f"models, fine-tuning's peak memory, over {other}", limit, peaks)

    host_us = {name: median(samples) for name, samples in host_samples_us.items()}
    shapes = [name.split()[1] for name in host_us if name.startswith("torch ")]
    eager = {shape: host_us[f"widerow {shape}"] / host_us[f"torch {shape}"] for shape in shapes}
    yield from verdict("calls, host time, over torch", 1.2, eager)
    sample_us = {name: us for name, us in host_us.items() if name.startswith("sample")}
    yield from verdict("calls, host time of sample, µs", 20, sample_us)
    first = {name: us / 1e6 for name, us in host_us.items() if name == "first call"}
    yield from verdict("calls, seconds", 1, first)
