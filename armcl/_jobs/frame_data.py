"""The geometry that a call brings as data: placements, boxes, flips and matrices."""

from array import array
from contextlib import suppress
from math import prod
from typing import cast

import numpy as np

from armcl._arrays.adapters import source
from armcl._arrays.frame_lists import Frames
from armcl._arrays.operand import Operand
from armcl._images.placement import FITS, Placement, Size
from armcl._images.plan import NO_DATA, Data, FrameTable, Place
from armcl._jobs.constants import PLAIN, Unknown, Values, given, numbers
from armcl._plan.extents import Shape, differ, largest, surely
from armcl._plan.op import NARROW, SCALARS

Fit = str | Placement | tuple[Placement, ...]
_INDEX_ADVICE = "; or give each box its frame's index in front, as (N, 5)"
_ALL_FLIPPED = Data(array("d", [1]).tobytes(), 1, 0)  # One bool for all results has no columns.
_FORMS = {
    "boxes": "one array of numbers, (N, 4) or with the index of a frame in front (N, 5)",
    "matrices": "one array of numbers, with NaN for a matrix that is missing",
    "flip": "one bool, or one for each result",
}


def common_size(frames: Frames, fit: Fit) -> Size:
    """That of the result, if none is given."""
    sizes = frames.sizes()
    if fit == "pad":
        return largest([height for height, _ in sizes]), largest([width for _, width in sizes])
    for i, size in enumerate(sizes):
        if differ(size, sizes[0]):
            raise ValueError(
                f"frames[0] has size {sizes[0]} and frames[{i}] has {size}; pass a size, or fit='pad'"
            )
    return sizes[0]


def check_placements(frames: Frames, fit: Placement | tuple[Placement, ...]) -> None:
    total = frames.key.frame_count
    if isinstance(fit, tuple) and surely(len(fit) != total):
        raise ValueError(f"fit has {len(fit)} placements, but there are {total} frames")
    number = 0
    for header, (_, _, height, width), _, _ in frames.items:
        count = 1 if header.batch is None else header.batch
        own = fit[number : number + count] if isinstance(fit, tuple) else (fit,)
        for i, placement in enumerate(own):
            if differ(placement.source_size, (height, width)):
                raise ValueError(f"frame {number + i} has size {(height, width)}, but its fit is {placement}")
        number += count


def boxes_of(boxes: object, frames: Frames) -> Data:
    if type(boxes) is list and len(boxes) == 1 and _is_one_box(boxes[0]) and not frames.traced:
        _check_count("boxes", 1, frames, _INDEX_ADVICE)  # NumPy takes twice as long to read a loader's crop.
        with suppress(OverflowError):
            return Data(array("d", boxes[0]).tobytes(), 1, 4)
    values, shape = _read("boxes", boxes, frames)
    if len(shape) == 1 and surely(shape[0] == 0):  # A detector that found nothing gives an empty list.
        return Data(b"", 0, 5)
    if len(shape) != 2 or (surely(shape[1] != 4) and surely(shape[1] != 5)):
        raise ValueError(
            f"boxes has shape {shape}, but must be (N, 4) of x1, y1, x2, y2, or (N, 5) with the "
            "frame's index in front"
        )
    if (format := getattr(getattr(boxes, "format", None), "name", "XYXY")) != "XYXY":  # torchvision's.
        raise ValueError(f"boxes has the format {format}; convert it to XYXY")
    if shape[1] == 4 or surely(frames.key.frame_count == 0):
        _check_count("boxes", shape[0], frames, _INDEX_ADVICE)
    return Data(values, shape[0], int(shape[1]))


def _is_one_box(box: object) -> bool:
    return isinstance(box, (tuple, list)) and len(box) == 4 and PLAIN.issuperset(map(type, box))


def matrices_of(matrices: object, frames: Frames) -> tuple[Data, int | None]:
    """And their count, unless one serves all frames."""
    values, shape = _read("matrices", matrices, frames)
    if len(shape) == 1 and surely(shape[0] == 0):
        shape = 0, 2, 3
    if len(shape) not in (2, 3) or (differ(shape[-2:], (2, 3)) and differ(shape[-2:], (3, 3))):
        raise ValueError(f"matrices has shape {shape}, but must be (2, 3) or (3, 3), or N of either")
    if len(shape) == 2:
        return Data(values, 1, int(prod(shape))), None
    _check_count("matrices", shape[0], frames, "")
    return Data(values, shape[0], int(prod(shape[1:]))), shape[0]


def flips_of(flip: object, frames: Frames, count: int | None) -> Data:
    """For so many results, or one for each frame."""
    if flip is True or flip is False or flip is None:
        return _ALL_FLIPPED if flip else NO_DATA
    (values, shape), total = _read("flip", flip, frames), frames.key.frame_count if count is None else count
    if len(shape) > 1 or (shape and surely(shape[0] != total)):
        raise ValueError(
            f"flip has shape {shape}, but there are {total} results; pass one bool, or one for each"
        )
    if isinstance(values, bytes) and not {*array("d", values)} <= {0, 1}:
        raise TypeError(f"flip is {flip!r}, but must be True or False, for all results or for each")
    return Data(values, prod(shape), len(shape))


def _check_count(name: str, count: int, frames: Frames, advice: str) -> None:
    total = frames.key.frame_count
    if surely(total != 1) and surely(count != total) and surely(count != 0):
        raise ValueError(
            f"there are {count} {name} for {total} frames; "
            f"pass any number on one frame, or one for each{advice}"
        )


def _read(name: str, value: object, frames: Frames) -> tuple[object, Shape]:
    """The `values` of its `Data`."""
    leaf = value
    while type(leaf) in (list, tuple) and leaf:
        leaf = leaf[0]  # type: ignore[index]
    if type(value) is np.ndarray or (type(leaf) in PLAIN and not frames.traced):
        found = numbers(name, value, _FORMS[name])
        return found.astype(np.float64, copy=False).tobytes(), found.shape
    is_beside = (
        frames.device and type(value) is type(frames.array) and not getattr(value, "requires_grad", False)
    )
    if is_beside and not frames.traced and (own := source(value)).device is frames.device:
        values, shape = cast(Values, own), own.shape  # As `given` finds it, in a third of the time.
    else:
        values, shape = given(name, value, frames, _FORMS[name])
    if isinstance(values, Operand):
        dtype = values.dtype_name()
        if dtype not in SCALARS or SCALARS[dtype].swapped or dtype in NARROW or "float8" in dtype:
            raise TypeError(f"{name} has dtype {dtype}; on a device, pass integers or floats such as float32")
        return values if prod(shape) else b"", shape
    return values if isinstance(values, Unknown) else np.array(values, np.float64).tobytes(), shape


def frame_table(frames: Frames, fit: Fit, short_side: int | None, regions: Data, flips: Data) -> FrameTable:
    """Placements are known to suit the frames."""
    planes, crops = (b"", b"") if frames.lazy else frames.records()
    if isinstance(fit, str):
        return FrameTable(planes, crops, b"", FITS.index(fit), short_side or 0, regions, flips)
    places = []
    for placement in fit if isinstance(fit, tuple) else (fit,):
        (height, width), (top, left) = placement.size, placement.corner
        places.append(Place.packed(height=height, width=width, top=top, left=left))
    return FrameTable(planes, crops, b"".join(places), 0, 0, regions, flips)
