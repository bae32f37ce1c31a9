"""The public functions on every kind of GPU array."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import views
from gpu_tools import ALL, RAW, refused
from views import noise, same_bits

import armcl

everywhere, raw = pytest.mark.parametrize("gpu", ALL), pytest.mark.parametrize("gpu", RAW)


@everywhere
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8", "c16"])
def test_the_result_is_a_new_array_of_the_same_kind(gpu, dtype):
    host = noise((2, 3, 40, 50), dtype)
    x = gpu.put(host)
    for result, expected in [
        (armcl.permute(x, (0, 2, 3, 1)), host.transpose(0, 2, 3, 1)),
        (armcl.permute(x), host.T),
        (armcl.to_layout(x, "NCHW", "HWCN"), host.transpose(2, 3, 1, 0)),
        (armcl.copy(x), host),
    ]:
        assert type(result) is type(x)
        assert same_bits(gpu.get(result), expected)
        assert gpu.get(result).flags.c_contiguous
    fortran = gpu.get(armcl.copy(x, order="F"))
    assert same_bits(fortran, host)
    assert fortran.flags.f_contiguous


@everywhere
def test_out_is_returned_and_its_gaps_are_left_alone(gpu):
    host, frame = noise((5, 3), "u1"), np.full((3, 8), 0x55, "u1")
    whole = gpu.put(frame)
    out = whole[:, :5]
    assert armcl.permute(gpu.put(host), (1, 0), out=out) is out
    frame[:, :5] = host.T
    assert same_bits(gpu.get(whole), frame)


@everywhere
@pytest.mark.parametrize("side", [3, 300])
def test_an_array_can_be_its_own_out(gpu, side):
    host = noise((side, side), "f4")
    x = gpu.put(host)
    assert "overlap" in repr(armcl.explain(x, out=x))
    armcl.permute(x, out=x)
    assert same_bits(gpu.get(x), host.T)


@everywhere
def test_a_shifted_copy_reads_its_source_first(gpu):
    host = noise((300_000,), "u2").view("i2")
    x = gpu.put(host)
    armcl.copy(x[:-3], out=x[3:])
    assert same_bits(gpu.get(x)[3:], host[:-3])


@everywhere
def test_empty_and_scalar_arrays_keep_their_shape(gpu):
    empty = gpu.put(np.zeros((2, 0, 3), "f4"))
    assert tuple(armcl.permute(empty, (2, 0, 1)).shape) == (3, 2, 0)
    assert armcl.copy(empty, out=empty) is empty
    assert "nothing to move" in repr(armcl.explain(empty))
    assert same_bits(gpu.get(armcl.permute(gpu.put(np.float32(7)))), np.array(7, "f4"))


@everywhere
@pytest.mark.parametrize(("shape", "axes"), [((4_200_000, 2), (1, 0)), ((70_000, 2, 3), (0, 2, 1))])
def test_extents_past_the_grid_limits_are_right(gpu, shape, axes):
    host = noise(shape, "f2")
    assert same_bits(gpu.get(armcl.permute(gpu.put(host), axes)), host.transpose(axes))


@raw
def test_offsets_past_four_gibibytes_do_not_wrap(gpu):
    pitch, rows = 2**31 + 64, noise((3, 16), "u1")
    memory = gpu.empty(2 * pitch + 16)
    for i, row in enumerate(rows):
        gpu.write(memory, i * pitch, row)
    far = gpu.over(memory, views.View((3, 16), (pitch, 1), 1, 0, 0), "u1")
    assert same_bits(gpu.get(armcl.permute(far)), rows.T)
    assert same_bits(gpu.get(armcl.copy(far)), rows)
    columns = noise((16, 3), "u1", seed=1)
    armcl.permute(gpu.put(columns), out=far)
    assert same_bits(np.array([gpu.get(memory[i * pitch : i * pitch + 16]) for i in range(3)]), columns.T)


@everywhere
def test_twenty_six_axes_can_be_reversed(gpu):
    host = noise((1 << 26,), "u1")
    half = np.arange(1 << 13).reshape((2,) * 13).T.ravel()  # Each index with its bits reversed.
    expected = host.reshape(1 << 13, -1)[half].take(half, axis=1).T
    result = armcl.permute(gpu.put(host).reshape((2,) * 26))
    assert np.array_equal(gpu.get(result.reshape(1 << 13, 1 << 13)), expected)


@everywhere
def test_forty_axes_can_be_reversed(gpu):
    host = noise((1024,), "u1")
    result = armcl.permute(gpu.put(host).reshape((2, 1, 1, 1) * 10))
    assert tuple(result.shape) == (1, 1, 1, 2) * 10
    assert same_bits(gpu.get(result.reshape(1024)), host.reshape((2,) * 10).T.ravel())


@everywhere
def test_bad_arguments_are_refused_with_nothing_written(gpu):
    x, out = gpu.put(noise((2, 3, 4), "f4")), gpu.put(np.zeros((4, 3, 2), "f4"))
    with refused(ValueError, "permute: axes (0, 0, 1) repeats 0"):
        armcl.permute(x, (0, 0, 1), out=out)
    with refused(ValueError, "out has shape (4, 3, 2)", "(2, 4, 3)"):
        armcl.permute(x, (0, 2, 1), out=out)
    with refused(TypeError, "out has dtype float32, but x has int32"):
        armcl.permute(gpu.put(noise((2, 3, 4), "i4")), out=out)
    for call in (armcl.permute, armcl.explain):
        with refused(ValueError, "x is on the CPU, but out is on", "never changes device"):
            call(np.ones((2, 3, 4), "f4"), out=out)
        with refused(ValueError, "but out is on the CPU"):
            call(x, out=np.zeros((4, 3, 2), "f4"))
    assert not gpu.get(out).any()


@raw
def test_views_that_leave_their_buffer_or_overlap_themselves_are_refused(gpu):
    memory, good = gpu.put(np.zeros(1024, "u1")), gpu.put(np.ones((4, 4), "u1"))
    for strides, offset in [((1024, 1), 0), ((-4, 1), 8), ((4, 1), 1009)]:
        stray = gpu.over(memory, views.View((4, 4), strides, 1, offset, 0), "u1")
        with refused(ValueError, "x reaches bytes", "holds 1024"):
            armcl.permute(stray)
        with refused(ValueError, "out reaches bytes"):
            armcl.permute(good, out=stray)
    with refused(ValueError, "out overlaps itself"):
        armcl.permute(good, out=gpu.over(memory, views.View((4, 4), (0, 1), 1, 0, 0), "u1"))
    assert not gpu.get(memory).any()


@everywhere
def test_explain_names_the_device_and_the_kernel(gpu):
    text = repr(armcl.explain(gpu.put(np.zeros((480, 640, 3), "u1")), (2, 0, 1)))
    assert ("OpenCL" if gpu.name == "opencl" else "cuda:") in text
    assert "1-byte units" in text
    assert "16-byte stores" in text


@everywhere
def test_threads_can_call_at_once(gpu):
    hosts = [noise((60 + i, 70), "f4", i) for i in range(8)]
    arrays = list(map(gpu.put, hosts))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(armcl.permute, arrays * 20))
    assert all(same_bits(gpu.get(got), host.T) for got, host in zip(results, hosts * 20, strict=True))


def test_another_cuda_array_needs_an_out():
    class Foreign:
        @property
        def __cuda_array_interface__(self):
            return {"version": 3, "shape": (2, 3), "typestr": "<f4", "data": (4096, False)}

    for call in (armcl.permute, armcl.explain):
        with refused(TypeError, "cannot make", "as out"):
            call(Foreign())
    with refused(TypeError, "out must be", "CuPy"):
        armcl.permute(np.zeros((3, 2), "f4"), out=Foreign())


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)


def test_no_gpu_library_is_imported_until_it_is_needed():
    code = "import sys, armcl; armcl.CLTensor(); armcl.capi\n"
    assert python(code + "print({'pyopencl', 'cuda', 'cupy'} & set(sys.modules))").stdout == "set()\n"


def test_a_missing_extra_is_named():
    code = "import sys, armcl; sys.modules['pyopencl'] = sys.modules['cuda'] = None; from armcl import capi\n"
    done = python(code + "print(capi.AclCreateContext(1)[0].name); armcl.CLScheduler.get().default_init()")
    assert done.stdout == "AclOutOfMemory\n"
    assert "install 'armcl[opencl]'" in done.stderr
    assert "install 'armcl[cuda12]'" in python(code + "armcl._arrays.devices.cuda_device(0)").stderr


def test_a_missing_opencl_device_says_what_to_install():
    code = "import armcl; print(armcl.capi.AclCreateContext(1)[0].name); armcl.CLScheduler.get().queue()"
    done = python(code, PYOPENCL_CTX="no such platform")
    assert done.stdout == "AclRuntimeError\n"
    assert "RuntimeError: there is no OpenCL device to use" in done.stderr
    assert "pyopencl[pocl]" in done.stderr
