"""Blocks, packed codes, `quantize_dynamic` and `armcl.gguf` as users call them."""

import pickle
import re
import sys
import tracemalloc

import codes
import dask.array as da
import gguf
import ml_dtypes
import numba
import numpy as np
import pytest
from codes import weights
from model import assert_same

import armcl

FP8, FP4, E8M0 = "float8_e4m3fn", "float4_e2m1fn", "float8_e8m0fnu"
GROUPS = {"block": 32, "packed": True}


def test_nibbles_go_low_first_and_each_row_ends_on_a_byte():
    x = np.float32([[1, -2, 3], [-8, 7, 0], [5, -1, 2]])
    assert armcl.quantize(x.ravel(), "int4", 1, packed=True).tobytes().hex() == "e18307f502"
    rows = armcl.quantize(x, "int4", 1, packed=True)
    assert (rows.shape, rows.tobytes().hex()) == ((3, 2), "e1037800f502")
    assert armcl.dequantize(rows, 1, packed="int4").tolist() == np.c_[x, [0, 0, 0]].tolist()
    assert_same(armcl.dequantize(rows, 1, packed="int4", axes=(1, 0), out=np.empty((3, 3), "f4")), x.T)


def test_q4_0_pairs_each_element_with_the_sixteenth_after_it():
    x = np.zeros(32, "f4")
    x[[0, 1, 16]] = -8, 3, 7
    assert armcl.gguf.quantize(x, "Q4_0").tobytes().hex() == "003cf08b" + "88" * 14


def test_q8_0_rounds_ties_away_from_zero():
    x = np.float32([127, 0.5, 2.5, -2.5, 0.49999997, *[0] * 27])
    assert armcl.gguf.quantize(x, "Q8_0").view("i1")[:7].tolist() == [0, 0x3C, 127, 1, 3, -3, 0]


@pytest.mark.parametrize(
    ("name", "expected"), [("Q8_0", "00" * 34), ("MXFP4", "00" * 17), ("Q4_0", "0080" + "88" * 16)]
)
def test_a_block_of_zeros_comes_back_as_zeros(name, expected):
    data = armcl.gguf.quantize(np.zeros(32, "f4"), name)
    assert data.tobytes().hex() == expected
    assert not armcl.gguf.dequantize(data, name).any()


def test_the_last_block_may_be_short():
    assert armcl.dequantize(np.int8([1, 2, 3, 4, 5]), (1, 10, 100), block=2).tolist() == [1, 2, 30, 40, 500]


def test_fp8_saturates_unless_it_is_cast_to_a_type_with_an_infinity():
    x = np.float32([300, 464, 470, -1e4, np.inf, np.nan])
    assert (
        armcl.convert(x, FP8).tobytes().hex() == armcl.quantize(x, FP8, 1).tobytes().hex() == "797e7efe7e7f"
    )
    assert armcl.convert(x[3:] * 10, "float8_e5m2").tobytes().hex() == "fc7c7e"
    assert armcl.quantize(x[3:], "float8_e5m2", 0.1).tobytes().hex() == "fb7b7e"


def test_the_ends_of_a_power_of_two_scale():
    tiny = np.full(32, 2.0**-130, "f4")
    assert armcl.gguf.quantize(tiny, "MXFP4")[0] == 0
    assert armcl.quantize_dynamic(tiny, FP4, scale_dtype=E8M0, **GROUPS)[1].tobytes() == b"\0"
    ones = armcl.dequantize(np.full(32, 0x22, "u1"), np.uint8([0, 255]).view(E8M0), block=32, packed=FP4)
    assert_same(ones, np.float32([2.0**-127, np.nan]).repeat(32))


@pytest.mark.parametrize(
    ("where", "shape"), [({}, ()), ({"channel_axis": 0}, (700,)), ({"channel_axis": -1}, (300,))]
)
@pytest.mark.parametrize("symmetric", [True, False])
def test_found_constants_give_the_same_codes_to_quantize(where, shape, symmetric):
    x = weights((300, 700), "f4")
    q, scale, zero_point = armcl.quantize_dynamic(
        x, "int4", axes=(1, 0), symmetric=symmetric, packed=True, **where
    )
    assert (scale.shape, zero_point.shape, zero_point.dtype) == (shape, shape, np.int8)
    block = [1 if where and axis == where["channel_axis"] % 2 else 700 for axis in (0, 1)]
    assert_same(scale, codes.find(x.T, "int4", block, symmetric)[0].reshape(shape))
    assert_same(q, armcl.quantize(x, "int4", scale, zero_point, axes=(1, 0), packed=True, **where))
    assert_same(q, codes.pack(armcl.quantize(x, "int4", scale, zero_point, axes=(1, 0), **where)))


@pytest.mark.parametrize(("block", "twice"), [((128, 128), False), ((128, 101), False), ((512, 4000), True)])
def test_a_block_is_read_once_if_a_tile_can_hold_it(block, twice):
    job = armcl.prepare(armcl.quantize_dynamic, np.empty((512, 4000), "f4"), "int4", block=block, packed=True)
    assert ("read twice" in str(job)) == twice


def test_threads_agree_on_a_large_tensor():
    x = weights((1500, 1111), "f4")
    for block in ((1, 32), (128, 128), (1500, 1), x.shape):
        q, scale, _ = armcl.quantize_dynamic(x, "int4", block=block, packed=True)
        assert_same(scale, codes.find(x, "int4", block)[0])
        assert_same(q, codes.pack(armcl.quantize(x, "int4", scale, block=block)))


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0), (0, 3)])
def test_empty_and_single_elements_work(shape):
    x = np.full(shape, 14, "f4")
    q, scale, _ = armcl.quantize_dynamic(x, "int4")
    assert (q.shape, scale.tolist()) == (shape, 2 if x.size else 1)
    if shape:
        q, scale, _ = armcl.quantize_dynamic(x, "int4", **GROUPS)
        assert_same(armcl.dequantize(q, scale, block=32, packed="int4", out=np.empty_like(x)), x)
        assert armcl.gguf.quantize(np.zeros((*shape, 32), "f4"), "Q8_0").shape == (*shape, 34)


def test_arguments_may_come_in_any_usual_form():
    x, scale = weights((4, 64), "f4"), np.float32([[1, 2], [4, 8], [2, 1], [8, 4]])
    expected = codes.pack(codes.quantize(x, "int4", scale, 0, (1, 32)))
    for block in (np.int64(32), [1, 32], np.array([1, 32]), iter((1, 32))):
        assert_same(armcl.quantize(x, "INT4", scale, block=block, packed=np.True_), expected)
    for given in (
        scale.tolist(),
        scale.astype(">f4"),
        scale.astype("u1"),
        np.asfortranarray(scale),
        scale.astype(E8M0),
    ):
        assert_same(armcl.quantize(x, ml_dtypes.int4, given, np.zeros(1, "i1"), **GROUPS), expected)
    for kind in ("q4_0", gguf.GGMLQuantizationType.Q4_0, 2):
        assert_same(armcl.gguf.quantize(x.astype(">f4"), kind), codes.by_gguf("quantize", x, "Q4_0"))
    assert (
        armcl.quantize(x, "int4", 1, out=np.empty(x.shape, "i1")).tolist() == np.rint(x).clip(-8, 7).tolist()
    )


def test_int32_in_blocks_keeps_a_large_zero_point():
    zero_point = np.int32([2**30 + 1, -7])
    assert armcl.quantize(np.float32([1, 2, 30]), "int32", [1, 10], zero_point, block=2).tolist() == [
        2**30 + 2,
        2**30 + 3,
        -4,
    ]


def test_packed_codes_need_no_ml_dtypes(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert armcl.quantize_dynamic(np.float32([7, -2]), "int4", packed=True)[0].tolist() == [0xE7]
    with pytest.raises(TypeError, match="NumPy has no int4 of its own; install ml_dtypes"):
        armcl.quantize(np.zeros(3), "int4", 1)


def test_an_out_that_overlaps_codes_or_scales_gets_what_they_held():
    q, scale, _ = armcl.quantize_dynamic(weights((64, 512), "f4"), "int4", **GROUPS)
    expected = armcl.dequantize(q, scale, block=32, packed="int4")
    for side in (0, 1):
        out, given = np.empty_like(expected), [q, scale]
        given[side] = armcl.copy(given[side], out=np.ndarray(given[side].shape, given[side].dtype, out, 4096))
        assert_same(armcl.dequantize(*given, block=32, packed="int4", out=out), expected)


def test_nothing_the_size_of_the_tensor_is_allocated():
    x, scale = weights((2048, 2048), "f4"), np.ones((2048, 1024), "f2")
    calls = [
        lambda: armcl.quantize_dynamic(x, "int4", axes=(1, 0), packed=True)[0],
        lambda: armcl.quantize(x, "int4", scale, axes=(1, 0), block=2, packed=True),
    ]
    for call in calls:
        nbytes = call().nbytes
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < nbytes + (700 << 10) * armcl.get_num_threads()


def test_a_job_keeps_its_scales_and_can_be_pickled_and_called_from_numba():
    x, scale = weights((40, 96), "f4"), np.linspace(0.1, 2, 576, dtype="f4").reshape(96, 6)[::-1, ::3]
    how = {"axes": (1, 0), **GROUPS}
    expected, job = (
        armcl.quantize(x, "int4", scale, **how),
        armcl.prepare(armcl.quantize, x, "int4", scale, **how),
    )
    scale[...] = 9
    for one in (job, pickle.loads(pickle.dumps(job))):
        assert_same(one(x), expected)
        assert_same(one(x, np.empty_like(expected)), expected)
    assert_same(numba.njit(lambda job, x, out: job(x, out))(job, x, np.empty_like(expected)), expected)
    assert "quantize float32 to int4 packed" in str(job)
    job = pickle.loads(pickle.dumps(armcl.prepare(armcl.quantize_dynamic, x, "int4", **how)))
    for pair in zip(job(x * 2), armcl.quantize_dynamic(x * 2, "int4", **how), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("where", [{"block": (2, 32)}, {"channel_axis": 1}])
def test_dask_works_chunk_by_chunk(where):
    x, how = weights((150, 40), "f4"), {"axes": (1, 0), **where}
    lazy = da.from_array(x, chunks=(64, 8 if "block" in where else -1))
    expected = armcl.quantize_dynamic(x, "uint4", symmetric=False, packed=True, **how)
    q, *constants = armcl.quantize_dynamic(lazy, "uint4", symmetric=False, packed=True, **how)
    for got, want in zip(da.compute(q, *constants), expected, strict=True):
        assert_same(got, want)
    assert_same(armcl.quantize(lazy, "uint4", *expected[1:], packed=True, **how).compute(), expected[0])
    back = armcl.dequantize(q, *(constants if "block" in where else expected[1:]), packed="uint4", **where)
    assert back.chunks == lazy.T.chunks
    assert_same(back.compute(), armcl.dequantize(*expected, packed="uint4", **where))


def test_dask_takes_gguf_and_names_the_chunks_that_hold_whole_blocks():
    x = weights((160, 40), "f4")
    data = armcl.gguf.quantize(da.from_array(x, chunks=(64, 7)), "Q4_0", axes=(1, 0))
    expected = codes.by_gguf("quantize", x.T, "Q4_0")
    assert_same(data.compute(), expected)
    assert_same(
        armcl.gguf.dequantize(data, "Q4_0", axes=(1, 0)).compute(),
        codes.by_gguf("dequantize", expected, "Q4_0").T,
    )
    lazy = da.from_array(x, chunks=(50, 7))
    for call, chunks in [
        (lambda: armcl.gguf.quantize(lazy, "Q4_0", axes=(1, 0)), (64, 7)),
        (lambda: armcl.gguf.dequantize(data.rechunk((7, 20)), "Q4_0"), (7, 36)),
        (lambda: armcl.quantize(lazy, "int4", 1, packed=True), (50, 8)),
        (lambda: armcl.quantize_dynamic(lazy, "int8", channel_axis=0), (50, 40)),
    ]:
        with pytest.raises(ValueError, match=re.escape(f"pass x.rechunk({chunks})")):
            call()


def test_torch_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(weights((200, 300), "f4"))
    assert (
        armcl.convert(x * 99, torch.float8_e4m3fn)
        .view(torch.uint8)
        .equal((x * 99).to(torch.float8_e4m3fn).view(torch.uint8))
    )
    assert armcl.quantize(x, "int4", 1).equal(x.round().clamp(-8, 7).char())
    q, scale, _ = armcl.quantize_dynamic(x, torch.float8_e4m3fn, block=(128, 128))
    spread = scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:200, :300]
    assert armcl.dequantize(q, scale, block=(128, 128), dtype=torch.bfloat16).equal(
        (q.float() * spread).bfloat16()
    )
    q, scale, _ = armcl.quantize_dynamic(x, FP4, scale_dtype=torch.float8_e8m0fnu, **GROUPS)
    expected = armcl.dequantize(*armcl.quantize_dynamic(x.numpy(), FP4, scale_dtype=E8M0, block=32), block=32)
    assert_same(
        armcl.dequantize(q.view(torch.float4_e2m1fn_x2), scale, block=32, packed=FP4).numpy(), expected
    )


def check_through_a_file(path, tensors):
    writer = gguf.GGUFWriter(path, "test")
    for (name, x), kind in zip(tensors.items(), codes.WRITTEN, strict=True):
        writer.add_tensor(name, armcl.gguf.quantize(x, kind), raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.add_tensor("halves", x.astype("f2"))
    (
        writer.write_header_to_file(),
        writer.write_kv_data_to_file(),
        writer.write_tensors_to_file(),
        writer.close(),
    )
    *quantized, halves = gguf.GGUFReader(path).tensors
    assert_same(armcl.gguf.dequantize(halves.data, halves.tensor_type), x.astype("f2").astype("f4"))
    for tensor, x in zip(quantized, tensors.values(), strict=True):
        assert tensor.data.tobytes() == gguf.quantize(x, tensor.tensor_type).tobytes()
        back = armcl.gguf.dequantize(tensor.data, tensor.tensor_type)
        assert_same(back, gguf.dequantize(tensor.data, tensor.tensor_type))
        assert np.linalg.norm(back - x) < 0.15 * np.linalg.norm(x)


def test_a_mapped_gguf_file_is_read_where_it_lies(tmp_path):
    check_through_a_file(tmp_path / "noise.gguf", {f"w{i}": weights((5 + i, 96), "f4") + 0 for i in range(6)})


def test_a_public_torch_checkpoint_survives_a_gguf_file(tmp_path):
    hub, safetensors = pytest.importorskip("huggingface_hub"), pytest.importorskip("safetensors")
    try:
        path = hub.hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the checkpoint cannot be downloaded: {error}")
    with safetensors.safe_open(path, "numpy") as file:
        names = [f"transformer.h.{layer}.attn.c_proj.weight" for layer in range(6)]
        check_through_a_file(tmp_path / "distilgpt2.gguf", {name: file.get_tensor(name).T for name in names})


def test_onnx_runtime_multiplies_by_the_weights_of_the_manuals_recipe():
    from onnx import helper, numpy_helper

    w = weights((96, 20), "f4")
    q, scale, zero_point = armcl.quantize_dynamic(w, "uint4", axes=(1, 0), symmetric=False, **GROUPS)
    inputs = {
        "b": q.reshape(20, -1, 16),
        "scale": scale,
        "zero": armcl.quantize(zero_point, "uint4", 1, packed=True),
    }
    node = helper.make_node(
        "MatMulNBits", ["a", *inputs], ["y"], domain="com.microsoft", K=96, N=20, bits=4, block_size=32
    )
    a, y = ([helper.make_tensor_value_info(name, 1, None)] for name in "ay")
    graph = helper.make_graph(
        [node], "test", a, y, [numpy_helper.from_array(one, name) for name, one in inputs.items()]
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    session = pytest.importorskip("onnxruntime").InferenceSession(
        helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    )
    back = armcl.dequantize(q, scale, zero_point, block=32, packed="uint4").T
    np.testing.assert_allclose(session.run(None, {"a": np.eye(96, dtype="f4")})[0], back, atol=1e-5)
    assert (abs(back - w) <= 0.51 * scale.repeat(32, 1).T).all()


X, BYTES, ONES = np.ones((2, 64), "f4"), np.ones((2, 32), "u1"), np.ones((2, 2), "f4")


@pytest.mark.parametrize(
    ("function", "arguments", "options", "message"),
    [
        (
            armcl.quantize,
            (X, "int8", ONES),
            {"block": 16},
            "scale has shape (2, 2), but a result of shape (2, 64) in blocks of (1, 16) needs (2, 4)",
        ),
        (armcl.quantize, (X, "int8", 1), {"block": 32}, "scale has shape ()"),
        (armcl.quantize, (X, "int8", ONES, [1, 2]), {"block": 32}, "zero_point has shape (2,)"),
        (armcl.quantize, (X, "int8", ONES, 200), {"block": 32}, "zero_point is 200; for int8"),
        (armcl.quantize, (X, "int8", ONES.astype("c8")), {"block": 32}, "scale has dtype complex64"),
        (armcl.quantize, (X, "int8", None), {"block": 32}, "scale must be an array"),
        (
            armcl.quantize,
            (X, "int8", ONES),
            {"block": 32, "channel_axis": 0},
            "block is 32 and channel_axis is 0",
        ),
        (
            armcl.quantize,
            (X, "int8", ONES),
            {"block": (32,)},
            "block is (32,), but the result has shape (2, 64)",
        ),
        (armcl.quantize, (X, "int8", ONES), {"block": 0}, "block is 0"),
        (armcl.quantize, (X, "int8", ONES), {"block": 1.5}, "block must be a sequence of integers"),
        (armcl.quantize, (X, "int8", 1), {"packed": True}, "int8 cannot be packed"),
        (armcl.quantize, (X, "int4", 1), {"packed": "int4"}, "packed must be True or False"),
        (armcl.quantize, (X, "int4", 0), {"packed": True}, "scale is 0.0"),
        (armcl.quantize, (X, "int4", 1, 8), {"packed": True}, "whole number from -8 to 7"),
        (armcl.quantize, (X, "int4", [1, 2, 3]), {"packed": True, "channel_axis": 0}, "scale has 3 values"),
        (
            armcl.quantize,
            (X, "int4", 1),
            {"packed": True, "out": np.zeros((2, 64), "u1")},
            "needs an out of shape (2, 32)",
        ),
        (armcl.quantize, (X[0, 0], "int4", 1), {"packed": True}, "x has no axes"),
        (armcl.quantize, (X, FP8, 1, 1), {}, "zero_point is 1; for float8_e4m3fn it must be 0"),
        (armcl.quantize, (X, E8M0, 1), {}, "cannot quantize float32 to float8_e8m0fnu"),
        (armcl.dequantize, (BYTES, 1), {"packed": True}, "packed is True, but must name the type"),
        (armcl.dequantize, (BYTES, 1), {"packed": FP8}, "float8_e4m3fn cannot be packed"),
        (
            armcl.dequantize,
            (X, 1),
            {"packed": "int4"},
            "x has dtype float32, but packed elements lie in bytes",
        ),
        (
            armcl.dequantize,
            (BYTES, 1),
            {"packed": "int4", "out": np.zeros((2, 62), "f4")},
            "needs an out of shape (2, 64)",
        ),
        (armcl.dequantize, (BYTES, ONES[:, :1]), {"packed": "int4", "block": 63}, "unless out is shorter"),
        (armcl.quantize_dynamic, (X, "int32"), {}, "at most 16 bits"),
        (armcl.quantize_dynamic, (X, "int8"), {"channel_axis": 2}, "channel_axis names axis 2"),
        (armcl.quantize_dynamic, (X, "int8"), {"scale_dtype": "int8"}, "scale_dtype is int8"),
        (armcl.quantize_dynamic, (X, FP8), {"symmetric": False}, "float8_e4m3fn has no zero point"),
        (
            armcl.gguf.quantize,
            (X[:, :40], "Q8_0"),
            {},
            "rows of 40 elements, but Q8_0 needs whole blocks of 32",
        ),
        (
            armcl.gguf.quantize,
            (X, "IQ3_S"),
            {},
            "type is IQ3_S, but of GGUF's types armcl writes only Q8_0, Q4_0",
        ),
        (armcl.gguf.dequantize, (BYTES, "Q4_0"), {}, "rows of 32 bytes, but Q4_0 has blocks of 18 bytes"),
        (
            armcl.gguf.dequantize,
            (BYTES, gguf.GGMLQuantizationType.Q8_K),
            {},
            "type is Q8_K, but of GGUF's types armcl reads",
        ),
        (armcl.gguf.quantize, (X, "Q8_0"), {"importance": [1] * 5}, "importance has shape (5,), but x"),
        (
            armcl.gguf.quantize,
            (X, "IQ4_NL"),
            {"importance": 1 - np.arange(X.shape[1])},
            "importance[2] is -1.0",
        ),
        (armcl.gguf.quantize, (X, "IQ4_NL"), {"importance": X[0] * np.nan}, "importance[0] is nan"),
        (armcl.quantize_dynamic, (X, "uint4"), {"rule": "signed"}, "dtype is uint4"),
        (armcl.quantize_dynamic, (X, "int4"), {"rule": "signed", "symmetric": False}, "symmetric is False"),
        (armcl.quantize_dynamic, (X, "int4"), {"rule": "max"}, "rule"),
        (armcl.quantize_dynamic, (X, "nf4"), {"symmetric": False}, "nf4 has no zero point"),
        (armcl.gguf.dequantize, (X, "Q4_0"), {}, "data has dtype float32"),
        (armcl.gguf.dequantize, (BYTES, "F16"), {"dtype": "int8"}, "dtype is int8"),
    ],
)
def test_bad_arguments_are_named(function, arguments, options, message):
    name = "gguf." * (function in (armcl.gguf.quantize, armcl.gguf.dequantize)) + function.__name__
    with pytest.raises((TypeError, ValueError), match=f"^{name}: .*{re.escape(message)}"):
        function(*arguments, **options)
    assert not np.any(options.get("out", 0))
