"""The cases that armcl is timed on.

`permute.jsonl` has one a line, in NumPy order. Its `ttc57` group is the 57 transpositions on which
Springer, Su and Bientinesi benchmark HPTT; `field` is jobs from images, models, volumes and physics.
"""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    group: str
    name: str
    dtype: str
    shape: tuple
    axes: tuple

    @property
    def nbytes(self):
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def buffers(self):
        """A source of random bits and a destination, both from `np.empty` and already touched."""
        x = np.empty(self.shape, self.dtype)
        raw = x.reshape(-1).view(np.uint8)
        # An odd period, so that no stride maps the data onto itself. No byte makes a float NaN.
        period = np.random.default_rng(0).integers(0, 120, 1_000_003, np.uint8)
        for start in range(0, raw.size, period.size):
            raw[start : start + period.size] = period[: raw.size - start]
        out = np.empty([self.shape[axis] for axis in self.axes], self.dtype)
        out.fill(0)
        return x, out


def suite():
    """The listed cases, by name."""
    rows = map(json.loads, Path(__file__).with_name("permute.jsonl").read_text(encoding="utf-8").splitlines())
    return {
        row["name"]: Case(**row | {"shape": tuple(row["shape"]), "axes": tuple(row["axes"])}) for row in rows
    }


def random_cases(count, seed, smallest=4e6, largest=128e6):
    """Ranks 2 to 8, elements of 1 to 8 bytes and sizes between two bounds, evenly on a log scale."""
    rng, cases = np.random.default_rng(seed), []
    while len(cases) < count:
        rank, size = rng.integers(2, 9), rng.choice([1, 2, 4, 8])
        elements = math.exp(rng.uniform(math.log(smallest), math.log(largest))) / size
        shape = tuple(max(2, round(elements**part)) for part in rng.dirichlet([2] * rank))
        axes = tuple(rng.permutation(rank).tolist())
        case = Case("random", f"random-{seed}-{len(cases)}", f"uint{8 * size}", shape, axes)
        if list(axes) != sorted(axes) and smallest <= case.nbytes <= largest:
            cases.append(case)
    return cases
