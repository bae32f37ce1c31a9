"""What a kernel family is.

A family is a file in this folder with a subclass of `Stage`. If the file has a function `offer(block)`, the
scheduler finds it, asks it about every block, and takes the offer with the fewest cycles. One that is slow to
make an offer sets `WORTH_ASKING`, and is asked only if the others take more cycles than that for each byte.

Its kernel is `kernel(table, src, dst, state)`, specialised on element size or rule: extents, strides and rank
are all in the table. That is a record of the family's own, which begins with the fields of `Repeats`.

**A kernel may be asked for the same bytes twice, by two threads at once.** The last block, tile or vector of
a loop steps back over its neighbour, so that nothing has a tail. So what a kernel writes must depend only
on the source. One that packs several elements into a byte, or that accumulates, needs blocks that are cut
otherwise. No kernel writes outside the elements that it moves, or reads before the first or after the last:
the guard judges it by its loops alone.
"""

from array import array
from operator import itemgetter
from typing import ClassVar

from armcl._cpu.codegen.tiles import TILE_SIZES
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import DST, SRC, CutLoop, cut, offsets, volume
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.records import Record

_BY_DST = itemgetter(DST)


class Repeats(Record):
    """How often a kernel does its work in one call, and where."""

    repeats: int = 0
    reads: int = 0  # The addresses of a source offset and a destination offset for each.
    writes: int = 0
    pump_every: int = 0  # Units of work between two calls of `pump(state)`. With 0, it is never called.


def keep_offsets(store: Store, loops: list[CutLoop], side: int, start: int = 0) -> int:
    """The address of the loops' offsets on one side."""
    if not loops:
        return store.keep([start]) if start else _ZERO_ADDRESS
    return store.keep(offsets(loops, side, start).tobytes())


_ZERO = array("q", [0])
_ZERO_ADDRESS = _ZERO.buffer_info()[0]


class Block:
    """Loops over `size`-byte elements, in destination order and merged, for registers of `lanes` lanes.

    If the elements fit a tile, `across` are the loops that together cover one unbroken piece of the source,
    in either direction, and `down` those that cover one of the destination. Otherwise both are empty.
    """

    __slots__ = ("across", "down", "lanes", "loops", "size", "total")

    def __init__(self, loops: list[CutLoop], size: int, width: int) -> None:
        merged: list[CutLoop] = []
        for loop in sorted(loops, key=_BY_DST):
            extent, src, dst, src_back, dst_back = loop
            if extent == 1:
                continue
            if not (src_back or dst_back):
                if src == dst == size and not merged:  # A run that both sides share is the element.
                    size *= extent
                    continue
                if merged:
                    n, inner_src, inner_dst, src_back, dst_back = merged[-1]
                    if src == n * inner_src and dst == n * inner_dst and not (src_back or dst_back):
                        merged[-1] = CutLoop(n * extent, inner_src, inner_dst)
                        continue
            merged.append(loop)
        self.loops, self.size, self.lanes, self.total = merged, size, width // LANE, volume(merged)
        tiled = size in TILE_SIZES
        self.across = chain(merged, SRC, size) if tiled else []
        self.down = chain(merged, DST, size) if tiled else []


def chain(loops: list[CutLoop], side: int, run: int) -> list[CutLoop]:
    """The loops that together cover one unbroken piece of a side, from elements of `run` bytes."""
    found, by_stride = [], {abs(loop[side]): loop for loop in loops if not loop[side + 2]}
    while run in by_stride:
        found.append(loop := by_stride[run])
        run *= loop[0]
    return found


def is_even(loop: CutLoop) -> bool:
    return not (loop.src_back or loop.dst_back)


class Stage:
    """One kernel call, which moves `size`-byte elements over `inner`, `outer` and `repeats` together.

    `cycles` counts instructions, weighted for a core that issues two vector operations a cycle. A family
    says what its `inner` and `outer` are, and takes `lanes` lanes at a time from each.
    """

    name: ClassVar[str]
    src_start = dst_start = 0
    spread = 0  # Bytes that each thread needs for constants.

    def __init__(
        self,
        cycles: float,
        size: int,
        loops: list[CutLoop],
        inner: list[CutLoop],
        outer: list[CutLoop],
        lanes: tuple[int, int] = (1, 1),
    ) -> None:
        self.cycles, self.size, self.dst_size, self.lanes = cycles, size, size, lanes
        self.inner, self.outer = inner, outer
        self.repeats = [loop for loop in loops if loop not in inner and loop not in outer]

    @property
    def loops(self) -> list[CutLoop]:
        return self.inner + self.outer + self.repeats

    def kernel(self) -> int:
        """The address of the compiled loop."""
        raise NotImplementedError

    def record(self, store: Store) -> tuple[Repeats, int]:
        """The table with the family's own fields set, and how many units of work one repeat is."""
        raise NotImplementedError

    def table(self, store: Store, burst: int) -> tuple[int, int]:
        """Its address, and how often the kernel pumps: after every `burst` bytes, or never if that is 0."""
        table, each = self.record(store)
        repeats, every = volume(self.repeats), 0
        if burst:
            nbytes = volume(self.loops) * max(self.size, self.dst_size)
            every = min(repeats * each, max(1, round(burst * repeats * each / nbytes)))
        table.repeats, table.pump_every = repeats, every
        table.reads = keep_offsets(store, self.repeats, SRC, self.src_start)
        table.writes = keep_offsets(store, self.repeats, DST, self.dst_start)
        return store.record(table), every and repeats * each // every

    def chop(self, burst: int) -> None:
        """Cut a long `inner` row to about `burst` bytes, since a kernel pumps only between two rows."""
        row, each = self.inner[0], volume(self.outer) * max(self.size, self.dst_size)
        step = max(1, LINE // min(self.size, self.dst_size))
        piece = round_up(ceil_div(row.extent, max(1, round(row.extent * each / burst))), step)
        if piece < row.extent:
            self.inner, self.repeats = [row._replace(extent=piece)], [cut(row, piece), *self.repeats]

    def read_forwards(self) -> "Stage":
        """Reverse flipped `outer` loops, for a family whose destination offsets are a table, in any order."""
        for i, (extent, src, dst, _, _) in enumerate(self.outer):
            if src < 0:
                self.src_start += (extent - 1) * src
                self.dst_start += (extent - 1) * dst
                self.outer[i] = CutLoop(extent, -src, -dst)
        return self

    def __str__(self) -> str:
        inner, outer, repeats = map(volume, (self.inner, self.outer, self.repeats))
        sides = f"{inner} x {outer}" if self.outer else str(inner)
        return f"{self.name} of {sides} {self.size}-byte elements" + f", {repeats} times" * (repeats > 1)
