"""NECast, NEQuantizationLayer and NEDequantizationLayer."""

import numpy as np
import pytest
from acl_tools import make_info, refused

from armcl import (
    ConvertPolicy,
    DataLayout,
    DataType,
    NECast,
    NEDequantizationLayer,
    NEQuantizationLayer,
    QuantizationInfo,
    Tensor,
    TensorInfo,
)

TYPES = {"f2": "F16", "f4": "F32", "i1": "S8", "u1": "U8", "u2": "U16", "i4": "S32"}


def tensor(values, dtype, quant=None):
    made = Tensor()
    made.allocator().init(make_info(np.shape(values)[::-1], dtype, padding=(1, 2, 3, 4), quant=quant))
    made.allocator().allocate()
    np.asarray(made)[...] = values
    return made


def empty(dtype=None, quant=()):
    made = Tensor()
    if dtype:
        made.info().set_data_type(DataType[dtype]).set_quantization_info(QuantizationInfo(*quant))
    return made


def run(kind, src, dst, *settings):
    before = dst.info().clone()
    assert kind.validate(src.info(), dst.info(), *settings)
    assert dst.info() == before
    function = kind()
    function.configure(src, dst, *settings)
    if dst.info().is_resizable():
        dst.allocator().allocate()
    function.run()
    return np.asarray(dst)


@pytest.mark.parametrize("policy", ConvertPolicy)
def test_floats_are_truncated_and_saturate_under_either_policy(policy):
    src = tensor([[1.9, -1.9, 127.9, 300, -300, np.nan, np.inf]] * 9, "F32")
    assert run(NECast, src, empty("S8"), policy).tolist() == [[1, -1, 127, 127, -128, 0, 127]] * 9


@pytest.mark.parametrize(("have", "want"), [("i4", "u1"), ("i1", "u2"), ("u1", "i1")])
def test_the_policy_governs_integers_that_do_not_fit(have, want):
    values, limits = np.arange(-300, 300).astype(have).reshape(6, 100), np.iinfo(want)
    src = tensor(values, TYPES[have])
    assert np.array_equal(run(NECast, src, empty(TYPES[want]), ConvertPolicy.WRAP), values.astype(want))
    saturated = values.astype(int).clip(limits.min, limits.max)
    assert np.array_equal(run(NECast, src, empty(TYPES[want]), ConvertPolicy.SATURATE), saturated)


def test_a_cast_ignores_quantization():
    assert run(NECast, tensor([3, 200], "QASYMM8", (0.5, 3)), empty("F32"), 0).tolist() == [3, 200]


@pytest.mark.parametrize("dtype", ["F32", "F16"])
def test_quantized_ties_go_to_even(dtype):
    src, dst = (
        tensor([[0.25, 0.75, 1.25, -0.25, 0.9]] * 7, dtype),
        tensor(np.ones((7, 5)), "QASYMM8", (0.5, 3)),
    )
    assert run(NEQuantizationLayer, src, dst).tolist() == [[3, 5, 5, 3, 5]] * 7


def test_a_quantized_input_is_requantized():
    src = tensor([0, 10, 13, 255], "QASYMM8", (0.5, 10))
    assert run(NEQuantizationLayer, src, empty("QASYMM8_SIGNED", (0.25, -3))).tolist() == [-23, -3, 3, 127]


def test_dequantized_values_are_f32_unless_the_output_says_otherwise():
    src = tensor([3, 5, 0], "QASYMM8", (0.5, 3))
    for dst, dtype in ((empty(), "f4"), (empty("F16"), "f2")):
        got = run(NEDequantizationLayer, src, dst)
        assert (got.tolist(), got.dtype) == ([0, 1, -1.5], dtype)


def test_a_symmetric_type_has_no_offset():
    assert run(NEDequantizationLayer, tensor([4], "QSYMM8", (0.5, 3)), empty()).tolist() == [2]


@pytest.mark.parametrize(("layout", "shape"), [("NCHW", (3, 1, 1)), ("NHWC", (3,))])
def test_scales_for_each_channel_follow_the_layout(layout, shape):
    values, scales = np.arange(-27, 27).reshape(2, 3, 3, 3), [0.5, 2, 4]
    src = tensor(values, "QSYMM8_PER_CHANNEL", (scales,))
    src.info().set_data_layout(DataLayout[layout])
    assert np.array_equal(
        run(NEDequantizationLayer, src, real := empty()), values * np.reshape(scales, shape)
    )
    assert np.array_equal(run(NEQuantizationLayer, real, empty("QSYMM8_PER_CHANNEL", (scales,))), values)


def test_a_run_sees_the_quantization_as_it_is_then():
    src, dst, function = tensor([4], "QASYMM8", (1, 0)), tensor([0], "F32"), NEDequantizationLayer()
    with refused(RuntimeError, "not configured"):
        function.run()
    function.configure(src, dst)
    src.info().set_quantization_info(QuantizationInfo(2, 1))
    function.run()
    assert np.asarray(dst).tolist() == [6]


def test_a_read_only_output_is_refused():
    function = NECast()
    function.configure(tensor([1], "U8"), Tensor.from_numpy(np.frombuffer(bytes(4), "f4")), 0)
    with refused(ValueError, "output is in read-only memory"):
        function.run()


@pytest.mark.parametrize(
    ("kind", "src", "dst", "message"),
    [
        (NECast, make_info((2, 3)), TensorInfo(), "output has data type UNKNOWN"),
        (NECast, TensorInfo(), make_info((2,)), "input has data type UNKNOWN"),
        (NECast, make_info((2, 3)), make_info((3, 2), "U8"), "same shape reversed"),
        (NECast, make_info((2,), channels=2), make_info((2,)), "input has elements of 2 channels"),
        (NEQuantizationLayer, make_info((2,)), make_info((2,), "U8"), "output is U8, but must be of a quant"),
        (NEQuantizationLayer, make_info((2,)), make_info((2,), "QASYMM8"), "output has no scale"),
        (NEQuantizationLayer, make_info((2,), "S32"), make_info((2,), "QASYMM8", quant=(1,)), "input is S32"),
        (NEQuantizationLayer, make_info((2,)), make_info((2,), "QASYMM8", quant=(0,)), "scale is 0.0"),
        (NEQuantizationLayer, make_info((2,)), make_info((2,), "QASYMM8", quant=(1, 256)), "is 256"),
        (NEDequantizationLayer, make_info((2,)), TensorInfo(), "input is F32"),
        (NEDequantizationLayer, make_info((2,), "QSYMM8", quant=(1,)), make_info((2,), "S32"), "to int32"),
        (NEDequantizationLayer, make_info((1, 1, 3), "QSYMM8", quant=([1, 2],)), TensorInfo(), "3 channels"),
    ],
)
def test_configure_raises_what_validate_reports(kind, src, dst, message):
    settings, tensors = [ConvertPolicy.WRAP] * (kind is NECast), [Tensor(), Tensor()]
    status = kind.validate(src, dst, *settings)
    assert message in status.error_description()
    for made, info in zip(tensors, (src, dst), strict=True):
        made.allocator().init(info)
    with refused((TypeError, ValueError), status.error_description()):
        kind().configure(*tensors, *settings)
    assert tensors[1].info() == dst
