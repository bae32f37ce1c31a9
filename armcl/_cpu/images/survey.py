"""The records of a list of NumPy images, made at once. Python takes 12 us for each image of a new size."""

from array import array
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from armcl._cpu.codegen.memory import words
from armcl._cpu.records import nth
from armcl._cpu.runtime import objects
from armcl._cpu.runtime.jit import entry
from armcl._images.plan import Crop
from armcl._images.planes import LONGEST_SIDE, Plane


class SurveyedImages(NamedTuple):
    addresses: "array[int]"
    planes: bytes  # As in `FrameTable`.
    crops: bytes


def survey_images(images: tuple[object, ...], first_plane: bytes) -> SurveyedImages | None:
    """None unless all differ from the first only in size and pitch. The first is one checked frame."""
    first, count = cast(np.ndarray[tuple[int, ...], np.dtype[np.uint8]], images[0]), len(images)
    addresses, planes = array("q", bytes(8 * count)), array("q", first_plane * count)
    crops = array("q", bytes(Crop.nbytes * count))
    outputs = [one.buffer_info()[0] for one in (addresses, planes, crops)]
    if _entry()(
        id(images) + tuple.__basicsize__, count, id(np.ndarray), id(first.dtype), first.ndim, *outputs
    ):
        return SurveyedImages(addresses, planes.tobytes(), crops.tobytes())
    return None


@cache
def _entry() -> Callable[..., int]:
    return entry(read_images, nogil=False)


def read_images(
    items: int, count: int, kind: int, dtype: int, rank: int, addresses: int, planes: int, crops: int
) -> int:
    """Each plane begins as a copy of the first image's."""
    first = objects.array_at(words(items)[0])
    for i in range(count):
        image, plane, crop = objects.array_at(words(items)[i]), nth(Plane, planes, i), nth(Crop, crops, i)
        if not objects.is_plain(image, kind, dtype, rank):
            return 0
        shape, strides = words(image.shape), words(image.strides)
        plane.low, plane.high = 0, 1
        for axis in range(rank):
            has_other_step = axis > 0 and strides[axis] != words(first.strides)[axis]
            has_other_samples = axis > 1 and shape[axis] != words(first.shape)[axis]
            if has_other_step or has_other_samples or not 0 < shape[axis] <= LONGEST_SIDE:
                return 0
            reach = (shape[axis] - 1) * strides[axis]
            plane.low, plane.high = plane.low + min(reach, 0), plane.high + max(reach, 0)
        words(addresses)[i] = image.data
        plane.row_stride, plane.pair_stride = strides[0], 2 * strides[0]
        crop.planes, crop.slot, crop.batch = i, i, 1
        crop.frame_height = crop.height = shape[0]
        crop.frame_width = crop.width = shape[1]
        if i:
            before, its_plane = nth(Crop, crops, i - 1), nth(Plane, planes, i - 1)
            if before.height == shape[0] and before.width == shape[1] and its_plane.row_stride == strides[0]:
                crop.planes = before.planes  # So they share their taps.
    return 1
