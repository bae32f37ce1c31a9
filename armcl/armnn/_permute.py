"""Arm NN's two conventions for reordering dimensions, each the inverse of the other."""

from collections.abc import Iterator
from typing import Any

from armcl._acl.core.arguments import integer
from armcl._arrays.memory import borrow, is_raw
from armcl._arrays.operand import on_host
from armcl._jobs.work import move
from armcl._plan.axes import Axes
from armcl._plan.layout import Layout
from armcl.armnn._tensors import (
    MAX_DIMS,
    InvalidArgumentException,
    TensorInfo,
    TensorShape,
    borrowed,
    sized_list,
)


class PermutationVector:
    """Each of `0..n-1` once, for up to five dimensions, outermost first.

    To `Permute`, entry `i` is where source dimension `i` goes. To `Transpose`, it is where result
    dimension `i` comes from, as in NumPy. Both also take a plain sequence.
    """

    __slots__ = ("_entries",)

    def __init__(self, dimMappings: Any, numDimMappings: int | None = None) -> None:
        self._entries = entries = sized_list(dimMappings, numDimMappings, "mappings")
        if len(entries) > MAX_DIMS or sorted(entries) != list(range(len(entries))):
            raise InvalidArgumentException(
                f"mappings {entries} must have each of 0..{len(entries) - 1} once, "
                f"and at most {MAX_DIMS} entries"
            )

    def GetSize(self) -> int:
        return len(self._entries)

    def IsEqual(self, other: "PermutationVector") -> bool:
        return self._entries == PermutationVector(other)._entries

    def IsInverse(self, other: "PermutationVector") -> bool:
        return _inverse(self._entries) == PermutationVector(other)._entries

    def __getitem__(self, i: int) -> int:
        if not 0 <= integer(i, "the index") < len(self):
            raise InvalidArgumentException(f"index {i} is out of range for {self!r}")
        return self._entries[i]

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[int]:
        return iter(self._entries)

    def __eq__(self, other: object) -> bool:
        return self._entries == other._entries if isinstance(other, PermutationVector) else NotImplemented

    def __repr__(self) -> str:
        return f"PermutationVector({list(self._entries)})"


def Permuted(src: Any, mappings: Any) -> Any:
    """The shape, or the info, that `Permute` gives. A quantization dimension moves with its data.

    >>> Permuted([2, 3, 4, 5], [0, 3, 1, 2])  # NCHW to NHWC
    TensorShape([2, 4, 5, 3])
    """
    return _reordered(src, _inverse(_axes(src, mappings)))


def TransposeTensorShape(src: Any, mappings: Any) -> Any:
    """The shape, or the info, that `Transpose` gives. A quantization dimension moves with its data.

    >>> TransposeTensorShape([2, 3, 4, 5], [0, 2, 3, 1])  # NCHW to NHWC
    TensorShape([2, 4, 5, 3])
    """
    return _reordered(src, _axes(src, mappings))


def Permute(dstShape: Any, mappings: Any, src: Any, dst: Any, dataTypeSize: int) -> None:
    """Copy `src` to `dst` so that source dimension `i` becomes dimension `mappings[i]`.

    As in Arm NN, the shape is the **destination's**. The two may overlap.
    """
    entries = _axes(dstShape, mappings)
    Transpose(_reordered(TensorShape(dstShape), entries), _inverse(entries), src, dst, dataTypeSize)


def Transpose(srcShape: Any, mappings: Any, src: Any, dst: Any, dataTypeSize: int) -> None:
    """Copy `src` to `dst` so that result dimension `i` is source dimension `mappings[i]`.

    As in Arm NN, the shape is the **source's**. The two may overlap.
    """
    have, axes, size = (
        TensorShape(srcShape),
        _axes(srcShape, mappings),
        integer(dataTypeSize, "dataTypeSize", 1),
    )
    want = _reordered(have, axes)
    source, target = borrowed(src, "src", have, size, False), borrowed(dst, "dst", want, size, True)
    read_as, written_as = borrow(src, "src").dtype, borrow(dst, "dst").dtype
    if read_as != written_as and not (is_raw(read_as) or is_raw(written_as)):
        raise InvalidArgumentException(
            f"src has dtype {read_as} but dst has {written_as}, and nothing is cast; "
            "make them equal, or if the bits are meant, view one as uint8"
        )
    read, written = Layout.dense(tuple(have), size), Layout.dense(tuple(want), size)
    move(on_host(read, source.ctypes.data), axes, on_host(written, target.ctypes.data))


def _axes(src: Any, mappings: Any) -> Axes:
    shape, entries = _shape_of(src), PermutationVector(mappings)._entries
    if not entries or len(entries) != len(shape):
        raise InvalidArgumentException(f"mappings {entries} must have an entry for each extent of {shape!r}")
    return entries


def _inverse(entries: Axes) -> Axes:
    return tuple(map(entries.index, range(len(entries))))


def _shape_of(src: Any) -> TensorShape:
    return src.GetShape() if isinstance(src, TensorInfo) else TensorShape(src)


def _reordered(src: Any, axes: Axes) -> Any:
    before = _shape_of(src)
    shape = TensorShape([before[axis] for axis in axes])
    if not isinstance(src, TensorInfo):
        return shape
    info, dim = TensorInfo(src), src.GetQuantizationDim()
    info.SetShape(shape)
    if dim is not None:
        if dim not in axes:
            raise InvalidArgumentException(f"quantization dimension {dim} is out of range for {before!r}")
        info.SetQuantizationDim(axes.index(dim))
    return info
