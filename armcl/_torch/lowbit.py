"""Quantization, as the operator takes it. None of it has a derivative."""

from importlib import import_module
from typing import Any

import torch

from armcl._arrays.torches import dtype_named
from armcl._functions import conversions
from armcl._functions.blocks import checked_block, code_of
from armcl._functions.conversions import _flag, dtype_name
from armcl._lowbit.formats import GGUF, GGUF_WRITTEN, Code
from armcl._torch.conversions import holding, settled, with_batch_axis
from armcl._torch.operator import RULES, Like, Options, Rule, Tensor, call

_gguf = import_module("armcl.gguf")  # Public functions like the others, though in a module of their own.


class Coding(Rule):
    def batched(self, rank: int, options: Options) -> Options | None:
        return with_batch_axis(options) if rank and options.get("block") is None else None


class Quantize(Coding):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        shape = [arrays[0].shape[axis] for axis in options["axes"]]
        if options["packed"]:
            return [Like(_packed(shape, code_of(options["dtype"], True)), torch.uint8)]
        return [Like(shape, holding(options["dtype"]))]


class QuantizeDynamic(Quantize):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        shape, channel = [arrays[0].shape[axis] for axis in options["axes"]], options["channel_axis"]
        found = [] if channel is None else [shape[channel]]
        if options["block"] is not None:
            found = [(n + each - 1) // each for n, each in zip(shape, options["block"], strict=True)]
        constants = Like(found, dtype_named(options["scale_dtype"])), Like(found, holding(options["dtype"]))
        return [*super().results(arrays, options), *constants]

    def batched(self, rank: int, options: Options) -> Options | None:
        return {**with_batch_axis(options), "block": [1, *options["block"]]} if options["block"] else None


class Dequantize(Coding):
    """`length` is that of a packed row, where `out` told it."""

    def request(self, arrays: list[Tensor], options: Options) -> Any:
        ((shape, dtype),), options = self.results(arrays, options), dict(options)
        out = None if options.pop("length") is None else arrays[0].new_empty(shape, dtype=dtype)
        return self.describe(*arrays, out=out, **options)

    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        shape = list(arrays[0].shape)
        if options["length"] is not None:
            shape[-1] = options["length"]
        elif options["packed"]:
            shape = _unpacked(arrays[0], code_of(options["packed"], True))
        return [Like([shape[axis] for axis in options["axes"]], dtype_named(options["dtype"]))]


class WriteGguf(Coding):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        shape = [arrays[0].shape[axis] for axis in options["axes"]]
        return [Like(_packed(shape, GGUF[options["type"]]), torch.uint8)]


class ReadGguf(Coding):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        shape = _unpacked(arrays[0], GGUF[options["type"]])
        return [Like([shape[axis] for axis in options["axes"]], dtype_named(options["dtype"]))]


def _packed(shape: list[Any], code: Code) -> list[Any]:
    return [*shape[:-1], *[(n + code.elements - 1) // code.elements * code.nbytes for n in shape[-1:]]]


def _unpacked(x: Tensor, code: Code) -> list[Any]:
    return [*x.shape[:-1], *[n * x.dtype.itemsize // code.nbytes * code.elements for n in x.shape[-1:]]]


def _settled(x: Tensor, options: Options) -> Options:
    """With an extent of `block` for each axis. A symbol stays one."""
    options, block = settled(x, options), options["block"]
    if block is not None:
        block = block if isinstance(block, list) else [*[1] * (x.dim() - 1), block]
        checked_block(
            [1 if isinstance(n, torch.SymInt) else n for n in block], options["channel_axis"], x.dim()
        )
        if len(block) != x.dim():
            raise ValueError(
                f"block is {tuple(block)}, but the result has {x.dim()} axes; give an extent for each"
            )
    return {**options, "block": block}


def quantize(x: Tensor, packed: Any, **options: Any) -> Tensor:
    return call("quantize", [x], packed=_flag("packed", packed), **_settled(x, options))[0]


def quantize_dynamic(x: Tensor, packed: Any, **options: Any) -> tuple[Tensor, ...]:
    return tuple(call("quantize_dynamic", [x], packed=_flag("packed", packed), **_settled(x, options)))


def dequantize(x: Tensor, packed: Any, out_shape: Any = (), **options: Any) -> Tensor:
    if packed is True:
        raise TypeError("packed is True, but must name the type in x's bytes, such as 'int4'")
    options, packed = _settled(x, options), dtype_name(packed) if packed else None
    length = dict(zip(options["axes"], out_shape, strict=False)).get(x.dim() - 1) if packed else None
    return call("dequantize", [x], packed=packed, length=length, **options)[0]


def write_gguf(x: Tensor, type: Any, **options: Any) -> Tensor:
    return call(
        "gguf.quantize", [x], type=_gguf._code(type, GGUF_WRITTEN, "writes").name, **settled(x, options)
    )[0]


def read_gguf(x: Tensor, type: Any, **options: Any) -> Tensor:
    return call(
        "gguf.dequantize", [x], type=_gguf._code(type, list(GGUF), "reads").name, **settled(x, options)
    )[0]


RULES.update(
    {
        "quantize": Quantize(conversions.quantize),
        "quantize_dynamic": QuantizeDynamic(conversions.quantize_dynamic),
        "dequantize": Dequantize(conversions.dequantize),
        "gguf.quantize": WriteGguf(_gguf.quantize),
        "gguf.dequantize": ReadGguf(_gguf.dequantize),
    }
)
