"""The forms of arguments that several functions take."""

from collections.abc import Iterable, Iterator
from operator import index
from typing import SupportsIndex

import numpy as np

from armcl._arrays.dtypes import dtype_name
from armcl._arrays.operand import Operand, name_of
from armcl._arrays.standins import StandIn
from armcl._plan.axes import Axes, as_axes
from armcl._plan.extents import is_symbol
from armcl._plan.op import NARROW, SIZES, WIDENED, Change, Step

AnyAxes = Iterable[SupportsIndex]


def integer(name: str, value: object, meaning: str = "") -> int:
    """A symbol stays one."""
    if type(value) is int or is_symbol(value):
        return value  # type: ignore[return-value]
    if not (is_bool(value) or getattr(value, "ndim", None)):
        try:
            return index(value)  # type: ignore[arg-type]
        except TypeError:
            pass
    raise TypeError(f"{name} must be an integer{meaning}, not {value!r}")


def flag(name: str, value: object) -> bool:
    if getattr(value, "ndim", 0) or value not in (False, True, None):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: object, *choices: str) -> str:
    """One of `choices`, in any case."""
    if type(value) is str and value in choices:
        return value
    for spelled in (value.upper(), value.lower()) if isinstance(value, str) else ():
        if spelled in choices:
            return spelled
    raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def is_bool(value: object) -> bool:
    """In Python or in any array library."""
    return type(value) is bool or (hasattr(value, "shape") and name_of(getattr(value, "dtype", "")) == "bool")


def axes_or_unchanged(axes: object, src: Operand) -> Axes:
    return tuple(range(len(src.shape))) if axes is None else as_axes(axes)


def channel_of(axis: object) -> int | None:
    if axis is None or type(axis) is int:
        return axis
    if getattr(axis, "shape", None) == (1,) and hasattr(axis, "is_cpu"):  # PyTorch takes this for an index.
        axis = axis[0]  # type: ignore[index]
    return int(integer("channel_axis", axis, ", the number of an axis of the result"))


def flipped_axes(flip: object) -> Axes:
    """Python would take `flip=False` for axis 0, and turn an image upside down."""
    if flip is None:
        return ()
    if type(flip) is int:
        return (flip,)
    listed = tuple(flip) if isinstance(flip, Iterator) else flip
    if any(map(is_bool, listed if isinstance(listed, (tuple, list)) else (listed,))):
        raise TypeError(
            f"flip is {listed!r}, but it takes the numbers of axes of x, such as 2 to turn HWC's BGR "
            "into RGB, or () for none"
        )
    return as_axes(listed, "flip")


def byte_for(name: str) -> str:
    """The dtype that holds a type of 4 or 2 bits, where a library has none of its own."""
    return "int8" if name in WIDENED else "uint8"


def stored_types(name: str, out: object, in_bytes: bool) -> tuple[str, str]:
    """The dtype of a result whose elements are of a type, and the name of their `Scalar` there.

    A new result holds a type of 4 or 2 bits `in_bytes`, or else in ml_dtypes' dtype. An `out` tells by its
    own.
    """
    if name not in NARROW:
        return name, name
    if out is not None:
        in_bytes = name_of(getattr(out, "dtype", "")) in ("int8", "uint8")
    return (byte_for(name), WIDENED.get(name, name)) if in_bytes else (name, name)


def is_numpy_like(src: Operand) -> bool:
    """Whether a new result is NumPy's or Dask's."""
    return src.lazy or isinstance(src.array, np.ndarray) or (isinstance(src, StandIn) and not src.traced)


def cast_of(step: Step, src: Operand, have: str, dtype: object, out: object) -> Change:
    """From elements of the type `have` to the caller's `dtype`, for `rearrange` and `preprocess`."""
    name = dtype if type(dtype) is str and dtype in SIZES else dtype_name(dtype)
    if name not in NARROW:
        return Change(step, have, name)
    stored, element = stored_types(name, out, src.lacks_narrow_types)
    return Change(step, have, stored, element=element)


def float_named(dtype: object) -> str:
    """The name of a dtype that weights are read to."""
    name = dtype_name(dtype)
    if name not in ("float16", "bfloat16", "float32", "float64"):
        raise TypeError(f"dtype is {name}, but must be float16, bfloat16, float32 or float64")
    return name
