"""Copies that also change the type or the values of elements, in the same pass."""

from typing import TYPE_CHECKING, SupportsIndex, cast

from armcl._arrays.adapters import source
from armcl._arrays.dtypes import dtype_name
from armcl._functions.arguments import (
    AnyAxes,
    axes_or_unchanged,
    channel_of,
    flipped_axes,
    is_numpy_like,
    stored_types,
)
from armcl._functions.copies import axes_of, behind_batch
from armcl._functions.operation import formerly_in, operation
from armcl._jobs.constants import Constants, as_argument, given
from armcl._jobs.definitions import Arguments
from armcl._jobs.quantizing import Quantization
from armcl._jobs.request import Request
from armcl._plan.axes import inverse, permutation
from armcl._plan.extents import Shape
from armcl._plan.op import CONSTANT_NAMES, NARROW, SIZES, Change, Step

if TYPE_CHECKING:
    from torch import Tensor

_CAST, _AFFINE = Step.CAST, Step.AFFINE  # An enum's members are slow to look up.
_new_tuple = tuple.__new__  # It takes a third of the time of a named tuple's constructor.


def convert_back(gradient: "Tensor", request: Request) -> "list[Tensor]":
    """The gradient of any request that is one copy with a `Change`."""
    axes, change = axes_of(request), cast(Change, request.change)
    back, flip = inverse(axes), [axis % len(axes) for axis in change.flip]
    channel = None if change.channel_axis is None else axes[change.channel_axis]
    scale = as_argument(request.constants.b, backwards=channel in flip) if request.constants else None
    flip_back = [back[axis] for axis in flip]
    return [
        convert(gradient, request.src.dtype, axes=back, flip=flip_back, scale=scale, channel_axis=channel)
    ]


def for_batch(arguments: Arguments, request: Request) -> Arguments:
    """With `axes`, `flip` and `channel_axis` for arrays that have one more axis in front."""
    how, change, shape = request.how, cast(Change, request.change), request.src.shape
    axes = permutation(how.axes, shape) if isinstance(how, Quantization) else axes_of(request)
    shifted = {**arguments, "axes": behind_batch(axes)}
    if change.flip:
        shifted["flip"] = [axis % len(axes) + 1 for axis in change.flip]
    if change.channel_axis is not None:
        shifted["channel_axis"] = change.channel_axis % len(axes) + 1
    return shifted


def _convert_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor":
    return convert(arrays[0], **for_batch(arguments, request))


@operation(gradient=convert_back, offsets=("mean",), batched=_convert_batch, names_axes=True)
def convert(
    x: object,
    dtype: object,
    *,
    axes: AnyAxes | None = None,
    flip: AnyAxes | SupportsIndex = (),
    mean: object = None,
    scale: object = None,
    channel_axis: SupportsIndex | None = None,
    out: object = None,
) -> Request:
    """`(np.flip(x, flip).transpose(axes) - mean) * scale` as `dtype`, in one pass over memory.

    `flip` names axes of `x`. `mean` and `scale` are each a number, or one for every position along
    `channel_axis`, which is an axis of the result. Without `axes`, their order stays. `x` and `out` are
    as for `permute`.

    Arithmetic is float32, or float64 if `x` or `dtype` is. Without `mean` and `scale` there is none.
    Results round to nearest even; integer ones then saturate, and NaN gives 0. A float type that has no
    infinity, such as float8_e4m3fn, saturates too.

    >>> import numpy as np
    >>> bgr = np.array([[[10, 20, 30], [40, 50, 60]]], np.uint8)  # HWC
    >>> convert(bgr, "float32", axes=(2, 0, 1), flip=2, mean=(30, 20, 0), scale=0.5, channel_axis=0)[:, 0]
    array([[ 0., 15.],
           [ 0., 15.],
           [ 5., 20.]], dtype=float32)
    """
    if mean is None and scale is None:
        return conversion(_CAST, x, dtype, axes, flip, channel_axis, out)
    mean, scale = 0 if mean is None else mean, 1 if scale is None else scale
    return conversion(_AFFINE, x, dtype, axes, flip, channel_axis, out, mean, scale)


def conversion(
    step: Step,
    x: object,
    dtype: object,
    axes: object,
    flip: object,
    channel_axis: object,
    out: object,
    a: object = None,
    b: object = None,
) -> Request:
    """One strided copy that converts, from arguments as the caller gave them."""
    src, constants = source(x), None
    a_shape: Shape = ()
    b_shape: Shape = ()
    if step is not _CAST:
        a_name, b_name = CONSTANT_NAMES[step]
        (a_values, a_shape), (b_values, b_shape) = given(a_name, a, src), given(b_name, b, src)
        constants = Constants(a_values, b_values)
    name, element = dtype if type(dtype) is str and dtype in SIZES else dtype_name(dtype), None
    if name in NARROW:
        name, element = stored_types(name, out, in_bytes=not is_numpy_like(src))
    flipped = () if type(flip) is tuple and not flip else flipped_axes(flip)
    channel = None if channel_axis is None else channel_of(channel_axis)
    change = _new_tuple(Change, (step, src.dtype_name(), name, flipped, channel, a_shape, b_shape, element))
    return Request(src, axes_or_unchanged(axes, src), out, change, constants)


__getattr__ = formerly_in(__name__, "quantize", "dequantize", "quantize_dynamic")
