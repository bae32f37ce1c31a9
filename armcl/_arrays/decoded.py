"""The memory of PyAV's frames and Pillow's images, as a format and NumPy arrays over it."""

import ctypes
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._arrays.dlpack import capsule_pointer
from armcl._images.formats import FORMATS, Model, is_full_range
from armcl._images.planes import Signal, chroma_size
from armcl._plan.extents import Shape, round_up
from armcl._plan.guard import check_bounds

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

# The versions whose Arrow export has been read, in Arrow.c, and found sound. Earlier ones leak every RGB
# image, or follow a null pointer for one over borrowed memory. With any other, an image is copied.
_PILLOW_LENDS = frozenset({"13.0.0"})
_PILLOW_FORMATS = {"L": "gray", "RGB": "rgb", "RGBA": "rgba", "RGBX": "rgba"}
_PILLOW_CONVERTS = {
    **dict.fromkeys(("1", "LA"), "L"),
    **dict.fromkeys(("CMYK", "YCbCr", "HSV"), "RGB"),
    **dict.fromkeys(("P", "PA", "RGBa"), "RGBA"),
}


class Decoded(NamedTuple):
    format: str  # A key of `FORMATS`.
    arrays: list[NDArray[np.generic]]
    signal: Signal = Signal()
    crop: tuple[int, int, int, int] | None = None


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
    full_range = frame.color_range == _FULL_RANGE or is_full_range(name)
    signal = Signal(matrix, full_range, bool(frame.interlaced_frame))
    return Decoded(name, arrays, signal, (0, 0, height, width))


class _ArrowArray(ctypes.Structure):
    """The start of that of the Arrow C data interface."""


_ArrowArray._fields_ = (
    ("length", ctypes.c_int64),
    ("null_count", ctypes.c_int64),
    ("offset", ctypes.c_int64),
    ("n_buffers", ctypes.c_int64),
    ("n_children", ctypes.c_int64),
    ("buffers", ctypes.POINTER(ctypes.c_void_p)),
    ("children", ctypes.POINTER(ctypes.POINTER(_ArrowArray))),
)
_VALUES = 1  # Of its buffers. The one before says which values are null.


def from_pillow(image: "Image") -> Decoded:
    image.load()  # That may change its mode.
    if image.mode not in _PILLOW_FORMATS:
        if image.mode not in _PILLOW_CONVERTS:
            raise ValueError(
                f"the image has mode {image.mode}, whose values are not 8-bit levels; scale them to 0..255 "
                "and pass a uint8 array, or an image of mode L or RGB"
            )
        image = image.convert(_PILLOW_CONVERTS[image.mode])
    lent = _lent(image) if sys.modules["PIL"].__version__ in _PILLOW_LENDS else None
    if lent is None:
        return Decoded(_PILLOW_FORMATS[image.mode], [np.asarray(image)])
    return Decoded("gray" if lent.shape[-1] == 1 else "rgba", [lent])


def _lent(image: "Image") -> NDArray[np.generic] | None:
    """Pillow's own memory, if that is one block. It keeps RGB in four bytes."""
    core = image.im  # Unlike the image, this has no subclasses to misdescribe it.
    (width, height), samples = core.size, 1 if core.mode == "L" else 4
    if not (width and height) or core.mode not in _PILLOW_FORMATS:
        return None
    try:
        capsule = core.__arrow_c_array__()
    except ValueError:
        return None
    lent = _ArrowArray.from_address(capsule_pointer(capsule, b"arrow_array"))
    if lent.n_children:
        lent = lent.children[0].contents
    check_bounds("the image", (0, height * width * samples), (0, lent.length))
    shape, strides = (height, width, samples), (width * samples, samples, 1)
    return _array_at(lent.buffers[_VALUES] + lent.offset, shape, strides, "|u1", capsule)


def _array_at(address: int, shape: Shape, strides: Shape, dtype: str, owner: object) -> NDArray[np.generic]:
    face = {"version": 3, "shape": shape, "strides": strides, "typestr": dtype, "data": (address, True)}
    return np.asarray(SimpleNamespace(__array_interface__=face, owner=owner))
