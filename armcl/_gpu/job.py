"""A schedule as the kernels read it, shown to stay within its arrays and its local memory."""

import struct
from pathlib import Path
from typing import NamedTuple

from armcl._gpu.schedule import Limits, Schedule, make_schedule
from armcl._gpu.tiles import BATCH, CHUNK, MARGIN, NARROW, SPREAD, Digit, Tile, lanes_across, volume
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Span, span_of
from armcl._plan.plan import Plan

_WALKS = 28  # Each has at least 2 boxes, so these cover a terabyte.
_DIGITS = 32  # A box has at most 2**15 units, and each of its loops is listed twice.
_SIZES = (1, 2, 4, 8, 16)

DEFINES = {
    "WALKS": _WALKS,
    "DIGITS": _DIGITS,
    "BATCH": BATCH,
    "MARGIN": MARGIN,
    "NARROW": NARROW,
    "SPREAD": SPREAD,
}
KERNELS = ["direct", *[f"tile_{unit}_{width}" for unit in _SIZES for width in _SIZES if unit <= width]]

# The structures of kernels.cl.
_HEAD, _DIGIT, _WALK = struct.Struct("=4q13I12x"), struct.Struct("=2Iq"), struct.Struct("=3I4x4q")


class Job(NamedTuple):
    """One launch. It suits any addresses with the phases that it was made for."""

    kernel: str
    groups: int
    lanes: int
    local_bytes: int
    table: bytes


def source() -> str:
    return Path(__file__).with_name("kernels.cl").read_text()


def make_job(plan: Plan, limits: Limits, src_phase: int, dst_phase: int) -> Job:
    return encode(plan, make_schedule(plan, limits, src_phase, dst_phase), limits)


def encode(plan: Plan, schedule: Schedule, limits: Limits) -> Job:
    unit, width, lanes, box, walks, tile = schedule
    _check(plan, schedule, limits)
    if tile is None:
        kernel, lowest, local_bytes = "direct", 0, 0
        digits = [(n, src) for n, src, _ in box] + [(n, dst) for n, _, dst in box]
        counts = [volume([Digit(*loop) for loop in box]), len(box), *[0] * 10]
    else:
        kernel, lowest, local_bytes = f"tile_{unit}_{width}", tile.lowest, tile.local_bytes
        digits = [(n, (stride << 16) + local) for n, stride, local in tile.loads + tile.columns + tile.rows]
        across = lanes_across(volume(tile.columns) * unit // width, width, lanes)
        counts = [
            *(volume(tile.loads), len(tile.loads), len(tile.columns), len(tile.rows)),
            *(volume(tile.columns), volume(tile.rows), -_local(tile.columns).start, -_local(tile.rows).start),
            *(across, _reciprocal(across), lanes // across, tile.tables),
        ]
    if len(walks) > _WALKS or len(digits) > _DIGITS or schedule.groups >= 1 << 31:
        raise ValueError(f"{plan.nbytes:,} bytes are more than one launch can move; copy the array in parts")
    low, high = plan.src_span()
    head = _HEAD.pack(plan.src_start + lowest, plan.dst_start, low, high - CHUNK, len(walks), *counts)
    inner = b"".join([_DIGIT.pack(n, _reciprocal(n), weight) for n, weight in digits])
    outer = b"".join([_WALK.pack(walk.boxes, *_divider(walk.boxes), *walk[1:]) for walk in walks])
    table = head + inner.ljust(_DIGITS * _DIGIT.size, b"\0") + outer.ljust(_WALKS * _WALK.size, b"\0")
    return Job(kernel, schedule.groups, lanes, local_bytes, table)


def _check(plan: Plan, schedule: Schedule, limits: Limits) -> None:
    """A tile's loads need no check in global memory: the kernel clips them to the plan's span."""
    unit, _, _, box, walks, tile = schedule
    if tile is None:
        reads = [(n - 1) * src for n, src, _ in box] + [(w.boxes - 1) * w.src - w.src_back for w in walks]
        check_bounds("the schedule's source", span_of(reads, unit).shifted(plan.src_start), plan.src_span())
        writes = [(n - 1) * dst for n, _, dst in box]
    else:
        writes = [(n - 1) * dst for n, dst, _ in tile.columns + tile.rows]
        _check_local(tile, unit, limits)
    writes += [(w.boxes - 1) * w.dst - w.dst_back for w in walks]
    check_bounds("the schedule's destination", span_of(writes, unit).shifted(plan.dst_start), plan.dst_span())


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
    return -(-(1 << 32) // divisor) & 0xFFFFFFFF


def _divider(divisor: int) -> tuple[int, int]:
    """`(m, s)` such that `n * m >> 32 + s` is `n // divisor`, for `n` below 2**31 and `divisor` above 1."""
    shift = (divisor - 1).bit_length() - 1
    return -(-(1 << 32 + shift) // divisor), shift
