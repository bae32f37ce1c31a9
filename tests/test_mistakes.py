"""Mistakes get armcl's own message or warning, and its advice works."""

import inspect
import linecache
import traceback
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import random_calls
from test_refusals import refused

import armcl

X, IMAGE = np.linspace(-1, 1, 128, dtype="f4").reshape(2, 64), np.zeros((300, 400, 3), "u1")
BYTES = np.arange(68, dtype="u1").reshape(2, 34)
GOOD = {
    "permute": {"x": X},
    "to_layout": {"x": X, "src": "HW", "dst": "WH"},
    "copy": {"x": X},
    "convert": {"x": X, "dtype": "float16", "scale": 2, "channel_axis": 0},
    "quantize": {"x": X, "dtype": "int8", "scale": np.ones((2, 2)), "block": 32},
    "dequantize": {"x": BYTES, "scale": 0.5},
    "quantize_dynamic": {"x": X, "dtype": "int8"},
    "gguf.quantize": {"x": X, "type": "Q8_0"},
    "gguf.dequantize": {"data": BYTES, "type": "Q8_0"},
    "rearrange": {"x": X, "pattern": "a (b p) -> p b a", "p": 2},
    "stack": {"arrays": [X, X]},
    "concatenate": {"arrays": [X, X]},
    "pad": {"x": X, "pad_width": 1},
    "preprocess": {"frames": IMAGE[:9, :8], "size": 4, "fit": "crop"},
    "warp": {"frames": IMAGE[:9, :8], "matrices": np.eye(3), "size": 4},
}


def is_ours(error):
    """Whether a `raise` in armcl began it."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    line = linecache.getline(last.filename, last.lineno).strip()
    return Path(armcl.__file__).parent in Path(last.filename).parents and line.startswith("raise ")


def foreign_errors(function, good, names):
    found = []
    for name in names:
        for junk in random_calls.JUNK:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", UserWarning)
                    function({**good, name: junk})
            except Exception as error:
                if not (isinstance(error, (TypeError, ValueError)) and is_ours(error)):
                    found.append(f"{name}={junk!r}: {error!r}")
    return found


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *[(name, {}) for name in random_calls.NAMES],
        ("quantize", {"block": None, "scale": 1}),
        ("dequantize", {"packed": "int4"}),
        ("dequantize", {"block": 17, "scale": np.ones((2, 2))}),
        ("pad", {"mode": "edge"}),
        ("preprocess", {"frames": [IMAGE[:9, :8]] * 3, "size": None, "fit": "pad", "scale": 2}),
        ("preprocess", {"boxes": [[0, 0, 3, 3]], "normalize": (0.5, 0.5), "pad_value": 0}),
    ],
)
def test_junk_is_refused_by_armcl_itself(name, more):
    function = getattr(armcl.gguf if "." in name else armcl, name.split(".")[-1])
    names = {*inspect.signature(function).parameters, *GOOD[name]} - {"sizes"}
    assert not foreign_errors(
        lambda given: random_calls.call(name, given, None), GOOD[name] | more, sorted(names)
    )


@pytest.mark.parametrize(
    ("function", "good"),
    [
        (
            lambda format, plane, **more: armcl.Frame(format, plane, **more),
            {"format": "RGB", "plane": IMAGE, "matrix": "BT601", "full_range": False},
        ),
        (lambda where: armcl.Frame("RGB", IMAGE)[where], {"where": slice(2)}),
        (armcl.Placement, {"source_size": 2, "size": 2, "corner": 0}),
        (armcl.Placement.of, {"source_size": 2, "size": 2, "fit": "crop", "short_side": 2}),
        (armcl.Placement(2, 2, 0).to_source, {"boxes": [0, 0, 1, 1]}),
        (armcl.permute_inplace, {"x": X.copy(), "axes": None}),
        (armcl.explain, {"x": X, "axes": None, "out": None}),
        (lambda function, x: armcl.prepare(function, x), {"function": armcl.permute, "x": X}),
        (lambda x, out: armcl.prepare(armcl.permute, X)(x, out), {"x": X, "out": None}),
    ],
)
def test_junk_is_refused_by_the_other_calls(function, good):
    assert foreign_errors(lambda given: function(**given), good, good) == []


def warned(text, call):
    with pytest.warns(UserWarning, match=text) as caught:
        call()
    assert [warning.filename for warning in caught] == [__file__]


def test_a_short_side_with_no_size_warns_of_its_border():
    warned("pass the size of the crop", lambda: armcl.preprocess(IMAGE, fit="crop", short_side=256))
    assert armcl.preprocess(IMAGE, 224, fit="crop", short_side=256).shape == (3, 224, 224)
    assert armcl.preprocess(IMAGE + 1, fit="crop", short_side=320).all()  # A zoom.


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint4", "uint2"])
def test_symmetric_unsigned_quants_warn(dtype):
    warned(f"pass symmetric=False, or quantize to {dtype[1:]}", lambda: armcl.quantize_dynamic(X, dtype))
    for quants, scale, zero_point in (
        armcl.quantize_dynamic(X, dtype, symmetric=False),
        armcl.quantize_dynamic(X, dtype[1:]),
    ):
        assert armcl.dequantize(quants, scale, zero_point.astype("f4")).min() < -0.6


@pytest.mark.parametrize(("dtype", "packed"), [("float4_e2m1fn", True), ("float8_e4m3fn", False)])
def test_bytes_as_the_scales_of_small_floats_warn(dtype, packed):
    quants, scale, _ = armcl.quantize_dynamic(X, dtype, block=32, scale_dtype="float8_e8m0fnu", packed=packed)
    raw, how = scale.view("u1"), {"block": 32, "packed": dtype if packed else None}
    warned("pass a view of it as float8_e8m0fnu", lambda: armcl.dequantize(quants, raw, **how))
    warned(
        "pass a view of it as float8_e8m0fnu", lambda: armcl.quantize(X, dtype, raw, block=32, packed=packed)
    )
    assert np.abs(armcl.dequantize(quants, raw.view(ml_dtypes.float8_e8m0fnu), **how) - X).max() <= 0.25


def test_only_types_that_pack_are_offered_for_packed():
    with pytest.raises(TypeError, match="packed is 'int3'") as caught:
        armcl.dequantize(BYTES, 1, packed="int3")
    for name in str(caught.value).rpartition(": ")[2].split(", "):
        assert armcl.dequantize(BYTES, 1, packed=name).shape[1] > BYTES.shape[1]


@pytest.mark.parametrize(("kind", "dtype"), [("F32", ">f4"), ("F16", ">f2")])
def test_the_floats_of_a_big_endian_gguf_file_are_read(kind, dtype):
    x = X.astype(dtype)
    assert np.array_equal(armcl.gguf.dequantize(x, kind, axes=(1, 0)), x.T)
    with refused(TypeError, "give a big-endian file to gguf-convert-endian"):
        armcl.gguf.dequantize(x, "Q8_0")


def test_the_zero_points_of_int32_are_whole():
    ones = np.ones((2, 2), "f4")
    with refused(ValueError, "zero_point is 7.5; for int32 it must be a whole number"):
        armcl.quantize(X, "int32", ones, ones * 7.5, block=32)
    assert np.array_equal(armcl.quantize(X, "int32", ones, ones * 7, block=32), np.rint(X) + 7)


def quantized(scale, offset=0):
    tensor = armcl.Tensor()
    info = armcl.QuantizationInfo(scale, offset)
    tensor.allocator().init(armcl.TensorInfo(armcl.TensorShape(3, 2), 1, armcl.DataType.QASYMM8, info))
    tensor.allocator().allocate()
    np.asarray(tensor)[...] = 7
    return tensor


@pytest.mark.parametrize(
    "join",
    [armcl.stack, armcl.concatenate, lambda x, **out: armcl.rearrange(list(x), "a b c -> (a b) c", **out)],
)
@pytest.mark.parametrize("listed", [list, iter])
def test_codes_that_mean_different_things_are_not_joined(join, listed):
    for other in (quantized(0.5), quantized(1, 3)):
        with refused(ValueError, "codes do not mean the same"):
            join(listed([quantized(1), other]))
    assert (join(listed([quantized(1), quantized(1)])) == 7).all()


def test_codes_are_not_joined_into_a_tensor_where_they_mean_something_else():
    out = quantized(0.5)
    with refused(ValueError, "codes do not mean the same"):
        armcl.concatenate([quantized(1)], out=out)
    with refused(ValueError, "codes do not mean the same"):
        armcl.prepare(armcl.concatenate, [quantized(1)])([quantized(1)], out)
