"""The functions of `armcl.gguf`."""

from math import prod
from typing import TYPE_CHECKING

import numpy as np

from armcl._arrays.adapters import source
from armcl._arrays.downloads import downloaded
from armcl._arrays.operand import HOST, name_of
from armcl._arrays.unknown import is_unknown
from armcl._functions.arguments import AnyAxes, axes_or_unchanged, float_named, integer
from armcl._functions.conversions import for_batch
from armcl._functions.operation import operation
from armcl._jobs.constants import Unknown, given
from armcl._jobs.definitions import Arguments
from armcl._jobs.quantizing import Quantization
from armcl._jobs.request import Request
from armcl._lowbit.formats import Storage
from armcl._lowbit.ggml import TYPES, GgmlType, type_numbered
from armcl._lowbit.packings import PACKINGS
from armcl._lowbit.search import LEAST_WEIGHT
from armcl._plan.axes import permutation
from armcl._plan.extents import differ, surely
from armcl._plan.op import SCALARS, Change, Scalar, Step

if TYPE_CHECKING:
    from torch import Tensor


def _quantize_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor":
    return quantize(arrays[0], **for_batch(arguments, request))


def _dequantize_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor":
    return dequantize(arrays[0], **for_batch(arguments, request))


@operation(batched=_quantize_batch, module="gguf", data=("importance",))
def quantize(
    x: object, type: object, *, axes: AnyAxes | None = None, importance: object = None, out: object = None
) -> Request:
    """`x.transpose(axes)` as uint8 rows of blocks, in the shape that the `gguf` package's writer takes.

    `type` is one of `WRITES`, by name or as gguf's enum, and rows must hold whole blocks of it. Those that
    the package writes have its bytes, and F32 and F16 its dtypes. The K and IQ types search for the scales
    with the least squared error. `importance` weighs that for each column, as llama.cpp's matrix does; with
    it, Q4_0 to Q5_1 search too. `x` and `out` are as for `armcl.permute`.

    >>> import numpy as np
    >>> quantize(np.ones((4, 512), np.float32), "Q4_K").shape
    (4, 288)
    """
    src, kind = source(x), _type_of(type, writes=True)
    order = axes_or_unchanged(axes, src)
    recipe, change = (
        Quantization(True, Storage.of_ggml(kind), order),
        Change(Step.CAST, src.dtype_name(), "uint8"),
    )
    if importance is not None:
        weights = _weights(importance, [src.shape[axis] for axis in permutation(order, src.shape)[-1:]])
        if kind.name in PACKINGS:
            return recipe.request(src, change._replace(step=Step.WEIGH), out, weights, 0)
    if kind.dtype in ("float32", "float16") and name_of(getattr(out, "dtype", "")) != "uint8":
        return Request(src, order, out, change._replace(dst=kind.dtype))
    return Request(src, recipe, out, change)


def _weights(importance: object, columns: list[int]) -> object:
    """On the host, from `LEAST_WEIGHT` to 1."""
    on_host = importance if is_unknown(importance) else downloaded(importance)
    values, shape = given("importance", on_host, HOST, "a weight for each column")
    if not columns or differ(shape[-1:], tuple(columns)) or surely(prod(shape) != columns[0]):
        raise ValueError(
            f"importance has shape {shape}, but x, reordered, has rows of shape {tuple(columns)}; "
            "pass one weight for each column"
        )
    if isinstance(values, Unknown):
        return importance
    weights = np.array(values, np.float64)
    if (wrong := np.flatnonzero(~(weights >= 0) | np.isinf(weights))).size:
        raise ValueError(
            f"importance[{wrong[0]}] is {weights[wrong[0]]}, but each must be finite, and 0 or more"
        )
    return np.maximum(weights / (weights.max(initial=0) or 1), LEAST_WEIGHT).astype(np.float32)


@operation(batched=_dequantize_batch, module="gguf")
def dequantize(
    data: object, type: object, *, dtype: object = "float32", axes: AnyAxes | None = None, out: object = None
) -> Request:
    """The values in uint8 rows of blocks, such as a `GGUFReader` tensor's `data`, reordered by `axes`.

    `type` is one of `READS`. F32, F16 and BF16 may also come in their own dtype. Values are found in float32,
    with the `gguf` package's bits, and then rounded to `dtype`.

    >>> import numpy as np
    >>> dequantize(quantize(np.full(32, -3, np.float32), "Q4_0"), "Q4_0", dtype="float16")[:3]
    array([-3., -3., -3.], dtype=float16)
    """
    src, kind = source(data), _type_of(type, writes=False)
    change, order = Change(Step.CAST, src.dtype_name(), float_named(dtype)), axes_or_unchanged(axes, src)
    if kind.dtype and SCALARS.get(change.src) == Scalar(kind.dtype, swapped=True):  # A big-endian file's.
        return Request(src, order, out, change)
    if change.src not in ("uint8", "int8", kind.dtype):
        own = f", or as {kind.dtype}" if kind.dtype else ""
        raise TypeError(
            f"data has dtype {change.src}, but {kind.name} comes as uint8, the bytes of a little-endian "
            f"file{own}; check the type, and give a big-endian file to gguf-convert-endian first"
        )
    return Request(src, Quantization(False, Storage.of_ggml(kind), order), out, change)


def _type_of(type: object, writes: bool) -> GgmlType:
    """From its name, its number, or the `gguf` package's enum."""
    name = getattr(type, "name", type)
    if hasattr(name, "__index__") and not isinstance(name, bool):
        kind = type_numbered(integer("type", name))
    else:
        kind = TYPES.get(str(name).upper())
    known = [one.name for one in TYPES.values() if one.is_written or not writes]
    if kind is None or kind.name not in known:
        verb, name = "writes" if writes else "reads", kind.name if kind else name
        raise ValueError(f"type is {name}, but of GGUF's types armcl {verb} only {', '.join(known)}")
    return kind
