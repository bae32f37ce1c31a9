"""`preprocess`, checked and planned. Its frames' sizes, crops and places are data of each call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from armcl._arrays.frames import Box, Frames, FramesKey
from armcl._arrays.operand import Operand
from armcl._cpu.backend import pictures_of
from armcl._images.placement import Placement, Size, fitted
from armcl._images.plan import (
    COPY,
    FrameTable,
    Method,
    Picture,
    Pictures,
    ResizePlan,
    ResultStrides,
    Run,
    View,
    format_entry,
)
from armcl._images.planes import Plane
from armcl._jobs.backends import backend_of
from armcl._jobs.constants import Constants
from armcl._jobs.work import Outline, Recipe, Setting, Work
from armcl._plan.backend import Located, Phases, Rows
from armcl._plan.extents import differ, largest, surely
from armcl._plan.op import Change, Rule, Scalar, Step, op_of
from armcl._plan.records import pack_all

Fit = str | Placement | tuple[Placement, ...]
_LEVELS_AS_THEY_ARE = Rule(Scalar("uint8"), Scalar("uint8"), Step.CAST)


@dataclass(frozen=True)
class Preprocess(Recipe[FramesKey, Outline]):
    size: Size
    method: Method
    fill: tuple[int, ...]
    order: tuple[int, ...]
    layout: str

    @staticmethod
    def source(x: object) -> Frames:
        return Frames(x)

    def letters(self, src: FramesKey) -> str:
        """Those of the result's axes."""
        return "N" + self.layout if src.is_batch and len(self.layout) == 3 else self.layout

    def outline(self, src: FramesKey, change: Change | None) -> Outline:
        rule = op_of(cast(Change, change), (), ()).rule or _LEVELS_AS_THEY_ARE
        letters, (height, width) = self.letters(src), self.size
        extents = {"N": src.frame_count, "C": len(self.order), "H": height, "W": width}
        shape = tuple([extents[letter] for letter in letters])
        return Outline(shape, rule.dst.size, f"a result in {letters}", rule)

    def plan(self, src: FramesKey, outline: Outline, setting: Setting) -> Work:
        strides = dict(zip(self.letters(src), setting.result.strides, strict=True))
        height, width = self.size
        plan = ResizePlan(
            kinds=src.kinds,
            frame_count=src.frame_count,
            has_one_array=src.has_one_array,
            method=self.method,
            height=height,
            width=width,
            order=self.order,
            fill=self.fill,
            strides=ResultStrides(
                frame=strides.get("N", 0), channel=strides["C"], row=strides["H"], column=strides["W"]
            ),
            rule=cast(Rule, outline.rule),
            formats=pack_all([format_entry(kind) for kind in src.kinds]),
        )
        return Resize(plan, setting)


def common_size(frames: Frames, fit: Fit) -> Size:
    """That of the result, if none is given."""
    sizes = [(height, width) for _, (_, _, height, width), _ in frames.items]
    if fit == "pad":
        return largest([height for height, _ in sizes]), largest([width for _, width in sizes])
    for i, size in enumerate(sizes):
        if differ(size, sizes[0]):
            raise ValueError(
                f"frames[0] has size {sizes[0]} and frames[{i}] has {size}; pass a size, or fit='pad'"
            )
    return sizes[0]


def check_placements(frames: Frames, fit: Placement | tuple[Placement, ...]) -> None:
    total = frames.key.frame_count
    if isinstance(fit, tuple) and surely(len(fit) != total):
        raise ValueError(f"fit has {len(fit)} placements, but there are {total} frames")
    number = 0
    for header, (_, _, height, width), _ in frames.items:
        count = 1 if header.batch is None else header.batch
        own = fit[number : number + count] if isinstance(fit, tuple) else (fit,)
        for i, placement in enumerate(own):
            if differ(placement.source_size, (height, width)):
                raise ValueError(f"frame {number + i} has size {(height, width)}, but its fit is {placement}")
        number += count


def frame_table(frames: Frames, size: Size, fit: Fit, short_side: int | None) -> FrameTable:
    """Placements are known to suit the frames."""
    kinds = {kind: number for number, kind in enumerate(frames.key.kinds)}
    planes, views, runs = bytearray(), bytearray(), bytearray()
    view_numbers: dict[tuple[int, Box, Placement | None], int] = {}
    last_header, first_plane, kind, done = None, 0, 0, 0
    for header, box, slot in frames.items:
        if header is not last_header:
            last_header, first_plane, kind = header, len(planes) // Plane.nbytes, kinds[header.kind]
            planes += header.planes
        batch, (top, left, height, width) = header.batch or 1, box
        # One run takes a whole batch, unless each of its frames has a placement of its own.
        each: Sequence[Placement | None] = fit[done : done + batch] if isinstance(fit, tuple) else (None,)
        for first, own in enumerate(each):
            view = view_numbers.setdefault((first_plane, box, own), len(view_numbers))
            if view * View.nbytes == len(views):
                placement = own or fit
                if isinstance(placement, Placement):
                    resized, corner = placement.size, placement.corner
                else:
                    resized, corner = fitted((height, width), size, cast(str, fit), short_side)
                views += View.packed(
                    kind=kind,
                    planes=first_plane,
                    batch=batch,
                    frame_height=header.height,
                    frame_width=header.width,
                    crop_top=top,
                    crop_left=left,
                    crop_height=height,
                    crop_width=width,
                    resized_height=resized[0],
                    resized_width=resized[1],
                    corner_top=corner[0],
                    corner_left=corner[1],
                )
            runs += Run.packed(view_number=view, slot=slot, first=first, count=1 if own else batch)
        done += batch
    return FrameTable(bytes(planes), bytes(views), bytes(runs))


class Resize(Work):
    def __init__(self, plan: ResizePlan, setting: Setting) -> None:
        super().__init__(setting, plan.rule)
        self._plan = plan
        self.program = backend_of(setting.device).preprocess(plan)

    def suspects(self, src: Operand, dst: Operand) -> Sequence[Operand]:
        return src.arrays

    def locate(self, constants: Constants, dst: Operand) -> Located:
        a, b, _ = super().locate(constants, dst)
        return Located(a, b, self._pictures(constants))

    def _pictures(self, constants: Constants | None) -> Pictures:
        return pictures_of()(self._plan, cast(FrameTable, constants and constants.frames))

    def describe(self, phases: Phases) -> Rows:
        plan, pictures, rows = self._plan, self._pictures(self._memo[0]), []
        for offset, count in Counter(pictures.entries()["picture"].tolist()).items():
            picture = pictures.each()[(offset - pictures.summary.pictures) // Picture.nbytes]
            down, across, how = picture["down"], picture["across"], "as they are"
            if picture["filter"] != COPY:
                how = plan.method.name.lower().replace("_", " ")
            if down["width"]:
                how += f" with {down['width']} x {across['width']} taps"
            read = f"{down['needed']} x {across['needed']} pixels from ({down['origin']}, {across['origin']})"
            placed = f"{picture['height']} x {picture['width']} at ({picture['top']}, {picture['left']})"
            rows.append(
                ("picture", f"{read}, {how}, to {placed}" + (f", {count} times" if count > 1 else ""))
            )
        values = f"levels to {plan.rule.dst.name}"
        if plan.rule.step is Step.AFFINE:
            values += f", in {plan.rule.work.name}, with mean and scale"
        return [*rows, ("values", f"{values}; fill {plan.fill}"), *super().describe(phases)]
