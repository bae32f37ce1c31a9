"""`rearrange`, as a permutation between the source's axes and the result's, once both are split."""

from dataclasses import dataclass

import numpy as np

from armcl._arrays.adapters import source
from armcl._arrays.lists import ArrayList, Layouts
from armcl._arrays.operand import Operand
from armcl._jobs.joining import Concatenation, Copies, Part
from armcl._jobs.work import Outline, Recipe, Setting, Work
from armcl._plan.concat import Padding
from armcl._plan.extents import Shape, differ
from armcl._plan.layout import Layout, RawLayout, split
from armcl._plan.op import Change, op_of
from armcl._plan.patterns import Rearrangement, solve


@dataclass(slots=True, kw_only=True)
class PatternOutline(Outline):
    stacked: Shape  # The source's shape, with a list as its first axis.
    steps: Rearrangement


@dataclass(unsafe_hash=True)
class Rearrange(Recipe[RawLayout | Layouts, PatternOutline]):
    pattern: str
    sizes: tuple[tuple[str, int], ...]

    dask_advice = "dask.array.reshape and armcl.permute keep it lazy"

    @staticmethod
    def source(x: object) -> Operand:
        return ArrayList(x, "x") if isinstance(x, (list, tuple)) else source(x)

    def outline(self, src: RawLayout | Layouts, change: Change | None) -> PatternOutline:
        if isinstance(src, Layouts):
            shapes, itemsize = src.shapes(), src.itemsize
            for i, shape in enumerate(shapes):
                if differ(shape, shapes[0]):
                    raise ValueError(
                        f"x[{i}] has shape {shape}, but x[0] has {shapes[0]}; all need one shape"
                    )
            stacked = (len(shapes), *shapes[0])
        else:
            stacked, _, itemsize = src
        steps = solve(self.pattern, dict(self.sizes), stacked)
        rule = op_of(change, (), ()).rule if change else None
        whose = f"{self.pattern!r} of shape {stacked}"
        return PatternOutline(
            steps.shape, rule.dst.size if rule else itemsize, whose, rule, stacked=stacked, steps=steps
        )

    def plan(self, src: RawLayout | Layouts, outline: PatternOutline, setting: Setting) -> Work:
        layouts = [Layout.of(*one) for one in (src.each() if isinstance(src, Layouts) else [src])]
        steps, itemsize, result = outline.steps, layouts[0].itemsize, setting.result
        if result.empty:
            nothing = [
                Part(i, ((0,), (0,), itemsize), ((0,), (0,), result.itemsize), 0) for i in range(len(layouts))
            ]
            return Copies(src, nothing, setting)

        def read_with(strides: Shape) -> Shape:
            """From the stacked source's strides to those along each axis before the merge."""
            return steps.strides(split(Layout(outline.stacked, strides, itemsize), steps.parts).strides)

        view = split(result, steps.extents)
        if not isinstance(src, Layouts):
            return Copies(
                src, [Part(0, (steps.extents, read_with(layouts[0].strides), itemsize), view, 0)], setting
            )

        # The list may itself be split. These are the steps through it, and the axes that take them.
        list_steps = read_with((1, *[0] * len(layouts[0].shape)))
        list_axes = [axis for axis, step in enumerate(list_steps) if step]
        extents = tuple([1 if step else n for n, step in zip(steps.extents, list_steps, strict=True)])
        reads = {layout: read_with((0, *layout.strides)) for layout in set(layouts)}
        if len(list_axes) == 1 and not outline.rule:
            each_extents = np.array([extents] * len(layouts))
            each_strides = np.array([reads[layout] for layout in layouts])
            padding = Padding(before=(0,) * len(extents))
            return Concatenation(each_extents, each_strides, view, list_axes[0], padding, setting)
        parts = []
        for i, layout in enumerate(layouts):
            offset = sum(
                [i // list_steps[axis] % view.shape[axis] * view.strides[axis] for axis in list_axes]
            )
            parts.append(Part(i, (extents, reads[layout], itemsize), view._replace(shape=extents), offset))
        return Copies(src, parts, setting)
