"""Loops whose last step may be short, so that equal pieces can cover any extent."""

from collections.abc import Iterable
from typing import NamedTuple

from armcl._cpu.machine import LINE
from armcl._plan.layout import Span, span_of
from armcl._plan.plan import Loop


class Steps(NamedTuple):
    """A `Loop` whose last position is pulled back by `src_back` and `dst_back` bytes.

    The last piece then overlaps the one before it and writes some bytes again, with the same values.
    In exchange all pieces have one shape, and no kernel has a tail.
    """

    extent: int
    src: int
    dst: int
    src_back: int = 0
    dst_back: int = 0


def cut(loop: Loop | Steps, piece: int) -> Steps:
    """The steps from one `piece` of a loop to the next."""
    extent, src, dst = loop[:3]
    count = -(-extent // piece)
    back = count * piece - extent
    return Steps(count, piece * src, piece * dst, back * src, back * dst)


def volume(loops: Iterable[Loop | Steps]) -> int:
    total = 1
    for loop in loops:
        total *= loop.extent
    return total


def src_offsets(loops: Iterable[Steps], start: int = 0) -> list[int]:
    """The source offset of every position, with the first loop running fastest."""
    return _offsets([(n, src, back) for n, src, _, back, _ in loops], start)


def dst_offsets(loops: Iterable[Steps], start: int = 0) -> list[int]:
    return _offsets([(n, dst, back) for n, _, dst, _, back in loops], start)


def _offsets(loops: list[tuple[int, int, int]], start: int) -> list[int]:
    offsets = [start]
    for extent, step, back in loops:
        positions = list(range(0, extent * step, step)) if step else [0] * extent
        positions[-1] -= back
        offsets = positions if offsets == [0] else [p + offset for p in positions for offset in offsets]
    return offsets


def src_span(loops: Iterable[Steps], size: int) -> Span:
    return span_of([(n - 1) * src - back for n, src, _, back, _ in loops], size)


def dst_span(loops: Iterable[Steps], size: int) -> Span:
    return span_of([(n - 1) * dst - back for n, _, dst, _, back in loops], size)


def unbroken(loops: list[Steps], side: int) -> int:
    """How many bytes of loops over bytes lie together, in the source (1) or the destination (2)."""
    run = 1
    for loop in sorted(loops, key=lambda loop: abs(loop[side])):
        if abs(loop[side]) == run:
            run *= loop.extent
    return run


def pitch(run: int) -> int:
    """How far apart runs lie in scratch: an odd number of lines, to align stores and use every cache set."""
    return (-(-run // LINE) | 1) * LINE
