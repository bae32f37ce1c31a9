"""The one table in which every kernel of `preprocess` and `warp` finds what it is to read.

It has a `FrameEntry` for each frame of the result, then each `Picture`, and then taps or a `Warp` for each
frame.
"""

from array import array
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._images.plan import ALPHA, Decoding, FrameTable
from armcl._plan.records import Int32, Record

PADDED_PIXELS = 16  # In a table of taps, the last pixel is repeated until they number a multiple of this.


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
    its weight is 0. A float that has no weight adds nothing, even if it is NaN.
    """

    first: int  # The offset in the table of an int32 for each pixel.
    weights: int  # The same of `filter_size` for each, which are int16 or float32.
    origin: Int32
    needed: Int32
    filter_size: Int32  # 0 if there are no weights.
    shift: Int32  # Their bits of fraction.


class Picture(Record):
    """A crop as kernels read it: the part of the result that a frame covers, and where that comes from.

    It is resampled as it is stored, and then turned.
    """

    components: Annotated[Sequence[Samples], ALPHA + 1]
    down: Taps
    across: Taps
    decoding: Decoding
    kind: Int32
    filter: Int32
    turn: Int32
    top: Int32  # In the result.
    left: Int32
    height: Int32  # Both are 0 if none of it shows.
    width: Int32
    block_rows: Int32  # As in `Plane`.
    frame_height: Int32
    is_sparse: Int32  # Whether its taps skip so many columns that it pays to gather the rest first.


WARP_POINT = 14  # Bits of fraction in the weights with which a warp blends 8-bit levels.
FARTHEST = 2.0**30  # A position so far from its origin is outside.
SINGULAR = 2.0**-48  # A determinant that is this part of its terms is only their rounding.


class Warp(Record):
    """From a pixel of the result, counted from its middle, to the stored picture, counted from an origin.

    Both are so counted that float32 keeps its precision in a large frame. The picture is a whole crop.
    """

    matrix: Annotated[Sequence[Int32], 9]  # The bits of float32, row by row. NaN gives only fill.
    origin_x: Int32  # From the crop's corner.
    origin_y: Int32
    is_affine: Int32


class FrameEntry(Record):
    """One frame of the result."""

    picture: int  # Its offset in the table.
    number: int  # In its batch.
    slot: int


class Summary(Record):
    """What a back end must know of all pictures together."""

    table_bytes: int = 0
    pictures: int = 0  # The offset of the first.
    picture_count: int = 0
    warps: int = 0  # The offset of the first.
    last_slot: int = 0  # The greatest of any entry.
    filters: int = 0  # A bit for each that is used.
    turns: int = 0  # The bits of all.
    has_sparse: int = 0  # Whether any `is_sparse`.
    has_pixels: int = 0  # Whether in any, the channels lie closer together than the columns.
    rows_read: int = 0
    pixels_read: int = 0
    most_columns: int = 0  # That a picture needs.
    most_rows: int = 0
    most_taps_down: int = 0
    most_taps_across: int = 0


class Pictures(NamedTuple):
    """Guarded: every sample that the table names lies within its array."""

    table: "array[int]"
    summary: Summary
    # The call's geometry, if a device is to read some of it. Then the table leaves out the flips.
    unread: FrameTable | None = None
    # Whether the entries are those of the source's frames, each whole. From them the device makes the
    # result's.
    is_whole: bool = False

    @property
    def nbytes(self) -> int:
        return self.summary.table_bytes

    def entries(self) -> NDArray[np.void]:
        return np.frombuffer(self.table, FrameEntry.dtype, self.summary.pictures // FrameEntry.nbytes)

    def each(self) -> NDArray[np.void]:
        return np.frombuffer(self.table, Picture.dtype, self.summary.picture_count, self.summary.pictures)
