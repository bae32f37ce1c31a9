"""`convert`, `quantize` and `dequantize` as users call them."""

import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import model
import numpy as np
import pytest
from model import assert_same
from views import noise

import armcl
from armcl import armnn

MEAN, SCALE = (123.675, 116.28, 103.53), (1 / 58.395, 1 / 57.12, 1 / 57.375)
NORMALISE = {"axes": (2, 0, 1), "flip": 2, "mean": MEAN, "scale": SCALE, "channel_axis": 0}


def normalised(bgr):
    return ((bgr[..., ::-1].astype("f4") - np.float32(MEAN)) * np.float32(SCALE)).transpose(2, 0, 1)


@pytest.mark.parametrize("channels", [3, 4])
def test_a_pitched_frame_goes_into_the_middle_of_one_slot_of_a_batch(channels):
    frame = noise((360, 2624), np.uint8)[:, : 640 * channels].reshape(360, 640, channels)[..., :3]
    batch, expected = np.full((2, 2, 3, 640, 640), 0.5, "f4")
    expected[1, :, 140:500] = normalised(frame)
    out = batch[1, :, 140:500]
    assert armcl.convert(frame, "float32", **NORMALISE, out=out) is out
    assert_same(batch, expected)


def test_big_endian_values_survive_a_transposed_cast():
    x = np.array([[1, 2], [256, 513]], ">u2")
    assert armcl.convert(x, "float32", axes=(1, 0)).ravel().tolist() == [1, 256, 2, 513]


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_ties_go_to_even_before_the_zero_point_is_added(dtype):
    x = np.array([0.25, 0.75, 1.25, -0.25, 0.9] * 7, dtype)
    assert armcl.quantize(x, "uint8", 0.5, 3).tolist() == [3, 5, 5, 3, 5] * 7


def test_what_does_not_fit_saturates_and_nan_is_zero():
    x = np.array([np.nan, np.inf, -np.inf, 255.5, -0.5, 2.5], "f4")
    assert armcl.convert(x, "uint8").tolist() == [0, 255, 0, 255, 0, 2]
    assert armcl.quantize(x, "int8", 1, 7).tolist() == [7, 127, -128, 127, 7, 9]


def onnx_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case import node
        from onnx.numpy_helper import to_array

        cases = node.collect_testcases(None)
    names = "Transpose", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"
    for case in cases:
        operator, *others = case.model.graph.node
        if not others and operator.op_type in names:
            sides = [
                [to_array(one) if hasattr(one, "raw_data") else np.asarray(one) for one in side]
                for side in case.data_sets[0]
            ]
            yield operator.op_type, {a.name: list(a.ints) or a.i for a in operator.attribute}, *sides


def test_onnxs_own_node_cases_pass():
    from onnx.numpy_helper import from_array

    ran = []
    for name, attributes, (x, *constants), (expected, *found) in onnx_cases():
        axis, where = attributes.get("axis", 1), {}
        if size := attributes.get("block_size"):
            where["block"] = [size if i == axis % x.ndim else 1 for i in range(x.ndim)]
        elif constants and constants[0].size > 1:
            where["channel_axis"] = axis
        if name == "Transpose":
            got = armcl.permute(x, attributes.get("perm"))
        elif name == "QuantizeLinear":
            got = armcl.quantize(x, expected.dtype, *constants, **where)
        elif name == "DequantizeLinear":
            got = armcl.dequantize(x, *constants, dtype=expected.dtype, **where)
        else:
            got, *own = armcl.quantize_dynamic(x, "uint8", symmetric=False)
            for pair in zip(own, found, strict=True):
                assert_same(*pair)
        if got.dtype == "float4_e2m1fn":  # The reference turns -0 into 0, for this type alone.
            got[x == 0] = 0
        assert_same(got, expected)
        if got.dtype in model.NARROW:
            assert (
                armcl.quantize(got.ravel(), got.dtype, 1, packed=True).tobytes()
                == from_array(expected).raw_data
            )
        ran.append(name)
    assert ran.count("Transpose") >= 7
    assert ran.count("QuantizeLinear") + ran.count("DequantizeLinear") >= 27
    assert ran.count("DynamicQuantizeLinear") >= 3


def test_arguments_may_come_in_any_usual_form():
    x = noise((5, 7, 3), np.uint8)
    for dtype in ("float32", "FLOAT32", "f4", np.float32, np.dtype("f4"), armcl.DataType.F32):
        for mean in (list(MEAN), np.array(MEAN).reshape(3, 1, 1), np.array(MEAN, ">f4")):
            spelled = {"axes": np.array([-1, 0, 1]), "flip": [np.int64(-1)], "channel_axis": np.int8(-3)}
            assert_same(armcl.convert(x, dtype, mean=mean, scale=SCALE, **spelled), normalised(x))


def test_either_constant_may_be_left_out_or_be_one_number():
    x = np.array([[2, 4]], np.uint8)
    assert armcl.convert(x, "f4", scale=0.5).tolist() == [[1, 2]]
    assert armcl.convert(x, "f4", mean=[1, 2], channel_axis=1).tolist() == [[1, 2]]
    assert armcl.convert(x, "f4", mean=1, scale=[1, 2], channel_axis=1).tolist() == [[1, 6]]


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (0,), (3, 0, 2)])
def test_empty_and_single_elements_work(shape):
    assert_same(armcl.convert(np.full(shape, 3, "u1"), "f4", mean=1, scale=2), np.full(shape, 4, "f4"))


def test_an_out_that_overlaps_x_gets_what_x_held():
    raw = noise((4 * 300 * 200,), np.uint8).copy()
    x, out = raw[:60000].reshape(300, 200), raw.view("f4").reshape(200, 300)
    expected = model.convert(x, "f4", axes=(1, 0), scale=3)
    assert_same(armcl.convert(x, "f4", axes=(1, 0), scale=3, out=out), expected)
    assert_same(armcl.convert(out, "f4", scale=2, out=out), expected * 2)


def test_threads_with_different_constants_share_one_plan():
    x = noise((3, 5000), np.uint8)

    def right(n):
        return np.array_equal(armcl.convert(x, "f4", mean=n), x - np.float32(n))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(right, range(400)))


def test_a_constant_that_would_broadcast_along_another_axis_is_refused():
    x, mean = noise((3, 3, 3), np.uint8), np.float32([1, 2, 3]).reshape(3, 1, 1)
    assert_same(armcl.convert(x, "f4", mean=mean, channel_axis=0), x - mean)
    with pytest.raises(ValueError, match=r"would broadcast along axis 0 .* but channel_axis is 2"):
        armcl.convert(x, "f4", mean=mean, channel_axis=-1)


def test_torch_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    x = torch.randn(40, 50)
    assert torch.equal(armcl.convert(x, torch.bfloat16, axes=(1, 0)), x.T.to(torch.bfloat16))
    scales = torch.full((50,), 0.25)
    assert torch.equal(armcl.quantize(x, torch.int8, scales, channel_axis=1), (x * 4).round().to(torch.int8))


def test_bfloat16_in_numpy_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(TypeError, match="install ml_dtypes"):
        armcl.convert(np.zeros(3), "bfloat16")


@pytest.mark.parametrize(
    ("name", "src", "dst", "arguments", "message"),
    [
        ("convert", "u1", "f4", {"mean": [1, 2, 3]}, "mean has 3 values, but channel_axis is unset"),
        ("convert", "u1", "f4", {"scale": [1, 2, 3], "channel_axis": 0}, "of shape (2, 3), has extent 2"),
        ("convert", "u1", "f4", {"scale": [], "channel_axis": 0}, "scale has 0 values"),
        ("convert", "u1", "f4", {"mean": np.ones((2, 3))}, "mean has shape (2, 3)"),
        ("convert", "u1", "f4", {"mean": "1"}, "mean must be a number"),
        ("convert", "u1", "f4", {"channel_axis": 2}, "channel_axis names axis 2"),
        ("convert", "u1", "f4", {"channel_axis": "C"}, "channel_axis must be an integer"),
        ("convert", "u1", "f4", {"channel_axis": True}, "channel_axis must be an integer"),
        ("convert", "u1", "f4", {"flip": False}, "flip is False, but it takes the numbers of axes"),
        ("convert", "u1", "f4", {"flip": [np.False_, np.True_]}, "takes the numbers of axes"),
        ("convert", "u1", "f4", {"dtype": armnn.DataType.Float32}, "dtype must be one of"),
        ("convert", "u1", "f4", {"flip": -3}, "flip names axis -3"),
        ("convert", "u1", "f4", {"flip": (1, -1)}, "repeats an axis"),
        ("convert", "u1", "f4", {"axes": (1, 0)}, "needs an out of shape (3, 2)"),
        ("convert", "u1", "f4", {"dtype": "f2"}, "out has dtype float32, but dtype is float16"),
        ("convert", "u1", "f4", {"dtype": None}, "dtype must be one of"),
        ("convert", "c8", "f4", {}, "x has dtype complex64"),
        ("convert", "f4", "c8", {}, "the result has dtype complex64"),
        ("quantize", "f4", "u1", {"scale": 0}, "scale is 0.0"),
        ("quantize", "f4", "u1", {"scale": 1e-60}, "scale is 0.0 as float32"),
        ("quantize", "f4", "u1", {"scale": [1, np.nan], "channel_axis": 0}, "scale is nan"),
        ("quantize", "f4", "u1", {"scale": 1, "zero_point": -1}, "zero_point is -1; for uint8"),
        ("quantize", "f4", "i1", {"scale": 1, "zero_point": 0.5}, "whole number from -128 to 127"),
        ("quantize", "f4", "i8", {"scale": 1}, "cannot quantize float32 to int64"),
        ("dequantize", "u1", "f4", {"scale": np.inf}, "scale is inf"),
        ("dequantize", "i1", "f4", {"scale": 1, "zero_point": 128}, "zero_point is 128; for int8"),
        ("dequantize", "f4", "f4", {"scale": 1}, "cannot dequantize float32 to float32"),
        ("dequantize", "u1", "i4", {"scale": 1}, "cannot dequantize uint8 to int32"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(name, src, dst, arguments, message):
    out = np.full((2, 3), 9, dst)
    with pytest.raises((TypeError, ValueError), match=f"^{name}: .*{re.escape(message)}"):
        getattr(armcl, name)(np.ones((2, 3), src), **{"dtype": dst, **arguments}, out=out)
    assert (out == 9).all()
