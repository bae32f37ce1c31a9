"""The functions on a Dask array: what is checked at once, and the task that each chunk becomes.

A task takes the same path as any other call, so it is checked against the chunk that it really gets. It
keeps to its own thread, since Dask already runs one task on each core that it was given.
"""

import math
from itertools import accumulate
from typing import Any

from armcl._arrays import source
from armcl._cpu.runtime import threads
from armcl._functions.move import move, move_converted
from armcl._plan.axes import Axes, permutation
from armcl._plan.conversion import Given, Step, prepare

_DOUBLE = 8  # Bytes in each value of a `Given`.


def move_lazily(src: Any, axes: Axes | None, order: str) -> Any:
    view = src.reordered(permutation(axes, src.layout[0]))
    return src.mapped(view, "armcl-permute", src.dtype, move_chunk, order)


def convert_lazily(
    src: Any,
    step: Step,
    dtype: str,
    axes: Axes,
    flip: Axes,
    channel: int | None,
    constants: tuple[Given, ...],
) -> Any:
    shape = src.layout[0]
    axes = permutation(axes, shape)
    if channel is not None and -len(axes) <= channel < len(axes) and any(map(_per_channel, constants)):
        _check_known(shape, axes[channel])
    conversion, _ = prepare(step, src.dtype_name(), dtype, shape, axes, flip, channel, constants)
    flipped, channel = conversion.flipped, conversion.channel_axis
    view = src.reordered(axes, flipped)
    edges = () if channel is None else tuple(accumulate(map(int, view.chunks[channel]), initial=0))
    arguments = step, dtype, flipped, channel, edges, constants
    return src.mapped(view, "armcl-convert", src.dtype_named(dtype), convert_chunk, *arguments)


def move_chunk(order: str, chunk: Any) -> Any:
    src = source(chunk)
    with threads.alone():
        return move(src, tuple(range(len(src.layout[0]))), None, order)


def convert_chunk(
    step: Step,
    dtype: str,
    flip: Axes,
    channel: int | None,
    edges: tuple[int, ...],
    constants: tuple[Given, ...],
    chunk: Any,
    block_id: tuple[int, ...] = (),
) -> Any:
    """`edges` says where the chunks begin and end along `channel`, and Dask says which one this is."""
    if channel is not None:
        start, stop = edges[block_id[channel] :][:2]
        constants = tuple([_part(each, start, stop) if _per_channel(each) else each for each in constants])
    src = source(chunk)
    shape = src.layout[0]
    same = tuple(range(len(shape)))
    prepared = prepare(step, src.dtype_name(), dtype, shape, same, flip, channel, constants)
    with threads.alone():
        return move_converted(src, same, None, *prepared)


def _per_channel(constant: Given) -> bool:
    return len(constant.doubles) != _DOUBLE


def _part(constant: Given, start: int, stop: int) -> Given:
    return Given(constant.name, (stop - start,), constant.doubles[_DOUBLE * start : _DOUBLE * stop])


def _check_known(shape: tuple[float, ...], axis: int) -> None:
    if math.isnan(shape[axis]):
        raise ValueError(
            f"x, of shape {shape}, has chunks of unknown size along axis {axis}, where the constants for "
            "each channel run; call x.compute_chunk_sizes() first"
        )
