"""The FP8 window encoder block, on PyTorch, CuPy or NumPy arrays.

Results are of the inputs' library and device. On a GPU, which must be Hopper or later, `encode`
queues one kernel on the current stream. On the CPU it emulates that kernel, which is slow.
"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

from widerow import _native, _ndarrays, _tensors
from widerow._recording import is_recording

__all__ = ["Outputs", "encode", "pack_features", "pack_weights", "unpack_features"]

_CHANNELS = 32
# The channel that each byte of a pixel holds, and the byte that holds each channel.
_CHANNEL_AT = [2 * (byte // 4) + 16 * (byte // 2 % 2) + byte % 2 for byte in range(_CHANNELS)]
_BYTE_OF = [_CHANNEL_AT.index(channel) for channel in range(_CHANNELS)]


class Outputs(NamedTuple):
    """For an image of height H and width W. `unpack_features` reads the first two."""

    arena: Any  # uint8, H × W × 32
    merged: Any  # uint8, 2 × H/2 × W/2 × 32
    remainder: Any  # float16, H × W × 4
    gated: Any  # float16, H × W × 4
    pooled: Any  # float16, H/2 × W/2 × 4


def encode(features: Any, colour: Any, weights: Any, shift: tuple[int, int] = (0, 0)) -> Outputs:
    """Encodes an image whose height H and width W are even.

    `features` is H × W × 32 from `pack_features`, `colour` is H × W × 4 float16 with its last
    channel ignored, and `weights` is from `pack_weights` or a saved image of 54,560 bytes. The
    first window starts `shift` pixels left of and above the image: 0, 2, 4 or 6 each.
    """
    library = _library(features)
    _require("features", features, library, "uint8", "; see pack_features")
    _require("colour", colour, library, "float16")
    _require("weights", weights, library, "uint8", "; see pack_weights")
    shape = tuple(features.shape)
    if len(shape) != 3 or shape[2] != _CHANNELS:
        raise ValueError(f"features must be height × width × 32, not {shape}")
    height, width, _ = shape
    if tuple(colour.shape) != (height, width, 4):
        raise ValueError(f"colour must be {(height, width, 4)}, not {tuple(colour.shape)}")
    if len(shift) != 2 or any(by not in (0, 2, 4, 6) for by in shift):
        raise ValueError(f"shift must be two of 0, 2, 4 and 6, not {shift}")
    if not _is_torch(library) or not is_recording(library):
        return _run(features, colour, weights, shift)
    # The tracer really runs an import, so this registers the operator without a graph break.
    from widerow._traced import encode_window

    return Outputs(*encode_window(features, colour, weights, shift))


def pack_features(values: Any) -> Any:
    """Turns … × 32 numbers in natural channel order into the block's uint8 pixels.

    Each is rounded to float16 and then to e4m3, saturating at ±448.
    """
    library = _library(values)
    _require_pixels("values", values)
    _require_allocated("values", values)
    with _device_of(values):
        # A negative index counts from the table's end, which is where those bits' entries are.
        bits = _cast(values[..., _CHANNEL_AT], "float16").view(library.int16)
        return _look_up(_tables()[0], "uint8", bits)


def unpack_features(pixels: Any) -> Any:
    """Turns … × 32 uint8 pixels into float16 in natural channel order."""
    _require("pixels", pixels, _library(pixels), "uint8")
    _require_pixels("pixels", pixels)
    _require_allocated("pixels", pixels)
    with _device_of(pixels):
        return _look_up(_tables()[1], "float16", pixels[..., _BYTE_OF])


def pack_weights(tensors: Mapping[str, Any]) -> Any:
    """The uint8 weight image of the named tensors, beside the first of them.

    Values are rounded to float16. Matrices are inputs × outputs, and are then rounded to e4m3.
    A missing or unknown name, or a wrong shape, raises `ValueError`.
    """
    _native.window_check_tensors([(name, tuple(tensor.shape)) for name, tensor in tensors.items()])

    def values(name: str) -> list[float]:
        _require_allocated(name, tensors[name])
        return tensors[name].reshape(-1).tolist()

    image = _native.window_weights(values)
    return _beside(tensors["embed.0.weight"], list(image), "uint8")


def _empty_outputs(features: Any, colour: Any) -> Outputs:
    library = _library(features)
    height, width, _ = features.shape

    def empty(like: Any, *shape: int) -> Any:
        return like.new_empty(shape) if _is_torch(library) else library.empty(shape, like.dtype)

    return Outputs(
        empty(features, height, width, _CHANNELS),
        empty(features, 2, height // 2, width // 2, _CHANNELS),
        empty(colour, height, width, 4),
        empty(colour, height, width, 4),
        empty(colour, height // 2, width // 2, 4),
    )


def _run(features: Any, colour: Any, weights: Any, shift: Sequence[int]) -> Outputs:
    height, width, _ = features.shape
    with _device_of(features):
        named = {"features": features, "colour": colour, "weights": weights}
        inputs = [_addressable(name, array) for name, array in named.items()]
        outputs = _empty_outputs(features, colour)
        _native.window_encode([*inputs, *outputs], (width, height), (shift[0], shift[1]))
    return outputs


def _addressable(name: str, array: Any) -> Any:
    """The array, or a copy, with its values in row-major order in memory."""
    if not _is_torch(_library(array)):
        _ndarrays.require_allocated(name, array)
    elif _tensors.in_memory(name, array).is_neg():
        # A lazily negated view's memory has the other sign.
        array = array.clone()
    return _dense(array)


@cache
def _tables() -> tuple[list[int], list[float]]:
    """The e4m3 byte of each float16, and the value of each byte."""
    packed, unpacked = _native.window_tables()

    def reordered(table: Any, order: list[int]) -> list[Any]:
        return [table[start + at] for start in range(0, len(table), _CHANNELS) for at in order]

    return reordered(packed, _BYTE_OF), reordered(unpacked, _CHANNEL_AT)


def _look_up(table: list[Any], dtype: str, indices: Any) -> Any:
    return _dense(_beside(indices, table, dtype)[_cast(indices, "int32")])


def _library(array: Any) -> Any:
    for name, kind in (("torch", "Tensor"), ("cupy", "ndarray"), ("numpy", "ndarray")):
        if (module := sys.modules.get(name)) and isinstance(array, getattr(module, kind)):
            return module
    raise TypeError(f"expected a PyTorch, CuPy or NumPy array, not {type(array)}")


def _is_torch(library: Any) -> bool:
    return library.__name__ == "torch"


def _device_of(array: Any) -> AbstractContextManager[Any]:
    return array.device if _library(array).__name__ == "cupy" else nullcontext()


def _beside(like: Any, values: list[Any], dtype: str) -> Any:
    library = _library(like)
    place = {"device": like.device} if _is_torch(library) else {}
    with _device_of(like):
        return library.asarray(values, dtype=getattr(library, dtype), **place)


def _cast(array: Any, dtype: str) -> Any:
    library = _library(array)
    return array.to(getattr(library, dtype)) if _is_torch(library) else array.astype(dtype)


def _dense(array: Any) -> Any:
    library = _library(array)
    return array.contiguous() if _is_torch(library) else library.ascontiguousarray(array)


def _require(name: str, array: Any, library: Any, dtype: str, hint: str = "") -> None:
    if not isinstance(array, getattr(library, "Tensor" if _is_torch(library) else "ndarray")):
        raise TypeError(f"{name} must be a {library.__name__} array, not {type(array)}{hint}")
    if array.dtype != getattr(library, dtype):
        raise TypeError(f"{name} must be {dtype}, not {array.dtype}{hint}")


def _require_allocated(name: str, array: Any) -> None:
    library = _library(array)
    if not _is_torch(library):
        _ndarrays.require_allocated(name, array)
    elif not is_recording(library):
        _tensors.require_allocated(name, array)


def _require_pixels(name: str, array: Any) -> None:
    if tuple(array.shape[-1:]) != (_CHANNELS,):
        raise ValueError(f"{name} must end in 32 channels, but the shape is {tuple(array.shape)}")
