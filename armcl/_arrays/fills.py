"""One value as the bytes of an element."""

import math
import sys
from typing import Any

import numpy as np

from armcl._arrays.ndarrays import is_masked
from armcl._arrays.operand import Operand
from armcl._arrays.unknown import check_readable, is_unknown
from armcl._process.torch_private import outside_modes


def element(name: str, value: Any, like: Operand) -> bytes:
    """A float is rounded. Any other value must be one that the dtype holds."""
    if type(value) is not int and type(value) is not float:
        is_many = getattr(value, "ndim", 0) or isinstance(value, (list, tuple, dict, set))
        if is_many or value is None or (is_masked(value) and np.ma.is_masked(value)):
            raise TypeError(f"{name} must be one value, not {value!r}")
        if is_unknown(value):
            return bytes(like.dtype.itemsize)
        check_readable(name, value)
        if hasattr(value, "item") and not isinstance(value, (type, np.datetime64, np.timedelta64)):
            value = value.item()
    if type(value) is int and not value and "e8m0" not in like.dtype_name():
        return bytes(like.dtype.itemsize)
    found = _encoded(value, like.dtype, like.dtype_name())
    if found is None:
        raise ValueError(
            f"{name} is {value!r}, which {like.dtype_name()} cannot hold; pass one of its values"
        )
    return found


def _encoded(value: Any, dtype: Any, name: str) -> bytes | None:
    if isinstance(value, complex) and "complex" not in name and getattr(dtype, "kind", "") != "c":
        return None
    try:
        with np.errstate(all="ignore"):  # What does not fit shows when it is read back.
            if isinstance(dtype, np.dtype):
                held = (
                    np.array([value]).astype(dtype)
                    if isinstance(value, (int, float)) and abs(value) < 2**63
                    else np.array([value], dtype)
                )
                data, back = held.tobytes(), held[0] if dtype.kind in "mM" else held.item()
                rounds = dtype.kind in "fc" or "float" in name
            else:
                torch = sys.modules["torch"]
                with outside_modes():
                    held = torch.tensor([value], dtype=dtype, device="cpu")
                    data, back = bytes(held.view(torch.uint8).tolist()), held.item()
                rounds = dtype.is_floating_point or dtype.is_complex
            if rounds and abs(value) < math.inf:  # A type with no infinity may saturate.
                return data if abs(back - value) <= max(1, abs(value)) / 4 else None
            return data if back == value or (back != back and value != value) else None
    except (ArithmeticError, RuntimeError, TypeError, ValueError):
        return None
