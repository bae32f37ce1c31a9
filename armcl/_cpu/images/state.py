"""The records through which the routines of this folder meet."""

from collections.abc import MutableSequence, Sequence
from typing import Annotated

from armcl._images.plan import FILTERS, Decoding
from armcl._plan.records import Record

SLACK = 256  # Vectors read and write at most this many bytes beyond a row, and beyond its taps.
MOST_ROWS_AT_ONCE = 4


class Reader(Record):
    """How the rows of one kind of frame become pixels."""

    to_pixels: int  # The address of `to_pixels(state, first, second, third, to)`, or 0 if rows are pixels.
    to_gray: int  # That of `to_gray(state, pixels)`, or 0.
    gray_weights: int  # Four of 16 bits: for bytes 0 and 2 of a pixel, and then for 1 and 3.
    first_component: int  # With packed RGB, only the one that lies lowest is read, and brings the others.
    component_count: int
    bytes_at_sample: int  # That are wanted at each one.
    gathers: Annotated[Sequence[int], 3]  # For each component, whether it must first be made dense.
    fill: int  # As a pixel.
    channel_shifts: int  # Byte `c` is the first bit of the result's channel `c` in a pixel.
    filters: Annotated[Sequence[int], len(FILTERS)]  # The addresses of those that are used.


class Scratch(Record):
    """Where things lie in a thread's `work`, which begins with a row of the result's pixels."""

    border: int  # A row that is all fill.
    planes: int  # Three rows of the result, for one that cannot take vector stores.
    buffers: int  # Four for each row that is read at once: three components, and then pixels.
    buffer_pitch: int
    ring: int  # Rows that have been filtered across.
    ring_pitch: int
    lists: int  # Of rows or of permutes.


class ComponentRows(Record):
    """The part of each row of one component that is read."""

    start: int  # Its address in row 0.
    end: int  # That of its array.
    pair_stride: int
    row_stride: int
    step: int
    samples: int
    used: int  # The bytes that hold those.
    gather: int


class AxisTaps(Record):
    """`Taps`, with addresses."""

    first: int
    weights: int
    origin: int
    needed: int
    filter_size: int
    shift: int


class State(Record):
    """A thread's own, for the frame that it is working on."""

    components: Annotated[Sequence[ComponentRows], 3]
    decoding: Decoding
    reader: Reader
    down: AxisTaps
    across: AxisTaps
    width: int  # Of the picture, in the result.
    chroma_rows: int
    unpacked: int  # The pixels of a row that are unpacked.
    skipped: int  # Those of them before the first that is needed, since chroma comes in pairs.
    slack: int
    read_row: int  # The address of that routine.
    buffers: int  # As in `Scratch`, but addresses.
    buffer_pitch: int
    ring: int
    ring_pitch: int
    lists: int
    rows: Annotated[MutableSequence[int], MOST_ROWS_AT_ONCE]  # The pixels of those that were read last.
    held: Annotated[
        MutableSequence[int], 2
    ]  # The even and the odd row in the ring of the linear filter, or -1.
    filtered: int  # The rows that the weighted filter has put in the ring.
    permutes: int  # Whether one permute reaches all taps of each eight pixels, or -1 until that is known.
