"""`warp`, which is `preprocess` with matrices in the place of boxes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from armcl._arrays.adapters import source
from armcl._arrays.frame_lists import Frames
from armcl._arrays.frames import Frame
from armcl._arrays.operand import Operand
from armcl._images.plan import NO_DATA, FrameTable, Method, ResizePlan
from armcl._jobs.constants import Constants
from armcl._jobs.frame_data import frame_table
from armcl._jobs.preprocessing import Look, Preprocess, Resize
from armcl._jobs.work import Setting, move, prepared
from armcl._plan.op import Change, Step

if TYPE_CHECKING:
    from armcl._cpu.images.program import ResizeProgram

# Estimated on NV12 on two Zen 3 cores: a frame's pixels that are converted in the time that one pixel of a
# warp saves by it, and those in the time of the call that converts them.
_STAGED_PER_PIXEL, _STAGING_CALL = 16, 400_000


@dataclass(unsafe_hash=True)
class Warp(Preprocess):
    warps = True

    def work_of(self, plan: ResizePlan, setting: Setting) -> Resize:
        return Resize(plan, setting) if setting.device else WarpOnHost(plan, setting)


class WarpOnHost(Resize):
    """If a warp has many taps for the size of its frames, those are converted to dense pixels first."""

    def write(self, src: Operand, dst: Operand, constants: Constants | None) -> tuple[object, ...]:
        frames, plan, setting = cast(Frames, src), self._plan, self.setting
        if not cast("ResizeProgram", self.program).gathers_taps:
            return super().write(src, dst, constants)
        cost = sum(
            [(header.batch or 1) * box[2] * box[3] + _STAGING_CALL for header, box, _, _ in frames.items]
        )
        if cost > _STAGED_PER_PIXEL * plan.frame_count * plan.height * plan.width:
            return super().write(src, dst, constants)
        each = [_as_pixels(frame, len(plan.order)) for frame in frames.as_frames()]
        staged, own = Frames(each if frames.listed else each[0]), cast(Constants, constants)
        planes, crops = staged.records()
        table = cast(FrameTable, own.frames)._replace(planes=planes, crops=crops)
        work = prepared(staged.key, setting.how, dst.layout, setting.change, None)
        return Resize.write(cast(Resize, work), staged, dst, Constants(own.a, own.b, table))


def _as_pixels(frame: Frame, channels: int) -> Frame:
    """RGB or gray, as it is stored, so that a warp of it has the same bits."""
    stored = Frames(Frame.of(frame, 1))
    ((header, (_, _, height, width), _, _),) = stored.items
    batch = () if header.batch is None else (header.batch,)
    pixels = np.empty((*batch, height, width, channels), np.uint8)
    look = Look(Method.NEAREST, (0, 1, 2)[:channels], "HWC", (0,) * channels)
    recipe = Preprocess((height, width), None, look)
    table = frame_table(stored, "pad", None, NO_DATA, NO_DATA)
    move(stored, recipe, source(pixels), Change(Step.CAST, "uint8", "uint8"), Constants(frames=table))
    return Frame.of(pixels, frame._orientation)
