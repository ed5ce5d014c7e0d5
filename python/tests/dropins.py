"""Runs `widerow.torch` on the kernels wherever they can serve, and compares it with PyTorch."""

from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
import torch.nn.functional as F
import widerow.torch
from torch.utils._pytree import tree_leaves, tree_map
from widerow import _native
from widerow.torch import _choice

NAMES = ["softmax", "log_softmax", "rms_norm", "cross_entropy"]
FORWARD = {"apply", "scores", "loss_with_gradient"}
BACKWARD = {"norm_backward", "scores_backward", "softmax_backward"}


@contextmanager
def native_calls():
    """Gives a list that gets the name of each native function that is called."""
    calls = []

    def spy(name, function):
        return lambda *arguments: (calls.append(name), function(*arguments))[1]

    with ExitStack() as stack:
        for name in FORWARD | BACKWARD:
            stack.enter_context(mock.patch.object(_native, name, spy(name, getattr(_native, name))))
        yield calls


@contextmanager
def on_kernels():
    """As `native_calls`, while narrow rows and the CPU's tensors go to widerow too."""
    has_kernels = _choice.has_kernels
    with (
        mock.patch.object(_choice, "has_kernels", lambda it: it.type == "cpu" or has_kernels(it)),
        mock.patch.dict(_choice.MIN_WIDTH, dict.fromkeys(NAMES, 1)),
        mock.patch.object(_choice, "MIN_LOSS_ELEMENTS", 0),
        native_calls() as calls,
    ):
        yield calls


def example(name, device, dtype=torch.float32, rows=4, width=24):
    """The input, and the other arguments, of a call that suits the kernels."""
    x = (3 * torch.randn(rows, width, device=device)).to(dtype)
    weight = (0.5 + torch.rand(width, device=device)).to(dtype)
    if name == "cross_entropy":
        targets = torch.randint(width, (rows,), device=device)
        targets[1:2] = -100
        return x, (targets, weight)
    return x, ((width,), weight) if name == "rms_norm" else (-1,)


def _is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _widened(value):
    if value is torch.float16 or value is torch.bfloat16:
        return torch.float32
    return value.float() if _is_float(value) and value.element_size() == 2 else value


def _with_gradients(function, arguments, keywords):
    y = function(*arguments, **keywords)
    leaves = [it for it in tree_leaves((arguments, keywords)) if _is_float(it) and it.requires_grad]
    if not leaves:
        return [y]
    # Quarters are exact in every type.
    upstream = torch.randint(1, 9, y.shape, generator=torch.Generator().manual_seed(1)) / 4
    return [y, *torch.autograd.grad(y, leaves, upstream.to(y))]


def assert_as_pytorch(ours, theirs, *arguments, **keywords):
    """Compares results and gradients. A 16-bit one may be as far from PyTorch's float32 result as
    `assert_close` allows, or twice as far as PyTorch's own."""
    found = _with_gradients(ours, arguments, keywords)
    expected = _with_gradients(theirs, arguments, keywords)
    exact = _with_gradients(theirs, *tree_map(_widened, (arguments, keywords)))
    assert found[0].is_contiguous() == expected[0].is_contiguous()
    for mine, pytorchs, precise in zip(found, expected, exact, strict=True):
        assert (mine.dtype, mine.shape) == (pytorchs.dtype, pytorchs.shape)
        error = (pytorchs.double() - precise).abs().nan_to_num(0, 0, 0)
        limits = {}
        if error.any():
            limits = {
                "atol": max(1e-5, 2 * error.max().item()),
                "rtol": torch.finfo(mine.dtype).eps,
            }
        torch.testing.assert_close(mine, precise.to(mine.dtype), equal_nan=True, **limits)


def check(name, *arguments, **keywords):
    """Compares the function of that name, and says whether a kernel computed it."""
    with on_kernels() as calls:
        assert_as_pytorch(getattr(widerow.torch, name), getattr(F, name), *arguments, **keywords)
    return bool(FORWARD.intersection(calls))
