"""What the rest of armcl knows of an array, whichever library it comes from."""

import copy
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from armcl._arrays.records import Runs, field_runs
from armcl._plan.layout import Layout, RawLayout
from armcl._plan.op import OF_ML_DTYPES
from armcl._process.loading import importing


class Operand:
    """An array whose elements have been checked to lie in memory that it owns.

    Each library has a subclass, built as `Subclass(array, name)`; `name` is the argument's, for messages.
    """

    __slots__ = ("address", "array", "dtype", "layout")

    on_host = True
    device: Any = None  # Or the launcher of a GPU.
    space = 0  # Addresses in different spaces have nothing to do with each other.
    lazy = False  # Whether it is a Dask array, whose elements do not exist yet.
    allocates = True  # Whether armcl can make another array of this library.
    form = ""  # What a job must be told again, besides the layouts and dtypes of the members.

    array: Any  # Keeps the memory at `address` alive.
    address: int  # Of the element whose indices are all 0.
    dtype: Any  # The library's own.
    layout: RawLayout

    def allocate(self, shape: tuple[int, ...], order: str, dtype: Any) -> tuple[Any, int]:
        """A new dense array of this library and device, and its address, where it has one."""
        raise NotImplementedError

    def like(self, layout: Layout, order: str, dtype: Any) -> "Operand":
        """The operand of a new array from `allocate`. `layout` is dense in `order`."""
        new = _new(type(self))  # It needs none of the checks.
        new.array, new.address = self.allocate(layout[0], order, dtype)
        new.dtype, new.layout = dtype, layout
        return new

    def scratch(self, layout: Layout) -> "Operand":
        """New memory on this device for a dense layout, which no caller will see."""
        memory = np.empty(layout.span().stop, np.uint8)
        return on_host(layout, memory.ctypes.data, memory)

    def part(self, offset: int, layout: RawLayout) -> "Operand":
        """Some of these bytes, from `offset` on."""
        part = copy.copy(self)
        part.address, part.layout = self.address + offset, layout
        return part

    def dtype_name(self) -> str:
        """The same in every library for the same bits."""
        return name_of(self.dtype)

    def dtype_named(self, name: str) -> Any:
        """This library's dtype for the name of a number type."""
        try:
            return ml_dtype(name) if name in OF_ML_DTYPES else np.dtype(name)
        except ImportError:
            raise TypeError(
                f"NumPy has no {name} of its own; install ml_dtypes, or pass a PyTorch tensor as x or out"
            ) from None

    def members(self) -> dict[str, "Operand"]:
        """The arrays that it consists of, by their names in messages."""
        return {"x": self}

    def field_runs(self) -> Runs | None:
        """The bytes of an element that may be written, or None if all may."""
        return field_runs(self.dtype) if getattr(self.dtype, "names", None) else None

    def place(self) -> str:
        """Where the memory is, for messages."""
        return "the CPU"

    def written(self) -> None:
        """Tell the library that the elements have changed."""


_new = object.__new__


def on_host(layout: RawLayout, address: int, owner: Any = None) -> Operand:
    """Host memory that the caller has checked, and that it or `owner` keeps alive."""
    operand = _new(Operand)
    operand.layout, operand.address, operand.array = layout, address, owner
    return operand


HOST = on_host(((), (), 0), 0)  # For what asks only where something lies.


@lru_cache(maxsize=256, typed=True)
def name_of(dtype: Any) -> str:
    """Remembered, since NumPy takes microseconds to spell a dtype."""
    return str(dtype).removeprefix("torch.")


@cache
def ml_dtype(name: str) -> np.dtype[np.generic]:
    """One of the package ml_dtypes, or ImportError."""
    with importing:
        dtype: np.dtype[np.generic] = np.dtype(getattr(import_module("ml_dtypes"), name))
    return dtype
