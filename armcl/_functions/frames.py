"""From a decoder's frame to a model's input."""

from typing import Any

import numpy as np

from armcl._arrays.frames import Frames
from armcl._arrays.operand import HOST
from armcl._functions.conversions import dtype_name
from armcl._functions.operation import operation
from armcl._images.placement import Placement, checked_fit, pair
from armcl._jobs.constants import given
from armcl._jobs.drawing import Preprocess
from armcl._plan.op import Step

_ORDERS = {"RGB": (0, 1, 2), "BGR": (2, 1, 0), "GRAY": (0,)}


@operation
def preprocess(
    frames: Any,
    size: Any = None,
    *,
    fit: Any = "stretch",
    short_side: int | None = None,
    interpolation: str = "bilinear",
    antialias: bool = False,
    fill: Any = 0,
    channels: str = "RGB",
    layout: str = "CHW",
    dtype: Any = "float32",
    mean: Any = None,
    scale: Any = None,
    out: Any = None,
) -> Any:
    """Convert the colours of frames, resize, pad and normalise them, in one pass.

    `frames` is a `Frame`, a PyAV frame, a Pillow image or a uint8 array of grey, RGB or RGBA; or a batch: an
    `(N, H, W, C)` array, or a list of any of these, of any sizes. `size` is `(height, width)`, or one number.

    `fit` is "stretch", "letterbox", "crop" (after resizing to `short_side`), "pad", or a `Placement` for all
    frames or for each. `fill` is the level, 0 to 255, around the picture. Each level `v` then becomes
    `(v - mean) * scale` as in `convert`. `fill`, `mean` and `scale` are one number, or one for each channel.

    "bilinear" has the bits of OpenCV, "nearest" those of Pillow, and "bicubic" or `antialias` those of
    PyTorch's uint8 `interpolate`. `channels` is RGB, BGR or GRAY, and `layout` CHW, HWC, NCHW or NHWC.

    >>> from armcl import Frame
    >>> frame = Frame("NV12", np.full((1080 * 3 // 2, 1920), 128, np.uint8))
    >>> x = preprocess(frame, 640, fit="letterbox", fill=114, layout="NCHW", dtype="uint8")
    >>> x.shape, x[0, 0, 139:141, 0]
    ((1, 3, 640, 640), array([114, 130], dtype=uint8))
    """
    src = Frames(frames)
    order = _ORDERS[_choice("channels", channels, *_ORDERS)]
    method = _choice("interpolation", interpolation, "bilinear", "bicubic", "nearest")
    if antialias not in (False, True) or (antialias and method == "nearest"):
        raise ValueError(f"antialias is {antialias!r}; it is True or False, and only False for 'nearest'")
    if isinstance(fit, (list, tuple)) and all(isinstance(one, Placement) for one in fit):
        fit = tuple(fit)
    elif not isinstance(fit, Placement):
        fit, short_side = checked_fit(fit, short_side)
    if short_side is not None and fit != "crop":
        raise ValueError(f"short_side is {short_side!r}, but a Placement has its own size; leave it unset")
    recipe = Preprocess(
        size if size is None else pair("size", size),
        fit,
        short_side,
        f"antialiased {method}" if antialias else method,
        _levels(fill, len(order)),
        order,
        _choice("layout", layout, "CHW", "HWC", "NCHW", "NHWC"),
    )
    step, a, b = Step.CAST, None, None
    if mean is not None or scale is not None:
        step = Step.AFFINE
        a = _each("mean", 0 if mean is None else mean, len(order))
        b = _each("scale", 1 if scale is None else scale, len(order))
    return src, recipe, out, "C", (step, "uint8", dtype_name(dtype), (), None, (), ()), a, b


def _choice(name: str, value: Any, *choices: str) -> str:
    for spelled in (value, value.upper(), value.lower()) if isinstance(value, str) else ():
        if spelled in choices:
            return spelled
    raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _each(name: str, value: Any, count: int) -> tuple[float, ...]:
    """One number for each channel."""
    values, shape = given(name, value, HOST)
    if not isinstance(values, (tuple, np.ndarray)):
        return (values,) * count
    if len(values) not in (1, count):
        raise ValueError(
            f"{name} has {len(values)} values, of shape {shape}, but the result has {count} channels; "
            "pass one number, or one for each"
        )
    return tuple(values) * (count // len(values))


def _levels(fill: Any, count: int) -> tuple[int, ...]:
    levels = _each("fill", fill, count)
    if not all(0 <= level <= 255 and level % 1 == 0 for level in levels):
        raise ValueError(f"fill is {fill!r}, but must be whole levels from 0 to 255, before mean and scale")
    return tuple(map(int, levels))
