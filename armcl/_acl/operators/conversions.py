"""Functions that change the type of elements, through the path that `armcl.convert` takes."""

from enum import IntEnum
from typing import Any, cast

from armcl._acl.core.arguments import member
from armcl._acl.core.datatypes import (
    DataLayoutDimension,
    DataType,
    get_data_layout_dimension_index,
    has_offset,
    is_quantized,
    storage_name,
)
from armcl._acl.core.geometry import IDENTITY
from armcl._acl.core.info import TensorInfo
from armcl._acl.core.views import View
from armcl._acl.operators.function import Function
from armcl._acl.operators.moves import Moves
from armcl._arrays.operand import HOST
from armcl._jobs.constants import HostValues, checked_on_host, given
from armcl._plan.op import SIZES, Change, Rule, Scalar, Step, op_of


class ConvertPolicy(IntEnum):
    """What `NECast` does with an integer that its new integer type cannot hold."""

    WRAP = 0
    SATURATE = 1


class NECast(Function):
    """`(input, output, policy)`: change the type of stored values to the output's. Quantization is ignored.

    A float becomes an integer by rounding towards zero and saturating, under either policy; NaN gives 0.
    To a float, values round to nearest even.

    >>> import numpy as np
    >>> from armcl import Tensor
    >>> src, dst = Tensor.from_numpy(np.array([1.9, -1.9, 300], np.float32)), Tensor()
    >>> _ = dst.info().set_data_type(DataType.S8)
    >>> cast = NECast()
    >>> cast.configure(src, dst, ConvertPolicy.SATURATE)
    >>> dst.allocator().allocate()
    >>> cast.run()
    >>> np.asarray(dst)
    array([  1,  -1, 127], dtype=int8)
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any, policy: ConvertPolicy) -> None:
        wraps = member(policy, ConvertPolicy, "policy") is ConvertPolicy.WRAP
        src, dst = _sides(moves, input, output)
        have, want = _stored(moves, src), _stored(moves, dst)
        step = Step.TRUNCATE if have.floating else Step.WRAP if wraps else Step.CAST
        moves.move(src, dst, Change(Step.CAST if want.floating else step, have.name, want.name))


class NEQuantizationLayer(Function):
    """`(input, output)`: `round(input / scale) + offset`, as `armcl.quantize` does it.

    The output needs a quantized type and its `QuantizationInfo`, but no shape. Ties go to even, as in ACL on
    AArch64. A quantized input is dequantized to float32 first.
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any) -> None:
        src, dst = _sides(moves, input, output)
        data_type = moves.info_of(src).data_type()
        if is_quantized(data_type):
            requantize(moves, src, dst)
        elif _stored(moves, src).floating:
            _scale(moves, Step.QUANTIZE, src, dst, _stored(moves, src).name)
        else:
            raise TypeError(f"input is {data_type.name}, but must be of a float or a quantized type")


class NEDequantizationLayer(Function):
    """`(input, output)`: `(input - offset) * scale`, as `armcl.dequantize` does it.

    An empty output gets the input's shape, and F32 unless it has a type.
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any) -> None:
        src, dst = _sides(moves, input, output, DataType.F32)
        _scale(moves, Step.DEQUANTIZE, src, dst, _stored(moves, dst).name)


def requantize(moves: Moves, src: View, dst: View) -> None:
    """Between views of two quantized tensors, by way of float32."""
    real = moves.scratch(src.shape, SIZES["float32"])
    _scale(moves, Step.DEQUANTIZE, src, real, "float32")
    _scale(moves, Step.QUANTIZE, real, dst, "float32")


def _scale(moves: Moves, step: Step, src: View, dst: View, real: str) -> None:
    """Move between a quantized tensor and floats of the type `real`."""
    quantized = dst if step is Step.QUANTIZE else src
    name, info = moves.slots[quantized.slot].name, moves.info_of(quantized)
    data_type, quantization = info.data_type(), info.quantization_info()
    if not is_quantized(data_type):
        raise TypeError(f"{name} is {data_type.name}, but must be of a quantized type, such as QASYMM8")
    scales, axis = quantization.scale(), None
    offsets = quantization.offset() * has_offset(data_type) or [0]
    if not scales:
        raise ValueError(f"{name} has no scale; call set_quantization_info on its info")
    if len(scales) > 1 or len(offsets) > 1:
        axis = get_data_layout_dimension_index(info.data_layout(), DataLayoutDimension.CHANNEL)
        if {len(scales), len(offsets)} - {1, info.dimension(axis)}:
            raise ValueError(
                f"{name} has {len(scales)} scales and {len(offsets)} offsets, but {info._shape!r} as "
                f"{info.data_layout().name} has {info.dimension(axis)} channels; give one, or one for each"
            )
        if quantized.shape != info._shape._slots:
            raise ValueError(f"{name} has a scale for each channel, so every input must have the same scales")
    stored = _stored(moves, quantized).name
    scale, zero_point = given("scale", scales, HOST), given("zero_point", offsets, HOST)
    if step is Step.QUANTIZE:
        (a, a_shape), (b, b_shape), types = scale, zero_point, (real, stored)
    else:
        (a, a_shape), (b, b_shape), types = zero_point, scale, (stored, real)
    change = Change(step, *types, channel_axis=axis, a_shape=a_shape, b_shape=b_shape)
    rule = cast(Rule, op_of(change, src.shape, IDENTITY).rule)
    for side, values in enumerate((a, b)):
        checked_on_host(step, rule, side, cast(HostValues, values))
    moves.move(src, dst, change, a, b)


def _stored(moves: Moves, view: View) -> Scalar:
    return Scalar(storage_name(moves.info_of(view).data_type()))


def _sides(moves: Moves, input: Any, output: Any, default: DataType = DataType.UNKNOWN) -> tuple[View, View]:
    """An empty output keeps its own type and quantization."""
    src, want = moves.read(input), moves.info(output, "output")
    if not (want.data_type() or default):
        raise ValueError("output has data type UNKNOWN; call set_data_type on its info")
    have = moves.info_of(src)
    result = TensorInfo(have._shape, 1, want.data_type() or default, want.quantization_info())
    dst = moves.write(output, result=result.set_data_layout(have.data_layout()))  # type: ignore[arg-type]
    for name, view in (("input", src), ("output", dst)):
        if (channels := moves.info_of(view).num_channels()) != 1:
            raise ValueError(f"{name} has elements of {channels} channels, but must have 1")
    return src, dst
