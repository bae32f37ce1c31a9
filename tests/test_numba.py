"""Prepared jobs called from a user's compiled code."""

import gc
import os
import pickle
import subprocess
import sys
import weakref

import model
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.errors import TypingError
from test_refusals import refused
from views import noise, same_bits

import armcl

X, AXES = np.arange(120, dtype=np.float32).reshape(4, 5, 6), (2, 0, 1)
JOB = armcl.prepare(armcl.permute, X, AXES)


@numba.njit(nogil=True)
def run(job, x, out):
    return job(x, out)


def test_one_compiled_function_serves_every_job():
    options = {"axes": AXES, "flip": 1, "mean": np.arange(6), "scale": 0.5, "channel_axis": 0}
    converter, out = armcl.prepare(armcl.convert, X, "float32", **options), np.empty((6, 4, 5), np.float32)
    assert run(JOB, X, out) is out
    assert same_bits(out, X.transpose(AXES))
    compiled = len(run.signatures)
    assert same_bits(
        run(pickle.loads(pickle.dumps(converter)), X, out), model.convert(X, "float32", **options)
    )
    assert len(run.signatures) == compiled


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(st.integers(0, 40), min_size=3, max_size=3), st.permutations(range(3)), st.data())
def test_views_of_one_buffer_behave_as_if_x_were_read_first(shape, axes, data):
    size = np.prod(shape)
    before, steps = noise((3 * size + 1,), "f4"), data.draw(st.tuples(*[st.sampled_from([1, -1])] * 3))
    first, second = (data.draw(st.integers(0, 2 * size)) for _ in "xo")
    got, expected = before.copy(), before.copy()

    def sides(memory):
        x = memory[first : first + size].reshape(shape)[tuple(slice(None, None, step) for step in steps)]
        return x, memory[second : second + size].reshape([shape[axis] for axis in axes])

    sides(expected)[1][...] = sides(before)[0].transpose(axes)
    x, out = sides(got)
    run_any(armcl.prepare(armcl.permute, x, axes), x, out)
    assert same_bits(got, expected)


@numba.njit((numba.typeof(JOB), numba.float32[:, :, :], numba.float32[:, :, :]))
def run_any(job, x, out):
    job(x, out=out)


def test_a_large_job_runs_at_any_alignment():
    x, memory = noise((3, 1001, 703), "f4"), np.empty(3 * 1001 * 703 + 3, np.float32)
    job = armcl.prepare(armcl.permute, x, (0, 2, 1))
    for start in (0, 3):
        out = memory[start : start + x.size].reshape(3, 703, 1001)
        assert same_bits(run(job, x, out), x.transpose(0, 2, 1))


def test_a_frame_is_passed_as_its_one_plane_and_float16_as_its_bits():
    plane = noise((72, 64), "u1")
    job = armcl.prepare(armcl.preprocess, armcl.Frame("NV12", plane), 20, dtype="float16", scale=0.5)
    out = run(job, plane, np.empty((3, 20, 20), np.uint16))
    assert same_bits(out.view(np.float16), job(armcl.Frame("NV12", plane)))


def test_no_axes_and_records():
    x = np.array((1.5, 7), [("a", "f4"), ("b", "i4")])
    assert same_bits(run(armcl.prepare(armcl.copy, x), x, np.zeros_like(x)), x)


@pytest.mark.parametrize(
    ("x", "out", "text"),
    [
        (X[:3], (6, 4, 5), "x has shape (3, 5, 6), but the job was prepared for shape (4, 5, 6)"),
        (X, (6, 5, 4), "out has shape (6, 5, 4), but the job was prepared for shape (6, 4, 5)"),
        (X[0], (6, 4, 5), "x has shape (5, 6), but"),
        (X.view("i4"), (6, 4, 5), "x has dtype int32, but the job was prepared for dtype float32"),
        (X[::-1], (6, 4, 5), "x has byte strides (-120, 24, 4), but"),
    ],
)
def test_another_array_is_refused_with_no_byte_written(x, out, text):
    out = np.zeros(out, np.float32)
    with refused(ValueError, f"permute: {text}"):
        run(JOB, x, out)
    assert not out.any()


def test_what_types_show_is_refused_at_compile_time():
    out = np.zeros((6, 4, 5), np.float32)
    out.flags.writeable = False
    with refused(TypingError, "out is read-only"):
        run(JOB, X, out)
    with refused(TypingError, "must be arrays"):
        run(JOB, X, 1)
    with refused(TypingError, "allocate out first"):
        numba.njit(lambda job, x: job(x))(JOB, X)


def test_jobs_that_need_python_say_so():
    gaps = np.zeros(3, np.dtype([("a", "u1"), ("b", "i4")], align=True))
    for job, text in [
        (armcl.prepare(armcl.preprocess, [noise((4, 4), "u1")] * 2), "has several arrays"),
        (armcl.prepare(armcl.copy, gaps), "writes records with gaps"),
    ]:
        with refused(TypeError, text):
            run(job, X, X.copy())


def test_a_job_lives_as_long_as_compiled_code_can_reach_it():
    job, out = armcl.prepare(armcl.permute, X, AXES), np.empty((6, 4, 5), np.float32)
    function, alive = (lambda held: numba.njit(lambda x, out: held(x, out)))(job), weakref.ref(job)
    assert same_bits(function(X, out), X.transpose(AXES))
    assert alive() is not None

    job = armcl.prepare(armcl.permute, X, AXES)
    alive, jobs = weakref.ref(job), numba.typed.List([job])
    run(job, X, out)
    del job
    gc.collect()
    assert jobs[0] is alive()
    del jobs
    gc.collect()
    assert alive() is None


SCRIPT = """
import sys
import numpy as np
import armcl

assert "numba" not in sys.modules
import numba

@numba.njit(parallel=True, cache=True)
def each(job, xs, outs, short):
    for i in numba.prange(len(xs)):
        job(xs[i, : 4 - (i == short)], outs[i])

xs, outs = np.random.default_rng(0).random((64, 4, 5)), np.zeros((64, 5, 4))
job = armcl.prepare(armcl.permute, xs[0])
each(job, xs, outs, -1)
print(np.array_equal(outs, xs.transpose(0, 2, 1)), sum(each.stats.cache_hits.values()))
for short in (0, 63):
    try:
        each(job, xs, outs, short)
    except SystemError as error:
        print(error.__cause__)
"""


def test_prange_from_the_cache_and_no_thread_drops_an_error(tmp_path):
    (tmp_path / "user.py").write_text(SCRIPT, encoding="utf-8")
    for hits, layer in enumerate(["workqueue", "default"]):
        environment = {**os.environ, "NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2"}
        done = subprocess.run(
            [sys.executable, tmp_path / "user.py"], env=environment, text=True, capture_output=True
        )
        first, *errors = done.stdout.splitlines() or [done.stderr]
        assert first == f"True {hits}"
        assert [error.startswith("permute: x has shape (3, 5), but") for error in errors] == [True, True]
