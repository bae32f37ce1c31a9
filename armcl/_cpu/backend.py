"""The CPU's way in. Each engine, and Numba with it, is imported on first use."""

from array import array
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from armcl._images.pictures import Pictures
from armcl._images.plan import FrameTable, ResizePlan
from armcl._lowbit.plan import QuantPlan
from armcl._plan.concat import ConcatPlan
from armcl._plan.layout import Surveyed
from armcl._plan.plan import Plan
from armcl._process.loading import on_first_use

if TYPE_CHECKING:
    from armcl._cpu import program
    from armcl._cpu.concat import program as concat
    from armcl._cpu.images import program as images
    from armcl._cpu.images.survey import SurveyedImages
    from armcl._cpu.lowbit import program as lowbit


class Cpu:
    """A `Backend`."""

    def copy(self, plan: Plan, lanes: int, grew: Callable[[int], None]) -> "program.CopyProgram":
        return _copy_program()(plan, grew)

    def concatenate(
        self, plan: ConcatPlan, skipped: NDArray[np.bool_], fresh: bool
    ) -> "concat.ConcatProgram":
        return _concat_program()(plan, skipped, fresh)

    def preprocess(self, plan: ResizePlan) -> "images.ResizeProgram":
        return _resize_program()(plan)

    def quantize(self, plan: QuantPlan, fresh: bool) -> "lowbit.QuantProgram":
        return _quant_program()(plan, fresh)


CPU = Cpu()


@on_first_use
def _copy_program() -> "type[program.CopyProgram]":
    from armcl._cpu.program import CopyProgram

    return CopyProgram


@on_first_use
def _concat_program() -> "type[concat.ConcatProgram]":
    from armcl._cpu.concat.program import ConcatProgram

    return ConcatProgram


@on_first_use
def _resize_program() -> "type[images.ResizeProgram]":
    from armcl._cpu.images.program import ResizeProgram

    return ResizeProgram


@on_first_use
def _quant_program() -> "type[lowbit.QuantProgram]":
    from armcl._cpu.lowbit.program import QuantProgram

    return QuantProgram


@on_first_use
def survey() -> Callable[[Sequence[NDArray[np.generic]], type], "tuple[Surveyed, array[int] | None] | None"]:
    from armcl._cpu.survey import survey

    return survey


@on_first_use
def survey_images() -> "Callable[[Surveyed, int, bytes], SurveyedImages | None]":
    from armcl._cpu.images.survey import survey_images

    return survey_images


@on_first_use
def picture_maker() -> Callable[[ResizePlan, bool], Callable[[FrameTable], Pictures]]:
    """The guard and the taps of frames are compiled code on the host, for every device."""
    from armcl._cpu.images.geometry import PictureMaker

    return PictureMaker
