"""Functions that take parts of a tensor. `a` is the input as NumPy sees it."""

from collections.abc import Sequence
from typing import Any

from armcl._acl.core.arguments import MAX_DIMS, dim, expect, integer
from armcl._acl.core.dimensions import Coordinates, TensorShape
from armcl._acl.core.views import View
from armcl._acl.core.window import Window
from armcl._acl.operators.function import Function
from armcl._acl.operators.moves import Moves


class NESlice(Function):
    """`(input, output, starts, ends)`: the box between two `Coordinates`.

    Any negative end means the end of that dimension, so -1 keeps the last element.
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any, starts: Coordinates, ends: Coordinates) -> None:
        if min(expect(starts, Coordinates, "starts"), default=0) < 0:
            raise ValueError(f"starts is {starts!r}, but none may be negative; StridedSlice takes those")
        to_the_end = sum(1 << d for d, end in enumerate(expect(ends, Coordinates, "ends")) if end < 0)
        NEStridedSlice._define(moves, input, output, starts, ends, Coordinates(), end_mask=to_the_end)


class NEStridedSlice(Function):
    """`(input, output, starts, ends, strides, begin_mask=0, end_mask=0, shrink_axis_mask=0)`: Python's
    slices.

    The three lists are `Coordinates`. Bit `d` of `begin_mask` or `end_mask` leaves that bound of dimension
    `d` open. Bit `d` of `shrink_axis_mask` takes the one index `starts[d]`, and drops the dimension.
    """

    @staticmethod
    def _define(
        moves: Moves,
        input: Any,
        output: Any,
        starts: Coordinates,
        ends: Coordinates,
        strides: Coordinates,
        begin_mask: int = 0,
        end_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> None:
        src, shrunk = moves.read(input), integer(shrink_axis_mask, "shrink_axis_mask")
        firsts = _entries(starts, "starts", integer(begin_mask, "begin_mask"))
        lasts = _entries(ends, "ends", integer(end_mask, "end_mask"))
        steps, shape, dropped = _entries(strides, "strides", 0), moves.info_of(src)._shape, 0
        if 0 in steps:
            raise ValueError(f"strides is {strides!r}, but none may be 0")
        for d in reversed(range(MAX_DIMS)):
            first, extent = firsts[d], src.shape[d]
            taken = range(extent)[first : None if shrunk >> d & 1 else lasts[d] : steps[d]]
            if not taken or (shrunk >> d & 1 and not -extent <= (first or 0) < extent):
                raise ValueError(
                    f"from {starts!r} to {ends!r} there is no element in dimension {d} of input, {shape!r}"
                )
            if shrunk >> d & 1:
                src, dropped = src.at(d, taken[0]), dropped + (d < shape._written)
            else:
                src = src.cut(d, taken.start, len(taken), taken.step)
        moves.move(src, moves.result(output, src, src.shape, gained=-dropped))


class NESplit(Function):
    """`(input, outputs, axis)`: cut along a dimension, as `numpy.split`.

    If every output has a shape, the parts have those. Otherwise they are equal.
    """

    @staticmethod
    def _define(moves: Moves, input: Any, outputs: Sequence[Any], axis: int) -> None:
        src, d, named, start = moves.read(input), dim(axis, "axis"), moves.each(outputs, "outputs"), 0
        shapes = [moves.info(*output)._shape for output in named]
        shaped = all(map(len, shapes))
        counts = [shape[d] if shaped else src.shape[d] // len(named) for shape in shapes]
        if sum(counts) != src.shape[d]:
            parts = f"the outputs' extents {counts}" if shaped else f"{len(named)} equal parts"
            raise ValueError(
                f"input has extent {src.shape[d]} in dimension {d}, which {parts} do not make up"
            )
        for (output, name), count in zip(named, counts, strict=True):
            part = src.cut(d, start, count)
            moves.move(part, moves.result(output, part, part.shape, name))
            start += count


class NEUnstack(Function):
    """`(input, output_vector, axis)`: output `k` is position `k` along a dimension, which it lacks.

    A negative axis counts back from the input's `num_dimensions()`. Spare outputs are left alone.
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output_vector: Sequence[Any], axis: int) -> None:
        src, d = moves.read(input), integer(axis, "axis")
        shape = moves.info_of(src)._shape
        if not -len(shape) <= d < MAX_DIMS:
            raise ValueError(
                f"axis is {d}, but for {shape!r} it must be from {-len(shape)} to {MAX_DIMS - 1}"
            )
        d += len(shape) * (d < 0)
        for k, (output, name) in enumerate(moves.each(output_vector, "output_vector")[: src.shape[d]]):
            part = src.at(d, k)
            moves.move(part, moves.result(output, part, part.shape, name, -(d < shape._written)))


def windowed(view: View, window: Window | None, name: str) -> View:
    """The positions of a window, or all if it is None."""
    shape = TensorShape(*view.shape)
    for d, (start, end, step) in enumerate(() if window is None else expect(window, Window, name)._ranges):
        if step != 1 or not 0 <= start <= end <= shape[d]:
            raise ValueError(f"{name} is {window!r}, but must lie within {shape!r}, in steps of 1")
        view = view.cut(d, start, end - start)
    return view


def _entries(values: Coordinates, name: str, mask: int) -> list[int | None]:
    """One for each dimension: None where it is masked or missing."""
    count = len(expect(values, Coordinates, name))
    return [None if mask >> d & 1 or d >= count else values[d] for d in range(MAX_DIMS)]
