"""Turn a schedule into the tables that the walker reads, and prove that they stay in bounds."""

from array import array
from itertools import pairwise

import numpy as np

from armcl._cpu.blocks import as_read
from armcl._cpu.encode import Store, chopped, encode
from armcl._cpu.machine import LINE, whole_lines
from armcl._cpu.schedule import Schedule
from armcl._cpu.stages import Stage
from armcl._cpu.walk import traffic, walker
from armcl._cpu.walk.loops import Steps, dst_offsets, dst_span, pitch, src_offsets, src_span, volume
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Span
from armcl._plan.plan import Plan


class Tables:
    """`address` is that of the walker's table. Each thread that uses it needs `work` bytes of its own."""

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self._store = Store()
        self.work = 0
        job = self._job = [0] * walker.WORDS
        job[walker.SRC_START], job[walker.DST_START] = plan.src_start, plan.dst_start
        job[walker.LEAD], job[walker.SWEEP] = min(schedule.lead, walker.RING - 1), schedule.sweep
        self._list(walker.WALK, [word for loop in schedule.walk for word in loop], 5)
        self._add_stages(plan, schedule)
        if schedule.run:
            starts = dst_offsets([loop for loop in schedule.block if loop.dst >= schedule.run])
            job[walker.RUN], job[walker.PITCH] = schedule.run, pitch(schedule.run)
            self._list(walker.RUNS, starts)
            self._paced(
                traffic.PIECES, _pieces(starts, schedule.run, schedule.grain.piece), traffic.PIECE_WORDS
            )
        if self.work:  # There is scratch, and the slots come before it.
            self.work += LINE * (job[walker.RUNS] + 1) * schedule.sweep
        if schedule.fetch[0] and schedule.stages[0].family == "lines":
            self._add_rows(plan, schedule)
        elif schedule.fetch[0]:
            self._paced(traffic.SRC_LINES, _lines(schedule, as_read(plan, schedule.block), 1))
        if schedule.fetch[1]:
            self._paced(traffic.OTHER_LINES, _lines(schedule, schedule.block, 2))
        self.address = self._store.keep(job)

    def with_constants(self, constants: bytes) -> tuple[int, object]:
        """The address of a walker's table that converts with these, and what keeps it alive."""
        values = np.frombuffer(constants, self._constant).reshape(2, self._channels).take(self._order, 1)
        job = array("q", self._job)
        job[traffic.CONSTANTS] = values.ctypes.data
        return job.buffer_info()[0], (job, values)

    def _list(self, at: int, words: list[int], each: int = 1) -> None:
        self._job[at : at + 2] = len(words) // each, self._store.keep(words)

    def _paced(self, at: int, words: list[int], each: int = 1) -> None:
        """A list that the ticks of one block work through."""
        step = -(-(len(words) // each << traffic.SCALE) // self._job[traffic.TICKS])
        self._job[at : at + 2] = self._store.keep(words), step

    def _scratch(self, needed: Span) -> int:
        """Where a new buffer begins. It has a line to spare at each end."""
        start = self.work + LINE
        self.work = whole_lines(start + needed.stop) + LINE
        return start

    def _add_stages(self, plan: Plan, schedule: Schedule) -> None:
        """Give each stage its scratch, and check that it stays within what it reads and writes."""
        walk = schedule.walk
        words: list[int] = []
        readable = _room(plan.src_span().shifted(-plan.src_start), src_span(walk, 0))
        final = _room(plan.dst_span().shifted(-plan.dst_start), dst_span(walk, 0))
        for number, stage in enumerate(schedule.stages, 1):
            tick = schedule.grain.direct_tick if stage.family == "lines" else schedule.grain.tick
            stage, tick = (chopped(stage, tick), tick) if schedule.lead else (stage, 0)
            read = src_span(stage.loops, stage.size).shifted(stage.src_start)
            written = dst_span(stage.loops, stage.dst_size).shifted(stage.dst_start)
            if number < len(schedule.stages):
                writable = Span(0, written.stop)
                buffers = [self._scratch(writable)] * 2
            elif schedule.run:
                check_bounds("a streamed block", dst_span(schedule.block, 1), final)
                writable = Span(0, volume(schedule.block) // schedule.run * pitch(schedule.run))
                buffers = [self._scratch(writable), self._scratch(writable)]
            else:
                writable, buffers = final, [-1, -1]
            check_bounds("a kernel's source", read, readable)
            check_bounds("a kernel's result", written, writable)
            if stage.rule:
                self._add_constants(plan, walk, stage, stage.rule.work.size)
            kernel, table, ticks = encode(stage, self._store, tick, channels=plan.channels)
            self._job[traffic.TICKS] += ticks
            readable = writable
            words += kernel, table, *buffers
        self._list(walker.STAGES, words, 4)
        self._job[walker.FIRST_STAGES] = self._job[walker.STAGES + 1]

    def _add_constants(self, plan: Plan, walk: list[Steps], stage: Stage, size: int) -> None:
        """Lay out the constants of the stage that converts, and check that it stays within them."""
        places, vary, within, around = stage.constants
        self._constant, self._channels = f"f{size}", plan.channels
        order = np.arange(plan.channels)[:: -1 if plan.backwards else 1]
        self._order = np.tile(order.repeat(within), around)
        steps = []
        if plan.channel is not None:
            # Any other loop that stepped to one of these places would overwrite an element.
            extent, _, stride = plan.loops[plan.channel]
            for n, _, dst, _, back in walk:
                each = within * (dst % stride == 0 and dst < extent * stride)
                steps.append(Steps(n, dst // stride * each, 0, back // stride * each))
        read = src_span(steps + places, stage.inner[0].extent if vary else 1)
        check_bounds("a kernel's constants", read, Span(0, len(self._order)))
        self._list(walker.CHANNEL, [size * word for loop in steps for word in (loop.src, loop.src_back)], 2)

    def _add_rows(self, plan: Plan, schedule: Schedule) -> None:
        """The rows of a direct block, and the source lines that they lie in."""
        stage, carry, job = schedule.stages[0], schedule.carry, self._job
        own = rows = src_offsets(stage.inner)
        carried = []
        if carry:
            check_bounds("a carried row", carry.stray, plan.src_span())
            count = carry.shift // stage.size
            own = rows[:-count]
            carried = [row - (rows[-1] + stage.size - 1) for row in rows[-count:]]  # From their last byte.
            self._list(walker.CHAIN, [word for loop in carry.chain for word in loop[:2]], 2)
            job[walker.CARRIED], job[walker.SHIFT] = count, carry.shift
            kernel, table, _ = encode(stage, self._store, schedule.grain.direct_tick, skip_first=True)
            job[walker.FIRST_STAGES] = self._store.keep([kernel, table, -1, -1])
        self._list(walker.DIRECT_ROWS, carried + own)
        self.work += whole_lines(8 * len(rows))

        along = _lines(schedule, [Steps(stage.size, 1, 0), *stage.outer, *stage.repeats], 1)
        lines = _lines(schedule, schedule.block, 1)  # Fewer, if rows share lines.
        if len(own) * len(along) < len(lines):
            lines = [row + at for row in own for at in along]
        self._paced(traffic.SRC_LINES, lines)
        self._paced(traffic.OTHER_LINES, [row + at for row in carried for at in along])


def _room(owned: Span, walked: Span) -> Span:
    """What a block may touch, from its own origin, wherever the walk puts it."""
    return Span(owned.start - walked.start, owned.stop - walked.stop)


def _pieces(starts: list[int], run: int, piece: int) -> list[int]:
    """The entries of `traffic.PIECES`."""
    cuts, apart = [*range(0, max(1, run - piece // 2), piece), run], pitch(run)
    words: list[int] = []
    for r, start in enumerate(starts):
        for at, end in pairwise(cuts):
            words += start + at, r * apart + at, end - at, r * LINE, -(at == 0)
    return words


def _lines(schedule: Schedule, loops: list[Steps], side: int) -> list[int]:
    """An offset in each cache line that loops over bytes touch, in the source (1) or the destination (2)."""
    start, run, apart = 0, 1, []
    for extent, stride in [
        (loop.extent, loop[side]) for loop in sorted(loops, key=lambda loop: abs(loop[side]))
    ]:
        if abs(stride) < run + LINE:
            start += min(0, (extent - 1) * stride)
            run += (extent - 1) * abs(stride)
        else:
            apart.append(Steps(extent, stride, 0))
    within = [*range(LINE - 1, run - 1, LINE), run - 1]
    step = schedule.walk[0] if schedule.walk else Steps(1, 0, 0)
    if not (step[side] == run and step.extent >= 8):  # Otherwise the block before has mostly fetched it.
        within.insert(0, 0)
    return [row + offset for row in src_offsets(apart, start) for offset in within]
