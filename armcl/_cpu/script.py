"""A prepared job as one table, which compiled code checks its arrays against and runs on its own thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from armcl._cpu.codegen.memory import copy_bytes, words
from armcl._cpu.codegen.system import allocate, free
from armcl._cpu.emit import Table, inlined
from armcl._cpu.kernels.family import Store
from armcl._cpu.runtime import objects
from armcl._cpu.runtime.jit import entry
from armcl._cpu.runtime.launch import Constants, Launch, run_alone
from armcl._plan.layout import RawLayout, reach

# The table. A side is the address of its rank, extents and strides. A step is a launch and its constants.
SRC, DST, SRC_DTYPE, DST_DTYPE, ARRAY, NEAR, FAR, LOW, HIGH, STEPS = range(10)
STEP_WORDS = 5


class Script:
    """The dtypes are those of the job's examples, of whichever library."""

    def __init__(
        self, steps: list[tuple[Launch, Constants]], src: RawLayout, dst: RawLayout, *dtypes: Any
    ) -> None:
        store = Store()
        self._owned, self.dtypes = (store, steps), dtypes
        (low, high), (dst_low, dst_high) = reach(src), reach(dst)
        table = [store.keep([len(shape), *shape, *strides]) for shape, strides, _ in (src, dst)]
        table += *map(id, dtypes), id(np.ndarray), low - dst_high, high - dst_low, low, high, len(steps)
        for launch, constants in steps:
            table += launch.address, *constants[:4]
        self.address = store.keep(table)

    def shortcut(self) -> Callable[[int, int], int | None] | None:
        """A function of the ids of `x` and `out`, which says whether they were plain and it has run."""
        if all(isinstance(dtype, np.dtype) and not dtype.names for dtype in self.dtypes):
            return partial(entry(run_objects, nogil=False), self.address)
        return None


def run_objects(address: int, x: int, out: int) -> int:
    script = words(address)
    if not (_is_side(script, SRC, x) and _is_side(script, DST, out) and objects.is_writable(out)):
        return 0
    src, dst = objects.field(x, objects.DATA), objects.field(out, objects.DATA)
    return 0 if script[NEAR] < dst - src < script[FAR] else 1 - run_steps(script, src, dst)


@inlined
def _is_side(script: Table, side: int, array: int) -> bool:
    if not objects.is_plain(array, script[ARRAY], script[SRC_DTYPE + side], words(script[side])[0]):
        return False
    shape, strides = words(objects.field(array, objects.SHAPE)), words(objects.field(array, objects.STRIDES))
    return fits(words(script[side]), shape, strides)


@inlined
def fits(side: Table, shape: Any, strides: Any) -> bool:
    """The stride of a unit axis is no difference, nor are any of an empty array."""
    rank, extents, steps, empty = side[0], True, True, False
    for axis in range(rank):
        extent = shape[axis]
        extents &= extent == side[1 + axis]
        steps &= extent == 1 or strides[axis] == side[1 + rank + axis]
        empty |= extent == 0
    return extents and (steps or empty)


@inlined
def run_anywhere(script: Table, src: int, dst: int) -> int:
    """`run_steps`, from a copy of the source's span if the destination may lie in it."""
    memory, nbytes = 0, script[HIGH] - script[LOW]
    if script[STEPS] and script[NEAR] < dst - src < script[FAR]:
        memory = allocate(nbytes)
        if not memory:
            return 1
        copy_bytes(memory, src + script[LOW], nbytes)
        src = memory - script[LOW]
    failed = run_steps(script, src, dst)
    if memory:
        free(memory)
    return failed


@inlined
def run_steps(script: Table, src: int, dst: int) -> int:
    """Did memory run out?"""
    for i in range(script[STEPS]):
        at = STEPS + 1 + STEP_WORDS * i
        if run_alone(script[at], src, dst, script[at + 1], script[at + 2], script[at + 3], script[at + 4]):
            return 1
    return 0
