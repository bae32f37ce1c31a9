"""From a filter to the result: a row as it is, or a band of rows as columns."""

from functools import cache

from armcl._cpu.codegen.memory import call, copy_bytes, prefetch
from armcl._cpu.emit import inlined
from armcl._cpu.images.levels import set_planes
from armcl._cpu.images.state import LEAST_PIXELS, Levels, State
from armcl._cpu.kernels.boxes import Box, set_segment
from armcl._cpu.machine import LINE
from armcl._cpu.records import local, size_of
from armcl._cpu.runtime.jit import routine
from armcl._images.pictures import Picture
from armcl._images.plan import MIRRORED, UPSIDE_DOWN

STRIP = 32  # The columns of a band that are transposed at a time. Chosen on Zen 3.


@inlined
def write_row(state: State, filter: int, y: int, to: int) -> None:
    form, dense = state.form, state.scratch.dense
    if form.is_strided or state.width < LEAST_PIXELS:
        _make_row(state, filter, y, dense, form.plane_bytes)
        copy_out(state, dense, to, state.width)
    else:
        _make_row(state, filter, y, to, form.strides.channel)


@inlined
def _make_row(state: State, filter: int, y: int, to: int, plane_stride: int) -> None:
    state.result_row, state.plane_stride = to if state.form.keeps_values else 0, plane_stride
    call(filter, state, y)
    if state.levels.step:
        call(state.routines.store_row, state, to, plane_stride, max(state.width, LEAST_PIXELS))


@inlined
def copy_out(state: State, dense: int, dst: int, count: int) -> None:
    """The first pixels of a row in scratch."""
    form = state.form
    if form.is_packed:
        copy_bytes(dst, dense, form.channels * form.size * count)
    elif form.is_strided:
        box = local(Box)
        set_segment(box.planes, 1, 0, 0)
        set_segment(box.rows, form.channels, form.plane_bytes, form.strides.channel)
        set_segment(box.columns, count, form.size, form.strides.column)
        call(state.routines.copy_box, form.of_elements, box, dense, dst, 0)
    else:
        for c in range(form.channels):
            copy_bytes(dst + c * form.strides.channel, dense + c * form.plane_bytes, form.size * count)


@cache
def transposed_writer() -> int:
    return routine(write_transposed)


def write_transposed(state: State, picture: Picture, filter: int, to: int, start: int, end: int) -> None:
    """A share of the result's rows stands for as large a share of the picture's own, which are columns."""
    form, strides, is_backwards = state.form, state.form.strides, picture.turn & UPSIDE_DOWN
    to += picture.top * strides.row + picture.left * strides.column
    row_stride, stop = strides.row, end * state.height // form.height
    if picture.turn & MIRRORED:
        to, row_stride = to + (picture.height - 1) * row_stride, -row_stride
    for first in range(start * state.height // form.height, stop, form.band_rows):
        count = min(form.band_rows, stop - first)
        for i in range(count):
            row = state.scratch.band + (count - 1 - i if is_backwards else i) * form.band_pitch
            _make_band_row(state, filter, first + i, row)
        left = state.height - first - count if is_backwards else first
        for x in range(0, state.width, STRIP):
            _write_strip(state, x, count, to + x * row_stride + left * strides.column, row_stride)


@inlined
def _make_band_row(state: State, filter: int, y: int, to: int) -> None:
    """Levels that become wider are transposed first, as planes."""
    form = state.form
    if state.routines.to_planes:
        state.result_row, count = 0, max(state.width, LEAST_PIXELS)
        call(filter, state, y)
        call(state.routines.to_planes, state.levels, count, form.channels, 0, to, form.band_plane)
    else:
        _make_row(state, filter, y, to, form.band_plane)


@inlined
def _write_strip(state: State, x: int, count: int, to: int, row_stride: int) -> None:
    """From column `x` of a band of so many rows."""
    form, scratch, box, size = state.form, state.scratch, local(Box), state.form.of_band.size
    rows, strides, of_filter = min(STRIP, state.width - x), form.strides, local(Levels)
    if not state.routines.to_planes:
        set_segment(box.planes, 1 if form.is_packed else form.channels, form.band_plane, strides.channel)
        set_segment(box.rows, rows, size, row_stride)
        set_segment(box.columns, count, form.band_pitch, strides.column)
        call(state.routines.copy_box, form.of_band, box, scratch.band + x * size, to, 0)
        return
    plane = STRIP * form.band_rows * (form.channels > 1)
    set_segment(box.planes, form.channels, form.band_plane, plane)
    set_segment(box.rows, rows, 1, form.band_rows)
    set_segment(box.columns, count, form.band_pitch, 1)
    call(state.routines.copy_box, form.of_band, box, scratch.band + x, scratch.strip, 0)
    copy_bytes(of_filter, state.levels, size_of(Levels))
    for i in range(rows):
        for c in range(form.channels):
            for offset in range(0, count * form.size, LINE):
                prefetch(to + (i + 2) * row_stride + c * strides.channel + offset)
        set_planes(state.levels, scratch.strip + i * form.band_rows, plane)
        if form.is_strided or count < LEAST_PIXELS:
            call(state.routines.store_row, state, scratch.dense, form.plane_bytes, max(count, LEAST_PIXELS))
            copy_out(state, scratch.dense, to + i * row_stride, count)
        else:
            call(state.routines.store_row, state, to + i * row_stride, strides.channel, count)
    state.levels = of_filter
