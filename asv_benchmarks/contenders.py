"""armcl and its peers, each made to permute into memory that it already has.

A contender takes a case and returns a function to time, a function that reads the result as a NumPy
array, and the plain copies of the same buffers whose best time is the copy limit.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from time import perf_counter

import numpy as np

import armcl
from armcl._selfcheck.limit import best_times, plain_copies

from .cases import Case
from .gpu_contenders import GPUS

WARM_UP = 0.3  # Seconds that each contender runs before it is timed. In those, a plan finds its schedule.

buffers = lru_cache(maxsize=1)(Case.buffers)


def cpu_armcl(case):
    x, out = buffers(case)
    return partial(armcl.permute, x, case.axes, out=out), lambda: out, plain_copies(x, out)


def cpu_numpy(case):
    x, out = buffers(case)
    return partial(np.copyto, out, x.transpose(case.axes)), lambda: out, plain_copies(x, out)


def cpu_torch(case):
    import torch

    x, out = buffers(case)
    run = partial(torch.from_numpy(out).copy_, torch.from_numpy(x).permute(case.axes))
    return run, lambda: out, plain_copies(x, out)


def cpu_xla(case):
    """XLA owns its buffers. Donating the last result lets it write there again."""
    import jax

    jax.config.update("jax_enable_x64", True)
    x, out = buffers(case)
    source, result = (jax.device_put(array.copy(), jax.devices("cpu")[0]) for array in (x, out))
    transpose = jax.jit(lambda x, out: x.transpose(case.axes), donate_argnums=1, keep_unused=True)

    def run():
        nonlocal result
        result = transpose(source, result).block_until_ready()

    return run, lambda: np.array(result), plain_copies(x, out)


def on_gpu(contender, case):
    return contender(buffers(case)[0], case)


DEVICES = {
    "cpu": (best_times, {"armcl": cpu_armcl, "NumPy": cpu_numpy, "PyTorch": cpu_torch, "XLA": cpu_xla}),
    **{
        device: (timer, {name: partial(on_gpu, contender) for name, contender in contenders.items()})
        for device, (timer, contenders) in GPUS.items()
    },
}


@lru_cache(maxsize=1)
def expected(case):
    """NumPy's result as bytes. Threads share the work, which would otherwise take most of a GPU's run."""
    view = buffers(case)[0].transpose(case.axes)
    result, axis = np.empty(view.shape, view.dtype), np.argmax(view.shape)
    with ThreadPoolExecutor() as pool:
        list(pool.map(np.copyto, np.array_split(result, 16, axis), np.array_split(view, 16, axis)))
    return as_bytes(result)


def as_bytes(array):
    return array.reshape(-1).view(np.uint8)


def measure(device, name, case):
    """A contender's time and the copy limit's, from one run. A wrong result raises."""
    timer, contenders = DEVICES[device]
    run, read, plain = contenders[name](case)
    buffers(case)[1].fill(0)
    run()
    if not np.array_equal(as_bytes(read()), expected(case)):
        raise RuntimeError(f"{name} got {case.name} wrong")
    begun = perf_counter()
    while device == "cpu" and perf_counter() - begun < WARM_UP:
        run()
    seconds, *limits = timer([run, *plain])
    return seconds, min(limits)
