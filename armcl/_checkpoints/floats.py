"""bitsandbytes' 4 bits, block fp8 and gpt-oss's MXFP4: codes that stand for floats, under a scale alone."""

import json
from math import prod
from typing import cast

import numpy as np

from armcl._checkpoints.decoding import Part, codes_of, decode
from armcl._checkpoints.layers import BYTES, FLOATS, Config, Layer, Method, setting
from armcl._plan.extents import Shape, ceil_div
from armcl._plan.op import BITSANDBYTES_FP4, CODEBOOKS, MINIFLOATS, NF4, POWER, SIZES

FP8 = tuple([name for name in MINIFLOATS if name.startswith("float8")])
E2M1 = codes_of("float4_e2m1fn")
_STATES = {".quant_state.bitsandbytes__nf4": NF4, ".quant_state.bitsandbytes__fp4": BITSANDBYTES_FP4}
_NESTED = ".nested_absmax", ".nested_quant_map"


def bitsandbytes(config: Config) -> Method:
    setting(config, "load_in_8bit", False, default=config.get("_load_in_8bit", False))
    setting(config, "bnb_4bit_quant_type", "nf4", "fp4", default="fp4")
    needs = "", ".absmax", ".quant_map", "|".join(_STATES)
    return Method("bitsandbytes", _read_bitsandbytes, (".absmax", *_STATES), needs, _NESTED, result="")


def _read_bitsandbytes(layer: Layer) -> Part:
    """All rows are one, whose first code is the highest. Its bytes may be stored as any type."""
    codes, end = layer.part("", SIZES), next(filter(layer.has, _STATES))
    try:
        state = json.loads(layer.values(end).astype(np.uint8).tobytes())
        shape, block = tuple(map(int, state["shape"])), int(state["blocksize"])
        nested = (
            (int(state["nested_blocksize"]), state["nested_offset"]) if "nested_offset" in state else None
        )
        if min(*shape, block, nested[0] if nested else 1) < 1:
            raise ValueError(state)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{layer.stem}{end} is no JSON with a shape and a blocksize: {error!r}") from None
    count, nbytes = prod(shape), prod(codes.shape) * codes.operand.itemsize
    if nbytes != ceil_div(count, 2):
        layer.refuse("", codes.shape, f"{ceil_div(count, 2)} bytes, for the shape {shape}")
    if not np.allclose(table := layer.values(".quant_map", 16), CODEBOOKS[_STATES[end]], 0, 1e-4):
        raise ValueError(
            f"{layer.stem}.quant_map is {table.tolist()}, which is not the table of {_STATES[end]}"
        )
    blocks = ceil_div(count, block)
    scales = _nested_scales(layer, blocks, *nested) if nested else layer.part(".absmax", FLOATS, (blocks,))
    out, storage = layer.result(shape), codes_of(_STATES[end], swaps_nibbles=True)
    decode(codes.reshaped(nbytes, dtype="uint8"), storage, out.reshaped(count), scales, block=(block,))
    return out


def _nested_scales(layer: Layer, count: int, block: int, offset: float) -> Part:
    """The scales are themselves bytes that pick from a table."""
    if missing := [layer.stem + end for end in _NESTED if not layer.has(end)]:
        raise ValueError(f"the checkpoint lacks {' and '.join(missing)}, which nested scales need")
    layer.part(".absmax", ["uint8"], (count,))
    scales = (
        layer.values(".nested_quant_map", 256)
        .astype(np.float32)
        .take(layer.values(".absmax").astype(np.intp))
    )
    scales *= (
        layer.values(".nested_absmax", ceil_div(count, block))
        .astype(np.float32)
        .repeat(min(block, count))[:count]
    )
    return layer.beside(scales + np.float32(offset))


def block_fp8(config: Config) -> Method:
    """Despite its name, `weight_scale_inv` multiplies. With no size of block, each matrix has one."""
    block = block_of(config, "weight_block_size")

    def read(layer: Layer) -> Part:
        codes = layer.part("", FP8, rank=2)
        own = (*[1] * (len(codes.shape) - 2), *(block or codes.shape[-2:]))
        scales = scales_of(layer, "_scale_inv", codes.shape, own)
        return decode(
            codes, codes_of(codes.dtype, packed=False), layer.result(codes.shape), scales, block=own
        )

    return Method("fp8", read, ("_scale_inv",), ("", "_scale_inv"), result="", codes=FP8)


def block_of(config: Config, key: str) -> Shape | None:
    block = config.get(key)
    if block is None:
        return None
    if not (
        isinstance(block, (list, tuple)) and len(block) == 2 and all(type(n) is int and n > 0 for n in block)
    ):
        raise ValueError(f"the config's {key} is {block!r}, but must be two whole numbers above 0")
    return cast(Shape, tuple(block))


def scales_of(layer: Layer, end: str, shape: Shape, block: Shape) -> Part:
    """One for each block. Bytes are exponents."""
    counts = tuple(map(ceil_div, shape, block))
    scales = layer.part(end, (*FLOATS, "uint8"))
    check_table(layer, end, scales.shape, counts)
    return scales.reshaped(*counts, dtype=POWER if scales.dtype == "uint8" else None)


def check_table(layer: Layer, end: str, shape: Shape, counts: Shape) -> None:
    """Axes of 1 may be left out."""
    is_squeezed = len(shape) < len(counts) and [n for n in shape if n > 1] == [n for n in counts if n > 1]
    if shape != counts and not is_squeezed:
        layer.refuse(end, shape, str(counts))


def gpt_oss(config: Config) -> Method:
    """The experts' weights are a parameter that is named for their layer, with its last two axes swapped."""

    def read(layer: Layer) -> Part:
        codes = layer.part("_blocks", BYTES, rank=3)
        *outer, rows, blocks, nbytes = codes.shape
        if nbytes != 16:
            layer.refuse("_blocks", codes.shape, "16 bytes along its last axis")
        shape, block, last = (*outer, rows, 32 * blocks), (*[1] * (len(outer) + 1), 32), len(outer) + 1
        scales, out = scales_of(layer, "_scales", shape, block), layer.result((*outer, 32 * blocks, rows))
        swapped = out.transposed((*range(last - 1), last, last - 1))
        decode(codes.reshaped(*outer, rows, 16 * blocks), E2M1, swapped, scales, block=block)
        return out

    return Method("MXFP4", read, ("_blocks", "_scales"), ("_blocks", "_scales"), result="")
