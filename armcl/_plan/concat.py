"""Reduce a concatenation or a pad to the fewest axes.

Both are one kind of work: inputs side by side along one axis of the result, each padded to the room that it
has. A stack has inputs of extent 1 along that axis, and a pad has one input.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout
from armcl._plan.records import Record

Integers = NDArray[np.int64]
MODES = "constant", "edge", "reflect", "symmetric", "wrap"  # Of `numpy.pad`.
CONSTANT, EDGE, REFLECT, SYMMETRIC, WRAP = range(len(MODES))
WIDEST = 256  # Bytes. A longer run stays an axis, so that a row of pixels is never taken for an element.
LEAST_RANK = 3  # The CPU's kernels walk three axes at a time.


class Padding(NamedTuple):
    """How inputs are padded: `before` them along each axis, and after them to the end of their room.

    `fills` has the bytes of an element for each side of each axis, or none. In a corner the later axis wins.
    """

    before: tuple[int, ...]
    mode: int = CONSTANT
    fills: tuple[bytes, ...] = ()


class ResultAxis(Record):
    extent: int
    stride: int
    before: int  # Elements of padding.
    fill: int  # The number of the fill before the input. That after it is the next.


class InputEntry(Record):
    """An input, in the table that kernels read. An `InputAxis` for each axis follows it."""

    start: int  # Its room along the joined axis.
    stop: int
    skipped: int  # Whether another copy moves its own elements, so that only its padding is written.


class InputAxis(Record):
    extent: int
    stride: int


class ConcatPlan(NamedTuple):
    axes: list[ResultAxis]  # By falling stride.
    joined: int  # The axis along which inputs lie side by side.
    itemsize: int
    mode: int
    fills: tuple[bytes, ...]
    edges: Integers  # Along the joined axis, input `i` has the room from `edges[i]` to `edges[i + 1]`.
    extents: Integers  # For each input and axis.
    strides: Integers

    @property
    def nbytes(self) -> int:
        return self.itemsize * prod([axis.extent for axis in self.axes])

    @property
    def is_padded(self) -> bool:
        return any(map(self.is_padded_along, range(len(self.axes))))

    def is_padded_along(self, axis: int) -> bool:
        room = np.diff(self.edges) if axis == self.joined else self.axes[axis].extent
        return bool((self.extents[:, axis] != room).any())

    @property
    def input_bytes(self) -> int:
        """From one input to the next in `input_table`."""
        return InputEntry.nbytes + len(self.axes) * InputAxis.nbytes

    def input_table(self, skipped: NDArray[np.bool_]) -> bytes:
        count = len(self.extents)
        table = np.empty((count, self.input_bytes), np.uint8)
        entries = np.ndarray(count, InputEntry.dtype, table, 0, (self.input_bytes,))
        entries["start"], entries["stop"], entries["skipped"] = self.edges[:-1], self.edges[1:], skipped
        strides = self.input_bytes, InputAxis.nbytes
        axes = np.ndarray(self.extents.shape, InputAxis.dtype, table, InputEntry.nbytes, strides)
        axes["extent"], axes["stride"] = self.extents, self.strides
        return table.tobytes()


class _Merged(NamedTuple):
    """An axis of the result, with each input's extent and stride along it."""

    result: ResultAxis
    extents: Integers
    strides: Integers
    is_joined: bool
    is_filled: bool  # Whether every input covers all of it.


def plan_concat(
    extents: Integers, strides: Integers, dst: Layout, joined: int, padding: Padding
) -> ConcatPlan:
    """For inputs of these extents and strides, on a result that is not empty."""
    count, itemsize, fills = len(extents), dst.itemsize, padding.fills
    edges = np.zeros(count + 1, np.int64)
    edges[1:] = extents[:, joined].cumsum() if count > 1 else dst.shape[joined]
    # Kernels visit each element of the result once, and map its index into an input's extents.
    check_bounds("the inputs of a join", (0, dst.shape[joined]), (0, int(edges[-1])))
    if padding.mode != CONSTANT:
        check_bounds("an input that is repeated", (0, 1), (0, int(extents.min())))

    axes: list[_Merged] = []  # Innermost first.
    is_filled = (extents == dst.shape).all(0).tolist()
    for i in sorted(range(len(dst.shape)), key=lambda i: abs(dst.strides[i])):
        if is_filled[i] and dst.shape[i] == 1:
            continue
        result = ResultAxis(extent=dst.shape[i], stride=dst.strides[i], before=padding.before[i], fill=2 * i)
        axis = _Merged(result, extents[:, i], strides[:, i], i == joined and count > 1, is_filled[i])
        if axes and _continues(axis, axes[-1], padding.mode):
            inner = axes.pop()
            axis = _merged(axis, inner)
            if i == joined:
                edges = edges * inner.result.extent
        axes.append(axis)

    if len(axes) > 1 and _is_one_element(axes[0], itemsize):  # As the channels of a pixel are.
        channels = axes.pop(0).result.extent
        itemsize, fills = itemsize * channels, tuple([fill * channels for fill in fills])
    while len(axes) < LEAST_RANK:
        unit = ResultAxis(extent=1, stride=0, before=0, fill=0)
        axes.append(_Merged(unit, np.ones(count, np.int64), np.zeros(count, np.int64), False, True))

    axes.reverse()
    joined = next((i for i, axis in enumerate(axes) if axis.is_joined), -1)
    if joined < 0:  # One input has the whole result, and any others are empty.
        joined, owner = 0, int(np.diff(edges).argmax())
        edges = (np.arange(count + 1) > owner) * axes[0].result.extent
    return ConcatPlan(
        axes=[axis.result for axis in axes],
        joined=joined,
        itemsize=itemsize,
        mode=padding.mode,
        fills=fills,
        edges=edges,
        extents=_columns([axis.extents for axis in axes]),
        strides=_columns([axis.strides for axis in axes]),
    )


def _continues(outer: _Merged, inner: _Merged, mode: int) -> bool:
    """Whether two neighbours can be one axis, in the result and in every input."""
    if inner.is_joined or not inner.is_filled or not (outer.is_filled or mode == CONSTANT):
        return False
    length = inner.result.extent
    if outer.result.stride != length * inner.result.stride:
        return False
    return bool(((outer.strides == length * inner.strides) | (outer.extents < 2)).all())


def _merged(outer: _Merged, inner: _Merged) -> _Merged:
    length = inner.result.extent
    result = ResultAxis(
        extent=length * outer.result.extent,
        stride=inner.result.stride,
        before=length * outer.result.before,
        fill=outer.result.fill,
    )
    return _Merged(result, length * outer.extents, inner.strides, outer.is_joined, outer.is_filled)


def _is_one_element(axis: _Merged, itemsize: int) -> bool:
    """Whether the innermost axis is short, whole and dense everywhere."""
    if axis.is_joined or axis.result.stride != itemsize or itemsize * axis.result.extent > WIDEST:
        return False
    return axis.is_filled and bool((axis.strides == itemsize).all())


def _columns(columns: Sequence[Integers]) -> Integers:
    return np.array(columns).T
