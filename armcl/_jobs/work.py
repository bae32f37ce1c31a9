"""What the one road carries: work that is checked and planned for any addresses."""

import math
from typing import Any

from armcl._arrays import source
from armcl._arrays.operand import Operand
from armcl._jobs.constants import Values
from armcl._plan.guard import check_distinct
from armcl._plan.layout import Layout, RawLayout
from armcl._plan.op import Change

Rows = list[tuple[str, str]]  # Labelled lines, for people.


class Work:
    """Nothing is compiled before `run` or `load`. Threads may share one."""

    __slots__ = ("asked",)

    result: Layout
    # The back end's part. Each kind of work has a pair, for the CPU and for GPUs, with one face.
    program: Any
    asked: tuple["Recipe", Change | None]  # What it was made from, if that was a recipe.

    @property
    def nbytes(self) -> int:
        """What it takes of the cache."""
        return OWN_BYTES + int(self.program.nbytes)

    def run(self, src: Operand, dst: Operand, a: Values = None, b: Values = None) -> Any:
        """Fill `dst` as if all of `src`, `a` and `b` were read first. It may return further results."""
        raise NotImplementedError

    def keep(self, a: Values, b: Values, beside: Operand) -> tuple[Values, Values]:
        """Copies of constants, with which `run` has no more to check or to pack."""
        return a, b

    def phases(self, src: Operand, dst: Operand | None) -> Any:
        """What its schedule depends on of the addresses."""

    def load(self, phases: Any) -> None:
        """Plan in full and compile."""
        self.program.load()

    def describe(self, phases: Any) -> Rows:
        return self.program.describe()  # type: ignore[no-any-return]

    def script(self, a: Values, b: Values) -> Any:
        """The CPU's launches from one array to another, each with its constants, or None if it has none."""


OWN_BYTES = 2500  # What tracemalloc finds of a copy of rank 4 and its key, apart from its tables.


class Recipe:
    """What a function asks for, if that is more than an order of axes. Subclasses are frozen dataclasses
    that hold only metadata, since each is part of a key of the cache.
    """

    @staticmethod
    def source(x: Any) -> Operand:
        """The function's first argument."""
        return source(x)

    def prepare(self, src: Any, dst: RawLayout | str, change: Change | None, device: Any) -> Work:
        """For a source's `layout`, and that of `out` or the order of a new array."""
        raise NotImplementedError

    def lazily(self, src: Any, change: Change | None, a: Values, b: Values) -> Any:
        """The result for a Dask array, or a refusal that names what to use."""
        raise NotImplementedError


def result_layout(shape: tuple[int, ...], itemsize: int, dst: RawLayout | str, whose: str) -> Layout:
    """That of a new array, or that of `out` once it is known to fit. `whose` is for the message."""
    if isinstance(dst, str):
        if math.prod(shape) * itemsize >> 62:
            raise ValueError(f"{whose} would have shape {shape}, which no memory holds")
        return Layout.dense(shape, itemsize, dst)
    result = Layout.of(*dst)
    if result.shape != shape:
        raise ValueError(f"out has shape {result.shape}, but {whose} needs an out of shape {shape}")
    check_distinct("out", result)
    return result
