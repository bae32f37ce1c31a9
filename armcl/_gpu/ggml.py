"""The files and the definitions of the kernel for one of GGUF's types."""

import struct

from armcl._gpu.ggml_search import search_defines
from armcl._gpu.sources import Defines, text_of
from armcl._lowbit.ggml import IQ4_LEVELS, GgmlType
from armcl._lowbit.grids import grid_of
from armcl._lowbit.packings import packing_of
from armcl._lowbit.plan import QuantPlan


def ggml_files(kind: GgmlType, plan: QuantPlan, device: str) -> tuple[str, ...]:
    if plan.packing:
        return ("ggml_search.cl",)
    files = ("ggml_write.cl",) if plan.quantizes else ("ggml_read.cl", *["ggml_grids.cl"] * bool(kind.grid))
    if f"defined(GGML_{kind.name})" not in text_of(files[-1]):
        kind.refuse(device, plan.quantizes)
    return files


def ggml_defines(kind: GgmlType, quantizes: bool, has_importance: bool) -> Defines:
    defines: Defines = {f"GGML_{kind.name}": 1, "BLOCK_VALUES": kind.values, "BLOCK_BYTES": kind.block.nbytes}
    defines |= {f"FIELD_{name}": field.offset for name, field in kind.block.fields.items()}
    if quantizes:
        packing = packing_of(kind, has_importance)
        return defines | (search_defines(kind, packing, has_importance) if packing else {})
    if kind.grid:
        defines["GRID_POINTS"], defines["GRID_VALUES"] = kind.grid
        defines["GRID"] = ", ".join([f"{word}u" for (word,) in struct.iter_unpack("<I", grid_of(kind))])
    halves = struct.unpack("<2Q", struct.pack("16b", *IQ4_LEVELS))
    return defines | {
        "IQ4_LEVELS": ", ".join([f"(u64){half >> 32}u << 32 | {half & 0xFFFFFFFF}u" for half in halves])
    }
