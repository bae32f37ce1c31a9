"""Rearrange elements in registers.

Everything is a plain `shufflevector`, which LLVM lowers for SSE2, AVX2, AVX-512 and NEON alike.
No operation writes outside the elements that it moves, or reads before the first or after the last.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from llvmlite import ir

from armcl._cpu.codegen.emit import I32, Emitter, Value, operation, vector, word
from armcl._cpu.codegen.memory import emit_memcpy, emit_stream
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.shapes import ALPHA, CHANNELS, MOVES, PICKS, lane_elements, tile_code, weave_code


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
        for j, column in _tile(emit, size, width, *shapes[case], src, rows):
            _store_elements(emit, size, column, emit.ir.add(dst, emit.entry(columns, j)))


@operation(constants=2)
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
            emit_stream(emit, line, emit.ir.add(dst, emit.entry(columns, pieces[0][0])))


def _tile(
    emit: Emitter, size: int, width: int, across: int, down: int, src: Value, rows: Value
) -> Iterator[tuple[int, Value]]:
    """The numbered columns of a tile whose rows are `across` lanes long, and its columns `down`."""
    n = lane_elements(size)

    def start(i: int) -> Value:  # Read again for each lane, since there are too few registers to keep it.
        return emit.ir.add(src, emit.entry(rows, i))

    if across == 1 or down == 2 or across * LANE > width:
        # With two lanes, loads that fill half a register beat exchanging them.
        for lane in range(across):
            halves = [
                [_load_lanes(emit, size, 1, start(k * n + i), lane * n * size) for k in range(down)]
                for i in range(n)
            ]
            stacked = [_widen(emit, size, emit.join(row), 1) for row in halves]
            yield from enumerate(_transpose_lanes(emit, stacked), lane * n)
        return
    loaded = [
        _widen(emit, size, _load_lanes(emit, size, across, start(i), 0), across) for i in range(n * down)
    ]
    bands = [_transpose_lanes(emit, loaded[band * n : band * n + n]) for band in range(down)]
    for j in range(n):
        pieces = [band[j] for band in bands]
        if down == 1:
            pieces = [emit.shuffle(pieces[0], pieces[0], range(k * n, k * n + n)) for k in range(across)]
        else:
            pieces = _exchange_lanes(emit, pieces)
        yield from zip(range(j, n * across, n), pieces, strict=True)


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


def _load_lanes(emit: Emitter, size: int, lanes: int, address: Value, offset: int) -> Value:
    """Load the elements of `lanes` lanes. Those of a size that is no power of two leave gaps in a lane.

    Each such lane is loaded whole, from where its elements begin; but the last, which must not read past
    them, is loaded as two halves that overlap.
    """
    used = lane_elements(size) * size
    if used == LANE:
        return emit.load(vector(lanes * LANE // min(size, 8), min(size, 8)), address, offset)
    last = offset + (lanes - 1) * used
    halves = [emit.load(vector(1, 8), address, at) for at in (last, last + used - 8)]
    whole = [emit.load(vector(2, 8), address, at) for at in range(offset, last, used)]
    return emit.join([*whole, emit.join(halves)])


def _widen(emit: Emitter, size: int, loaded: Value, lanes: int) -> Value:
    """Widen each element of one or more `_load_lanes` to a power of two: 3-byte pixels travel as 4 bytes."""
    slot, used = LANE // lane_elements(size), lane_elements(size) * size
    if slot == size:
        return loaded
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


@operation(constants=3)
def weave_row(
    emit: Emitter,
    size: int,
    width: int,
    interleave: int,
    code: Value,
    count: Value,
    src: Value,
    dst: Value,
    planes: Value,
) -> None:
    """Move `count` pixels between a packed row and planes, which lie `planes[channel]` from their side.

    `code` gives the channels, or `ALPHA`, and the lanes in a step.
    """
    planar, packed = (src, dst) if interleave else (dst, src)
    kinds = CHANNELS if interleave else (*CHANNELS, ALPHA)
    shapes = {weave_code(c, lanes): (c, lanes) for c in kinds for lanes in sorted({1, width // LANE})}
    for case in emit.switch(code, shapes):
        channels, lanes = shapes[case]
        n = lanes * LANE // size
        if channels == ALPHA:
            _drop_alpha(
                emit, size, n, count, src, [emit.ir.add(dst, emit.entry(planes, c)) for c in range(3)]
            )
            continue
        starts = [emit.ir.add(planar, emit.entry(planes, c)) for c in range(channels)]
        with steps(emit, count, n) as pixel:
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


def _drop_alpha(emit: Emitter, size: int, n: int, count: Value, src: Value, planes: list[Value]) -> None:
    """Three channels of pixels that have room for four. As in `pick_row`, the first pixel moves alone."""

    def move(pixel: Value) -> None:
        loaded = emit.load(
            vector(4 * n, size), emit.ir.sub(src, word(size)), emit.ir.mul(pixel, word(4 * size))
        )
        for c, plane in enumerate(planes, 1):
            emit.store(
                emit.shuffle(loaded, loaded, range(c, 4 * n, 4)), plane, emit.ir.mul(pixel, word(size))
            )

    for c, plane in enumerate(planes):
        emit.store(emit.load(vector(1, size), src, c * size), plane)
    _steps_after_first(emit, count, n, move)


@operation(constants=2)
def pick_row(emit: Emitter, size: int, width: int, code: Value, count: Value, src: Value, dst: Value) -> None:
    """Pack `count` elements that lie a few apart, in reverse, or all in one place, as `code` says.

    `count` is more than the elements in a step.
    """
    shapes = {
        weave_code(step, lanes): (step, lanes) for step in PICKS for lanes in sorted({1, width // LANE})
    }

    def pick(step: int, n: int, first: Value, i: Value) -> None:
        # Each load ends with an element that is wanted. Otherwise LLVM trims it, and NEON moves single lanes.
        lowest = 1 - step if step > 0 else step * (n - 1)
        at = emit.ir.add(emit.ir.mul(i, word(step * size)), word(lowest * size))
        loaded = emit.load(vector(n * abs(step), size), src, at) if step else first
        picked = emit.shuffle(loaded, loaded, [k * step - lowest for k in range(n)])
        emit.store(picked, dst, emit.ir.mul(i, word(size)))

    for case in emit.switch(code, shapes):
        step, lanes = shapes[case]
        n = lanes * LANE // size
        # A load for the first element would begin before it, so that one moves alone.
        first = emit.load(vector(1, size), src)
        emit.store(first, dst)
        _steps_after_first(emit, count, n, partial(pick, step, n, first))


def _steps_after_first(emit: Emitter, count: Value, n: int, move: Callable[[Value], None]) -> None:
    """Move all but the first of `count`, `n` at a time. Later steps begin at multiples of `n`."""
    move(word(1))
    with steps(emit, emit.ir.sub(count, word(n)), n) as i:
        move(emit.ir.add(i, word(n)))


@contextmanager
def steps(emit: Emitter, count: Value, n: int) -> Iterator[Value]:
    """Where each step of `n` through `count` begins. The last one overlaps the one before it."""
    last = emit.ir.sub(count, word(n))
    with emit.loop(emit.ir.udiv(emit.ir.add(count, word(n - 1)), word(n))) as step:
        at = emit.ir.mul(step, word(n))
        yield emit.ir.select(emit.ir.icmp_signed("<", at, last), at, last)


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
