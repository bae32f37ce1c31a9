"""Rearrange elements in registers.

Everything is a plain `shufflevector`, which LLVM lowers for SSE2, AVX2, AVX-512 and NEON alike.
No operation reads or writes a byte outside the elements that it moves.
"""

from llvmlite import ir

from armcl._cpu.emit import Emitter, Value, operation, vector, word
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.memory import emit_memcpy
from armcl._cpu.shapes import CHANNELS, MOVES, lane_elements, tile_code, weave_code


@operation(constants=2)
def transpose_tile(
    emit: Emitter, size: int, width: int, code: Value, src: Value, rows: Value, dst: Value, columns: Value
) -> None:
    """Element `j` of the row at `src + rows[i]` becomes element `i` of the column at `dst + columns[j]`.

    Each side of the tile is one lane or one register of `width` bytes long, as `code` says.
    """
    sides = sorted({1, width // LANE})
    shapes = {tile_code(across, down): (across, down) for across in sides for down in sides}
    for case in emit.switch(code, shapes):
        _tile(emit, size, *shapes[case], src, rows, dst, columns)


def _tile(
    emit: Emitter, size: int, across: int, down: int, src: Value, rows: Value, dst: Value, columns: Value
) -> None:
    """A tile whose rows are `across` lanes long, and whose columns are `down` lanes long."""
    n = lane_elements(size)

    def row(i: int) -> Value:
        return _load_elements(emit, size, n * across, src, emit.entry(rows, i))

    def write(j: int, column: Value) -> None:
        _store_elements(emit, size, column, dst, emit.entry(columns, j))

    if across == 1:
        stacked = [emit.join([row(lane * n + i) for lane in range(down)]) for i in range(n)]
        for j, column in enumerate(_transpose_lanes(emit, stacked)):
            write(j, column)
        return
    bands = [_transpose_lanes(emit, [row(band * n + i) for i in range(n)]) for band in range(down)]
    for j in range(n):
        pieces = [band[j] for band in bands]
        if down == 1:
            pieces = [emit.shuffle(pieces[0], pieces[0], range(k * n, k * n + n)) for k in range(across)]
        else:
            pieces = _exchange_lanes(emit, pieces)
        for lane, column in enumerate(pieces):
            write(lane * n + j, column)


def _transpose_lanes(emit: Emitter, rows: list[Value]) -> list[Value]:
    """Transpose the square that `n` vectors form in each lane, by log2(n) rounds of zipping."""
    n, count = len(rows), rows[0].type.count
    low = [i // n * n + i % n // 2 + i % 2 * count for i in range(count)]
    high = [pick + n // 2 for pick in low]
    for _ in range(n.bit_length() - 1):
        rows = [emit.shuffle(rows[i], rows[i + n // 2], half) for i in range(n // 2) for half in (low, high)]
    return rows


def _exchange_lanes(emit: Emitter, rows: list[Value]) -> list[Value]:
    """Transpose the square of whole lanes that `n` vectors form, by log2(n) rounds of unzipping."""
    n, kind = len(rows), rows[0].type
    rows = [emit.ir.bitcast(row, vector(2 * n, 8)) for row in rows]
    even = [i // 2 * 4 + i % 2 for i in range(2 * n)]
    odd = [pick + 2 for pick in even]
    for _ in range(n.bit_length() - 1):
        rows = [emit.shuffle(rows[i], rows[i + 1], half) for half in (even, odd) for i in range(0, n, 2)]
    return [emit.ir.bitcast(row, kind) for row in rows]


def _load_elements(emit: Emitter, size: int, count: int, address: Value, offset: Value) -> Value:
    """Load `count` elements, each widened to a power of two: 3-byte pixels travel as 4 bytes."""
    slot = LANE // lane_elements(size)
    if slot == size:
        return emit.load(vector(count, size), address, offset)
    packed = emit.load(vector(count * size), address, offset)
    picks = [i // slot * size + min(i % slot, size - 1) for i in range(count * slot)]
    return emit.ir.bitcast(emit.shuffle(packed, packed, picks), vector(count, slot))


def _store_elements(emit: Emitter, size: int, value: Value, address: Value, offset: Value) -> None:
    slot, count = LANE // lane_elements(size), value.type.count
    if slot != size:
        value = emit.ir.bitcast(value, vector(count * slot))
        value = emit.shuffle(value, value, [i // size * slot + i % size for i in range(count * size)])
    emit.store(value, address, offset)


@operation(constants=3)
def weave_row(
    emit: Emitter,
    size: int,
    width: int,
    interleave: int,
    code: Value,
    count: Value,
    packed: Value,
    planar: Value,
    planes: Value,
) -> None:
    """Move `count` pixels between `packed` and the planes at `planar + planes[channel]`.

    `code` gives the channels and the lanes in a step. The last step overlaps the one before it.
    """
    shapes = {weave_code(c, lanes): (c, lanes) for c in CHANNELS for lanes in sorted({1, width // LANE})}
    for case in emit.switch(code, shapes):
        channels, lanes = shapes[case]
        n = lanes * LANE // size
        starts = [emit.ir.add(planar, emit.entry(planes, c)) for c in range(channels)]
        last = emit.ir.sub(count, word(n))
        with emit.loop(emit.ir.udiv(emit.ir.add(count, word(n - 1)), word(n))) as step:
            pixel = emit.ir.mul(step, word(n))
            pixel = emit.ir.select(emit.ir.icmp_signed("<", pixel, last), pixel, last)
            in_plane, in_packed = emit.ir.mul(pixel, word(size)), emit.ir.mul(pixel, word(size * channels))
            if interleave:
                loaded = [emit.load(vector(n, size), start, in_plane) for start in starts]
                loaded += loaded[-1:] * (channels % 2)
                half = len(loaded) // 2
                picks = [i % channels * n + i // channels for i in range(n * channels)]
                woven = emit.shuffle(emit.join(loaded[:half]), emit.join(loaded[half:]), picks)
                emit.store(woven, packed, in_packed)
            else:
                woven = emit.load(vector(n * channels, size), packed, in_packed)
                for c, start in enumerate(starts):
                    emit.store(emit.shuffle(woven, woven, range(c, n * channels, channels)), start, in_plane)


@operation()
def move_row(
    emit: Emitter,
    code: Value,
    size: Value,
    count: Value,
    src: Value,
    src_step: Value,
    dst: Value,
    dst_step: Value,
) -> None:
    """Move `count` strided elements of any `size`, each in the way that `MOVES[code]` gives."""
    for case in emit.switch(code, range(len(MOVES))):
        _, width, pieces = MOVES[case]
        kind = ir.IntType(8 * width) if 0 < width <= 8 else vector(width)
        with emit.loop(count) as i:
            here = emit.ir.add(src, emit.ir.mul(i, src_step))
            there = emit.ir.add(dst, emit.ir.mul(i, dst_step))
            if width == 0:
                emit_memcpy(emit, there, here, size)
                continue
            if pieces == 2:
                emit.store(emit.load(kind, here), there)
            elif pieces > 2:
                with emit.loop(emit.ir.udiv(emit.ir.sub(size, word(1)), word(LINE))) as line:
                    offset = emit.ir.mul(line, word(LINE))
                    emit.store(emit.load(kind, here, offset), there, offset)
            end = emit.ir.sub(size, word(width)) if pieces > 1 else 0
            emit.store(emit.load(kind, here, end), there, end)
