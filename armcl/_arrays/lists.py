"""The list of arrays that a join takes."""

import re
from array import array
from collections.abc import Sequence
from typing import NamedTuple, cast

from armcl._arrays.adapters import source
from armcl._arrays.groups import Group, check_one_device
from armcl._arrays.operand import Operand
from armcl._plan.concat import Integers
from armcl._plan.extents import Shape
from armcl._plan.layout import RawLayout, Surveyed, extents_and_strides
from armcl._process.lazy import lazy_attribute


class Layouts(NamedTuple):
    """Those of a list's arrays."""

    length: int
    itemsize: int
    # As in `Surveyed`, which is quick to make, to hash and to keep. Arrays with symbols for extents have
    # their layouts here instead.
    packed: bytes | tuple[RawLayout, ...]
    ranks: bytes = b""

    def each(self) -> Sequence[RawLayout]:
        if not isinstance(self.packed, bytes):
            return self.packed
        pairs = zip(*map(self._rows, self.tables()), strict=True)
        return [(shape, strides, self.itemsize) for shape, strides in pairs]

    def shapes(self) -> list[Shape]:
        if not isinstance(self.packed, bytes):
            return [shape for shape, _, _ in self.packed]
        return self._rows(self.tables()[0])

    def _rows(self, table: Integers) -> list[Shape]:
        rows = list(map(tuple, table.tolist()))
        return (
            [row[len(row) - rank :] for row, rank in zip(rows, self.ranks, strict=True)]
            if self.ranks
            else rows
        )

    def tables(self) -> tuple[Integers, Integers]:
        """The extents and the strides, for each array and axis. None may be a symbol."""
        return extents_and_strides(cast(bytes, self.packed), self.length)

    @property
    def nbytes(self) -> int:
        if isinstance(self.packed, bytes):
            return len(self.packed) + len(self.ranks)
        return sum([200 + 80 * len(shape) for shape, _, _ in self.packed])  # Three tuples and their integers.


class ArrayList(Group):
    """Arrays of one dtype on one device. Where their library allows, they are surveyed at once."""

    def __init__(self, arrays: Sequence[object], name: str, are_copies: bool = False) -> None:
        """`name` is the argument's. They `are_copies` if armcl made them, dense, of what an iterator gave."""
        self._name, self._given, self.are_copies = name, tuple(arrays), are_copies
        if not self._given:
            raise ValueError(f"{name} is empty, so the result has no shape or dtype; pass at least one array")
        super().__init__(self._operand(0))
        surveyed = self.first.survey(self._given) if len(self._given) > 1 else None
        if surveyed:
            self.representative = self.first
        if self.traced:
            self._addresses = array("q", [one.address for one in self.arrays])
            self._layouts = Layouts(
                len(self._given), self.itemsize, tuple([one.layout for one in self.arrays])
            )
        else:
            self._addresses, packed, ranks = surveyed or _one_by_one(self.arrays)
            self._layouts = Layouts(len(self._given), self.itemsize, packed, ranks)

    @property
    def key(self) -> Layouts:
        return self._layouts

    signature = key

    @property
    def addresses(self) -> "array[int]":
        return self._addresses

    @lazy_attribute
    def arrays(self) -> list[Operand]:
        """Making these is slow, and kernels need only addresses after a survey."""
        first = self.first
        operands = [first, *map(self._operand, range(1, len(self._given)))]
        for i, other in enumerate(operands):
            if other.dtype is not first.dtype and other.dtype_name() != first.dtype_name():
                raise TypeError(
                    f"{self._name}[{i}] has dtype {other.dtype_name()}, but {self._name}[0] has "
                    f"{first.dtype_name()}; nothing is cast, so give all one dtype with armcl.convert"
                )
            if other.quantization is not None:
                self.check_quantization(f"{self._name}[{i}]", other)
        check_one_device(operands, self.names)
        return operands

    def check_quantization(self, name: str, tensor: Operand) -> None:
        """Codes are joined as they are, so they must mean the same in each of ACL's tensors."""
        if self.quantization is None:
            self.quantization, self._quantized = tensor.quantization, name
        elif tensor.quantization != self.quantization:
            raise ValueError(
                f"{name} has {tensor.quantization}, but {self._quantized} has {self.quantization}, so their "
                "codes do not mean the same; NEConcatenateLayer and NEStackLayer requantize them, and "
                "numpy.asarray gives a tensor's bare codes"
            )

    def names(self) -> list[str]:
        return [f"{self._name}[{i}]" for i in range(len(self._given))]

    @property
    def form(self) -> str:
        return f"a list of {len(self._given)} arrays"

    def _operand(self, i: int) -> Operand:
        try:
            operand = source(self._given[i])
        except (TypeError, ValueError) as error:
            error.args = (re.sub(r"\bx\b(?=[ ,.])", f"{self._name}[{i}]", str(error)),)
            raise
        if operand.lazy:
            raise TypeError(
                f"{self._name}[{i}] is a Dask array of shape {operand.shape}; "
                "dask.array.stack and dask.array.concatenate keep it lazy"
            )
        return operand


def _one_by_one(operands: list[Operand]) -> Surveyed:
    ranks, words = bytes([len(one.layout[0]) for one in operands]), list[int]()
    rank = max(ranks)
    for one in operands:
        shape, strides, _ = one.layout
        words += (1,) * (rank - len(shape)) + shape + (0,) * (rank - len(shape)) + strides
    addresses = array("q", [one.address for one in operands])
    return Surveyed(addresses, array("q", words).tobytes(), ranks if min(ranks) < rank else b"")
