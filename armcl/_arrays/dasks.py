"""Dask arrays. They have no memory to point at, so what is done to one is put off to each of its chunks."""

from collections.abc import Callable
from functools import partial
from operator import getitem
from typing import Any, NamedTuple, NoReturn

import numpy as np
from dask.array import Array, asarray, map_blocks
from dask.array.utils import meta_from_array
from dask.base import tokenize

from armcl._arrays.ndarrays import is_masked
from armcl._arrays.operand import Operand
from armcl._plan.axes import Axes
from armcl._plan.layout import Layout

Chunks = list[tuple[int, ...]]  # For each axis, the extent of each chunk.


class DaskOperand(Operand):
    """It has no address and no strides, and an extent that Dask does not know yet is NaN."""

    on_host = False
    lazy = True

    def __init__(self, array: Array, source: Callable[[object], Operand]) -> None:
        """`source` is the adapter of its chunks."""
        meta = meta_from_array(array)  # An empty chunk, so that what a task would refuse is refused now.
        if is_masked(meta):
            raise TypeError(
                f"x is a masked Dask array of shape {array.shape}, and its mask would be left behind; "
                "pass dask.array.ma.getdata(x) and dask.array.ma.getmaskarray(x) in turn"
            )
        self._chunk = source(meta)
        self.array, self.dtype = array, array.dtype
        self.layout = array.shape, (), array.dtype.itemsize

    def place(self) -> str:
        return "Dask"

    def reordered(self, axes: Axes, flipped: Axes = ()) -> Array:
        """Each chunk as a transposed view. Along `flipped`, of the result, the chunks change places."""
        array = self.array
        for axis in [axes[axis] for axis in flipped]:
            array = _chunks_reversed(array, axis)
        return array.transpose(axes)

    def mapped(
        self, view: Array, label: str, dtype: object, task: Callable[..., object], *arguments: object
    ) -> Array:
        """`task(*arguments, chunk)` for each chunk of a `reordered` view. Dask makes one task of both."""
        name = f"armcl-{label}-{tokenize(view.name, arguments)}"
        return view.map_blocks(
            partial(task, *arguments), name=name, dtype=dtype, meta=self._meta(view, dtype)
        )

    def mapped_with(
        self,
        view: Array,
        label: str,
        task: Callable[..., object],
        arguments: tuple[object, ...],
        others: list[object],
        outputs: list[tuple[str, Chunks]],
    ) -> list[Array]:
        """`task(*arguments, chunk, *others' chunks)`, with a result for each of `outputs`."""
        kinds = []
        for dtype_name, chunks in outputs:
            dtype = self.dtype_named(dtype_name)
            kinds.append({"dtype": dtype, "chunks": tuple(chunks), "meta": self._meta(view, dtype)})
        name = f"armcl-{label}-{tokenize(view.name, repr(arguments), others)}"
        whole = map_blocks(partial(task, *arguments), view, *others, name=name, **kinds[0])
        if len(kinds) == 1:
            return [whole]
        return [whole.map_blocks(getitem, i, **kind) for i, kind in enumerate(kinds)]

    @staticmethod
    def chunked(values: object, chunks: Chunks) -> Array:
        """Values in as many as `chunks` add up to, or one value, with as many axes."""
        array = asarray(values if hasattr(values, "dask") else np.array(values))
        if array.size == 1:
            return array.reshape((1,) * len(chunks))
        return array.reshape(tuple(map(sum, chunks))).rechunk(tuple(chunks))

    def _meta(self, view: Array, dtype: Any) -> object:
        """An empty chunk of a result."""
        return self._chunk.like(Layout.dense((0,) * view.ndim, dtype.itemsize), "C", dtype).array


def _chunks_reversed(array: Array, axis: int) -> Array:
    before = (slice(None),) * axis
    if hasattr(array, "blocks"):
        return array.blocks[(*before, slice(None, None, -1))]
    # Under `array.query-planning` there are no blocks, but a slice also reverses each chunk, as a view.
    backwards = (*before, slice(None, None, -1))
    return array[backwards].map_blocks(getitem, backwards, dtype=array.dtype, meta=meta_from_array(array))


class DaskAdapter(NamedTuple):
    chunk_source: Callable[[object], Operand]

    def source(self, x: Array) -> DaskOperand:
        return DaskOperand(x, self.chunk_source)

    def destination(self, out: Array, src: Operand) -> NoReturn:
        raise TypeError(
            f"out is a Dask array of shape {out.shape}, which has no memory to write to; leave out unset"
        )
