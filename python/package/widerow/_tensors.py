"""PyTorch tensors whose `data_ptr()` may be no address: where their values are, or why nowhere.

`data_ptr()` adds the view's offset to the storage's address even if that is null, as it is for a
wrapper subclass or a freed storage. The native module checks ordinary tensors by itself.
"""

import sys
from typing import Any


def in_memory(name: str, tensor: Any) -> Any:
    """The tensor, or the one that it wraps, if its storage holds all of its elements."""
    torch = sys.modules["torch"]
    if _is_a(tensor, "torch.distributed._functional_collectives", "AsyncCollectiveTensor"):
        # On a GPU this makes the current stream wait for the collective, and not the host.
        tensor.trigger_wait()
        return in_memory(name, tensor.elem)
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, not sparse or nested")
    if not (tensor.is_cuda or tensor.is_cpu):
        raise TypeError(f"{name} must be on cuda or cpu, not {tensor.device}")
    if tensor.numel() == 0:
        return tensor
    require_allocated(name, tensor)
    if not _has_address(tensor):
        raise TypeError(f"{name} has no memory of its own: {_why_no_address(torch, tensor)}")
    return tensor


def require_allocated(name: str, tensor: Any) -> None:
    """Refuses a tensor whose storage has shrunk, on which PyTorch's own operations crash too."""
    torch = sys.modules["torch"]
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if is_wrapper or not torch._C._has_storage(tensor) or _is_transformed(torch, tensor):
        return
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size()
    held = tensor.untyped_storage().nbytes()
    if tensor.numel() > 0 and held < needed:
        raise ValueError(
            f"{name} needs {needed} bytes of its storage, which holds {held}: it has been freed "
            "or shrunk, as FSDP does to parameters between uses"
        )


def _is_a(tensor: Any, module: str, kind: str) -> bool:
    # Nobody holds a tensor of a module that has not been imported.
    return isinstance(tensor, getattr(sys.modules.get(module), kind, ()))


def _is_transformed(torch: Any, tensor: Any) -> bool:
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
    return is_wrapped(tensor) or torch._is_functional_tensor(tensor)


def _has_address(tensor: Any) -> bool:
    try:
        storage = tensor.untyped_storage()
        return storage.device == tensor.device and storage.data_ptr() != 0
    except RuntimeError:
        # PyTorch's answer for a storage that is missing, or has a size but no address.
        return False


def _why_no_address(torch: Any, tensor: Any) -> str:
    if _is_a(tensor, "torch.distributed.tensor", "DTensor"):
        return "it is a DTensor; pass its full_tensor(), or its to_local() if that holds whole rows"
    if _is_transformed(torch, tensor):
        return "widerow does not run under torch.vmap, functionalize or other torch.func transforms"
    if tensor._is_zerotensor():
        return "it stands for zeros that were never stored; pass its clone()"
    return f"it is a {type(tensor).__name__}; pass a plain tensor of its values"
