"""Dask arrays. They have no memory to point at, so what is done to one is put off to each of its chunks."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem
from typing import Any, NamedTuple, NoReturn

import numpy as np
from dask.array import Array, arange, asarray, blockwise, map_blocks
from dask.array.utils import meta_from_array
from dask.base import tokenize

from armcl._arrays.ndarrays import is_masked
from armcl._arrays.operand import Operand
from armcl._plan.axes import Axes
from armcl._plan.layout import Layout

Chunks = list[tuple[int, ...]]  # For each axis, the extent of each chunk.


class DaskOperand(Operand):
    """Its address is 0, it has no strides, and an extent that Dask does not know yet is NaN."""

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
        self.array, self.dtype, self.address = array, array.dtype, 0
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

    def mapped_by_rows(
        self,
        operands: "list[DaskOperand]",
        are_cut: list[bool],
        counts: tuple[int, ...],
        task: Callable[..., object],
        arguments: tuple[object, ...],
        dtype_name: str,
        chunks: Chunks,
    ) -> Array:
        """`task(*arguments, i, *arrays)` makes chunk `i` of a result that is cut along its first axis alone.

        It gets `counts[i]` rows of each operand that is cut, and the whole of any other.
        """
        numbers = arange(len(chunks[0]), chunks=1)
        names = [f"result {axis}" for axis in range(len(chunks))]
        pairs = [numbers, names[:1]]
        for i, (operand, is_cut) in enumerate(zip(operands, are_cut, strict=True)):
            rank, inner = len(operand.shape), [f"{i} {axis}" for axis in range(len(operand.shape))]
            array = operand.array.rechunk((counts if is_cut else -1, *[-1] * (rank - 1)))
            pairs += [array, [names[0], *inner[1:]] if is_cut else inner]
        dtype = self.dtype_named(dtype_name)
        return blockwise(
            partial(_numbered, task, arguments),
            names,
            *pairs,
            name=f"armcl-frames-{tokenize([one.array.name for one in operands], pickle.dumps(arguments))}",
            dtype=dtype,
            meta=self._chunk.like(Layout.dense((0,) * len(chunks), dtype.itemsize), "C", dtype).array,  # type: ignore[attr-defined]
            new_axes={name: own[0] for name, own in zip(names[1:], chunks[1:], strict=True)},
            adjust_chunks={names[0]: chunks[0]},
            align_arrays=False,
            concatenate=True,
        )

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


def _numbered(
    task: Callable[..., object], arguments: tuple[object, ...], number: Sequence[int], *chunks: object
) -> object:
    return task(*arguments, int(number[0]), *chunks)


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
