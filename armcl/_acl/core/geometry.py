"""From tensors, a permutation and a window to two layouts and two offsets. Nothing here knows a device."""

from collections.abc import Sequence
from math import prod
from operator import mul
from typing import NamedTuple

from armcl._acl.core.arguments import MAX_DIMS
from armcl._acl.core.datatypes import DataType
from armcl._acl.core.dimensions import Slots, TensorShape
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, Span

Range = tuple[int, int, int]  # One dimension of a window: start, end, step.
Ranges = tuple[Range, ...]

IDENTITY: Slots = tuple(range(MAX_DIMS))


class Geometry(NamedTuple):
    """All that a kernel needs of a tensor info, frozen, so that it can key a cache. Dimension 0 is first."""

    shape: Slots
    strides: Slots
    offset: int  # Of the first element, from the start of the buffer.
    itemsize: int
    data_type: DataType
    channels: int

    def layout(self) -> Layout:
        return Layout(self.shape, self.strides, self.itemsize)

    def span(self) -> Span:
        """The bytes of the buffer from the lowest element to the highest."""
        return self.layout().span().shifted(self.offset)

    def offset_of(self, position: Slots) -> int:
        return self.offset + sum(map(mul, position, self.strides))

    def check_channels(self, name: str) -> None:
        if not self.channels and self.data_type is not DataType.UNKNOWN:
            raise ValueError(
                f"{name} has 0 channels, as a new TensorInfo does; call set_num_channels(1) on its info, "
                "before it is given memory"
            )

    def check_fits(self, name: str, nbytes: int) -> None:
        check_bounds(name, self.span(), Span(0, nbytes))


class Placement(NamedTuple):
    """A copy between two layouts of one shape, whose first elements lie at these offsets in their buffers."""

    src: Layout
    src_offset: int
    dst: Layout
    dst_offset: int


def check_reach(what: str, bounds: Sequence[tuple[int, int]], shape: TensorShape, reach: list[range]) -> None:
    """Raise unless the lowest and the highest coordinate in each dimension are within `reach`."""
    for d, ((low, high), allowed) in enumerate(zip(bounds, reach, strict=True)):
        if low < allowed.start or high >= allowed.stop:
            raise IndexError(
                f"{what} reaches {low if low < allowed.start else high} in dimension {d}, but "
                f"{shape!r} with its padding covers only {allowed.start}..{allowed.stop - 1} there"
            )


def whole(shape: Slots) -> Ranges:
    return tuple((0, extent, 1) for extent in shape)


def boxes(shape: Slots, ranges: Ranges) -> list[Ranges]:
    """The parts of `shape` that a kernel's window covers.

    A collapsed dimension passes its extent, and runs on through those above it, which are `(0, 1, 1)`.
    """
    found: list[Ranges] = [()]
    while (d := len(found[0])) < MAX_DIMS:
        (start, end, step), last = ranges[d], d + 1
        while end > prod(shape[d:last]) and ranges[last : last + 1] == ((0, 1, 1),):
            last += 1
        if step != 1 or not 0 <= start <= end <= prod(shape[d:last]):
            raise ValueError(
                f"dimension {d} of the window is {(start, end, step)}, which is not a part of the kernel's "
                f"{(0, shape[d], 1)}; pass window(), or one of its splits, slices or collapsed forms"
            )
        found = [box + part for box in found for part in _between(shape[d:last], start, end)]
    return found


def _between(shape: Slots, start: int, end: int) -> list[Ranges]:
    """At least one box, for the positions from `start` up to `end` in dense order."""
    if len(shape) == 1:
        return [((start, end, 1),)]
    if start == end:
        return [((0, 0, 1),) * len(shape)]
    size = prod(shape[:-1])
    first, rest = divmod(start, size)
    if not rest and end - start >= size:
        stop = end // size * size
        found = [(*whole(shape[:-1]), (first, end // size, 1))]
    else:
        stop = min(end, start - rest + size)
        found = [(*box, (first, first + 1, 1)) for box in _between(shape[:-1], rest, rest + stop - start)]
    return found + (_between(shape, stop, end) if stop < end else [])


def place(src: Geometry, dst: Geometry, perm: Slots, ranges: Ranges) -> Placement:
    """Where the elements of `src` in `ranges` lie, and where they go if `dst[c permuted] = src[c]`.

    The ranges have steps of 1 and lie within both tensors. Dimensions of extent 1 are left out.
    """
    seen_from_src = dst._replace(strides=tuple(dst.strides[perm.index(d)] for d in IDENTITY))
    starts = tuple(start for start, _, _ in ranges)
    counts = tuple(end - start for start, end, _ in ranges)
    kept = [d for d in reversed(IDENTITY) if counts[d] != 1]
    return Placement(
        Layout(counts, src.strides, src.itemsize).transposed(kept),
        src.offset_of(starts),
        Layout(counts, seen_from_src.strides, dst.itemsize).transposed(kept),
        seen_from_src.offset_of(starts),
    )
