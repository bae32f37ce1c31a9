"""A `ResizePlan` as a launch over the rows of its result."""

from functools import cache
from typing import cast

from armcl._cpu.codegen.memory import call, words
from armcl._cpu.emit import inlined
from armcl._cpu.images import reading, storing
from armcl._cpu.images.scaling import PERMUTE_BYTES, ROWS_AT_ONCE, filter_of, ring_rows
from armcl._cpu.images.state import SLACK, AxisTaps, Reader, Scratch, State
from armcl._cpu.machine import HOST, whole_lines
from armcl._cpu.records import at, local, nth
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import Bound, BoundLaunch, CpuProgram, Launch
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import pitch
from armcl._images.colours import GRAY_WEIGHTS
from armcl._images.formats import FORMATS, Model
from armcl._images.plan import (
    FILTERS,
    LINEAR,
    WEIGHTED,
    FrameEntry,
    Picture,
    Pictures,
    ResizePlan,
    Summary,
    Taps,
)
from armcl._images.planes import FrameKind
from armcl._plan.backend import Located, Phases, Rows, Side, Source
from armcl._plan.records import Record, pack_all

# Nanoseconds of one core. On Zen 5: for a byte of the result, and for a pixel that is read. On Zen 3: for
# that pixel's colours if it is YUV, and to begin a row.
BYTE_TIME, PIXEL_TIME, YUV_TIME, ROW_TIME = 0.04, 0.2, 0.4, 50
SHARE = 8  # The least rows that a thread takes, since each share filters its first taps again.
_REGISTER_PIXELS = HOST.vector // 4


class ResizeTable(Record):
    table: int  # That of the `Pictures`.
    readers: int  # One for each kind of frame.
    has_one_array: bool
    height: int
    read_row: int  # The addresses of two routines.
    store_row: int
    result: storing.ResultForm
    scratch: Scratch


class ResizeProgram(CpuProgram[BoundLaunch]):
    def __init__(self, plan: ResizePlan) -> None:
        for kind in plan.kinds:
            FORMATS[kind.format].check_reader(reading.READERS, "the CPU")
        self._plan, self._form, self.nbytes = plan, storing.form_of(plan), 1000 * (2 + len(plan.kinds))
        has_yuv = any(FORMATS[kind.format].model is Model.YUV for kind in plan.kinds)
        self._pixel_time = PIXEL_TIME + YUV_TIME if has_yuv else PIXEL_TIME
        self._readers: dict[int, bytes] = {}  # By the filters that are used, so no other is compiled.

    def bind(self, located: Located, dst: Side, kept: bool) -> BoundLaunch:
        plan, pictures, store = self._plan, cast(Pictures, located.pictures), Store()
        summary = pictures.summary
        if summary.filters not in self._readers:
            self._readers[summary.filters] = pack_all(
                [_reader(kind, plan, summary.filters) for kind in plan.kinds]
            )
        scratch, work_bytes = _scratch(plan, summary)
        table = ResizeTable(
            table=pictures.table.ctypes.data,
            readers=store.keep(self._readers[summary.filters]),
            has_one_array=plan.has_one_array,
            height=plan.height,
            read_row=reading.row_reader(),
            store_row=storing.row_storer(plan.rule),
            result=self._form,
            scratch=scratch,
        )
        rows = plan.frame_count * plan.height
        written = rows * plan.width * len(plan.order) * plan.rule.dst.size
        time = written * BYTE_TIME + summary.pixels_read * self._pixel_time + summary.rows_read * ROW_TIME
        traffic = written + 3 * summary.pixels_read
        launch = Launch(
            _kernel(), store.record(table), rows, time, traffic, SHARE, work_bytes, owner=(store, pictures)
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
        return [("threads", f"up to {count}, a row at a time, with {HOST.vector}-byte registers")]


def _reader(kind: FrameKind, plan: ResizePlan, filters: int) -> Reader:
    to_gray = len(plan.order) == 1 and FORMATS[kind.format].model is not Model.GRAY
    unpacking = reading.unpacking_of(kind, to_gray)
    places, gray_weights = unpacking.places, 0
    if to_gray:
        weight_at = dict(zip(places, GRAY_WEIGHTS, strict=True))
        places, gray_weights = (0,), weight_at[0] | weight_at[2] << 16 | weight_at[1] << 32
    fill = shifts = 0
    for channel, (colour, level) in enumerate(zip(plan.order, plan.fill, strict=True)):
        fill |= level << 8 * places[colour]
        shifts |= 8 * places[colour] << 8 * channel
    return Reader(
        to_pixels=unpacking.routine,
        to_gray=reading.gray_converter() if to_gray else 0,
        gray_weights=gray_weights,
        first_component=unpacking.first_component,
        component_count=len(unpacking.gathers),
        bytes_at_sample=unpacking.bytes_at_sample,
        gathers=unpacking.gathers,
        fill=fill,
        channel_shifts=shifts,
        filters=[filter_of(one, unpacking.pixel_bytes) if filters >> one & 1 else 0 for one in FILTERS],
    )


def _scratch(plan: ResizePlan, summary: Summary) -> tuple[Scratch, int]:
    """With room for the most that any picture needs, and its bytes."""
    is_weighted, is_linear = summary.filters >> WEIGHTED & 1, summary.filters >> LINEAR & 1
    row = whole_lines(4 * plan.width + SLACK)
    buffers = 2 * row + 3 * whole_lines(plan.rule.dst.size * (plan.width + storing.PIXELS))
    buffer_pitch = pitch(4 * summary.most_columns + _slack(summary.most_taps_across))
    ring = buffers + 4 * buffer_pitch * (ROWS_AT_ONCE if is_weighted else 1)
    ring_pitch = pitch((8 if is_linear else 4) * plan.width + SLACK)
    lists = ring + ring_pitch * (ring_rows(summary.most_taps_down) if is_weighted else 2)
    list_bytes = PERMUTE_BYTES * (plan.width + 8) if is_linear else 8 * summary.most_taps_down
    scratch = Scratch(
        border=row,
        planes=2 * row,
        buffers=buffers,
        buffer_pitch=buffer_pitch,
        ring=ring,
        ring_pitch=ring_pitch,
        lists=lists,
    )
    return scratch, whole_lines(lists + list_bytes)


@inlined
def _slack(taps_across: int) -> int:
    return SLACK + 4 * taps_across


@cache
def _kernel() -> int:
    return routine(resize_rows)


def resize_rows(
    job: ResizeTable, src: int, dst: int, constants: int, work: int, first: int, stop: int
) -> None:
    """Rows count through all frames. `src` is the address of the one array, or of the addresses of all."""
    state, scratch, width, strides = local(State), job.scratch, job.result.width, job.result.strides
    state.read_row, state.lists = job.read_row, work + scratch.lists
    state.buffers, state.buffer_pitch = work + scratch.buffers, scratch.buffer_pitch
    state.ring, state.ring_pitch = work + scratch.ring, scratch.ring_pitch
    border, planes = work + scratch.border, work + scratch.planes
    while first < stop:
        number, start = divmod(first, job.height)
        end, frame = min(job.height, start + stop - first), nth(FrameEntry, job.table, number)
        picture = at(Picture, job.table + frame.picture)
        _begin_frame(job, frame, picture, src, state)
        fill, right = state.reader.fill, picture.left + picture.width
        _fill(work, 0, width, fill)
        _fill(border, 0, width, fill)
        for y in range(start, end):
            pixels = border
            if 0 <= y - picture.top < picture.height:
                pixels = work
                call(state.reader.filters[picture.filter], state, y - picture.top, work + 4 * picture.left)
                _fill(work, right, min(width, right + _REGISTER_PIXELS), fill)  # Its last store has run over.
            to = dst + number * strides.frame + y * strides.row
            call(job.store_row, job.result, pixels, state.reader.channel_shifts, to, constants, planes)
        first += end - start


@inlined
def _begin_frame(job: ResizeTable, frame: FrameEntry, picture: Picture, src: int, state: State) -> None:
    reader = nth(Reader, job.readers, picture.kind)
    state.reader, state.decoding = reader, picture.decoding
    state.width, state.chroma_rows, state.slack = (
        picture.width,
        picture.chroma_rows,
        _slack(picture.across.filter_size),
    )
    state.held[0] = state.held[1] = state.permutes = -1
    state.filtered = 0
    _set_taps(state.down, picture.down, job.table)
    _set_taps(state.across, picture.across, job.table)

    log2_chroma_w = picture.decoding.log2_chroma_w
    first_column = picture.across.origin >> log2_chroma_w << log2_chroma_w
    state.skipped = picture.across.origin - first_column
    state.unpacked = state.skipped + picture.across.needed
    for c in range(reader.component_count):
        samples, rows = picture.components[reader.first_component + c], state.components[c]
        array = src if job.has_one_array else words(src)[frame.slot + samples.array]
        shift = log2_chroma_w if c else 0
        rows.start = array + samples.offset + frame.number * samples.frame_stride
        rows.start += (first_column >> shift) * samples.step
        rows.end, rows.step, rows.gather = array + samples.end, samples.step, reader.gathers[c]
        rows.pair_stride, rows.row_stride = samples.pair_stride, samples.row_stride
        rows.samples = ((state.unpacked - 1) >> shift) + 1
        rows.used = (rows.samples - 1) * samples.step + reader.bytes_at_sample


@inlined
def _set_taps(own: AxisTaps, taps: Taps, table: int) -> None:
    own.first, own.weights = table + taps.first, table + taps.weights
    own.origin, own.needed, own.filter_size, own.shift = (
        taps.origin,
        taps.needed,
        taps.filter_size,
        taps.shift,
    )


@inlined
def _fill(pixels: int, first: int, stop: int, fill: int) -> None:
    """It may fill one more."""
    pairs = words(pixels + 4 * first)
    for i in range((stop - first + 1) >> 1):
        pairs[i] = fill << 32 | fill
