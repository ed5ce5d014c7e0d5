"""What the native module needs of arrays that it knows only by DLPack, and their results."""

from typing import Any

from widerow import _native

# DLPack's device types: plain and pinned memory of the host, and plain and managed memory of CUDA.
_HOST, _CUDA = (1, 3), (2, 13)
_LEGACY_DEFAULT_STREAM = 1


def capsule(name: str, array: Any) -> Any:
    """The array's memory. On a GPU, our stream now waits for whatever is still computing it."""
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"{name} is a {type(array)}, which has no memory: a call cannot be traced")
    kind, _ = array.__dlpack_device__()
    if kind not in _HOST + _CUDA:
        raise TypeError(f"{name} must be on the CPU or on CUDA, not on DLPack device type {kind}")
    stream = _LEGACY_DEFAULT_STREAM if kind in _CUDA else None
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        # This is how the protocol has a producer from before version 1 found out.
        return array.__dlpack__(stream=stream)


def namespace(array: Any) -> Any:
    """The array's functions under the array API standard, or None."""
    return array.__array_namespace__() if hasattr(array, "__array_namespace__") else None


def dense_copy(array: Any, shape: list[int], dtype: str) -> Any:
    """A converted and broadcast copy, or the array itself if its library cannot make one."""
    library = namespace(array)
    if library is None:
        return array
    if dtype == "int64" and array.dtype == library.uint32:
        # JAX has no int64 by default, so each is made of its two halves.
        array = library.stack([array, library.zeros_like(array)], axis=-1)
        shape, dtype = [*shape, 2], "uint32"
    spread = library.broadcast_to(library.astype(array, getattr(library, dtype)), tuple(shape))
    # A copy of more axes might keep their order in memory.
    flat = library.asarray(library.reshape(spread, (-1,)), copy=True)
    return library.reshape(flat, tuple(shape))


def dtype_name(dtype: Any, like: Any) -> Any:
    """An `out_dtype` as the native module takes it."""
    library = namespace(like)
    for name in ("float32", "float16", "bfloat16"):
        if (
            hasattr(library, name)
            and not isinstance(dtype, str)
            and dtype == getattr(library, name)
        ):
            return name
    return dtype


def hand_over(results: Any, like: Any) -> Any:
    """One result or several, as arrays of the library of `like` where the standard has a way."""
    kind, card = like.__dlpack_device__()
    if kind in _CUDA:
        _native.wait(card)
    library = namespace(like)

    def convert(result: Any) -> Any:
        if library is None or not isinstance(result, _native.DLPackArray):
            return result
        # A library may have several devices where DLPack sees one CPU.
        array = library.from_dlpack(result)
        return array if array.device == like.device else array.to_device(like.device)

    return tuple(map(convert, results)) if type(results) in (tuple, list) else convert(results)


def total(losses: Any, like: Any) -> Any:
    """The sum of `cross_entropy`."""
    library = namespace(losses)
    if library is None:
        raise TypeError(f'{type(like)} has no __array_namespace__, so pass reduction="none"')
    return library.sum(losses)
