"""Function objects that change the type of elements, through the path that `armcl.convert` takes."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from armcl._acl.core.arguments import member
from armcl._acl.core.datatypes import (
    DataLayoutDimension,
    DataType,
    get_data_layout_dimension_index,
    is_quantized,
    storage_name,
)
from armcl._acl.core.geometry import IDENTITY
from armcl._acl.core.info import ITensorInfo, TensorInfo
from armcl._acl.core.info_helpers import as_info, auto_init_if_empty
from armcl._acl.core.status import Status, status_of
from armcl._acl.runtime.host import check_writable
from armcl._acl.runtime.movement import check_shape, filled
from armcl._acl.runtime.tensor import ITensor, as_tensor
from armcl._cpu.transfer import transfer
from armcl._plan.conversion import Conversion, Scalar, Step, given, prepare
from armcl._plan.guard import check_distinct
from armcl._plan.layout import Layout

_Passes = list[tuple[Conversion, bytes]]
_ASYMMETRIC = (DataType.QASYMM8, DataType.QASYMM8_SIGNED, DataType.QASYMM16)


class ConvertPolicy(IntEnum):
    """What `NECast` does with an integer that its new integer type cannot hold."""

    WRAP = 0
    SATURATE = 1


class _Converter:
    """Judges the infos at each run, as they are then, so that new quantization needs no new `configure`."""

    _bound: tuple[Callable[..., _Passes], ITensor, ITensor, tuple[Any, ...]] | None = None

    def prepare(self) -> None:
        """Nothing needs preparing; ported code may call it all the same."""

    def run(self) -> None:
        """Read the input as it is now, and write the output."""
        if self._bound is None:
            raise RuntimeError(f"{type(self).__name__} is not configured; call configure first")
        judge, input, output, settings = self._bound
        *first, last = judge(input.info(), output.info(), *settings)
        (src, src_memory), (dst, dst_memory) = input._located("input"), output._located("output")
        check_shape("output", output.info(), input.info())
        src.check_fits("input", src_memory.nbytes)
        dst.check_fits("output", dst_memory.nbytes)
        check_writable("output", dst_memory)
        have, address = src.layout(), src_memory.address + src.offset
        for conversion, constants in first:
            between = np.empty(math.prod(have.shape), conversion.dtype)
            want = Layout.dense(have.shape, conversion.itemsize, "F")
            transfer(have, address, IDENTITY, want, between.ctypes.data, conversion, constants)
            have, address = want, between.ctypes.data
        transfer(have, address, IDENTITY, dst.layout(), dst_memory.address + dst.offset, *last)

    def _bind(self, judge: Callable[..., _Passes], input: ITensor, output: ITensor, *settings: Any) -> None:
        src, dst = as_tensor(input, "input").info(), as_tensor(output, "output").info()
        status_of(f"{type(self).__name__}.validate", judge, src, dst, *settings).throw_if_error()
        auto_init_if_empty(dst, _result(src, dst))
        self._bound = judge, input, output, settings


class NECast(_Converter):
    """Change the type of stored values. Quantization is ignored.

    A float becomes an integer by rounding towards zero and saturating, under either policy; NaN gives 0.
    To a float, values round to nearest even.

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
    def validate(input: ITensorInfo, output: ITensorInfo, policy: ConvertPolicy) -> Status:
        """Whether `configure` would accept such tensors. It raises nothing and changes nothing."""
        return status_of("NECast.validate", _cast, input, output, policy)

    def configure(self, input: ITensor, output: ITensor, policy: ConvertPolicy) -> None:
        """Bind the tensors. The output needs a data type; if it is empty, it gets the input's shape."""
        self._bind(_cast, input, output, policy)


class NEQuantizationLayer(_Converter):
    """`round(input / scale) + offset`, with the output's `QuantizationInfo`, as `armcl.quantize` does it.

    Ties go to even, as in ACL on AArch64. A quantized input is dequantized to float32 first.
    """

    @staticmethod
    def validate(input: ITensorInfo, output: ITensorInfo) -> Status:
        """Whether `configure` would accept such tensors. It raises nothing and changes nothing."""
        return status_of("NEQuantizationLayer.validate", _quantize, input, output)

    def configure(self, input: ITensor, output: ITensor) -> None:
        """Bind the tensors. The output needs a quantized type and its parameters, but no shape."""
        self._bind(_quantize, input, output)


class NEDequantizationLayer(_Converter):
    """`(input - offset) * scale`, with the input's `QuantizationInfo`, as `armcl.dequantize` does it."""

    @staticmethod
    def validate(input: ITensorInfo, output: ITensorInfo) -> Status:
        """Whether `configure` would accept such tensors. It raises nothing and changes nothing."""
        return status_of("NEDequantizationLayer.validate", _dequantize, input, output)

    def configure(self, input: ITensor, output: ITensor) -> None:
        """Bind the tensors. An empty output gets the input's shape, and F32 unless it has a type."""
        if as_tensor(output, "output").info().data_type() is DataType.UNKNOWN:
            self.validate(as_tensor(input, "input").info(), output.info()).throw_if_error()
            output.info().set_data_type(DataType.F32)
        self._bind(_dequantize, input, output)


def _cast(src: ITensorInfo, dst: ITensorInfo, policy: ConvertPolicy) -> _Passes:
    wraps = member(policy, ConvertPolicy, "policy") is ConvertPolicy.WRAP
    dst = _checked(src, dst)
    have, want = _stored(src), _stored(dst)
    step = Step.TRUNCATE if have.floating else Step.WRAP if wraps else Step.CAST
    step = Step.CAST if want.floating else step
    return [prepare(step, have.name, want.name, src._shape._slots, IDENTITY)]


def _quantize(src: ITensorInfo, dst: ITensorInfo) -> _Passes:
    dst = _checked(src, dst)
    if is_quantized(src.data_type()):
        return [
            _scaled(Step.AFFINE, "input", src, "float32"),
            _scaled(Step.QUANTIZE, "output", dst, "float32"),
        ]
    if not _stored(src).floating:
        raise TypeError(f"input is {src.data_type().name}, but must be of a float or a quantized type")
    return [_scaled(Step.QUANTIZE, "output", dst, _stored(src).name)]


def _dequantize(src: ITensorInfo, dst: ITensorInfo) -> _Passes:
    return [_scaled(Step.AFFINE, "input", src, _stored(_checked(src, dst, DataType.F32)).name)]


def _scaled(step: Step, name: str, info: ITensorInfo, real: str) -> tuple[Conversion, bytes]:
    """The pass between the quantized tensor `info` and floats of the type `real`."""
    data_type, quantization = info.data_type(), info.quantization_info()
    if not is_quantized(data_type):
        raise TypeError(f"{name} is {data_type.name}, but must be of a quantized type, such as QASYMM8")
    scales, axis = quantization.scale(), None
    offsets = (quantization.offset() if data_type in _ASYMMETRIC else []) or [0]
    if not scales:
        raise ValueError(f"{name} has no scale; call set_quantization_info on its info")
    if len(scales) > 1 or len(offsets) > 1:
        axis = get_data_layout_dimension_index(info.data_layout(), DataLayoutDimension.CHANNEL)
        if {len(scales), len(offsets)} - {1, info.dimension(axis)}:
            raise ValueError(
                f"{name} has {len(scales)} scales and {len(offsets)} offsets, but {info._shape!r} as "
                f"{info.data_layout().name} has {info.dimension(axis)} channels; give one, or one for each"
            )
    stored, shape = _stored(info).name, info._shape._slots
    scale, zero_point = given("scale", scales), given("zero_point", offsets)
    if step is Step.QUANTIZE:
        return prepare(step, real, stored, shape, IDENTITY, (), axis, (scale, zero_point))
    return prepare(step, stored, real, shape, IDENTITY, (), axis, (zero_point, scale))


def _stored(info: ITensorInfo) -> Scalar:
    return Scalar(storage_name(info.data_type()))


def _result(src: ITensorInfo, dst: ITensorInfo, data_type: DataType = DataType.UNKNOWN) -> TensorInfo:
    """The info with which to fill an empty output."""
    result = TensorInfo(src._shape, 1, dst.data_type() or data_type)
    result.set_quantization_info(dst.quantization_info()).set_data_layout(src.data_layout())
    return result


def _checked(src: ITensorInfo, dst: ITensorInfo, default: DataType = DataType.UNKNOWN) -> ITensorInfo:
    """The output's info as `configure` would leave it."""
    if as_info(src, "input").data_type() is DataType.UNKNOWN:
        raise ValueError("input has data type UNKNOWN; initialise it first")
    if not (as_info(dst, "output").data_type() or default):
        raise ValueError("output has data type UNKNOWN; call set_data_type on its info")
    if not dst._shape.total_size():
        dst = filled(dst, _result(src, dst, default))
    for name, info in (("input", src), ("output", dst)):
        if info.num_channels() != 1:
            raise ValueError(f"{name} has elements of {info.num_channels()} channels, but must have 1")
    check_shape("output", dst, src)
    check_distinct("output", dst._geometry().layout())
    return dst
