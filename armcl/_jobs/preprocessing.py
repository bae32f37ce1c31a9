"""`preprocess`, checked and planned. Its frames' sizes, crops and places are data of each call."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import cast

from armcl._arrays.frame_lists import Frames, FramesKey
from armcl._arrays.operand import Operand
from armcl._cpu.backend import picture_maker
from armcl._images.placement import FITS, Placement, Size
from armcl._images.plan import (
    COPY,
    FrameTable,
    Method,
    Picture,
    Pictures,
    Place,
    ResizePlan,
    ResultStrides,
    format_entry,
)
from armcl._jobs.backends import backend_of
from armcl._jobs.constants import Constants
from armcl._jobs.work import Outline, Recipe, Setting, Work
from armcl._plan.backend import Located, Phases, Rows
from armcl._plan.extents import differ, largest, surely
from armcl._plan.op import Change, Rule, Scalar, Step, op_of
from armcl._plan.records import pack_all
from armcl._process.lazy import lazy_attribute

Fit = str | Placement | tuple[Placement, ...]
_LEVELS_AS_THEY_ARE = Rule(Scalar("uint8"), Scalar("uint8"), Step.CAST)


@dataclass(unsafe_hash=True)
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
    sizes = frames.sizes()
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


def frame_table(frames: Frames, fit: Fit, short_side: int | None) -> FrameTable:
    """Placements are known to suit the frames."""
    if isinstance(fit, str):
        return FrameTable(*frames.records(), b"", FITS.index(fit), short_side or 0)
    places = []
    for placement in fit if isinstance(fit, tuple) else (fit,):
        (height, width), (top, left) = placement.size, placement.corner
        places.append(Place.packed(height=height, width=width, top=top, left=left))
    return FrameTable(*frames.records(), b"".join(places), 0, 0)


class Resize(Work):
    def __init__(self, plan: ResizePlan, setting: Setting) -> None:
        super().__init__(setting, plan.rule)
        self._plan = plan
        self._last: tuple[Hashable, Located] = None, Located()
        self.program = backend_of(setting.device).preprocess(plan)

    def suspects(self, src: Operand, dst: Operand) -> Sequence[Operand]:
        return cast(Frames, src).near(dst)

    def locate(self, constants: Constants, dst: Operand) -> Located:
        """New crops mostly come with the last call's mean and scale."""
        key, (last_key, located) = Constants(constants.a, constants.b).key(), self._last
        if key is None or key != last_key:
            located = super().locate(constants, dst)
            self._last = (None, Located()) if key is None else (key, located)
        return Located(located.a, located.b, self._pictures(constants))

    def _pictures(self, constants: Constants | None) -> Pictures:
        return self._make_pictures(cast(FrameTable, constants and constants.frames))

    @lazy_attribute
    def _make_pictures(self) -> Callable[[FrameTable], Pictures]:
        return picture_maker()(self._plan)

    def describe(self, phases: Phases) -> Rows:
        plan, pictures, rows = self._plan, self._pictures(self._kept[0]), []
        for offset, count in Counter(pictures.entries()["picture"].tolist()).items():
            picture = pictures.each()[(offset - pictures.summary.pictures) // Picture.nbytes]
            down, across, how = picture["down"], picture["across"], "as they are"
            if picture["filter"] != COPY:
                how = plan.method.name.lower().replace("_", " ")
            if down["filter_size"]:
                how += f" with {down['filter_size']} x {across['filter_size']} taps"
            read = f"{down['needed']} x {across['needed']} pixels from ({down['origin']}, {across['origin']})"
            placed = f"{picture['height']} x {picture['width']} at ({picture['top']}, {picture['left']})"
            rows.append(
                ("picture", f"{read}, {how}, to {placed}" + (f", {count} times" if count > 1 else ""))
            )
        values = f"levels to {plan.rule.dst.name}"
        if plan.rule.step is Step.AFFINE:
            values += f", in {plan.rule.work.name}, with mean and scale"
        return [*rows, ("values", f"{values}; fill {plan.fill}"), *super().describe(phases)]
