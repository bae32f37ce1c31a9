"""Turn a schedule into the tables that compiled code reads, prove them in bounds, and run them."""

from array import array

import numpy as np

from armcl._cpu import kernels, launch, shapes, threads, walker
from armcl._cpu.machine import HOST, LINE
from armcl._cpu.schedule import Schedule, make_schedule
from armcl._cpu.stages import Stage
from armcl._cpu.steps import Steps, dst_offsets, dst_span, src_offsets, src_span, volume
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Span
from armcl._plan.plan import Plan

PF_IN_FLUSH = 1.0
DST_PF = 1


class Job:
    """A plan, ready to run between any two addresses. Threads may share one."""

    def __init__(self, plan: Plan, schedule: Schedule | None = None) -> None:
        schedule = schedule or make_schedule(plan, HOST)
        self._tables: list[array[int]] = []
        self._blocks = volume(schedule.walk)
        self._threads = schedule.threads
        runs = volume(schedule.block) // schedule.run if schedule.run else 0
        self._work = _whole_lines(schedule.sweep * runs * (LINE + 8))
        stages = self._encode_stages(plan, schedule)

        src_lines, dst_lines, flush, flush_table = [], [], 0, 0
        if schedule.lead:
            src_lines = _lines(schedule, [Steps(n, src, 0) for n, src, *_ in schedule.block], 1)
        if runs:
            paced = min(len(src_lines), int(PF_IN_FLUSH * runs * (schedule.run // LINE)))
            src_lines, later = src_lines[: len(src_lines) - paced], src_lines[len(src_lines) - paced :]
            later += (later[-1:] or [0]) * (runs * (schedule.run // LINE + 1) - paced)
            starts = dst_offsets([loop for loop in schedule.block if loop.dst >= schedule.run])
            flush = walker.flusher()
            flush_table = self._keep([runs, self._keep(starts), schedule.run, self._keep(later)])
        elif schedule.lead and DST_PF:
            dst_lines = _lines(schedule, [Steps(n, dst, 0) for n, _, dst, *_ in schedule.block], 2)
        self._table = self._keep(
            [
                *(len(schedule.walk), self._keep([word for loop in schedule.walk for word in loop])),
                *(len(schedule.stages), self._keep(stages)),
                *(len(src_lines), self._keep(src_lines)),
                *(len(dst_lines), self._keep(dst_lines)),
                *(flush, flush_table, min(schedule.lead, walker.RING - 1), schedule.sweep, runs),
                *(plan.src_start, plan.dst_start),
            ]
        )
        self._walker, self._serial = walker.walker(), launch.serial()

    def run(self, src: int, dst: int) -> None:
        """Copy. The addresses are those of the first elements, and the caller keeps both arrays alive."""
        if self._threads <= 1 and not self._work:
            self._serial(self._walker, self._table, src, dst, 0, self._blocks)
            return
        parts = threads.usable(self._threads)
        memory = np.empty(parts * self._work + LINE, np.uint8)
        work = _whole_lines(memory.ctypes.data) if self._work else 0
        if parts > 1 and threads.claim_pool():
            try:
                launch.parallel()(self._walker, self._table, src, dst, work, self._blocks, self._work, parts)
            finally:
                threads.release_pool()
        else:
            self._serial(self._walker, self._table, src, dst, work, self._blocks)

    def _keep(self, words: list[int]) -> int:
        """The address of a table that lives as long as this job."""
        self._tables.append(table := array("q", words))
        return table.buffer_info()[0]

    def _encode_stages(self, plan: Plan, schedule: Schedule) -> list[int]:
        """Give each stage its scratch, and check that it stays within what it reads and writes."""
        walk, words = schedule.walk, []
        readable = _room(plan.src_span().shifted(-plan.src_start), src_span(walk, 0))
        final = _room(plan.dst_span().shifted(-plan.dst_start), dst_span(walk, 0))
        for stage in schedule.stages:
            loops = stage.loops
            if schedule.run or stage is not schedule.stages[-1]:
                to, writable = self._work + LINE, Span(0, volume(loops) * stage.size)
                self._work = _whole_lines(to + writable.stop + LINE)
            else:
                to, writable = -1, final
            check_bounds("a kernel's source", src_span(loops, stage.size).shifted(stage.src_start), readable)
            check_bounds("a kernel's result", dst_span(loops, stage.size).shifted(stage.dst_start), writable)
            readable = writable
            words += [_kernel(stage), self._encode(stage), to]
        if schedule.run:
            check_bounds("a streamed block", Span(0, volume(schedule.block)), readable)
            check_bounds("a streamed block", dst_span(schedule.block, 1), final)
        return words

    def _encode(self, stage: Stage) -> int:
        offsets = [0] * (2 * volume(stage.repeats))
        offsets[0::2] = src_offsets(stage.repeats, stage.src_start)
        offsets[1::2] = dst_offsets(stage.repeats, stage.dst_start)
        if stage.family == "runs":
            own = [shapes.move_code(stage.size), stage.size, *stage.inner[0][:3]]
        elif stage.family == "transpose":
            down, across = stage.lanes
            own = [shapes.tile_code(across, down)]
            for side, lanes in ((src_offsets(stage.inner), down), (dst_offsets(stage.outer), across)):
                tile = shapes.lane_elements(stage.size) * lanes
                own += [self._keep(side), len(side) - tile, tile]
        else:
            planes = (src_offsets if stage.family == "interleave" else dst_offsets)(stage.outer)
            own = [shapes.weave_code(len(planes), stage.lanes[0]), stage.inner[0].extent, self._keep(planes)]
        return self._keep([len(offsets) // 2, self._keep(offsets), *own])


def _kernel(stage: Stage) -> int:
    if stage.family == "runs":
        return kernels.runs()
    address: int = getattr(kernels, stage.family)(stage.size, HOST.vector)
    return address


def _room(owned: Span, walked: Span) -> Span:
    """What a block may touch, from its own origin, wherever the walk puts it."""
    return Span(owned.start - walked.start, owned.stop - walked.stop)


def _whole_lines(nbytes: int) -> int:
    return -(-nbytes // LINE) * LINE


def _lines(schedule: Schedule, loops: list[Steps], side: int) -> list[int]:
    """An offset in each cache line of one side of a block."""
    start, run, apart = 0, 1, []
    for loop in sorted(loops, key=lambda loop: abs(loop.src)):
        if abs(loop.src) < run + LINE:
            start += min(0, (loop.extent - 1) * loop.src)
            run += (loop.extent - 1) * abs(loop.src)
        else:
            apart.append(loop)
    within = [*range(LINE - 1, run - 1, LINE), run - 1]
    step = schedule.walk[0] if schedule.walk else Steps(1, 0, 0)
    if not (step[side] == run and step.extent >= 8):
        within.insert(0, 0)
    return [row + offset for row in src_offsets(apart, start) for offset in within]
