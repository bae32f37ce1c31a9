"""ggml's `quantize_row_*_ref`: one writer for each type, which takes a few blocks of 32 values in step.

The bits are those of the `gguf` package on x86, where a quant that is not finite is 0.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

from llvmlite import ir
from numba.core import cgutils

from armcl._cpu.codegen.arithmetic import INFINITY, Lanes, bits_of, code_of, rule_of
from armcl._cpu.emit import I32, I64, Emitter, Value, emitted, vector, word
from armcl._cpu.isa import ISA
from armcl._cpu.lowbit.rows import Band, each_row, load_values
from armcl._cpu.machine import HOST
from armcl._cpu.runtime.jit import routine
from armcl._lowbit.ggml import QK, GgmlType, type_numbered
from armcl._plan.op import Rule, Scalar

# Blocks that are written in step, and those whose scales are all found before any of their quants. One chain
# of steps from values to quants is too long for Zen 5 to overlap with the next.
IN_STEP, STRETCH = HOST.vector // 16, 32
_HALF = Scalar("float16")
_SIGN, _MAGNITUDE = 1 << 31, 0x7FFFFFFF


class Factors(NamedTuple):
    """What the quants of each block need of its header: float32, with a lane for each block."""

    inverse: Value  # What values are multiplied by: ggml's `id`.
    other: Value = None  # The least value, or MXFP4's greatest quant.


class Blocks(Lanes):
    """`n` blocks from `address` on. `self` has a lane for each value, and `each` one for each block."""

    def __init__(self, emit: Emitter, kind: GgmlType, address: Value, n: int) -> None:
        super().__init__(emit, n * QK)
        self.kind, self.address, self.n, self.each = kind, address, n, Lanes(emit, n)

    def reduced_by(self, how: Callable[[Lanes, Value, Value], Value], values: Value) -> Value:
        """One integer for each block."""
        while values.type.count > self.n:
            values = how(Lanes(self.emit, values.type.count // 2), *self._halves(values))
        return values

    def amax(self, bits: Value) -> Value:
        """The bits of each block's largest magnitude."""
        return self.reduced_by(Lanes.greatest, self.apply("and_", bits, _MAGNITUDE))

    def spread(self, of_each: Value) -> Value:
        """Each block's own, for all its values."""
        return self.emit.shuffle(of_each, of_each, [i // QK for i in range(self.count)])

    def store(self, field: str, values: Value) -> None:
        """Each block's share of `values`, which must fill that field."""
        block, share = self.kind.block, values.type.count // self.n
        if share * values.type.element.width != 8 * block.dtype[field].itemsize:
            raise IndexError(f"the writer of {self.kind.name} does not fill {field}")
        for i in range(self.n):
            own = self.emit.shuffle(values, values, range(i * share, (i + 1) * share))
            self.emit.store(own, self.address, i * block.nbytes + block.offset_of(field))

    def store_half(self, field: str, x: Value) -> None:
        self.store(field, self.each.pick(self.each.is_nan(x), 0x7E00, self.each.from_float(x, _HALF)))

    def store_scale(self, d: Value) -> Value:
        """It gives the inverse, of the scale before that was rounded."""
        self.store_half("d", d)
        return self.each.pick(self.each.compare("==", d, 0.0), 0.0, self.ir.fdiv(self.each.all(d, 1.0), d))

    def store_nibbles(self, quants: Value) -> None:
        """In `qs`, and their fifth bits in `qh` if the block has that."""
        if "qh" in self.kind.block.fields:
            self.store("qh", self.ir.bitcast(self.compare(">", quants, 15, signed=True), self.each.ints(4)))
            quants = self.apply("and_", quants, 15)
        (low, high), half = self._halves(quants), Lanes(self.emit, self.count // 2)
        self.store("qs", half.resize(self.ir.or_(low, half.apply("shl", high, 4)), 1))

    @property
    def qmax(self) -> int:
        """The greatest quant of a type of 4 or 5 bits."""
        return 31 if "qh" in self.kind.block.fields else 15

    def _halves(self, values: Value) -> list[Value]:
        """The first half of each block's lanes, and the second."""
        count, half = values.type.count, values.type.count // self.n // 2
        return [
            self.emit.shuffle(values, values, [i for i in range(count) if i // half % 2 == side])
            for side in (0, 1)
        ]


class Writer(NamedTuple):
    """Each step takes the bits of the values as float32."""

    header: Callable[[Blocks, Value], Factors]  # Stores all but the quants.
    quants: Callable[[Blocks, Value, Factors], None]


def _q8_0_header(blocks: Blocks, bits: Value) -> Factors:
    return Factors(
        blocks.store_scale(blocks.each.apply("fdiv", blocks.each.as_floats(blocks.amax(bits)), 127.0))
    )


def _q8_0_quants(blocks: Blocks, bits: Value, factors: Factors) -> None:
    """Ties go away from 0."""
    scaled = blocks.ir.fmul(blocks.as_floats(bits), blocks.spread(factors.inverse))
    nearly_half = blocks.apply("or_", blocks.apply("and_", bits, _SIGN), bits_of(0.5) - 1)
    quants = ISA.truncate_quants(blocks.emit, blocks.ir.fadd(scaled, blocks.as_floats(nearly_half)))
    blocks.store("qs", blocks.resize(quants, 1))


def _symmetric_header(blocks: Blocks, bits: Value) -> Factors:
    """Q4_0 and Q5_0: the value of largest magnitude, with its sign, gets quant 0."""
    build, each = blocks.ir, blocks.each
    high = blocks.reduced_by(Lanes.greatest, bits)
    low = blocks.reduced_by(Lanes.greatest, blocks.apply("xor", bits, _SIGN))
    peak = blocks.emit.variable(
        each.pick(each.compare(">", low, high, signed=True), each.apply("or_", low, _SIGN), high)
    )
    ties = build.bitcast(each.compare("==", low, high), ir.IntType(blocks.n))
    with build.if_then(build.icmp_unsigned("!=", ties, ties.type(0)), likely=False):  # The first one counts.
        amax = each.greatest(high, low)
        is_peak = blocks.compare("==", blocks.apply("and_", bits, _MAGNITUDE), blocks.spread(amax))
        peaks = build.bitcast(is_peak, each.ints(4))  # A bit for each value.
        negatives = build.bitcast(blocks.compare("<", bits, 0, signed=True), each.ints(4))
        first_peak = build.and_(peaks, build.sub(each.all(peaks, 0), peaks))
        is_negative = each.compare("!=", build.and_(first_peak, negatives), 0)
        build.store(each.pick(is_negative, each.apply("or_", amax, _SIGN), amax), peak)
    return Factors(
        blocks.store_scale(each.apply("fmul", each.as_floats(build.load(peak)), -2 / (blocks.qmax + 1)))
    )


def _symmetric_quants(blocks: Blocks, bits: Value, factors: Factors) -> None:
    scaled = blocks.ir.fmul(blocks.as_floats(bits), blocks.spread(factors.inverse))
    quants = ISA.truncate_quants(blocks.emit, blocks.apply("fadd", scaled, (blocks.qmax + 1) / 2 + 0.5))
    blocks.store_nibbles(blocks.least(quants, blocks.qmax))


def _ordered(lanes: Lanes, bits: Value) -> Value:
    """Between the bits of floats and integers in the same order, either way."""
    return lanes.ir.xor(bits, lanes.apply("lshr", lanes.apply("ashr", bits, 31), 1))


def _min_max_header(blocks: Blocks, bits: Value) -> Factors:
    """Q4_1 and Q5_1."""
    each, ordered = blocks.each, _ordered(blocks, bits)
    low = each.as_floats(_ordered(each, blocks.reduced_by(Lanes.least, ordered)))
    high = each.as_floats(_ordered(each, blocks.reduced_by(Lanes.greatest, ordered)))
    low = each.pick(each.is_nan(high), high, low)
    blocks.store_half("m", low)
    return Factors(blocks.store_scale(each.apply("fdiv", blocks.ir.fsub(high, low), float(blocks.qmax))), low)


def _min_max_quants(blocks: Blocks, bits: Value, factors: Factors) -> None:
    above_least = blocks.ir.fsub(blocks.as_floats(bits), blocks.spread(factors.other))
    scaled = blocks.ir.fmul(above_least, blocks.spread(factors.inverse))
    quants = ISA.truncate_quants(blocks.emit, blocks.apply("fadd", scaled, 0.5))
    blocks.store_nibbles(blocks.least(quants, blocks.qmax))


def _mxfp4_header(blocks: Blocks, bits: Value) -> Factors:
    """`e` is `floor(log2(amax)) + 125`, with the logarithm in float32.

    That rounds up to a whole number from a few steps below a power of two. They number ln 2, or 44 / 64,
    times the power of two within the logarithm.
    """
    build, each, amax = blocks.ir, blocks.each, blocks.amax(bits)
    log = each.apply("sub", each.apply("lshr", amax, 23), 127)
    log_size = each.as_bits(build.sitofp(build.xor(log, each.apply("ashr", log, 31)), each.floats(4)))
    power_within = each.as_floats(each.apply("and_", log_size, INFINITY))
    steps = build.fptosi(each.apply("fmul", power_within, 44 / 64), each.ints(4))
    is_finite = each.compare("<", amax, INFINITY)
    e = each.greatest(each.apply("sub", each.apply("lshr", build.add(amax, steps), 23), 2), 0)
    blocks.store("e", each.resize(each.pick(is_finite, e, 0), 1))
    inverse = each.pick(is_finite, each.apply("shl", build.sub(each.all(e, 254), e), 23), 0)
    greatest_finite_quant = each.pick(each.compare(">", e, 252), each.all(amax, 5), 7)
    return Factors(each.as_floats(inverse), each.as_floats(greatest_finite_quant))


def _mxfp4_quants(blocks: Blocks, bits: Value, factors: Factors) -> None:
    """Ties go towards zero, and there is no negative zero."""
    build = blocks.ir
    scaled = build.fmul(blocks.as_floats(bits), blocks.spread(factors.inverse))
    size = blocks.magnitude(scaled)
    normal = blocks.apply("lshr", blocks.apply("sub", blocks.as_bits(size), bits_of(0.5) - (1 << 21) + 1), 22)
    subnormal = build.zext(blocks.compare(">", size, 0.25), blocks.ints(4))
    quants = blocks.pick(blocks.compare(">", size, 0.75), blocks.greatest(normal, 2), subnormal)
    quants = blocks.least(quants, blocks.spread(blocks.each.as_bits(factors.other)))
    signed = build.or_(quants, blocks.apply("and_", blocks.apply("lshr", blocks.as_bits(scaled), 28), 8))
    blocks.store_nibbles(blocks.pick(blocks.compare("==", quants, 0), 0, signed))


WRITERS = {
    "Q8_0": Writer(_q8_0_header, _q8_0_quants),
    "Q4_0": Writer(_symmetric_header, _symmetric_quants),
    "Q5_0": Writer(_symmetric_header, _symmetric_quants),
    "Q4_1": Writer(_min_max_header, _min_max_quants),
    "Q5_1": Writer(_min_max_header, _min_max_quants),
    "MXFP4": Writer(_mxfp4_header, _mxfp4_quants),
}


@cache
def band_kernel(rule: Rule, kind: GgmlType) -> int:
    """A kernel like those of `rows`. `rule` casts the values to float32, or to the plain float type."""
    code, number = code_of(rule), kind.number

    def quantize_band(band: Band, values: int, quants: int) -> None:
        quantize_rows(code, number, band, values, quants)

    return routine(quantize_band, code, number)


def _write_floats(emit: Emitter, rule: Rule, band: Band, values: Value, quants: Value) -> None:
    build, lanes = emit.ir, Lanes(emit, QK)
    with (
        each_row(emit, band, values, quants) as (value_row, quant_row),
        emit.walk(word(0), band.count, QK) as i,
    ):
        bits = emit.load(lanes.ints(rule.src.size), value_row, build.mul(i, word(rule.src.size)))
        emit.store(lanes.convert(rule, bits), quant_row, build.mul(i, word(rule.dst.size)))


@emitted(constants=2)
def quantize_rows(emit: Emitter, code: int, number: int, band: Band, values: Value, quants: Value) -> None:
    rule, kind, build = rule_of(code), cast(GgmlType, type_numbered(number)), emit.ir
    if kind.dtype:
        _write_floats(emit, rule, band, values, quants)
        return
    writer, size, ahead = WRITERS[kind.name], rule.src.size, band.ahead
    count = build.udiv(band.count, word(QK))
    factor_bytes = 4 * len(Factors._fields)  # Of one block.
    waiting = build.ptrtoint(cgutils.alloca_once(build, I32, len(Factors._fields) * STRETCH), I64)

    def write(value_row: Value, quant_row: Value, n: int, first: Value, stop: Value) -> None:
        """Blocks `first` up to `stop`, `n` at a time: all their headers, and then all their quants."""

        def located(i: Value) -> tuple[Blocks, Value, Value]:
            blocks = Blocks(emit, kind, build.add(quant_row, build.mul(i, word(kind.block.nbytes))), n)
            own_values = build.add(value_row, build.mul(i, word(QK * size)))
            return blocks, own_values, build.add(waiting, build.mul(build.sub(i, first), word(factor_bytes)))

        with emit.walk(first, stop, n) as i:
            blocks, own_values, own_factors = located(i)
            bits = blocks.convert(rule, emit.load(vector(n * QK, size), own_values))
            for k, factor in enumerate(writer.header(blocks, bits)):
                if factor is not None:
                    emit.store(factor, own_factors, 4 * n * k)
        with emit.walk(first, stop, n) as i:
            blocks, own_values, own_factors = located(i)
            bits = blocks.convert(rule, load_values(emit, vector(n * QK, size), own_values, ahead))
            loaded = [
                emit.load(blocks.each.floats(4), own_factors, 4 * n * k) for k in range(len(Factors._fields))
            ]
            writer.quants(blocks, bits, Factors(*loaded))

    in_step = build.and_(count, word(-IN_STEP))
    with each_row(emit, band, values, quants) as (value_row, quant_row):
        with emit.walk(word(0), in_step, STRETCH) as first:
            write(value_row, quant_row, IN_STEP, first, emit.lesser(build.add(first, word(STRETCH)), in_step))
        if IN_STEP > 1:
            write(value_row, quant_row, 1, in_step, count)
