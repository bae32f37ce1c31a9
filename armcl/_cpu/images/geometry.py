"""From a call's `FrameTable` to the `Pictures` that kernels read, with the guard that they rely on."""

from array import array
from collections.abc import Callable
from functools import cache

import numpy as np

from armcl._cpu.codegen.memory import call, copy_bytes, int16s, int32s
from armcl._cpu.emit import inlined
from armcl._cpu.images.taps import Resampling, most_weights, radius_of, tap_maker
from armcl._cpu.records import at, local, nth, size_of
from armcl._cpu.runtime.jit import entry
from armcl._images.plan import (
    COPY,
    LINEAR,
    NEAREST,
    PADDED_PIXELS,
    WEIGHTED,
    FormatEntry,
    FrameEntry,
    FrameTable,
    Method,
    Picture,
    Pictures,
    ResizePlan,
    Run,
    Summary,
    Taps,
    View,
)
from armcl._images.planes import Plane
from armcl._plan.extents import round_up
from armcl._plan.guard import check_bounds

_FILTERS = {Method.NEAREST: NEAREST, Method.BILINEAR: LINEAR}


class Geometry(Summary):
    """The compiled functions fill in its summary."""

    formats: int
    planes: int
    views: int
    runs: int
    run_count: int
    frame_count: int
    height: int  # Of the result.
    width: int
    filter: int  # That of a picture which is resized.
    radius: int
    make_taps: int
    # The first span that the guard found outside what it may touch. While there is none, it is empty.
    touched_low: int = 0
    touched_high: int = 0
    owned_low: int = 0
    owned_high: int = 0


def pictures_of(plan: ResizePlan, frames: FrameTable) -> Pictures:
    given = array("q", plan.formats + frames.planes + frames.views + frames.runs)
    formats, _ = given.buffer_info()
    planes = formats + len(plan.formats)
    views = planes + len(frames.planes)
    geometry = Geometry(
        formats=formats,
        planes=planes,
        views=views,
        picture_count=len(frames.views) // View.nbytes,
        runs=views + len(frames.views),
        run_count=len(frames.runs) // Run.nbytes,
        frame_count=plan.frame_count,
        height=plan.height,
        width=plan.width,
        filter=_FILTERS.get(plan.method, WEIGHTED),
        radius=radius_of(plan.method),
        make_taps=tap_maker(plan.method),
    )
    memory = array("q", geometry.pack())
    address, _ = memory.buffer_info()
    table = np.zeros(_entry()(address, 0), np.uint8)
    _entry()(address, table.ctypes.data)
    found = Geometry.unpack(memory)
    check_bounds("a frame", (found.touched_low, found.touched_high), (found.owned_low, found.owned_high))
    return Pictures(table, found)


@cache
def _entry() -> Callable[..., int]:
    return entry(lay_out)


def lay_out(address: int, table: int) -> int:
    """Fill a table of zeros: frames' entries, then pictures, then taps. With no table, only measure."""
    job = at(Geometry, address)
    job.pictures = job.frame_count * size_of(FrameEntry)
    job.table_bytes = job.pictures + job.picture_count * size_of(Picture)
    for number in range(job.picture_count):
        view = nth(View, job.views, number)
        picture = nth(Picture, table + job.pictures, number) if table else local(Picture)
        _place(job, view, picture)
        for is_down in range(2):
            _make_taps(job, view, picture, is_down, table)
        if table:
            _locate_samples(job, view, picture)
            if picture.filter == LINEAR and _takes_samples_as_they_are(picture, table):
                picture.filter = NEAREST
            job.filters |= 1 << picture.filter
            job.most_columns = max(job.most_columns, picture.across.needed)
            job.most_taps_down = max(job.most_taps_down, picture.down.width)
            job.most_taps_across = max(job.most_taps_across, picture.across.width)
    if table:
        _list_frames(job, table)
    return job.table_bytes


@inlined
def _guard(job: Geometry, low: int, high: int, owned_low: int, owned_high: int) -> bool:
    """Note a span for `check_bounds`, if it is the first that lies outside. Is it inside?"""
    is_inside = owned_low <= low and high <= owned_high
    if not is_inside and job.touched_low == job.touched_high:
        job.touched_low, job.touched_high = low, max(high, low + 1)
        job.owned_low, job.owned_high = owned_low, owned_high
    return is_inside


@inlined
def _place(job: Geometry, view: View, picture: Picture) -> None:
    """What shows of a view, and its filter."""
    top, left = max(view.corner_top, 0), max(view.corner_left, 0)
    height = min(view.corner_top + view.resized_height, job.height) - top
    width = min(view.corner_left + view.resized_width, job.width) - left
    is_resized = view.resized_height != view.crop_height or view.resized_width != view.crop_width
    if height < 1 or width < 1:
        top = left = height = width = 0
    picture.top, picture.left, picture.height, picture.width = top, left, height, width
    picture.kind, picture.filter = view.kind, job.filter if is_resized and height else COPY


@inlined
def _make_taps(job: Geometry, view: View, picture: Picture, is_down: int, table: int) -> None:
    """Those of one axis. With no table, only count their bytes."""
    axis = local(Resampling)
    axis.is_down = is_down
    if is_down:
        taps, crop_start, length = picture.down, view.crop_top, view.frame_height
        axis.samples, axis.pixels = view.crop_height, view.resized_height
        axis.start, axis.count = picture.top - view.corner_top, picture.height
    else:
        taps, crop_start, length = picture.across, view.crop_left, view.frame_width
        axis.samples, axis.pixels = view.crop_width, view.resized_width
        axis.start, axis.count = picture.left - view.corner_left, picture.width
    if not axis.count:
        return
    low, high = axis.start, axis.start + axis.count
    if picture.filter != COPY:
        padded = round_up(axis.count, PADDED_PIXELS)
        taps.first, taps.weights = job.table_bytes, job.table_bytes + 4 * padded
        job.table_bytes = taps.weights + 2 * padded * most_weights(job.radius, axis.samples, axis.pixels)
        if table:
            axis.first, axis.weights = table + taps.first, table + taps.weights
            call(job.make_taps, axis)
            low, high = _finish_taps(job, axis, taps, padded)
    if table:
        taps.origin, taps.needed = crop_start + low, high - low
        _guard(job, crop_start + low, crop_start + high, 0, length)


@inlined
def _finish_taps(job: Geometry, axis: Resampling, taps: Taps, padded: int) -> tuple[int, int]:
    """Count samples from the lowest that is needed, and repeat the last pixel. It gives those needed."""
    first, last, row = int32s(axis.first), axis.count - 1, 2 * axis.width
    low, high = max(first[0], 0), min(first[last] + axis.taps, axis.samples)
    for i in range(axis.count):
        first[i] -= low
        _guard(job, first[i], first[i] + 1, -axis.is_down, high - low)
    for i in range(axis.count, padded):
        first[i] = first[last]
        copy_bytes(axis.weights + i * row, axis.weights + last * row, row)
    taps.width, taps.point = axis.width, axis.point
    return low, high


@inlined
def _takes_samples_as_they_are(picture: Picture, table: int) -> bool:
    """Whether no second linear tap has a weight, as when a frame shrinks by an odd whole number."""
    for taps, count in ((picture.down, picture.height), (picture.across, picture.width)):
        if int32s(table + taps.first)[0] < 0:
            return False
        for i in range(count):
            if int16s(table + taps.weights)[2 * i + 1]:
                return False
    return True


@inlined
def _locate_samples(job: Geometry, view: View, picture: Picture) -> None:
    """Say where each component lies, and show that all its samples in all frames lie within its array."""
    format = nth(FormatEntry, job.formats, view.kind)
    decoding = format.decoding
    picture.decoding = decoding
    picture.chroma_rows = ((view.frame_height - 1) >> decoding.log2_chroma_h) + 1
    for c in range(3):
        component, samples = format.components[c], picture.components[c]
        plane = nth(Plane, job.planes, view.planes + component.plane)
        samples.array, samples.end, samples.frame_stride = plane.array, plane.high, plane.frame_stride
        samples.pair_stride, samples.row_stride = plane.pair_stride, plane.row_stride
        samples.step = component.column_step * plane.column_stride
        samples.offset = plane.offset + component.column * plane.column_stride
        samples.offset += component.sample * plane.sample_stride

        last_row = picture.chroma_rows - 1 if c else view.frame_height - 1
        last_column = (view.frame_width - 1) >> (decoding.log2_chroma_w if c else 0)
        low = high = 0
        for row in (min(1, last_row), max(0, last_row - 1), last_row):  # Even and odd rows each run one way.
            start = (row >> 1) * plane.pair_stride + (row & 1) * plane.row_stride
            low, high = min(low, start), max(high, start)
        for reach in (last_column * samples.step, (view.batch - 1) * plane.frame_stride):
            low, high = low + min(reach, 0), high + max(reach, 0)
        _guard(
            job, samples.offset + low, samples.offset + high + decoding.sample_bytes, plane.low, plane.high
        )


@inlined
def _list_frames(job: Geometry, table: int) -> None:
    listed = 0
    for i in range(job.run_count):
        run = nth(Run, job.runs, i)
        picture = nth(Picture, table + job.pictures, run.view_number)
        job.pixels_read += run.count * picture.down.needed * picture.across.needed
        _guard(job, run.first, run.first + run.count, 0, nth(View, job.views, run.view_number).batch)
        if not _guard(job, listed, listed + run.count, 0, job.frame_count):
            return
        for number in range(run.first, run.first + run.count):
            frame = nth(FrameEntry, table, listed)
            frame.picture, frame.number, frame.slot = (
                job.pictures + run.view_number * size_of(Picture),
                number,
                run.slot,
            )
            listed += 1
    _guard(job, 0, job.frame_count, 0, listed)
