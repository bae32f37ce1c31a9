"""Turn a schedule into the tables that the walker reads, and prove that they stay in bounds."""

from copy import copy
from typing import Any

import numpy as np

from armcl._cpu.kernels.convert import Convert
from armcl._cpu.kernels.family import Store
from armcl._cpu.machine import LINE, whole_lines
from armcl._cpu.schedule.blocks import as_read
from armcl._cpu.schedule.candidates import spread
from armcl._cpu.schedule.schedule import Schedule
from armcl._cpu.tuning import Tuning
from armcl._cpu.walk import traffic, walker
from armcl._cpu.walk.loops import DST, SRC, CutLoop, Words, offsets, pitch, reach, volume
from armcl._plan.guard import check_bounds
from armcl._plan.plan import Plan

_TABLE_BYTES = 80  # Of a Python array, apart from its words.


class Tables:
    """`address` is that of the walker's table. Each thread that uses it needs `work` bytes of its own."""

    def __init__(self, plan: Plan, schedule: Schedule, tuning: Tuning) -> None:
        self._store, self.work = Store(), 0
        block, _, walk, panel, (fetch_src, fetch_dst), run, _ = schedule
        job = self._job = [0] * walker.WORDS
        job[walker.SRC_START], job[walker.DST_START], job[walker.PANEL] = (
            plan.src_start,
            plan.dst_start,
            panel,
        )
        if walk:
            self._list(walker.WALK, [word for loop in walk for word in loop], 5)
        burst = 0
        if fetch_src or fetch_dst:
            burst = tuning.streamed_burst if schedule.from_registers else tuning.burst
            job[walker.LEAD] = min(-(-tuning.lead // (volume(block) * spread(plan))), walker.RING - 1)
        self._add_stages(plan, schedule, burst)
        if run:
            starts = offsets([loop for loop in block if loop.dst >= run], DST)
            job[walker.RUN], job[walker.PITCH] = run, pitch(run)
            job[walker.RUNS : walker.RUNS + 2] = len(starts), self._store.array(starts)
            self._paced(traffic.PIECES, _pieces(starts, run, burst))
        if self.work:  # There is scratch, and the slots come before it.
            self.work += LINE * (job[walker.RUNS] + 1) * panel
        if fetch_src and schedule.from_registers:
            self._add_rows(plan, schedule, burst)
        elif fetch_src:
            self._paced(traffic.SRC_LINES, _lines(walk, as_read(plan, block), SRC))
        if fetch_dst:
            self._paced(traffic.OTHER_LINES, _lines(walk, block, DST))
        self.address = self._store.keep(job)

    @property
    def nbytes(self) -> int:
        return 8 * sum(map(len, self._store)) + _TABLE_BYTES * len(self._store)

    def _list(self, at: int, words: list[int], each: int = 1) -> None:
        self._job[at : at + 2] = len(words) // each, self._store.keep(words)

    def _paced(self, at: int, entries: Words) -> None:
        """A list that the pumps of one block work through."""
        step = -(-(len(entries) << traffic.SCALE) // self._job[traffic.PUMPS])
        self._job[at : at + 2] = self._store.array(entries), step

    def _scratch(self, nbytes: int) -> int:
        """Where a new buffer begins. It has a line to spare at each end."""
        start = self.work + LINE
        self.work = whole_lines(start + nbytes) + LINE
        return start

    def _add_stages(self, plan: Plan, schedule: Schedule, burst: int) -> None:
        """Give each stage its scratch, and check that it stays within what it reads and writes."""
        block, stages, walk, _, _, run, _ = schedule
        words: list[int] = []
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
                buffers = [self._scratch(written[1])] * 2
            elif run:
                check_bounds("a streamed block", reach(block, DST, 1), final)
                writable = 0, volume(block) // run * pitch(run)
                buffers = [self._scratch(writable[1]), self._scratch(writable[1])]
            else:
                writable, buffers = final, [-1, -1]
            check_bounds("a kernel's source", reach(loops, SRC, stage.size, stage.src_start), readable)
            check_bounds("a kernel's result", written, writable)
            if plan.channel is not None and isinstance(stage, Convert):
                self._add_channels(plan, walk, stage)
            table, pumps = stage.table(self._store, burst)
            self._job[traffic.PUMPS] += pumps
            readable = writable
            words += stage.kernel(), table, *buffers
        self._list(walker.STAGES, words, 4)
        self._job[walker.FIRST_STAGES] = self._job[walker.STAGES + 1]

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
        self._list(walker.CHANNELS, [word for loop in steps for word in (loop.src, loop.src_back)], 2)
        if stage.spread:
            self._job[traffic.SPREAD] = self._scratch(stage.spread)

    def _add_rows(self, plan: Plan, schedule: Schedule, burst: int) -> None:
        """The rows of a block that streams from registers, and the source lines that they lie in."""
        stage: Any = schedule.stages[0]
        carry, job, walk = schedule.carry, self._job, schedule.walk
        own = rows = offsets(stage.inner, SRC)
        carried = rows[:0]
        if carry:
            check_bounds("a carried row", carry.stray, plan.src_span())
            count = carry.shift // stage.size
            own, carried = rows[:-count], rows[-count:] - (rows[-1] + stage.size - 1)  # From their last byte.
            self._list(walker.CHAIN, [word for loop in carry.chain for word in loop[:2]], 2)
            job[walker.CARRIED], job[walker.SHIFT] = count, carry.shift
            table, _ = stage.table(self._store, burst, skip_first=True)
            job[walker.FIRST_STAGES] = self._store.keep([stage.kernel(), table, -1, -1])
        self._list(walker.STREAM_ROWS, [*carried.tolist(), *own.tolist()])
        self.work += whole_lines(8 * len(rows))

        along = _lines(walk, [CutLoop(stage.size, 1, 0), *stage.outer, *stage.repeats], SRC)
        lines = _lines(walk, schedule.block, SRC)  # Fewer, if rows share lines.
        self._paced(traffic.SRC_LINES, min(lines, (own[:, None] + along).ravel(), key=len))
        self._paced(traffic.OTHER_LINES, (carried[:, None] + along).ravel())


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


def _pieces(starts: Words, run: int, piece: int) -> Words:
    """The entries of `traffic.PIECES`."""
    cuts = np.append(np.arange(0, max(1, run - piece // 2), piece), run)
    at, r = cuts[:-1], np.arange(len(starts))[:, None]
    entries = np.empty((len(starts), len(at), traffic.PIECE_WORDS), np.int64)
    for i, column in enumerate(
        (starts[:, None] + at, r * pitch(run) + at, cuts[1:] - at, r * LINE, -1 * (at == 0))
    ):
        entries[..., i] = column
    return entries.reshape(-1, traffic.PIECE_WORDS)


def _lines(walk: list[CutLoop], loops: list[CutLoop], side: int) -> Words:
    """An offset in each cache line that loops over bytes touch on one side."""
    start, run, apart = 0, 1, []
    for extent, stride in [
        (loop.extent, loop[side]) for loop in sorted(loops, key=lambda loop: abs(loop[side]))
    ]:
        if abs(stride) < run + LINE:
            start += min(0, (extent - 1) * stride)
            run += (extent - 1) * abs(stride)
        else:
            apart.append(CutLoop(extent, stride, 0))
    within = np.clip(np.arange(-1, run - 1 + LINE, LINE), 0, run - 1)
    follows = (
        bool(walk) and walk[0][side] == run and walk[0].extent >= 8
    )  # The block before fetched the first.
    return (offsets(apart, SRC, start)[:, None] + within[follows:]).ravel()
