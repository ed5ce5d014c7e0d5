"""widerow's kernels, with all the derivatives that PyTorch's functions have.

A backward kernel gives plain first derivatives. So a backward pass that is itself differentiated,
batched or traced goes through PyTorch's function instead.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

import widerow
from widerow import _native
from widerow._recording import is_recording
from widerow._training import ahead
from widerow._training.cross_entropy import scale_of
from widerow._training.differentiable import need_gradients
from widerow.torch._choice import is_dense, is_transformed


def _is_plain(upstream: torch.Tensor) -> bool:
    return (
        not (torch.is_grad_enabled() or is_transformed() or is_recording(torch))
        and is_dense(upstream)
        # `is_grads_batched` and `jacobian(vectorize=True)` batch it outside `torch.func`.
        and torch._C._has_storage(upstream)
        and not upstream._is_zerotensor()
    )


# Compiled autograd would cut the function off from its backward pass.
@torch._disable_dynamo
def _pytorch_gradients(
    function: Callable[..., torch.Tensor],
    inputs: Sequence[Any],
    needs: Sequence[bool],
    upstream: torch.Tensor,
) -> list[torch.Tensor | None]:
    """Runs PyTorch's `function` in float32, and then its backward pass."""
    with torch.enable_grad():
        # Copies, or the inputs' hooks would run once more.
        inputs = [None if it is None else it.to(torch.float32, copy=True) for it in inputs]
        wanted = [it for it, need in zip(inputs, needs) if need]
        for it in wanted:
            # Compiled autograd detaches what was saved.
            if not it.requires_grad:
                it.requires_grad_()
        result = function(*inputs)
    found = iter(
        torch.autograd.grad(result, wanted, upstream, create_graph=torch.is_grad_enabled())
    )
    return [next(found) if need else None for need in needs]


class _Softmax(torch.autograd.Function):
    """Keeps its result, as PyTorch does. The next layer often keeps that too, and `x` can go."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, name: str, dtype: torch.dtype) -> torch.Tensor:
        y = _native.apply(name, x, 1.0, None, None, dtype, False, True)
        context.is_log = name == "log_softmax"
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> Any:
        (y,) = context.saved_tensors
        run = torch._log_softmax_backward_data if context.is_log else torch._softmax_backward_data
        return run(dy, y, -1, y.dtype), None, None


def softmax(name: str, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if torch.compiler.is_dynamo_compiling():
        return getattr(widerow, name)(x, out_dtype=dtype)
    if x.requires_grad and torch.is_grad_enabled():
        return _Softmax.apply(x, name, dtype)
    return _native.apply(name, x, 1.0, None, None, dtype, False, True)


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: Any, eps: float, dtype: torch.dtype) -> Any:
        context.eps = eps
        context.save_for_backward(x, weight)
        return _native.apply("rms_norm", x, eps, weight, None, dtype, False, True)

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> Any:
        (x, weight), needs, eps = context.saved_tensors, context.needs_input_grad[:2], context.eps
        if _is_plain(dy):
            # A kernel's matrices have one type. Autograd casts each gradient to its input's.
            settings = eps, 0.0, False
            dx, of_weight = _native.norm_backward(
                x.to(dy.dtype), dy, None, weight, needs[1], settings
            )
        else:
            dx, of_weight = _pytorch_gradients(
                lambda x, weight: F.rms_norm(x, x.shape[-1:], weight, eps), (x, weight), needs, dy
            )
        return dx, of_weight, None, None


def rms_norm(x: torch.Tensor, weight: Any, eps: float, dtype: torch.dtype) -> torch.Tensor:
    if torch.compiler.is_dynamo_compiling():
        return widerow.rms_norm(x, weight, eps, out_dtype=dtype)
    if torch.is_grad_enabled() and (x.requires_grad or weight is not None and weight.requires_grad):
        return _RmsNorm.apply(x, weight, eps, dtype)
    return _native.apply("rms_norm", x, eps, weight, None, dtype, False, True)


def _as_settings(targets: Any, weight: Any, ignore_index: int, smoothing: float) -> tuple[Any, ...]:
    return targets, 1.0, None, ignore_index, weight, smoothing, 0.0


class _Losses(torch.autograd.Function):
    """Each row's loss. Given an `assumed` upstream gradient, it works as `ahead.Ahead` does."""

    @staticmethod
    def forward(
        context: Any, logits: Any, assumed: Any, targets: Any, weight: Any, *options: Any
    ) -> Any:
        settings = _as_settings(targets, weight, *options)
        if assumed is None:
            (*_, losses, saved), gradient = _native.scores(logits, settings), None
        else:
            losses, saved, gradient = _native.loss_with_gradient(logits, settings, assumed, None)
        context.options, context.assumed, context.gradient = options, assumed, gradient
        context.save_for_backward(logits, targets, weight, saved)
        return losses

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> Any:
        logits, targets, weight, saved = context.saved_tensors
        ignore_index, smoothing = context.options
        # A second pass must not write over the gradient that the first gave away.
        written, context.gradient = context.gradient, None

        def losses(logits: torch.Tensor) -> torch.Tensor:
            return F.cross_entropy(
                logits.flatten(0, -2),
                targets.flatten(),
                None if weight is None else weight.float(),
                ignore_index=ignore_index,
                reduction="none",
                label_smoothing=smoothing,
            ).view(targets.shape)

        if _is_plain(upstream):
            settings = _as_settings(targets, weight, ignore_index, smoothing)
            of_each = None, None, None, upstream, None if written is None else context.assumed
            gradient = _native.scores_backward(logits, settings, saved, of_each, written)
        else:
            (gradient,) = _pytorch_gradients(losses, [logits], [True], upstream)
        return gradient, None, None, None, None, None


def cross_entropy(
    logits: torch.Tensor,
    targets: torch.Tensor,
    weight: Any,
    ignore_index: int,
    reduction: Any,
    smoothing: float,
) -> torch.Tensor:
    """The classes are on the last axis, and the result is float32."""
    if torch.compiler.is_dynamo_compiling() or not need_gradients(logits):
        return widerow.cross_entropy(
            logits,
            targets,
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=smoothing,
        )
    settings = _as_settings(targets, weight, ignore_index, smoothing)
    scale = scale_of(reduction, settings, logits.shape[-1])
    is_ahead = (
        smoothing == 0 and ahead.survives_scaling(logits) and ahead.is_plainly_trained(logits)
    )
    assumed = scale if is_ahead else None
    losses = _Losses.apply(logits, assumed, targets, weight, ignore_index, smoothing)
    return losses if scale is None else losses.sum() * scale
