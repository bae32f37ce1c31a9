"""Turn a schedule into the tables that the walker reads, and prove that they stay in bounds."""

from copy import copy
from typing import cast

import numpy as np

from armcl._cpu.kernels.convert import Convert
from armcl._cpu.kernels.streamed import Streamed
from armcl._cpu.machine import HOST, LINE, whole_lines
from armcl._cpu.runtime.store import Store
from armcl._cpu.schedule.blocks import as_read
from armcl._cpu.schedule.candidates import spread
from armcl._cpu.schedule.schedule import Schedule
from armcl._cpu.walk import traffic, walker
from armcl._cpu.walk.loops import DST, SRC, CutLoop, Words, offsets, pitch, reach, volume
from armcl._cpu.walk.traffic import Paced, Piece
from armcl._cpu.walk.walker import IN_DESTINATION, ChainLoop, StageEntry, WalkLoop, WalkTable
from armcl._plan.extents import ceil_div
from armcl._plan.guard import check_bounds
from armcl._plan.plan import Plan


class Tables:
    """`address` is that of the walker's table. Each thread that uses it needs `work` bytes of its own."""

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self._store, self.work = Store(), 0
        block, _, walk, panel, (fetch_src, fetch_dst), run, _, pace = schedule
        job = self._job = WalkTable(src_start=plan.src_start, dst_start=plan.dst_start, panel=panel)
        self._loops = [
            WalkLoop(extent=extent, src=src, dst=dst, src_back=src_back, dst_back=dst_back)
            for extent, src, dst, src_back, dst_back in walk
        ]
        burst = 0
        if fetch_src or fetch_dst:
            burst = pace.streamed_burst if schedule.from_registers else pace.burst
            job.lead = min(ceil_div(pace.lead, volume(block) * spread(plan)), walker.RING - 1)
        self._add_stages(plan, schedule, burst)
        if run:
            starts = offsets([loop for loop in block if loop.dst >= run], DST)
            job.run, job.pitch = run, pitch(run)
            job.runs, job.run_count = self._store.keep(starts.tobytes()), len(starts)
            job.pieces = self._paced(_pieces(starts, run, burst))
        if self.work:  # There is scratch, and the slots come before it.
            self.work += LINE * (job.run_count + 1) * panel
        if fetch_src and schedule.from_registers:
            self._add_rows(plan, schedule, burst)
        elif fetch_src:
            job.src_lines = self._paced(_lines(walk, as_read(plan, block), SRC))
        if fetch_dst:
            job.other_lines = self._paced(_lines(walk, block, DST))
        if walk:
            job.loops, job.loop_count = self._store.records(self._loops), len(walk)
        self.address = self._store.record(job)
        del self._job, self._loops  # A cached plan keeps only their bytes.

    @property
    def nbytes(self) -> int:
        return self._store.nbytes

    def _paced(self, entries: np.ndarray[tuple[int, ...], np.dtype[np.generic]]) -> Paced:
        step = ceil_div(len(entries) << traffic.SCALE, self._job.pumps)
        return Paced(entries=self._store.keep(entries.tobytes()), step=step)

    def _scratch(self, nbytes: int) -> int:
        """Where a new buffer begins. It has a line to spare at each end."""
        start = self.work + LINE
        self.work = whole_lines(start + nbytes) + LINE
        return start

    def _add_stages(self, plan: Plan, schedule: Schedule, burst: int) -> None:
        """Give each stage its scratch, and check that it stays within what it reads and writes."""
        block, stages, walk, run = schedule.block, schedule.stages, schedule.walk, schedule.run
        entries = []
        readable, final = _room(plan, walk, SRC), _room(plan, walk, DST)
        for stage in stages:
            last = stage is stages[-1]
            if burst:
                stage = copy(stage)
                stage.chop(burst)
            loops = stage.loops
            written = reach(loops, DST, stage.dst_size, stage.dst_start)
            if not last:
                writable = 0, written[1]
                even = odd = self._scratch(written[1])
            elif run:
                check_bounds("a streamed block", reach(block, DST, 1), final)
                writable = 0, volume(block) // run * pitch(run)
                even, odd = self._scratch(writable[1]), self._scratch(writable[1])
            else:
                writable, even, odd = final, IN_DESTINATION, IN_DESTINATION
            check_bounds("a kernel's source", reach(loops, SRC, stage.size, stage.src_start), readable)
            check_bounds("a kernel's result", written, writable)
            if plan.channel is not None and isinstance(stage, Convert):
                self._add_channels(plan, walk, stage)
            table, pumps = stage.table(self._store, burst)
            self._job.pumps += pumps
            readable = writable
            entries.append(StageEntry(kernel=stage.kernel(), table=table, even_scratch=even, odd_scratch=odd))
        self._job.stages = self._job.first_stages = self._store.records(entries)
        self._job.stage_count = len(entries)

    def _add_channels(self, plan: Plan, walk: list[CutLoop], stage: Convert) -> None:
        """How the walk steps through the constants, and the check that it and the stage stay within them."""
        extent, _, stride = plan.loops[plan.channel]  # type: ignore[index]
        steps = []
        for n, _, dst, _, back in walk:
            # Any other loop that stepped to one of these places would overwrite an element.
            along = dst % stride == 0 and dst < extent * stride
            steps.append(CutLoop(n, dst // stride * along, 0, back // stride * along))
        low, high = stage.channel_reach()
        check_bounds("a kernel's constants", reach(steps, SRC, high - low, low), (0, extent))
        self._job.has_channels = True
        for loop, step in zip(self._loops, steps, strict=True):
            loop.channel, loop.channel_back = step.src, step.src_back
        if stage.spread:
            self._job.spread = self._scratch(stage.spread)

    def _add_rows(self, plan: Plan, schedule: Schedule, burst: int) -> None:
        """The rows of a block that streams from registers, and the source lines that they lie in."""
        stage = cast(Streamed, schedule.stages[0])
        carry, job, walk = schedule.carry, self._job, schedule.walk
        own = rows = offsets(stage.inner, SRC)
        carried = rows[:0]
        if carry:
            check_bounds("a carried row", carry.stray, plan.src_span())
            count = carry.shift // stage.size
            own, carried = rows[:-count], rows[-count:] - (rows[-1] + stage.size - 1)  # From their last byte.
            chain = [ChainLoop(extent=loop.extent, src=loop.src) for loop in carry.chain]
            job.chain, job.chain_count = self._store.records(chain), len(chain)
            job.carried, job.shift = count, carry.shift
            table, _ = stage.table(self._store, burst, skip_first=True)
            job.first_stages = self._store.record(
                StageEntry(
                    kernel=stage.kernel(),
                    table=table,
                    even_scratch=IN_DESTINATION,
                    odd_scratch=IN_DESTINATION,
                )
            )
        job.stream_rows, job.stream_row_count = self._store.keep(carried.tobytes() + own.tobytes()), len(rows)
        self.work += whole_lines(8 * len(rows))

        along = _lines(walk, [CutLoop(stage.size, 1, 0), *stage.outer, *stage.repeats], SRC)
        lines = _lines(walk, schedule.block, SRC)  # Fewer, if rows share lines.
        job.src_lines = self._paced(min(lines, (own[:, None] + along).ravel(), key=len))
        job.other_lines = self._paced((carried[:, None] + along).ravel())


def _room(plan: Plan, walk: list[CutLoop], side: int) -> tuple[int, int]:
    """What a block may touch, from its own origin, wherever the walk puts it."""
    start, stop = 0, plan.src_size if side == SRC else plan.itemsize
    for loop in plan.loops:
        if loop[side] < 0:
            start += (loop[0] - 1) * loop[side]
        else:
            stop += (loop[0] - 1) * loop[side]
    low, high = reach(walk, side, 0)
    return start - low, stop - high


def _pieces(starts: Words, run: int, piece: int) -> np.ndarray[tuple[int], np.dtype[np.void]]:
    """Each run, cut into pieces of about so many bytes."""
    cuts = np.append(np.arange(0, max(1, run - piece // 2), piece), run)
    within, number = cuts[:-1], np.arange(len(starts))[:, None]
    pieces = Piece.zeros(len(starts) * len(within))
    by_run = pieces.reshape(len(starts), len(within))
    by_run["offset"] = starts[:, None] + within
    by_run["position"] = number * pitch(run) + within
    by_run["length"] = cuts[1:] - within
    by_run["held"] = number * LINE
    by_run["begins"][:, 0] = -1
    return pieces


def _lines(walk: list[CutLoop], loops: list[CutLoop], side: int) -> Words:
    """An offset in each cache line that loops over bytes touch on one side."""
    start, run, apart = 0, 1, []
    for extent, stride in [
        (loop.extent, loop[side]) for loop in sorted(loops, key=lambda loop: abs(loop[side]))
    ]:
        if abs(stride) < run + HOST.line:
            start += min(0, (extent - 1) * stride)
            run += (extent - 1) * abs(stride)
        else:
            apart.append(CutLoop(extent, stride, 0))
    within = np.clip(np.arange(-1, run - 1 + HOST.line, HOST.line), 0, run - 1)
    # If it follows the block before, that has fetched its first line.
    follows = bool(walk) and walk[0][side] == run and walk[0].extent >= 8
    return (offsets(apart, SRC, start)[:, None] + within[follows:]).ravel()
