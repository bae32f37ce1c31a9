"""One row of a frame as `Levels`: where it lies if that is safe, and otherwise in a buffer."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache

from armcl._cpu.codegen.memory import call, int32s, stack
from armcl._cpu.emit import inlined
from armcl._cpu.images import colours, gathering, points
from armcl._cpu.images.colours import YuvRows
from armcl._cpu.images.gathering import chroma_row, row_start, safe_row
from armcl._cpu.images.levels import set_pixels, set_planes
from armcl._cpu.images.state import BUFFER_PLANES, GRAY_PLANE, PIXEL, SECOND_LUMA, Reader, State
from armcl._cpu.records import local
from armcl._cpu.runtime.jit import routine
from armcl._images.formats import FORMATS, Model, PixelFormat, Sampling
from armcl._images.pictures import Picture
from armcl._images.plan import ALPHA, LINEAR, NEAREST, format_entry
from armcl._images.planes import FrameKind, Steps

_WIDEST_STEP = 8  # That a lookup takes.
_LONG_ROW = 600  # Pixels. On Zen 5, the hardware prefetches longer rows a tenth better than we do.


class Gathering(IntEnum):
    """When a job wants columns gathered, even if they could be read where they lie."""

    NEVER = 0
    IF_SPARSE = 1
    ALWAYS = 2


def reader_of(
    kind: FrameKind, has_alpha: bool, to_gray: bool, may_be_sparse: bool, point_taps: int
) -> Reader:
    """Unless a picture may be sparse, nothing is compiled to gather what can be read where it lies.

    A warp gathers `point_taps` for each pixel, always into planes.
    """
    format, steps = FORMATS[kind.format], []
    for component in format_entry(kind).components[: ALPHA + bool(format.alpha)]:
        column, sample, row = kind.steps[component.plane]
        steps.append(Steps(column * component.column_step, sample, row))
    must_gather = has_alpha or point_taps > 0
    reader = READERS[format.sampling](
        format, kind, steps, Gathering.ALWAYS if must_gather else Gathering(may_be_sparse)
    )
    if has_alpha and format.alpha:
        reader.component_count, reader.plane_count = ALPHA + 1, 3
        reader.over_background = colours.alpha_blender()
    if reader.always_gathers or may_be_sparse:
        read, size = steps[reader.first_component :][: reader.component_count], reader.sample_bytes
        reader.gathers = [
            points.gatherer(size, point_taps) if point_taps else _gather_of(own, size) for own in read
        ]
    if to_gray and reader.plane_count != 1:
        reader.to_gray, reader.plane_count = colours.gray_converter(), 1
    reader.warps_pixels = loads_pairs(kind, to_gray)
    return reader


def loads_pairs(kind: FrameKind, to_gray: bool) -> bool:
    """Whether a warp may take two neighbouring pixels in one load."""
    format, (column, sample, _) = FORMATS[kind.format], kind.steps[0]
    if format.sampling == (Model.GRAY, 8, 0):
        return column == 1
    return column in (3, 4) and _are_neighbours(format, sample) and not to_gray


def _are_neighbours(format: PixelFormat, sample_stride: int) -> bool:
    """Red, green and blue."""
    if format.model is not Model.RGB or len(format.planes) > 1:
        return False
    red, green, blue = (component.offset * sample_stride for component in format.components)
    return green - red == blue - green and abs(green - red) == 1


def _read_rgb(format: PixelFormat, kind: FrameKind, steps: list[Steps], gathering: Gathering) -> Reader:
    """`steps` has the bytes from one sample of each component to the next."""
    (column, sample, row), count = steps[0], len(format.components)
    is_dense = all(own.column == 1 for own in steps[:count]) and gathering is not Gathering.ALWAYS
    reader = Reader(component_count=count, sample_bytes=1, plane_count=count, always_gathers=not is_dense)
    if abs(column or row) in (3, 4) and _are_neighbours(format, sample):
        red, _, blue = (component.offset * sample for component in format.components)
        lowest, reader.places = (0, (0, 1, 2)) if red < blue else (2, (2, 1, 0))
        if gathering is not Gathering.ALWAYS:
            reader.first_component, reader.component_count, reader.sample_bytes = lowest, 1, 3
            reader.plane_count, reader.always_gathers = 0, not column
    return reader


def _read_yuv(format: PixelFormat, kind: FrameKind, steps: list[Steps], gathering: Gathering) -> Reader:
    """Deep gray is luma whose matrix gives chroma no weight."""
    size, (_, depth, log2_chroma_w), count = format.sample_bytes, format.sampling, len(format.components)
    y_step, u_step, v_step, *_ = [own.column for own in steps]
    is_usual = y_step in (size, 2) and u_step == v_step and u_step in (size, 2, 2 << log2_chroma_w)
    is_usual = is_usual and log2_chroma_w < 2 and gathering is not Gathering.ALWAYS
    reader = Reader(component_count=count, sample_bytes=size, plane_count=count, always_gathers=not is_usual)
    if is_usual:
        reader.from_yuv = colours.yuv_converter(
            depth, int(kind.swapped), y_step // size, u_step // size, log2_chroma_w
        )
    if gathering or not is_usual:
        reader.from_gathered_yuv = colours.yuv_converter(depth, int(kind.swapped), 1, 1, 0)
    return reader


def _read_palette(format: PixelFormat, kind: FrameKind, steps: list[Steps], gathering: Gathering) -> Reader:
    always = steps[0].column != 1 or gathering is Gathering.ALWAYS
    return Reader(
        component_count=1,
        sample_bytes=1,
        plane_count=3,
        always_gathers=always,
        from_palette=colours.palette_reader(),
    )


READERS: dict[Sampling, Callable[[PixelFormat, FrameKind, list[Steps], Gathering], Reader]] = {
    Sampling(Model.GRAY, 8, 0): _read_rgb,
    Sampling(Model.RGB, 8, 0): _read_rgb,
    Sampling(Model.PALETTE, 8, 0): _read_palette,
    Sampling(Model.YUV, 8, 2): _read_yuv,
    **{
        Sampling(Model.YUV, depth, log2_chroma_w): _read_yuv
        for depth in (8, 10, 12)
        for log2_chroma_w in (0, 1)
    },
    **{Sampling(Model.GRAY, depth, 0): _read_yuv for depth in (10, 12, 14, 16)},
}


def _gather_of(steps: Steps, sample_bytes: int) -> int:
    if 0 < abs(steps.column) <= _WIDEST_STEP:
        return gathering.by_lookup()
    if abs(steps.row) in gathering.TURNED_STEPS and abs(steps.row) >= sample_bytes:
        return gathering.turner(abs(steps.row), PIXEL if sample_bytes == 3 else sample_bytes)
    return gathering.one_by_one()


@cache
def beginner() -> int:
    return routine(begin_levels)


def begin_levels(state: State, picture: Picture) -> None:
    """Choose whether to gather, and find the span of each component in a row."""
    reader, across, log2_chroma_w = state.reader, picture.across, picture.decoding.log2_chroma_w
    # The linear filter looks up levels itself, so it gains from gathering only what has to be converted.
    is_converted = reader.from_yuv or reader.from_palette
    is_worth_it = picture.is_sparse and (is_converted or reader.to_gray or picture.filter != LINEAR)
    state.is_gathered, state.buffer = state.width and (reader.always_gathers or is_worth_it), 0
    first_column = across.origin >> log2_chroma_w << log2_chroma_w
    state.skipped = 0 if state.is_gathered else across.origin - first_column
    state.read = state.skipped + across.needed
    state.row_stride = 0 if state.is_gathered or is_converted else picture.components[0].row_stride
    if state.is_gathered and state.routines.list_columns:
        call(state.routines.list_columns, state, 1 if picture.filter == NEAREST else across.filter_size)
    for c in range(reader.component_count):
        rows = state.components[c]
        rows.first = (first_column >> rows.shift) * rows.step
        last = (across.origin + across.needed - 1 >> rows.shift) * rows.step
        rows.low, rows.high = min(rows.first, last), max(rows.first, last) + reader.sample_bytes


@cache
def row_reader() -> int:
    return routine(read_row)


def read_row(state: State, y: int, slot: int, wants_next: int) -> None:
    """Set `state.rows[slot]` to row `y` of those that are needed. Those in the slots before it stay.

    If the caller `wants_next`, the row after it may be converted too, since the two often share chroma.
    """
    reader, scratch, levels = state.reader, state.scratch, state.rows[slot]
    buffer, pitch = _buffer(state), scratch.buffer_pitch
    state.buffer = state.buffer + 1 if state.buffer + 1 < scratch.buffer_count else 0
    is_converted, state.converted = y == state.converted, -1
    is_staged = reader.from_yuv or reader.from_gathered_yuv or reader.from_palette
    row, samples = y + state.down.origin, stack(4)
    for c in range(ALPHA if is_converted else 0, reader.component_count):
        component, own_row = state.components[c], chroma_row(state, row) if 0 < c < ALPHA else row
        samples[c] = (
            scratch.staging + c * scratch.staging_pitch if is_staged and c < ALPHA else buffer + c * pitch
        )
        if state.is_gathered:
            call(reader.gathers[c], state, component, own_row, samples[c])
        else:
            samples[c] = safe_row(component, own_row, samples[c]) + component.first

    if is_staged:
        if reader.from_palette:
            call(reader.from_palette, state, samples[0], buffer)
        elif not is_converted:
            _convert_yuv(state, y, samples, buffer, wants_next)
        set_planes(
            levels, buffer + state.skipped, pitch if reader.component_count > 1 or reader.from_palette else 0
        )
    elif reader.sample_bytes == 3:
        set_pixels(
            levels, samples[0], PIXEL if state.is_gathered else state.components[0].step, reader.places
        )
    else:
        levels.step = 1
        for c in range(3):
            levels.starts[c] = samples[min(c, reader.component_count - 1)]
    levels.ahead = state.leap * state.row_stride
    if reader.over_background:
        call(reader.over_background, state, buffer)
    if reader.to_gray:
        gray = buffer + GRAY_PLANE * pitch
        call(reader.to_gray, levels, state.read - state.skipped, gray)
        set_planes(levels, gray, 0)


@inlined
def _buffer(state: State) -> int:
    return state.scratch.buffers + BUFFER_PLANES * state.buffer * state.scratch.buffer_pitch


@inlined
def _convert_yuv(state: State, y: int, samples: list[int], buffer: int, wants_next: int) -> None:
    rows, row, scratch = local(YuvRows), y + state.down.origin, state.scratch
    rows.count, rows.lumas[0], rows.buffers[0] = 1, samples[0], buffer
    rows.u, rows.v = (
        (samples[1], samples[2]) if state.reader.component_count > 1 else (samples[0], samples[0])
    )
    rows.luma_ahead = rows.chroma_ahead = 0
    if not state.is_gathered:
        chroma, later = state.components[1], chroma_row(state, row + state.leap)
        rows.luma_ahead = state.leap * state.components[0].row_stride
        rows.chroma_ahead = row_start(chroma, later) - row_start(chroma, chroma_row(state, row))
    if wants_next and y + 1 < state.down.needed and chroma_row(state, row + 1) == chroma_row(state, row):
        luma, second = state.components[0], scratch.staging + SECOND_LUMA * scratch.staging_pitch
        if state.is_gathered:
            call(state.reader.gathers[0], state, luma, row + 1, second)
        else:
            second = safe_row(luma, row + 1, second) + luma.first
        rows.count, rows.lumas[1], rows.buffers[1], state.converted = 2, second, _buffer(state), y + 1
    call(state.reader.from_gathered_yuv if state.is_gathered else state.reader.from_yuv, state, rows)


@cache
def copy_filter() -> int:
    return routine(copy_row)


def copy_row(state: State, y: int) -> None:
    """The filter of a picture that is not resized, or that takes the nearest samples, which are gathered."""
    row = int32s(state.down.first)[y] if state.down.first else y
    if row != state.held[0]:
        state.held[0], state.leap = row, max(state.down.needed // state.height, 2)
        call(state.routines.read_row, state, row, 0, state.down.needed <= state.height)
        state.levels = state.rows[0]
        if state.read > _LONG_ROW and state.row_stride > 0 < state.levels.step:
            state.levels.ahead = 0
