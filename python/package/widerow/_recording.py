"""Whether PyTorch is watching. A recording misses a direct call, and replays only its allocation."""

from typing import Any

from widerow import _native


def is_recording(torch: Any) -> bool:
    """Whether a compiler, a tracer or a mode has to see the call as an operator."""
    # The other compilers and the export set a mode.
    return torch.compiler.is_dynamo_compiling() or _native.is_watched()


def function_mode_may_record(torch: Any) -> bool:
    """For the native module. `torch.set_default_device` is such a mode, and should cost no dispatch."""
    modes = torch.overrides._get_current_function_mode_stack()
    if all(type(mode).__name__ == "DeviceContext" for mode in modes):
        return False
    # The operators need that version, whereas eager calls do not.
    return torch.__version__ >= "2.8"
