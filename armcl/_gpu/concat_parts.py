"""Cut a `ConcatPlan` into parts that one launch can take, each with the table that concat.cl reads.

A table has a `PartAxis` for each axis, then the fills, and then the inputs as in `ConcatPlan.input_table`.
"""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._plan.concat import REFLECT, SYMMETRIC, WRAP, ConcatPlan
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.records import Record, pack_all

# Kernels count in 32 bits unless an array reaches so many bytes. That leaves room for a period of two
# extents, and for the last work-group to overshoot.
LARGE = 1 << 29
_LOADED_BYTES = 20  # A fill is repeated, so that five words can be read from any byte of its first element.


class Divisor(Record):
    """The high half of `2 * n * factor`, shifted down, is `n // value`."""

    value: int
    factor: int
    shift: int


class PartAxis(Record):
    """A `ResultAxis`, as far as one part covers it."""

    extent: Divisor
    stride: int
    before: int
    fill: int
    period: Divisor  # With which padding repeats the input,
    lead: int  # and a multiple of that, no less than `before`.


class PartEntry(Record):
    start: int  # Its offset in the result.
    itemsize: Divisor
    mode: int
    rank: int
    joined: int  # That axis, or -1 if there is one input.
    length: Divisor  # Along the joined axis: the part's extent,
    are_even: bool  # whether all inputs have as much room,
    room: Divisor  # that of the first,
    within_joined: Divisor  # and the elements from one index to the next.
    input_count: int
    table: int  # Its offset among the tables of all parts. The offsets below are within it.
    fills: int
    fill_bytes: int  # From one fill to the next, or 0 if all are alike.
    inputs: int
    input_bytes: int  # Likewise.


class Part(NamedTuple):
    inputs: slice
    extents: list[int]
    entry: bytes  # A `PartEntry`.
    table: bytes


class Parts:
    """Their `plan` has no axis that a lane need not divide by. If it `is_large`, lanes count in 64 bits."""

    def __init__(self, plan: ConcatPlan, skipped: NDArray[np.bool_]) -> None:
        self.plan = plan = _without_unit_axes(plan)
        self._skipped, rooms = skipped, np.diff(plan.edges)
        self.are_even = bool((rooms == rooms[0]).all())
        self._are_alike = self.are_even and all(
            (table == table[0]).all() for table in (plan.extents, plan.strides, skipped)
        )
        reach = sum([axis.extent * abs(axis.stride) for axis in plan.axes])
        longest = int((plan.extents * abs(plan.strides)).sum(1).max())
        self.is_large = max(reach, longest, plan.nbytes) >= LARGE

        length = round_up(plan.itemsize + _LOADED_BYTES, 8)
        fills = plan.fills if len(set(plan.fills)) > 1 else plan.fills[:1] or [bytes(plan.itemsize)]
        self._fills = b"".join([(fill * 2 * _LOADED_BYTES)[:length] for fill in fills])
        self._fill_bytes = length if len(fills) > 1 else 0

    def inputs_within(self, nbytes: int) -> int:
        """How many inputs a table of so many bytes can describe."""
        plan = self.plan
        entries = max(0, (nbytes - len(plan.axes) * PartAxis.nbytes - len(self._fills)) // plan.input_bytes)
        return len(plan.extents) if entries and self._are_alike else entries

    def of(self, most_inputs: int) -> list[Part]:
        """Those that are not empty. They have about as many inputs each."""
        edges, count, parts, offset = self.plan.edges, len(self.plan.extents), [], 0
        each = ceil_div(count, ceil_div(count, most_inputs))
        for first in range(0, count, each):
            stop = min(first + each, count)
            if edges[first] < edges[stop]:
                parts.append(self._part(first, stop, offset))
                offset += len(parts[-1].table)
        return parts

    def divisor(self, value: int) -> Divisor:
        """For dividends that a signed count can hold. The factor has the bits of an unsigned number."""
        shift = (value - 1).bit_length()
        factor = ceil_div(1 << (63 if self.is_large else 31) + shift, value)
        return Divisor(value=value, factor=factor - (factor >> 63 << 64), shift=shift)

    def period(self, axis: int) -> int:
        """With which padding repeats the input along an axis, or 0. Only a pad does, and it has one input."""
        extent = int(self.plan.extents[0, axis])
        periods = {WRAP: extent, REFLECT: max(1, 2 * extent - 2), SYMMETRIC: 2 * extent}
        return periods.get(self.plan.mode, 0)

    def _part(self, first: int, stop: int, table_offset: int) -> Part:
        plan = self.plan
        extents, start, edges = [axis.extent for axis in plan.axes], 0, plan.edges[first : stop + 1]
        if plan.joined >= 0:
            extents[plan.joined] = int(edges[-1] - edges[0])
            start = int(edges[0]) * plan.axes[plan.joined].stride
        axes = pack_all(list(map(self._axis, range(len(extents)), extents)))
        count = 1 if self._are_alike else stop - first
        listed = slice(first, first + count)
        inputs = plan._replace(
            edges=edges[: count + 1] - edges[0], extents=plan.extents[listed], strides=plan.strides[listed]
        ).input_table(self._skipped[listed])
        entry = PartEntry(
            start=start,
            itemsize=self.divisor(plan.itemsize),
            mode=plan.mode,
            rank=len(extents),
            joined=plan.joined,
            length=self.divisor(extents[plan.joined]),
            are_even=self.are_even,
            room=self.divisor(max(1, int(edges[1] - edges[0]))),
            within_joined=self.divisor(prod(extents[plan.joined + 1 :])),
            input_count=stop - first,
            table=table_offset,
            fills=len(axes),
            fill_bytes=self._fill_bytes,
            inputs=len(axes) + len(self._fills),
            input_bytes=0 if self._are_alike else plan.input_bytes,
        )
        return Part(slice(first, stop), extents, entry.pack(), axes + self._fills + inputs)

    def _axis(self, number: int, extent: int) -> PartAxis:
        axis, period = self.plan.axes[number], self.period(number) or 1
        return PartAxis(
            extent=self.divisor(extent),
            stride=axis.stride,
            before=axis.before,
            fill=axis.fill,
            period=self.divisor(period),
            lead=round_up(axis.before, period),
        )


def _without_unit_axes(plan: ConcatPlan) -> ConcatPlan:
    """With one input, no axis counts as joined."""
    joined, last = plan.joined if len(plan.extents) > 1 else -1, len(plan.axes) - 1
    kept = [
        i
        for i, axis in enumerate(plan.axes)
        if axis.extent > 1 or i in (joined, last) or plan.is_padded_along(i)
    ]
    return plan._replace(
        axes=[plan.axes[i] for i in kept],
        joined=kept.index(joined) if joined >= 0 else -1,
        extents=plan.extents[:, kept],
        strides=plan.strides[:, kept],
    )
