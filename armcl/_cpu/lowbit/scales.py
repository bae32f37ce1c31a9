"""Dynamic quantization: find blocks' extremes, and choose scales and zero points as `DynamicScaling` says.

An extreme is the bits of a float32's magnitude, compared as an integer, so that a NaN or an infinity wins.
"""

from functools import cache

from armcl._cpu.codegen.arithmetic import INFINITY, NAN, Lanes, bits_of, code_of, rule_of
from armcl._cpu.emit import I32, Emitter, Value, emitted, word
from armcl._cpu.lowbit.rows import VECTOR, Band, each_row
from armcl._cpu.runtime.jit import routine
from armcl._lowbit.formats import SCALE_RANGES, DynamicScaling
from armcl._lowbit.plan import EXTREME_BYTES
from armcl._plan.op import POWER, Rule, Scalar, Step
from armcl._plan.records import Record

_FLOAT32 = Scalar("float32")
_SIGN, _MAGNITUDE = 1 << 31, 0x7FFFFFFF


class QuantRange(Record):
    """The numbers of a `DynamicScaling`. The first two are the bits of float32."""

    levels: int = 0
    qmin: int = 0
    emax: int = 0


def range_of(dynamic: DynamicScaling) -> QuantRange:
    return QuantRange(levels=bits_of(dynamic.levels), qmin=bits_of(dynamic.qmin), emax=dynamic.emax)


@cache
def extremes_finder(value_type: Scalar, extremes: int) -> int:
    """`find(band, values, highs, lows)`. It reads whole vectors from the start of each block."""
    code = code_of(Rule(value_type, _FLOAT32, Step.CAST))

    def find_extremes(band: Band, values: int, highs: int, lows: int) -> None:
        extremes_of_band(code, extremes, band, values, highs, lows)

    return routine(find_extremes, code, extremes)


@emitted(constants=2)
def extremes_of_band(
    emit: Emitter, code: int, extremes: int, band: Band, values: Value, highs: Value, lows: Value
) -> None:
    rule, build, lanes = rule_of(code), emit.ir, Lanes(emit, VECTOR)
    count, block, tables, zeros = band.count, band.block, [highs, lows][:extremes], lanes.ints(4)(None)

    def take_in(variables: list[Value], row: Value, column: Value, wanted: Value = None) -> None:
        """Raise each lane's extremes to a vector of values, or to the `wanted` ones among them."""
        loaded = emit.load(lanes.ints(rule.src.size), row, build.mul(column, word(rule.src.size)))
        bits = lanes.convert(rule, loaded)
        if wanted is not None:
            bits = lanes.pick(wanted, bits, 0)
        found = (
            [lanes.apply("and_", bits, _MAGNITUDE)]
            if extremes == 1
            else [bits, lanes.apply("xor", bits, _SIGN)]
        )
        for variable, candidate in zip(variables, found, strict=True):
            build.store(lanes.greatest(build.load(variable), candidate), variable)

    def of_each_column() -> None:
        with emit.walk(word(0), count, VECTOR) as column:
            for table in tables:
                emit.store(zeros, table, build.mul(column, word(EXTREME_BYTES)))
        with each_row(emit, band, values, values) as (row, _), emit.walk(word(0), count, VECTOR) as column:
            offset = build.mul(column, word(EXTREME_BYTES))
            variables = [emit.variable(emit.load(zeros.type, table, offset)) for table in tables]
            take_in(variables, row, column)
            for variable, table in zip(variables, tables, strict=True):
                emit.store(build.load(variable), table, offset)

    def of_each_block() -> None:
        place = emit.variable(word(0))
        with emit.walk(build.sub(band.first_block, block), count, block) as edge:
            start, stop = emit.greater(edge, word(0)), emit.lesser(build.add(edge, block), count)
            tail = build.and_(build.sub(stop, start), word(VECTOR - 1))
            tail_start, variables = build.sub(stop, tail), [emit.variable(zeros) for _ in tables]
            with each_row(emit, band, values, values) as (row, _):
                with emit.walk(start, tail_start, VECTOR) as column:
                    take_in(variables, row, column)
                with build.if_then(build.icmp_signed("!=", tail, word(0))):
                    in_tail = lanes.compare(
                        "<", lanes.ints(4)([*range(VECTOR)]), emit.splat(tail, lanes.ints(4))
                    )
                    take_in(variables, row, tail_start, in_tail)
            offset = build.load(place)
            for variable, table in zip(variables, tables, strict=True):
                emit.store(lanes.reduced("smax", build.load(variable)), table, offset)
            build.store(build.add(offset, word(EXTREME_BYTES)), place)

    with build.if_else(build.icmp_signed("==", block, word(1))) as (columns, blocks):
        with columns:
            of_each_column()
        with blocks:
            of_each_block()


@emitted()
def raise_shared(emit: Emitter, shared: Value, own: Value) -> None:
    """Raise an extreme that threads share to one of this thread's."""
    value, pointer = emit.load(I32, own), emit.pointer(shared, I32)
    with emit.ir.if_then(emit.ir.icmp_signed(">", value, emit.ir.load_atomic(pointer, "monotonic", 4))):
        emit.ir.atomic_rmw("max", pointer, value, "monotonic")


@cache
def scale_chooser(scale_dtype: str, work: Scalar, extremes: int, is_signed: bool) -> int:
    """`choose(range, highs, lows, scales, zero_points, count)`, in whole vectors, with results as `work`."""
    code, signed = code_of(Rule(Scalar(scale_dtype), work, Step.CAST)), int(is_signed)

    def choose_scales(
        quants: QuantRange, highs: int, lows: int, scales: int, zero_points: int, count: int
    ) -> None:
        scales_of_blocks(code, extremes, signed, quants, highs, lows, scales, zero_points, count)

    return routine(choose_scales, code, extremes, signed)


@emitted(constants=3)
def scales_of_blocks(
    emit: Emitter,
    code: int,
    extremes: int,
    is_signed: int,
    quants: QuantRange,
    highs: Value,
    lows: Value,
    scales: Value,
    zero_points: Value,
    count: Value,
) -> None:
    (scale_type, work, _), build, lanes = rule_of(code), emit.ir, Lanes(emit, VECTOR)
    ints = lanes.ints(4)
    levels, qmin = (
        lanes.as_floats(emit.splat(quants.levels, ints)),
        lanes.as_floats(emit.splat(quants.qmin, ints)),
    )
    emax = emit.splat(quants.emax, ints)

    def stored_scale(amax: Value, span: Value) -> Value:
        if scale_type.name == POWER:
            return lanes.resize(lanes.greatest(build.sub(lanes.apply("lshr", amax, 23), emax), 0), 1)
        smallest, largest = map(bits_of, SCALE_RANGES[scale_type.name])
        exact = lanes.least(lanes.greatest(lanes.as_bits(build.fdiv(span, levels)), smallest), largest)
        return lanes.from_float(
            lanes.as_floats(lanes.pick(lanes.compare("==", amax, 0), bits_of(1), exact)), scale_type
        )

    with emit.walk(word(0), count, VECTOR) as i:
        offset = build.mul(i, word(EXTREME_BYTES))
        amax = high = emit.load(ints, highs, offset)
        span, zero_point = lanes.as_floats(high), lanes.floats(4)(None)
        if extremes == 2:
            low = emit.load(ints, lows, offset)
            amax, span = lanes.greatest(high, low), build.fadd(span, lanes.as_floats(low))
            span = lanes.as_floats(amax) if is_signed else span
        is_finite = lanes.compare("<", amax, INFINITY)
        rounded = lanes.as_bits(lanes.to_float(stored_scale(amax, span), scale_type, 4))
        if is_signed:
            rounded = lanes.pick(
                lanes.compare(">", high, low, signed=True), lanes.apply("or_", rounded, _SIGN), rounded
            )
        scale = lanes.as_floats(lanes.pick(is_finite, rounded, NAN))
        if extremes == 2 and not is_signed:
            exact, qmax = build.fadd(qmin, build.fdiv(lanes.as_floats(low), scale)), build.fadd(qmin, levels)
            zero_point = lanes.round(lanes.pick(lanes.compare("<", exact, qmax), exact, qmax))
            zero_point = lanes.pick(is_finite, zero_point, 0.0)
        for value, table in ((scale, scales), (zero_point, zero_points)):
            wide = value if work.size == 4 else build.fpext(value, lanes.floats(8))
            emit.store(wide, table, build.mul(i, word(work.size)))
