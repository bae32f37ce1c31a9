"""Make one row of a picture, as 4-byte pixels. Each filter is `filter(record, state, y, to)`.

Rows come in rising order, so what was filtered across for one is kept for the next.
"""

from functools import cache

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.codegen.memory import address_of, call, copy_bytes, words
from armcl._cpu.codegen.packed import WIDTH, Packed
from armcl._cpu.emit import I32, I64, Emitter, Table, Value, operation, vector, word
from armcl._cpu.images import records as r
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.runtime.jit import routine
from armcl._images.taps import COPY, LINEAR, NEAREST

AT_ONCE = WIDTH // LANE  # Rows that weighted taps cross together, one in each lane.
PERMUTES = WIDTH == LINE and ISA.permutes_bytes
PERMUTE_BYTES = 4 * LINE // 8  # Of the list of permutes, for each pixel.


@cache
def filter_of(kind: int, step: int) -> int:
    """For rows whose pixels have `step` bytes."""

    def copy_row(record: Table, own: int, y: int, to: int) -> None:
        call(record[r.READ], address_of(record), own, y, 0)
        copy_bytes(to, words(own)[r.PIXELS], 4 * record[r.WIDTH])

    def nearest_row(record: Table, own: int, y: int, to: int) -> None:
        call(record[r.READ], address_of(record), own, index_at(record[r.DOWN], y), 0)
        pick_pixels(step, address_of(record), words(own)[r.PIXELS], to)

    def linear_row(record: Table, own: int, y: int, to: int) -> None:
        state, weights = words(own), index_at(record[r.DOWN + 1], y)
        ring, pitch, first = state[r.WORK] + record[r.RING], record[r.RING_PITCH], index_at(record[r.DOWN], y)
        upper = max(first, 0)
        lower = min(first + 1, record[r.ROWS] - 1) if weights >> 16 else upper
        permutes = ring + 2 * pitch
        if PERMUTES and state[r.HELD] == state[r.HELD + 1]:  # This is the first row.
            state[r.NEAR] = list_permutes(step, address_of(record), permutes)
        for row in range(upper, lower + 1):
            if state[r.HELD + (row & 1)] != row:
                state[r.HELD + (row & 1)] = row
                call(record[r.READ], address_of(record), own, row, 0)
                pixels, blended = state[r.PIXELS], ring + (row & 1) * pitch
                if PERMUTES and state[r.NEAR]:
                    permute_across(step, address_of(record), permutes, pixels, blended)
                else:
                    blend_across(step, address_of(record), pixels, blended)
        blend_down(record[r.WIDTH], weights, ring + (upper & 1) * pitch, ring + (lower & 1) * pitch, to)

    def weighted_row(record: Table, own: int, y: int, to: int) -> None:
        state, first, taps = words(own), index_at(record[r.DOWN], y), record[r.DOWN + 2]
        ring, pitch, size = state[r.WORK] + record[r.RING], record[r.RING_PITCH], record[r.RING_ROWS]
        row = max(state[r.HELD], first - first % AT_ONCE)
        while row < min(first + taps, record[r.ROWS]):
            for lane in range(AT_ONCE):
                call(record[r.READ], address_of(record), own, min(row + lane, record[r.ROWS] - 1), lane)
            weigh_across(step, address_of(record), own + 8 * r.PIXELS, ring + row % size * pitch, pitch)
            row += AT_ONCE
        state[r.HELD] = row
        rows, at = words(ring + size * pitch), first % size
        for k in range(taps):
            rows[k], at = ring + at * pitch, at + 1 if at + 1 < size else 0
        weigh_down(address_of(record), address_of(rows), record[r.DOWN + 1] + 2 * taps * y, to)

    chosen = {COPY: copy_row, NEAREST: nearest_row, LINEAR: linear_row}.get(kind, weighted_row)
    return routine(chosen, step)


def _index_at(emit: Emitter, table: Value, i: Value) -> Value:
    """Entry `i` of a table of int32."""
    return emit.ir.sext(emit.load(I32, table, emit.ir.mul(word(i), word(4))), I64)


index_at = operation()(_index_at)


def _pairs(step: int, first: int) -> list[int]:
    """The picks that set each level of the pixel at byte `first` beside the next pixel's, in 16 bits."""
    return [pick for c in range(3) for k in (0, step) for pick in (first + c + k, LANE)] + [LANE] * 4


def _neighbours(p: Packed, step: int, first: Value, pixels: Value) -> Value:
    """Eight bytes from each of a few pixels: with one permute if they are near each other, or one by one."""
    emit, build, n = p.emit, p.ir, WIDTH // 8

    def one_by_one() -> Value:
        both = vector(n, 8)(None)
        for i in range(n):
            loaded = emit.load(I64, pixels, build.mul(_index_at(emit, first, i), word(step)))
            both = build.insert_element(both, loaded, I32(i))
        return p.cast(both, 1)

    if not PERMUTES:
        return one_by_one()
    found = emit.variable(vector(LINE)(None))
    with build.if_else(_are_near(emit, step, first)) as (near, far):
        with near:
            build.store(_permute(emit, step, first, pixels, _picks(emit, step, first)), found)
        with far:
            build.store(one_by_one(), found)
    return build.load(found)


def _are_near(emit: Emitter, step: int, first: Value) -> Value:
    """Whether eight pixels and their right neighbours lie within two lines."""
    span = emit.ir.sub(_index_at(emit, first, 7), _index_at(emit, first, 0))
    return emit.ir.icmp_signed("<=", span, word(2 * LINE // step - 2))


def _picks(emit: Emitter, step: int, first: Value) -> Value:
    """The indices of eight bytes from each of them."""
    build, starts = emit.ir, emit.load(vector(8, 4), first)
    starts = build.mul(build.sub(starts, emit.shuffle(starts, starts, [0] * 8)), starts.type([step] * 8))
    starts = build.bitcast(starts, vector(32))
    return build.add(
        emit.shuffle(starts, starts, [i // 8 * 4 for i in range(LINE)]), vector(LINE)([*range(8)] * 8)
    )


def _permute(emit: Emitter, step: int, first: Value, pixels: Value, picks: Value) -> Value:
    start = emit.ir.add(pixels, emit.ir.mul(_index_at(emit, first, 0), word(step)))
    low, high = (emit.load(vector(LINE), start, at) for at in (0, LINE))
    return ISA.permute_bytes(emit, low, high, picks)


def _spread(p: Packed, weights: Value, k: int) -> Value:
    """The weights of the even or the odd pixels, each across its lane."""
    own = p.emit.load(vector(WIDTH // 8, 4), weights)
    return p.emit.shuffle(own, own, [i // 4 * 2 + k for i in range(p.count)])


@operation(constants=1)
def list_permutes(emit: Emitter, step: int, record: Value, to: Value) -> Value:
    """Work out, for every row to come, the picks and the weights of each eight pixels. Are all near?"""
    if not PERMUTES:
        return None
    p, build, near = Packed(emit), emit.ir, emit.variable(word(1))
    with emit.walk(word(0), build.mul(emit.entry(record, r.WIDTH), word(4)), 32) as at:
        first, weights = (build.add(emit.entry(record, r.ACROSS + i), at) for i in (0, 1))
        build.store(build.and_(build.load(near), build.zext(_are_near(emit, step, first), I64)), near)
        entry, picks = build.add(to, build.mul(at, word(PERMUTE_BYTES // 4))), _picks(emit, step, first)
        for k in (0, 1):
            emit.store(p.each_lane(picks, None, _pairs(step, 8 * k)), entry, 2 * k * LINE)
            emit.store(_spread(p, weights, k), entry, (2 * k + 1) * LINE)
    return build.load(near)


@operation(constants=1)
def permute_across(
    emit: Emitter, step: int, record: Value, permutes: Value, pixels: Value, to: Value
) -> None:
    """`blend_across` in half the instructions."""
    if not PERMUTES:
        return
    p, build, first, sums = Packed(emit), emit.ir, emit.entry(record, r.ACROSS), []
    with emit.walk(word(0), build.mul(emit.entry(record, r.WIDTH), word(4)), 32) as at:
        entry = build.add(permutes, build.mul(at, word(PERMUTE_BYTES // 4)))
        for k in (0, 1):
            picks, weights = (emit.load(vector(LINE), entry, (2 * k + i) * LINE) for i in (0, 1))
            pairs = _permute(emit, step, build.add(first, at), pixels, picks)
            pairs = emit.shuffle(pairs, pairs.type(None), [i + i % 2 * LINE for i in range(LINE)])
            sums.append(p.apply("lshr", p.multiply_pairs(pairs, weights), 4))
        emit.store(p.to_int16(*sums), to, build.add(at, at))


@operation(constants=1)
def pick_pixels(emit: Emitter, step: int, record: Value, pixels: Value, to: Value) -> None:
    p, first = Packed(emit), emit.entry(record, r.ACROSS)
    with emit.walk(word(0), emit.ir.mul(emit.entry(record, r.WIDTH), word(4)), WIDTH // 2) as at:
        both = p.cast(_neighbours(p, step, emit.ir.add(first, at), pixels), 4)
        emit.store(emit.shuffle(both, both, range(0, p.count, 2)), to, at)


@operation(constants=1)
def blend_across(emit: Emitter, step: int, record: Value, pixels: Value, to: Value) -> None:
    """One load takes both neighbours. The result has four 16-bit values a pixel, with 7 bits of fraction."""
    p, build, n = Packed(emit), emit.ir, WIDTH // 8
    first, weights = emit.entry(record, r.ACROSS), emit.entry(record, r.ACROSS + 1)
    with emit.walk(word(0), emit.entry(record, r.WIDTH), n) as x:
        both = _neighbours(p, step, build.add(first, build.mul(x, word(4))), pixels)
        sums = []
        for k in (0, 1):
            spread = _spread(p, build.add(weights, build.mul(x, word(4))), k)
            sums.append(
                p.apply("lshr", p.multiply_pairs(p.each_lane(both, None, _pairs(step, 8 * k)), spread), 4)
            )
        emit.store(p.to_int16(*sums), to, build.mul(x, word(8)))


@operation()
def blend_down(emit: Emitter, count: Value, weights: Value, upper: Value, lower: Value, to: Value) -> None:
    p, build, halves = Packed(emit), emit.ir, Lanes(emit, WIDTH // 2)
    kind = halves.ints(2)
    rows = (upper, emit.splat(weights, kind)), (lower, emit.splat(build.lshr(weights, word(16)), kind))
    with emit.walk(word(0), build.mul(count, word(4)), WIDTH // 2) as at:
        parts = [p.multiply_high(emit.load(kind, row, build.add(at, at)), weight) for row, weight in rows]
        emit.store(
            halves.resize(halves.apply("lshr", halves.apply("add", build.add(*parts), 2), 2), 1), to, at
        )


@operation(constants=1)
def weigh_across(emit: Emitter, step: int, record: Value, sources: Value, to: Value, pitch: Value) -> None:
    """Four pixels of each row at a time, with four taps in each load."""
    p, build = Packed(emit), emit.ir
    first, weights, taps, point = (emit.entry(record, r.ACROSS + i) for i in range(4))
    rows, each = [emit.entry(sources, lane) for lane in range(AT_ONCE)], build.mul(taps, word(2))
    with emit.walk(word(0), emit.entry(record, r.WIDTH), 4) as x:
        pixels = [build.add(x, word(i)) for i in range(4)]
        starts = [build.mul(_index_at(emit, first, pixel), word(step)) for pixel in pixels]
        owns, sums = [build.add(weights, build.mul(pixel, each)) for pixel in pixels], _sums(p, point)
        with emit.walk(word(0), taps, 4) as k:
            for total, start, own in zip(sums, starts, owns, strict=True):
                at = build.add(start, build.mul(k, word(step)))
                loaded = emit.join([emit.load(vector(4, 4), row, at) for row in rows])
                for half in (0, 1):
                    pair = _pair_at(p, own, build.add(k, word(2 * half)))
                    _add(p, total, p.each_lane(loaded, None, _pairs(step, 2 * half * step)), pair)
        levels = _levels(p, sums, point)
        for lane in range(AT_ONCE):
            part = emit.shuffle(levels, levels, range(lane * LANE, (lane + 1) * LANE))
            emit.store(part, build.add(to, build.mul(pitch, word(lane))), build.mul(x, word(4)))


@operation()
def weigh_down(emit: Emitter, record: Value, rows: Value, weights: Value, to: Value) -> None:
    p, build = Packed(emit), emit.ir
    taps, point = emit.entry(record, r.DOWN + 2), emit.entry(record, r.DOWN + 3)
    with emit.walk(word(0), build.mul(emit.entry(record, r.WIDTH), word(4)), WIDTH) as at:
        sums = _sums(p, point)
        with emit.walk(word(0), taps, 2) as k:
            two = build.add(rows, build.mul(k, word(8)))
            upper, lower = (emit.load(vector(WIDTH), emit.entry(two, i), at) for i in (0, 1))
            for i, total in enumerate(sums):
                zipped = p.each_lane(upper, lower, [i // 2 * 8 + j // 2 + j % 2 * LANE for j in range(LANE)])
                wide = p.each_lane(zipped, None, [LANE if j % 2 else i % 2 * 8 + j // 2 for j in range(LANE)])
                _add(p, total, wide, _pair_at(p, weights, k))
        emit.store(_levels(p, sums, point), to, at)


def _sums(p: Packed, point: Value) -> list[Value]:
    """Four variables, which begin at one half."""
    half = p.word(p.ir.lshr(p.ir.shl(word(1), point), word(1)))
    return [p.emit.variable(half) for _ in range(4)]


def _pair_at(p: Packed, weights: Value, k: Value) -> Value:
    one = p.emit.load(vector(1, 4), weights, p.ir.mul(k, word(2)))
    return p.emit.shuffle(one, one, [0] * p.count)


def _add(p: Packed, total: Value, levels: Value, weights: Value) -> None:
    p.ir.store(p.ir.add(p.ir.load(total), p.multiply_pairs(levels, weights)), total)


def _levels(p: Packed, sums: list[Value], point: Value) -> Value:
    return p.levels([p.ir.ashr(p.ir.load(total), p.word(point)) for total in sums])
