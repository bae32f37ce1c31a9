"""Time every candidate schedule of many copies on this machine, and find the prices that rank them best.

    python -m tools.refit measure build/times.pickle --seconds 200
    python -m tools.refit fit build/times.pickle [more times, as with other numbers of threads]

Paste what `fit` prints into `armcl/_cpu/tuning.py`. It also reports the geometric mean of the chosen
candidate's speed over the best one's, for a third of the copies that a trial fit was not shown.
"""

import argparse
import math
import pickle
from functools import partial
from itertools import count
from pathlib import Path
from time import perf_counter

import numpy as np

from armcl._cpu import program
from armcl._cpu.runtime.launch import NO_CONSTANTS, Bound
from armcl._cpu.schedule import candidates, costs
from armcl._cpu.tuning import Prices, Tuning
from armcl._plan.backend import Constant
from armcl._plan.layout import Layout
from armcl._plan.op import COPY, Op, Rule, Scalar, Step
from armcl._plan.plan import Plan, plan_copy
from asv_benchmarks.cases import random_cases

LARGEST = 96e6  # Bytes on a side.
RULES = [
    Rule(Scalar("uint8"), Scalar("float32"), Step.AFFINE),
    Rule(Scalar("float32"), Scalar("int8"), Step.QUANTIZE),
    Rule(Scalar("float32"), Scalar("float16"), Step.CAST),
]
ROUND = [2, 3, 3, 4, 7, 14, 16, 28, 32, 48, 56, 64, 96, 128, 224, 256, 384, 512, 640, 1024, 1920, 2048, 4096]


def sample(number: int) -> Plan:
    """Odd shapes, as the random suite has, or round ones, as models have. Every fourth is converted."""
    rng = np.random.default_rng(number)
    case = random_cases(1, 1000 + number, 2e5, LARGEST)[0]
    shape, axes, size = case.shape, case.axes, np.dtype(case.dtype).itemsize
    rule = RULES[number // 4 % len(RULES)] if number % 4 == 3 else None
    if rule or number % 2:
        size = max(rule.src.size, rule.dst.size) if rule else int(rng.choice([1, 1, 2, 2, 4, 4, 4, 8]))
        shape = axes = ()
        while not 0.7 < math.prod(shape) * size / case.nbytes < 1.3 or list(axes) == sorted(axes):
            shape = tuple(rng.choice(ROUND, rng.integers(2, 6)).tolist())
            axes = tuple(rng.permutation(len(shape)).tolist())
    src = Layout.dense(shape, rule.src.size if rule else size).transposed(axes)
    return plan_copy(
        src, Layout.dense(src.shape, rule.dst.size if rule else size), Op(rule) if rule else COPY
    )


def schedules(plan: Plan, machine: program.Machine, shift: int) -> list:
    return [*candidates.cached(plan, machine), *candidates.streamed(plan, machine, shift)]


def measure(path: Path, seconds: float, first: int) -> None:
    memory = [np.full(int(1.5 * LARGEST), 63, np.uint8) for _ in range(2)]
    src, dst = (array.ctypes.data for array in memory)
    one = np.ones(1, np.float32)
    constants = Bound(*[Constant(one.ctypes.data, 0, one)] * 2)
    machine, rows, stop = program.machine(), [], perf_counter() + seconds
    for number in count(first):
        if perf_counter() > stop:
            break
        plan = sample(number)
        run = partial(timed, src, dst, constants if plan.rule else NO_CONSTANTS)
        ready = [program.launches(plan, found, 1e12) for found in schedules(plan, machine, dst % 64)]
        times, turns = np.zeros(len(ready)), 3 if plan.traffic < 64e6 else 1
        for margin in (np.inf, 2, 1.4, 1.2):  # Only those that might win are worth timing well.
            timing = np.flatnonzero(~(times > margin * (times.min() or 1)))
            run(2 * turns, ready[timing[0]])  # The shared cache takes several runs to fill.
            for i in timing:
                times[i] = min(times[i] or np.inf, run(turns, ready[i]))
        rows.append((number, dst % 64, times))
    path.write_bytes(pickle.dumps((machine[:-1], machine.tuning[:-1], rows)))
    print(f"{len(rows)} copies on {machine.threads} threads")


def timed(src: int, dst: int, constants: tuple, turns: int, launches: tuple) -> float:
    """The best time in nanoseconds. The first turn leaves the caches as this schedule does."""
    best = math.inf
    for _ in range(turns):
        start = perf_counter()
        for launch in launches:
            launch.run(src, dst, constants)
        best = min(best, perf_counter() - start)
    return best * 1e9


def load(paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Counts as (copy, candidate, price), and all threads' times as (copy, candidate). Repeats pad them."""
    counts, times = [], []
    for path in paths:
        facts, sizes, rows = pickle.loads(path.read_bytes())
        machine = program.Machine(*facts, Tuning(*sizes, program.HOST.tuning.prices))
        for number, shift, taken in rows:
            plan = sample(number)
            counts.append([costs.counts(plan, found, machine) for found in schedules(plan, machine, shift)])
            times.append(taken * machine.threads)
            if len(counts[-1]) != len(taken):
                raise SystemExit(f"the candidates have changed since {path} was measured; measure again")
    most = max(map(len, times))
    return tuple(
        np.array([np.resize(row, (most, *np.shape(row)[1:])) for row in rows]) for rows in (counts, times)
    )


def loss(counts: np.ndarray, times: np.ndarray, prices: np.ndarray) -> float:
    """Mostly the time lost by choosing, with near ties shared; partly the error, which sets the scale."""
    predicted, actual = np.log(counts @ prices), np.log(times)
    weights = np.exp((predicted.min(1, keepdims=True) - predicted) / 0.03)
    lost = (weights * actual).sum(1) / weights.sum(1) - actual.min(1)
    error = predicted - actual
    return lost.mean() + 0.5 * error.var(1).mean() + 0.1 * (error.mean(1) ** 2).mean()


def fit(counts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """One price at a time, in ever smaller steps."""
    prices = np.array(program.HOST.tuning.prices).clip(0.01)
    best = loss(counts, times, prices)
    for factor in np.repeat([10, 3, 2, 1.5, 1.25, 1.1, 1.04], 6):
        for i, step in [(i, step) for i in range(len(prices)) for step in (factor, 1 / factor)]:
            tried = prices.copy()
            tried[i] *= step
            if (found := loss(counts, times, tried)) < best - 1e-6:
                prices, best = tried, found
    return prices


def quality(counts: np.ndarray, times: np.ndarray, prices: np.ndarray) -> str:
    ratios = times.min(1) / times[np.arange(len(times)), (counts @ prices).argmin(1)]
    return f"{np.exp(np.log(ratios).mean()):.3f} (worst {ratios.min():.2f}) of the best, in {len(times)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["measure", "fit"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=200)
    parser.add_argument("--first", type=int, default=0, help="the number of the first copy to measure")
    options = parser.parse_args()
    if options.step == "measure":
        return measure(options.paths[0], options.seconds, options.first)
    counts, times = load(options.paths)
    held = np.arange(len(times)) % 3 == 0
    print("present prices:", quality(counts, times, np.array(program.HOST.tuning.prices)))
    print("held out:      ", quality(counts[held], times[held], fit(counts[~held], times[~held])))
    prices = fit(counts, times)
    print("fitted on all: ", quality(counts, times, prices))
    print(Prices(*[float(f"{price:.2g}") if price >= 0.01 else 0 for price in prices]))


if __name__ == "__main__":
    main()
