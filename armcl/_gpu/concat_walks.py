"""Choose the kernel that takes a part of a join or a pad, and how its lanes share the work."""

from math import gcd, lcm, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._gpu.concat_parts import Divisor, Part, Parts
from armcl._plan.concat import CONSTANT, ConcatPlan
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.guard import check_bounds
from armcl._plan.records import Record

WIDEST_WORD = 16  # Bytes, as in a chunk.
# The next three lines were measured on an H100, over 36 joins and pads.
# Chunks are quicker than narrow words along rows of so many words. Each of a team's lanes takes a few.
NARROW_WORD, LONG_ROW, ROW_TEAM, LANE_CHUNKS = 2, 256, 32, 4
# A team of words covers so many bytes at once, in whole sectors. Each lane moves so many over all its steps.
TEAM_BYTES, SECTOR, LANE_BYTES = 1024, 32, 64
ENOUGH_STEPS = 32  # To repay a lane's divisions.

CORE_LANES = 2048  # Those that a core of an H100 holds.


class Walk(Record):
    """In order, a part's bytes are `spans`, each cut into `pieces`. A team of lanes takes each piece."""

    axis: int  # Along which lanes follow lines.
    team: Divisor
    spans: int
    span_bytes: int
    pieces: Divisor
    piece_bytes: int
    # For words, the indices along the axis that a piece covers, and those that the team covers at once.
    piece_length: int
    step: Divisor
    is_periodic: bool  # Whether each step repeats the same elements of the input.


class Chosen(NamedTuple):
    kernel: str
    lanes: int  # In all.
    walk: bytes


class Walks:
    def __init__(self, parts: Parts, skipped: NDArray[np.bool_], cores: int) -> None:
        plan = parts.plan
        self._parts, self._cores = parts, cores
        self.widest_word = _widest_word(plan)  # Whatever the arrays' addresses.
        self._row_bytes = _dense_row_bytes(plan, skipped)
        self._strides = abs(plan.strides).max(0).tolist()
        self._is_padded = list(map(plan.is_padded_along, range(len(plan.axes))))

    def choose(self, part: Part, word_bytes: int) -> Chosen:
        if word_bytes <= NARROW_WORD and self._row_bytes >= LONG_ROW * word_bytes:
            kernel, walk = "rows", self._along_rows(part)
        else:
            kernel, walk = f"words_{word_bytes}", self._in_words(part, word_bytes)
        whole = prod(part.extents) * self._parts.plan.itemsize
        check_bounds("a part of the result", (0, walk.spans * walk.span_bytes), (0, whole))
        return Chosen(kernel, walk.spans * walk.pieces.value * walk.team.value, walk.pack())

    def _along_rows(self, part: Part) -> Walk:
        plan, divisor, last = self._parts.plan, self._parts.divisor, len(part.extents) - 1
        room_bytes = self._room(part, last) * plan.itemsize
        span_bytes = room_bytes if self._parts.are_even else part.extents[last] * plan.itemsize
        lane_bytes = LANE_CHUNKS * WIDEST_WORD
        team = min(ROW_TEAM, 1 << (ceil_div(room_bytes, lane_bytes) - 1).bit_length())
        pieces = ceil_div(span_bytes, team * lane_bytes)
        return Walk(
            axis=last,
            team=divisor(team),
            spans=prod(part.extents) * plan.itemsize // span_bytes,
            span_bytes=span_bytes,
            pieces=divisor(pieces),
            piece_bytes=round_up(ceil_div(span_bytes, pieces), WIDEST_WORD),
            piece_length=0,
            step=divisor(1),
            is_periodic=False,
        )

    def _in_words(self, part: Part, word_bytes: int) -> Walk:
        itemsize, divisor, extents = self._parts.plan.itemsize, self._parts.divisor, part.extents
        index_bytes = [itemsize * prod(extents[i + 1 :]) for i in range(len(extents))]
        steps = [
            _step(extent, index_bytes[i], word_bytes, self._parts.period(i))
            for i, extent in enumerate(extents)
        ]
        is_transposed = min([stride for stride in self._strides if stride], default=0) < self._strides[-1]

        def merit(axis: int) -> tuple[int, bool, int]:
            """A good axis is long, unpadded and of short stride. For a transposed input, stride wins."""
            length = min(self._room(part, axis) // steps[axis], ENOUGH_STEPS)
            return length, is_transposed or not self._is_padded[axis], -self._strides[axis]

        axis = max(range(len(extents)), key=merit)
        extent, step = extents[axis], steps[axis]
        # Pieces are shorter where cores would otherwise be idle.
        for_each_lane = extents[0] * index_bytes[0] // (word_bytes * self._cores * CORE_LANES)
        most_steps = min(max(for_each_lane, ENOUGH_STEPS), LANE_BYTES // word_bytes)
        pieces = ceil_div(extent, step * most_steps)
        piece_length = round_up(ceil_div(extent, pieces), step)
        return Walk(
            axis=axis,
            team=divisor(step * index_bytes[axis] // word_bytes),
            spans=prod(extents[:axis]),
            span_bytes=extent * index_bytes[axis],
            pieces=divisor(pieces),
            piece_bytes=piece_length * index_bytes[axis],
            piece_length=piece_length,
            step=divisor(step),
            is_periodic=self._parts.period(axis) > 0 and step % self._parts.period(axis) == 0,
        )

    def _room(self, part: Part, axis: int) -> int:
        """That of an input along an axis, on average."""
        sharing = part.inputs.stop - part.inputs.start if axis == self._parts.plan.joined else 1
        return ceil_div(part.extents[axis], sharing)


def _step(extent: int, index_bytes: int, word_bytes: int, period: int) -> int:
    """The indices that a team covers at once: whole words, and whole periods and sectors if it can."""
    whole = lcm(index_bytes, word_bytes) // index_bytes
    for wanted in (period or 1, lcm(index_bytes, SECTOR) // index_bytes):
        if lcm(whole, wanted) * ENOUGH_STEPS <= extent:
            whole = lcm(whole, wanted)
    return min(extent, round_up(ceil_div(TEAM_BYTES, index_bytes), whole))


def _dense_row_bytes(plan: ConcatPlan, skipped: NDArray[np.bool_]) -> int:
    """Those of a room, on average. It is 0 unless rows are dense, and little of them repeats the input."""
    row, extents, size = plan.axes[-1], plan.extents[:, -1], plan.itemsize
    if row.stride != size or not (skipped | (extents < 2) | (plan.strides[:, -1] == size)).all():
        return 0
    if plan.mode != CONSTANT and (skipped[0] or row.extent - extents[0] > row.extent // 8):
        return 0
    return row.extent * size // (len(extents) if plan.joined == len(plan.axes) - 1 else 1)


def _widest_word(plan: ConcatPlan) -> int:
    """A word may hold several elements if rows are dense, and change their source only between words."""
    last, size, is_long = len(plan.axes) - 1, plan.itemsize, plan.extents > 1
    row = plan.axes[last]
    has_dense_rows = row.stride == size and (plan.strides[is_long[:, last], last] == size).all()
    if has_dense_rows and (plan.mode == CONSTANT or not plan.is_padded_along(last)):
        changes = [row.extent, row.before, *plan.extents[:, last].tolist()]
        if plan.joined == last:
            changes += plan.edges.tolist()
        steps = [size * count for count in changes] + plan.strides[:, :last][is_long[:, :last]].tolist()
    else:
        steps = [size, row.stride, *plan.strides[is_long].tolist()]
    return gcd(WIDEST_WORD, *steps, *[axis.stride for axis in plan.axes[:last]])
