"""The block formats of GGUF files. Reading and writing the files is the `gguf` package's job."""

from collections.abc import Iterable as _Iterable
from typing import Any as _Any
from typing import SupportsIndex as _Index

from armcl._arrays import source as _source
from armcl._functions import conversions as _conversions
from armcl._functions.blocks import Blocks as _Blocks
from armcl._functions.operation import operation as _operation
from armcl._lowbit import formats as _formats
from armcl._plan.op import Step as _Step

__all__ = ["dequantize", "quantize"]


@_operation
def quantize(x: _Any, type: _Any, *, axes: _Iterable[_Index] | None = None, out: _Any = None) -> _Any:
    """`x.transpose(axes)` as uint8 rows of blocks, with the `gguf` package's bytes and shape.

    `type` is Q8_0, Q4_0, Q4_1, Q5_0, Q5_1 or MXFP4, by name or as gguf's enum. Rows must hold whole blocks of
    32. Arithmetic is float32. `x` and `out` are as for `armcl.permute`.

    >>> import numpy as np
    >>> quantize(np.ones((4, 64), np.float32), "Q4_0").shape
    (4, 36)
    """
    src, code = _source(x), _code(type, _formats.GGUF_WRITTEN, "writes")
    change = _Step.CAST, src.dtype_name(), "uint8", (), None, (), ()
    return src, _Blocks(True, code, _conversions.axes_of(src, axes)), out, "C", change, None, None


@_operation
def dequantize(
    data: _Any,
    type: _Any,
    *,
    dtype: _Any = "float32",
    axes: _Iterable[_Index] | None = None,
    out: _Any = None,
) -> _Any:
    """The values in uint8 rows of blocks, such as a `GGUFReader` tensor's `data`, reordered by `axes`.

    `type` is one that `quantize` writes, or Q4_K, Q5_K, Q6_K, F32, F16 or BF16. The last three may also come
    in their own dtype. Values are found in float32, and then rounded to `dtype`.

    >>> import numpy as np
    >>> dequantize(quantize(np.full(32, -3, np.float32), "Q4_0"), "Q4_0", dtype="float16")[:3]
    array([-3., -3., -3.], dtype=float16)
    """
    src, code = _source(data), _code(type, list(_formats.GGUF), "reads")
    have, name = src.dtype_name(), _conversions.dtype_name(dtype)
    if have not in ("uint8", "int8", _formats.GGUF_FLOATS.get(code.name)):
        raise TypeError(
            f"data has dtype {have}, but {code.name} lies in little-endian bytes; pass those as uint8"
        )
    if name not in ("float16", "bfloat16", "float32", "float64"):
        raise TypeError(f"dtype is {name}, but must be float16, bfloat16, float32 or float64")
    change = _Step.CAST, have, name, (), None, (), ()
    return src, _Blocks(False, code, _conversions.axes_of(src, axes)), out, "C", change, None, None


def _code(type: _Any, known: list[str], verb: str) -> _formats.Code:
    name = getattr(type, "name", type)
    if hasattr(name, "__index__") and not isinstance(name, bool):
        name = getattr(_formats.GGUF_NUMBERS.get(int(name)), "name", name)
    if str(name).upper() not in known:
        raise ValueError(f"type is {name}, but of GGUF's types armcl {verb} only {', '.join(known)}")
    return _formats.GGUF[name.upper()]
