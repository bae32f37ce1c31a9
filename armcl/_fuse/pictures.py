"""The steps that one call of `preprocess` can take, gathered one at a time.

A method gives None if its step cannot join those before it. The caller then makes the picture, and starts
another from that.
"""

from collections.abc import Sequence
from typing import NamedTuple

from armcl._arrays.frames import Frame
from armcl._functions.frames import preprocess
from armcl._fuse import record
from armcl._fuse.affines import AS_FLOAT, Affine, Numbers, in_turn
from armcl._images.placement import Placement, Size

Corner = tuple[int, int]


class Filter(NamedTuple):
    interpolation: str
    antialias: bool


class Look(NamedTuple):
    """All that the pictures of one call share."""

    channels: int
    size: Size
    is_float: bool = False  # Whether its frames are.
    background: int | None = None
    filter: Filter | None = None
    fill: Numbers | None = None  # None until there is a border.
    is_fill_converted: bool = False  # Whether the border came after `affine`.
    affine: Affine | None = None


class Picture(NamedTuple):
    """`count` frames of `source_size`, resized to `size`, at `corner` of a result that may be mirrored."""

    frame: Frame
    count: int  # type: ignore[assignment]
    source_size: Size
    size: Size
    look: Look
    corner: Corner = (0, 0)
    is_mirrored: bool = False

    @classmethod
    def of(
        cls,
        frame: Frame,
        channels: int,
        size: Size,
        count: int = 1,
        is_float: bool = False,
        background: int | None = None,
    ) -> "Picture":
        return cls(frame, count, size, size, Look(channels, size, is_float, background))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.look.channels, *self.look.size

    @property
    def is_batch(self) -> bool:
        return self.frame._look()[0].batch is not None

    def frames(self, start: int, stop: int) -> "Picture":
        """Some of a batch."""
        planes = tuple([plane[start:stop] for plane in self.frame._planes])  # type: ignore[index]
        return self._replace(frame=self.frame._with_planes(planes), count=stop - start)

    def resized(self, size: Size, filter: Filter) -> "Picture | None":
        look = self.look
        if look.filter or look.affine or self.is_mirrored or self._has_border():
            return None
        resized = Look(look.channels, size, look.is_float, look.background, filter)
        return Picture(self._visible(), self.count, look.size, size, resized)

    def windowed(self, top: int, left: int, size: Size, fill: Numbers = (0,)) -> "Picture | None":
        """A crop, a pad or both: `fill` is wherever the window reaches outside."""
        look, (height, width) = self.look, size
        if self.is_mirrored:
            left = look.size[1] - left - width
        if top < 0 or left < 0 or top + height > look.size[0] or left + width > look.size[1]:
            border = fill, look.affine is not None
            if self._has_border() and border != (look.fill, look.is_fill_converted):
                return None
            if self._is_cut():  # What was cut off would show again.
                if look.filter or self._has_border():
                    return None
                self = self._replace(
                    frame=self._visible(), source_size=look.size, size=look.size, corner=(0, 0)
                )
            look = look._replace(fill=fill, is_fill_converted=border[1])
        corner = self.corner[0] - top, self.corner[1] - left
        look = Look(look.channels, size, *look[2:])
        return Picture(self.frame, self.count, self.source_size, self.size, look, corner, self.is_mirrored)

    def mirrored(self) -> "Picture":
        return self._replace(is_mirrored=not self.is_mirrored)

    def converted(self, affine: Affine) -> "Picture":
        channels, size, is_float, background, filter, fill, is_fill_converted, earlier = self.look
        fill = affine.of(fill) if fill and is_fill_converted else fill
        affine = in_turn(earlier, affine)
        look = Look(channels, size, is_float, background, filter, fill, is_fill_converted, affine)
        return Picture(
            self.frame, self.count, self.source_size, self.size, look, self.corner, self.is_mirrored
        )

    def _has_border(self) -> bool:
        (top, left), (height, width), (rows, columns) = self.corner, self.size, self.look.size
        return top > 0 or left > 0 or top + height < rows or left + width < columns

    def _is_cut(self) -> bool:
        (top, left), (height, width), (rows, columns) = self.corner, self.size, self.look.size
        return top < 0 or left < 0 or top + height > rows or left + width > columns

    def _visible(self) -> Frame:
        """Of a picture that is not resized, and has no border."""
        (top, left), (rows, columns) = self.corner, self.look.size
        return (
            self.frame
            if self.size == self.look.size
            else self.frame[-top : rows - top, -left : columns - left]
        )

    def steps(self) -> str:
        look, filter = self.look, self.look.filter
        steps = {
            "background": look.background is not None,
            f"{'antialiased ' * filter.antialias}{filter.interpolation} resize" if filter else "": filter,
            "crop": self._is_cut() or self.frame._crop not in (None, (0, 0, *self.frame._stored_size())),
            "pad": self._has_border(),
            "flip": self.is_mirrored,
            "normalize": look.affine not in (None, AS_FLOAT),
        }
        return ", ".join([step for step, is_taken in steps.items() if is_taken])


def draw(pictures: Sequence[Picture], layout: str, out: object = None) -> object:
    """One call for pictures of one look."""
    first = pictures[0]
    channels, size, is_float, background, filter, fill, is_fill_converted, affine = first.look
    frames: object = first.frame
    fit: object = "stretch"
    flip: object = first.is_mirrored
    if len(pictures) > 1:
        frames = [one.frame for one in pictures]
        if any(one.is_mirrored != flip for one in pictures):
            flip = [one.is_mirrored for one in pictures for _ in range(one.count)]
    if any(one.size != size or one.corner != (0, 0) for one in pictures):
        fit = [
            place
            for one in pictures
            for place in [Placement(one.source_size, one.size, one.corner)] * one.count
        ]
    if record.current.get():
        for one in pictures:
            record.note_fused(one.steps())
    interpolation, antialias = filter or ("bilinear", False)
    return preprocess(
        frames,
        size,
        fit=fit,
        interpolation=interpolation,
        antialias=antialias,
        fill=fill if fill and not is_fill_converted else 0,
        pad_value=fill if is_fill_converted else None,
        background=background,
        flip=flip,
        mean=affine and affine.mean,
        scale=affine and affine.scale,
        channels="GRAY" if channels == 1 else "RGB",
        layout=layout,
        dtype="float32" if affine or is_float else "uint8",
        out=out,
    )
