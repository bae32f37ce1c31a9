"""The memory of PyAV's frames and Pillow's images, as a format and NumPy arrays over it."""

import ctypes
import sys
from contextlib import suppress
from math import prod
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._arrays.dlpack import capsule_pointer
from armcl._images.formats import FORMATS, Model, is_full_range
from armcl._images.planes import PALETTE, Signal, chroma_size
from armcl._plan.extents import Shape, round_up
from armcl._plan.guard import check_bounds
from armcl._process.imported import is_instance

if TYPE_CHECKING:
    from av import VideoFrame
    from PIL.Image import Image

# By FFmpeg's AVColorSpace. 2 is unspecified, and 0 is what a frame has that was converted from RGB.
_MATRICES = {
    0: "BT601",
    1: "BT709",
    2: "BT601",
    4: "FCC",
    5: "BT601",
    6: "BT601",
    7: "SMPTE240M",
    9: "BT2020",
}
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG.

_ROTATIONS = {90: 8, 180: 3, 270: 6}  # EXIF's orientation, by degrees against the clock.
_ORIENTATION_TAG = 0x0112
_HOLD_EXIF = frozenset(("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"))  # Keys of `info`.

# The versions whose `ImagingMemoryInstance` has been read, in Imaging.h. With any other, an image is copied.
_PILLOW_LENDS = frozenset({"13.0.0"})
# By mode: the format, the dtype and the samples of a pixel as Pillow keeps it.
_PILLOW_FORMATS = {
    "L": ("gray", "|u1", 1),
    "RGB": ("rgb0", "|u1", 4),
    "RGBX": ("rgb0", "|u1", 4),
    "RGBA": ("rgba", "|u1", 4),
    "I;16": ("gray", "<u2", 1),
    "I;16L": ("gray", "<u2", 1),
    "I;16B": ("gray", ">u2", 1),
    "I": ("gray", "=i4", 1),
    "F": ("gray", "=f4", 1),
}
_MOST_PADDING = 4096  # Of a row. Beyond that, the second may lie in another block.
_PILLOW_CONVERTS = {
    "1": "L",
    **dict.fromkeys(("CMYK", "YCbCr", "HSV"), "RGB"),
    **dict.fromkeys(("LA", "P", "PA", "RGBa"), "RGBA"),
}


class Decoded(NamedTuple):
    format: str  # A key of `FORMATS`.
    arrays: list[NDArray[np.generic]]
    signal: Signal = Signal()
    crop: tuple[int, int, int, int] | None = None
    is_in_blocks: bool = False  # Whether the arrays are the rows of one plane in turn.


def of(image: object) -> Decoded | None:
    """None unless it is PyAV's or Pillow's."""
    if is_instance(image, "av", "VideoFrame"):
        return from_pyav(image)
    return from_pillow(image) if is_instance(image, "PIL.Image", "Image") else None


def orientation_of(image: "VideoFrame | Image") -> int:
    """EXIF's number for an image that has been decoded. A tag that makes no sense counts as none."""
    if not hasattr(image, "getexif"):
        return _ROTATIONS.get(round(getattr(image, "rotation", 0)) % 360, 1)
    if _HOLD_EXIF.isdisjoint(image.info):
        return 1
    with suppress(Exception):  # Pillow raises many kinds for damaged tags.
        if (orientation := image.getexif().get(_ORIENTATION_TAG)) in range(1, 9):
            return int(orientation)
    return 1


def from_pyav(frame: "VideoFrame") -> Decoded:
    name, height, width = frame.format.name, frame.height, frame.width
    format = FORMATS.get(name)
    is_yuv = not frame.format.is_rgb if format is None else format.model is Model.YUV
    matrix = _MATRICES.get(frame.colorspace) if is_yuv else "BT601"
    if matrix is None:
        raise ValueError(
            f"the frame has FFmpeg's colorspace {frame.colorspace}, which neither armcl nor PyAV converts; "
            "if it is wrongly tagged, set frame.colorspace = 1 for BT.709, 5 for BT.601 or 9 for BT.2020"
        )
    if format is None:
        raise ValueError(
            f"the frame has format {name}, which armcl lacks; pass frame.reformat(format='rgb24')"
        )
    size, arrays = format.sample_bytes, []
    dtype = f"{'>' if frame.format.is_big_endian else '<'}u{size}"
    for number, (form, plane) in enumerate(zip(format.planes, frame.planes, strict=False)):
        rows, columns = chroma_size(format, height, width) if form.is_chroma else (height, width)
        if len(format.planes) == 1:  # YUYV holds whole pairs, whatever the frame's width.
            columns = round_up(columns, 1 << format.log2_chroma_w)
        shape, strides = (rows, columns, form.samples), (plane.line_size, form.samples * size, size)
        if columns * form.samples * size > abs(plane.line_size):
            raise ValueError(
                f"plane {number} has rows of {plane.line_size} bytes, too few for {columns} pixels"
            )
        check_bounds(f"plane {number} of the frame", (0, rows), (0, plane.height))
        rank = 3 if form.samples > 1 else 2
        arrays.append(_array_at(plane.buffer_ptr, shape[:rank], strides[:rank], dtype, plane))
    if format.model is Model.PALETTE:
        palette = frame.planes[1]
        check_bounds("the frame's palette", (0, prod(PALETTE)), (0, palette.buffer_size))
        arrays.append(_array_at(palette.buffer_ptr, PALETTE, (4, 1), dtype, palette))
    full_range = frame.color_range == _FULL_RANGE or is_full_range(name)
    signal = Signal(matrix, full_range, bool(frame.interlaced_frame))
    return Decoded(name, arrays, signal, (0, 0, height, width))


class _Imaging(ctypes.Structure):
    """The start of Pillow's `ImagingMemoryInstance`."""

    _fields_ = (
        *[(name, ctypes.c_int) for name in ("mode", "type", "depth", "bands", "xsize", "ysize")],
        *[(name, ctypes.c_void_p) for name in ("palette", "image8", "image32", "image", "block", "blocks")],
        *[(name, ctypes.c_int) for name in ("pixelsize", "linesize")],
    )


def from_pillow(image: "Image") -> Decoded:
    image.load()  # That may change its mode.
    if image.mode in ("L", "RGB") and "transparency" in image.info:  # One colour is transparent.
        image = image.convert("RGBA")
    if image.mode not in _PILLOW_FORMATS:
        if image.mode not in _PILLOW_CONVERTS:
            raise ValueError(f"the image has mode {image.mode}, which armcl lacks; convert it to RGB or L")
        image = image.convert(_PILLOW_CONVERTS[image.mode])
    format, _, _ = _PILLOW_FORMATS[image.mode]
    blocks = _lent(image) if sys.modules["PIL"].__version__ in _PILLOW_LENDS else None
    if blocks is None:
        return Decoded("rgb" if image.mode == "RGB" else format, [np.asarray(image)])
    return Decoded(format, blocks, is_in_blocks=len(blocks) > 1)


def _lent(image: "Image") -> list[NDArray[np.generic]] | None:
    """Pillow's own memory, in its blocks of rows."""
    core = image.im  # Unlike the image, this has no subclasses to misdescribe it.
    (width, height), capsule = core.size, core.ptr
    if not (width and height) or core.mode != image.mode:
        return None
    _, dtype, samples = _PILLOW_FORMATS[core.mode]
    size, own = int(dtype[-1]), _Imaging.from_address(capsule_pointer(capsule, b"Pillow Imaging"))
    if (own.xsize, own.ysize, own.pixelsize) != (width, height, samples * size):
        return None
    rows = np.frombuffer(ctypes.string_at(own.image, 8 * height), np.int64)  # The address of each.
    steps = rows[1:] - rows[:-1]
    pitch = int(steps[0]) if height > 1 else own.linesize
    starts = [0, *((steps != pitch).nonzero()[0] + 1).tolist()]
    length = starts[1] if len(starts) > 1 else height
    if not 0 <= abs(pitch) - own.linesize < _MOST_PADDING or any(start % length for start in starts):
        return None
    strides = pitch, own.pixelsize, size
    return [
        _array_at(int(rows[start]), (min(length, height - start), width, samples), strides, dtype, capsule)
        for start in range(0, height, length)
    ]


def _array_at(address: int, shape: Shape, strides: Shape, dtype: str, owner: object) -> NDArray[np.generic]:
    face = {"version": 3, "shape": shape, "strides": strides, "typestr": dtype, "data": (address, True)}
    return np.asarray(SimpleNamespace(__array_interface__=face, owner=owner))
