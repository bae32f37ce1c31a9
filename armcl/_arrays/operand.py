"""What the rest of armcl knows of an array, whichever library it comes from."""

from abc import ABC, abstractmethod
from typing import Any

from armcl._plan.layout import RawLayout


class Operand(ABC):
    """An array whose elements have been checked to lie in memory that it owns.

    Each library has a subclass, built as `Subclass(array, name)`; `name` is the argument's, for messages.
    """

    __slots__ = ("address", "array", "dtype", "layout")

    array: Any  # Keeps the memory at `address` alive.
    address: int  # Of the element whose indices are all 0.
    dtype: Any  # The library's own.
    layout: RawLayout

    @abstractmethod
    def allocate(self, shape: tuple[int, ...], order: str) -> tuple[Any, int]:
        """A new dense array of this library, device and dtype, and its address."""

    @abstractmethod
    def dtype_name(self) -> str:
        """The same in every library for the same bits."""

    def written(self) -> None:  # noqa: B027
        """Tell the library that the elements have changed."""
