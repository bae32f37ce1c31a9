"""From a plan to a kernel, a box for each work-group, and the loops over those boxes."""

from math import gcd, prod
from typing import NamedTuple

from armcl._gpu.boxes import choose_box
from armcl._gpu.tiles import BATCH, CHUNK, Tile, lay_out
from armcl._plan.extents import ceil_div
from armcl._plan.plan import Loop, Plan

# Figures are geometric mean shares of a device copy on an H100, with one constant changed at a time.
LANES = 256  # ttc57: 0.94, against 0.92 with 128 and 0.93 with 384.
_CONVERTING_LANES = 128  # float32 to int8 at odd extents: 0.79, against 0.63 with 256.
MOST_CONVERTED = 8  # Elements in one store. float32 to int8: 0.75, against 0.72 with 16.
_LANE_BYTES = BATCH * CHUNK  # ttc57: 0.94 with 80, against 0.90 with 48 and 0.93 with 96.
_LOCAL = 1.75  # Local bytes for each byte of a box. Random shapes: 0.90, and 0.89 with 1.25.
_WAVES = 2  # Boxes for each core. Random shapes of 0.1 to 8 MB: 0.66, and 0.63 with 4.
_LEAST = 4096  # Bytes in a box. On those shapes, 2048 and 8192 each lose up to 0.01.
# Shared runs of this many bytes skip local memory. On the H100 a tile is as fast at any length; this is
# for GPUs such as Mali, whose local memory is ordinary memory. The length is one cache line of theirs.
_DIRECT_RUN = 64

TAG = 8  # Bits below each destination stride in the box of a conversion, which count its channels.
_MOST, _MOST_LOCAL = 32 << 10, 48 << 10  # The kernels count within a box, and address a tile, in 16 bits.


class Limits(NamedTuple):
    """What a schedule may ask of a device."""

    lanes: int  # In a work-group.
    local_bytes: int
    cores: int
    grain: int = CHUNK  # Addresses are known modulo this.


class Walk(NamedTuple):
    """A loop over boxes, `src` and `dst` bytes apart. The last is nearer by the `back`s, so that it fits."""

    boxes: int
    src: int
    dst: int
    src_back: int
    dst_back: int
    channels: int  # From one box to the next.


class Schedule(NamedTuple):
    """Without a tile, the box is copied directly. With a rule, its destination strides are tagged."""

    unit: int  # Bytes of the source that stay together.
    width: int  # Bytes in a store.
    each: int  # Units in a store.
    lanes: int
    box: list[Loop]
    walks: list[Walk]
    tile: Tile | None

    @property
    def groups(self) -> int:
        return prod([walk.boxes for walk in self.walks])


def make_schedule(plan: Plan, limits: Limits, src_phase: int, dst_phase: int) -> Schedule:
    """The phases are the addresses of the first elements, modulo 16. The plan is not empty.

    If it has a rule, its elements are aligned.
    """
    src_phase, dst_phase = src_phase + plan.src_start, dst_phase + plan.dst_start
    if plan.rule:
        loops, unit, dst_unit = list(plan.loops), plan.src_size, plan.itemsize
    else:
        loops, unit = _in_units(plan, gcd(limits.grain, src_phase, dst_phase))
        dst_unit = unit
    direct = unit == CHUNK and (
        not loops or (loops[0][1:] == (unit, unit) and loops[0].extent * unit >= _DIRECT_RUN)
    )
    lanes = min(limits.lanes, _CONVERTING_LANES) if plan.rule else limits.lanes
    size = max(unit, (unit + dst_unit) // 2)  # For a conversion, 0.75 and 1.5 times this box are slower.
    # Smaller boxes for a small array, so that every core gets some.
    share = plan.nbytes // dst_unit * size // (_WAVES * limits.cores)
    nbytes = max(min(max(lanes, 64) * _LANE_BYTES, share, _MOST), _LEAST)
    room = min(limits.local_bytes, int(nbytes * _LOCAL), _MOST_LOCAL)
    # The gaps of a sparse source take room as well.
    nearest = min([abs(loop.src) for loop in loops if loop.src], default=unit)
    units = nbytes // max(size, min(nearest, 2 * CHUNK))
    countable = list(loops)
    if plan.channel is not None:
        countable[plan.channel] = loops[plan.channel]._replace(extent=min(plan.channels, 1 << TAG))
    while True:
        parts = choose_box(countable, unit, dst_unit, units)
        box, walks = _split(loops, parts, plan.channel)
        if direct:
            return Schedule(unit, unit, 1, lanes, box, walks, None)
        starts = gcd(limits.grain, dst_phase, *[gcd(w.dst, w.dst_back) for w in walks])
        each, constants = max(_store_width(box, dst_unit, starts) // dst_unit, 1), 0
        if plan.rule:
            each = min(each, MOST_CONVERTED)
            tagged = [Loop(n, src, dst << TAG | (i == plan.channel)) for i, (n, src, dst) in enumerate(loops)]
            box, _ = _split(tagged, parts, None)
            constants = plan.rule.pair_size * (1 if plan.channel is None else parts[plan.channel])
        lowest = src_phase + sum([(n - 1) * src for n, src, _ in box if src < 0])
        alignment = gcd(limits.grain, lowest, *[gcd(w.src, w.src_back) for w in walks])
        tile = lay_out(box, unit, each * dst_unit, each, alignment, lanes)
        # Odd extents can make a wide store need a table as long as the box. Narrow stores lose less.
        while each > 1 and tile.local_bytes > max(room, 2 * tile.tables):
            each //= 2
            tile = lay_out(box, unit, each * dst_unit, each, alignment, lanes)
        tile = tile._replace(constants=constants)
        if tile.local_bytes <= room or not box:
            return Schedule(unit, each * dst_unit, each, lanes, box, walks, tile)
        units = max(int(prod(parts) * max(min(room / tile.local_bytes, 0.8), 0.1)), 1)


def _split(loops: list[Loop], parts: list[int], channel: int | None) -> tuple[list[Loop], list[Walk]]:
    """The loops within a box that takes `parts` of each, and those over the boxes."""
    box = [Loop(part, src, dst) for part, (_, src, dst) in zip(parts, loops, strict=True) if part > 1]
    return box, [  # In destination order. Random shapes: 0.85, and 0.80 in source order.
        Walk(
            ceil_div(n, part), part * src, part * dst, -n % part * src, -n % part * dst, part * (i == channel)
        )
        for i, (part, (n, src, dst)) in enumerate(zip(parts, loops, strict=True))
        if part < n
    ]


def _in_units(plan: Plan, alignment: int) -> tuple[list[Loop], int]:
    """The same copy in the widest aligned units. What both sides hold in one run is the innermost loop."""
    loops, run = list(plan.loops), plan.itemsize
    if loops and loops[0].src == loops[0].dst == run:
        run *= loops.pop(0).extent
    unit = gcd(alignment, run, *[gcd(loop.src, loop.dst) for loop in loops])
    return [Loop(run // unit, unit, unit)] * (run > unit) + loops, unit


def _store_width(box: list[Loop], unit: int, alignment: int) -> int:
    """The widest store that every run of every box begins and ends on."""
    run = unit
    for extent, _, dst in box:
        if dst == run:
            run *= extent
        else:
            alignment = gcd(alignment, dst)
    return gcd(alignment, run)
