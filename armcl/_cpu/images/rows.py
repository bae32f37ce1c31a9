"""The kernel that goes through rows of the result, with their borders and turns."""

from functools import cache

from armcl._cpu.codegen.memory import address_of, call, set_bytes, store_low_bytes, words
from armcl._cpu.emit import inlined
from armcl._cpu.images.levels import set_planes
from armcl._cpu.images.state import (
    LEAST_PIXELS,
    PLACES,
    WIDTH,
    AxisTaps,
    Reader,
    ResultForm,
    Routines,
    Scratch,
    State,
)
from armcl._cpu.images.writing import copy_out, write_row
from armcl._cpu.records import at, nth, size_of
from armcl._cpu.runtime.jit import routine
from armcl._images.pictures import FrameEntry, Picture, Taps, Warp
from armcl._images.plan import ALPHA, MIRRORED, TRANSPOSED, UPSIDE_DOWN
from armcl._plan.extents import round_up
from armcl._plan.records import Record

_NO_BAND = -(1 << 40)


class JobForm(Record):
    """What is the same for calls whose pictures need the same routines and about as much scratch."""

    readers: int  # One for each kind of frame.
    has_one_array: bool
    routines: Routines
    result: ResultForm
    scratch: Scratch


class ResizeTable(Record):
    form: int
    pictures: int  # Their table.
    warps: int  # The offset of those in it, or 0.


@cache
def kernel() -> int:
    return routine(resize_rows)


def resize_rows(
    table: ResizeTable, src: int, dst: int, constants: int, work: int, first: int, stop: int
) -> None:
    """Rows count through all frames and passes. `src` is the address of the one array, or of those of all."""
    job, state = at(JobForm, table.form), at(State, work)
    if not state.picture:
        _begin_call(job, state, constants)
    form, strides = state.form, state.form.strides
    while first < stop:
        count, start = divmod(first, form.height)
        number, state.channel = divmod(count, form.passes)
        end, frame = min(form.height, start + stop - first), nth(FrameEntry, table.pictures, number)
        picture = at(Picture, table.pictures + frame.picture)
        has_border = picture.height < form.height or picture.width < form.width
        if has_border and state.border != state.channel:
            _make_border(state)
        if state.picture != address_of(picture):
            _begin_picture(job, picture, table, state)
        if state.frame != count or state.next_row != start:
            _begin_rows(job, frame, picture, src, state)
        state.frame, state.next_row = count, end
        state.warp = table.pictures + table.warps + number * size_of(Warp)
        turn, filter = 0 if table.warps else picture.turn, state.reader.filters[picture.filter]
        to = dst + number * strides.frame + state.channel * strides.channel
        if turn & TRANSPOSED:
            call(state.routines.write_transposed, state, picture, filter, to, start, end)
        row_stride, top, right = strides.row, picture.top, picture.left + picture.width
        if turn & (TRANSPOSED | UPSIDE_DOWN) == UPSIDE_DOWN:  # Filters take the rows of a frame in turn.
            to, row_stride = to + (form.height - 1) * row_stride, -row_stride
            top = form.height - top - picture.height
        for y in range(start, end):
            row, is_shown = to + y * row_stride, 0 <= y - top < picture.height
            if picture.left or not is_shown:
                copy_out(state, state.scratch.border, row, picture.left if is_shown else form.width)
            if is_shown and not turn & TRANSPOSED:
                write_row(state, filter, y - top, row + picture.left * strides.column)
            if is_shown and right < form.width:
                copy_out(state, state.scratch.border, row + right * strides.column, form.width - right)
        first += end - start


@inlined
def _make_border(state: State) -> None:
    """Unless it is converted already, the fill is stored as if a filter had made it."""
    form, scratch, count = state.form, state.scratch, max(state.form.width, LEAST_PIXELS)
    to, size, pitch = scratch.filtered, form.work_size, form.work_size * round_up(count, WIDTH)
    if form.is_fill_converted:
        to, size, pitch = scratch.border, form.size, form.plane_bytes
    is_packed = form.is_packed and (form.is_bands or form.is_fill_converted)
    step, apart = (form.channels * size, size) if is_packed else (size, pitch)
    for c in range(form.channels):
        fill = words(form.fill)[state.channel + c]
        if step == 1:
            set_bytes(to + c * apart, fill, count)
        else:
            for x in range(count):
                store_low_bytes(to + c * apart + x * step, fill, size)
    state.border, state.picture, state.frame, state.is_mirrored = state.channel, -1, -1, False
    if not form.is_fill_converted:
        first = words(form.order)[0]
        set_planes(state.levels, to + first * pitch, (1 - first) * pitch)
        call(state.routines.store_row, state, scratch.border, form.plane_bytes, count)


@inlined
def _begin_call(job: JobForm, state: State, constants: int) -> None:
    state.routines, state.scratch, state.form = job.routines, job.scratch, job.result
    state.constants, state.has_constants, state.border, state.frame = constants, False, -1, -1
    state.first_colour = words(job.result.order)[0]
    places = words(address_of(state.scratch))
    for i in range(PLACES):
        places[i] += address_of(state)


@inlined
def _begin_picture(job: JobForm, picture: Picture, table: ResizeTable, state: State) -> None:
    """What the frames of a batch have in common."""
    turn = 0 if table.warps else picture.turn
    state.picture, state.decoding = address_of(picture), picture.decoding
    state.reader = nth(Reader, job.readers, picture.kind)
    state.is_mirrored = turn & (TRANSPOSED | MIRRORED) == MIRRORED
    state.height, state.width = (
        (picture.width, picture.height) if turn & TRANSPOSED else (picture.height, picture.width)
    )
    state.is_planned, state.levels.step = False, 1
    _set_taps(state.down, picture.down, table.pictures)
    _set_taps(state.across, picture.across, table.pictures)
    for c in range(ALPHA + 1):
        samples, rows = picture.components[c or state.reader.first_component], state.components[c]
        rows.pair_stride, rows.row_stride, rows.step = samples.pair_stride, samples.row_stride, samples.step
        rows.block_rows = 0 if job.has_one_array else picture.block_rows
        rows.last_row = picture.frame_height - 1
        rows.shift = picture.decoding.log2_chroma_w if 0 < c < ALPHA else 0
        rows.scratch = state.scratch.gathering + c * state.scratch.gathering_bytes
        rows.is_planned, rows.listed = False, 0
    call(state.routines.begin_picture, state, picture)


@inlined
def _begin_rows(job: JobForm, frame: FrameEntry, picture: Picture, src: int, state: State) -> None:
    """Forget the rows that were read, and find the frame's own."""
    state.held[0] = state.held[1] = state.converted = -1
    state.filtered, state.has_palette = 0, False
    for c in range(ALPHA + 1):
        samples, rows = picture.components[c or state.reader.first_component], state.components[c]
        rows.blocks = src + 8 * (frame.slot + samples.array)
        array = src if job.has_one_array else words(rows.blocks)[0]
        rows.start = array + samples.offset + frame.number * samples.frame_stride
        rows.begin, rows.end, rows.band = array + samples.begin, array + samples.end, _NO_BAND


@inlined
def _set_taps(own: AxisTaps, taps: Taps, table: int) -> None:
    own.first, own.weights = table + taps.first if taps.first else 0, table + taps.weights
    own.origin, own.needed = taps.origin, taps.needed
    own.filter_size, own.shift = taps.filter_size, taps.shift
