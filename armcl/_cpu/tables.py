"""Turn a schedule into the tables that compiled code reads, and prove that they stay in bounds."""

from array import array

from armcl._cpu import kernels, shapes, traffic, walker
from armcl._cpu.machine import HOST, LINE
from armcl._cpu.schedule import Schedule
from armcl._cpu.stages import Stage
from armcl._cpu.steps import Steps, cut, dst_offsets, dst_span, src_offsets, src_span, volume
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Span
from armcl._plan.plan import Plan

TICK_BYTES = 512
PIECE = 512
BAND = 32
DST_PF = 1


class Tables:
    """`address` is that of the walker's table. Each thread that uses it needs `work` bytes of its own."""

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self._tables: list[array[int]] = []
        self._ticks = self._buffer = 0
        job = self._job = [0] * walker.WORDS
        self._list(walker.WALK, [word for loop in schedule.walk for word in loop], 5)
        self._list(walker.STAGES, self._encode_stages(plan, schedule), 3)
        job[walker.FIRST_STAGES] = job[walker.STAGES + 1]
        job[walker.SRC_START], job[walker.DST_START] = plan.src_start, plan.dst_start
        job[walker.LEAD], job[walker.SWEEP] = min(schedule.lead, walker.RING - 1), schedule.sweep
        job[traffic.TICKS] = self._ticks
        self.work = self._buffer and LINE * schedule.sweep + self._buffer

        if schedule.stages and schedule.stages[0].family == "lines":
            self._encode_direct(plan, schedule)
        elif self._ticks:
            self._paced(traffic.SRC_LINES, _lines(schedule, [Steps(n, src, 0) for n, src, *_ in schedule.block], 1))
            if schedule.run:
                starts = dst_offsets([loop for loop in schedule.block if loop.dst >= schedule.run])
                self._list(walker.RUNS, starts)
                self._paced(traffic.PIECES, _pieces(starts, schedule.run), traffic.PIECE_WORDS)
                job[walker.RUN], job[walker.BUFFER_BYTES] = schedule.run, self._buffer
                self.work += LINE * len(starts) * schedule.sweep + self._buffer
            elif DST_PF:
                self._paced(traffic.OTHER_LINES, _lines(schedule, [Steps(n, dst, 0) for n, _, dst, *_ in schedule.block], 2))
        self.address = self._keep(job)

    def _list(self, at: int, words: list[int], each: int = 1) -> None:
        self._job[at : at + 2] = len(words) // each, self._keep(words)

    def _paced(self, at: int, words: list[int], each: int = 1) -> None:
        """A list that the ticks of one block work through."""
        self._job[at : at + 2] = self._keep(words), -(-(len(words) // each << traffic.SCALE) // self._ticks)

    def _encode_direct(self, plan: Plan, schedule: Schedule) -> None:
        stage, carry, job = schedule.stages[0], schedule.carry, self._job
        rows = src_offsets(stage.inner)
        own, carried = rows, []
        if carry:
            own, carried = rows[: -carry.shift // stage.size], rows[-carry.shift // stage.size :]
            # From the last byte of the last row, which is where the walker's carry leads.
            carried = [row - rows[-1] - stage.size + 1 for row in carried]
            self._list(walker.CHAIN, [word for loop in carry.chain for word in loop[:2]], 2)
            job[walker.CARRIED], job[walker.SHIFT] = len(carried), carry.shift
            job[walker.FIRST_STAGES] = self._keep([_kernel(stage), self._encode(stage, True, first=True), -1])
        self._list(walker.DIRECT_ROWS, carried + own)
        self.work = _whole_lines(8 * len(rows))
        columns = [Steps(n, src, 0) for n, src, *_ in stage.outer + stage.repeats]
        if stage.size < 16:
            within = _lines(schedule, [Steps(stage.size, 1, 0), *columns], 1)
            lists = [[stage.src_start + row + at for row in side for at in within] for side in (own, carried)]
            whole = _lines(schedule, [Steps(n, src, 0) for n, src, *_ in schedule.block], 1)
            if len(whole) < len(lists[0]): lists[0] = whole
        else:
            lists = [_lines(schedule, [Steps(n, src, 0) for n, src, *_ in schedule.block], 1), [c + row for c in src_offsets(columns) for row in carried[-1:]]]
        self._paced(traffic.SRC_LINES, lists[0])
        self._paced(traffic.OTHER_LINES, lists[1])

    def _keep(self, words: list[int]) -> int:
        """The address of a table that lives as long as this job."""
        self._tables.append(table := array("q", words))
        return table.buffer_info()[0]

    def _encode_stages(self, plan: Plan, schedule: Schedule) -> list[int]:
        """Give each stage its scratch, and check that it stays within what it reads and writes."""
        walk, words = schedule.walk, []
        readable = _room(plan.src_span().shifted(-plan.src_start), src_span(walk, 0))
        final = _room(plan.dst_span().shifted(-plan.dst_start), dst_span(walk, 0))
        for number, stage in enumerate(schedule.stages, 1):
            paced = bool(schedule.lead or schedule.run or stage.family == 'lines')
            stage = _chopped(stage) if paced else stage
            loops = stage.loops
            if schedule.run or number < len(schedule.stages):
                to, writable = self._buffer + LINE, Span(0, dst_span(loops, stage.size).stop + stage.dst_start)
                self._buffer = _whole_lines(to + writable.stop + LINE)
            else:
                to, writable = -1, final
            check_bounds("a kernel's source", src_span(loops, stage.size).shifted(stage.src_start), readable)
            check_bounds("a kernel's result", dst_span(loops, stage.size).shifted(stage.dst_start), writable)
            readable = writable
            words += [_kernel(stage), self._encode(stage, paced), to]
        if schedule.run:
            check_bounds("a streamed block", Span(0, volume(schedule.block)), readable)
            check_bounds("a streamed block", dst_span(schedule.block, 1), final)
        return words

    def _encode(self, stage: Stage, paced: bool, first: bool = False) -> int:
        units = volume(stage.repeats)
        offsets = [0] * (2 * volume(stage.repeats))
        offsets[0::2] = src_offsets(stage.repeats, stage.src_start)
        offsets[1::2] = dst_offsets(stage.repeats, stage.dst_start)
        if stage.family == "runs":
            own = [shapes.move_code(stage.size), stage.size, *stage.inner[0][:3]]
        elif stage.family == "lines":
            tile = shapes.lane_elements(stage.size) * stage.lanes[1]
            side, places, strips = dst_offsets(stage.outer), [], []
            for src, dst in zip(offsets[0::2], offsets[1::2], strict=True):
                for j in [*range(0, len(side) - tile, tile), len(side) - tile]:
                    strips += src + j * stage.size, 8 * len(places)
                    places += [dst + place for place in side[j : j + tile]]
            if first:  # Its first run goes where the last one will cover it.
                places = [place or places[-1] for place in places]
            run = volume(stage.inner) * stage.size
            offsets, units = strips, len(strips) // 2 * run // LINE
            own = [stage.lanes[1], run, self._keep(places)]
        elif stage.family == "transpose":
            down, across = stage.lanes
            own = [shapes.tile_code(across, down)]
            for side, lanes in ((src_offsets(stage.inner), down), (dst_offsets(stage.outer), across)):
                tile = shapes.lane_elements(stage.size) * lanes
                own += [self._keep(side), len(side) - tile, tile]
                units *= -(-len(side) // tile)
            own.append((max(1, BAND // own[3]) - 1) * own[3])
        else:
            planes = (src_offsets if stage.family == "interleave" else dst_offsets)(stage.outer)
            own = [shapes.weave_code(len(planes), stage.lanes[0]), stage.inner[0].extent, self._keep(planes)]
        every = min(units, max(1, round(TICK_BYTES * units / (volume(stage.loops) * stage.size)))) if paced else 0
        self._ticks += every and not first and units // every
        return self._keep([len(offsets) // 2, self._keep(offsets), every, *own])


def _kernel(stage: Stage) -> int:
    if stage.family == "runs":
        return kernels.runs()
    if stage.family == "transpose":
        return kernels.transpose(stage.size, HOST.vector)
    if stage.family == "lines":
        return kernels.lines(stage.size, HOST.vector)
    return kernels.weave(stage.size, HOST.vector, int(stage.family == "interleave"))


def _chopped(stage: Stage) -> Stage:
    """Cut long rows, since a kernel ticks only between two."""
    if stage.family in ("transpose", "lines"):
        return stage
    row, each = stage.inner[0], volume(stage.outer) * stage.size
    step = 1 if stage.family == "runs" else LINE // stage.size
    piece = -(-row.extent // max(1, round(row.extent * each / TICK_BYTES)) // step) * step
    if piece >= row.extent:
        return stage
    return stage._replace(inner=[row._replace(extent=piece)], repeats=[cut(row, piece), *stage.repeats])


def _pieces(starts: list[int], run: int) -> list[int]:
    cuts = range(0, max(1, run - PIECE // 2), PIECE)
    entries = [(start + at, r * run + at, r * LINE, -(at == 0)) for r, start in enumerate(starts) for at in cuts]
    return [word for entry in entries for word in entry] + [0, len(starts) * run]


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
