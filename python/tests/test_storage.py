"""Arrays whose address is not that of their values. Trusting it would kill the process."""

import re

import numpy as np
import pytest
import torch
import torch.distributed as dist
from formulas import assert_right, assert_same, logits
from test_window import inputs, tensors
from torch._subclasses import FakeTensorMode
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate
from torch.distributed.tensor.parallel import RowwiseParallel, parallelize_module

import widerow
from widerow import window


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, like):
        layout = {"strides": like.stride(), "storage_offset": like.storage_offset()}
        place = {"dtype": like.dtype, "device": like.device}
        return cls._make_wrapper_subclass(cls, like.shape, **layout, **place)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError(function)


class Pending(AsyncCollectiveTensor):
    """A collective whose values arrive only when it is waited for."""

    @staticmethod
    def __new__(cls, values):
        pending = super().__new__(cls, offset(torch.zeros_like(values)))
        pending.values_to_come = values.clone()
        return pending

    def trigger_wait(self):
        if not self.completed:
            self.elem.copy_(self.values_to_come)
        return super().trigger_wait()


def offset(values):
    """The same values, some way into a storage of their own."""
    return torch.stack([values, values])[1]


def resized(values, size):
    view = offset(values)
    view.untyped_storage().resize_(size(view.untyped_storage().nbytes()))
    return view


def zeros(like):
    return torch._efficientzerotensor((2, *like.shape), dtype=like.dtype, device=like.device)[1]


# How to make one from ordinary values, and its refusal.
UNBACKED = {
    "wrapper": (lambda x: Wrapper(offset(x)), TypeError, "has no memory.*Wrapper"),
    "fake": (lambda x: FakeTensorMode().from_tensor(offset(x)), TypeError, "has no memory.*Fake"),
    "zeros": (zeros, TypeError, "has no memory.*clone"),
    "freed": (lambda x: resized(x, lambda _: 0), ValueError, "needs .* holds 0: .* freed"),
    "one byte short": (lambda x: resized(x, lambda n: n - 1), ValueError, "needs .* shrunk"),
}
each_unbacked = pytest.mark.parametrize(("make", "error", "words"), UNBACKED.values(), ids=UNBACKED)

# Each argument's values, and the call that takes them, given 4 × 100 logits.
ARGUMENTS = {
    "x": (lambda x: x, lambda x, it: widerow.softmax(it)),
    "out": (lambda x: x + 1, lambda x, it: widerow.softmax(x, out=it)),
    "weight": (lambda x: x[0], lambda x, it: widerow.rms_norm(x, it)),
    "temperature": (lambda x: x[:, 0].abs().double(), lambda x, it: widerow.softmax(x, it)),
    "eps": (lambda x: x[0, 0].abs(), lambda x, it: widerow.rms_norm(x, eps=it)),
    "residual": (lambda x: x + 1, lambda x, it: widerow.add_rms_norm(x, it)[0]),
    "out[0]": (lambda x: x + 1, lambda x, it: widerow.add_rms_norm(x, x, out=(it, None))[0]),
    "out[1]": (lambda x: x + 1, lambda x, it: widerow.add_rms_norm(x, x, out=(None, it))[1]),
}
each_argument = pytest.mark.parametrize("name", ARGUMENTS)


@pytest.fixture
def mesh(device):
    """Two ranks, whose collectives move nothing."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    yield init_device_mesh(device, (2,))
    dist.destroy_process_group()


@torch.no_grad()
def test_the_last_position_after_a_rowwise_parallel_layer(mesh, device):
    layer = parallelize_module(torch.nn.Linear(16, 100, bias=False), mesh, RowwiseParallel())
    last = layer(logits((3, 5, 8), device))[:, -1]
    assert isinstance(last, AsyncCollectiveTensor)
    y = widerow.softmax(last, 0.7)
    assert type(y) is torch.Tensor
    assert_right("softmax", last.clone(), 0.7, y)


def test_a_dtensor_is_refused(mesh, device):
    x = DTensor.from_local(logits((3, 5, 100), device), mesh, [Replicate()])[:, -1]
    with pytest.raises(TypeError, match="x has no memory.*full_tensor"):
        widerow.softmax(x)


@each_argument
def test_a_collective_is_waited_for(name, device):
    values, call = ARGUMENTS[name]
    x = logits((4, 100), device)
    assert_same(call(x, Pending(values(x))).clone(), call(x, values(x)))


def test_a_collective_keeps_its_place_in_autograd(device):
    x = logits((4, 100), device)
    assert widerow.softmax(Pending(x).requires_grad_()).grad_fn is not None
    out = Pending(x)
    version = out._version
    assert widerow.softmax(x, out=out) is out and out._version > version


@each_argument
@each_unbacked
def test_a_tensor_without_memory_is_refused(name, make, error, words, device):
    values, call = ARGUMENTS[name]
    x = logits((4, 100), device)
    with pytest.raises(error, match=f"{re.escape(name)} {words}"):
        call(x, make(values(x)))


def test_only_the_elements_of_the_view_need_memory(device):
    whole = logits((4, 100), device)
    inside, outside, expected = whole[:, :60:2], whole[:, :62:2], whole[:, :60:2].clone()
    whole.untyped_storage().resize_(4 * 359)
    assert_right("softmax", expected, 1.0, widerow.softmax(inside))
    with pytest.raises(ValueError, match="x needs 1444 bytes of its storage, which holds 1436"):
        widerow.softmax(outside)


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.functionalize])
def test_function_transforms_are_refused(transform, device):
    with pytest.raises(TypeError, match="x has no memory.*torch.func"):
        transform(lambda x: widerow.softmax(x[1:]))(logits((3, 4, 100), device))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, _: widerow.softmax(x),
        lambda x, targets: widerow.cross_entropy(x, targets),
        lambda x, targets: widerow.token_logprobs(x, targets).logprobs,
        lambda x, _: widerow.kl_divergence(x, x.detach()),
        lambda x, targets: widerow.linear_cross_entropy(x, x, targets),
    ],
)
def test_a_functional_gradient_is_refused_by_name(function, device):
    targets = torch.zeros(4, dtype=torch.int64, device=device)
    with pytest.raises(RuntimeError, match="torch.func.*widerow.torch"):
        torch.func.grad(lambda x: function(x, targets).sum())(logits((4, 100), device))


def test_a_result_that_a_transform_has_wrapped_is_not_written(device):
    def total_mass(x):
        return torch.func.grad(lambda scale: (scale * widerow.softmax(x)).sum())(x[0, 0])

    x = logits((4, 100), device)
    with pytest.raises(TypeError, match="the result has no memory.*torch.func"):
        total_mass(torch.nn.Parameter(x, requires_grad=False))
    # A plain tensor's result is allocated where no transform sees it.
    assert total_mass(x).item() == pytest.approx(4)


def test_subclasses_with_memory_of_their_own(device):
    class Tagged(torch.Tensor):
        pass

    x = offset(logits((4, 100), device))
    for form in [x.as_subclass(Tagged), torch.nn.Parameter(x, requires_grad=False)]:
        assert_same(widerow.softmax(form).as_subclass(torch.Tensor), widerow.softmax(x))


def test_a_result_that_a_subclass_has_made_too_small_is_not_written(device):
    class Halved(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            result = super().__torch_function__(function, types, args, kwargs)
            return result.half() if function is torch.empty_like else result

    with pytest.raises(TypeError, match="the result is a .*Halved"):
        widerow.softmax(logits((4, 100), device).as_subclass(Halved))


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_stride_tricks_stay_within_the_allocation(library):
    library = pytest.importorskip(library)
    as_strided = library.lib.stride_tricks.as_strided
    x = library.asarray(logits((4, 128), "cpu").numpy()).copy()
    assert (widerow.softmax(as_strided(x[0], (4, 128), (512, 4))) == widerow.softmax(x)).all()
    for start, stride in [(x[1], 512), (x[2], -512), (x[0], 1 << 40)]:
        beyond = as_strided(start, (4, 128), (stride, 4))
        with pytest.raises(ValueError, match="x reaches from byte .* of 2048 bytes"):
            widerow.softmax(beyond)
        with pytest.raises(ValueError, match="out reaches from byte"):
            widerow.softmax(x, out=beyond)


WINDOW_INPUTS = ["features", "colour", "weights"]


@pytest.mark.parametrize("name", WINDOW_INPUTS)
@each_unbacked
def test_the_window_block_refuses_a_tensor_without_memory(name, make, error, words, device):
    named = dict(zip(WINDOW_INPUTS, inputs(device)))
    with pytest.raises(error, match=f"{name} {words}"):
        window.encode(**named | {name: make(named[name])})


def test_the_window_block_takes_collectives_and_negated_views(device):
    features, colour, weights = arrays = inputs(device)
    expected = window.encode(*arrays)
    assert_same(window.encode(*map(Pending, arrays)), expected)
    assert_same(window.encode(features, torch._neg_view(-colour), weights), expected)


def test_nothing_is_packed_from_beyond_its_storage():
    def freed(values):
        return resized(values, lambda _: 0)

    with pytest.raises(ValueError, match="head.bias needs .* freed"):
        window.pack_weights(tensors() | {"head.bias": freed(torch.zeros(16))})
    with pytest.raises(ValueError, match="values needs .* freed"):
        window.pack_features(freed(torch.zeros(2, 32)))
    with pytest.raises(ValueError, match="pixels reaches from byte"):
        pixels = np.zeros(32, "u1")
        window.unpack_features(np.lib.stride_tricks.as_strided(pixels, (2, 32), (1 << 40, 1)))
