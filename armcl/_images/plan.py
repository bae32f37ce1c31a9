"""The plan of `preprocess` and `warp`, and the tables that each call brings to it.

A `ResizePlan` knows the kinds of frame and the result. Sizes, boxes, matrices and places are data: Python
lists them in a `FrameTable`, and `_cpu/images/geometry.py` guards that and makes the `Pictures` that every
back end reads.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, NamedTuple

from armcl._images.colours import Matrix, matrix_of, matrix_of_gray
from armcl._images.formats import FORMATS, Model
from armcl._images.planes import FrameKind
from armcl._plan.op import Rule, Scalar
from armcl._plan.records import Int32, Record

# How kernels use a picture's taps: not at all; one sample each; OpenCV's two; or any number with weights.
COPY, NEAREST, LINEAR, WEIGHTED = FILTERS = range(4)


class Method(IntEnum):
    """The interpolation that was asked for."""

    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2
    ANTIALIASED_BILINEAR = 3
    ANTIALIASED_BICUBIC = 4
    LANCZOS = 5
    AREA = 6

    @property
    def radius(self) -> int:
        """That of a kernel which widens as the axis shrinks, or 0."""
        return _RADII.get(self, 0)


_RADII = {Method.ANTIALIASED_BILINEAR: 1, Method.ANTIALIASED_BICUBIC: 2, Method.LANCZOS: 3, Method.AREA: 1}
RESAMPLED = "uint8", "uint16", "int16", "float16", "bfloat16", "float32"  # The types that every method takes.


class ResultStrides(Record):
    frame: int
    channel: int
    row: int
    column: int


def mixes_to_gray(kinds: Sequence[FrameKind], order: Sequence[int]) -> bool:
    """Whether any frame's red, green and blue become the result's one channel."""
    return len(order) == 1 and any(FORMATS[kind.format].model is Model.RGB for kind in kinds)


class ResizePlan(NamedTuple):
    kinds: tuple[FrameKind, ...]
    source_count: int  # Of frames.
    frame_count: int  # In the result.
    has_one_array: bool  # Whether all frames lie in one.
    warps: bool
    method: Method
    height: int  # Of the result.
    width: int
    order: tuple[int, ...]  # For each channel of the result: 0 for red or gray, 1 for green, and so on.
    fill: tuple[int, ...]  # The bits of one element for each: of the rule's source, or else of its result.
    is_fill_converted: bool
    background: tuple[int, ...]  # Red, green and blue to lay under alpha; or none.
    strides: ResultStrides
    sample: Scalar | None  # The type of the frames, unless they are read as 8-bit levels.
    rule: Rule  # From the type in which pictures are resampled.
    formats: bytes  # A `FormatEntry` for each kind.

    @property
    def has_float_weights(self) -> bool:
        return self.method is not Method.NEAREST and self.rule.src.name != "uint8"

    @property
    def mixes(self) -> bool:
        return mixes_to_gray(self.kinds, self.order)

    @property
    def filter(self) -> int:
        """That of a picture which is resized."""
        if self.method is Method.NEAREST:
            return NEAREST
        return LINEAR if self.method is Method.BILINEAR and not self.has_float_weights else WEIGHTED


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
    has_alpha: Int32  # That is to be laid over the background.
    background: Int32  # Red in its lowest byte, and then green and blue.
    matrix: Matrix


class ComponentEntry(Record):
    """A `Component`, in the columns and samples of its `Plane`."""

    plane: int
    column: int
    sample: int
    column_step: int


ALPHA = 3  # The last of the components. A palette takes its place.


class FormatEntry(Record):
    # Gray stands three times. Bands are the first, the second and the last.
    components: Annotated[Sequence[ComponentEntry], ALPHA + 1]
    decoding: Decoding


def format_entry(
    kind: FrameKind, sample: Scalar | None = None, background: Sequence[int] = ()
) -> FormatEntry:
    format, signal = FORMATS[kind.format], kind.signal
    first, components = format.components[0], []
    for component in [*(format.components * 3)[:3], format.alpha or first]:
        samples = format.planes[component.plane].samples
        column, within = divmod(component.offset // format.sample_bytes, samples)
        step = component.step // format.sample_bytes // samples
        components.append(
            ComponentEntry(plane=component.plane, column=column, sample=within, column_step=step)
        )
    matrix = Matrix()
    if format.model is Model.BANDS:
        components[1].sample, components[2].sample = 1, kind.channels - 1
    elif format.model is Model.PALETTE:
        components[ALPHA].plane = 1
    elif format.model is Model.YUV:
        matrix = matrix_of(signal.matrix, signal.full_range, first.depth)
    elif first.depth > 8:
        matrix = matrix_of_gray(first.depth)
    decoding = Decoding(
        model=format.model,
        depth=first.depth,
        shift=first.shift,
        swapped=kind.swapped,
        log2_chroma_w=format.log2_chroma_w,
        log2_chroma_h=format.log2_chroma_h,
        interlaced=signal.interlaced and format.log2_chroma_h == 1,
        sample_bytes=sample.size if sample else format.sample_bytes,
        has_alpha=bool(background) and format.has_alpha,
        background=int.from_bytes(bytes(background), "little"),
        matrix=matrix,
    )
    return FormatEntry(components=components, decoding=decoding)


# The bits of a turn, from a picture as it is stored to the result: its columns, or its rows, come in the
# reverse order; and then it is transposed.
MIRRORED, UPSIDE_DOWN, TRANSPOSED = 1, 2, 4
TURNS = {1: 0, 2: 1, 3: 3, 4: 2, 5: 4, 6: 6, 7: 7, 8: 5}  # By EXIF's orientation.


class Crop(Record):
    """One item of the function's first argument, and the part of it that is read."""

    kind: int
    planes: int  # The number of its first `Plane`.
    slot: int  # The number of its first array, among all those of the call.
    batch: int  # The frames in its arrays.
    frame_height: int  # As it is stored.
    frame_width: int
    turn: int
    top: int  # In the upright frame.
    left: int
    height: int
    width: int


class Place(Record):
    """The size to which a crop is resized, and its corner in the result, which may be negative."""

    height: int
    width: int
    top: int
    left: int


class Data(NamedTuple):
    """A row of numbers for each frame of the result, or one row for all. Nothing is known of their values."""

    values: object = b""  # The bytes of float64, or an operand on the frames' device.
    rows: int = 0
    columns: int = 0

    @property
    def is_on_device(self) -> bool:
        return type(self.values) is not bytes


NO_DATA = Data()


class FrameTable(NamedTuple):
    """A call's geometry, as packed records."""

    planes: bytes
    crops: bytes
    places: bytes = b""  # One for all frames, or one for each. With none, `fitted` gives them.
    fit: int = 0  # The number of one of `FITS`.
    short_side: int = 0  # Or 0.
    regions: Data = NO_DATA  # Boxes of 4 or 5 numbers, or matrices of 6 or 9.
    flips: Data = NO_DATA

    @property
    def is_on_device(self) -> bool:
        return type(self.regions.values) is not bytes or type(self.flips.values) is not bytes
