"""An attribute that is worked out at its first use, with no lock."""

from collections.abc import Callable
from typing import Generic, TypeVar

_Owner = TypeVar("_Owner")
_Value = TypeVar("_Value")


class lazy_attribute(Generic[_Owner, _Value]):
    """Before Python 3.12, `functools.cached_property` has one lock for all instances, which a fork can
    inherit held. Here threads may each work the value out, and all get the first.
    """

    def __init__(self, make: Callable[[_Owner], _Value]) -> None:
        self._make = make
        self.__doc__ = make.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: _Owner, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _Value = vars(instance).setdefault(self._name, self._make(instance))
        return value
