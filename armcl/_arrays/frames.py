"""Frames: planes of any array library, with what is needed to read them as colours."""

import os
import sys
from operator import index
from typing import Any, NamedTuple

from armcl._arrays import decoded, source
from armcl._arrays.groups import Group, check_one_device
from armcl._arrays.operand import Operand
from armcl._arrays.tracing import DYNAMO, are_tensors, frame_extents, is_compiling, loaded, need_operator
from armcl._images.formats import FORMATS, MATRICES, NAMES, PLANAR, YUV, Box, Pixels, Size, pixels_of


class Frame:
    """A decoder's or a camera's planes, where they lie. `frame[top:bottom, left:right]` crops at any pixel.

    `format` is GRAY, RGB, BGR, RGBA, BGRA, NV12, NV21, I420, YV12, YUYV, UYVY, P010 or yuv420p10le, in any
    case, or FFmpeg's name for one. Planes are arrays of any strides: `(H, W)` or `(H, W, C)`; chroma as
    `(h, w)` or `(h, w, 2)`; YUYV as `(H, W, 2)`; or OpenCV's one `(H * 3 / 2, W)` array. With an axis in
    front, they are a batch. `matrix` is BT601, BT709 or BT2020.

    >>> import numpy as np
    >>> Frame("nv12", np.zeros((1080 * 3 // 2, 1920), np.uint8), matrix="BT709")[101:401, :500]
    <NV12 frame of 300 x 500 from (101, 0), BT709 limited>
    """

    def __init__(self, format: str, *planes: Any, matrix: str = "BT601", full_range: bool = False) -> None:
        name = NAMES.get(format.lower()) if isinstance(format, str) else None
        if name is None:
            given = repr(format) if isinstance(format, str) else f"a {type(format).__name__}"
            raise ValueError(
                f"format must be one of {', '.join(FORMATS)}, or FFmpeg's name for one, not {given}"
            )
        spelled = matrix.upper().replace(".", "") if isinstance(matrix, str) else None
        if spelled not in MATRICES:
            raise ValueError(f"matrix must be one of {', '.join(MATRICES)}, not {matrix!r}")
        if full_range not in (False, True):
            raise TypeError(f"full_range must be True or False, not {full_range!r}")
        if not planes:
            raise TypeError(f"{name} needs its planes: Frame({format!r}, *planes)")
        self._format, self._planes, self._crop = name, planes, None
        self._colours = spelled, bool(full_range) or format.lower() == "yuvj420p"
        self._seen: tuple[Any, Any] = None, None
        self._box()

    _crop: Box | None

    @property
    def size(self) -> Size:
        """`(height, width)`."""
        return self._box()[2:]

    def __getitem__(self, where: Any) -> "Frame":
        parts = (
            (*where, slice(None))[: max(2, len(where))] if isinstance(where, tuple) else (where, slice(None))
        )
        if len(parts) != 2 or not all(isinstance(part, slice) and part.step in (None, 1) for part in parts):
            raise TypeError(
                f"a frame is cropped as frame[top:bottom, left:right], with no steps, not by {where!r}"
            )
        top, left, *size = self._box()
        rows, columns = (range(n)[part] for part, n in zip(parts, size, strict=True))
        if not (rows and columns):
            raise ValueError(f"the crop {where!r} of a frame of {size[0]} x {size[1]} is empty")
        cropped = object.__new__(type(self))
        cropped._format, cropped._planes, cropped._colours = self._format, self._planes, self._colours
        cropped._seen = None, None
        cropped._crop = top + index(rows[0]), left + index(columns[0]), len(rows), len(columns)
        return cropped

    def __repr__(self) -> str:
        return f"<{self._look()[0]}>"

    def _box(self) -> Box:
        """Tensors that only PyTorch's operator can take are checked when that runs."""
        if not (DYNAMO in loaded and is_compiling() and are_tensors(self._planes)):
            try:
                header, planes = _look(self._format, self._planes, self._colours, self._crop)
            except (RuntimeError, TypeError, ValueError):
                if not need_operator(self._planes):
                    raise
            else:
                self._seen = [(plane.layout, plane.dtype, plane.device) for plane in planes], header
                return header.crop
        return self._crop or (0, 0, *frame_extents(self._format, self._planes)[1:])

    def _look(self) -> tuple["Header", list[Operand]]:
        """The planes are checked at each use, since an array's memory can shrink."""
        planes = [source(plane) for plane in self._planes]
        now = [(plane.layout, plane.dtype, plane.device) for plane in planes]
        if now != self._seen[0]:
            self._seen = now, _look(self._format, self._planes, self._colours, self._crop)[0]
        return self._seen[1], planes

    def __getstate__(self) -> dict[str, Any]:
        """Without the header, which names a device."""
        return {**vars(self), "_seen": (None, None)}


class Header(NamedTuple):
    """All of a frame but its addresses."""

    pixels: Pixels
    colours: tuple[str, bool]
    crop: Box

    def __str__(self) -> str:
        (top, left, height, width), (matrix, full), count = self.crop, self.colours, self.pixels.batch
        return (
            f"{self.pixels.format} {f'batch of {count} frames' if count else 'frame'} of {height} x {width}"
            + f" from ({top}, {left})" * ((height, width) != self.pixels.size)
            + f", {matrix} {'full' if full else 'limited'}" * (self.pixels.model == YUV)
        )


class Frames(Group):
    """The first argument of `preprocess`. Its `layout` is whether it was a list, and the headers."""

    def __init__(self, frames: Any) -> None:
        listed = isinstance(frames, (list, tuple))
        if listed and not frames:
            raise ValueError("frames is an empty list; pass at least one frame")
        headers, self.planes = [], list[Operand]()
        for i, frame in enumerate(frames if listed else (frames,)):
            try:
                header, planes = _seen(frame)
            except (TypeError, ValueError) as error:
                error.args = (f"frames[{i}]: {error}",) if listed else error.args
                raise
            headers.append(header)
            self.planes += planes
        super().__init__(self.planes[0], (listed, tuple(headers)))
        check_one_device(self.planes, self.members)

    def members(self) -> dict[str, Operand]:
        listed, headers = self.layout  # type: ignore[misc]
        names = [
            f"plane {k} of " * (len(header.pixels.reaches) > 1) + (f"frames[{i}]" if listed else "the frame")
            for i, header in enumerate(headers)
            for k in range(len(header.pixels.reaches))
        ]
        return dict(zip(names, self.planes, strict=True))

    @property
    def form(self) -> str:  # type: ignore[override]
        listed, headers = self.layout  # type: ignore[misc]
        return "a list of: " * bool(listed) + "; ".join(map(str, headers))


_PLAIN, _BY_DEPTH = ("BT601", False), {1: "GRAY", 3: "RGB", 4: "RGBA"}


def _seen(frame: Any) -> tuple[Header, list[Operand]]:
    if isinstance(frame, Frame):
        return frame._look()
    if not hasattr(frame, "shape"):
        if isinstance(frame, getattr(sys.modules.get("av"), "VideoFrame", ())):
            return _look(*decoded.from_pyav(frame))
        if isinstance(frame, getattr(sys.modules.get("PIL.Image"), "Image", ())):
            return _look(*decoded.from_pillow(frame), _PLAIN, None)
    plane = _plane(frame)
    shape, dtype = plane.layout[0], plane.dtype_name()
    name = "GRAY" if len(shape) == 2 else _BY_DEPTH.get(shape[-1]) if len(shape) in (3, 4) else None
    if name is None and dtype == "uint8":
        planar = len(shape) in (3, 4) and shape[-3] in _BY_DEPTH
        raise ValueError(
            f"an array of shape {shape} is no frame: pass (H, W), (H, W, 3), (H, W, 4), a batch (N, H, W, "
            f"C), or an armcl.Frame{PLANAR * planar}"
        )
    pixels = pixels_of(name or "RGB", (plane.layout,), dtype)
    return Header(pixels, _PLAIN, (0, 0, *pixels.size)), [plane]


def _look(
    name: str, arrays: Any, colours: tuple[str, bool], crop: Box | None
) -> tuple[Header, list[Operand]]:
    planes = list(map(_plane, arrays))
    dtype = planes[0].dtype_name()
    for plane in planes[1:]:
        if plane.dtype is not planes[0].dtype and plane.dtype_name() != dtype:
            raise TypeError(f"{name} has planes of {dtype} and of {plane.dtype_name()}; all need one dtype")
        if plane.device is not planes[0].device:
            check_one_device(planes, lambda: [f"plane {i}" for i in range(len(planes))])
    pixels = pixels_of(name, tuple([plane.layout for plane in planes]), dtype)
    return Header(pixels, colours, crop or (0, 0, *pixels.size)), planes


def _plane(array: Any) -> Operand:
    pictured = isinstance(array, getattr(sys.modules.get("PIL.Image"), "Image", ()))
    if pictured and array.mode not in ("L", "RGB", "RGBA"):
        raise TypeError(
            f"a plane is a Pillow image in mode {array.mode}, whose values are not levels; "
            "pass the image itself to preprocess"
        )
    if isinstance(array, (list, tuple)) and array and hasattr(array[0], "shape"):
        raise TypeError(
            "a plane is a list of arrays; pass each plane by itself, as in Frame(format, *planes)"
        )
    if array is None or isinstance(array, (str, os.PathLike)):
        raise TypeError(f"a frame is an array, an armcl.Frame, a PyAV frame or a Pillow image, not {array!r}")
    plane = source(array)
    if plane.lazy:
        raise TypeError(
            f"the frame is a Dask array of shape {plane.layout[0]}; call preprocess within map_blocks, or "
            "compute()"
        )
    return plane
