"""Make a dense row of the listed columns of one component. Each way is `gather(state, component, y, to)`.

Columns are gathered if a row cannot be read where it lies, or if the taps skip most of it.
"""

from functools import cache

from armcl._cpu.codegen.memory import call, copy_bytes, emit_memcpy, emit_prefetch, int32s, words
from armcl._cpu.codegen.tiles import transpose_lanes
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.images.levels import each_lane
from armcl._cpu.images.lookups import Wanted, gatherers
from armcl._cpu.images.state import BAND_BYTES, PIXEL, SLACK, SPARE_ROW, WIDTH, ComponentRows, Lookup, State
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.records import local
from armcl._cpu.runtime.jit import routine
from armcl._cpu.walk.loops import pitch
from armcl._plan.extents import round_up

TURNED_STEPS = range(1, PIXEL + 1)  # The bytes from row to row with which `turner` takes a view.
_AHEAD = 16  # The columns by which its prefetches lead. Chosen on Emerald Rapids.
_LISTED_BEYOND = WIDTH + _AHEAD  # So many times, the list of columns ends by repeating the last.

inlined(pitch)


@inlined
def list_bytes(columns: int) -> int:
    return 4 * (columns + _LISTED_BEYOND)


@inlined
def band_bytes(columns: int) -> int:
    return BAND_BYTES * pitch(round_up(columns, WIDTH)) + BAND_BYTES * PIXEL * LINE


@cache
def column_lister() -> int:
    return routine(list_columns)


def list_columns(state: State, taps: int) -> None:
    """List those that so many taps of each pixel read, and make the taps count those; or else list all."""
    across, columns, firsts = state.across, int32s(state.scratch.columns), int32s(state.scratch.firsts)
    count = taps * state.width
    are_picked = taps == 1 or 0 < count < across.needed
    for x in range(1, state.width if are_picked else 0):  # A lookup cannot step back.
        are_picked &= int32s(across.first)[x] - int32s(across.first)[x - 1] >= taps - 1
    if are_picked:
        for x in range(state.width):
            firsts[x] = taps * x
            for k in range(taps):
                columns[taps * x + k] = across.origin + min(int32s(across.first)[x] + k, across.needed - 1)
        across.first, across.needed = state.scratch.firsts, count
    else:
        for i in range(across.needed):
            columns[i] = across.origin + i
    state.read = across.needed
    for i in range(state.read, state.read + _LISTED_BEYOND):
        columns[i] = columns[i - 1]


@inlined
def row_start(component: ComponentRows, y: int) -> int:
    """For a prefetch, `y` may lie beyond the frame."""
    start = component.start
    if component.block_rows:
        block, y = divmod(min(y, component.last_row), component.block_rows)
        start += words(component.blocks)[block] - words(component.blocks)[0]
    return start + (y >> 1) * component.pair_stride + (y & 1) * component.row_stride


@inlined
def chroma_row(state: State, y: int) -> int:
    """In an interlaced frame, chroma rows alternate between the two fields as luma rows do."""
    if not state.decoding.interlaced:
        return y >> state.decoding.log2_chroma_h
    row = (y >> 2) * 2 + (y & 1)
    return row if row <= state.components[0].last_row >> 1 else max(row - 2, 0)


@inlined
def safe_row(component: ComponentRows, y: int, spare: int) -> int:
    """The address of column 0 in a row. If vectors would leave its array, that of a copy at `spare`."""
    start = row_start(component, y)
    low, high = start + component.low, start + component.high
    begin, end = component.begin, component.end
    if component.block_rows:
        first = y - y % component.block_rows
        top, bottom = row_start(component, first), row_start(component, first + component.block_rows - 1)
        begin, end = min(top, bottom) + component.low, max(top, bottom) + component.high
    if begin <= low - SLACK and high + SLACK <= end:
        return start
    copy_bytes(spare + SLACK, low, high - low)
    return spare + SLACK - component.low


@inlined
def gathered_bytes(state: State) -> int:
    """Of each sample."""
    return PIXEL if state.reader.sample_bytes > 2 else state.reader.sample_bytes


@cache
def one_by_one() -> int:
    """For samples of 1 or 2 bytes, however they lie."""
    return routine(gather_one_by_one)


def gather_one_by_one(state: State, component: ComponentRows, y: int, to: int) -> None:
    start, columns = row_start(component, y), int32s(state.scratch.columns)
    shift, step, count = component.shift, component.step, state.read
    if state.reader.sample_bytes == 1:
        for i in range(count):
            copy_bytes(to + i, start + (columns[i] >> shift) * step, 1)
    else:
        for i in range(count):
            copy_bytes(to + 2 * i, start + (columns[i] >> shift) * step, 2)


@cache
def by_lookup() -> int:
    """For samples that lie at most 8 bytes apart."""
    return routine(gather_by_lookup)


def gather_by_lookup(state: State, component: ComponentRows, y: int, to: int) -> None:
    if not component.is_planned:
        wanted = local(Wanted)
        wanted.columns, wanted.count, wanted.table = state.scratch.columns, state.read, component.scratch
        wanted.shift, wanted.step, wanted.size = component.shift, component.step, gathered_bytes(state)
        wanted.pairs, component.is_planned = False, True
        call(state.routines.plan_lookup, wanted, component.lookup)
    spare = state.scratch.staging + SPARE_ROW * state.scratch.staging_pitch
    later = y + (state.leap >> (state.decoding.log2_chroma_h if component.shift else 0))
    look_up_row(component.lookup, safe_row(component, y, spare), row_start(component, later), to)


@emitted()
def look_up_row(emit: Emitter, lookup: Lookup, row: Value, later: Value, to: Value) -> None:
    build, registers = emit.ir, lookup.registers
    for gatherer in gatherers(emit, lookup):
        with emit.walk(word(0), registers, 2) as first:
            gatherer.prefetch(first, [later])
            both = [gatherer.gather(build.add(first, word(i)), [row])[0] for i in (0, 1)]
            emit.store(emit.join(both), to, build.mul(first, word(WIDTH)))


@cache
def turner(step: int, size: int) -> int:
    """For a view whose rows lie `step` bytes apart, either way. It makes samples of `size` bytes.

    A column is then a row in memory. A band of the rows to come is transposed into scratch at once.
    """
    band_rows = BAND_BYTES // PIXEL if step > 2 else BAND_BYTES // step

    def gather_turned(state: State, component: ComponentRows, y: int, to: int) -> None:
        band_pitch = pitch(size * round_up(state.read, WIDTH))
        is_rising = component.row_stride > 0
        if not component.band <= y < component.band + band_rows:
            component.band = y
            lowest = row_start(component, y if is_rising else y + band_rows - 1)
            turn_band(step, size, band_rows, state, component, lowest, band_pitch)
        row = y - component.band if is_rising else component.band + band_rows - 1 - y
        copy_bytes(to, component.scratch + row * band_pitch, size * state.read)

    return routine(gather_turned, step, size)


@emitted(constants=3)
def turn_band(
    emit: Emitter,
    step: int,
    size: int,
    band_rows: int,
    state: State,
    component: ComponentRows,
    lowest: Value,
    band_pitch: Value,
) -> None:
    """Rows of the band are in the order of memory, from the one whose column 0 is at `lowest`."""
    build, columns, band = emit.ir, state.scratch.columns, component.scratch
    shift, column_step, begin, end = component.shift, component.step, component.begin, component.end
    side, across = LANE // size, WIDTH // size  # The rows and the columns of a tile.
    reach = (band_rows - side) * step + max(LANE, side * step)  # Of the loads from one column.
    spare = build.add(state.scratch.staging, build.mul(state.scratch.staging_pitch, word(SPARE_ROW)))
    starts = emit.array(across)

    def column(i: Value) -> Value:
        number = build.sext(emit.load(I32, columns, build.mul(i, word(4))), I64)
        return build.add(lowest, build.mul(build.ashr(number, shift), column_step))

    def samples(start: Value, offset: Value) -> Value:
        """A lane of them."""
        loaded = emit.load(vector(max(LANE, side * step)), start, offset)
        if side * step <= LANE:
            return loaded
        return emit.shuffle(loaded, loaded, [i // size * step + i % size for i in range(LANE)])

    with emit.walk(word(0), state.read, across) as x:
        with emit.walk(word(0), word(across), 1) as i:
            start, ahead = column(build.add(x, i)), column(build.add(build.add(x, i), word(_AHEAD)))
            for offset in range(0, reach + LINE - 1, LINE):
                emit_prefetch(emit, build.add(ahead, word(min(offset, reach - 1))))
            slot, stop = build.add(starts, build.mul(i, word(8))), build.add(start, word(reach))
            emit.store(start, slot)
            is_outside = build.or_(build.icmp_signed("<", start, begin), build.icmp_signed(">", stop, end))
            with build.if_then(is_outside, likely=False):  # Read a copy of what lies inside.
                copy, low = build.add(spare, build.mul(i, word(reach))), emit.greater(start, begin)
                nbytes = emit.greater(build.sub(emit.lesser(stop, end), low), word(0))
                emit_memcpy(emit, build.add(copy, build.sub(low, start)), low, nbytes)
                emit.store(copy, slot)
        with emit.walk(word(0), word(band_rows), side) as row:
            offset, stacked = build.mul(row, word(step)), []
            for j in range(side):
                lanes = emit.join([samples(emit.nth(starts, k), offset) for k in range(j, across, side)])
                if side * step < LANE:
                    lanes = each_lane(emit, lanes, [i // size * step + i % size for i in range(LANE)])
                stacked.append(build.bitcast(lanes, vector(across, size)))
            to = build.add(build.add(band, build.mul(row, band_pitch)), build.mul(x, word(size)))
            for j, turned in enumerate(transpose_lanes(emit, stacked)):
                emit.store(turned, to, build.mul(band_pitch, word(j)))


TURNED_SPARE = WIDTH * (BAND_BYTES + LANE)  # The bytes of staging that `turn_band` may take.
