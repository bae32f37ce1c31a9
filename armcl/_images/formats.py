"""Pixel formats as data, in the manner of FFmpeg's `AVPixFmtDescriptor`.

To add one, declare it in `_DECLARED`. If no format has its `sampling` yet, each back end also needs a reader
for that: see `_cpu/images/reading.py` and `_gpu/pixels.cl`.
"""

from collections.abc import Container
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from armcl._plan.extents import ceil_div


class Model(IntEnum):
    GRAY = 0
    RGB = 1
    YUV = 2
    PALETTE = 3  # An index, and then a table of 256 times blue, green, red and alpha.
    BANDS = 4  # Any number of channels, which mean nothing to armcl.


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
    components: tuple[Component, ...]  # R, G and B; Y, U and V; or gray alone.
    log2_chroma_w: int = 0
    log2_chroma_h: int = 0
    aliases: tuple[str, ...] = ()  # FFmpeg's names.
    alpha: Component | None = None
    planes: tuple[PlaneForm, ...] = field(init=False)

    def __post_init__(self) -> None:
        letters = self.model.name if self.model in (Model.RGB, Model.YUV) else "L"
        named = dict(zip(letters, self.components, strict=True)) | ({"A": self.alpha} if self.alpha else {})
        forms = []
        for plane in range(1 + max([component.plane for component in named.values()])):
            own = [(one.offset, one.step, letter) for letter, one in named.items() if one.plane == plane]
            names = "".join([letter for _, _, letter in sorted(own)])
            is_chroma = "Y" not in names and ("U" in names or "V" in names)
            forms.append(PlaneForm(min([step for _, step, _ in own]) // self.sample_bytes, is_chroma, names))
        self.planes = tuple(forms)

    @cached_property
    def has_alpha(self) -> bool:
        return self.alpha is not None or self.model is Model.PALETTE

    @cached_property
    def takes_any_type(self) -> bool:
        """Whether it only says in what order channels lie."""
        return (
            self.model in (Model.GRAY, Model.RGB, Model.BANDS) and self.sample_bytes == len(self.planes) == 1
        )

    @cached_property
    def sample_bytes(self) -> int:
        return 1 if self.components[0].depth <= 8 else 2

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.model, self.components[0].depth, self.log2_chroma_w)

    @cached_property
    def is_420(self) -> bool:
        return self.log2_chroma_w == self.log2_chroma_h == 1 and not self.alpha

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


def _rgb(name: str, order: str, *aliases: str) -> PixelFormat:
    """In the `order` of its bytes, 0 stands for one that means nothing."""
    alpha = _packed(order, "A")[0] if "A" in order else None
    return PixelFormat(name, Model.RGB, _packed(order), aliases=aliases, alpha=alpha)


_GRAY, _RGB, _YUV, _PALETTE, _BANDS = Model
_SUBSAMPLINGS = {"420": (1, 1), "422": (1, 0), "440": (0, 1), "444": (0, 0)}
_BYTE = (Component(0, 1, 0),)
_DECLARED = [
    PixelFormat("GRAY", _GRAY, _BYTE, aliases=("gray8",)),
    _rgb("RGB", "RGB", "rgb24"),
    _rgb("BGR", "BGR", "bgr24"),
    _rgb("RGBA", "RGBA"),
    _rgb("BGRA", "BGRA"),
    PixelFormat("HWC", _BANDS, _BYTE),
    PixelFormat("CHW", _BANDS, _BYTE),
    PixelFormat("NV12", _YUV, _semi_planar("UV"), 1, 1),
    PixelFormat("NV21", _YUV, _semi_planar("VU"), 1, 1),
    PixelFormat("NV16", _YUV, _semi_planar("UV"), 1, 0),
    PixelFormat("I420", _YUV, _planar("YUV"), 1, 1, aliases=("yuv420p", "yuvj420p")),
    PixelFormat("YV12", _YUV, _planar("YVU"), 1, 1),
    PixelFormat("YUYV", _YUV, _packed("YUYV", "YUV"), 1, 0, aliases=("yuyv422",)),
    PixelFormat("UYVY", _YUV, _packed("UYVY", "YUV"), 1, 0, aliases=("uyvy422",)),
    PixelFormat("P010", _YUV, _semi_planar("UV", shift=6, depth=10), 1, 1, aliases=("p010le",)),
    PixelFormat("P012", _YUV, _semi_planar("UV", shift=4, depth=12), 1, 1, aliases=("p012le",)),
    *[
        PixelFormat(f"yuv{name}p", _YUV, _planar("YUV"), *logs, aliases=(f"yuvj{name}p",))
        for name, logs in {**_SUBSAMPLINGS, "411": (2, 0)}.items()
        if name != "420"
    ],
    *[
        PixelFormat(f"yuv{name}p{depth}le", _YUV, _planar("YUV", depth=depth), *logs)
        for depth in (10, 12)
        for name, logs in _SUBSAMPLINGS.items()
    ],
    PixelFormat("yuva420p", _YUV, _planar("YUV"), 1, 1, alpha=Component(3, 1, 0)),
    *[PixelFormat(f"gray{depth}le", _GRAY, (Component(0, 2, 0, 0, depth),)) for depth in (10, 12, 14, 16)],
    PixelFormat("ya8", _GRAY, (Component(0, 2, 0),), alpha=Component(0, 2, 1)),
    PixelFormat("pal8", _PALETTE, _BYTE),
    *[_rgb(order.lower(), order) for order in ("ARGB", "ABGR", "RGB0", "BGR0", "0RGB", "0BGR")],
    PixelFormat("gbrp", _RGB, _planar("GBR", "RGB")),
]

# By every name and alias, in lower case.
FORMATS = {name.lower(): one for one in _DECLARED for name in (one.name, *one.aliases)}
FORMATS["gray16be"] = FORMATS["gray16le"]  # As PNG has it. The planes' dtype tells the order of bytes.


def is_full_range(name: str) -> bool:
    """Whether FFmpeg's name for a format says so."""
    return name.lower().startswith("yuvj")
