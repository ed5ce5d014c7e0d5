"""The forms of `add-rms-norm`. A library takes part in place, out of place or both, as it can."""

from functools import partial

from torch import Tensor

from cases import EPS, Case
from reference import rms_norm

from .form import Call, Form, Operands, Result


def widerow_forms(case: Case, programmatic: bool) -> list[Form]:
    def build(operands: Operands) -> Call:
        import widerow

        function = partial(widerow.add_rms_norm, eps=EPS, programmatic=programmatic)

        def call(inputs: Tensor, outputs: Tensor) -> Result:
            x, residual = inputs
            y, h = (x, residual) if case.in_place else outputs
            function(x, residual, operands.weight, out=(y, h))
            return y, h

        return call

    return [Form("planned", build)]


def torch_forms(case: Case) -> list[Form]:
    def call(weight: Tensor, inputs: Tensor, _: Tensor) -> Result:
        x, residual = inputs
        h = x + residual
        return rms_norm(h, weight), h

    return [] if case.in_place else [Form("eager", lambda it: partial(call, it.weight))]


def flashinfer_forms(case: Case) -> list[Form]:
    def build(backend: str, programmatic: bool, operands: Operands) -> Call:
        from flashinfer import norm

        # The public function chooses its back end once for the whole process.
        module = norm.get_norm_module() if backend == "cuda" else norm

        def call(inputs: Tensor, _: Tensor) -> Result:
            x, residual = inputs
            module.fused_add_rmsnorm(x, residual, operands.weight, EPS, programmatic)
            return x, residual

        return call

    return [
        Form(f"{backend} {launch}", partial(build, backend, launch == "pdl"))
        for backend in ("auto", "cuda")
        for launch in ("pdl", "plain")
        if case.in_place
    ]


def liger_forms(case: Case) -> list[Form]:
    def build(operands: Operands) -> Call:
        from liger_kernel.ops.fused_add_rms_norm import fused_add_rms_norm_forward

        def call(inputs: Tensor, _: Tensor) -> Result:
            x, residual = inputs
            # The "gemma" mode normalises in f32 throughout, as the other contenders do.
            y, h = fused_add_rms_norm_forward(x, residual, operands.weight, EPS, 0.0, "gemma")[:2]
            return y, h

        return call

    return [] if case.in_place else [Form("forward", build)]


def quack_forms(case: Case) -> list[Form]:
    def build(operands: Operands) -> Call:
        # What `rmsnorm_fwd` calls once it has allocated the outputs.
        from quack.rmsnorm import _rmsnorm_fwd

        def call(inputs: Tensor, outputs: Tensor) -> Result:
            x, residual = inputs
            y, h = (x, residual) if case.in_place else outputs
            _rmsnorm_fwd(x, operands.weight, y, residual=residual, residual_out=h, eps=EPS)
            return y, h

        return call

    return [Form("forward", build)]
