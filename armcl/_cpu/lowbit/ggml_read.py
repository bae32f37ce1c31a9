"""ggml's `dequantize_row_*`: one reader for each type, which yields a block's values 32 at a time.

The bits are those of the `gguf` package.
"""

from collections.abc import Iterator
from functools import cache
from typing import cast
from zlib import crc32

from armcl._cpu.codegen.arithmetic import Lanes, code_of, rule_of
from armcl._cpu.emit import Emitter, Value, emitted, word
from armcl._cpu.lowbit import ggml_grids  # noqa: F401  # It has more readers.
from armcl._cpu.lowbit.ggml_block import READERS, Block, reads
from armcl._cpu.lowbit.rows import Band, each_row, store_values
from armcl._cpu.runtime.jit import routine
from armcl._lowbit.formats import Storage
from armcl._lowbit.ggml import IQ4_LEVELS, QK, QK_K, GgmlType, type_numbered
from armcl._lowbit.grids import grid_of
from armcl._plan.op import Rule, Scalar

_E2M1 = Scalar("float4_e2m1fn")
_DOUBLED_E2M1 = 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12


@reads("F32", "F16", "BF16")
def _floats(block: Block) -> Iterator[Value]:
    """A block is one value, so this takes 32 of them."""
    kind = Scalar(str(block.kind.dtype))
    yield block.to_float(block.emit.load(block.ints(kind.size), block.address), kind, 4)


@reads("Q8_0")
def _q8_0(block: Block) -> Iterator[Value]:
    yield block.ir.fmul(block.real(block.bytes("qs", signed=True)), block.half("d"))


@reads("Q4_0")
def _q4_0(block: Block) -> Iterator[Value]:
    yield block.ir.fmul(block.real(block.apply("sub", block.nibbles(), 8)), block.half("d"))


@reads("Q5_0")
def _q5_0(block: Block) -> Iterator[Value]:
    yield block.ir.fmul(block.real(block.apply("sub", block.five_bits(), 16)), block.half("d"))


@reads("Q4_1")
def _q4_1(block: Block) -> Iterator[Value]:
    yield block.ir.fadd(block.ir.fmul(block.real(block.nibbles()), block.half("d")), block.half("m"))


@reads("Q5_1")
def _q5_1(block: Block) -> Iterator[Value]:
    yield block.ir.fadd(block.ir.fmul(block.real(block.five_bits()), block.half("d")), block.half("m"))


@reads("MXFP4")
def _mxfp4(block: Block) -> Iterator[Value]:
    """ggml doubles each quant and halves the scale. So 255 is a power like any other, and -0 reads as 0."""
    build, one, e = block.ir, Lanes(block.emit, 1), block.bytes("e", 0, 1)
    subnormal = build.shl(one.all(e, 1 << 21), one.apply("and_", e, 1))
    half_scale = one.pick(one.compare("<", e, 2), subnormal, one.apply("shl", one.apply("sub", e, 1), 23))
    quants = block.to_float(block.resize(block.nibbles(), 1), _E2M1, 4)
    doubled = block.apply("fadd", build.fadd(quants, quants), 0.0)
    yield build.fmul(doubled, block.repeated(one.as_floats(half_scale)))


def _scales_and_mins(block: Block) -> tuple[Value, Value]:
    """ggml's `get_scale_min_k4` for all eight sub-blocks, times `d` and times `dmin`."""
    build, four, found = block.ir, Lanes(block.emit, 4), []
    low_bits_of_last_four = block.bytes("scales", 8, 4)
    for start, shift, factor in ((0, 0, "d"), (4, 4, "dmin")):
        own = block.bytes("scales", start, 4)
        low = four.apply("and_", four.apply("lshr", low_bits_of_last_four, shift), 15)
        last_four = build.or_(low, four.apply("shl", four.apply("lshr", own, 6), 4))
        all_eight = block.emit.join([four.apply("and_", own, 63), last_four])
        found.append(build.fmul(block.real(all_eight), block.half(factor, 8)))
    scales, mins = found
    return scales, mins


@reads("Q4_K", "Q5_K")
def _q4_k_and_q5_k(block: Block) -> Iterator[Value]:
    build, (scales, mins) = block.ir, _scales_and_mins(block)
    for j in range(QK_K // QK):
        quants = block.bits("qs", QK * (j // 2), 4 * (j % 2), 4)
        if "qh" in block.kind.block.fields:
            quants = build.or_(quants, block.apply("shl", block.bits("qh", 0, j, 1), 4))
        yield build.fsub(build.fmul(block.real(quants), block.repeated(scales, j)), block.repeated(mins, j))


@reads("Q6_K")
def _q6_k(block: Block) -> Iterator[Value]:
    build = block.ir
    scales = build.fmul(block.real(block.bytes("scales", 0, 16, signed=True)), block.half("d", 16))
    for j in range(QK_K // QK):
        half, quarter = divmod(j, 4)
        low = block.bits("ql", 2 * QK * half + QK * (quarter % 2), 4 * (quarter // 2), 4)
        high = block.bits("qh", QK * half, 2 * quarter, 2)
        quants = block.apply("sub", build.or_(low, block.apply("shl", high, 4)), 32)
        yield build.fmul(block.real(quants), block.spread(scales, j))


def _two_bits(block: Block, j: int) -> Value:
    return block.bits("qs", QK * (j // 4), 2 * (j % 4), 2)


@reads("Q2_K")
def _q2_k(block: Block) -> Iterator[Value]:
    build, sixteen, both = block.ir, Lanes(block.emit, 16), block.bytes("scales", 0, 16)
    scales = build.fmul(block.real(sixteen.apply("and_", both, 15)), block.half("d", 16))
    mins = build.fmul(block.real(sixteen.apply("lshr", both, 4)), block.half("dmin", 16))
    for j in range(QK_K // QK):
        yield build.fsub(
            build.fmul(block.real(_two_bits(block, j)), block.spread(scales, j)), block.spread(mins, j)
        )


@reads("Q3_K")
def _q3_k(block: Block) -> Iterator[Value]:
    build, sixteen, eight = block.ir, Lanes(block.emit, 16), Lanes(block.emit, 8)
    low, high = block.bytes("scales", 0, 8), block.emit.join([block.bytes("scales", 8, 4)] * 4)
    low = block.emit.join([eight.apply("and_", low, 15), eight.apply("lshr", low, 4)])
    high = sixteen.apply("and_", build.shl(high, high.type([6 - i // 4 * 2 for i in range(16)])), 0xC0)
    whole = sixteen.apply("sub", build.or_(low, sixteen.apply("lshr", high, 2)), 32)
    scales = build.fmul(block.real(whole), block.half("d", 16))
    for j in range(QK_K // QK):
        quants = build.or_(_two_bits(block, j), block.apply("shl", block.bits("hmask", 0, j, 1), 2))
        yield build.fmul(block.real(block.apply("sub", quants, 4)), block.spread(scales, j))


@reads("TQ2_0")
def _tq2_0(block: Block) -> Iterator[Value]:
    for j in range(QK_K // QK):
        yield block.ir.fmul(block.real(block.apply("sub", _two_bits(block, j), 1)), block.half("d"))


@reads("TQ1_0")
def _tq1_0(block: Block) -> Iterator[Value]:
    """Times a power of 3, a byte loses that many digits. Each run of bytes gives one digit at a time."""
    build, rest = block.ir, block.bytes("qs", QK, 16)
    runs = [(block.bytes("qs"), [3**j] * QK) for j in range(5)]
    runs += [(block.emit.join([rest, rest]), [3 ** (j + i // 16) for i in range(QK)]) for j in (0, 2)]
    last = block.emit.join([rest, block.emit.join([block.bytes("qh", 0, 4)] * 4)])
    for packed, powers in [*runs, (last, [81] * 16 + [3 ** (i // 4) for i in range(16)])]:
        fraction = block.apply("and_", build.mul(packed, packed.type(powers)), 255)
        digits = block.apply("lshr", block.apply("mul", fraction, 3), 8)
        yield build.fmul(block.real(block.apply("sub", digits, 1)), block.half("d"))


@reads("NVFP4")
def _nvfp4(block: Block) -> Iterator[Value]:
    """As for MXFP4, quants are doubled. A scale's top bit counts only in that 127 is 0, and 255 is not."""
    build, four, codes = block.ir, Lanes(block.emit, 4), block.bytes("d", 0, 4)
    size = four.apply("and_", codes, 127)
    normal = four.as_floats(four.apply("add", four.apply("shl", size, 20), 119 << 23))
    halved = four.pick(four.compare("<", size, 8), four.apply("fmul", block.real(size), 2.0**-10), normal)
    scales = four.pick(four.compare("==", codes, 127), 0.0, halved)
    for j in range(2):
        yield build.fmul(block.looked_up(_DOUBLED_E2M1, 16 * j, run=8), block.spread(scales, j))


@reads("IQ4_NL")
def _iq4_nl(block: Block) -> Iterator[Value]:
    yield block.ir.fmul(block.looked_up(IQ4_LEVELS, 0), block.half("d"))


@reads("IQ4_XS")
def _iq4_xs(block: Block) -> Iterator[Value]:
    build, eight = block.ir, Lanes(block.emit, 8)
    whole = build.or_(
        block.fields("scales_l", 0, 4, 4, 8), eight.apply("shl", block.fields("scales_h", 0, 2, 2, 8), 4)
    )
    scales = build.fmul(block.real(eight.apply("sub", whole, 32)), block.half("d", 8))
    for j in range(QK_K // QK):
        yield build.fmul(block.looked_up(IQ4_LEVELS, 16 * j), block.spread(scales, j))


@cache
def band_kernel(rule: Rule, kind: GgmlType) -> int:
    """A kernel like those of `rows`. `rule` casts from float32 to the values' type."""
    code, number, grid = code_of(rule), kind.number, crc32(grid_of(kind))

    def dequantize_band(band: Band, values: int, quants: int) -> None:
        dequantize_rows(code, number, band, values, quants)

    return routine(dequantize_band, code, number, grid)


@emitted(constants=2)
def dequantize_rows(emit: Emitter, code: int, number: int, band: Band, values: Value, quants: Value) -> None:
    rule, kind, build = rule_of(code), cast(GgmlType, type_numbered(number)), emit.ir
    step, size, lanes = max(QK, kind.values), rule.dst.size, Lanes(emit, QK)
    count = build.udiv(band.count, word(step))
    for streams in emit.switch(band.streams, (0, 1)):
        with (
            each_row(emit, band, values, quants) as (value_row, quant_row),
            emit.walk(word(0), count, 1) as i,
        ):
            block = Block(
                emit, kind, build.add(quant_row, build.mul(i, word(Storage.of_ggml(kind).bytes_of(step))))
            )
            start = build.add(value_row, build.mul(i, word(step * size)))
            for j, floats in zip(range(step // QK), READERS[kind.name](block), strict=True):
                bits = lanes.convert(rule, lanes.as_bits(floats))
                store_values(emit, bits, build.add(start, word(j * QK * size)), bool(streams))
