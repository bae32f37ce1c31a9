"""Which elements go where, shown on a miniature of the array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armcl._html.markup import Cell, Markup, beside, facts, grid, hue, picture, tag

_LONGEST, _ELEMENTS, _AXES = 6, 72, 5  # The most that a miniature has, of each.


def draw(rows: Sequence[tuple[str, str]], shape: tuple[int, ...], axes: Sequence[int]) -> str:
    """Labelled lines of text, above `np.transpose` by `axes` of an array like one of `shape`."""
    title = f"permute {shape} by axes {tuple(axes)}"
    if math.prod(shape) < 2:
        return picture(title, facts(rows))
    marked = _telling_axis(shape, axes)
    small = _miniature(shape, axes, marked)
    kept = [axis for axis, extent in enumerate(small) if extent > 1]
    moved = [axis for axis in axes if axis in kept]
    numbers = np.arange(math.prod(small)).reshape([small[axis] for axis in kept])
    colours = np.indices(numbers.shape)[kept.index(marked)].ravel()
    part = "x" if small == shape else f"the corner of x of shape {small}"
    return picture(
        title,
        facts(rows),
        f"The elements of {part}, numbered in order and coloured by their place along axis {marked}:",
        _planes("x", numbers, kept, len(shape), colours),
        _planes(
            "result",
            numbers.transpose([kept.index(axis) for axis in moved]),
            [axes.index(axis) for axis in moved],
            len(shape),
            colours,
        ),
    )


def _telling_axis(shape: tuple[int, ...], axes: Sequence[int]) -> int:
    """The shorter of the innermost two that differ between the sides: the channels, in an image."""
    before, after = ([axis for axis in order if shape[axis] > 1] for order in (range(len(shape)), axes))
    pairs = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
    return min(pairs[-1], key=shape.__getitem__) if pairs else before[-1]


def _miniature(shape: tuple[int, ...], axes: Sequence[int], marked: int) -> tuple[int, ...]:
    """`shape` cut down to what can be drawn. Axes that are innermost on either side keep the most."""
    if max(shape) <= 2 * _LONGEST and math.prod(shape) <= _ELEMENTS and len(shape) <= _AXES:
        return shape
    ranked = sorted(range(len(shape)), key=lambda axis: (axis != marked, -max(axis, axes.index(axis))))
    ranked = [axis for axis in ranked if shape[axis] > 1][:_AXES]
    small = [2 if axis in ranked else 1 for axis in range(len(shape))]
    for axis, longest in zip(ranked, (3, 4, _LONGEST), strict=False):
        small[axis] = min(shape[axis], longest, _ELEMENTS * 2 // 3 * small[axis] // math.prod(small))
    return tuple(small)


def _planes(name: str, numbers: np.ndarray[Any, Any], axes: list[int], rank: int, colours: Any) -> Markup:
    """`numbers`, whose axes are these of an array of `rank`, as a grid for each plane of the last two."""

    def plane(index: tuple[int, ...]) -> Markup:
        where = {**dict.fromkeys(axes, ":"), **dict(zip(axes, map(str, index), strict=False))}
        values = np.atleast_2d(numbers[index])
        return grid(
            f"{name}[{', '.join(where.get(axis, '0') for axis in range(rank))}]",
            range(values.shape[0]),
            range(values.shape[1]),
            lambda row, column: Cell(str(values[row, column]), hue(colours[values[row, column]])),
        )

    return tag("div", "font-family:monospace", beside(*map(plane, np.ndindex(numbers.shape[:-2]))))
