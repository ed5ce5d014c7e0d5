"""Finite rows whose squares or differences are beyond float32."""

import pytest
import torch
from formulas import EPS, formula, logits

import widerow

each_width = pytest.mark.parametrize("cols", [4, 4096, 50257, 1 << 20])
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


def assert_near(y, exact):
    """PyTorch is no yardstick here, as its float32 overflows."""
    assert exact.isfinite().all()
    rtol = 2e-5 if y.dtype == torch.float32 else 2**-7
    torch.testing.assert_close(y.double(), exact, rtol=rtol, atol=1e-12)


@each_width
@each_dtype
@pytest.mark.parametrize("scale", [1e12, 1e25, 1e36])
def test_huge_rows_beside_an_ordinary_one(scale, dtype, cols, device):
    x, weight = logits((3, cols), device, dtype), logits(cols, device)
    x[::2] *= scale
    assert_near(widerow.rms_norm(x, weight), formula("rms_norm", x.double(), weight))
    assert_near(widerow.rms_softmax(x), formula("rms_softmax", x.double(), EPS))
    y, h = widerow.add_rms_norm(x, x, weight)
    assert torch.equal(h, 2 * x)
    assert_near(y, formula("rms_norm", h.double(), weight))


@each_width
@each_dtype
def test_tiny_rows_without_eps(dtype, cols, device):
    x = logits((2, cols), device, dtype) * 1e-25
    exact = x.double() / x.double().square().mean(-1, keepdim=True).sqrt()
    assert_near(widerow.rms_norm(x, eps=0), exact)


@each_width
@each_dtype
def test_both_ends_of_the_range_in_one_row(dtype, cols, device):
    x = logits((2, cols), device, dtype)
    x[1, 0], x[1, -1] = 3e38, -3e38
    assert_near(widerow.rms_norm(x), formula("rms_norm", x.double(), None))
    assert_near(widerow.rms_softmax(x), formula("rms_softmax", x.double(), EPS))


def test_the_lowest_float_is_no_mask_for_rms_softmax(device):
    x = torch.tensor([1, 2, 3, torch.finfo(torch.float32).min], device=device)
    assert widerow.rms_softmax(x).tolist() == pytest.approx([0.319, 0.319, 0.319, 0.043], abs=5e-4)


def test_a_tiny_parameter_is_not_taken_for_zero(device):
    x = torch.tensor([[1.0, 1.0, 0.0]], device=device)
    assert widerow.softmax(x, 1e-50).tolist() == [[0.5, 0.5, 0.0]]
    assert widerow.rms_norm(0 * x, eps=1e-50).tolist() == [[0.0, 0.0, 0.0]]
