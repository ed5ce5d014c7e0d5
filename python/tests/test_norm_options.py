"""`weight_offset` and `round_before_weight`, of both norms."""

from math import inf, nan

import pytest
import torch
from formulas import DTYPES, assert_right, assert_same, formula, logits

import widerow


def norm_of_sum(x, *arguments, **options):
    return widerow.add_rms_norm(x, torch.zeros_like(x), *arguments, **options)[0]


each_norm = pytest.mark.parametrize("norm", [widerow.rms_norm, norm_of_sum])
each_width = pytest.mark.parametrize("cols", [4096, 50257])


@each_norm
@each_width
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("offset", [1, -0.25])
def test_the_offset_is_added_in_float32(offset, dtype, cols, norm, device):
    x, weight = logits((3, cols), device, dtype), logits(cols, device, dtype) / 100
    y = norm(x, weight, weight_offset=offset)
    assert_right("rms_norm", x, weight.float() + offset, y)
    # Adding in a 16-bit type would change about a quarter of them.
    if dtype != torch.float32:
        exact = formula("rms_norm", x.double(), weight.double() + offset)
        assert (y != exact.to(dtype)).float().mean() < 0.01


@each_norm
@each_width
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("offset", [0.0, 1.0])
@pytest.mark.parametrize("rounds", [False, True])
def test_rounding_before_the_weight(rounds, offset, dtype, cols, norm, device):
    x, weight = logits((3, cols), device, dtype), logits(cols, device, dtype)
    normal = formula("rms_norm", x.double(), None)
    exact = (normal.to(dtype).double() if rounds else normal) * (weight.double() + offset)
    y = norm(x, weight, weight_offset=offset, round_before_weight=rounds)
    torch.testing.assert_close(y.double(), exact, rtol=2 * torch.finfo(dtype).eps, atol=1e-5)
    # Only values near a tie may differ. The other rule changes about a quarter.
    assert (y != exact.to(dtype)).float().mean() < 0.02


def test_a_float32_result_is_rounded_to_the_inputs_type_first(device):
    x, ones = logits((3, 4096), device, torch.bfloat16), torch.ones(4096, device=device)
    y = widerow.rms_norm(x, ones, round_before_weight=True, out_dtype=torch.float32)
    assert_same(y, y.bfloat16().float())
    assert_right("rms_norm", x, None, y.bfloat16())


@each_norm
def test_without_a_weight_they_change_nothing(norm, device):
    x = logits((3, 4096), device, torch.bfloat16)
    assert_same(norm(x, weight_offset=2.0, round_before_weight=True), norm(x))


@each_norm
def test_bad_offsets(norm, device):
    x = logits((3, 8), device)
    for offset in [inf, nan, 1e39]:
        with pytest.raises(ValueError, match="offset must be finite"):
            norm(x, x[0], weight_offset=offset)
    for offset in ["one", x[0, 0]]:
        with pytest.raises(TypeError, match="weight_offset must be a number"):
            norm(x, x[0], weight_offset=offset)
