"""The functions on Dask arrays, against NumPy: on threads, and on worker processes."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import model
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from model import assert_same
from views import noise, same_bits

import armcl
from armcl._cpu.runtime import pool, threads

FEWER = settings(max_examples=settings().max_examples // 4)
FRAMES, CHUNKS = noise((5, 14, 9, 3), "u1"), ((2, 3), (4, 1, 9), (9,), (2, 1))
NORMALISE = {"axes": (0, 3, 1, 2), "flip": (1, 3), "mean": (120, 110, 100), "scale": 0.3, "channel_axis": 1}
ROWS = {"scale": np.arange(1, 15) / 7, "zero_point": range(14), "axes": (3, 0, 1, 2), "channel_axis": -2}


def jobs(x, library=armcl):
    """One call of each function. The conversions can be taken from `model` instead."""
    floats = library.convert(x, "float32", **NORMALISE)
    return [
        floats,
        library.dequantize(x, **ROWS),
        library.quantize(x.astype("f4"), "int8", **ROWS),
        armcl.permute(x, (2, 0, 3, 1)) if library is armcl else x.transpose(2, 0, 3, 1),
        armcl.to_layout(x, "NHWC", "NCHW") if library is armcl else x.transpose(0, 3, 1, 2),
    ]


def check(lazy, expected, **options):
    """Every chunk is dense, has the shape and dtype that were announced, and holds its part of `expected`."""
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    chunks = dask.compute(*lazy.to_delayed().ravel(), **options)
    for chunk, where in zip(chunks, da.core.slices_from_chunks(lazy.chunks), strict=True):
        assert chunk.flags.c_contiguous
        assert_same(chunk, expected[where])


@st.composite
def chunked(draw, dtype):
    """An array, the same in uneven chunks of which some are empty, and a permutation."""
    sizes = st.lists(st.sampled_from([1, 2, 3, 5, 17, 0]), min_size=1, max_size=3).map(tuple)
    chunks = tuple(draw(st.lists(sizes, min_size=1, max_size=4)))
    x = noise(tuple(map(sum, chunks)), "u1").astype(dtype)
    return x, da.from_array(x, chunks), draw(st.permutations(range(x.ndim)))


@FEWER
@given(st.sampled_from(["u1", ">i4", "f8"]).flatmap(chunked))
def test_permute_matches_numpy(job):
    x, lazy, axes = job
    check(armcl.permute(lazy, axes), x.transpose(axes), scheduler="threads")


@FEWER
@given(st.data())
@pytest.mark.parametrize(
    ("name", "src", "dst"), [("convert", "u1", "f4"), ("quantize", "f4", "i1"), ("dequantize", "u1", "f4")]
)
def test_constants_and_flips_follow_the_chunks(name, src, dst, data):
    x, lazy, axes = data.draw(chunked(src))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    arguments = {"dtype": dst, "axes": axes, "channel_axis": axis}
    count = x.shape[axes[axis]]
    arguments["scale"] = data.draw(st.sampled_from([1 + np.arange(count) / 7, 1.5]))
    arguments["mean" if name == "convert" else "zero_point"] = data.draw(st.sampled_from([range(count), 3]))
    if name == "convert":
        arguments["flip"] = tuple(data.draw(st.sets(st.integers(0, x.ndim - 1))))
    check(getattr(armcl, name)(lazy, **arguments), getattr(model, name)(x, **arguments), scheduler="threads")


def test_a_scalar_and_a_copy_to_fortran_order():
    assert armcl.permute(da.from_array(np.array(7))).compute() == 7
    assert armcl.convert(da.ones(5, "u1").max(), "float32", mean=3).compute() == -2
    chunk = armcl.copy(da.from_array(FRAMES, CHUNKS), order="F").to_delayed()[0, 0, 0, 0].compute()
    assert chunk.flags.f_contiguous
    assert same_bits(chunk, FRAMES[:2, :4, :, :2])


def test_nothing_runs_until_it_is_computed():
    def unreadable(chunk):
        raise OSError("a chunk was read")

    for lazy in jobs(da.from_array(FRAMES, CHUNKS).map_blocks(unreadable, meta=FRAMES[:0, :0, :0, :0])):
        with pytest.raises(OSError, match="a chunk was read"):
            lazy.compute()


def test_chunks_of_unknown_size():
    whole = da.from_array(FRAMES, CHUNKS)
    x, kept = whole[da.arange(5, chunks=(CHUNKS[0],)) != 3], FRAMES[[0, 1, 2, 4]]
    assert_same(armcl.permute(x).compute(), kept.T)
    arguments = NORMALISE | {"flip": (0, 3)}
    assert_same(armcl.convert(x, "f4", **arguments).compute(), model.convert(kept, "f4", **arguments))
    with pytest.raises(ValueError, match=r"unknown size along axis 0.*compute_chunk_sizes"):
        armcl.convert(x, "f4", scale=(1, 2, 3, 4), channel_axis=0)


def test_a_chunk_is_read_as_what_it_is_and_not_as_what_was_announced():
    narrower = da.from_array(FRAMES, CHUNKS).map_blocks(np.copy, dtype="f8")
    assert_same(armcl.convert(narrower, "f4", scale=2).compute(), 2 * FRAMES.astype("f4"))
    wider = da.from_array(FRAMES, CHUNKS).map_blocks(np.repeat, 2, 3, dtype="u1")
    with pytest.raises(ValueError, match="values, but channel_axis 1"):
        armcl.convert(wider, "f4", **NORMALISE).compute()


def test_each_chunk_is_one_task_with_its_neighbours():
    x = da.ones((8, 6, 4), dtype="u1", chunks=(4, 2, 2))
    (lazy,) = dask.optimize(armcl.convert(x + 1, "f4", axes=(2, 0, 1), scale=range(4), channel_axis=0) + 1)
    assert len(lazy.dask) == x.npartitions


def test_names_differ_exactly_where_results_do():
    x, fine = da.from_array(FRAMES, CHUNKS), np.ones(14)
    fine[7] += 2**-40
    changes = [{}, {"flip": 3}, {"mean": (120, 110, 101)}, {"scale": 0.4}, {"axes": (0, 3, 2, 1)}]
    arrays = [
        *[armcl.convert(x, "f4", **NORMALISE | change) for change in changes],
        *[armcl.convert(x, "f8", scale=scale, channel_axis=1) for scale in (fine, np.ones(14))],
        *[armcl.convert(x, "i1", scale=2), armcl.convert(x, "u1", scale=2), armcl.quantize(x, "u1", 2)],
        *[armcl.permute(x), armcl.permute(x + 1), armcl.copy(x), armcl.copy(x, order="F")],
    ]
    assert len({array.name for array in arrays}) == len(arrays)
    assert armcl.to_layout(x, "NHWC", "NCHW").name == armcl.permute(x, np.array([0, -1, 1, 2])).name


def test_another_process_gives_the_same_names_and_needs_no_compiler_for_them():
    script = (
        "import sys, armcl; assert 'dask' not in sys.modules; import dask.array as da;"
        f"x = da.zeros({FRAMES.shape}, dtype='u1', chunks={CHUNKS});"
        f"print(armcl.convert(x, 'f4', **{NORMALISE}).name, armcl.permute(x).name);"
        "assert 'armcl._cpu.program' not in sys.modules"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    names = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    x = da.zeros(FRAMES.shape, dtype="u1", chunks=CHUNKS)
    assert names == [armcl.convert(x, "f4", **NORMALISE).name, armcl.permute(x).name]


def test_graphs_survive_the_standard_pickler():
    copies = pickle.loads(pickle.dumps(jobs(da.from_array(FRAMES, CHUNKS))))
    for lazy, expected in zip(copies, jobs(FRAMES, model), strict=True):
        check(lazy, expected, scheduler="threads")


@pytest.mark.skipif(threads.usable(2) < 2, reason="needs two threads")
@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_a_task_keeps_to_its_thread_and_other_calls_do_not(scheduler):
    x = noise((2048, 2048), "u1")
    lazy = da.from_array(x, -1, name=False)
    with mock.patch.object(pool, "staffed", wraps=pool.staffed) as shared:
        dask.compute(armcl.permute(lazy), armcl.convert(lazy, "f4", scale=2), scheduler=scheduler)
        assert not shared.called
        armcl.permute(x)
        assert shared.called


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: armcl.permute(x, (0, 1, 1, 2)), ValueError, "permute: .*repeats 1 and omits 3"),
        (lambda x: armcl.to_layout(x, "HWC", "CHW"), ValueError, "to_layout: .*names 3 axes"),
        (lambda x: armcl.permute(x.astype(object)), TypeError, "references"),
        (lambda x: armcl.permute(da.ma.masked_equal(x, 0)), TypeError, "pass dask.array.ma.getdata"),
        (lambda x: armcl.convert(x, "f4", mean=x.mean()), TypeError, "mean is lazy"),
        (lambda x: armcl.convert(x, "f4", mean=(1, 2), channel_axis=3), ValueError, "has extent 3"),
        (lambda x: armcl.convert(x, "f4", mean=(1, 2), channel_axis=4), ValueError, "names axis 4"),
        (lambda x: armcl.quantize(x, "i1", 0), ValueError, "quantize: scale is 0"),
        (lambda x: armcl.permute(x, out=FRAMES.T.copy()), TypeError, r"store\(out\)"),
        (lambda x: armcl.convert(x, "u1", out=FRAMES.copy()), TypeError, r"store\(out\)"),
        (lambda x: armcl.permute(FRAMES.T, out=x), TypeError, "out is a Dask array"),
        (lambda x: armcl.permute_inplace(x, None), TypeError, "x is on Dask.*use permute"),
        (armcl.explain, TypeError, "pass one of them"),
        (lambda x: armcl.permute(dask.delayed(FRAMES)), TypeError, r"lazy dask.*compute\(\)"),
    ],
)
def test_mistakes_are_refused_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call(da.from_array(FRAMES, CHUNKS))


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, processes=True) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_every_function_on_worker_processes(client):
    for lazy, expected in zip(jobs(da.from_array(FRAMES, CHUNKS)), jobs(FRAMES, model), strict=True):
        check(lazy, expected, scheduler=client)


def test_workers_start_no_pool_for_large_chunks(client):
    def state():
        from numba.np.ufunc import parallel

        return os.getpid(), parallel._is_initialized

    x = da.arange(4 * 1024 * 1024, dtype="u4", chunks=1024 * 1024).reshape(4096, 1024)
    lazy = armcl.permute(x).rechunk((256, -1))
    check(lazy, np.arange(x.size, dtype="u4").reshape(x.shape).T, scheduler=client)
    pids, started = zip(*client.run(state).values(), strict=True)
    assert len({*pids, os.getpid()}) == 3
    assert not any(started)


def test_the_documented_recipe_reorders_a_store(client, tmp_path, capsys):
    page = (Path(__file__).parents[1] / "docs/large-arrays.md").read_text(encoding="utf-8")
    recipe = {"__name__": "recipe"}
    exec(re.search(r"```python\n(import dask.*?)```", page, re.DOTALL)[1], recipe)
    source, target, volume = str(tmp_path / "zyxc"), str(tmp_path / "czyx"), noise((21, 30, 26, 3), "u2")
    zarr.open_array(source, mode="w", shape=volume.shape, chunks=(4, 30, 16, 3), dtype="u2")[:] = volume
    with client.as_current():
        recipe["reorder"](source, target, (1, 10, 16, 20))
    result = zarr.open_array(target, mode="r")
    assert result.chunks == (1, 10, 16, 20)
    assert same_bits(result[:], volume.transpose(3, 0, 1, 2))
    assert "100%" in capsys.readouterr().err
