"""What a call costs besides moving bytes: dispatch, planning, and the first call of a process."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from functools import partial

import numpy as np

import armcl

from .tracks import report, requires

AXES = (0, 2, 3, 1)


class TinyCall:
    def setup(self):
        self.x = np.ones((2, 3, 4, 5), np.float32)
        self.out = armcl.permute(self.x, AXES)

    def time_permute(self):
        armcl.permute(self.x, AXES)

    def time_permute_into_out(self):
        armcl.permute(self.x, AXES, out=self.out)


class TinyTensor:
    def setup(self):
        self.x = requires("torch").ones(2, 3, 4, 5)
        self.time_permute()

    def time_permute(self):
        armcl.permute(self.x, AXES)

    def time_pytorch(self):
        self.x.permute(0, 2, 3, 1).contiguous()


def microseconds(*functions, calls=2000):
    """The best time of each, in turns."""
    turns = [[timeit.timeit(function, number=calls) for function in functions] for _ in range(25)]
    return np.min(turns, 0) * 1e6 / calls


class Tiny:
    """On a float32 array of shape (4, 5, 6)."""

    unit = "times as long"

    def arrays(self):
        return np.ones((4, 5, 6), np.float32), np.ones((6, 4, 5), np.float32)

    def over_permute(self, function):
        x, out = self.arrays()
        ours, permute = microseconds(function, lambda: armcl.permute(x, (2, 0, 1), out=out))
        return ours / permute

    def track_permute(self):
        x = self.arrays()[0]
        return microseconds(lambda: armcl.permute(x, (2, 0, 1)))[0]

    track_permute.unit = "microseconds"

    def track_job_over_copyto(self):
        x, out = self.arrays()
        job = armcl.prepare(armcl.permute, x, (2, 0, 1))
        ours, numpy = microseconds(lambda: job(x, out), lambda: np.copyto(out, x.transpose(2, 0, 1)))
        return ours / numpy

    def track_convert_over_permute(self):
        x, out = self.arrays()
        x = x.astype(np.uint8)
        return self.over_permute(lambda: armcl.convert(x, "float32", axes=(2, 0, 1), scale=0.5, out=out))

    def track_necast_over_permute(self):
        src, cast = self.arrays()[0], armcl.NECast()
        cast.configure(*map(armcl.Tensor.from_numpy, (src, src.astype("i1"))), armcl.ConvertPolicy.SATURATE)
        return self.over_permute(cast.run)


class NewShape:
    """The first call for images of 50 to 200 KB."""

    params, param_names = (["permute", "convert"],), ("function",)
    unit = "microseconds"

    def track_first_call(self, function):
        call = partial(armcl.permute, axes=(2, 0, 1))
        if function == "convert":
            call = partial(armcl.convert, dtype="float32", axes=(2, 0, 1), scale=1 / 255)
        times, memory = [], np.ones(1 << 18, np.uint8)
        for shape in itertools.product(range(130, 256, 5), range(130, 256, 3), [3]):
            x, start = np.ndarray(shape, np.uint8, memory), time.perf_counter()
            call(x)
            times.append(time.perf_counter() - start)
        return np.median(times) * 1e6


class RowScales:
    """`quantize` of (50000, 16), with new scales for its rows at each call."""

    unit = "times as long"

    def calls(self):
        x, rng = np.ones((50000, 16), np.float32), np.random.default_rng(0)
        scales = itertools.cycle(rng.uniform(1, 2, (8, len(x))).astype(np.float32))
        return (
            lambda: armcl.quantize(x, "int8", next(scales), channel_axis=0),
            lambda: armcl.quantize(x, "int8", 1.5),
        )

    def track_over_one_scale(self):
        rows, one = microseconds(*self.calls(), calls=20)
        return rows / one

    def track_retained(self):
        call = self.calls()[0]
        call()
        tracemalloc.start()
        timeit.timeit(call, number=1000)
        retained = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return retained / 1e6

    track_retained.unit = "MB after 1,000 calls"


class FirstCall:
    """A whole process that permutes once, over one that compiles an empty function."""

    params = (["empty", "warm"], [64, 2048])
    param_names = ("cache", "side")
    unit = "times an empty function"
    timeout = 300

    def track_ratio(self, cache, side):
        ours = f"import armcl, numpy; armcl.permute(numpy.ones(({side}, {side}), 'f4'))"
        empty = "import numba; numba.njit(lambda: None)()"
        times = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as folder:
                if cache == "warm":
                    seconds(ours, folder)
                times.append((seconds(ours, folder), seconds(empty, folder)))
        ours, empty = map(min, zip(*times, strict=True))
        return ours / empty


def seconds(script, cache):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    report(Tiny, NewShape, RowScales, FirstCall)
