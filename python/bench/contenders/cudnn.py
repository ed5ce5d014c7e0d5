"""cuDNN's softmax; for rms-softmax, after the best of the Triton RMS norms."""

import ctypes
from ctypes import byref, c_float, c_void_p
from dataclasses import replace
from functools import cache, partial

import torch
from torch import Tensor

from cases import Case

from . import triton_forms
from .form import Call, Form, Operands, Result

# From cudnn_graph.h and cudnn_ops.h.
DATA_TYPES = {"f32": 0, "f16": 2, "bf16": 9}
NCHW = 0
ACCURATE, LOG = 1, 2
MODES = {"instance": 0, "channel": 1}


@cache
def library() -> ctypes.CDLL:
    # Importing PyTorch has already loaded it from the nvidia-cudnn wheel.
    return ctypes.CDLL("libcudnn.so.9")


def invoke(name: str, *arguments: object) -> None:
    if status := getattr(library(), name)(*arguments):
        raise RuntimeError(f"{name} returned status {status}")


@cache
def handle() -> c_void_p:
    created = c_void_p()
    invoke("cudnnCreate", byref(created))
    invoke("cudnnSetStream", created, c_void_p(torch.cuda.current_stream().cuda_stream))
    return created


def softmax(mode: int, operands: Operands) -> Call:
    case, layout = operands.case, c_void_p()
    invoke("cudnnCreateTensorDescriptor", byref(layout))
    shape = (case.rows, case.cols, 1, 1)
    invoke("cudnnSetTensor4dDescriptor", layout, NCHW, DATA_TYPES[case.dtype], *shape)
    algorithm = LOG if case.op == "log-softmax" else ACCURATE

    def call(x: Tensor, out: Tensor) -> Tensor:
        source = (byref(c_float(1)), layout, c_void_p(x.data_ptr()))
        destination = (byref(c_float(0)), layout, c_void_p(out.data_ptr()))
        invoke("cudnnSoftmaxForward", handle(), algorithm, mode, *source, *destination)
        return out

    return call


def after(norm: Form, operands: Operands) -> Call:
    first, second = norm.build(operands), softmax(MODES["instance"], operands)
    normalised = torch.empty_like(operands.x)

    def call(x: Tensor, out: Tensor) -> Result:
        first(x, normalised)
        return second(normalised, out)

    return call


def forms(case: Case) -> list[Form]:
    if case.op == "rms-norm":
        return []
    if case.op == "rms-softmax":
        norms = triton_forms.forms(replace(case, op="rms-scale", thorough=False))
        return [Form(f"after {norm.name}", partial(after, norm)) for norm in norms]
    return [Form(name, partial(softmax, mode)) for name, mode in MODES.items()]
