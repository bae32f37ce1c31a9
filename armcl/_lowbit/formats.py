"""How a row of quants is stored, and how dynamic quantization chooses a scale."""

import math
from typing import NamedTuple

import numpy as np

from armcl._lowbit.ggml import GgmlType
from armcl._plan.extents import ceil_div
from armcl._plan.op import MINIFLOATS, POWER, Scalar


class Storage(NamedTuple):
    """So many `quants` take so many bytes. A row ends on a whole number of those."""

    name: str  # A `Scalar`'s, or that of the GGUF type.
    quants: int
    nbytes: int
    ggml: GgmlType | None = None
    swaps_nibbles: bool = False  # Whether the halves of each byte trade places as it is read.

    @classmethod
    def of(cls, scalar: Scalar, packed: bool) -> "Storage":
        return cls(scalar.name, 8 // scalar.bits if packed else 1, scalar.size)

    @classmethod
    def of_ggml(cls, kind: GgmlType) -> "Storage":
        return cls(kind.name, kind.values, kind.block.nbytes, kind)

    @property
    def is_in_bytes(self) -> bool:
        """Whether an array of it holds the bytes of each row, rather than one quant in each element."""
        return self.quants > 1 or self.ggml is not None

    def bytes_of(self, count: int) -> int:
        return ceil_div(count, self.quants) * self.nbytes

    def __str__(self) -> str:
        if self.ggml:
            return f"GGUF's {self.name}"
        return f"{self.name} packed" if self.quants > 1 else self.name


# The least and the greatest value above 0 of each type that a chosen scale may have.
SCALE_RANGES = {
    "float32": (2.0**-149, float(np.finfo(np.float32).max)),
    "float16": (2.0**-24, 65504.0),
    "bfloat16": (2.0**-133, (2 - 2.0**-7) * 2.0**127),
    **{
        name: (2.0 ** (1 - kind.bias - kind.fraction), kind.largest)
        for name, kind in MINIFLOATS.items()
        if Scalar(name).bits == 8
    },
    POWER: (2.0**-127, 2.0**127),
}


class DynamicScaling(NamedTuple):
    """How `quantize_dynamic` chooses the constants of a block from its extremes.

    The block reaches `high` above 0 and `low` below it. If `symmetric`, `high` is its amax and `low` is 0.
    The scale is `(high + low) / levels`, held to `SCALE_RANGES` and rounded to its type. The zero point is
    `round(qmin + low / scale)`, and at most `qmin + levels`. OCP MX's scale is `2 ** (floor(log2 high) -
    emax)`. If it `is_signed`, the scale is `low / levels`, or where `high` is the greater, `-high / levels`.
    """

    symmetric: bool
    levels: (
        float  # From the quant of the least value to that of the greatest, or of 0 to that if `symmetric`.
    )
    qmin: int
    scale_dtype: str
    zero_point_dtype: str
    is_signed: bool = False

    @classmethod
    def of(
        cls, quant: Scalar, symmetric: bool, scale_dtype: str, zero_point_dtype: str, is_signed: bool
    ) -> "DynamicScaling":
        if quant.floating:
            qmin, qmax = 0, MINIFLOATS[quant.name].largest if quant.name in MINIFLOATS else 1.0
        else:
            qmin, qmax = quant.limits
        if is_signed:
            return cls(True, float(-qmin or qmax), 0, scale_dtype, zero_point_dtype, True)
        if symmetric:
            qmin = 0
        return cls(symmetric, float(qmax - qmin), qmin, scale_dtype, zero_point_dtype)

    @property
    def emax(self) -> int:
        return math.frexp(self.levels)[1] - 1

    @property
    def extremes(self) -> int:
        """How many each block has."""
        return 1 if self.symmetric and not self.is_signed else 2
