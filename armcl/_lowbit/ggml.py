"""GGUF's types as data: each is a record of its block, with the field names of ggml's `block_q4_0` and so on.

To read one more, declare it here and give each back end a reader: in `_cpu/lowbit/ggml_read.py` and in
`_gpu/ggml_read.cl`. A back end that lacks one raises. `packings.py` has the types that search.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, NoReturn

from armcl._plan.records import Half, Int8, Record, UInt8

QK, QK_K = 32, 256  # The values in a block, and in a super-block of the K types.
IQ4_LEVELS = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113


class BlockQ8_0(Record):
    """`d * qs[i]`."""

    d: Half
    qs: Annotated[Sequence[Int8], QK]


class BlockQ4_0(Record):
    """`d * (q - 8)`. `qs[j]` holds quant `j` in its low half, and quant `j + 16` in its high half."""

    d: Half
    qs: Annotated[Sequence[UInt8], QK // 2]


class BlockQ4_1(Record):
    """`d * q + m`."""

    d: Half
    m: Half
    qs: Annotated[Sequence[UInt8], QK // 2]


class BlockQ5_0(Record):
    """`d * (q - 16)`. Bit `j` of `qh` is the fifth bit of quant `j`."""

    d: Half
    qh: Annotated[Sequence[UInt8], QK // 8]
    qs: Annotated[Sequence[UInt8], QK // 2]


class BlockQ5_1(Record):
    """`d * q + m`."""

    d: Half
    m: Half
    qh: Annotated[Sequence[UInt8], QK // 8]
    qs: Annotated[Sequence[UInt8], QK // 2]


class BlockMXFP4(Record):
    """`2 ** (e - 127)` times an E2M1 float."""

    e: UInt8
    qs: Annotated[Sequence[UInt8], QK // 2]


class BlockQ4_K(Record):
    """`d * scale * q - dmin * min`. `scales` packs a 6-bit scale and min for each of eight sub-blocks."""

    d: Half
    dmin: Half
    scales: Annotated[Sequence[UInt8], 12]
    qs: Annotated[Sequence[UInt8], QK_K // 2]


class BlockQ5_K(Record):
    """As Q4_K. Bit `j` of `qh[l]` is the fifth bit of quant `l` in sub-block `j`."""

    d: Half
    dmin: Half
    scales: Annotated[Sequence[UInt8], 12]
    qh: Annotated[Sequence[UInt8], QK_K // 8]
    qs: Annotated[Sequence[UInt8], QK_K // 2]


class BlockQ6_K(Record):
    """`d * scales[i // 16] * (q - 32)`. `ql` has the low four bits of each quant, and `qh` the high two."""

    ql: Annotated[Sequence[UInt8], QK_K // 2]
    qh: Annotated[Sequence[UInt8], QK_K // 4]
    scales: Annotated[Sequence[Int8], QK_K // 16]
    d: Half


class BlockQ2_K(Record):
    """`d * scale * q - dmin * min`. A byte of `scales` has the scale of 16 quants, under their min."""

    scales: Annotated[Sequence[UInt8], QK_K // 16]
    qs: Annotated[Sequence[UInt8], QK_K // 4]
    d: Half
    dmin: Half


class BlockQ3_K(Record):
    """`d * (scale - 32) * (q - 4)`. `hmask` has each quant's third bit, and `scales` 16 of six bits."""

    hmask: Annotated[Sequence[UInt8], QK_K // 8]
    qs: Annotated[Sequence[UInt8], QK_K // 4]
    scales: Annotated[Sequence[UInt8], 12]
    d: Half


class BlockTQ1_0(Record):
    """`d * (digit - 1)`. A byte over 256 is a fraction, of five digits in base 3, or in `qh` of four."""

    qs: Annotated[Sequence[UInt8], 48]
    qh: Annotated[Sequence[UInt8], 4]
    d: Half


class BlockTQ2_0(Record):
    """`d * (q - 1)`."""

    qs: Annotated[Sequence[UInt8], QK_K // 4]
    d: Half


class BlockNVFP4(Record):
    """Each 16 E2M1 floats have an E4M3 scale with no sign."""

    d: Annotated[Sequence[UInt8], 4]
    qs: Annotated[Sequence[UInt8], 32]


class BlockIQ4_XS(Record):
    """`d * (scale - 32) * IQ4_LEVELS[q]`, with a scale of six bits for each 32. IQ4_NL's block is Q4_0's."""

    d: Half
    scales_h: Annotated[Sequence[UInt8], 2]
    scales_l: Annotated[Sequence[UInt8], QK_K // 64]
    qs: Annotated[Sequence[UInt8], QK_K // 2]


# In the other IQ types, an index names a point of a grid, which is four or eight values. Where eight values
# have seven bits of signs, the last sign makes the count of minuses even.


class BlockIQ2_XXS(Record):
    """For each 32 values, four indices, and then a word of four times seven signs under a scale."""

    d: Half
    qs: Annotated[Sequence[UInt8], QK_K // 4]


class BlockIQ2_XS(Record):
    """For each eight values, `qs` has an index of nine bits under seven signs."""

    d: Half
    qs: Annotated[Sequence[UInt8], QK_K // 4]
    scales: Annotated[Sequence[UInt8], QK_K // 32]


class BlockIQ2_S(Record):
    """`qh` has two more bits of each index."""

    d: Half
    qs: Annotated[Sequence[UInt8], QK_K // 8]
    signs: Annotated[Sequence[UInt8], QK_K // 8]
    qh: Annotated[Sequence[UInt8], QK_K // 32]
    scales: Annotated[Sequence[UInt8], QK_K // 32]


class BlockIQ3_XXS(Record):
    """`scales` has IQ2_XXS's words of signs."""

    d: Half
    qs: Annotated[Sequence[UInt8], QK_K // 4]
    scales: Annotated[Sequence[UInt8], QK_K // 8]


class BlockIQ3_S(Record):
    """`qh` has one more bit of each index."""

    d: Half
    qs: Annotated[Sequence[UInt8], QK_K // 4]
    qh: Annotated[Sequence[UInt8], QK_K // 32]
    signs: Annotated[Sequence[UInt8], QK_K // 8]
    scales: Annotated[Sequence[UInt8], QK_K // 64]


class BlockIQ1_S(Record):
    """For each 32 values, `qh` has three more bits of each index, a scale, and the sign of an eighth."""

    d: Half
    qs: Annotated[Sequence[UInt8], QK_K // 8]
    qh: Annotated[Sequence[UInt8], QK_K // 16]


class BlockIQ1_M(Record):
    """Half a byte of `qh` has three more bits of an index, and the sign of an eighth.

    Each 16 bits of `scales` have four scales of three bits, under four bits of `d`.
    """

    qs: Annotated[Sequence[UInt8], QK_K // 8]
    qh: Annotated[Sequence[UInt8], QK_K // 16]
    scales: Annotated[Sequence[UInt8], QK_K // 32]


class Float32(Record):
    bits: Annotated[Sequence[UInt8], 4]


class Float16(Record):
    bits: Annotated[Sequence[UInt8], 2]


class GgmlType(NamedTuple):
    name: str
    number: int  # In a file.
    block: type[Record]
    values: int  # In a block.
    is_written: bool = False
    dtype: str | None = None  # If it is one of the plain floats.
    grid: tuple[int, int] | None = None  # The points of its grid, and the values of each.

    def refuse(self, device: str, quantizes: bool) -> NoReturn:
        raise NotImplementedError(
            f"GGUF's {self.name} is declared, but {device} has no {'writer' if quantizes else 'reader'}"
        )


TYPES = {
    one.name: one
    for one in (
        GgmlType("Q8_0", 8, BlockQ8_0, QK, is_written=True),
        GgmlType("Q4_0", 2, BlockQ4_0, QK, is_written=True),
        GgmlType("Q4_1", 3, BlockQ4_1, QK, is_written=True),
        GgmlType("Q5_0", 6, BlockQ5_0, QK, is_written=True),
        GgmlType("Q5_1", 7, BlockQ5_1, QK, is_written=True),
        GgmlType("MXFP4", 39, BlockMXFP4, QK, is_written=True),
        GgmlType("Q2_K", 10, BlockQ2_K, QK_K, is_written=True),
        GgmlType("Q3_K", 11, BlockQ3_K, QK_K, is_written=True),
        GgmlType("Q4_K", 12, BlockQ4_K, QK_K, is_written=True),
        GgmlType("Q5_K", 13, BlockQ5_K, QK_K, is_written=True),
        GgmlType("Q6_K", 14, BlockQ6_K, QK_K, is_written=True),
        GgmlType("IQ4_NL", 20, BlockQ4_0, QK, is_written=True),
        GgmlType("IQ4_XS", 23, BlockIQ4_XS, QK_K, is_written=True),
        GgmlType("F32", 0, Float32, 1, is_written=True, dtype="float32"),
        GgmlType("F16", 1, Float16, 1, is_written=True, dtype="float16"),
        GgmlType("BF16", 30, Float16, 1, is_written=True, dtype="bfloat16"),
        GgmlType("TQ1_0", 34, BlockTQ1_0, QK_K),
        GgmlType("TQ2_0", 35, BlockTQ2_0, QK_K),
        GgmlType("NVFP4", 40, BlockNVFP4, 2 * QK),
        GgmlType("IQ1_S", 19, BlockIQ1_S, QK_K, grid=(2048, 8)),
        GgmlType("IQ1_M", 29, BlockIQ1_M, QK_K, grid=(2048, 8)),
        GgmlType("IQ2_XXS", 16, BlockIQ2_XXS, QK_K, grid=(256, 8)),
        GgmlType("IQ2_XS", 17, BlockIQ2_XS, QK_K, grid=(512, 8)),
        GgmlType("IQ2_S", 22, BlockIQ2_S, QK_K, grid=(1024, 8)),
        GgmlType("IQ3_XXS", 18, BlockIQ3_XXS, QK_K, grid=(256, 4)),
        GgmlType("IQ3_S", 21, BlockIQ3_S, QK_K, grid=(512, 4)),
    )
}


def type_numbered(number: int) -> GgmlType | None:
    return next((one for one in TYPES.values() if one.number == number), None)
