"""Copies that also change the type or the values of elements, in the same pass."""

from collections.abc import Iterable
from enum import Enum
from operator import index
from typing import Any, SupportsIndex

import numpy as np

from armcl._arrays import source
from armcl._arrays.operand import name_of
from armcl._functions.move import move_converted, name_call
from armcl._plan.axes import Axes, as_axes
from armcl._plan.conversion import SIZES, Given, Step, given, prepare

_Axes = Iterable[SupportsIndex]
_BOOLS = bool, np.bool_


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
    Results round to nearest even; integer ones then saturate, and NaN gives 0.

    >>> import numpy as np
    >>> bgr = np.array([[[10, 20, 30], [40, 50, 60]]], np.uint8)  # HWC
    >>> convert(bgr, "float32", axes=(2, 0, 1), flip=2, mean=(30, 20, 0), scale=0.5, channel_axis=0)[:, 0]
    array([[ 0., 15.],
           [ 0., 15.],
           [ 5., 20.]], dtype=float32)
    """
    try:
        if mean is None and scale is None:
            return _run(Step.CAST, x, dtype, axes, flip, channel_axis, (), out)
        constants = given("mean", 0 if mean is None else mean), given("scale", 1 if scale is None else scale)
        return _run(Step.AFFINE, x, dtype, axes, flip, channel_axis, constants, out)
    except Exception as error:
        name_call("convert", error)
        raise


def quantize(
    x: Any,
    dtype: Any,
    scale: Any,
    zero_point: Any = 0,
    *,
    axes: _Axes | None = None,
    channel_axis: SupportsIndex | None = None,
    out: Any = None,
) -> Any:
    """`round(x.transpose(axes) / scale) + zero_point`, saturated to an integer `dtype` of 8 or 16 bits.

    This is ONNX's QuantizeLinear. Ties go to even, and NaN gives `zero_point`. The other arguments are
    as for `convert`.

    >>> import numpy as np
    >>> quantize(np.array([0.25, 0.75, -9, 999], np.float32), "uint8", 0.5, 3)
    array([  3,   5,   0, 255], dtype=uint8)
    """
    try:
        constants = given("scale", scale), given("zero_point", zero_point)
        return _run(Step.QUANTIZE, x, dtype, axes, (), channel_axis, constants, out)
    except Exception as error:
        name_call("quantize", error)
        raise


def dequantize(
    x: Any,
    scale: Any,
    zero_point: Any = 0,
    *,
    dtype: Any = "float32",
    axes: _Axes | None = None,
    channel_axis: SupportsIndex | None = None,
    out: Any = None,
) -> Any:
    """`(x.transpose(axes) - zero_point) * scale` as a float `dtype`, from int32 or 8- or 16-bit integers.

    This is ONNX's DequantizeLinear. The other arguments are as for `convert`.

    >>> import numpy as np
    >>> dequantize(np.array([3, 5, 0], np.uint8), 0.5, 3)
    array([ 0. ,  1. , -1.5], dtype=float32)
    """
    try:
        constants = given("zero_point", zero_point), given("scale", scale)
        return _run(Step.AFFINE, x, dtype, axes, (), channel_axis, constants, out)
    except Exception as error:
        name_call("dequantize", error)
        raise


def _run(
    step: Step, x: Any, dtype: Any, axes: Any, flip: Any, channel: Any, constants: tuple[Given, ...], out: Any
) -> Any:
    src = source(x)
    shape = src.layout[0]
    axes = tuple(range(len(shape))) if axes is None else as_axes(axes)
    flip = () if flip is None else _flipped(flip)
    if channel is not None and (isinstance(channel, _BOOLS) or not hasattr(channel, "__index__")):
        raise TypeError(
            f"channel_axis must be an integer, the number of an axis of the result, not {channel!r}"
        )
    channel = channel if channel is None else index(channel)
    if src.lazy and out is None:
        from armcl._functions.chunks import convert_lazily

        return convert_lazily(src, step, _dtype_name(dtype), axes, flip, channel, constants)
    prepared = prepare(step, src.dtype_name(), _dtype_name(dtype), shape, axes, flip, channel, constants)
    return move_converted(src, axes, out, *prepared)


def _flipped(flip: Any) -> Axes:
    """Python would take `flip=False` for axis 0, and turn an image upside down."""
    for axis in flip if isinstance(flip, (tuple, list)) else (flip,):
        if isinstance(axis, _BOOLS):
            raise TypeError(
                f"flip is {flip!r}, but it takes the numbers of axes of x, such as 2 to turn HWC's BGR "
                "into RGB, or () for none"
            )
    return as_axes(flip, "flip")


def _dtype_name(dtype: Any) -> str:
    """From a name, or a dtype of any library."""
    if isinstance(dtype, str) and dtype.lower() in SIZES:
        return dtype.lower()
    if type(dtype).__module__ == "torch":
        return name_of(dtype)
    if isinstance(dtype, Enum):
        from armcl._acl.core.datatypes import DataType, storage_name

        if isinstance(dtype, DataType):
            return storage_name(dtype)
    elif dtype is not None:  # NumPy would take that for float64.
        try:
            return name_of(np.dtype(dtype))
        except TypeError:
            pass
    raise TypeError(f"dtype must be one of {', '.join(SIZES)}, by name or as a dtype, not {dtype!r}")
