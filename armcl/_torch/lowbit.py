"""Quantization, as the operator takes it. None of it has a derivative."""

from typing import Any

from armcl._arrays.torches import dtype_named
from armcl._functions import conversions
from armcl._torch.conversions import settled, with_batch_axis
from armcl._torch.operator import RULES, Like, Options, Rule, Tensor, call


class Quantize(Rule):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        return [Like([arrays[0].shape[axis] for axis in options["axes"]], dtype_named(options["dtype"]))]

    def batched(self, rank: int, options: Options) -> Options | None:
        return with_batch_axis(options)


def quantize(x: Tensor, **options: Any) -> Tensor:
    return call("quantize", [x], **settled(x, options))[0]


def dequantize(x: Tensor, **options: Any) -> Tensor:
    return call("dequantize", [x], **settled(x, options))[0]


RULES.update(quantize=Quantize(conversions.quantize), dequantize=Quantize(conversions.dequantize))
