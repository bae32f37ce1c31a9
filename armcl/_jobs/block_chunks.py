"""A `Quantization` of a Dask array, each of whose chunks must hold whole blocks and whole bytes."""

from itertools import accumulate
from math import isnan, lcm, prod
from typing import cast

import numpy as np

from armcl._arrays.adapters import source
from armcl._arrays.dasks import Chunks, DaskOperand
from armcl._arrays.operand import Operand
from armcl._cpu.runtime import threads
from armcl._jobs.constants import Values
from armcl._jobs.quantizing import WHOLE, Quantization, QuantOutline
from armcl._jobs.request import Request
from armcl._jobs.results import deliver, outline_of
from armcl._plan.axes import Axes, inverse
from armcl._plan.extents import Shape, ceil_div, round_up
from armcl._plan.op import Change


def quantize_lazily(request: Request, recipe: Quantization) -> object:
    src, change, constants = cast(DaskOperand, request.src), cast(Change, request.change), request.constants
    shape, _, itemsize = src.layout
    if any(map(isnan, shape)):
        raise ValueError(
            f"x, of shape {shape}, has chunks of unknown size; call x.compute_chunk_sizes() first"
        )
    outline, storage = cast(QuantOutline, outline_of(request)), recipe.storage
    view = src.reordered(outline.axes)
    _check_chunks(list(view.chunks), recipe, outline, itemsize)

    values = list(view.chunks)  # The chunks of the real numbers.
    if storage.is_in_bytes and not recipe.quantizes:
        rows = _axis_of_rows(recipe, outline)
        values[rows] = tuple(
            [extent * itemsize // storage.nbytes * storage.quants for extent in values[rows]]
        )
    result = list(values)
    if storage.is_in_bytes and recipe.quantizes:
        result[-1] = tuple(map(storage.bytes_of, values[-1]))
    scales = [
        (1,) if block == WHOLE else tuple([ceil_div(extent, block) for extent in extents])
        for extents, block in zip(values, outline.block, strict=True)
    ]

    others = []
    if constants:
        others = [
            _chunked(src, constants.a, change.a_shape, scales),
            _chunked(src, constants.b, change.b_shape, scales),
        ]
    outputs = [(change.dst, result), *[(dtype, scales) for _, dtype in outline.further]]
    quants, *found = src.mapped_with(
        view, "quantize", quantize_chunk, (recipe, outline.axes, change), others, outputs
    )
    return (quants, *[one.reshape(outline.scales) for one in found]) if found else quants


def quantize_chunk(
    recipe: Quantization, axes: Axes, change: Change, chunk: object, *constants: object
) -> object:
    """`chunk` comes reordered. Dynamic scales get an axis for each of the result's."""
    src = source(cast(np.ndarray, chunk).transpose(inverse(axes)))
    change = change._replace(src=src.dtype_name())
    request = (
        recipe.request(src, change, None, *constants) if constants else Request(src, recipe, None, change)
    )
    with threads.alone():
        result = deliver(request)
    if not recipe.dynamic or recipe.block is not None:
        return result
    shape = [1] * len(axes)
    if change.channel_axis is not None:
        shape[change.channel_axis] = -1
    quants, scale, zero_point = result
    return quants, scale.reshape(shape), zero_point.reshape(shape)


def _axis_of_rows(recipe: Quantization, outline: QuantOutline) -> int:
    """That of the result along which quants are packed."""
    last = len(outline.axes) - 1
    return last if recipe.quantizes else outline.axes.index(last)


def _check_chunks(chunks: Chunks, recipe: Quantization, outline: QuantOutline, itemsize: int) -> None:
    """`chunks` are those of `x`, reordered."""
    storage, better = recipe.storage, list(chunks)
    for axis, (extents, block) in enumerate(zip(chunks, outline.block, strict=True)):
        least = block
        if block == WHOLE:  # A given scale serves any chunk, but a dynamic one must see all of its values.
            least = max(1, outline.values[axis]) if recipe.dynamic else 1
        if storage.is_in_bytes and axis == _axis_of_rows(recipe, outline):
            least = lcm(least, storage.quants)
            if not recipe.quantizes:
                least = storage.bytes_of(least) // itemsize
        if any(edge % least for edge in accumulate(extents[:-1])):
            better[axis] = (min(round_up(max(extents), least), sum(extents)),)
    if better != chunks:
        have, want = (tuple([max(one[axis]) for axis in inverse(outline.axes)]) for one in (chunks, better))
        raise ValueError(
            f"x has chunks of {have}, which cut through blocks that share a scale or a byte; "
            f"pass x.rechunk({want})"
        )


def _chunked(src: DaskOperand, values: Values, shape: Shape, chunks: Chunks) -> object:
    """One number as it is, and more with a chunk for each of those of `x`."""
    if isinstance(values, Operand):
        return src.chunked(values.array, chunks)
    return np.ravel(cast(float, values))[0].item() if prod(shape) == 1 else src.chunked(values, chunks)
