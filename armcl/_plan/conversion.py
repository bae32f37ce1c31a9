"""What a conversion does to each element, on every device, and the checks of its constants."""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from armcl._plan.axes import Axes, permutation

SIZES = {
    "bool": 1,
    **{f"{sign}int{8 * size}": size for size in (1, 2, 4, 8) for sign in ("", "u")},
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
}
_QUANTIZED = ("int8", "uint8", "int16", "uint16")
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
    QUANTIZE = 2  # round(x / a) + b, with NaN rounded to 0: to an integer of 8 or 16 bits
    # Only NECast takes these, so GPUs lack them.
    TRUNCATE = 3  # x, rounded towards zero: from a float to an integer
    WRAP = 4  # The low bits of x: from an integer to an integer


class Rule(NamedTuple):
    src: Scalar
    dst: Scalar
    step: Step

    def __str__(self) -> str:
        src, dst = ("swapped " * side.swapped + side.name for side in (self.src, self.dst))
        return f"{self.step.name.lower()} {src} to {dst}"

    @property
    def work(self) -> Scalar:
        """The type of the arithmetic and of the constants."""
        return Scalar("float64" if "float64" in (self.src.name, self.dst.name) else "float32")

    @property
    def pair_size(self) -> int:
        """The bytes of one `a` and one `b`, or 0 if it has no constants."""
        return 2 * self.work.size * (self.step in (Step.AFFINE, Step.QUANTIZE))


class Conversion(NamedTuple):
    """All of a conversion but the values of its constants, so that new ones need no new plan."""

    rule: Rule | None  # None if the bits stay as they are.
    dtype: str  # Of the result.
    itemsize: int
    flipped: Axes = ()  # Axes of the result.
    channel_axis: int | None = None  # Of the result. None if there is one `a` and one `b`.


class Given(NamedTuple):
    """A constant as the caller passed it, hashable. `name` is the argument's."""

    name: str
    shape: tuple[int, ...]
    doubles: bytes


def given(name: str, value: Any) -> Given:
    """From a number, a sequence, or an array of any library."""
    if hasattr(value, "__dask_graph__"):  # NumPy would compute it, unasked and at every call.
        raise TypeError(f"{name} is lazy, but its values are needed now; pass {name}.compute()")
    try:
        array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
    except ValueError:  # It is ragged.
        array = np.empty(0, object)
    if array.dtype.kind not in "fiub":
        raise TypeError(
            f"{name} must be a number, or a sequence on the host with one for each channel, not {value!r}"
        )
    return Given(name, array.shape, array.astype(np.float64).tobytes())


@lru_cache(maxsize=1024)
def prepare(
    step: Step,
    src: str,
    dst: str,
    shape: tuple[int, ...],
    axes: Axes,
    flip: Axes = (),
    channel_axis: int | None = None,
    constants: tuple[Given, ...] = (),
) -> tuple[Conversion, bytes]:
    """Check a conversion of an array of `shape`. The bytes are every `a`, then every `b`, as `Rule.work`."""
    rule, axes = Rule(_scalar(src, "x"), _scalar(dst, "the result"), step), permutation(axes, shape)
    flipped = tuple(sorted({axes.index(_axis("flip", axis, shape)) for axis in flip}))
    if len(flipped) < len(flip):
        raise ValueError(f"flip {flip} repeats an axis of shape {shape}; name each at most once")
    result = tuple([shape[axis] for axis in axes])
    if channel_axis is not None:
        channel_axis = _axis("channel_axis", channel_axis, result)
    values = [_values(constant, rule.work, result, channel_axis) for constant in constants]
    by_name = {constant.name: value for constant, value in zip(constants, values, strict=True)}
    if "zero_point" in by_name:
        _check_quantization(rule, by_name["scale"], next(c for c in constants if c.name == "zero_point"))
    if all(value.size == 1 for value in values):
        channel_axis = None
    kept = None if step is Step.CAST and rule.src == rule.dst else rule
    packed = b"".join([value.tobytes() for value in np.broadcast_arrays(*values)])
    return Conversion(kept, dst, rule.dst.size, flipped, channel_axis), packed


def _scalar(name: str, whose: str) -> Scalar:
    if name not in _SCALARS:
        raise TypeError(f"{whose} has dtype {name}; conversions are between {', '.join(SIZES)}")
    return _SCALARS[name]


def _axis(name: str, axis: int, shape: tuple[int, ...]) -> int:
    if not -len(shape) <= axis < len(shape):
        whose = "x" if name == "flip" else "the result"
        raise ValueError(f"{name} names axis {axis}, but {whose}, of shape {shape}, has {len(shape)} axes")
    return axis % len(shape)


def _values(constant: Given, work: Scalar, shape: tuple[int, ...], axis: int | None) -> np.ndarray[Any, Any]:
    name, values = constant.name, np.frombuffer(constant.doubles)
    if sum(extent != 1 for extent in constant.shape) > 1:
        raise ValueError(f"{name} has shape {constant.shape}; pass one number, or one for each channel")
    if values.size != 1 and axis is None:
        raise ValueError(
            f"{name} has {values.size} values, but channel_axis is unset; "
            f"set it to the axis of the result, of shape {shape}, along which they run"
        )
    if values.size != 1 and axis is not None and values.size != shape[axis]:
        raise ValueError(
            f"{name} has {values.size} values, but channel_axis {axis} of the result, of shape {shape}, "
            f"has extent {shape[axis]}; channel_axis counts the axes after they are reordered"
        )
    if values.size > 1 and axis is not None and 1 < len(constant.shape) <= len(shape):
        broadcast = len(shape) - len(constant.shape) + constant.shape.index(values.size)
        if broadcast != axis and shape[broadcast] == values.size:
            raise ValueError(
                f"{name}, of shape {constant.shape}, would broadcast along axis {broadcast} of the result, "
                f"of shape {shape}, but channel_axis is {axis}; flatten it if channel_axis is right"
            )
    with np.errstate(over="ignore"):
        return values.astype(work.name)


def _check_quantization(rule: Rule, scales: np.ndarray[Any, Any], zero_point: Given) -> None:
    src, dst, step = rule
    if step is Step.QUANTIZE and (dst.name not in _QUANTIZED or src.name == "bool"):
        raise TypeError(
            f"cannot quantize {src.name} to {dst.name}; numbers are quantized to {', '.join(_QUANTIZED)}"
        )
    if step is Step.AFFINE and not (src.name in (*_QUANTIZED, "int32") and dst.floating):
        raise TypeError(
            f"cannot dequantize {src.name} to {dst.name}; "
            f"{', '.join(_QUANTIZED)} and int32 are dequantized to {', '.join(_FLOATS)}"
        )
    wrong = scales[~np.isfinite(scales) | (scales == 0)]
    if wrong.size:
        raise ValueError(f"scale is {wrong[0]} as {rule.work.name}; it must be finite and not 0")
    stored, zeros = dst if step is Step.QUANTIZE else src, np.frombuffer(zero_point.doubles)
    low, high = stored.limits
    wrong = zeros[zeros != np.clip(np.rint(zeros), low, high)]
    if wrong.size:
        raise ValueError(
            f"zero_point is {wrong[0]:.12g}; for {stored.name} it must be a whole number from {low} to {high}"
        )
