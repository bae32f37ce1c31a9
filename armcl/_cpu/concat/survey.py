"""The addresses, extents and strides of many NumPy arrays at once."""

from array import array
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from armcl._cpu.codegen.memory import words
from armcl._cpu.runtime import objects
from armcl._cpu.runtime.jit import entry


class Surveyed(NamedTuple):
    addresses: "array[int]"
    layouts: bytes  # As `Layouts.packed`.


def survey(arrays: tuple[object, ...]) -> Surveyed | None:
    """None unless all are plain arrays of the dtype and rank of the first, which is one of NumPy's."""
    first, count = cast(np.ndarray[tuple[int, ...], np.dtype[np.generic]], arrays[0]), len(arrays)
    addresses, layouts = array("q", bytes(8 * count)), array("q", bytes(16 * count * first.ndim))
    items = id(arrays) + tuple.__basicsize__
    outputs = addresses.buffer_info()[0], layouts.buffer_info()[0]
    if _entry()(items, count, id(np.ndarray), id(first.dtype), first.ndim, *outputs):
        return Surveyed(addresses, layouts.tobytes())
    return None


@cache
def _entry() -> Callable[..., int]:
    return entry(read_arrays, nogil=False)


def read_arrays(
    items: int, count: int, kind: int, dtype: int, rank: int, addresses: int, layouts: int
) -> int:
    for i in range(count):
        one, layout = objects.array_at(words(items)[i]), words(layouts + 16 * rank * i)
        if not objects.is_plain(one, kind, dtype, rank):
            return 0
        words(addresses)[i] = one.data
        for axis in range(rank):
            layout[axis], layout[rank + axis] = words(one.shape)[axis], words(one.strides)[axis]
    return 1
