"""Rows of values to quants and back, under constants that lie in the thread's own tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from llvmlite import ir

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.codegen.memory import emit_prefetch
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, filled, vector, word
from armcl._cpu.machine import HOST, LANE, LINE
from armcl._cpu.runtime.jit import routine
from armcl._plan.op import Rule, Scalar, Step
from armcl._plan.records import Record

VECTOR = 16  # Values that share a constant.
# Values that are converted in step. The arithmetic is one long chain, and Zen 5 gets through four registers
# of it at once in little more time than through one.
STEP = HOST.vector

_BY_BLOCK, _BY_BLOCK_STREAMED, _BY_VALUE, _BY_GROUP = range(
    4
)  # How a row takes its constants, and is stored.


class Band(Record):
    """The rows of a tile that share their constants. A kernel is `kernel(band, values, quants)`."""

    rows: int
    count: int  # The values in each.
    value_pitch: int
    quant_pitch: int
    first_block: int  # How many values of a row the first constant serves.
    block: int  # And each other one. With 1, each value has its own.
    a: int  # The addresses of the constants. With groups, `a` has each value's offset in `b`, as an int32.
    b: int
    ahead: int  # From values that are read to those to prefetch.
    streams: bool  # Whether values are written past the caches.


@contextmanager
def each_row(emit: Emitter, band: Band, values: Value, quants: Value) -> Iterator[tuple[Value, Value]]:
    build, value_pitch, quant_pitch = emit.ir, band.value_pitch, band.quant_pitch
    with emit.walk(word(0), band.rows, 1) as row:
        yield build.add(values, build.mul(row, value_pitch)), build.add(quants, build.mul(row, quant_pitch))


def load_values(emit: Emitter, kind: ir.VectorType, address: Value, ahead: Value) -> Value:
    """And start to bring those that lie `ahead`."""
    for offset in range(0, kind.count * kind.element.width // 8, LINE):
        emit_prefetch(emit, emit.ir.add(address, emit.ir.add(ahead, word(offset))))
    return emit.load(kind, address)


def store_values(emit: Emitter, bits: Value, address: Value, streams: bool) -> None:
    """A stream goes past the caches, to a multiple of `LANE` bytes: large arrays seldom begin on a line."""
    if not streams:
        emit.store(bits, address)
        return
    wide = vector(bits.type.count * bits.type.element.width // 64, 8)
    store = emit.ir.store(emit.ir.bitcast(bits, wide), emit.pointer(address, wide), align=LANE)
    store.set_metadata("nontemporal", emit.ir.module.add_metadata([I32(1)]))


def pack(emit: Emitter, quants: Value, per_byte: int) -> Value:
    """From a byte for each quant to bytes of several, the first lowest."""
    if per_byte == 1:
        return quants
    lanes = Lanes(emit, STEP // per_byte)
    bits = emit.ir.bitcast(quants, lanes.ints(per_byte))
    for shift in (4,) if per_byte == 2 else (6, 12):
        bits = emit.ir.or_(bits, lanes.apply("lshr", bits, shift))
    return lanes.resize(bits, 1)


def unpack(emit: Emitter, packed: Value, per_byte: int) -> Value:
    """The reverse, with anything in the bits above each quant."""
    if per_byte == 1:
        return packed
    lanes = Lanes(emit, STEP // per_byte)
    bits = lanes.resize(packed, per_byte)
    if per_byte == 2:
        return emit.ir.bitcast(emit.ir.or_(bits, lanes.apply("shl", bits, 4)), vector(STEP))
    bits = lanes.apply("and_", emit.ir.or_(bits, lanes.apply("shl", bits, 12)), 0x000F000F)
    return emit.ir.bitcast(emit.ir.or_(bits, lanes.apply("shl", bits, 6)), vector(STEP))


@cache
def band_kernel(rule: Rule, per_byte: int, fractional: bool, swaps_nibbles: bool, has_groups: bool) -> int:
    """For quants of which so many share a byte."""
    code, with_fractions, swaps, with_groups = (
        code_of(rule),
        int(fractional),
        int(swaps_nibbles),
        int(has_groups),
    )

    def convert_band(band: Band, values: int, quants: int) -> None:
        convert_rows(code, per_byte, with_fractions, swaps, with_groups, band, values, quants)

    return routine(convert_band, code, per_byte, with_fractions, swaps, with_groups)


def _of_groups(emit: Emitter, offsets: Value, pairs: Value, size: int) -> list[Value]:
    """The `a` and `b` of `STEP` values. Plain loads serve every instruction set."""
    build, lanes, loaded = emit.ir, Lanes(emit, STEP), vector(STEP, 8)(None)
    for i in range(STEP):
        pair = emit.load(I64, pairs, build.zext(emit.load(I32, offsets, 4 * i), I64))
        loaded = build.insert_element(loaded, pair, I32(i))
    both = build.bitcast(loaded, Lanes(emit, 2 * STEP).floats(4))
    sides = [emit.shuffle(both, both, range(side, 2 * STEP, 2)) for side in (0, 1)]
    return [side if size == 4 else build.fpext(side, lanes.floats(size)) for side in sides]


@emitted(constants=5)
def convert_rows(
    emit: Emitter,
    code: int,
    per_byte: int,
    fractional: int,
    swaps_nibbles: int,
    has_groups: int,
    band: Band,
    values: Value,
    quants: Value,
) -> None:
    rule, build, lanes = rule_of(code), emit.ir, Lanes(emit, STEP)
    quantizes, size = rule.step is Step.QUANTIZE, rule.work.size
    value_type, quant_type = (rule.src, rule.dst) if quantizes else (rule.dst, rule.src)
    count, first_block, block, tables, ahead = (
        band.count,
        band.first_block,
        band.block,
        (band.a, band.b),
        band.ahead,
    )
    by_block = build.select(
        build.icmp_signed("!=", band.streams, word(0)), word(_BY_BLOCK_STREAMED), word(_BY_BLOCK)
    )
    way = build.select(build.icmp_signed("==", block, word(1)), word(_BY_VALUE), by_block)

    def next_vector(place: Value, left: Value) -> list[Value]:
        """Its `a` and `b`. The variables are their offset, and the values that they have yet to serve."""
        offset, rest = build.load(place), build.sub(build.load(left), word(VECTOR))
        block_ends = build.icmp_signed("==", rest, word(0))
        build.store(build.select(block_ends, build.add(offset, word(size)), offset), place)
        build.store(build.select(block_ends, block, rest), left)
        one = Lanes(emit, 1).floats(size)
        return [Lanes(emit, VECTOR).repeated(emit.load(one, table, offset)) for table in tables]

    ways = (_BY_BLOCK, _BY_VALUE) if quantizes else (_BY_BLOCK, _BY_BLOCK_STREAMED, _BY_VALUE)
    for case in (_BY_GROUP,) if has_groups else emit.switch(way, ways):
        with each_row(emit, band, values, quants) as (value_row, quant_row):
            place, left = emit.variable(word(0)), emit.variable(first_block)
            with emit.walk(word(0), count, STEP) as column:
                if case == _BY_GROUP:
                    a, b = _of_groups(emit, build.add(tables[0], build.mul(column, word(4))), tables[1], size)
                elif case == _BY_VALUE:
                    a, b = (
                        emit.load(lanes.floats(size), table, build.mul(column, word(size)))
                        for table in tables
                    )
                else:
                    vectors = [next_vector(place, left) for _ in range(STEP // VECTOR)]
                    a, b = (emit.join(list(parts)) for parts in zip(*vectors, strict=True))
                at_values = build.add(value_row, build.mul(column, word(value_type.size)))
                at_quants = build.add(
                    quant_row, build.udiv(build.mul(column, word(quant_type.size)), word(per_byte))
                )
                if quantizes:
                    bits = load_values(emit, lanes.ints(value_type.size), at_values, ahead)
                    emit.store(
                        pack(emit, lanes.convert(rule, bits, a, b, bool(fractional)), per_byte), at_quants
                    )
                else:
                    bits = emit.load(vector(STEP // per_byte, quant_type.size), at_quants)
                    if swaps_nibbles:
                        bits = build.or_(build.lshr(bits, filled(bits, 4)), build.shl(bits, filled(bits, 4)))
                    bits = unpack(emit, bits, per_byte)
                    store_values(emit, lanes.convert(rule, bits, a, b), at_values, case == _BY_BLOCK_STREAMED)


@cache
def caster(src: Scalar, dst: Scalar) -> int:
    """`cast(start, step, to, to_step, count)`, for constants."""
    code = code_of(Rule(src, dst, Step.CAST))

    def cast_constants(start: int, step: int, to: int, to_step: int, count: int) -> None:
        cast_row(code, start, step, to, to_step, count)

    return routine(cast_constants, code)


@emitted(constants=1)
def cast_row(
    emit: Emitter, code: int, start: Value, step: Value, to: Value, to_step: Value, count: Value
) -> None:
    rule, build = rule_of(code), emit.ir
    is_dense = build.and_(
        build.icmp_signed("==", step, word(rule.src.size)),
        build.icmp_signed("==", to_step, word(rule.dst.size)),
    )
    in_vectors = build.select(is_dense, build.and_(count, word(-VECTOR)), word(0))
    for at_once, first, stop in ((VECTOR, word(0), in_vectors), (1, in_vectors, count)):
        with emit.walk(first, stop, at_once) as i:
            bits = emit.load(vector(at_once, rule.src.size), start, build.mul(i, step))
            emit.store(Lanes(emit, at_once).convert(rule, bits), to, build.mul(i, to_step))
