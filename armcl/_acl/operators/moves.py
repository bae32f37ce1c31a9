"""What a function's definition is written with: it takes views of its tensors, and says which go where."""

from math import prod
from typing import Any, Literal, NamedTuple

from armcl._acl.core.arguments import MAX_DIMS, is_many
from armcl._acl.core.datatypes import DataType, is_quantized
from armcl._acl.core.dimensions import TensorShape
from armcl._acl.core.info import ITensorInfo, TensorInfo
from armcl._acl.core.info_helpers import as_info
from armcl._acl.core.values import element_of
from armcl._acl.core.views import View
from armcl._acl.runtime.cl_tensor import values_of
from armcl._acl.runtime.movement import check_elements, check_quantization, check_shape, filled
from armcl._acl.runtime.tensor import ITensor, as_tensor
from armcl._jobs.constants import Values
from armcl._jobs.work import How
from armcl._plan.guard import check_bounds, check_distinct
from armcl._plan.layout import Layout, Span
from armcl._plan.op import Change

Shape = tuple[int, ...]


class Slot(NamedTuple):
    """Memory that moves use: a tensor's, a `constant`, or with neither, scratch."""

    span: Span  # From its first element.
    name: str = ""
    info: Any = None
    tensor: Any = None
    written: bool = False
    constant: bytes = b""


class Move(NamedTuple):
    src: View
    how: How  # The axes in order, or a recipe.
    dst: View
    change: Change | None = None
    a: Values = None
    b: Values = None


class Moves:
    """One pass through a definition, which changes no tensor. Only `validate` is given infos for tensors."""

    def __init__(self, stage: Literal["validate", "configure", "run"]) -> None:
        self._stage = stage
        self.slots: list[Slot] = []
        self.moves: list[Move] = []
        self.empty: list[tuple[ITensorInfo, TensorInfo]] = []  # Outputs, and what they are to be filled with.
        self.known: list[tuple[ITensor, str]] = []  # Tensors whose values the moves depend on.

    def info(self, value: Any, name: str) -> ITensorInfo:
        return as_info(value, name) if self._stage == "validate" else as_tensor(value, name).info()

    def info_of(self, view: View) -> ITensorInfo:
        """That of the whole tensor, as `configure` would leave it."""
        return self.slots[view.slot].info  # type: ignore[no-any-return]

    def each(self, values: Any, name: str) -> list[tuple[Any, str]]:
        """The items of a list of tensors, with their names."""
        if not is_many(values) or hasattr(values, "__array__"):
            raise TypeError(f"{name} must be a list, not {type(values).__name__}")
        items = [(value, f"{name}[{i}]") for i, value in enumerate(values)]
        if not items:
            raise ValueError(f"{name} is empty; it needs at least one tensor")
        return items

    def values(self, value: Any, name: str) -> list[int]:
        """What a small tensor holds at this run. Before that, nothing."""
        if self._stage != "run":
            return []
        self.known.append((value, name))
        return values_of(value, name)

    def read(self, value: Any, name: str = "input") -> View:
        return self._tensor(value, self.info(value, name), name, False)

    def write(self, value: Any, name: str = "output", result: TensorInfo | None = None) -> View:
        """An output that has the shape of `result`, if that is given, or is empty and becomes like it."""
        info = self.info(value, name)
        if result is not None:
            if not info._shape.total_size() and self._stage != "run":
                self.empty.append((info, result))
                info = filled(info, result)
            check_shape(name, info, result)
        check_distinct(name, info._geometry().layout())
        return self._tensor(value, info, name, True)

    def result(self, value: Any, src: View, shape: Shape, name: str = "output", gained: int = 0) -> View:
        """An output of `shape` with the elements of `src`. In NumPy, it has `gained` more axes."""
        dst = self.write(value, name, self.like(src, shape, gained))
        self.check_alike(src, dst)
        return dst

    def like(self, src: View, shape: Shape, gained: int = 0) -> TensorInfo:
        """The info of a dense tensor of `shape`, and otherwise like that of `src`."""
        info = self.info_of(src)
        needed = max((d + 1 for d, extent in enumerate(shape) if extent != 1), default=0)
        if needed > MAX_DIMS:
            raise ValueError(f"the result would have extents {shape}, but a tensor has at most {MAX_DIMS}")
        rank = min(max(needed, info._shape._written + gained), MAX_DIMS)
        same = shape == info._shape._slots and not gained
        result = TensorInfo(info)
        extents = info._shape if same else TensorShape.from_numpy(shape[:rank][::-1])
        result.init(extents, info.num_channels(), info.data_type())
        result._dtype = info._root._dtype
        return result

    def check_alike(self, src: View, dst: View, quantization: bool = True) -> None:
        """Raise unless the same bits mean the same in both."""
        have, want = self.slots[src.slot], self.slots[dst.slot]
        check_elements(have.info._geometry(), want.info._geometry(), have.name, want.name)
        if quantization and is_quantized(have.info.data_type()):
            check_quantization(have.info, want.info, have.name, want.name)

    def scratch(self, shape: Shape, itemsize: int) -> View:
        """Dense memory that lasts for one run."""
        self.slots.append(Slot(Span(0, prod(shape) * itemsize)))
        return View(len(self.slots) - 1, 0, *Layout.dense(shape, itemsize, "F"))

    def fill(self, value: Any, dst: View) -> None:
        """Set a view of a tensor to a `PixelValue`."""
        element = element_of(value, self.info_of(dst))
        self.slots.append(Slot(Span(0, len(element)), constant=element))
        self.move(View(len(self.slots) - 1, 0, dst.shape, (0,) * len(dst.shape), len(element)), dst)

    def move(self, src: View, dst: View, *conversion: Any, how: How = None) -> None:
        """After the moves before it, copy between views of one shape, or fill `dst` by a recipe."""
        if 0 not in dst.shape:
            for view in (src, dst):
                check_bounds("a view", view.layout().span().shifted(view.offset), self.slots[view.slot].span)
            self.moves.append(Move(src, how or tuple(range(len(src.shape))), dst, *conversion))

    def _tensor(self, value: Any, info: ITensorInfo, name: str, written: bool) -> View:
        if info.data_type() is DataType.UNKNOWN:
            raise ValueError(f"{name} has data type UNKNOWN; initialise it first")
        geometry = info._geometry()
        geometry.check_channels(name)
        self.slots.append(Slot(geometry.layout().span(), name, info, value, written))
        return View(len(self.slots) - 1, 0, *geometry.layout())
