"""The arguments, types and errors of `widerow.torch`, and which calls reach a kernel."""

import copy
import math
import pickle
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
import widerow.torch
from dropins import NAMES, assert_as_pytorch, check, example, native_calls, on_kernels
from formulas import DTYPES, assert_same
from torch._subclasses import FakeTensorMode
from widerow.torch import _choice

SOFTMAXES = NAMES[:2]


@pytest.mark.parametrize("name", NAMES)
def test_only_wide_rows_on_a_gpu_reach_a_kernel(name, device, monkeypatch):
    monkeypatch.setattr(_choice, "MIN_LOSS_ELEMENTS", 0)
    least = _choice.MIN_WIDTH[name]
    for width in {max(least - 1, 1), least, 50257}:
        x, rest = example(name, device, torch.bfloat16, width=width)
        with native_calls() as calls:
            ours, theirs = getattr(widerow.torch, name), getattr(F, name)
            assert_as_pytorch(ours, theirs, x.requires_grad_(), *rest)
        assert bool(calls) == (device == "cuda" and width >= least)


def test_an_eager_loss_of_few_logits_goes_to_pytorch(device, monkeypatch):
    monkeypatch.setattr(_choice, "has_kernels", lambda _: True)
    for rows in (1023, 1024):
        x, rest = example("cross_entropy", device, rows=rows, width=4096)
        with native_calls() as calls:
            widerow.torch.cross_entropy(x, *rest)
        assert bool(calls) == (rows == 1024)


@pytest.mark.parametrize("name", SOFTMAXES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtype(name, device, dtype):
    x = example(name, device, dtype)[0].requires_grad_()
    for asked in (None, dtype, torch.float32):
        assert check(name, x, 1, dtype=asked)
    for asked in (None, *DTYPES, torch.float64):
        with on_kernels():
            assert_as_pytorch(getattr(widerow.torch, name), getattr(torch, name), x, -1, asked)
    with pytest.raises(TypeError, match="multiple values"):
        getattr(widerow.torch, name)(x, -1, dtype, dtype=dtype)


@pytest.mark.parametrize("name", SOFTMAXES)
def test_the_warning_about_a_missing_dim_names_the_caller(name):
    x = torch.randn(2, 3, 4)
    with on_kernels(), pytest.warns(UserWarning, match="Implicit dimension") as caught:
        assert_same(getattr(widerow.torch, name)(x), getattr(torch, name)(x, 0))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_default_eps(device, dtype):
    # The mean square is near float32's epsilon, so any other default changes the result.
    assert check("rms_norm", (3e-4 * torch.randn(3, 16, device=device)).to(dtype), (16,))


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("of_weight", DTYPES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_norm_with_a_weight_of_any_type(device, dtype, of_weight):
    x, (shape, weight) = example("rms_norm", device, dtype)
    weight = weight.to(of_weight).requires_grad_()
    assert check("rms_norm", x, shape, weight)
    assert check("rms_norm", x.requires_grad_(), shape, weight)


def test_layouts(device):
    x = torch.randn(2, 3, 4, 6, device=device, requires_grad=True)
    for view in (x[:, 1:], x[..., ::2], x.transpose(1, 2), x.movedim(-1, 1), x[:1].expand_as(x)):
        assert check("softmax", view, -1)
        for axes in (1, 2, 4):
            assert check("rms_norm", view, view.shape[-axes:]) == (view.stride(-1) == 1)


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_autocast(name, device, dtype):
    x, rest = example(name, device, dtype)
    widened = [it.float() if torch.is_tensor(it) and it.dtype == dtype else it for it in rest]
    with torch.autocast(device, torch.bfloat16):
        assert check(name, x, *rest)
        assert check(name, x.requires_grad_(), *widened)
        if name in SOFTMAXES:
            assert check(name, x, -1, dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_norm_that_autocast_widens(dtype, monkeypatch):
    """Only CUDA has that rule, so the CPU borrows it."""

    def widened(x, shape, weight):
        return F.rms_norm(x.float(), shape, weight.float())

    monkeypatch.setitem(_choice._AUTOCAST_DEVICES, "rms_norm", ("cpu",))
    x, (shape, weight) = example("rms_norm", "cpu", dtype)
    with on_kernels() as calls, torch.autocast("cpu"):
        ours = widerow.torch.rms_norm
        assert_as_pytorch(ours, widened, x.requires_grad_(), shape, weight.requires_grad_())
    assert calls == ["apply", "norm_backward"]


def test_sparse_and_nested_tensors_are_pytorchs():
    x = torch.randn(3, 8)
    nested = torch.nested.as_nested_tensor([x, x[:2]], layout=torch.jagged)
    with on_kernels() as calls:
        assert_same(widerow.torch.softmax(nested, -1).unbind()[0], x.softmax(-1))
        with pytest.raises(NotImplementedError, match="SparseCPU"):
            widerow.torch.softmax(x.to_sparse(), -1)
    assert not calls


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("enabled", [False, True])
def test_the_autocast_rule_of_cuda(name, enabled):
    """Fake tensors meet CUDA's rules without a GPU, where `torch.autocast` turns itself off."""
    x, rest = example(name, "cpu", torch.bfloat16)
    torch.set_autocast_enabled("cuda", enabled)
    try:
        with FakeTensorMode():
            x, *rest = [
                torch.empty(it.shape, dtype=it.dtype, device="cuda") if torch.is_tensor(it) else it
                for it in (x, *rest)
            ]
            is_widened = getattr(F, name)(x, *rest).dtype == torch.float32
            assert _choice.is_autocast(name, x) == is_widened
    finally:
        torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_rows_that_are_not_finite(name, value, device):
    x, rest = example(name, device)
    keywords = {}
    if name == "cross_entropy":
        rest[0][0], keywords = 0, {"reduction": "none"}
    x[0, 5] = value
    assert check(name, x.clone().requires_grad_(), *rest, **keywords)
    x[2] = value
    assert check(name, x, *rest, **keywords)


def test_a_loss_gives_masks_and_ignored_rows_no_gradient(device):
    """PyTorch's gradient is not zero at a masked target, and is NaN in the other two rows."""
    x, (targets, _) = example("cross_entropy", device)
    x[0, targets[0]], x[1], x[2] = -math.inf, math.nan, -math.inf
    assert check("cross_entropy", x, targets, reduction="none")
    with on_kernels():
        widerow.torch.cross_entropy(x.requires_grad_(), targets).backward()
    assert x.grad[0, targets[0]] == 0 and not x.grad[1:3].any() and x.grad[3].all()


@pytest.mark.parametrize("name", NAMES)
def test_empty_tensors(name, device):
    x, rest = example(name, device, rows=0)
    assert check(name, x, *rest)
    assert check(name, x.requires_grad_(), *rest)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_a_loss_that_counts_no_target(reduction, smoothing, device):
    x, (targets, weight) = example("cross_entropy", device)
    options = {"reduction": reduction, "label_smoothing": smoothing}
    for weights in (None, weight):
        ignored = torch.full_like(targets, -100)
        assert check("cross_entropy", x.requires_grad_(), ignored, weights, **options)
    assert check("cross_entropy", x, targets, 0 * weight, **options)


@pytest.mark.filterwarnings("ignore:size_average and reduce")
def test_other_losses_are_pytorchs(device):
    x, (targets, _) = example("cross_entropy", device)
    assert not check("cross_entropy", x, targets, None, False)
    assert not check("cross_entropy", x, targets, reduce=False)
    assert not check("cross_entropy", x, targets.clamp(min=0).byte())
    assert not check("cross_entropy", x[0], targets[0])


@pytest.mark.parametrize("target", [24, -1, 2**40])
def test_a_target_out_of_range_is_an_error(target):
    x, (targets, _) = example("cross_entropy", "cpu")
    targets[3] = target
    with on_kernels(), pytest.raises(RuntimeError, match="a target is out of bounds"):
        widerow.torch.cross_entropy(x, targets)
    with pytest.raises(IndexError, match="out of bounds"):
        widerow.torch.cross_entropy(x, targets)
    targets[1] = 0
    assert check("cross_entropy", x, targets, ignore_index=target)


@pytest.mark.gpu
def test_a_target_out_of_range_is_an_error_on_a_gpu():
    """In a process of its own, which cannot use the GPU after a failed assertion."""
    program = (
        "import torch, widerow.torch; x = torch.zeros(1, 32000, device='cuda'); "
        "widerow.torch.cross_entropy(x, torch.tensor([32000], device='cuda')).item()"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode != 0 and "device-side assert" in result.stderr


BAD_CALLS = [
    lambda of, x, t, w: of.softmax(x, 2),
    lambda of, x, t, w: of.softmax(x, True),
    lambda of, x, t, w: of.softmax(x, 1.0),
    lambda of, x, t, w: of.softmax(x.long(), -1),
    lambda of, x, t, w: of.softmax(x.tolist(), -1),
    lambda of, x, t, w: of.log_softmax(x, -1, dtype="float32"),
    lambda of, x, t, w: of.rms_norm(x, 24),
    lambda of, x, t, w: of.rms_norm(x, (24.0,)),
    lambda of, x, t, w: of.rms_norm(x, (4, 24.0)),
    lambda of, x, t, w: of.rms_norm(x, (1, 4, 24)),
    lambda of, x, t, w: of.rms_norm(x[0, 0], (1,)),
    lambda of, x, t, w: of.rms_norm(x, (24,), w[None]),
    lambda of, x, t, w: of.rms_norm(x, (24,), w, "1e-5"),
    lambda of, x, t, w: of.cross_entropy(x, t.int()),
    lambda of, x, t, w: of.cross_entropy(x, t[1:]),
    lambda of, x, t, w: of.cross_entropy(x, t[:, None]),
    lambda of, x, t, w: of.cross_entropy(x, t, w[1:]),
    lambda of, x, t, w: of.cross_entropy(x, t, w.half()),
    lambda of, x, t, w: of.cross_entropy(x, t, w.requires_grad_()),
    lambda of, x, t, w: of.cross_entropy(x, t, reduction="all"),
    lambda of, x, t, w: of.cross_entropy(x, t, label_smoothing=1.5),
    lambda of, x, t, w: of.cross_entropy(x, t, ignore_index=2**63),
]


@pytest.mark.parametrize("call", BAD_CALLS)
def test_errors_are_pytorchs(call, device):
    x, rest = example("cross_entropy", device)
    with pytest.raises(Exception) as expected:
        call(F, x, *rest)
    with on_kernels(), pytest.raises(expected.type) as found:
        call(widerow.torch, x, *rest)
    assert str(found.value) == str(expected.value)


def test_the_module_is_copied_as_pytorchs_is(device):
    theirs = torch.nn.RMSNorm((4, 6), device=device)
    torch.nn.init.normal_(theirs.weight)
    ours, x = widerow.torch.RMSNorm((4, 6), device=device), torch.randn(3, 4, 6, device=device)
    ours.load_state_dict(theirs.state_dict())
    assert isinstance(ours, torch.nn.RMSNorm) and repr(ours) == repr(theirs)
    for module in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        with on_kernels() as calls:
            torch.testing.assert_close(module(x), theirs(x))
        assert calls == ["apply"]


def test_only_the_submodule_imports_pytorch():
    program = (
        "import sys, widerow; assert 'torch' not in sys.modules; import widerow.torch, torch; "
        "assert widerow.torch.softmax(torch.zeros(2), 0).tolist() == [0.5, 0.5]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
