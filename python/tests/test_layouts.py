"""Where the rows may lie."""

import pytest
import torch
from formulas import DTYPES, OPS, assert_right, assert_same, logits, parameter_for

import widerow

VIEWS = {
    "one axis": lambda x: x[1, 2],
    "four axes": lambda x: x.view(2, 2, 6, 500),
    "padded rows": lambda x: x[..., 3:401],
    "last position": lambda x: x[:, -1],
    "uneven rows": lambda x: x[:, :5],
    "swapped batch axes": lambda x: x.transpose(0, 1),
    "transposed": lambda x: x.transpose(1, 2),
    "every other column": lambda x: x[..., ::2],
    "one column": lambda x: x[..., 7:8],
    "broadcast": lambda x: x[0, :1].expand(9, 500),
    "sliding windows": lambda x: x[0, 0].unfold(0, 100, 10),
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_view_as_input(view, device):
    x = VIEWS[view](logits((4, 6, 500), device))
    y = widerow.softmax(x)
    assert y.is_contiguous()
    assert_right("softmax", x, 1.0, y)


@pytest.mark.parametrize("view", [v for v in VIEWS if v not in ("broadcast", "sliding windows")])
@pytest.mark.parametrize("in_place", [False, True])
def test_any_view_as_output(view, in_place, device):
    whole = logits((4, 6, 500), device)
    before = whole.clone()
    out, x = VIEWS[view](whole), VIEWS[view](before)
    assert widerow.softmax(out if in_place else x, out=out) is out
    assert_right("softmax", x, 1.0, out)
    x.copy_(out)
    assert_same(whole, before)


def test_lazily_negated_views(device):
    x, weight = logits((3, 301), device), logits((301,), device)
    expected = widerow.rms_norm(x, weight)
    assert_same(widerow.rms_norm(torch._neg_view(-x), weight), expected)
    assert_same(widerow.rms_norm(x, torch._neg_view(-weight)), expected)
    out = torch._neg_view(torch.empty_like(x))
    assert_same(widerow.rms_norm(x, weight, out=out).resolve_neg(), expected)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("cols", [4096, 50257, 131072])
def test_strides_misalignment_and_in_place(op, dtype, cols, device):
    for x_start, y_start, y_dtype in [(1, 1, None), (3, 2, dtype), (0, 5, torch.float32)]:
        source = logits((16, cols + 9), device, dtype)
        target = source if y_dtype is None else logits((16, cols + 16), device, y_dtype)
        x, out = source[:, x_start:][:, :cols], target[:, y_start:][:, :cols]
        original, expected = x.clone(), target.clone()
        parameter = parameter_for(op, source[0])
        if op == "rms_norm":
            parameter = parameter[1 : cols + 1]
        getattr(widerow, op)(x, parameter, out=out)
        assert_right(op, original, parameter, out)
        expected[:, y_start:][:, :cols] = out
        assert_same(target, expected)


def test_an_output_may_overlap_the_input_or_the_weight(device):
    memory = logits((9, 1000), device)
    x = memory[:8].clone()
    assert_right("softmax", x, 1.0, widerow.softmax(memory[:8], out=memory[1:]))
    weight = memory[0].clone()
    assert_right("rms_norm", x, weight, widerow.rms_norm(x, memory[0], out=memory[:8]))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("shape", [(0, 100), (3, 0), (2, 0, 5), (0,)], ids=str)
def test_empty_arrays(op, shape, device):
    x = torch.empty(shape, device=device)
    assert getattr(widerow, op)(x, parameter_for(op, x)).shape == shape


@pytest.mark.gpu
def test_rows_that_can_be_addressed_are_not_copied():
    x = logits((16, 4, 50257), "cuda")[:, -1]
    out = torch.empty(16, 50304, device="cuda")[:, :50257]
    temperatures = torch.ones(16, device="cuda")
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    widerow.softmax(x, temperatures, out=out)
    widerow.rms_norm(x, out[0], out=x)
    widerow.softmax(x)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations + 1


@pytest.mark.gpu
@pytest.mark.parametrize("cols", [4096, 131072])
def test_more_than_2_to_the_32_elements(cols):
    if torch.cuda.get_device_properties().total_memory < 20 << 30:
        pytest.skip("needs 20 GiB")
    # A period of seven rows shows up an offset that wraps at a power of two.
    period = logits((7, cols), "cuda", torch.bfloat16)
    x = period.repeat(2**32 // period.numel() + 2, 1, 1)
    widerow.softmax(x, out=x, batch_invariant=True)
    assert_right("softmax", period, 1.0, x[-1])
    assert all((part == x[-1]).all() for part in x.chunk(16))
