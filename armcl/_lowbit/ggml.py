"""GGUF's types as data: each is a record of its block, with the field names of ggml's `block_q4_0` and so on.

To read one more, declare it here and give each back end a reader: in `_cpu/lowbit/ggml_read.py` and in
`_gpu/ggml_read.cl`. A back end that lacks one raises.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, NoReturn

from armcl._plan.records import Half, Int8, Record, UInt8

QK, QK_K = 32, 256  # The values in a block, and in a super-block of the K types.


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
        GgmlType("Q4_K", 12, BlockQ4_K, QK_K),
        GgmlType("Q5_K", 13, BlockQ5_K, QK_K),
        GgmlType("Q6_K", 14, BlockQ6_K, QK_K),
        GgmlType("F32", 0, Float32, 1, dtype="float32"),
        GgmlType("F16", 1, Float16, 1, dtype="float16"),
        GgmlType("BF16", 30, Float16, 1, dtype="bfloat16"),
    )
}


def type_numbered(number: int) -> GgmlType | None:
    return next((one for one in TYPES.values() if one.number == number), None)
