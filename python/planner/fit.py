"""Fit the planner's cost model to the output of `widerow search --all --cold`. It needs PyTorch.

    python python/planner/fit.py search.csv [more.csv ...]

It replaces src/planner/weights.f32, and prints how the model does on its own data.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy
import torch
from torch import Tensor, nn

WEIGHTS = Path(__file__).parents[2] / "src" / "planner" / "weights.f32"
HIDDEN = 128  # As in model.rs.
DESIGNS = 64
# Epochs and the peak learning rate.
AFRESH, REFINING = (400, 1e-2), (100, 1.5e-3)
BATCH = 16
# Noise on the features, the same for all designs of a problem. It helps on unseen shapes.
JITTER = 0.02
# What a per cent of cold time counts for, beside one of warm time.
COLD_WEIGHT = 0.33


def read(path: Path) -> list[Tensor]:
    """For each problem, a row for each design, fastest first: its two times, then its features.

    A cold time that was not measured is zero.
    """
    problems = defaultdict(list)
    with path.open(newline="") as file:
        for line in csv.DictReader(file):
            if line["role"] == "tried" and line["form"] != "streamed":
                numbers = [line["median_us"], line.get("cold_us") or 0, *line["features"].split()]
                problem = (line["op"], line["dtype"], line["rows"], line["cols"])
                problems[problem].append([float(number) for number in numbers])
    return [torch.tensor(sorted(designs)) for designs in problems.values()]


def blended(designs: Tensor) -> Tensor:
    """The designs, best first, with one time in place of the two.

    Only the fastest have a cold time. The others are taken to slow down as most of those do.
    """
    warm, cold = designs[:, 0], designs[:, 1]
    slowdown = cold / warm
    usual = slowdown[cold > 0].quantile(0.7)
    time = warm * slowdown.where(cold > 0, usual) ** (COLD_WEIGHT / (1 + COLD_WEIGHT))
    return torch.column_stack([time, designs[:, 2:]])[time.argsort()]


def thinned(designs: Tensor) -> Tensor:
    """The fastest two thirds of DESIGNS, and an even sample of the rest."""
    if len(designs) <= DESIGNS:
        return designs
    kept = 2 * DESIGNS // 3
    rest = torch.linspace(kept, len(designs) - 1, DESIGNS - kept).long()
    return torch.cat([designs[:kept], designs[rest]])


def loss(cost: Tensor, times: Tensor) -> Tensor:
    """Only differences within a problem count, and most of all those near its best.

    Each argument has a row for each problem. A time of zero is padding.
    """
    excess = (times / times[:, :1]).clamp(min=1).log()
    weight = ((-8 * excess).exp() + 0.08) * (times > 0)
    error = cost - 5 * excess
    offset = (error * weight).sum(1, keepdim=True) / weight.sum(1, keepdim=True)
    misfit = nn.functional.smooth_l1_loss(
        error, offset.expand_as(error), beta=0.3, reduction="none"
    )
    chosen = (-10 * cost).masked_fill(times == 0, -torch.inf).softmax(1)
    regret = (chosen * excess).sum(1)
    return (misfit * weight).mean() + 0.3 * regret.mean()


def network(features: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(features, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, 1),
    )


def stored_parts(model: nn.Sequential) -> list[Tensor]:
    """Views in the file's order: a layer's biases, and then the weights of each input in turn."""
    return [part.detach() for layer in model[::2] for part in (layer.bias, layer.weight.T)]


def load(model: nn.Sequential) -> None:
    parts, stored = stored_parts(model), torch.tensor(numpy.fromfile(WEIGHTS, "<f4"))
    for part, values in zip(parts, stored.split([part.numel() for part in parts])):
        part.copy_(values.view(part.shape))


def fit(model: nn.Sequential, problems: list[Tensor], epochs: int, rate: float) -> None:
    table = nn.utils.rnn.pad_sequence([thinned(blended(p)) for p in problems], batch_first=True)
    times, features = table[..., 0], table[..., 1:]
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    steps = epochs * -(-len(problems) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(problems)).split(BATCH):
            jitter = JITTER * torch.randn_like(features[batch, :1])
            optimiser.zero_grad()
            loss(model(features[batch] + jitter)[..., 0], times[batch]).backward()
            optimiser.step()
            schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("searches", nargs="+", type=Path)
    parser.add_argument("--refine", action="store_true", help="start from the present weights")
    options = parser.parse_args()
    problems = [problem for path in options.searches for problem in read(path)]
    if not problems or not all(p[:, 1].any() for p in problems):
        parser.error("designs or cold times are missing; run `widerow search` with --all --cold")
    torch.manual_seed(0)
    model = network(problems[0].shape[1] - 2)
    if options.refine:
        load(model)
    fit(model, problems, *(REFINING if options.refine else AFRESH))

    stored = torch.cat([part.flatten() for part in stored_parts(model)])
    WEIGHTS.write_bytes(stored.numpy().astype("<f4").tobytes())
    close = sum(bool(p[model(p[:, 2:]).argmin(), 0] <= 1.05 * p[0, 0]) for p in problems)
    print(f"within 5% of the best warm time in {close} of {len(problems)} problems")


if __name__ == "__main__":
    main()
