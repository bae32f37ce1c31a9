"""Prepared jobs, and the cache under every call."""

import gc
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import model
import numpy as np
import pytest
from hypothesis import given
from test_converting_kernels import KINDS
from test_refusals import refused
from views import check, copies, noise, same_bits

import armcl

FRAME = noise((48, 64, 3), "u1")
NORMALISE = {"axes": (2, 0, 1), "flip": 2, "mean": (1, 2, 3), "scale": 0.5, "channel_axis": 0}
CALLS = {
    "permute": ([(2, 0, 1)], {}),
    "to_layout": (["hwc", "chw"], {}),
    "copy": ([], {"order": "F"}),
    "convert": (["float32"], NORMALISE),
    "quantize": (["int8", np.arange(1, 65)], {"zero_point": 3, "channel_axis": 1}),
    "dequantize": ([0.5, 7], {}),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("pickled", [False, True])
def test_a_job_gives_what_its_function_does(name, pickled):
    function, (args, kwargs), other = getattr(armcl, name), CALLS[name], noise(FRAME.shape, "u1", 1)
    job, expected = armcl.prepare(function, FRAME, *args, **kwargs), function(other, *args, **kwargs)
    job = pickle.loads(pickle.dumps(job)) if pickled else job
    assert same_bits(job(other), expected)
    assert job(other).strides == expected.strides
    out = np.zeros_like(expected)
    assert job(other, out=out) is out
    assert same_bits(out, expected)


@given(copies())
def test_a_job_copies_between_any_strides_at_other_addresses(pair):
    src, dst = pair
    job = armcl.prepare(armcl.copy, src.over(src.buffer(3)), out=dst.over(dst.buffer(4)))
    check(job, src._replace(offset=src.offset + 5), dst._replace(offset=dst.offset + 3))


@given(model.jobs(KINDS, 1 << 14))
def test_any_prepared_conversion_matches_the_model(case):
    name, (src, src_type), (dst, dst_type), arguments = case
    before, got, expected = model.buffers(*case)
    x, out = src.over(before).view(src_type), dst.over(got).view(dst_type)
    job = armcl.prepare(getattr(armcl, name), x, out=out, **arguments)
    assert np.array_equal(got, dst.buffer(2))
    job(x, out)
    assert np.array_equal(got, expected)
    model.assert_same(job(x), out)


def test_a_job_keeps_its_constants_but_not_its_examples():
    x, out, scales = np.ones((99, 2), "f4"), np.empty((99, 2), "f4"), np.arange(99, dtype="f4")
    job = armcl.prepare(armcl.convert, x, "f4", scale=scales, channel_axis=0, out=out)
    examples = [weakref.ref(array) for array in (x, out, scales)]
    scales[:] = 0
    del x, out, scales
    assert [example() for example in examples] == [None] * 3
    assert job(np.ones((99, 2), "f4"))[:, 1].tolist() == list(range(99))


@pytest.mark.parametrize(
    ("x", "out", "text"),
    [
        (FRAME[1:], None, "x has shape (47, 64, 3), but the job was prepared for shape (48, 64, 3)"),
        (FRAME.view("i1"), None, "x has dtype int8, but the job was prepared for dtype uint8"),
        (
            FRAME[::-1],
            None,
            "x has byte strides (-192, 3, 1), but the job was prepared for strides (192, 3, 1)",
        ),
        (FRAME, np.zeros((3, 48, 65), "f4"), "out has shape (3, 48, 65)"),
        (
            FRAME,
            np.zeros((3, 48, 64), "i4"),
            "out has dtype int32, but the job was prepared for dtype float32",
        ),
        (FRAME, np.zeros((3, 48, 64), "f4", "F"), "out has byte strides (4, 12, 576)"),
    ],
)
def test_another_array_is_refused_with_the_difference(x, out, text):
    job = armcl.prepare(armcl.convert, FRAME, "float32", **NORMALISE)
    with refused(ValueError, f"convert: {text}"):
        job(x, out)
    assert out is None or not out.any()


def test_the_stride_of_a_unit_axis_is_no_difference():
    batch = noise((4, 6, 5), "f4")
    job = armcl.prepare(armcl.permute, batch[:1])
    assert same_bits(job(batch[2][None]), batch[2:3].T)


def test_a_job_reads_all_before_it_writes():
    x = noise((300, 300), "u2")
    expected = x.T.copy()
    assert same_bits(armcl.prepare(armcl.permute, x)(x, x), expected)


def test_threads_share_a_job():
    frames = noise((16, 480, 640, 3), "u1")
    job, batch = armcl.prepare(armcl.convert, frames[0], "f4", **NORMALISE), np.empty((16, 3, 480, 640), "f4")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, frames, batch))
    assert same_bits(batch, np.stack([model.convert(frame, "f4", **NORMALISE) for frame in frames]))


def test_a_job_takes_torch_tensors_and_arrays_alike():
    torch = pytest.importorskip("torch")
    job = pickle.loads(pickle.dumps(armcl.prepare(armcl.convert, torch.tensor(FRAME), "f4", **NORMALISE)))
    assert same_bits(job(torch.tensor(FRAME)).numpy(), model.convert(FRAME, "f4", **NORMALISE))
    assert same_bits(job(FRAME), model.convert(FRAME, "f4", **NORMALISE))


def test_a_printed_job_explains_its_conversion_and_explain_is_a_job():
    job = armcl.prepare(armcl.convert, FRAME, "float16", **NORMALISE)
    for text in ("result   float16 (3, 48, 64)", "flip     axes (2,)", "mean and scale", "kernel   convert"):
        assert text in str(job)
    assert "mean and scale" in job._repr_html_()
    assert str(armcl.explain(FRAME, (2, 0, 1))) == str(armcl.prepare(armcl.permute, FRAME, (2, 0, 1)))


@pytest.mark.parametrize("function", [np.transpose, armcl.permute_inplace, armcl.explain, FRAME])
def test_only_functions_that_make_a_result_are_prepared(function):
    with refused(TypeError, "that make a new result: "):
        armcl.prepare(function, FRAME)


def test_preparing_refuses_what_the_function_does():
    with refused(ValueError, "quantize: scale is 0.0"):
        armcl.prepare(armcl.quantize, FRAME, "int8", 0)


def test_a_plan_gives_the_same_bits_before_and_after_it_is_ranked():
    x = noise((401, 503), "f4")
    assert all(same_bits(armcl.permute(x), x.T) for _ in range(12))


def test_a_changed_list_or_array_is_a_changed_constant():
    for scale in ([1.0, 2.0], np.array([1.0, 2.0], "f4"), np.arange(50, dtype="f4")):
        for value in (5, 6):
            scale[1] = value
            assert armcl.convert(np.ones(len(scale), "f4"), "f4", scale=scale, channel_axis=0)[1] == value


def retained(work):
    gc.collect()
    tracemalloc.start()
    work()
    gc.collect()
    try:
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_fresh_constants_are_not_kept():
    x, rng = np.ones((50000, 16), "f4"), np.random.default_rng(0)

    def work(calls=100):
        for _ in range(calls):
            armcl.quantize(x, "int8", rng.uniform(1, 2, 50000), channel_axis=0)

    work(5)
    assert retained(work) < 400_000  # One set of scales. Less is the tables of its trials.


def test_endless_new_shapes_keep_a_bounded_number_of_bytes():
    x = np.ones(1 << 16, "u2")
    armcl.permute(x.reshape(256, 256))

    def work():
        for rows in range(3000, 4500):  # Each has a table of 8 bytes a row.
            armcl.permute(x[: 9 * rows].reshape(rows, 9))

    assert 1 << 20 < retained(work) < 20e6


def test_a_small_job_checks_each_array_that_it_is_given():
    x, out = np.arange(120, dtype="f4").reshape(4, 5, 6), np.zeros((6, 4, 5), "f4")
    job = armcl.prepare(armcl.permute, x, (2, 0, 1))
    assert np.array_equal(job(x, out), x.transpose(2, 0, 1))
    frozen = np.zeros_like(out)
    frozen.flags.writeable = False
    beyond = np.lib.stride_tricks.as_strided(np.zeros(7, "f4"), x.shape, x.strides)
    for source, result in [
        (x[:3], out),
        (x[::-1], out),
        (x.view("i4"), out),
        (x[None], out),
        (beyond, out),
        (x, frozen),
        (x, out[::-1]),
        (x, out.view("i4")),
    ]:
        out.fill(0)
        with pytest.raises(ValueError, match="permute: "):
            job(source, result)
        assert not out.any()
    expected = x.transpose(2, 0, 1).copy()
    assert np.array_equal(job(x, x.reshape(out.shape)), expected)
