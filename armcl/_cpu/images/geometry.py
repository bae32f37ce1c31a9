"""From a call's `FrameTable` to the `Pictures` that kernels read, with the guard that they rely on."""

import sys
from array import array
from collections.abc import Callable
from functools import cache
from typing import cast

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, int16s, int32s, words
from armcl._cpu.emit import inlined
from armcl._cpu.images.inverting import warp_maker
from armcl._cpu.images.taps import Resampling, most_weights, reverse_taps, tap_maker
from armcl._cpu.images.views import Call, View, Views, find_tables, find_view, region_of
from armcl._cpu.records import at, local, nth, size_of
from armcl._cpu.runtime.jit import entry
from armcl._cpu.runtime.store import Store
from armcl._images.formats import Model
from armcl._images.pictures import PADDED_PIXELS, FrameEntry, Picture, Pictures, Summary, Taps, Warp
from armcl._images.plan import (
    ALPHA,
    COPY,
    LINEAR,
    MIRRORED,
    NEAREST,
    NO_DATA,
    TRANSPOSED,
    UPSIDE_DOWN,
    Crop,
    Data,
    FormatEntry,
    FrameTable,
    Place,
    ResizePlan,
)
from armcl._images.planes import PALETTE, Plane
from armcl._plan.extents import round_up
from armcl._plan.guard import check_bounds
from armcl._plan.records import Record

# With more columns than this for each that a tap reads, gathering them pays. Measured as AVX2 on Emerald
# Rapids.
SPARSE = 1.6
LONGEST_UPLOAD = 16_000  # Bytes: four of CUDA's launches. A device makes a longer table itself, in one.
_RECURRING = 8  # Times that, for a table that is likely to be used again.
_OUTSIDE, _MISSING, _ZERO = -1, -2, array("q", [0])
_PALETTE, _UNSET = int(Model.PALETTE), bytes(Views.nbytes - Call.nbytes)
_pack_call = Call.packer(
    *("height", "width", "source_count", "fit", "short_side", "is_whole", "crop_count", "place_count"),
    *("region_count", "region_length", "flip_count", "plane_bytes"),
)


class Fixed(Record):
    """What all calls of a plan have in common."""

    formats: int
    filter: int  # That of a picture which is resized.
    radius: int
    weight_bytes: int
    make_taps: int
    make_warp: int  # Or 0.


class Outside(Record):
    """The first span that the guard found outside what it may touch. While there is none, it is empty."""

    touched_low: int
    touched_high: int
    owned_low: int
    owned_high: int


class Geometry(Summary):
    """It begins as zeros. The tables of the call's `FrameTable` follow it."""

    outside: Outside
    missing: int  # The box whose frame does not exist.
    plan: Fixed
    views: Views


class PictureMaker:
    """Makes the `Pictures` of a plan's calls."""

    def __init__(self, plan: ResizePlan, device_makes_taps: bool) -> None:
        self._longest = LONGEST_UPLOAD if device_makes_taps and not plan.warps else sys.maxsize
        self._store, self._plan = Store(), plan
        fixed = Fixed(
            formats=self._store.keep(plan.formats),
            filter=plan.filter,
            radius=plan.method.radius,
            weight_bytes=4 if plan.has_float_weights else 2,
            make_taps=0 if plan.warps else tap_maker(plan.method, plan.has_float_weights),
            make_warp=warp_maker() if plan.warps else 0,
        )
        self._whole: tuple[object, tuple[array[int], Summary] | None] = None, None  # The last, with its key.
        self._start, self._lay_out = bytes(Geometry.offset_of("plan")) + fixed.pack(), _entry()

    def __call__(self, frames: FrameTable) -> Pictures:
        plan, regions, flips = self._plan, frames.regions, frames.flips
        if not regions.is_on_device:
            unread = frames if flips.is_on_device else None
            geometry, nbytes = self._measured(
                frames, regions, NO_DATA if unread else flips, plan.frame_count, plan.warps
            )
            may_recur = not regions.rows and len(frames.crops) == Crop.nbytes  # Then it comes to stay there.
            if nbytes <= self._longest * (_RECURRING if may_recur else 1) or frames.places:
                return Pictures(*self._filled(geometry, nbytes, plan.frame_count), unread, False)
        key, (last_key, whole) = (frames.planes, frames.crops), self._whole
        if whole is None or key != last_key:
            geometry, nbytes = self._measured(frames, NO_DATA, NO_DATA, plan.source_count, True)
            whole = self._filled(geometry, nbytes, plan.source_count)
            self._whole = (key, whole) if nbytes <= LONGEST_UPLOAD else (None, None)
        return Pictures(*whole, frames, True)

    def _measured(
        self, frames: FrameTable, regions: Data, flips: Data, count: int, is_whole: bool
    ) -> tuple["array[int]", int]:
        """A `Geometry`, and the bytes of its table."""
        planes, crops, places, fit, short_side, _, _ = frames
        plan, boxes = self._plan, cast(bytes, regions.values)
        crop_count, place_count = len(crops) // Crop.nbytes, len(places) // Place.nbytes
        call = _pack_call(
            *(plan.height, plan.width, plan.source_count, fit, short_side, is_whole, crop_count, place_count),
            *(regions.rows, regions.columns, flips.rows, len(planes)),
        )
        parts = self._start, call, _UNSET, planes, crops, places, boxes, cast(bytes, flips.values)
        geometry = array("q", b"".join(parts))
        nbytes = self._lay_out(geometry.buffer_info()[0], count, 0)
        if nbytes == _MISSING:
            number = geometry[Geometry.offset_of("missing") // 8]
            raise ValueError(
                f"boxes[{number}] is of frame {array('d', boxes)[5 * number]:g}, but the frames are numbered "
                f"from 0 to {plan.source_count - 1}; (N, 5) has the index in front, and then x1, y1, x2, y2"
            )
        return geometry, nbytes

    def _filled(self, geometry: "array[int]", nbytes: int, count: int) -> tuple["array[int]", Summary]:
        table = _ZERO * (nbytes // _ZERO.itemsize + 1)
        if self._lay_out(geometry.buffer_info()[0], count, table.buffer_info()[0]) == _OUTSIDE:
            found = Outside.unpack(geometry, Geometry.offset_of("outside"))
            touched, owned = (found.touched_low, found.touched_high), (found.owned_low, found.owned_high)
            check_bounds("a frame", touched, owned)
        return table, Summary.unpack(geometry)


@cache
def _entry() -> Callable[..., int]:
    return entry(lay_out)


def lay_out(address: int, count: int, table: int) -> int:
    """Fill a table of zeros for so many frames. With no table, only measure; that must come first."""
    job, view, last, frame = at(Geometry, address), local(View), local(View), local(FrameEntry)
    views, planes = job.views, address + size_of(Geometry)
    find_tables(views, planes)
    has_warps = job.plan.make_warp != 0 and views.region_count != 0
    job.warps = count * size_of(FrameEntry) + job.picture_count * size_of(Picture)
    job.pictures, job.table_bytes = count * size_of(FrameEntry), job.warps + has_warps * count * size_of(Warp)
    job.picture_count, picture = 0, local(Picture)
    for number in range(count):
        if not find_view(views, number, view, frame):
            job.missing = number
            return _MISSING
        if not (number and _are_equal(view, last)):  # Consecutive frames that are alike share a picture.
            copy_bytes(last, view, size_of(View))
            if table:
                picture = nth(Picture, table + job.pictures, job.picture_count)
            job.picture_count += 1
            _make_picture(job, view, planes, picture, table)
        if table:
            _guard(job, frame.number, frame.number + 1, 0, view.crop.batch)
            frame.picture, job.last_slot = address_of(picture) - table, max(job.last_slot, frame.slot)
            copy_bytes(nth(FrameEntry, table, number), frame, size_of(FrameEntry))
            rows = min(picture.down.needed, _stored_size(picture)[0] * max(picture.down.filter_size, 1))
            job.rows_read += rows  # A filter with few taps skips the others.
            job.pixels_read += rows * picture.across.needed
            if has_warps:
                warp = nth(Warp, table + job.warps, number)
                call(job.plan.make_warp, region_of(views, number), views.region_length, picture, warp)
    if not table:
        return job.table_bytes + job.picture_count * size_of(Picture)
    return 0 if job.outside.touched_low == job.outside.touched_high else _OUTSIDE


@inlined
def _guard(job: Geometry, low: int, high: int, owned_low: int, owned_high: int) -> None:
    """Note a span for `check_bounds`, if it is the first that lies outside."""
    outside = job.outside
    if (low < owned_low or high > owned_high) and outside.touched_low == outside.touched_high:
        outside.touched_low, outside.touched_high = low, max(high, low + 1)
        outside.owned_low, outside.owned_high = owned_low, owned_high


@inlined
def _are_equal(view: View, other: View) -> bool:
    differences = 0
    for i in range(size_of(View) // 8):
        differences |= words(address_of(view))[i] ^ words(address_of(other))[i]
    return differences == 0


@inlined
def _stored_size(picture: Picture) -> tuple[int, int]:
    """That of what shows, before it is turned."""
    return (picture.width, picture.height) if picture.turn & TRANSPOSED else (picture.height, picture.width)


@inlined
def _make_picture(job: Geometry, view: View, planes: int, picture: Picture, table: int) -> None:
    """With no table, only count the bytes of its taps."""
    _place(job, view, picture)
    for is_down in range(2):
        _make_taps(job, view, picture, is_down, table)
    if not table:
        return
    _locate_samples(job, view, planes, picture)
    if picture.filter == LINEAR and _takes_samples_as_they_are(picture, table):
        picture.filter = NEAREST
    tapped = _stored_size(picture)[1] * picture.across.filter_size
    picture.is_sparse = picture.filter == NEAREST or 0 < SPARSE * tapped < picture.across.needed
    if view.flips:
        picture.turn ^= UPSIDE_DOWN if picture.turn & TRANSPOSED else MIRRORED
        picture.left = job.views.width - picture.left - picture.width
    job.has_sparse |= picture.is_sparse
    job.has_pixels |= abs(picture.components[1].offset - picture.components[0].offset) < abs(
        picture.components[0].step
    )
    job.filters |= 1 << picture.filter
    job.turns |= picture.turn
    job.most_columns = max(job.most_columns, picture.across.needed)
    job.most_rows = max(job.most_rows, picture.down.needed)
    job.most_taps_down = max(job.most_taps_down, picture.down.filter_size)
    job.most_taps_across = max(job.most_taps_across, picture.across.filter_size)


@inlined
def _place(job: Geometry, view: View, picture: Picture) -> None:
    """What shows of a view, and its filter."""
    crop, place = view.crop, view.place
    top, left = max(place.top, 0), max(place.left, 0)
    height = min(place.top + place.height, job.views.height) - top
    width = min(place.left + place.width, job.views.width) - left
    is_resized = (place.height != crop.height or place.width != crop.width) and not job.views.is_whole
    if height < 1 or width < 1:
        top = left = height = width = 0
    picture.top, picture.left, picture.height, picture.width = top, left, height, width
    picture.kind, picture.turn = crop.kind, crop.turn
    picture.filter = job.plan.filter if is_resized and height else COPY


@inlined
def _make_taps(job: Geometry, view: View, picture: Picture, is_down: int, table: int) -> None:
    """Those of one axis of the stored frame. They are found upright, so that a mirror changes no bit."""
    axis, crop, place = local(Resampling), view.crop, view.place
    axis.is_down, axis.any_grows = is_down, place.height > crop.height or place.width > crop.width
    if is_down:
        taps, length, is_backwards = picture.down, crop.frame_height, crop.turn & UPSIDE_DOWN
    else:
        taps, length, is_backwards = picture.across, crop.frame_width, crop.turn & MIRRORED
    if is_down != (crop.turn & TRANSPOSED != 0):
        crop_start, axis.samples, axis.pixels = crop.top, crop.height, place.height
        axis.start, axis.count = picture.top - place.top, picture.height
    else:
        crop_start, axis.samples, axis.pixels = crop.left, crop.width, place.width
        axis.start, axis.count = picture.left - place.left, picture.width
    if not axis.count:
        return
    low, high = (0, axis.samples) if job.views.is_whole else (axis.start, axis.start + axis.count)
    if is_backwards:
        crop_start, low, high = length - crop_start - axis.samples, axis.samples - high, axis.samples - low
    if picture.filter != COPY:
        padded, weight_bytes = round_up(axis.count, PADDED_PIXELS), job.plan.weight_bytes
        taps.first, taps.weights = job.table_bytes, job.table_bytes + 4 * padded
        job.table_bytes = taps.weights + weight_bytes * padded * most_weights(
            job.plan.radius, axis.samples, axis.pixels
        )
        if table:
            axis.first, axis.weights = table + taps.first, table + taps.weights
            call(job.plan.make_taps, axis)
            if is_backwards:
                reverse_taps(axis, weight_bytes, picture.filter == LINEAR)
            low, high = _finish_taps(job, axis, taps, padded)
    if table:
        taps.origin, taps.needed = crop_start + low, high - low
        _guard(job, crop_start + low, crop_start + high, 0, length)


@inlined
def _finish_taps(job: Geometry, axis: Resampling, taps: Taps, padded: int) -> tuple[int, int]:
    """Count samples from the lowest that is needed, and repeat the last pixel. It gives those needed."""
    first, last, row = int32s(axis.first), axis.count - 1, job.plan.weight_bytes * axis.filter_size
    low, high = max(first[0], 0), min(first[last] + axis.taps, axis.samples)
    for i in range(axis.count):
        first[i] -= low
        _guard(job, first[i], first[i] + 1, -axis.is_down, high - low)
    for i in range(axis.count, padded):
        first[i] = first[last]
        copy_bytes(axis.weights + i * row, axis.weights + last * row, row)
    taps.filter_size, taps.shift = axis.filter_size, axis.shift
    return low, high


@inlined
def _takes_samples_as_they_are(picture: Picture, table: int) -> bool:
    """Whether no second linear tap has a weight, as when a frame shrinks by an odd whole number."""
    rows, columns = _stored_size(picture)
    for taps, count in ((picture.down, rows), (picture.across, columns)):
        if int32s(table + taps.first)[0] < 0:
            return False
        for i in range(count):
            if int16s(table + taps.weights)[2 * i + 1]:
                return False
    return True


@inlined
def _locate_samples(job: Geometry, view: View, planes: int, picture: Picture) -> None:
    """Say where each component lies, and show that all its samples in all frames lie within its array."""
    crop = view.crop
    format = nth(FormatEntry, job.plan.formats, crop.kind)
    decoding = format.decoding
    picture.decoding, picture.frame_height = decoding, crop.frame_height
    picture.block_rows = nth(Plane, planes, crop.planes).block_rows
    for c in range(ALPHA + 1):
        component, samples = format.components[c], picture.components[c]
        plane = nth(Plane, planes, crop.planes + component.plane)
        samples.array, samples.frame_stride = plane.array, plane.frame_stride
        samples.begin, samples.end = plane.low, plane.high
        samples.pair_stride, samples.row_stride = plane.pair_stride, plane.row_stride
        samples.step = component.column_step * plane.column_stride
        samples.offset = plane.offset + component.column * plane.column_stride
        samples.offset += component.sample * plane.sample_stride

        last_row, last_column = (picture.block_rows or crop.frame_height) - 1, crop.frame_width - 1
        if 0 < c < ALPHA:
            last_row, last_column = last_row >> decoding.log2_chroma_h, last_column >> decoding.log2_chroma_w
        elif c and decoding.model == _PALETTE:
            last_row, last_column = PALETTE[0] - 1, PALETTE[1] - 1
        low = high = 0
        for row in (min(1, last_row), max(0, last_row - 1), last_row):  # Even and odd rows each run one way.
            start = (row >> 1) * plane.pair_stride + (row & 1) * plane.row_stride
            low, high = min(low, start), max(high, start)
        along, through = last_column * samples.step, (crop.batch - 1) * plane.frame_stride
        job.most_bytes = max(job.most_bytes, high - low + abs(along))
        job.stride_bits |= (
            samples.offset | samples.step | plane.frame_stride | plane.row_stride | plane.pair_stride
        )
        low, high = low + min(along, 0) + min(through, 0), high + max(along, 0) + max(through, 0)
        _guard(
            job, samples.offset + low, samples.offset + high + decoding.sample_bytes, plane.low, plane.high
        )
