"""One row of a frame as pixels: where it lies if that is safe, and otherwise unpacked into scratch."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from armcl._cpu.codegen.memory import call, copy_bytes, stack
from armcl._cpu.codegen.packed import WIDTH, Packed
from armcl._cpu.emit import Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.images.state import State
from armcl._cpu.runtime.jit import routine
from armcl._images.colours import GRAY_POINT, MATRIX_POINT
from armcl._images.formats import FORMATS, Model, PixelFormat, Sampling
from armcl._images.plan import format_entry
from armcl._images.planes import FrameKind


class Unpacking(NamedTuple):
    """How one kind of frame becomes pixels."""

    routine: int  # 0 if its rows are pixels as they lie.
    gathers: tuple[bool, ...]  # For each component that is read.
    bytes_at_sample: int
    first_component: int = 0
    pixel_bytes: int = 4
    places: tuple[int, ...] = (0, 1, 2)  # The bytes of a pixel that are red, green and blue.


def unpacking_of(kind: FrameKind, to_gray: bool) -> Unpacking:
    """`to_gray` changes pixels where they lie, so they must be in scratch."""
    format = FORMATS[kind.format]
    steps = [one.column_step * kind.steps[one.plane][0] for one in format_entry(kind).components]
    return READERS[format.sampling](format, kind, steps, to_gray)


def _read_rgb(format: PixelFormat, kind: FrameKind, steps: list[int], to_gray: bool) -> Unpacking:
    """`steps` has the bytes from one sample of each component to the next, or 0 if those are unusual."""
    if format.model is Model.RGB and len(format.planes) == 1 and steps[0] in (3, 4):
        ((_, sample_stride),) = kind.steps
        red, green, blue = (component.offset * sample_stride for component in format.components)
        if green - red == blue - green and abs(green - red) == 1:  # The three are neighbours.
            unpack = _rgb_unpacker(steps[0]) if to_gray else 0
            lowest, places = (0, (0, 1, 2)) if red < blue else (2, (2, 1, 0))
            return Unpacking(unpack, (False,), 3, lowest, 4 if to_gray else steps[0], places)
    return Unpacking(_rgb_unpacker(1), tuple([step != 1 for step in steps]), 1)


def _read_yuv(format: PixelFormat, kind: FrameKind, steps: list[int], to_gray: bool) -> Unpacking:
    size, (y_step, u_step, v_step) = format.sample_bytes, steps
    luma = 2 if size == 1 and y_step == 2 else 1  # These count samples.
    chroma = u_step // size if u_step == v_step and u_step in (2 * size, 4) else 1
    gathers = y_step != luma * size, u_step != chroma * size, v_step != chroma * size
    unpack = _yuv_unpacker(format.sampling.depth, int(kind.swapped), luma, chroma, format.log2_chroma_w)
    return Unpacking(unpack, gathers, size)


READERS: dict[Sampling, Callable[[PixelFormat, FrameKind, list[int], bool], Unpacking]] = {
    Sampling(Model.GRAY, 8, 0): _read_rgb,
    Sampling(Model.RGB, 8, 0): _read_rgb,
    Sampling(Model.YUV, 8, 0): _read_yuv,
    Sampling(Model.YUV, 8, 1): _read_yuv,
    Sampling(Model.YUV, 10, 0): _read_yuv,
    Sampling(Model.YUV, 10, 1): _read_yuv,
}


@cache
def row_reader() -> int:
    return routine(read_row)


def read_row(state: State, y: int, slot: int) -> None:
    """Set `state.rows[slot]` to the pixels of row `y` of those that are needed."""
    reader, rows, pitch = state.reader, stack(3), state.buffer_pitch
    buffer = state.buffers + 4 * slot * pitch
    y += state.down.origin
    for c in range(reader.component_count):
        component, row = state.components[c], _chroma_row(state, y) if c else y
        start = component.start + (row >> 1) * component.pair_stride + (row & 1) * component.row_stride
        rows[c] = buffer + c * pitch
        if component.gather and state.decoding.sample_bytes == 1:
            for x in range(component.samples):
                copy_bytes(rows[c] + x, start + x * component.step, 1)
        elif component.gather:
            for x in range(component.samples):
                copy_bytes(rows[c] + 2 * x, start + x * component.step, 2)
        elif start + component.used + state.slack > component.end:  # Vectors would read past the array.
            copy_bytes(rows[c], start, component.used)
        else:
            rows[c] = start
    pixels = rows[0]
    if reader.to_pixels:
        pixels = buffer + 3 * pitch
        call(reader.to_pixels, state, rows[0], rows[1], rows[2], pixels)
        if reader.to_gray:
            call(reader.to_gray, state, pixels)
    state.rows[slot] = pixels + 4 * state.skipped


@inlined
def _chroma_row(state: State, y: int) -> int:
    """In an interlaced frame, chroma rows alternate between the two fields as luma rows do."""
    if not state.decoding.interlaced:
        return y >> state.decoding.log2_chroma_h
    row = (y >> 2) * 2 + (y & 1)
    return row if row < state.chroma_rows else max(row - 2, 0)


@cache
def _rgb_unpacker(step: int) -> int:
    """For three planes if `step` is 1, or else for pixels of so many bytes."""

    def unpack_rgb(state: State, first: int, second: int, third: int, to: int) -> None:
        widen_pixels(step, state.unpacked, first, second, third, to)

    return routine(unpack_rgb, step)


@emitted(constants=1)
def widen_pixels(
    emit: Emitter, step: int, count: Value, first: Value, second: Value, third: Value, to: Value
) -> None:
    """Make pixels of 4 bytes."""
    pixels = WIDTH // 4  # In a register.
    with emit.walk(word(0), count, pixels) as x:
        if step == 1:
            loaded = emit.join([emit.load(vector(pixels), plane, x) for plane in (first, second, third)])
            picks = [min(c, 2) * pixels + i for i in range(pixels) for c in range(4)]
        else:
            loaded = emit.load(vector(WIDTH), first, emit.ir.mul(x, word(step)))
            picks = [i * step + c for i in range(pixels) for c in range(4)]
        emit.store(emit.shuffle(loaded, loaded, picks), to, emit.ir.mul(x, word(4)))


@cache
def _yuv_unpacker(depth: int, swapped: int, luma_step: int, chroma_step: int, log2_chroma_w: int) -> int:
    """The steps count samples."""

    def unpack_yuv(state: State, y: int, u: int, v: int, to: int) -> None:
        yuv_to_rgb(depth, swapped, luma_step, chroma_step, log2_chroma_w, state, y, u, v, to)

    return routine(unpack_yuv, depth, swapped, luma_step, chroma_step, log2_chroma_w)


@emitted(constants=5)
def yuv_to_rgb(
    emit: Emitter,
    depth: int,
    swapped: int,
    luma_step: int,
    chroma_step: int,
    log2_chroma_w: int,
    state: State,
    y_row: Value,
    u_row: Value,
    v_row: Value,
    to: Value,
) -> None:
    """Even and odd pixels are in registers of their own, so that halved chroma is worked out once."""
    build, p, matrix = emit.ir, Packed(emit), state.decoding.matrix
    size = 1 if depth == 8 else 2
    least, neutral, luma = p.word(matrix.least), p.word(matrix.neutral), p.word(matrix.luma)
    red_v, blue_u = p.word(matrix.red_v), p.word(matrix.blue_u)
    green_u, green_v = p.word(matrix.green_u), p.word(matrix.green_v)
    shift = p.word(state.decoding.shift)
    half = p.all(luma, 1 << MATRIX_POINT - 1)
    base = build.sub(half, build.mul(p.word(matrix.black), luma))

    def samples(row: Value, pair: Value, per_pair: int, parity: int) -> Value:
        """The even or the odd pixel's sample, for each pair of pixels. A pair takes so many of the row's."""
        offset = build.mul(pair, word(per_pair * size))
        if per_pair * size <= 4:  # A wider load and a mask take no shuffle.
            wide = p.resize(emit.load(p.ints(per_pair * size), row, offset), 4)
            found = p.apply("and_", p.apply("lshr", wide, 4 * per_pair * size * parity), (1 << 8 * size) - 1)
        else:
            loaded = emit.load(vector(p.count * per_pair, size), row, offset)
            picks = range(parity * per_pair // 2, p.count * per_pair, per_pair)
            found = p.resize(emit.shuffle(loaded, loaded, picks), 4)
        if swapped:
            found = p.resize(p.swap(p.resize(found, 2)), 4)
        return found if depth == 8 else p.apply("and_", build.lshr(found, shift), (1 << depth) - 1)

    def chroma_terms(pair: Value, parity: int) -> list[Value]:
        """What is added to luma for red, for green and for blue."""
        per_pair = chroma_step * (2 >> log2_chroma_w)
        u = build.sub(samples(u_row, pair, per_pair, parity), neutral)
        v = build.sub(samples(v_row, pair, per_pair, parity), neutral)
        green = build.add(build.mul(u, green_u), build.mul(v, green_v))
        return [build.add(term, base) for term in (build.mul(v, red_v), green, build.mul(u, blue_u))]

    def levels(pair: Value, parity: int, terms: list[Value]) -> Value:
        """In each lane: four reds, four greens, four blues, and four bytes to spare."""
        y = build.mul(p.greatest(samples(y_row, pair, 2 * luma_step, parity), least), luma)
        red, green, blue = (p.apply("ashr", build.add(y, term), MATRIX_POINT) for term in terms)
        return p.levels([red, green, blue, blue])

    def place(pixel: int, c: int) -> int:
        """Of a byte of the result, among those of the even pixels and then the odd ones."""
        lane, within = divmod(pixel // 2, 4)
        return pixel % 2 * WIDTH + 16 * lane + 4 * c + within

    pairs = build.lshr(build.add(state.unpacked, word(1)), word(1))
    with emit.walk(word(0), pairs, p.count) as pair:
        terms = chroma_terms(pair, 0)
        even = levels(pair, 0, terms)
        odd = levels(pair, 1, terms if log2_chroma_w else chroma_terms(pair, 1))
        for register in (0, 1):
            pixels = range(register * p.count, (register + 1) * p.count)
            interleaved = emit.shuffle(even, odd, [place(pixel, c) for pixel in pixels for c in range(4)])
            emit.store(interleaved, to, build.add(build.mul(pair, word(8)), word(register * WIDTH)))


@cache
def gray_converter() -> int:
    return routine(rgb_to_gray)


def rgb_to_gray(state: State, pixels: int) -> None:
    weigh_pixels(state.unpacked, state.reader.gray_weights, pixels)


@emitted()
def weigh_pixels(emit: Emitter, count: Value, weights: Value, pixels: Value) -> None:
    """The first byte of each becomes its gray."""
    p, build = Packed(emit), emit.ir
    even_weights, odd_weights = p.word(weights), p.word(build.lshr(weights, word(32)))
    with emit.walk(pixels, build.add(pixels, build.mul(count, word(4))), WIDTH) as address:
        loaded = emit.load(p.ints(4), address)
        even = p.multiply_pairs(p.apply("and_", loaded, 0xFF00FF), even_weights)
        odd = p.multiply_pairs(p.apply("and_", p.apply("lshr", loaded, 8), 0xFF00FF), odd_weights)
        total = p.apply("add", build.add(even, odd), 1 << GRAY_POINT - 1)
        emit.store(p.apply("lshr", total, GRAY_POINT), address)
