"""Permute a dense array within its own memory, by the first of four methods that suits it.

1. A small array is permuted into scratch and copied back.
2. Orbits, in one pass. Where the axes that trade places have equal extents, or all lie within a small block,
   each tile lands exactly on another. Tiles follow one another round, through two buffers.
3. Runs, in one pass. Where both sides share a long innermost run, those runs are the pages of the next
   method, and only its second pass is needed.
4. Pages, in two passes, for any extents. Both sides are cut into pages of a few KB, without regard to rows.
   The first pass sweeps through the tiles. Reading one frees pages of the array; it is permuted in a buffer,
   and each page of the result that it touches is written to whichever place is free. Pages that are partly
   read or partly written are covered by spare ones. The second pass brings each page home.

The second pass follows chains, each from a page that holds nothing to a spare one. Pages at even intervals,
the cuts, are left empty so that there are chains enough for all threads. What no chain meets lies on cycles.
"""

from collections.abc import Callable
from itertools import product
from math import gcd, isqrt
from typing import Any

import numpy as np

from armcl._cpu.inplace import kernels, shapes
from armcl._cpu.inplace import pages as inplace_pages
from armcl._cpu.inplace.pages import MOST_PAGES, PageMap
from armcl._cpu.inplace.tiles import Tiles
from armcl._cpu.machine import LINE, PAGE, whole_lines
from armcl._cpu.runtime import pool, threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import Launch
from armcl._cpu.schedule.blocks import byte_loops
from armcl._cpu.walk import walker
from armcl._plan.extents import ceil_div
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, RawLayout, Span
from armcl._plan.plan import Loop, Plan

LEAST_BUDGET, BUDGET_PART = 16_000_000, 20  # The promise: this many bytes, or this part of the array.
RESERVE = 1_000_000  # Of that, for plans and their tables.
THREADS_PART = 4  # In a sweep, threads take at most this part of the rest. A split, not a measurement.

# In bytes, from grids over `asv_benchmarks/inplace.py` on 2 Zen 4 cores.
SMALL, SMALL_SHARE = 4 << 20, 1 << 18  # What goes through scratch whole; the least that a thread copies back.
BATCHES = 16  # Batches of orbits for each thread.
RUN_PAGES = 256, 16384  # The sizes between which a shared run, or an equal part of one, is a page.
SWEPT_PAGES = 128, 8192  # The least page of a sweep, and the largest.
PAGE_COST = 256  # Handling one page costs as much as making this many spare bytes.

BYTE_TIME = 0.1  # Nanoseconds of one thread, on Zen 3.

Copy = Callable[[RawLayout, int, RawLayout, int], None]  # From a layout at an address to another.


class Reordering:
    """One permutation of `plan.nbytes` at `address`, with all its memory taken and its kernels loaded.

    The caller has shown that the memory is there, and keeps it alive. Nothing is written before `run`.
    """

    def __init__(self, plan: Plan, address: int, copy: Copy) -> None:
        self._address, self._nbytes, self._copy = address, plan.nbytes, copy
        for span in (plan.src_span(), plan.dst_span()):
            check_bounds("a permutation in place", span, Span(0, plan.nbytes))
        self._room = max(LEAST_BUDGET, plan.nbytes // BUDGET_PART) - RESERVE
        self._job = kernels.InPlaceTable.zeros(1)
        self._kept: list[object] = []
        loops = byte_loops(plan)
        if plan.nbytes <= SMALL:
            self.method = self._whole(plan)
        else:
            self.method = self._orbits(loops) or self._runs(loops) or self._sweep(loops)

    def run(self) -> None:
        """Move everything, in one compiled call. It can be run only once."""
        self._launch.run(*self._sides)

    @property
    def done(self) -> bool:
        return bool(self._job["drawn"]["count"].item())

    def _whole(self, plan: Plan) -> str:
        scratch = self._keep(np.empty(plan.nbytes, np.uint8))
        shape, src, dst = zip(*plan.loops, strict=True)
        self._copy((shape, src, plan.itemsize), self._address, (shape, dst, plan.itemsize), scratch)
        kernel, table, time = routine(kernels.copy_back), self._job.ctypes.data, plan.nbytes * BYTE_TIME
        self._launch = Launch(kernel, table, plan.nbytes, time, 2 * plan.nbytes, SMALL_SHARE)
        self._sides = scratch, self._address
        return "whole"

    def _orbits(self, loops: list[Loop]) -> str | None:
        found = shapes.orbit_pieces(loops)
        if not found:
            return None
        pieces, takes = found
        tiles = Tiles(loops, pieces, shapes.rising(loops, shapes.SRC), self._nbytes)
        tiles.link(takes)
        each = self._use(tiles, 2)
        parts = self._parts(each)
        batch = ceil_div(len(tiles.rows), BATCHES * parts)
        count = ceil_div(len(tiles.rows), batch)
        leap = next(leap for leap in range(count * 3 // 8, count + 1) if gcd(leap, count) == 1)
        self._job["batch"], self._job["batches"], self._job["leap"] = batch, count, leap
        self._prepare(kernels.turn_orbits, 0, parts, each)
        return "orbits"

    def _runs(self, loops: list[Loop]) -> str | None:
        run, (least, most) = loops[0].extent, RUN_PAGES
        size = next((size for size in range(min(run, most), least - 1, -1) if run % size == 0), 0)
        if not size or self._nbytes // size > MOST_PAGES:
            return None
        pages = inplace_pages.of_runs(loops, size, self._nbytes)
        spare = self._place(pages, whole_lines(size))
        cuts = Layout((pages.spares,), (inplace_pages.cut_of(len(pages.where)) * size,), size)
        check_bounds("a cut", cuts.span(), Span(0, self._nbytes))
        self._copy(cuts, self._address, Layout.dense(cuts.shape, size), spare)
        return "runs"

    def _sweep(self, loops: list[Loop]) -> str:
        """Cross the fewest seams last, since each holds a page open.

        Where room is short, pages shrink, and if that is not enough, one thread does it all.
        """
        pieces = shapes.swept_pieces(loops)
        seams = {i: shapes.seams(loops, loop) for i, loop in enumerate(loops) if pieces[i] < loop.extent}
        tiles = Tiles(loops, pieces, sorted(seams, key=lambda i: -seams[i]), self._nbytes)
        each = self._use(tiles, 1)
        best = isqrt(PAGE_COST * self._nbytes // min(seams.values()))
        least, most = SWEPT_PAGES
        first = 1 << min(max(best, least), most).bit_length() - 1
        sizes = [first >> halvings for halvings in range((first // least).bit_length())]
        for shared, size in product((True, False), sizes):
            own = each + self._nbytes // size // 8 + LINE
            parts = self._parts(THREADS_PART * own) if shared else 1
            room = self._room - parts * own
            pages = inplace_pages.of_sweep(tiles, size, self._address % LINE, self._nbytes, room)
            if pages:
                self._place(pages, each, parts)
                return "sweep"
        raise MemoryError(f"no order of moves for {loops} fits in {self._room:,} spare bytes; use permute")

    def _use(self, tiles: Tiles, buffers: int) -> int:
        """Write tiles into the job. How much work does a thread need for them?"""
        self._kept.append(tiles)
        self._room -= tiles.offset_bytes
        own, rows = buffers * tiles.buffer, self._keep(tiles.rows)
        job = self._job
        job["walker"], job["walker_work"], job["buffer"] = walker.walker(), own, tiles.buffer
        job["tiles"], job["tile_count"] = rows, len(tiles.rows)
        return own + tiles.work

    def _place(self, pages: PageMap, each: int, parts: int = 0) -> int:
        """Get ready to move pages. A thread's marks follow `each` bytes of work. Where are the spares?"""
        pages.check(self._nbytes)
        inplace_pages.describe(self._job, pages, self._nbytes)
        self._keep(pages.where)
        self._keep(pages.holes)
        spare = self._allocate(pages.spares * pages.size)
        marks = max(each, whole_lines(pages.size))
        each = marks + whole_lines(ceil_div(len(pages.where), 8))
        parts = parts or self._parts(each)
        work = self._prepare(kernels.move_pages, spare, parts, each)
        job = self._job
        job["marks"], job["work"], job["each"], job["parts"] = marks, work, each, parts
        job["give_way"] = pool.YIELD_ROUTINE
        return spare

    def _parts(self, each: int) -> int:
        return threads.usable(max(1, self._room // each))

    def _prepare(self, kernel: Callable[..., None], spare: int, parts: int, each: int) -> int:
        work, table, nbytes = self._allocate(parts * each), self._job.ctypes.data, self._nbytes
        self._launch = Launch(routine(kernel), table, parts, nbytes * BYTE_TIME, 2 * nbytes, 1, each, work)
        self._sides = self._address, spare
        return work

    def _keep(self, array: np.ndarray[Any, Any]) -> int:
        self._kept.append(array)
        self._room -= array.nbytes
        return array.ctypes.data

    def _allocate(self, nbytes: int) -> int:
        """Aligned zeros. They are touched, since until then the system may only have promised them."""
        memory = np.zeros(nbytes + LINE, np.uint8)
        memory[::PAGE] = memory[-1] = 0
        return whole_lines(self._keep(memory))
