"""`permute_inplace` beside `fastremap.asfortranarray`. Run as a module, this prints them side by side.

Both turn a C-ordered array into Fortran order where it lies, which is to reverse its axes.
"""

import argparse
import re
import tracemalloc
from statistics import geometric_mean

import numpy as np
from tqdm import tqdm

import armcl
from armcl._selfcheck.limit import best_times, plain_copies

from .cases import Case, random_cases
from .contenders import as_bytes

SHAPES = {
    "cube": [("uint8", (384,) * 3), ("uint16", (512,) * 3), ("float32", (301,) * 3), ("uint64", (390,) * 3)],
    "volume": [
        ("uint8", (1024, 768, 100)),
        ("uint16", (181, 1217, 361)),
        ("uint32", (512, 512, 128)),
        ("uint64", (640, 480, 200)),
    ],
    "prime": [
        ("uint8", (7919, 10007)),
        ("uint16", (1009, 100003)),
        ("float32", (11003, 10007)),
        ("float64", (1000003, 7)),
    ],
}
CASES = {
    case.name: case
    for group, rows in SHAPES.items()
    for dtype, shape in rows
    for case in [
        Case(group, f"{group}-{'x'.join(map(str, shape))}-{dtype}", dtype, shape, (2, 1, 0)[-len(shape) :])
    ]
}


def measure(case, peer):
    """Seconds for armcl, the copy limit and, if `peer`, fastremap. A wrong result raises."""
    x, out = case.buffers()
    contenders = [lambda: armcl.permute_inplace(x, case.axes)]
    if peer:
        import fastremap

        contenders.append(lambda: fastremap.asfortranarray(x).T)
    for run in contenders:
        armcl.permute(x, case.axes, out=out)
        if not np.array_equal(as_bytes(run()), as_bytes(out)):
            raise RuntimeError(f"a contender got {case.name} wrong")
    plain = plain_copies(x, out)
    times = best_times([*plain, *contenders])
    return times[len(plain)], min(times[: len(plain)]), times[-1] if peer else None


def extra_bytes(x, axes):
    """The most that one call holds at once, with its kernels loaded."""
    tracemalloc.start()
    armcl.permute_inplace(x, axes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class InPlace:
    params = (list(CASES),)
    param_names = ("case",)

    def setup(self, name):
        self.case = CASES[name]
        self.x = self.case.buffers()[0]
        self.time_permute_inplace(name)

    def time_permute_inplace(self, name):
        armcl.permute_inplace(self.x, self.case.axes)

    def track_extra_bytes(self, name):
        return extra_bytes(self.x, self.case.axes)

    track_extra_bytes.unit = "bytes"


class Ratios:
    """Over all the cases, from one run."""

    timeout = 1200

    def setup_cache(self):
        return [measure(case, peer=True) for case in CASES.values()]

    setup_cache.timeout = timeout

    def track_times_fastremap(self, rows):
        return geometric_mean(peer / ours for ours, _, peer in rows)

    def track_least_times_fastremap(self, rows):
        return min(peer / ours for ours, _, peer in rows)

    def track_share_of_the_copy_limit(self, rows):
        return geometric_mean(limit / ours for ours, limit, _ in rows)

    unit = "ratio"


def main():
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.inplace", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression over the cases' names")
    parser.add_argument("--random", type=int, metavar="N", help="instead, N seeded shapes and permutations")
    options = parser.parse_args()
    cases = random_cases(options.random, 0, 50e6, 500e6) if options.random else CASES.values()

    shares, ratios = [], []
    print(
        f"{'case':<30}{'MB':>6}{'extra MB':>10}{'armcl ms':>10}{'share':>7}{'fastremap ms':>14}{'ratio':>7}"
    )
    cases = [case for case in cases if re.search(options.pattern, case.name)]
    for case in tqdm(cases, leave=False, disable=None):
        ours, limit, peer = measure(case, peer=not options.random)
        extra = extra_bytes(np.empty(case.shape, case.dtype), case.axes)
        shares.append(limit / ours)
        line = (
            f"{case.name:<30}{case.nbytes / 1e6:6.0f}{extra / 1e6:10.1f}{ours * 1e3:10.1f}{shares[-1]:7.2f}"
        )
        if peer:
            ratios.append(peer / ours)
            line += f"{peer * 1e3:14.0f}{ratios[-1]:7.1f}"
        tqdm.write(line)
    for label, found in (("share of the copy limit", shares), ("times as fast as fastremap", ratios)):
        if found:
            print(f"{label}: geometric mean {geometric_mean(found):.2f}, worst {min(found):.2f}")


if __name__ == "__main__":
    main()
