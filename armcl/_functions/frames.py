"""From a decoder's frame to a model's input."""

from math import prod
from typing import TYPE_CHECKING, cast

from armcl._arrays.frame_lists import Frames
from armcl._arrays.operand import HOST
from armcl._functions.arguments import cast_of, choice
from armcl._functions.operation import operation
from armcl._images.placement import Placement, Size, checked_fit, pair
from armcl._images.plan import Method
from armcl._jobs.constants import Constants, Unknown, given
from armcl._jobs.definitions import Arguments, Takes
from armcl._jobs.preprocessing import Fit, Preprocess, check_placements, common_size, frame_table
from armcl._jobs.request import Request
from armcl._plan.extents import surely
from armcl._plan.op import Step
from armcl._process.warning import warn

if TYPE_CHECKING:
    from torch import Tensor

_METHODS = {
    ("nearest", False): Method.NEAREST,
    ("bilinear", False): Method.BILINEAR,
    ("bicubic", False): Method.BICUBIC,
    ("bilinear", True): Method.ANTIALIASED_BILINEAR,
    ("bicubic", True): Method.ANTIALIASED_BICUBIC,
}
_ORDERS = {"RGB": (0, 1, 2), "BGR": (2, 1, 0), "GRAY": (0,)}  # Which of R, G and B each channel is.


def _preprocess_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor | None":
    """Bare frames of three axes are a batch as they lie."""
    frames, recipe = cast(Frames, request.src), cast(Preprocess, request.how)
    if (
        frames.is_bare
        and arrays[0].dim() == 4
        and len(recipe.layout) == 3
        and not isinstance(arguments["fit"], list)
    ):
        return preprocess(arrays[0], **arguments)
    return None


@operation(takes=Takes.EITHER, batched=_preprocess_batch)
def preprocess(
    frames: object,
    size: object = None,
    *,
    fit: object = "stretch",
    short_side: int | None = None,
    interpolation: str = "bilinear",
    antialias: bool = False,
    fill: object = 0,
    channels: str = "RGB",
    layout: str = "CHW",
    dtype: object = "float32",
    mean: object = None,
    scale: object = None,
    out: object = None,
) -> Request:
    """Convert the colours of frames, resize, pad and normalise them, in one pass.

    `frames` is a `Frame`, a PyAV frame, a Pillow image or a uint8 array of grey, RGB or RGBA; or a batch: an
    `(N, H, W, C)` array, or a list of any of these, of any sizes. `size` is `(height, width)`, or one number.

    `fit` is "stretch", "letterbox", "crop" (after resizing to `short_side`), "pad", or a `Placement` for all
    frames or for each. `fill` is the level, 0 to 255, around the picture. Each level `v` then becomes
    `(v - mean) * scale` as in `convert`. `fill`, `mean` and `scale` are one number, or one for each channel.

    "bilinear" has the bits of OpenCV, "nearest" those of Pillow, and "bicubic" or `antialias` those of
    PyTorch's uint8 `interpolate`. `channels` is RGB, BGR or GRAY, and `layout` CHW, HWC, NCHW or NHWC.

    >>> import numpy as np
    >>> from armcl import Frame
    >>> frame = Frame("NV12", np.full((1080 * 3 // 2, 1920), 128, np.uint8))
    >>> x = preprocess(frame, 640, fit="letterbox", fill=114, layout="NCHW", dtype="uint8")
    >>> x.shape, x[0, 0, 139:141, 0]
    ((1, 3, 640, 640), array([114, 130], dtype=uint8))
    """
    src = Frames(frames)
    order = _ORDERS[choice("channels", channels, *_ORDERS)]
    how, short_side = _fit(fit, short_side, src)
    if size is None:
        result_size = common_size(src, how)
        _warn_of_border(result_size, short_side)
    else:
        result_size = pair("size", size)
    recipe = Preprocess(
        size=result_size,
        method=_method(interpolation, antialias),
        fill=_levels(fill, len(order)),
        order=order,
        layout=choice("layout", layout, "CHW", "HWC", "NCHW", "NHWC"),
    )
    constants, step = Constants(), Step.CAST
    if mean is not None or scale is not None:
        step = Step.AFFINE
        constants.a = _each("mean", 0 if mean is None else mean, len(order))
        constants.b = _each("scale", 1 if scale is None else scale, len(order))
    if not src.traced:
        constants.frames = frame_table(src, how, short_side)
    return Request(src, recipe, out, cast_of(step, src, "uint8", dtype, out), constants)


def _fit(fit: object, short_side: object, frames: Frames) -> tuple[Fit, int | None]:
    if isinstance(fit, (list, tuple)) and all(isinstance(one, Placement) for one in fit):
        fit = tuple(fit)
    elif not isinstance(fit, Placement):
        return checked_fit(fit, short_side)
    if short_side is not None:
        raise ValueError(f"short_side is {short_side!r}, but a Placement has its own size; leave it unset")
    check_placements(frames, fit)
    return fit, None


def _method(interpolation: object, antialias: object) -> Method:
    name = choice("interpolation", interpolation, "bilinear", "bicubic", "nearest")
    if getattr(antialias, "ndim", 0) or antialias not in (False, True) or (antialias and name == "nearest"):
        raise ValueError(f"antialias is {antialias!r}; it is True or False, and only False for 'nearest'")
    return _METHODS[name, bool(antialias)]


def _warn_of_border(size: Size, short_side: int | None) -> None:
    height, width = size
    if short_side is not None and surely(short_side < height) and surely(short_side < width):
        warn(
            f"short_side is {short_side} and size is unset, so the result keeps the frame's {height} x "
            f"{width}, with a border around the smaller picture; pass the size of the crop, such as 224"
        )


def _each(name: str, value: object, count: int) -> tuple[float, ...]:
    """One number for each channel."""
    if type(value) is float or type(value) is int:
        return (value,) * count
    values, shape = given(name, value, HOST)
    length = prod(shape)
    if surely(length != 1) and surely(length != count):
        raise ValueError(
            f"{name} has {length} values, of shape {shape}, but the result has {count} channels; "
            "pass one number, or one for each"
        )
    if isinstance(values, Unknown):  # The call is only being checked.
        return (0,) * count
    return cast("tuple[float, ...]", values) * (count // length)


def _levels(fill: object, count: int) -> tuple[int, ...]:
    if type(fill) is int and 0 <= fill <= 255:
        return (fill,) * count
    levels = _each("fill", fill, count)
    if not all(0 <= level <= 255 and level % 1 == 0 for level in levels):
        raise ValueError(f"fill is {fill!r}, but must be whole levels from 0 to 255, before mean and scale")
    return tuple(map(int, levels))
