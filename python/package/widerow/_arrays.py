"""The native calls, for arrays that are not PyTorch's."""

from collections.abc import Callable
from typing import Any

from widerow import _dlpack, _native
from widerow._ndarrays import is_ndarray


def _serve(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *arguments: Any) -> Any:
        results = function(x, *arguments)
        return results if is_ndarray(x) else _dlpack.hand_over(results, x)

    return call


def apply(
    name: str, x: Any, parameter: Any, weight: Any, out: Any, out_dtype: Any, *options: Any
) -> Any:
    if is_ndarray(x):
        return _native.apply(name, x, parameter, weight, out, out_dtype, *options)
    dtype = None if out_dtype is None else _dlpack.dtype_name(out_dtype, x)
    return _dlpack.hand_over(_native.apply(name, x, parameter, weight, out, dtype, *options), x)


add_rms_norm = _serve(_native.add_rms_norm)
divergence = _serve(_native.divergence)
filtered_scores = _serve(_native.filtered_scores)
mean_loss = _serve(_native.mean_loss)
sample = _serve(_native.sample)
scores = _serve(_native.scores)
