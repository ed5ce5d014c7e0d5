"""The README's figures: a few calls in bf16, each beside its best peer, and whole models."""

from cases import ADD_RMS_NORM, Case
from models.cases import FINE_TUNE, GRAPH, STOCK
from ratios import best_peer, cost, fullest, peak_over
from record import Measurement, Record
from sampling.cases import TOP_K_TOP_P
from tables import number, table
from training.cases import CROSS_ENTROPY, KL, LOGPROBS, TOKENS, WIDTH

CALLS = (
    ("`sample`, top-k and top-p", Case(TOP_K_TOP_P, "bf16", 1, 128256)),
    ("`sample`, top-k and top-p", Case(TOP_K_TOP_P, "bf16", 64, 128256)),
    ("`sample`, top-p", Case("sample-top-p", "bf16", 64, 128256)),
    ("`sample`, no filter", Case("sample", "bf16", 1, 128256)),
    ("`token_logprobs`", Case(LOGPROBS, "bf16", TOKENS, WIDTH)),
    ("`cross_entropy`, both passes", Case(CROSS_ENTROPY, "bf16", TOKENS, WIDTH)),
    ("`kl_divergence`, both passes", Case(KL, "bf16", TOKENS, WIDTH)),
    ("`add_rms_norm`, in place", Case(ADD_RMS_NORM, "bf16", TOKENS, 4096, in_place=True)),
)


def model_of_card(results: Record, m: Measurement) -> str:
    return results.card(m).removeprefix("NVIDIA ").split()[0]


def markdown(results: Record) -> str:
    """Each row is from the latest measurement of its case that has a peer."""
    rows = []
    for call, case in CALLS:
        found = [m for m in results.measurements if m.case == case]
        if contests := [m for m in found if cost(m, best_peer(m, "warm"), "warm")]:
            m = max(contests, key=lambda m: m.run)
            peer = best_peer(m, "warm")
            ours, theirs = m.median_us("widerow"), m.median_us(peer)
            assert ours and theirs
            times = [number(ours), f"{number(theirs)}, {peer}", f"{theirs / ours:.2f}×"]
            rows.append([call, f"{case.rows} × {case.cols}", model_of_card(results, m), *times])
    header = ["Call", "Shape", "Card", "widerow, µs", "Best peer, µs", "Speed-up"]
    return "".join(table(header, rows))


def models(results: Record) -> str:
    """Nothing, unless both cases have been measured beside stock transformers."""
    found = {(m.case.op, m.case.rows == 1): m for m in fullest(results.measurements, "warm")}
    step, decoding = found.get((FINE_TUNE, False)), found.get((GRAPH, True))
    if not (step and decoding):
        return ""
    time, memory = cost(step, STOCK, "warm"), peak_over(step, STOCK)
    token = cost(decoding, STOCK, "warm")
    if not (time and memory and token):
        return ""
    return (
        f"\n\nIn [whole models](docs/performance.md#whole-models) on an {model_of_card(results, step)}, "
        f"a fine-tuning step of a Llama-3.2-1B shape takes {time:.0%} of stock transformers' time,\n"
        f"in {memory:.0%} of its memory. A Qwen3-0.6B shape decodes {1 / token:.2f} times as fast, at "
        "batch 1 in a CUDA graph."
    )
