"""What a C++ compiler would check of a call."""

from collections.abc import Iterable
from enum import Enum
from operator import index
from typing import Any, TypeVar

MAX_DIMS = 6

T = TypeVar("T")
E = TypeVar("E", bound=Enum)


def integer(value: Any, name: str, least: int | None = None) -> int:
    """Any kind of integer as Python's, so that no arithmetic on it can wrap."""
    try:
        number = index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def is_many(value: Any) -> bool:
    """Whether `value` is a sequence and not a scalar. A 0-d array claims to be iterable."""
    return isinstance(value, Iterable) and getattr(value, "ndim", None) != 0


def dim(value: Any, name: str = "dimension", count: int = MAX_DIMS) -> int:
    """An index below `count`. Negative ones do not wrap."""
    number = integer(value, name)
    if not 0 <= number < count:
        valid = f"it must be from 0 to {count - 1}" if count else "there are no dimensions"
        raise IndexError(f"{name} {number} is out of range: {valid}")
    return number


def expect(value: Any, kind: type[T], name: str) -> T:
    """`value`, which must be a `kind`. A bare sequence is never taken to be in either order."""
    if isinstance(value, kind):
        return value
    wanted, hint = kind.__name__, ""
    if hasattr(kind, "to_numpy"):
        hint = (
            f": {wanted} lists the innermost dimension first. "
            f"To convert from NumPy order, use {wanted}.from_numpy"
        )
    elif wanted == "ITensorInfo" and hasattr(value, "info"):
        hint = "; pass its info()"
    elif wanted == "ITensor" and hasattr(value, "__array__"):
        hint = "; wrap it with Tensor.from_numpy"
    given = repr(value) if value is None or isinstance(value, (tuple, list, int)) else type(value).__name__
    raise TypeError(f"{name} must be of type {wanted}, not {given}{hint}")


def member(value: Any, kind: type[E], name: str) -> E:
    """A member of `kind`, given as itself or as its number."""
    if isinstance(value, kind) or not isinstance(value, Enum):
        try:
            return kind(value)
        except (ValueError, TypeError):
            pass
    raise ValueError(f"{name} must be a {kind.__name__} ({', '.join(kind.__members__)}), not {value!r}")
