"""What a call costs besides moving bytes: dispatch, planning, and the first call of a process."""

import itertools
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import armcl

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
        try:
            import torch
        except ImportError:
            raise NotImplementedError("PyTorch is not installed") from None
        self.x = torch.ones(2, 3, 4, 5)
        self.time_permute()

    def time_permute(self):
        armcl.permute(self.x, AXES)

    def time_pytorch(self):
        self.x.permute(0, 2, 3, 1).contiguous()


class NewShape:
    """Arrays of 1 to 60 KB, in more shapes than the cache of plans holds."""

    def setup(self):
        shapes = itertools.product(range(1, 4), range(5, 17), range(6, 18), range(7, 19))
        arrays = [np.ones(shape, np.float32) for shape in shapes]
        for x in arrays:
            armcl.permute(x, AXES)
        self.arrays = itertools.cycle(arrays)

    def time_plan_and_permute(self):
        armcl.permute(next(self.arrays), AXES)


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
