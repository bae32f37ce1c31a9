"""Large copies: every case of the suite, random shapes, and extra memory."""

import tracemalloc
from functools import partial
from statistics import geometric_mean
from typing import ClassVar

import armcl
from armcl._selfcheck.limit import best_times, plain_copies

from .cases import Case, random_cases, suite
from .tracks import report

SUITE = suite()


def share(case):
    """The copy limit's time over armcl's."""
    x, out = case.buffers()
    ours, *plain = best_times([partial(armcl.permute, x, case.axes, out=out), *plain_copies(x, out)])
    return min(plain) / ours


class Suite:
    params = (list(SUITE),)
    param_names = ("case",)

    def setup(self, name):
        self.case = SUITE[name]
        self.x, self.out = self.case.buffers()
        self.time_permute(name)

    def time_permute(self, name):
        armcl.permute(self.x, self.case.axes, out=self.out)


class Shares:
    """Ratios within one run, which move less with the machine's load than times do."""

    unit = "share of the copy limit"
    timeout = 600

    def track_geometric_mean(self, group):
        cases = random_cases(100, 0) if group == "random" else [c for c in SUITE.values() if c.group == group]
        return geometric_mean(map(share, cases))

    track_geometric_mean.params = (["ttc57", "field", "random"],)
    track_geometric_mean.param_names = ("group",)

    def track_size(self, megabytes):
        side = {200: 7072, 2000: 22368}[megabytes]
        return share(Case("size", "matrix", "float32", (side, side), (1, 0)))

    track_size.params = ([200, 2000],)
    track_size.param_names = ("megabytes",)


class Kinds:
    """Samples of the kinds of shape that are hardest to move."""

    CASES: ClassVar = {
        "pixels": ("uint8", (2160, 3840, 3), (1, 0, 2)),
        "bytes-8192": ("uint8", (8192, 8192), (1, 0)),
        "bytes-4096": ("uint8", (4096, 4096), (1, 0)),
        "short-runs": ("float32", (1300, 1700, 5), (1, 0, 2)),
        "short-axes": ("uint16", (301, 211, 7, 9), (1, 0, 3, 2)),
        "cached-256k": ("float32", (256, 256), (1, 0)),
        "cached-4m": ("float32", (1000, 1100), (1, 0)),
        "cached-12m": ("float32", (1700, 1800), (1, 0)),
    }
    params, param_names = (list(CASES),), ("kind",)
    unit = "share of the copy limit"

    def track_share(self, kind):
        return share(Case("kinds", kind, *self.CASES[kind]))


class Memory:
    params = (["ttc-40", "matrix-odd-f64", "volume-c-to-f-u8", "frame-4k-rgb-transpose"],)
    param_names = ("case",)

    def setup(self, name):
        self.case = SUITE[name]
        self.x, self.out = self.case.buffers()
        self.peakmem_permute(name)

    def peakmem_permute(self, name):
        armcl.permute(self.x, self.case.axes, out=self.out)

    def track_extra_bytes(self, name):
        """Tables and scratch. A new shape misses the cache of plans, and finds its kernels loaded."""
        x, out = self.x[None], self.out[None]
        tracemalloc.start()
        armcl.permute(x, (0, *[axis + 1 for axis in self.case.axes]), out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_extra_bytes.unit = "bytes"


if __name__ == "__main__":
    report(Kinds)
