"""Reduce a copy between two layouts to the fewest nested loops."""

from typing import NamedTuple

from armcl._plan.layout import RawLayout, Span, span_of
from armcl._plan.op import COPY, Op, Rule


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

    With a `rule`, elements are converted, and `itemsize` is that of the destination's. If its constants
    vary, they do so along `loops[channel]`, which stays a loop of its own and may run `backwards`.
    """

    loops: tuple[Loop, ...]
    itemsize: int
    src_start: int = 0
    dst_start: int = 0
    rule: Rule | None = None
    channel: int | None = None
    backwards: bool = False

    @property
    def src_size(self) -> int:
        return self.rule.src.size if self.rule else self.itemsize

    @property
    def channels(self) -> int:
        return 1 if self.channel is None else self.loops[self.channel].extent

    @property
    def nbytes(self) -> int:
        total = self.itemsize
        for loop in self.loops:
            total *= loop.extent
        return total

    @property
    def traffic(self) -> int:
        """The bytes that are read and written."""
        return (
            self.nbytes // self.itemsize * (self.src_size + self.itemsize) if self.rule else 2 * self.nbytes
        )

    def src_span(self) -> Span:
        return span_of([(n - 1) * src for n, src, _ in self.loops], self.src_size).shifted(self.src_start)

    def dst_span(self) -> Span:
        return span_of([(n - 1) * dst for n, _, dst in self.loops], self.itemsize).shifted(self.dst_start)


def plan_copy(src: RawLayout, dst: RawLayout, op: Op = COPY) -> Plan:
    """Plan `dst[index] = op(src[index])` over two layouts of one shape."""
    (shape, src_strides, size), (_, dst_strides, itemsize), (rule, flipped, channel_axis) = src, dst, op
    if not size or 0 in shape:
        return Plan((), 0)
    found, src_start, dst_start = [], 0, 0
    for axis, extent in enumerate(shape):
        if extent == 1:
            continue
        src_stride, dst_stride = src_strides[axis], dst_strides[axis]
        if axis in flipped:
            src_start += (extent - 1) * src_stride
            src_stride = -src_stride
        if dst_stride < 0:  # Walk it from the other end, on both sides.
            src_start += (extent - 1) * src_stride
            dst_start += (extent - 1) * dst_stride
            src_stride, dst_stride = -src_stride, -dst_stride
        found.append((dst_stride, src_stride, extent, axis))

    loops: list[Loop] = []
    channel, backwards = None, False
    for dst_stride, src_stride, extent, axis in sorted(found):
        if axis == channel_axis:
            channel, backwards = len(loops), dst_strides[axis] < 0
        elif loops and channel != len(loops) - 1:
            n, inner_src, inner_dst = loops[-1]
            if src_stride == n * inner_src and dst_stride == n * inner_dst:
                loops[-1] = Loop(n * extent, inner_src, inner_dst)
                continue
        loops.append(Loop(extent, src_stride, dst_stride))
    return Plan(tuple(loops), itemsize, src_start, dst_start, rule, channel, backwards)
