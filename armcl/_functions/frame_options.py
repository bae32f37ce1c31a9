"""The arguments that `preprocess` and `warp` have in common: what becomes of each channel's values."""

import marshal
from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod
from typing import NamedTuple, cast

import numpy as np

from armcl._arrays.fills import element
from armcl._arrays.frame_lists import Frames
from armcl._arrays.operand import HOST
from armcl._arrays.standins import StandIn
from armcl._functions.arguments import cast_of, choice
from armcl._images.formats import FORMATS, Model
from armcl._images.plan import RESAMPLED, Method, mixes_to_gray
from armcl._jobs.constants import FEW, PLAIN, Unknown, given
from armcl._jobs.preprocessing import Look
from armcl._plan.extents import surely
from armcl._plan.op import SCALARS, Change, Step, op_of
from armcl._process.warning import warn

_METHODS = {
    ("nearest", False): Method.NEAREST,
    ("bilinear", False): Method.BILINEAR,
    ("bicubic", False): Method.BICUBIC,
    ("bilinear", True): Method.ANTIALIASED_BILINEAR,
    ("bicubic", True): Method.ANTIALIASED_BICUBIC,
    **{("lanczos", antialias): Method.LANCZOS for antialias in (False, True)},
    **{("area", antialias): Method.AREA for antialias in (False, True)},
}
_ORDERS = {"RGB": (0, 1, 2), "BGR": (2, 1, 0), "GRAY": (0,)}  # Which of R, G and B each channel is.
_PLAIN_OPTIONS = frozenset((*PLAIN, str, tuple, list, type(None)))
_MOST_STYLES = 32

Numbers = tuple[float, ...]


class Options(NamedTuple):
    """As the caller gave them."""

    interpolation: object
    antialias: object
    channels: object
    layout: object
    mean: object
    scale: object
    normalize: object
    fill: object
    pad_value: object = None
    background: object = None


class Style(NamedTuple):
    """Checked `Options`."""

    look: Look
    change: Change
    mean: Numbers | None
    scale: Numbers | None


_styles: dict[object, Style] = {}


def style_of(frames: Frames, dtype: object, out: object, *arguments: object) -> Style:
    """From the fields of `Options`. A loader passes the same for each image, so plain ones are remembered.

    `marshal` tells 1 from True and 0.0 from -0.0, and takes lists.
    """
    key: object = None
    if type(dtype) is str and _PLAIN_OPTIONS.issuperset(map(type, arguments)):
        try:  # noqa: SIM105
            key = frames.key.kinds, type(frames.first), dtype, marshal.dumps(arguments, 2)  # type: ignore[arg-type]
        except ValueError:
            pass
    if style := _styles.get(key):
        return style
    options = Options(*arguments)
    style = _checked(frames, dtype, out, options)
    if doubt := _doubt_of_units(frames, options, style):
        warn(doubt)
    elif key and not style.change.element and len(style.look.order) <= FEW and _is_plain(arguments):
        if len(_styles) >= _MOST_STYLES:
            _styles.clear()
        _styles[key] = style
    return style


def _is_plain(value: object) -> bool:
    """To `marshal`, an array is only its bytes."""
    return all(map(_is_plain, value)) if isinstance(value, (list, tuple)) else type(value) in _PLAIN_OPTIONS


def _doubt_of_units(frames: Frames, options: Options, style: Style) -> str:
    if not (style.mean and style.scale) or frames.key.kinds[0].dtype not in ("", "uint8"):
        return ""
    if options.normalize is not None and min(style.mean) > 255:
        return (
            f"normalize is {options.normalize!r}, but its mean is taken from values of 0 to 1; "
            "for a mean and std in levels, pass mean=mean and scale=1 / std"
        )
    if options.mean is not None and 0 < min(style.mean) <= max(style.mean) < 1 < min(style.scale):
        return (
            f"mean is {options.mean!r}, between 0 and 1, but it is taken from levels of 0 to 255; "
            "for torchvision's mean and std, pass normalize=(mean, std)"
        )
    return ""


def _checked(frames: Frames, dtype: object, out: object, options: Options) -> Style:
    method = _method_of(options.interpolation, options.antialias)
    order, resampled = _channels_of(frames, options.channels, method)
    mean, scale = _constants_of(frames, len(order), options.mean, options.scale, options.normalize)
    change = cast_of(Step.AFFINE if mean else Step.CAST, frames, resampled, dtype, out)
    look = Look(
        method,
        order,
        choice("layout", options.layout, "CHW", "HWC", "NCHW", "NHWC"),
        _fill_of(frames, len(order), change, options.fill, options.pad_value),
        options.pad_value is not None,
        () if options.background is None else _background_of(frames, order, options.background),
    )
    return Style(look, change, mean, scale)


def _method_of(interpolation: object, antialias: object) -> Method:
    name = choice("interpolation", interpolation, "bilinear", "bicubic", "nearest", "lanczos", "area")
    if getattr(antialias, "ndim", 0) or antialias not in (False, True) or (antialias and name == "nearest"):
        raise ValueError(f"antialias is {antialias!r}; it is True or False, and only False for 'nearest'")
    return _METHODS[name, bool(antialias)]


def _channels_of(frames: Frames, channels: object, method: Method) -> tuple[tuple[int, ...], str]:
    """Which of the frames' channels the result has, and the type in which they are resampled."""
    name, (kind, *others) = choice("channels", channels, "RGB", "BGR", "GRAY"), frames.key.kinds
    if not (kind.channels or kind.dtype or others):
        return _ORDERS[name], "uint8"
    for other in others:
        counts = (kind.channels or 3), (other.channels or 3)
        if other.dtype != kind.dtype or (counts[0] != counts[1] and (name == "RGB" or {*counts} != {1, 3})):
            raise ValueError(
                f"frames has both {counts[0]} channels of {kind.dtype or 'uint8'} and {counts[1]} of "
                f"{other.dtype or 'uint8'}, but one result holds only one kind; pass them in separate calls, "
                "or a gray one among colours as armcl.Frame('GRAY', x)"
            )
    order = _ORDERS[name]
    if kind.channels and name == "RGB":
        order = tuple(range(kind.channels))
    elif FORMATS[kind.format].model is Model.BANDS:
        raise ValueError(
            f"channels is {channels!r}, but the frames have {kind.channels}, which are no colours; "
            "leave it unset, or pass a slice of the channels"
        )
    dtype = kind.dtype or "uint8"
    if dtype == "uint8" or (method is Method.NEAREST and not mixes_to_gray(frames.key.kinds, order)):
        return order, dtype
    if SCALARS[dtype].name not in RESAMPLED:
        raise TypeError(
            f"the frames have dtype {dtype}, but only {', '.join(RESAMPLED)} are blended; "
            "pass interpolation='nearest', or armcl.convert(x, 'float32')"
        )
    return order, "float32"


def _constants_of(
    frames: Frames, count: int, mean: object, scale: object, normalize: object
) -> tuple[Numbers, Numbers] | tuple[None, None]:
    """The means and the scales of so many channels."""
    if normalize is not None:
        if mean is not None or scale is not None:
            raise ValueError(
                f"normalize is {normalize!r}, which takes the place of mean and scale, but mean is {mean!r} "
                f"and scale is {scale!r}; pass one or the other"
            )
        return _normalizing(normalize, count, frames.key.kinds[0].dtype or "uint8")
    if mean is None and scale is None:
        return None, None
    means = (0,) * count if mean is None else _each("mean", mean, count)
    scales = (1,) * count if scale is None else _each("scale", scale, count)
    return means, scales


def _normalizing(normalize: object, count: int, dtype: str) -> tuple[Numbers, Numbers]:
    """As a mean and a scale in the frames' own units."""
    if isinstance(normalize, StandIn) and normalize.shape[:1] == (2,):
        return (0,) * count, (1,) * count
    try:
        mean, std = cast("Sequence[object]", normalize)
    except (TypeError, ValueError):
        raise ValueError(f"normalize is {normalize!r}, but must be the pair (mean, std)") from None
    means, stds = _each("normalize's mean", mean, count), _each("normalize's std", std, count, unknown=1)
    if not all(0 < abs(one) < inf for one in stds):
        raise ValueError(f"normalize has a std of {std!r}, but divides by it; each must be finite and not 0")
    top = 1 if SCALARS[dtype].floating else SCALARS[dtype].limits[1]
    return tuple([one * top for one in means]), tuple([1 / (one * top) for one in stds])


def _fill_of(frames: Frames, count: int, change: Change, fill: object, pad_value: object) -> tuple[int, ...]:
    """The bits of each channel's: in the type that is resampled, or for a `pad_value` in the result's."""
    if pad_value is not None:
        if any(_each("fill", fill, count)):
            raise ValueError(f"fill is {fill!r} and pad_value is {pad_value!r}; pass one or the other")
        op_of(change, (), ())  # It refuses a dtype that is no number's.
        return _bits("pad_value", pad_value, count, frames.dtype_named(change.dst))
    if change.src == "uint8":
        return _levels("fill", fill, count)
    return _bits("fill", fill, count, np.dtype(np.float32) if change.src == "float32" else frames.dtype)


def _background_of(frames: Frames, order: tuple[int, ...], background: object) -> tuple[int, ...]:
    """Red, green and blue; or none, if no frame has alpha."""
    levels = _levels("background", background, len(order))
    if FORMATS[frames.key.kinds[0].format].model is Model.BANDS:
        raise ValueError(
            f"background is {background!r}, but none of the {len(order)} channels of HWC or CHW is alpha; "
            "pass armcl.Frame('RGBA', x), with a view of x that has its channels last"
        )
    kinds = [kind for kind in frames.key.kinds if FORMATS[kind.format].has_alpha]
    if kinds and kinds[0].dtype:
        raise TypeError(
            f"background is {background!r}, but only 8-bit alpha is laid over one, and the frames have "
            f"{kinds[0].dtype}; convert them to uint8, or leave background unset"
        )
    return (levels[:: -1 if order[0] else 1] * 3)[:3] if kinds else ()


def _each(name: str, value: object, count: int, unknown: float = 0) -> Numbers:
    """One number for each channel. While a call is only being checked, they may be `unknown`."""
    if type(value) is float or type(value) is int:
        return (value,) * count
    values, shape = given(name, value, HOST)
    length = prod(shape)
    if length is not count and surely(length != 1) and surely(length != count):
        raise ValueError(
            f"{name} has {length} values, of shape {shape}, but the result has {count} channels; "
            "pass one number, or one for each"
        )
    if isinstance(values, Unknown):
        return (unknown,) * count
    numbers = tuple(values.tolist()) if isinstance(values, np.ndarray) else cast(Numbers, values)
    return numbers * (count // length)


def _levels(name: str, value: object, count: int) -> tuple[int, ...]:
    if type(value) is int and 0 <= value <= 255:
        return (value,) * count
    levels = _each(name, value, count)
    if not all(0 <= level <= 255 and level % 1 == 0 for level in levels):
        raise ValueError(
            f"{name} is {value!r}, but must be whole levels from 0 to 255, before mean and scale"
        )
    return tuple(map(int, levels))


def _bits(name: str, value: object, count: int, dtype: object) -> tuple[int, ...]:
    numbers = _each(name, value, count)
    return _encoded(name, numbers, repr(numbers), dtype)


@lru_cache(maxsize=16, typed=True)  # Each number takes 10 microseconds. Their text tells 0.0 from -0.0.
def _encoded(name: str, numbers: Numbers, text: str, dtype: object) -> tuple[int, ...]:
    like = StandIn(((), (), 0), dtype)
    return tuple([int.from_bytes(element(name, one, like), "little", signed=True) for one in numbers])
