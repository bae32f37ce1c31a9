"""Copies that also change the type or the values of elements, in the same pass."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum
from operator import index
from typing import Any, SupportsIndex

import numpy as np

from armcl._arrays import source
from armcl._arrays.operand import Operand, name_of
from armcl._functions.blocks import Blocks, Held, byte_for, checked_block, code_of, held_in, with_constants
from armcl._functions.operation import operation
from armcl._jobs.constants import given
from armcl._jobs.results import Request
from armcl._lowbit.formats import SCALE_RANGES, Finding
from armcl._plan.axes import Axes, as_axes
from armcl._plan.op import CONSTANT_NAMES, NARROW, POWER, SIZES, Scalar, Step, checked_rule
from armcl._process.loading import importing

_Axes = Iterable[SupportsIndex]
_CAST, _AFFINE = Step.CAST, Step.AFFINE


@operation
def convert(
    x: Any,
    dtype: Any,
    *,
    axes: _Axes | None = None,
    flip: _Axes | SupportsIndex = (),
    mean: Any = None,
    scale: Any = None,
    channel_axis: SupportsIndex | None = None,
    out: Any = None,
) -> Any:
    """`(np.flip(x, flip).transpose(axes) - mean) * scale` as `dtype`, in one pass over memory.

    `flip` names axes of `x`. `mean` and `scale` are each a number, or one for every position along
    `channel_axis`, which is an axis of the result. Without `axes`, their order stays. `x` and `out` are
    as for `permute`.

    Arithmetic is float32, or float64 if `x` or `dtype` is. Without `mean` and `scale` there is none.
    Results round to nearest even; integer ones then saturate, and NaN gives 0. A float type that has no
    infinity, such as float8_e4m3fn, saturates too.

    >>> bgr = np.array([[[10, 20, 30], [40, 50, 60]]], np.uint8)  # HWC
    >>> convert(bgr, "float32", axes=(2, 0, 1), flip=2, mean=(30, 20, 0), scale=0.5, channel_axis=0)[:, 0]
    array([[ 0., 15.],
           [ 0., 15.],
           [ 5., 20.]], dtype=float32)
    """
    if mean is None and scale is None:
        return _request(_CAST, x, dtype, axes, flip, channel_axis, None, None, out)
    mean, scale = 0 if mean is None else mean, 1 if scale is None else scale
    return _request(_AFFINE, x, dtype, axes, flip, channel_axis, mean, scale, out)


@operation
def quantize(
    x: Any,
    dtype: Any,
    scale: Any,
    zero_point: Any = 0,
    *,
    axes: _Axes | None = None,
    channel_axis: SupportsIndex | None = None,
    block: _Axes | SupportsIndex | None = None,
    packed: bool = False,
    out: Any = None,
) -> Any:
    """`round(x.transpose(axes) / scale) + zero_point`, saturated to `dtype`: ONNX's QuantizeLinear.

    `dtype` is int32, an integer of 16, 8, 4 or 2 bits, or a float of 8 or 4 bits. Ties go to even, and to an
    integer, NaN gives `zero_point`. `block` has an extent for each axis of the result, or one for the last.
    `scale`, and `zero_point` unless it is one number, then have shape `ceil(shape / block)`. `packed` gives
    uint8, with each row's first element in the lowest bits. The other arguments are as for `convert`.

    >>> quantize(np.array([0.25, 0.75, -9, 999], np.float32), "uint8", 0.5, 3)
    array([  3,   5,   0, 255], dtype=uint8)
    >>> quantize(np.array([1, 2, 30, 40], np.float32), "int4", [1, 10], block=2, packed=True).tobytes().hex()
    '2143'
    """
    if block is None and packed is False:
        return _request(Step.QUANTIZE, x, dtype, axes, (), channel_axis, scale, zero_point, out)
    src, recipe, channel, result = _encoding(x, dtype, axes, channel_axis, block, packed, out)
    return with_constants(src, recipe, Step.QUANTIZE, result, channel, out, scale, zero_point)


@operation
def dequantize(
    x: Any,
    scale: Any,
    zero_point: Any = 0,
    *,
    dtype: Any = "float32",
    axes: _Axes | None = None,
    channel_axis: SupportsIndex | None = None,
    block: _Axes | SupportsIndex | None = None,
    packed: Any = None,
    out: Any = None,
) -> Any:
    """`(x.transpose(axes) - zero_point) * scale` as a float `dtype`: ONNX's DequantizeLinear.

    `x` has one of the types that `quantize` gives. `packed` names the type whose elements lie in the bytes
    along the last axis of `x`. Spare bits come back as elements, unless `out` is shorter. The other arguments
    are as for `quantize`.

    >>> dequantize(np.array([3, 5, 0], np.uint8), 0.5, 3)
    array([ 0. ,  1. , -1.5], dtype=float32)
    >>> dequantize(np.array([0x21, 0x43], np.uint8), [1, 10], block=2, packed="int4")
    array([ 1.,  2., 30., 40.], dtype=float32)
    """
    is_packed = packed is not None and packed is not False
    if block is None and not is_packed:
        return _request(Step.DEQUANTIZE, x, dtype, axes, (), channel_axis, zero_point, scale, out)
    src, channel = source(x), _channel(channel_axis)
    axes, name, length = axes_of(src, axes), src.dtype_name(), None
    if is_packed:
        if _is_bool(packed):
            raise TypeError(f"packed is {packed!r}, but must name the type in x's bytes: {', '.join(NARROW)}")
        if name not in ("uint8", "int8", "float4_e2m1fn_x2"):
            raise TypeError(
                f"x has dtype {name}, but packed elements lie in bytes; pass a view of it as uint8"
            )
        name, shape, rank = dtype_name(packed).removesuffix("_x2"), getattr(out, "shape", ()), len(axes)
        length = next((int(n) for n, axis in zip(shape, axes, strict=False) if axis in (-1, rank - 1)), None)
    elif name not in SIZES:
        checked_rule(Step.DEQUANTIZE, name, dtype_name(dtype))
    recipe = Blocks(
        False, code_of(name, is_packed), axes, checked_block(block, channel, len(axes)), length=length
    )
    return with_constants(src, recipe, Step.DEQUANTIZE, dtype_name(dtype), channel, out, zero_point, scale)


@operation
def quantize_dynamic(
    x: Any,
    dtype: Any,
    *,
    axes: _Axes | None = None,
    channel_axis: SupportsIndex | None = None,
    block: _Axes | SupportsIndex | None = None,
    symmetric: bool = True,
    scale_dtype: Any = "float32",
    packed: bool = False,
) -> Any:
    """`(q, scale, zero_point)`: find constants for the tensor, each channel or each block, and `quantize`.

    If `symmetric`, a scale is the largest magnitude over the largest value of `dtype`, and zero points are 0.
    Otherwise this is ONNX's DynamicQuantizeLinear. `scale_dtype="float8_e8m0fnu"` is OCP MX. A scale is
    rounded to its type first, so `q` is what `quantize` gives with these constants. Outside MX, a block of
    zeros gets scale 1. One with a NaN or an infinity gets NaN.

    >>> q, scale, zero_point = quantize_dynamic(np.array([1, -254, 0, 0], np.float32), "int8", block=2)
    >>> q.tolist(), scale.tolist(), zero_point.tolist()
    ([0, -127, 0, 0], [2.0, 1.0], [0, 0])
    """
    src, recipe, channel, result = _encoding(x, dtype, axes, channel_axis, block, packed, None)
    code, scale = Scalar(recipe.code.name), dtype_name(scale_dtype)
    checked_rule(Step.QUANTIZE, src.dtype_name(), code.name)
    if code.size > 2:
        raise TypeError(
            f"float32 cannot find a scale that fills {code.name}; choose a dtype of at most 16 bits"
        )
    if scale not in SCALE_RANGES:
        raise TypeError(f"scale_dtype is {scale}, but must be one of {', '.join(SCALE_RANGES)}")
    if not _flag("symmetric", symmetric) and (code.floating or scale == POWER):
        raise ValueError(
            f"{code.name if code.floating else 'OCP MX'} has no zero point; leave symmetric unset"
        )
    finding = Finding.of(code, bool(symmetric), scale, byte_for(code.name) if packed else result)
    change = Step.QUANTIZE, src.dtype_name(), result, (), channel, (), ()
    return src, replace(recipe, finding=finding), None, "C", change, None, None


def _encoding(
    x: Any, dtype: Any, axes: Any, channel: Any, block: Any, packed: Any, out: Any
) -> tuple[Operand, Blocks, int | None, str]:
    """The last is the result's dtype."""
    src, name, channel, packed = source(x), dtype_name(dtype), _channel(channel), _flag("packed", packed)
    result, name = ("uint8", name) if packed else held_in(name, src, out)
    axes = axes_of(src, axes)
    return (
        src,
        Blocks(True, code_of(name, packed), axes, checked_block(block, channel, len(axes))),
        channel,
        result,
    )


def _request(
    step: Step, x: Any, dtype: Any, axes: Any, flip: Any, channel: Any, a: Any, b: Any, out: Any
) -> Request:
    src = source(x)
    axes = axes_of(src, axes)
    flip = () if flip is None or (type(flip) is tuple and not flip) else _flipped(flip)
    if channel is not None and type(channel) is not int:
        channel = _channel(channel)
    a_shape: tuple[int, ...] = ()
    b_shape = a_shape
    if step is not _CAST:
        names = CONSTANT_NAMES[step]
        (a, a_shape), (b, b_shape) = given(names[0], a, src), given(names[1], b, src)
    name = dtype if type(dtype) is str and dtype in SIZES else dtype_name(dtype)
    if name in NARROW:
        name, scalar = held_in(name, src, out)
        axes = axes if name == scalar else Held(axes, scalar)
    return src, axes, out, "C", (step, src.dtype_name(), name, flip, channel, a_shape, b_shape), a, b


def axes_of(src: Operand, axes: Any) -> Axes:
    return tuple(range(len(src.layout[0]))) if axes is None else as_axes(axes)


def _channel(axis: Any) -> int | None:
    if _is_bool(axis) or not (axis is None or hasattr(axis, "__index__")):
        raise TypeError(f"channel_axis must be an integer, the number of an axis of the result, not {axis!r}")
    return None if axis is None else index(axis)


def _flag(name: str, value: Any) -> bool:
    if value not in (False, True, None):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _flipped(flip: Any) -> Axes:
    """Python would take `flip=False` for axis 0, and turn an image upside down."""
    if type(flip) is int:
        return (flip,)
    listed = tuple(flip) if isinstance(flip, Iterator) else flip
    if any(map(_is_bool, listed if isinstance(listed, (tuple, list)) else (listed,))):
        raise TypeError(
            f"flip is {listed!r}, but it takes the numbers of axes of x, such as 2 to turn HWC's BGR "
            "into RGB, or () for none"
        )
    return as_axes(listed, "flip")


def _is_bool(value: Any) -> bool:
    """In Python or in any array library."""
    return type(value) is bool or (hasattr(value, "dtype") and name_of(value.dtype) == "bool")


def dtype_name(dtype: Any) -> str:
    """From a name, or a dtype of any library."""
    if isinstance(dtype, str) and dtype.lower() in SIZES:
        return dtype.lower()
    if type(dtype).__module__ == "torch":
        return name_of(dtype)
    if isinstance(dtype, Enum):
        with importing:
            from armcl._acl.core.datatypes import DataType, storage_name

        if isinstance(dtype, DataType):
            return storage_name(dtype)
    elif dtype is not None:  # NumPy would take that for float64.
        try:
            return name_of(np.dtype(dtype))
        except TypeError:
            pass
    raise TypeError(f"dtype must be one of {', '.join(SIZES)}, by name or as a dtype, not {dtype!r}")
