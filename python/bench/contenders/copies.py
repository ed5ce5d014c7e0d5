"""The floor: the same bytes read once and written once."""

from itertools import product

import triton
from torch import Tensor

from cases import DTYPE_BYTES, Case

from . import triton_kernels
from .form import Form


def widerow_copy(threads: int, vectors: int, programmatic: bool) -> Form:
    def call(x: Tensor, out: Tensor) -> Tensor:
        import widerow

        widerow._copy(x, out, threads, vectors, programmatic)
        return out

    return Form(f"widerow {threads}x{vectors}{' pdl' * programmatic}", lambda _: call)


def triton_copy(
    case: Case, threads: int, vectors: int, load: str, store: str, programmatic: bool
) -> Form:
    count = case.elements
    block = threads * vectors * 16 // DTYPE_BYTES[case.dtype]

    def call(x: Tensor, out: Tensor) -> Tensor:
        triton_kernels.copy[(triton.cdiv(count, block),)](
            x, out, count, block, load, store, programmatic,
            num_warps=threads // 32, launch_pdl=programmatic,
        )  # fmt: skip
        return out

    hints = f"load={load or 'normal'} store={store or 'normal'}"
    name = f"triton {threads}x{vectors} {hints}{' pdl' * programmatic}"
    return Form(name, lambda _: call)


def forms(case: Case, programmatic: bool) -> list[Form]:
    # No evict_last: its lines could outstay the eviction before a cold sample.
    hints = [("", "evict_first"), ("evict_first", "")]
    geometries = [(256, 1), (512, 2), (256, 4), (128, 8)]
    triton_geometries = [(256, 2)]
    if case.thorough:
        hints += [("", "")]
        geometries = list(product((128, 256, 512, 1024), (1, 2, 4, 8)))
        triton_geometries += [(128, 1), (256, 8)]
    found = [Form("torch", lambda _: lambda x, out: out.copy_(x))]
    # widerow's copy moves whole 32-bit words.
    if case.input_bytes % 4 == 0:
        found += [widerow_copy(*geometry, programmatic) for geometry in geometries]
    for geometry, hint in product(triton_geometries, hints):
        found.append(triton_copy(case, *geometry, *hint, programmatic))
    return found
