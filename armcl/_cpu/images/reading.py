"""One row of a frame as pixels: where it lies if that is safe, and otherwise decoded into scratch."""

from functools import cache

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, stack, words
from armcl._cpu.codegen.packed import WIDTH, Packed
from armcl._cpu.emit import Emitter, Table, Value, operation, vector, word
from armcl._cpu.images import records as r
from armcl._cpu.runtime.jit import routine
from armcl._images.formats import GRAY_POINT, POINT


@cache
def reader() -> int:
    return routine(read_row)


def read_row(record: Table, own: int, y: int, slot: int) -> None:
    """Row `y` of those that are read. A row that vectors would read past its plane's end is copied first."""
    state, rows, pitch = words(own), stack(3), record[r.BUFFER_PITCH]
    buffer = state[r.WORK] + record[r.BUFFERS] + 4 * slot * pitch
    for c in range(record[r.CHANNELS]):
        channel = words(address_of(record) + 8 * (r.CHANNEL + c * r.CHANNEL_WORDS))
        row = (record[r.FIRST_ROW] + y) >> channel[r.SHIFT]
        at, rows[c] = state[r.STARTS + c] + (row >> 1) * channel[r.PAIR] + (row & 1) * channel[r.ODD], buffer
        if not channel[r.GATHER]:
            if at + channel[r.TOUCHED] <= state[r.LIMITS + c]:
                rows[c] = at
            else:
                copy_bytes(buffer, at, channel[r.USED])
        elif record[r.SAMPLE] == 1:
            for x in range(channel[r.SAMPLES]):
                copy_bytes(buffer + x, at + x * channel[r.STEP], 1)
        else:
            for x in range(channel[r.SAMPLES]):
                copy_bytes(buffer + 2 * x, at + x * channel[r.STEP], 2)
        buffer += pitch
    pixels = rows[0]
    if record[r.DECODE]:
        pixels = state[r.WORK] + record[r.BUFFERS] + (4 * slot + 3) * pitch
        call(record[r.DECODE], address_of(record), rows[0], rows[1], rows[2], pixels)
        if record[r.GRAY]:
            call(record[r.GRAY], address_of(record), pixels)
    state[r.PIXELS + slot] = pixels + record[r.SKIP]


@cache
def rgb_decoder(step: int) -> int:
    """For three planes if `step` is 1, or else for pixels of so many bytes."""

    def decode_rgb(record: Table, first: int, second: int, third: int, to: int) -> None:
        widen_pixels(step, record[r.DECODED_PIXELS], first, second, third, to)

    return routine(decode_rgb, step)


@operation(constants=1)
def widen_pixels(emit: Emitter, step: int, count: Value, *addresses: Value) -> None:
    *rows, to = addresses
    n = WIDTH // 4
    with emit.walk(word(0), count, n) as x:
        if step == 1:
            planes = [emit.load(vector(n), row, x) for row in rows]
            loaded, picks = emit.join(planes), [min(c, 2) * n + i for i in range(n) for c in range(4)]
        else:
            loaded = emit.load(vector(WIDTH), rows[0], emit.ir.mul(x, word(step)))
            picks = [i * step + c for i in range(n) for c in range(4)]
        emit.store(emit.shuffle(loaded, loaded, picks), to, emit.ir.mul(x, word(4)))


@cache
def yuv_decoder(size: int, swapped: int, luma_step: int, chroma_step: int, halved: int) -> int:
    """Steps count samples of `size` bytes. Chroma is `halved` across, or not."""

    def decode_yuv(record: Table, y: int, u: int, v: int, to: int) -> None:
        yuv_pixels(size, swapped, luma_step, chroma_step, halved, address_of(record), y, u, v, to)

    return routine(decode_yuv, size, swapped, luma_step, chroma_step, halved)


@operation(constants=5)
def yuv_pixels(
    emit: Emitter, size: int, swapped: int, luma_step: int, chroma_step: int, halved: int, *addresses: Value
) -> None:
    """Even and odd pixels are in registers of their own, so that halved chroma is worked out once."""
    (record, *rows, to), build, p = addresses, emit.ir, Packed(emit)
    least, black, grey, luma, *weights = (p.word(emit.entry(record, r.MATRIX + i)) for i in range(8))
    red_v, green_u, green_v, blue_u = weights
    low_bit, base = (
        p.word(emit.entry(record, r.LOW_BIT)),
        build.sub(p.all(luma, 1 << POINT - 1), build.mul(black, luma)),
    )

    def samples(row: Value, x: Value, step: int, parity: int) -> Value:
        """One for each pair of pixels, from every `step`."""
        if step * size <= 4:  # A wider load and a mask take no shuffle.
            wide = p.resize(emit.load(p.ints(step * size), row, build.mul(x, word(step * size))), 4)
            found = p.apply("and_", p.apply("lshr", wide, 4 * step * size * parity), (1 << 8 * size) - 1)
        else:
            loaded = emit.load(vector(p.count * step, size), row, build.mul(x, word(step * size)))
            found = p.resize(emit.shuffle(loaded, loaded, range(parity * step // 2, p.count * step, step)), 4)
        if swapped:
            found = p.resize(p.swap(p.resize(found, 2)), 4)
        return p.apply("and_", build.lshr(found, low_bit), 1023) if size == 2 else found

    with emit.walk(
        word(0), build.lshr(build.add(emit.entry(record, r.DECODED_PIXELS), word(1)), word(1)), p.count
    ) as x:
        halves = []
        for parity in (0, 1):
            if not (parity and halved):
                u, v = (
                    build.sub(samples(row, x, chroma_step << 1 - halved, parity), grey) for row in rows[1:]
                )
                green = build.add(build.mul(u, green_u), build.mul(v, green_v))
                terms = [build.add(term, base) for term in (build.mul(v, red_v), green, build.mul(u, blue_u))]
            y = samples(rows[0], x, 2 * luma_step, parity)
            y = build.mul(p.pick(p.compare(">", y, least, signed=True), y, least), luma)
            red, green, blue = (p.apply("ashr", build.add(y, term), POINT) for term in terms)
            halves.append(p.levels([red, green, blue, blue]))
        for half in (0, 1):
            pixels = range(half * p.count, (half + 1) * p.count)
            picks = [i % 2 * WIDTH + i // 8 * 16 + i // 2 % 4 + 4 * c for i in pixels for c in range(4)]
            emit.store(
                emit.shuffle(halves[0], halves[1], picks),
                to,
                build.add(build.mul(x, word(8)), word(half * WIDTH)),
            )


@cache
def grayer() -> int:
    return routine(gray_pixels)


def gray_pixels(record: Table, pixels: int) -> None:
    weigh_pixels(record[r.DECODED_PIXELS], record[r.GRAY_WEIGHTS], pixels)


@operation()
def weigh_pixels(emit: Emitter, count: Value, weights: Value, pixels: Value) -> None:
    """The first byte of each becomes grey. `weights` is four of 16 bits: for bytes 0 and 2, then 1 and 3."""
    p, build = Packed(emit), emit.ir
    pairs = p.word(weights), p.word(build.lshr(weights, word(32)))
    with emit.walk(pixels, build.add(pixels, build.mul(count, word(4))), WIDTH) as at:
        loaded = emit.load(p.ints(4), at)
        sums = [
            p.multiply_pairs(p.apply("and_", p.apply("lshr", loaded, 8 * k), 0xFF00FF), pairs[k])
            for k in (0, 1)
        ]
        emit.store(p.apply("lshr", p.apply("add", build.add(*sums), 1 << GRAY_POINT - 1), GRAY_POINT), at)
