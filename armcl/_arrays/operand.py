"""What the rest of armcl knows of an array, whichever library it comes from."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any

from armcl._plan.layout import Layout, RawLayout, Span


class Operand(ABC):
    """An array whose elements have been checked to lie in memory that it owns.

    Each library has a subclass, built as `Subclass(array, name)`; `name` is the argument's, for messages.
    """

    __slots__ = ("address", "array", "dtype", "layout")

    on_host = True
    allocates = True  # Whether armcl can make another array of this library.

    array: Any  # Keeps the memory at `address` alive.
    address: int  # Of the element whose indices are all 0.
    dtype: Any  # The library's own.
    layout: RawLayout

    def allocate(self, shape: tuple[int, ...], order: str) -> tuple[Any, int]:
        """A new dense array of this library, device and dtype, and its address, where it has one."""
        raise NotImplementedError

    @abstractmethod
    def dtype_name(self) -> str:
        """The same in every library for the same bits."""

    def place(self) -> str:
        """Where the memory is, for messages."""
        return "the CPU"

    def written(self) -> None:  # noqa: B027
        """Tell the library that the elements have changed."""


@lru_cache(maxsize=1024)
def reach(layout: RawLayout) -> Span:
    """The span of a layout, remembered."""
    return Layout(*layout).span()
