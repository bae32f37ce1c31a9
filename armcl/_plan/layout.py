"""Where the elements of an array lie, relative to its first element."""

from array import array
from collections.abc import Iterable, Sequence
from operator import index
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

RawLayout = tuple[tuple[int, ...], tuple[int, ...], int]  # A `Layout`'s fields: quicker to build and hash.


class Span(NamedTuple):
    """The bytes from `start` up to, but not including, `stop`."""

    start: int
    stop: int

    def shifted(self, by: int) -> "Span":
        return Span(self.start + by, self.stop + by)

    def meets(self, other: "Span") -> "Span":
        """The shifts of `other`, both ends excluded, at which it shares a byte with this span."""
        return Span(self.start - other.stop, self.stop - other.start)


def span_of(reaches: Iterable[int], size: int) -> Span:
    """The bytes covered by nested loops, each of which ends `reach` bytes from where it began."""
    start, stop = 0, size
    for reach in reaches:
        if reach < 0:
            start += reach
        else:
            stop += reach
    return Span(start, stop)


def reach(layout: RawLayout) -> tuple[int, int]:
    """From the lowest byte of any element to just past the highest."""
    shape, strides, stop = layout
    if not stop or 0 in shape:
        return 0, 0
    start = 0
    for axis, stride in enumerate(strides):
        if stride < 0:
            start = start + (shape[axis] - 1) * stride
        else:
            stop = stop + (shape[axis] - 1) * stride
    return start, stop


class Layout(NamedTuple):
    """Extents and byte strides in NumPy order, and the size of one element. All are Python's integers."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @classmethod
    def of(cls, shape: Iterable[Any], strides: Iterable[Any], itemsize: Any) -> "Layout":
        """From another library's integers, which may wrap around, or change in place."""
        layout = cls(tuple(map(index, shape)), tuple(map(index, strides)), index(itemsize))
        if len(layout.shape) != len(layout.strides) or min(layout.shape, default=0) < 0:
            raise ValueError(
                f"an array has shape {layout.shape} and strides {layout.strides}; "
                "it needs one stride for each axis, and no negative extent"
            )
        return layout

    @classmethod
    def dense(cls, shape: tuple[int, ...], itemsize: int, order: str = "C") -> "Layout":
        """The layout of a new array in C or Fortran order."""
        strides, step = [], itemsize
        for extent in reversed(shape) if order == "C" else shape:
            strides.append(step)
            step = step * (extent or 1)
        return cls(shape, tuple(reversed(strides) if order == "C" else strides), itemsize)

    @property
    def empty(self) -> bool:
        return self.itemsize == 0 or 0 in self.shape

    def span(self) -> Span:
        return Span(*reach(self))

    def transposed(self, axes: Sequence[int]) -> "Layout":
        """The same elements, with axis `i` taken from axis `axes[i]`."""
        shape, strides, itemsize = self
        return Layout(tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]), itemsize)


def split(layout: Layout, shape: tuple[int, ...]) -> Layout:
    """The same elements with each axis split into some of `shape`'s, as `reshape` would. It is not empty."""
    strides, axis, done = [], len(layout.shape) - 1, 1
    for extent in reversed(shape):
        while extent > 1 and done == layout.shape[axis]:
            axis, done = axis - 1, 1
        if extent > 1 and layout.shape[axis] % (done * extent):
            raise ValueError(f"shape {shape} does not split the axes of {layout.shape}")
        strides.append(done * layout.strides[axis] if extent > 1 else 0)
        done *= extent
    return Layout(shape, tuple(reversed(strides)), layout.itemsize)


class Surveyed(NamedTuple):
    """Many arrays that were looked at together, and found to lie within their memory."""

    addresses: "array[int]"
    layouts: bytes  # The extents and then the strides of each, as int64.
    ranks: bytes = b""  # That of each, if they differ. Those of a lower rank then have unit axes in front.

    def tables(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return extents_and_strides(self.layouts, len(self.addresses))


def extents_and_strides(layouts: bytes, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each array and axis."""
    both = np.frombuffer(layouts, np.int64)
    extents, strides = both.reshape(count, 2, both.size // (2 * count)).swapaxes(0, 1)
    return extents, strides


def reaches(
    extents: NDArray[np.int64], strides: NDArray[np.int64], itemsize: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`reach` for each of many arrays."""
    spans, has_any = (extents - 1) * strides, extents.all(1)
    return np.minimum(spans, 0).sum(1) * has_any, (np.maximum(spans, 0).sum(1) + itemsize) * has_any
