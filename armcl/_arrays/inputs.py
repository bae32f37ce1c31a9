"""The list of arrays that a join takes."""

import re
from array import array
from typing import Any

import numpy as np

from armcl._arrays import source
from armcl._arrays.groups import Group, check_one_device
from armcl._arrays.operand import Operand
from armcl._plan.layout import RawLayout
from armcl._process.lazy import lazy_attribute
from armcl._process.loading import load

# The number of arrays, their element size, and then their layouts: or, if all have one rank, their extents
# and strides as the bytes of a table.
Listed = tuple[int, int, bytes | tuple[RawLayout, ...]]


class Inputs(Group):
    """Arrays of one dtype on one device. Plain NumPy ones are looked at in compiled code."""

    def __init__(self, arrays: Any, name: str = "arrays") -> None:
        self._name = name
        if type(arrays) is not list and type(arrays) is not tuple:
            if hasattr(arrays, "__dask_graph__"):
                arrays = [arrays]
            elif isinstance(arrays, (str, bytes, dict, set)) or not hasattr(arrays, "__iter__"):
                raise TypeError(f"{name} must be a list of arrays, not a {type(arrays).__name__}")
        self._arrays = arrays = tuple(arrays)
        if not arrays:
            raise ValueError(f"{name} is empty, so the result has no shape or dtype; pass at least one array")
        self.first, table = self._operand(0), None
        if type(arrays[0]) is np.ndarray:
            self.addresses, table = load("armcl._cpu.mosaic.survey").survey(arrays)
        if table is None:
            self.addresses = array("q", [operand.address for operand in self.operands])
            table = tuple([operand.layout for operand in self.operands])
        super().__init__(self.first, (len(arrays), self.first.layout[2], table))

    @lazy_attribute
    def operands(self) -> list[Operand]:
        first, *others = found = [self.first, *map(self._operand, range(1, len(self._arrays)))]
        for i, other in enumerate(others, 1):
            if other.dtype is not first.dtype and other.dtype_name() != first.dtype_name():
                raise TypeError(
                    f"{self._name}[{i}] has dtype {other.dtype_name()}, but {self._name}[0] has "
                    f"{first.dtype_name()}; nothing is cast, so give all one dtype with armcl.convert"
                )
        check_one_device(found, self._names)
        return found

    def members(self) -> dict[str, Operand]:
        return dict(zip(self._names(), self.operands, strict=True))

    @property
    def form(self) -> str:  # type: ignore[override]
        return f"a list of {len(self._arrays)} arrays"

    def _names(self) -> list[str]:
        return [f"{self._name}[{i}]" for i in range(len(self._arrays))]

    def _operand(self, i: int) -> Operand:
        try:
            operand = source(self._arrays[i])
        except (TypeError, ValueError) as error:
            error.args = (re.sub(r"\bx\b(?=[ ,.])", f"{self._name}[{i}]", str(error)),)
            raise
        if operand.lazy:
            raise TypeError(
                f"{self._name}[{i}] is a Dask array of shape {operand.layout[0]}; "
                "dask.array.stack and dask.array.concatenate keep it lazy"
            )
        return operand


def layouts_of(listed: Listed) -> tuple[RawLayout, ...]:
    _, size, table = listed
    if not isinstance(table, bytes):
        return table
    both = zip(*[side.tolist() for side in table_of(listed)], strict=True)
    return tuple([(tuple(shape), tuple(strides), size) for shape, strides in both])


def table_of(listed: Listed) -> tuple[Any, Any]:
    """The extents and the strides of each array, which must all have one rank."""
    count, _, table = listed
    if isinstance(table, bytes):
        both = np.frombuffer(table, np.int64).reshape(count, 2, len(table) // (16 * count))
        return both[:, 0], both[:, 1]
    for i, (shape, _, _) in enumerate(table):
        if len(shape) != len(table[0][0]):
            raise ValueError(
                f"arrays[{i}] has shape {shape}, but arrays[0] has {table[0][0]}; all need as many axes"
            )
    both = np.array([layout[:2] for layout in table], np.int64)
    return both[:, 0], both[:, 1]
