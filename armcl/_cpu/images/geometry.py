"""From a call's `FrameTable` to the `Pictures` that kernels read, with the guard that they rely on."""

from array import array
from collections.abc import Callable
from functools import cache

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, int16s, int32s, words
from armcl._cpu.emit import inlined
from armcl._cpu.images.taps import Resampling, most_weights, tap_maker
from armcl._cpu.records import at, local, nth, size_of
from armcl._cpu.runtime.jit import entry
from armcl._cpu.runtime.store import Store
from armcl._images.placement import fitted
from armcl._images.plan import (
    COPY,
    LINEAR,
    NEAREST,
    PADDED_PIXELS,
    Crop,
    FormatEntry,
    FrameEntry,
    FrameTable,
    Picture,
    Pictures,
    Place,
    ResizePlan,
    Summary,
    Taps,
)
from armcl._images.planes import Plane
from armcl._plan.extents import round_up
from armcl._plan.guard import check_bounds
from armcl._plan.records import Record

inlined(fitted)

# With more columns than this for each that a tap reads, gathering them pays. Measured as AVX2 on Emerald
# Rapids.
SPARSE = 1.6
_REFUSED, _ZERO = -1, array("q", [0])


class PlacedCrop(Record):
    """A crop at its place. Consecutive frames that are alike share one, and so one `Picture`."""

    crop: Crop
    place: Place


class FrameRun(Record):
    """Consecutive frames of the result, which come from one batch and show one picture."""

    picture_number: int
    slot: int
    first: int  # In the batch.
    count: int


class Fixed(Record):
    """What all calls of a plan have in common."""

    formats: int
    frame_count: int
    height: int  # Of the result.
    width: int
    filter: int  # That of a picture which is resized.
    radius: int
    make_taps: int


class Outside(Record):
    """The first span that the guard found outside what it may touch. While there is none, it is empty."""

    touched_low: int
    touched_high: int
    owned_low: int
    owned_high: int


class Geometry(Summary):
    """It begins as zeros. The tables of the call's `FrameTable` follow it, and then scratch."""

    outside: Outside
    planes: int
    crops: int
    places: int
    placed: int
    runs: int
    run_count: int
    plan: Fixed


class PictureMaker:
    """Makes the `Pictures` of a plan's calls."""

    def __init__(self, plan: ResizePlan) -> None:
        self._store = Store()
        fixed = Fixed(
            formats=self._store.keep(plan.formats),
            frame_count=plan.frame_count,
            height=plan.height,
            width=plan.width,
            filter=plan.method.filter,
            radius=plan.method.radius,
            make_taps=tap_maker(plan.method),
        )
        self._start, self._lay_out = bytes(Geometry.offset_of("plan")) + fixed.pack(), _entry()

    def __call__(self, frames: FrameTable) -> Pictures:
        planes, crops, places, fit, short_side = frames
        crop_count, place_count = len(crops) // Crop.nbytes, len(places) // Place.nbytes
        scratch = bytes(max(crop_count, place_count) * (PlacedCrop.nbytes + FrameRun.nbytes))
        geometry = array("q", b"".join((self._start, planes, crops, places, scratch)))
        call = geometry.buffer_info()[0], len(planes), crop_count, place_count, fit, short_side
        table = _ZERO * (self._lay_out(*call, 0) // _ZERO.itemsize)
        if self._lay_out(*call, table.buffer_info()[0]) == _REFUSED:
            found = Outside.unpack(geometry, Geometry.offset_of("outside"))
            touched, owned = (found.touched_low, found.touched_high), (found.owned_low, found.owned_high)
            check_bounds("a frame", touched, owned)
        return Pictures(table, Summary.unpack(geometry))


@cache
def _entry() -> Callable[..., int]:
    return entry(lay_out)


def lay_out(
    address: int, plane_bytes: int, crop_count: int, place_count: int, fit: int, short_side: int, table: int
) -> int:
    """Fill a table of zeros: frames' entries, then pictures, then taps. With no table, only measure."""
    job = at(Geometry, address)
    if not table:
        job.planes = address + size_of(Geometry)
        job.crops = job.planes + plane_bytes
        job.places = job.crops + crop_count * size_of(Crop)
        job.placed = job.places + place_count * size_of(Place)
        job.runs = job.placed + max(crop_count, place_count) * size_of(PlacedCrop)
        _place_crops(job, crop_count, place_count, fit, short_side)
    job.pictures = job.plan.frame_count * size_of(FrameEntry)
    job.table_bytes = job.pictures + job.picture_count * size_of(Picture)
    for number in range(job.picture_count):
        placed = nth(PlacedCrop, job.placed, number)
        picture = nth(Picture, table + job.pictures, number) if table else local(Picture)
        _place(job, placed, picture)
        for is_down in range(2):
            _make_taps(job, placed, picture, is_down, table)
        if table:
            _locate_samples(job, placed, picture)
            if picture.filter == LINEAR and _takes_samples_as_they_are(picture, table):
                picture.filter = NEAREST
            tapped = picture.width * picture.across.filter_size
            picture.is_sparse = picture.filter == NEAREST or 0 < SPARSE * tapped < picture.across.needed
            job.has_sparse |= picture.is_sparse
            job.filters |= 1 << picture.filter
            job.most_columns = max(job.most_columns, picture.across.needed)
            job.most_taps_down = max(job.most_taps_down, picture.down.filter_size)
            job.most_taps_across = max(job.most_taps_across, picture.across.filter_size)
    if not table:
        return job.table_bytes
    _list_frames(job, table)
    return 0 if job.outside.touched_low == job.outside.touched_high else _REFUSED


@inlined
def _guard(job: Geometry, low: int, high: int, owned_low: int, owned_high: int) -> bool:
    """Note a span for `check_bounds`, if it is the first that lies outside. Is it inside?"""
    is_inside, outside = owned_low <= low and high <= owned_high, job.outside
    if not is_inside and outside.touched_low == outside.touched_high:
        outside.touched_low, outside.touched_high = low, max(high, low + 1)
        outside.owned_low, outside.owned_high = owned_low, owned_high
    return is_inside


@inlined
def _place_crops(job: Geometry, crop_count: int, place_count: int, fit: int, short_side: int) -> None:
    """One run takes a whole batch, unless each of its frames has a place of its own."""
    has_own_places = place_count > 1
    for i in range(crop_count):
        crop = nth(Crop, job.crops, i)
        for first in range(crop.batch if has_own_places else 1):
            if has_own_places and not _guard(job, job.run_count, job.run_count + 1, 0, place_count):
                return
            placed, run = (
                nth(PlacedCrop, job.placed, job.picture_count),
                nth(FrameRun, job.runs, job.run_count),
            )
            placed.crop = crop
            placed.crop.slot = 0
            if place_count:
                placed.place = nth(Place, job.places, job.run_count if has_own_places else 0)
            else:
                found = fitted(crop.height, crop.width, job.plan.height, job.plan.width, fit, short_side)
                placed.place.height, placed.place.width, placed.place.top, placed.place.left = found
            if not (job.picture_count and _is_repeated(address_of(placed), size_of(PlacedCrop))):
                job.picture_count += 1
            run.picture_number, run.slot = job.picture_count - 1, crop.slot
            run.first, run.count = first, 1 if has_own_places else crop.batch
            job.run_count += 1


@inlined
def _is_repeated(record: int, nbytes: int) -> bool:
    """Whether a record in a table equals the one before it."""
    differences = 0
    for i in range(nbytes // 8):
        differences |= words(record)[i] ^ words(record - nbytes)[i]
    return differences == 0


@inlined
def _place(job: Geometry, placed: PlacedCrop, picture: Picture) -> None:
    """What shows of a view, and its filter."""
    top, left = max(placed.place.top, 0), max(placed.place.left, 0)
    height = min(placed.place.top + placed.place.height, job.plan.height) - top
    width = min(placed.place.left + placed.place.width, job.plan.width) - left
    is_resized = placed.place.height != placed.crop.height or placed.place.width != placed.crop.width
    if height < 1 or width < 1:
        top = left = height = width = 0
    picture.top, picture.left, picture.height, picture.width = top, left, height, width
    picture.kind, picture.filter = placed.crop.kind, job.plan.filter if is_resized and height else COPY


@inlined
def _make_taps(job: Geometry, placed: PlacedCrop, picture: Picture, is_down: int, table: int) -> None:
    """Those of one axis. With no table, only count their bytes."""
    axis = local(Resampling)
    axis.is_down = is_down
    if is_down:
        taps, crop_start, length = picture.down, placed.crop.top, placed.crop.frame_height
        axis.samples, axis.pixels = placed.crop.height, placed.place.height
        axis.start, axis.count = picture.top - placed.place.top, picture.height
    else:
        taps, crop_start, length = picture.across, placed.crop.left, placed.crop.frame_width
        axis.samples, axis.pixels = placed.crop.width, placed.place.width
        axis.start, axis.count = picture.left - placed.place.left, picture.width
    if not axis.count:
        return
    low, high = axis.start, axis.start + axis.count
    if picture.filter != COPY:
        padded = round_up(axis.count, PADDED_PIXELS)
        taps.first, taps.weights = job.table_bytes, job.table_bytes + 4 * padded
        job.table_bytes = taps.weights + 2 * padded * most_weights(job.plan.radius, axis.samples, axis.pixels)
        if table:
            axis.first, axis.weights = table + taps.first, table + taps.weights
            call(job.plan.make_taps, axis)
            low, high = _finish_taps(job, axis, taps, padded)
    if table:
        taps.origin, taps.needed = crop_start + low, high - low
        _guard(job, crop_start + low, crop_start + high, 0, length)


@inlined
def _finish_taps(job: Geometry, axis: Resampling, taps: Taps, padded: int) -> tuple[int, int]:
    """Count samples from the lowest that is needed, and repeat the last pixel. It gives those needed."""
    first, last, row = int32s(axis.first), axis.count - 1, 2 * axis.filter_size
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
    for taps, count in ((picture.down, picture.height), (picture.across, picture.width)):
        if int32s(table + taps.first)[0] < 0:
            return False
        for i in range(count):
            if int16s(table + taps.weights)[2 * i + 1]:
                return False
    return True


@inlined
def _locate_samples(job: Geometry, placed: PlacedCrop, picture: Picture) -> None:
    """Say where each component lies, and show that all its samples in all frames lie within its array."""
    format = nth(FormatEntry, job.plan.formats, placed.crop.kind)
    decoding = format.decoding
    picture.decoding = decoding
    picture.chroma_rows = ((placed.crop.frame_height - 1) >> decoding.log2_chroma_h) + 1
    for c in range(3):
        component, samples = format.components[c], picture.components[c]
        plane = nth(Plane, job.planes, placed.crop.planes + component.plane)
        samples.array, samples.frame_stride = plane.array, plane.frame_stride
        samples.begin, samples.end = plane.low, plane.high
        samples.pair_stride, samples.row_stride = plane.pair_stride, plane.row_stride
        samples.step = component.column_step * plane.column_stride
        samples.offset = plane.offset + component.column * plane.column_stride
        samples.offset += component.sample * plane.sample_stride

        last_row = picture.chroma_rows - 1 if c else placed.crop.frame_height - 1
        last_column = (placed.crop.frame_width - 1) >> (decoding.log2_chroma_w if c else 0)
        low = high = 0
        for row in (min(1, last_row), max(0, last_row - 1), last_row):  # Even and odd rows each run one way.
            start = (row >> 1) * plane.pair_stride + (row & 1) * plane.row_stride
            low, high = min(low, start), max(high, start)
        for reach in (last_column * samples.step, (placed.crop.batch - 1) * plane.frame_stride):
            low, high = low + min(reach, 0), high + max(reach, 0)
        _guard(
            job, samples.offset + low, samples.offset + high + decoding.sample_bytes, plane.low, plane.high
        )


@inlined
def _list_frames(job: Geometry, table: int) -> None:
    listed = 0
    for i in range(job.run_count):
        run = nth(FrameRun, job.runs, i)
        picture = nth(Picture, table + job.pictures, run.picture_number)
        job.rows_read += run.count * _rows_read(picture)
        job.pixels_read += run.count * _rows_read(picture) * picture.across.needed
        _guard(
            job,
            run.first,
            run.first + run.count,
            0,
            nth(PlacedCrop, job.placed, run.picture_number).crop.batch,
        )
        if not _guard(job, listed, listed + run.count, 0, job.plan.frame_count):
            return
        for number in range(run.first, run.first + run.count):
            frame = nth(FrameEntry, table, listed)
            frame.picture, frame.number, frame.slot = (
                job.pictures + run.picture_number * size_of(Picture),
                number,
                run.slot,
            )
            listed += 1
    _guard(job, 0, job.plan.frame_count, 0, listed)


@inlined
def _rows_read(picture: Picture) -> int:
    """A filter with few taps skips the others."""
    return min(picture.down.needed, picture.height * max(picture.down.filter_size, 1))
