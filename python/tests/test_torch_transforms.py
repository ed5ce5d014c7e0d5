"""`widerow.torch` under autograd, `torch.func`, tensor subclasses, tracers and the compiler."""

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
import widerow.torch
from dropins import BACKWARD, FORWARD, NAMES, assert_as_pytorch, example, native_calls, on_kernels
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jacobian
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint


def both(name, device, dtype=torch.float32):
    """An input, and widerow's and PyTorch's function of it alone."""
    x, rest = example(name, device, dtype)
    return x, lambda x: getattr(widerow.torch, name)(x, *rest), lambda x: getattr(F, name)(x, *rest)


def scalar(f):
    return lambda x: f(x).sin().sum()


def penalty(f, x):
    (gradient,) = torch.autograd.grad(scalar(f)(x.requires_grad_()), x, create_graph=True)
    return torch.autograd.grad(scalar(f)(x) + gradient.square().sum(), x)


def twice(f, x):
    loss = f(x.requires_grad_()).square().sum()
    return [torch.autograd.grad(loss * k, x, retain_graph=True) for k in (1, 3)]


def hooked(f, x):
    seen = []
    x.requires_grad_().register_hook(seen.append)
    torch.autograd.grad(scalar(f)(x), x, create_graph=True)
    return seen


def checkpointed(f, x):
    return penalty(lambda x: checkpoint(f, x, use_reentrant=False), x)


def mapped_backward(f, x):
    y = f(x.requires_grad_())
    return torch.vmap(lambda v: torch.autograd.grad(y, x, v))(torch.stack([y, 2 * y]).detach())


def dual(f, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))))


def in_inference_mode(f, x):
    with torch.inference_mode():
        return f(x.clone())


ON_KERNELS = {
    "penalty": penalty,
    "twice": twice,
    "hooked": hooked,
    "checkpointed": checkpointed,
    "mapped_backward": mapped_backward,
    "inference_mode": in_inference_mode,
    "jacobian": lambda f, x: jacobian(f, x, vectorize=True),
    "hessian": lambda f, x: hessian(scalar(f), x, vectorize=True),
}
ON_PYTORCH = {
    "dual": dual,
    "vmap": lambda f, x: torch.vmap(f)(torch.stack([x, x.cos()])),
    "grad": lambda f, x: torch.func.grad(scalar(f))(x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x.cos(),)),
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
    "subclass": lambda f, x: f(TwoTensor(x, x.cos())).b,
    "make_fx": lambda f, x: make_fx(f)(x)(x.cos()),
}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("use", [*ON_KERNELS, *ON_PYTORCH])
def test_uses(name, use, device):
    x, ours, theirs = both(name, device)
    run = (ON_KERNELS | ON_PYTORCH)[use]
    with on_kernels() as calls:
        assert_close(run(ours, x.clone()), run(theirs, x.clone()))
    assert bool(FORWARD.intersection(calls)) == (use in ON_KERNELS)


@pytest.mark.parametrize("name", ["rms_norm", "cross_entropy"])
def test_a_plain_backward_pass_is_a_kernel(name, device):
    x, ours, _ = both(name, device)
    with on_kernels() as calls:
        ours(x.requires_grad_()).sum().backward()
    assert len(calls) == 2 and calls[1] in BACKWARD


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_penalty_reaches_the_norms_weight(device, dtype):
    def gradient(of):
        return lambda x, weight: torch.autograd.grad(
            of.rms_norm(x, shape, weight), x, x.detach().sign(), create_graph=True
        )[0]

    x, (shape, weight) = example("rms_norm", device, dtype)
    with on_kernels() as calls:
        ours, theirs = gradient(widerow.torch), gradient(F)
        assert_as_pytorch(ours, theirs, x.requires_grad_(), weight.requires_grad_())
    assert calls == ["apply"]


@pytest.mark.parametrize("name", NAMES)
def test_the_input_may_change_only_after_a_softmax(name, device):
    def changed(f):
        y = f(copy := x.clone())
        copy.zero_()
        return torch.autograd.grad(y.square().sum(), x)

    x, ours, theirs = both(name, device)
    x.requires_grad_()
    with on_kernels():
        if "softmax" in name:
            assert_close(changed(ours), changed(theirs))
        else:
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                changed(ours)


def test_a_dtensor_stays_one():
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    try:
        x = torch.randn(4, 24)
        sharded = DTensor.from_local(x, init_device_mesh("cpu", (2,)), [Shard(0)])
        with on_kernels():
            found = widerow.torch.rms_norm(widerow.torch.softmax(sharded, -1), (24,))
        assert isinstance(found, DTensor)
        assert_close(found.to_local(), F.rms_norm(x.softmax(-1), (24,)))
    finally:
        dist.destroy_process_group()


class Model(torch.nn.Module):
    def __init__(self, of, device):
        super().__init__()
        self.of = of
        self.norm = (torch.nn if of is F else of).RMSNorm(24, device=device)

    def forward(self, x, targets):
        x = self.of.softmax(self.norm(x), -1) + self.of.log_softmax(x, dim=1)
        return self.of.cross_entropy(x, targets, label_smoothing=0.1)


@pytest.fixture
def models(device):
    torch.compiler.reset()
    yield Model(widerow.torch, device), Model(F, device)
    torch.compiler.reset()


def batch(device, rows=4, dtype=torch.float32):
    x, (targets, _) = example("cross_entropy", device, dtype, rows)
    return x.requires_grad_(), targets


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_compile(models, backend, dynamic, device):
    ours, theirs = models
    compiled = torch.compile(ours, fullgraph=True, backend=backend, dynamic=dynamic)
    for rows in (4, 7) if dynamic else (4,):
        with on_kernels() as calls:
            assert_as_pytorch(compiled, theirs, *batch(device, rows))
        assert sum(call in FORWARD for call in calls) == 4
    if device == "cpu":
        x, targets = batch(device)
        with on_kernels(), pytest.raises(RuntimeError, match="a target is out of bounds"):
            compiled(x, targets + 24)


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_compile_under_autocast(models, device):
    ours, theirs = models
    compiled = torch.compile(ours, fullgraph=True, backend="eager")
    x, targets = batch(device, dtype=torch.bfloat16)
    for enabled in (False, True):
        with on_kernels() as calls, torch.autocast(device, torch.bfloat16, enabled):
            assert compiled(x, targets).dtype == theirs(x, targets).dtype
        assert calls


def test_compile_chooses_as_an_eager_call_does(models, device):
    ours, theirs = models
    with native_calls() as calls:
        compiled = torch.compile(ours, fullgraph=True, backend="eager")
        assert_as_pytorch(compiled, theirs, *batch(device))
    # Only the norm takes rows as narrow as these.
    assert calls == (["apply", "norm_backward"] if device == "cuda" else [])


def test_compile_with_rows_that_depend_on_data(models, device):
    def kept(model):
        def loss(x, targets):
            (rows,) = (targets >= 0).nonzero(as_tuple=True)
            return model(x[rows], targets[rows])

        return loss

    compiled = torch.compile(kept(models[0]), fullgraph=True, backend="aot_eager")
    with on_kernels() as calls:
        assert_as_pytorch(compiled, kept(models[1]), *batch(device))
    assert calls


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_autograd_after_an_eager_call(models, backend, device):
    x, targets = batch(device)
    with on_kernels() as calls:
        loss = models[0](x, targets)
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend=backend)):
            loss.backward()
    assert calls
    assert_close(x.grad, torch.autograd.grad(models[1](x, targets), x)[0])


def test_compile_a_transform(models, device):
    ours, theirs = (torch.vmap(torch.func.grad(model)) for model in models)
    x, targets = (torch.stack(pair).detach() for pair in zip(batch(device), batch(device)))
    with on_kernels():
        found = torch.compile(ours, fullgraph=True, backend="eager")(x, targets)
    assert_close(found, theirs(x, targets))


TRACERS = {
    "export": lambda model, inputs: torch.export.export(model, inputs).module(),
    "strict": lambda model, inputs: torch.export.export(model, inputs, strict=True).module(),
    "symbolic": lambda model, inputs: torch.fx.symbolic_trace(model),
    "trace": lambda model, inputs: torch.jit.trace(model, inputs, check_trace=False),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize("tracer", TRACERS)
def test_other_graphs_hold_only_pytorchs_operators(models, tracer, device):
    ours, theirs = models
    with on_kernels() as calls:
        assert_as_pytorch(TRACERS[tracer](ours, batch(device)), theirs, *batch(device))
    assert not calls


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
def test_the_module_can_be_scripted(models, device):
    ours, theirs = models
    assert_as_pytorch(torch.jit.script(ours.norm), theirs.norm, batch(device)[0])


@pytest.mark.gpu
def test_a_cuda_graph():
    ours, theirs, graph = Model(widerow.torch, "cuda"), Model(F, "cuda"), torch.cuda.CUDAGraph()
    x, targets = batch("cuda")
    with on_kernels() as calls, torch.no_grad():
        ours(x, targets)
        with torch.cuda.graph(graph):
            loss = ours(x, targets)
        x.normal_()
        graph.replay()
        assert_close(loss, theirs(x, targets))
    assert len(calls) == 8
