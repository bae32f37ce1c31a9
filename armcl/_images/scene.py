"""What a back end draws: frames, each with its place and its taps, on the planes of one result."""

from collections.abc import Callable
from typing import NamedTuple

from armcl._images.formats import Box, Matrix, Pixels, Size
from armcl._images.taps import COPY, LINEAR, NEAREST, WEIGHTED, Taps
from armcl._plan.guard import check_bounds
from armcl._plan.op import Rule


class Picture(NamedTuple):
    """A frame, or a batch of like ones. The taps' samples count from `origin`."""

    pixels: Pixels
    matrix: Matrix | None
    origin: Size
    place: Box  # In the result. It may be empty.
    filter: int
    rows: Taps
    columns: Taps


class Shown(NamedTuple):
    """One frame of the result: the number of its picture, that of its first plane, and its index in those."""

    picture: int
    slot: int
    number: int


class Scene(NamedTuple):
    pictures: list[Picture]
    frames: list[Shown]
    size: Size
    order: tuple[int, ...]  # For each channel of the result: red, green or blue. Grey has one, which is 0.
    fill: tuple[int, ...]
    strides: tuple[int, ...]  # Of frames, channels, rows and columns.
    rule: Rule


def picture_of(
    pixels: Pixels,
    matrix: Matrix | None,
    crop: Box,
    placed: tuple[Size, Size],
    size: Size,
    method: str,
    taps: Callable[..., Taps],
) -> Picture:
    """`crop` of a frame, with the size and the corner of `placed`, in a result of `size`."""
    (resized, corner), source = placed, crop[2:]
    top, left = max(corner[0], 0), max(corner[1], 0)
    counts = min(corner[0] + resized[0], size[0]) - top, min(corner[1] + resized[1], size[1]) - left
    if min(counts) < 1:
        return Picture(pixels, matrix, (0, 0), (0, 0, 0, 0), COPY, Taps(0, 0), Taps(0, 0))
    kind = COPY if resized == source else {"nearest": NEAREST, "bilinear": LINEAR}.get(method, WEIGHTED)
    found, origin = [], []
    for axis, start in enumerate((top - corner[0], left - corner[1])):
        along = (
            taps(method, source[axis], resized[axis], start, counts[axis], not axis)
            if kind
            else Taps(start, counts[axis])
        )
        low = crop[axis] + along.low
        check_bounds("a picture", (low, low + along.needed), (0, pixels.size[axis]))
        found.append(along)
        origin.append(low)
    if kind == LINEAR and not any(along.weights[:, 1].any() or along.first[0] < 0 for along in found):
        kind = NEAREST  # Shrinking by an odd whole number takes samples as they are.
    return Picture(pixels, matrix, (origin[0], origin[1]), (top, left, *counts), kind, *found)
