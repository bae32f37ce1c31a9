"""The search for the scales of GGUF's blocks, which minimises the weighted sum of squared errors.

A sub-block's value is `scale * level - min`. First each sub-block tries many ways to lay the levels over its
values, and fits a scale and a min to each by least squares. The largest of a block's give its float16 `d` and
`dmin`, of which all the others must be whole multiples. Then each sub-block tries its nearest multiples, and
those on each side.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, cast

from armcl._lowbit.reals import Backend, Real, each_value, repeat

# Values are held within the first, and taken as 0 below the second. No block tells any beyond from these, and
# no square of one overflows or is subnormal.
LARGEST, SMALLEST = 2.0**30, 2.0**-40
LEAST_WEIGHT = 2.0**-30  # Of the greatest, which is 1.
_LARGEST_HALF, _SMALLEST_HALF = 65504.0, 2.0**-24
Weigh = Callable[[Real, Real], Real]  # From a value and its column's weight to its own.
_NONE_YET = 2.0**100  # An error above any.


class Sweep(NamedTuple):
    """So many numbers at even steps."""

    first: float
    last: float
    steps: int

    def at(self, i: Real) -> Real:
        return i * ((self.last - self.first) / max(1, self.steps - 1)) + self.first


class Search(NamedTuple):
    size: int  # The values of a sub-block.
    levels: Sequence[int]  # In order. A quant is the place of one.
    multiples: (
        tuple[int, int] | None
    )  # The least and the greatest; or None, if each sub-block has its own `d`.
    # Without a min, the levels on which the value of largest magnitude is tried. With one, those on which the
    # least value is, and those on which the greatest is: each with each.
    sweeps: tuple[Sweep, ...]
    has_min: bool = False
    stress: float = 0  # Without a min, a value weighs so much more for the square of its share of the peak.


class Found(NamedTuple):
    """The multiples are whole numbers, and the others are float16 that a team shares."""

    d: Real
    multiple: Real | float = 1
    dmin: Real | float = 0
    min_multiple: Real | float = 0


def tame(x: Real) -> Real:
    """A value as the search takes it. NaN is 0."""
    return (abs(x) > SMALLEST).pick(x.at_least(-LARGEST).at_most(LARGEST), 0)


def search(backend: Backend, how: Search) -> Found:
    low, high = each_value(
        backend, [LARGEST, -LARGEST], lambda x, _, low, high: [x.at_most(low), x.at_least(high)]
    )
    if how.has_min:
        return _multiples_with_min(backend, how, *_fit_with_min(backend, how, low, high))
    peak = (high > -low).pick(high, low)
    inverse_of_peak = inverse_of(peak)

    def stressed(x: Real, weight: Real) -> Real:
        if not how.stress:
            return weight
        share = x * inverse_of_peak
        return (share * share * how.stress + 1) * weight

    scale = _fit(backend, how, inverse_of_peak, stressed)
    return _multiples(backend, how, scale, stressed) if how.multiples else Found(_half(scale))


def quant_of(how: Search, x: Real, inverse: Real, least: Real | float) -> Real:
    """`inverse` is that of the sub-block's scale, and `least` its min."""
    return _nearest(how.levels, range(len(how.levels)), (x + least) * inverse)


def inverse_of(scale: Real) -> Real:
    is_usable = abs(scale) > 2.0**-60
    return is_usable.pick(1 / is_usable.pick(scale, 1), 0)


def _level(how: Search, x: Real) -> Real:
    return _nearest(how.levels, how.levels, x)


def _nearest(levels: Sequence[int], answers: Sequence[int], x: Real) -> Real:
    """The answer for the level that is nearest."""
    if isinstance(levels, range):
        return x.rounded(levels[0], levels[-1]) + (answers[0] - levels[0])
    # A binary search, in which each comparison halves both the bounds and the answers that are left.
    bounds: list[Real | float] = [(below + above) / 2 for below, above in pairwise(levels)]
    left: list[Real | float] = [*answers]
    while bounds:
        middle = len(bounds) // 2
        is_above = x > bounds[middle]
        bounds = [*map(is_above.pick, bounds[middle + 1 :], bounds[:middle])]
        left = [*map(is_above.pick, left[middle + 1 :], left[: middle + 1])]
    return cast(Real, left[0])


def _better(new: Sequence[Real], old: Sequence[Real]) -> list[Real]:
    """Each begins with its error. Of two that are equal, the earlier stays."""
    return [*map((new[0] < old[0]).pick, new, old)]


def _half(x: Real) -> Real:
    """Subnormal numbers are coarse, so they are rounded away from 0."""
    away = (x > 0).pick(_SMALLEST_HALF / 2, (x < 0).pick(-_SMALLEST_HALF / 2, 0))
    return (x + away).at_least(-_LARGEST_HALF).at_most(_LARGEST_HALF).as_half()


def _fit(backend: Backend, how: Search, inverse_of_peak: Real, weigh: Weigh) -> Real:
    best: Sequence[Real | float] = [_NONE_YET, 0]
    for sweep in how.sweeps:

        def trial(i: Real, *best: Real, sweep: Sweep = sweep) -> list[Real]:
            inverse = sweep.at(i) * inverse_of_peak

            def add(x: Real, weight: Real, cross: Real, square: Real) -> list[Real]:
                level = _level(how, x * inverse)
                weighed = level * weigh(x, weight)
                return [cross + weighed * x, square + weighed * level]

            cross, square = each_value(backend, [0, 0], add)
            scale = cross * inverse_of(square)
            return _better([-(scale * cross), scale], best)  # The error, less what no scale changes.

        best = repeat(backend, sweep.steps, best, trial)
    return cast(Real, best[1])


def _error(
    backend: Backend, how: Search, scale: Real, least: Real | float, weigh: Weigh | None = None
) -> Real:
    inverse = inverse_of(scale)

    def add(x: Real, weight: Real, total: Real) -> list[Real]:
        x += least
        miss = x - _level(how, x * inverse) * scale
        return [total + miss * (weigh(x, weight) if weigh else weight) * miss]

    return each_value(backend, [0], add)[0]


def _multiples(backend: Backend, how: Search, scale: Real, weigh: Weigh) -> Found:
    least, most = how.multiples or (1, 1)
    above, below = scale.team_greatest(), (-scale).team_greatest()
    d = _half((above > below).pick(above, -below) * (1 / least))
    nearest = (scale * inverse_of(d)).rounded(least, most)

    def trial(i: Real, *best: Real) -> list[Real]:
        multiple = (nearest + (i - 1)).rounded(least, most)
        return _better([_error(backend, how, d * multiple, 0, weigh), multiple], best)

    return Found(d, repeat(backend, 3, [_NONE_YET, 0], trial)[1])


def _fit_with_min(backend: Backend, how: Search, low: Real, high: Real) -> list[Real]:
    """The scale, the min and the mean level. A min that is a multiple cannot be negative."""
    low = low.at_most(0) if how.multiples else low
    total, of_values = each_value(backend, [0, 0], lambda x, weight, a, b: [a + weight, b + x * weight])
    inverse_of_total, inverse_of_span, (lows, highs) = 1 / total, inverse_of(high - low), how.sweeps
    mean = of_values * inverse_of_total

    def trial(on_low: Real, on_high: Real, best: Sequence[Real]) -> list[Real]:
        inverse = (on_high - on_low) * inverse_of_span
        shift = on_low - low * inverse
        # Sums are taken about the mean and its level, or one great weight would drown all the others.
        middle = _level(how, mean * inverse + shift)

        def add(x: Real, weight: Real, linear: Real, cross: Real, square: Real) -> list[Real]:
            level = _level(how, x * inverse + shift) - middle
            weighed = level * weight
            return [linear + weighed, cross + weighed * (x - mean), square + weighed * level]

        linear, covariance, square = each_value(backend, [0, 0, 0], add)
        off_middle = linear * inverse_of_total
        mean_level, variance = middle + off_middle, square - linear * off_middle
        scale = (covariance * inverse_of(variance)).at_least(0)
        least = scale * mean_level - mean
        gain = scale * covariance  # What it takes from the error of the mean alone.
        if how.multiples:  # Where the best min is negative, the best line through 0 takes its place.
            of_levels, is_negative = total * mean_level, least < 0
            inverse_of_squares = inverse_of(variance + of_levels * mean_level)
            through_zero = ((covariance + of_levels * mean) * inverse_of_squares).at_least(0)
            gain = is_negative.pick(gain - least * least * total * (variance * inverse_of_squares), gain)
            scale, least = is_negative.pick(through_zero, scale), least.at_least(0)
        return _better([-gain, scale, least, mean_level], best)

    def row(i: Real, *best: Real) -> list[Real]:
        return repeat(backend, highs.steps, best, lambda j, *best: trial(lows.at(i), highs.at(j), best))

    return repeat(backend, lows.steps, [_NONE_YET, 0, 0, 0], row)[1:]


def _multiples_with_min(backend: Backend, how: Search, scale: Real, least: Real, mean_level: Real) -> Found:
    if not how.multiples:
        return Found(_half(scale), 1, _half(-least), -1)  # These types add their `m`.
    _, most = how.multiples
    d, dmin = (_half(one.team_greatest() * (1 / most)) for one in (scale, least))
    nearest, inverse_of_dmin = (scale * inverse_of(d)).rounded(0, most), inverse_of(dmin)

    def row(i: Real, *best: Real) -> list[Real]:
        multiple = (nearest + (i - 1)).rounded(0, most)
        own = d * multiple
        suited = (least + (own - scale) * mean_level) * inverse_of_dmin  # This min keeps the mean.

        def trial(j: Real, *best: Real) -> list[Real]:
            min_multiple = (suited + (j - 1)).rounded(0, most)
            return _better([_error(backend, how, own, dmin * min_multiple), multiple, min_multiple], best)

        return repeat(backend, 3, best, trial)

    _, multiple, min_multiple = repeat(backend, 3, [_NONE_YET, 0, 0], row)
    return Found(d, multiple, dmin, min_multiple)
