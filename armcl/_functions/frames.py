"""From a decoder's frame to a model's input."""

from typing import TYPE_CHECKING, cast

from armcl._arrays.frame_lists import Frames
from armcl._functions.arguments import choice
from armcl._functions.frame_options import style_of
from armcl._functions.operation import operation
from armcl._images.placement import Placement, Size, checked_fit, pair
from armcl._images.plan import NO_DATA
from armcl._jobs.constants import Constants
from armcl._jobs.definitions import Arguments, Takes
from armcl._jobs.frame_data import (
    Fit,
    boxes_of,
    check_placements,
    common_size,
    flips_of,
    frame_table,
    matrices_of,
)
from armcl._jobs.preprocessing import Preprocess
from armcl._jobs.request import Request
from armcl._plan.extents import surely
from armcl._process.warning import warn

if TYPE_CHECKING:
    from torch import Tensor


def _preprocess_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor | None":
    """Bare frames of three axes are a batch as they lie."""
    frames, recipe = cast(Frames, request.src), cast(Preprocess, request.how)
    is_one_image = (
        frames.is_bare and arrays[0].dim() == 4 and len(recipe.look.layout) == 3 and recipe.count is None
    )
    if is_one_image and not isinstance(arguments["fit"], list) and isinstance(arguments["flip"], bool):
        return preprocess(arrays[0], **arguments)
    return None


@operation(
    takes=Takes.EITHER,
    batched=_preprocess_batch,
    data=("boxes", "flip", "normalize", "pad_value", "background"),
)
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
    boxes: object = None,
    flip: object = False,
    normalize: object = None,
    pad_value: object = None,
    background: object = None,
) -> Request:
    """Convert the colours of frames, crop, resize, pad and normalise them, in one pass.

    `frames` is a `Frame`, a PyAV frame, a Pillow image or an array of grey, RGB or RGBA; or a batch: an
    `(N, H, W, C)` array, or a list of any of these, of any sizes. `size` is `(height, width)`, or one number.

    `boxes` is `(N, 4)` of x1, y1, x2, y2: N crops of one frame, or one for each frame. `(N, 5)` has the
    frame's index in front. They are rounded and clipped, and one that is empty or not finite gives only fill.
    `flip`, one bool or one for each result, mirrors that from left to right.

    `fit` is "stretch", "letterbox", "crop" or "center_crop" (after resizing to `short_side`), "pad", or a
    `Placement` for all frames or for each. `background` is laid under alpha, and `fill` around the picture,
    both in the frames' own levels. Each level `v` then becomes `(v - mean) * scale` as in `convert`; or with
    `normalize=(mean, std)`, `(v / 255 - mean) / std` as in torchvision. `pad_value` takes the place of `fill`
    in the result's units. All these are one number, or one for each channel.

    "bilinear" has the bits of OpenCV, "nearest" those of Pillow, and "bicubic", "lanczos" or `antialias`
    those of PyTorch's uint8 `interpolate`. "area" is within 1 level of OpenCV's. `channels` is RGB, BGR or
    GRAY, and `layout` CHW, HWC, NCHW or NHWC.

    >>> import numpy as np
    >>> from armcl import Frame
    >>> frame = Frame("NV12", np.full((1080 * 3 // 2, 1920), 128, np.uint8))
    >>> x = preprocess(frame, 640, fit="letterbox", fill=114, layout="NCHW", dtype="uint8")
    >>> x.shape, x[0, 0, 139:141, 0]
    ((1, 3, 640, 640), array([114, 130], dtype=uint8))
    >>> preprocess(frame, 64, boxes=[[10, 20, 110, 220], [500, 300, 900, 700]]).shape
    (2, 3, 64, 64)
    """
    src, values = Frames(frames), (mean, scale, normalize, fill, pad_value, background)
    style = style_of(src, dtype, out, interpolation, antialias, channels, layout, *values)
    how, short_side = _fit(fit, short_side, src, boxes)
    regions = NO_DATA if boxes is None else boxes_of(boxes, src)
    count = None if boxes is None else regions.rows
    flips = NO_DATA if flip is False else flips_of(flip, src, count)
    if size is not None:
        result_size = pair("size", size)
    elif boxes is None:
        result_size = common_size(src, how)
        _warn_of_border(result_size, short_side)
    else:
        raise ValueError("boxes is set, but size is not; pass the size to which each box is resized")
    table = None if src.traced else frame_table(src, how, short_side, regions, flips)
    recipe = Preprocess(result_size, count, style.look)
    return Request(src, recipe, out, style.change, Constants(style.mean, style.scale, table))


@operation(takes=Takes.EITHER, data=("matrices", "normalize"))
def warp(
    frames: object,
    matrices: object,
    size: object,
    *,
    interpolation: str = "bilinear",
    fill: object = 0,
    channels: str = "RGB",
    layout: str = "CHW",
    dtype: object = "float32",
    mean: object = None,
    scale: object = None,
    normalize: object = None,
    out: object = None,
) -> Request:
    """OpenCV's `warpAffine` or `warpPerspective`, with the colours, normalising and layout of `preprocess`.

    `matrices` lead from the frame to the result: one `(2, 3)` or `(3, 3)` for all frames, N of either on one
    frame, or one for each frame. `size` is `(height, width)`, or one number. Pixels have their centres at
    whole numbers, and what lies outside the frame is `fill`. A matrix that is singular or not finite gives
    only fill. `interpolation` is "bilinear", which is within 1 level of the exact value, or "nearest".

    >>> import numpy as np
    >>> image = np.arange(12, dtype=np.uint8).reshape(3, 4)
    >>> warp(image, [[1, 0, 1], [0, 1, -1]], (2, 4), fill=99, channels="GRAY", dtype="uint8")
    array([[[99,  4,  5,  6],
            [99,  8,  9, 10]]], dtype=uint8)
    """
    src, interpolation = Frames(frames), choice("interpolation", interpolation, "bilinear", "nearest")
    style = style_of(src, dtype, out, interpolation, False, channels, layout, mean, scale, normalize, fill)
    regions, count = matrices_of(matrices, src)
    table = None if src.traced else frame_table(src, "stretch", None, regions, NO_DATA)
    recipe = Preprocess(pair("size", size), count, style.look, warps=True)
    return Request(src, recipe, out, style.change, Constants(style.mean, style.scale, table))


def _fit(fit: object, short_side: object, frames: Frames, boxes: object) -> tuple[Fit, int | None]:
    if isinstance(fit, (list, tuple)) and all(isinstance(one, Placement) for one in fit):
        fit = tuple(fit)
    elif not isinstance(fit, Placement):
        return checked_fit(fit, short_side)
    if short_side is not None:
        raise ValueError(f"short_side is {short_side!r}, but a Placement has its own size; leave it unset")
    if boxes is not None:
        raise ValueError("a Placement is for one size of frame, but each box has its own; name a fit instead")
    check_placements(frames, fit)
    return fit, None


def _warn_of_border(size: Size, short_side: int | None) -> None:
    height, width = size
    if short_side is not None and surely(short_side < height) and surely(short_side < width):
        warn(
            f"short_side is {short_side} and size is unset, so the result keeps the frame's {height} x "
            f"{width}, with a border around the smaller picture; pass the size of the crop, such as 224"
        )
