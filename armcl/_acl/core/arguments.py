"""What a C++ compiler would check of a call."""

from collections.abc import Iterable, Iterator, Sized
from enum import Enum
from operator import index
from typing import Any, TypeVar

from armcl._plan.axes import InnermostFirst, as_axes

MAX_DIMS = 6

T = TypeVar("T")
E = TypeVar("E", bound=Enum)


_LOOKUPS = {
    "DataLayoutDimension": "For its index, call get_data_layout_dimension_index(layout, {}); "
    "for its extent, info.dimension({})"
}


def refuse_enum(value: Any, name: str) -> None:
    """C++ does not convert an `enum class` to a number, so swapped arguments do not compile there."""
    if isinstance(value, Enum):
        kind = type(value).__name__
        given = f"{kind}.{value.name}"
        way_out = _LOOKUPS.get(
            kind, "Check the order of the arguments; if its number is meant, pass {}.value"
        )
        raise TypeError(f"{name} must be a number, not the enum {given}. {way_out.format(given, given)}")


def integer(value: Any, name: str, least: int | None = None) -> int:
    """Any kind of integer as Python's, so that no arithmetic on it can wrap. Enums are refused."""
    if type(value) is not int:
        refuse_enum(value, name)
    try:
        number = index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def integers(values: Any, name: str) -> tuple[int, ...]:
    """A sequence in NumPy order, or one integer, as a tuple of what `integer` accepts."""
    if isinstance(values, Iterator):
        values = tuple(values)
    numbers = as_axes(values, name)
    for value in values if is_many(values) else (values,):
        refuse_enum(value, f"an entry of {name}")
    return numbers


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
    if isinstance(value, InnermostFirst):  # It is in the right order already, so `from_numpy` is no help.
        if hasattr(kind, "to_numpy") and issubclass(kind, Sized) and isinstance(value, Sized):
            hint = f"; for the same entries, write {wanted}(*{value!r})"
    elif hasattr(kind, "to_numpy"):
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
