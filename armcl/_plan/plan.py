"""Reduce a copy between two layouts to the fewest nested loops."""

from typing import NamedTuple

from armcl._plan.layout import Layout, Span, span_of


class Loop(NamedTuple):
    """`extent` steps of `src` bytes through the source and `dst` bytes through the destination."""

    extent: int
    src: int
    dst: int


class Plan(NamedTuple):
    """A strided copy of `itemsize`-byte elements.

    Loops are listed innermost first, by rising destination stride. Every destination stride is
    positive, every extent is at least 2, and no two neighbours could be one loop. The walk begins
    `src_start` and `dst_start` bytes from the first elements. A copy of nothing has `itemsize` 0.
    """

    loops: tuple[Loop, ...]
    itemsize: int
    src_start: int = 0
    dst_start: int = 0

    @property
    def nbytes(self) -> int:
        total = self.itemsize
        for loop in self.loops:
            total *= loop.extent
        return total

    def src_span(self) -> Span:
        return span_of([(n - 1) * src for n, src, _ in self.loops], self.itemsize).shifted(self.src_start)

    def dst_span(self) -> Span:
        return span_of([(n - 1) * dst for n, _, dst in self.loops], self.itemsize).shifted(self.dst_start)


def plan_copy(src: Layout, dst: Layout) -> Plan:
    """Plan `dst[index] = src[index]` over two layouts of one shape and element size."""
    if src.empty:
        return Plan((), 0)
    found, src_start, dst_start = [], 0, 0
    for extent, src_stride, dst_stride in zip(src.shape, src.strides, dst.strides, strict=True):
        if extent == 1:
            continue
        if dst_stride < 0:  # Walk it from the other end, on both sides.
            src_start += (extent - 1) * src_stride
            dst_start += (extent - 1) * dst_stride
            src_stride, dst_stride = -src_stride, -dst_stride
        found.append((dst_stride, src_stride, extent))

    loops: list[Loop] = []
    for dst_stride, src_stride, extent in sorted(found):
        if loops:
            n, inner_src, inner_dst = loops[-1]
            if src_stride == n * inner_src and dst_stride == n * inner_dst:
                loops[-1] = Loop(n * extent, inner_src, inner_dst)
                continue
        loops.append(Loop(extent, src_stride, dst_stride))
    return Plan(tuple(loops), src.itemsize, src_start, dst_start)
