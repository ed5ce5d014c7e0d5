"""What each operation computes."""

from math import inf, nan

import pytest
import torch
from formulas import DTYPES, OPS, assert_right, assert_same, logits, parameter_for

import widerow

SHAPES = [(4099, 1), (1031, 7), (67, 1000), (33, 4096), (3, 50257), (2, 131073)]
GPU_SHAPES = [
    (1024, 8192),
    (1, 32000),
    (16, 128256),
    (16, 131072),
    (64, 151936),
    (300, 50257),
    (40, 262144),
    (2, 3_000_001),
    (1, 20_000_000),
]
SOFTMAXES = ["softmax", "log_softmax"]
WIDTHS = [1000, 50257, 600_001]

each_op = pytest.mark.parametrize("op", OPS)
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
each_softmax = pytest.mark.parametrize("op", SOFTMAXES)
each_width = pytest.mark.parametrize("cols", WIDTHS)


def check_shape(op, dtype, shape, device):
    # A row of rms_norm shares one rounded scale, which in PyTorch may happen to be exact. So the
    # errors are compared over at least 16 rows, from as many calls as that takes.
    calls = -(-16 // shape[0]) if op == "rms_norm" else 1
    x = logits((calls, *shape), device, dtype)
    parameter = parameter_for(op, x)
    for out_dtype in {dtype, torch.float32}:
        y = torch.stack([getattr(widerow, op)(rows, parameter, out_dtype=out_dtype) for rows in x])
        assert y.dtype == out_dtype
        assert_right(op, x, parameter, y)


@each_op
@each_dtype
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_results_match_float64(op, dtype, shape, device):
    check_shape(op, dtype, shape, device)


@pytest.mark.gpu
@each_op
@each_dtype
@pytest.mark.parametrize("shape", GPU_SHAPES, ids=str)
def test_large_results_match_float64(op, dtype, shape):
    check_shape(op, dtype, shape, "cuda")


@pytest.mark.parametrize(("op", "default"), list(zip(OPS, [1e-5, 1.0, 1.0, None])))
def test_defaults(op, default, device):
    x = logits((64, 1000), device) / 1000
    assert_right(op, x, default, getattr(widerow, op)(x))


def test_eps_of_rms_norm(device):
    y = widerow.rms_norm(torch.full((2, 8), 3.0, device=device), eps=27.0)
    torch.testing.assert_close(y, torch.full_like(y, 0.5))


@each_dtype
@pytest.mark.parametrize("weight_dtype", [*DTYPES, torch.float64], ids=str)
def test_a_weight_may_have_any_float_type(dtype, weight_dtype, device):
    x = logits((33, 4097), device, dtype)
    weight = torch.randn(4097, device=device).to(weight_dtype)
    assert_right("rms_norm", x, weight, widerow.rms_norm(x, weight))


@each_softmax
@each_dtype
@each_width
def test_masks_even_over_whole_tiles(op, dtype, cols, device):
    x = logits((4, cols), device, dtype)
    x[0, ::2] = x[1, : cols * 3 // 4] = x[2, cols // 4 :] = x[3, :-1] = -inf
    y = getattr(widerow, op)(x, 0.7)
    assert_right(op, x, 0.7, y)
    assert (y[x == -inf] == (0 if op == "softmax" else -inf)).all()


@each_op
@each_dtype
@each_width
def test_a_bad_row_is_as_in_pytorch_and_disturbs_no_other(op, dtype, cols, device):
    x = logits((7, cols), device, dtype)
    parameter = parameter_for(op, x)
    clean = getattr(widerow, op)(x, parameter)
    x[1, -1], x[3, cols // 2], x[5] = nan, inf, -inf
    y = getattr(widerow, op)(x, parameter)
    assert_same(y[::2], clean[::2])
    expected = torch.full_like(y[1::2], nan)
    if op == "rms_norm":
        expected[1, x[3] != inf] = 0
    assert_same(y[1::2], expected)


@each_softmax
@each_dtype
@each_width
@pytest.mark.parametrize("zero", [0, -0.0, "per row"])
def test_temperature_zero_picks_the_first_maximum(op, dtype, cols, zero, device):
    x = logits((6, cols), device, dtype)
    x[0, [cols // 3, cols // 3 + 1, cols - 1]] = x[1, -1] = x[2] = 99
    x[3, 5], x[4, 5], x[5] = nan, inf, -inf
    expected = torch.zeros_like(x)
    expected[0, cols // 3] = expected[1, -1] = expected[2, 0] = 1
    expected[3:] = nan
    temperature = torch.zeros(6, device=device) if zero == "per row" else zero
    y = getattr(widerow, op)(x, temperature=temperature)
    assert_same(y, expected if op == "softmax" else expected.log())


@each_softmax
@each_width
def test_each_row_may_have_its_own_temperature(op, cols, device):
    x = logits((8, cols), device)
    temperatures = torch.tensor([0.3, 1, 2.5, 0.7, 0, -1, inf, nan], device=device)
    y = getattr(widerow, op)(x, temperatures)
    assert_right(op, x[:4], temperatures[:4], y[:4])
    assert y[4].argmax() == x[4].argmax() and y[4].max() == (op == "softmax")
    assert y[5:].isnan().all()


def test_temperature_arrays_of_other_forms(device):
    x = logits((2, 3, 500), device)
    temperatures = torch.rand(2, 3, device=device) + 0.5
    expected = widerow.softmax(x, temperatures)
    assert_right("softmax", x, temperatures, expected)
    for form in [temperatures[..., None], temperatures.double(), temperatures.T.contiguous().T]:
        assert_same(widerow.softmax(x, form), expected)
    for single in [temperatures[0, 0], temperatures[0, :1]]:
        assert_right("softmax", x, temperatures[0, 0], widerow.softmax(x, single))


@each_op
@each_dtype
@pytest.mark.parametrize("cols", [4096, 50257, 131072])
def test_batch_invariance(op, dtype, cols, device):
    x = logits((300 if device == "cuda" else 20, cols), device, dtype)
    function, parameter = getattr(widerow, op), parameter_for(op, x)
    whole = function(x, parameter, batch_invariant=True)
    assert_right(op, x[:16], parameter, whole[:16])
    for rows in [slice(0, 1), slice(1, 2), slice(3, 19), slice(5, 70)]:
        # A copy moves the rows of an odd width to another alignment.
        assert_same(function(x[rows].clone(), parameter, batch_invariant=True), whole[rows])
