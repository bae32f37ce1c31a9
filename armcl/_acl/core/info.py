"""What a tensor holds and where each element lies, apart from any memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armcl._acl.core.arguments import MAX_DIMS, expect, integer, member
from armcl._acl.core.datatypes import (
    DataLayout,
    DataLayoutDimension,
    DataType,
    data_size_from_type,
    get_data_layout_dimension_index,
)
from armcl._acl.core.dimensions import Coordinates, Strides, TensorShape
from armcl._acl.core.drawn import draw
from armcl._acl.core.geometry import Geometry, check_reach
from armcl._acl.core.quantization import QuantizationInfo
from armcl._acl.core.regions import PaddingSize, ValidRegion

_NO_PADDING = PaddingSize()
_NO_QUANTIZATION = QuantizationInfo()


class ITensorInfo(ABC):
    """What `TensorInfo` and `SubTensorInfo` share. Getters return copies; setters return the info."""

    # An info's own. The stored vectors are replaced, never changed, so copies may share them.
    _shape: TensorShape
    _valid: ValidRegion
    _locked: bool

    @property
    @abstractmethod
    def _root(self) -> "TensorInfo":
        """The info that describes the whole buffer."""

    @abstractmethod
    def _geometry(self) -> Geometry:
        """The present layout. Raises if it no longer makes sense."""

    @abstractmethod
    def _reach(self) -> list[range]:
        """The coordinates that may be addressed in each dimension: the elements, and any padding."""

    @abstractmethod
    def clone(self) -> "ITensorInfo":
        """A copy, with its paddings unlocked."""

    @abstractmethod
    def set_tensor_shape(self, shape: TensorShape) -> "ITensorInfo": ...

    @abstractmethod
    def extend_padding(self, padding: PaddingSize) -> bool:
        """Grow each side to at least this. Returns whether any grew."""

    @abstractmethod
    def offset_first_element_in_bytes(self) -> int: ...

    def tensor_shape(self) -> TensorShape:
        return TensorShape(self._shape)

    def num_dimensions(self) -> int:
        return len(self._shape)

    def dimension(self, index: int | DataLayoutDimension) -> int:
        """The extent of a dimension, given by its number or by its role in the data layout."""
        if isinstance(index, DataLayoutDimension):
            index = get_data_layout_dimension_index(self.data_layout(), index)
        return self._shape[index]

    def data_type(self) -> DataType:
        return self._root._data_type

    def num_channels(self) -> int:
        return self._root._channels

    def element_size(self) -> int:
        return data_size_from_type(self.data_type()) * self.num_channels()

    def strides_in_bytes(self) -> Strides:
        return Strides(self._root._strides)

    def total_size(self) -> int:
        """The bytes of the whole buffer, padding included."""
        return self._root._total

    def padding(self) -> PaddingSize:
        return self._root._padding

    def has_padding(self) -> bool:
        return not self.padding().empty()

    def lock_paddings(self) -> bool:
        return self._locked

    def is_resizable(self) -> bool:
        return self._root._resizable

    def are_values_constant(self) -> bool:
        return self._root._constant

    def quantization_info(self) -> QuantizationInfo:
        return self._root._quantization

    def data_layout(self) -> DataLayout:
        return self._root._data_layout

    def valid_region(self) -> ValidRegion:
        return self._valid.__copy__()

    def offset_element_in_bytes(self, pos: Coordinates) -> int:
        """From the start of the buffer to an element, or to a place in the padding."""
        position = expect(pos, Coordinates, "pos")._slots
        if any(position[len(self._shape) :]):
            raise IndexError(f"{pos!r} has more dimensions than {self._shape!r}")
        self._check_reach(repr(pos), [(p, p) for p in position])
        return self.offset_first_element_in_bytes() + sum(map(int.__mul__, position, self._root._strides))

    def set_data_type(self, data_type: DataType) -> "ITensorInfo":
        """Change the type; the layout is recomputed and the valid region reset."""
        root = self._root
        root._lay_out(data_type=member(data_type, DataType, "data_type"))
        root._valid, root._dtype = ValidRegion(None, root._shape), None
        return self

    def set_num_channels(self, num_channels: int) -> "ITensorInfo":
        """Change the number of scalars in an element; the layout is recomputed."""
        root, channels = self._root, integer(num_channels, "num_channels", 1)
        if root._data_type is DataType.UNKNOWN:
            root._channels = channels
        elif channels != root._channels:
            root._lay_out(channels=channels)
            root._dtype = None
        return self

    def set_quantization_info(self, quantization_info: QuantizationInfo) -> "ITensorInfo":
        self._root._quantization = expect(quantization_info, QuantizationInfo, "quantization_info")
        return self

    def set_data_layout(self, data_layout: DataLayout) -> "ITensorInfo":
        self._root._data_layout = member(data_layout, DataLayout, "data_layout")
        return self

    def set_is_resizable(self, is_resizable: bool) -> "ITensorInfo":
        self._root._resizable = bool(is_resizable)
        return self

    def set_are_values_constant(self, are_values_constant: bool) -> "ITensorInfo":
        self._root._constant = bool(are_values_constant)
        return self

    def set_lock_paddings(self, flag: bool) -> "ITensorInfo":
        self._locked = bool(flag)
        return self

    def set_valid_region(self, valid_region: ValidRegion) -> None:
        self._valid = expect(valid_region, ValidRegion, "valid_region").__copy__()

    def auto_padding(self) -> bool:
        """Extend the padding to what any of ACL's own kernels may need. Returns whether it grew."""
        rank = self._root.num_dimensions()
        rows = 4 if rank > 1 else 0
        return self.extend_padding(PaddingSize(rows, 36, rows, 4) if rank else _NO_PADDING)

    def reset_padding(self) -> "ITensorInfo":
        if self.data_type() is not DataType.UNKNOWN:
            self._root._lay_out(padding=_NO_PADDING)
        return self

    def __copy__(self) -> "ITensorInfo":
        return self.clone()

    def _repr_html_(self) -> str | None:
        return draw(self)

    def _check_reach(self, what: str, bounds: Sequence[tuple[int, int]]) -> None:
        check_reach(what, bounds, self._shape, self._reach())

    def _check_unlocked(self) -> None:
        if self._locked:
            raise RuntimeError("the padding is locked; call set_lock_paddings(False) first")
        if not self.is_resizable():
            raise RuntimeError("the tensor is not resizable; extend its padding before it has memory")


class TensorInfo(ITensorInfo):
    """Shape, type, padding and strides.

    Call it with nothing; another info to copy; `(num_channels, data_type)`; or
    `(shape, num_channels, data_type)`, to which a `QuantizationInfo` or a `DataLayout` may be added.

    >>> info = TensorInfo(TensorShape(5, 3), 1, DataType.F32)
    >>> info.extend_padding(PaddingSize(0, 3, 0, 0))
    True
    >>> info.strides_in_bytes(), info.total_size()
    (Strides(4, 32), 96)
    """

    def __init__(self, *arguments: Any) -> None:
        self._shape, self._valid, self._locked = TensorShape(), ValidRegion(), False
        self._data_type, self._channels = DataType.UNKNOWN, 0
        self._padding, self._strides, self._total = _NO_PADDING, Strides(), 0
        self._quantization, self._data_layout = _NO_QUANTIZATION, DataLayout.NCHW
        self._resizable = self._constant = True
        self._frozen = Geometry(self._shape._slots, self._strides._slots, 0, 0, self._data_type, 0)
        self._explicit = False  # Whether the strides were given, not computed from the padding.
        self._capacity: int | None = None  # The bytes that an allocator holds for this info.
        self._dtype: np.dtype[Any] | None = None  # That of the array which it describes, if any.
        match arguments:
            case ():
                pass
            case (ITensorInfo() as other,):
                self._assign(other)
                self._locked = False
            case (channels, data_type) if not isinstance(channels, Iterable):
                self.init(TensorShape(), channels, data_type)
            case (shape, channels, data_type):
                self.init(shape, channels, data_type)
            case (shape, channels, data_type, QuantizationInfo() as quantization):
                self.init(shape, channels, data_type)
                self.set_quantization_info(quantization)
            case (shape, channels, data_type, data_layout):
                self.init(shape, channels, data_type)
                self.set_data_layout(data_layout)
            case _:
                raise TypeError(f"TensorInfo takes (TensorShape, num_channels, DataType), not {arguments!r}")

    def init(
        self,
        tensor_shape: TensorShape,
        num_channels: int,
        data_type: DataType,
        strides_in_bytes: Strides | None = None,
        offset_first_element_in_bytes: int | None = None,
        total_size_in_bytes: int | None = None,
    ) -> None:
        """Set shape and type. The last three arguments, given together, fix a layout of your own."""
        shape = TensorShape(expect(tensor_shape, TensorShape, "tensor_shape"))
        channels = integer(num_channels, "num_channels", 1)
        data_type = member(data_type, DataType, "data_type")
        if (strides_in_bytes, offset_first_element_in_bytes, total_size_in_bytes) == (None, None, None):
            self._lay_out(shape, data_type, channels)
        else:
            strides = Strides(*expect(strides_in_bytes, Strides, "strides_in_bytes"))
            offset = integer(offset_first_element_in_bytes, "offset_first_element_in_bytes", 0)
            total = integer(total_size_in_bytes, "total_size_in_bytes", 0)
            if len(strides) < shape._needed() and shape.total_size():
                raise ValueError(f"{strides!r} lacks a stride for each dimension of {shape!r}")
            self._commit(shape, data_type, channels, strides, offset, total)
            self._explicit = True
        self._valid, self._dtype = ValidRegion(None, shape), None

    def init_auto_padding(self, tensor_shape: TensorShape, num_channels: int, data_type: DataType) -> int:
        """`init`, then `auto_padding`. Returns the total size."""
        self._check_unlocked()
        self.init(tensor_shape, num_channels, data_type)
        self.auto_padding()
        return self._total

    def clone(self) -> "TensorInfo":
        return TensorInfo(self)

    def set_tensor_shape(self, shape: TensorShape) -> "TensorInfo":
        """Change the shape; the layout is recomputed and the valid region reset."""
        self._lay_out(TensorShape(expect(shape, TensorShape, "shape")))
        self._valid = ValidRegion(None, shape)
        return self

    def extend_padding(self, padding: PaddingSize) -> bool:
        wider = PaddingSize(*map(max, self._padding, expect(padding, PaddingSize, "padding")))
        self._check_unlocked()
        grew = wider != self._padding
        self._lay_out(padding=wider)
        return grew

    def offset_first_element_in_bytes(self) -> int:
        return self._frozen.offset

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorInfo):
            return NotImplemented
        ignored = ("_locked", "_explicit", "_capacity", "_dtype")
        return all(value == vars(other)[name] for name, value in vars(self).items() if name not in ignored)

    def __repr__(self) -> str:
        padding = f"{self._padding!r}, " if self.has_padding() and not self._explicit else ""
        return (
            f"<TensorInfo {self._shape!r} of {self._channels} x {self._data_type.name}, {self._strides!r}, "
            f"{padding}first element at {self._frozen.offset} of {self._total} bytes>"
        )

    @property
    def _root(self) -> "TensorInfo":
        return self

    def _geometry(self) -> Geometry:
        return self._frozen

    def _reach(self) -> list[range]:
        top, right, bottom, left = _NO_PADDING if self._explicit else self._padding
        width, height, *outer = self._shape._slots
        return [range(-left, width + right), range(-top, height + bottom), *map(range, outer)]

    def _assign(self, other: ITensorInfo) -> None:
        """Become a copy of `other` that no allocator knows. A view keeps its place in its parent."""
        root, geometry = other._root, other._geometry()
        vars(self).update(vars(root), _shape=other._shape, _valid=other._valid, _locked=other._locked)
        self._frozen, self._capacity, self._explicit = geometry, None, root._explicit or other is not root

    def _lay_out(
        self,
        shape: TensorShape | None = None,
        data_type: DataType | None = None,
        channels: int | None = None,
        padding: PaddingSize | None = None,
    ) -> None:
        """Change these, and compute the strides from the padding."""
        shape = self._shape if shape is None else shape
        data_type = self._data_type if data_type is None else data_type
        channels = self._channels if channels is None else channels
        top, right, bottom, left = padding = self._padding if padding is None else padding
        size, old = data_size_from_type(data_type) * channels, self._frozen
        if self._explicit and self._capacity is not None:
            # Dense strides would scatter the data, and lay claim to the bytes between the elements.
            if (shape._slots, size, padding) != (old.shape, old.itemsize, self._padding):
                raise ValueError(f"{self!r} has memory with strides of its own; free it before changing them")
            self._commit(shape, data_type, channels, self._strides, old.offset, self._total)
            return
        steps = [size]
        for extent in (left + shape[0] + right, top + shape[1] + bottom, *shape._slots[2:]):
            steps.append(steps[-1] * extent)
        strides = Strides(*steps[: max(len(shape), 2)]) if len(shape) or shape.total_size() else Strides()
        self._commit(shape, data_type, channels, strides, top * steps[1] + left * size, steps[MAX_DIMS])
        self._padding, self._explicit = padding, False

    def _commit(
        self, shape: TensorShape, data_type: DataType, channels: int, strides: Strides, first: int, total: int
    ) -> None:
        """Take on a layout, if it fits its own size and any memory that the tensor has."""
        size = data_size_from_type(data_type) * channels
        geometry = Geometry(shape._slots, strides._slots, first, size, data_type, channels)
        if max(total, *map(abs, geometry.strides)) >= 2**63:
            raise OverflowError(f"{shape!r} with {strides!r} in {total} bytes does not fit 64-bit sizes")
        geometry.check_fits(f"{shape!r} with {strides!r}", total)
        if self._capacity is not None and total > self._capacity:
            raise ValueError(
                f"{shape!r} of {channels} x {data_type.name} would take {total} bytes, but the tensor "
                f"already has memory of {self._capacity}; free it first"
            )
        self._shape, self._data_type, self._channels = shape, data_type, channels
        self._strides, self._total, self._frozen = strides, total, geometry
