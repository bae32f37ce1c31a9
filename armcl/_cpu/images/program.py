"""A `ResizePlan` as a launch over the rows of its result."""

from array import array
from typing import NamedTuple, cast

from armcl._cpu.images import blending, gathering, lookups, reading, rows, storing, weighing
from armcl._cpu.images.rows import JobForm, ResizeTable
from armcl._cpu.images.state import (
    BUFFER_PLANES,
    PIXEL,
    ROWS_AT_ONCE,
    SLACK,
    STAGED_ROWS,
    WIDTH,
    Reader,
    Routines,
    Scratch,
    State,
)
from armcl._cpu.machine import whole_lines
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.launch import Bound, BoundLaunch, CpuProgram, Launch
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import pitch
from armcl._images.formats import FORMATS, Model
from armcl._images.plan import COPY, FILTERS, LINEAR, NEAREST, WEIGHTED, Pictures, ResizePlan
from armcl._plan.backend import Located, Phases, Rows, Side, Source
from armcl._plan.extents import round_up

# Nanoseconds of one core. On Zen 5: for a byte of the result, and for a pixel that is read. On Zen 3: for
# that pixel's colours if it is YUV, and to begin a row.
BYTE_TIME, PIXEL_TIME, YUV_TIME, ROW_TIME = 0.04, 0.2, 0.4, 50
SHARE = 8  # The least rows that a thread takes, since a share may have to filter its first taps again.
_MOST_FORMS = 8
_pack_table = ResizeTable.packer("form", "pictures")


class Needs(NamedTuple):
    """What a call's pictures need at the most. Sizes are powers of two, so that new crops seldom differ."""

    is_resized: bool
    has_sparse: int
    columns: int
    taps_down: int
    taps_across: int


class Form(NamedTuple):
    address: int  # Of a `JobForm`.
    work_bytes: int
    store: Store


class ResizeProgram(CpuProgram[BoundLaunch]):
    def __init__(self, plan: ResizePlan) -> None:
        for kind in plan.kinds:
            FORMATS[kind.format].check_reader(reading.READERS, "the CPU")
        self._plan, self.nbytes = plan, _MOST_FORMS * (800 + len(plan.kinds) * Reader.nbytes)
        has_yuv = any(FORMATS[kind.format].model is Model.YUV for kind in plan.kinds)
        self._pixel_time = PIXEL_TIME + YUV_TIME if has_yuv else PIXEL_TIME
        self._rows = plan.frame_count * plan.height
        self._written = self._rows * plan.width * len(plan.order) * plan.rule.dst.size
        self._forms: dict[Needs, Form] = {}

    def bind(self, located: Located, dst: Side, kept: bool) -> BoundLaunch:
        pictures, written = cast(Pictures, located.pictures), self._written
        summary = pictures.summary
        needs = Needs(
            summary.filters != 1 << COPY,
            summary.has_sparse,
            1 << summary.most_columns.bit_length(),
            1 << summary.most_taps_down.bit_length(),
            1 << summary.most_taps_across.bit_length(),
        )
        form = self._forms.get(needs)
        if form is None:
            form = _form(self._plan, needs)
            self._forms = {**(self._forms if len(self._forms) < _MOST_FORMS else {}), needs: form}
        table = array("q", _pack_table(form.address, pictures.table.buffer_info()[0]))
        time = written * BYTE_TIME + summary.pixels_read * self._pixel_time + summary.rows_read * ROW_TIME
        traffic, owner = written + 3 * summary.pixels_read, (table, form, pictures)
        address = table.buffer_info()[0]
        launch = Launch(
            rows.kernel(), address, self._rows, time, traffic, SHARE, form.work_bytes, owner=owner
        )
        return BoundLaunch(launch, Bound(located.a, located.b))

    def run(self, src: Source, dst: Side, bound: BoundLaunch | None) -> None:
        launch, constants = cast(BoundLaunch, bound)
        if self._plan.has_one_array:
            launch.run(src.address, dst.address, constants)
        else:
            addresses = src.addresses
            launch.run(addresses.buffer_info()[0], dst.address, constants)

    def load(self, phases: Phases) -> None:
        """Binding has compiled all that its pictures need."""

    def launches(self, bound: BoundLaunch | None) -> list[BoundLaunch]:
        return [cast(BoundLaunch, bound)]

    def describe(self, phases: Phases, bound: BoundLaunch | None) -> Rows:
        count = threads.usable(cast(BoundLaunch, bound).launch.parts)
        return [("threads", f"up to {count}, a row at a time, with {WIDTH}-byte registers")]


def _form(plan: ResizePlan, needs: Needs) -> Form:
    """Once a frame is resized, it compiles all that any other size would need."""
    store, result, to_gray = Store(), storing.form_of(plan), len(plan.order) == 1
    used = {COPY, plan.method.filter} if needs.is_resized else {COPY}
    may_be_sparse = needs.is_resized and not plan.method.radius
    readers = [reading.reader_of(kind, to_gray, may_be_sparse) for kind in plan.kinds]
    gathers = any(reader.gathers for reader in readers)
    for reader in readers:
        filters = dict.fromkeys(FILTERS, 0)
        filters[COPY] = filters[NEAREST] = reading.copy_filter()
        if LINEAR in used:
            filters[LINEAR] = blending.linear_filter()
        if WEIGHTED in used:
            filters[WEIGHTED] = weighing.weighted_filter(reader.plane_count or 3)
        reader.filters = list(filters.values())
    routines = Routines(
        read_row=reading.row_reader(),
        list_columns=gathering.column_lister() if gathers else 0,
        plan_lookup=lookups.lookup_planner() if gathers or LINEAR in used else 0,
        pack_row=storing.packer() if result.is_packed else 0,
        convert_row=storing.converter_of(plan, result),
    )
    is_gathered = bool(needs.has_sparse) or any(reader.always_gathers for reader in readers)
    scratch, work_bytes = _scratch(plan, needs, used, is_gathered)
    form = JobForm(
        readers=store.records(readers),
        has_one_array=plan.has_one_array,
        height=plan.height,
        routines=routines,
        result=result,
        scratch=scratch,
    )
    return Form(store.record(form), work_bytes, store)


def _scratch(plan: ResizePlan, needs: Needs, used: set[int], gathers: bool) -> tuple[Scratch, int]:
    """Where everything lies, and the bytes of all."""
    width, end = plan.width, whole_lines(State.nbytes)
    columns = max(needs.columns, width if gathers else 0)  # Of a row that has been read.

    def room(nbytes: int) -> int:
        nonlocal end
        start, end = end + SLACK, end + whole_lines(nbytes) + 2 * SLACK
        return start

    ring_pitch = ring_rows = table_bytes = 0
    if LINEAR in used:
        ring_pitch, ring_rows, table_bytes = blending.ring_bytes(width), 2, blending.table_bytes(width)
    if WEIGHTED in used:
        ring_pitch, ring_rows = weighing.ring_bytes(width), weighing.ring_size(needs.taps_down)
        table_bytes = weighing.table_bytes(width, needs.taps_across)
    dense_bytes = 3 * storing.dense_plane_bytes(width, plan.rule.dst.size)
    filtered_pitch = pitch(round_up(width, 2 * WIDTH))
    buffer_count, buffer_pitch = 1 + (ROWS_AT_ONCE if WEIGHTED in used else 2), pitch(columns + 2 * SLACK)
    staging_pitch = pitch(max(8 * columns + 2 * SLACK, gathering.TURNED_SPARE))
    gathering_bytes = whole_lines(max(lookups.table_bytes(columns), gathering.band_bytes(columns))) * gathers
    scratch = Scratch(
        border=room(dense_bytes),
        dense=room(dense_bytes),
        levels=room(3 * width),
        filtered=room(PIXEL * filtered_pitch),
        tables=room(table_bytes),
        ring=room(ring_rows * pitch(ring_pitch)),
        terms=room(weighing.Term.nbytes * (needs.taps_down // 2 + 1)),
        buffers=room(buffer_count * BUFFER_PLANES * buffer_pitch),
        staging=room(STAGED_ROWS * staging_pitch),
        columns=room(gathering.list_bytes(columns) * gathers),
        firsts=room(4 * width * gathers),
        gathering=room(3 * gathering_bytes),
        transposed=room(weighing.transposed_bytes(columns, needs.taps_across) * (WEIGHTED in used)),
        filtered_pitch=filtered_pitch,
        ring_pitch=pitch(ring_pitch),
        buffer_count=buffer_count,
        buffer_pitch=buffer_pitch,
        staging_pitch=staging_pitch,
        gathering_bytes=gathering_bytes,
    )
    return scratch, end
