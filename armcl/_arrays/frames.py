"""Frames: planes of any array library, with what is needed to read them as colours."""

import os
from collections.abc import Sequence
from operator import index

from numpy import ndarray

from armcl._arrays.adapters import source
from armcl._arrays.groups import check_one_device
from armcl._arrays.operand import Operand, name_of
from armcl._arrays.tracing import NeedsOperator, loaded
from armcl._images.colours import BY_NAME
from armcl._images.formats import FORMATS, Model, is_full_range
from armcl._images.placement import Size
from armcl._images.planes import (
    Header,
    Signal,
    extents_of,
    header_of,
    traced_header,
)
from armcl._plan.extents import Shape
from armcl._process.imported import is_instance
from armcl._process.torch_private import DYNAMO, is_compiling

Box = tuple[int, int, int, int]  # Top, left, height and width.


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

    _crop: Box | None
    _seen: tuple[object, Header | None] = None, None  # The planes as they last were, and their header.
    _whole: tuple[Shape | None, Box] = None, (0, 0, 0, 0)  # The first array's last shape, and its box.

    def __init__(self, format: str, *planes: object, matrix: str = "BT601", full_range: bool = False) -> None:
        known = FORMATS.get(format.lower()) if isinstance(format, str) else None
        if known is None or not known.by_name:
            names = dict.fromkeys([one.name for one in FORMATS.values() if one.by_name])
            given = repr(format) if isinstance(format, str) else f"a {type(format).__name__}"
            raise ValueError(
                f"format must be one of {', '.join(names)}, or FFmpeg's name for one, not {given}"
            )
        spelled = matrix.upper().replace(".", "") if isinstance(matrix, str) else None
        if spelled not in BY_NAME:
            raise ValueError(f"matrix must be one of {', '.join(BY_NAME)}, not {matrix!r}")
        if getattr(full_range, "ndim", 0) or full_range not in (False, True):
            raise TypeError(f"full_range must be True or False, not {full_range!r}")
        if not planes:
            raise TypeError(f"{known.name} needs its planes: Frame({format!r}, *planes)")
        self._format, self._planes, self._crop = known.name, planes, None
        self._colours = spelled, bool(full_range) or is_full_range(format)
        if not (DYNAMO in loaded and is_compiling() and is_instance(planes[0], "torch", "Tensor")):
            try:
                self._look()
                return
            except NeedsOperator:
                if all(
                    getattr(plane, "is_meta", False) for plane in planes
                ):  # The operator checks any others.
                    shapes, dtype = [tuple(plane.shape) for plane in planes], name_of(planes[0].dtype)  # type: ignore[attr-defined]
                    traced_header(known.name.lower(), shapes, dtype, Signal())
        self._box()

    @property
    def size(self) -> Size:
        """`(height, width)`."""
        _, _, height, width = self._box()
        return height, width

    def __getitem__(self, where: slice | tuple[slice, ...]) -> "Frame":
        top, left, height, width = self._crop or self._box()
        try:
            parts = where if isinstance(where, tuple) else (where,)
            down, across = parts if len(parts) != 1 else (parts[0], slice(None))
            is_box = down.step in (None, 1) and across.step in (None, 1)
            rows, columns = range(height)[down], range(width)[across]
        except (AttributeError, TypeError, ValueError):
            is_box = False
        if not is_box:
            raise TypeError(
                f"a frame is cropped as frame[top:bottom, left:right], with no steps, not by {where!r}"
            )
        if not (rows and columns):
            raise ValueError(f"the crop {where!r} of a frame of {height} x {width} is empty")
        cropped = object.__new__(type(self))
        cropped._format, cropped._planes, cropped._colours = self._format, self._planes, self._colours
        cropped._crop = top + index(rows[0]), left + index(columns[0]), len(rows), len(columns)
        return cropped

    def __repr__(self) -> str:
        header, _ = self._look()
        return f"<{described(header, self._box())}>"

    def _box(self) -> Box:
        if self._crop is not None:
            return self._crop
        first, (known_shape, box) = self._planes[0], self._whole
        if type(first) is ndarray:
            shape = first.shape
            if shape == known_shape:
                return box
        elif is_instance(first, "torch", "Tensor"):
            shape = loaded["torch"].Tensor.size(first)  # A subclass may override `shape`.
        else:
            shape = as_plane(first).shape
        _, height, width = extents_of(FORMATS[self._format.lower()], shape, len(self._planes))
        if type(first) is ndarray:
            self._whole = shape, (0, 0, height, width)
        return 0, 0, height, width

    def _look(self) -> tuple[Header, list[Operand]]:
        """The planes are checked at each use, since an array's memory can shrink."""
        known, header = self._seen
        if header is not None:
            planes = list(map(source, self._planes))
            if [(plane.layout, plane.dtype, plane.device) for plane in planes] == known:
                return header, planes
        header, planes = checked_planes(self._format.lower(), self._planes, Signal(*self._colours))
        if not planes[0].traced:
            self._seen = [(plane.layout, plane.dtype, plane.device) for plane in planes], header
        return header, planes

    def __getstate__(self) -> dict[str, object]:
        """Without what it has seen, which names a device."""
        return {key: value for key, value in vars(self).items() if key != "_seen"}


def leaves(value: object) -> list[object]:
    """The arrays and other values within lists and frames."""
    if isinstance(value, (list, tuple)):
        return [leaf for part in value for leaf in leaves(part)]
    return list(value._planes) if isinstance(value, Frame) else [value]


def described(header: Header, box: Box) -> str:
    format, signal, (top, left, height, width) = FORMATS[header.kind.format], header.kind.signal, box
    what = f"batch of {header.batch} frames" if header.batch else "frame"
    text = f"{format.name} {what} of {height} x {width}"
    if (height, width) != (header.height, header.width):
        text += f" from ({top}, {left})"
    if format.model is Model.YUV:
        text += f", {signal.matrix} {'full' if signal.full_range else 'limited'}"
        if signal.interlaced:
            text += ", interlaced"
    return text


def checked_planes(name: str, arrays: Sequence[object], signal: Signal) -> tuple[Header, list[Operand]]:
    planes = list(map(as_plane, arrays))
    first, dtype = planes[0], planes[0].dtype_name()
    for plane in planes[1:]:
        if plane.dtype is not first.dtype and plane.dtype_name() != dtype:
            raise TypeError(
                f"{FORMATS[name].name} has planes of {dtype} and of {plane.dtype_name()}; all need one dtype"
            )
        if plane.device is not first.device:
            check_one_device(planes, lambda: [f"plane {i}" for i in range(len(planes))])
    return header_for(name, planes, dtype, signal), planes


def header_for(name: str, planes: list[Operand], dtype: str, signal: Signal) -> Header:
    if planes[0].traced:
        return traced_header(name, [plane.shape for plane in planes], dtype, signal)
    return header_of(name, tuple([plane.layout for plane in planes]), dtype, signal)


def as_plane(array: object) -> Operand:
    if type(array) is ndarray:
        return source(array)
    if is_instance(array, "PIL.Image", "Image") and (mode := getattr(array, "mode", "")) not in (
        "L",
        "RGB",
        "RGBA",
    ):
        raise TypeError(
            f"a plane is a Pillow image in mode {mode}, whose values are not levels; "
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
            f"the frame is a Dask array of shape {plane.shape}; call preprocess within map_blocks, or "
            "compute()"
        )
    return plane
