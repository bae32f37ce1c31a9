"""The plan of `preprocess`, and the tables that each call brings to it.

A `ResizePlan` knows the kinds of frame and the result. Sizes, crops and places are data: Python lists them in
a `FrameTable`, and `_cpu/images/geometry.py` guards that and makes the `Pictures` that every back end reads.
"""

from array import array
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._images.colours import Matrix, matrix_of
from armcl._images.formats import FORMATS, Model
from armcl._images.planes import FrameKind
from armcl._plan.op import Rule
from armcl._plan.records import Int32, Record

PADDED_PIXELS = 16  # In a table of taps, the last pixel is repeated until they number a multiple of this.


# How kernels use a picture's taps: not at all; one sample each; OpenCV's two; or any number with weights.
COPY, NEAREST, LINEAR, WEIGHTED = FILTERS = range(4)


class Method(IntEnum):
    """The interpolation that was asked for."""

    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2
    ANTIALIASED_BILINEAR = 3
    ANTIALIASED_BICUBIC = 4

    @property
    def filter(self) -> int:
        """That of a picture which is resized."""
        return _FILTERS.get(self, WEIGHTED)

    @property
    def radius(self) -> int:
        """That of a kernel which widens as the axis shrinks, or 0."""
        return _RADII.get(self, 0)


_FILTERS = {Method.NEAREST: NEAREST, Method.BILINEAR: LINEAR}
_RADII = {Method.ANTIALIASED_BILINEAR: 1, Method.ANTIALIASED_BICUBIC: 2}


class ResultStrides(Record):
    frame: int
    channel: int
    row: int
    column: int


class ResizePlan(NamedTuple):
    kinds: tuple[FrameKind, ...]
    frame_count: int
    has_one_array: bool  # Whether all frames lie in one.
    method: Method
    height: int  # Of the result.
    width: int
    order: tuple[int, ...]  # For each channel of the result: 0 for red or gray, 1 for green, 2 for blue.
    fill: tuple[int, ...]  # A level for each.
    strides: ResultStrides
    rule: Rule
    formats: bytes  # A `FormatEntry` for each kind.


class Decoding(Record):
    """From samples to 8-bit levels."""

    model: Int32
    depth: Int32
    shift: Int32
    swapped: Int32
    log2_chroma_w: Int32
    log2_chroma_h: Int32
    interlaced: Int32  # Whether each field has chroma rows of its own.
    sample_bytes: Int32
    matrix: Matrix


class ComponentEntry(Record):
    """A `Component`, in the columns and samples of its `Plane`."""

    plane: int
    column: int
    sample: int
    column_step: int


class FormatEntry(Record):
    components: Annotated[Sequence[ComponentEntry], 3]  # Gray stands three times.
    decoding: Decoding


def format_entry(kind: FrameKind) -> FormatEntry:
    format, signal = FORMATS[kind.format], kind.signal
    components = []
    for component in (format.components * 3)[:3]:
        samples = format.planes[component.plane].samples
        column, sample = divmod(component.offset // format.sample_bytes, samples)
        step = component.step // format.sample_bytes // samples
        components.append(
            ComponentEntry(plane=component.plane, column=column, sample=sample, column_step=step)
        )
    first = format.components[0]
    decoding = Decoding(
        model=format.model,
        depth=first.depth,
        shift=first.shift,
        swapped=kind.swapped,
        log2_chroma_w=format.log2_chroma_w,
        log2_chroma_h=format.log2_chroma_h,
        interlaced=signal.interlaced and format.log2_chroma_h == 1,
        sample_bytes=format.sample_bytes,
        matrix=matrix_of(signal.matrix, signal.full_range, first.depth)
        if format.model is Model.YUV
        else Matrix(),
    )
    return FormatEntry(components=components, decoding=decoding)


class Crop(Record):
    """One item of `preprocess`'s first argument, and the part of it that is read."""

    kind: int
    planes: int  # The number of its first `Plane`.
    slot: int  # The number of its first array, among all those of the call.
    batch: int  # The frames in its arrays.
    frame_height: int
    frame_width: int
    top: int
    left: int
    height: int
    width: int


class Place(Record):
    """The size to which a crop is resized, and its corner in the result, which may be negative."""

    height: int
    width: int
    top: int
    left: int


class FrameTable(NamedTuple):
    """A call's geometry, as packed records."""

    planes: bytes
    crops: bytes
    places: bytes  # One for all frames, or one for each. With none, `fitted` gives them.
    fit: int  # The number of one of `FITS`.
    short_side: int  # Or 0.


class Samples(Record):
    """Where one component lies, as in `Plane`."""

    array: int
    offset: int
    frame_stride: int
    pair_stride: int
    row_stride: int
    step: int
    begin: int  # The reach of that array.
    end: int


class Taps(Record):
    """Along one axis, pixel `i` is the sum over `k` of `weights[i, k]` times sample `origin + first[i] + k`.

    Only `needed` samples from `origin` on are read. A tap beyond them counts as the nearest one; across a row
    its weight is 0.
    """

    first: int  # The offset in the table of an int32 for each pixel.
    weights: int  # The same of `filter_size` int16 for each.
    origin: Int32
    needed: Int32
    filter_size: Int32  # 0 if there are no weights.
    shift: Int32  # Their bits of fraction.


class Picture(Record):
    """A crop as kernels read it: the part of the result that a frame covers, and where that comes from."""

    components: Annotated[Sequence[Samples], 3]
    down: Taps
    across: Taps
    decoding: Decoding
    kind: Int32
    filter: Int32
    top: Int32
    left: Int32
    height: Int32  # Both are 0 if none of it shows.
    width: Int32
    chroma_rows: Int32
    is_sparse: Int32  # Whether its taps skip so many columns that it pays to gather the rest first.


class FrameEntry(Record):
    """One frame of the result. These begin the table."""

    picture: int  # Its offset in the table.
    number: int  # In its batch.
    slot: int


class Summary(Record):
    """What a back end must know of all pictures together."""

    table_bytes: int = 0
    pictures: int = 0  # The offset of the first.
    picture_count: int = 0
    filters: int = 0  # A bit for each that is used.
    has_sparse: int = 0  # Whether any `is_sparse`.
    rows_read: int = 0
    pixels_read: int = 0
    most_columns: int = 0  # That a picture needs.
    most_taps_down: int = 0
    most_taps_across: int = 0


class Pictures(NamedTuple):
    """Guarded: every sample that the table names lies within its array."""

    table: "array[int]"
    summary: Summary

    @property
    def nbytes(self) -> int:
        return self.summary.table_bytes

    def entries(self) -> NDArray[np.void]:
        return np.frombuffer(self.table, FrameEntry.dtype, self.summary.pictures // FrameEntry.nbytes)

    def each(self) -> NDArray[np.void]:
        return np.frombuffer(self.table, Picture.dtype, self.summary.picture_count, self.summary.pictures)
