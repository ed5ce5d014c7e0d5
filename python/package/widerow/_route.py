"""Where a call goes: straight to the native module, or through PyTorch's operators."""

from typing import Any

from widerow import _arrays, _imported, _native


def route(x: object) -> Any:
    """The module that serves this call. Each has the functions of `_native`."""
    torch = _imported.torch
    if torch is None:
        return _arrays
    if not torch.compiler.is_dynamo_compiling() and _native.is_unwatched_tensor(x):
        return _native
    # The tracer really runs an import, so this registers the operators without a graph break.
    if isinstance(x, torch.Tensor):
        from widerow import _traced

        return _traced
    if torch.compiler.is_compiling():
        from widerow import _untraced

        return _untraced
    return _arrays
