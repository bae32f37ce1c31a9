"""The filters of `warp`. Each row's taps are gathered like a row of the frame, and then blended."""

from functools import cache, reduce

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.codegen.memory import address_of, call, emit_prefetch, float32s, words
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.images.bands import channels_read, plane_length, widen
from armcl._cpu.images.levels import WINDOW, set_pixels, set_planes
from armcl._cpu.images.points import (
    AT_ONCE,
    BOTTOM,
    FLOATS,
    LEVELS,
    ONE_TAP,
    PAIR_BYTES,
    TOP,
    WEIGHTS,
    list_rows,
    locate,
    points_row,
)
from armcl._cpu.images.state import PIXEL, WIDTH, State
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE
from armcl._cpu.records import at
from armcl._cpu.runtime.jit import routine
from armcl._images.pictures import FARTHEST, WARP_POINT, Warp

_IN_ORDER = 0, 1, 2
# Chosen on faces and lines of text, on Zen 3: the rows of the result by which prefetches lead, and the
# pixels for each.
_ROWS_AHEAD, _PREFETCHED_EVERY = 4, 2


def taps_of(blend: int) -> int:
    return 1 if blend == ONE_TAP else 4


@cache
def levels_filter(blend: int) -> int:
    taps = taps_of(blend)

    def warp_levels(state: State, y: int) -> None:
        reader, scratch, pixels = state.reader, state.scratch, state.components[0]
        order, fill = words(state.form.order), words(state.form.fill)
        if blend == LEVELS and _loads_pairs(state):
            corner = pixels.start - reader.places[0]
            corner += state.down.origin * pixels.row_stride + state.across.origin * pixels.step
            if locate(LEVELS, 1, state, y, corner):
                ahead, to = corner + _ahead(state), scratch.filtered
                if pixels.step > 1:
                    blend_pixels(3, state, corner, ahead, to, fill[order[0]], fill[1], fill[order[2]])
                    set_pixels(state.levels, to, PIXEL, _IN_ORDER)
                    return
                set_planes(state.levels, to, scratch.filtered_pitch)
                for c in range(state.form.channels):  # Each channel may have a fill of its own.
                    blend_pixels(1, state, corner, ahead, state.levels.starts[order[c]], fill[c])
                return
        locate(blend, 0, state, y, 0)
        list_rows(state)
        state.read = taps * state.width
        for c in range(reader.component_count):
            state.components[c].first = 0
        call(state.routines.read_row, state, 0, 0, 0)
        set_planes(state.levels, scratch.filtered, scratch.filtered_pitch)
        for c in range(state.form.channels):
            blend_plane(
                blend, 1, state, state.rows[0].starts[order[c]], fill[c], state.levels.starts[order[c]]
            )

    return routine(warp_levels, blend)


@inlined
def _ahead(state: State) -> int:
    """About the bytes from a pixel's taps to those of one further down in the result."""
    matrix, pixels = float32s(address_of(at(Warp, state.warp).matrix)), state.components[0]
    across, down = _ROWS_AHEAD * matrix[1] / matrix[8], _ROWS_AHEAD * matrix[4] / matrix[8]
    if not abs(across) + abs(down) < FARTHEST:
        return 0
    return int(across) * pixels.step + int(down + 1) * pixels.row_stride


@inlined
def _loads_pairs(state: State) -> bool:
    """Offsets then have 32 bits."""
    pixels = state.components[0]
    is_small = PAIR_BYTES <= pixels.end - pixels.begin < 1 << 30
    return state.reader.warps_pixels != 0 and is_small and not pixels.block_rows


@cache
def bands_filter(blend: int, size: int) -> int:
    """For elements of that size, once they are widened."""
    taps = taps_of(blend)

    def warp_bands(state: State, y: int) -> None:
        scratch, samples, length = state.scratch, state.components[0], plane_length(state.width)
        locate(blend, 0, state, y, 0)
        list_rows(state)
        first, nbytes = samples.first, taps * length * state.decoding.sample_bytes
        for c in range(channels_read(state)):  # The gatherer counts the crop's columns itself.
            samples.first = first - state.across.origin * samples.step + c * state.channel_step
            call(state.reader.gathers[0], state, samples, 0, scratch.staging + c * nbytes)
        samples.first, gathered = first, scratch.staging
        if state.routines.widen:
            gathered = scratch.staging + scratch.staging_pitch
            widen(state, scratch.staging, taps * length, gathered)
        for c in range(state.form.channels):
            offset = c * length * size
            blend_plane(
                blend,
                size,
                state,
                gathered + taps * offset,
                words(state.form.fill)[c],
                scratch.filtered + offset,
            )

    return routine(warp_bands, blend, size)


def _add_pairs(emit: Emitter, total: Value, pairs: Value, weights: Value) -> Value:
    halves = [emit.ir.bitcast(one, vector(2 * AT_ONCE, 2)) for one in (pairs, weights)]
    return emit.ir.add(total, ISA.multiply_add_pairs(emit, *halves))


def _beside_one(emit: Emitter, fill: Value) -> Value:
    """As pairs of int16."""
    return emit.splat(emit.ir.or_(fill, word(1 << 16)), vector(AT_ONCE, 4))


@emitted(constants=2)
def blend_plane(
    emit: Emitter, blend: int, size: int, state: State, taps: Value, fill: Value, to: Value
) -> None:
    build, lanes = emit.ir, Lanes(emit, AT_ONCE)
    rows = [points_row(emit, state, WEIGHTS + i) for i in range({ONE_TAP: 1, LEVELS: 3, FLOATS: 4}[blend])]
    with emit.walk(word(0), state.width, AT_ONCE) as x:
        weights = [emit.load(lanes.ints(4), row, build.mul(x, word(4))) for row in rows]
        start, fills = (
            build.add(taps, build.mul(x, word(taps_of(blend) * size))),
            emit.splat(fill, lanes.ints(size)),
        )
        if blend == ONE_TAP:
            found = lanes.pick(lanes.compare("!=", weights[0], 0), emit.load(fills.type, start), fills)
        elif blend == LEVELS:
            four = emit.load(lanes.ints(4), start)
            total = _add_pairs(emit, four.type(None), _beside_one(emit, fill), weights[2])
            for row in (0, 1):
                total = _add_pairs(
                    emit,
                    total,
                    lanes.apply("and_", lanes.apply("lshr", four, 8 * row), 0x00FF00FF),
                    weights[row],
                )
            found = lanes.resize(lanes.apply("lshr", total, WARP_POINT), 1)
        else:
            every, found = emit.load(vector(4 * AT_ONCE, 4), start), lanes.floats(4)(None)
            for k, signed in enumerate(weights):
                samples = lanes.pick(
                    lanes.compare("<", signed, 0, signed=True),
                    fills,
                    emit.shuffle(every, every, range(k, 4 * AT_ONCE, 4)),
                )
                weight = lanes.magnitude(lanes.as_floats(signed))
                found = build.fadd(
                    found,
                    lanes.pick(
                        lanes.compare("==", weight, 0.0), 0.0, build.fmul(lanes.as_floats(samples), weight)
                    ),
                )
        emit.store(found, to, build.mul(x, word(size)))


@emitted(constants=1)
def blend_pixels(
    emit: Emitter, colours: int, state: State, corner: Value, ahead: Value, to: Value, *fill: Value
) -> None:
    """From the frame: pixels of 3 or 4 bytes to pixels of red, green and blue, or gray to a plane."""
    build, lanes, kind = emit.ir, Lanes(emit, AT_ONCE), vector(WIDTH)
    offsets = [points_row(emit, state, name) for name in (TOP, BOTTOM)]
    rows, fills = (
        [points_row(emit, state, WEIGHTS + i) for i in range(3)],
        [_beside_one(emit, one) for one in fill],
    )

    def picks(colour: int, half: int) -> Value:
        """A lane holds the pairs of two pixels. These make them one half of a lane of int16."""
        is_used = [i % 2 == 0 and i % LANE // 8 == half for i in range(WIDTH)]
        starts = kind([i // LANE * LANE % WINDOW + i // 4 % 2 * PAIR_BYTES for i in range(WIDTH)])
        rights = build.and_(
            emit.splat(state.components[0].step, kind), kind([-(i % 4 == 2) for i in range(WIDTH)])
        )
        place = emit.splat(emit.nth(state.reader.places, colour), kind)
        return build.or_(build.add(build.add(starts, rights), place), kind([used - 1 for used in is_used]))

    def pairs(row: Value, half: int) -> Value:
        pixels = [4 * lane + 2 * half + i for lane in range(WIDTH // LANE) for i in (0, 1)]
        loaded = [
            emit.load(vector(1, 8), corner, build.sext(emit.load(I32, row, 4 * pixel), I64))
            for pixel in pixels
        ]
        return build.bitcast(emit.join(loaded), kind)

    by_colour = [[picks(colour, half) for half in (0, 1)] for colour in range(colours)]
    with emit.walk(word(0), build.mul(state.width, word(4)), WIDTH) as offset:
        for pixel in range(0, AT_ONCE, _PREFETCHED_EVERY):
            emit_prefetch(
                emit,
                build.add(ahead, build.sext(emit.load(I32, build.add(offsets[0], offset), 4 * pixel), I64)),
            )
        *weights, of_fill = [emit.load(lanes.ints(4), row, offset) for row in rows]
        sums = [_add_pairs(emit, of_fill.type(None), one, of_fill) for one in fills]
        for row, weight in zip(offsets, weights, strict=True):
            low, high = (pairs(build.add(row, offset), half) for half in (0, 1))
            for c, own in enumerate(by_colour):
                sums[c] = _add_pairs(
                    emit, sums[c], ISA.look_up(emit, high, own[1], ISA.look_up(emit, low, own[0])), weight
                )
        levels = [lanes.apply("lshr", one, WARP_POINT) for one in sums]
        if colours == 1:
            emit.store(lanes.resize(levels[0], 1), to, build.lshr(offset, word(2)))
        else:
            emit.store(
                reduce(build.or_, [lanes.apply("shl", one, 8 * c) for c, one in enumerate(levels)]),
                to,
                offset,
            )
