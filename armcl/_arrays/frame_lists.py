"""The first argument of `preprocess`: one frame or a list of them, in any of the forms that it takes."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy import ndarray

from armcl._arrays import decoded
from armcl._arrays.frames import (
    Box,
    Frame,
    as_plane,
    bare_format,
    checked_planes,
    described,
    header_for,
    whole_box,
)
from armcl._arrays.groups import Group, check_one_device
from armcl._arrays.operand import Operand
from armcl._cpu.backend import survey_images
from armcl._images.placement import Size
from armcl._images.plan import TURNS, Crop
from armcl._images.planes import FrameKind, Header, Plane, Signal
from armcl._plan.extents import surely
from armcl._plan.layout import reach
from armcl._process.warning import warn

SURVEYED_FROM = 3  # Arrays. Fewer are looked at sooner one by one, on Zen 3.
_PLAIN = Signal()
_new_tuple = tuple.__new__  # It takes a third of the time of a named tuple's constructor.
_pack_crop = Crop.packer(
    "kind", "planes", "slot", "batch", "frame_height", "frame_width", "turn", "top", "left", "height", "width"
)


class Item(NamedTuple):
    header: Header
    box: Box  # In the upright frame.
    orientation: int
    slot: int  # The number of its first array, among those of all items.


class FramesKey(NamedTuple):
    """All that a plan knows of its frames."""

    kinds: tuple[FrameKind, ...]
    frame_count: int
    is_batch: bool
    has_one_array: bool


class Frames(Group):
    """A list of arrays that are alike is surveyed at once, and Python looks at each only if need be."""

    def __init__(self, frames: object) -> None:
        self.listed = isinstance(frames, (list, tuple))
        self.is_bare = not (self.listed or isinstance(frames, Frame))  # It is one array, as it was given.
        given = self._given = tuple(cast("Sequence[object]", frames)) if self.listed else (frames,)
        if not given:
            raise ValueError("frames is an empty list; pass at least one frame")
        self._items: list[Item] = []
        self._arrays: list[Operand] = []
        self._kinds: dict[FrameKind, int] = {}  # With the number of each.
        self._count, self._surveyed = 0, None
        if len(given) >= SURVEYED_FROM and getattr(given[0], "ndim", 4) < 4:
            self._read(given[:1])
            first = self._arrays[0]
            surveyed = first.survey(given)
            self._surveyed = surveyed and survey_images()(
                surveyed, first.itemsize, self._items[0].header.planes
            )
        if self._surveyed:
            self._count = len(given)
        else:
            self._read(given[len(self._items) :])
            if len(given) > 1:
                check_one_device(self._arrays, self.names)
        is_batch = self.listed or self._items[0].header.batch is not None
        has_one_array = len(given) == len(self._arrays) == 1
        self._key = FramesKey(tuple(self._kinds), self._count, is_batch, has_one_array)
        super().__init__(self._arrays[0])
        if self.lazy and self.listed:
            raise TypeError(
                "frames is a list of Dask arrays; pass one batch, such as dask.array.stack(frames)"
            )

    @property
    def items(self) -> list[Item]:
        self._read_rest()
        return self._items

    def _read_rest(self) -> None:
        if len(self._items) < len(self._given):
            self._read(self._given[len(self._items) :])

    def _read(self, given: Sequence[object]) -> None:
        items, arrays, last_planes, last_header = self._items, self._arrays, None, None
        try:
            for frame in given:
                if not isinstance(frame, Frame):
                    (header, operands, box), last_planes, orientation = _seen(frame), None, 1
                else:
                    if frame._planes is not last_planes:  # The crops of one frame share one look.
                        (header, operands), last_planes = frame._look(), frame._planes
                    box, orientation = frame._crop, frame._orientation
                if header is not last_header:
                    kind, count, height, width, _ = last_header = header
                    if self.listed and count is not None and surely(count == 0):
                        raise ValueError("it is an empty batch; leave it out of the list")
                    self._kinds.setdefault(kind, len(self._kinds))
                whole = whole_box(height, width, orientation)
                if box is not None:
                    (top, left, rows, columns), (_, _, most_rows, most_columns) = box, whole
                    if operands[0].traced or top + rows > most_rows or left + columns > most_columns:
                        _check_crop(box, most_rows, most_columns)
                items.append(_new_tuple(Item, (header, box or whole, orientation, len(arrays))))
                arrays += operands
                self._count += 1 if count is None else count
        except (TypeError, ValueError) as error:
            if self.listed:
                error.args = (f"frames[{len(items)}]: {error}",)
            raise

    def as_frames(self) -> list[Frame]:
        """One for each item."""
        return [Frame.of(one, item.orientation) for one, item in zip(self._given, self.items, strict=True)]

    def sizes(self) -> list[Size]:
        """That of each item."""
        if self._surveyed:
            crops = np.frombuffer(self._surveyed.crops, Crop.dtype)
            return list(zip(crops["height"].tolist(), crops["width"].tolist(), strict=True))
        return [(height, width) for _, (_, _, height, width), _, _ in self._items]

    def records(self) -> tuple[bytes, bytes]:
        """The planes and the crops of a `FrameTable`."""
        if self._surveyed:
            return self._surveyed.planes, self._surveyed.crops
        planes, crops, last = [], [], None
        plane_count = 0
        for header, box, orientation, slot in self._items:
            if header is not last:
                last, first_plane = header, plane_count
                kind, batch = self._kinds[header.kind], header.batch or 1
                planes.append(header.planes)
                plane_count += len(header.planes) // Plane.nbytes
            turn = TURNS[orientation]
            crops.append(_pack_crop(kind, first_plane, slot, batch, header.height, header.width, turn, *box))
        return b"".join(planes), b"".join(crops)

    def near(self, dst: Operand) -> list[Operand]:
        """Those of its arrays that may lie where `dst` does."""
        if len(self._given) == 1:
            return self._arrays
        if self._surveyed:
            planes, (low, high) = np.frombuffer(self._surveyed.planes, Plane.dtype), reach(dst.layout)
            distances = dst.address - np.frombuffer(self._surveyed.addresses, np.int64)
            if not ((planes["low"] - high < distances) & (distances < planes["high"] - low)).any():
                return []
        return list({id(one): one for one in self.arrays}.values())

    @property
    def key(self) -> FramesKey:
        return self._key

    @property
    def signature(self) -> tuple[bool, tuple[Item, ...]]:
        return self.listed, tuple(self.items)

    @property
    def arrays(self) -> list[Operand]:
        self._read_rest()
        return self._arrays

    @property
    def addresses(self) -> "array[int]":
        return self._surveyed.addresses if self._surveyed else super().addresses

    def names(self) -> list[str]:
        names, stops = [], [*[item.slot for item in self.items[1:]], len(self.arrays)]
        for i, (item, stop) in enumerate(zip(self.items, stops, strict=True)):
            frame, count = f"frames[{i}]" if self.listed else "the frame", stop - item.slot
            names += [f"plane {k} of {frame}" for k in range(count)] if count > 1 else [frame]
        return names

    @property
    def form(self) -> str:
        each = "; ".join([described(item.header, item.box, item.orientation) for item in self.items])
        return f"a list of: {each}" if self.listed else each


def _check_crop(box: Box, frame_height: int, frame_width: int) -> None:
    top, left, height, width = box
    if surely(top + height > frame_height) or surely(left + width > frame_width):
        raise ValueError(
            f"the frame's planes now have {frame_height} x {frame_width} pixels, too small for the crop "
            f"of {height} x {width} from ({top}, {left}); crop the frame again"
        )


def _seen(frame: object) -> tuple[Header, list[Operand], Box | None]:
    """Anything but a `Frame`."""
    if type(frame) is not ndarray and (found := decoded.of(frame)):
        if (orientation := decoded.turn_of(frame)) != 1:
            warn(
                f"an image has orientation {orientation}, but is read as it is stored; pass "
                "armcl.Frame.of(image) to turn it upright, or Frame.of(image, orientation=1) to leave it"
            )
        return *checked_planes(found.format, found.arrays, found.signal, found.is_in_blocks), found.crop
    plane = as_plane(frame)
    return header_for(bare_format(plane.shape), [plane], plane.dtype_name(), _PLAIN), [plane], None
