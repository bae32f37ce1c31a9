"""Cut a `QuantPlan` into parts that one launch can count, and tell a kernel where each of its tiles lies."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import lcm, prod
from typing import Annotated, NamedTuple

from armcl._lowbit.plan import LONGEST, AxisEntry, BlockAxis, QuantPlan
from armcl._plan.extents import ceil_div
from armcl._plan.records import Record

RANK = 5  # The axes that fit a launch's arguments.


class LaunchAxis(AxisEntry):
    """Along it, a launch has `count` tiles. Dividers are those of `_divider`."""

    block_divider: int
    count: int
    count_divider: int


class Tiling(Record):
    """A team of lanes takes each tile. Unless it finds extremes, a team is a whole work-group."""

    rank: int = 0
    log2_across: int = 0  # The lanes of a team that lie across its tile.
    log2_team: int = 0
    items: int = 0  # Tiles, where extremes are found; blocks, where they are cleared or turned into scales.
    down_first: bool = False  # Whether tiles are numbered down the rows first.
    height: int = 0
    width: int = 0
    axes: Annotated[Sequence[LaunchAxis], RANK] = ()  # Innermost first.


class Offsets(NamedTuple):
    """Where a launch begins in its four arrays."""

    dst: int = 0
    src: int = 0
    a: int = 0
    b: int = 0


def parts_of(plan: QuantPlan) -> Iterator[tuple[list[BlockAxis], Offsets]]:
    """Cut a plan into what one launch can count."""
    outermost = max(0, len(plan.axes) - RANK)  # Along these axes, each index has a launch of its own.
    lengths = [1] * outermost + [_longest(axis, plan.storage.quants) for axis in plan.axes[outermost:]]
    all_starts = [range(0, axis.extent, length) for axis, length in zip(plan.axes, lengths, strict=True)]
    for starts in product(*all_starts):
        axes, values, quants, a, b = [], 0, plan.quant_offset(starts[-1]), 0, 0
        for axis, start, length in zip(plan.axes, starts, lengths, strict=True):
            extent = min(length, axis.extent - start)
            axes.append(
                axis._replace(
                    extent=extent, block=min(axis.block, extent) if axis.blocks == 1 else axis.block
                )
            )
            values += start * axis.value_stride
            a, b = a + start // axis.block * axis.a_stride, b + start // axis.block * axis.b_stride
        quants += sum(
            [start * axis.quant_stride for axis, start in zip(plan.axes[:-1], starts, strict=False)]
        )
        yield (
            axes[outermost:],
            Offsets(quants, values, a, b) if plan.quantizes else Offsets(values, quants, a, b),
        )


def _longest(axis: BlockAxis, quants_together: int) -> int:
    """The most of an axis that one launch takes."""
    if axis.extent <= LONGEST:
        return LONGEST
    multiple = lcm(axis.block if axis.blocks > 1 else 1, quants_together, 64)
    if multiple > LONGEST:
        raise ValueError(
            f"blocks of {axis.block:,} along an axis of {axis.extent:,} are too long for a GPU; work in parts"
        )
    return LONGEST // multiple * multiple


def tiling_of(axes: list[BlockAxis], tiles_down: int, tiles_across: int) -> Tiling:
    counts = [*[axis.extent for axis in axes[:-2]], tiles_down, tiles_across]
    if prod(counts) >> 31:
        raise ValueError(f"{prod(counts):,} blocks are more than one launch can have; work in parts")
    entries = [
        LaunchAxis(
            **axis._asdict(), block_divider=_divider(axis.block), count=count, count_divider=_divider(count)
        )
        for axis, count in zip(axes, counts, strict=True)
    ]
    return Tiling(rank=len(axes), items=prod(counts), axes=entries[::-1])


def _divider(divisor: int) -> int:
    """A shift above a factor, such that `n * factor >> shift` is `n // divisor` for `n` below 2**31."""
    shift = 31 + (divisor - 1).bit_length()
    return shift << 32 | ceil_div(1 << shift, divisor)
