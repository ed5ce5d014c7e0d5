"""Scores and losses with the rest of autograd, and under `torch.compile`."""

import io

import pytest
import torch
from losses import batch, gradients
from test_compile import forget_compiled_code  # noqa: F401 (a fixture)
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import widerow

FUNCTIONS = {
    "scores": lambda x, targets: sum(widerow.token_logprobs(x, targets, temperature=0.7)).sum(),
    "loss": widerow.cross_entropy,
    "divergence": lambda x, _: widerow.kl_divergence(x, torch.zeros_like(x)).mean(),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def overwriting(logits, targets, **options):
    return widerow.cross_entropy(logits, targets, overwrite_logits=True, **options)


@each_function
def test_a_second_backward_pass_repeats_the_first(function, device):
    x, targets = batch(device)
    loss = function(x, targets)
    (first,) = torch.autograd.grad(loss, x, retain_graph=True)
    wanted = first.clone()
    first.zero_()
    torch.testing.assert_close(torch.autograd.grad(loss, x)[0], wanted)


@each_function
def test_derivatives_that_are_lacking_raise(function):
    x, targets = batch("cpu")
    (gradient,) = torch.autograd.grad(function(x, targets), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        (gradient.square().sum() + x.sum()).backward()
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-mode"):
        function(forward_ad.make_dual(x, torch.ones_like(x)), targets)


def test_a_setting_that_needs_a_gradient_raises():
    x, targets = batch("cpu")
    with pytest.raises(RuntimeError, match="no gradients for a temperature"):
        widerow.token_logprobs(x, targets, temperature=torch.ones((), requires_grad=True))
    with pytest.raises(RuntimeError, match="class weights"):
        widerow.cross_entropy(x, targets, weight=torch.ones(301, requires_grad=True))


@each_function
def test_logits_that_change_before_the_backward_pass_raise(function):
    x, targets = batch("cpu")
    logits = x * 1
    loss = function(logits, targets)
    logits += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("function", [*FUNCTIONS.values(), overwriting])
@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing_and_autocast_change_nothing(function, is_reentrant, device):
    (x, targets), found = batch(device), []
    head = torch.randn(301, 301, device=device) / 17

    def step(x):
        with torch.autocast(device, torch.bfloat16):
            return function(x @ head, targets)

    for run in [step, lambda x: checkpoint(step, x, use_reentrant=is_reentrant)]:
        x.grad, loss = None, run(x)
        loss.backward()
        found.append((loss, x.grad))
    assert found[0][0].dtype == torch.float32
    torch.testing.assert_close(*found, rtol=2**-7, atol=2**-7 * x.grad.abs().max().item())


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("is_view", [False, True])
def test_an_overwritten_gradient_is_in_the_logits_memory(reduction, is_view, device):
    x, targets = batch(device)
    logits, seen = x * 1, []
    logits.grad_fn.register_prehook(lambda gradients: seen.append(gradients[0].data_ptr()))
    arguments = (logits.view(15, -1), targets.view(15)) if is_view else (logits, targets)
    loss = overwriting(*arguments, reduction=reduction).sum()
    loss.backward(retain_graph=True)
    assert seen == [logits.data_ptr()] and torch.equal(logits, x.grad)
    with pytest.raises(RuntimeError, match="only one backward pass"):
        loss.backward()


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_any_other_use_of_overwritten_logits_raises(reduction):
    x, targets = batch("cpu")
    for view in [lambda it: it, lambda it: it[:, :]]:
        logits = x * 1
        before = logits.square().sum()
        loss = overwriting(view(logits), targets, reduction=reduction).sum()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            before.backward()
        with pytest.raises(RuntimeError, match="used again"):
            (loss + logits.sum()).backward()


each_view = pytest.mark.parametrize("view", [lambda it: it, lambda it: it[:]], ids=["base", "view"])


@each_view
def test_logits_whose_gradient_is_awaited_get_it(view):
    x, targets = batch("cpu")
    (wanted,) = torch.autograd.grad(widerow.cross_entropy(x, targets), x)
    retaining, hooked, seen = x * 1, x * 1, []
    retaining.retain_grad()
    hooked.register_hook(seen.append)
    for logits in [retaining, hooked]:
        overwriting(view(logits), targets).backward()
        assert torch.equal(logits, x)
    torch.testing.assert_close([retaining.grad, *seen], [wanted, wanted])


@each_view
def test_asking_later_for_the_gradient_of_overwritten_logits_raises(view):
    x, targets = batch("cpu")
    for ask in [
        lambda loss, logits: loss.backward(inputs=[logits]),
        lambda loss, logits: loss.backward(inputs=[logits, x]),
        lambda loss, logits: torch.autograd.grad(loss, logits, allow_unused=True),
        lambda loss, logits: logits.retain_grad() or loss.backward(),
    ]:
        for asks_for_base in [False, True]:
            logits = view(base := x * 1)
            loss = overwriting(logits, targets)
            with pytest.raises(RuntimeError, match="no gradient of their own"):
                ask(loss, base if asks_for_base else logits)
    logits, seen = view(x * 1), []
    loss = overwriting(logits, targets)
    logits.register_hook(seen.append)
    loss.backward()
    assert seen == [None]


def through_a_hooked_module(x):
    module = torch.nn.Identity()
    module.register_full_backward_hook(lambda *_: None)
    return [module(x * 1)]


KEPT = {
    "a leaf": lambda x: [x],
    "a view of a leaf": lambda x: [x[:]],
    "a hooked module's output": through_a_hooked_module,
    "one chunk": lambda x: (x * 1).chunk(1),
    "chunks": lambda x: (x * 1).chunk(2),
    "slices": lambda x: [(logits := x * 1)[:2], logits[2:]],
}


@pytest.mark.parametrize("parts", KEPT.values(), ids=KEPT)
def test_logits_that_cannot_be_overwritten_are_kept(parts):
    (x, targets), results = batch("cpu"), []
    for function in [overwriting, widerow.cross_entropy]:
        loss = sum(function(it, targets[: len(it)]) for it in parts(x))
        results.append((loss, *gradients(loss, x)))
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_a_refused_call_does_not_spend_the_logits(reduction):
    x, targets = batch("cpu")
    logits = x * 1
    before = logits.square().sum()
    with pytest.raises(ValueError, match="targets has shape"):
        overwriting(logits, targets[:2], reduction=reduction)
    torch.testing.assert_close(gradients(before + logits.sum(), x)[0], 2 * x + 1)


def test_logits_are_kept_unless_a_gradient_may_replace_them():
    x, targets = batch("cpu")
    logits = x * 1
    with torch.no_grad():
        overwriting(logits, targets)
    widerow.cross_entropy(logits, targets).backward()
    assert torch.equal(logits, x)


def everything(x, targets, weight, temperature):
    logits, targets = (x * 1)[:, :-1], targets[:, 1:]
    scores = widerow.token_logprobs(logits, targets, temperature=temperature, softcap=9.0)
    options = {"weight": weight, "label_smoothing": 0.1, "z_loss": 0.01}
    return scores.logprobs, scores.entropy, overwriting(x[:, 1:] * 2, targets, **options)


@pytest.mark.parametrize(("backend", "dynamic"), [("aot_eager", True), ("inductor", False)])
def test_compiled_calls_give_the_eager_results(backend, dynamic, device):
    compiled = torch.compile(everything, fullgraph=True, backend=backend, dynamic=dynamic)
    for rows, temperature in [(3, 0.5), (4, 0.8)] if dynamic else [(3, 0.5)]:
        x, targets = batch(device, shape=(rows, 5, 301))
        arguments = x, targets, torch.rand(301, device=device), temperature
        found, wanted = compiled(*arguments), everything(*arguments)
        torch.testing.assert_close(found, wanted)
        torch.testing.assert_close(gradients(found, x), gradients(wanted, x))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_changing_z_loss_or_kl_temperature_does_not_compile_again_and_again(backend, device):
    def each_loss(x, head, targets, number):
        return (
            widerow.kl_divergence(x, x.detach() / 2, temperature=number),
            widerow.cross_entropy(x, targets, z_loss=number),
            widerow.linear_cross_entropy(x, head, targets, z_loss=number),
        )

    compiled = torch.compile(each_loss, fullgraph=True, backend=backend)
    (x, targets), head = batch(device, shape=(4, 7)), torch.randn(7, 7, device=device)
    # More than PyTorch's limit on recompilations, which `fullgraph` makes an error.
    for count in range(1, 13):
        found, wanted = (it(x, head, targets, count / 10) for it in (compiled, each_loss))
        torch.testing.assert_close(found, wanted)
        torch.testing.assert_close(gradients(found, x), gradients(wanted, x))
    with pytest.raises(ValueError, match="temperature must be from"):
        compiled(x, head, targets, -0.5)


def test_an_export_is_saved_and_loaded():
    class Scorer(torch.nn.Module):
        def forward(self, logits, targets):
            return widerow.token_logprobs(logits, targets)

    (x, targets), file = batch("cpu"), io.BytesIO()
    torch.export.save(torch.export.export(Scorer(), (x.detach(), targets)), file)
    file.seek(0)
    found = torch.export.load(file).module()(x, targets)
    torch.testing.assert_close(gradients(found, x), gradients(Scorer()(x, targets), x))


@pytest.mark.gpu
def test_both_passes_are_captured_in_a_graph():
    x, targets = batch("cuda", torch.bfloat16, (16, 50257))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        (found,) = torch.autograd.grad(widerow.cross_entropy(x, targets), x)
    x.detach().mul_(2)
    graph.replay()
    again = x.detach().requires_grad_()
    assert torch.equal(found, *torch.autograd.grad(widerow.cross_entropy(again, targets), again))


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_compiled_autograd_refuses_overwritten_logits():
    x, targets = torch.randn(4, 100, requires_grad=True), torch.arange(4)
    loss = widerow.cross_entropy(x * 1, targets, overwrite_logits=True)
    compiled = torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager"))
    with pytest.raises(RuntimeError, match="leave overwrite_logits out"), compiled:
        loss.backward()
