"""Arrays that widerow knows only by DLPack: JAX's, and a bare producer over a PyTorch tensor."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from formulas import DTYPES, OPS, assert_right, assert_same, logits, parameter_for

import widerow


class Bare:
    """It has the protocol's two methods, and nothing else."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, **keywords):
        return self.tensor.__dlpack__(**keywords)


class BeforeVersion1(Bare):
    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__(stream=stream)


def bare(value):
    return Bare(value) if isinstance(value, torch.Tensor) else value


@pytest.fixture
def jax(device):
    # JAX would otherwise take most of the GPU from the other tests.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = pytest.importorskip("jax")
    if device == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    with jax.default_device(jax.devices(device)[0]):
        yield jax


def to_jax(jax, tensor):
    return jax.numpy.from_dlpack(tensor.clone())


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("producer", [Bare, BeforeVersion1])
def test_a_bare_producer_gets_a_result_that_any_library_takes(op, dtype, producer, device):
    x = logits((2, 3, 5003), device, dtype)
    parameter = parameter_for(op, x)
    y = getattr(widerow, op)(producer(x), bare(parameter))
    assert type(y) is widerow.DLPackArray
    assert (y.shape, y.dtype) == (x.shape, str(dtype).removeprefix("torch."))
    assert_right(op, x, parameter, torch.from_dlpack(y))


def test_a_result_outlives_its_object_and_can_be_an_argument(device):
    x = logits((4, 1000), device)
    y = widerow.log_softmax(Bare(x))
    again, taken = widerow.softmax(y), torch.from_dlpack(y)
    assert taken.data_ptr() == torch.from_dlpack(y).data_ptr()
    del y
    gc.collect()
    widerow.softmax(Bare(x + 1))
    assert_right("log_softmax", x, 1.0, taken)
    assert_right("softmax", taken, 1.0, torch.from_dlpack(again))


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:, -1], lambda x: x[..., 3:900]])
def test_views_are_written_where_they_lie(view, device):
    whole = logits((3, 4, 1000), device)
    expected = whole.clone()
    widerow.softmax(view(expected), out=view(expected))
    x = Bare(view(whole))
    assert widerow.softmax(x, out=x) is x
    assert_same(whole, expected)


@pytest.mark.parametrize("shape", [(0, 7), (3, 0)])
def test_empty_arrays(shape, device):
    assert torch.from_dlpack(widerow.softmax(Bare(logits(shape, device)))).shape == shape


def test_every_function_gives_the_bits_that_a_tensor_gets(device):
    x, other = logits((2, 5, 3000), device, torch.bfloat16)
    targets, heat = torch.randint(3000, (5,), device=device), torch.rand(5, device=device) + 0.5

    def results(wrap):
        filters = {"temperature": wrap(heat), "top_k": 40, "top_p": 0.9}
        return [
            *widerow.sample(wrap(x), seed=wrap(targets), logprobs="raw", top_n=3, **filters),
            *widerow.token_logprobs(wrap(x), wrap(targets)),
            *widerow.token_logprobs(wrap(x), wrap(targets), **filters),
            *widerow.add_rms_norm(wrap(x), wrap(other), wrap(other[0])),
            widerow.cross_entropy(wrap(x), wrap(targets), reduction="none"),
            widerow.kl_divergence(wrap(x), wrap(other)),
            widerow.softmax(wrap(x), out_dtype="float32" if wrap is Bare else torch.float32),
        ]

    for found, expected in zip(results(Bare), results(lambda tensor: tensor), strict=True):
        assert_same(torch.from_dlpack(found), expected)


def test_what_a_bare_producer_cannot_do_is_named(device):
    x = logits((4, 100), device)
    with pytest.raises(TypeError, match="x must be a dense array of float32"):
        widerow.softmax(Bare(x.T))
    with pytest.raises(TypeError, match="x must be float32"):
        widerow.softmax(Bare(x.double()))
    targets = torch.zeros(4, dtype=torch.int64, device=device)
    with pytest.raises(TypeError, match='reduction="none"'):
        widerow.cross_entropy(Bare(x), Bare(targets), reduction="sum")
    mean = torch.from_dlpack(widerow.cross_entropy(Bare(x), Bare(targets)))
    torch.testing.assert_close(mean, widerow.cross_entropy(x, targets))
    with pytest.raises(ValueError, match="read-only"):
        widerow.softmax(Bare(x), out=BeforeVersion1(x))
    with pytest.raises(ValueError, match="evenly spaced rows"):
        widerow.softmax(Bare(x), out=Bare(torch.empty(100, 4, device=device).T))
    with pytest.raises(TypeError, match="weight is a .*Tensor.*, but x is a .*Bare"):
        widerow.rms_norm(Bare(x), x[0])
    with pytest.raises(BufferError, match="gradient"):
        widerow.softmax(Bare(x.requires_grad_()))


def test_another_kind_of_device_is_refused():
    class OnRocm(Bare):
        def __dlpack_device__(self):
            return 10, 0

    with pytest.raises(TypeError, match="device type 10"):
        widerow.softmax(OnRocm(torch.zeros(3)))


@pytest.mark.gpu
def test_a_call_follows_the_producers_stream_and_its_result_is_complete():
    x, source = torch.zeros(8, 50257, device="cuda"), logits((8, 50257), "cuda")
    widerow.softmax(Bare(x))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x.copy_(source)
        y = torch.from_dlpack(widerow.softmax(Bare(x))).clone()
    torch.cuda.synchronize()
    assert_right("softmax", source, 1.0, y)


@pytest.mark.parametrize("dtype", DTYPES)
def test_jax_gets_jax_arrays(dtype, device, jax):
    x = logits((3, 50257), device, dtype)
    array = to_jax(jax, x)
    # Each argument is still being computed when the call is made.
    for out_dtype in [array.dtype, jax.numpy.float32]:
        y = widerow.softmax(array * 2, temperature=0.5, out_dtype=out_dtype)
        assert isinstance(y, jax.Array) and (y.dtype, y.device) == (out_dtype, array.device)
        assert_right("softmax", x * 2, 0.5, torch.from_dlpack(y))


def test_jax_draws_the_tokens_that_pytorch_does(device, jax):
    x, seeds = logits((6, 32000), device), torch.arange(6, dtype=torch.int32, device=device)
    # Types and shapes that the library has to convert.
    heat, k = torch.full((6,), 0.75, device=device).half(), seeds.short()[3:4]
    expected = widerow.sample(x, seed=seeds, temperature=heat, top_k=k, logprobs="filtered")
    x, seeds, heat, k = (to_jax(jax, tensor) for tensor in (x, seeds, heat, k))
    found = widerow.sample(x, seed=seeds, temperature=heat, top_k=k, logprobs="filtered")
    assert found.tokens.tolist() == expected.tokens.tolist()
    assert found.logprobs.tolist() == expected.logprobs.tolist()
    flat = jax.numpy.zeros((6, 32000))
    assert widerow.sample(flat).tokens.tolist() != widerow.sample(flat).tokens.tolist()


def test_jax_seeds_may_be_its_random_bits(device, jax):
    x, bits = (
        logits((3, 2, 1000), device),
        jax.random.bits(jax.random.key(0), (3, 2)) | np.uint32(2**31),
    )
    seeds = torch.tensor(bits.tolist(), device=device)
    expected = widerow.sample(x, seed=seeds, offset=seeds[:, :1]).tokens
    found = widerow.sample(to_jax(jax, x), seed=bits, offset=bits[:, :1]).tokens
    assert found.tolist() == expected.tolist()


def test_jax_results_stay_on_the_arguments_device():
    pytest.importorskip("jax")
    script = """
import jax, widerow
second = jax.devices()[1]
x, targets = jax.device_put((jax.numpy.ones((2, 8)), jax.numpy.arange(2)), second)
assert widerow.softmax(x).device == widerow.cross_entropy(x, targets).device == second
"""
    variables = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | variables, check=True)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_jax_reduces_a_loss(reduction, is_weighted, device, jax):
    x, targets = logits((2, 4, 300), device), torch.randint(300, (2, 4), device=device)
    targets[0, 1] = -100
    weight = torch.rand(300, device=device) if is_weighted else None
    exact = torch.nn.functional.cross_entropy(
        x.double().mT, targets, weight.double() if is_weighted else None, reduction=reduction
    )
    weight = to_jax(jax, weight) if is_weighted else None
    x, targets = to_jax(jax, x), to_jax(jax, targets.int())
    loss = widerow.cross_entropy(x, targets, weight=weight, reduction=reduction)
    np.testing.assert_allclose(float(loss), exact.item(), rtol=1e-6)


def test_jax_arrays_are_neither_written_nor_traced(jax):
    x = jax.numpy.ones((2, 64))
    with pytest.raises(ValueError, match="read-only"):
        widerow.softmax(x, out=x)
    assert (x == 1).all()
    for transform in [jax.jit, jax.vmap, lambda f: jax.grad(lambda x: f(x).sum())]:
        with pytest.raises(TypeError, match="(?i)trace"):
            transform(widerow.softmax)(x)
