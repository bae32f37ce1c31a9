"""What each frame of a result shows: which frame, what box of it, and where.

Boxes are a detector's data, so no value in them is trusted. `_gpu/geometry.cl` takes the same steps.
"""

import math

from armcl._cpu.codegen.memory import float64s
from armcl._cpu.emit import inlined
from armcl._cpu.records import nth, size_of
from armcl._images.pictures import FrameEntry
from armcl._images.placement import fitted
from armcl._images.plan import Crop, Place
from armcl._plan.records import Record

inlined(fitted)


class View(Record):
    crop: Crop  # Cut to its box.
    place: Place  # Empty if the box is.
    flips: int


class Call(Record):
    """The counts of a `FrameTable`, whose tables lie end to end."""

    height: int  # Of the result.
    width: int
    source_count: int
    fit: int
    short_side: int
    is_whole: bool  # Whether each view is its whole crop, for a warp or a device to sample.
    crop_count: int
    place_count: int
    region_count: int
    region_length: int
    flip_count: int
    plane_bytes: int


class Views(Call):
    crops: int  # The addresses of the tables.
    places: int
    regions: int
    flips: int
    crop: int  # The number of the one that was found last, and the frames before it.
    before: int


@inlined
def find_tables(views: Views, planes: int) -> None:
    views.crops = planes + views.plane_bytes
    views.places = views.crops + views.crop_count * size_of(Crop)
    views.regions = views.places + views.place_count * size_of(Place)
    views.flips = views.regions + 8 * views.region_count * views.region_length


@inlined
def region_of(views: Views, number: int) -> int:
    """The address of the box or the matrix for that frame of the result."""
    return views.regions + 8 * views.region_length * min(number, views.region_count - 1)


@inlined
def find_view(views: Views, number: int, view: View, frame: FrameEntry) -> bool:
    """Does its frame exist?"""
    source, region = min(number, views.source_count - 1), region_of(views, number)
    if views.region_length == 5:
        index = float64s(region)[0]
        if not (0 <= index < views.source_count and index == int(index)):
            return False
        source, region = int(index), region + 8
    crop, place = view.crop, view.place
    view.crop = _crop_of(views, source)
    frame.slot, frame.number, crop.slot = crop.slot, source - views.before, 0
    view.flips = views.flip_count != 0 and float64s(views.flips)[min(number, views.flip_count - 1)] != 0
    if views.is_whole:
        place.height, place.width, place.top, place.left = views.height, views.width, 0, 0
    elif views.place_count:
        view.place = nth(Place, views.places, min(source, views.place_count - 1))
    elif views.region_count and not _cut(crop, region):
        place.height = place.width = place.top = place.left = 0
    else:
        found = fitted(crop.height, crop.width, views.height, views.width, views.fit, views.short_side)
        place.height, place.width, place.top, place.left = found
    return True


@inlined
def _crop_of(views: Views, source: int) -> Crop:
    if views.crop_count == views.source_count:
        views.crop = views.before = source
    while source < views.before:
        views.crop -= 1
        views.before -= nth(Crop, views.crops, views.crop).batch
    while (
        views.crop + 1 < views.crop_count
        and source >= views.before + nth(Crop, views.crops, views.crop).batch
    ):
        views.before += nth(Crop, views.crops, views.crop).batch
        views.crop += 1
    return nth(Crop, views.crops, views.crop)


@inlined
def _cut(crop: Crop, region: int) -> bool:
    """To a box of x1, y1, x2, y2. Is anything left?"""
    box = float64s(region)
    for i in range(4):
        if not abs(box[i]) < math.inf:
            return False
    left, right = _edge(box[0], crop.width), _edge(box[2], crop.width)
    top, bottom = _edge(box[1], crop.height), _edge(box[3], crop.height)
    crop.top, crop.left, crop.height, crop.width = (
        crop.top + top,
        crop.left + left,
        bottom - top,
        right - left,
    )
    return top < bottom and left < right


@inlined
def _edge(position: float, length: int) -> int:
    return round(min(max(position, 0.0), length))
