"""armcl in a process that is not its own: one that forks, patches its threads, or handles signals itself."""

import sys
import textwrap

import pytest
from test_processes import forks, run

# `forks_while(start)` forks once another thread has called `reached()` from within `start`, and the child
# then makes the same call. That thread goes on after a moment, since a fork may rightly wait for it.
FORKING = """
import signal, time

parent, there = os.getpid(), threading.Event()

def reached():
    if os.getpid() == parent and not there.is_set():
        there.set()
        time.sleep(0.5)

def forks_while(call):
    there.clear()
    thread = threading.Thread(target=call)
    thread.start()
    assert there.wait(60)
    if not (pid := os.fork()):
        signal.alarm(30)
        call()
        os._exit(0)
    thread.join()
    return os.waitpid(pid, 0)[1]
"""


def forking(script):
    return run(FORKING + textwrap.dedent(script))


@forks
@pytest.mark.parametrize(
    "call",
    [
        "armcl.preprocess(np.zeros((n, 9, 3), 'u1'), n)",
        "armcl.pad(np.zeros((n, 9)), 1)",
        "armcl.quantize_dynamic(np.ones((n, 32), 'f4'), 'int8', block=32)",
    ],
)
def test_a_child_forked_while_another_thread_plans_a_new_shape_can_plan_too(call):
    script = f"""
        import armcl, itertools
        from armcl._cpu.runtime.launch import Launch
        sizes, call = itertools.count(5), lambda n: {call}
        call(4)
        made = Launch.__init__
        Launch.__init__ = lambda *args, **kwargs: (reached(), made(*args, **kwargs))[1]
        print(forks_while(lambda: call(next(sizes))))
    """
    assert forking(script) == ["0"]


@forks
@pytest.mark.parametrize(
    ("library", "module", "call"),
    [
        ("dask.array", "armcl._arrays.dasks", "armcl.permute(dask.array.ones((2, 3)))"),
        ("xarray", "armcl._functions.dimensions", "armcl.permute(xarray.DataArray([1], dims='a'), ['a'])"),
        ("numpy", "ml_dtypes", "armcl.convert(np.ones(3, 'f4'), 'bfloat16')"),
        ("torch", "armcl._arrays.torches", "armcl.permute(torch.ones(2, 3))"),
    ],
)
def test_a_child_forked_while_another_thread_imports_on_first_use_can_import_too(library, module, call):
    pytest.importorskip(library)
    script = f"""
        import armcl, {library}
        from importlib.machinery import SourceFileLoader
        transposes(8)
        run_module = SourceFileLoader.exec_module
        def slowly(loader, module):
            if module.__name__ == {module!r}:
                reached()
            run_module(loader, module)
        SourceFileLoader.exec_module = slowly
        print(forks_while(lambda: {call}))
    """
    assert forking(script) == ["0"]


@forks
def test_a_child_forked_while_another_thread_finds_an_opencl_device_can_look_too():
    pytest.importorskip("pyopencl")
    script = """
        import armcl, contextlib
        from armcl._gpu import opencl
        opencl.default_context = lambda: (reached(), 1 / 0)
        def call():
            with contextlib.suppress(ZeroDivisionError):
                armcl.CLScheduler.get().default_init()
        print(forks_while(call))
    """
    assert forking(script) == ["0"]


def test_large_and_small_copies_end_under_gevent():
    pytest.importorskip("gevent")
    script = """
        from gevent import monkey, spawn
        monkey.patch_all()
        print(transposes(1500), transposes(LARGE), *[one.get() for one in map(spawn, [transposes] * 2)])
    """
    assert run(script) == ["True"] * 4


@pytest.mark.parametrize(
    "other", ["transposes(99, 'u2')", pytest.param("os.fork() or os._exit(0)", marks=forks)]
)
def test_a_function_that_names_a_job_compiles_while_another_thread_waits_for_the_compiler(other):
    script = f"""
        import armcl, numba, time
        from numba.core.compiler_lock import global_compiler_lock
        x = np.arange(6.0).reshape(2, 3)
        job = armcl.prepare(armcl.permute, x)
        thread = threading.Thread(target=lambda: {other})
        with global_compiler_lock:  # As Numba holds it throughout.
            thread.start()
            time.sleep(0.5)
            result = numba.njit(lambda x, out: job(x, out))(x, np.empty((3, 2)))
        thread.join()
        print((result == x.T).all())
    """
    assert run(script) == ["True"]


def test_kernels_follow_the_compilers_target_and_not_the_machines_name(tmp_path):
    script = """
        import platform
        other = "AMD64" if platform.machine().lower() in ("aarch64", "arm64") else "ARM64"
        platform.machine = lambda: other
        import armcl
        x = np.linspace(0, 255, 48 * 3).reshape(6, 8, 3)
        print(transposes(200), (armcl.convert(x, "f2") == x.astype("f2")).all())
        print(armcl.preprocess(np.full((6, 8, 3), 7, "u1"), 5).mean())
    """
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["True", "True", "7.0"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs sigaction")
def test_the_first_calls_leave_the_process_as_it_was():
    script = """
        import armcl, ctypes, faulthandler, random, signal, warnings
        faulthandler.register(signal.SIGINT, chain=True)  # A handler that Python's `signal` knows nothing of.
        signal.siginterrupt(signal.SIGINT, False)
        def state():
            handlers = []
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGSEGV, signal.SIGPIPE):
                action = ctypes.create_string_buffer(256)
                ctypes.CDLL(None).sigaction(number, None, action)
                handlers += action.raw[:16], action.raw[136:140], signal.getsignal(number)  # Linux's fields.
            return handlers, dict(os.environ), list(warnings.filters), random.getstate(), np.geterr()
        before = state()
        print(transposes(1500), transposes(LARGE), armcl.pad(np.ones(1), 1, constant_values=2).sum())
        print(state() == before)
    """
    assert run(script) == ["True", "True", "5.0", "True"]
