"""The addresses, extents and strides of many NumPy arrays at once."""

from array import array
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from armcl._cpu.codegen.memory import words
from armcl._cpu.emit import inlined
from armcl._cpu.records import at
from armcl._cpu.runtime import objects
from armcl._cpu.runtime.jit import entry
from armcl._plan.layout import Surveyed
from armcl._plan.records import Record

_ALIKE, _MIXED, _UNLIKE, _SOME_LENT = range(4)  # What `read_arrays` finds.
_OBJ = "obj"


class Names(Record):
    """The ids of classes, and of the name of what a memoryview views."""

    ndarray: int
    memmap: int
    memoryview: int
    bytes: int
    bytearray: int
    trusted: int
    obj: int


@cache
def _names(trusted: type) -> "array[int]":
    classes = {kind.__name__: id(kind) for kind in (np.ndarray, np.memmap, memoryview, bytes, bytearray)}
    return array("q", Names.packed(**classes, trusted=id(trusted), obj=id(_OBJ)))


def survey(
    arrays: Sequence[NDArray[np.generic]], trusted: type
) -> tuple[Surveyed, "array[int] | None"] | None:
    """For a tuple of arrays. None unless all are plain or mapped, and have the dtype of the first.

    NumPy has checked the bounds of a view that it made itself: of its own memory, of `bytes`, of a bytearray
    that is still lent to it, or of an object of the `trusted` class. If there are others, the second result
    has for each array the id of what it is a view of, or 0 if that needs no check.
    """
    count, rank, ranks = len(arrays), arrays[0].ndim, b""
    addresses, owners = array("q", bytes(8 * count)), array("q", bytes(8 * count))
    while True:
        layouts = array("q", bytes(16 * count * rank))
        found = _entry()(
            id(arrays) + tuple.__basicsize__,
            count,
            rank,
            len(ranks),
            _names(trusted).buffer_info()[0],
            addresses.buffer_info()[0],
            layouts.buffer_info()[0],
            owners.buffer_info()[0],
        )
        if found == _UNLIKE:
            return None
        if found != _MIXED:
            return Surveyed(addresses, layouts.tobytes(), ranks), owners if found == _SOME_LENT else None
        ranks = bytes([one.ndim for one in arrays])
        rank = max(ranks)


@cache
def _entry() -> Callable[..., int]:
    return entry(read_arrays, nogil=False)


def read_arrays(
    items: int, count: int, rank: int, pads: int, names: int, addresses: int, layouts: int, owners: int
) -> int:
    """If it `pads`, an array of a lower rank gets unit axes in front."""
    known, dtype, found = at(Names, names), objects.array_at(words(items)[0]).dtype_object, _ALIKE
    for i in range(count):
        one, layout = objects.array_at(words(items)[i]), words(layouts + 16 * rank * i)
        if not (_is_array(one.type, known) and objects.are_equal(one.dtype_object, dtype)):
            return _UNLIKE
        if found == _MIXED or one.ndim > rank or (one.ndim < rank and not pads):
            found = _MIXED
            continue
        words(addresses)[i], words(owners)[i] = one.data, _unchecked_owner(one.base, known)
        found = _SOME_LENT if words(owners)[i] else found
        for axis in range(rank):
            own = axis - (rank - one.ndim)
            layout[axis] = words(one.shape)[own] if own >= 0 else 1
            layout[rank + axis] = words(one.strides)[own] if own >= 0 else 0
    return found


@inlined
def _is_array(kind: int, known: Names) -> bool:
    return kind == known.ndarray or kind == known.memmap


@inlined
def _unchecked_owner(base: int, known: Names) -> int:
    is_lent = False
    while base:
        kind = objects.array_at(base).type
        if kind == known.bytes or kind == known.trusted or (is_lent and kind == known.bytearray):
            return 0
        is_lent = kind == known.memoryview
        if _is_array(kind, known):
            base = objects.array_at(base).base
        elif is_lent and objects.attribute(base, known.obj):
            base = objects.attribute(base, known.obj)
        else:
            break
    return base
