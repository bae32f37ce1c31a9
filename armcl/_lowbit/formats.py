"""How a row of codes is stored, and how a scale is found."""

import math
from typing import NamedTuple

import numpy as np

from armcl._plan.op import MINIFLOATS, POWER, Scalar


class Code(NamedTuple):
    """So many `elements` take so many bytes. A row ends on a whole number of those."""

    name: str  # A `Scalar`'s, or one of `GGUF`.
    elements: int
    nbytes: int

    @classmethod
    def of(cls, scalar: Scalar, packed: bool) -> "Code":
        return cls(scalar.name, 8 // scalar.bits if packed else 1, scalar.size)

    def bytes_of(self, count: int) -> int:
        return -(-count // self.elements) * self.nbytes

    def __str__(self) -> str:
        return "GGUF's " * (self.name in GGUF) + self.name + " packed" * (self.nbytes < self.elements < 32)


# By their numbers in a file.
GGUF_NUMBERS = {
    8: Code("Q8_0", 32, 34),
    2: Code("Q4_0", 32, 18),
    3: Code("Q4_1", 32, 20),
    6: Code("Q5_0", 32, 22),
    7: Code("Q5_1", 32, 24),
    39: Code("MXFP4", 32, 17),
    12: Code("Q4_K", 256, 144),
    13: Code("Q5_K", 256, 176),
    14: Code("Q6_K", 256, 210),
    0: Code("F32", 1, 4),
    1: Code("F16", 1, 2),
    30: Code("BF16", 1, 2),
}
GGUF = {code.name: code for code in GGUF_NUMBERS.values()}
GGUF_WRITTEN = [name for name, code in GGUF.items() if code.elements == 32]
GGUF_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}

# The least and the greatest value above 0 of each type that a found scale may have.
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


class Finding(NamedTuple):
    """A block reaches `high` above 0 and `low` below it; if `symmetric`, `high` is the greater and `low` is
    0.

    Its scale is `(high + low) / levels`, held to `SCALE_RANGES` and rounded to its type, and its zero point
    `round(least + low / scale)`, held to `levels` above `least`. OCP MX's scale is the power of two in
    `high`, over that in `levels`.
    """

    symmetric: bool
    levels: float
    least: int
    scale: str  # The dtypes of the two results.
    zero_point: str

    @classmethod
    def of(cls, code: Scalar, symmetric: bool, scale: str, zero_point: str) -> "Finding":
        least, most = (0, MINIFLOATS[code.name].largest) if code.floating else code.limits
        least = 0 if symmetric else least
        return cls(symmetric, float(most - least), least, scale, zero_point)

    @property
    def exponent(self) -> int:
        return math.frexp(self.levels)[1] - 1
