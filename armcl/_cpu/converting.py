"""Choose the stages of a block that is converted.

The kernel that converts takes rows that are dense on both sides. Where a block has none, the kernels that
copy make them in scratch: before it, after it, or both. The cheapest wins, which mostly means shuffling
the narrower type.
"""

from typing import cast

from armcl._cpu import shapes
from armcl._cpu.machine import LINE
from armcl._cpu.stages import Constants, Stage, match_or_pivot
from armcl._cpu.walk.loops import Steps, pitch, volume
from armcl._plan.conversion import Rule
from armcl._plan.plan import Plan

# From this many elements, a row does not pay for a shuffle or for a table of constants. Measured on Zen 4.
LONG_ROW = 64
MOST_CONSTANTS = 1 << 16  # No table grows past this many to make rows longer.


def match(loops: list[Steps], plan: Plan, channel: int | None, width: int) -> list[Stage]:
    """`loops` are over elements, in the destination's order. The constants vary along `loops[channel]`."""
    rule, channels = cast(Rule, plan.rule), plan.channels
    extents, src, dst = ([loop[side] for loop in loops] for side in range(3))

    def between(src: list[int], dst: list[int]) -> list[Steps]:
        return [Steps(*loop) for loop in zip(extents, src, dst, strict=True)]

    def through(before: list[int], after: list[int]) -> list[Stage]:
        """The stages that convert from the strides `before` to the strides `after`."""
        return [
            *(match_or_pivot(between(src, before), rule.src.size, width) if before is not src else []),
            _convert(between(before, after), rule, channel, channels),
            *(match_or_pivot(between(after, dst), rule.dst.size, width) if after is not dst else []),
        ]

    options = [through(src, dst)]
    if options[0][0].inner[0].extent < min(LONG_ROW, volume(loops)):
        early = _packed(extents, dst, rule.dst.size, rule.src.size)
        options += through(early, dst), through(src, _packed(extents, src, rule.src.size, rule.dst.size))
        if options[1][-1].inner[0].extent < LONG_ROW:
            options.append(through(early, _packed(extents, early, rule.src.size, rule.dst.size)))
    return min(options, key=lambda stages: sum(stage.cycles for stage in stages))


def _packed(extents: list[int], strides: list[int], size: int, new_size: int) -> list[int]:
    """Strides in scratch for elements of `new_size`, in the order of `strides`. Long runs stay apart."""
    packed, stride, run = [0] * len(extents), new_size, size
    for i in sorted(range(len(extents)), key=lambda i: (not strides[i], abs(strides[i]))):
        if run and strides[i] != run:
            stride, run = pitch(stride) if stride >= LINE else stride, 0
        packed[i] = stride
        stride, run = stride * extents[i], run * extents[i]
    return packed


def _convert(loops: list[Steps], rule: Rule, channel: int | None, channels: int) -> Stage:
    """The longest row that is dense on both sides and has a table of constants, and the loops around it."""
    dense = {loop[1:3]: i for i, loop in enumerate(loops)}
    row: list[int] = []
    length = within = 1
    while (i := dense.get((length * rule.src.size, length * rule.dst.size))) is not None:
        if i == channel:
            if length >= LONG_ROW or (length > 1 and length * channels > MOST_CONSTANTS):
                break
            within = length
        row.append(i)
        length *= loops[i].extent
        if i == channel and loops[i].extent < channels:
            break
    around = sorted(set(range(len(loops))) - set(row), key=lambda i: loops[i].dst)
    repeats = [loops[i] for i in around]
    constants = Constants(
        [Steps(loops[i].extent, int(i == channel), 0) for i in around],
        channel in row,
        within,
        length // (within * loops[channel].extent) if channel is not None and channel in row else 1,
    )
    n = shapes.convert_elements(rule)
    cycles = volume(repeats) * (10 + (4 * length if length < n else 4 * -(-length // n)))
    inner = [Steps(length, rule.src.size, rule.dst.size)]
    return Stage(cycles, "convert", rule.src.size, inner, [], repeats, rule=rule, constants=constants)
