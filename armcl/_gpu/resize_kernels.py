"""Choose and build the program of a `ResizePlan`: resize.cl, weighing.cl or warp.cl, and its arguments.

A program for **usual** frames leaves out what those do not need, and so has half the registers. They are
bands that are not mixed to gray, or else plain 8-bit samples that make three colours; and offsets in them fit
an int.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from armcl._gpu.calls import Launcher
from armcl._gpu.geometry import (
    TURN_DEFINES,
    Numbers,
)
from armcl._gpu.sources import KernelSource, defines_of
from armcl._images import plan as plans
from armcl._images.colours import FLOAT_GRAY_WEIGHTS, GRAY_POINT, GRAY_WEIGHTS, MATRIX_POINT
from armcl._images.formats import FORMATS, Model, Sampling
from armcl._images.pictures import FARTHEST, WARP_POINT, FrameEntry, Picture, Warp
from armcl._images.plan import ALPHA, NEAREST, WEIGHTED, Method, ResizePlan, ResultStrides
from armcl._plan.extents import round_up
from armcl._plan.records import Record

# All these were chosen on an H200.
LANES, BUSY_GROUPS = 128, 8  # Of a work-group; and the groups that keep a multiprocessor busy.
ROWS = 8  # That one lane makes.
BANDS_AT_ONCE = 8  # The groups of bilinear bands on a multiprocessor, which limits their registers.
TAKEN_AT_ONCE = 4  # The pixels that a lane reads before it stores any.
WEIGHED_AT_ONCE = 4  # The rows that share the load of a weight.
TILE, TILES_AT_ONCE = 32, 3  # The side of a tile of weighing.cl, which is a warp; those on a multiprocessor.
CHUNK_WORDS, LOADED_AT_ONCE = 80, 3  # Of a row: those that a tile holds, and that a lane loads at once.
BAND_QUADS, KEPT_WORDS = 24, 12  # In local memory: scaled quads, and the words of each pixel's weights.

NEAR = 1 << 30  # Usual frames and results span fewer bytes.
OWN_SLOTS = 4  # Those that pixels.cl names come before the frames' arrays.

# What `pixel_at` of pixels.cl reads.
READERS = {
    *[Sampling(model, 8, 0) for model in (Model.RGB, Model.PALETTE)],
    *[Sampling(Model.GRAY, depth, 0) for depth in (8, 10, 12, 14, 16)],
    *[Sampling(Model.YUV, depth, log2_chroma_w) for depth in (8, 10, 12) for log2_chroma_w in (0, 1, 2)],
}

_DEFINES = (
    *[(f"MODEL_{model.name}", int(model)) for model in Model],
    *[(f"GRAY_{colour}", weight) for colour, weight in zip("RGB", GRAY_WEIGHTS, strict=True)],
    *[
        (f"FLOAT_GRAY_{colour}", f"{weight}f")
        for colour, weight in zip("RGB", FLOAT_GRAY_WEIGHTS, strict=True)
    ],
    *[(f"FILTER_{name}", getattr(plans, name)) for name in ("COPY", "NEAREST", "LINEAR", "WEIGHTED")],
    *TURN_DEFINES,
    *{
        "MATRIX_POINT": MATRIX_POINT,
        "GRAY_POINT": GRAY_POINT,
        "WARP_POINT": WARP_POINT,
        "ALPHA": ALPHA,
    }.items(),
    *{"FARTHEST": f"{FARTHEST}f", "OWN_SLOTS": OWN_SLOTS}.items(),
)


class Channel(Record):
    """One of the result's."""

    order: int  # As in `ResizePlan`.
    fill: int  # The bits of each.
    mean: int
    scale: int


class Part(Record):
    """A launch makes the frames whose first arrays, among all the call's, are in this range."""

    first_frame: int = 0
    first_slot: int = 0
    last_slot: int = 0


class ResizeArguments(Part):
    height: int
    width: int
    lanes_across: int
    tiles_across: int
    tiles_down: int
    channels: int
    band_parts: int  # So many work-groups share the bands of a tile, and each takes so many.
    part_bands: int
    is_fill_converted: bool
    strides: ResultStrides
    colours: Annotated[Sequence[Channel], 3]
    channel_table: int  # For bands: the offset of every channel's, in what is uploaded.
    warps: int  # As in `Summary`.
    flips: Numbers


class Kernel(NamedTuple):
    source: KernelSource
    lanes: int
    across: int  # Of those, in a row of a tile.
    is_tiled: bool
    text: str


def may_be_usual(plan: ResizePlan) -> bool:
    """As far as the plan knows."""
    if abs(plan.strides.row) * plan.height + abs(plan.strides.column) * plan.width >= NEAR:
        return False
    if plan.sample:
        return not plan.mixes
    for kind in plan.kinds:
        format = FORMATS[kind.format]
        is_plain = format.sample_bytes == 1 and format.model is not Model.PALETTE
        if not is_plain or kind.signal.interlaced or (plan.background and format.has_alpha):
            return False
    return len(plan.order) == 3


def built(plan: ResizePlan, device: Launcher, is_usual: bool) -> Kernel:
    """Building a program may lower the device's limits, and then tiles may no longer fit."""

    def has_tiles() -> bool:
        fits = device.limits.lanes >= LANES and device.limits.local_bytes >= 4 * _tile_words()
        return fits and bool(plan.method.radius) and not plan.sample

    if has_tiles():
        device.build(source := _source(plan, True, is_usual))
        if has_tiles():
            return Kernel(
                source, LANES, TILE, True, f"tiles of {TILE} x {TILE}, in two passes through local memory"
            )
    device.build(source := _source(plan, False, is_usual))
    lanes = min(LANES, device.limits.lanes)
    widths = [lanes >> halvings for halvings in range(3) if lanes >> halvings >= min(TILE, lanes)]
    across = min(widths, key=lambda width: round_up(plan.width, width))
    return Kernel(source, lanes // across * across, across, False, f"a column of {ROWS} pixels for each lane")


def _tile_words() -> int:
    """Of local memory, as the macros of weighing.cl lay it out."""
    source, scaled = 3 * (TILE // ROWS) * CHUNK_WORDS * 4, 3 * BAND_QUADS * TILE
    kept, first_taps = 2 * KEPT_WORDS * TILE * 2, TILE
    return source + scaled + kept + first_taps


def _source(plan: ResizePlan, in_tiles: bool, is_usual: bool) -> KernelSource:
    """Filters share one where that costs little."""
    sample, files = plan.sample, ("warp.cl",) if plan.warps else ("resize.cl", "weighing.cl")[: 1 + in_tiles]
    defines: dict[str, object] = {
        "BANDS": sample,
        "USUAL": is_usual,
        "IN_FLOATS": sample and (plan.has_float_weights or plan.mixes),
        "BLENDS": plan.filter != NEAREST or (plan.rule.src.name == "uint8" and not plan.warps),
        "WEIGHS": is_usual and plan.filter == WEIGHTED and plan.method is not Method.BILINEAR,
        "IN_TILES": in_tiles,
    }
    defines = {name: int(bool(value)) for name, value in defines.items()}
    defines |= {"ROWS": ROWS, "TAKEN_AT_ONCE": TAKEN_AT_ONCE, "WEIGHED_AT_ONCE": WEIGHED_AT_ONCE}
    if in_tiles:
        defines |= {"TILE": TILE, "CHUNK_WORDS": CHUNK_WORDS, "LOADED_AT_ONCE": LOADED_AT_ONCE}
        defines |= {"BAND_QUADS": BAND_QUADS, "KEPT_WORDS": KEPT_WORDS, "SHARED_WORDS": _tile_words()}
        defines["BOUNDS"] = f"__launch_bounds__({LANES}, {TILES_AT_ONCE})"
    if sample:
        defines |= defines_of("SAMPLE", sample)
    if sample and is_usual and plan.method is Method.BILINEAR and not plan.warps:
        defines["BOUNDS"] = f"__launch_bounds__({LANES}, {BANDS_AT_ONCE})"
    records = ResizeArguments, FrameEntry, Picture, Warp
    return KernelSource(("pixels.cl", *files), ("resize",), records, plan.rule, (*_DEFINES, *defines.items()))
