"""Rows that are dense on both sides change their type. `schedule/converting.py` brings such rows about.

Constants are read where they lie. A row has one pair of them, or else runs along a table of the thread's own,
into which the kernel spreads those of its block.
"""

from functools import cache
from math import lcm

from llvmlite import ir

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.codegen.memory import copy_bytes
from armcl._cpu.emit import I64, Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.kernels.family import Repeats, Stage, keep_offsets
from armcl._cpu.machine import LINE, whole_lines
from armcl._cpu.records import at
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.store import Store
from armcl._cpu.runtime.tasks import ConstantTable
from armcl._cpu.walk.loops import SRC, CutLoop, cut, reach, volume
from armcl._cpu.walk.traffic import State, pump
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.guard import check_bounds
from armcl._plan.op import Rule

# A row whose constants repeat is cut to about this many elements, so that its table stays in the nearest
# cache. It then takes 3 KB of the 32 that Zen 3 has.
REPEATING = 384


@cache
def elements(rule: Rule) -> int:
    """How many are converted at a time: a line of the widest type that they pass through."""
    whole = not rule.pair_size and not (rule.src.floating or rule.dst.floating)
    return LINE // max(rule.src.size, rule.dst.size, 1 if whole else rule.work.size)


class ConvertTable(Repeats):
    count: int  # The elements of a row.
    places: int  # The address of each repeat's place among the constants.
    within: int  # As `Convert` has these.
    channels: int
    spread_count: int  # The constants in each of the thread's two tables.
    spread_bytes: int


class Convert(Stage):
    """`inner` is the longest row that is dense on both sides. Constants vary along `loops[channel]`.

    If the row takes in that loop, it has `channels` of them, each `within` times over, and then begins again.
    `places` are the repeats as they step through channels, or through the row's table.
    """

    name = "convert"

    def __init__(self, loops: list[CutLoop], rule: Rule, channel: int | None) -> None:
        n, size, dst_size = elements(rule), rule.src.size, rule.dst.size
        dense = {loop[1:3]: i for i, loop in enumerate(loops)}
        around, length = sorted(range(len(loops)), key=lambda i: loops[i].dst), 1
        self.within = self.channels = 0
        while (i := dense.get((length * size, length * dst_size))) is not None:
            if i == channel:
                if length >= n:
                    break
                self.within, self.channels = length, loops[i].extent
            around.remove(i)
            length *= loops[i].extent
        self.rule, self.size, self.dst_size = rule, size, dst_size
        self.inner, self.outer = [CutLoop(length, size, dst_size)], []
        self.repeats = [loops[i] for i in around]
        self.places = [CutLoop(loops[i].extent, int(i == channel), 0) for i in around]
        if self.channels:
            period = self.within * self.channels
            whole = lcm(period, n) if lcm(period, n) <= REPEATING else period
            piece = round_up(ceil_div(length, ceil_div(length, REPEATING)), whole)
            if piece < length:
                self.places.insert(0, CutLoop(ceil_div(length, piece), 0, 0))
                self.repeats.insert(0, cut(self.inner[0], piece))
                self.inner, length = [CutLoop(piece, size, dst_size)], piece
            self.spread = 2 * whole_lines(length * rule.work.size)
        self._length = length  # Of the table.
        self.cycles = volume(self.repeats) * (10 + (4 * length if length < n else 4 * ceil_div(length, n)))

    def chop(self, burst: int) -> None:
        row = self.inner[0]
        super().chop(burst)
        if self.inner[0] is not row:
            self.places.insert(0, cut(CutLoop(row.extent, int(self.channels > 0), 0), self.inner[0].extent))

    def channel_reach(self) -> tuple[int, int]:
        """The channels that it reads, from its block's first."""
        if not self.channels:
            return reach(self.places, SRC, 1)
        check_bounds(
            "a kernel's table of constants", reach(self.places, SRC, self.inner[0].extent), (0, self._length)
        )
        return 0, self.channels

    def kernel(self) -> int:
        return _kernel(self.rule)

    def record(self, store: Store) -> tuple[Repeats, int]:
        table = ConvertTable(
            count=self.inner[0].extent,
            places=keep_offsets(store, self.places, SRC),
            within=self.within,
            channels=self.channels,
            spread_count=self._length,
            spread_bytes=self.spread // 2,
        )
        return table, 1


@cache
def _kernel(rule: Rule) -> int:
    code, size = code_of(rule), rule.pair_size // 2

    def convert_block(table: ConvertTable, src: int, dst: int, state: State) -> None:
        a = b = a_step = b_step = vary = 0
        if size:
            constants, vary = at(ConstantTable, state.constants), int(table.channels > 0)
            a_step, b_step = constants.a_step, constants.b_step
            a, b = constants.a + state.channel * a_step, constants.b + state.channel * b_step
            if vary:
                first_a, first_b = a, b
                a = _spread(table, first_a, a_step, size, state.spread, state.a_spread_from)
                b = _spread(
                    table, first_b, b_step, size, state.spread + table.spread_bytes, state.b_spread_from
                )
                state.a_spread_from, state.b_spread_from = first_a, first_b
                a_step = b_step = size
        first, every = 0, table.pump_every or table.repeats
        while first < table.repeats:
            stop = min(first + every, table.repeats)
            convert_rows(
                code,
                table.count,
                vary,
                stop - first,
                table.reads + 8 * first,
                table.writes + 8 * first,
                table.places + 8 * first,
                src,
                dst,
                a,
                a_step,
                b,
                b_step,
            )
            first = stop
            if table.pump_every:
                pump(state)

    return routine(convert_block, code)


@inlined
def _spread(table: ConvertTable, first: int, step: int, size: int, to: int, spread_from: int) -> int:
    """The address of one constant for each element of a row. `to` already holds those of `spread_from`."""
    within, channels, length = table.within, table.channels, table.spread_count
    if step == size and channels == length:
        return first
    if spread_from != first:
        place, left, channel = to, within, 0
        while place < to + length * size:
            copy_bytes(place, first + channel * step, size)
            place, left = place + size, left - 1
            if not left:
                left, channel = within, channel + 1 if channel + 1 < channels else 0
    return to


@emitted(constants=1)
def convert_rows(emit: Emitter, code: int, count: Value, vary: Value, rows: Value, *addresses: Value) -> None:
    """Convert `rows` rows of `count` elements, whose offsets and places in the constants are listed."""
    reads, writes, places, src, dst, *constants = addresses
    rule, build = rule_of(code), emit.ir
    n, work = elements(rule), ir.FloatType() if rule.work.size == 4 else ir.DoubleType()
    pairs = [constants[:2], constants[2:]] if rule.pair_size else []

    def row(r: Value) -> tuple[Value, Value, list[Value]]:
        read, written, place = (
            emit.load(I64, table, build.mul(r, word(8))) for table in (reads, writes, places)
        )
        return (
            build.add(src, read),
            build.add(dst, written),
            [build.add(at, build.mul(place, by)) for at, by in pairs],
        )

    def load(count: int, starts: list[Value], at: Value) -> list[Value]:
        return [
            emit.load(ir.VectorType(work, count), start, build.mul(at, word(rule.work.size)))
            for start in starts
        ]

    def convert(count: int, here: Value, there: Value, at: Value, values: list[Value]) -> None:
        bits = emit.load(vector(count, rule.src.size), here, build.mul(at, word(rule.src.size)))
        emit.store(Lanes(emit, count).convert(rule, bits, *values), there, build.mul(at, word(rule.dst.size)))

    with build.if_else(build.icmp_signed("<", count, word(n))) as (short, long):
        with short, emit.walk(word(0), rows, 1) as r:
            here, there, starts = row(r)
            with emit.walk(word(0), count, 1) as at:
                convert(1, here, there, at, load(1, starts, build.mul(at, vary)))
        with long:
            for case in emit.switch(vary, (0, 1) if pairs else (0,)):
                with emit.walk(word(0), rows, 1) as r:
                    here, there, starts = row(r)
                    same = [emit.shuffle(one, one, [0] * n) for one in load(1, starts, word(0))]
                    with emit.few_steps(count, n) as at:
                        convert(n, here, there, at, load(n, starts, at) if case else same)
