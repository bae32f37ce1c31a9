"""The loop over tiles. It brings each to dense rows of whole vectors, and its constants to dense tables."""

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, fence, stack, words
from armcl._cpu.emit import Emitter, Table, Value, inlined, operation, vector
from armcl._cpu.lowbit import rows as band
from armcl._cpu.lowbit.rows import BAND_WORDS, VECTOR
from armcl._cpu.lowbit.scales import merge
from armcl._cpu.machine import LINE
from armcl._cpu.runtime import tasks
from armcl._cpu.runtime.tasks import WORDS, run_range

EXTENT, BLOCK, PLAIN, CODED, A, B, AXIS_WORDS = range(7)  # An `Axis`.
GIVEN, FOUND, MEASURED, OWN = range(
    4
)  # Constants are read, or written, or are extremes, or are in the codes.

# A job. Its axes are listed innermost first. Offsets into scratch count from the thread's own `work`.
AXES, RANK, HEIGHT, WIDTH, ACROSS, DOWN, WAY, ENCODES = range(8)
SIZE, UNIT, ELEMENTS, NBYTES, STEP, WORK_SIZE, STREAMS, AHEAD = range(8, 16)
KERNEL, CAST_A, CAST_B, MEASURE, SETTLE, NUMBERS, SIDES = range(16, 23)
PLAIN_TILE, PLAIN_PITCH, CODED_TILE, CODED_PITCH, TABLES, TABLE_PITCH, MOVE_WORK = range(23, 30)
MOVES, JOB_WORDS = 30, 34  # For each shape of tile, 0 or the launches that move it to or from scratch.
A_TABLE, B_TABLE, A_ROW, B_ROW, HIGHS, LOWS, TABLE_COUNT = range(7)
SETTLED = 256  # Blocks at a time, where they are settled apart from their elements.


def code_tiles(job: Table, src: int, dst: int, constants: int, work: int, first: int, stop: int) -> None:
    state, held = stack(BAND_WORDS), stack(4)
    columns, rows, given = words(job[AXES]), words(job[AXES] + 8 * AXIS_WORDS), words(constants)
    encodes, way, run = job[ENCODES], job[WAY], columns[BLOCK]
    splits = run > 1 and run % VECTOR != 0  # Whether blocks end within vectors.
    held[0] = held[1] = held[2] = held[3] = 0  # Where the tables' constants came from, and how many.
    for tile in range(first, stop):
        rest, left = divmod(tile, job[ACROSS])
        rest, top = divmod(rest, job[DOWN])
        top, left = top * job[HEIGHT], left * job[WIDTH]
        height, width = min(job[HEIGHT], rows[EXTENT] - top), min(job[WIDTH], columns[EXTENT] - left)
        block, phase = divmod(left, run)
        plain = (src if encodes else dst) + top * rows[PLAIN] + left * columns[PLAIN]
        coded = (dst if encodes else src) + top * rows[CODED]
        coded += left * job[NBYTES] // (job[ELEMENTS] * job[UNIT]) * columns[CODED]
        a, b = given[0] + block * columns[A], given[2] + block * columns[B]
        for number in range(2, job[RANK]):
            axis = words(job[AXES] + 8 * AXIS_WORDS * number)
            rest, at = divmod(rest, axis[EXTENT])
            plain, coded = plain + at * axis[PLAIN], coded + at * axis[CODED]
            a, b = a + at // axis[BLOCK] * axis[A], b + at // axis[BLOCK] * axis[B]

        padding, blocks = -width & job[STEP] - 1, (phase + width + run - 1) // run
        moves = job[MOVES + 2 * (height < job[HEIGHT]) + (width < job[WIDTH])]
        stages = moves != 0 or padding != 0 or (splits and way != GIVEN)
        gathers = padding != 0 or columns[CODED] != job[UNIT]
        elements = work + job[PLAIN_TILE] if stages else plain
        codes = work + job[CODED_TILE] if gathers else coded
        pitch = state[band.PLAIN_PITCH] = job[PLAIN_PITCH] if stages else rows[PLAIN]
        state[band.CODED_PITCH] = job[CODED_PITCH] if gathers else rows[CODED]
        state[band.AHEAD] = 0 if stages else job[AHEAD]
        state[band.STREAM] = job[STREAMS] != 0 and not stages and (plain | pitch) & 15 == 0
        for turn in range(3):  # In, through the kernels, and out.
            if turn == 1:
                state[band.COUNT] = width + padding
                done = 0
                while done < height:
                    row, within = divmod(top + done, rows[BLOCK])
                    state[band.ROWS] = min(height - done, rows[BLOCK] - within)
                    state[band.FIRST], state[band.RUN], here = run - phase, run, elements + done * pitch
                    if way != OWN:
                        _constants(
                            job, state, held, work, here, a + row * rows[A], b + row * rows[B], blocks, width
                        )
                    if way != MEASURED:
                        if splits:
                            _spread(job, state, work, width)
                        call(job[KERNEL], address_of(state), here, codes + done * state[band.CODED_PITCH])
                    done += state[band.ROWS]
            elif (turn == 0) == (encodes != 0):
                if stages:
                    _move_plain(job, moves, plain, elements, height, width, work)
            elif gathers and way != MEASURED:
                _move_codes(job, coded, codes, height, width)
    if job[STREAMS]:
        fence(0)


@inlined
def _constants(
    job: Table, state: Table, held: Table, work: int, plain: int, a: int, b: int, blocks: int, width: int
) -> None:
    """Those of one band, in `A_TABLE` and `B_TABLE`."""
    columns, size, tables = words(job[AXES]), job[WORK_SIZE], work + job[TABLES]
    highs, lows = tables + HIGHS * job[TABLE_PITCH], tables + LOWS * job[TABLE_PITCH]
    state[band.A], state[band.B] = tables + A_TABLE * job[TABLE_PITCH], tables + B_TABLE * job[TABLE_PITCH]
    if job[WAY] != GIVEN:
        count, state[band.COUNT] = state[band.COUNT], width
        call(job[MEASURE], address_of(state), plain, highs, lows)
        state[band.COUNT] = count
    if job[WAY] == FOUND:
        call(job[SETTLE], job[NUMBERS], highs, lows, state[band.A], state[band.B], blocks)
    for side in range(2):
        own, step = b if side else a, columns[A + side]
        if job[WAY] == FOUND:
            call(job[CAST_A + side], 0, state[band.A + side], size, own, step, blocks)
        elif job[WAY] == MEASURED:
            for i in range(blocks if side < job[SIDES] else 0):
                merge(0, (lows if side else highs) + 4 * i, own + i * step)
        elif held[side] != own or held[2 + side] < blocks:
            held[side], held[2 + side] = own, blocks
            call(job[CAST_A + side], 0, own, step, state[band.A + side], size, blocks)


@inlined
def _spread(job: Table, state: Table, work: int, width: int) -> None:
    """Give each element its own constants."""
    size = job[WORK_SIZE]
    for side in range(2):
        value, row = state[band.A + side], work + job[TABLES] + (A_ROW + side) * job[TABLE_PITCH]
        at, end = 0, state[band.FIRST]
        while at < width:
            bits = words(value)[0]
            bits = bits if size == 8 else bits << 32 | bits & 0xFFFFFFFF
            while at < min(end, width):
                fill_line(row + at * size, bits)
                at += LINE // 8 if size == 8 else LINE // 4
            at, end, value = end, end + state[band.RUN], value + size
        state[band.A + side] = row
    state[band.RUN] = 1


@inlined
def _move_plain(job: Table, moves: int, plain: int, tile: int, height: int, width: int, work: int) -> None:
    """Whatever lies in scratch beyond a row is coded too, but counts for no block."""
    rows, encodes, task = words(job[AXES] + 8 * AXIS_WORDS), job[ENCODES], stack(WORDS)
    for i in range(words(moves)[0] if moves else 0):
        copy_bytes(address_of(task), words(moves)[1 + i], 8 * tasks.FIXED)
        task[tasks.SRC], task[tasks.DST] = (plain, tile) if encodes else (tile, plain)
        task[tasks.WORK] = work + job[MOVE_WORK]
        run_range(address_of(task), 0, 0, task[tasks.COUNT])
    for row in range(0 if moves else height):
        here, there = plain + row * rows[PLAIN], tile + row * job[PLAIN_PITCH]
        copy_bytes(there if encodes else here, here if encodes else there, width * job[SIZE])


@inlined
def _move_codes(job: Table, coded: int, tile: int, height: int, width: int) -> None:
    columns, rows, each = words(job[AXES]), words(job[AXES] + 8 * AXIS_WORDS), job[ELEMENTS]
    nbytes, spare, encodes = (width + each - 1) // each * job[NBYTES], width % each, job[ENCODES]
    piece = nbytes if columns[CODED] == job[UNIT] else job[UNIT]
    for row in range(height):
        here, there = coded + row * rows[CODED], tile + row * job[CODED_PITCH]
        if encodes and spare:
            words(there + nbytes - 1)[0] &= (1 << 8 // each * spare) - 1
        for at in range(0, nbytes, piece):
            src, dst = (there + at, here) if encodes else (here, there + at)
            if piece == 1:
                copy_bytes(dst, src, 1)
            else:
                copy_bytes(dst, src, piece)
            here += columns[CODED]


@operation()
def fill_line(emit: Emitter, address: Value, value: Value) -> None:
    emit.store(emit.splat(value, vector(LINE // 8, 8)), address)


def settle_extremes(
    job: Table, highs: int, lows: int, constants: int, work: int, first: int, stop: int
) -> None:
    """From dense extremes, which go on for a vector, to dense scales and zero points."""
    given, size, other = words(constants), job[WORK_SIZE], work + 8 * (SETTLED + VECTOR)
    for at in range(first, stop, SETTLED):
        count = min(SETTLED, stop - at)
        call(job[SETTLE], job[NUMBERS], highs + 4 * at, lows + 4 * at, work, other, count)
        call(job[CAST_A], 0, work, size, given[0] + at * given[1], given[1], count)
        call(job[CAST_B], 0, other, size, given[2] + at * given[3], given[3], count)
