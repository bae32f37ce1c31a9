"""Random jobs on a CUDA device, beside PyTorch. A family is a function from a `random.Random` to a `CudaJob`.

Calls allocate, and are queued back to back, so a time is the host's if that is longer than the device's.
Replaying them from a CUDA graph gives the device's time alone. A lead is PyTorch's time over armcl's. A share
is the time of a device copy that reads and writes as many bytes in all, over armcl's.
"""

from functools import cache
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

from ..gpu_contenders import cuda_copy, cuda_torch_module, queued_times, replayed_times, wait_for_cuda
from . import cuda_arrays, cuda_frames

FAMILIES = {family.__name__: family for family in (*cuda_frames.FAMILIES, *cuda_arrays.FAMILIES)}
SEED, COUNT = 0, 20  # Those that asv tracks.


class Timed(NamedTuple):
    lead: float  # Over eager PyTorch.
    replayed_lead: float
    compiled_lead: float | None
    share: float
    replayed_share: float
    seconds: float
    text: str

    def __str__(self):
        compiled = f"{self.compiled_lead:5.2f}" if self.compiled_lead else "     "
        return (
            f"{self.lead:5.2f} {self.replayed_lead:5.2f} {compiled} | {self.share:4.2f} "
            f"{self.replayed_share:4.2f} | {self.seconds * 1e6:7.1f} us  {self.text}"
        )


LEGEND = (
    "Leads over eager PyTorch, queued and replayed, and over compiled | shares, queued and replayed | time"
)


def timed(job, compiles=False):
    torch, result, theirs = cuda_torch_module(), job.ours(), job.eager()
    if job.tolerance:
        agree = (result.float() - theirs.float()).abs().max() <= job.tolerance
    else:
        agree = torch.equal(result.view(torch.uint8), theirs.view(torch.uint8))
    if not agree:
        raise AssertionError(f"PyTorch gives other values for {job.text}")
    calls = [job.ours, job.eager, cuda_copy((job.bytes_read + result.nbytes) // 2)]
    replayed_ours, replayed_eager, replayed_copy = replayed_times(calls)
    if compiles:
        torch.compiler.reset()  # Jobs of one family share their code, whose recompilations PyTorch limits.
        calls.append(torch.compile(job.eager, dynamic=False))
        calls[-1]()
    ours, eager, copy, *compiled = queued_times(wait_for_cuda, calls, rounds=3)
    return Timed(
        lead=eager / ours,
        replayed_lead=replayed_eager / replayed_ours,
        compiled_lead=compiled[0] / ours if compiles else None,
        share=copy / ours,
        replayed_share=min(copy, replayed_copy) / replayed_ours,  # A graph makes large copies more slowly.
        seconds=ours,
        text=job.text,
    )


def drawn(family, seed, count):
    return (FAMILIES[family](Random(f"cuda {family} {seed} {number}")) for number in range(count))


@cache
def _leads(family):
    return [timed(job).lead for job in drawn(family, SEED, COUNT)]


class RandomJobsCuda:
    params, param_names = (list(FAMILIES),), ("family",)
    unit, timeout = "times eager PyTorch", 600

    def track_mean(self, family):
        return geometric_mean(_leads(family))

    def track_worst(self, family):
        return min(_leads(family))
