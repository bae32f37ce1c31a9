"""armcl within PyTorch and Numba: training steps, plain calls beside the operator, and tiny compiled jobs."""

import subprocess
import sys
import time
from functools import partial

import numpy as np

import armcl
from armcl._selfcheck.limit import best_times

from .tracks import lead, report, requires

# Each has a float32 shape of about 50 MB, armcl's call and PyTorch's.
STEPS = {
    "patchify": (
        (84, 3, 224, 224),
        lambda x: armcl.rearrange(x, "b c (h p) (w q) -> b (h w) (p q c)", p=16, q=16),
        lambda x: x.view(-1, 3, 14, 16, 14, 16).permute(0, 2, 4, 3, 5, 1).reshape(-1, 196, 768),
    ),
    "nhwc": (
        (64, 64, 56, 56),
        lambda x: armcl.to_layout(x, "NCHW", "NHWC"),
        lambda x: x.permute(0, 2, 3, 1).contiguous(),
    ),
}

PLAIN_CALL = """
import timeit, torch, armcl
x = torch.ones(2, 3, 4, 5)

def share():
    calls = (lambda: armcl.permute(x, (0, 2, 3, 1)), lambda: x.permute(0, 2, 3, 1).contiguous())
    ours, theirs = map(min, zip(*[[timeit.timeit(call, number=1000) for call in calls] for _ in range(100)]))
    return ours / theirs

before = share()
import armcl.torch
print(share() / before)
"""


class Training:
    """Forward and backward, to a dense gradient in `x.grad`."""

    params = (list(STEPS),)
    param_names = ("job",)
    unit = "times as fast"
    timeout = 600

    def over(self, name, prepared):
        torch = requires("torch")
        requires("einops")
        shape, ours, theirs = STEPS[name]
        x = torch.randn(shape, requires_grad=True)
        gradient = torch.randn(theirs(x).shape)

        def step(function):
            x.grad = None
            function(x).backward(gradient)
            return x.grad

        theirs = prepared(torch, theirs)
        if not torch.equal(step(ours), step(theirs)):
            raise RuntimeError(f"the gradients of {name} differ")
        return lead(lambda: step(ours), lambda: step(theirs))

    def track_over_eager(self, name):
        return self.over(name, lambda torch, function: function)

    def track_over_compiled(self, name):
        return self.over(name, lambda torch, function: torch.compile(function, fullgraph=True))


class PlainCall:
    unit = "times as long"

    def track_with_the_operator(self):
        """A tiny tensor's `permute` in a new process, after the operator is registered and before."""
        requires("torch")
        return float(subprocess.check_output([sys.executable, "-c", PLAIN_CALL]))


class Operator:
    unit = "us"

    def track_overhead(self):
        """What a tiny tensor's `permute` takes more if it needs a gradient."""
        x = requires("torch").ones(2, 3, 4, 5)
        calls = [partial(armcl.permute, one, (0, 2, 3, 1)) for one in (x.clone().requires_grad_(), x)]
        through, plain = best_times(calls, rounds=50)
        return (through - plain) * 1e6


class InNumba:
    unit = "us"

    def track_tiny_job(self):
        """A float32 array of shape (4, 5, 6), with both arrays checked at every call."""
        import numba

        @numba.njit
        def each(job, xs, outs):
            for i in range(len(xs)):
                job(xs[i], outs[i])

        xs, outs, times = np.ones((256, 4, 5, 6), np.float32), np.empty((256, 6, 4, 5), np.float32), []
        job = armcl.prepare(armcl.permute, xs[0], (2, 0, 1))
        for _ in range(1000):
            start = time.perf_counter()
            each(job, xs, outs)
            times.append(time.perf_counter() - start)
        return min(times) / len(xs) * 1e6


if __name__ == "__main__":
    report(Training, PlainCall, Operator, InNumba)
