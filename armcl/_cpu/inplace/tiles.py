"""List the tiles of a permutation in place, and prove that each stays within the array and its buffer."""

from functools import lru_cache
from itertools import product

import numpy as np

from armcl._cpu.codegen.tiles import TILE_SIZES
from armcl._cpu.inplace import kernels
from armcl._cpu.inplace.shapes import DST, SRC, run_length
from armcl._cpu.machine import HOST, LINE, whole_lines
from armcl._cpu.runtime.store import Store
from armcl._cpu.schedule.blocks import Box, byte_loops
from armcl._cpu.schedule.schedule import Schedule
from armcl._cpu.schedule.stages import once_or_twice
from armcl._cpu.schedule.tables import Tables
from armcl._cpu.walk.loops import Words, cut, pitch, volume
from armcl._plan.extents import ceil_div
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, Span
from armcl._plan.plan import Loop, Plan, plan_copy

# Bytes in a block of a tile, and in the runs that it writes. From a grid over `asv_benchmarks/inplace.py` on
# 2 Zen 5 cores, where blocks of 32 KB made cubes about 10% slower.
BLOCK, BLOCK_RUN = 16384, 128


class Kind:
    """What tiles of one shape share. `address` is that of its `TileKind`."""

    def __init__(self, loops: tuple[Loop, ...]) -> None:
        shape = tuple([loop.extent for loop in loops])
        runs = {side: run_length(list(loops), list(shape), side) for side in (SRC, DST)}
        offsets = self._offsets = {
            side: grid([np.arange(loop.extent) * loop[side] for loop in loops if loop[side] >= run])
            for side, run in runs.items()
        }
        self.spans = {side: Span(int(at.min()), int(at.max()) + runs[side]) for side, at in offsets.items()}
        self.nbytes = sum(at.nbytes for at in offsets.values())
        run = runs[DST]
        apart = pitch(run) if run > LINE else run
        self.buffer = whole_lines(len(offsets[DST]) * apart)

        strides, step = [], apart
        for loop in loops:
            strides.append(loop.dst if loop.dst < run else step)
            step *= 1 if loop.dst < run else loop.extent
        plan = plan_copy(Layout(shape, tuple([loop.src for loop in loops]), 1), Layout(shape, (*strides,), 1))
        check_bounds("a tile's source", plan.src_span(), self.spans[SRC])
        check_bounds("a tile in its buffer", plan.dst_span(), Span(0, self.buffer))
        schedule = _schedule(plan)
        self._tables = Tables(plan, schedule)
        self.work = self._tables.work

        self._store = Store()
        self.address = self._store.record(
            kernels.TileKind(
                table=self._tables.address,
                blocks=volume(schedule.walk),
                pitch=apart,
                dst_run=runs[DST],
                dst_runs=len(offsets[DST]),
                dst_offsets=offsets[DST].ctypes.data,
                src_run=runs[SRC],
                src_runs=len(offsets[SRC]),
                src_offsets=offsets[SRC].ctypes.data,
            )
        )


def _schedule(plan: Plan) -> Schedule:
    """A tile comes from memory and goes to the cache, so its blocks read long runs and write short ones."""
    loops = byte_loops(plan)
    box = Box(loops, LINE if loops[0].extent in TILE_SIZES else 1)
    box.grow(range(len(loops)), BLOCK_RUN)
    box.grow(box.by_src, LINE)
    box.fill(box.by_src, BLOCK)
    block = box.steps()
    walk = [cut(loops[i], box.extents[i]) for i in box.by_src if box.extents[i] < loops[i].extent]
    return Schedule(block, once_or_twice(block, 1, HOST.vector, box.nbytes()), walk, fetch=(True, False))


_kind = lru_cache(maxsize=32)(Kind)


class Tiles:
    """Every tile, with loop `order[0]` running fastest. `rows` has a `Tile` for each.

    A tile at the end of a loop is smaller than the others, since no byte can be moved twice.
    """

    def __init__(self, loops: list[Loop], pieces: list[int], order: list[int], nbytes: int) -> None:
        self._counts = [ceil_div(loop.extent, piece) for loop, piece in zip(loops, pieces, strict=True)]
        self._order = order = [i for i in order if self._counts[i] > 1]
        ragged = [i for i in order if loops[i].extent % pieces[i]]
        self._kinds = []
        for lasts in product((False, True), repeat=len(ragged)):
            shape = list(pieces)
            for i, last in zip(reversed(ragged), lasts, strict=True):
                shape[i] = loops[i].extent % pieces[i] if last else pieces[i]
            box = [loop._replace(extent=n) for loop, n in zip(loops, shape, strict=True) if n > 1]
            self._kinds.append(_kind(tuple(box)))
        self.buffer = max(kind.buffer for kind in self._kinds)
        self.work = max(kind.work for kind in self._kinds)
        self.offset_bytes = sum(kind.nbytes for kind in self._kinds)

        bits = {i: 1 << bit for bit, i in enumerate(ragged)}
        codes = grid([np.arange(1, self._counts[i] + 1) // self._counts[i] * bits.get(i, 0) for i in order])
        self.rows = kernels.Tile.zeros(len(codes))
        self.rows["kind"] = np.array([kind.address for kind in self._kinds])[codes]
        for side, column in ((SRC, "src"), (DST, "dst")):
            starts = self._sums([piece * loop[side] for loop, piece in zip(loops, pieces, strict=True)])
            spans = np.array([kind.spans[side] for kind in self._kinds])[codes] + starts[:, None]
            check_bounds("a tile", Span(int(spans.min()), int(spans.max())), Span(0, nbytes))
            self.rows[column] = starts

    def link(self, takes: list[int]) -> None:
        """Give each tile the one that it lands on, where loop `i` takes the place of loop `takes[i]`."""
        weights, step = [0] * len(takes), 1
        for i in self._order:
            weights[i], step = step, step * self._counts[i]
        following = self._sums([weights[place] for place in takes])
        check_bounds("an orbit", Span(int(following.min()), int(following.max()) + 1), Span(0, step))
        self.rows["next"] = following

    def _sums(self, steps: list[int]) -> Words:
        return grid([np.arange(self._counts[i]) * steps[i] for i in self._order])


def grid(terms: list[Words]) -> Words:
    """Every sum of one value from each term, with the first term running fastest."""
    sums = np.zeros(1, np.int64)
    for term in terms:
        sums = np.add.outer(term, sums).reshape(-1)
    return sums
