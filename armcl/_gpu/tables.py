"""The records that the copying kernels of kernels.cl read."""

from collections.abc import Sequence
from typing import Annotated

from armcl._plan.records import Record, UInt32

WALKS = 28  # Each has at least 2 boxes, so these cover a terabyte.
DIGITS = 32  # A box has at most 2**15 units, and each of its loops is listed twice.
CARRIED = 256  # Bytes of `a`, and of `b`, that travel with a launch. OpenCL promises 1 KB of arguments.


class BoxLoop(Record):
    """One loop over boxes. Its last step is shorter by the two `back`s."""

    count: UInt32
    magic: UInt32  # `n * magic >> 32 + shift` is `n // count`.
    shift: UInt32
    channels: UInt32
    src: int
    dst: int
    src_back: int
    dst_back: int


class InnerLoop(Record):
    """One loop inside a box. In a tile, a weight is a global stride times 65536 plus a local stride."""

    extent: UInt32
    magic: UInt32  # `n * magic >> 32` is `n // extent`.
    weight: int


class CopyTable(Record):
    src_start: int  # Of the first box.
    dst_start: int
    src_low: int  # The first and the last place at which a whole chunk may be read.
    src_high: int
    walks: UInt32
    loads: UInt32
    load_digits: UInt32
    column_digits: UInt32 = 0
    row_digits: UInt32 = 0
    columns: UInt32 = 0
    rows: UInt32 = 0
    column_start: UInt32 = 0
    row_start: UInt32 = 0
    across: UInt32 = 0  # Lanes form `down` rows of `across` when they store.
    across_magic: UInt32 = 0
    down: UInt32 = 0
    tables: UInt32 = 0  # Where the tables begin in local memory.
    channels: UInt32 = 0  # How many pairs of constants a box takes.
    last_channel: UInt32 = 0  # The last box's first.
    digit: Annotated[Sequence[InnerLoop], DIGITS] = ()  # Those of the loads, of the columns, and of the rows.
    walk: Annotated[Sequence[BoxLoop], WALKS] = ()


class CarriedConstants(Record):
    """For `a` and for `b`: where it begins, and the bytes from one channel's value to the next."""

    start: Annotated[Sequence[int], 2]
    step: Annotated[Sequence[int], 2]
    carried: Annotated[Sequence[UInt32], 2]  # Whether it lies among `values`, rather than in its own memory.
    values: Annotated[Sequence[UInt32], 2 * CARRIED // 4]
