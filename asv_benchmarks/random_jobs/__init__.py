"""Whole jobs drawn at random, each beside what a user would write instead. They find the slow corners.

Every contender allocates a dense result, and must give armcl's values. A lead is the best peer's time over
armcl's. A family is a function from a `random.Random` to a `Job`.
"""

import time
from functools import cache
from random import Random
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import armcl

from ..tracks import requires
from . import arrays, frames, pictures

FAMILIES = {family.__name__: family for family in (*frames.FAMILIES, *pictures.FAMILIES, *arrays.FAMILIES)}
SEED, COUNT = 0, 20  # Those that asv tracks.


class Timed(NamedTuple):
    lead: float
    seconds: float
    text: str


def timed(job):
    ours = np.asarray(job.ours())
    for theirs in [np.asarray(peer()) for peer in job.peers]:
        if not np.array_equal(ours, theirs):
            np.testing.assert_allclose(ours.astype("f4"), theirs, 0, job.tolerance, err_msg=job.text)
    calls = job.ours, *job.peers
    times = [np.inf] * len(calls)
    for _ in range(4):
        for i, call in enumerate(calls):
            time.sleep(0.01)  # A peer's threads may still be spinning.
            for _ in range(5):
                start = time.perf_counter()
                call()
                times[i] = min(times[i], time.perf_counter() - start)
    return Timed(min(times[1:]) / times[0], times[0], job.text)


def drawn(family, seed, count):
    return (FAMILIES[family](Random(f"{family} {seed} {number}")) for number in range(count))


def use_threads(count):
    for setter in (armcl.set_num_threads, requires("cv2").setNumThreads, requires("torch").set_num_threads):
        setter(count)


@cache
def _leads(family, threads):
    use_threads(threads)
    return [timed(job).lead for job in drawn(family, SEED, COUNT)]


class RandomJobs:
    params, param_names = (list(FAMILIES), [1, 2]), ("family", "threads")
    unit, timeout = "times the best peer", 600

    def track_mean(self, family, threads):
        return geometric_mean(_leads(family, threads))

    def track_worst(self, family, threads):
        return min(_leads(family, threads))
