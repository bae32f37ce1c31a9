"""Where the elements of an array lie, relative to its first element."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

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


class Layout(NamedTuple):
    """Extents and byte strides in NumPy order, and the size of one element."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @classmethod
    def dense(cls, shape: tuple[int, ...], itemsize: int, order: str = "C") -> "Layout":
        """The layout of a new array in C or Fortran order."""
        strides, step = [], itemsize
        for extent in reversed(shape) if order == "C" else shape:
            strides.append(step)
            step *= extent or 1
        return cls(shape, tuple(reversed(strides) if order == "C" else strides), itemsize)

    @property
    def empty(self) -> bool:
        return self.itemsize == 0 or 0 in self.shape

    def span(self) -> Span:
        """From the lowest byte of any element to just past the highest."""
        if self.empty:
            return Span(0, 0)
        return span_of([(n - 1) * s for n, s in zip(self.shape, self.strides, strict=True)], self.itemsize)

    def transposed(self, axes: Sequence[int]) -> "Layout":
        """The same elements, with axis `i` taken from axis `axes[i]`."""
        shape, strides, itemsize = self
        return Layout(tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]), itemsize)
