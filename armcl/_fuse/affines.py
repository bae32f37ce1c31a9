"""The scaling and normalising of a stand-in's values, gathered into one step."""

from dataclasses import dataclass
from functools import lru_cache
from math import isfinite

from armcl._functions.conversions import convert
from armcl._fuse.record import note_fused

Numbers = tuple[float, ...]
_PLAIN = frozenset((int, float))
_MOST_AFFINES = 64  # A processor has a few.


@dataclass(frozen=True, eq=False)
class Affine:
    """`(v - mean) * scale` in float32. Each has one number, or one for each of its `channels`.

    `affine_of` makes them, and gives the same one for the same numbers. So they are told apart by identity.
    """

    mean: Numbers
    scale: Numbers
    channels: int

    def apply(self, x: object, axis: int | None, out: object = None) -> object:
        note_fused("" if self is AS_FLOAT else "normalize")
        mean, scale = [one if len(one) > 1 else one[0] for one in (self.mean, self.scale)]
        return convert(x, "float32", mean=mean, scale=scale, channel_axis=axis, out=out)

    def of(self, values: Numbers) -> Numbers:
        return tuple([(v - m) * s for v, m, s in zip(*_each(values, self.mean, self.scale), strict=True)])


@lru_cache(maxsize=_MOST_AFFINES)
def affine_of(mean: Numbers = (0,), scale: Numbers = (1,), std: Numbers = (1,)) -> Affine | None:
    """`std` divides. None unless all are finite, no channel is made constant, and the counts agree."""
    counts = {len(mean), len(scale), len(std)}
    if (
        0 in counts
        or len(counts - {1}) > 1
        or not (all(scale + std) and all(map(isfinite, mean + scale + std)))
    ):
        return None
    return Affine(mean, tuple([a / b for a, b in zip(*_each(scale, std), strict=True)]), max(counts))


@lru_cache(maxsize=_MOST_AFFINES)
def in_turn(first: Affine | None, second: Affine) -> Affine:
    if first is None or first is AS_FLOAT:
        return second
    means, scales, later_means, later_scales = _each(first.mean, first.scale, second.mean, second.scale)
    return Affine(
        tuple([m + later / s for m, s, later in zip(means, scales, later_means, strict=True)]),
        tuple([s * later for s, later in zip(scales, later_scales, strict=True)]),
        len(means),
    )


def _each(*numbers: Numbers) -> list[Numbers]:
    count = max(map(len, numbers))
    return [one * (count // len(one)) for one in numbers]


AS_FLOAT = Affine((0,), (1,), 1)


def numbers_of(value: object) -> Numbers:
    """Or none, if it is anything but a number or a list of them."""
    if type(value) is not tuple:
        value = (
            value.tolist() if hasattr(value, "tolist") and not getattr(value, "requires_grad", 0) else value
        )
        value = tuple(value) if isinstance(value, (list, tuple)) else (value,)
    return value if _PLAIN.issuperset(map(type, value)) else ()
