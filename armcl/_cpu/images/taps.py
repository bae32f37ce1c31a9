"""Which samples make each pixel along one axis, and with what weights.

Each routine follows another library's arithmetic to the bit, so the order of operations matters. None takes
time for pixels that are cut off, unless the axis shrinks: then they are fewer than its samples.
"""

import math
from functools import cache

import numpy as np

from armcl._cpu.codegen.memory import int16s, int32s
from armcl._cpu.emit import inlined
from armcl._cpu.runtime.jit import routine
from armcl._images.plan import Method
from armcl._plan.extents import round_up
from armcl._plan.records import Record

WEIGHTS_AT_ONCE = 4  # The weighted filter loads so many, so each pixel has a multiple of that.
_LINEAR_SHIFT, _MOST_SHIFT = 11, 22
_UNIT_SHIFT = 14  # That of weights whose largest is from 1 up to 2.


class Resampling(Record):
    """`count` pixels from `start` on, of an axis that is resized from `samples` to `pixels`."""

    samples: int
    pixels: int
    start: int
    count: int
    is_down: int
    first: int  # Where a routine writes each pixel's first sample, as int32.
    weights: int  # And its weights, as int16. There is room for `most_weights`, which are all 0.
    taps: int  # It also sets these: the most samples that a pixel reads,
    filter_size: int  # the weights that each pixel has,
    shift: int  # and their bits of fraction.


@cache
def tap_maker(method: Method) -> int:
    """The address of `routine(resampling)`."""
    if method is Method.NEAREST:
        return routine(nearest_taps)
    if method is Method.BILINEAR:
        return routine(linear_taps)
    if method is Method.BICUBIC:
        return routine(cubic_taps)
    radius = method.radius

    def antialiased_taps(axis: Resampling) -> None:
        _antialiased(axis, radius)

    return routine(antialiased_taps, radius)


@inlined
def most_weights(radius: int, samples: int, pixels: int) -> int:
    """For each pixel."""
    window = min(int(2 * radius * max(samples / pixels, 1.0)) + 2, samples)
    return round_up(window, WEIGHTS_AT_ONCE)


def nearest_taps(axis: Resampling) -> None:
    """Pillow's NEAREST, which adds up the positions."""
    step, first = axis.samples / axis.pixels, int32s(axis.first)
    position = _after_steps(0.5 * step, step, axis.start)
    for i in range(axis.count):
        first[i] = min(int(position), axis.samples - 1)
        position += step
    axis.taps, axis.filter_size, axis.shift = 1, 0, 0


@inlined
def _after_steps(position: float, step: float, count: int) -> float:
    """`position` with `step` added `count` times, each sum rounded.

    Between two powers of two, every sum after the first rounds in the same way, so those take one product.
    """
    power = 2.0**-64
    while count:
        while power <= position:
            power *= 2
        position, count = position + step, count - 1
        if position + 2 * step < power:
            rounded_step = (position + step) - position
            leap = min(count, int((power - position) / rounded_step) - 1)
            position, count = position + leap * rounded_step, count - leap
    return position


def linear_taps(axis: Resampling) -> None:
    """OpenCV's INTER_LINEAR. Beyond the first and last rows it keeps both weights, which rounds otherwise."""
    scale, last = 1 / (axis.pixels / axis.samples), axis.samples - 1
    first, weights = int32s(axis.first), int16s(axis.weights)
    one, unit = np.float32(1), np.float32(1 << _LINEAR_SHIFT)
    for i in range(axis.count):
        position = np.float32((axis.start + i + 0.5) * scale - 0.5)
        whole = math.floor(position)
        fraction = position - np.float32(whole)
        if not axis.is_down and (whole < 0 or whole >= last):
            fraction = np.float32(0)
        first[i] = max(min(whole, last), -axis.is_down)
        weights[2 * i], weights[2 * i + 1] = round((one - fraction) * unit), round(fraction * unit)
    axis.taps, axis.filter_size, axis.shift = 2, 2, _LINEAR_SHIFT


def cubic_taps(axis: Resampling) -> None:
    """PyTorch's bicubic for uint8, without antialiasing. Taps beyond an edge add up there."""
    if _is_unchanged(axis):
        return
    scale, last = axis.samples / axis.pixels, axis.samples - 1
    axis.taps, axis.filter_size, axis.shift = 4, 4, _UNIT_SHIFT
    largest = 0.0
    for finding_shift in (True, False):
        start, stop = _pixels_to_weigh(axis, finding_shift)
        for pixel in range(start, stop):
            position = (pixel + 0.5) * scale - 0.5
            whole = min(math.floor(np.float32(position)), last)
            fraction, first = min(max(position - whole, 0.0), 1.0), max(whole - 1, 0)
            weight, previous = 0.0, -1
            for k in range(-1, 3):
                sample = min(max(whole + k, 0), last)
                weight = _keys(abs(k - fraction), -0.75) + (weight if sample == previous else 0.0)
                previous = sample
                if finding_shift:
                    largest = max(largest, weight)  # Partial sums count.
                else:
                    int16s(axis.weights)[4 * (pixel - start) + sample - first] = _fixed(weight, axis.shift)
            if not finding_shift:
                int32s(axis.first)[pixel - start] = first
        if finding_shift and start < stop:
            axis.shift = _shift_for(largest)


@inlined
def _antialiased(axis: Resampling, radius: int) -> None:
    """PyTorch's for uint8: a triangle if `radius` is 1, and Keys' cubic if it is 2."""
    if _is_unchanged(axis):
        return
    scale = axis.samples / axis.pixels
    reach, inverse = radius * max(scale, 1.0), 1 / max(scale, 1.0)
    taps = 0
    for pixel in range(axis.start, axis.start + axis.count):
        first, stop = _window(axis, (pixel + 0.5) * scale, reach)
        taps = max(taps, stop - first)
    axis.taps, axis.filter_size, axis.shift = taps, round_up(taps, WEIGHTS_AT_ONCE), _UNIT_SHIFT
    largest = 0.0
    for finding_shift in (True, False):
        start, end = _pixels_to_weigh(axis, finding_shift)
        for pixel in range(start, end):
            centre = (pixel + 0.5) * scale
            first, stop = _window(axis, centre, reach)
            total, peak = 0.0, 0.0
            for sample in range(first, stop):
                weight = _kernel(abs((sample - centre + 0.5) * inverse), radius)
                total, peak = total + weight, max(peak, weight)
            if finding_shift:
                largest = max(largest, peak / total)
                continue
            int32s(axis.first)[pixel - start] = first
            weights = int16s(axis.weights + 2 * axis.filter_size * (pixel - start))
            for sample in range(first, stop):
                weight = _kernel(abs((sample - centre + 0.5) * inverse), radius)
                weights[sample - first] = _fixed(weight / total, axis.shift)
        if finding_shift and start < end:
            axis.shift = _shift_for(largest)


@inlined
def _is_unchanged(axis: Resampling) -> bool:
    """PyTorch skips an axis that keeps its length. If this is one, give each pixel its own sample."""
    if axis.samples != axis.pixels:
        return False
    for i in range(axis.count):
        int32s(axis.first)[i] = axis.start + i
        int16s(axis.weights)[WEIGHTS_AT_ONCE * i] = 1 << _UNIT_SHIFT
    axis.taps, axis.filter_size, axis.shift = 1, WEIGHTS_AT_ONCE, _UNIT_SHIFT
    return True


@inlined
def _pixels_to_weigh(axis: Resampling, finding_shift: bool) -> tuple[int, int]:
    """The largest weight of the whole axis sets the shift, even if its pixel is cut off.

    Where the axis grows, that weight is known to be from 1 up to 2, as that of the very first pixel is.
    """
    if not finding_shift:
        return axis.start, axis.start + axis.count
    return 0, axis.pixels if axis.pixels < axis.samples else 0


@inlined
def _window(axis: Resampling, centre: float, reach: float) -> tuple[int, int]:
    return max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), axis.samples)


@inlined
def _kernel(distance: float, radius: int) -> float:
    return max(1 - distance, 0.0) if radius == 1 else _keys(distance, -0.5)


@inlined
def _keys(x: float, a: float) -> float:
    if x < 1:
        return ((a + 2) * x - (a + 3)) * x * x + 1
    return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a if x < 2 else 0.0


@inlined
def _shift_for(largest: float) -> int:
    """The most bits of fraction with which every weight fits an int16."""
    shift = 0
    while shift < _MOST_SHIFT and int(0.5 + largest * (2 << shift)) < 1 << 15:
        shift += 1
    return shift


@inlined
def _fixed(weight: float, shift: int) -> int:
    return int(weight * (1 << shift) + (-0.5 if weight < 0 else 0.5))
