"""The functions of `armcl.gguf`."""

from typing import TYPE_CHECKING

from armcl._arrays.adapters import source
from armcl._arrays.dtypes import dtype_name
from armcl._functions.arguments import AnyAxes, axes_or_unchanged, integer
from armcl._functions.conversions import for_batch
from armcl._functions.operation import operation
from armcl._jobs.definitions import Arguments
from armcl._jobs.quantizing import Quantization
from armcl._jobs.request import Request
from armcl._lowbit.formats import Storage
from armcl._lowbit.ggml import TYPES, GgmlType, type_numbered
from armcl._plan.op import SCALARS, Change, Scalar, Step

if TYPE_CHECKING:
    from torch import Tensor


def _quantize_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor":
    return quantize(arrays[0], **for_batch(arguments, request))


def _dequantize_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor":
    return dequantize(arrays[0], **for_batch(arguments, request))


@operation(batched=_quantize_batch, module="gguf")
def quantize(x: object, type: object, *, axes: AnyAxes | None = None, out: object = None) -> Request:
    """`x.transpose(axes)` as uint8 rows of blocks, with the `gguf` package's bytes and shape.

    `type` is Q8_0, Q4_0, Q4_1, Q5_0, Q5_1 or MXFP4, by name or as gguf's enum. Rows must hold whole blocks of
    32. Arithmetic is float32. `x` and `out` are as for `armcl.permute`.

    >>> import numpy as np
    >>> quantize(np.ones((4, 64), np.float32), "Q4_0").shape
    (4, 36)
    """
    src, kind = source(x), _type_of(type, writes=True)
    recipe = Quantization(True, Storage.of_ggml(kind), axes_or_unchanged(axes, src))
    return Request(src, recipe, out, Change(Step.CAST, src.dtype_name(), "uint8"))


@operation(batched=_dequantize_batch, module="gguf")
def dequantize(
    data: object, type: object, *, dtype: object = "float32", axes: AnyAxes | None = None, out: object = None
) -> Request:
    """The values in uint8 rows of blocks, such as a `GGUFReader` tensor's `data`, reordered by `axes`.

    `type` is one that `quantize` writes, or Q4_K, Q5_K, Q6_K, F32, F16 or BF16. The last three may also come
    in their own dtype. Values are found in float32, and then rounded to `dtype`.

    >>> import numpy as np
    >>> dequantize(quantize(np.full(32, -3, np.float32), "Q4_0"), "Q4_0", dtype="float16")[:3]
    array([-3., -3., -3.], dtype=float16)
    """
    src, kind = source(data), _type_of(type, writes=False)
    change, order = Change(Step.CAST, src.dtype_name(), dtype_name(dtype)), axes_or_unchanged(axes, src)
    if change.dst not in ("float16", "bfloat16", "float32", "float64"):
        raise TypeError(f"dtype is {change.dst}, but must be float16, bfloat16, float32 or float64")
    if kind.dtype and SCALARS.get(change.src) == Scalar(kind.dtype, swapped=True):  # A big-endian file's.
        return Request(src, order, out, change)
    if change.src not in ("uint8", "int8", kind.dtype):
        own = f", or as {kind.dtype}" if kind.dtype else ""
        raise TypeError(
            f"data has dtype {change.src}, but {kind.name} comes as uint8, the bytes of a little-endian "
            f"file{own}; check the type, and give a big-endian file to gguf-convert-endian first"
        )
    return Request(src, Quantization(False, Storage.of_ggml(kind), order), out, change)


def _type_of(given: object, writes: bool) -> GgmlType:
    """From its name, its number, or the `gguf` package's enum."""
    name = getattr(given, "name", given)
    if hasattr(name, "__index__") and not isinstance(name, bool):
        kind = type_numbered(integer("type", name))
    else:
        kind = TYPES.get(str(name).upper())
    known = [one.name for one in TYPES.values() if one.is_written or not writes]
    if kind is None or kind.name not in known:
        verb, name = "writes" if writes else "reads", kind.name if kind else name
        raise ValueError(f"type is {name}, but of GGUF's types armcl {verb} only {', '.join(known)}")
    return kind
