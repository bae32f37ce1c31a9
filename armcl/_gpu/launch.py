"""A schedule as the kernels read it, shown to stay within its arrays and its local memory."""

from typing import NamedTuple

from armcl._gpu.schedule import TAG, Limits, Schedule, Walk
from armcl._gpu.tables import DIGITS, WALKS, BoxLoop, CopyTable, InnerLoop
from armcl._gpu.tiles import CHUNK, MARGIN, Digit, Tile, lanes_across, volume
from armcl._plan.extents import ceil_div
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Span, span_of
from armcl._plan.op import Rule
from armcl._plan.plan import Plan


class Launch(NamedTuple):
    """It suits any addresses with the phases that it was made for."""

    kernel: str
    groups: int
    lanes: int
    local_bytes: int
    table: bytes
    rule: Rule | None = None  # Whose program has the kernel.


def encode(plan: Plan, schedule: Schedule, limits: Limits) -> Launch:
    unit, width, each, lanes, box, walks, tile = schedule
    _check(plan, schedule, limits)
    low, high = plan.src_span()
    table = CopyTable(
        src_start=plan.src_start,
        dst_start=plan.dst_start,
        src_low=low,
        src_high=high - CHUNK,
        walks=len(walks),
        loads=volume(tile.loads if tile else [Digit(*loop) for loop in box]),
        load_digits=len(tile.loads if tile else box),
    )
    if tile is None:
        kernel, local_bytes = "direct", 0
        digits = [(n, src) for n, src, _ in box] + [(n, dst) for n, _, dst in box]
    else:
        kernel, local_bytes = f"tile_{unit}_{width}", tile.local_bytes
        digits = [(n, (stride << 16) + local) for n, stride, local in tile.loads + tile.columns + tile.rows]
        across = lanes_across(volume(tile.columns) // each, width, lanes)
        table.src_start += tile.lowest
        table.column_digits, table.row_digits = len(tile.columns), len(tile.rows)
        table.columns, table.rows = volume(tile.columns), volume(tile.rows)
        table.column_start, table.row_start = -_local(tile.columns).start, -_local(tile.rows).start
        table.across, table.across_magic, table.down = across, _reciprocal(across), lanes // across
        table.tables, table.channels = tile.tables, _channels(plan, tile)
        table.last_channel = plan.channels - table.channels
    tag = TAG if plan.rule else 0
    too_far = tile and plan.dst_span().stop - plan.dst_start >> 47 - tag
    if len(walks) > WALKS or len(digits) > DIGITS or schedule.groups >= 1 << 31 or too_far:
        raise ValueError(f"{plan.nbytes:,} bytes are more than one launch can move; copy the array in parts")
    table.digit = [InnerLoop(extent=n, magic=_reciprocal(n), weight=weight) for n, weight in digits]
    table.walk = list(map(_box_loop, walks))
    return Launch(kernel, schedule.groups, lanes, local_bytes, table.pack(), plan.rule)


def _box_loop(walk: Walk) -> BoxLoop:
    magic, shift = _divider(walk.boxes)
    return BoxLoop(
        count=walk.boxes,
        magic=magic,
        shift=shift,
        channels=walk.channels,
        src=walk.src,
        dst=walk.dst,
        src_back=walk.src_back,
        dst_back=walk.dst_back,
    )


def _channels(plan: Plan, tile: Tile) -> int:
    """How many pairs of constants a box takes."""
    return tile.constants and tile.constants // plan.rule.pair_size  # type: ignore[union-attr]


def _check(plan: Plan, schedule: Schedule, limits: Limits) -> None:
    """A tile's loads need no check in global memory: the kernel clips them to the plan's span."""
    unit, width, each, _, box, walks, tile = schedule
    if tile is None:
        reads = [(n - 1) * src for n, src, _ in box] + [(w.boxes - 1) * w.src - w.src_back for w in walks]
        check_bounds("the schedule's source", span_of(reads, unit).shifted(plan.src_start), plan.src_span())
        inner = [(n - 1) * dst for n, _, dst in box]
    else:
        inner = [(n - 1) * dst for n, dst, _ in tile.columns + tile.rows]
        _check_local(tile, unit, limits)
    if plan.rule and tile:  # The kernel holds a box's first channel to what leaves room for the rest.
        room = _channels(plan, tile) or 1
        check_bounds("a tile's constants", span_of([write % (1 << TAG) for write in inner], 1), (0, room))
        check_bounds("the schedule's constants", (0, room), (0, plan.channels))
        inner = [write >> TAG for write in inner]
    writes = inner + [(w.boxes - 1) * w.dst - w.dst_back for w in walks]
    written = span_of(writes, width // each).shifted(plan.dst_start)
    check_bounds("the schedule's destination", written, plan.dst_span())


def _check_local(tile: Tile, unit: int, limits: Limits) -> None:
    """The kernel moves a tile up by at most 3 bytes, and a chunk down by at most 15."""
    data, (start, stop) = Span(-MARGIN, tile.tables - MARGIN), _local(tile.columns + tile.rows)
    check_bounds("a tile's loads", Span(1 - CHUNK, _local(tile.loads).stop + CHUNK + 3), data)
    check_bounds("a tile's stores", Span(0, stop - start + unit + 3), data)
    check_bounds("a tile", Span(0, tile.local_bytes), Span(0, min(limits.local_bytes, 1 << 16)))


def _local(digits: list[Digit]) -> Span:
    return span_of([(n - 1) * local for n, _, local in digits], 0)


def _reciprocal(divisor: int) -> int:
    """`n * this >> 32` is `n // divisor`, for `n` and `divisor` below 2**16 and `divisor` above 1."""
    return ceil_div(1 << 32, divisor) & 0xFFFFFFFF


def _divider(divisor: int) -> tuple[int, int]:
    """`(m, s)` such that `n * m >> 32 + s` is `n // divisor`, for `n` below 2**31 and `divisor` above 1."""
    shift = (divisor - 1).bit_length() - 1
    return ceil_div(1 << 32 + shift, divisor), shift
