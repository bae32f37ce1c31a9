"""Pixel formats as data, in the manner of FFmpeg's `AVPixFmtDescriptor`.

To add one, declare it in `_DECLARED`. If no format has its `sampling` yet, each back end also needs a reader
for that: see `_cpu/images/reading.py` and `_gpu/resize.cl`.
"""

from collections.abc import Container
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from armcl._plan.extents import ceil_div


class Model(IntEnum):
    GRAY = 0
    RGB = 1
    YUV = 2


class Component(NamedTuple):
    """Where the samples of one of R, G and B, or of Y, U and V, lie: FFmpeg's `AVComponentDescriptor`."""

    plane: int
    step: int  # Bytes from one pixel's sample to the next.
    offset: int  # Bytes before the first in a row.
    shift: int = 0  # Bits below the value.
    depth: int = 8  # Bits of the value. Above 8, a sample is a 16-bit word.


class Sampling(NamedTuple):
    """What decides which reader a format needs."""

    model: Model
    depth: int
    log2_chroma_w: int


class PlaneForm(NamedTuple):
    samples: int  # For each column of the plane's array: the extent of its last axis, if above 1.
    is_chroma: bool  # Whether it has the chroma's height and width.
    letters: str  # Its components, for messages.


@dataclass
class PixelFormat:
    name: str
    model: Model
    components: tuple[Component, ...]  # R, G and B; Y, U and V; or gray alone. Alpha is left out.
    log2_chroma_w: int = 0
    log2_chroma_h: int = 0
    aliases: tuple[str, ...] = ()  # FFmpeg's names.
    by_name: bool = True  # Whether `Frame` takes it. The others come only with PyAV's frames.
    planes: tuple[PlaneForm, ...] = field(init=False)

    def __post_init__(self) -> None:
        letters = "L" if self.model is Model.GRAY else self.model.name
        forms = []
        for plane in range(1 + max([component.plane for component in self.components])):
            own = [
                (one.offset, one.step, letters[i])
                for i, one in enumerate(self.components)
                if one.plane == plane
            ]
            names = "".join([letter for _, _, letter in sorted(own)])
            is_chroma = self.model is Model.YUV and "Y" not in names
            forms.append(PlaneForm(min([step for _, step, _ in own]) // self.sample_bytes, is_chroma, names))
        self.planes = tuple(forms)

    @property
    def sample_bytes(self) -> int:
        return 1 if self.components[0].depth <= 8 else 2

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.model, self.components[0].depth, self.log2_chroma_w)

    @property
    def is_420(self) -> bool:
        return self.log2_chroma_w == self.log2_chroma_h == 1

    def check_reader(self, readers: Container[Sampling], device: str) -> None:
        """Raise unless one of a back end's readers can read it. Each takes components that are alike."""
        are_alike = len({(component.shift, component.depth) for component in self.components}) == 1
        if not (are_alike and self.sampling in readers):
            model, depth, log2_chroma_w = self.sampling
            raise NotImplementedError(
                f"{self.name} is declared, but {device} has no reader for {model.name} of {depth} bits with "
                f"log2_chroma_w {log2_chroma_w}"
            )


def _packed(order: str, letters: str = "RGB") -> tuple[Component, ...]:
    """Components that share one plane, whose samples repeat in that order."""
    return tuple([Component(0, len(order) // order.count(one), order.index(one)) for one in letters])


def _planar(order: str, letters: str = "YUV", depth: int = 8) -> tuple[Component, ...]:
    return tuple([Component(order.index(one), ceil_div(depth, 8), 0, 0, depth) for one in letters])


def _semi_planar(chroma: str, shift: int = 0, depth: int = 8) -> tuple[Component, ...]:
    size = ceil_div(depth, 8)
    u, v = (Component(1, 2 * size, chroma.index(one) * size, shift, depth) for one in "UV")
    return Component(0, size, 0, shift, depth), u, v


_GRAY, _RGB, _YUV = Model
_DECLARED = [
    PixelFormat("GRAY", _GRAY, (Component(0, 1, 0),), aliases=("gray8",)),
    PixelFormat("RGB", _RGB, _packed("RGB"), aliases=("rgb24",)),
    PixelFormat("BGR", _RGB, _packed("BGR"), aliases=("bgr24",)),
    PixelFormat("RGBA", _RGB, _packed("RGBA"), aliases=("rgb0",)),
    PixelFormat("BGRA", _RGB, _packed("BGRA"), aliases=("bgr0",)),
    PixelFormat("NV12", _YUV, _semi_planar("UV"), 1, 1),
    PixelFormat("NV21", _YUV, _semi_planar("VU"), 1, 1),
    PixelFormat("I420", _YUV, _planar("YUV"), 1, 1, aliases=("yuv420p", "yuvj420p")),
    PixelFormat("YV12", _YUV, _planar("YVU"), 1, 1),
    PixelFormat("YUYV", _YUV, _packed("YUYV", "YUV"), 1, 0, aliases=("yuyv422",)),
    PixelFormat("UYVY", _YUV, _packed("UYVY", "YUV"), 1, 0, aliases=("uyvy422",)),
    PixelFormat("P010", _YUV, _semi_planar("UV", shift=6, depth=10), 1, 1, aliases=("p010le",)),
    PixelFormat("yuv420p10le", _YUV, _planar("YUV", depth=10), 1, 1),
    PixelFormat("yuv422p", _YUV, _planar("YUV"), 1, 0, aliases=("yuvj422p",), by_name=False),
    PixelFormat("yuv444p", _YUV, _planar("YUV"), 0, 0, aliases=("yuvj444p",), by_name=False),
    PixelFormat("yuv440p", _YUV, _planar("YUV"), 0, 1, aliases=("yuvj440p",), by_name=False),
    PixelFormat("yuv422p10le", _YUV, _planar("YUV", depth=10), 1, 0, by_name=False),
    PixelFormat("yuv444p10le", _YUV, _planar("YUV", depth=10), 0, 0, by_name=False),
    PixelFormat("yuv440p10le", _YUV, _planar("YUV", depth=10), 0, 1, by_name=False),
    PixelFormat("argb", _RGB, _packed("ARGB"), aliases=("0rgb",), by_name=False),
    PixelFormat("abgr", _RGB, _packed("ABGR"), aliases=("0bgr",), by_name=False),
    PixelFormat("gbrp", _RGB, _planar("GBR", "RGB"), by_name=False),
]

# By every name and alias, in lower case.
FORMATS = {name.lower(): one for one in _DECLARED for name in (one.name, *one.aliases)}


def is_full_range(name: str) -> bool:
    """Whether FFmpeg's name for a format says so."""
    return name.lower().startswith("yuvj")
