"""The border around a tensor's planes, and the part of a tensor that holds meaningful data."""

from typing import Any, NamedTuple

from armcl._acl.core.arguments import expect, integer
from armcl._acl.core.dimensions import Coordinates, TensorShape
from armcl._acl.core.quantization import float32


class _Sides(NamedTuple):
    top: int
    right: int
    bottom: int
    left: int


class PaddingSize(_Sides):
    """Elements on each side of every x-y plane: `(top, right, bottom, left)`, as in CSS.

    >>> PaddingSize(1, 2)
    PaddingSize(top=1, right=2, bottom=1, left=2)
    """

    __slots__ = ()

    def __new__(
        cls, top: int = 0, right: int | None = None, bottom: int | None = None, left: int | None = None
    ) -> "PaddingSize":
        if (bottom is None) != (left is None) or (right is None and left is not None):
            raise TypeError("PaddingSize takes one size, (top and bottom, left and right), or all four")
        right = top if right is None else right
        sides = (top, right, top if bottom is None else bottom, right if left is None else left)
        return super().__new__(cls, *[integer(side, "a side of PaddingSize", 0) for side in sides])

    def empty(self) -> bool:
        return not any(self)

    def uniform(self) -> bool:
        return len(set(self)) == 1

    def limit(self, limit: "PaddingSize") -> "PaddingSize":
        """A copy with no side above that of `limit`. Unlike ACL's, a border never changes."""
        return PaddingSize(*map(min, self, expect(limit, PaddingSize, "limit")))

    def __mul__(self, scale: Any) -> "PaddingSize":
        """Each side scaled and truncated, as in ACL. A plain tuple would be repeated."""
        factor = float32(scale, "scale")
        return PaddingSize(*[int(factor * side) for side in self])

    __rmul__ = __mul__

    def __add__(self, other: Any) -> Any:
        raise TypeError(f"{self!r} cannot be added to {other!r}; build a PaddingSize from their sides")


BorderSize = PaddingSize


class ValidRegion:
    """The box of meaningful elements: `shape` of them, from `anchor`."""

    __slots__ = ("anchor", "shape")

    def __init__(
        self, anchor: Coordinates | None = None, shape: TensorShape | None = None, num_dimensions: int = 0
    ) -> None:
        self.anchor = Coordinates() if anchor is None else Coordinates(expect(anchor, Coordinates, "anchor"))
        self.shape = TensorShape() if shape is None else TensorShape(expect(shape, TensorShape, "shape"))
        self.anchor.set_num_dimensions(
            max(len(self.anchor), len(self.shape), integer(num_dimensions, "num_dimensions", 0))
        )

    def start(self, d: int) -> int:
        return self.anchor[d]

    def end(self, d: int) -> int:
        return self.anchor[d] + self.shape[d]

    def set(self, dimension: int, start: int, size: int) -> "ValidRegion":
        self.shape.set(dimension, size)
        self.anchor.set(dimension, start)
        return self

    def __copy__(self) -> "ValidRegion":
        return ValidRegion(self.anchor, self.shape)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ValidRegion):
            return NotImplemented
        return self.anchor == other.anchor and self.shape == other.shape

    def __repr__(self) -> str:
        return f"ValidRegion({self.anchor!r}, {self.shape!r})"
