"""PyTorch eager, FlashInfer, Liger and QuACK, each through its forward function."""

from functools import partial

import torch

from cases import EPS, Case
from reference import FUNCTIONS, arguments

from .form import Call, Form, Operands


def torch_forms(case: Case) -> list[Form]:
    def direct(operands: Operands) -> Call:
        function = FUNCTIONS[case.op]
        return lambda x, _: function(*arguments(case.op, x, operands.weight))

    def composed(_: Operands) -> Call:
        normalise = torch.nn.functional.rms_norm
        return lambda x, _: torch.softmax(normalise(x, (case.cols,), eps=EPS), -1)

    if case.op == "rms-softmax":
        return [Form("formula", direct), Form("rms_norm, softmax", composed)]
    return [Form("eager", direct)]


def flashinfer_forms(case: Case) -> list[Form]:
    def softmax(programmatic: bool, _: Operands) -> Call:
        from flashinfer.sampling import softmax

        return lambda x, _: softmax(x, enable_pdl=programmatic)

    def rms_norm(backend: str, programmatic: bool, operands: Operands) -> Call:
        from flashinfer.norm import rmsnorm

        return lambda x, out: rmsnorm(x, operands.weight, EPS, out, programmatic, backend=backend)

    launches = {"pdl": True, "plain": False}
    # Its softmax always writes f32, and its CUDA RMS norm takes only 16-bit types.
    if (case.op, case.dtype) == ("softmax", "f32"):
        return [Form(name, partial(softmax, on)) for name, on in launches.items()]
    if case.op != "rms-norm":
        return []
    backends = ["auto"] if case.dtype == "f32" else ["auto", "cuda"]
    return [
        Form(f"{backend} {name}", partial(rms_norm, backend, on))
        for backend in backends
        for name, on in launches.items()
    ]


def liger_forms(case: Case) -> list[Form]:
    def softmax(_: Operands) -> Call:
        from liger_kernel.ops.softmax import _softmax_forward

        return lambda x, _: _softmax_forward(x)[0]

    def rms_norm(operands: Operands) -> Call:
        from liger_kernel.ops.rms_norm import rms_norm_forward

        # The "gemma" mode computes in f32 throughout, as the other contenders do.
        weight = operands.weight
        return lambda x, _: rms_norm_forward(x, weight, EPS, 0.0, "gemma", None)[0]

    if case.op == "softmax":
        return [Form("forward", softmax)]
    # Its RMS norm refuses wider rows.
    if case.op == "rms-norm" and case.cols <= 65536:
        return [Form("forward", rms_norm)]
    return []


def quack_forms(case: Case) -> list[Form]:
    def build(operands: Operands) -> Call:
        from quack.rmsnorm import rmsnorm_fwd
        from quack.softmax import softmax_fwd

        if case.op == "softmax":
            return lambda x, _: softmax_fwd(x)
        return lambda x, _: rmsnorm_fwd(x, operands.weight, eps=EPS)[0]

    return [Form("forward", build)] if case.op in ("softmax", "rms-norm") else []
