"""Choose the kernel that takes a part of a join or a pad, and how its lanes share the work."""

from math import gcd, lcm, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._gpu.concat_parts import Divisor, Part, Parts
from armcl._plan.concat import CONSTANT, ConcatPlan
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.records import Record

WIDEST_WORD = 16  # Bytes, as in a chunk.
LONG_ROW, NARROW_WORD, ROW_TEAM, LANE_CHUNKS = 512, 2, 32, 8
TEAM_BYTES, TEAM_ALIGNMENT, LANE_BYTES, MOST_STEPS, LEAST_STEPS = 1024, 32, 128, 64, 8
CORE_LANES = 2048
FORCED = None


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


class Chosen(NamedTuple):
    kernel: str
    lanes: int  # In all.
    walk: bytes


class Walks:
    def __init__(self, parts: Parts, skipped: NDArray[np.bool_], cores: int) -> None:
        plan = parts.plan
        self._parts, self._cores = parts, cores
        self.widest_word = _widest_word(plan)  # Whatever the arrays' addresses.
        self._has_long_rows = _has_long_rows(plan, skipped)
        self._strides = abs(plan.strides).max(0).tolist()

    def choose(self, part: Part, word_bytes: int) -> Chosen:
        if self._has_long_rows and word_bytes <= NARROW_WORD:
            kernel, walk = "rows", self._along_rows(part)
        else:
            kernel, walk = f"words_{word_bytes}", self._in_words(part, word_bytes)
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
        )

    def _in_words(self, part: Part, word_bytes: int) -> Walk:
        """Lanes follow an axis that is long enough to repay their divisions, and nearest in the inputs."""
        itemsize, divisor, extents = self._parts.plan.itemsize, self._parts.divisor, part.extents
        index_bytes = [itemsize * prod(extents[i + 1 :]) for i in range(len(extents))]
        steps = [_step(extent, each, word_bytes) for extent, each in zip(extents, index_bytes, strict=True)]

        def merit(axis: int) -> tuple[int, int]:
            return min(self._room(part, axis) // steps[axis], LEAST_STEPS), -self._strides[axis]

        axis = max(range(len(extents)), key=merit) if FORCED is None else min(FORCED, len(extents) - 1)
        extent, step = extents[axis], steps[axis]
        # Pieces are shorter where cores would otherwise be idle.
        for_each_lane = extents[0] * index_bytes[0] // (word_bytes * self._cores * CORE_LANES)
        most_steps = min(max(for_each_lane, LEAST_STEPS), MOST_STEPS, LANE_BYTES // word_bytes)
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
        )

    def _room(self, part: Part, axis: int) -> int:
        """That of an input along an axis, on average."""
        sharing = part.inputs.stop - part.inputs.start if axis == self._parts.plan.joined else 1
        return ceil_div(part.extents[axis], sharing)


def _step(extent: int, index_bytes: int, word_bytes: int) -> int:
    """The indices that a team covers at once: whole words, and whole sectors if there are enough."""
    whole = lcm(index_bytes, max(word_bytes, TEAM_ALIGNMENT)) // index_bytes
    if whole * LEAST_STEPS > extent:
        whole = lcm(index_bytes, word_bytes) // index_bytes
    return min(extent, round_up(ceil_div(TEAM_BYTES, index_bytes), whole))


def _has_long_rows(plan: ConcatPlan, skipped: NDArray[np.bool_]) -> bool:
    """Whether rows are dense, and long on average. Any padding that repeats must be a small part of them."""
    row, extents, size = plan.axes[-1], plan.extents[:, -1], plan.itemsize
    if row.stride != size or not (skipped | (extents < 2) | (plan.strides[:, -1] == size)).all():
        return False
    if plan.mode != CONSTANT and (skipped[0] or row.extent - extents[0] > row.extent // 8):
        return False
    sharing = len(extents) if plan.joined == len(plan.axes) - 1 else 1
    return row.extent * size >= LONG_ROW * sharing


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
