"""Copies that change the shape: by a pattern, by joining arrays, or by padding one."""

from operator import index
from typing import Any, SupportsIndex

import numpy as np

from armcl._arrays import source
from armcl._arrays.fills import element
from armcl._arrays.inputs import Inputs
from armcl._functions.conversions import dtype_name
from armcl._functions.operation import operation
from armcl._jobs.joining import Join, Pad
from armcl._jobs.rearranging import Rearrange
from armcl._plan.mosaic import CONSTANT, MODES
from armcl._plan.op import Step


@operation
def rearrange(x: Any, pattern: str, /, *, dtype: Any = None, out: Any = None, **sizes: SupportsIndex) -> Any:
    """einops' `rearrange` and `repeat`, always in one pass, and cast to `dtype` as `convert` does.

    A list of arrays counts as the first axis. The result is `out` or a new dense array, never a view. It
    needs the extra `einops`, which reads the pattern.

    >>> images = np.zeros((2, 3, 224, 224), np.uint8)
    >>> rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=16, q=16, dtype="float32").shape
    (2, 196, 768)
    """
    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be a string such as 'h w c -> c h w', not {pattern!r}")
    if pattern.count("->") != 1:
        raise ValueError(f"pattern {pattern!r} needs one '->', between the axes of x and those of the result")
    src, named = Rearrange.source(x), tuple([(name, _integer(name, size)) for name, size in sizes.items()])
    for name, size in named:
        if size < 0:
            raise ValueError(f"{name} is {size}, but is the length of an axis")
    change = None if dtype is None else (Step.CAST, src.dtype_name(), dtype_name(dtype), (), None, (), ())
    return src, Rearrange(pattern, named, isinstance(src, Inputs)), out, "C", change, None, None


@operation
def stack(arrays: Any, axis: SupportsIndex = 0, *, fill: Any = None, out: Any = None) -> Any:
    """`numpy.stack` of arrays of one dtype. With a `fill`, smaller arrays are padded at the end of each axis.

    The result is of the first array's library and device.

    >>> stack([np.array([1, 2, 3]), np.array([4])], fill=-1)
    array([[ 1,  2,  3],
           [ 4, -1, -1]])
    """
    src = Inputs(arrays)
    recipe = Join(_integer("axis", axis), True, None if fill is None else element("fill", fill, src))
    return src, recipe, out, "C", None, None, None


@operation
def concatenate(arrays: Any, axis: SupportsIndex | None = 0, *, out: Any = None) -> Any:
    """`numpy.concatenate` of arrays of one dtype. The result is of the first array's library and device.

    >>> concatenate([np.zeros((4, 5, 3)), np.ones((4, 5, 1))], -1).shape
    (4, 5, 4)
    """
    return Inputs(arrays), Join(None if axis is None else _integer("axis", axis)), out, "C", None, None, None


@operation
def pad(x: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0, out: Any = None) -> Any:
    """`numpy.pad`, in mode "constant", "edge", "reflect", "symmetric" or "wrap".

    `pad_width` and `constant_values` are each one value, a pair for before and after, or a pair for each
    axis. `pad_width` may also be a dict by axis.

    >>> pad(np.array([1, 2, 3]), (1, 4), "reflect")
    array([2, 1, 2, 3, 2, 1, 2, 3])
    """
    if not isinstance(mode, str) or mode.lower() not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
    src, number = source(x), MODES.index(mode.lower())
    shape = src.layout[0]
    flat = [
        _integer("each of pad_width", width)
        for width in _sides("pad_width", _by_axis(pad_width, shape), shape)
    ]
    if min(flat, default=0) < 0:
        axis = flat.index(min(flat)) // 2
        raise ValueError(f"pad_width is {min(flat)} along axis {axis}; to crop, pass a slice of x")
    values = _sides("constant_values", constant_values, shape)
    if number != CONSTANT and any(values):
        raise ValueError(f"constant_values is {constant_values!r}, but mode {mode!r} does not use it")
    known = {id(value): value for value in values if number == CONSTANT}
    encoded = {key: element("constant_values", value, src) for key, value in known.items()}
    fills = tuple([encoded[id(value)] for value in values if number == CONSTANT])
    return src, Pad(tuple(zip(flat[::2], flat[1::2], strict=True)), number, fills), out, "C", None, None, None


def _integer(name: str, value: Any) -> int:
    if type(value) is not int and (
        isinstance(value, (bool, np.bool_)) or not hasattr(value, "__index__") or getattr(value, "ndim", None)
    ):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return index(value)


def _by_axis(widths: Any, shape: tuple[int, ...]) -> Any:
    if not isinstance(widths, dict):
        return widths
    pairs = [[0, 0]] * len(shape)
    for axis, pair in widths.items():
        if not -len(shape) <= _integer("a key of pad_width", axis) < len(shape):
            raise ValueError(f"pad_width names axis {axis}, but x has shape {shape}")
        pairs[axis] = _sides("pad_width", pair, (0,))
    return pairs


def _sides(name: str, given: Any, shape: tuple[int, ...]) -> list[Any]:
    """A value for before and after each axis in turn."""
    if getattr(given, "ndim", 0):
        given = given.tolist()
    if not isinstance(given, (list, tuple)):
        return [given] * (2 * len(shape))
    table = np.empty((len(shape), 2), object)
    try:
        table[...] = np.array(given, object)
    except ValueError:
        raise ValueError(
            f"{name} is {given!r}, but for x of shape {shape} must be one value, (before, after), or "
            f"{len(shape)} such pairs"
        ) from None
    return table.ravel().tolist()
