"""Loops whose last step may be short, so that equal pieces can cover any extent."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from armcl._cpu.machine import LINE, PAGE
from armcl._plan.extents import ceil_div
from armcl._plan.plan import Loop

Words = np.ndarray[Any, np.dtype[np.int64]]
SRC, DST = 1, 2  # The sides: where a loop keeps each stride.


class CutLoop(NamedTuple):
    """A `Loop` whose last position is pulled back by `src_back` and `dst_back` bytes.

    The last piece then overlaps the one before it and writes some bytes again, with the same values.
    In exchange all pieces have one shape, and no kernel has a tail.
    """

    extent: int
    src: int
    dst: int
    src_back: int = 0
    dst_back: int = 0


def cut(loop: Loop | CutLoop, piece: int) -> CutLoop:
    """The steps from one `piece` of a loop to the next."""
    extent, src, dst = loop[:3]
    count = ceil_div(extent, piece)
    back = count * piece - extent
    return CutLoop(count, piece * src, piece * dst, back * src, back * dst)


def volume(loops: Iterable[Loop | CutLoop]) -> int:
    total = 1
    for loop in loops:
        total *= loop[0]
    return total


def offsets(loops: Iterable[CutLoop], side: int, start: int = 0) -> Words:
    """The offset of every position on one side, with the first loop running fastest."""
    found = None
    for loop in loops:
        extent, step, back = loop[0], loop[side], loop[side + 2]
        at = (
            np.arange(start, start + extent * step, step, dtype=np.int64)
            if step
            else np.full(extent, start, np.int64)
        )
        if back:
            at[-1] -= back
        found, start = at if found is None else (at[:, None] + found).ravel(), 0
    return np.array([start], np.int64) if found is None else found


def reach(loops: Iterable[CutLoop], side: int, size: int, start: int = 0) -> tuple[int, int]:
    """From the lowest byte that the loops touch on one side, to just past the highest."""
    stop = start + size
    for loop in loops:
        last = (loop[0] - 1) * loop[side] - loop[side + 2]
        if last < 0:
            start += last
        else:
            stop += last
    return start, stop


def unbroken(loops: list[CutLoop], side: int) -> int:
    """How many bytes of loops over bytes lie together on one side."""
    run, extents = 1, {abs(loop[side]): loop[0] for loop in loops if loop[0] > 1}
    while run in extents:
        run *= extents[run]
    return run


def crowding(loops: Iterable[CutLoop], side: int, band: int) -> int:
    """How many of the first `band` positions fall into one set of the nearest cache, at the most."""
    taken, count = [], 1
    for loop in loops:
        if count < band:
            taken.append(CutLoop(min(loop[0], ceil_div(band, count)), loop[side], 0))
            count *= taken[-1].extent
    return _crowding(tuple(taken))


@lru_cache(maxsize=16)  # The candidates for one plan mostly ask the same.
def _crowding(loops: tuple[CutLoop, ...]) -> int:
    lines = np.fromiter(set((offsets(loops, SRC) // LINE).tolist()), np.int64)
    return int(np.bincount(lines % (PAGE // LINE)).max())


def pitch(run: int) -> int:
    """How far apart runs lie in scratch: an odd number of lines, to align stores and use every cache set."""
    return (ceil_div(run, LINE) | 1) * LINE
