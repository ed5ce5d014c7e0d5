from collections.abc import Callable
from typing import Any

__version__: str
NO_GRADIENTS: str
NO_TANGENTS: str

class TimedOutError(RuntimeError): ...

def apply(
    name: str,
    x: Any,
    parameter: Any,
    weight: Any,
    out: Any,
    out_dtype: Any,
    batch_invariant: bool,
    programmatic: bool,
    /,
) -> Any: ...
def copy(x: Any, out: Any, threads: int, vectors_per_thread: int, programmatic: bool) -> None: ...
def reset(card: int) -> None: ...
def window_encode(arrays: list[Any], size: tuple[int, int], shift: tuple[int, int]) -> None: ...
def window_tables() -> tuple[bytes, list[float]]: ...
def window_weights(tensor: Callable[[str, list[int]], list[float]]) -> bytes: ...
