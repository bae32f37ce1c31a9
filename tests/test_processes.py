"""Threads, forks and the JIT cache. Each test is a process of its own, because a failure aborts or hangs."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import armcl

PRELUDE = """
import os, sys, threading, multiprocessing, numpy as np

def transposes(side=1024, dtype="f4"):
    import armcl
    x = np.arange(side * side).astype(dtype).reshape(side, side)
    return bool((armcl.permute(x) == x.T).all())

def pool_started():
    from numba.np.ufunc import parallel
    return parallel._is_initialized

def workers():
    from armcl._cpu.runtime import pool
    return pool.staff - 1

LARGE = 4200  # The side of a matrix that goes to Numba's pool.
"""

layers = pytest.mark.parametrize("layer", ["omp", "workqueue"])
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def start(script, cwd=None, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    inherited = {name: value for name, value in os.environ.items() if name != "ARMCL_NUM_THREADS"}
    environment = {"NUMBA_NUM_THREADS": "2", **environment}
    return subprocess.Popen(
        command,
        cwd=cwd,
        env=inherited | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    with process:
        try:
            printed, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    if "No threading layer could be loaded" in errors:
        pytest.skip("this system has no OpenMP")
    assert process.returncode == 0, errors
    return printed.split()


def run(script, **options):
    return finish(start(script, **options))


def test_importing_armcl_imports_neither_numba_nor_an_extra():
    assert run("import armcl; print({'numba', 'llvmlite', 'torch', 'jax'} & set(sys.modules))") == ["set()"]


@layers
def test_concurrent_callers_all_get_right_results(layer):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(6) as pool:
            others = pool.map(transposes, [900 + i % 5 if i % 12 else LARGE for i in range(60)])
            print(all(transposes() for _ in range(20)), all(others), transposes(LARGE), pool_started())
    """
    assert run(script, NUMBA_THREADING_LAYER=layer) == ["True"] * 4


@forks
@layers
def test_workers_forked_after_a_parallel_copy_finish(layer):
    script = """
        print(transposes() and transposes(LARGE), pool_started())
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(transposes, [1024, LARGE]))
    """
    assert run(script, NUMBA_THREADING_LAYER=layer) == ["True"] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process that it was forked")
def test_a_worker_that_imports_armcl_after_the_fork_finishes():
    script = """
        import numba
        numba.njit(parallel=True)(lambda x: x.sum())(np.ones(100000))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(transposes, [LARGE]))
    """
    assert run(script, NUMBA_THREADING_LAYER="omp") == ["True"]


@forks
def test_forking_while_another_thread_makes_the_first_call_does_not_hang(tmp_path):
    script = """
        import armcl, signal, time
        thread = threading.Thread(target=transposes)
        thread.start()
        children = []
        for pause in (0.05, 0.3, 1, 1):
            time.sleep(pause)
            if not (pid := os.fork()):
                signal.alarm(90)
                os._exit(0 if transposes(300, "u2") else 1)
            children.append(pid)
        print(*[os.waitpid(pid, 0)[1] for pid in children])
    """
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["0"] * 4


@forks
@layers
def test_data_loader_workers_finish_and_torch_keeps_its_thread_count(layer):
    pytest.importorskip("torch")
    script = """
        import armcl, torch
        torch.set_num_threads(1)
        print(transposes(LARGE), torch.get_num_threads() == 1)
        frames = torch.rand(4, 600, 500, 3)
        loader = torch.utils.data.DataLoader(
            frames, num_workers=2, multiprocessing_context="fork",
            collate_fn=lambda batch: armcl.to_layout(batch[0], "HWC", "CHW"),
        )
        print(torch.equal(torch.stack(list(loader)), frames.permute(0, 3, 1, 2)))
    """
    assert run(script, NUMBA_THREADING_LAYER=layer) == ["True"] * 3


def test_the_start_method_can_still_be_set_and_exit_handlers_can_copy():
    script = """
        import atexit
        atexit.register(lambda: print(transposes(1000)))
        print(transposes() and transposes(LARGE), pool_started())
        multiprocessing.set_start_method("spawn")
    """
    assert run(script) == ["True"] * 3


@pytest.mark.parametrize(
    "method", sorted({"spawn", "forkserver"} & {*multiprocessing.get_all_start_methods()})
)
def test_a_spawned_worker_keeps_to_one_thread_unless_it_is_told_otherwise(method):
    script = f"""
        import armcl
        x = np.ones((1500, 1500), "f4")
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            for _ in range(2):
                print(pool.apply(armcl.get_num_threads), pool.apply(armcl.permute, [x]).all())
                print(pool.apply(eval, ["__import__('sys').modules['armcl._cpu.runtime.pool'].staff"]))
                pool.apply(armcl.set_num_threads, [2])
    """
    assert run(script) == ["1", "True", "1", "2", "True", "2" if method == "spawn" else "1"]


def test_a_slow_thread_takes_only_a_small_bite_of_its_region():
    """The worker stalls in its first range until the caller has done the rest."""
    script = """
        import ctypes, time
        from armcl._cpu.runtime.launch import Launch
        caller, done, begun = threading.get_ident(), {True: 0, False: 0}, threading.Event()

        @ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)
        def routine(table, src, dst, constants, work, first, stop):
            is_slow = threading.get_ident() != caller
            begun.set() if is_slow else begun.wait(60)
            done[is_slow] += stop - first
            while is_slow and sum(done.values()) < 1000:
                time.sleep(0.01)

        Launch(ctypes.cast(routine, ctypes.c_void_p).value, 0, 1000, 1e9, 0).run(0, 0)
        print(done[True], done[False])
    """
    slow, quick = map(int, run(script))
    assert (0 < slow <= 1000 / 12, slow + quick) == (True, 1000)


def test_one_thread_starts_no_pool():
    script = "import armcl; print(armcl.get_num_threads(), transposes(LARGE), pool_started(), workers())"
    assert run(script, ARMCL_NUM_THREADS="1") == ["1", "True", "False", "0"]


def test_more_threads_than_the_pool_has_is_no_error():
    script = "import armcl; armcl.set_num_threads(np.int8(99)); print(armcl.get_num_threads(), transposes())"
    assert run(script) == ["99", "True"]


def test_a_bad_count_in_the_environment_is_named():
    process = start("transposes()", ARMCL_NUM_THREADS="many")
    assert "ARMCL_NUM_THREADS is 'many'" in process.communicate()[1]


def test_processes_fill_one_cache_at_once_and_a_damaged_one_is_survived(tmp_path):
    cache, dtypes = {"NUMBA_CACHE_DIR": str(tmp_path)}, ["u1", "u2", "u4", "u8"]
    racing = [start(f"print(transposes(200, {dtype!r}))", **cache) for dtype in dtypes]
    assert [finish(process) for process in racing] == [["True"]] * 4

    everything = f"print(all(transposes(200, dtype) for dtype in {dtypes}))"
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    assert run(everything, **cache) == ["True"]
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")} != {}

    for path in tmp_path.rglob("*.nbi"):
        path.write_bytes(b"")
    assert run("print(transposes(200))", **cache) == ["True"]


def test_an_install_with_nowhere_to_write_works(tmp_path):
    """Files stand where the cache folders would go, which stops even the superuser."""
    shutil.copytree(
        Path(armcl.__file__).parent, tmp_path / "armcl", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in (tmp_path / "armcl").rglob("__init__.py"):
        (blocked := package.with_name("__pycache__")).touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    script = "import armcl; print(transposes(200), armcl.__file__.startswith(os.getcwd()))"
    assert run(script, cwd=tmp_path, **places) == ["True", "True"]
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_new_shape_compiles_nothing():
    script = """
        from numba.core.event import install_recorder
        transposes(1024), transposes(200), transposes(4000)
        with install_recorder("numba:compiler_lock") as recorder:
            print(all(transposes(side) for side in (99, 333, 1500, 3001)), len(recorder.buffer))
    """
    assert run(script) == ["True", "0"]


def test_disabling_numbas_compiler_is_named():
    assert "NUMBA_DISABLE_JIT is set" in start("transposes()", NUMBA_DISABLE_JIT="1").communicate()[1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs timers and each thread's own time")
def test_interrupts_at_any_moment_leave_every_thread_at_work():
    script = """
        import armcl, random, signal, time
        x = np.ones((700, 700), "f4")
        out, large = armcl.permute(x), np.ones((LARGE, LARGE), "f4")
        armcl.permute(large)
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        for _ in range(1500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 6e-4))
                for _ in range(1000):  # Python drops an interrupt that lands in a finalizer.
                    armcl.permute(x, out=out)
            except KeyboardInterrupt:
                pass
        for array in (large[:2000], large):
            before = time.process_time() - time.thread_time()
            for _ in range(20):
                armcl.permute(array)
            print(time.process_time() - time.thread_time() - before > 0.005)
    """
    assert run(script) == ["True", "True"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("module", ["numba.core.types", "numba.core.registry", "numba.cpython.listobj"])
def test_an_interrupt_while_numba_loads_costs_only_that_call(module):
    script = f"""
        import armcl, signal
        class Interrupter:
            def find_spec(self, name, *_):
                if name == {module!r}:
                    sys.meta_path.remove(self)
                    signal.raise_signal(signal.SIGINT)
        sys.meta_path.insert(0, Interrupter())
        try:
            transposes(200)
        except KeyboardInterrupt:
            print("interrupted", transposes(200))
    """
    assert run(script) == ["interrupted", "True"]


def test_short_copies_use_sleeping_workers_and_leave_numbas_pool_alone():
    script = """
        import time
        print(all(transposes(1500) for _ in range(3)), workers(), pool_started())
        time.sleep(0.05)
        before = time.process_time()
        time.sleep(0.2)
        print(time.process_time() - before < 0.02)
    """
    assert run(script, OPENBLAS_NUM_THREADS="1") == ["True", "1", "False", "True"]


def test_dask_flips_under_query_planning():
    pytest.importorskip("dask", "2025.2")
    script = """
        import armcl, dask.array as da
        x = np.arange(35).reshape(5, 7)
        lazy = armcl.convert(da.from_array(x, (2, 3)), "f4", axes=(1, 0), flip=(0, 1))
        print(np.array_equal(lazy.compute(), x[::-1, ::-1].T))
    """
    assert run(script, DASK_ARRAY__QUERY_PLANNING="True") == ["True"]
