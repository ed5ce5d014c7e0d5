"""Calls in green contexts, which own a part of a card's multiprocessors."""

import ctypes
import time

import pytest
import torch
from formulas import assert_right, assert_same, logits

import widerow

pytestmark = pytest.mark.gpu

# From rows of one block, through clusters, to rows whose blocks meet in a workspace.
SHAPES = [(16, 4096), (16, 32000), (256, 131072), (1, 131072), (16, 128256), (3, 1 << 22)]
SLEEP_CYCLES = 100_000_000
PATIENCE_SECONDS = 20
RESOURCE_TYPE_SM = GREEN_CONTEXT_DEFAULT_STREAM = STREAM_NON_BLOCKING = 1


def driver(name, *arguments):
    function = getattr(ctypes.CDLL("libcuda.so.1"), name, None)
    if function is None:
        pytest.skip(f"the driver has no {name}")
    assert function(*arguments) == 0, name


def created(name, *arguments):
    handle = ctypes.c_void_p()
    driver(name, ctypes.byref(handle), *arguments)
    return handle


@pytest.fixture(scope="module", params=[64, 16], ids="{} SMs".format)
def green_stream(request):
    """It is never destroyed, since PyTorch's allocator keeps blocks for each stream it has seen."""
    card = torch.cuda.current_device()
    if torch.cuda.get_device_properties(card).multi_processor_count < request.param:
        pytest.skip("the card has too few multiprocessors")
    torch.cuda.synchronize()
    # Each has more room than a `CUdevResource` needs.
    whole, part, rest = ((ctypes.c_uint64 * 128)() for _ in range(3))
    driver("cuDeviceGetDevResource", card, whole, RESOURCE_TYPE_SM)
    groups = ctypes.byref(ctypes.c_uint(1))
    driver("cuDevSmResourceSplitByCount", part, groups, whole, rest, 0, request.param)
    description = created("cuDevResourceGenerateDesc", part, 1)
    context = created("cuGreenCtxCreate", description, card, GREEN_CONTEXT_DEFAULT_STREAM)
    stream = created("cuGreenCtxStreamCreate", context, STREAM_NON_BLOCKING, 0)
    return torch.cuda.ExternalStream(stream.value)


def wait_for(stream):
    """A kernel that never ends would hang every later test too."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not stream.query():
        if time.monotonic() > deadline:
            pytest.exit("a kernel on a green context's stream does not end", returncode=1)
        time.sleep(0.001)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_calls_on_a_green_contexts_stream(green_stream, shape):
    x, residual = logits((2, *shape), "cuda")
    probabilities, y, h = torch.zeros(3, *shape, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(green_stream):
        widerow.softmax(x, out=probabilities)
        widerow.add_rms_norm(x, residual, out=(y, h))
    wait_for(green_stream)
    assert_right("softmax", x, 1.0, probabilities)
    assert_same(h, x + residual)
    assert_right("rms_norm", h, None, y)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_call_in_a_current_green_context_follows_the_callers_work():
    contexts = pytest.importorskip("torch.cuda.green_contexts")
    source = logits((16, 4096), "cuda")
    x, y = torch.empty_like(source), torch.empty_like(source)
    green = contexts.GreenContext.create(num_sms=32, device_id=torch.cuda.current_device())
    # The first turn loads kernels, and so waits whether or not the call is ordered.
    for _ in range(4):
        x.zero_()
        y.zero_()
        torch.cuda.synchronize()
        green.set_context()
        try:
            torch.cuda._sleep(SLEEP_CYCLES)
            x.copy_(source)
            widerow.softmax(x, out=y)
            torch.cuda.synchronize()
        finally:
            green.pop_context()
        torch.cuda.synchronize()
        assert_right("softmax", source, 1.0, y)
