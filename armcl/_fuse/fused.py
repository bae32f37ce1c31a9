"""A fused object is a copy of the original. Its class is a subclass of the original's, of the same name."""

from copy import copy, deepcopy
from functools import cache
from importlib import import_module
from typing import TypeVar, cast

_Original = TypeVar("_Original")


class Fused:
    """Its subclasses take over a few methods. Its `__dict__` has the original's attributes, and no others."""

    __slots__ = ()

    _original_class: type
    _probed: str  # What was fused in the probes.

    def __new__(cls, *args: object, **kwargs: object) -> "Fused":
        """What its class makes, as for a slice or from a dict, has not been probed, and so is not fused."""
        return cast(Fused, cls._original_class(*args, **kwargs))

    def _original(self) -> object:
        """With the attributes that this has now."""
        original: object = object.__new__(self._original_class)
        vars(original).update(vars(self))
        return original

    def __repr__(self) -> str:
        return f"{self._original()!r}".rstrip() + f"\nFused by armcl: {self._probed}"

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        """It is probed again where it is loaded, perhaps beside other releases of its library."""
        return import_module("armcl").fuse, (self._original(),)

    def __copy__(self) -> "Fused":
        return self._like(self._original())

    def __deepcopy__(self, memo: dict[int, object]) -> "Fused":
        return self._like(deepcopy(self._original(), memo))

    def _like(self, original: object) -> "Fused":
        new = object.__new__(type(self))
        vars(new).update(vars(original))
        object.__setattr__(new, "_probed", self._probed)
        return new


def fused_copy(original: _Original, front: type[Fused], *behind: type) -> _Original:
    """`front` overrides the methods of the original's class, and `behind` those of one of its bases."""
    new: object = object.__new__(_subclass(type(original), front, behind))  # type: ignore[arg-type]
    vars(new).update(
        {
            name: copy(one) if isinstance(one, (list, dict, set)) else one
            for name, one in vars(original).items()
        }
    )
    describe(new, "nothing")
    return cast(_Original, new)


def describe(fused: object, probed: str) -> None:
    object.__setattr__(fused, "_probed", probed)


@cache
def _subclass(own: type, front: type, behind: tuple[type, ...]) -> type:
    names = {"__module__": own.__module__, "__qualname__": own.__qualname__, "__doc__": own.__doc__}
    members = {**names, "__slots__": ("_probed",), "_original_class": own}
    is_base = any(issubclass(one, own) for one in behind)
    bases = (front, *behind) if is_base else (front, own, *behind)
    return type(own)(own.__name__, bases, members)
