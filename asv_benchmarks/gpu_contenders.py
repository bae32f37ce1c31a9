"""The contenders on a GPU, in the form that `contenders` describes. Their calls only queue work."""

import os
from functools import cache, partial
from time import perf_counter

import numpy as np

import armcl

from .tracks import requires

_TURN = 0.004  # Seconds.


def queued_times(wait, functions, rounds=5):
    """The best time of each function, in seconds, over calls that are queued back to back and then awaited.

    So a time is the device's, unless the host takes longer to make a call than the device to run it.
    """

    def turn(function, calls):
        start = perf_counter()
        for _ in range(calls):
            result = function()
        wait(result)
        return (perf_counter() - start) / calls

    # A first turn may fill the allocator's pool. That would make turns so short that their start counts.
    counts = [max(int(_TURN / min(turn(function, 2), turn(function, 2))), 3) for function in functions]
    turns = [list(map(turn, functions, counts)) for _ in range(rounds)]
    return np.min(turns, axis=0).tolist()


def wait_for_cuda(result):
    import torch

    if hasattr(result, "block_until_ready"):
        result.block_until_ready()
    torch.cuda.synchronize()


def cuda_torch_module():
    """asv skips a benchmark that raises NotImplementedError."""
    torch = requires("torch")
    if not torch.cuda.is_available():
        raise NotImplementedError("there is no CUDA device")
    return torch


def cuda_copy(nbytes):
    """A plain copy of so many bytes."""
    torch = cuda_torch_module()
    src, dst = (torch.ones(nbytes, dtype=torch.uint8, device="cuda") for _ in range(2))
    return partial(dst.copy_, src)


def replayed_times(functions, calls=10):
    """The best time of each function in a CUDA graph, which leaves out the host's."""
    torch = cuda_torch_module()
    graphs = [torch.cuda.CUDAGraph() for _ in functions]
    for graph, function in zip(graphs, functions, strict=True):
        function()
        with torch.cuda.graph(graph):
            for _ in range(calls):
                function()
    return np.divide(queued_times(wait_for_cuda, [graph.replay for graph in graphs], 2), calls).tolist()


def cuda_share(ours, nbytes):
    """The time of a plain copy that reads and writes `nbytes` in all, over that of a queued call."""
    ours()
    own, plain = queued_times(wait_for_cuda, [ours, cuda_copy(nbytes // 2)])
    return plain / own


def _tensors(x, case):
    import torch

    source = torch.from_numpy(x).cuda()
    out = torch.zeros([x.shape[axis] for axis in case.axes], dtype=source.dtype, device="cuda")
    return source, out, [partial(out.view(-1).copy_, source.view(-1))]


def cuda_armcl(x, case):
    source, out, plain = _tensors(x, case)
    return partial(armcl.permute, source, case.axes, out=out), lambda: out.cpu().numpy(), plain


def cuda_torch(x, case):
    source, out, plain = _tensors(x, case)
    return partial(out.copy_, source.permute(case.axes)), lambda: out.cpu().numpy(), plain


def cuda_cupy(x, case):
    import cupy

    *tensors, plain = _tensors(x, case)
    source, out = map(cupy.from_dlpack, tensors)
    return partial(cupy.copyto, out, source.transpose(case.axes)), out.get, plain


def cuda_xla(x, case):
    """XLA takes each result from its own pool. Donating a buffer instead halves its speed on a GPU."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_enable_x64", True)
    source = jax.device_put(x, jax.devices("gpu")[0])
    run = partial(jax.jit(lambda x: x.transpose(case.axes)), source)
    return run, lambda: np.array(run()), _tensors(x, case)[2]


@cache
def _queue():
    return armcl.CLScheduler.get().queue()


def opencl_armcl(x, case):
    import pyopencl
    import pyopencl.array

    source = pyopencl.array.to_device(_queue(), x)
    out = pyopencl.array.zeros(_queue(), tuple(x.shape[axis] for axis in case.axes), x.dtype)
    plain = partial(pyopencl.enqueue_copy, _queue(), out.data, source.data)
    return partial(armcl.permute, source, case.axes, out=out), out.get, [plain]


GPUS = {
    "cuda": (
        partial(queued_times, wait_for_cuda),
        {"armcl": cuda_armcl, "PyTorch": cuda_torch, "CuPy": cuda_cupy, "XLA": cuda_xla},
    ),
    "opencl": (partial(queued_times, lambda result: _queue().finish()), {"armcl": opencl_armcl}),
}
