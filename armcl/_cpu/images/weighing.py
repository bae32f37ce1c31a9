"""The filter with any number of taps, as in PyTorch: rows are scaled across into bytes, and then down.

Both passes add up **pairs**: two neighbouring samples as int16, times two weights. To scale across, a few
rows are first transposed, so that a register has the same pair of columns from each. Then no tap needs a
shuffle, and no sum is taken across a register. The ring holds each two scaled rows as pairs too.
"""

from collections.abc import Sequence
from functools import cache

from armcl._cpu.codegen.memory import call, copy_bytes, emit_prefetch, int16s, int32s, set_bytes
from armcl._cpu.codegen.tiles import transpose_lanes
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.images.levels import Pixels, each_lane, in_order, set_planes
from armcl._cpu.images.state import ROWS_AT_ONCE, WIDTH, Levels, State
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE, NEAREST_CACHE
from armcl._cpu.records import nth, size_of
from armcl._cpu.runtime.jit import routine
from armcl._plan.extents import round_up
from armcl._plan.records import Record

PIXELS = 4  # That are scaled across at once.
CHUNK_BYTES = NEAREST_CACHE // 2  # Of transposed columns, which are weighed while they are in that cache.
_PAIRS_AT_ONCE = ROWS_AT_ONCE // 2


class Term(Record):
    """A pair of rows in the ring, and their two weights."""

    rows: int
    weights: int


@inlined
def ring_size(taps_down: int) -> int:
    """In pairs of rows."""
    return round_up(taps_down // 2 + 1, _PAIRS_AT_ONCE) + _PAIRS_AT_ONCE


def ring_bytes(width: int) -> int:
    """Of a pair of rows."""
    return 3 * 4 * round_up(width, WIDTH)


def table_bytes(width: int, taps_across: int) -> int:
    """Each pixel's first pair as an int32, and then each one's weights."""
    return round_up(width, PIXELS) * (4 + 2 * taps_across + 4)


def transposed_bytes(columns: int, taps_across: int) -> int:
    return 3 * WIDTH * (columns + taps_across + 2 * LANE) // 2


@cache
def weighted_filter(planes: int) -> int:
    """For 1 or 3 colours."""
    chunk = 2 * CHUNK_BYTES // (planes * WIDTH)  # Its columns.

    def weighted_row(state: State, y: int) -> None:
        down, scratch = state.down, state.scratch
        if not state.is_planned:
            _plan(state, planes)
        taps, weights = down.filter_size, int16s(down.weights + 2 * down.filter_size * y)
        # Where taps skip rows, those that they read are numbered in turn.
        is_sparse = down.needed > taps * state.height
        first = taps * y if is_sparse else int32s(down.first)[y]
        size, count = ring_size(taps), 0
        place = (first >> 1) % size
        for k in range(-(first & 1), taps, 2):
            pair = (weights[k] & 0xFFFF if k >= 0 else 0) | (weights[k + 1] << 16 if k + 1 < taps else 0)
            if pair:
                term = nth(Term, scratch.terms, count)
                term.rows, term.weights = scratch.ring + place * scratch.ring_pitch, pair
                count += 1
                while state.filtered <= first + k:
                    row = max(state.filtered, first & -ROWS_AT_ONCE)
                    _read_rows(state, row, is_sparse)
                    to = scratch.ring + (row >> 1) % size * scratch.ring_pitch
                    x = 0
                    while x < state.width:
                        column, stop, column_stop = _chunk(state, x, chunk)
                        transpose(planes, state, column, column_stop)
                        weigh_across(planes, state, x, stop, column >> 1, to)
                        x = stop
                    state.filtered = row + ROWS_AT_ONCE
            place = place + 1 if place + 1 < size else 0
        weigh_down(state, count, planes * round_up(state.width, WIDTH))

    return routine(weighted_row, planes)


@inlined
def _plan(state: State, planes: int) -> None:
    """Give each pixel as many pairs of weights, which begin at an even column."""
    across, width, taps = state.across, state.width, state.across.filter_size
    firsts, starts, padded = int32s(across.first), int32s(state.scratch.tables), round_up(width, PIXELS)
    most = 1
    for x in range(width):
        given, used = int16s(across.weights + 2 * taps * x), taps
        while used and not given[used - 1]:
            used -= 1
        most = max(most, (firsts[x] & 1) + used)
    state.pairs, state.is_planned, state.leap = (most + 1) >> 1, True, ROWS_AT_ONCE
    weights = state.scratch.tables + 4 * padded
    set_bytes(weights, 0, 4 * state.pairs * padded)
    for x in range(padded):
        starts[x] = firsts[min(x, width - 1)] >> 1
    for x in range(width):
        odd = firsts[x] & 1
        own = weights + 4 * state.pairs * x + 2 * odd
        copy_bytes(own, across.weights + 2 * taps * x, 2 * min(taps, 2 * state.pairs - odd))
    set_planes(state.levels, state.scratch.filtered, round_up(width, WIDTH) if planes > 1 else 0)


@inlined
def _chunk(state: State, x: int, columns: int) -> tuple[int, int, int]:
    """For pixels from `x` on that begin within so many columns: the first column, and the ends of both."""
    starts = int32s(state.scratch.tables)
    first, stop = 2 * starts[x] & -LANE, x + PIXELS
    while stop < state.width and 2 * starts[stop] - first < columns:
        stop += PIXELS
    return first, stop, min(2 * (starts[stop - 1] + state.pairs), state.across.needed)


@inlined
def _read_rows(state: State, first: int, is_sparse: bool) -> None:
    """A row beyond the last has no weight, and is not read."""
    taps, firsts = state.down.filter_size, int32s(state.down.first)
    for slot in range(ROWS_AT_ONCE):
        row, wants_next = first + slot, True
        if is_sparse:
            y, k = divmod(row, taps)
            row, wants_next = firsts[y] + k if y < state.height else state.down.needed, k + 1 < taps
        if row < state.down.needed or not slot:
            call(state.routines.read_row, state, min(row, state.down.needed - 1), slot, wants_next)
        else:
            copy_bytes(state.rows[slot], state.rows[0], size_of(Levels))


def _as_pairs(emit: Emitter, register: Value, half: int) -> Value:
    """Each word has four bytes that follow each other. Make pairs of the first two, or of the last two."""
    picks: list[int | None] = [None] * LANE
    for pair in range(4):
        for side in (0, 1):
            picks[2 * ISA.place_in_pairs(pair, side)] = 4 * pair + 2 * half + side
    return each_lane(emit, register, picks)


@emitted(constants=1)
def transpose(emit: Emitter, planes: int, state: State, first: Value, stop: Value) -> None:
    """For each pair of those columns, a register of each colour. Word `i` is of `state.rows[i]`."""
    build, rows, transposed = emit.ir, state.rows, state.scratch.transposed

    def stacked(starts: Sequence[Value], offset: Value) -> list[Value]:
        return [
            emit.join([emit.load(vector(LANE), start, offset) for start in starts[i::4]]) for i in range(4)
        ]

    def turned(registers: list[Value]) -> list[Value]:
        return transpose_lanes(emit, [build.bitcast(one, vector(ROWS_AT_ONCE, 4)) for one in registers])

    def place_of(x: Value, plane: Value) -> Value:
        offset = build.mul(build.sub(x, first), word(planes * WIDTH // 2))
        return build.add(build.add(transposed, offset), build.mul(plane, word(WIDTH)))

    def store(four_columns: Value, to: Value, pair: int) -> None:
        for half in (0, 1):
            emit.store(_as_pairs(emit, four_columns, half), to, (pair + half) * planes * WIDTH)

    def prefetch(place: Value, turn: Value) -> None:
        """Those of the next rows, a quarter of them in each turn. `place` lies in the first of these."""
        quarter = build.mul(build.and_(turn, word(3)), word(ROWS_AT_ONCE // 4))
        for i in range(ROWS_AT_ONCE // 4):
            row = build.add(quarter, word(ROWS_AT_ONCE + i))
            emit_prefetch(emit, build.add(place, build.mul(row, row_stride)))

    row_stride = build.sdiv(rows[0].ahead, word(ROWS_AT_ONCE))
    are_planes = build.zext(build.icmp_signed("==", rows[0].step, word(1)), I64)
    for case in emit.switch(are_planes, (0, 1) if planes > 1 else (1,)):
        if case:
            with emit.walk(word(0), word(planes), 1) as plane:
                starts = [emit.nth(row.starts, plane) for row in rows]
                with emit.walk(first, stop, LANE) as x:
                    prefetch(build.add(starts[0], x), build.udiv(x, word(LANE)))
                    for i, four_columns in enumerate(turned(stacked(starts, x))):
                        store(four_columns, place_of(x, plane), 2 * i)
        else:
            pixels = Pixels(emit, rows[0], LANE)
            starts = [pixels.first_of(row) for row in rows]
            picks = pixels.picks([(i % 4, i // 4) if i < 12 else None for i in range(LANE)])
            with emit.walk(first, stop, 4) as x:
                prefetch(build.add(starts[0], pixels.offset(x)), build.udiv(x, word(4)))
                by_colour = [ISA.look_up(emit, one, picks) for one in stacked(starts, pixels.offset(x))]
                for c, four_columns in enumerate(turned(by_colour)[:3]):
                    store(four_columns, place_of(x, word(c)), 0)


@emitted(constants=1)
def weigh_across(
    emit: Emitter, planes: int, state: State, first: Value, stop: Value, first_pair: Value, to: Value
) -> None:
    """Those pixels of the rows that were transposed, into pairs of rows in the ring."""
    build, scratch, width, pairs = emit.ir, state.scratch, state.width, state.pairs
    tables, ring_pitch, shift = scratch.tables, scratch.ring_pitch, state.across.shift
    weights = build.add(tables, build.mul(_rounded_up(emit, width, PIXELS), word(4)))
    weight_bytes, plane_bytes = build.mul(pairs, word(4)), build.mul(_rounded_up(emit, width, WIDTH), word(4))
    pair_bytes = planes * WIDTH
    columns = build.sub(scratch.transposed, build.mul(first_pair, word(pair_bytes)))
    with emit.walk(first, stop, PIXELS) as x:
        starts, own_weights = [], []
        for pixel in [build.add(x, word(i)) for i in range(PIXELS)]:
            pair = build.sext(emit.load(I32, tables, build.mul(pixel, word(4))), I64)
            starts.append(build.add(columns, build.mul(pair, word(pair_bytes))))
            own_weights.append(build.add(weights, build.mul(pixel, weight_bytes)))
        sums = [_new_sums(emit, shift) for _ in range(planes)]
        with emit.walk(word(0), pairs, 1) as k:
            for i, (start, own) in enumerate(zip(starts, own_weights, strict=True)):
                two = emit.load(vector(2, 2), own, build.mul(k, word(4)))
                for c in range(planes):
                    _add(emit, sums[c][i], build.add(start, build.mul(k, word(pair_bytes))), c * WIDTH, two)
        for c in range(planes):
            levels, place = _rounded(emit, sums[c], shift), build.add(to, build.mul(plane_bytes, word(c)))
            for half in (0, 1):
                paired = _as_pairs(emit, levels, half)
                for lane in range(WIDTH // LANE):
                    rows = build.add(place, build.mul(ring_pitch, word(2 * lane + half)))
                    own = emit.shuffle(paired, paired, range(lane * LANE, (lane + 1) * LANE))
                    emit.store(own, rows, build.mul(x, word(4)))


@emitted()
def weigh_down(emit: Emitter, state: State, term_count: Value, count: Value) -> None:
    """Add up the listed terms, for so many levels."""
    build, terms, to, shift = emit.ir, state.scratch.terms, state.scratch.filtered, state.down.shift
    terms_end = build.add(terms, build.mul(term_count, word(Term.nbytes)))
    with emit.walk(word(0), count, WIDTH) as x:
        sums = _new_sums(emit, shift)
        with emit.walk(terms, terms_end, Term.nbytes) as term:
            start = build.add(emit.record(Term, term).rows, build.mul(x, word(4)))
            two = emit.load(vector(2, 2), term, Term.offset_of("weights"))
            for i, total in enumerate(sums):
                _add(emit, total, start, i * WIDTH, two)
        emit.store(in_order(emit, _rounded(emit, sums, shift)), to, x)


def _rounded_up(emit: Emitter, count: Value, power: int) -> Value:
    return emit.ir.and_(emit.ir.add(count, word(power - 1)), word(-power))


def _new_sums(emit: Emitter, shift: Value) -> list[Value]:
    """Four variables, which begin at one half."""
    half = emit.ir.lshr(emit.ir.shl(word(1), shift), word(1))
    return [emit.variable(emit.splat(half, vector(WIDTH // 4, 4))) for _ in range(4)]


def _add(emit: Emitter, total: Value, address: Value, offset: int, weights: Value) -> None:
    pairs = emit.load(vector(WIDTH // 2, 2), address, offset)
    emit.ir.store(ISA.add_weighted_pairs(emit, emit.ir.load(total), pairs, weights), total)


def _rounded(emit: Emitter, sums: list[Value], shift: Value) -> Value:
    by = emit.splat(shift, vector(WIDTH // 4, 4))
    return ISA.saturate_to_bytes(emit, [emit.ir.ashr(emit.ir.load(total), by) for total in sums])
