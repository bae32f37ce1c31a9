"""Measure blocks, and settle their scales and zero points as `Finding` says.

An extreme is the bits of a float32's magnitude, compared as an integer, so that a NaN or an infinity wins.
"""

from functools import cache

from armcl._cpu.codegen.arithmetic import INFINITY, NAN, Lanes, bits_of, code_of, rule_of
from armcl._cpu.codegen.memory import address_of
from armcl._cpu.emit import I32, Emitter, Table, Value, operation, word
from armcl._cpu.lowbit.rows import COUNT, FIRST, RUN, VECTOR, each_row
from armcl._cpu.runtime.jit import routine
from armcl._lowbit.formats import SCALE_RANGES, Finding
from armcl._plan.op import POWER, Rule, Scalar, Step

_FLOAT32 = Scalar("float32")


@cache
def measurer(src: Scalar, symmetric: bool) -> int:
    """`measure(band, plain, highs, lows)`. It reads whole vectors from the start of each block."""
    code, sides = code_of(Rule(src, _FLOAT32, Step.CAST)), 2 - symmetric

    def measure_band(band: Table, plain: int, highs: int, lows: int) -> None:
        measure(code, sides, address_of(band), plain, highs, lows)

    return routine(measure_band, code, sides)


@operation(constants=2)
def measure(emit: Emitter, code: int, sides: int, band: Value, plain: Value, *tables: Value) -> None:
    rule, build, lanes = rule_of(code), emit.ir, Lanes(emit, VECTOR)
    count, first, run = (emit.entry(band, i) for i in (COUNT, FIRST, RUN))
    zeros, size = lanes.ints(4)(None), word(rule.src.size)

    def take(extremes: list[Value], row: Value, at: Value, wanted: Value = None) -> None:
        bits = lanes.convert(rule, emit.load(lanes.ints(rule.src.size), row, build.mul(at, size)))
        bits = bits if wanted is None else lanes.pick(wanted, bits, 0)
        found = (
            [lanes.apply("and_", bits, 0x7FFFFFFF)]
            if sides == 1
            else [bits, lanes.apply("xor", bits, 1 << 31)]
        )
        for extreme, value in zip(extremes, found, strict=True):
            build.store(lanes.greatest(build.load(extreme), value), extreme)

    with build.if_else(build.icmp_signed("==", run, word(1))) as (columns, blocks):
        with columns:
            with emit.walk(word(0), count, VECTOR) as at:
                for table in tables[:sides]:
                    emit.store(zeros, table, build.mul(at, word(4)))
            with each_row(emit, band, plain, plain) as (row, _), emit.walk(word(0), count, VECTOR) as at:
                offset = build.mul(at, word(4))
                extremes = [emit.variable(emit.load(zeros.type, table, offset)) for table in tables[:sides]]
                take(extremes, row, at)
                for extreme, table in zip(extremes, tables, strict=False):
                    emit.store(build.load(extreme), table, offset)
        with blocks:
            place = emit.variable(word(0))
            with emit.walk(build.sub(first, run), count, run) as edge:
                start, stop = (
                    build.select(build.icmp_signed("<", edge, word(0)), word(0), edge),
                    build.add(edge, run),
                )
                stop = build.select(build.icmp_signed("<", stop, count), stop, count)
                rest = build.and_(build.sub(stop, start), word(VECTOR - 1))
                extremes, body = [emit.variable(zeros) for _ in range(sides)], build.sub(stop, rest)
                with each_row(emit, band, plain, plain) as (row, _):
                    with emit.walk(start, body, VECTOR) as at:
                        take(extremes, row, at)
                    with build.if_then(build.icmp_signed("!=", rest, word(0))):
                        numbers = lanes.ints(4)(list(range(VECTOR)))
                        take(
                            extremes, row, body, lanes.compare("<", numbers, emit.splat(rest, lanes.ints(4)))
                        )
                offset = build.load(place)
                for extreme, table in zip(extremes, tables, strict=False):
                    emit.store(lanes.reduced("smax", build.load(extreme)), table, offset)
                build.store(build.add(offset, word(4)), place)


@operation(constants=1)
def merge(emit: Emitter, _: int, extreme: Value, shared: Value) -> None:
    """Raise an extreme that threads share to one of this thread's."""
    value, pointer = emit.load(I32, extreme), emit.pointer(shared, I32)
    with emit.ir.if_then(emit.ir.icmp_signed(">", value, emit.ir.load_atomic(pointer, "monotonic", 4))):
        emit.ir.atomic_rmw("max", pointer, value, "monotonic")


def numbers_of(finding: Finding) -> list[int]:
    """The table of `settler`'s kernel."""
    return [bits_of(finding.levels), bits_of(finding.least), finding.exponent]


@cache
def settler(scale: str, work: Scalar, symmetric: bool) -> int:
    """`settle(numbers, highs, lows, scales, zero points, count)`, in whole vectors, with results as
    `work`.
    """
    code, sides = code_of(Rule(Scalar(scale), work, Step.CAST)), 2 - symmetric

    def settle_blocks(numbers: Table, highs: int, lows: int, a: int, b: int, count: int) -> None:
        settle(code, sides, address_of(numbers), highs, lows, a, b, count)

    return routine(settle_blocks, code, sides)


@operation(constants=2)
def settle(emit: Emitter, code: int, sides: int, numbers: Value, *tables: Value) -> None:
    (kind, work, _), build, lanes = rule_of(code), emit.ir, Lanes(emit, VECTOR)
    levels, least, exponent = (emit.splat(emit.entry(numbers, i), lanes.ints(4)) for i in range(3))
    levels, least = lanes.as_floats(levels), lanes.as_floats(least)
    with emit.walk(word(0), tables[4], VECTOR) as at:
        high, *low = (emit.load(lanes.ints(4), table, build.mul(at, word(4))) for table in tables[:sides])
        top, zero_point = lanes.greatest(high, *low) if low else high, lanes.floats(4)(None)
        if kind.name == POWER:
            stored = lanes.resize(lanes.greatest(build.sub(lanes.apply("lshr", top, 23), exponent), 0), 1)
        else:
            reach = (
                build.fadd(lanes.as_floats(high), lanes.as_floats(low[0])) if low else lanes.as_floats(high)
            )
            tiny, huge = map(bits_of, SCALE_RANGES[kind.name])
            exact = lanes.least(lanes.greatest(lanes.as_bits(build.fdiv(reach, levels)), tiny), huge)
            stored = lanes.from_float(
                lanes.as_floats(lanes.pick(lanes.compare("==", top, 0), bits_of(1), exact)), kind
            )
        finite = lanes.compare("<", top, INFINITY)
        scale = lanes.as_floats(lanes.pick(finite, lanes.as_bits(lanes.to_float(stored, kind, 4)), NAN))
        if low:
            zero_point, most = (
                build.fadd(least, build.fdiv(lanes.as_floats(low[0]), scale)),
                build.fadd(least, levels),
            )
            zero_point = lanes.round(lanes.pick(lanes.compare("<", zero_point, most), zero_point, most))
            zero_point = lanes.pick(finite, zero_point, 0.0)
        for value, table in zip((scale, zero_point), tables[2:4], strict=True):
            wide = value if work.size == 4 else build.fpext(value, lanes.floats(8))
            emit.store(wide, table, build.mul(at, word(work.size)))
