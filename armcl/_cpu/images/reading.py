"""One row of a frame as `Levels`: where it lies if that is safe, and otherwise in a buffer."""

from collections.abc import Callable
from functools import cache

from armcl._cpu.codegen.memory import call, int32s, stack
from armcl._cpu.emit import inlined
from armcl._cpu.images import colours, gathering
from armcl._cpu.images.colours import YuvRows
from armcl._cpu.images.gathering import row_start, safe_row
from armcl._cpu.images.levels import set_pixels, set_planes
from armcl._cpu.images.state import BUFFER_PLANES, GRAY_PLANE, PIXEL, SECOND_LUMA, Reader, State
from armcl._cpu.records import local
from armcl._cpu.runtime.jit import routine
from armcl._images.formats import FORMATS, Model, PixelFormat, Sampling
from armcl._images.plan import format_entry
from armcl._images.planes import FrameKind, Steps

_YUV = int(Model.YUV)
_WIDEST_STEP = 8  # That a lookup takes.
_LONG_ROW = 600  # Pixels. On Zen 5, the hardware prefetches longer rows a tenth better than we do.


def reader_of(kind: FrameKind, to_gray: bool, may_be_sparse: bool) -> Reader:
    """Unless a picture may be sparse, nothing is compiled to gather what can be read where it lies."""
    format, steps = FORMATS[kind.format], []
    for component in format_entry(kind).components:
        column, sample, row = kind.steps[component.plane]
        steps.append(Steps(column * component.column_step, sample, row))
    reader = READERS[format.sampling](format, kind, steps, may_be_sparse)
    if reader.always_gathers or may_be_sparse:
        read = steps[reader.first_component :][: reader.component_count]
        reader.gathers = [_gather_of(own, reader.sample_bytes) for own in read]
    if to_gray and format.model is not Model.GRAY:
        reader.to_gray, reader.plane_count = colours.gray_converter(), 1
    return reader


def _read_rgb(format: PixelFormat, kind: FrameKind, steps: list[Steps], may_be_sparse: bool) -> Reader:
    """`steps` has the bytes from one sample of each component to the next."""
    column, sample, row = steps[0]
    if format.model is Model.RGB and len(format.planes) == 1 and abs(column or row) in (3, 4):
        red, green, blue = (component.offset * sample for component in format.components)
        if green - red == blue - green and abs(green - red) == 1:  # The three are neighbours.
            lowest, places = (0, (0, 1, 2)) if red < blue else (2, (2, 1, 0))
            return Reader(
                first_component=lowest,
                component_count=1,
                sample_bytes=3,
                places=places,
                always_gathers=not column,
            )
    count = len(format.components)
    is_dense = all(own.column == 1 for own in steps)
    return Reader(component_count=count, sample_bytes=1, plane_count=count, always_gathers=not is_dense)


def _read_yuv(format: PixelFormat, kind: FrameKind, steps: list[Steps], may_be_sparse: bool) -> Reader:
    size, depth, (y_step, u_step, v_step) = (
        format.sample_bytes,
        format.sampling.depth,
        [own.column for own in steps],
    )
    is_usual = y_step in (size, 2) and u_step == v_step and u_step in (size, 2, 2 << format.log2_chroma_w)
    reader = Reader(component_count=3, sample_bytes=size, plane_count=3, always_gathers=not is_usual)
    if is_usual:
        reader.from_yuv = colours.yuv_converter(
            depth, int(kind.swapped), y_step // size, u_step // size, format.log2_chroma_w
        )
    if may_be_sparse or not is_usual:
        reader.from_gathered_yuv = colours.yuv_converter(depth, int(kind.swapped), 1, 1, 0)
    return reader


READERS: dict[Sampling, Callable[[PixelFormat, FrameKind, list[Steps], bool], Reader]] = {
    Sampling(Model.GRAY, 8, 0): _read_rgb,
    Sampling(Model.RGB, 8, 0): _read_rgb,
    Sampling(Model.YUV, 8, 0): _read_yuv,
    Sampling(Model.YUV, 8, 1): _read_yuv,
    Sampling(Model.YUV, 10, 0): _read_yuv,
    Sampling(Model.YUV, 10, 1): _read_yuv,
}


def _gather_of(steps: Steps, sample_bytes: int) -> int:
    if 0 < abs(steps.column) <= _WIDEST_STEP:
        return gathering.by_lookup()
    if abs(steps.row) in gathering.TURNED_STEPS and abs(steps.row) >= sample_bytes:
        return gathering.turner(abs(steps.row), PIXEL if sample_bytes == 3 else sample_bytes)
    return gathering.one_by_one()


@cache
def row_reader() -> int:
    return routine(read_row)


def read_row(state: State, y: int, slot: int, wants_next: int) -> None:
    """Set `state.rows[slot]` to row `y` of those that are needed. Those in the slots before it stay.

    If the caller `wants_next`, the row after it may be converted too, since the two often share chroma.
    """
    reader, scratch, levels = state.reader, state.scratch, state.rows[slot]
    buffer, pitch, is_yuv = _buffer(state), scratch.buffer_pitch, state.decoding.model == _YUV
    state.buffer = state.buffer + 1 if state.buffer + 1 < scratch.buffer_count else 0
    is_converted, state.converted = y == state.converted, -1
    row, samples = y + state.down.origin, stack(3)
    for c in range(0 if is_converted else reader.component_count):
        component, own_row = state.components[c], _chroma_row(state, row) if c else row
        samples[c] = scratch.staging + c * scratch.staging_pitch if is_yuv else buffer + c * pitch
        if state.is_gathered:
            call(reader.gathers[c], state, component, own_row, samples[c])
        else:
            samples[c] = safe_row(component, own_row, samples[c]) + component.first

    if is_yuv:
        if not is_converted:
            _convert_yuv(state, y, samples, buffer, wants_next)
        set_planes(levels, buffer + state.skipped, pitch)
    elif reader.sample_bytes == 3:
        set_pixels(
            levels, samples[0], PIXEL if state.is_gathered else state.components[0].step, reader.places
        )
    else:
        levels.step = 1
        for c in range(3):
            levels.starts[c] = samples[min(c, reader.component_count - 1)]
    levels.ahead = state.leap * state.row_stride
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
    rows.count, rows.lumas[0], rows.buffers[0], rows.u, rows.v = 1, samples[0], buffer, samples[1], samples[2]
    rows.luma_ahead = rows.chroma_ahead = 0
    if not state.is_gathered:
        chroma, later = state.components[1], _chroma_row(state, row + state.leap)
        rows.luma_ahead = state.leap * state.components[0].row_stride
        rows.chroma_ahead = row_start(chroma, later) - row_start(chroma, _chroma_row(state, row))
    if wants_next and y + 1 < state.down.needed and _chroma_row(state, row + 1) == _chroma_row(state, row):
        luma, second = state.components[0], scratch.staging + SECOND_LUMA * scratch.staging_pitch
        if state.is_gathered:
            call(state.reader.gathers[0], state, luma, row + 1, second)
        else:
            second = safe_row(luma, row + 1, second) + luma.first
        rows.count, rows.lumas[1], rows.buffers[1], state.converted = 2, second, _buffer(state), y + 1
    call(state.reader.from_gathered_yuv if state.is_gathered else state.reader.from_yuv, state, rows)


@inlined
def _chroma_row(state: State, y: int) -> int:
    """In an interlaced frame, chroma rows alternate between the two fields as luma rows do."""
    if not state.decoding.interlaced:
        return y >> state.decoding.log2_chroma_h
    row = (y >> 2) * 2 + (y & 1)
    return row if row < state.chroma_rows else max(row - 2, 0)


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
