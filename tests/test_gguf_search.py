"""The GGUF types that are written by a search. The `gguf` package reads them back."""

import hashlib
import sys

import dask.array as da
import gguf
import numpy as np
import pytest
from codes import SEARCHED, by_gguf
from model import assert_same, hard_values

import armcl

WEIGHED = (*SEARCHED, "Q4_0", "Q4_1", "Q5_0", "Q5_1")
# Heavy tails, as in real weights, from arithmetic that is the same on every processor.
_UNIFORM = np.random.default_rng(0).random((4, 96, 1024), np.float32) - np.float32(0.5)
X = (_UNIFORM[0] + _UNIFORM[1] + _UNIFORM[2]) / (np.float32(0.8) + _UNIFORM[3]) / 32
IMPORTANCE = 1 / (np.float32(0.51) + _UNIFORM[0, 0, ::-1])

# The errors of ggml 0.12's `ggml_quantize_chunk` on these, without the importance and with it; and the start
# of the SHA-256 of armcl's two results, which every instruction set must give.
RECORDED = {
    "Q2_K": (0.0082744, 0.012819, "55e8868c"),
    "Q3_K": (0.0042985, 0.0078671, "034da10e"),
    "Q4_K": (0.002031, 0.0036526, "d5a52701"),
    "Q5_K": (0.0010284, 0.0018995, "683c0b44"),
    "Q6_K": (0.00051532, 0.00096642, "8bda6db4"),
    "IQ4_NL": (0.0021254, 0.0039629, "58dd34e6"),
    "IQ4_XS": (0.0021407, 0.0040113, "a07b413a"),
    "Q4_0": (0.0025484, 0.0048173, "41198761"),
    "Q4_1": (0.0022068, 0.0035749, "f94e2c0c"),
    "Q5_0": (0.0012692, 0.0023886, "36a992b8"),
    "Q5_1": (0.0010682, 0.0017384, "2534947e"),
}


def error(data, name, weights=1):
    return ((by_gguf("dequantize", data, name).astype(float) - X) ** 2 * weights).mean() ** 0.5


@pytest.mark.parametrize("name", WEIGHED)
def test_the_error_is_no_greater_than_ggmls(name):
    plain, weighed = (armcl.gguf.quantize(X, name, importance=one) for one in (None, IMPORTANCE))
    theirs, theirs_weighed, digest = RECORDED[name]
    assert error(plain, name) <= theirs * (1 if name in SEARCHED else 1.0001)
    assert error(weighed, name, IMPORTANCE) <= min(theirs_weighed, 0.95 * error(plain, name, IMPORTANCE))
    assert hashlib.sha256(plain.tobytes() + weighed.tobytes()).hexdigest()[:8] == digest


@pytest.mark.parametrize("name", WEIGHED)
def test_flat_sparse_and_extreme_blocks(name):
    def back(x, importance=(1,) * 256):
        return by_gguf("dequantize", armcl.gguf.quantize(x, name, importance=importance), name)

    flat = np.float32([0, 1, -3, 2e4, -0.01])[:, None] * np.ones(256, "f4")
    np.testing.assert_allclose(back(flat), flat, 0.02)
    np.testing.assert_allclose(back(np.eye(256, dtype="f4") * -5), np.eye(256) * -5, 0.01, 0.05)
    assert np.isfinite(back(np.resize(hard_values("f4"), (64, 256)))).all()
    assert_same(back(X[:, :256], np.zeros(256)), back(X[:, :256], np.full(256, 1e300)))


def test_importance_may_be_of_any_kind_and_x_lazy():
    importance = np.arange(1024) % 5
    expected = armcl.gguf.quantize(X, "Q4_K", importance=importance.astype("f4"))
    for one in (importance.tolist(), importance.astype(">i2")[None], np.repeat(importance * 8.0, 2)[::2]):
        assert_same(armcl.gguf.quantize(X, "q4_k", importance=one), expected)
    lazy = armcl.gguf.quantize(da.from_array(X.T, (512, 40)), "Q4_K", axes=(1, 0), importance=importance)
    assert_same(lazy.compute(), expected)
    assert_same(armcl.prepare(armcl.gguf.quantize, X * 0, "Q4_K", importance=importance)(X), expected)
    assert_same(armcl.gguf.quantize(X.astype("f8"), "Q4_K", importance=importance), expected)
    assert_same(armcl.gguf.quantize(X, "Q8_0", importance=importance), by_gguf("quantize", X, "Q8_0"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch")
def test_importance_may_be_a_tensor_in_a_compiled_torch_graph():
    torch = pytest.importorskip("torch")
    call = torch.compile(
        lambda x, w: armcl.gguf.quantize(x, "Q4_K", importance=w), backend="aot_eager", fullgraph=True
    )
    got = call(torch.from_numpy(X), torch.from_numpy(IMPORTANCE))
    assert_same(got.numpy(), armcl.gguf.quantize(X, "Q4_K", importance=IMPORTANCE))


@pytest.mark.parametrize("name", ["F32", "F16", "BF16"])
def test_floats_are_written_as_the_package_does(name):
    expected = by_gguf("quantize", X.T[:, :45], name)
    assert_same(armcl.gguf.quantize(X[:45], name, axes=(1, 0)), expected)
    out = np.empty_like(expected.view("u1"))
    assert_same(armcl.gguf.quantize(X.T[:, :45], name, out=out), expected.view("u1"))


def test_it_reads_all_that_the_package_does():
    assert {kind.name for kind in gguf.quants._type_traits} | {"F32", "F16"} == armcl.gguf.READS
    assert {*WEIGHED, "Q8_0", "MXFP4", "F32", "F16", "BF16"} == armcl.gguf.WRITES


def test_a_grid_needs_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf.quants", None)
    with pytest.raises(ImportError, match=r"IQ1_S .* pip install gguf"):
        armcl.gguf.dequantize(np.zeros(50, "u1"), "IQ1_S", dtype="float64")


@pytest.mark.parametrize("ratio", [1e5, 1e7, 1e9])
@pytest.mark.parametrize("name", ["Q4_K", "Q5_K", "Q4_1", "Q5_1"])
def test_one_column_of_great_importance_leaves_its_neighbours_their_values(name, ratio):
    importance = np.where(np.arange(1024) % 32 == 5, ratio, 1)
    assert error(armcl.gguf.quantize(X, name, importance=importance), name) < 1.5 * RECORDED[name][0]
