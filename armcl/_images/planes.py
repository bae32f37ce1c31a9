"""Check a frame's arrays against its pixel format, and say where each plane's samples lie in them."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple, NoReturn

from armcl._images.formats import FORMATS, Model, PixelFormat
from armcl._plan.extents import Shape, ceil_div, differ, surely
from armcl._plan.layout import RawLayout, reach
from armcl._plan.op import NARROW, SCALARS
from armcl._plan.records import Record

PLANAR_ADVICE = "; that is planar, so pass armcl.Frame('CHW', x)"
PALETTE = 256, 4
LONGEST_SIDE = 2**31 - 1  # Taps count samples in 32 bits.
_WIDEST_COLUMN = 8  # Bytes. No reader takes columns that lie further apart with vector loads.


class Signal(NamedTuple):
    """How a frame's samples are meant, apart from where they lie."""

    matrix: str = "BT601"
    full_range: bool = False
    interlaced: bool = False


class Plane(Record):
    """Sample `k` of column `x` in row `y` of frame `n` lies so many bytes from its array's first element:

        offset + n * frame_stride + (y >> 1) * pair_stride + (y & 1) * row_stride
               + x * column_stride + k * sample_stride

    Rows go in pairs since OpenCV's one array holds two rows of I420's chroma in each of its own.
    """

    array: int  # Which of the frame's.
    offset: int
    frame_stride: int
    pair_stride: int
    row_stride: int
    column_stride: int
    sample_stride: int
    low: int  # The reach of that array.
    high: int
    block_rows: int  # If its rows go on in the next arrays, how many each has; otherwise 0.


_new_tuple = tuple.__new__  # It takes a third of the time of a named tuple's constructor.
_pack_plane = Plane.packer(
    *("array", "offset", "frame_stride", "pair_stride", "row_stride", "column_stride", "sample_stride"),
    *("low", "high", "block_rows"),
)


class Steps(NamedTuple):
    """The strides of a plane that decide how it is read. Each is 0 unless it is a small one."""

    column: int
    sample: int
    row: int  # Only if `column` is 0, as in a turned view.


class FrameKind(NamedTuple):
    """What frames must have in common to be read by the same code. Their sizes and pitches may differ."""

    format: str  # A key of `FORMATS`.
    signal: Signal
    dtype: str  # Empty if it is read as 8-bit levels of gray, or of red, green and blue.
    swapped: bool  # Whether 16-bit samples are big-endian.
    channels: int  # Those of HWC or CHW, or else 0.
    steps: tuple[Steps, ...]  # For each plane.


class Header(NamedTuple):
    """All of a frame, or of a `batch` of so many, but the addresses of its arrays."""

    kind: FrameKind
    batch: int | None
    height: int
    width: int
    planes: bytes  # A `Plane` for each. It is empty if the extents may be symbols.


def extents_of(format: PixelFormat, shape: Shape, array_count: int) -> tuple[int | None, int, int]:
    """The frames in a batch or None, the height and the width, from the shape of the first array."""
    if format.model is Model.BANDS:
        if len(shape) not in (3, 4):
            letters = ", ".join(format.name)
            raise ValueError(
                f"{format.name} has shape ({letters}), or (N, {letters}) in a batch, not {shape}"
            )
        rows, width = shape[-2:] if format.name == "CHW" else shape[-3:-1]
        return shape[0] if len(shape) == 4 else None, rows, width
    samples = format.planes[0].samples
    has_samples = samples > 1 or (format.model is Model.GRAY and len(shape) > 2 and shape[-1] == 1)
    rank = 3 if has_samples else 2
    if len(shape) not in (rank, rank + 1) or (has_samples and shape[-1] != samples):
        _refuse_shape(format.name, tuple(shape), samples)
    batch = shape[0] if len(shape) > rank else None
    rows, width = shape[-rank], shape[1 - rank]
    if array_count < len(format.planes) and format.is_420:  # Chroma lies below luma.
        return batch, rows // 3 * 2, width
    return batch, rows, width


def traced_header(name: str, shapes: Sequence[Shape], dtype: str, signal: Signal) -> Header:
    """Every check that shapes allow, in arithmetic that also takes symbols."""
    format = FORMATS[name]
    _check_dtype(format, dtype, shapes[0])
    if format.model is Model.PALETTE:
        shapes = _without_palette(shapes)
    is_stacked = format.is_420 and len(shapes) == 1 < len(format.planes)
    if len(shapes) != len(format.planes) and not is_stacked:
        letters = tuple([plane.letters for plane in format.planes])
        either = ", or OpenCV's one (H * 3 / 2, W) array" if format.is_420 else ""
        raise ValueError(f"{format.name} has {len(letters)} planes, {letters}{either}; not {len(shapes)}")
    first = shapes[0]
    batch, height, width = extents_of(format, first, len(shapes))
    if surely(prod(first) == 0):
        raise ValueError(f"the frame is empty: its first plane has shape {first}")
    if surely(height > LONGEST_SIDE) or surely(width > LONGEST_SIDE):
        raise ValueError(f"the frame has {height} x {width} pixels, but a side must be below 2**31; slice it")
    if is_stacked and (surely(first[-2] % 3 != 0) or surely(width % 2 != 0)):
        raise ValueError(
            f"{format.name} in one array has shape (H * 3 / 2, W) with H and W even, not {first}; "
            "for an odd size, pass each plane by itself"
        )
    if format.log2_chroma_w and len(format.planes) == 1 and surely(width % 2 != 0):
        raise ValueError(
            f"{format.name} holds pixels in pairs, so its width must be even; the plane has shape {first}"
        )
    for plane, shape in zip(format.planes[1:], shapes[1:], strict=False):
        rows, columns = chroma_size(format, height, width) if plane.is_chroma else (height, width)
        outer = (rows,) if batch is None else (batch, rows)
        wanted = (*outer, columns, plane.samples) if plane.samples > 1 else (*outer, columns)
        if differ(shape, wanted) and differ(shape, (*outer, columns * plane.samples)):
            raise ValueError(
                f"{format.name}'s {plane.letters} plane has shape {shape}, but beside a first plane of shape "
                f"{first} it must have {wanted}"
            )
    has_levels, channels = dtype == "uint8" or not format.takes_any_type, 0
    if format.model is Model.BANDS:
        channels = int(first[-3] if name == "chw" else first[-1])
        name = {1: "gray", 3: "rgb"}.get(channels, "hwc")
        has_levels = has_levels and name != "hwc"
    kind = FrameKind(name, signal, "" if has_levels else dtype, dtype.startswith(">"), channels, ())
    return Header(kind, batch, height, width, b"")


def _without_palette(shapes: Sequence[Shape]) -> Sequence[Shape]:
    if len(shapes) != 2 or differ(shapes[1], PALETTE):
        raise ValueError(
            f"pal8 has two planes: the indices, and a palette of shape {PALETTE} in the order B, G, R, A; "
            f"not planes of shapes {list(shapes)}"
        )
    return shapes[:1]


@lru_cache(maxsize=256)  # A video's frames, and the crops of one frame, all have one header.
def header_of(name: str, layouts: tuple[RawLayout, ...], dtype: str, signal: Signal) -> Header:
    kind, batch, height, width, _ = traced_header(name, [layout[0] for layout in layouts], dtype, signal)
    planes, steps = b"", []
    if name == "chw":
        ((_, (*outer, channel, row, column), _),) = layouts
    for number, form in enumerate(FORMATS[kind.format].planes):
        array = number if number < len(layouts) else 0
        strides = (*outer, row, column, channel) if name == "chw" else layouts[array][1]
        frame, row, column, *within = (0, *strides) if batch is None else strides
        offset, pair, odd, sample = 0, 2 * row, row, within[0] if within else 0
        if form.samples > 1 and not within:  # A pair of chroma samples lies in two columns of the array.
            column, sample = form.samples * column, column
        if array != number:
            offset = height * row
            if form.samples == 1:  # Each row of the array holds two, and V may begin with the second.
                whole_rows, begins_halfway = divmod((number - 1) * (height // 2), 2)
                half_row = width // 2 * column
                offset += whole_rows * row + begins_halfway * half_row
                pair, odd = row, row - half_row if begins_halfway else half_row
        planes += _pack_plane(array, offset, frame, pair, odd, column, sample, *reach(layouts[array]), 0)
        if not kind.dtype:
            is_turned = abs(column) > _WIDEST_COLUMN and pair == 2 * odd
            small = _small(column), sample if -1 <= sample <= 1 else 0, _small(odd) if is_turned else 0
            steps.append(_new_tuple(Steps, small))
    if name == "pal8":
        _, (entry, byte), _ = layouts[1]
        planes += _pack_plane(1, 0, 0, 2 * entry, entry, byte, 0, *reach(layouts[1]), 0)
    return Header(_new_tuple(FrameKind, (*kind[:-1], tuple(steps))), batch, height, width, planes)


def header_of_blocks(name: str, layouts: Sequence[RawLayout], dtype: str, signal: Signal) -> Header:
    """For one plane whose rows go on from array to array. All are alike, but the last may have fewer."""
    header, (last_shape, last_strides, _) = header_of(name, (layouts[0],), dtype, signal), layouts[-1]
    shape, strides, _ = layouts[0]
    if {*layouts[:-1]} != {layouts[0]} or (last_shape[1:], last_strides) != (shape[1:], strides):
        raise ValueError(f"the blocks of an image must be alike, but their layouts are {layouts}")
    plane, height = Plane.unpack(header.planes), (len(layouts) - 1) * shape[0] + min(last_shape[0], shape[0])
    plane.block_rows = shape[0]
    return header._replace(height=height, planes=plane.pack())


def _small(stride: int) -> int:
    return stride if abs(stride) <= _WIDEST_COLUMN else 0


def chroma_size(format: PixelFormat, height: int, width: int) -> tuple[int, int]:
    return ceil_div(height, 1 << format.log2_chroma_h), ceil_div(width, 1 << format.log2_chroma_w)


def _check_dtype(format: PixelFormat, dtype: str, shape: Shape) -> None:
    allowed = ("uint8",) if format.sample_bytes == 1 else ("uint16", "int16", ">u2")
    if dtype in allowed:
        return
    if not format.takes_any_type:
        raise TypeError(
            f"{format.name} has planes of {allowed[0]}, not {dtype} of shape {shape}; "
            "pass the decoder's own planes, each with one dtype"
        )
    if dtype not in SCALARS or dtype in NARROW:
        raise TypeError(
            f"a frame holds real numbers of a byte or more, or bool; not {dtype} of shape {shape}"
        )


def _refuse_shape(name: str, shape: Shape, samples: int) -> NoReturn:
    form = f"H, W, {samples}" if samples > 1 else "H, W"
    is_planar = len(shape) in (3, 4) and samples > 1 and shape[-3] == samples
    advice = PLANAR_ADVICE if is_planar else ""
    raise ValueError(
        f"{name}'s first plane has shape ({form}), or (N, {form}) in a batch, not {shape}{advice}"
    )
