"""The filter that resizes bands: across into a ring of rows, and then down.

As in `weighing.py`, a few rows are transposed first, so that a register has one sample from each. Then any
channel of any column is one load, and a table says which each element of the result takes. So neither the
order of channels, their arrangement nor a mirror is compiled into a kernel.

uint8 is summed in int32, with the bits of `blending.py` or `weighing.py`. The other types are summed in
float32, from 0 and in the order of their taps, with each product rounded.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce

from llvmlite import ir

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.codegen.memory import emit_prefetch, int16s, int32s, stack
from armcl._cpu.codegen.tiles import transpose_lanes
from armcl._cpu.emit import I64, Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.images.bands import copy_samples, first_sample, plane_length, widen
from armcl._cpu.images.levels import in_order
from armcl._cpu.images.state import LEAST_PIXELS, ROWS_AT_ONCE, WIDTH, State
from armcl._cpu.images.weighing import Term
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE
from armcl._cpu.records import nth
from armcl._cpu.runtime.jit import routine
from armcl._plan.extents import round_up
from armcl._plan.op import Rule, Scalar, Step
from armcl._plan.records import Record

FLOATS, LINEAR_LEVELS, WEIGHTED_LEVELS = range(3)  # The kinds of arithmetic.
_SPARSEST = 2  # A row is transposed where it lies if it has at most so many bytes for each that is wanted.
_LISTED_ROWS = 2 * ROWS_AT_ONCE  # Those that are transposed, and those that are prefetched.
_AT_ONCE = 4  # Elements of the result, which are transposed back together.


class Element(Record):
    """One of a row of the result: its first transposed sample, and its weights."""

    samples: int
    weights: int


@inlined
def ring_size(taps_down: int) -> int:
    return round_up(taps_down, ROWS_AT_ONCE) + ROWS_AT_ONCE


@inlined
def _margin(taps_across: int, channels: int) -> int:
    """Taps without a weight reach so many bytes beyond what was transposed."""
    return WIDTH * 2 * _SPARSEST * channels * taps_across


def transposed_bytes(columns: int, taps_across: int, channels: int) -> int:
    return WIDTH * _SPARSEST * channels * (columns + WIDTH) + 2 * _margin(taps_across, channels)


@cache
def band_filter(sample: Scalar, arithmetic: int) -> int:
    """For samples of that type, once any colours are mixed."""
    code, size, weight_bytes = (
        code_of(Rule(sample, Scalar("float32"), Step.CAST)),
        sample.size,
        2 if arithmetic else 4,
    )

    def weigh_bands(state: State, y: int) -> None:
        down, scratch, rows = state.down, state.scratch, stack(_LISTED_ROWS)
        if not state.is_planned:
            _plan(state, size, weight_bytes)
        taps, count, elements = down.filter_size, 0, state.form.channels * plane_length(state.width)
        # Where taps skip rows, those that they read are numbered in turn.
        is_sparse = down.needed > taps * state.height
        first = taps * y if is_sparse else int32s(down.first)[y]
        for k in range(taps):
            weight = int16s(down.weights)[taps * y + k] if arithmetic else int32s(down.weights)[taps * y + k]
            if weight & 0x7FFFFFFF:
                row, term = min(max(first + k, 0), down.needed - 1), nth(Term, scratch.terms, count)
                term.rows, term.weights = scratch.ring + row % ring_size(taps) * scratch.ring_pitch, weight
                count += 1
                while state.filtered <= row:
                    start = max(state.filtered, first & -ROWS_AT_ONCE)
                    _find_rows(state, start, is_sparse, size, rows)
                    transpose(code, arithmetic, state, rows, _transposed(state))
                    weigh_across(
                        arithmetic,
                        state,
                        elements,
                        scratch.ring + start % ring_size(taps) * scratch.ring_pitch,
                    )
                    state.filtered = start + ROWS_AT_ONCE
        if not state.result_row:
            weigh_down(arithmetic, state, count, 0, elements, scratch.filtered)
            return
        width, planes = max(state.width, LEAST_PIXELS), 1 if state.form.is_packed else state.form.channels
        for c in range(planes):
            to, length = state.result_row + c * state.plane_stride, width * (state.form.channels // planes)
            weigh_down(arithmetic, state, count, c * plane_length(width), length, to)
        state.levels.step = 0

    return routine(weigh_bands, code, arithmetic)


@inlined
def _transposed(state: State) -> int:
    return state.scratch.transposed + _margin(state.across.filter_size, state.form.channels)


@inlined
def _plan(state: State, size: int, weight_bytes: int) -> None:
    """A row is one run of samples, or one for each channel, or else it is gathered into planes."""
    across, form, channels, width = state.across, state.form, state.form.channels, state.width
    step = state.components[0].step if across.needed > 1 else 0
    apart = state.channel_step if channels > 1 else 0
    along, over, densest = (across.needed - 1) * step, (channels - 1) * apart, across.needed * size
    state.runs, state.run_low, state.run_bytes = channels, min(along, 0), abs(along) + size
    if apart % size == 0 and state.run_bytes + abs(over) <= _SPARSEST * channels * densest:
        state.runs, state.run_low, state.run_bytes = (
            1,
            state.run_low + min(over, 0),
            state.run_bytes + abs(over),
        )
    is_dense = state.run_bytes >= LANE and state.runs * state.run_bytes <= _SPARSEST * channels * densest
    state.is_planned, state.is_gathered = True, state.routines.mix != 0 or step % size != 0 or not is_dense
    if state.is_gathered:
        step, state.runs, state.run_low = size, 1, 0
        apart = plane_length(across.needed) * size
        state.run_bytes = channels * apart
    elif state.runs > 1:
        apart = state.run_bytes
    state.column_bytes, length = step // size * WIDTH, plane_length(width)
    for c in range(channels):
        channel = _transposed(state) + (c * apart - state.run_low) // size * WIDTH
        for x in range(length):
            pixel = max(width - 1 - x, 0) if state.is_mirrored else min(x, width - 1)
            element = nth(
                Element, state.scratch.tables, x * channels + c if form.is_packed else c * length + x
            )
            element.samples = channel + int32s(across.first)[pixel] * state.column_bytes
            element.weights = across.weights + pixel * across.filter_size * weight_bytes


@inlined
def _find_rows(state: State, first: int, is_sparse: bool, size: int, rows: list[int]) -> None:
    """The addresses of the first run in those that are next, and in as many after them."""
    down, scratch = state.down, state.scratch
    for i in range(_LISTED_ROWS):
        row = first + i
        if is_sparse:
            y, k = divmod(row, down.filter_size)
            row = int32s(down.first)[min(y, state.height - 1)] + k
        rows[i] = first_sample(state, min(max(row, 0), down.needed - 1)) + state.run_low
    length, own_size = plane_length(state.across.needed), state.decoding.sample_bytes
    for i in range(ROWS_AT_ONCE if state.is_gathered else 0):
        gathered = scratch.staging + (i + 1) * scratch.staging_pitch
        to = scratch.staging if state.routines.mix else gathered
        copy_samples(state, rows[i], state.across.needed, to, own_size, length * own_size)
        if state.routines.mix:
            widen(state, to, length, gathered)
        rows[i] = gathered


@emitted(constants=2)
def transpose(
    emit: Emitter, code: int, arithmetic: int, state: State, rows: Value, transposed: Value
) -> None:
    """A register for each sample of each run. Narrow samples are transposed in words, and then parted."""
    build, rule, lanes = emit.ir, rule_of(code), Lanes(emit, ROWS_AT_ONCE)
    size, nbytes, apart = rule.src.size, state.run_bytes, state.channel_step
    with emit.walk(word(0), state.runs, 1) as run:
        own = build.mul(run, apart)
        starts = [build.add(emit.nth(rows, i), own) for i in range(ROWS_AT_ONCE)]
        columns = build.add(transposed, build.mul(build.mul(run, nbytes), word(WIDTH // size)))
        with emit.few_steps(nbytes, LANE) as x:
            quarter = build.mul(build.and_(build.udiv(x, word(LANE)), word(3)), word(ROWS_AT_ONCE // 4))
            for i in range(ROWS_AT_ONCE // 4):  # A quarter of the next rows in each turn.
                emit_prefetch(
                    emit,
                    build.add(emit.nth(rows, build.add(quarter, word(ROWS_AT_ONCE + i))), build.add(own, x)),
                )
            stacked = [
                emit.join([emit.load(vector(4, 4), start, x) for start in starts[i::4]]) for i in range(4)
            ]
            to = build.add(columns, build.mul(x, word(WIDTH // size)))
            for i, both in enumerate(transpose_lanes(emit, stacked)):
                for j in range(0, 4, size):
                    bits = lanes.resize(lanes.apply("lshr", both, 8 * j), size)
                    wide = lanes.resize(bits, 4) if arithmetic else lanes.convert(rule, bits)
                    emit.store(wide, to, (4 * i + j) // size * WIDTH)


@emitted(constants=1)
def weigh_across(emit: Emitter, arithmetic: int, state: State, count: Value, to: Value) -> None:
    """So many elements of the rows that were transposed, into the ring."""
    build, lanes, table, pitch = (
        emit.ir,
        Lanes(emit, ROWS_AT_ONCE),
        state.scratch.tables,
        state.scratch.ring_pitch,
    )
    taps, column_bytes, shift = state.across.filter_size, state.column_bytes, state.across.shift
    kind, weight_bytes = (lanes.ints(4), 2) if arithmetic else (lanes.floats(4), 4)

    def sums(elements: Sequence[Element], is_two: int, is_careful: bool) -> list[Value]:
        totals = [emit.variable(_nothing(emit, arithmetic, shift)) for _ in elements]
        places = [(element.samples, element.weights) for element in elements]

        def add(k: Value) -> None:
            for total, (samples, weights) in zip(totals, places, strict=True):
                weight = emit.load(vector(1, weight_bytes), weights, build.mul(k, word(weight_bytes)))
                weight = build.bitcast(lanes.repeated(Lanes(emit, 1).resize(weight, 4, signed=True)), kind)
                sample = emit.load(kind, samples, build.mul(k, column_bytes))
                if is_careful:
                    sample = lanes.pick(lanes.compare("==", weight, 0.0), 0.0, sample)
                build.store(_add_product(emit, arithmetic, build.load(total), sample, weight), total)

        if is_two:
            add(word(0))
            add(word(1))
        else:
            with emit.walk(word(0), taps, 1) as k:
                add(k)
        return list(map(build.load, totals))

    for is_two in emit.switch(build.zext(build.icmp_signed("==", taps, word(2)), I64), (0, 1)):
        with emit.walk(word(0), count, _AT_ONCE) as x:
            first = build.add(table, build.mul(x, word(Element.nbytes)))
            elements = [
                emit.record(Element, build.add(first, word(i * Element.nbytes))) for i in range(_AT_ONCE)
            ]
            found = sums(elements, is_two, False)
            if arithmetic == FLOATS:
                found = _unless_nan(emit, found, lambda: sums(elements, 0, True))  # noqa: B023
            elif arithmetic == LINEAR_LEVELS:
                found = [lanes.apply("lshr", one, 4) for one in found]
            else:
                found = [
                    lanes.least(lanes.greatest(build.ashr(one, emit.splat(shift, kind)), 0), 255)
                    for one in found
                ]
            place = build.add(to, build.mul(x, word(4)))
            for i, rows in enumerate(transpose_lanes(emit, found)):
                for row in range(0, ROWS_AT_ONCE, 4):
                    emit.store(
                        emit.shuffle(rows, rows, range(row, row + 4)), place, build.mul(pitch, word(row + i))
                    )


def _unless_nan(emit: Emitter, sums: list[Value], careful_sums: Callable[[], list[Value]]) -> list[Value]:
    """A sample that is not finite spoils a sum even if it has no weight. Those are summed again."""
    build, held = emit.ir, [emit.variable(one) for one in sums]
    spoilt = reduce(build.or_, [build.fcmp_unordered("uno", *two) for two in (sums[:2], sums[2:])])
    mask = ir.IntType(ROWS_AT_ONCE)
    with build.if_then(build.icmp_unsigned("!=", build.bitcast(spoilt, mask), mask(0)), likely=False):
        for slot, one in zip(held, careful_sums(), strict=True):
            build.store(one, slot)
    return list(map(build.load, held))


@emitted(constants=1)
def weigh_down(
    emit: Emitter, arithmetic: int, state: State, term_count: Value, first: Value, count: Value, to: Value
) -> None:
    """Add up the listed terms, for so many elements from the `first` on."""
    build, lanes, terms = emit.ir, Lanes(emit, ROWS_AT_ONCE), state.scratch.terms
    terms_end, shift = build.add(terms, build.mul(term_count, word(Term.nbytes))), state.down.shift
    kind = lanes.ints(4) if arithmetic else lanes.floats(4)
    with emit.few_steps(count, WIDTH) as x:
        totals = [emit.variable(_nothing(emit, arithmetic, shift)) for _ in range(4)]
        offset = build.mul(build.add(first, x), word(4))
        with emit.walk(terms, terms_end, Term.nbytes) as address:
            term = emit.record(Term, address)
            start, weight = (
                build.add(term.rows, offset),
                build.bitcast(emit.splat(term.weights, lanes.ints(4)), kind),
            )
            for i, total in enumerate(totals):
                before, row = build.load(total), emit.load(kind, start, i * WIDTH)
                if arithmetic == LINEAR_LEVELS:
                    build.store(build.add(before, lanes.apply("lshr", build.mul(row, weight), 16)), total)
                else:
                    build.store(_add_product(emit, arithmetic, before, row, weight), total)
        sums = list(map(build.load, totals))
        if arithmetic == FLOATS:
            emit.store(emit.join(sums), to, build.mul(x, word(4)))
        elif arithmetic == LINEAR_LEVELS:
            quarters = [lanes.apply("lshr", lanes.apply("add", one, 2), 2) for one in sums]
            emit.store(in_order(emit, ISA.saturate_to_bytes(emit, quarters)), to, x)
        else:
            levels = [build.ashr(one, emit.splat(shift, kind)) for one in sums]
            emit.store(in_order(emit, ISA.saturate_to_bytes(emit, levels)), to, x)


def _nothing(emit: Emitter, arithmetic: int, shift: Value) -> Value:
    """What a sum begins as."""
    lanes = Lanes(emit, ROWS_AT_ONCE)
    if arithmetic == WEIGHTED_LEVELS:
        return emit.splat(emit.ir.lshr(emit.ir.shl(word(1), shift), word(1)), lanes.ints(4))
    return (lanes.ints(4) if arithmetic else lanes.floats(4))(None)


def _add_product(emit: Emitter, arithmetic: int, total: Value, samples: Value, weight: Value) -> Value:
    build = emit.ir
    return (
        build.add(total, build.mul(samples, weight))
        if arithmetic
        else build.fadd(total, build.fmul(samples, weight))
    )
