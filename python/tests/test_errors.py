"""What is refused, and in which words."""

from math import inf, nan

import numpy as np
import pytest
import torch
from formulas import assert_right, logits

import widerow


def jagged(x):
    return torch.nested.as_nested_tensor([x, x[:2]], layout=torch.jagged)


REFUSALS = [
    (lambda x: widerow.softmax(x.tolist()), TypeError, "x must be a PyTorch, CuPy or NumPy"),
    (lambda x: widerow.softmax(x.double()), TypeError, "not torch.float64"),
    (lambda x: widerow.softmax(x.int()), TypeError, "not torch.int32"),
    (lambda x: widerow.softmax(x.to("meta")), TypeError, "not meta"),
    (lambda x: widerow.softmax(x.to_sparse()), TypeError, "not sparse"),
    (lambda x: widerow.softmax(jagged(x)), TypeError, "or nested"),
    (lambda x: widerow.rms_norm(x, eps=x[0, 0].abs().requires_grad_()), RuntimeError, "gradients"),
    (lambda x: widerow.softmax(x[0, 0]), ValueError, "at least one axis"),
    (lambda x: widerow.softmax(x, -1.0), ValueError, "temperature must be finite and not negative"),
    (lambda x: widerow.softmax(x, nan), ValueError, "temperature must be finite"),
    (lambda x: widerow.log_softmax(x, inf), ValueError, "temperature must be finite"),
    (lambda x: widerow.softmax(x, "hot"), TypeError, "a number or an array"),
    (lambda x: widerow.softmax(x, x[0]), ValueError, r"shape \[8\], but x calls for \[3\]"),
    (lambda x: widerow.softmax(x, np.ones(3, "f")), TypeError, "ndarray.*but x is.*Tensor"),
    (lambda x: widerow.rms_softmax(x, -1e-5), ValueError, "eps must be finite and not negative"),
    (lambda x: widerow.rms_norm(x, x[0, :7]), ValueError, r"weight has shape \[7\]"),
    (lambda x: widerow.rms_norm(x, x[0] * 1j), TypeError, "not complex"),
    (lambda x: widerow.rms_norm(x, 1e-6), TypeError, "weight must be a PyTorch"),
    (lambda x: widerow.softmax(x, out=x.T), ValueError, r"out has shape \[8, 3\]"),
    (lambda x: widerow.softmax(x, out=x.half()), TypeError, "f32 input cannot give f16"),
    (lambda x: widerow.softmax(x, out_dtype=torch.float64), TypeError, "out_dtype must be"),
    (lambda x: widerow.softmax(x, out=x, out_dtype=torch.half), TypeError, "but out_dtype is"),
]


@pytest.mark.parametrize(("call", "error", "words"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_bad_arguments(call, error, words, device):
    with pytest.raises(error, match=words):
        call(logits((3, 8), device))


@pytest.mark.gpu
def test_arrays_on_different_devices():
    x = logits((3, 8), "cuda")
    with pytest.raises(ValueError, match="weight is on the CPU, but x on GPU 0"):
        widerow.rms_norm(x, torch.ones(8))


@pytest.mark.parametrize("which", range(3))
def test_a_tensor_that_needs_gradients(which, device):
    x, weight, out = tensors = [logits(shape, device) for shape in [(64, 99), 99, (64, 99)]]
    tensors[which].requires_grad_()
    with pytest.raises(RuntimeError, match="computes no gradients"):
        widerow.rms_norm(x, weight, out=out)
    for mode in [torch.no_grad, torch.inference_mode]:
        with mode():
            assert_right("rms_norm", x, weight, widerow.rms_norm(x, weight, out=out))


def test_autograd_notices_an_overwritten_tensor(device):
    saved = logits((3, 8), device)
    loss = (saved * logits(8, device).requires_grad_()).sum()
    widerow.softmax(saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_inference_tensor_can_be_overwritten(device):
    with torch.inference_mode():
        x = logits((3, 8), device)
        assert_right("softmax", x.clone(), 1.0, widerow.softmax(x, out=x))


def test_reset_names_a_missing_gpu():
    with pytest.raises(RuntimeError, match="no usable GPU"):
        widerow.reset(999)


def test_a_forward_mode_tangent_is_not_dropped():
    forward_ad, x = torch.autograd.forward_ad, torch.zeros(2)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.ones(2))
        with pytest.raises(RuntimeError, match="forward-mode tangent"):
            widerow.softmax(dual)
        assert widerow.softmax(dual.detach()).tolist() == [0.5, 0.5]
