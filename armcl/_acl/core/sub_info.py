"""The info of a box within another tensor."""

from armcl._acl.core.arguments import expect
from armcl._acl.core.dimensions import Coordinates, TensorShape
from armcl._acl.core.geometry import Geometry
from armcl._acl.core.info import ITensorInfo, TensorInfo
from armcl._acl.core.regions import PaddingSize, ValidRegion


class SubTensorInfo(ITensorInfo):
    """A live view of `tensor_shape` elements of `parent`, from `coords`.

    It owns its shape, origin, valid region and padding lock. All else is the parent's, and setting it
    changes the parent. With `extend_parent`, `set_tensor_shape` grows the parent to hold the view.
    """

    def __init__(
        self, parent: ITensorInfo, tensor_shape: TensorShape, coords: Coordinates, extend_parent: bool = False
    ) -> None:
        self._parent = expect(parent, ITensorInfo, "parent")  # type: ignore[type-abstract]
        self._shape = TensorShape(expect(tensor_shape, TensorShape, "tensor_shape"))
        self._origin = Coordinates(expect(coords, Coordinates, "coords"))
        self._extend_parent, self._locked = bool(extend_parent), False
        self._valid = ValidRegion(None, self._shape)
        if min(self._origin._slots) < 0:
            raise IndexError(f"a sub-tensor cannot begin at {coords!r}, which is before its parent")
        if self._must_fit():
            self._check_inside(self._shape)

    def coords(self) -> Coordinates:
        return Coordinates(self._origin)

    def clone(self) -> "SubTensorInfo":
        """A copy that views the same parent, with its paddings unlocked."""
        twin = object.__new__(SubTensorInfo)
        vars(twin).update(vars(self), _locked=False)
        return twin

    def set_tensor_shape(self, shape: TensorShape) -> "SubTensorInfo":
        shape = TensorShape(expect(shape, TensorShape, "shape"))
        if self._must_fit():
            self._check_inside(shape)
            self._valid = ValidRegion(self._origin, shape)
        elif self._extend_parent:
            grown = self._parent.tensor_shape()
            for d, end in enumerate(self._ends(shape)):
                if end > grown[d]:
                    grown.set(d, end)
            self._parent.set_tensor_shape(grown)
        self._shape = shape
        return self

    def extend_padding(self, padding: PaddingSize) -> bool:
        """Pad the parent. Unless the view may extend it, the view must span it along the padded sides."""
        top, right, bottom, left = expect(padding, PaddingSize, "padding")
        self._check_unlocked()
        for d, wanted in enumerate((left or right, top or bottom)):
            if wanted and not self._extend_parent and self._shape[d] != self._parent._shape[d]:
                raise ValueError(
                    f"{padding!r} would not border the sub-tensor: in dimension {d} it has extent "
                    f"{self._shape[d]}, and its parent {self._parent._shape[d]}"
                )
        return self._parent.extend_padding(padding)

    def offset_first_element_in_bytes(self) -> int:
        within = sum(map(int.__mul__, self._origin, self._root._strides))
        return self._parent.offset_first_element_in_bytes() + within

    def __repr__(self) -> str:
        return f"<SubTensorInfo {self._shape!r} at {self._origin!r} of {self._parent!r}>"

    @property
    def _root(self) -> TensorInfo:
        return self._parent._root

    def _geometry(self) -> Geometry:
        self._check_inside(self._shape)  # The parent may have changed since.
        parent = self._parent._geometry()
        return parent._replace(shape=self._shape._slots, offset=parent.offset_of(self._origin._slots))

    def _reach(self) -> list[range]:
        """Beyond its elements, a view has only the padding that it touches."""
        reach = []
        for d, (outer, end) in enumerate(zip(self._parent._reach(), self._ends(self._shape), strict=True)):
            start = self._origin[d]
            stop = outer.stop if end >= self._parent._shape[d] else end
            reach.append(range(0 if start else outer.start, stop - start))
        return reach

    def _must_fit(self) -> bool:
        return not self._extend_parent and self._parent._shape.total_size() != 0

    def _ends(self, shape: TensorShape) -> list[int]:
        return [start + extent for start, extent in zip(self._origin._slots, shape._slots, strict=True)]

    def _check_inside(self, shape: TensorShape) -> None:
        outer = self._parent._shape
        for d, end in enumerate(self._ends(shape)):
            if self._origin[d] >= outer[d] or end > outer[d]:
                raise IndexError(
                    f"a sub-tensor of {shape!r} at {self._origin!r} leaves its parent, {outer!r}, "
                    f"in dimension {d}"
                )
