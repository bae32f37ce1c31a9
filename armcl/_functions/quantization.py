"""From real numbers to quants and back: for each tensor, channel or block, and packed or not."""

from typing import TYPE_CHECKING, SupportsIndex, cast

from armcl._arrays.adapters import source
from armcl._arrays.dtypes import dtype_name
from armcl._arrays.operand import Operand, name_of
from armcl._functions.arguments import (
    AnyAxes,
    axes_or_unchanged,
    byte_for,
    channel_of,
    choice,
    flag,
    is_bool,
    is_numpy_like,
    stored_types,
)
from armcl._functions.conversions import conversion, for_batch
from armcl._functions.operation import operation
from armcl._jobs.definitions import Arguments
from armcl._jobs.quantizing import Quantization
from armcl._jobs.request import Request
from armcl._lowbit.formats import SCALE_RANGES, DynamicScaling, Storage
from armcl._plan.axes import Axes, as_axes
from armcl._plan.extents import Shape, is_symbol, surely
from armcl._plan.op import (
    MINIFLOATS,
    NARROW,
    NF4,
    POWER,
    SIZES,
    Change,
    Scalar,
    Step,
    checked_rule,
    checked_scalar,
)
from armcl._process.warning import warn

if TYPE_CHECKING:
    from torch import Tensor

_PACKED = *NARROW, NF4


def _quantize_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor | None":
    return quantize(arrays[0], **for_batch(arguments, request)) if arguments["block"] is None else None


def _dequantize_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor | None":
    return dequantize(arrays[0], **for_batch(arguments, request)) if arguments["block"] is None else None


def _dynamic_batch(
    arrays: "list[Tensor]", arguments: Arguments, request: Request
) -> "tuple[Tensor, ...] | None":
    block = cast(Quantization, request.how).block
    if not block:
        return None
    return tuple(quantize_dynamic(arrays[0], **{**for_batch(arguments, request), "block": (1, *block)}))


@operation(batched=_quantize_batch, names_axes=True)
def quantize(
    x: object,
    dtype: object,
    scale: object,
    zero_point: object = 0,
    *,
    axes: AnyAxes | None = None,
    channel_axis: SupportsIndex | None = None,
    block: AnyAxes | SupportsIndex | None = None,
    packed: bool = False,
    out: object = None,
) -> Request:
    """`round(x.transpose(axes) / scale) + zero_point`, saturated to `dtype`: ONNX's QuantizeLinear.

    `dtype` is int32, an integer of 16, 8, 4 or 2 bits, or a float of 8 or 4 bits. Ties go to even, and to an
    integer, NaN gives `zero_point`. `block` has an extent for each axis of the result, or one for the last.
    `scale`, and `zero_point` unless it is one number, then have shape `ceil(shape / block)`. `packed` gives
    uint8, with each row's first element in the lowest bits. The other arguments are as for `convert`.

    >>> import numpy as np
    >>> quantize(np.array([0.25, 0.75, -9, 999], np.float32), "uint8", 0.5, 3)
    array([  3,   5,   0, 255], dtype=uint8)
    >>> quantize(np.array([1, 2, 30, 40], np.float32), "int4", [1, 10], block=2, packed=True).tobytes().hex()
    '2143'
    """
    if block is None and packed is False and not _is_nf4(dtype):
        return conversion(Step.QUANTIZE, x, dtype, axes, (), channel_axis, out, scale, zero_point)
    src = source(x)
    recipe, change = _quantizing(src, dtype, axes, channel_axis, block, packed, out)
    _warn_of_exponents(scale, recipe.storage)
    return recipe.request(src, change, out, scale, zero_point)


@operation(batched=_dequantize_batch, names_axes=True)
def dequantize(
    x: object,
    scale: object,
    zero_point: object = 0,
    *,
    dtype: object = "float32",
    axes: AnyAxes | None = None,
    channel_axis: SupportsIndex | None = None,
    block: AnyAxes | SupportsIndex | None = None,
    packed: object = None,
    out: object = None,
) -> Request:
    """`(x.transpose(axes) - zero_point) * scale` as a float `dtype`: ONNX's DequantizeLinear.

    `x` has one of the types that `quantize` gives. `packed` names the type whose elements lie in the bytes
    along the last axis of `x`. Spare bits come back as elements, unless `out` is shorter. The other arguments
    are as for `quantize`.

    >>> import numpy as np
    >>> dequantize(np.array([3, 5, 0], np.uint8), 0.5, 3)
    array([ 0. ,  1. , -1.5], dtype=float32)
    >>> dequantize(np.array([0x21, 0x43], np.uint8), [1, 10], block=2, packed="int4")
    array([ 1.,  2., 30., 40.], dtype=float32)
    """
    is_packed = packed is not None and packed is not False
    if block is None and not is_packed:
        return conversion(Step.DEQUANTIZE, x, dtype, axes, (), channel_axis, out, zero_point, scale)
    src, channel = source(x), channel_of(channel_axis)
    order, change = (
        axes_or_unchanged(axes, src),
        Change(Step.DEQUANTIZE, src.dtype_name(), dtype_name(dtype), (), channel),
    )
    if is_packed:
        if change.src not in ("uint8", "int8", "float4_e2m1fn_x2"):
            raise TypeError(
                f"x has dtype {change.src}, but packed elements lie in bytes; pass a view of it as uint8"
            )
        storage = _storage(_packed_type(packed), packed=True)
    else:
        if change.src not in SIZES:
            checked_rule(change.step, change.src, change.dst)
        storage = _storage(change.src, packed=False)
    _warn_of_exponents(scale, storage)
    length = _row_length(out, order) if is_packed else None
    recipe = Quantization(False, storage, order, _block(block, channel, len(order)), row_length=length)
    return recipe.request(src, change, out, zero_point, scale)


@operation(batched=_dynamic_batch)
def quantize_dynamic(
    x: object,
    dtype: object,
    *,
    axes: AnyAxes | None = None,
    channel_axis: SupportsIndex | None = None,
    block: AnyAxes | SupportsIndex | None = None,
    symmetric: bool = True,
    scale_dtype: object = "float32",
    packed: bool = False,
    rule: str = "amax",
) -> Request:
    """`(q, scale, zero_point)`: find constants for the tensor, each channel or each block, and `quantize`.

    If `symmetric`, a scale is the largest magnitude over the largest value of `dtype`, and zero points are 0.
    Otherwise this is ONNX's DynamicQuantizeLinear. `scale_dtype="float8_e8m0fnu"` is OCP MX. A scale is
    rounded to its type first, so `q` is what `quantize` gives with these constants. Outside MX, a block of
    zeros gets scale 1. One with a NaN or an infinity gets NaN.

    With `rule="signed"`, a scale is the element of largest magnitude over the least value of `dtype`, so that
    all codes are used. `dtype` may also be "nf4", whose codes stand for bitsandbytes' 16 values from -1 to 1.

    >>> import numpy as np
    >>> q, scale, zero_point = quantize_dynamic(np.array([1, -254, 0, 0], np.float32), "int8", block=2)
    >>> q.tolist(), scale.tolist(), zero_point.tolist()
    ([0, -127, 0, 0], [2.0, 1.0], [0, 0])
    """
    src = source(x)
    recipe, change = _quantizing(src, dtype, axes, channel_axis, block, packed, None)
    quant, scale = Scalar(recipe.storage.name), dtype_name(scale_dtype, "scale_dtype")
    checked_rule(Step.QUANTIZE, change.src, quant.name)
    if quant.size > 2:
        raise TypeError(
            f"float32 cannot find a scale that fills {quant.name}; choose a dtype of at most 16 bits"
        )
    if scale not in SCALE_RANGES:
        raise TypeError(f"scale_dtype is {scale}, but must be one of {', '.join(SCALE_RANGES)}")
    symmetric = flag("symmetric", symmetric)
    if not symmetric and (quant.floating or scale == POWER):
        raise ValueError(
            f"{quant.name if quant.floating else 'OCP MX'} has no zero point; leave symmetric unset"
        )
    if symmetric and not (quant.floating or quant.signed) and rule == "amax":
        warn(
            f"{quant.name} has no negative values, so with symmetric=True every negative element becomes 0; "
            f"pass symmetric=False, or quantize to {quant.name.removeprefix('u')}"
        )
    is_signed = choice("rule", rule, "amax", "signed") == "signed"
    if is_signed and not (symmetric and (quant.signed or quant.floating) and scale != POWER):
        raise ValueError(
            f"rule is 'signed', which needs symmetric=True, and signs in dtype and scale_dtype; but "
            f"symmetric is {symmetric}, dtype is {quant.name} and scale_dtype is {scale}"
        )
    if quant.name == NF4 and scale == POWER:
        raise ValueError(
            f"scale_dtype is {scale}, which would cut off values of nf4; choose a float such as float32"
        )
    zero_point = byte_for(quant.name) if recipe.storage.is_in_bytes else change.dst
    dynamic = DynamicScaling.of(quant, symmetric, scale, zero_point, is_signed)
    return Request(
        src, Quantization(True, recipe.storage, recipe.axes, recipe.block, dynamic=dynamic), None, change
    )


def _quantizing(
    src: Operand,
    dtype: object,
    axes: object,
    channel_axis: object,
    block: object,
    packed: object,
    out: object,
) -> tuple[Quantization, Change]:
    name = NF4 if _is_nf4(dtype) else dtype_name(dtype)
    channel, is_packed = channel_of(channel_axis), flag("packed", packed)
    stored, element = (
        ("uint8", name)
        if is_packed or name == NF4
        else stored_types(name, out, in_bytes=not is_numpy_like(src))
    )
    order = axes_or_unchanged(axes, src)
    recipe = Quantization(True, _storage(element, is_packed), order, _block(block, channel, len(order)))
    return recipe, Change(Step.QUANTIZE, src.dtype_name(), stored, (), channel)


def _storage(name: str, packed: bool) -> Storage:
    scalar = checked_scalar(name, "the result")
    if packed and name not in _PACKED:
        raise ValueError(
            f"{name} cannot be packed; leave packed unset, or choose one of {', '.join(_PACKED)}"
        )
    return Storage.of(scalar, packed)


def _is_nf4(dtype: object) -> bool:
    return isinstance(dtype, str) and dtype.lower() == NF4


def _packed_type(packed: object) -> str:
    if _is_nf4(packed):
        return NF4
    try:
        name = dtype_name(packed).removesuffix("_x2")
    except TypeError:
        name = ""
    if name not in SIZES:
        raise TypeError(f"packed is {packed!r}, but must name the type in x's bytes: {', '.join(_PACKED)}")
    return name


def _row_length(out: object, axes: Axes) -> int | None:
    """The extent of `out` along the axis that is the last of `x`."""
    shape = getattr(out, "shape", ())
    for extent, axis in zip(shape if isinstance(shape, tuple) else (), axes, strict=False):
        if axis in (-1, len(axes) - 1):
            return extent if is_symbol(extent) else int(extent)
    return None


def _block(block: object, channel: int | None, rank: int) -> Shape | None:
    """An extent for each axis. A symbol stays one."""
    if block is None:
        return None
    if channel is not None:
        raise ValueError(f"block is {block!r} and channel_axis is {channel}; pass only one of them")
    if type(block) is int and block > 0:
        return (1,) * (rank - 1) + (block,)
    listed = block if isinstance(block, (list, tuple)) else (block,)
    extents = tuple(listed) if any(map(is_symbol, listed)) else as_axes(block, "block")
    if is_bool(block) or any(surely(extent < 1) for extent in extents):
        raise ValueError(f"block is {block!r}; its extents must be whole numbers from 1 up")
    is_one = hasattr(block, "__index__") and not getattr(block, "ndim", 0)
    return (1,) * (rank - 1) + extents if is_one else extents


def _warn_of_exponents(scale: object, storage: Storage) -> None:
    if (
        storage.name in MINIFLOATS
        and hasattr(scale, "shape")
        and name_of(getattr(scale, "dtype", "")) == "uint8"
    ):
        warn(
            f"scale has dtype uint8, so its bytes count as integers, but beside {storage.name} they are "
            f"likely OCP MX's exponents; pass a view of it as {POWER}, "
            "or if they are integers, cast it to float32"
        )
