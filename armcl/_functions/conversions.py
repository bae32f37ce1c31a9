"""Copies that also change the type or the values of elements, in the same pass."""

from collections.abc import Iterable, Iterator
from enum import Enum
from operator import index
from typing import Any, SupportsIndex

import numpy as np

from armcl._arrays import source
from armcl._arrays.operand import name_of
from armcl._functions.operation import operation
from armcl._jobs.constants import given
from armcl._jobs.results import Request
from armcl._plan.axes import Axes, as_axes
from armcl._plan.op import CONSTANT_NAMES, SIZES, Step

__all__ = ["convert", "dequantize", "quantize"]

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
    Results round to nearest even; integer ones then saturate, and NaN gives 0.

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
    out: Any = None,
) -> Any:
    """`round(x.transpose(axes) / scale) + zero_point`, saturated to int32 or an 8- or 16-bit `dtype`.

    This is ONNX's QuantizeLinear. Ties go to even, and NaN gives `zero_point`. The other arguments are
    as for `convert`.

    >>> quantize(np.array([0.25, 0.75, -9, 999], np.float32), "uint8", 0.5, 3)
    array([  3,   5,   0, 255], dtype=uint8)
    """
    return _request(Step.QUANTIZE, x, dtype, axes, (), channel_axis, scale, zero_point, out)


@operation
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

    >>> dequantize(np.array([3, 5, 0], np.uint8), 0.5, 3)
    array([ 0. ,  1. , -1.5], dtype=float32)
    """
    return _request(Step.DEQUANTIZE, x, dtype, axes, (), channel_axis, zero_point, scale, out)


def _request(
    step: Step, x: Any, dtype: Any, axes: Any, flip: Any, channel: Any, a: Any, b: Any, out: Any
) -> Request:
    src = source(x)
    axes = tuple(range(len(src.layout[0]))) if axes is None else as_axes(axes)
    flip = () if flip is None or (type(flip) is tuple and not flip) else _flipped(flip)
    if channel is not None and type(channel) is not int:
        if _is_bool(channel) or not hasattr(channel, "__index__"):
            raise TypeError(
                f"channel_axis must be an integer, the number of an axis of the result, not {channel!r}"
            )
        channel = index(channel)
    a_shape: tuple[int, ...] = ()
    b_shape = a_shape
    if step is not _CAST:
        names = CONSTANT_NAMES[step]
        (a, a_shape), (b, b_shape) = given(names[0], a, src), given(names[1], b, src)
    name = dtype if type(dtype) is str and dtype in SIZES else dtype_name(dtype)
    return src, axes, out, "C", (step, src.dtype_name(), name, flip, channel, a_shape, b_shape), a, b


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
        from armcl._acl.core.datatypes import DataType, storage_name

        if isinstance(dtype, DataType):
            return storage_name(dtype)
    elif dtype is not None:  # NumPy would take that for float64.
        try:
            return name_of(np.dtype(dtype))
        except TypeError:
            pass
    raise TypeError(f"dtype must be one of {', '.join(SIZES)}, by name or as a dtype, not {dtype!r}")
