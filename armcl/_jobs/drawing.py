"""`preprocess`, checked and planned: frames drawn on the planes of a result."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

from armcl._arrays.frames import Frames, Header
from armcl._arrays.operand import Operand
from armcl._images.formats import YUV, Size, matrix_of
from armcl._images.placement import Placement, fitted
from armcl._images.scene import Picture, Scene, Shown, picture_of
from armcl._images.taps import taps_of
from armcl._jobs import cache
from armcl._jobs.constants import Values, located
from armcl._jobs.prepared import move_through_scratch, overlaps
from armcl._jobs.work import Recipe, Rows, Work, result_layout
from armcl._plan.layout import RawLayout, reach
from armcl._plan.op import Change, Rule, Scalar, Step, op_of
from armcl._process.loading import importing, load

_taps = partial(cache.kept, taps_of)


@dataclass(frozen=True)
class Preprocess(Recipe):
    size: Size | None
    fit: str | Placement | tuple[Placement, ...]
    short_side: int | None
    method: str
    fill: tuple[int, ...]
    order: tuple[int, ...]
    layout: str

    source = Frames  # type: ignore[assignment]

    def prepare(self, src: Any, dst: RawLayout | str, change: Change | None, device: Any) -> Work:
        return Drawing(self, src, dst, change, device)


class Drawing(Work):
    def __init__(self, recipe: Preprocess, src: Any, dst: RawLayout | str, change: Any, device: Any) -> None:
        (listed, headers), self._recipe = src, recipe
        rule = op_of(change, (), ()).rule or Rule(Scalar("uint8"), Scalar("uint8"), Step.CAST)
        size = recipe.size or _common_size(headers, recipe.fit)
        pictures, frames = _arranged(recipe, headers, size)
        batch = listed or headers[0].pixels.batch or recipe.layout[0] == "N"
        letters = "N" * bool(batch) + recipe.layout[-3:]
        extents = dict(zip("NCHW", (len(frames), len(recipe.order), *size), strict=True))
        shape = tuple([extents[letter] for letter in letters])
        self.result = result_layout(shape, rule.dst.size, dst, f"a result in {letters}")
        steps = dict(zip(letters, self.result.strides, strict=True))
        strides = tuple([steps.get(letter, 0) for letter in "NCHW"])
        self._scene = scene = Scene(pictures, frames, size, recipe.order, recipe.fill, strides, rule)
        low, high = reach(self.result)
        self._apart = [
            (start - high, stop - low) for header in headers for start, stop in header.pixels.reaches
        ]
        self._bound: tuple[Values, Values, Any] = None, None, None
        if device is None:
            self.program = load("armcl._cpu.images.drawing").Program(scene, len(self._apart))
        else:
            with importing:
                from armcl._gpu.drawing import Program

            self.program = Program(scene, device)

    def run(self, src: Any, dst: Operand, a: Values = None, b: Values = None) -> None:
        for plane, (near, far) in zip(src.planes, self._apart, strict=True):
            if near < dst.address - plane.address < far and overlaps(plane, dst):
                return move_through_scratch(src, self._recipe, dst, self.asked[1], a, b)
        self.program.run(src.planes, dst, self._bind(a, b))

    def _bind(self, a: Values, b: Values) -> Any:
        """Equal constants need no new packing, but for the sign of a zero."""
        last_a, last_b, bound = self._bound
        if (a is not last_a or b is not last_b) and (a != last_a or b != last_b or 0 in b):
            bound = self.program.bind(
                *[located(Step.AFFINE, self._scene.rule, *side) for side in enumerate((a, b))]
            )
            self._bound = a, b, bound
        return bound

    def keep(self, a: Values, b: Values, beside: Operand) -> tuple[Values, Values]:
        self.program.keep(beside)
        return a, b

    def script(self, a: Values, b: Values) -> Any:
        return self.program.script(self._bind(a, b))

    def describe(self, phases: Any) -> Rows:
        scene, rows = self._scene, []
        for number, count in Counter([frame.picture for frame in scene.frames]).items():
            picture = scene.pictures[number]
            (top, left, height, width), (y, x) = picture.place, picture.origin
            taps = f" with {picture.rows.width} x {picture.columns.width} taps" * (picture.rows.width > 0)
            how = f"{self._recipe.method}{taps}" if picture.filter else "as they are"
            read = f"{picture.rows.needed} x {picture.columns.needed} pixels from ({y}, {x})"
            rows.append(
                (
                    "picture",
                    f"{read}, {how}, to {height} x {width} at ({top}, {left})"
                    + f", {count} times" * (count > 1),
                )
            )
        constants = f", in {scene.rule.work.name}, with mean and scale" * (scene.rule.step is Step.AFFINE)
        values = f"levels to {scene.rule.dst.name}{constants}; fill {scene.fill}"
        return [*rows, ("values", values), *self.program.describe()]


def _common_size(headers: tuple[Header, ...], fit: Any) -> Size:
    sizes = [header.crop[2:] for header in headers]
    other = next((i for i, size in enumerate(sizes) if size != sizes[0]), None)
    if other and fit != "pad":
        raise ValueError(
            f"frames[0] has size {sizes[0]} and frames[{other}] has {sizes[other]}; pass a size, or fit='pad'"
        )
    return max([size[0] for size in sizes]), max([size[1] for size in sizes])


def _arranged(
    recipe: Preprocess, headers: tuple[Header, ...], size: Size
) -> tuple[list[Picture], list[Shown]]:
    """Frames that are alike share a picture."""
    fit, total = recipe.fit, sum([header.pixels.batch or 1 for header in headers])
    if isinstance(fit, tuple) and len(fit) != total:
        raise ValueError(f"fit has {len(fit)} placements, but there are {total} frames")
    pictures, frames, numbers, slot = list[Picture](), list[Shown](), dict[Any, int](), 0
    for header in headers:
        pixels, colours, crop = header
        for number in range(pixels.batch or 1):
            own = fit[len(frames)] if isinstance(fit, tuple) else fit
            if not number or isinstance(fit, tuple):
                picture = numbers.setdefault((header, own), len(pictures))
            if picture == len(pictures):
                if isinstance(own, str):
                    placed = fitted(crop[2:], size, own, recipe.short_side)
                elif own.source_size == crop[2:]:
                    placed = own.size, own.corner
                else:
                    raise ValueError(f"frame {len(frames)} has size {crop[2:]}, but its fit is {own}")
                matrix = matrix_of(*colours, pixels.low_bit is not None) if pixels.model == YUV else None
                pictures.append(picture_of(pixels, matrix, crop, placed, size, recipe.method, _taps))
            frames.append(Shown(picture, slot, number))
        slot += len(pixels.reaches)
    return pictures, frames
