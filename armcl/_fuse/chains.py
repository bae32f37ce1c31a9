"""The probing of a chain of steps, as in a `Compose`.

Each run of known steps is tried by itself. Other steps are never called, since they may keep state, or
magnify a difference of one level.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from armcl._fuse import probe
from armcl._fuse.record import Record, recording

Step = Callable[..., object]
Through = Callable[[Sequence[Step], object], object]  # The fused way through some steps.
_ZOOMS = 1, 6, 12  # Of the probes, until they are large enough for the original's crops.


class _Trial(NamedTuple):
    """A run of known steps, and a probe that it takes."""

    steps: list[Step]
    given: object
    seed: int

    def fault(self, through: Through, count: int) -> str:
        """Of the first so many steps."""
        with probe.seeded(self.seed):
            theirs = _unfused(self.steps[:count], self.given)
        try:
            with probe.seeded(self.seed):
                ours = through(self.steps[:count], _copied(self.given))
        except Exception as error:
            return f"it raises {error!r}"
        return probe.difference(ours, theirs, probe.PILLOW_LEVELS * isinstance(self.given, Image.Image))


def probed(name: str, steps: list[Step], through: Through, is_known: Callable[[Step], bool]) -> str:
    """What is fused."""
    runs = [[*run] for known, run in groupby(steps, is_known) if known]
    with recording() as record:
        for trial in [trial for run in runs for trial in _trials(name, run)]:
            if trial.fault(through, len(trial.steps)):
                faults = ((step, trial.fault(through, n)) for n, step in enumerate(trial.steps, 1))
                step, fault = next((step, fault) for step, fault in faults if fault)
                raise ValueError(
                    f"fuse: this {name} would change at its step {_names([step])}: {fault}; keep the original"
                )
    unknown = [_names([step]) for step in steps if not is_known(step)]
    if not record.fused:
        raise ValueError(f"fuse: armcl can take no step of this {name} ({_names(steps)}); keep the original")
    return str(Record([*map(_names, runs)], unknown))


def _names(steps: list[Step]) -> str:
    return " + ".join([getattr(step, "__name__", type(step).__name__) for step in steps])


def _trials(name: str, steps: list[Step]) -> list[_Trial]:
    """On a Pillow image, and on the first kind of tensor that they take."""
    refusal = None
    for zoom in _ZOOMS:
        found = []
        for seed, image in enumerate(probe.images(zoom)):
            tensor = torch.tensor(np.array(image), device="cpu").permute(2, 0, 1)
            for forms in ((image,), (tensor, tensor / 255, torch.stack([tensor] * 2))):
                for x in forms:
                    try:
                        with probe.seeded(seed):
                            _unfused(steps, x)
                    except Exception as error:
                        refusal = refusal or error
                        continue
                    found.append(_Trial(steps, x, seed))
                    break
        if found:
            return found
    raise ValueError(
        f"fuse: this {name} cannot be checked, since its steps {_names(steps)} take no image or tensor "
        f"in RGB: {refusal!r}"
    ) from refusal


def _unfused(steps: list[Step], x: object) -> object:
    x = _copied(x)
    for step in steps:
        x = step(x)
    return x


def _copied(x: object) -> object:
    """A step may work in place."""
    return x.clone() if isinstance(x, torch.Tensor) else x
