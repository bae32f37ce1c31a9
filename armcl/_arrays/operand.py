"""What the rest of armcl knows of an array, whichever library it comes from."""

import copy
from array import array
from collections.abc import Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from armcl._arrays.gaps import Runs, field_runs
from armcl._plan.layout import Layout, RawLayout, Surveyed
from armcl._plan.op import OF_ML_DTYPES
from armcl._process.loading import importing

if TYPE_CHECKING:
    from armcl._gpu.device import Device


class Operand:
    """An array whose elements have been checked to lie in memory that it owns.

    Each library has a subclass, built as `Subclass(array, name)`; `name` is the argument's, for messages.
    """

    __slots__ = ("address", "array", "dtype", "layout")

    on_host = True
    device: "Device | None" = None
    space = 0  # Addresses in different spaces have nothing to do with each other.
    grain = 64  # Programs look at `address` modulo this.
    lazy = False  # Whether it is a Dask array, whose elements do not exist yet.
    traced = False  # Whether it stands for a tensor in a graph, whose extents may be symbols.
    allocates = True  # Whether armcl can make another array of this library.
    lacks_narrow_types = False  # Whether its library can hold types of 4 or 2 bits only in int8 or uint8.
    quantization: object = None  # The `QuantizationInfo` of one of ACL's quantized tensors.
    representative: "Operand | None" = None  # As in `Source`.

    array: Any  # The library's own. It keeps the memory at `address` alive.
    dtype: Any  # The library's own.
    address: int  # Of the element whose indices are all 0.
    layout: RawLayout

    @property
    def shape(self) -> tuple[int, ...]:
        shape, _, _ = self.layout
        return shape

    @property
    def itemsize(self) -> int:
        _, _, itemsize = self.layout
        return itemsize

    @property
    def key(self) -> Hashable:
        """All of it that a plan depends on."""
        return self.layout

    @property
    def signature(self) -> Hashable:
        """All of it that a prepared job depends on, besides its dtype and device."""
        return self.layout

    @property
    def arrays(self) -> "list[Operand]":
        """Those that it consists of."""
        return [self]

    @property
    def addresses(self) -> "array[int]":
        return array("q", [one.address for one in self.arrays])

    def names(self) -> list[str]:
        """Those of its arrays, in messages."""
        return ["x"]

    @property
    def form(self) -> str:
        """What a job must be given again, besides the layouts and dtypes of its arrays."""
        return ""

    def survey(self, arrays: tuple[object, ...]) -> Surveyed | None:
        """Look at many arrays at once, of which this is the first. None leaves each to its adapter.

        That must give no other result, and so the others need this one's library, dtype and device.
        """
        return None

    def allocate(self, shape: tuple[int, ...], order: str, dtype: object) -> tuple[object, int]:
        """A new dense array of this library and device, and its address, where it has one."""
        raise NotImplementedError

    def upload(self, data: bytes) -> "Operand":
        """A new array on this device that holds `data`."""
        memory = np.frombuffer(data, np.uint8)
        return on_host(Layout.dense(memory.shape, 1), memory.ctypes.data, memory)

    def like(self, layout: Layout, order: str, dtype: object) -> "Operand":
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
        part = _new(Operand) if self.on_host else copy.copy(self)
        part.array = self.array
        part.address, part.layout = self.address + offset, layout
        return part

    def dtype_name(self) -> str:
        """The same in every library for the same bits."""
        return name_of(self.dtype)

    def dtype_named(self, name: str) -> object:
        """This library's dtype for the name of a number type."""
        try:
            return ml_dtype(name) if name in OF_ML_DTYPES else np.dtype(name)
        except ImportError:
            raise TypeError(
                f"NumPy has no {name} of its own; install ml_dtypes, or pass a PyTorch tensor as x or out"
            ) from None

    def field_runs(self) -> Runs | None:
        """The bytes of an element that may be written, or None if all may."""
        return field_runs(self.dtype) if getattr(self.dtype, "names", None) else None

    def place(self) -> str:
        """Where the memory is, for messages."""
        return "the CPU"

    def written(self) -> None:
        """Tell the library that the elements have changed."""


_new = object.__new__


def on_host(layout: RawLayout, address: int, owner: object = None) -> Operand:
    """Host memory that the caller has checked, and that it or `owner` keeps alive."""
    operand = _new(Operand)
    operand.layout, operand.address, operand.array = layout, address, owner
    return operand


HOST = on_host(((), (), 0), 0)  # For what asks only where something lies.


@lru_cache(maxsize=256, typed=True)
def name_of(dtype: Hashable) -> str:
    """Remembered, since NumPy takes microseconds to spell a dtype."""
    return str(dtype).removeprefix("torch.")


def ml_dtype(name: str) -> np.dtype[np.generic]:
    """One of the package ml_dtypes, or ImportError."""
    with importing:
        import ml_dtypes
    dtype: np.dtype[np.generic] = np.dtype(getattr(ml_dtypes, name))
    return dtype
