"""Choose the stages of a block that is converted.

The kernel that converts takes rows that are dense on both sides. Where a block has none, the kernels that
copy make them in scratch: before it, after it, or both. The cheapest wins, which mostly means shuffling
the narrower type.
"""

from armcl._cpu.kernels.convert import Convert
from armcl._cpu.kernels.family import Stage
from armcl._cpu.machine import LINE
from armcl._cpu.schedule.stages import once_or_twice
from armcl._cpu.walk.loops import CutLoop, pitch, volume
from armcl._plan.op import Rule

LONG_ROW = 16  # From this many elements, a row does not pay for a shuffle. Estimated on Zen 3.


def stages(loops: list[CutLoop], rule: Rule, channel: int | None, width: int, quick: bool) -> list[Stage]:
    """`loops` are over elements, in the destination's order. The constants vary along `loops[channel]`.

    If it is to be `quick`, the first way that has long rows will do.
    """
    extents, src, dst = ([loop[side] for loop in loops] for side in range(3))
    count, size, dst_size = volume(loops), rule.src.size, rule.dst.size
    long = min(LONG_ROW if quick else 4 * LONG_ROW, count)

    def between(src: list[int], dst: list[int]) -> list[CutLoop]:
        return list(map(CutLoop, extents, src, dst))

    def through(before: list[int], after: list[int]) -> list[Stage]:
        """The stages that convert from the strides `before` to the strides `after`."""
        middle = Convert(between(before, after), rule, channel)
        rows.append(middle.inner[0].extent)
        return [
            *(once_or_twice(between(src, before), size, width, count * size) if before is not src else []),
            middle,
            *(
                once_or_twice(between(after, dst), dst_size, width, count * dst_size)
                if after is not dst
                else []
            ),
        ]

    rows: list[int] = []
    options = [through(src, dst)] if not loops or loops[0][1:3] == (size, dst_size) else []
    if not rows or rows[0] < long:
        early = _packed(extents, dst, dst_size, size)
        if size <= dst_size or not quick:
            options.append(through(early, dst))
        if not (quick and rows and rows[-1] >= long):
            options.append(through(src, _packed(extents, src, size, dst_size)))
        if max(rows) < long or not quick:
            options += through(early, _packed(extents, early, size, dst_size)), through(src, dst)
    return min(options, key=lambda stages: sum([stage.cycles for stage in stages]))


def _packed(extents: list[int], strides: list[int], size: int, new_size: int) -> list[int]:
    """Strides in scratch for elements of `new_size`, in the order of `strides`. Long runs stay apart."""
    packed, stride, run = [0] * len(extents), new_size, size
    for i in sorted(range(len(extents)), key=lambda i: (not strides[i], abs(strides[i]))):
        if run and strides[i] != run:
            stride, run = pitch(stride) if stride >= LINE else stride, 0
        packed[i] = stride
        stride, run = stride * extents[i], run * extents[i]
    return packed
