"""Lay a box out in local memory, and share its loads and stores among the lanes of a work-group."""

from collections.abc import Sequence
from functools import cache, lru_cache
from math import gcd, isqrt, prod
from typing import NamedTuple

from armcl._gpu.boxes import by_source
from armcl._plan.extents import ceil_div
from armcl._plan.plan import Loop

CHUNK = 16  # The widest access, in bytes.
MARGIN = 16  # Local bytes before the first row, for a chunk that begins before it.
_BANKS = 128  # Bytes that local memory serves at once, on NVIDIA's and AMD's GPUs.
_WARP = 32  # Lanes whose stores an NVIDIA GPU merges.

# Figures are geometric mean shares of a device copy on an H100, with one constant changed at a time.
BATCH = 5  # Chunks that a lane has in flight. Random shapes: 0.90, against 0.88 with 4 and 0.89 with 6.
NARROW, SPREAD = 2, 4  # A lane makes 4 stores of up to 2 bytes at once. Strided views: 0.86, and 0.84 singly.
_GAP = 32  # A gap in the source up to one memory sector is read too. Strided views: 0.86, and 0.78 without.
_ENTRY = 40  # Instructions to fill one entry of a table. From 20 to 160, no share moved.


class Digit(NamedTuple):
    """A loop inside a box, with its strides in global and in local memory."""

    extent: int
    stride: int
    local: int


class Tile(NamedTuple):
    """Digits are innermost first. `loads` count chunks; `columns` and then `rows` count units."""

    loads: list[Digit]
    columns: list[Digit]
    rows: list[Digit]
    lowest: int  # The box's lowest source byte, from its first unit.
    tables: int  # Where the data ends in local memory. Constants follow, then tables of columns and rows.
    constants: int = 0  # Bytes.

    @property
    def local_bytes(self) -> int:
        return self.tables + self.constants + 8 * (volume(self.columns) + volume(self.rows))


def volume(digits: Sequence[Digit]) -> int:
    return prod([digit.extent for digit in digits])


def lay_out(box: list[Loop], unit: int, width: int, each: int, alignment: int, lanes: int) -> Tile:
    """`box` is in destination order. A store of `width` bytes holds `each` units.

    The lowest source byte of every box is a multiple of `alignment`.
    """
    box = _cut_for_stores(box, each)
    inside, run = _source_row(box, unit, 1 << 30)
    alignment = gcd(alignment, *[loop.src for i, loop in enumerate(box) if i not in inside])
    if alignment == CHUNK and unit < CHUNK and run >= 4 * _BANKS:
        box, inside, run = _cut_long_row(box, inside, unit)

    early = CHUNK - alignment  # How far before its row a chunk may begin.
    chunks = ceil_div(run + early, CHUNK)
    loads, stores, covered = [Digit(chunks, CHUNK, CHUNK)] * (chunks > 1), [], chunks * CHUNK + early
    for i, (extent, src, dst) in enumerate(box):
        local = abs(src)
        if i not in inside:
            local = covered + _padding(covered % _BANKS, local % max(unit, 4), max(unit, 4))
            covered += (extent - 1) * local
            loads.append(Digit(extent, abs(src), local))
        stores.append(Digit(extent, dst, -local if src < 0 else local))
    loads[chunks > 1 :] = sorted(loads[chunks > 1 :], key=lambda digit: digit.stride)
    lowest = sum([(extent - 1) * src for extent, src, _ in box if src < 0])
    return Tile(loads, *_fold(stores, each, width, lanes), lowest, MARGIN + covered + 4 + -(covered + 4) % 16)


def _source_row(box: list[Loop], unit: int, enough: int) -> tuple[list[int], int]:
    """The loops that are read as one row, which stops growing at `enough` bytes, and its length."""
    inside, run = [], unit
    for i in by_source(box):
        if not 0 < abs(box[i].src) <= run + _GAP or run >= enough:
            break
        inside.append(i)
        run += (box[i].extent - 1) * abs(box[i].src)
    return inside, run


def _cut(box: list[Loop], i: int, inner: int) -> list[Loop]:
    extent, src, dst = box[i]
    parts = [Loop(inner, src, dst), Loop(extent // inner, src * inner, dst * inner)]
    return [*box[:i], *[part for part in parts if part.extent > 1], *box[i + 1 :]]


def _cut_for_stores(box: list[Loop], each: int) -> list[Loop]:
    """Give the step from one lane's store to the next a loop, and so a padding, of its own."""
    for i, loop in enumerate(box):
        if each % loop.extent:
            return _cut(box, i, each) if loop.extent % each == 0 else box
        each //= loop.extent
    return box


def _cut_long_row(box: list[Loop], inside: list[int], unit: int) -> tuple[list[Loop], list[int], int]:
    """Several short rows, if they are all aligned: padding between them spreads the stores over the banks."""
    for i in inside:
        step = abs(box[i].src)
        for inner in _divisors(box[i].extent):
            if inner * step >= _BANKS and inner * step % CHUNK == 0:
                cut = _cut(box, i, inner)
                within, run = _source_row(cut, unit, _BANKS)
                if all(loop.src % CHUNK == 0 for j, loop in enumerate(cut) if j not in within):
                    return cut, within, run
                break
    return box, *_source_row(box, unit, 1 << 30)


@cache
def _padding(covered: int, residue: int, grain: int) -> int:
    """What to add to `covered` for a stride of `residue` modulo `grain` that spreads lanes over the banks."""
    paddings = range((residue - covered) % grain, 32, grain)
    return max(paddings, key=lambda padding: _banks_met((covered + padding) % _BANKS, grain))


@cache
def _banks_met(stride: int, grain: int) -> int:
    return len({lane * stride % _BANKS // grain for lane in range(_BANKS // grain)})


def lanes_across(stores: int, width: int, lanes: int) -> int:
    """How many lanes share a row of `stores` stores."""
    spread = SPREAD if width <= NARROW else 1
    turns = ceil_div(stores, spread * lanes)
    return min(stores, lanes, max(_WARP, ceil_div(stores, spread * turns)))


def _fold(digits: list[Digit], each: int, width: int, lanes: int) -> tuple[list[Digit], list[Digit]]:
    """Cut the stores into columns and rows, so that both tables are short and few lanes idle."""
    spread = SPREAD if width <= NARROW else 1
    total, before, best = volume(digits), 1, (float("inf"), 0, 1)
    for i, digit in enumerate(digits):
        for inner in _divisors(digit.extent)[i > 0 :]:
            columns = before * inner
            if columns % each == 0:
                stores, rows = columns // each, total // columns
                across = lanes_across(stores, width, lanes)
                # Instructions, roughly: for each row that a lane visits, and to set out.
                visits = ceil_div(rows, lanes // across)
                work = visits * (spread * (3 * each + 2) + 5) + spread * (2 * each + 6)
                work *= lanes * ceil_div(stores, spread * across)
                best = min(best, (work + _ENTRY * (columns + rows), i, inner))
        before *= digit.extent
    if not digits:
        return [], []
    _, i, inner = best
    extent, stride, local = digits[i]
    sides = (
        [*digits[:i], Digit(inner, stride, local)],
        [Digit(extent // inner, stride * inner, local * inner), *digits[i + 1 :]],
    )
    return [digit for digit in sides[0] if digit.extent > 1], [
        digit for digit in sides[1] if digit.extent > 1
    ]


@lru_cache(maxsize=1024)
def _divisors(number: int) -> list[int]:
    low = [d for d in range(1, isqrt(number) + 1) if number % d == 0]
    return sorted({*low, *[number // d for d in low]})
