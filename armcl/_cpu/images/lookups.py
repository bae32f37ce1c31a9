"""Gather any samples of a row into registers, by a table that is made once for each picture.

An instruction set looks bytes up within **windows**, mostly of 16 bytes. Each window-sized part of a register
is put together from one or more windows of the row. The table has the offset of each, and its **picks**: for
every byte of the part, its place in that window, or -1. So neither the scale, the step between samples nor
their direction is compiled into a kernel.
"""

from collections.abc import Iterator, Sequence
from functools import cache

from armcl._cpu.codegen.memory import emit_prefetch, int32s, set_bytes, store_low_bytes, words
from armcl._cpu.emit import Emitter, Value, inlined, vector, word
from armcl._cpu.images.levels import WINDOW
from armcl._cpu.images.state import PIXEL, WIDTH, Lookup
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LINE
from armcl._cpu.runtime.jit import routine
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.records import Record

PARTS = WIDTH // WINDOW  # Of a register.
_MANY = 3  # From this many windows on, a kernel loops over them.


class Wanted(Record):
    """For each of `count` columns, the sample there; or if they come in `pairs`, that one and the next."""

    columns: int  # As int32, in rising order.
    count: int
    shift: int  # From a column to its sample.
    step: int  # From one sample to the next, at most 8 bytes either way.
    size: int  # The bytes of each in a register: 1, 2 or `PIXEL`. A pixel's fourth is spare.
    pairs: bool  # A byte of the one then lies beside the same byte of the other.
    last: int  # The sample that has no next.
    table: int  # Scratch of `table_bytes`.


@inlined
def table_bytes(count: int) -> int:
    """At worst, each column takes a window of its own."""
    return round_up(count, 2 * WIDTH) * (WINDOW + 8) + LINE


@cache
def lookup_planner() -> int:
    return routine(plan_lookup)


def plan_lookup(wanted: Wanted, lookup: Lookup) -> None:
    """The registers number a multiple of two, and end by repeating the last column."""
    nbytes = wanted.size << wanted.pairs  # Of a column.
    in_part = WINDOW // nbytes
    parts = round_up(ceil_div(wanted.count, in_part), 2 * PARTS)
    windows, in_window = 1, in_part
    while not _fits(wanted, in_part, in_window):
        in_window = min(in_window - 1, ceil_div(in_part, windows + 1))
        windows = ceil_div(in_part, in_window)
    lookup.windows, lookup.registers = windows, parts // PARTS
    lookup.picks, lookup.offsets = wanted.table, wanted.table + parts * windows * WINDOW
    if windows > 1:
        set_bytes(lookup.picks, -1, parts * windows * WINDOW)

    # A column's picks are one word: the place of its sample in some bytes, and that of the next in others.
    own_bytes = 0x0001_0001_0001_0001 if wanted.pairs else 0x0101_0101
    next_bytes = 0x0100_0100_0100_0100 if wanted.pairs else 0
    within = 0x0202_0202_0101_0000 if wanted.pairs else 0x0202_0100
    for part in range(parts):
        for window in range(windows):
            entry = (part // PARTS * windows + window) * PARTS + part % PARTS
            start = part * in_part + window * in_window
            stop = min(start + in_window, (part + 1) * in_part)
            offset = min(_own(wanted, start), _next(wanted, stop - 1))
            words(lookup.offsets)[entry] = offset
            to = lookup.picks + entry * WINDOW + window * in_window * nbytes
            for i in range(start, stop):
                picks = (_own(wanted, i) - offset) * own_bytes + (_next(wanted, i) - offset) * next_bytes
                store_low_bytes(to + (i - start) * nbytes, picks + within, nbytes)


@inlined
def _own(wanted: Wanted, i: int) -> int:
    """The offset in the row of a column's sample."""
    return (int32s(wanted.columns)[min(i, wanted.count - 1)] >> wanted.shift) * wanted.step


@inlined
def _next(wanted: Wanted, i: int) -> int:
    """That of the second in its pair, or else its own again."""
    own = _own(wanted, i)
    return own + wanted.step if wanted.pairs and own != wanted.last * wanted.step else own


@inlined
def _fits(wanted: Wanted, in_part: int, in_window: int) -> bool:
    """Whether a window always holds so many columns."""
    room = WINDOW - min(wanted.size, PIXEL - 1)
    for first in range(0, wanted.count, in_part):
        for start in range(first, first + in_part, in_window):
            if abs(_next(wanted, min(start + in_window, first + in_part) - 1) - _own(wanted, start)) > room:
                return False
    return True


class Gatherer:
    """Emits the loads of a `Lookup` whose parts take so many windows."""

    def __init__(self, emit: Emitter, lookup: Lookup, windows: int) -> None:
        self._emit, self._offsets, self._picks = emit, lookup.offsets, lookup.picks
        self._unrolled = 1 if windows == _MANY else windows
        self._windows = lookup.windows if windows == _MANY else word(windows)
        self._has_loop = windows == _MANY

    def prefetch(self, register: Value, rows: Sequence[Value]) -> None:
        """Ask for what that register and the next will take of other rows."""
        emit, build = self._emit, self._emit.ir
        for i in range(1 if self._unrolled == 1 and not self._has_loop else 2):
            offset = emit.nth(
                self._offsets, build.mul(build.add(register, word(i)), build.mul(self._windows, word(PARTS)))
            )
            for row in rows:
                emit_prefetch(emit, build.add(row, offset))

    def gather(self, register: Value, rows: Sequence[Value]) -> list[Value]:
        """That register of each row."""
        emit, build = self._emit, self._emit.ir
        first, found = build.mul(register, self._windows), [None] * len(rows)
        for window in range(self._unrolled):
            found = self._add_window(build.add(first, word(window)), rows, found)
        if not self._has_loop:
            return found
        held = [emit.variable(one) for one in found]
        with emit.walk(build.add(first, word(1)), build.add(first, self._windows), 1) as entry:
            for slot, one in zip(
                held, self._add_window(entry, rows, list(map(build.load, held))), strict=True
            ):
                build.store(one, slot)
        return list(map(build.load, held))

    def _add_window(self, entry: Value, rows: Sequence[Value], found: Sequence[Value]) -> list[Value]:
        emit, build = self._emit, self._emit.ir
        picks = emit.load(vector(WIDTH), self._picks, build.mul(entry, word(WIDTH)))
        listed = build.add(self._offsets, build.mul(entry, word(8 * PARTS)))
        offsets = [emit.nth(listed, part) for part in range(PARTS)]
        windows = [emit.join([emit.load(vector(WINDOW), row, offset) for offset in offsets]) for row in rows]
        return [ISA.look_up(emit, own, picks, before) for own, before in zip(windows, found, strict=True)]


def gatherers(emit: Emitter, lookup: Lookup) -> Iterator[Gatherer]:
    """Yield one while each branch is being written: for one window, for two, and for any number."""
    for windows in emit.switch(emit.lesser(lookup.windows, word(_MANY)), range(1, _MANY + 1)):
        yield Gatherer(emit, lookup, windows)
