"""What happens to each element on its way, on every device. A plain copy is the empty `Op`."""

from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from armcl._plan.axes import Axes
from armcl._plan.extents import Shape, surely


class Minifloat(NamedTuple):
    """A float of at most 8 bits: a sign, an exponent whose field 0 is subnormal, and a `fraction` of bits."""

    fraction: int
    bias: int
    top: int  # The code of the largest finite value.
    nan: int  # What NaN becomes. If that is the sign bit alone, there is no negative zero, or no NaN.

    @property
    def largest(self) -> float:
        exponent, fraction = divmod(self.top, 1 << self.fraction)
        return (1 + fraction / (1 << self.fraction)) * 2.0 ** (exponent - self.bias)


MINIFLOATS = {
    "float8_e4m3fn": Minifloat(3, 7, 0x7E, 0x7F),
    "float8_e5m2": Minifloat(2, 15, 0x7B, 0x7E),
    "float8_e4m3fnuz": Minifloat(3, 8, 0x7F, 0x80),
    "float8_e5m2fnuz": Minifloat(2, 16, 0x7F, 0x80),
    "float4_e2m1fn": Minifloat(1, 1, 0x7, 0x8),
}
POWER = "float8_e8m0fnu"  # 2 ** (byte - 127), and NaN for 255.
# The bits of the types that lie in the low bits of a byte. ml_dtypes clears the others.
NARROW = {"float4_e2m1fn": 4, "int4": 4, "uint4": 4, "int2": 2, "uint2": 2}
WIDENED = {"int4": "int4 in int8", "int2": "int2 in int8"}  # The same, with the sign in the other bits.
# Types of four bits whose values are a table: bitsandbytes' two. No array has them as its dtype.
NF4, BITSANDBYTES_FP4 = "nf4", "bitsandbytes' fp4"
_NF4_BELOW = -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635
_NF4_NEAR = -0.18477343022823334, -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725
_NF4_ABOVE = (
    0.24611230194568634,
    0.33791524171829224,
    0.44070982933044434,
    0.5626170039176941,
    0.7229568362236023,
    1,
)
CODEBOOKS = {
    NF4: _NF4_BELOW + _NF4_NEAR + _NF4_ABOVE,
    BITSANDBYTES_FP4: tuple(
        [sign * size / 12 for sign in (1, -1) for size in (0, 0.0625, 8, 12, 4, 6, 2, 3)]
    ),
}
NF4_BOUNDS = tuple([float(np.float32((low + high) / 2)) for low, high in pairwise(CODEBOOKS[NF4])])
_BITS = {
    **NARROW,
    **dict.fromkeys(CODEBOOKS, 4),
    **{wide: NARROW[name] for name, wide in WIDENED.items()},
    "bool": 1,
}

OF_ML_DTYPES = {"bfloat16": 2, **dict.fromkeys([*MINIFLOATS, POWER, *NARROW], 1)}
SIZES = {
    "bool": 1,
    **{f"{sign}int{8 * size}": size for size in (1, 2, 4, 8) for sign in ("", "u")},
    **{f"float{8 * size}": size for size in (2, 4, 8)},
    **OF_ML_DTYPES,
}
_QUANTIZED = tuple(dict.fromkeys(["int8", "uint8", "int16", "uint16", "int32", *MINIFLOATS, *NARROW, NF4]))
_FLOATS = "float16", "bfloat16", "float32", "float64"


class Scalar(NamedTuple):
    """An element type of `SIZES`, `WIDENED` or `CODEBOOKS`, in this machine's byte order or `swapped`."""

    name: str
    swapped: bool = False

    @property
    def size(self) -> int:
        return SIZES.get(self.name, 1)

    @property
    def bits(self) -> int:
        return _BITS.get(self.name) or 8 * self.size

    @property
    def floating(self) -> bool:
        return "float" in self.name or self.name in CODEBOOKS

    @property
    def signed(self) -> bool:
        return self.name.startswith("int")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        bits = self.bits
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.signed else (0, (1 << bits) - 1)


# By the names that `Operand.dtype_name` gives.
SCALARS = {
    **{str(np.dtype(name).newbyteorder()): Scalar(name, True) for name in SIZES if name not in OF_ML_DTYPES},
    **{name: Scalar(name) for name in [*SIZES, *WIDENED.values(), *CODEBOOKS]},
}


class Step(IntEnum):
    """What lies between reading an element and storing it, with constants `a` and `b`.

    A store rounds once, to nearest even. One to an integer then saturates, and takes NaN as 0.
    """

    CAST = 0  # x
    AFFINE = 1  # (x - a) * b
    QUANTIZE = 2  # round(x / a) + b, with NaN rounded to 0. To a float, x / a + b, saturated.
    TRUNCATE = 3  # x, rounded towards zero: from a float to an integer
    WRAP = 4  # The low bits of x: from an integer to an integer
    DEQUANTIZE = 5  # As it is asked for and checked. Its `Rule` is AFFINE.
    MULTIPLY_ADD = 6  # x * b + a
    WEIGH = 7  # As it is asked for: to one of GGUF's types, with a weight `a` for each column.


CONSTANT_NAMES = {
    Step.AFFINE: ("mean", "scale"),
    Step.QUANTIZE: ("scale", "zero_point"),
    Step.DEQUANTIZE: ("zero_point", "scale"),
    Step.MULTIPLY_ADD: ("bias", "scale"),
    Step.WEIGH: ("importance", "nothing"),
}


class Rule(NamedTuple):
    src: Scalar
    dst: Scalar
    step: Step

    def __str__(self) -> str:
        src, dst = ("swapped " * side.swapped + side.name for side in (self.src, self.dst))
        return f"{self.step.name.lower()} {src} to {dst}"

    @property
    def work(self) -> Scalar:
        """The type of the arithmetic."""
        return SCALARS["float64" if "float64" in (self.src.name, self.dst.name) else "float32"]

    @property
    def pair_size(self) -> int:
        """The bytes of one `a` and one `b`, or 0 if it has no constants."""
        return 2 * self.work.size * (self.step in (Step.AFFINE, Step.QUANTIZE))

    @property
    def constant_types(self) -> tuple[str, str]:
        """Those of `a` and `b`. A zero point of 32 bits is an integer, since float32 would round it."""
        work = self.work.name
        whole = self.step is Step.QUANTIZE and self.dst.size > 2
        return work, work.replace("float", "int") if whole else work


class Op(NamedTuple):
    """All of a conversion but the values of its constants, so that new ones need no new plan."""

    rule: Rule | None = None  # None if the bits stay as they are.
    flipped: Axes = ()  # Axes of the result.
    channel_axis: int | None = None  # Of the result. None if there is one `a` and one `b`.


COPY = Op()


class Change(NamedTuple):
    """A conversion as it was asked for, unchecked."""

    step: Step
    src: str  # The names of the two arrays' dtypes.
    dst: str
    flip: Axes = ()
    channel_axis: int | None = None
    a_shape: Shape = ()
    b_shape: Shape = ()
    element: str | None = None  # The `Scalar` that each element of the result holds, if that is not `dst`.


def op_of(change: Change, shape: Shape, axes: Axes) -> Op:
    """Check a conversion of an array of `shape`. `axes` is known to be a permutation."""
    step, flip, channel_axis = change.step, change.flip, change.channel_axis
    rule = checked_rule(step, change.src, change.element or change.dst)
    flipped = flip and tuple(sorted({axes.index(checked_axis("flip", axis, shape)) for axis in flip}))
    if len(flipped) < len(flip):
        raise ValueError(f"flip {flip} repeats an axis of shape {shape}; name each at most once")
    result = tuple([shape[axis] for axis in axes])
    if channel_axis is not None:
        channel_axis = checked_axis("channel_axis", channel_axis, result)
    names, shapes = CONSTANT_NAMES.get(step, ()), (change.a_shape, change.b_shape)
    varies = [_varies(name, have, result, channel_axis) for name, have in zip(names, shapes, strict=False)]
    return Op(rule, flipped, channel_axis if any(varies) else None)


@lru_cache(maxsize=256)
def checked_rule(step: Step, src_name: str, dst_name: str) -> Rule | None:
    src, dst = checked_scalar(src_name, "x"), checked_scalar(dst_name, "the result")
    if step is Step.QUANTIZE and (dst.name not in (*_QUANTIZED, *WIDENED.values()) or src.name == "bool"):
        raise TypeError(
            f"cannot quantize {src.name} to {dst.name}; numbers are quantized to {', '.join(_QUANTIZED)}"
        )
    if step is Step.DEQUANTIZE and not (src.name in (*_QUANTIZED, *CODEBOOKS) and dst.name in _FLOATS):
        raise TypeError(
            f"cannot dequantize {src.name} to {dst.name}; "
            f"{', '.join(_QUANTIZED)} are dequantized to {', '.join(_FLOATS)}"
        )
    if step is Step.CAST and src == dst:
        return None
    return Rule(src, dst, Step.AFFINE if step is Step.DEQUANTIZE else step)


def checked_scalar(name: str, whose: str) -> Scalar:
    if name not in SCALARS:
        raise TypeError(f"{whose} has dtype {name}; conversions are between {', '.join(SIZES)}")
    return SCALARS[name]


def checked_axis(name: str, axis: int, shape: Shape) -> int:
    if not -len(shape) <= axis < len(shape):
        whose = "x" if name == "flip" else "the result"
        raise ValueError(f"{name} names axis {axis}, but {whose}, of shape {shape}, has {len(shape)} axes")
    return axis % len(shape)


def _varies(name: str, have: Shape, shape: Shape, axis: int | None) -> bool:
    """Check the shape of a constant against that of the result. Has it a value for each channel?"""
    counts = [extent for extent in have if extent != 1]
    if not counts:
        return False
    if len(counts) > 1:
        raise ValueError(f"{name} has shape {have}; pass one number, or one for each channel")
    if axis is None:
        raise ValueError(
            f"{name} has {counts[0]} values, but channel_axis is unset; "
            f"set it to the axis of the result, of shape {shape}, along which they run"
        )
    if surely(counts[0] != shape[axis]):
        raise ValueError(
            f"{name} has {counts[0]} values, but channel_axis {axis} of the result, of shape {shape}, "
            f"has extent {shape[axis]}; channel_axis counts the axes after they are reordered"
        )
    if counts[0] and 1 < len(have) <= len(shape):
        broadcast = len(shape) - len(have) + [bool(extent != 1) for extent in have].index(True)
        if broadcast != axis and surely(shape[broadcast] == counts[0]):
            raise ValueError(
                f"{name}, of shape {have}, would broadcast along axis {broadcast} of the result, "
                f"of shape {shape}, but channel_axis is {axis}; flatten it if channel_axis is right"
            )
    return True
