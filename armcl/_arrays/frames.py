"""Frames: planes of any array library, with what is needed to read them as colours."""

import os
from collections.abc import Sequence
from math import isnan
from operator import index

from numpy import ndarray

from armcl._arrays import decoded
from armcl._arrays.adapters import source
from armcl._arrays.groups import check_one_device
from armcl._arrays.operand import Operand, name_of
from armcl._arrays.tracing import NeedsOperator, loaded
from armcl._images.colours import BY_NAME
from armcl._images.formats import FORMATS, Model, is_full_range
from armcl._images.placement import Size
from armcl._images.plan import MIRRORED, TRANSPOSED, TURNS, UPSIDE_DOWN
from armcl._images.planes import (
    PLANAR_ADVICE,
    Header,
    Signal,
    extents_of,
    header_of,
    header_of_blocks,
    traced_header,
)
from armcl._plan.extents import Shape
from armcl._process.imported import is_instance
from armcl._process.torch_private import DYNAMO, is_compiling

# Those of Pillow's whose arrays are their values.
_PLAIN_MODES = "L", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L"
Box = tuple[int, int, int, int]  # Top, left, height and width.


class Frame:
    """A decoder's or a camera's planes, where they lie. `frame[top:bottom, left:right]` crops at any pixel.

    `format` is GRAY, RGB, BGR, RGBA, BGRA, NV12, NV21, NV16, I420, YV12, YUYV, UYVY, P010, or FFmpeg's name
    for one of these or of a few more, in any case. Planes are arrays of any strides: `(H, W)` or `(H, W, C)`;
    chroma as `(h, w)` or `(h, w, 2)`; YUYV as `(H, W, 2)`; or OpenCV's one `(H * 3 / 2, W)` array. HWC and
    CHW are one array with any number of channels. With an axis in front, planes are a batch.

    `matrix` is BT601, BT709 or BT2020. `orientation` is EXIF's, from 1 to 8: sizes, crops, boxes and matrices
    are all of the upright picture.

    >>> import numpy as np
    >>> Frame("nv12", np.zeros((1080 * 3 // 2, 1920), np.uint8), matrix="BT709")[101:401, :500]
    <NV12 frame of 300 x 500 from (101, 0), BT709 limited>
    """

    _crop: Box | None
    _colours: tuple[str, bool] | Signal
    _orientation = 1
    _is_in_blocks = False  # Whether its arrays are one plane's rows in turn, as in a large Pillow image.
    _seen: tuple[object, Header | None] = None, None  # The planes as they last were, and their header.
    _whole: tuple[Shape | None, Box] = None, (0, 0, 0, 0)  # The first array's last shape, and its box.

    def __init__(
        self,
        format: str,
        *planes: object,
        matrix: str = "BT601",
        full_range: bool = False,
        orientation: int = 1,
    ) -> None:
        known = FORMATS.get(format.lower()) if isinstance(format, str) else None
        if known is None:
            names = dict.fromkeys([one.name for one in FORMATS.values()])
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
        self._orientation = _checked_orientation(orientation)
        if not (DYNAMO in loaded and is_compiling() and is_instance(planes[0], "torch", "Tensor")):
            try:
                self._look()
                return
            except NeedsOperator:
                # The operator checks any others.
                if all(getattr(plane, "is_meta", False) for plane in planes):
                    shapes, dtype = [tuple(plane.shape) for plane in planes], name_of(planes[0].dtype)  # type: ignore[attr-defined]
                    traced_header(known.name.lower(), shapes, dtype, Signal())
        self._box()

    @classmethod
    def of(cls, image: object, orientation: int | str = "auto") -> "Frame":
        """The frame of anything that `preprocess` takes, with its matrix, range and interlacing.

        `"auto"` is the orientation of a Pillow image's EXIF, a PyAV frame's display matrix, or a `Frame`.
        The frame shares the image's memory where `preprocess` would read that in place.

        >>> import numpy as np
        >>> Frame.of(np.zeros((480, 640, 3), np.uint8), orientation=6)
        <RGB frame of 640 x 480, orientation 6>
        """
        is_auto = isinstance(orientation, str) and orientation.lower() == "auto"
        if isinstance(image, (list, tuple)):
            raise TypeError(
                f"Frame.of takes one image or batch, not a {type(image).__name__}; call it on each"
            )
        if isinstance(image, Frame):
            frame = image._cropped(image._crop)
        elif found := decoded.of(image):
            frame = object.__new__(cls)
            frame._format, frame._planes = FORMATS[found.format].name, tuple(found.arrays)
            frame._crop = found.crop
            frame._colours, frame._is_in_blocks = found.signal, found.is_in_blocks
            orientation = decoded.orientation_of(image) if is_auto else orientation
        else:
            is_tensor = is_instance(image, "torch", "Tensor")  # It may be one that is being traced.
            shape = tuple(loaded["torch"].Tensor.size(image)) if is_tensor else as_plane(image).shape
            frame = cls(bare_format(shape), image)
        if not isinstance(orientation, str) or not is_auto:
            frame._turn(_checked_orientation(orientation))
        return frame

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
        return self._cropped((top + index(rows[0]), left + index(columns[0]), len(rows), len(columns)))

    def __repr__(self) -> str:
        header, _ = self._look()
        return f"<{described(header, self._box(), self._orientation)}>"

    def _cropped(self, box: Box | None) -> "Frame":
        frame = object.__new__(type(self))
        frame._format, frame._planes, frame._colours = self._format, self._planes, self._colours
        frame._orientation, frame._is_in_blocks, frame._crop = self._orientation, self._is_in_blocks, box
        return frame

    def _with_planes(self, planes: tuple[object, ...]) -> "Frame":
        frame = self._cropped(self._crop)
        frame._planes = planes
        return frame

    def _turn(self, orientation: int) -> None:
        """Give a new frame another orientation. Its crop keeps the same pixels."""
        if self._crop is not None:
            stored = self._stored_size()
            in_storage = turned(self._crop, stored, TURNS[self._orientation], backwards=True)
            self._crop = turned(in_storage, stored, TURNS[orientation], backwards=False)
        self._orientation, self._whole = orientation, Frame._whole

    def _stored_size(self) -> Size:
        first = self._planes[0]
        if self._is_in_blocks:
            header, _ = self._look()
            return header.height, header.width
        if type(first) is ndarray:
            shape = first.shape
        elif is_instance(first, "torch", "Tensor"):
            shape = loaded["torch"].Tensor.size(first)  # A subclass may override `shape`.
        else:
            shape = as_plane(first).shape
        _, height, width = extents_of(FORMATS[self._format.lower()], shape, len(self._planes))
        return height, width

    def _box(self) -> Box:
        if self._crop is not None:
            return self._crop
        first, (known_shape, box) = self._planes[0], self._whole
        if type(first) is ndarray and first.shape == known_shape:
            return box
        box = whole_box(*self._stored_size(), self._orientation)
        if type(first) is ndarray:
            self._whole = first.shape, box
        return box

    def _look(self) -> tuple[Header, list[Operand]]:
        """The planes are checked at each use, since an array's memory can shrink."""
        known, header = self._seen
        if header is not None:
            planes = list(map(source, self._planes))
            if [(plane.layout, plane.dtype, plane.device) for plane in planes] == known:
                return header, planes
        name, signal = self._format.lower(), Signal(*self._colours)
        header, planes = checked_planes(name, self._planes, signal, self._is_in_blocks)
        if not (planes[0].traced or planes[0].lazy):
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


def _checked_orientation(orientation: object) -> int:
    if type(orientation) is int and 1 <= orientation <= 8:
        return orientation
    is_integer = hasattr(orientation, "__index__") and not isinstance(orientation, bool)
    if not is_integer or getattr(orientation, "ndim", 0) or not 1 <= index(orientation) <= 8:  # type: ignore[arg-type]
        raise ValueError(
            f"orientation is {orientation!r}, but must be one of EXIF's numbers from 1 to 8: "
            "6 turns a picture clockwise, 8 the other way, and 3 upside down"
        )
    return index(orientation)  # type: ignore[arg-type]


def whole_box(height: int, width: int, orientation: int) -> Box:
    """Of a frame that is stored with that size."""
    return (0, 0, width, height) if orientation > 4 else (0, 0, height, width)


def turned(box: Box, stored: Size, turn: int, backwards: bool) -> Box:
    """From the stored frame to the upright one, or `backwards`."""
    top, left, height, width = box
    if backwards and turn & TRANSPOSED:
        top, left, height, width = left, top, width, height
    top = stored[0] - top - height if turn & UPSIDE_DOWN else top
    left = stored[1] - left - width if turn & MIRRORED else left
    return (left, top, width, height) if turn & TRANSPOSED and not backwards else (top, left, height, width)


def bare_format(shape: Shape) -> str:
    if len(shape) in (3, 4):
        for samples, name in ((3, "rgb"), (1, "gray"), (4, "rgba")):
            if shape[-1] == samples:
                return name
    if len(shape) == 2:
        return "gray"
    advice = PLANAR_ADVICE if len(shape) in (3, 4) and shape[-3] in (1, 3, 4) else ""
    raise ValueError(
        f"an array of shape {shape} is no frame: pass (H, W), (H, W, 3), (H, W, 4), a batch (N, H, W, C), "
        f"or for any other channels armcl.Frame('HWC', x){advice}"
    )


def described(header: Header, box: Box, orientation: int) -> str:
    kind, (top, left, height, width) = header.kind, box
    format, signal = FORMATS[kind.format], kind.signal
    what = f"batch of {header.batch} frames" if header.batch is not None else "frame"
    text = f"{f'{kind.channels}-channel' if kind.channels else format.name} {what} of {height} x {width}"
    if box != whole_box(header.height, header.width, orientation):
        text += f" from ({top}, {left})"
    if kind.dtype:
        text += f", {kind.dtype}"
    if orientation != 1:
        text += f", orientation {orientation}"
    if format.model is Model.YUV:
        text += f", {signal.matrix} {'full' if signal.full_range else 'limited'}"
        if signal.interlaced:
            text += ", interlaced"
    return text


def checked_planes(
    name: str, arrays: Sequence[object], signal: Signal, is_in_blocks: bool
) -> tuple[Header, list[Operand]]:
    planes = list(map(as_plane, arrays))
    first, dtype = planes[0], planes[0].dtype_name()
    for plane in planes[1:]:
        if plane.dtype is not first.dtype and plane.dtype_name() != dtype:
            raise TypeError(
                f"{FORMATS[name].name} has planes of {dtype} and of {plane.dtype_name()}; all need one dtype"
            )
        if plane.device is not first.device or plane.lazy is not first.lazy:
            check_one_device(planes, lambda: [f"plane {i}" for i in range(len(planes))])
    if is_in_blocks:
        if not first.on_host:
            raise ValueError(
                f"the frame lies in {len(planes)} blocks on {first.place()}; only the CPU reads those"
            )
        return header_of_blocks(name, [plane.layout for plane in planes], dtype, signal), planes
    return header_for(name, planes, dtype, signal), planes


def header_for(name: str, planes: list[Operand], dtype: str, signal: Signal) -> Header:
    if planes[0].traced or planes[0].lazy:
        return traced_header(name, [plane.shape for plane in planes], dtype, signal)
    return header_of(name, tuple([plane.layout for plane in planes]), dtype, signal)


def as_plane(array: object) -> Operand:
    if type(array) is ndarray:
        return source(array)
    if is_instance(array, "PIL.Image", "Image") and (mode := getattr(array, "mode", "")) not in _PLAIN_MODES:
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
    if plane.lazy and any(map(isnan, plane.shape)):
        raise ValueError(
            f"the frame is a Dask array of shape {plane.shape}, with chunks of unknown size; "
            "call its compute_chunk_sizes() first"
        )
    return plane
