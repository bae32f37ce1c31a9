"""What happens to each element on its way, on every device. A plain copy is the empty `Op`."""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from armcl._plan.axes import Axes

Shape = tuple[int, ...]

SIZES = {
    "bool": 1,
    **{f"{sign}int{8 * size}": size for size in (1, 2, 4, 8) for sign in ("", "u")},
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
}
_QUANTIZED = ("int8", "uint8", "int16", "uint16", "int32")
_FLOATS = tuple(name for name in SIZES if "float" in name)


class Scalar(NamedTuple):
    """An element type: one of `SIZES`, in this machine's byte order or `swapped`."""

    name: str
    swapped: bool = False

    @property
    def size(self) -> int:
        return SIZES[self.name]

    @property
    def floating(self) -> bool:
        return self.name in _FLOATS

    @property
    def signed(self) -> bool:
        return self.name.startswith("int")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        bits = 1 if self.name == "bool" else 8 * self.size
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.signed else (0, (1 << bits) - 1)


# By the names that `Operand.dtype_name` gives.
_SCALARS = {
    **{str(np.dtype(name).newbyteorder()): Scalar(name, True) for name in SIZES if name != "bfloat16"},
    **{name: Scalar(name) for name in SIZES},
}


class Step(IntEnum):
    """What lies between reading an element and storing it, with constants `a` and `b`.

    A store rounds once, to nearest even. One to an integer then saturates, and takes NaN as 0.
    """

    CAST = 0  # x
    AFFINE = 1  # (x - a) * b
    QUANTIZE = 2  # round(x / a) + b, with NaN rounded to 0: to one of the quantized types
    # Only NECast takes these, so GPUs lack them.
    TRUNCATE = 3  # x, rounded towards zero: from a float to an integer
    WRAP = 4  # The low bits of x: from an integer to an integer
    DEQUANTIZE = 5  # As it is asked for and checked. Its `Rule` is AFFINE.


CONSTANT_NAMES = {
    Step.AFFINE: ("mean", "scale"),
    Step.QUANTIZE: ("scale", "zero_point"),
    Step.DEQUANTIZE: ("zero_point", "scale"),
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
        return _SCALARS["float64" if "float64" in (self.src.name, self.dst.name) else "float32"]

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

# A conversion as it was asked for, unchecked: the step, the names of both dtypes, `flip`, `channel_axis`,
# and the shapes of `a` and `b`. A plain tuple, since every call builds one.
Change = tuple[Step, str, str, Axes, int | None, Shape, Shape]


class Constant(NamedTuple):
    """`a` or `b`, where it lies: one value for each channel, `step` bytes apart, or one for all."""

    address: int
    step: int
    owner: Any  # A host buffer that holds just these values, or an operand on a device.

    def from_last(self, channels: int) -> "Constant":
        return Constant(self.address + (channels - 1) * self.step, -self.step, self.owner)


def op_of(change: Change, shape: Shape, axes: Axes) -> Op:
    """Check a conversion of an array of `shape`. `axes` is known to be a permutation."""
    step, src, dst, flip, channel_axis, *shapes = change
    rule = _rule(step, src, dst)
    flipped = flip and tuple(sorted({axes.index(_axis("flip", axis, shape)) for axis in flip}))
    if len(flipped) < len(flip):
        raise ValueError(f"flip {flip} repeats an axis of shape {shape}; name each at most once")
    result = tuple([shape[axis] for axis in axes])
    if channel_axis is not None:
        channel_axis = _axis("channel_axis", channel_axis, result)
    names = CONSTANT_NAMES.get(step, ())
    varies = [_varies(name, have, result, channel_axis) for name, have in zip(names, shapes, strict=False)]
    return Op(rule, flipped, channel_axis if any(varies) else None)


@lru_cache(maxsize=256)
def _rule(step: Step, src_name: str, dst_name: str) -> Rule | None:
    src, dst = _scalar(src_name, "x"), _scalar(dst_name, "the result")
    if step is Step.QUANTIZE and (dst.name not in _QUANTIZED or src.name == "bool"):
        raise TypeError(
            f"cannot quantize {src.name} to {dst.name}; numbers are quantized to {', '.join(_QUANTIZED)}"
        )
    if step is Step.DEQUANTIZE and not (src.name in _QUANTIZED and dst.floating):
        raise TypeError(
            f"cannot dequantize {src.name} to {dst.name}; "
            f"{', '.join(_QUANTIZED)} are dequantized to {', '.join(_FLOATS)}"
        )
    if step is Step.CAST and src == dst:
        return None
    return Rule(src, dst, Step.AFFINE if step is Step.DEQUANTIZE else step)


def _scalar(name: str, whose: str) -> Scalar:
    if name not in _SCALARS:
        raise TypeError(f"{whose} has dtype {name}; conversions are between {', '.join(SIZES)}")
    return _SCALARS[name]


def _axis(name: str, axis: int, shape: Shape) -> int:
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
    if counts[0] != shape[axis]:
        raise ValueError(
            f"{name} has {counts[0]} values, but channel_axis {axis} of the result, of shape {shape}, "
            f"has extent {shape[axis]}; channel_axis counts the axes after they are reordered"
        )
    if counts[0] and 1 < len(have) <= len(shape):
        broadcast = len(shape) - len(have) + have.index(counts[0])
        if broadcast != axis and shape[broadcast] == counts[0]:
            raise ValueError(
                f"{name}, of shape {have}, would broadcast along axis {broadcast} of the result, "
                f"of shape {shape}, but channel_axis is {axis}; flatten it if channel_axis is right"
            )
    return True
