"""Fit the planner's cost model to the output of `widerow search --all`. It needs PyTorch.

    python python/planner/fit.py search.csv [more.csv ...]

It replaces src/planner/weights.f32, and prints how the model does on its own data.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

WEIGHTS = Path(__file__).parents[2] / "src" / "planner" / "weights.f32"
HIDDEN = 128  # As in model.rs.
DESIGNS = 64
EPOCHS = 400
BATCH = 16
# Noise on the features, the same for all designs of a problem. It helps on unseen shapes.
JITTER = 0.02


def read(path: Path) -> list[Tensor]:
    """For each problem, a row for each design, fastest first: its time, then its features."""
    problems = defaultdict(list)
    with path.open(newline="") as file:
        for line in csv.DictReader(file):
            if line["role"] == "tried" and line["form"] != "streamed":
                numbers = [line["median_us"], *line["features"].split()]
                problem = (line["op"], line["dtype"], line["rows"], line["cols"])
                problems[problem].append([float(number) for number in numbers])
    return [torch.tensor(sorted(designs)) for designs in problems.values()]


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


def fit(problems: list[Tensor]) -> nn.Sequential:
    table = nn.utils.rnn.pad_sequence([thinned(p) for p in problems], batch_first=True)
    times, features = table[..., 0], table[..., 1:]
    model = nn.Sequential(
        nn.Linear(features.shape[-1], HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, 1),
    )
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    steps = EPOCHS * -(-len(problems) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(problems)).split(BATCH):
            jitter = JITTER * torch.randn_like(features[batch, :1])
            optimiser.zero_grad()
            loss(model(features[batch] + jitter)[..., 0], times[batch]).backward()
            optimiser.step()
            schedule.step()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("searches", nargs="+", type=Path)
    problems = [problem for path in parser.parse_args().searches for problem in read(path)]
    if not problems:
        parser.error("there are no tried designs; run `widerow search` with --all")
    torch.manual_seed(0)
    model = fit(problems).requires_grad_(False)

    # Each layer is its biases, and then the weights of each input in turn.
    layers = [torch.cat([layer.bias, layer.weight.T.flatten()]) for layer in model[::2]]
    WEIGHTS.write_bytes(torch.cat(layers).numpy().astype("<f4").tobytes())
    close = sum(bool(p[model(p[:, 1:]).argmin(), 0] <= 1.05 * p[0, 0]) for p in problems)
    print(f"within 5% of the best in {close} of {len(problems)} problems")


if __name__ == "__main__":
    main()
