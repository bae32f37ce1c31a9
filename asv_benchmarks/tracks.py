"""Run asv's `track_` benchmarks without asv, and print them."""

import itertools
import re
import sys
from importlib import import_module

from tqdm import tqdm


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
        tqdm.write(f"{line:<52}{figure}")
