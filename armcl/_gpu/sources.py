"""The text of a program: one for all copies, one for each rule of conversion, and those of other files."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from armcl._gpu.schedule import MOST_CONVERTED, TAG
from armcl._gpu.tables import CARRIED, CarriedConstants, CopyTable
from armcl._gpu.tiles import BATCH, MARGIN, NARROW, SPREAD
from armcl._plan import op
from armcl._plan.op import Rule, Scalar
from armcl._plan.records import Record, typedefs

_SIZES = (1, 2, 4, 8, 16)
_KINDS = {"bool": "BOOLEAN", "uint": "UNSIGNED", "int": "SIGNED", "float": "IEEE", "bfloat": "BFLOAT"}
SLOTS = {"cuda": 96, "opencl": 32}  # Its arrays. With these, OpenCL's arguments are within that 1 KB.
CUDA_TABLE_BYTES = 3072  # With its arrays and a record, these are within CUDA's 4 KB of arguments.


Defines = dict[str, object]


class KernelSource(NamedTuple):
    """Files of kernels that each take a `Call`. arithmetic.cl comes before them if there is a rule."""

    files: tuple[str, ...]
    kernels: tuple[str, ...]
    records: tuple[type[Record], ...]  # Those that they read. The first is their arguments.
    rule: Rule | None = None
    defines: tuple[tuple[str, object], ...] = ()


Key = KernelSource | Rule | None  # What names a program.


def kernels(rule: Key) -> dict[str, str]:
    """The name of each kernel, and the line that defines it."""
    if isinstance(rule, KernelSource):
        return dict.fromkeys(rule.kernels, "")
    units = [(rule.src.size, rule.dst.size)] if rule else zip(_SIZES, _SIZES, strict=True)
    tiles = {
        f"tile_{unit}_{width}": f"TILE({unit}, {width}, {width // stored})"
        for unit, stored in units
        for width in _SIZES
        if stored <= width and not (rule and width > MOST_CONVERTED * stored)
    }
    return tiles if rule else {"direct": "DIRECT", **tiles}


def defines_of(side: str, scalar: Scalar) -> Defines:
    """A type as arithmetic.cl knows it. `KEPT` is how many bits of a result may be set."""
    name, size, bits = scalar.name, scalar.size, scalar.bits
    if name in op.MINIFLOATS:
        kind = "MINIFLOAT"
    elif name == op.POWER:
        kind = "POWER"
    elif name in op.CODEBOOKS:
        kind = "CODEBOOK"
    else:
        kind = _KINDS[name.split()[0].rstrip("0123456789")]
    tables = (
        {"CODEBOOK_VALUES": op.CODEBOOKS[name], "CODEBOOK_BOUNDS": op.NF4_BOUNDS}
        if kind == "CODEBOOK"
        else {}
    )
    return {
        **{key: ", ".join(map(literal, table)) for key, table in tables.items()},
        f"{side}_KIND": kind,
        f"{side}_SIZE": size,
        f"{side}_BITS": bits,
        f"{side}_KEPT": op.NARROW.get(name, 8 * size),
        f"{side}_SWAPPED": int(scalar.swapped),
        f"{side}_TYPE": ", ".join(map(str, [kind, size, bits, *op.MINIFLOATS.get(name, (0, 0, 0, 0))])),
    }


def literal(number: float) -> str:
    """The nearest float32, exactly."""
    return f"({float(np.float32(number)).hex()}f)"


@cache
def text_of(file: str) -> str:
    return Path(__file__).with_name(file).read_text(encoding="utf-8")


def source(key: Key) -> str:
    defines: Defines
    if isinstance(key, KernelSource):
        rule, records, files = key.rule, key.records, ["calls.cl", *key.files]
        defines = {"CALL_ARGUMENTS": records[0].__name__, **dict(key.defines)}
        defines |= {f"{name.upper()}_SLOTS": count for name, count in SLOTS.items()}
    else:
        rule, records, files = key, (CopyTable, CarriedConstants), ["kernels.cl"]
        defines = {"BATCH": BATCH, "MARGIN": MARGIN, "NARROW": NARROW, "SPREAD": SPREAD}
        defines |= {"TAG": TAG if rule else 0, "CARRIED": CARRIED if rule and rule.pair_size else 0}
    if rule:
        files.insert(0, "arithmetic.cl")
        defines |= {"STEP": rule.step.name, "WORK_SIZE": rule.work.size}
        defines |= {"SAME_TYPE": int(rule.src.name == rule.dst.name)}
        defines |= defines_of("SRC", rule.src) | defines_of("DST", rule.dst)
    lines = [f"#define {name} {value}" for name, value in defines.items()]
    return "\n".join(
        [*lines, text_of("dialects.cl"), typedefs(*records), *map(text_of, files), *kernels(key).values()]
    )
