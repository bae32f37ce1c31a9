"""Print what a call costs the host on CUDA: the first, a repeated one, and one with a new shape."""

import math
from functools import partial
from time import perf_counter

import numpy as np

import armcl

from .cases import random_cases, suite


def seconds(function, calls=1):
    start = perf_counter()
    for _ in range(calls):
        function()
    return (perf_counter() - start) / calls


def main():
    import cupy
    import torch

    axes, x = (2, 0, 1), torch.zeros(8, 16, 24, device="cuda")
    out, array = x.new_empty(24, 8, 16), cupy.zeros(x.shape, "f4")
    print(torch.cuda.get_device_name())
    print(f"{'first call':<34}{seconds(partial(armcl.permute, x, axes)):8.2f} s")
    job, view = armcl.prepare(armcl.permute, x, axes), x.permute(axes)
    repeated = {
        "PyTorch's copy_ of a view": lambda: out.copy_(x.permute(axes)),
        "the same, of a view made before": lambda: out.copy_(view),
        "armcl, prepared job": lambda: job(x, out),
        "armcl, convert with out": lambda: armcl.convert(x, "float32", axes=axes, scale=0.5, out=out),
        "armcl, PyTorch tensor": lambda: armcl.permute(x, axes),
        "armcl, PyTorch tensor, with out": lambda: armcl.permute(x, axes, out=out),
        "armcl, CuPy array": lambda: armcl.permute(array, axes),
        "PyTorch": lambda: x.permute(axes).contiguous(),
        "CuPy": lambda: array.transpose(axes).copy(),
    }
    turns = {name: [] for name in repeated}
    for _ in range(50):  # In turn, so that all meet the same state of the machine.
        for name, function in repeated.items():
            torch.cuda.synchronize()  # With room in the queue, the host never waits.
            turns[name].append(seconds(function, 300) * 1e6)
    for name, times in turns.items():
        print(f"{name:<34}{min(times):8.1f} us at best, median {np.median(times):.1f}")

    memory, times = torch.empty(2, 1 << 28, dtype=torch.uint8, device="cuda"), []
    for case in [*suite().values(), *random_cases(100, 0, 1e4)]:
        source, result = memory.view(getattr(torch, case.dtype))[:, : math.prod(case.shape)]
        result = result.view([case.shape[axis] for axis in case.axes])
        times.append(seconds(partial(armcl.permute, source.view(case.shape), case.axes, out=result)))
    median, worst = np.median(times) * 1e6, max(times) * 1e6
    print(
        f"{'new shape, median':<34}{median:8.0f} us\n{f'new shape, worst of {len(times)}':<34}{worst:8.0f} us"
    )


if __name__ == "__main__":
    main()
