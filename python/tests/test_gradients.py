"""The gradients of the softmaxes and the norms, against PyTorch in float64."""

import pytest
import torch
from formulas import DTYPES, OPS, formula, logits, parameter_for
from losses import assert_near, exact
from test_compile import forget_compiled_code  # noqa: F401 (a fixture)
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import widerow


def call(op, x, parameter, **options):
    return getattr(widerow, op)(x, parameter, **options)


def both(op, x, parameter, dy, dtype):
    """The gradients of `x`, and of a weight, by PyTorch in that type or else by widerow."""
    inputs = [x, parameter] if op == "rms_norm" else [x]
    inputs = [it.detach().to(dtype or it.dtype).requires_grad_() for it in inputs]
    y = (formula if dtype else call)(op, *[*inputs, parameter][:2])
    return torch.autograd.grad(y, inputs, dy.to(y.dtype))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("cols", [96, 1001])
def test_errors_are_within_twice_pytorchs_in_float32(op, dtype, cols, device):
    x, dy = (logits((4, 9, cols), device, dtype)[:, :-1] for _ in range(2))
    parameter = parameter_for(op, x)
    results = [both(op, x, parameter, dy, it) for it in (None, torch.float32, torch.float64)]
    for ours, theirs, wanted in zip(*results):
        assert ours.dtype == dtype
        assert_near(ours, wanted)
        assert (ours - wanted).abs().mean() <= 2 * (theirs.to(dtype) - wanted).abs().mean()


@pytest.mark.parametrize("op", OPS)
def test_broadcast_and_strided_gradients(op, device):
    x = logits((6, 40), device)
    parameter = 0.5 + torch.rand(6, device=device) if op == "softmax" else parameter_for(op, x)
    for dy in [
        logits(40, device).expand(6, 40),
        logits((40, 6), device).t(),
        x[:, :1].expand(6, 40),
    ]:
        # A softmax's gradient is zero if `dy` is constant along the row.
        found, wanted = (both(op, x, parameter, dy, it) for it in (None, torch.float64))
        torch.testing.assert_close([it.double() for it in found], wanted, rtol=2e-5, atol=2e-5)


def test_masks_greedy_rows_and_a_wider_output(device):
    x = torch.tensor([[1, -torch.inf, 0]] * 2, dtype=torch.bfloat16, device=device)
    temperature, x64 = torch.tensor([2.0, 0.0], device=device), exact(x[0])
    y = widerow.softmax(x.requires_grad_(), temperature, out_dtype=torch.float32)
    y[:, 0].sum().backward()
    (x64 / 2).softmax(-1)[0].backward()
    assert_near(x.grad[0], x64.grad)
    assert x.grad[0, 1] == 0 and not x.grad[1].any()


def layer(x, residual, weight):
    y, h = widerow.add_rms_norm(x, residual, weight, 1e-3, weight_offset=1.0)
    return widerow.log_softmax(widerow.rms_norm(y, weight), temperature=2.0), h


def layer_formula(x, residual, weight):
    h = x + residual
    y = torch.nn.functional.rms_norm(h, h.shape[-1:], weight + 1, 1e-3)
    return formula("log_softmax", formula("rms_norm", y, weight), 2.0), h


@pytest.mark.parametrize("way", ["eager", "checkpointed", "compiled"])
@pytest.mark.parametrize("used", [[0], [1], [0, 1]])
def test_a_layer_with_either_result_in_every_way(way, used, device):
    inputs = [logits(shape, device).requires_grad_() for shape in [(5, 64), (5, 64), 64]]
    inputs64, dy = [exact(it) for it in inputs], logits((5, 64), device)
    run = {
        "checkpointed": lambda *it: checkpoint(layer, *it, use_reentrant=False),
        "compiled": torch.compile(layer, fullgraph=True, backend="aot_eager"),
    }.get(way, layer)
    for results in [run(*inputs), layer_formula(*inputs64)]:
        sum((results[index] * dy).sum() for index in used).backward()
    for own, other in zip(inputs, inputs64):
        if other.grad is not None:
            assert_near(own.grad, other.grad)
        else:
            assert own.grad is None or not own.grad.any()


def test_a_weight_alone_in_another_type_and_no_elements(device):
    x, weight = logits((7, 32), device, torch.bfloat16), torch.ones(32, device=device).double()
    with torch.autocast(device, torch.bfloat16):
        widerow.rms_norm(x, weight.requires_grad_()).sum().backward()
    assert_near(weight.grad.float(), formula("rms_norm", x.double(), None).sum(0))
    for shape in [(0, 32), (3, 0)]:
        x, weight = (torch.ones(it, device=device, requires_grad=True) for it in (shape, shape[1]))
        widerow.rms_norm(x, weight).sum().backward()
        assert x.grad.shape == shape and not weight.grad.any()


def test_derivatives_that_are_lacking_raise():
    x, one = logits((2, 8), "cpu").requires_grad_(), torch.ones((), requires_grad=True)
    for given in [x, x.detach()]:
        with pytest.raises(RuntimeError, match="no gradients"):
            widerow.softmax(given, one)
        with pytest.raises(RuntimeError, match="no gradients"):
            widerow.rms_norm(given, eps=one)
    with pytest.raises(RuntimeError, match="no gradients through out="):
        widerow.add_rms_norm(x, x, out=(None, torch.empty(2, 8)))
    (gradient,) = torch.autograd.grad(widerow.softmax(x)[0, 0], x, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        gradient.sum().backward()


RESULTS = {
    "softmax": widerow.softmax,
    "add_rms_norm": lambda x: widerow.add_rms_norm(x, x)[0],
    "scores": lambda x: widerow.token_logprobs(x, x.argmin(-1)).logprobs,
    "divergence": lambda x: widerow.kl_divergence(x, torch.zeros_like(x)),
    "overwriting": lambda x: widerow.cross_entropy(
        x * 1, x.argmin(-1), reduction="none", overwrite_logits=True
    ),
    "linear": lambda x: widerow.linear_cross_entropy(x, x, x.argmin(-1) % 4),
}


@pytest.mark.parametrize("function", RESULTS.values(), ids=RESULTS)
def test_upstream_gradients_that_are_sparse_or_have_no_memory(function, device):
    x = logits((4, 8), device).requires_grad_()
    assert not torch.autograd.grad(function(x).sgn().sum(), x)[0].any()
    if function(x).ndim > 0:
        index = torch.zeros_like(function(x)[:1], dtype=torch.int64)
        found, wanted = (
            torch.autograd.grad(function(x).gather(0, index, sparse_grad=it).square().sum(), x)
            for it in (True, False)
        )
        torch.testing.assert_close(found, wanted, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "rms_softmax", "rms_norm"])
def test_a_mode_may_start_between_the_passes(name, device):
    x, upstream = torch.randn(2, 4, 100, device=device)
    y = getattr(widerow, name)(x.requires_grad_())
    (plain,) = torch.autograd.grad(y, x, upstream, retain_graph=True)
    with FlopCounterMode(display=False):
        assert torch.equal(torch.autograd.grad(y, x, upstream)[0], plain)
