"""A request on a Dask array: it is checked at once, and each chunk becomes a task.

A task takes the same path as any other call, so it is checked against the chunk that it really gets. It
keeps to its own thread, since Dask already runs one task on each core that it was given.
"""

import math
from itertools import accumulate
from typing import cast

import numpy as np
from numpy.typing import NDArray

from armcl._arrays.adapters import source
from armcl._arrays.dasks import DaskOperand
from armcl._cpu.runtime import threads
from armcl._jobs.block_chunks import quantize_lazily
from armcl._jobs.constants import Constants, given
from armcl._jobs.frame_chunks import preprocess_lazily
from armcl._jobs.preprocessing import Preprocess
from armcl._jobs.quantizing import Quantization
from armcl._jobs.request import Request
from armcl._jobs.results import deliver, outline_of
from armcl._jobs.work import CopyOutline, Recipe, unchanged
from armcl._plan.axes import Axes, permutation
from armcl._plan.op import Change


def lazily(request: Request) -> object:
    """`deliver`, for a Dask array."""
    src, how, change = cast(DaskOperand, request.src), request.how, request.change
    if isinstance(how, Quantization):
        return quantize_lazily(request, how)
    if isinstance(how, Preprocess):
        return preprocess_lazily(request, how)
    if isinstance(how, Recipe):
        raise TypeError(f"x is a Dask array of shape {src.shape}; {how.dask_advice}")
    if not change:
        return src.mapped(
            src.reordered(permutation(how, src.shape)), "permute", src.dtype, move_chunk, request.order
        )
    _check_channels_known(src.shape, how, change)
    outline, constants = cast(CopyOutline, outline_of(request)), request.constants
    _, flipped, channel = outline.op
    view = src.reordered(outline.axes, flipped)
    edges = () if channel is None else tuple(accumulate(map(int, view.chunks[channel]), initial=0))
    values = [np.array(one, ndmin=1) for one in (constants.a, constants.b)] if constants else []
    change = change._replace(flip=flipped, channel_axis=channel)
    return src.mapped(view, "convert", src.dtype_named(change.dst), convert_chunk, change, edges, values)


def move_chunk(order: str, chunk: object) -> object:
    src = source(chunk)
    with threads.alone():
        return deliver(Request(src, unchanged(src.shape), order=order))


def convert_chunk(
    change: Change,
    edges: tuple[int, ...],
    values: list[NDArray[np.number]],
    chunk: object,
    block_id: tuple[int, ...] = (),
) -> object:
    """`edges` says where the chunks begin and end along the channel axis, and Dask says which one this is."""
    src, constants = source(chunk), None
    change = change._replace(src=src.dtype_name())
    if change.channel_axis is not None:
        number = block_id[change.channel_axis]
        values = [one if len(one) == 1 else one[edges[number] : edges[number + 1]] for one in values]
    if values:
        (a, a_shape), (b, b_shape) = (given("a constant", one, src) for one in values)
        change, constants = change._replace(a_shape=a_shape, b_shape=b_shape), Constants(a, b)
    with threads.alone():
        return deliver(Request(src, unchanged(src.shape), None, change, constants))


def _check_channels_known(shape: tuple[float, ...], axes: Axes | None, change: Change) -> None:
    channel = change.channel_axis
    if (
        channel is None
        or not -len(shape) <= channel < len(shape)
        or math.prod(change.a_shape + change.b_shape) == 1
    ):
        return
    axis = permutation(axes, cast(tuple[int, ...], shape))[channel]
    if math.isnan(shape[axis]):
        raise ValueError(
            f"x, of shape {shape}, has chunks of unknown size along axis {axis}, where the constants for "
            "each channel run; call x.compute_chunk_sizes() first"
        )
