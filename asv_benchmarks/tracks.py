"""Run asv's `track_` benchmarks without asv, and print them."""

import itertools
import re
import sys
import time
from importlib import import_module

from tqdm import tqdm

from armcl._selfcheck.limit import best_times

_times = []  # Of the last `lead`.


def lead(ours, *peers, timer=None, turns=4):
    """The best peer's time over armcl's. Pauses let the last turn's threads stop spinning."""

    def turn(function):
        time.sleep(0.03)
        return best_times([function], rounds=4)[0]

    functions = ours, *peers
    ours()
    times = (
        timer(functions)
        if timer
        else [min(own) for own in zip(*[list(map(turn, functions)) for _ in range(turns)], strict=True)]
    )
    _times[:] = times[0], min(times[1:])
    return _times[1] / _times[0]


def requires(module):
    """A peer. asv skips a benchmark that raises NotImplementedError."""
    try:
        return import_module(module)
    except ImportError:
        raise NotImplementedError(f"{module} is not installed") from None


def report(*suites):
    """Those whose line matches the command's argument, a regular expression, if it has one."""
    lines = {
        " ".join([f"{suite.__name__}.{name[6:]}", *map(str, values)]): (suite, name, values)
        for suite in suites
        for name in vars(suite)
        if name.startswith("track_")
        for values in itertools.product(*getattr(suite, "params", ()))
    }
    wanted = [line for line in lines if re.search("".join(sys.argv[1:2]), line)]
    for line in tqdm(wanted, leave=False, disable=None):
        suite, name, values = lines[line]
        method = getattr(suite(), name)
        try:
            figure = f"{method(*values):8.2f} {getattr(method, 'unit', suite.unit)}"
        except NotImplementedError as error:
            figure = f"skipped: {error}"
        both = " ({:.3g} ms against {:.3g})".format(*[1e3 * seconds for seconds in _times]) if _times else ""
        tqdm.write(f"{line:<52}{figure}{both}")
        _times.clear()
