"""Make one row of a picture, as 4-byte pixels. Each filter is `filter(state, y, to)`.

A filter first scales rows of the source horizontally, into a small ring, and then scales those vertically.
Rows come in rising order, so what the ring holds for one is kept for the next.
"""

from functools import cache

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.codegen.memory import call, copy_bytes, int32s, words
from armcl._cpu.codegen.packed import WIDTH, Packed
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.images.reading import widen_pixels
from armcl._cpu.images.state import State
from armcl._cpu.images.taps import WEIGHTS_AT_ONCE
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.runtime.jit import routine
from armcl._images.plan import COPY, LINEAR, NEAREST, WEIGHTED
from armcl._plan.extents import round_up

ROWS_AT_ONCE = WIDTH // LANE  # That the weighted filter scales horizontally together, one in each lane.
PERMUTES = WIDTH == LINE and ISA.permutes_bytes
PERMUTE_BYTES = 4 * LINE // 8  # Of the list of permutes, for each pixel.
_ZERO = LANE  # To `Packed.each_lane`, this picks a zero.


@inlined
def ring_rows(taps: int) -> int:
    """What the weighted filter needs for so many vertical taps."""
    return round_up(taps, ROWS_AT_ONCE) + ROWS_AT_ONCE


@cache
def filter_of(kind: int, step: int) -> int:
    """For rows whose pixels have `step` bytes."""

    def copy_row(state: State, y: int, to: int) -> None:
        call(state.read_row, state, y, 0)
        if step == 4:
            copy_bytes(to, state.rows[0], 4 * state.width)
        else:
            widen_pixels(step, state.width, state.rows[0], 0, 0, to)

    def nearest_row(state: State, y: int, to: int) -> None:
        call(state.read_row, state, int32s(state.down.first)[y], 0)
        pick_pixels(step, state, state.rows[0], to)

    def linear_row(state: State, y: int, to: int) -> None:
        first = int32s(state.down.first)[y]
        weights = int32s(state.down.weights)[y]  # Two of 16 bits: the upper row's, and then the lower's.
        upper = max(first, 0)
        lower = min(first + 1, state.down.needed - 1) if weights >> 16 else upper
        ring, pitch = state.ring, state.ring_pitch
        if PERMUTES and state.permutes < 0:
            state.permutes = list_permutes(step, state)
        for row in range(upper, lower + 1):
            if state.held[row & 1] != row:
                state.held[row & 1] = row
                call(state.read_row, state, row, 0)
                if PERMUTES and state.permutes:
                    permute_across(step, state, state.rows[0], ring + (row & 1) * pitch)
                else:
                    blend_across(step, state, state.rows[0], ring + (row & 1) * pitch)
        blend_down(state.width, weights, ring + (upper & 1) * pitch, ring + (lower & 1) * pitch, to)

    def weighted_row(state: State, y: int, to: int) -> None:
        first, taps, needed = int32s(state.down.first)[y], state.down.filter_size, state.down.needed
        ring, pitch, size = state.ring, state.ring_pitch, ring_rows(taps)
        row = max(state.filtered, first - first % ROWS_AT_ONCE)
        while row < min(first + taps, needed):
            for lane in range(ROWS_AT_ONCE):
                call(state.read_row, state, min(row + lane, needed - 1), lane)
            weigh_across(step, state, ring + row % size * pitch)
            row += ROWS_AT_ONCE
        state.filtered = row
        rows, place = words(state.lists), first % size
        for k in range(taps):
            rows[k] = ring + place * pitch
            place = place + 1 if place + 1 < size else 0
        weigh_down(state, state.down.weights + 2 * taps * y, to)

    filters = {COPY: copy_row, NEAREST: nearest_row, LINEAR: linear_row, WEIGHTED: weighted_row}
    return routine(filters[kind], step)


def _first_sample(emit: Emitter, firsts: Value, pixel: Value) -> Value:
    """Entry `pixel` of a table of int32."""
    return emit.ir.sext(emit.load(I32, firsts, emit.ir.mul(word(pixel), word(4))), I64)


def _beside_neighbour(step: int, start: int) -> list[int]:
    """The picks that set each level of the pixel at byte `start` beside the next pixel's, both in 16 bits."""
    picks: list[int] = []
    for level in range(start, start + 3):
        picks += level, _ZERO, level + step, _ZERO
    return picks + [_ZERO] * 4


def _neighbours(p: Packed, step: int, firsts: Value, pixels: Value) -> Value:
    """Eight bytes from each of a few pixels: with one permute if they are near each other, or one by one."""
    emit, build, count = p.emit, p.ir, WIDTH // 8

    def one_by_one() -> Value:
        loads = vector(count, 8)(None)
        for i in range(count):
            loaded = emit.load(I64, pixels, build.mul(_first_sample(emit, firsts, i), word(step)))
            loads = build.insert_element(loads, loaded, I32(i))
        return p.cast(loads, 1)

    if not PERMUTES:
        return one_by_one()
    found = emit.variable(vector(LINE)(None))
    with build.if_else(_are_near(emit, step, firsts)) as (near, far):
        with near:
            build.store(_permute(emit, step, firsts, pixels, _picks(emit, step, firsts)), found)
        with far:
            build.store(one_by_one(), found)
    return build.load(found)


def _are_near(emit: Emitter, step: int, firsts: Value) -> Value:
    """Whether eight pixels and their right neighbours lie within two lines."""
    span = emit.ir.sub(_first_sample(emit, firsts, 7), _first_sample(emit, firsts, 0))
    return emit.ir.icmp_signed("<=", span, word(2 * LINE // step - 2))


def _picks(emit: Emitter, step: int, firsts: Value) -> Value:
    """The indices of eight bytes from each of those pixels."""
    build, starts = emit.ir, emit.load(vector(8, 4), firsts)
    starts = build.mul(build.sub(starts, emit.shuffle(starts, starts, [0] * 8)), starts.type([step] * 8))
    starts = build.bitcast(starts, vector(32))
    each_eight_times = emit.shuffle(starts, starts, [i // 8 * 4 for i in range(LINE)])
    return build.add(each_eight_times, vector(LINE)([*range(8)] * 8))


def _permute(emit: Emitter, step: int, firsts: Value, pixels: Value, picks: Value) -> Value:
    start = emit.ir.add(pixels, emit.ir.mul(_first_sample(emit, firsts, 0), word(step)))
    low, high = emit.load(vector(LINE), start), emit.load(vector(LINE), start, LINE)
    return ISA.permute_bytes(emit, low, high, picks)


def _lane_weights(p: Packed, weights: Value, parity: int) -> Value:
    """The pair of weights of each even or each odd pixel, all across that pixel's lane."""
    pairs = p.emit.load(vector(WIDTH // 8, 4), weights)
    return p.emit.shuffle(pairs, pairs, [i // 4 * 2 + parity for i in range(p.count)])


@emitted(constants=1)
def list_permutes(emit: Emitter, step: int, state: State) -> Value:
    """Work out, for every row to come, the picks and the weights of each eight pixels. Are all near?

    Each entry of the list is four lines: picks and weights for the even pixels, and then for the odd ones.
    """
    if not PERMUTES:
        return None
    p, build, near = Packed(emit), emit.ir, emit.variable(word(1))
    all_firsts, all_weights, lists = state.across.first, state.across.weights, state.lists
    with emit.walk(word(0), state.width, 8) as x:
        offset = build.mul(x, word(4))
        firsts, weights = build.add(all_firsts, offset), build.add(all_weights, offset)
        build.store(build.and_(build.load(near), build.zext(_are_near(emit, step, firsts), I64)), near)
        entry, picks = build.add(lists, build.mul(x, word(PERMUTE_BYTES))), _picks(emit, step, firsts)
        for parity in (0, 1):
            emit.store(
                p.each_lane(picks, None, _beside_neighbour(step, 8 * parity)), entry, 2 * parity * LINE
            )
            emit.store(_lane_weights(p, weights, parity), entry, (2 * parity + 1) * LINE)
    return build.load(near)


@emitted(constants=1)
def permute_across(emit: Emitter, step: int, state: State, pixels: Value, to: Value) -> None:
    """`blend_across` in half the instructions."""
    if not PERMUTES:
        return
    p, build, all_firsts, lists = Packed(emit), emit.ir, state.across.first, state.lists
    with emit.walk(word(0), build.mul(state.width, word(4)), 32) as offset:
        entry, sums = build.add(lists, build.mul(offset, word(PERMUTE_BYTES // 4))), []
        for parity in (0, 1):
            picks = emit.load(vector(LINE), entry, 2 * parity * LINE)
            weights = emit.load(vector(LINE), entry, (2 * parity + 1) * LINE)
            pairs = _permute(emit, step, build.add(all_firsts, offset), pixels, picks)
            odd_bytes_cleared = emit.shuffle(pairs, pairs.type(None), [i + i % 2 * LINE for i in range(LINE)])
            sums.append(p.apply("lshr", p.multiply_pairs(odd_bytes_cleared, weights), 4))
        emit.store(p.to_int16(*sums), to, build.add(offset, offset))


@emitted(constants=1)
def pick_pixels(emit: Emitter, step: int, state: State, pixels: Value, to: Value) -> None:
    p, firsts = Packed(emit), state.across.first
    with emit.walk(word(0), emit.ir.mul(state.width, word(4)), WIDTH // 2) as offset:
        with_neighbours = p.cast(_neighbours(p, step, emit.ir.add(firsts, offset), pixels), 4)
        emit.store(emit.shuffle(with_neighbours, with_neighbours, range(0, p.count, 2)), to, offset)


@emitted(constants=1)
def blend_across(emit: Emitter, step: int, state: State, pixels: Value, to: Value) -> None:
    """One load takes both neighbours. The result has four 16-bit values a pixel, with 7 bits of fraction."""
    p, build, firsts, weights = Packed(emit), emit.ir, state.across.first, state.across.weights
    with emit.walk(word(0), state.width, WIDTH // 8) as x:
        offset, sums = build.mul(x, word(4)), []
        loaded = _neighbours(p, step, build.add(firsts, offset), pixels)
        for parity in (0, 1):
            pairs = p.each_lane(loaded, None, _beside_neighbour(step, 8 * parity))
            products = p.multiply_pairs(pairs, _lane_weights(p, build.add(weights, offset), parity))
            sums.append(p.apply("lshr", products, 4))
        emit.store(p.to_int16(*sums), to, build.mul(x, word(8)))


@emitted()
def blend_down(emit: Emitter, count: Value, weights: Value, upper: Value, lower: Value, to: Value) -> None:
    """OpenCV's `((w0 * upper >> 16) + (w1 * lower >> 16) + 2) >> 2`."""
    p, build, halves = Packed(emit), emit.ir, Lanes(emit, WIDTH // 2)
    kind = halves.ints(2)
    upper_weight, lower_weight = emit.splat(weights, kind), emit.splat(build.lshr(weights, word(16)), kind)
    with emit.walk(word(0), build.mul(count, word(4)), WIDTH // 2) as offset:
        in_ring = build.add(offset, offset)
        from_upper = p.multiply_high(emit.load(kind, upper, in_ring), upper_weight)
        from_lower = p.multiply_high(emit.load(kind, lower, in_ring), lower_weight)
        total = halves.apply("add", build.add(from_upper, from_lower), 2)
        emit.store(halves.resize(halves.apply("lshr", total, 2), 1), to, offset)


@emitted(constants=1)
def weigh_across(emit: Emitter, step: int, state: State, to: Value) -> None:
    """Scale the rows that were read last, four pixels of each at a time, with four taps in each load."""
    p, build, across, pitch = Packed(emit), emit.ir, state.across, state.ring_pitch
    firsts, weights, taps, shift = across.first, across.weights, across.filter_size, across.shift
    rows = [emit.nth(state.rows, lane) for lane in range(ROWS_AT_ONCE)]
    weight_bytes = build.mul(taps, word(2))  # Of one pixel.
    with emit.walk(word(0), state.width, 4) as x:
        pixels = [build.add(x, word(i)) for i in range(4)]
        starts = [build.mul(_first_sample(emit, firsts, pixel), word(step)) for pixel in pixels]
        own_weights = [build.add(weights, build.mul(pixel, weight_bytes)) for pixel in pixels]
        sums = _new_sums(p, shift)
        with emit.walk(word(0), taps, WEIGHTS_AT_ONCE) as k:
            for total, start, own in zip(sums, starts, own_weights, strict=True):
                offset = build.add(start, build.mul(k, word(step)))
                loaded = emit.join([emit.load(vector(4, 4), row, offset) for row in rows])
                for tap in (0, 2):
                    pair = _weight_pair(p, own, build.add(k, word(tap)))
                    _accumulate(
                        p, total, p.each_lane(loaded, None, _beside_neighbour(step, tap * step)), pair
                    )
        levels = _rounded(p, sums, shift)
        for lane in range(ROWS_AT_ONCE):
            of_row = emit.shuffle(levels, levels, range(lane * LANE, (lane + 1) * LANE))
            emit.store(of_row, build.add(to, build.mul(pitch, word(lane))), build.mul(x, word(4)))


@emitted()
def weigh_down(emit: Emitter, state: State, weights: Value, to: Value) -> None:
    """`state.lists` has the address of the row for each tap."""
    p, build, rows, taps, shift = Packed(emit), emit.ir, state.lists, state.down.filter_size, state.down.shift
    with emit.walk(word(0), build.mul(state.width, word(4)), WIDTH) as offset:
        sums = _new_sums(p, shift)
        with emit.walk(word(0), taps, 2) as k:
            upper = emit.load(vector(WIDTH), emit.nth(rows, k), offset)
            lower = emit.load(vector(WIDTH), emit.nth(rows, build.add(k, word(1))), offset)
            for pixel, total in enumerate(sums):  # Each lane has four.
                zipped = p.each_lane(upper, lower, _zipped(8 * (pixel // 2), LANE + 8 * (pixel // 2)))
                widened = p.each_lane(zipped, None, _zipped(8 * (pixel % 2), None))
                _accumulate(p, total, widened, _weight_pair(p, weights, k))
        emit.store(_rounded(p, sums, shift), to, offset)


def _zipped(even: int, odd: int | None) -> list[int]:
    """The picks that alternate eight bytes from `even` on with eight from `odd` on, or with zeros."""
    return [pick for i in range(8) for pick in (even + i, _ZERO if odd is None else odd + i)]


def _new_sums(p: Packed, shift: Value) -> list[Value]:
    """Four variables, which begin at one half."""
    half = p.word(p.ir.lshr(p.ir.shl(word(1), shift), word(1)))
    return [p.emit.variable(half) for _ in range(4)]


def _weight_pair(p: Packed, weights: Value, k: Value) -> Value:
    """Weights `k` and `k + 1`, in every word."""
    pair = p.emit.load(vector(1, 4), weights, p.ir.mul(k, word(2)))
    return p.emit.shuffle(pair, pair, [0] * p.count)


def _accumulate(p: Packed, total: Value, levels: Value, weights: Value) -> None:
    p.ir.store(p.ir.add(p.ir.load(total), p.multiply_pairs(levels, weights)), total)


def _rounded(p: Packed, sums: list[Value], shift: Value) -> Value:
    return p.levels([p.ir.ashr(p.ir.load(total), p.word(shift)) for total in sums])
