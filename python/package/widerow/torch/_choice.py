"""What a call must be for widerow's kernels to serve it. PyTorch's function gets any other."""

import functools
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import guard_or_false

from widerow._recording import is_recording

# A narrower softmax gains too little to repay these checks, and PyTorch's compiler fuses it into its
# neighbours. A loss takes a block for each row, which a narrower one wastes.
MIN_WIDTH = {"softmax": 1000, "log_softmax": 1000, "rms_norm": 1, "cross_entropy": 2048}
# An eager loss of fewer logits saves less time than its small launches take.
MIN_LOSS_ELEMENTS = 2**22
_MAX_WIDTH = 2**30
_CLASSES = (torch.Tensor, torch.nn.Parameter)
_FLOATS = (torch.float32, torch.bfloat16, torch.float16)


def _autocast_devices(*operators: str) -> tuple[str, ...]:
    has_rule = torch._C._dispatch_has_kernel_for_dispatch_key
    return tuple(
        device
        for device in ("cpu", "cuda")
        if any(has_rule(f"aten::{name}", f"Autocast{device.upper()}") for name in operators)
    )


# Where autocast has a rule for one of these, the rule is float32. The dispatcher is asked because
# its lists change: `rms_norm` joined CUDA's in PyTorch 2.12.
_AUTOCAST_DEVICES = {
    "softmax": _autocast_devices("softmax.int"),
    "log_softmax": _autocast_devices("log_softmax.int"),
    "rms_norm": _autocast_devices("rms_norm"),
    "cross_entropy": _autocast_devices("cross_entropy_loss", "nll_loss"),
}


def is_autocast(name: str, x: torch.Tensor) -> bool:
    """Whether autocast makes the result of that function float32."""
    device = "cuda" if x.is_cuda else "cpu"
    return device in _AUTOCAST_DEVICES[name] and torch.is_autocast_enabled(device)


@functools.cache
def has_kernels(device: torch.device) -> bool:
    """ROCm's devices are called "cuda" too."""
    is_nvidia = device.type == "cuda" and torch.version.hip is None
    return is_nvidia and torch.cuda.get_device_capability(device) >= (8, 0)


def is_dense(value: Any) -> bool:
    """A subclass may give a function its own meaning, or have no memory."""
    return type(value) in _CLASSES and value.layout == torch.strided and not value.is_nested


def is_transformed() -> bool:
    """Whether a tensor may be batched or carry a tangent, which its class does not show."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def takes_input(x: Any) -> bool:
    """Only `torch.compile` gets widerow's operators. Other graphs stay portable without them."""
    if not is_dense(x) or x.dtype not in _FLOATS:
        return False
    if torch.compiler.is_dynamo_compiling():
        from widerow.torch import _compiled

        return _compiled.takes_device(x.device) and not is_transformed()
    return has_kernels(x.device) and not is_transformed() and not is_recording(torch)


def takes_width(name: str, width: int) -> bool:
    return guard_or_false(width >= MIN_WIDTH[name]) and guard_or_false(width <= _MAX_WIDTH)


def is_worth_a_loss(logits: torch.Tensor) -> bool:
    return torch.compiler.is_dynamo_compiling() or logits.numel() >= MIN_LOSS_ELEMENTS


def has_shape(tensor: torch.Tensor, shape: Any) -> bool:
    if torch.compiler.is_dynamo_compiling():
        # A size that depends on data, as after `logits[mask]`, may not be comparable.
        pairs = zip(tensor.shape, shape)
        return tensor.ndim == len(shape) and all(guard_or_false(a == b) for a, b in pairs)
    return tensor.shape == shape


def takes_weight(weight: Any, x: torch.Tensor, shape: Any) -> bool:
    is_float = is_dense(weight) and weight.dtype in _FLOATS
    return is_float and weight.device == x.device and has_shape(weight, shape)


def is_between(value: Any, least: float, greatest: float) -> bool:
    return type(value) in (float, int) and least <= value <= greatest
