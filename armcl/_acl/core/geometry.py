"""From tensors, a permutation and a window to two layouts and two offsets. Nothing here knows a device."""

from collections.abc import Sequence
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
