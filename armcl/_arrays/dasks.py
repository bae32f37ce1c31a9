"""Dask arrays. They have no memory to point at, so what is done to one is put off to each of its chunks."""

from collections.abc import Callable
from functools import partial
from operator import getitem
from typing import Any, NoReturn

import numpy as np
from dask.array import asarray, map_blocks
from dask.array.utils import meta_from_array
from dask.base import tokenize

from armcl import _arrays
from armcl._arrays.ndarrays import is_masked
from armcl._arrays.operand import Operand
from armcl._plan.axes import Axes


class DaskOperand(Operand):
    """It has no address and no strides, and an extent that Dask does not know yet is NaN."""

    on_host = False
    lazy = True

    def __init__(self, array: Any) -> None:
        meta = meta_from_array(array)  # An empty chunk, so that what a task would refuse is refused now.
        if is_masked(meta):
            raise TypeError(
                f"x is a masked Dask array of shape {array.shape}, and its mask would be left behind; "
                "pass dask.array.ma.getdata(x) and dask.array.ma.getmaskarray(x) in turn"
            )
        self._chunk = _arrays.source(meta)
        self.array, self.dtype = array, array.dtype
        self.layout = array.shape, (), array.dtype.itemsize

    def place(self) -> str:
        return "Dask"

    def reordered(self, axes: Axes, flipped: Axes = ()) -> Any:
        """Each chunk as a transposed view. Along `flipped`, of the result, the chunks change places."""
        array = self.array
        for axis in [axes[axis] for axis in flipped]:
            array = _chunks_reversed(array, axis)
        return array.transpose(axes)

    def mapped(self, view: Any, label: str, dtype: Any, task: Callable[..., Any], *arguments: Any) -> Any:
        """`task(*arguments, chunk)` for each chunk of a `reordered` view. Dask makes one task of both."""
        meta, _ = self._chunk.allocate((0,) * view.ndim, "C", dtype)
        name = f"{label}-{tokenize(view.name, arguments)}"
        return view.map_blocks(partial(task, *arguments), name=name, dtype=dtype, meta=meta)

    def mapped_with(
        self,
        view: Any,
        label: str,
        task: Callable[..., Any],
        arguments: Any,
        others: list[Any],
        outputs: list[Any],
    ) -> list[Any]:
        """`task(*arguments, chunk, *others' chunks)`. It has a result for each dtype and chunks in
        `outputs`.
        """
        kinds = [
            {
                "dtype": dtype,
                "chunks": tuple(chunks),
                "meta": self._chunk.allocate((0,) * view.ndim, "C", dtype)[0],
            }
            for dtype, chunks in outputs
        ]
        name = f"{label}-{tokenize(view.name, repr(arguments), others)}"
        whole = map_blocks(partial(task, *arguments), view, *others, name=name, **kinds[0])
        return (
            [whole.map_blocks(getitem, i, **kind) for i, kind in enumerate(kinds)] if kinds[1:] else [whole]
        )

    @staticmethod
    def chunked(values: Any, chunks: list[tuple[int, ...]]) -> Any:
        """Values in as many as `chunks` add up to, or one value, with as many axes."""
        values = asarray(values if hasattr(values, "dask") else np.array(values))
        if values.size == 1:
            return values.reshape((1,) * len(chunks))
        return values.reshape(tuple(map(sum, chunks))).rechunk(tuple(chunks))


def _chunks_reversed(array: Any, axis: int) -> Any:
    before = (slice(None),) * axis
    if hasattr(array, "blocks"):
        return array.blocks[(*before, slice(None, None, -1))]
    # Under `array.query-planning` there are no blocks, but a slice also reverses each chunk, as a view.
    backwards = (*before, slice(None, None, -1))
    return array[backwards].map_blocks(getitem, backwards, dtype=array.dtype, meta=meta_from_array(array))


source = DaskOperand


def destination(out: Any, src: Operand) -> NoReturn:
    raise TypeError(
        f"out is a Dask array of shape {out.shape}, which has no memory to write to; leave out unset"
    )
