"""From YUV or a palette to planes of red, green and blue; those over a background; and those to gray."""

from collections.abc import MutableSequence
from functools import cache, reduce
from typing import Annotated

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.codegen.memory import emit_prefetch, int32s, uint8s
from armcl._cpu.emit import I64, Emitter, Value, emitted, filled, vector, word
from armcl._cpu.images.gathering import row_start
from armcl._cpu.images.levels import Pixels, as_pairs, each_lane, in_order
from armcl._cpu.images.state import WIDTH, Levels, State
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE
from armcl._cpu.runtime.jit import routine
from armcl._images.colours import GRAY_POINT, GRAY_WEIGHTS, MATRIX_POINT
from armcl._images.plan import ALPHA
from armcl._images.planes import PALETTE
from armcl._plan.records import Record

_WORDS = WIDTH // 4  # In a register.


class YuvRows(Record):
    """One or two rows of luma that share their chroma, and the buffers that their planes go to."""

    count: int
    lumas: Annotated[MutableSequence[int], 2]
    buffers: Annotated[MutableSequence[int], 2]
    u: int
    v: int
    luma_ahead: int  # From these samples to those that will be wanted next.
    chroma_ahead: int


@cache
def yuv_converter(depth: int, swapped: int, luma_step: int, chroma_step: int, log2_chroma_w: int) -> int:
    """The steps count samples. No component may take more than four bytes for two pixels."""

    def convert_yuv(state: State, rows: YuvRows) -> None:
        yuv_to_rgb(depth, swapped, luma_step, chroma_step, log2_chroma_w, state, rows)

    return routine(convert_yuv, depth, swapped, luma_step, chroma_step, log2_chroma_w)


@emitted(constants=5)
def yuv_to_rgb(
    emit: Emitter,
    depth: int,
    swapped: int,
    luma_step: int,
    chroma_step: int,
    log2_chroma_w: int,
    state: State,
    rows: YuvRows,
) -> None:
    """Each lane works on 16 pixels, in four registers of int32.

    Pixels are dealt to those so that each takes its samples from one load of a lane, and so that two
    registers share halved chroma as it is. They are put back in order as bytes.
    """
    build, lanes, matrix, size = emit.ir, Lanes(emit, _WORDS), state.decoding.matrix, 1 + (depth > 8)
    count, lumas, buffers, u_row, v_row = rows.count, rows.lumas, rows.buffers, rows.u, rows.v
    pitch, luma_ahead, chroma_ahead = state.scratch.buffer_pitch, rows.luma_ahead, rows.chroma_ahead
    dealt = [[8 * (register // 2) + 2 * i + register % 2 for i in range(4)] for register in range(4)]
    has_a_byte_each = size * max(luma_step << log2_chroma_w, chroma_step) == 1 << log2_chroma_w
    if has_a_byte_each and not ISA.shifts_in_pairs:
        dealt = [[4 * i + register for i in range(4)] for register in range(4)]
    in_turn = (
        list(range(LANE)) if ISA.shifts_in_pairs else [pixel for register in dealt for pixel in register]
    )

    def everywhere(value: Value) -> Value:
        return emit.splat(value, lanes.ints(4))

    def base(*factors: Value) -> Value:
        """The half that rounds, less what black and neutral add to the products."""
        offsets = build.add(
            build.mul(matrix.black, matrix.luma), build.mul(matrix.neutral, reduce(build.add, factors))
        )
        return everywhere(build.sub(word(1 << MATRIX_POINT - 1), offsets))

    red_base, green_base, blue_base = (
        base(matrix.red_v),
        base(matrix.green_u, matrix.green_v),
        base(matrix.blue_u),
    )
    red_v, green_u, green_v, blue_u = map(
        everywhere, (matrix.red_v, matrix.green_u, matrix.green_v, matrix.blue_u)
    )
    luma, least, shift = (
        everywhere(matrix.luma),
        emit.splat(matrix.least, vector(WIDTH)),
        everywhere(state.decoding.shift),
    )

    def samples(
        row: Value, x: Value, step: int, log2_w: int, ahead: Value, least: Value = None
    ) -> list[Value]:
        """For each register of pixels. Equal ones become one."""
        lane_bytes, found = (LANE >> log2_w) * step * size, []
        start = build.add(row, build.mul(build.lshr(x, word(4)), word(lane_bytes)))
        if ahead:
            emit_prefetch(emit, build.add(start, ahead))
        for pixels in dealt:
            places = [(pixel >> log2_w) * step * size for pixel in pixels]
            first = places[0] // LANE * LANE
            if lane_bytes == LANE:
                loaded = emit.load(vector(WIDTH), start)
            else:
                loaded = emit.join(
                    [emit.load(vector(LANE), start, first + i * lane_bytes) for i in range(WIDTH // LANE)]
                )
            if least and depth == 8:
                loaded = build.select(build.icmp_unsigned(">", loaded, least), loaded, least)
            picks = [
                place - first + (i ^ swapped * (size - 1)) if i < size else None
                for place in places
                for i in range(4)
            ]
            words = build.bitcast(each_lane(emit, loaded, picks), lanes.ints(4))
            found.append(
                words if depth == 8 else lanes.apply("and_", build.lshr(words, shift), (1 << depth) - 1)
            )
        return found

    with emit.walk(word(0), state.read, WIDTH) as x:
        us = samples(u_row, x, chroma_step, log2_chroma_w, chroma_ahead if chroma_step < 4 else None)
        vs = samples(v_row, x, chroma_step, log2_chroma_w, chroma_ahead if chroma_step == 1 else None)
        terms = [  # What is added to luma, for red, green and blue.
            (
                build.add(red_base, build.mul(v, red_v)),
                build.add(build.add(green_base, build.mul(u, green_u)), build.mul(v, green_v)),
                build.add(blue_base, build.mul(u, blue_u)),
            )
            for u, v in zip(us, vs, strict=True)
        ]
        with emit.walk(word(0), count, 1) as row:
            ys = [
                build.mul(y, luma) for y in samples(emit.nth(lumas, row), x, luma_step, 0, luma_ahead, least)
            ]
            to = build.add(emit.nth(buffers, row), x)
            for c in range(3):
                sums = [build.add(y, own[c]) for y, own in zip(ys, terms, strict=True)]
                levels = ISA.shift_to_bytes(emit, sums, MATRIX_POINT)
                emit.store(
                    each_lane(emit, levels, list(map(in_turn.index, range(LANE)))),
                    to,
                    build.mul(pitch, word(c)),
                )


@cache
def palette_reader() -> int:
    return routine(read_palette)


def read_palette(state: State, indices: int, to: int) -> None:
    colours, pitch = int32s(state.scratch.palette), state.scratch.buffer_pitch
    if not state.has_palette:
        state.has_palette, entries, decoding = True, state.components[ALPHA], state.decoding
        for i in range(PALETTE[0]):
            entry, colours[i] = uint8s(row_start(entries, i)), 0
            alpha = int(entry[ALPHA * entries.step]) if decoding.has_alpha else 255
            for c in range(3):
                under = decoding.background >> 8 * c & 255
                total = int(entry[(2 - c) * entries.step]) * alpha + under * (255 - alpha) + 128
                colours[i] |= total + (total >> 8) >> 8 << 8 * c
    reds, greens, blues = uint8s(to), uint8s(to + pitch), uint8s(to + 2 * pitch)
    for x in range(state.read):
        colour = colours[uint8s(indices)[x]]
        reds[x], greens[x], blues[x] = colour, colour >> 8, colour >> 16


@cache
def alpha_blender() -> int:
    return routine(blend_alpha)


def blend_alpha(state: State, planes: int) -> None:
    over_background(state, planes)


@emitted()
def over_background(emit: Emitter, state: State, planes: Value) -> None:
    """In place. The fourth plane is alpha, and each level is the nearest to the exact one, as Pillow's is."""
    build, lanes, pitch = emit.ir, Lanes(emit, WIDTH), state.scratch.buffer_pitch
    background = [build.and_(build.lshr(state.decoding.background, word(8 * c)), word(255)) for c in range(3)]
    with emit.walk(planes, build.add(planes, state.read), WIDTH) as at:
        places = [build.add(at, build.mul(pitch, word(c))) for c in range(ALPHA + 1)]
        *colours, alpha = [lanes.resize(emit.load(vector(WIDTH), place), 2) for place in places]
        for place, colour, under in zip(places, colours, background, strict=False):
            beneath = build.mul(emit.splat(under, alpha.type), lanes.apply("xor", alpha, 255))
            total = lanes.apply("add", build.add(build.mul(colour, alpha), beneath), 128)
            emit.store(
                lanes.resize(lanes.apply("lshr", build.add(total, lanes.apply("lshr", total, 8)), 8), 1),
                place,
            )


@cache
def gray_converter() -> int:
    return routine(convert_to_gray)


def convert_to_gray(levels: Levels, count: int, to: int) -> None:
    rgb_to_gray(levels, count, to)


@emitted()
def rgb_to_gray(emit: Emitter, levels: Levels, count: Value, to: Value) -> None:
    """Red and green make one pair of int16, and blue another."""
    build, (red, green, blue) = emit.ir, GRAY_WEIGHTS
    weights = [vector(2, 2)(two) for two in ([red, green], [blue, 0])]

    def gray(*pairs: Value) -> Value:
        total = vector(_WORDS, 4)([1 << GRAY_POINT - 1] * _WORDS)
        for own, two in zip(pairs, weights, strict=True):
            total = ISA.add_weighted_pairs(emit, total, build.bitcast(own, vector(WIDTH // 2, 2)), two)
        return build.lshr(total, filled(total, GRAY_POINT))

    for are_planes in emit.switch(build.zext(build.icmp_signed("==", levels.step, word(1)), I64), (0, 1)):
        pixels, planes = Pixels(emit, levels), [emit.nth(levels.starts, c) for c in range(3)]
        red_and_green = pixels.picks_of_pairs(0, 1)
        blue_alone = pixels.picks_of_pairs(2)
        with emit.walk(word(0), count, WIDTH) as x:
            if are_planes:
                reds, greens, blues = (emit.load(vector(WIDTH), plane, x) for plane in planes)
                both = as_pairs(emit, reds, greens), as_pairs(emit, blues, blues.type(None))
                emit.store(ISA.saturate_to_bytes(emit, list(map(gray, *both))), to, x)
            else:
                sums = [
                    gray(ISA.look_up(emit, windows, red_and_green), ISA.look_up(emit, windows, blue_alone))
                    for windows in pixels.load(x, WIDTH)
                ]
                emit.store(in_order(emit, ISA.saturate_to_bytes(emit, sums)), to, x)
