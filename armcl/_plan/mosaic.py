"""Reduce a join or a pad to the fewest axes: pieces side by side along one axis, each padded to its room."""

from typing import Any, NamedTuple

import numpy as np

from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout

Array = np.ndarray[Any, np.dtype[np.int64]]
MODES = "constant", "edge", "reflect", "symmetric", "wrap"
CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP = range(5)
WIDEST = 256  # Bytes. A longer run stays an axis, so that a row of pixels is never taken for an element.


class Border(NamedTuple):
    """How pieces are padded: `before` them along each axis, and after them to the end of their room.

    `fills` has the bytes of an element for each side of each axis, or none. In a corner the later axis wins.
    """

    before: tuple[int, ...]
    mode: int = CONSTANT
    fills: tuple[bytes, ...] = ()


class Axis(NamedTuple):
    extent: int
    stride: int
    before: int
    fill: int  # The number of the fill before it. That after it is the next.


class Mosaic(NamedTuple):
    """`axes` are the result's, by falling stride. Along `axes[join]`, pieces lie between `edges`."""

    axes: list[Axis]
    join: int
    size: int
    mode: int
    fills: tuple[bytes, ...]
    edges: Array
    extents: Array  # For each piece and axis.
    strides: Array

    @property
    def nbytes(self) -> int:
        total = self.size
        for axis in self.axes:
            total *= axis.extent
        return total

    @property
    def is_padded(self) -> bool:
        return any(map(self.padded, range(len(self.axes))))

    def pieces(self, skipped: Any) -> Array:
        """For each, as kernels read it: its two edges, whether it is left out, its extents and its
        strides.
        """
        return np.column_stack([self.edges[:-1], self.edges[1:], skipped, self.extents, self.strides])

    def padded(self, axis: int) -> bool:
        room = np.diff(self.edges) if axis == self.join else self.axes[axis].extent
        return bool((self.extents[:, axis] != room).any())


def plan_mosaic(extents: Array, strides: Array, dst: Layout, join: int, border: Border) -> Mosaic:
    """Pieces of these extents and strides on a result that is not empty. It has three axes or more."""
    (shape, steps, size), (before, mode, fills) = dst, border
    room, edges = np.array(shape), np.zeros(len(extents) + 1, np.int64)
    np.cumsum(extents[:, join] if len(extents) > 1 else room[join : join + 1], out=edges[1:])
    # Kernels map every index into a piece's extents, and visit each of the result once. That is all they
    # need.
    check_bounds("the pieces of a join", (0, shape[join]), (0, int(edges[-1])))
    if mode != CONSTANT:
        check_bounds("a piece that is repeated", (0, 1), (0, int(extents.min())))
    plain = (extents == room).all(0).tolist()
    kept: list[Axis] = []
    columns: list[tuple[Array, Array]] = []
    at, inner_is_plain = -1, False  # Where the join is among them, innermost first.
    for i in sorted(range(len(shape)), key=lambda i: abs(steps[i])):
        axis, own, apart = Axis(shape[i], steps[i], before[i], 2 * i), extents[:, i], strides[:, i]
        if plain[i] and axis.extent == 1:
            continue
        if (
            kept
            and inner_is_plain
            and (plain[i] or mode == CONSTANT)
            and axis.stride == kept[-1].extent * kept[-1].stride
        ):
            n, inner = kept[-1].extent, columns[-1][1]
            if ((apart == n * inner) | (own < 2)).all():
                axis, own, apart = (
                    Axis(n * axis.extent, kept.pop().stride, n * axis.before, 2 * i),
                    n * own,
                    columns.pop()[1],
                )
                edges = edges * n if i == join else edges
        at = len(kept) if i == join and len(extents) > 1 else at
        kept.append(axis)
        columns.append((own, apart))
        inner_is_plain = plain[i] and at != len(kept) - 1
    count = kept[0].extent if len(kept) > 1 and at != 0 and kept[0].stride == size else 0
    if 0 < size * count <= WIDEST and (columns[0][0] == count).all() and (columns[0][1] == size).all():
        # The channels of a pixel are one element.
        size, fills, at = size * count, tuple([fill * count for fill in fills]), at - 1
        del kept[0], columns[0]
    ones = np.ones(len(extents), np.int64)
    while len(kept) < 3:
        kept.append(Axis(1, 0, 0, 0))
        columns.append((ones, 0 * ones))
    if at < 0:  # One piece has the whole result, and any others are empty.
        at, owner = len(kept) - 1, int(np.diff(edges).argmax())
        edges = (np.arange(len(edges)) > owner) * kept[-1].extent
    own, apart = (np.stack(side[::-1], 1) for side in zip(*columns, strict=True))
    return Mosaic(kept[::-1], len(kept) - 1 - at, size, mode, fills, edges, own, apart)
