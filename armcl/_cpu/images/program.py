"""A `ResizePlan` as a launch over the rows of its result."""

from array import array
from typing import NamedTuple, cast

from armcl._cpu.codegen.tiles import TILE_SIZES
from armcl._cpu.images import (
    band_weighing,
    bands,
    blending,
    gathering,
    lookups,
    points,
    reading,
    rows,
    storing,
    warping,
    weighing,
    writing,
)
from armcl._cpu.images.rows import JobForm, ResizeTable
from armcl._cpu.images.scratch import Needs, scratch_of, widest_row
from armcl._cpu.images.state import WIDTH, Reader, ResultForm, Routines
from armcl._cpu.kernels.boxes import Copier, box_copier
from armcl._cpu.kernels.transpose import transposer
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.launch import NO_CONSTANTS, Bound, BoundLaunch, CpuProgram, Launch
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import pitch
from armcl._images.formats import FORMATS, Model
from armcl._images.pictures import Pictures
from armcl._images.plan import COPY, FILTERS, LINEAR, NEAREST, TRANSPOSED, WEIGHTED, ResizePlan
from armcl._plan.backend import NO_CONSTANT, Located, Phases, Rows, Side, Source
from armcl._plan.op import Rule, Scalar, Step
from armcl._process.lazy import lazy_attribute

# Nanoseconds of one core. On Zen 5: for a byte of the result, and for a pixel that is read. On Zen 3: for
# that pixel's colours if it is YUV, to begin a row, and for a channel of a warp's pixel.
BYTE_TIME, PIXEL_TIME, YUV_TIME, ROW_TIME, WARP_TIME = 0.04, 0.2, 0.4, 50, 1.0
SHARE = 8  # The least rows that a thread takes, since a share may have to filter its first taps again.
# Measured on Zen 3: the bytes that a transposed band gives each of its columns, and its least rows.
TURNED_BYTES, TURNED_ROWS = 256, 32
_BYTE = Scalar("uint8")
_MOST_FORMS = 8
_pack_table = ResizeTable.packer("form", "pictures", "warps")


class Form(NamedTuple):
    address: int  # Of a `JobForm`.
    work_bytes: int
    rows: int  # Of all frames and passes.
    share: int
    store: Store


class ResizeProgram(CpuProgram[BoundLaunch]):
    def __init__(self, plan: ResizePlan) -> None:
        for kind in () if plan.sample else plan.kinds:
            FORMATS[kind.format].check_reader(reading.READERS, "the CPU")
        self._plan, channels = plan, len(plan.order)
        self.nbytes = _MOST_FORMS * (1200 + len(plan.kinds) * Reader.nbytes + 16 * channels)
        has_yuv = any(FORMATS[kind.format].model is Model.YUV for kind in plan.kinds)
        self._pixel_time = PIXEL_TIME * channels if plan.sample else PIXEL_TIME + YUV_TIME * has_yuv
        self._elements = plan.frame_count * plan.height * plan.width * channels
        self._written = self._elements * plan.rule.dst.size
        self._forms: dict[Needs, Form] = {}
        self._last = NO_CONSTANT, NO_CONSTANT, NO_CONSTANTS  # A mean and a scale, and their table.

    def bind(self, located: Located, dst: Side, kept: bool) -> BoundLaunch:
        pictures, written = cast(Pictures, located.pictures), self._written
        summary, warps = pictures.summary, 0
        if self._plan.warps:
            needs = Needs(False, False, 0, 1, 1 << summary.most_rows.bit_length(), 0, 0)
            time, traffic, warps = self._elements * WARP_TIME, 2 * written, summary.warps
        else:
            needs = Needs(
                summary.filters > 1 << COPY,
                summary.turns >= TRANSPOSED,
                summary.has_sparse,
                summary.has_pixels,
                1 << summary.most_columns.bit_length(),
                1 << summary.most_taps_down.bit_length(),
                1 << summary.most_taps_across.bit_length(),
            )
            time = written * BYTE_TIME + summary.pixels_read * self._pixel_time + summary.rows_read * ROW_TIME
            traffic = written + 3 * summary.pixels_read
        form = self._forms.get(needs)
        if form is None:
            form = _form(self._plan, needs)
            self._forms = {**(self._forms if len(self._forms) < _MOST_FORMS else {}), needs: form}
        table = array("q", _pack_table(form.address, pictures.table.buffer_info()[0], warps))
        address, owner = table.buffer_info()[0], (table, form, pictures)
        launch = Launch(
            rows.kernel(), address, form.rows, time, traffic, form.share, form.work_bytes, owner=owner
        )
        a, b, constants = self._last
        if located.a is not a or located.b is not b:
            constants = Bound(located.a, located.b)
            self._last = located.a, located.b, constants
        return BoundLaunch(launch, constants)

    def run(self, src: Source, dst: Side, bound: BoundLaunch | None) -> None:
        launch, constants = cast(BoundLaunch, bound)
        if self._plan.has_one_array:
            launch.run(src.address, dst.address, constants)
        else:
            addresses = src.addresses
            launch.run(addresses.buffer_info()[0], dst.address, constants)

    @lazy_attribute
    def gathers_taps(self) -> bool:
        """Whether it is a warp of levels that would be several times as fast from dense pixels."""
        plan = self._plan
        if not plan.warps or plan.filter != LINEAR or plan.sample:
            return False
        return not all(reading.loads_pairs(kind, len(plan.order) == 1) for kind in plan.kinds)

    def load(self, phases: Phases) -> None:
        """Binding has compiled all that its pictures need."""

    def launches(self, bound: BoundLaunch | None) -> list[BoundLaunch]:
        return [cast(BoundLaunch, bound)]

    def describe(self, phases: Phases, bound: BoundLaunch | None) -> Rows:
        count = threads.usable(cast(BoundLaunch, bound).launch.parts)
        return [("threads", f"up to {count}, a row at a time, with {WIDTH}-byte registers")]


def _form(plan: ResizePlan, needs: Needs) -> Form:
    """Once a frame is resized, it compiles all that any other size would need."""
    store = Store()
    result = _result_form(plan, needs, store)
    readers, routines = (
        _for_bands(plan, needs, plan.sample) if plan.sample else _for_levels(plan, needs, result.is_packed)
    )
    if plan.sample or result.is_strided or needs.is_transposed:
        routines.copy_box = box_copier()
    if needs.is_transposed:
        routines.write_transposed = writing.transposed_writer()
        if _turns_levels(plan):
            routines.to_planes = storing.converter_of(Rule(_BYTE, _BYTE, Step.CAST), False)
    is_gathered = bool(needs.has_sparse) or any(reader.always_gathers for reader in readers)
    scratch, work_bytes = scratch_of(plan, needs, result, is_gathered)
    form = JobForm(
        readers=store.records(readers),
        has_one_array=plan.has_one_array,
        routines=routines,
        result=result,
        scratch=scratch,
    )
    share = max(SHARE, min(result.band_rows, plan.height // SHARE)) if needs.is_transposed else SHARE
    return Form(store.record(form), work_bytes, plan.frame_count * result.passes * plan.height, share, store)


def _result_form(plan: ResizePlan, needs: Needs, store: Store) -> ResultForm:
    channels, strides, size, passes = len(plan.order), plan.strides, plan.rule.dst.size, 1
    is_packed = channels > 1 and strides.channel == size and strides.column == channels * size
    is_packed = is_packed and not (plan.sample and plan.warps)
    if plan.sample and not (is_packed or needs.has_pixels):
        channels, passes = 1, channels
    width, turned_size = widest_row(plan, needs), 1 if _turns_levels(plan) else size
    unit = channels * size if is_packed and not _turns_levels(plan) else turned_size
    sample_size = plan.sample.size if plan.sample else 1
    is_unchanged = plan.rule.step is Step.CAST and plan.rule.src == plan.rule.dst
    return ResultForm(
        height=plan.height,
        width=plan.width,
        passes=passes,
        channels=channels,
        order=store.keep(list(plan.order)),
        fill=store.keep(list(plan.fill)),
        is_fill_converted=plan.is_fill_converted,
        is_bands=bool(plan.sample),
        keeps_values=is_unchanged and (is_packed or bool(plan.sample)),
        work_size=plan.rule.src.size,
        size=size,
        is_packed=is_packed,
        is_strided=not is_packed and strides.column != size,
        strides=strides,
        plane_bytes=width * size,
        band_rows=max(TURNED_BYTES // unit, TURNED_ROWS),
        band_pitch=pitch(channels * width * turned_size),
        band_plane=width * turned_size,
        of_samples=_copier(
            sample_size, bool(plan.sample) and channels > 1 and not (needs.is_resized or plan.warps)
        ),
        of_elements=_copier(size, False),
        of_band=_copier(unit, needs.is_transposed),
    )


def _turns_levels(plan: ResizePlan) -> bool:
    return not plan.sample and plan.rule.dst.size > 1


def _copier(size: int, transposes: bool) -> Copier:
    kernel = transposer(size) if transposes and size in TILE_SIZES else 0
    return Copier(size=size, transposer=kernel, is_prefetched=False, streams_rows=False)


def _for_levels(plan: ResizePlan, needs: Needs, is_packed: bool) -> tuple[list[Reader], Routines]:
    filter, to_gray = plan.filter if needs.is_resized else COPY, len(plan.order) == 1
    blend = points.ONE_TAP if plan.filter == NEAREST else points.LEVELS
    may_be_sparse = bool(needs.has_sparse) or (needs.is_resized and not plan.method.radius)
    point_taps = warping.taps_of(blend) * plan.warps
    readers = []
    for kind in plan.kinds:
        has_alpha = bool(plan.background) and FORMATS[kind.format].has_alpha
        reader = reading.reader_of(kind, has_alpha, to_gray, may_be_sparse, point_taps)
        filters = dict.fromkeys(
            FILTERS, warping.levels_filter(blend) if plan.warps else reading.copy_filter()
        )
        if filter == LINEAR:
            filters[LINEAR] = blending.linear_filter()
        if filter == WEIGHTED:
            filters[WEIGHTED] = weighing.weighted_filter(reader.plane_count or 3)
        reader.filters = list(filters.values())
        readers.append(reader)
    gathers = any(reader.gathers for reader in readers) and not plan.warps
    return readers, Routines(
        begin_picture=reading.beginner(),
        store_row=storing.storer(),
        convert_row=storing.converter_of(plan.rule, is_packed),
        read_row=reading.row_reader(),
        list_columns=gathering.column_lister() if gathers else 0,
        plan_lookup=lookups.lookup_planner() if gathers or filter == LINEAR else 0,
        pack_row=storing.packer() if is_packed else 0,
    )


def _for_bands(plan: ResizePlan, needs: Needs, sample: Scalar) -> tuple[list[Reader], Routines]:
    work, reader = plan.rule.src, Reader(component_count=1, sample_bytes=sample.size, always_gathers=False)
    mixes = plan.mixes
    if plan.warps:
        blend = (
            points.ONE_TAP
            if plan.filter == NEAREST
            else points.FLOATS
            if plan.has_float_weights
            else points.LEVELS
        )
        reader.gathers = [points.gatherer(sample.size, warping.taps_of(blend))]
        reader.filters = [warping.bands_filter(blend, work.size)]
    else:
        filters = dict.fromkeys(FILTERS, bands.copy_filter())
        if needs.is_resized and plan.filter != NEAREST:
            in_integers = (
                band_weighing.LINEAR_LEVELS if plan.filter == LINEAR else band_weighing.WEIGHTED_LEVELS
            )
            arithmetic = band_weighing.FLOATS if plan.has_float_weights else in_integers
            filters[plan.filter] = band_weighing.band_filter(work if mixes else sample, arithmetic)
        reader.filters = list(filters.values())
    return [reader] * len(plan.kinds), Routines(
        begin_picture=bands.beginner(),
        store_row=bands.storer(plan.rule.pair_size // 2),
        convert_row=bands.converter(plan.rule),
        widen=bands.converter(Rule(sample, work, Step.CAST)) if sample != work or mixes else 0,
        mix=bands.mixer() if mixes else 0,
    )
