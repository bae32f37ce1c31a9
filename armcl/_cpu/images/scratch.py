"""Lay out a thread's scratch, for the most that a call's pictures need."""

from typing import NamedTuple

from armcl._cpu.images import band_weighing, bands, blending, gathering, lookups, points, weighing
from armcl._cpu.images.state import (
    BUFFER_PLANES,
    LEAST_PIXELS,
    PIXEL,
    PIXELS,
    PLACES,
    ROWS_AT_ONCE,
    SLACK,
    STAGED_ROWS,
    WIDTH,
    ResultForm,
    Scratch,
    State,
)
from armcl._cpu.images.writing import STRIP
from armcl._cpu.machine import whole_lines
from armcl._cpu.walk.loops import pitch
from armcl._images.plan import ALPHA, LINEAR, WEIGHTED, ResizePlan
from armcl._images.planes import PALETTE
from armcl._plan.extents import round_up

Sizes = dict[str, int]  # By the fields of `Scratch`: the bytes of each place, and the other sizes.


class Needs(NamedTuple):
    """Sizes are powers of two, so that new crops seldom differ."""

    is_resized: bool
    is_transposed: bool
    has_sparse: int
    has_pixels: int
    columns: int  # Of a picture; or for a warp, its rows.
    taps_down: int
    taps_across: int


def widest_row(plan: ResizePlan, needs: Needs) -> int:
    """The pixels that a filter makes, at the most."""
    return max(plan.width, plan.height if needs.is_transposed else 0, LEAST_PIXELS)


def scratch_of(plan: ResizePlan, needs: Needs, form: ResultForm, gathers: bool) -> tuple[Scratch, int]:
    """Where everything lies, and the bytes of all."""
    width, row_bytes = widest_row(plan, needs), form.channels * form.plane_bytes
    sizes = _for_bands(plan, needs, form, width) if plan.sample else _for_levels(plan, needs, width, gathers)
    sizes |= {"border": row_bytes, "dense": row_bytes}
    if needs.is_transposed:
        sizes |= {"band": form.band_rows * form.band_pitch, "strip": 3 * STRIP * form.band_rows}
    if plan.warps:
        points_pitch, listed = pitch(4 * round_up(width, WIDTH)), 8 * needs.columns
        sizes |= {"points": points.POINT_ROWS * points_pitch, "points_pitch": points_pitch}
        sizes |= {"gathering": (ALPHA + 1) * listed, "gathering_bytes": listed}
    fields, end = dict.fromkeys(Scratch.fields, 0) | sizes, whole_lines(State.nbytes)
    for name in list(fields)[:PLACES]:
        fields[name], end = end + SLACK, end + whole_lines(fields[name]) + 2 * SLACK
    return Scratch(**fields), end


def _for_levels(plan: ResizePlan, needs: Needs, width: int, gathers: bool) -> Sizes:
    filter = plan.filter if needs.is_resized else None
    columns = 4 * width if plan.warps else max(needs.columns, width * gathers)  # Of a row that has been read.
    ring_pitch = ring_rows = table_bytes = 0
    if filter == LINEAR:
        ring_pitch, ring_rows, table_bytes = blending.ring_bytes(width), 2, blending.table_bytes(width)
    if filter == WEIGHTED:
        ring_pitch, ring_rows = weighing.ring_bytes(width), weighing.ring_size(needs.taps_down)
        table_bytes = weighing.table_bytes(width, needs.taps_across)
    filtered_pitch = pitch(round_up(width, 2 * WIDTH))
    buffer_count, buffer_pitch = 1 + (ROWS_AT_ONCE if filter == WEIGHTED else 2), pitch(columns + 2 * SLACK)
    staging_pitch = pitch(max(8 * columns + 2 * SLACK, gathering.TURNED_SPARE))
    gathering_bytes = whole_lines(max(lookups.table_bytes(columns), gathering.band_bytes(columns))) * gathers
    return {
        "mirrored": 3 * filtered_pitch,
        "palette": PIXEL * PALETTE[0],
        "levels": 3 * width,
        "filtered": PIXEL * filtered_pitch,
        "tables": table_bytes,
        "ring": ring_rows * pitch(ring_pitch),
        "terms": weighing.Term.nbytes * (needs.taps_down // 2 + 1),
        "buffers": buffer_count * BUFFER_PLANES * buffer_pitch,
        "staging": STAGED_ROWS * staging_pitch,
        "columns": gathering.list_bytes(columns) * gathers,
        "firsts": 4 * width * gathers,
        "gathering": (ALPHA + 1) * gathering_bytes,
        "transposed": weighing.transposed_bytes(columns, needs.taps_across) * (filter == WEIGHTED),
        "filtered_pitch": filtered_pitch,
        "ring_pitch": pitch(ring_pitch),
        "buffer_count": buffer_count,
        "buffer_pitch": buffer_pitch,
        "staging_pitch": staging_pitch,
        "gathering_bytes": gathering_bytes,
    }


def _for_bands(plan: ResizePlan, needs: Needs, form: ResultForm, width: int) -> Sizes:
    length, channels, blends = (
        bands.plane_length(width),
        form.channels,
        needs.is_resized and bool(needs.taps_down > 1),
    )
    read = 4 * length if plan.warps else max(bands.plane_length(needs.columns), length)
    staging_pitch = pitch(max(channels, 3) * read * max(form.work_size, 4))
    constants_bytes = len(plan.order) * (length if form.is_packed else PIXELS) * plan.rule.pair_size // 2
    ring_pitch = pitch(4 * channels * length)
    return {
        "constants": 2 * constants_bytes,
        "filtered": form.work_size * channels * length,
        "tables": band_weighing.Element.nbytes * channels * length * blends,
        "ring": band_weighing.ring_size(needs.taps_down) * ring_pitch * blends,
        "terms": weighing.Term.nbytes * needs.taps_down,
        "transposed": band_weighing.transposed_bytes(needs.columns, needs.taps_across, channels) * blends,
        "buffers": 3 * 4 * read,
        "staging": (1 + (ROWS_AT_ONCE if blends else 1)) * staging_pitch,
        "ring_pitch": ring_pitch,
        "staging_pitch": staging_pitch,
        "constants_bytes": constants_bytes,
    }
