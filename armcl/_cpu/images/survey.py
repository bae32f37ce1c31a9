"""The records of a list of images, made at once. Python takes 12 us for each image of a new size."""

from array import array
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from armcl._cpu.codegen.memory import words
from armcl._cpu.records import nth
from armcl._cpu.runtime.jit import entry
from armcl._images.plan import Crop
from armcl._images.planes import LONGEST_SIDE, Plane
from armcl._plan.layout import Surveyed


class SurveyedImages(NamedTuple):
    addresses: "array[int]"
    planes: bytes  # As in `FrameTable`.
    crops: bytes


def survey_images(images: Surveyed, itemsize: int, first_plane: bytes) -> SurveyedImages | None:
    """None unless all differ from the first only in size and pitch. The first is one checked frame."""
    count = len(images.addresses)
    planes, crops = array("q", first_plane * count), array("q", bytes(Crop.nbytes * count))
    layouts = array("q", images.layouts)
    rank, tables = len(layouts) // (2 * count), (planes.buffer_info()[0], crops.buffer_info()[0])
    if not images.ranks and _entry()(layouts.buffer_info()[0], count, rank, itemsize, *tables):
        return SurveyedImages(images.addresses, planes.tobytes(), crops.tobytes())
    return None


@cache
def _entry() -> Callable[..., int]:
    return entry(read_images, nogil=False)


def read_images(layouts: int, count: int, rank: int, itemsize: int, planes: int, crops: int) -> int:
    """Each plane begins as a copy of the first image's."""
    first_shape, first_strides = words(layouts), words(layouts + 8 * rank)
    for i in range(count):
        plane, crop, layout = nth(Plane, planes, i), nth(Crop, crops, i), layouts + 16 * rank * i
        shape, strides = words(layout), words(layout + 8 * rank)
        plane.low, plane.high = 0, itemsize
        for axis in range(rank):
            has_other_step = axis > 0 and strides[axis] != first_strides[axis]
            has_other_samples = axis > 1 and shape[axis] != first_shape[axis]
            if has_other_step or has_other_samples or not 0 < shape[axis] <= LONGEST_SIDE:
                return 0
            reach = (shape[axis] - 1) * strides[axis]
            plane.low, plane.high = plane.low + min(reach, 0), plane.high + max(reach, 0)
        plane.row_stride, plane.pair_stride = strides[0], 2 * strides[0]
        crop.planes, crop.slot, crop.batch = i, i, 1
        crop.frame_height = crop.height = shape[0]
        crop.frame_width = crop.width = shape[1]
        if i:
            before, its_plane = nth(Crop, crops, i - 1), nth(Plane, planes, i - 1)
            if before.height == shape[0] and before.width == shape[1] and its_plane.row_stride == strides[0]:
                crop.planes = before.planes  # So they share their taps.
    return 1
