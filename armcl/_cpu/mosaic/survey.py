"""The addresses, extents and strides of many NumPy arrays at once."""

from array import array
from functools import cache
from typing import Any

import numpy as np

from armcl._cpu.codegen.memory import words
from armcl._cpu.runtime import objects
from armcl._cpu.runtime.jit import entry


def survey(arrays: tuple[Any, ...]) -> tuple["array[int]", bytes | None]:
    """The table is None unless all are plain arrays of the first one's dtype and rank."""
    count, rank = len(arrays), arrays[0].ndim
    addresses, table = array("q", bytes(8 * count)), array("q", bytes(16 * count * rank))
    kind = id(np.ndarray), id(arrays[0].dtype), rank
    done = _entry()(
        id(arrays) + tuple.__basicsize__, count, *kind, addresses.buffer_info()[0], table.buffer_info()[0]
    )
    return addresses, table.tobytes() if done else None


@cache
def _entry() -> Any:
    return entry(read_arrays, nogil=False)


def read_arrays(items: int, count: int, kind: int, dtype: int, rank: int, addresses: int, table: int) -> int:
    for i in range(count):
        one, row = words(items)[i], words(table + 16 * rank * i)
        if not objects.is_plain(one, kind, dtype, rank):
            return 0
        words(addresses)[i] = objects.field(one, objects.DATA)
        for axis in range(rank):
            row[axis] = words(objects.field(one, objects.SHAPE))[axis]
            row[rank + axis] = words(objects.field(one, objects.STRIDES))[axis]
    return 1
