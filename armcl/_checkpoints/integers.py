"""AWQ, GPTQ and MLX: unsigned codes in words, with a scale and an offset for each group of a row."""

from collections.abc import Mapping

import numpy as np

from armcl._checkpoints.decoding import Part, codes_of, decode, decode_by_group
from armcl._checkpoints.layers import FLOATS, WORDS, Config, Layer, Method, group_size, sections, setting
from armcl._lowbit.formats import Storage
from armcl._plan.extents import ceil_div
from armcl._plan.op import Step

BITS = 2, 4, 8
_TRIO = ".qweight", ".qzeros", ".scales"


def unsigned(bits: int) -> Storage:
    return codes_of(f"uint{bits}")


def awq(config: Config) -> Method:
    setting(config, "bits", 4, default=config.get("w_bit", 4))
    setting(config, "version", "gemm", default=config.get("format", "gemm"))
    setting(config, "zero_point", True, default=True)
    size = group_size({"group_size": config.get("q_group_size", 128), **config})

    def read(layer: Layer) -> Part:
        codes = layer.matrix(".qweight", WORDS)
        (inputs, words), group = codes.shape, size or codes.shape[0]
        groups = ceil_div(inputs, group)
        zeros, scales = (
            layer.part(".qzeros", WORDS, (groups, words)),
            layer.part(".scales", FLOATS, (groups, 8 * words)),
        )
        offsets, factors = codes.scratch((8 * words, groups)), codes.scratch((8 * words, groups))
        _decode_awq(zeros, offsets)
        scales.transposed().copy_to(factors)
        return _decode_awq(codes, layer.result((8 * words, inputs)), (factors, offsets), group)

    return Method("AWQ", read, _TRIO[:2], _TRIO)


def _decode_awq(words: Part, out: Part, tables: tuple[Part, ...] = (), group: int = 0) -> Part:
    """To the transpose. Half `h` of byte `2a + c` of a word has its column `4c + 2h + a`.

    Once the bytes are transposed, a row of them holds two rows of the result.
    """
    length, count = words.shape
    rows = words.as_bytes().transposed().reshaped(count, 2, 2, length)
    wholes = [
        one.reshaped(count, 2, 2, 2, one.shape[1]).transposed((2, 0, 3, 1, 4)) for one in (out, *tables)
    ]
    for half in (0, 1):
        own = [one.at(0, half) for one in wholes]
        storage = codes_of("uint4", packed=False, swaps_nibbles=half == 1)
        decode(rows, storage, *own, block=(1, 1, 1, group) if tables else None)  # type: ignore[arg-type,misc]
    return out


def gptq(config: Config) -> Method:
    """The first format stores each zero point less 1."""
    form = setting(config, "checkpoint_format", "gptq", "gptq_v2", default=config.get("format", "gptq"))
    setting(config, "is_marlin_format", False, default=False)
    setting(config, "pack_dtype", "int32", default="int32")
    each = [config, *[{**config, **own} for own in sections(config, "dynamic")]]  # Some layers may differ.
    widths, sizes = {setting(own, "bits", *BITS) for own in each}, [group_size(own, 128) for own in each]

    def read(layer: Layer) -> Part:
        codes = layer.matrix(".qweight", WORDS)
        (words, outputs), scales = codes.shape, layer.matrix(".scales", FLOATS)
        groups = scales.shape[0]
        shapes = {(groups, ceil_div(outputs * bits, 32)): bits for bits in sorted(widths)}
        zeros = layer.part(".qzeros", WORDS, *shapes)
        storage = unsigned(shapes[zeros.shape[0], zeros.shape[1]])
        inputs = 4 * words * storage.quants
        lengths = [size or inputs for size in sizes]
        group = next((one for one in lengths if ceil_div(inputs, one) == groups), lengths[0])
        if scales.shape[1] != outputs or not (layer.has(".g_idx") or groups == ceil_div(inputs, group)):
            layer.refuse(".scales", scales.shape, str((ceil_div(inputs, group), outputs)))
        pairs = codes.scratch((outputs, groups, 2))
        decode(
            zeros.as_bytes().cut(storage.bytes_of(outputs)),
            storage,
            pairs.at(2, 0).transposed(),
            offset=-1 if form == "gptq" else 0,
        )
        scales.transposed().copy_to(pairs.at(2, 1))
        return grouped(layer, ".g_idx", codes.transposed().as_bytes(), storage, pairs, inputs, group)

    return Method(
        "GPTQ",
        read,
        (*_TRIO[:2], ".g_idx"),
        (*_TRIO, *[".g_idx"] * bool(config.get("desc_act"))),
        (".g_idx",),
    )


def grouped(
    layer: Layer, end: str, codes: Part, storage: Storage, pairs: Part, inputs: int, group: int
) -> Part:
    """`pairs` has each row's offset and scale in each group. The tensor `end` may name each input's."""
    outputs, groups, _ = pairs.shape
    if layer.has(end):
        named = layer.values(end, inputs)
        if (wrong := np.flatnonzero(~((named >= 0) & (named < groups) & (named % 1 == 0)))).size:
            raise ValueError(
                f"{layer.stem}{end}[{wrong[0]}] is {named[wrong[0]]}, but the layer has {groups} groups"
            )
        if groups != ceil_div(inputs, group) or (named != np.arange(inputs) // group).any():
            table = layer.beside(named.astype(np.int32).reshape(1, -1))
            return decode_by_group(codes, storage, layer.result((outputs, inputs)), table, pairs)
    return decode(codes, storage, layer.result((outputs, inputs)), pairs.at(2, 1), pairs.at(2, 0), (1, group))


def mlx(config: Config) -> Method:
    """The config may have a dict for a layer that differs."""

    def scheme(own: Config) -> tuple[int, int | None]:
        setting(own, "mode", "affine", default="affine")
        return setting(own, "bits", *BITS), group_size(own)

    usual = scheme(config)
    schemes = {key: scheme({**config, **own}) for key, own in config.items() if isinstance(own, Mapping)}

    def read(layer: Layer) -> Part:
        codes, (bits, size) = layer.part(".weight", WORDS, rank=2), schemes.get(layer.stem, usual)
        *outer, words = codes.shape
        inputs = words * 32 // bits
        groups, block = (*outer, ceil_div(inputs, size or inputs)), (*[1] * len(outer), size or inputs)
        scales, biases = layer.part(".scales", FLOATS, groups), layer.part(".biases", FLOATS, groups)
        out = layer.result((*outer, inputs))
        return decode(codes.as_bytes(), unsigned(bits), out, scales, biases, block, Step.MULTIPLY_ADD)

    return Method(
        "MLX (for a config with no quant_method)",
        read,
        (".scales", ".biases"),
        (".weight", ".scales", ".biases"),
        codes=WORDS,
    )
