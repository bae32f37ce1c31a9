"""From rows of Y, U and V to planes of red, green and blue, and from those to gray."""

from collections.abc import MutableSequence
from functools import cache, reduce
from typing import Annotated

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.emit import Emitter, Value, emitted, filled, vector, word
from armcl._cpu.images.levels import Pixels, each_lane, in_order
from armcl._cpu.images.state import WIDTH, Levels, State
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE
from armcl._cpu.runtime.jit import routine
from armcl._images.colours import GRAY_POINT, GRAY_WEIGHTS, MATRIX_POINT
from armcl._plan.records import Record

_WORDS = WIDTH // 4  # In a register.


class YuvRows(Record):
    """One or two rows of luma that share their chroma, and the buffers that their planes go to."""

    count: int
    lumas: Annotated[MutableSequence[int], 2]
    buffers: Annotated[MutableSequence[int], 2]
    u: int
    v: int


@cache
def yuv_converter(depth: int, swapped: int, luma_step: int, chroma_step: int, log2_chroma_w: int) -> int:
    """The steps count samples."""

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
    """Pixels go in fours, and a register of int32 has the same **phase** of each four.

    So widening takes no shuffle across lanes, and two phases share their chroma as it is.
    """
    build, lanes, matrix, pitch = (
        emit.ir,
        Lanes(emit, _WORDS),
        state.decoding.matrix,
        state.scratch.buffer_pitch,
    )
    size, count, lumas, buffers, u_row, v_row = (
        1 + (depth > 8),
        rows.count,
        rows.lumas,
        rows.buffers,
        rows.u,
        rows.v,
    )

    def everywhere(value: Value) -> Value:
        return emit.splat(value, lanes.ints(4))

    # What is taken from each sample before it is multiplied, and the half that rounds, are added as one.
    base = build.sub(word(1 << MATRIX_POINT - 1), build.mul(matrix.black, matrix.luma))
    factors = (matrix.red_v,), (matrix.green_u, matrix.green_v), (matrix.blue_u,)
    bases = [
        everywhere(build.sub(base, build.mul(matrix.neutral, reduce(build.add, own)))) for own in factors
    ]
    (red_v,), (green_u, green_v), (blue_u,) = ([everywhere(one) for one in own] for own in factors)
    luma, least, shift = everywhere(matrix.luma), matrix.least, everywhere(state.decoding.shift)

    def phases(row: Value, x: Value, step: int, count: int, least: Value = None) -> list[Value]:
        """The `count` samples that each four pixels have."""
        nbytes = count * step * size  # That hold them.
        loaded = emit.load(
            vector(_WORDS * count * step, size), row, build.mul(build.lshr(x, word(2)), word(nbytes))
        )
        if nbytes > 4 and step > 1:
            loaded, step = emit.shuffle(loaded, loaded, range(0, loaded.type.count, step)), 1
        every = Lanes(emit, loaded.type.count)
        if swapped:
            loaded = every.swap(loaded)
        if least is not None and depth == 8:
            floor = emit.splat(least, loaded.type)
            loaded = every.pick(every.compare(">", loaded, floor), loaded, floor)
        if count * step * size > 4:
            found = [
                lanes.resize(emit.shuffle(loaded, loaded, range(i, loaded.type.count, count)), 4)
                for i in range(count)
            ]
        else:
            words = lanes.resize(build.bitcast(loaded, lanes.ints(count * step * size)), 4)
            found = [_part_of_words(emit, words, i * step * size, size) for i in range(count)]
        return (
            found
            if depth == 8
            else [lanes.apply("and_", build.lshr(one, shift), (1 << depth) - 1) for one in found]
        )

    with emit.walk(word(0), state.read, WIDTH) as x:
        terms, chromas = [], 4 >> log2_chroma_w  # What is added to luma for red, green and blue.
        for u, v in zip(
            phases(u_row, x, chroma_step, chromas), phases(v_row, x, chroma_step, chromas), strict=True
        ):
            red, blue = build.add(bases[0], build.mul(v, red_v)), build.add(bases[2], build.mul(u, blue_u))
            green = build.add(build.add(bases[1], build.mul(u, green_u)), build.mul(v, green_v))
            terms += [(red, green, blue)] * (1 << log2_chroma_w)
        with emit.walk(word(0), count, 1) as row:
            ys = [build.mul(y, luma) for y in phases(emit.nth(lumas, row), x, luma_step, 4, least)]
            to = build.add(emit.nth(buffers, row), x)
            for c in range(3):
                sums = [build.add(y, own[c]) for y, own in zip(ys, terms, strict=True)]
                by_phase = ISA.shift_to_bytes(emit, sums, MATRIX_POINT)
                plane = each_lane(emit, by_phase, [i % 4 * 4 + i // 4 for i in range(LANE)])
                emit.store(plane, to, build.mul(pitch, word(c)))


def _part_of_words(emit: Emitter, words: Value, first: int, size: int) -> Value:
    """Of each int32, so many bytes from the first on."""
    if first == 0:
        return emit.ir.and_(words, filled(words, (1 << 8 * size) - 1))
    if first + size == 4:
        return emit.ir.lshr(words, filled(words, 8 * first))
    picks = [i + first if i % 4 < size else None for i in range(LANE)]
    return emit.ir.bitcast(each_lane(emit, words, picks), words.type)


@cache
def gray_converter() -> int:
    return routine(convert_to_gray)


def convert_to_gray(levels: Levels, count: int, to: int) -> None:
    rgb_to_gray(levels, count, to)


@emitted()
def rgb_to_gray(emit: Emitter, levels: Levels, count: Value, to: Value) -> None:
    build, lanes = emit.ir, Lanes(emit, _WORDS)

    def weighed(colours: list[Value]) -> Value:
        halves = [build.bitcast(one, vector(WIDTH // 2, 2)) for one in colours]
        weights = [build.bitcast(filled(colours[0], weight), halves[0].type) for weight in GRAY_WEIGHTS]
        products = [ISA.multiply_add_pairs(emit, *one) for one in zip(halves, weights, strict=True)]
        return lanes.apply(
            "lshr", lanes.apply("add", reduce(build.add, products), 1 << GRAY_POINT - 1), GRAY_POINT
        )

    for are_planes in emit.switch(
        build.zext(build.icmp_signed("==", levels.step, word(1)), count.type), (0, 1)
    ):
        pixels, planes = Pixels(emit, levels), [emit.nth(levels.starts, c) for c in range(3)]
        picks = [pixels.picks_of_words(c) for c in range(3)]
        with emit.walk(word(0), count, WIDTH) as x:
            sums = []
            for at in [build.add(x, word(i)) for i in range(0, WIDTH, _WORDS)]:
                if are_planes:
                    colours = [lanes.resize(emit.load(vector(_WORDS), plane, at), 4) for plane in planes]
                else:
                    windows = pixels.load(at)
                    colours = [pixels.words(windows, own) for own in picks]
                sums.append(weighed(colours))
            emit.store(in_order(emit, ISA.saturate_to_bytes(emit, sums)), to, x)
