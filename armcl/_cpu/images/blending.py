"""OpenCV's bilinear filter. It blends each two neighbours across into 15 bits, and then two such rows.

Planes are blended one by one, and pixels as they are, with a spare fourth byte. Rows come in rising order.
One that two rows of the result share is kept in a ring of two; the others never leave the registers.
"""

from collections.abc import Sequence
from functools import cache

from armcl._cpu.codegen.memory import call, int16s, int32s, store_low_bytes
from armcl._cpu.emit import Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.images import lookups
from armcl._cpu.images.levels import interleaved, lowest, set_pixels, set_planes
from armcl._cpu.images.lookups import Gatherer, Wanted, gatherers
from armcl._cpu.images.state import PIXEL, WIDTH, Levels, Lookup, State
from armcl._cpu.isa import ISA
from armcl._cpu.records import local
from armcl._cpu.runtime.jit import routine
from armcl._plan.extents import round_up

# How two new rows are blended. If all weights are one half, a sum gives the same bits; and if the pairs of
# neighbours also follow each other, that needs no lookup.
WEIGHED, AVERAGED, HALVED = range(3)
_HALVES = 1024 << 16 | 1024
_SHARED_LEAP = 4  # The rows by which prefetches lead where all are read. Measured on crops, on Zen 5.
_HALVES_PIXELS = ISA.loads_channels
_HALVED_STEPS = (1, 3, 4) if _HALVES_PIXELS else (1,)


@inlined
def ring_bytes(width: int) -> int:
    """Of a row in the ring, or of one half of the weights."""
    return 2 * PIXEL * round_up(width, 2 * WIDTH)


def table_bytes(width: int) -> int:
    return 2 * ring_bytes(width) + lookups.table_bytes(width)


@cache
def linear_filter() -> int:
    return routine(linear_row)


def linear_row(state: State, y: int) -> None:
    firsts, scratch, lookup = int32s(state.down.first), state.scratch, state.lookup
    weights = int32s(state.down.weights)[y]  # Two of 16 bits: the upper row's, and then the lower's.
    upper = max(firsts[y], 0)
    lower = min(firsts[y] + 1, state.down.needed - 1) if weights >> 16 else upper
    following = firsts[y + 1] if y + 1 < state.height else state.down.needed + 1
    state.leap = max(following - upper, 2)
    if not state.is_planned:
        _plan(state)
    is_shared = state.held[upper & 1] == upper or following <= lower or upper == lower
    runs, across = _runs(state), scratch.tables
    ring_pitch, in_ring = scratch.ring_pitch, lookup.registers * WIDTH
    if is_shared and state.blend == WEIGHED:
        state.leap = _SHARED_LEAP
        for row in range(upper, lower + 1):
            if state.held[row & 1] != row:
                state.held[row & 1] = row
                call(state.routines.read_row, state, row, 0, row < lower or following <= row + 1)
                for c in range(runs):
                    to = scratch.ring + (row & 1) * ring_pitch + c * in_ring
                    blend_across(lookup, across, _start(state.rows[0], c), state.rows[0].ahead, to)
        for c in range(runs):
            ring, to = scratch.ring + c * in_ring, scratch.filtered + c * scratch.filtered_pitch
            blend_down(in_ring, weights, ring + (upper & 1) * ring_pitch, ring + (lower & 1) * ring_pitch, to)
        return
    call(state.routines.read_row, state, upper, 0, upper < lower)
    call(state.routines.read_row, state, lower, 1, following == lower + 1)
    for c in range(runs):
        above, below, ahead = _start(state.rows[0], c), _start(state.rows[1], c), state.rows[0].ahead
        to = scratch.filtered + c * scratch.filtered_pitch
        if state.blend == WEIGHED:
            blend_both(lookup, across, weights, above, below, ahead, to)
        elif state.blend == AVERAGED:
            average(lookup, above, below, ahead, to)
        elif _HALVES_PIXELS and _may_pack(state):
            state.levels.step, is_reversed = 0, state.reader.places[state.first_colour] > 0
            halve_packed(state.rows[0].step, is_reversed, state.width, above, below, state.result_row)
        else:
            halve(state.rows[0].step, state.width, above, below, to, scratch.filtered_pitch)


@inlined
def _may_pack(state: State) -> bool:
    """Whether halved pixels can go straight to the result."""
    return state.result_row != 0 and not state.is_mirrored and state.rows[0].step > 1 and state.width >= WIDTH


@inlined
def _step(state: State) -> int:
    """That of the levels which the reader gives."""
    if state.reader.plane_count:
        return 1
    return PIXEL if state.is_gathered else state.components[0].step


@inlined
def _runs(state: State) -> int:
    """Of bytes in a row, which are blended one by one."""
    return max(state.reader.plane_count, 1)


@inlined
def _start(levels: Levels, run: int) -> int:
    return levels.starts[run] if levels.step == 1 else lowest(levels)


@inlined
def _plan(state: State) -> None:
    """Choose how to blend, make the lookup and the weights for that, and say where the levels will lie."""
    across, scratch, step, places = state.across, state.scratch, _step(state), state.reader.places
    unequal = apart = 0
    for y in range(state.height):
        unequal |= int32s(state.down.weights)[y] ^ _HALVES
    for x in range(state.width):
        unequal |= int32s(across.weights)[x] ^ _HALVES
        apart |= int32s(across.first)[x] ^ 2 * x
    state.blend = WEIGHED if unequal else AVERAGED if apart or step not in _HALVED_STEPS else HALVED
    state.is_planned, pitch = True, scratch.filtered_pitch
    if step == 1:
        set_planes(state.levels, scratch.filtered, pitch if state.reader.plane_count > 1 else 0)
    elif state.blend == HALVED:  # Each byte of a pixel makes a plane.
        set_planes(state.levels, scratch.filtered + places[0] * pitch, (1 - places[0]) * pitch)
    else:
        set_pixels(state.levels, scratch.filtered, PIXEL, places)
    if state.blend == HALVED:
        return

    wanted, half = local(Wanted), ring_bytes(state.width)
    wanted.columns, wanted.count, wanted.shift, wanted.step = across.first, state.width, 0, step
    wanted.size, wanted.pairs, wanted.last = 1 if step == 1 else PIXEL, True, across.needed - 1
    wanted.table = scratch.tables + 2 * half
    call(state.routines.plan_lookup, wanted, state.lookup)
    if state.blend == WEIGHED:
        nbytes = 2 * wanted.size
        for x in range(state.width):  # Each register of low bits has that of the high bits after it.
            left, right = int16s(across.weights)[2 * x], int16s(across.weights)[2 * x + 1]
            to = scratch.tables + nbytes * x + (nbytes * x & -WIDTH)
            store_low_bytes(to, (left & 15 | (right & 15) << 8) * 0x0001_0001_0001_0001, nbytes)
            store_low_bytes(to + WIDTH, (left >> 4 | right >> 4 << 8) * 0x0001_0001_0001_0001, nbytes)
        arrange(state.lookup, scratch.tables)


@emitted()
def arrange(emit: Emitter, lookup: Lookup, weights: Value) -> None:
    """Put picks and weights in the order that this instruction set blends in."""
    build, kind, picks, nbytes = (
        emit.ir,
        vector(WIDTH),
        lookup.picks,
        emit.ir.mul(lookup.registers, word(WIDTH)),
    )
    with emit.walk(word(0), build.mul(nbytes, lookup.windows), WIDTH) as at:
        emit.store(ISA.arrange_byte_pairs(emit, emit.load(kind, picks, at)), picks, at)
    with emit.walk(weights, build.add(weights, build.add(nbytes, nbytes)), 2 * WIDTH) as at:
        low, high = ISA.arrange_blend_weights(emit, emit.load(kind, at), emit.load(kind, at, WIDTH))
        emit.store(low, at)
        emit.store(high, at, WIDTH)


def _blended(
    emit: Emitter, gatherer: Gatherer, register: Value, weights: Value, rows: Sequence[Value]
) -> list[Value]:
    """One register of each row, blended across."""
    own = emit.ir.add(weights, emit.ir.mul(register, word(2 * WIDTH)))
    found = gatherer.gather(register, rows)
    low, high = emit.load(vector(WIDTH), own), emit.load(vector(WIDTH), own, WIDTH)
    return [ISA.blend_byte_pairs(emit, pairs, low, high) for pairs in found]


def _row_weights(emit: Emitter, weights: Value) -> list[Value]:
    return [emit.splat(one, vector(WIDTH // 2, 2)) for one in (weights, emit.ir.lshr(weights, word(16)))]


@emitted()
def blend_across(emit: Emitter, lookup: Lookup, across: Value, row: Value, ahead: Value, to: Value) -> None:
    build, registers = emit.ir, lookup.registers
    for gatherer in gatherers(emit, lookup):
        with emit.walk(word(0), registers, 2) as first:
            gatherer.prefetch(first, [build.add(row, ahead)])
            both = [_blended(emit, gatherer, build.add(first, word(i)), across, [row])[0] for i in (0, 1)]
            emit.store(emit.join(both), to, build.mul(first, word(WIDTH)))


@emitted()
def blend_down(emit: Emitter, nbytes: Value, down: Value, upper: Value, lower: Value, to: Value) -> None:
    build, weights = emit.ir, _row_weights(emit, down)
    with emit.walk(word(0), build.lshr(nbytes, word(1)), WIDTH) as at:
        starts = [build.add(row, build.add(at, at)) for row in (upper, lower)]
        above, below = ([emit.load(weights[0].type, start, i) for i in (0, WIDTH)] for start in starts)
        emit.store(ISA.blend_to_bytes(emit, above, below, weights), to, at)


@emitted()
def blend_both(
    emit: Emitter,
    lookup: Lookup,
    across: Value,
    down: Value,
    upper: Value,
    lower: Value,
    ahead: Value,
    to: Value,
) -> None:
    build, registers, weights = emit.ir, lookup.registers, _row_weights(emit, down)
    for gatherer in gatherers(emit, lookup):
        with emit.walk(word(0), registers, 2) as first:
            gatherer.prefetch(first, [build.add(row, ahead) for row in (upper, lower)])
            both = [
                _blended(emit, gatherer, build.add(first, word(i)), across, [upper, lower]) for i in (0, 1)
            ]
            above, below = zip(*both, strict=True)
            emit.store(
                ISA.blend_to_bytes(emit, above, below, weights), to, build.mul(first, word(WIDTH // 2))
            )


def _sum_of_four(emit: Emitter, rows: Sequence[Value]) -> Value:
    return emit.ir.add(*[ISA.add_byte_pairs(emit, pairs) for pairs in rows])


@emitted()
def average(emit: Emitter, lookup: Lookup, upper: Value, lower: Value, ahead: Value, to: Value) -> None:
    build, registers = emit.ir, lookup.registers
    for gatherer in gatherers(emit, lookup):
        with emit.walk(word(0), registers, 2) as first:
            gatherer.prefetch(first, [build.add(row, ahead) for row in (upper, lower)])
            sums = [
                _sum_of_four(emit, gatherer.gather(build.add(first, word(i)), [upper, lower])) for i in (0, 1)
            ]
            emit.store(ISA.quarter_to_bytes(emit, sums), to, build.mul(first, word(WIDTH // 2)))


def _halved(emit: Emitter, size: int, upper: Value, lower: Value, x: Value) -> list[Value]:
    """From pixels of `size` bytes, a register for each of their first three."""
    starts = [emit.ir.add(row, emit.ir.mul(x, word(2 * size))) for row in (upper, lower)]
    loaded = [[emit.load(vector(size * WIDTH), start, i * size * WIDTH) for start in starts] for i in (0, 1)]
    found = []
    for picks in [range(c, size * WIDTH, size) for c in range(min(size, 3))]:
        sums = [_sum_of_four(emit, [emit.shuffle(row, row, picks) for row in rows]) for rows in loaded]
        found.append(ISA.quarter_to_bytes(emit, sums))
    return found


@emitted()
def halve(
    emit: Emitter, step: Value, width: Value, upper: Value, lower: Value, to: Value, pitch: Value
) -> None:
    """One plane to one, or pixels to three."""
    for size in emit.switch(step, _HALVED_STEPS):
        with emit.walk(word(0), width, WIDTH) as x:
            for c, plane in enumerate(_halved(emit, size, upper, lower, x)):
                emit.store(plane, emit.ir.add(to, x), emit.ir.mul(pitch, word(c)))


@emitted()
def halve_packed(
    emit: Emitter, step: Value, is_reversed: Value, width: Value, upper: Value, lower: Value, to: Value
) -> None:
    """Pixels to pixels of three bytes."""
    for size in emit.switch(step, _HALVED_STEPS[1:]):
        for reverses in emit.switch(is_reversed, (0, 1)):
            with emit.aligned_steps(width, WIDTH, word(0)) as x:
                planes = _halved(emit, size, upper, lower, x)
                emit.store(interleaved(emit, planes[:: 1 - 2 * reverses]), to, emit.ir.mul(x, word(3)))
