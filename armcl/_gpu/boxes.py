"""Choose the box of the index space that one work-group moves."""

from collections.abc import Sequence
from math import gcd, prod

from armcl._plan.extents import ceil_div
from armcl._plan.plan import Loop

Box = list[int]  # An extent for each loop.

# Figures are geometric mean shares of a device copy on an H100, with one constant changed at a time.
_SOURCE_RUNS = (64, 128, 256, 512, 1024)  # Random shapes: 0.85 when choosing, and at most 0.83 with any one.
# What a jump costs, in bytes, by the alignment of the runs; 1 stands for any that splits a 32-byte sector.
# The best of 15 pairs of tables, on ttc57, field and 120 random shapes.
_READ = {128: 16, 64: 20, 32: 28, 1: 56}
_WRITE = {128: 12, 64: 15, 32: 21, 1: 168}
_REPEAT = 1.4  # The cost of a byte that two boxes move. From 0.7 to 2, shares moved by under 0.01.
_LONG = 512  # Longer extents are cut unless 16 divides them, for wide stores. Strided views: 0.90, not 0.88.
_FINE = 32  # A part is rounded to no finer a fraction of its limit. 16 and 64 are as good.


def by_source(loops: Sequence[Loop]) -> list[int]:
    """The positions of the loops, by rising source stride. Those that stand still come last."""
    return sorted(range(len(loops)), key=lambda i: (not loops[i].src, abs(loops[i].src)))


def choose_box(loops: Sequence[Loop], unit: int, dst_unit: int, units: int) -> Box:
    """A box of at most `units` units, with long and well aligned runs on both sides."""
    if prod([loop.extent for loop in loops]) <= units:
        return [loop.extent for loop in loops]
    src_order, dst_order = by_source(loops), range(len(loops))
    boxes: list[Box] = []
    last = None
    for run in _SOURCE_RUNS:
        box = [1] * len(loops)
        _grow(box, loops, src_order, min(run // unit, units))
        if box != last:
            last = box[:]
            _grow(box, loops, dst_order, units)
            _grow(box, loops, src_order, units)
            if box not in boxes:
                boxes.append(box)
    return min(boxes, key=lambda box: _cost(box, loops, src_order, unit, dst_unit))


def _grow(box: Box, loops: Sequence[Loop], order: Sequence[int], units: int) -> None:
    """Take whole loops in `order` while the box stays within `units`, then part of the next."""
    volume = prod(box)
    for i in order:
        extent, others = loops[i].extent, volume // box[i]
        most = min(units // others, extent - (extent > _LONG and extent % 16 > 0))
        if most == extent or most >= box[i] + max(box[i] // 4, 1):
            box[i] = extent if most == extent else _part(loops[i], box[i], most)
        if extent * others > units:
            return
        volume = others * box[i]


def _part(loop: Loop, least: int, most: int) -> int:
    """How much of a loop to take: nearly a divisor of its extent, and a round number of bytes."""
    extent, src, dst = loop
    parts, grain = set(), min(128, 1 << most.bit_length() - 1)
    finest = min(max(most // _FINE, 1), grain)
    while grain >= finest:
        count = ceil_div(extent, most - most % grain)
        parts.add(max(least, ceil_div(extent, count * grain) * grain))
        grain //= 2

    if len(parts) == 1:
        return parts.pop()

    def cost(part: int) -> tuple[float, int]:
        read, written = part * abs(src), part * dst
        breaks = _breaks(_READ, read, read) + _breaks(_WRITE, written, written)
        return _repeated(extent, part) * (1 + breaks), -(part & -part)

    return min(parts, key=cost)


def _cost(box: Box, loops: Sequence[Loop], src_order: list[int], unit: int, dst_unit: int) -> float:
    """The time for each byte, relative to a plain copy."""
    read = _run([(box[i], loops[i].extent, abs(loops[i].src)) for i in src_order], unit)
    written = _run([(part, n, dst) for part, (n, _, dst) in zip(box, loops, strict=True)], dst_unit)
    cost = 1 + 2 * (unit * _breaks(_READ, *read) + dst_unit * _breaks(_WRITE, *written)) / (unit + dst_unit)
    return cost * prod([_repeated(loop.extent, part) for part, loop in zip(box, loops, strict=True)])


def _run(sides: list[tuple[int, int, int]], unit: int) -> tuple[int, int]:
    """The bytes that a box covers before its first long jump, and what all such runs are aligned to."""
    run, alignment = unit, 0
    for part, extent, stride in sides:
        if stride > 2 * run or (alignment and stride > run):
            alignment = gcd(alignment, stride)
        else:
            run = max(run, part * stride)
            alignment = gcd(alignment, part * stride if part < extent else 0)
    return run, gcd(run, alignment)


def _breaks(costs: dict[int, int], run: int, alignment: int) -> float:
    return costs.get(gcd(alignment, 128), costs[1]) / run if run else 0


def _repeated(extent: int, part: int) -> float:
    return 1 + _REPEAT * (-extent % part) / extent
