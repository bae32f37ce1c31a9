"""Rows of elements to codes and back, under constants that lie in the thread's own tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from llvmlite import ir

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.codegen.memory import address_of, emit_prefetch
from armcl._cpu.emit import I32, Emitter, Table, Value, operation, vector, word
from armcl._cpu.machine import HOST, LANE, LINE
from armcl._cpu.runtime.jit import routine
from armcl._plan.op import Rule, Scalar, Step

# Elements: those that share a constant, and those that are coded in step. The arithmetic is one long chain,
# and Zen 5 gets through four registers of it at once in little more time than through one.
VECTOR, STEP = 16, HOST.vector

# A band is the rows of a tile that share their constants. A kernel is `kernel(band, plain, coded)`. Its first
# constant serves `FIRST` elements of a row, and each other one `RUN`; with `RUN` 1, each element has its own.
ROWS, COUNT, PLAIN_PITCH, CODED_PITCH, FIRST, RUN, A, B, AHEAD, STREAM, BAND_WORDS = range(11)


@contextmanager
def each_row(emit: Emitter, band: Value, plain: Value, coded: Value) -> Iterator[tuple[Value, Value]]:
    pitches = [emit.entry(band, i) for i in (PLAIN_PITCH, CODED_PITCH)]
    with emit.walk(word(0), emit.entry(band, ROWS), 1) as row:
        yield (
            emit.ir.add(plain, emit.ir.mul(row, pitches[0])),
            emit.ir.add(coded, emit.ir.mul(row, pitches[1])),
        )


def fetch(emit: Emitter, kind: ir.VectorType, address: Value, ahead: Value) -> Value:
    """Load plain elements, and start to bring those that lie `ahead`."""
    for at in range(0, kind.count * kind.element.width // 8, LINE):
        emit_prefetch(emit, emit.ir.add(address, emit.ir.add(ahead, word(at))))
    return emit.load(kind, address)


def put(emit: Emitter, bits: Value, address: Value, stream: int) -> None:
    """A stream goes past the caches, to a multiple of `LANE` bytes: large arrays seldom begin on a line."""
    if not stream:
        return emit.store(bits, address)
    wide = vector(bits.type.count * bits.type.element.width // 64, 8)
    store = emit.ir.store(emit.ir.bitcast(bits, wide), emit.pointer(address, wide), align=LANE)
    store.set_metadata("nontemporal", emit.ir.module.add_metadata([I32(1)]))


def pack(emit: Emitter, codes: Value, each: int) -> Value:
    """Bytes of `each` codes, the first lowest, from a byte for each."""
    lanes = Lanes(emit, STEP // each)
    bits = emit.ir.bitcast(codes, lanes.ints(each))
    for shift in (4,) if each == 2 else (6, 12):
        bits = emit.ir.or_(bits, lanes.apply("lshr", bits, shift))
    return lanes.resize(bits, 1)


def unpack(emit: Emitter, packed: Value, each: int) -> Value:
    """The reverse, with anything in the bits above each code."""
    lanes = Lanes(emit, STEP // each)
    bits = lanes.resize(packed, each)
    if each == 2:
        return emit.ir.bitcast(emit.ir.or_(bits, lanes.apply("shl", bits, 4)), vector(STEP))
    bits = lanes.apply("and_", emit.ir.or_(bits, lanes.apply("shl", bits, 12)), 0x000F000F)
    return emit.ir.bitcast(emit.ir.or_(bits, lanes.apply("shl", bits, 6)), vector(STEP))


@cache
def coder(rule: Rule, each: int, fractional: int) -> int:
    """The kernel for codes of which `each` share a byte."""
    code = code_of(rule)

    def code_band(band: Table, plain: int, coded: int) -> None:
        code_rows(code, each, fractional, address_of(band), plain, coded)

    return routine(code_band, code, each, fractional)


@operation(constants=3)
def code_rows(
    emit: Emitter, code: int, each: int, fractional: int, band: Value, plain: Value, coded: Value
) -> None:
    rule, build, lanes = rule_of(code), emit.ir, Lanes(emit, STEP)
    encodes, size = rule.step is Step.QUANTIZE, rule.work.size
    element, stored = (rule.src, rule.dst) if encodes else (rule.dst, rule.src)
    count, first, run, a, b, ahead = (emit.entry(band, i) for i in (COUNT, FIRST, RUN, A, B, AHEAD))
    way = build.select(build.icmp_signed("==", run, word(1)), word(2), emit.entry(band, STREAM))

    def following(place: Value, left: Value) -> list[Value]:
        """The constants of the next vector."""
        offset, rest = build.load(place), build.sub(build.load(left), word(VECTOR))
        ends = build.icmp_signed("==", rest, word(0))
        build.store(build.select(ends, build.add(offset, word(size)), offset), place)
        build.store(build.select(ends, run, rest), left)
        return [
            Lanes(emit, VECTOR).repeated(emit.load(Lanes(emit, 1).floats(size), one, offset))
            for one in (a, b)
        ]

    for case in emit.switch(way, (0, 2) if encodes else (0, 1, 2)):
        with each_row(emit, band, plain, coded) as (elements, codes):
            place, left = emit.variable(word(0)), emit.variable(first)
            with emit.walk(word(0), count, STEP) as at:
                if case == 2:
                    pair = [emit.load(lanes.floats(size), one, build.mul(at, word(size))) for one in (a, b)]
                else:
                    pairs = [following(place, left) for _ in range(STEP // VECTOR)]
                    pair = [emit.join([one[side] for one in pairs]) for side in (0, 1)]
                here = build.add(elements, build.mul(at, word(element.size)))
                there = build.add(codes, build.udiv(build.mul(at, word(stored.size)), word(each)))
                if encodes:
                    bits = lanes.convert(
                        rule, fetch(emit, lanes.ints(element.size), here, ahead), *pair, bool(fractional)
                    )
                    emit.store(pack(emit, bits, each) if each > 1 else bits, there)
                else:
                    bits = emit.load(vector(STEP // each, stored.size), there)
                    put(
                        emit,
                        lanes.convert(rule, unpack(emit, bits, each) if each > 1 else bits, *pair),
                        here,
                        case == 1,
                    )


@cache
def caster(src: Scalar, dst: Scalar) -> int:
    """`cast(any table, from, step, to, step, count)`, for constants."""
    code = code_of(Rule(src, dst, Step.CAST))

    def cast_constants(table: Table, start: int, step: int, to: int, to_step: int, count: int) -> None:
        cast_row(code, start, step, to, to_step, count)

    return routine(cast_constants, code)


@operation(constants=1)
def cast_row(
    emit: Emitter, code: int, start: Value, step: Value, to: Value, to_step: Value, count: Value
) -> None:
    rule, build = rule_of(code), emit.ir
    dense = build.and_(
        build.icmp_signed("==", step, word(rule.src.size)),
        build.icmp_signed("==", to_step, word(rule.dst.size)),
    )
    body = build.select(dense, build.and_(count, word(-VECTOR)), word(0))
    for n, first, stop in ((VECTOR, word(0), body), (1, body, count)):
        with emit.walk(first, stop, n) as at:
            bits = emit.load(vector(n, rule.src.size), start, build.mul(at, step))
            emit.store(Lanes(emit, n).convert(rule, bits), to, build.mul(at, to_step))
