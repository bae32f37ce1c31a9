"""Copies that join arrays, or pad one."""

from math import prod
from typing import TYPE_CHECKING, SupportsIndex, cast

import numpy as np

from armcl._arrays.adapters import source
from armcl._arrays.fills import element
from armcl._arrays.standins import StandIn
from armcl._arrays.tracing import loaded
from armcl._arrays.unknown import check_readable
from armcl._functions.arguments import choice, integer
from armcl._functions.copies import copy
from armcl._functions.operation import formerly_in, operation
from armcl._jobs.definitions import Arguments, Takes
from armcl._jobs.joining import Join, Pad
from armcl._jobs.request import Request
from armcl._plan.concat import CONSTANT, MODES
from armcl._plan.extents import Shape, surely

if TYPE_CHECKING:
    from torch import Tensor


def _join_back(gradient: "Tensor", request: Request) -> "list[Tensor]":
    """Views of the result's gradient, so nothing moves."""
    join, shapes = cast(Join, request.how), [one.shape for one in request.src.arrays]
    if join.axis is None:
        parts = gradient.split([prod(shape) for shape in shapes])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    if not join.new:
        return list(gradient.split([shape[join.axis] for shape in shapes], join.axis))
    parts = gradient.unbind(join.axis)
    if join.fill is None:
        return list(parts)
    return [part[tuple(map(slice, shape))] for part, shape in zip(parts, shapes, strict=True)]


def _join_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor":
    join = cast(Join, request.how)
    if join.axis is None:
        return concatenate([one.reshape(one.shape[0], prod(one.shape[1:])) for one in arrays], 1)
    axis = join.axis_in(arrays[0].dim() - 1) + 1
    return stack(arrays, axis, fill=arguments["fill"]) if join.new else concatenate(arrays, axis)


@operation(takes=Takes.LIST, gradient=_join_back, offsets=("fill",), batched=_join_batch)
def stack(arrays: object, axis: SupportsIndex = 0, *, fill: object = None, out: object = None) -> Request:
    """`numpy.stack` of arrays of one dtype. With a `fill`, smaller arrays are padded at the end of each axis.

    The result is of the first array's library and device.

    >>> import numpy as np
    >>> stack([np.array([1, 2, 3]), np.array([4])], fill=-1)
    array([[ 1,  2,  3],
           [ 4, -1, -1]])
    """
    src = Join.source(arrays)
    filled = None if fill is None else element("fill", fill, src)
    return Request(src, Join(int(integer("axis", axis)), new=True, fill=filled), out)


@operation(takes=Takes.LIST, gradient=_join_back, batched=_join_batch)
def concatenate(arrays: object, axis: SupportsIndex | None = 0, *, out: object = None) -> Request:
    """`numpy.concatenate` of arrays of one dtype. The result is of the first array's library and device.

    >>> import numpy as np
    >>> concatenate([np.zeros((4, 5, 3)), np.ones((4, 5, 1))], -1).shape
    (4, 5, 4)
    """
    return Request(Join.source(arrays), Join(None if axis is None else int(integer("axis", axis))), out)


def _pad_back(gradient: "Tensor", request: Request) -> "list[Tensor]":
    """Each border is added to what it repeats, in one copy of the gradient."""
    recipe = cast(Pad, request.how)
    if recipe.mode != CONSTANT:
        gradient = copy(gradient)
    for axis, (extent, (before, after)) in enumerate(zip(request.src.shape, recipe.widths, strict=True)):
        padded, gradient = gradient, gradient.narrow(axis, before, extent)
        if recipe.mode != CONSTANT and before + after:
            indices = loaded["torch"].arange(extent, device=padded.device)
            origins = pad(indices, (before, after), MODES[recipe.mode])
            for start, count in ((0, before), (before + extent, after)):
                border = padded.narrow(axis, start, count).clone()
                gradient.index_add_(axis, origins.narrow(0, start, count), border)
    return [gradient]


def _pad_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor | None":
    recipe, values = cast(Pad, request.how), arguments["constant_values"]
    if getattr(values, "ndim", 0) or not recipe.widths:
        return None
    if isinstance(values, (list, tuple)):
        pairs = _pairs("constant_values", values, request.src.shape)
        values = [pairs[0], *pairs]
    return pad(arrays[0], [(0, 0), *recipe.widths], MODES[recipe.mode], constant_values=values)


@operation(gradient=_pad_back, offsets=("constant_values",), batched=_pad_batch)
def pad(
    x: object, pad_width: object, mode: str = "constant", *, constant_values: object = 0, out: object = None
) -> Request:
    """`numpy.pad`, in mode "constant", "edge", "reflect", "symmetric" or "wrap".

    `pad_width` and `constant_values` are each one value, a pair for before and after, or a pair for each
    axis. `pad_width` may also be a dict by axis.

    >>> import numpy as np
    >>> pad(np.array([1, 2, 3]), (1, 4), "reflect")
    array([2, 1, 2, 3, 2, 1, 2, 3])
    """
    number, src = MODES.index(choice("mode", mode, *MODES)), source(x)
    widths = _widths(pad_width, src.shape)
    if type(constant_values) is int and not constant_values:  # The default, which needs no broadcasting.
        zeros = (
            (element("constant_values", 0, src),) * 2 * len(widths) if number == CONSTANT and widths else ()
        )
        return Request(src, Pad(widths, number, zeros), out)
    values = [value for pair in _pairs("constant_values", constant_values, src.shape) for value in pair]
    distinct = {id(value): value for value in values}
    if number != CONSTANT:
        if any(map(_is_set, distinct.values())):
            raise ValueError(f"constant_values is {constant_values!r}, but mode {mode!r} does not use it")
        return Request(src, Pad(widths, number, ()), out)
    encoded = {key: element("constant_values", value, src) for key, value in distinct.items()}
    return Request(src, Pad(widths, number, tuple([encoded[id(value)] for value in values])), out)


def _is_set(value: object) -> bool:
    return not isinstance(value, StandIn) and bool(getattr(value, "ndim", 0) or value)


def _is_plain_pair(pair: object) -> bool:
    if type(pair) is not tuple or len(pair) != 2:
        return False
    before, after = pair
    return type(before) is int and type(after) is int and before >= 0 and after >= 0


def _widths(given: object, shape: Shape) -> tuple[tuple[int, int], ...]:
    if isinstance(given, (list, tuple)) and len(given) == len(shape) and all(map(_is_plain_pair, given)):
        return tuple(given)
    if isinstance(given, dict):
        pairs: list[list[object]] = [[0, 0]] * len(shape)
        for key, pair in given.items():
            axis = integer("a key of pad_width", key)
            if not -len(shape) <= axis < len(shape):
                raise ValueError(f"pad_width names axis {axis}, but x has shape {shape}")
            (pairs[axis],) = _pairs("pad_width", pair, (0,))
    else:
        pairs = _pairs("pad_width", given, shape)
    widths = []
    for axis, pair in enumerate(pairs):
        before, after = integer("each of pad_width", pair[0]), integer("each of pad_width", pair[1])
        if surely(before < 0) or surely(after < 0):
            raise ValueError(
                f"pad_width is {min(before, after)} along axis {axis}; to crop, pass a slice of x"
            )
        widths.append((before, after))
    return tuple(widths)


def _pairs(name: str, given: object, shape: Shape) -> list[list[object]]:
    """A value for before and after each axis, broadcast as in NumPy."""
    if isinstance(given, StandIn) and given.ndim:  # Only its shape can be checked.
        given = np.zeros(given.shape, int)
    if getattr(given, "ndim", 0) and hasattr(given, "tolist") and not isinstance(given, type):
        check_readable(name, given)
        given = given.tolist()
    if not isinstance(given, (list, tuple)):
        return [[given, given]] * len(shape)
    table = np.empty((len(shape), 2), object)
    try:
        table[...] = np.array(given, object)
    except ValueError:
        raise ValueError(
            f"{name} is {given!r}, but for x of shape {shape} must be one value, (before, after), or "
            f"{len(shape)} such pairs"
        ) from None
    pairs: list[list[object]] = table.tolist()
    return pairs


__getattr__ = formerly_in(
    __name__,
    "rearrange",
)
