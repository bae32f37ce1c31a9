"""Dimension vectors, innermost first, and the only conversions between that order and NumPy's."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, SupportsIndex, TypeVar

from armcl._acl.core.arguments import MAX_DIMS, dim, expect, integer, integers, is_many
from armcl._plan.axes import InnermostFirst, permutation

Slots = tuple[int, ...]  # Always six.
D = TypeVar("D", bound="Dimensions")


class Dimensions(InnermostFirst):
    """Six slots and a rank. Iteration and `len` stop at the rank; indexing reaches every slot."""

    __slots__ = ("_rank", "_slots")

    num_max_dimensions: ClassVar[int] = MAX_DIMS
    _UNUSED: ClassVar[int] = 0
    _LEAST: ClassVar[int | None] = None

    def __init__(self, *values: Any) -> None:
        """From up to six integers, innermost first, or a copy of another vector of this type."""
        name = type(self).__name__
        if len(values) == 1 and type(values[0]) is type(self):
            self._assign(values[0])
            return
        if len(values) == 1 and is_many(values[0]):
            way_out = f"to convert from NumPy order, use {name}.from_numpy"
            if isinstance(values[0], Dimensions):
                way_out = f"for the same entries, write {name}(*{values[0]!r})"
            raise TypeError(f"{name} takes separate integers, innermost first, not {values[0]!r}; {way_out}")
        if len(values) > MAX_DIMS:
            raise ValueError(
                f"{name} holds at most {MAX_DIMS} dimensions, not {len(values)}; "
                "armcl.permute and armcl.copy take arrays of any rank"
            )
        self._rank = len(values)
        self._slots: Slots = tuple(map(self._entry, values)) + (self._UNUSED,) * (MAX_DIMS - len(values))

    @classmethod
    def from_numpy(cls: type[D], values: Iterable[SupportsIndex]) -> D:
        """From values that are listed outermost first."""
        return cls(*reversed(integers(values, f"the argument of {cls.__name__}.from_numpy")))

    def to_numpy(self, rank: int | None = None) -> tuple[int, ...]:
        """The values, outermost first. `rank` adds or drops outer dimensions that say nothing."""
        return self._slots[: self._numpy_rank(rank, self._rank)][::-1]

    def num_dimensions(self) -> int:
        return self._rank

    def set_num_dimensions(self, num_dimensions: int) -> None:
        self._rank = dim(num_dimensions, "rank", MAX_DIMS + 1)

    def set(self: D, dimension: int, value: int, increase_dim_unit: bool = True) -> D:
        """Set a slot, and raise the rank to include it, unless the value is 1 and `increase_dim_unit` is
        off.
        """
        self[dimension] = value
        if increase_dim_unit or value != 1:
            self._rank = max(self._rank, dim(dimension) + 1)
        return self

    def remove(self, idx: int) -> None:
        """Drop a dimension, if it is within the rank; the higher ones move down."""
        if not self._rank:
            raise IndexError(f"{self!r} has no dimension to remove")
        if (d := integer(idx, "idx", 0)) < self._rank:
            self._replace(d, d + 1, ())

    def collapse(self, n: int, first: int = 0) -> None:
        """Merge `n` dimensions from `first` into their product; the higher ones move down."""
        n, first = integer(n, "n", 0), integer(first, "first", 0)
        if first + n > MAX_DIMS:
            raise ValueError(f"cannot collapse {n} dimensions from {first}: there are only {MAX_DIMS}")
        if n:
            self._replace(first, first + n, (math.prod(self._slots[first : min(first + n, self._rank)]),))

    def collapse_from(self, start: int) -> None:
        """Merge every dimension from `start`."""
        self.collapse(MAX_DIMS - dim(start, "start", MAX_DIMS + 1), start)

    def increment(self, dimension: int, step: int = 1) -> None:
        """Add to a slot within the rank."""
        self[dim(dimension, count=self._rank)] += integer(step, "step")

    def x(self) -> int:
        return self._slots[0]

    def y(self) -> int:
        return self._slots[1]

    def z(self) -> int:
        return self._slots[2]

    def __getitem__(self, dimension: int) -> int:
        return self._slots[dim(dimension)]

    def __setitem__(self, dimension: int, value: int) -> None:
        d = dim(dimension)
        self._slots = (*self._slots[:d], self._entry(value), *self._slots[d + 1 :])

    def __len__(self) -> int:
        return self._rank

    def __iter__(self) -> Iterator[int]:
        return iter(self._slots[: self._rank])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return self._rank == other._rank and self._slots == other._slots

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self))})"

    def __copy__(self: D) -> D:
        twin = object.__new__(type(self))
        twin._assign(self)
        return twin

    def _assign(self, other: Any) -> None:
        self._rank, self._slots = other._rank, other._slots

    def _replace(self, start: int, stop: int, values: tuple[int, ...]) -> None:
        """Put `values` in the place of some dimensions, if the first of them is within the rank."""
        entries = self._slots[: self._rank]
        if start < self._rank:
            entries = (*entries[:start], *values, *entries[stop:])
        if self._rank:
            self._rank = len(entries)
            self._fill(entries)

    def _fill(self, entries: tuple[int, ...]) -> None:
        self._slots = entries + (self._UNUSED,) * (MAX_DIMS - len(entries))

    def _entry(self, value: Any) -> int:
        return integer(value, f"an entry of {type(self).__name__}", self._LEAST)

    def _needed(self) -> int:
        """The fewest dimensions that hold every slot which says something."""
        return max((d + 1 for d, value in enumerate(self._slots) if value != self._UNUSED), default=0)

    def _numpy_rank(self, rank: int | None, default: int) -> int:
        needed = self._needed()
        if rank is None:
            return max(default, needed)
        if not needed <= integer(rank, "rank") <= MAX_DIMS:
            raise ValueError(f"{self!r} needs a rank from {needed} to {MAX_DIMS}, not {rank}")
        return rank


class Coordinates(Dimensions):
    """The position of an element, x first. Negative values reach into padding.

    >>> Coordinates.from_numpy((1, 2))
    Coordinates(2, 1)
    """

    __slots__ = ()

    @classmethod
    def _of(cls, slots: Slots) -> "Coordinates":
        """Of rank 6, from integers that need no check."""
        coordinates = object.__new__(cls)
        coordinates._rank, coordinates._slots = MAX_DIMS, slots
        return coordinates


class Strides(Dimensions):
    """The bytes from one element to the next along each dimension, x first. They may be negative."""

    __slots__ = ()


class Steps(Dimensions):
    """The elements that one iteration handles along each dimension, x first. The rest are 1."""

    __slots__ = ()
    _UNUSED = _LEAST = 1


class PermutationVector(Strides):
    """Dimension `i` of the result is dimension `self[i]` of the source, both counted from the innermost.

    >>> PermutationVector.from_numpy((0, 2, 3, 1))  # NCHW to NHWC
    PermutationVector(2, 0, 1, 3)
    >>> PermutationVector(2, 0, 1).to_numpy(4)
    (0, 2, 3, 1)
    """

    __slots__ = ()

    @classmethod
    def from_numpy(cls, values: Iterable[SupportsIndex]) -> "PermutationVector":
        """The permutation that `numpy.transpose` makes with these axes."""
        axes = integers(values, "the argument of PermutationVector.from_numpy")
        return cls(*_mirrored(permutation(axes, (1,) * len(axes))))

    def to_numpy(self, rank: int | None = None) -> tuple[int, ...]:
        """The axes for `numpy.transpose` on an array of `rank` axes; by default, of this vector's length."""
        return _mirrored(self._complete()[: self._numpy_rank(rank, self._rank)])

    def _complete(self) -> Slots:
        """Six entries, the outer ones left in place. Raises unless this is a permutation."""
        entries = tuple(self)
        if sorted(entries) != list(range(self._rank)):
            missing = ", ".join(str(d) for d in range(self._rank) if d not in entries)
            raise ValueError(f"{self!r} omits {missing}; it needs each of 0..{self._rank - 1} once")
        return entries + tuple(range(self._rank, MAX_DIMS))

    def _needed(self) -> int:
        return max((d + 1 for d, source in enumerate(self) if source != d), default=0)


def _mirrored(entries: tuple[int, ...]) -> tuple[int, ...]:
    """A permutation as the other dimension order spells it."""
    return tuple(len(entries) - 1 - entry for entry in reversed(entries))


class TensorShape(Dimensions):
    """Extents, x first. With no arguments it is the empty shape, whose slots are all 0.

    Outer extents of 1 do not count towards the rank, or towards equality, but `to_numpy` gives them back.

    >>> shape = TensorShape.from_numpy((1, 3, 48, 64))
    >>> shape, shape.num_dimensions(), shape.to_numpy()
    (TensorShape(64, 48, 3), 3, (1, 3, 48, 64))
    """

    __slots__ = ("_written",)  # The rank before outer 1s were dropped.
    _UNUSED = 1
    _LEAST = 0

    def __init__(self, *values: Any) -> None:
        self._written = len(values)
        super().__init__(*values)
        if not values:
            self._slots = (0,) * MAX_DIMS
        elif not isinstance(values[0], TensorShape):
            self._correct()

    @classmethod
    def from_numpy(cls, values: Iterable[SupportsIndex]) -> "TensorShape":
        """From a NumPy shape. That of a scalar gives `TensorShape(1)`."""
        extents = integers(values, "the argument of TensorShape.from_numpy")
        shape = cls(*reversed(extents or (1,)))
        shape._written = len(extents)
        return shape

    def to_numpy(self, rank: int | None = None) -> tuple[int, ...]:
        """The NumPy shape, with as many axes as were written, or with `rank` axes."""
        return self._slots[: self._numpy_rank(rank, self._written)][::-1]

    def set(  # type: ignore[override]
        self, dimension: int, value: int, apply_dim_correction: bool = True, increase_dim_unit: bool = True
    ) -> "TensorShape":
        """Set an extent. An extent of 0 makes the whole shape empty."""
        d = dim(dimension)
        if self._entry(value) == 0:
            self._assign(TensorShape())
            return self
        self._fill(self._slots[: self._rank])
        self[d] = value
        if increase_dim_unit or value != 1:
            self._rank, self._written = max(self._rank, d + 1), max(self._written, d + 1)
        if apply_dim_correction:
            self._correct()
        return self

    def set_num_dimensions(self, num_dimensions: int) -> None:
        super().set_num_dimensions(num_dimensions)
        self._written = self._rank

    def remove_dimension(self, n: int, apply_dim_correction: bool = True) -> None:
        """Drop dimension `n`; the higher ones move down."""
        self.remove(dim(n, f"{self!r}: dimension", self._rank))
        if apply_dim_correction:
            self._correct()

    def collapsed_from(self, start: int) -> "TensorShape":
        """A copy with every dimension from `start` merged."""
        merged = TensorShape(self)
        merged.collapse_from(start)
        return merged

    def shift_right(self, step: int) -> None:
        """Insert `step` extents of 1 at dimension 0."""
        step = integer(step, "step", 0)
        if self._rank + step > MAX_DIMS:
            raise ValueError(f"shifting {self!r} by {step} would give more than {MAX_DIMS} dimensions")
        self._slots = self._slots[MAX_DIMS - step :] + self._slots[: MAX_DIMS - step]
        self._rank, self._written = self._rank + step, min(self._written + step, MAX_DIMS)
        self._correct()

    def total_size(self) -> int:
        """The number of elements."""
        return math.prod(self._slots)

    def total_size_upper(self, dimension: int) -> int:
        """The product of the extents from `dimension` up."""
        return math.prod(self._slots[dim(dimension) :])

    def total_size_lower(self, dimension: int) -> int:
        """The product of the extents below `dimension`."""
        return math.prod(self._slots[: dim(dimension, count=MAX_DIMS + 1)])

    @staticmethod
    def broadcast_shape(*shapes: "TensorShape") -> "TensorShape":
        """The shape that all of `shapes` broadcast to, or `TensorShape(0)` if there is none."""
        given = [shape for shape in shapes if len(expect(shape, TensorShape, "a shape"))]
        if len(given) < 2:
            return TensorShape(*given)
        columns = [{shape._slots[d] for shape in given} - {1} for d in range(MAX_DIMS)]
        if any(len(extents) > 1 for extents in columns):
            return TensorShape(0)
        result = TensorShape(*[extents.pop() if extents else 1 for extents in columns])
        result._written = max(shape._written for shape in given)
        return result

    def _assign(self, other: Any) -> None:
        super()._assign(other)
        self._written = other._written

    def _replace(self, start: int, stop: int, values: tuple[int, ...]) -> None:
        super()._replace(start, stop, values)
        self._written -= max(min(self._written, stop) - start - len(values), 0)

    def _correct(self) -> None:
        while self._rank > 1 and self._slots[self._rank - 1] == 1:
            self._rank -= 1

    def _needed(self) -> int:
        return super()._needed() if any(self._slots) or self._rank else 1  # NumPy's nearest to empty is (0,).
