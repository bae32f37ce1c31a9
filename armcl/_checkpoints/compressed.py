"""compressed-tensors: packed integers, bytes of int8 or fp8, NVFP4 and MXFP4.

Its config has a scheme for each group of layers. Some are given by name, and others by the classes of a model
that is not here. So a layer takes the first scheme that its tensors fit, and those that name it
come first.
"""

import re
from typing import NamedTuple, cast

import numpy as np

from armcl._checkpoints.decoding import Part, codes_of, decode
from armcl._checkpoints.floats import E2M1, FP8, block_of, check_table, scales_of
from armcl._checkpoints.integers import BITS, grouped, unsigned
from armcl._checkpoints.layers import (
    BYTES,
    WORDS,
    Config,
    Layer,
    Method,
    group_size,
    section,
    sections,
    setting,
)
from armcl._plan.extents import Shape, ceil_div

_IN_BYTES = "float-quantized", "int-quantized", "naive-quantized"
_FP4 = "nvfp4-pack-quantized", "mxfp4-pack-quantized"
_FORMATS = "pack-quantized", *_IN_BYTES, *_FP4


class Scheme(NamedTuple):
    format: str
    bits: int
    is_symmetric: bool
    block: tuple[int | None, ...]  # None stands for a whole axis.
    targets: tuple[str, ...]

    def names(self, layer: str) -> bool:
        return any(
            re.match(one[3:], layer) if one.startswith("re:") else one == layer for one in self.targets
        )

    def block_in(self, shape: Shape) -> Shape:
        return tuple([own or extent for own, extent in zip(self.block, shape, strict=True)])


def compressed_tensors(config: Config) -> Method:
    setting(section(config.get("sparsity_config"), "sparsity_config"), "format", "dense", default="dense")
    if config.get("transform_config"):
        raise ValueError(
            "the config has a transform_config, whose rotations of the weights armcl does not undo"
        )
    groups = sections(config, "config_groups")
    schemes = [*dict.fromkeys([_scheme(config, group) for group in groups if group.get("weights")])]
    if not schemes:
        raise ValueError("the config's config_groups quantize no weights; load the checkpoint as it is")

    def read(layer: Layer) -> Part:
        refusals: list[Exception] = []
        for scheme in sorted(schemes, key=lambda scheme: not scheme.names(layer.stem)):
            try:
                return _read(layer, scheme)
            except (TypeError, ValueError) as error:
                refusals.append(error)
        raise refusals[0]

    takes = ".weight_shape", ".weight_zero_point", ".weight_g_idx", ".weight_global_scale"
    needs = [".weight_packed|.weight", ".weight_scale"]
    needs += [end for end in takes if all(end in _needs(scheme) for scheme in schemes)]
    return Method(
        "compressed-tensors",
        read,
        (".weight_packed", ".weight_scale"),
        tuple(needs),
        takes,
        codes=(*FP8, "int8"),
    )


def _scheme(config: Config, group: Config) -> Scheme:
    weights = section(group["weights"], "a group's weights")
    format = setting(group, "format", *_FORMATS, default=config.get("format"))
    bits = setting(weights, "num_bits", *((4,) if format in _FP4 else BITS))
    strategy = setting(
        weights, "strategy", "tensor", "channel", "group", "tensor_group", "block", default="group"
    )
    rows = (
        (None, None) if strategy == "tensor" else (1, None if strategy == "channel" else group_size(weights))
    )
    block = block_of(weights, "block_structure") if strategy == "block" else None
    targets = tuple(map(str, cast("list[str]", group.get("targets") or ())))
    return Scheme(format, bits, bool(weights.get("symmetric", True)), block or rows, targets)


def _needs(scheme: Scheme) -> list[str]:
    ends = {
        ".weight" if scheme.format in _IN_BYTES else ".weight_packed": True,
        ".weight_shape": scheme.format == "pack-quantized",
        ".weight_global_scale": scheme.format == "nvfp4-pack-quantized",
        ".weight_zero_point": not scheme.is_symmetric,
    }
    return [end for end, is_needed in ends.items() if is_needed]


def _read(layer: Layer, scheme: Scheme) -> Part:
    if missing := [layer.stem + end for end in _needs(scheme) if not layer.has(end)]:
        raise ValueError(f"the checkpoint lacks {' and '.join(missing)}, which {scheme.format} needs")
    if scheme.format in _FP4:
        return _read_fp4(layer, scheme)
    is_packed = scheme.format == "pack-quantized"
    codes = layer.matrix(".weight_packed", WORDS) if is_packed else layer.matrix(".weight", (*FP8, "int8"))
    shape = tuple(map(int, layer.values(".weight_shape", 2))) if is_packed else codes.shape
    if is_packed and codes.shape != (wanted := (shape[0], ceil_div(shape[1] * scheme.bits, 32))):
        layer.refuse(".weight_packed", codes.shape, str(wanted))
    block = scheme.block_in(shape)
    scales = scales_of(layer, ".weight_scale", shape, block)
    offsets = _zero_points(layer, scheme, scales)
    storage = unsigned(scheme.bits) if is_packed else codes_of(codes.dtype, packed=False)
    codes = codes.as_bytes().cut(storage.bytes_of(shape[1])) if is_packed else codes
    if not layer.has(".weight_g_idx") or block[0] != 1:
        return decode(codes, storage, layer.result(shape), scales, offsets, block)
    pairs = scales.scratch((*scales.shape, 2))
    scales.copy_to(pairs.at(2, 1))
    each = offsets if isinstance(offsets, Part) else layer.beside(np.full(scales.shape, offsets, np.float32))
    each.copy_to(pairs.at(2, 0))
    return grouped(layer, ".weight_g_idx", codes, storage, pairs, shape[1], block[1])


def _zero_points(layer: Layer, scheme: Scheme, scales: Part) -> Part | float:
    """Packed codes are raised by half their range. So are their zero points, if packed down the rows."""
    raised = 1 << scheme.bits - 1 if scheme.format == "pack-quantized" else 0
    if not layer.has(".weight_zero_point"):
        return raised
    (rows, groups), zeros = scales.shape, layer.part(".weight_zero_point", (*WORDS, "int8", *FP8))
    if zeros.operand.itemsize == 1:
        check_table(layer, ".weight_zero_point", zeros.shape, scales.shape)
        found = layer.values(".weight_zero_point", rows * groups).reshape(rows, groups)
        return layer.beside(found.astype(np.float32) + raised)
    if zeros.shape != (wanted := (ceil_div(rows * scheme.bits, 32), groups)):
        layer.refuse(".weight_zero_point", zeros.shape, str(wanted))
    storage, offsets = unsigned(scheme.bits), scales.scratch(scales.shape)
    decode(zeros.transposed().as_bytes().cut(storage.bytes_of(rows)), storage, offsets.transposed())
    return offsets


def _read_fp4(layer: Layer, scheme: Scheme) -> Part:
    """NVFP4's scales are divided by one for the whole matrix."""
    codes = layer.matrix(".weight_packed", BYTES)
    shape = codes.shape[0], 2 * codes.shape[1]
    block = scheme.block_in(shape)
    scales = scales_of(layer, ".weight_scale", shape, block)
    if scheme.format == "nvfp4-pack-quantized":
        divisor = layer.values(".weight_global_scale", 1).astype(np.float32)
        scales = layer.beside(
            layer.values(".weight_scale").reshape(scales.shape).astype(np.float32) / divisor
        )
    return decode(codes, E2M1, layer.result(shape), scales, block=block)
