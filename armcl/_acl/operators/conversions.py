"""Function objects that change the type of elements, through the path that `armcl.convert` takes."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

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
from armcl._arrays.operand import HOST, on_host
from armcl._jobs.constants import Values, given, located
from armcl._jobs.prepared import Prepared
from armcl._plan.guard import check_distinct
from armcl._plan.layout import Layout
from armcl._plan.op import Change, Scalar, Step, op_of

_Pass = tuple[Change, Values, Values]
_Passes = list[_Pass]
_ASYMMETRIC = (DataType.QASYMM8, DataType.QASYMM8_SIGNED, DataType.QASYMM16)


class ConvertPolicy(IntEnum):
    """What `NECast` does with an integer that its new integer type cannot hold."""

    WRAP = 0
    SATURATE = 1


class _Converter:
    """Judges the infos again when they have changed, so that new quantization needs no new `configure`."""

    _bound: tuple[Callable[..., _Passes], ITensor, ITensor, tuple[Any, ...]] | None = None
    _ready: tuple[object, list[tuple[Prepared, Values, Values]]] = (
        None,
        [],
    )  # What was judged, and the result.

    def prepare(self) -> None:
        """Nothing needs preparing; ported code may call it all the same."""

    def run(self) -> None:
        """Read the input as it is now, and write the output."""
        if self._bound is None:
            raise RuntimeError(f"{type(self).__name__} is not configured; call configure first")
        judge, input, output, settings = self._bound
        src_info, dst_info = input.info()._root, output.info()._root
        (src, src_memory), (dst, dst_memory) = input._located("input"), output._located("output")
        seen, passes = self._ready
        now = (
            src,
            src_memory.nbytes,
            src_info._quantization,
            src_info._data_layout,
            dst,
            dst_memory.nbytes,
            dst_info._quantization,
            dst_info._data_layout,
        )
        if now != seen:
            judged = judge(input.info(), output.info(), *settings)
            check_shape("output", output.info(), input.info())
            src.check_fits("input", src_memory.nbytes)
            dst.check_fits("output", dst_memory.nbytes)
            passes = _prepared(judged, src.layout(), dst.layout())
            self._ready = now, passes
        check_writable("output", dst_memory)
        read = on_host((src.shape, src.strides, src.itemsize), src_memory.address + src.offset)
        for job, a, b in passes:
            last = job is passes[-1][0]
            written = (
                on_host(job.result, dst_memory.address + dst.offset) if last else read.scratch(job.result)
            )
            job.run(read, written, a, b)
            read = written

    def _bind(self, judge: Callable[..., _Passes], input: ITensor, output: ITensor, *settings: Any) -> None:
        src, dst = as_tensor(input, "input").info(), as_tensor(output, "output").info()
        status_of(f"{type(self).__name__}.validate", judge, src, dst, *settings).throw_if_error()
        auto_init_if_empty(dst, _result(src, dst))
        self._bound, self._ready = (judge, input, output, settings), (None, [])


class NECast(_Converter):
    """Change the type of stored values. Quantization is ignored.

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
    return [((step, have.name, want.name, (), None, (), ()), None, None)]


def _quantize(src: ITensorInfo, dst: ITensorInfo) -> _Passes:
    dst = _checked(src, dst)
    if is_quantized(src.data_type()):
        return [
            _scaled(Step.DEQUANTIZE, "input", src, "float32"),
            _scaled(Step.QUANTIZE, "output", dst, "float32"),
        ]
    if not _stored(src).floating:
        raise TypeError(f"input is {src.data_type().name}, but must be of a float or a quantized type")
    return [_scaled(Step.QUANTIZE, "output", dst, _stored(src).name)]


def _dequantize(src: ITensorInfo, dst: ITensorInfo) -> _Passes:
    return [_scaled(Step.DEQUANTIZE, "input", src, _stored(_checked(src, dst, DataType.F32)).name)]


def _scaled(step: Step, name: str, info: ITensorInfo, real: str) -> _Pass:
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
    scale, zero_point = given("scale", scales, HOST), given("zero_point", offsets, HOST)
    if step is Step.QUANTIZE:
        (a, a_shape), (b, b_shape), types = scale, zero_point, (real, stored)
    else:
        (a, a_shape), (b, b_shape), types = zero_point, scale, (stored, real)
    found = (step, *types, (), axis, a_shape, b_shape), a, b
    rule: Any = op_of(found[0], shape, IDENTITY).rule
    for side, values in enumerate((a, b)):
        located(step, rule, side, values)  # Checks them.
    return found


def _prepared(passes: _Passes, src: Layout, dst: Layout) -> list[tuple[Prepared, Values, Values]]:
    """Each pass but the last writes a dense tensor."""
    found: list[tuple[Prepared, Values, Values]] = []
    for change, a, b in passes:
        job = Prepared(src, IDENTITY, dst if len(found) + 1 == len(passes) else "F", change)
        found.append((job, *job.keep(a, b, HOST)))
        src = job.result
    return found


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
