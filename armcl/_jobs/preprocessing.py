"""`preprocess` and `warp`, checked and planned. Sizes, boxes and places are data of each call."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from armcl._arrays.adapters import source
from armcl._arrays.frame_lists import Frames, FramesKey
from armcl._arrays.frames import Frame
from armcl._arrays.operand import Operand
from armcl._cpu.backend import picture_maker
from armcl._images.pictures import Picture, Pictures
from armcl._images.placement import Size
from armcl._images.plan import (
    COPY,
    NO_DATA,
    Data,
    FrameTable,
    Method,
    ResizePlan,
    ResultStrides,
    format_entry,
)
from armcl._jobs.backends import backend_of
from armcl._jobs.constants import Constants
from armcl._jobs.frame_data import boxes_of, flips_of, frame_table, matrices_of
from armcl._jobs.work import Outline, Recipe, Setting, Work, copy_with_strides, move, prepared
from armcl._plan.backend import Located, Phases, Rows
from armcl._plan.op import SCALARS, Change, Rule, Step, op_of
from armcl._plan.records import pack_all
from armcl._process.lazy import lazy_attribute

if TYPE_CHECKING:
    from armcl._cpu.images.program import ResizeProgram

_MOST_DESCRIBED = 8  # Pictures.
# Measured on NV12 on two Zen 3 cores: a frame's pixels that are converted in the time that one pixel of a
# warp saves by it, and those in the time of the call that converts them.
_STAGED_PER_PIXEL, _STAGING_CALL = 16, 400_000


class Look(NamedTuple):
    """Most fields are those of `ResizePlan`."""

    method: Method
    order: tuple[int, ...]
    layout: str
    fill: tuple[int, ...]
    is_fill_converted: bool = False
    background: tuple[int, ...] = ()


@dataclass(unsafe_hash=True)
class Preprocess(Recipe[FramesKey, Outline]):
    size: Size
    count: int | None  # Of boxes or matrices, if they make a batch.
    look: Look
    warps: bool = False

    @staticmethod
    def source(x: object) -> Frames:
        return Frames(x)

    def letters(self, src: FramesKey) -> str:
        """Those of the result's axes."""
        is_batch = src.is_batch or self.count is not None
        return "N" + self.look.layout if is_batch and len(self.look.layout) == 3 else self.look.layout

    def frame_count(self, src: FramesKey) -> int:
        return src.frame_count if self.count is None else self.count

    def outline(self, src: FramesKey, change: Change | None) -> Outline:
        change = cast(Change, change)
        rule = op_of(change, (), ()).rule or Rule(SCALARS[change.src], SCALARS[change.src], Step.CAST)
        letters, (height, width) = self.letters(src), self.size
        extents = {"N": self.frame_count(src), "C": len(self.look.order), "H": height, "W": width}
        shape = tuple([extents[letter] for letter in letters])
        return Outline(shape, rule.dst.size, f"a result in {letters}", rule)

    def plan(self, src: FramesKey, outline: Outline, setting: Setting) -> Work:
        strides = dict(zip(self.letters(src), setting.result.strides, strict=True))
        (height, width), sample = self.size, SCALARS.get(src.kinds[0].dtype)
        plan = ResizePlan(
            kinds=src.kinds,
            source_count=src.frame_count,
            frame_count=self.frame_count(src),
            has_one_array=src.has_one_array,
            warps=self.warps,
            method=self.look.method,
            height=height,
            width=width,
            order=self.look.order,
            fill=self.look.fill,
            is_fill_converted=self.look.is_fill_converted,
            background=self.look.background,
            strides=ResultStrides(
                frame=strides.get("N", 0), channel=strides["C"], row=strides["H"], column=strides["W"]
            ),
            sample=sample,
            rule=cast(Rule, outline.rule),
            formats=pack_all([format_entry(kind, sample, self.look.background) for kind in src.kinds]),
        )
        return WarpOnHost(plan, setting) if self.warps and setting.device is None else Resize(plan, setting)

    def with_data(
        self, src: Operand, constants: Constants, data: Mapping[str, object]
    ) -> tuple["Preprocess", Constants]:
        frames, table, count = cast(Frames, src), cast(FrameTable, constants.frames), self.count
        known = ["matrices"] if self.warps else ["flip"] if table.places else ["boxes", "flip"]
        if not data.keys() <= {*known}:
            raise TypeError(f"this job takes {' and '.join(known)} by name, not {', '.join(data)}")
        regions = table.regions
        if "matrices" in data:
            regions, count = matrices_of(data["matrices"], frames)
        elif data.get("boxes") is not None:
            regions = boxes_of(data["boxes"], frames)
            count = regions.rows
        flips = flips_of(data["flip"], frames, count) if "flip" in data else table.flips
        if flips.rows > 1 and flips.rows != (frames.key.frame_count if count is None else count):
            raise ValueError(
                f"the job was prepared with {flips.rows} flips, but has {count} boxes; pass flip too"
            )
        table = table._replace(regions=regions, flips=flips)
        recipe = self if count == self.count else replace(self, count=count)
        return recipe, Constants(constants.a, constants.b, table)


class Resize(Work):
    def __init__(self, plan: ResizePlan, setting: Setting) -> None:
        super().__init__(setting, plan.rule)
        self._plan = plan
        self._last = Constants(), Located()
        self.program = backend_of(setting.device).preprocess(plan)

    def suspects(self, src: Operand, dst: Operand) -> Sequence[Operand]:
        return cast(Frames, src).near(dst) if self._plan.frame_count else ()

    def keep(self, constants: Constants | None, beside: Operand) -> Constants | None:
        if constants and constants.frames and constants.frames.is_on_device:
            table = constants.frames
            table = table._replace(regions=_own(table.regions), flips=_own(table.flips))
            constants = Constants(constants.a, constants.b, table)
        return super().keep(constants, beside)

    def locate(self, constants: Constants, dst: Operand) -> Located:
        """New crops mostly come with the last call's very tuples of means and scales."""
        last, located = self._last
        if constants.a is not last.a or constants.b is not last.b:
            last = Constants(constants.a, constants.b)
            located = super().locate(last, dst)
            self._last = last, located
        return Located(located.a, located.b, self._make_pictures(cast(FrameTable, constants.frames)))

    @lazy_attribute
    def _make_pictures(self) -> Callable[[FrameTable], Pictures]:
        device = self.setting.device
        return picture_maker()(self._plan, device is not None and device.has_float64)

    def describe(self, phases: Phases) -> Rows:
        plan, table = self._plan, cast(Constants, self._kept[0]).frames
        pictures = self._make_pictures(cast(FrameTable, table))
        how = plan.method.name.lower().replace("_", " ")
        if plan.warps or pictures.is_whole:
            where = "the device" if pictures.is_whole else "the host"
            rows = [("picture", f"{plan.frame_count}, {how}, by geometry that is read on {where}")]
        else:
            counts, rows = Counter(pictures.entries()["picture"].tolist()), []
            for offset, count in list(counts.items())[:_MOST_DESCRIBED]:
                picture = pictures.each()[(offset - pictures.summary.pictures) // Picture.nbytes]
                rows.append(("picture", _described(picture, how) + (f", {count} times" if count > 1 else "")))
            if len(counts) > _MOST_DESCRIBED:
                rows.append(("picture", f"and {len(counts) - _MOST_DESCRIBED} more"))
        values = f"{plan.sample.name if plan.sample else 'levels'} to {plan.rule.dst.name}"
        if plan.rule.step is Step.AFFINE:
            values += f", in {plan.rule.work.name}, with mean and scale"
        if plan.rule.src.name == "uint8" and not plan.is_fill_converted:
            values += f"; fill {plan.fill}"
        return [*rows, ("values", values), *super().describe(phases)]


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


def _own(data: Data) -> Data:
    """A copy that nothing else can change."""
    return data._replace(values=copy_with_strides(cast(Operand, data.values))) if data.is_on_device else data


def _described(picture: np.void, method: str) -> str:
    down, across = picture["down"], picture["across"]
    how = "as they are" if picture["filter"] == COPY else method
    if down["filter_size"]:
        how += f" with {down['filter_size']} x {across['filter_size']} taps"
    read = f"{down['needed']} x {across['needed']} pixels from ({down['origin']}, {across['origin']})"
    placed = f"{picture['height']} x {picture['width']} at ({picture['top']}, {picture['left']})"
    return f"{read}, {how}, {'turned ' * bool(picture['turn'])}to {placed}"
