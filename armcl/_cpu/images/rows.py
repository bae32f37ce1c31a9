"""The kernel that goes through rows of the result, and sets a thread's `State` up for each frame."""

from functools import cache

from armcl._cpu.codegen.memory import address_of, call, words
from armcl._cpu.emit import inlined
from armcl._cpu.images.state import PLACES, AxisTaps, Reader, Routines, Scratch, State
from armcl._cpu.images.storing import ResultForm, copy_out, make_border, store_row
from armcl._cpu.records import at, nth
from armcl._cpu.runtime.jit import routine
from armcl._images.plan import LINEAR, NEAREST, FrameEntry, Picture, Taps
from armcl._plan.records import Record

_NO_BAND = -(1 << 40)


class JobForm(Record):
    """What is the same for calls whose pictures need the same routines and about as much scratch."""

    readers: int  # One for each kind of frame.
    has_one_array: bool
    height: int
    routines: Routines
    result: ResultForm
    scratch: Scratch


class ResizeTable(Record):
    form: int
    pictures: int  # Their table.


@cache
def kernel() -> int:
    return routine(resize_rows)


def resize_rows(
    table: ResizeTable, src: int, dst: int, constants: int, work: int, first: int, stop: int
) -> None:
    """Rows count through all frames. `src` is the address of the one array, or of the addresses of all."""
    job, state = at(JobForm, table.form), at(State, work)
    form, strides = job.result, job.result.strides
    if not state.picture:
        _begin_call(job, state)
    while first < stop:
        number, start = divmod(first, job.height)
        end, frame = min(job.height, start + stop - first), nth(FrameEntry, table.pictures, number)
        picture = at(Picture, table.pictures + frame.picture)
        if not state.has_border and (picture.height < job.height or picture.width < form.width):
            state.has_border, state.frame = True, -1
            make_border(form, state, constants)
        if state.picture != address_of(picture):
            _begin_picture(job, picture, table.pictures, state)
        if state.frame != number or state.next_row != start:
            _begin_rows(job, frame, picture, src, state)
        state.frame, state.next_row = number, end
        right, border = picture.left + picture.width, state.scratch.border
        for y in range(start, end):
            to = dst + number * strides.frame + y * strides.row
            is_shown = 0 <= y - picture.top < picture.height
            if picture.left or not is_shown:
                copy_out(form, border, to, picture.left if is_shown else form.width)
            if is_shown:
                there = to + picture.left * strides.column
                state.packed_row = 0 if state.routines.convert_row else there
                call(state.reader.filters[picture.filter], state, y - picture.top)
                if state.levels.step:
                    store_row(form, state, there, constants)
                if right < form.width:
                    copy_out(form, border, to + right * strides.column, form.width - right)
        first += end - start


@inlined
def _begin_call(job: JobForm, state: State) -> None:
    state.routines, state.scratch, state.has_border, state.frame = job.routines, job.scratch, False, -1
    state.first_colour = job.result.order[0]
    places = words(address_of(state.scratch))
    for i in range(PLACES):
        places[i] += address_of(state)


@inlined
def _begin_picture(job: JobForm, picture: Picture, table: int, state: State) -> None:
    """What the frames of a batch have in common."""
    reader, across = nth(Reader, job.readers, picture.kind), picture.across
    state.picture, state.reader, state.decoding = address_of(picture), reader, picture.decoding
    state.width, state.height, state.chroma_rows = picture.width, picture.height, picture.chroma_rows
    state.is_planned, state.buffer = False, 0
    _set_taps(state.down, picture.down, table)
    _set_taps(state.across, across, table)

    # The linear filter looks up levels itself, so it gains from gathering only what has to be converted.
    is_converted = reader.from_gathered_yuv or reader.to_gray
    is_worth_it = picture.is_sparse and (is_converted or picture.filter != LINEAR)
    state.is_gathered = picture.width and (reader.always_gathers or is_worth_it)
    log2_chroma_w = picture.decoding.log2_chroma_w
    first_column = across.origin >> log2_chroma_w << log2_chroma_w
    state.skipped = 0 if state.is_gathered else across.origin - first_column
    state.read = state.skipped + across.needed
    is_in_place = not (state.is_gathered or reader.from_yuv)
    state.row_stride = picture.components[0].row_stride if is_in_place else 0
    if state.is_gathered:
        call(state.routines.list_columns, state, 1 if picture.filter == NEAREST else across.filter_size)
    for c in range(reader.component_count):
        samples, rows = picture.components[reader.first_component + c], state.components[c]
        rows.pair_stride, rows.row_stride, rows.step = samples.pair_stride, samples.row_stride, samples.step
        rows.shift = log2_chroma_w if c else 0
        rows.first = (first_column >> rows.shift) * rows.step
        last = (across.origin + across.needed - 1 >> rows.shift) * rows.step
        rows.low, rows.high = min(rows.first, last), max(rows.first, last) + reader.sample_bytes
        rows.scratch, rows.is_planned = state.scratch.gathering + c * state.scratch.gathering_bytes, False


@inlined
def _begin_rows(job: JobForm, frame: FrameEntry, picture: Picture, src: int, state: State) -> None:
    """Forget the rows that were read, and find the frame's own."""
    state.held[0] = state.held[1] = state.converted = -1
    state.filtered = 0
    for c in range(state.reader.component_count):
        samples, rows = picture.components[state.reader.first_component + c], state.components[c]
        array = src if job.has_one_array else words(src)[frame.slot + samples.array]
        rows.start = array + samples.offset + frame.number * samples.frame_stride
        rows.begin, rows.end, rows.band = array + samples.begin, array + samples.end, _NO_BAND


@inlined
def _set_taps(own: AxisTaps, taps: Taps, table: int) -> None:
    own.first, own.weights = table + taps.first if taps.first else 0, table + taps.weights
    own.origin, own.needed = taps.origin, taps.needed
    own.filter_size, own.shift = taps.filter_size, taps.shift
