"""What is particular to CUDA: streams, graphs and the array libraries' own rules. All need a GPU."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_tools import CUPY, OPENCL, TORCH, needs, refused
from views import noise, same_bits, shifted

import armcl

pytestmark = [needs("torch"), needs("cupy")]
CYCLES = 200_000_000  # About a tenth of a second.


@pytest.fixture
def torch():
    import torch

    armcl.permute(torch.ones(2, 3, device="cuda")).cpu()  # Loading the kernels may wait for the device.
    return torch


@pytest.fixture
def cupy():
    import cupy

    return cupy


class Foreign:
    def __init__(self, array, stream):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"stream": stream}


class Dlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_the_copy_runs_on_pytorchs_current_stream_and_the_host_does_not_wait(torch):
    host, stream = noise((301, 203), "i4"), torch.cuda.Stream()
    late, x = TORCH.put(host), torch.zeros(301, 203, dtype=torch.int32, device="cuda")
    out = x.new_zeros(203, 301)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(CYCLES)
        x.copy_(late)
        armcl.permute(x, out=out)
        assert not stream.query()
    stream.synchronize()
    assert same_bits(TORCH.get(out), host.T)


def test_the_copy_runs_on_cupys_current_stream(torch, cupy):
    host, ours = noise((300, 200), "i4"), torch.cuda.Stream()
    late, x = TORCH.put(host), cupy.zeros((300, 200), "i4")
    torch.cuda.synchronize()
    with torch.cuda.stream(ours):
        alias = torch.from_dlpack(x)
        torch.cuda._sleep(CYCLES)
        alias.copy_(late)
    with cupy.cuda.Stream.from_external(ours):
        result = armcl.permute(x)
    ours.synchronize()
    assert same_bits(result.get(), host.T)


@pytest.mark.parametrize("kind", ["torch", "interface", "both protocols"])
def test_a_source_on_another_librarys_stream_is_waited_for_and_then_waits(torch, cupy, kind):
    host, theirs = noise((300, 200), "i4"), torch.cuda.Stream()
    late, x = TORCH.put(host), torch.zeros(300, 200, dtype=torch.int32, device="cuda")
    out = cupy.zeros((200, 300), "i4")
    torch.cuda.synchronize()
    with torch.cuda.stream(theirs), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(CYCLES)
        x.copy_(late)
        lent = x if kind == "torch" else Foreign(x, theirs.cuda_stream)
        if kind == "both protocols":
            vars(lent).update(vars(Dlpack(x)))
        armcl.permute(lent, out=out)
        x.zero_()
    torch.cuda.synchronize()
    assert same_bits(out.get(), host.T)


def test_a_thread_without_a_context_can_launch_and_is_left_without_one(torch):
    from cuda.bindings import driver

    host = noise((30, 20), "i4")
    x, out = TORCH.put(host), TORCH.put(np.zeros((20, 30), "i4"))

    def contexts():
        before = int(driver.cuCtxGetCurrent()[1])
        armcl.permute(x, out=out)
        return before, int(driver.cuCtxGetCurrent()[1])

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(contexts).result() == (0, 0)
    assert same_bits(TORCH.get(out), host.T)


def test_a_pytorch_graph_replays_new_shapes_and_overlaps_on_new_data(torch):
    x, square = torch.zeros(7, 33, 65, device="cuda"), torch.zeros(90, 90, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = armcl.permute(x, (2, 0, 1))
        armcl.permute(square, out=square)
    for _ in range(2):  # The graph must not depend on what armcl keeps.
        armcl._jobs.cache.charge(1 << 30)
    for _ in range(2):
        expected = x.normal_().permute(2, 0, 1).clone(), square.normal_().T.clone()
        graph.replay()
        assert torch.equal(result, expected[0])
        assert torch.equal(square, expected[1])


def test_a_cupy_graph_replays(torch, cupy):
    host, x, out = noise((40, 50), "u2"), cupy.zeros((40, 50), "u2"), cupy.zeros((50, 40), "u2")
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        armcl.permute(x, out=out)
        graph = stream.end_capture()
        x.set(host)
        graph.launch()
        assert same_bits(out.get(), host.T)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "bool", "complex64"])
def test_pytorchs_own_dtypes_and_views_move_bit_for_bit(torch, name):
    dtype = getattr(torch, name)
    raw = torch.randint(0, 2 if name == "bool" else 256, (6, 50, 48 * dtype.itemsize), dtype=torch.uint8)
    got = armcl.permute(raw.cuda().view(dtype)[1:, ::3, 5:], (2, 0, 1))
    expected = raw.view(6, 50, 48, -1)[1:, ::3, 5:].permute(2, 0, 1, 3)
    assert got.dtype == dtype
    assert torch.equal(got.view(torch.uint8).cpu().view(expected.shape), expected)


def test_autograd_is_told_of_a_write_and_a_gradient_is_never_lost(torch):
    x, out = torch.ones(2, 3, device="cuda"), torch.zeros(3, 2, device="cuda")
    version = out._version
    armcl.permute(x, out=out)
    assert out._version > version
    with refused(ValueError, "gradient"):
        armcl.permute(x.requires_grad_(), out=out)
    assert armcl.permute(x).grad_fn is not None


@pytest.mark.parametrize("gpu", [TORCH, CUPY], ids=["torch", "cupy"])
@pytest.mark.parametrize(
    "wrap", [lambda x: x, lambda x: Foreign(x, None), Dlpack], ids=["cupy", "cai", "dlpack"]
)
def test_other_cuda_arrays_are_sources(gpu, wrap):
    host = noise((20, 30, 8), "f4")
    out = gpu.put(np.zeros((8, 20, 15), "f4"))
    armcl.permute(wrap(CUPY.put(host)[:, ::2]), (2, 0, 1), out=out)
    assert same_bits(gpu.get(out), host[:, ::2].transpose(2, 0, 1))
    empty = gpu.put(np.zeros((3, 0), "f4"))
    assert armcl.permute(wrap(CUPY.put(np.zeros((0, 3), "f4"))), out=empty) is empty


def test_cupy_arrays_over_borrowed_memory_are_taken_in_any_view(torch, cupy):
    host = noise((300, 200), "i4")
    tensor = TORCH.put(host)
    assert same_bits(armcl.permute(cupy.from_dlpack(tensor)).get(), host.T)
    flipped = cupy.asarray(Foreign(cupy.from_dlpack(tensor)[::-1, ::-1], None))
    assert same_bits(armcl.permute(flipped).get(), host[::-1, ::-1].T)
    windows = cupy.asarray(Foreign(tensor[0].unfold(0, 5, 1), None))
    assert same_bits(armcl.copy(windows).get(), np.lib.stride_tricks.sliding_window_view(host[0], 5))
    with refused(ValueError, "x reaches bytes"):
        armcl.copy(cupy.lib.stride_tricks.as_strided(cupy.from_dlpack(tensor), (2,), (1 << 40,)))


def test_the_byte_offset_of_dlpack_is_kept(torch):
    host = np.arange(24, dtype="i4").reshape(6, 4)
    lent = Dlpack(TORCH.put(host)[:4])
    lent.__dlpack__ = shifted(lent.__dlpack__, 32)
    assert same_bits(TORCH.get(armcl.permute(lent, out=TORCH.put(np.zeros((4, 4), "i4")))), host[2:].T)


def test_threads_that_make_their_first_calls_at_once_share_one_device():
    script = """if True:
        import armcl, torch
        from concurrent.futures import ThreadPoolExecutor
        pairs = [(torch.ones(2, 3, device="cuda"), torch.zeros(3, 2, device="cuda")) for _ in range(8)]
        results = ThreadPoolExecutor(8).map(lambda pair: armcl.permute(pair[0], out=pair[1]), pairs)
        print(sum(results).sum().item())
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["48.0"]


def test_a_cupy_graph_keeps_many_constants_apart_from_later_arrays(torch, cupy):
    host, scales = noise((3000, 4), "u1"), 1 + np.arange(3000) / 8
    x, out = CUPY.put(host), cupy.zeros((3000, 4), "f4")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        armcl.dequantize(x, scales * 2, channel_axis=0, out=out)
        stream.begin_capture()
        armcl.dequantize(x, scales, channel_axis=0, out=out)
        graph = stream.end_capture()
        later = cupy.zeros(3000, "f4")
        graph.launch()
        assert same_bits(out.get(), (host * scales[:, None]).astype("f4"))
        assert not later.any()


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn"])
def test_a_jax_array_is_a_source(torch, monkeypatch, name):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    numpy = pytest.importorskip("jax.numpy")
    x = numpy.arange(6.0).astype(name).reshape(2, 3)
    if x.device.platform != "gpu":
        pytest.skip("needs JAX with CUDA")
    out = armcl.permute(x, out=torch.empty(3, 2, dtype=getattr(torch, name), device="cuda"))
    assert out.float().tolist() == [[0, 3], [1, 4], [2, 5]]


def test_cuda_and_opencl_do_not_mix():
    with refused(ValueError, "x is on cuda:", "out is on OpenCL"):
        armcl.permute(CUPY.put(np.ones((2, 3), "f4")), out=OPENCL.put(np.ones((3, 2), "f4")))


def test_running_out_of_memory_is_the_librarys_own_error(torch):
    with pytest.raises(torch.OutOfMemoryError):
        armcl.permute(torch.ones(1, 1, device="cuda").expand(1 << 20, 1 << 20))


def test_a_missing_device_and_a_failed_build_say_what_to_do(torch, monkeypatch):
    from armcl._gpu import cuda

    with refused(RuntimeError, "CUDA device 99 cannot be used", "nvidia-smi"):
        cuda.CudaDevice(99)
    monkeypatch.setattr(cuda, "source", lambda rule: "no_such_name")
    monkeypatch.setattr(cuda, "compiled", cuda.compiled.__wrapped__)
    with refused(RuntimeError, "could not be built", "armcl[cuda13]"):
        cuda.CudaDevice(0).build()
