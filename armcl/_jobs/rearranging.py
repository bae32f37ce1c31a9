"""einops' patterns, as a permutation between the source's axes and the result's, once both are split."""

from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import Any, NoReturn

import numpy as np

from armcl._arrays import source
from armcl._arrays.inputs import Inputs, layouts_of
from armcl._arrays.operand import Operand
from armcl._jobs.constants import Values
from armcl._jobs.joining import Joining
from armcl._jobs.pieces import Copies
from armcl._jobs.work import Recipe, Work, result_layout
from armcl._plan.layout import Layout, RawLayout, split
from armcl._plan.mosaic import Border
from armcl._plan.op import Change, op_of
from armcl._process.loading import importing


class Steps:
    """Stands for an array and its namespace while einops works. It splits, permutes, repeats and then merges.

    `parts` is the shape once split. Axis `i` before the merge has `extents[i]`, and is part `taken[i]` or
    new.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.ndim, self._moved = len(shape), False
        self._split(shape)

    def _split(self, shape: tuple[int, ...]) -> None:
        self.shape = self.parts = self.extents = shape
        self.taken: list[int | None] = list(range(len(shape)))

    def __array_namespace__(self) -> "Steps":
        return self

    def reshape(self, _: "Steps", shape: Any) -> "Steps":
        if self._moved or not _splits(self.shape, tuple(shape)):
            self.shape = tuple(shape)
        else:
            self._split(tuple(shape))
        self._moved = True
        return self

    def permute_dims(self, _: "Steps", axes: Any) -> "Steps":
        return self._now([self.taken[axis] for axis in axes], [self.extents[axis] for axis in axes])

    def expand_dims(self, _: "Steps", axis: int) -> "Steps":
        return self._now(
            [*self.taken[:axis], None, *self.taken[axis:]], [*self.extents[:axis], 1, *self.extents[axis:]]
        )

    def broadcast_to(self, _: "Steps", shape: Any) -> "Steps":
        return self._now(self.taken, shape)

    def _now(self, taken: list[int | None], extents: Any) -> "Steps":
        self.taken, self._moved = taken, True
        self.shape = self.extents = tuple(extents)
        return self

    def view(self, parts: tuple[int, ...]) -> tuple[int, ...]:
        """The strides of the axes before the merge, from those of the parts."""
        return tuple([0 if part is None else parts[part] for part in self.taken])


def _splits(shape: tuple[int, ...], finer: tuple[int, ...]) -> bool:
    """Whether a first reshape is the split, or else the merge of a pattern that needs no other step."""
    return set(accumulate(shape, mul)) <= {1, *accumulate(finer, mul)}


@dataclass(frozen=True)
class Rearrange(Recipe):
    pattern: str
    sizes: tuple[tuple[str, int], ...]
    listed: bool

    @staticmethod
    def source(x: Any) -> Operand:
        return Inputs(x, "x") if isinstance(x, (list, tuple)) else source(x)

    def prepare(self, src: Any, dst: RawLayout | str, change: Change | None, device: Any) -> Work:
        layouts = [Layout.of(*one) for one in (layouts_of(src) if self.listed else [src])]
        shape, _, size = layouts[0]
        for i, other in enumerate(layouts):
            if other.shape != shape:
                raise ValueError(f"x[{i}] has shape {other.shape}, but x[0] has {shape}; all need one shape")
        stacked = (len(layouts), *shape) if self.listed else shape
        steps = self._steps(stacked)
        rule = change and op_of(change, (), ()).rule
        result = result_layout(
            steps.shape, rule.dst.size if rule else size, dst, f"{self.pattern!r} of shape {stacked}"
        )
        if result.empty:
            nothing = ((0,), (0,), size), ((0,), (0,), result.itemsize), 0
            return Copies([nothing] * len(layouts), result, change, device)

        def strides(before: tuple[int, ...], own: tuple[int, ...]) -> tuple[int, ...]:
            return steps.view(split(Layout(stacked, before * self.listed + own, size), steps.parts).strides)

        counts = strides((1,), (0,) * len(shape))  # How each axis steps through the list.
        extents = tuple([1 if step else n for n, step in zip(steps.extents, counts, strict=True)])
        reads = {one: strides((0,), one.strides) for one in set(layouts)}
        along, view = [axis for axis, step in enumerate(counts) if step], split(result, steps.extents)
        if len(along) == 1 and not rule:
            table = np.array([extents] * len(layouts)), np.array([reads[one] for one in layouts])
            return Joining(
                *table, result, along[0], Border((0,) * len(extents)), device, isinstance(dst, str), view
            )
        views: list[tuple[RawLayout, RawLayout, int]] = []
        for i, one in enumerate(layouts):
            offset = sum([i // counts[axis] % view.shape[axis] * view.strides[axis] for axis in along])
            views.append(((extents, reads[one], size), view._replace(shape=extents), offset))
        return Copies(views, result, change, device)

    def _steps(self, shape: tuple[int, ...]) -> Steps:
        try:
            with importing:
                from einops import EinopsError, array_api
        except ImportError as error:
            raise ImportError(
                "armcl.rearrange needs einops to read its pattern; install 'armcl[einops]'"
            ) from error
        try:
            steps: Steps = array_api.repeat(Steps(shape), self.pattern, **dict(self.sizes))  # type: ignore[type-var, unused-ignore]
        except (EinopsError, ValueError, ZeroDivisionError) as error:
            sizes = "".join([f", {name}={size}" for name, size in self.sizes])
            fault = str(error).splitlines()[-1].strip()
            raise ValueError(f"pattern {self.pattern!r}{sizes} does not fit shape {shape}: {fault}") from None
        return steps

    def lazily(self, src: Any, change: Change | None, a: Values, b: Values) -> NoReturn:
        raise TypeError(
            f"x is a Dask array of shape {src.layout[0]}; dask.array.reshape and armcl.permute keep it lazy"
        )
