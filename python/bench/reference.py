"""The operations in PyTorch, and the float64 check that a contender must pass."""

from collections.abc import Callable

import torch
from torch import Tensor

from cases import EPS

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
RELATIVE, ABSOLUTE, PER_ROW = 2e-5, 1e-7, 2e-5


def rms_softmax(x: Tensor) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)
    weights = torch.exp((wide - wide.amax(-1, keepdim=True)) * scale)
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


def log_softmax(x: Tensor) -> Tensor:
    return torch.log_softmax(x, -1)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return torch.nn.functional.rms_norm(x, x.shape[-1:], weight, EPS)


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "rms-softmax": rms_softmax,
    "softmax": softmax,
    "log-softmax": log_softmax,
    "rms-norm": rms_norm,
}


def arguments(op: str, x: Tensor, weight: Tensor) -> list[Tensor]:
    """In order of first use, which is how a compiled graph takes them."""
    return [x, weight] if op == "rms-norm" else [x]


class WrongOutput(Exception):
    pass


class Reference:
    def __init__(self, op: str, x: Tensor, weight: Tensor) -> None:
        self.x = x
        self.expected = FUNCTIONS[op](*arguments(op, x.double(), weight.double()))
        single = x.dtype == torch.float32
        self.checks_rows = single and op in ("rms-softmax", "softmax")
        if single:
            relative, absolute = RELATIVE, ABSOLUTE
        else:
            # A peer that composes rms-softmax of two operations also rounds the
            # exponent between them.
            limits = torch.finfo(x.dtype)
            relative = limits.eps * (4 if op == "rms-softmax" else 2)
            absolute = limits.smallest_normal * limits.eps
        if op == "log-softmax":
            # A probability's relative error is its logarithm's absolute error.
            absolute = RELATIVE
        self.allowance = self.expected.abs().mul_(relative).add_(absolute)

    def check(self, y: Tensor) -> None:
        if y.shape != self.x.shape:
            raise WrongOutput(f"the output's shape is {tuple(y.shape)}")
        error = (y - self.expected).abs_()
        # A row's L1 error also bounds the error of its sum.
        if self.checks_rows and not (worst := error.sum(-1).max().item()) <= PER_ROW:
            raise WrongOutput(f"a row's L1 error is {worst:.3g}")
        if not (worst := error.div_(self.allowance).max().item()) <= 1:
            raise WrongOutput(f"an element's error is {worst:.3g} times the tolerance")


class ResidualReference:
    """H must be the correctly rounded sum, and Y its RMS norm."""

    def __init__(self, inputs: Tensor, weight: Tensor) -> None:
        self.h = inputs.double().sum(0).to(inputs.dtype)
        self.norm = Reference("rms-norm", self.h, weight)

    def check(self, outputs: Tensor) -> None:
        y, h = outputs
        if not torch.equal(h, self.h):
            raise WrongOutput("h is not the rounded sum of x and the residual")
        self.norm.check(y)
