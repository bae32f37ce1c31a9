"""The names of dtypes, which are the same in every library."""

from enum import Enum

import numpy as np

from armcl._arrays.operand import name_of
from armcl._plan.op import SIZES


def dtype_name(dtype: object, argument: str = "dtype") -> str:
    """From a name, a dtype of any library, or one of ACL's `DataType`."""
    if isinstance(dtype, str) and dtype.lower() in SIZES:
        return dtype.lower()
    if type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype":
        return name_of(dtype)
    if isinstance(dtype, Enum):
        if hasattr(dtype, "_storage_name"):
            return str(dtype._storage_name())
    elif dtype is not None:  # NumPy would take that for float64.
        try:
            return name_of(np.dtype(dtype))  # type: ignore[call-overload]
        except (KeyError, OverflowError, SyntaxError, TypeError, ValueError):  # It refuses in all these ways.
            pass
    raise TypeError(f"{argument} must be one of {', '.join(SIZES)}, by name or as a dtype, not {dtype!r}")
