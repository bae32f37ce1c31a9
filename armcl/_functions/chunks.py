"""The functions on a Dask array: what is checked at once, and the task that each chunk becomes.

A task takes the same path as any other call, so it is checked against the chunk that it really gets. It
keeps to its own thread, since Dask already runs one task on each core that it was given.
"""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from armcl._arrays import source
from armcl._cpu.runtime import threads
from armcl._jobs.constants import Values, given, located
from armcl._jobs.results import deliver
from armcl._jobs.work import Recipe
from armcl._plan.axes import Axes, permutation
from armcl._plan.op import Change, Step, op_of


def lazily(
    src: Any, axes: Axes | Recipe | None, out: None, order: str, change: Change | None, a: Values, b: Values
) -> Any:
    """`deliver`, for a Dask array."""
    if isinstance(axes, Recipe):
        return axes.lazily(src, change, a, b)
    shape = src.layout[0]
    axes = permutation(axes, shape)
    if not change:
        return src.mapped(src.reordered(axes), "armcl-permute", src.dtype, move_chunk, order)
    step, _, dtype, _, channel, a_shape, b_shape = change
    if channel is not None and -len(axes) <= channel < len(axes) and math.prod(a_shape + b_shape) != 1:
        _check_known(shape, axes[channel])
    rule, flipped, channel = op_of(change, shape, axes)
    constants = []
    for side, values in enumerate((a, b) if rule and a is not None else ()):
        located(step, rule, side, values)  # type: ignore[arg-type]  # Refuses now what a task would.
        constants.append(np.array(values, ndmin=1))
    view = src.reordered(axes, flipped)
    edges = () if channel is None else tuple(accumulate(map(int, view.chunks[channel]), initial=0))
    arguments = step, dtype, flipped, channel, edges, constants
    return src.mapped(view, "armcl-convert", src.dtype_named(dtype), convert_chunk, *arguments)


def move_chunk(order: str, chunk: Any) -> Any:
    src = source(chunk)
    with threads.alone():
        return deliver(src, tuple(range(len(src.layout[0]))), None, order, None, None, None)


def convert_chunk(
    step: Step,
    dtype: str,
    flip: Axes,
    channel: int | None,
    edges: tuple[int, ...],
    constants: list[np.ndarray[Any, Any]],
    chunk: Any,
    block_id: tuple[int, ...] = (),
) -> Any:
    """`edges` says where the chunks begin and end along `channel`, and Dask says which one this is."""
    if channel is not None:
        start, stop = edges[block_id[channel] :][:2]
        constants = [values if len(values) == 1 else values[start:stop] for values in constants]
    src = source(chunk)
    (a, a_shape), (b, b_shape) = [given("", values, src) for values in constants] or [(None, ())] * 2
    change = step, src.dtype_name(), dtype, flip, channel, a_shape, b_shape
    with threads.alone():
        return deliver(src, tuple(range(len(src.layout[0]))), None, "C", change, a, b)


def _check_known(shape: tuple[float, ...], axis: int) -> None:
    if math.isnan(shape[axis]):
        raise ValueError(
            f"x, of shape {shape}, has chunks of unknown size along axis {axis}, where the constants for "
            "each channel run; call x.compute_chunk_sizes() first"
        )
