"""Write the result of a concatenation or a pad tile by tile, each from the inputs that reach into it.

A tile is a box of the last three axes. No thread writes outside its own. If the result is large and dense,
tiles are made in scratch and streamed past the caches.
"""

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, fence, prefetch, stack, stream_line, words
from armcl._cpu.emit import Table, inlined
from armcl._cpu.kernels import weave
from armcl._cpu.kernels.boxes import Box, Copier, Segment
from armcl._cpu.kernels.transpose import LISTED, transpose_listed
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.records import at, local, nth, size_of
from armcl._plan.concat import CONSTANT, EDGE, REFLECT, WRAP, InputAxis, InputEntry, ResultAxis
from armcl._plan.records import Record

MAX_RANK = 64
FEW_PERIODS = 3  # With fewer in a tile, each is copied from the input: doubling would take as many boxes.
_NO_FILL = -1


class TiledAxis(ResultAxis):
    tile: int  # The extent of one.
    tiles: int


class ConcatTable(Record):
    rank: int
    axes: int
    joined: int
    itemsize: int
    mode: int
    input_count: int
    inputs: int
    input_bytes: int  # From one to the next.
    fill_rows: int  # For each fill, the address of a tile's row of it.
    streams: bool
    channel_bytes: int  # If the inputs are dense planes that become channels, those of each in a pixel.
    interleave: int  # The address of the kernel for a few such planes, or 0.
    transposer: int  # That for any number.
    copy_box: int
    copier: Copier


class Stream(Record):
    """Scratch stands for the result from `line` on."""

    line: int
    held: int  # The bytes that it already holds.
    foreign: int  # Those at its start that are another thread's to write.
    ahead: int  # Where the largest box of the tile ended in its input: the next tile probably goes on there.
    ahead_elements: int  # Those of that box.


def write_tiles(
    job: ConcatTable, src: int, dst: int, constants: int, work: int, first: int, stop: int
) -> None:
    """`src` is the address of the one input, or of the addresses of all."""
    rank, joined, stream = job.rank, job.joined, local(Stream)
    low, high = stack(MAX_RANK), stack(MAX_RANK)  # The corners of the tile.
    rest, nearest = first, 0  # The first input that reaches into it.
    for i in range(rank - 1, -1, -1):
        rest, index = divmod(rest, _axis(job, i).tiles)
        low[i] = index * _axis(job, i).tile
    for number in range(first, stop):
        to, nbytes = dst, job.itemsize
        for i in range(rank):
            high[i] = min(low[i] + _axis(job, i).tile, _axis(job, i).extent)
            to += low[i] * _axis(job, i).stride
            nbytes *= high[i] - low[i]
        if number == first:
            stream.line = to & -LINE
            stream.held = stream.foreign = to & (LINE - 1)
        if job.streams:
            to = work + stream.held
        stream.ahead = stream.ahead_elements = 0

        if _input(job, nearest).start > low[joined]:
            nearest = 0
        while _input(job, nearest).stop <= low[joined]:
            nearest += 1
        done = _interleave(job, src, low, high, to) if job.channel_bytes else 0
        low[rank - 2] += done
        to += done * _axis(job, rank - 2).stride
        if low[rank - 2] < high[rank - 2]:
            for i in range(nearest, job.input_count):
                if _input(job, i).start >= high[joined]:
                    break
                address = src if job.input_count == 1 else words(src)[i]
                _write_input(job, _input(job, i), address, low, high, to, stream)
        low[rank - 2] -= done
        if job.streams:
            _stream_out(stream, work, nbytes)

        for i in range(rank - 1, -1, -1):  # On to the next tile.
            low[i] = high[i] if high[i] < _axis(job, i).extent else 0
            if low[i]:
                break
    if job.streams and first < stop:
        copy_bytes(stream.line + stream.foreign, work + stream.foreign, stream.held - stream.foreign)
    if job.streams or job.copier.streams_rows:
        fence(0)


@inlined
def _axis(job: ConcatTable, i: int) -> TiledAxis:
    return nth(TiledAxis, job.axes, i)


@inlined
def _input(job: ConcatTable, i: int) -> InputEntry:
    return at(InputEntry, job.inputs + i * job.input_bytes)


@inlined
def _along(entry: InputEntry, axis: int) -> InputAxis:
    return nth(InputAxis, address_of(entry) + size_of(InputEntry), axis)


@inlined
def _stream_out(stream: Stream, scratch: int, nbytes: int) -> None:
    """Send the whole lines of scratch, to which a tile has been added, and keep the rest at its start."""
    line, foreign, ahead = stream.line, stream.foreign, stream.ahead
    whole = (stream.held + nbytes) & -LINE
    if whole:
        if foreign:
            copy_bytes(line + foreign, scratch + foreign, LINE - foreign)
        for offset in range(LINE if foreign else 0, whole, LINE):
            stream_line(line + offset, scratch + offset)
            prefetch(ahead + offset)
        copy_bytes(scratch, scratch + whole, LINE)
        stream.foreign = 0
    stream.line, stream.held = line + whole, stream.held + nbytes - whole


@inlined
def _write_input(
    job: ConcatTable, entry: InputEntry, src: int, low: Table, high: Table, to: int, stream: Stream
) -> None:
    """The part of a tile that is one input's room, as boxes within which each axis is one segment."""
    box, outer_fill, is_outer_padding = local(Box), _NO_FILL, 0
    planes, rows, columns = box.planes, box.rows, box.columns
    plane_axis, row_axis, column_axis = job.rank - 3, job.rank - 2, job.rank - 1
    for axis in range(plane_axis):
        _find_segment(job, entry, axis, low[axis], low[axis] + 1, planes)
        src, outer_fill = src + planes.offset, max(outer_fill, planes.fill)
        is_outer_padding |= planes.is_padding
    plane, plane_stop = _first_period(job, entry, plane_axis, low, high)
    while plane < plane_stop:
        _find_segment(job, entry, plane_axis, plane, plane_stop, planes)
        row, row_stop = _first_period(job, entry, row_axis, low, high)
        while row < row_stop:
            _find_segment(job, entry, row_axis, row, row_stop, rows)
            column, column_stop = _first_period(job, entry, column_axis, low, high)
            while column < column_stop:
                _find_segment(job, entry, column_axis, column, column_stop, columns)
                there = to + (plane - low[plane_axis]) * planes.dst_step
                there += (row - low[row_axis]) * rows.dst_step + (
                    column - low[column_axis]
                ) * columns.dst_step
                fill = max(outer_fill, planes.fill, rows.fill, columns.fill)
                if fill != _NO_FILL:
                    call(job.copy_box, job.copier, box, words(job.fill_rows)[fill], there, 1)
                elif (
                    not entry.skipped
                    or is_outer_padding | planes.is_padding | rows.is_padding | columns.is_padding
                ):
                    here = src + planes.offset + rows.offset + columns.offset
                    call(job.copy_box, job.copier, box, here, there, 0)
                    _note_ahead(stream, box, here)
                column += columns.count
            row += rows.count
        plane += planes.count
    if job.mode != CONSTANT:
        _repeat_periods(job, entry, low, high, to)


@inlined
def _period(mode: int, extent: int) -> int:
    """After so many elements along an axis, a result repeats itself."""
    if mode == WRAP or extent == 1:
        return extent
    return 2 * extent - 2 if mode == REFLECT else 2 * extent


@inlined
def _first_period(job: ConcatTable, entry: InputEntry, axis: int, low: Table, high: Table) -> tuple[int, int]:
    """The indices along an axis of the tile that come from the input: `_repeat_periods` does the rest."""
    first, stop = _room(job, entry, axis, low, high)
    extent = _along(entry, axis).extent
    if (
        job.mode == CONSTANT
        or (job.mode == EDGE and extent > 1)
        or stop - first < FEW_PERIODS * _period(job.mode, extent)
    ):
        return first, stop
    return first, first + _period(job.mode, extent)


@inlined
def _repeat_periods(job: ConcatTable, entry: InputEntry, low: Table, high: Table, to: int) -> None:
    """Along each axis of a pad's tile in turn, double what has been written until it is full."""
    box = local(Box)
    for i in range(3):
        axis, segment = job.rank - 3 + i, nth(Segment, address_of(box), i)
        first, stop = _first_period(job, entry, axis, low, high)
        segment.count = stop - first
        segment.src_step = segment.dst_step = _axis(job, axis).stride
    for i in range(2, -1, -1):
        axis, segment = job.rank - 3 + i, nth(Segment, address_of(box), i)
        done, length = segment.count, high[axis] - low[axis]
        while done < length:
            segment.count = min(done, length - done)
            call(job.copy_box, job.copier, box, to, to + done * segment.dst_step, 0)
            done += segment.count
        segment.count = length


@inlined
def _note_ahead(stream: Stream, box: Box, start: int) -> None:
    planes, rows, columns = box.planes, box.rows, box.columns
    elements = planes.count * rows.count * columns.count
    if elements > stream.ahead_elements:
        last_row = start + (planes.count - 1) * planes.src_step + (rows.count - 1) * rows.src_step
        stream.ahead, stream.ahead_elements = last_row + columns.count * columns.src_step, elements


@inlined
def _room(job: ConcatTable, entry: InputEntry, axis: int, low: Table, high: Table) -> tuple[int, int]:
    """The indices along an axis that lie both in the tile and in an input's room."""
    if axis == job.joined:
        return max(low[axis], entry.start), min(high[axis], entry.stop)
    return low[axis], high[axis]


@inlined
def _find_segment(
    job: ConcatTable, entry: InputEntry, axis: int, index: int, stop: int, found: Segment
) -> None:
    """The one that begins at `index` of the result, and ends at `stop` or sooner."""
    result, mode = _axis(job, axis), job.mode
    extent, stride = _along(entry, axis).extent, _along(entry, axis).stride
    place = index - result.before - (entry.start if axis == job.joined else 0)  # In the input.
    count, step, fill = extent - place, stride, _NO_FILL
    found.is_padding = not 0 <= place < extent
    if found.is_padding:
        if mode in (CONSTANT, EDGE) or extent == 1:
            count, step = -place if place < 0 else stop - index, 0
            if mode == CONSTANT:
                fill = result.fill if place < 0 else result.fill + 1
            place = 0 if place < 0 or mode == CONSTANT else extent - 1
        else:
            period = _period(mode, extent)
            place %= period
            count = extent - place
            if place >= extent:  # The mirrored half of the period.
                count, step = period - place, -stride
                place = count if mode == REFLECT else count - 1
    found.count, found.offset, found.fill = min(count, stop - index), place * stride, fill
    found.src_step, found.dst_step = step, result.stride


@inlined
def _interleave(job: ConcatTable, src: int, low: Table, high: Table, to: int) -> int:
    """Write a tile whose inputs are the channels of pixels. It gives how many pixels of each row it wrote."""
    row_axis, pixel_axis, starts = job.rank - 3, job.rank - 2, stack(LISTED)
    nbytes, pitch = job.channel_bytes, _axis(job, pixel_axis).stride
    first, stop = low[job.joined] * job.itemsize // nbytes, high[job.joined] * job.itemsize // nbytes
    pixels, least = high[pixel_axis] - low[pixel_axis], LANE // nbytes
    # With too few channels for a transposition, each pixel's store runs over those after it.
    runs_over = not job.interleave and stop - first < least
    pixels -= least if runs_over else 0
    if pixels < least or (runs_over and stop - first < job.input_count):
        return 0
    for row in range(high[row_axis] - low[row_axis]):
        for step in range(first, stop, LISTED):
            begin = max(min(step, stop - least), first)
            count = min(LISTED, max(stop - begin, least if runs_over else 0))
            for i in range(count):
                number = min(begin + i, stop - 1)
                entry = _input(job, number)
                starts[i] = words(src)[number] + row * _along(entry, row_axis).stride
                for axis in range(pixel_axis + 1):
                    starts[i] += low[axis] * _along(entry, axis).stride
            there = to + row * _axis(job, row_axis).stride + (begin - first) * nbytes
            if job.interleave:
                weave.interleave_row(job.interleave, count, pixels, nbytes, starts, there)
            else:
                transpose_listed(job.transposer, nbytes, starts, count, pixels, 0, there, pitch)
    return pixels
