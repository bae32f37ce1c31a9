"""Check a frame's arrays against its pixel format, and say where each plane's samples lie in them."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple, NoReturn

from armcl._images.formats import FORMATS, Model, PixelFormat
from armcl._plan.extents import Shape, ceil_div, differ, surely
from armcl._plan.layout import RawLayout, reach
from armcl._plan.records import Record

PLANAR_ADVICE = "; that is planar, so pass a view with its channels last, such as numpy.moveaxis(x, -3, -1)"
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


class Steps(NamedTuple):
    """The strides of a plane that decide how it is read. Each is 0 unless it is a small one."""

    column: int
    sample: int
    row: int  # Only if `column` is 0, as in a turned view.


class FrameKind(NamedTuple):
    """What frames must have in common to be read by the same code. Their sizes and pitches may differ."""

    format: str  # A key of `FORMATS`.
    signal: Signal
    swapped: bool  # Whether 16-bit samples are big-endian.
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
    samples = format.planes[0].samples
    has_samples = samples > 1 or (format.model is Model.GRAY and len(shape) > 2 and shape[-1] == 1)
    rank = 3 if has_samples else 2
    if len(shape) not in (rank, rank + 1) or (has_samples and shape[-1] != samples):
        _refuse_shape(format.name, tuple(shape), samples)
    batch = shape[0] if len(shape) > rank else None
    rows, width = shape[-rank], shape[1 - rank]
    if array_count < len(format.planes):  # Chroma lies below luma.
        return batch, rows // 3 * 2, width
    return batch, rows, width


def traced_header(name: str, shapes: Sequence[Shape], dtype: str, signal: Signal) -> Header:
    """Every check that shapes allow, in arithmetic that also takes symbols."""
    format = FORMATS[name]
    _check_dtype(format, dtype, shapes[0])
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
    return Header(FrameKind(name, signal, dtype.startswith(">"), ()), batch, height, width, b"")


@lru_cache(maxsize=256)  # A video's frames, and the crops of one frame, all have one header.
def header_of(name: str, layouts: tuple[RawLayout, ...], dtype: str, signal: Signal) -> Header:
    kind, batch, height, width, _ = traced_header(name, [layout[0] for layout in layouts], dtype, signal)
    format, planes, steps = FORMATS[name], b"", []
    for number, form in enumerate(format.planes):
        array = number if number < len(layouts) else 0
        strides = layouts[array][1]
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
        low, high = reach(layouts[array])
        planes += Plane.packed(
            array=array,
            offset=offset,
            frame_stride=frame,
            pair_stride=pair,
            row_stride=odd,
            column_stride=column,
            sample_stride=sample,
            low=low,
            high=high,
        )
        is_turned = abs(column) > _WIDEST_COLUMN and pair == 2 * odd
        steps.append(
            Steps(_small(column), sample if -1 <= sample <= 1 else 0, _small(odd) if is_turned else 0)
        )
    return Header(FrameKind(name, signal, kind.swapped, tuple(steps)), batch, height, width, planes)


def _small(stride: int) -> int:
    return stride if abs(stride) <= _WIDEST_COLUMN else 0


def chroma_size(format: PixelFormat, height: int, width: int) -> tuple[int, int]:
    return ceil_div(height, 1 << format.log2_chroma_h), ceil_div(width, 1 << format.log2_chroma_w)


def _check_dtype(format: PixelFormat, dtype: str, shape: Shape) -> None:
    allowed = ("uint8",) if format.sample_bytes == 1 else ("uint16", "int16", ">u2")
    if dtype not in allowed:
        advice = "pass the decoder's own planes, each with one dtype"
        if "float" in dtype:
            advice = (
                "pass levels from 0 to 255, such as armcl.convert(x, 'uint8', scale=255), or use "
                "armcl.convert alone"
            )
        raise TypeError(f"{format.name} has planes of {allowed[0]}, not {dtype} of shape {shape}; {advice}")


def _refuse_shape(name: str, shape: Shape, samples: int) -> NoReturn:
    form = f"H, W, {samples}" if samples > 1 else "H, W"
    is_planar = len(shape) in (3, 4) and samples > 1 and shape[-3] == samples
    advice = PLANAR_ADVICE if is_planar else ""
    raise ValueError(
        f"{name}'s first plane has shape ({form}), or (N, {form}) in a batch, not {shape}{advice}"
    )
