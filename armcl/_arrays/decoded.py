"""The memory of PyAV's frames and Pillow's images, as a format and NumPy arrays over it."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from armcl._arrays.dlpack import capsule_pointer
from armcl._images.formats import DECODED, FORMATS, NAMES, Box

_MATRICES = {1: "BT709", 9: "BT2020", **dict.fromkeys((0, 2, 5, 6), "BT601")}  # By FFmpeg's AVColorSpace.
_FULL = 2  # FFmpeg's AVCOL_RANGE_JPEG.
_LENT = {"L": "GRAY", "RGB": "RGBA", "RGBA": "RGBA", "RGBX": "RGBA"}  # Pillow keeps RGB in four bytes.
_CONVERTED = {**dict.fromkeys(("1", "LA"), "L"), **dict.fromkeys(("CMYK", "YCbCr", "HSV"), "RGB")}
_CONVERTED |= dict.fromkeys(("P", "PA", "RGBa"), "RGBA")


def from_pyav(frame: Any) -> tuple[str, list[Any], tuple[str, bool], Box]:
    given, height, width = frame.format.name, frame.height, frame.width
    name = NAMES.get(given, given)
    if name not in FORMATS and name not in DECODED:
        raise ValueError(
            f"the frame has format {given}, which armcl lacks; pass frame.reformat(format='rgb24')"
        )
    components, (down, across), low_bit = FORMATS.get(name) or DECODED[name]
    matrix = _MATRICES.get(frame.colorspace) if "Y" in components[0] else "BT601"
    if matrix is None:
        raise ValueError(
            f"the frame has FFmpeg's colorspace {frame.colorspace}, and armcl has only BT601, BT709 and "
            "BT2020; pass frame.reformat(format='rgb24')"
        )
    size, arrays = 1 + (low_bit is not None), []
    for i, (letters, plane) in enumerate(zip(components, frame.planes, strict=False)):
        rows, columns, depth = height, width, len(letters)
        if i:
            rows, columns = -(-height >> down), -(-width >> across)
        elif "U" in letters:
            columns, depth = width + width % 2, 2
        shape, strides = (rows, columns, depth), (plane.line_size, depth * size, size)
        if columns * strides[1] > abs(strides[0]):
            raise ValueError(
                f"plane {i} of the frame has rows of {strides[0]} bytes, too few for {columns} pixels"
            )
        rank = 2 + (depth > 1)
        arrays.append(_over(plane.buffer_ptr, shape[:rank], strides[:rank], size, plane))
    return (
        name,
        arrays,
        (matrix, frame.color_range == _FULL or given.startswith("yuvj")),
        (0, 0, height, width),
    )


class _Arrow(ctypes.Structure):
    """The start of the Arrow C interface's array."""


_Arrow._fields_ = (
    ("counts", ctypes.c_int64 * 5),  # Length, nulls, offset, buffers and children.
    ("buffers", ctypes.POINTER(ctypes.c_void_p)),
    ("children", ctypes.POINTER(ctypes.POINTER(_Arrow))),
)


def from_pillow(image: Any) -> tuple[str, list[Any]]:
    """Pillow lends an image through Arrow if it has allocated it in one block. Any other is copied."""
    image.load()  # That may change its mode.
    if image.mode not in _LENT:
        if image.mode not in _CONVERTED:
            raise ValueError(
                f"the image has mode {image.mode}, whose values are not 8-bit levels; scale them to 0..255 "
                "and pass a uint8 array, or an image of mode L or RGB"
            )
        image = image.convert(_CONVERTED[image.mode])
    (width, height), depth = image.size, 1 if image.mode == "L" else 4
    if width and height and not image.readonly and hasattr(image, "__arrow_c_array__"):
        try:
            capsules = image.__arrow_c_array__()
        except ValueError:  # It lies in several blocks.
            pass
        else:
            lent = _Arrow.from_address(capsule_pointer(capsules[1], b"arrow_array"))
            lent = lent.children[0][0] if lent.counts[4] else lent
            if (lent.counts[0], lent.counts[2]) == (height * width * depth, 0):
                shape, strides = (height, width, depth), (width * depth, depth, 1)
                return _LENT[image.mode], [_over(lent.buffers[1], shape, strides, 1, capsules)]
    return "RGB" if image.mode == "RGB" else _LENT[image.mode], [np.asarray(image)]


def _over(address: int, shape: tuple[int, ...], strides: tuple[int, ...], size: int, owner: Any) -> Any:
    face = {"version": 3, "shape": shape, "strides": strides, "typestr": f"<u{size}", "data": (address, True)}
    return np.asarray(SimpleNamespace(__array_interface__=face, owner=owner))
