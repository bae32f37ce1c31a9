"""Functions that put a tensor together from others, and from borders."""

from collections.abc import Sequence
from typing import Any

from armcl._acl.core.arguments import MAX_DIMS, dim, integer, member
from armcl._acl.core.datatypes import is_quantized
from armcl._acl.core.values import PaddingList, PaddingMode, PixelValue, element_of
from armcl._acl.core.views import View, changed
from armcl._acl.core.window import Window
from armcl._acl.operators.conversions import requantize
from armcl._acl.operators.function import Function
from armcl._acl.operators.moves import Moves
from armcl._acl.operators.slicing import windowed
from armcl._jobs.joining import Pad
from armcl._plan.concat import MODES


class NEConcatenateLayer(Function):
    """`(inputs_vector, output, axis)`: join along a dimension, as `numpy.concatenate`.

    An input with other quantization than the output is requantized. An empty output gets the first input's.
    """

    @staticmethod
    def _define(moves: Moves, inputs_vector: Sequence[Any], output: Any, axis: int) -> None:
        d, start = dim(axis, "axis"), 0
        sources = _joinable(moves, inputs_vector, "inputs_vector", d)
        shape = changed(sources[0].shape, {d: sum(src.shape[d] for src in sources)})
        dst = moves.write(output, result=moves.like(sources[0], shape))
        for src in sources:
            _place(moves, src, dst.cut(d, start, src.shape[d]))
            start += src.shape[d]


class NEStackLayer(Function):
    """`(input, axis, output)`: join a list of tensors along a new dimension, as `numpy.stack`.

    An axis that the result lacks is taken modulo `num_dimensions() + 1`. Quantization is treated as in
    `NEConcatenateLayer`.
    """

    @staticmethod
    def _define(moves: Moves, input: Sequence[Any], axis: int, output: Any) -> None:
        sources, d = _joinable(moves, input, "input"), integer(axis, "axis")
        first, shape = sources[0], moves.info_of(sources[0])._shape
        d = dim(d if 0 <= d <= shape._written else d % (len(shape) + 1), "axis")
        stacked = moves.like(first, (*first.shape[:d], len(sources), *first.shape[d:]), 1)
        dst = moves.write(output, result=stacked)
        for k, src in enumerate(sources):
            _place(moves, src, dst.at(d, k))


class NEPadLayer(Function):
    """`(input, output, padding, constant_value=PixelValue(), mode=PaddingMode.CONSTANT)`: as `numpy.pad`.

    `padding` is a `PaddingList`, x first. A mirrored border may be wider than the input.
    """

    @staticmethod
    def _define(
        moves: Moves,
        input: Any,
        output: Any,
        padding: PaddingList,
        constant_value: PixelValue | None = None,
        mode: PaddingMode = PaddingMode.CONSTANT,
    ) -> None:
        src, widths, mode = moves.read(input), PaddingList(padding), member(mode, PaddingMode, "mode")
        widths += [(0, 0)] * (MAX_DIMS - len(widths))
        dst = moves.result(
            output, src, tuple([n + sum(pair) for n, pair in zip(src.shape, widths, strict=True)])
        )
        constant = mode is PaddingMode.CONSTANT
        if 0 not in src.shape:
            fills = (element_of(constant_value, moves.info_of(dst)),) * 2 * MAX_DIMS if constant else ()
            moves.move(src, dst, how=Pad(tuple(widths), MODES.index(mode.name.lower()), fills))
        elif constant or 0 in dst.shape:
            moves.fill(constant_value, dst)
        else:
            raise ValueError("input has no element to mirror; use PaddingMode.CONSTANT")


class NEFill(Function):
    """`(tensor, constant_value, window=None)`: set every element, or those in `window`, to a `PixelValue`."""

    @staticmethod
    def _define(moves: Moves, tensor: Any, constant_value: PixelValue, window: Window | None = None) -> None:
        dst = moves.write(tensor, "tensor")
        moves.fill(constant_value, windowed(dst, window, "window"))


def _joinable(moves: Moves, inputs: Sequence[Any], name: str, along: int = MAX_DIMS) -> list[View]:
    """Inputs of one type, whose shapes differ only in the dimension `along`."""
    first, *rest = sources = [moves.read(*item) for item in moves.each(inputs, name)]
    for i, src in enumerate(rest, 1):
        moves.check_alike(first, src, quantization=False)
        if changed(src.shape, {along: 0}) != changed(first.shape, {along: 0}):
            rule = f"may differ only in dimension {along}" if along < MAX_DIMS else "must be equal"
            have, want = moves.info_of(src)._shape, moves.info_of(first)._shape
            raise ValueError(f"{name}[{i}] is {have!r} and {name}[0] is {want!r}, but they {rule}")
    return sources


def _place(moves: Moves, src: View, dst: View) -> None:
    moves.check_alike(src, dst, quantization=False)
    have, want = moves.info_of(src), moves.info_of(dst)
    if is_quantized(have.data_type()) and have.quantization_info() != want.quantization_info():
        requantize(moves, src, dst)
    else:
        moves.move(src, dst)
