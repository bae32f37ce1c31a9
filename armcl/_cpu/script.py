"""A prepared job as one record, which compiled code checks its arrays against and runs on its own thread."""

from collections.abc import Callable
from functools import partial

import numpy as np

from armcl._cpu.codegen.memory import copy_bytes, words
from armcl._cpu.codegen.system import allocate, free
from armcl._cpu.emit import inlined
from armcl._cpu.records import at, nth
from armcl._cpu.runtime import objects
from armcl._cpu.runtime.jit import entry
from armcl._cpu.runtime.launch import BoundLaunch, run_alone
from armcl._cpu.runtime.store import Store
from armcl._plan.layout import RawLayout, reach
from armcl._plan.records import Record


class ArrayForm(Record):
    """`shape` and `strides` are the addresses of `rank` words each."""

    rank: int
    shape: int
    strides: int


class StepEntry(Record):
    launch: int
    constants: int


class ScriptTable(Record):
    src: ArrayForm
    dst: ArrayForm
    src_dtype: int  # The ids of Python's objects.
    dst_dtype: int
    ndarray: int
    src_low: int  # The source's reach.
    src_high: int
    near: int  # The distances from source to destination between which the two may overlap.
    far: int
    step_count: int
    steps: int


class Script:
    """The dtypes are those of the job's examples, of whichever library."""

    def __init__(
        self, steps: list[BoundLaunch], src: RawLayout, dst: RawLayout, src_dtype: object, dst_dtype: object
    ) -> None:
        store = Store()
        self._owned, self._dtypes = (store, steps), (src_dtype, dst_dtype)
        (src_low, src_high), (dst_low, dst_high) = reach(src), reach(dst)
        entries = [StepEntry(launch=step.launch.address, constants=step.constants.address) for step in steps]
        table = ScriptTable(
            src=_form(src, store),
            dst=_form(dst, store),
            src_dtype=id(src_dtype),
            dst_dtype=id(dst_dtype),
            ndarray=id(np.ndarray),
            src_low=src_low,
            src_high=src_high,
            near=src_low - dst_high,
            far=src_high - dst_low,
            step_count=len(steps),
            steps=store.records(entries),
        )
        self.address = store.record(table)

    def shortcut(self) -> Callable[[int, int], int | None] | None:
        """A function of the ids of `x` and `out`, which says whether they were plain and it has run."""
        if all(isinstance(dtype, np.dtype) and not dtype.names for dtype in self._dtypes):
            return partial(entry(run_objects, nogil=False), self.address)
        return None


def _form(layout: RawLayout, store: Store) -> ArrayForm:
    shape, strides, _ = layout
    return ArrayForm(rank=len(shape), shape=store.keep(list(shape)), strides=store.keep(list(strides)))


def run_objects(address: int, x_id: int, out_id: int) -> int:
    script, x, out = at(ScriptTable, address), objects.array_at(x_id), objects.array_at(out_id)
    if not (
        objects.is_plain(x, script.ndarray, script.src_dtype, script.src.rank)
        and objects.is_plain(out, script.ndarray, script.dst_dtype, script.dst.rank)
        and objects.is_writable(out)
        and fits(script.src, x.shape, x.strides)
        and fits(script.dst, out.shape, out.strides)
    ):
        return 0
    if script.near < out.data - x.data < script.far:
        return 0
    return 1 - run_steps(script, x.data, out.data)


@inlined
def fits(form: ArrayForm, shape: int, strides: int) -> bool:
    """For an array of the form's rank. The stride of a unit axis does not count, nor any of an empty one."""
    same_shape, same_strides, empty = True, True, False
    for axis in range(form.rank):
        extent = words(shape)[axis]
        same_shape &= extent == words(form.shape)[axis]
        same_strides &= extent == 1 or words(strides)[axis] == words(form.strides)[axis]
        empty |= extent == 0
    return same_shape and (same_strides or empty)


@inlined
def run_anywhere(script: ScriptTable, src: int, dst: int) -> int:
    """`run_steps`, from a copy of the source's span if the destination may lie in it."""
    memory, nbytes = 0, script.src_high - script.src_low
    if script.step_count and script.near < dst - src < script.far:
        memory = allocate(nbytes)
        if not memory:
            return 1
        copy_bytes(memory, src + script.src_low, nbytes)
        src = memory - script.src_low
    failed = run_steps(script, src, dst)
    if memory:
        free(memory)
    return failed


@inlined
def run_steps(script: ScriptTable, src: int, dst: int) -> int:
    """Did memory run out?"""
    for i in range(script.step_count):
        step = nth(StepEntry, script.steps, i)
        if run_alone(step.launch, src, dst, step.constants):
            return 1
    return 0
