"""What the rest of armcl knows of an array, whichever library it comes from."""

from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from armcl._plan.layout import Layout, RawLayout, Span


class Operand:
    """An array whose elements have been checked to lie in memory that it owns.

    Each library has a subclass, built as `Subclass(array, name)`; `name` is the argument's, for messages.
    """

    __slots__ = ("address", "array", "dtype", "layout")

    on_host = True
    lazy = False  # Whether it is a Dask array, whose elements do not exist yet.
    allocates = True  # Whether armcl can make another array of this library.

    array: Any  # Keeps the memory at `address` alive.
    address: int  # Of the element whose indices are all 0.
    dtype: Any  # The library's own.
    layout: RawLayout

    def allocate(self, shape: tuple[int, ...], order: str, dtype: Any) -> tuple[Any, int]:
        """A new dense array of this library and device, and its address, where it has one."""
        raise NotImplementedError

    def dtype_name(self) -> str:
        """The same in every library for the same bits."""
        return name_of(self.dtype)

    def dtype_named(self, name: str) -> Any:
        """This library's dtype for the name of a number type."""
        try:
            return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)
        except ImportError:
            raise TypeError(
                "NumPy has no bfloat16 of its own; install ml_dtypes, or pass a PyTorch tensor as x or out"
            ) from None

    def place(self) -> str:
        """Where the memory is, for messages."""
        return "the CPU"

    def written(self) -> None:
        """Tell the library that the elements have changed."""


@lru_cache(maxsize=256, typed=True)
def name_of(dtype: Any) -> str:
    """Remembered, since NumPy takes microseconds to spell a dtype."""
    return str(dtype).removeprefix("torch.")


@lru_cache(maxsize=1024)
def reach(layout: RawLayout) -> Span:
    """The span of a layout, remembered."""
    return Layout(*layout).span()
