"""The loop over tiles. It brings each to dense rows of whole vectors, and its constants to dense tables."""

from collections.abc import Sequence
from typing import Annotated

from armcl._cpu.codegen.memory import call, copy_bytes, fence, words
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.lowbit.rows import VECTOR, Band
from armcl._cpu.lowbit.scales import QuantRange, raise_shared
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.records import local, nth, size_of
from armcl._cpu.runtime.tasks import ConstantTable, Range, Task, run_range
from armcl._lowbit.plan import EXTREME_BYTES, GROUP_BYTES, AxisEntry
from armcl._plan.extents import ceil_div
from armcl._plan.records import Record

# What a launch does about the constants `a` and `b`.
GIVEN = 0  # It reads them.
CHOSEN = 1  # It chooses and writes them, since each tile holds whole blocks.
EXTREMES = 2  # It only gathers each block's extremes there, and writes no quant.
IN_BLOCKS = 3  # There are none: GGUF's blocks hold their own.
BY_GROUP = 4  # Each column names its group, as in `QuantPlan`.

CHOSEN_AT_ONCE = 256  # Blocks, where their scales are chosen apart from their values.


class TileCopy(Record):
    """The launches that move the values of one shape of tile to or from scratch. There may be none."""

    count: int = 0
    ranges: int = 0  # The address of the addresses of their `Range`.


class Scratch(Record):
    """Where things lie in a thread's `work`, which begins with a tile of values."""

    value_pitch: int
    quants: int
    quant_pitch: int
    a: int  # A constant for each block of a band.
    b: int
    a_by_value: int  # One for each value of a row.
    b_by_value: int
    highs: int
    lows: int
    copy_work: int  # That of a `TileCopy`.


class QuantTable(Record):
    constants: int  # `GIVEN` or another of those.
    quantizes: bool
    rank: int
    axes: int  # Innermost first.
    height: int  # Of a tile.
    width: int
    tiles_down: int
    tiles_across: int
    step: int  # The kernel takes rows of a multiple of so many values.
    value_size: int
    constant_size: int  # As the kernel reads one.
    unit: int  # As in `QuantPlan`.
    storage_quants: int  # As in `Storage`.
    storage_bytes: int
    streams: bool
    ahead: int
    kernel: int  # The addresses of routines.
    cast_a: int = 0
    cast_b: int = 0
    find_extremes: int = 0
    choose_scales: int = 0
    extremes: int = 0  # For each block.
    groups: int = 0
    quant_range: QuantRange = QuantRange()
    scratch: Scratch
    copies: Annotated[Sequence[TileCopy], 4]  # By `2 * is_short + is_narrow`.


class Tile(Record):
    top: int
    height: int
    width: int
    values: int  # Where these lie in the arrays.
    quants: int
    a: int  # Those of its first column, in row 0.
    b: int
    first_block: int  # The columns of it that lie in its first block.
    blocks: int  # Across it.


class LastCast(Record):
    """Which constants a thread's table holds."""

    source: int
    count: int


def convert_tiles(
    job: QuantTable, src: int, dst: int, constants: ConstantTable, work: int, first: int, stop: int
) -> None:
    tile, band, last_a, last_b = local(Tile), local(Band), local(LastCast), local(LastCast)
    columns, rows, scratch = nth(AxisEntry, job.axes, 0), nth(AxisEntry, job.axes, 1), job.scratch
    splits_vectors = columns.block > 1 and columns.block % VECTOR != 0
    last_a.source = last_a.count = last_b.source = last_b.count = 0
    for number in range(first, stop):
        _locate(job, number, src if job.quantizes else dst, dst if job.quantizes else src, constants, tile)
        padding = -tile.width & (job.step - 1)
        copy = job.copies[2 * (tile.height < job.height) + (tile.width < job.width)]
        stages_values = copy.count != 0 or padding != 0 or (splits_vectors and job.constants != GIVEN)
        stages_quants = (padding != 0 or columns.quant_stride != job.unit) and job.constants != EXTREMES
        values = work if stages_values else tile.values
        quants = work + scratch.quants if stages_quants else tile.quants
        band.count, band.ahead = tile.width + padding, 0 if stages_values else job.ahead
        band.value_pitch = scratch.value_pitch if stages_values else rows.value_stride
        band.quant_pitch = scratch.quant_pitch if stages_quants else rows.quant_stride
        band.streams = job.streams and not stages_values and (values | band.value_pitch) % LANE == 0

        if job.quantizes and stages_values:
            _move_values(job, tile, copy, work)
        if not job.quantizes and stages_quants:
            _move_quants(job, tile, quants)
        done = 0
        while done < tile.height:
            block_row, within = divmod(tile.top + done, rows.block)
            band.rows = min(tile.height - done, rows.block - within)
            band.first_block, band.block = tile.first_block, columns.block
            band.a, band.b = work + scratch.a, work + scratch.b
            band_values = values + done * band.value_pitch
            a, b = tile.a + block_row * rows.a_stride, tile.b + block_row * rows.b_stride
            if job.constants == GIVEN:
                _cast_unless_held(
                    job.cast_a, a, columns.a_stride, band.a, job.constant_size, tile.blocks, last_a
                )
                _cast_unless_held(
                    job.cast_b, b, columns.b_stride, band.b, job.constant_size, tile.blocks, last_b
                )
            elif job.constants == BY_GROUP:
                _hold_groups(job, a, columns.a_stride, band, tile.width, last_a)
                band.b = b
            elif job.constants != IN_BLOCKS:
                _from_extremes(job, tile, band, band_values, a, b, work)
            if job.constants != EXTREMES:
                if splits_vectors:
                    _give_each_value_its_own(job, band, tile.width, work)
                call(job.kernel, band, band_values, quants + done * band.quant_pitch)
            done += band.rows
        if job.quantizes and stages_quants:
            _move_quants(job, tile, quants)
        if not job.quantizes and stages_values:
            _move_values(job, tile, copy, work)
    if job.streams:
        fence(0)


@inlined
def _locate(
    job: QuantTable, number: int, values: int, quants: int, constants: ConstantTable, tile: Tile
) -> None:
    columns, rows = nth(AxisEntry, job.axes, 0), nth(AxisEntry, job.axes, 1)
    rest, across = divmod(number, job.tiles_across)
    rest, down = divmod(rest, job.tiles_down)
    top, left = down * job.height, across * job.width
    block, within = divmod(left, columns.block)
    values += top * rows.value_stride + left * columns.value_stride
    units = left * job.storage_bytes // (job.storage_quants * job.unit)
    quants += top * rows.quant_stride + units * columns.quant_stride
    a, b = constants.a + block * columns.a_stride, constants.b + block * columns.b_stride
    for i in range(2, job.rank):
        axis = nth(AxisEntry, job.axes, i)
        rest, index = divmod(rest, axis.extent)
        values, quants = values + index * axis.value_stride, quants + index * axis.quant_stride
        a, b = a + index // axis.block * axis.a_stride, b + index // axis.block * axis.b_stride
    tile.top, tile.height, tile.width = (
        top,
        min(job.height, rows.extent - top),
        min(job.width, columns.extent - left),
    )
    tile.values, tile.quants, tile.a, tile.b = values, quants, a, b
    tile.first_block, tile.blocks = columns.block - within, ceil_div(within + tile.width, columns.block)


@inlined
def _cast_unless_held(
    cast: int, source: int, step: int, table: int, size: int, count: int, last: LastCast
) -> None:
    if last.source != source or last.count < count:
        last.source, last.count = source, count
        call(cast, source, step, table, size, count)


@inlined
def _hold_groups(job: QuantTable, source: int, step: int, band: Band, width: int, last: LastCast) -> None:
    """Whatever the indices are, and beyond the row too, each offset is that of a group."""
    if last.source != source or last.count < width:
        last.source, last.count = source, width
        for i in range(band.count):
            store_offset(band.a + 4 * i, source + min(i, width - 1) * step, job.groups - 1)


@emitted()
def store_offset(emit: Emitter, target: Value, index: Value, last: Value) -> None:
    group = emit.lesser(emit.ir.zext(emit.load(I32, index), I64), last)
    emit.store(emit.ir.trunc(emit.ir.mul(group, word(GROUP_BYTES)), I32), target)


@inlined
def _from_extremes(job: QuantTable, tile: Tile, band: Band, values: int, a: int, b: int, work: int) -> None:
    """Find a band's extremes. Then choose and write its constants, or add them to those at `a` and `b`."""
    columns, highs, lows = nth(AxisEntry, job.axes, 0), work + job.scratch.highs, work + job.scratch.lows
    padded, band.count = band.count, tile.width
    call(job.find_extremes, band, values, highs, lows)
    band.count = padded
    if job.constants == CHOSEN:
        call(job.choose_scales, job.quant_range, highs, lows, band.a, band.b, tile.blocks)
        call(job.cast_a, band.a, job.constant_size, a, columns.a_stride, tile.blocks)
        call(job.cast_b, band.b, job.constant_size, b, columns.b_stride, tile.blocks)
        return
    for i in range(tile.blocks):
        raise_shared(a + i * columns.a_stride, highs + i * EXTREME_BYTES)
    for i in range(tile.blocks if job.extremes == 2 else 0):
        raise_shared(b + i * columns.b_stride, lows + i * EXTREME_BYTES)


@inlined
def _give_each_value_its_own(job: QuantTable, band: Band, width: int, work: int) -> None:
    """For blocks that end within vectors."""
    a, b = work + job.scratch.a_by_value, work + job.scratch.b_by_value
    _repeat_constants(band, band.a, a, job.constant_size, width)
    _repeat_constants(band, band.b, b, job.constant_size, width)
    band.a, band.b, band.block = a, b, 1


@inlined
def _repeat_constants(band: Band, constant: int, row: int, size: int, width: int) -> None:
    column, block_end = 0, band.first_block
    while column < width:
        bits = words(constant)[0]
        if size == 4:
            bits = bits << 32 | bits & 0xFFFFFFFF
        while column < min(block_end, width):
            fill_line(row + column * size, bits)
            column += LINE // 8 if size == 8 else LINE // 4
        column, block_end, constant = block_end, block_end + band.block, constant + size


@emitted()
def fill_line(emit: Emitter, address: Value, value: Value) -> None:
    emit.store(emit.splat(value, vector(LINE // 8, 8)), address)


@inlined
def _move_values(job: QuantTable, tile: Tile, copy: TileCopy, work: int) -> None:
    """To or from scratch. Whatever lies there beyond a row is converted too, but counts for no block."""
    task, rows = local(Task), nth(AxisEntry, job.axes, 1)
    for i in range(copy.count):
        copy_bytes(task, words(copy.ranges)[i], size_of(Range))
        task.src, task.dst = (tile.values, work) if job.quantizes else (work, tile.values)
        task.work, task.constants = work + job.scratch.copy_work, 0
        run_range(task, 0, 0, task.count)
    for row in range(0 if copy.count else tile.height):
        in_array, in_scratch = tile.values + row * rows.value_stride, work + row * job.scratch.value_pitch
        src, dst = (in_array, in_scratch) if job.quantizes else (in_scratch, in_array)
        copy_bytes(dst, src, tile.width * job.value_size)


@inlined
def _move_quants(job: QuantTable, tile: Tile, staged: int) -> None:
    """From or to scratch. The spare bits of a row's last byte are cleared."""
    columns, rows, per_group = nth(AxisEntry, job.axes, 0), nth(AxisEntry, job.axes, 1), job.storage_quants
    nbytes, in_last_byte = ceil_div(tile.width, per_group) * job.storage_bytes, tile.width % per_group
    piece, quantizes, stride = (
        nbytes if columns.quant_stride == job.unit else job.unit,
        job.quantizes,
        columns.quant_stride,
    )
    for row in range(tile.height):
        in_array, in_scratch = tile.quants + row * rows.quant_stride, staged + row * job.scratch.quant_pitch
        if quantizes and in_last_byte:
            words(in_scratch + nbytes - 1)[0] &= (1 << 8 // per_group * in_last_byte) - 1
        for offset in range(0, nbytes, piece):
            src, dst = (in_scratch + offset, in_array) if quantizes else (in_array, in_scratch + offset)
            if piece == 1:  # A constant length takes no call.
                copy_bytes(dst, src, 1)
            else:
                copy_bytes(dst, src, piece)
            in_array += stride


def choose_from_extremes(
    job: QuantTable, highs: int, lows: int, constants: ConstantTable, work: int, first: int, stop: int
) -> None:
    """From dense extremes, which go on for a vector, to dense scales and zero points."""
    scales, zero_points, size = work, work + 8 * (CHOSEN_AT_ONCE + VECTOR), job.constant_size
    for start in range(first, stop, CHOSEN_AT_ONCE):
        count, offset = min(CHOSEN_AT_ONCE, stop - start), EXTREME_BYTES * start
        call(job.choose_scales, job.quant_range, highs + offset, lows + offset, scales, zero_points, count)
        call(job.cast_a, scales, size, constants.a + start * constants.a_step, constants.a_step, count)
        call(job.cast_b, zero_points, size, constants.b + start * constants.b_step, constants.b_step, count)
