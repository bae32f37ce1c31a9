"""Examples of `rearrange`, `stack`, `concatenate` and `pad`, and what they refuse."""

import pickle
import re
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armcl
from armcl import concatenate, pad, rearrange, stack

X = np.arange(24, dtype="i2").reshape(2, 3, 4)


def test_a_reflection_may_be_wider_than_its_axis():
    assert pad([1, 2, 3], (1, 7), "reflect").tolist() == [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2]
    assert pad([1, 2, 3], (1, 7), "SYMMETRIC").tolist() == [1, 1, 2, 3, 3, 2, 1, 1, 2, 3, 3]
    assert pad([9], 2, "reflect").tolist() == [9] * 5


@pytest.mark.parametrize(
    "widths", [1, [2], (1, 2), [(1, 2)], [[1], [0], [2]], np.uint8([[1, 2], [0, 0], [3, 0]]), 0]
)
def test_widths_are_spelled_as_in_numpy(widths):
    assert np.array_equal(
        pad(X, widths, constant_values=(7, 8)), np.pad(X, np.int64(widths), constant_values=(7, 8))
    )


def test_widths_by_axis_and_arrays_without_axes():
    assert np.array_equal(pad(X, {-1: (1, 2), 0: 1}), np.pad(X, [(1, 1), (0, 0), (1, 2)]))
    assert pad(np.array(5), 1).tolist() == 5
    assert stack([np.array(5), np.array(6)]).tolist() == [5, 6]


def test_patterns():
    pytest.importorskip("einops")
    assert rearrange(np.zeros((0, 3, 4)), "b h w -> b (h w)").shape == (0, 12)
    x = np.arange(8).reshape(2, 2, 2)
    assert rearrange(x, "c (h i) (w j) -> (c i j) h w", i=2, j=2).ravel().tolist() == list(range(8))
    assert rearrange(x, "c (h i) (w j) -> (i j c) h w", i=2, j=np.int8(2)).ravel().tolist() == [
        0,
        4,
        1,
        5,
        2,
        6,
        3,
        7,
    ]
    assert np.array_equal(
        rearrange(X, "... x -> x 1 (...) 2"), X.reshape(6, 4).T[:, None, :, None].repeat(2, 3)
    )
    assert not np.shares_memory(rearrange(X, "a b c -> (a b c)"), X)
    grid = rearrange([X + i for i in range(6)], "(r s) c h w -> (r h) (s w) c", r=2, dtype="float32")
    assert np.array_equal(
        grid, np.block([[X + 3 * r + s for s in range(3)] for r in range(2)]).transpose(1, 2, 0)
    )


def test_patterns_need_no_einops(monkeypatch):
    monkeypatch.setitem(sys.modules, "einops", None)
    assert np.array_equal(rearrange(X, "never seen before -> before never seen"), X.transpose(2, 0, 1))


def test_inputs_may_be_any_iterable_of_anything_that_armcl_reads():
    assert np.array_equal(stack(X, np.int64(-1)), np.stack(list(X), -1))
    assert np.array_equal(concatenate(row for row in X), X.reshape(6, 4))
    assert concatenate([[1, 2], np.ma.array([3]), pickle.loads(pickle.dumps(np.array([4])))]).tolist() == [
        1,
        2,
        3,
        4,
    ]
    assert np.array_equal(concatenate([X.T, X[0, 0], X[:0]], None), np.concatenate([X.T, X[0, 0]], None))
    many = [np.full((i % 4, 3), i) for i in range(3000)]
    assert np.array_equal(concatenate(many), np.concatenate(many))


@pytest.mark.parametrize(
    ("dtype", "fill", "held"),
    [
        ("f2", 0.1, 0.0999755859375),
        (">f4", -np.inf, -np.inf),
        ("u8", 2**64 - 1, 2**64 - 1),
        ("i1", 3.0, 3),
        ("?", 1, True),
        ("c8", 1j, 1j),
        ("U3", "ab", "ab"),
        ("M8[s]", np.datetime64(5, "s"), np.datetime64(5, "s")),
    ],
)
def test_a_fill_takes_the_dtype(dtype, fill, held):
    assert stack([np.zeros(1, dtype), np.zeros(2, dtype)], fill=fill)[0, 1] == held


@pytest.mark.parametrize(
    ("name", "fill"),
    [("float8_e4m3fn", np.inf), ("float8_e4m3fn", 1e3), ("float4_e2m1fn", 100), ("float4_e2m1fn", np.nan)],
)
def test_a_small_float_takes_no_fill_beyond_its_range(name, fill):
    x = np.zeros(1, getattr(pytest.importorskip("ml_dtypes"), name))
    assert pad(x, 1, constant_values=3.1)[0] == 3
    with pytest.raises(ValueError, match=f"{name} cannot hold"):
        pad(x, 1, constant_values=fill)


def test_fills_keep_the_sign_of_zero_and_nan():
    found = pad(np.ones((1, 1)), 1, constant_values=[(0.0, -0.0), (np.nan, 0)])
    assert (np.signbit(found[:, 1]).tolist(), np.isnan(found[:, 0]).all()) == ([False, False, True], True)


@pytest.mark.parametrize("count", [5, 50000])
def test_out_may_overlap_any_input(count):
    pytest.importorskip("einops")
    for call in (
        lambda x, **out: concatenate([x[2:], x[:2]], **out),
        lambda x, **out: stack([x[::-1, 1], x[:, 0]], 1, **out),
        lambda x, **out: pad(x[:-3], [(2, 1), (0, 0)], "wrap", **out),
        lambda x, **out: rearrange(
            x, "a b -> b a", **{key: value.reshape(2, -1) for key, value in out.items()}
        ),
        lambda x, **out: rearrange([x[:, 1], x[:, 0]], "b a -> a b", **out),
        lambda x, **out: concatenate(
            [x[2:], x[:2].T], None, **{key: value.ravel() for key, value in out.items()}
        ),
    ):
        x = np.arange(2 * count).reshape(count, 2)
        expected = call(x)
        assert np.array_equal(call(x, out=x), expected)


def test_the_gaps_of_records_in_out_keep_their_bytes():
    gapped = np.dtype({"names": ["a"], "formats": ["i4"], "itemsize": 8})
    x, room = np.ones(2, gapped), np.full(4, -1, "i8")
    concatenate([x, x], out=room.view(gapped))
    assert room.view("i4").tolist() == [1, -1] * 4


def test_jobs_take_lists_like_their_examples():
    job = armcl.prepare(stack, [X, X[:1]], 1, fill=-1)
    assert np.array_equal(pickle.loads(pickle.dumps(job))([X + 1, X[1:]]), stack([X + 1, X[1:]], 1, fill=-1))
    assert "a list of 2 arrays" in str(job)
    with pytest.raises(
        ValueError, match=re.escape("arrays[1] has shape (2, 3, 4), but the job was prepared for")
    ):
        job([X, X])
    with pytest.raises(ValueError, match="a list of 3 arrays"):
        job([X, X[:1], X])
    assert np.array_equal(armcl.prepare(pad, X, 1, "edge")(X + 1), np.pad(X + 1, 1, "edge"))


def test_a_list_of_torch_tensors_gives_a_tensor():
    torch = pytest.importorskip("torch")
    x = torch.arange(24.0).reshape(2, 3, 4).bfloat16()
    assert torch.equal(concatenate([x, x.flip(0)], 1), torch.cat([x, x.flip(0)], 1))
    assert torch.equal(pad(x, {2: 1}, constant_values=0.1), torch.nn.functional.pad(x, (1, 1), value=0.1))
    rows = [torch.arange(3), torch.arange(5)]
    for some in (rows, rows * 20):  # A long list is surveyed at once.
        assert torch.equal(stack(some, fill=-100), torch.nn.utils.rnn.pad_sequence(some, True, -100))
    with pytest.raises(ValueError, match=r"0\.5, which int64 cannot hold"):
        stack(rows, fill=0.5)


def test_a_lazy_data_array_is_read_once_by_a_join_and_never_by_prepare():
    xarray, dask, reads = pytest.importorskip("xarray"), pytest.importorskip("dask.array"), []
    x = xarray.DataArray(
        dask.ones((4, 4)).map_blocks(lambda chunk: reads.append(1) or chunk.copy(), meta=np.ones((0, 0)))
    )
    job = armcl.prepare(stack, [x, x])
    assert not reads
    assert job([x, x]).sum() == 32
    assert len(reads) == 2


def test_dask_arrays_are_sent_to_dasks_own_functions():
    x = pytest.importorskip("dask.array").ones((4, 4))
    for call, name in [
        (lambda: stack([np.ones((4, 4)), x]), "stack"),
        (lambda: concatenate(x), "concatenate"),
        (lambda: pad(x, 1), "pad"),
        (lambda: rearrange(x, "a b -> (b a)"), "reshape"),
    ]:
        with pytest.raises(TypeError, match=f"dask.array.{name}"):
            call()


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (
            lambda o: stack([X, X, X[:1]], out=o),
            ValueError,
            "arrays[2] has shape (1, 3, 4), but arrays[0] has (2, 3, 4)",
        ),
        (lambda o: concatenate([X, X[:, :1]], out=o), ValueError, "only axis 0 may differ"),
        (lambda o: stack([X, X[0]], fill=0, out=o), ValueError, "arrays[1] has shape (3, 4)"),
        (lambda o: stack([X, X.astype(">i2")], out=o), TypeError, "arrays[1] has dtype >i2"),
        (lambda o: stack([X, np.ma.masked_less(X, 2)], out=o), TypeError, "arrays[1] is a masked array"),
        (
            lambda o: stack([X, np.lib.stride_tricks.as_strided(X, X.shape, (99, 8, 2))], out=o),
            ValueError,
            "arrays[1] reaches bytes",
        ),
        (lambda o: stack([], out=o), ValueError, "arrays is empty"),
        (lambda o: stack(3, out=o), TypeError, "a list of arrays, not a int"),
        (lambda o: stack([X], 4, out=o), ValueError, "axis is 4"),
        (lambda o: concatenate(X, X, out=o), TypeError, "axis must be an integer"),
        (lambda o: stack([X], out=o), ValueError, "needs an out of shape (1, 2, 3, 4)"),
        (lambda o: stack([X], fill=40000, out=o), ValueError, "fill is 40000, which int16 cannot hold"),
        (lambda o: stack([X], fill=np.nan, out=o), ValueError, "fill is nan"),
        (lambda o: stack([X.astype("f2")], fill=1e9), ValueError, "float16 cannot hold"),
        (lambda o: pad(X, 1, constant_values=0.5, out=o), ValueError, "constant_values is 0.5"),
        (lambda o: pad(X, [(0, 0), (1, -2), (0, 0)], out=o), ValueError, "pad_width is -2 along axis 1"),
        (lambda o: pad(X, (1, 2, 3), out=o), ValueError, "or 3 such pairs"),
        (lambda o: pad(X, 1.5, out=o), TypeError, "must be an integer, not 1.5"),
        (lambda o: pad(X, 1, "mean", out=o), ValueError, "not 'mean'"),
        (lambda o: pad(X, 1, "edge", constant_values=3, out=o), ValueError, "does not use it"),
        (lambda o: pad(X[:0], 1, "wrap", out=o), ValueError, "cannot widen an empty axis"),
        (
            lambda o: rearrange(X, "a (b p) c -> a b c p", p=2, out=o),
            ValueError,
            "p=2 does not fit shape (2, 3, 4)",
        ),
        (lambda o: rearrange(X, "a b c -> a b", out=o), ValueError, "does not fit"),
        (lambda o: rearrange(X, "a b c", out=o), ValueError, "needs one '->'"),
        (lambda o: pad(X, 2**62), ValueError, "which no memory holds"),
        (lambda o: pad(X, 1, constant_values=np.ma.masked, out=o), TypeError, "must be one value"),
        (lambda o: rearrange(X, "a b c -> a b c r", r=-1, out=o), ValueError, "r is -1"),
        (lambda o: rearrange([X, X[:1]], "... -> ...", out=o), ValueError, "x[1] has shape (1, 3, 4)"),
    ],
)
def test_refusals_name_the_input_and_write_nothing(call, error, text):
    out = np.zeros((2, 2, 3, 4), "i2")
    with pytest.raises(error, match=re.escape(text)):
        call(out)
    assert not out.any()


def onnx_cases():
    from onnx.backend.test.case import node

    names = "pad", "concat", "tile", "spacetodepth", "depthtospace"
    for name in names:
        __import__(f"{node.__name__}.{name}")
    cases = [case for case in node._NodeTestCases if len(case.model.graph.node) == 1]
    return [case for case in cases if case.model.graph.node[0].op_type.lower() in names]


def test_onnxs_node_cases():
    helper, seen = pytest.importorskip("onnx.helper"), set()
    pytest.importorskip("einops")
    for case in onnx_cases():
        (node,), (((x, *rest), (expected,)),) = case.model.graph.node, case.data_sets
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        channels, p = "(c i j)" if given.get("mode") == b"CRD" else "(i j c)", given.get("blocksize")
        if node.op_type == "Pad":
            widths = np.zeros((x.ndim, 2), int)
            widths[rest[2] if len(rest) > 2 else ...] = rest[0].reshape(2, -1).T
            if widths.min() < 0:  # That crops, which is a view.
                continue
            found = pad(
                x, widths, given.get("mode", b"constant").decode(), constant_values=rest[1] if rest[1:] else 0
            )
        elif node.op_type == "Concat":
            found = concatenate([x, *rest], given["axis"])
        elif node.op_type == "Tile":
            axes = range(x.ndim)
            pattern = " ".join(f"a{i}" for i in axes) + " -> " + " ".join(f"(r{i} a{i})" for i in axes)
            found = rearrange(x, pattern, **{f"r{i}": rest[0][i] for i in axes})
        else:
            sides = ["n c (h i) (w j)", f"n {channels} h w"]
            found = rearrange(x, " -> ".join(sides[:: 1 if node.op_type == "SpaceToDepth" else -1]), i=p, j=p)
        assert np.array_equal(found, expected), case.name
        seen.add(node.op_type)
    assert len(seen) == 5


TOKENS = st.sampled_from(
    ["a", "b", "c", "p", "(a p)", "(b c)", "(", ")", "...", "(...)", "1", "2", "()", "_"]
)


@settings(max_examples=5 * settings().max_examples)
@given(st.lists(TOKENS, max_size=4), st.data(), st.sampled_from([{}, {"p": 2}, {"p": 1, "b": 3}]))
def test_patterns_are_taken_and_refused_as_einops_does(left, data, sizes):
    right = data.draw(st.permutations(left)) + data.draw(st.lists(TOKENS, max_size=1))
    pattern, einops = f"{' '.join(left)} -> {' '.join(right)}", pytest.importorskip("einops")
    x = np.arange(24).reshape(
        data.draw(st.sampled_from([(24,), (2, 12), (2, 3, 4), (4, 1, 6), (2, 3, 1, 4)]))
    )
    try:
        expected = einops.repeat(x, pattern, **sizes)
    except einops.EinopsError:
        with pytest.raises(ValueError, match="rearrange: pattern"):
            rearrange(x, pattern, **sizes)
    else:
        assert np.array_equal(rearrange(x, pattern, **sizes), expected)
