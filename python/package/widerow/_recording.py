"""Whether PyTorch is watching. A recording misses a direct call, and replays only its allocation."""

from typing import Any


def is_recording(torch: Any) -> bool:
    """Whether a compiler, a tracer or a mode has to see the call as an operator."""
    core = torch._C
    return bool(
        # The other compilers and the export set a mode.
        torch.compiler.is_dynamo_compiling()
        or core._is_tracing()
        or core._len_torch_dispatch_stack()
        # Modes that run before autograd have a stack of their own.
        or core._dispatch_tls_is_dispatch_key_included(core.DispatchKey.PreDispatch)
        or (core._is_torch_function_mode_enabled() and _function_mode_may_record(torch))
    )


def _function_mode_may_record(torch: Any) -> bool:
    """`torch.set_default_device` is a function mode too, and should not cost a dispatch."""
    modes = torch.overrides._get_current_function_mode_stack()
    if all(type(mode).__name__ == "DeviceContext" for mode in modes):
        return False
    # The operators need that version, whereas eager calls do not.
    return torch.__version__ >= "2.8"
