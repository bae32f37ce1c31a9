"""Pillow's images, PyAV's frames and `Frame`s as pictures, and a stand-in for a Pillow image."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from armcl._arrays.downloads import downloaded
from armcl._arrays.frames import Frame
from armcl._fuse.pictures import Filter, Picture, draw
from armcl._fuse.record import note_left
from armcl._process.imported import is_instance

_CHANNELS = {"RGB": 3, "L": 1}
_TALLEST = 100  # Times its width. Pillow resizes a taller image down first, which can differ by many levels.
_FILTERS = {
    Image.Resampling.NEAREST: Filter("nearest", False),
    Image.Resampling.BILINEAR: Filter("bilinear", True),
    Image.Resampling.BICUBIC: Filter("bicubic", True),
    Image.Resampling.LANCZOS: Filter("lanczos", True),
}


def is_frame(value: object) -> bool:
    """Whether it is one that only armcl reads."""
    return isinstance(value, Frame) or is_instance(value, "av", "VideoFrame")


def picture_of_frame(image: object) -> Picture:
    """It stands for an image in RGB. A PyAV frame is taken as it is stored, as its `to_image` takes it."""
    frame = image if isinstance(image, Frame) else Frame.of(image, orientation=1)
    header, _ = frame._look()
    if header.kind.dtype or header.kind.channels not in (0, 3):
        raise TypeError(f"{frame} has no colours of 8 bits; pass an array of it, as the original takes")
    return Picture.of(frame, 3, frame.size, 1 if header.batch is None else header.batch)


def picture_of_image(image: Image.Image, to_rgb: bool = False) -> Picture | None:
    """As it is stored. `to_rgb` repeats grey, and lays alpha over white."""
    image.load()  # That may change its mode.
    mode = image.mode
    if (
        not (mode in _CHANNELS or (to_rgb and mode == "RGBA"))
        or "transparency" in image.info
        or 0 in image.size
    ):
        return None
    frame = Frame.of(image, orientation=1)
    return Picture.of(
        frame, 3 if to_rgb else _CHANNELS[mode], image.size[::-1], background=255 if mode == "RGBA" else None
    )


class DeferredImage(Image.Image):  # type: ignore[misc]
    """It notes resizes, crops and mirroring. Anything else finds its pixels made."""

    def __init__(self, picture: Picture, info: dict[str, object], image: Image.Image | None = None) -> None:
        self.picture, self.info, self._image = picture, info, image
        self._mode, self._size = "RGB" if picture.look.channels == 3 else "L", picture.look.size[::-1]
        self.palette, self._readonly, self._exif = None, 0, None

    def pixels(self) -> NDArray[np.uint8]:
        """`(H, W, C)`."""
        levels = np.asarray(downloaded(draw([self.picture], "NHWC")))
        return levels.reshape(*self.picture.look.size, -1)

    def value(self) -> Image.Image:
        if self._image is None:
            image = Image.fromarray(np.asarray(self))
            self._image = image.copy() if image.readonly else image
            self._image.info = self.info.copy()
        return self._image

    @property
    def __array_interface__(self) -> object:
        if self._image is not None:
            return self._image.__array_interface__
        pixels = self.pixels() if self.mode == "RGB" else self.pixels()[..., 0]
        return {**pixels.__array_interface__, "data": pixels.data}

    @property
    def _im(self) -> object:
        note_left("Pillow's own steps")
        return self.value().im

    def _then(self, picture: Picture | None) -> "DeferredImage | None":
        return picture and DeferredImage(picture, self.info)

    def _settled(self) -> Picture:
        return Picture.of(Frame.of(self.value(), orientation=1), *self.picture.look[:2])

    def resize(self, size: tuple[int, int], resample: object = None, **rest: object) -> Image.Image:
        (width, height), filter = map(int, size), _FILTERS.get(resample)
        if any(rest.values()) or not filter or min(width, height) < 1 or self.height > _TALLEST * self.width:
            note_left("resize")
            return self.value().resize(size, resample, **rest)
        new = (height, width), filter
        return self._then(self.picture.resized(*new) or self._settled().resized(*new))

    def crop(self, box: tuple[float, float, float, float]) -> Image.Image:
        left, top, right, bottom = [int(round(edge)) for edge in box]  # noqa: RUF046
        if right <= left or bottom <= top:
            return self.value().crop(box)
        window = top, left, (bottom - top, right - left)
        return self._then(self.picture.windowed(*window) or self._settled().windowed(*window))

    def transpose(self, method: object) -> Image.Image:
        if method != Image.Transpose.FLIP_LEFT_RIGHT:
            note_left("transpose")
            return self.value().transpose(method)
        return self._then(self.picture.mirrored())
