"""What is measured: one operation on one shape."""

from dataclasses import dataclass, field

OPS = ("softmax", "rms-norm", "log-softmax", "rms-softmax")
DTYPE_BYTES = {"f32": 4, "bf16": 2, "f16": 2}
CACHES = ("warm", "cold")
EPS = 1e-5
MIB = 1 << 20
LARGE_BYTES = 256 * MIB

OURS = ("widerow", "widerow-plain")
COPIES = ("copy", "copy-plain")
PEERS = ("torch", "torch-compile", "triton", "cudnn", "flashinfer", "liger", "quack")
FLOORS = ("floor-tensor", "floor-f16", "floor-memory")


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    rows: int
    cols: int
    # The input starts one element past an aligned address; the output is aligned.
    misaligned: bool = False
    contenders: tuple[str, ...] = field(default=OURS + COPIES + PEERS, compare=False)
    # Headline cases get wider searches for the peers, more finalists and more rounds.
    thorough: bool = field(default=False, compare=False)

    @property
    def input_bytes(self) -> int:
        return self.rows * self.cols * DTYPE_BYTES[self.dtype]

    @property
    def label(self) -> str:
        """The `op` column of the CSV, which has no column for alignment."""
        return f"{self.op}-misaligned" if self.misaligned else self.op

    def __str__(self) -> str:
        return f"{self.label}-{self.dtype}-{self.rows}x{self.cols}"


# The headline case of the `operations` suite.
SAMPLING = Case("softmax", "f32", 16, 128256, thorough=True)


def aligned_neighbour(cols: int) -> int:
    """The nearest multiple of 4096, which an awkward width is compared with."""
    return round(cols / 4096) * 4096
