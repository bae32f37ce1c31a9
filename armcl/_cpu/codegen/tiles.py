"""Transpose tiles in registers.

Everything is a plain `shufflevector`, which LLVM lowers for SSE2, AVX2, AVX-512 and NEON alike.
"""

from collections.abc import Iterator

from armcl._cpu.codegen.memory import emit_stream
from armcl._cpu.emit import I32, Emitter, Value, emitted, vector, word
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE, LINE

TILE_SIZES = range(1, 9)  # Element sizes that are transposed in registers.


def lane_elements(size: int) -> int:
    """How many elements of `size` bytes a lane holds, once each is widened to a power of two."""
    return LANE >> (size - 1).bit_length()


def tile_code(across: int, down: int) -> int:
    return 2 * (across > 1) + (down > 1)


@emitted(constants=2)
def transpose_tile(
    emit: Emitter, size: int, width: int, code: Value, src: Value, rows: Value, dst: Value, columns: Value
) -> None:
    """Element `j` of the row at `src + rows[i]` becomes element `i` of the column at `dst + columns[j]`.

    Each side of the tile is one lane or one register of `width` bytes long, as `code` says.
    """
    sides = sorted({1, width // LANE})
    shapes = {tile_code(across, down): (across, down) for across in sides for down in sides}
    for case in emit.switch(code, shapes):
        for j, column in _tile(emit, size, width, *shapes[case], src, rows):
            _store_elements(emit, size, column, emit.ir.add(dst, emit.nth(columns, j)))


@emitted(constants=2)
def stream_tile(
    emit: Emitter, size: int, width: int, lanes: Value, src: Value, rows: Value, dst: Value, columns: Value
) -> None:
    """`transpose_tile` for rows of `lanes` lanes, and columns that are aligned lines and are streamed."""
    for across in emit.switch(lanes, (1, LINE // LANE) if size < LANE else (1,)):
        starts = [emit.ir.add(rows, word(8 * at // size)) for at in range(0, LINE, width)]
        *upper, lowest = (_tile(emit, size, width, across, width // LANE, src, start) for start in starts)
        # Each part's rows are read to the end before the next part's, which may share their cache set.
        for pieces in zip(*map(list, upper), lowest, strict=True):
            line = emit.join([column for _, column in pieces])
            emit_stream(emit, line, emit.ir.add(dst, emit.nth(columns, pieces[0][0])))


def _tile(
    emit: Emitter, size: int, width: int, across: int, down: int, src: Value, rows: Value
) -> Iterator[tuple[int, Value]]:
    """The numbered columns of a tile whose rows are `across` lanes long, and its columns `down`."""
    n = lane_elements(size)

    def start(i: int) -> Value:  # Read again for each lane, since there are too few registers to keep it.
        return emit.ir.add(src, emit.nth(rows, i))

    if across == 1 or down == 2 or across * LANE > width:
        # With two lanes, loads that fill half a register beat exchanging them.
        for lane in range(across):
            halves = [
                [_load_lanes(emit, size, 1, start(k * n + i), lane * n * size) for k in range(down)]
                for i in range(n)
            ]
            stacked = [_widen(emit, size, emit.join(row), 1) for row in halves]
            yield from enumerate(transpose_lanes(emit, stacked), lane * n)
        return
    loaded = [
        _widen(emit, size, _load_lanes(emit, size, across, start(i), 0), across) for i in range(n * down)
    ]
    bands = [transpose_lanes(emit, loaded[band * n : band * n + n]) for band in range(down)]
    for j in range(n):
        pieces = [band[j] for band in bands]
        if down == 1:
            pieces = [emit.shuffle(pieces[0], pieces[0], range(k * n, k * n + n)) for k in range(across)]
        else:
            pieces = _exchange_lanes(emit, pieces)
        yield from zip(range(j, n * across, n), pieces, strict=True)


def transpose_lanes(emit: Emitter, rows: list[Value]) -> list[Value]:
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


def _in_one_piece(lanes: int) -> bool:
    """Whether one permute widens or narrows the elements of so many lanes."""
    return lanes * LANE == LINE and ISA.permutes_bytes


def _load_lanes(emit: Emitter, size: int, lanes: int, address: Value, offset: int) -> Value:
    """Load the elements of `lanes` lanes. Those of a size that is no power of two leave gaps in a lane.

    Each such lane is loaded whole, from where its elements begin; but the last, which must not read past
    them, is loaded as two halves that overlap.
    """
    used = lane_elements(size) * size
    if used == LANE:
        return emit.load(vector(lanes * LANE // min(size, 8), min(size, 8)), address, offset)
    if _in_one_piece(lanes):
        return emit.load(vector(lanes * used), address, offset)
    last = offset + (lanes - 1) * used
    halves = [emit.load(vector(1, 8), address, at) for at in (last, last + used - 8)]
    whole = [emit.load(vector(2, 8), address, at) for at in range(offset, last, used)]
    return emit.join([*whole, emit.join(halves)])


def _widen(emit: Emitter, size: int, loaded: Value, lanes: int) -> Value:
    """Widen each element of one or more `_load_lanes` to a power of two: 3-byte pixels travel as 4 bytes."""
    slot, used = LANE // lane_elements(size), lane_elements(size) * size
    if slot == size:
        return loaded
    if _in_one_piece(lanes):
        picks = [i // slot * size + min(i % slot, size - 1) for i in range(LINE)]
        return emit.ir.bitcast(emit.shuffle(loaded, loaded, picks), vector(LINE // slot, slot))
    count, picks = loaded.type.count * 8, []
    for i in range(count):
        lane, at = i // LANE, i % LANE // slot * size + min(i % slot, size - 1)
        picks.append(lane * LANE + at + (LANE - used) * (lane % lanes == lanes - 1 and at >= 8))
    loaded = emit.ir.bitcast(loaded, vector(count))
    return emit.ir.bitcast(emit.shuffle(loaded, loaded, picks), vector(count // slot, slot))


def _store_elements(emit: Emitter, size: int, value: Value, address: Value) -> None:
    """The reverse of `_load_lanes` and `_widen`. Each lane covers the spare bytes of the one before."""
    slot, used = LANE // lane_elements(size), lane_elements(size) * size
    if slot == size:
        emit.store(value, address)
        return
    count, picks = value.type.count * slot, []
    if _in_one_piece(count // LANE):
        value, picks = emit.ir.bitcast(value, vector(count)), [i for i in range(count) if i % slot < size]
        emit.store(emit.shuffle(value, value, picks), address)
        return
    for i in range(count):
        at = min(i % LANE - (LANE - used) * (i >= count - 8), used - 1)
        picks.append(i // LANE * LANE + at // size * slot + at % size)
    value = emit.ir.bitcast(value, vector(count))
    value = emit.ir.bitcast(emit.shuffle(value, value, picks), vector(count // 8, 8))
    last = count // LANE - 1
    for lane in range(last):
        emit.store(emit.shuffle(value, value, (2 * lane, 2 * lane + 1)), address, lane * used)
    for half, at in enumerate((last * used, last * used + used - 8), 2 * last):
        emit.store(emit.ir.extract_element(value, I32(half)), address, at)
