"""Print armcl's share of the copy limit beside those of its peers, case by case."""

import argparse
import multiprocessing
import re
from collections import defaultdict
from statistics import geometric_mean

from tqdm import tqdm

import armcl

from .cases import random_cases, suite
from .contenders import DEVICES, measure


class Worker:
    """Measures in another process, which is replaced if a peer stalls."""

    def __init__(self, patience):
        self.patience, self.pool = patience, None

    def measure(self, device, name, case):
        """What `measure` returns, or None if a peer is missing, fails or stalls."""
        self.pool = self.pool or multiprocessing.get_context("spawn").Pool(
            1, armcl.set_num_threads, [armcl.get_num_threads()]
        )
        try:
            return self.pool.apply_async(measure, (device, name, case)).get(self.patience)
        except multiprocessing.TimeoutError:
            self.pool.terminate()
            self.pool, fault = None, f"took more than {self.patience} s"
        except Exception as error:
            if name.startswith("armcl"):
                raise
            fault = repr(error)[:100]
        tqdm.write(f"  ({name} on {case.name}: {fault})")
        return None


def main():
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.compare", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression over group/name")
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    parser.add_argument("--only", nargs="+", metavar="CONTENDER", help="such as: armcl NumPy")
    parser.add_argument("--seed", type=int, default=0, help="for the 100 random shapes")
    parser.add_argument("--megabytes", type=float, default=0, help="leave out smaller cases")
    parser.add_argument("--patience", type=float, default=60, help="seconds for one contender on one case")
    options = parser.parse_args()
    known = list(DEVICES[options.device][1])
    names = options.only or known
    if set(names) - set(known):
        parser.error(f"--only takes some of {', '.join(known)}")

    worker, shares, behind = Worker(options.patience), defaultdict(lambda: defaultdict(list)), []
    print(f"{'case':<26}{'MB':>6}{'limit GB/s':>11}" + row(names))
    cases = [
        case
        for case in [*suite().values(), *random_cases(100, options.seed)]
        if case.nbytes >= options.megabytes * 1e6 and re.search(options.pattern, f"{case.group}/{case.name}")
    ]
    for case in tqdm(cases, leave=False, disable=None):
        times = {name: pair for name in names if (pair := worker.measure(options.device, name, case))}
        for name, (seconds, limit) in times.items():
            shares[case.group][name].append(limit / seconds)
            if "armcl" in times and seconds < times["armcl"][0] and not name.startswith("armcl"):
                behind.append(f"{case.name} ({name} by {times['armcl'][0] / seconds - 1:.0%})")
        speed = max((case.nbytes / limit / 1e9 for _, limit in times.values()), default=0)
        cells = [f"{shares[case.group][name][-1]:.2f}" if name in times else "-" for name in names]
        tqdm.write(f"{case.name:<26}{case.nbytes / 1e6:6.1f}{speed:11.1f}" + row(cells))

    print(f"\n{'geometric mean (worst)':<43}" + row(names))
    for group, found in shares.items():
        cells = [f"{geometric_mean(found[n]):.2f} ({min(found[n]):.2f})" if found[n] else "-" for n in names]
        print(f"{group:<43}" + row(cells))
    print("A peer is faster on:", ", ".join(behind) or "no case")


def row(cells):
    return "".join(f"{cell:>14}" for cell in cells)


if __name__ == "__main__":
    main()
