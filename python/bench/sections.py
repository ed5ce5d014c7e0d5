"""Each suite's part of the report, from its measurements on one card at one commit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median

from cases import CACHES, DTYPE_BYTES, HEADLINE, NARROW_EXAMPLES, NARROW_WIDTHS, OPS, narrow_batches
from models.section import models
from ratios import aligned, awkwardness, costs, fullest
from record import Measurement
from sampling.section import sampling
from tables import ABSENT, beside, losses, number, table, time_cells, times, times_by_batch
from training.section import training


def function_name(op: str) -> str:
    return f"`{op.replace('-', '_')}`"


def operations(found: list[Measurement]) -> list[str]:
    parts = beside({function_name(op): [m for m in found if m.case.op == op] for op in OPS})
    if parts:
        dtypes = [dtype for dtype in DTYPE_BYTES if any(m.case.dtype == dtype for m in found)]
        parts.insert(0, f"Measured in {', '.join(dtypes)}.")
    parts += losses(found)
    if hurried := len({m.case for m in found if m.untried}):
        parts.append(
            f"In {hurried} of the cases, the time budget ran out before `torch.compile` was tried "
            "with `max-autotune`."
        )
    headline = [m for m in found if m.case == HEADLINE]
    corner = f"µs per f32 `softmax` of {HEADLINE.rows} × {HEADLINE.cols}"
    return parts + times(corner, {cache: (headline, cache) for cache in CACHES})


def protocol(found: list[Measurement]) -> list[str]:
    return [t for cache in CACHES for t in times_by_batch(found, cache, f"µs per call, {cache}")]


def narrow(found: list[Measurement]) -> list[str]:
    def members(cols: int, batch: str) -> list[Measurement]:
        wide = (m for m in found if m.case.cols == cols)
        return [m for m in wide if m.case.rows == narrow_batches(m.case.dtype, cols)[batch]]

    def worst(chosen: list[Measurement], other: str) -> str:
        values = [max(costs(chosen, other, cache).values(), default=None) for cache in caches]
        return " / ".join(map(number, values)) if any(values) else ABSENT

    caches = [cache for cache in CACHES if fullest(found, cache)]
    batches = list(narrow_batches("f32", 1))
    columns = [(other, batch) for other in ("torch", "copy") for batch in batches]
    header = ["width", *(f"over {other}, {batch}" for other, batch in columns)]
    rows = [
        [cols, *(worst(members(cols, batch), other) for other, batch in columns)]
        for cols in NARROW_WIDTHS
    ]
    parts = table(header, rows)
    if parts:
        legend = "widerow's time over the other's, for the worst operation and type"
        parts.insert(0, f"A cell has {legend}: {' / '.join(caches)}.")
    return parts + narrow_examples(found, caches) + losses(found)


def narrow_examples(found: list[Measurement], caches: list[str]) -> list[str]:
    names, rows = ("widerow", "torch", "copy"), []
    for op in ("softmax", "rms-norm"):
        for shape in NARROW_EXAMPLES:
            wanted = (op, "bf16", *shape)
            own = [
                m for m in found if (m.case.op, m.case.dtype, m.case.rows, m.case.cols) == wanted
            ]
            cells = [" / ".join(c) for c in zip(*(time_cells(own, c, names) for c in caches))]
            if own:
                rows.append([f"{function_name(op)}, {shape[0]} × {shape[1]}", *cells])
    return table([f"µs per bf16 call, {' / '.join(caches)}", *names], rows)


def residual(found: list[Measurement]) -> list[str]:
    places = {
        "in place": [m for m in found if m.case.in_place],
        "out of place": [m for m in found if not m.case.in_place],
    }
    parts = beside(places) + losses(found)
    for place, members in places.items():
        shown = [m for m in members if (m.case.dtype, m.case.cols) == ("bf16", 4096)]
        # The mode that is nearest to a model's, of those that were measured.
        for cache in [c for c in ("between", "warm", "cold") if fullest(shown, c)][:1]:
            parts += times_by_batch(shown, cache, f"µs, bf16, 4096 columns, {place}, {cache}")
    return parts


def cliffs(found: list[Measurement]) -> list[str]:
    values = awkwardness(found)
    batches = sorted({case.rows for case in values})
    shapes = {replace(case, rows=1) for case in values}
    rows = [
        [f"{shape.cols}{', misaligned' * shape.misaligned}", aligned(shape).cols]
        + [number(values.get(replace(shape, rows=n))) for n in batches]
        for shape in sorted(shapes, key=lambda case: (case.cols, case.misaligned))
    ]
    return table(["width", "beside", *(f"batch {n}" for n in batches)], rows)


def window(found: list[Measurement]) -> list[str]:
    (m,) = fullest(found, "warm")
    forms = {timing.contender: timing.form for timing in m.timings}
    rows = [[n, forms.get(n, ABSENT), number(m.median_us(n))] for n in m.case.contenders]
    return [
        *table([f"{m.case.cols} × {m.case.rows}", "form", "µs per call"], rows),
        *(f"The time budget ran out before `{form}` had compiled." for form in m.untried),
    ]


def host(samples_us: dict[str, list[float]]) -> list[str]:
    times_us = {name: median(samples) for name, samples in samples_us.items()}
    shapes = [name.split()[1] for name in times_us if name.startswith("torch ")]
    rows = [
        [shape.replace("x", " × ")]
        + [f"{times_us[f'{n} {shape}']:.1f}" for n in ("widerow", "torch")]
        for shape in shapes
    ]
    parts = table(["µs per eager `softmax`", "widerow", "torch"], rows)
    sample_us = {name.split()[0]: us for name, us in times_us.items() if name.startswith("sample")}
    if sample_us:
        parts.append(
            f"An eager `sample` with top-k and top-p takes {sample_us['sample']:.1f} µs, "
            f"or {sample_us['sample-seeded']:.1f} µs with a seed."
        )
    if first_us := times_us.get("first call"):
        parts.append(
            f"The import and a first `softmax` take {first_us / 1e6:.2f} s with an empty driver cache."
        )
    return parts


@dataclass(frozen=True)
class Section:
    title: str
    lead: str
    tables: Callable[[list[Measurement]], list[str]]


SECTIONS = {
    "operations": Section(
        "Wide rows",
        "1 to 1024 rows of 32000 to 262144 columns, and for `rms_norm` also of 4096 and 8192. "
        "A ratio is the median over types and shapes, with its range.",
        operations,
    ),
    "protocol": Section("`rms_softmax` by batch", "f32, 131072 columns.", protocol),
    "narrow": Section("Narrow rows", "bf16 and f32. A batch's size is that of X.", narrow),
    "residual": Section(
        "`add_rms_norm`",
        "1 to 4096 rows of 2048 to 8192 columns. A ratio is the median over the shapes, with its "
        "range. The copy is never in place, so a call that is can beat it.",
        residual,
    ),
    "sampling": Section(
        "`sample`",
        "From logits to tokens at temperature 0.8, with k = 50 and p = 0.9 where they apply. The "
        "logits are peaked, bf16 and 128256 wide unless a table says otherwise.",
        sampling,
    ),
    "training": Section(
        "Scores, losses and gradients",
        "bf16, eager. `-backward` times both passes. In brackets is the peak memory beyond the "
        "inputs, in multiples of X; for the linear loss, beyond its gradients too, in multiples of "
        "the logits. Liger's cross-entropy always overwrites the logits.",
        training,
    ),
    "models": Section(
        "Whole models",
        "[Models of transformers](transformers.md) in bf16, with random weights. Decoding is of a "
        "Qwen3-0.6B shape with top-p. Fine-tuning is of a Llama-3.2-1B shape, and its memory "
        "includes the weights and AdamW's state. Liger has only its norm and its loss.",
        models,
    ),
    "cliffs": Section(
        "Awkward widths",
        "Warm time per element of f32 `rms_softmax`, over that of an aligned width.",
        cliffs,
    ),
    "window": Section(
        "The window block",
        "Beside the same network in f16, and [three floors](window.md#speed).",
        window,
    ),
}
