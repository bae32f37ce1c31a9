"""Which samples make each pixel along one axis, and with what weights.

Each routine follows another library's arithmetic to the bit, so the order of operations matters. None takes
time for pixels that are cut off, unless the axis shrinks: then they are fewer than its samples.
`_gpu/taps.cl` takes the same steps.
"""

import math
from functools import cache

import numpy as np

from armcl._cpu.codegen.memory import float32s, int16s, int32s
from armcl._cpu.emit import inlined
from armcl._cpu.runtime.jit import routine
from armcl._images.plan import Method
from armcl._plan.extents import round_up
from armcl._plan.records import Record

WEIGHTS_AT_ONCE = 4  # The weighted filter loads so many, so each pixel has a multiple of that.
_LINEAR_SHIFT, _MOST_SHIFT = 11, 22
_UNIT_SHIFT = 14  # That of weights whose largest is from 1 up to 2.
_SLIVER = 0.001  # OpenCV's area leaves out so little of a sample.
_TRIANGLE, _CUBIC, _AREA = map(int, (Method.ANTIALIASED_BILINEAR, Method.ANTIALIASED_BICUBIC, Method.AREA))


class Resampling(Record):
    """`count` pixels from `start` on, of an axis that is resized from `samples` to `pixels`."""

    samples: int
    pixels: int
    start: int
    count: int
    is_down: int
    any_grows: int  # Whether this axis or the other does.
    first: int  # Where a routine writes each pixel's first sample, as int32.
    weights: int  # And its weights, as int16 or float32. There is room for `most_weights`, which are all 0.
    taps: int  # It also sets these: the most samples that a pixel reads,
    filter_size: int  # the weights that each pixel has,
    shift: int  # and their bits of fraction.


@cache
def tap_maker(method: Method, in_floats: bool) -> int:
    """The address of `routine(resampling)`."""
    if method is Method.NEAREST:
        return routine(nearest_taps)
    if method is Method.BILINEAR:
        return routine(linear_float_taps if in_floats else linear_taps)
    number, radius, floats = int(method), method.radius, int(in_floats)

    def cubic_taps(axis: Resampling) -> None:
        _cubic(axis, floats)

    def windowed_taps(axis: Resampling) -> None:
        _windowed(axis, number, radius, floats)

    return routine(windowed_taps if radius else cubic_taps, number, floats)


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


def linear_float_taps(axis: Resampling) -> None:
    """PyTorch's bilinear for floats."""
    scale, last, weights = (
        _rounded(axis.samples / axis.pixels, True),
        axis.samples - 1,
        float32s(axis.weights),
    )
    for i in range(axis.count):
        position = max(_rounded((axis.start + i + 0.5) * scale - 0.5, True), 0.0)
        whole = min(int(position), last)
        fraction = position - whole if whole < last else 0.0
        int32s(axis.first)[i], weights[2 * i], weights[2 * i + 1] = whole, 1 - fraction, fraction
    axis.taps, axis.filter_size, axis.shift = 2, 2, 0


@inlined
def _cubic(axis: Resampling, floats: int) -> None:
    """PyTorch's bicubic without antialiasing. Taps beyond an edge add up there."""
    if _is_unchanged(axis, floats):
        return
    scale, last = _rounded(axis.samples / axis.pixels, floats), axis.samples - 1
    axis.taps, axis.filter_size, axis.shift = 4, 4, _UNIT_SHIFT
    largest = 0.0
    for finding_shift in (True, False):
        start, stop = _pixels_to_weigh(axis, finding_shift, floats)
        for pixel in range(start, stop):
            position = _rounded((pixel + 0.5) * scale - 0.5, floats)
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
                    _put(axis, 4 * (pixel - start) + sample - first, weight, floats)
            if not finding_shift:
                int32s(axis.first)[pixel - start] = first
        if finding_shift and start < stop:
            axis.shift = _shift_for(largest)


@inlined
def _windowed(axis: Resampling, method: int, radius: int, floats: int) -> None:
    """PyTorch's antialiasing, whose kernel widens as the axis shrinks; and in the same way, OpenCV's area."""
    if _is_unchanged(axis, floats):
        return
    scale = (
        1 / (axis.pixels / axis.samples) if method == _AREA else _rounded(axis.samples / axis.pixels, floats)
    )
    reach, inverse = radius * max(scale, 1.0), 1 / max(scale, 1.0)
    taps = 0
    for pixel in range(axis.start, axis.start + axis.count):
        _, first, stop = _window(axis, method, pixel, scale, reach, floats)
        taps = max(taps, stop - first)
    axis.taps, axis.shift = taps, _UNIT_SHIFT
    axis.filter_size = taps if floats else round_up(taps, WEIGHTS_AT_ONCE)
    largest = 0.0
    for finding_shift in (True, False):
        start, end = _pixels_to_weigh(axis, finding_shift, floats)
        for pixel in range(start, end):
            centre, first, stop = _window(axis, method, pixel, scale, reach, floats)
            total, peak = 0.0, 0.0
            for sample in range(first, stop):
                weight = _weight(axis, method, sample - centre, scale, inverse)
                total, peak = total + weight, max(peak, weight)
            if finding_shift:
                largest = max(largest, peak / total)
                continue
            int32s(axis.first)[pixel - start] = first
            for sample in range(first, stop):
                weight = _weight(axis, method, sample - centre, scale, inverse)
                _put(axis, axis.filter_size * (pixel - start) + sample - first, weight / total, floats)
        if finding_shift and start < end:
            axis.shift = _shift_for(largest)


@inlined
def _window(
    axis: Resampling, method: int, pixel: int, scale: float, reach: float, floats: int
) -> tuple[float, int, int]:
    """The position from which `_weight` counts, the first sample and the one after the last."""
    if method != _AREA:
        centre = _rounded((pixel + 0.5) * scale, floats)
        return centre, max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), axis.samples)
    first = min(int(pixel * scale), axis.samples - 1)
    if not axis.any_grows:
        return pixel * scale, first, min(int(pixel * scale + scale - _SLIVER) + 1, axis.samples)
    beyond = max(_rounded(pixel + 1 - (first + 1) * (axis.pixels / axis.samples), True), 0.0)
    return first + (beyond - int(beyond)), first, min(first + 2, axis.samples)


@inlined
def _weight(axis: Resampling, method: int, offset: float, scale: float, inverse: float) -> float:
    if method == _AREA:
        covered = min(offset + 1, scale) - max(offset, 0.0)
        return 1 - abs(offset) if axis.any_grows else covered if covered > _SLIVER else 0.0
    x = abs((offset + 0.5) * inverse)
    if method == _TRIANGLE:
        return max(1 - x, 0.0)
    if method == _CUBIC:
        return _keys(x, -0.5)
    return _sinc(x) * _sinc(x / 3) if x < 3 else 0.0


@inlined
def _sinc(x: float) -> float:
    """By Taylor's series, since the sines of a C library and of a GPU differ in their last bits."""
    whole = int(x + 0.5)
    angle, series = (x - whole) * math.pi, 1.0
    for n in range(22, 0, -2):
        series = 1 - series * (angle * angle * (1 / (n * (n + 1))))
    return (-angle if whole & 1 else angle) * series / (x * math.pi) if x else 1.0


@inlined
def _rounded(x: float, floats: int) -> float:
    """PyTorch finds the positions of floats in float32, which moves them by more than 1e-5."""
    return np.float64(np.float32(x)) if floats else x


@inlined
def _put(axis: Resampling, index: int, weight: float, floats: int) -> None:
    if floats:
        float32s(axis.weights)[index] = weight
    else:
        int16s(axis.weights)[index] = _fixed(weight, axis.shift)


@inlined
def _is_unchanged(axis: Resampling, floats: int) -> bool:
    """PyTorch skips an axis that keeps its length. If this is one, give each pixel its own sample."""
    if axis.samples != axis.pixels:
        return False
    axis.taps, axis.filter_size, axis.shift = 1, 1 if floats else WEIGHTS_AT_ONCE, _UNIT_SHIFT
    for i in range(axis.count):
        int32s(axis.first)[i] = axis.start + i
        _put(axis, axis.filter_size * i, 1.0, floats)
    return True


@inlined
def _pixels_to_weigh(axis: Resampling, finding_shift: bool, floats: int) -> tuple[int, int]:
    """The largest weight of the whole axis sets the shift, even if its pixel is cut off.

    Where the axis grows, that weight is known to be from 1 up to 2, as that of the very first pixel is.
    """
    if not finding_shift:
        return axis.start, axis.start + axis.count
    return 0, axis.pixels if axis.pixels < axis.samples and not floats else 0


@inlined
def reverse_taps(axis: Resampling, weight_bytes: int, is_linear: bool) -> None:
    """Make them those of the same axis as it is stored, backwards."""
    first, size = int32s(axis.first), axis.filter_size
    for i in range(axis.count):
        taps = min(axis.taps, axis.samples - first[i])
        if is_linear:  # Its filter takes a second tap beyond the edge, but no first one without a weight.
            taps = 2 if int16s(axis.weights)[2 * i + 1] else 1
        first[i] = min(axis.samples - first[i] - taps, axis.samples - 1)
        _reverse(axis.weights + i * size * weight_bytes, min(taps, size), 1, weight_bytes)
    _reverse(axis.first, axis.count, 1, 4)
    _reverse(axis.weights, axis.count, size, weight_bytes)


@inlined
def _reverse(table: int, count: int, length: int, size: int) -> None:
    """So many rows, of `length` elements of 2 or 4 bytes."""
    halves, row = int16s(table), length * size // 2
    for i in range(count // 2):
        low, high = i * row, (count - 1 - i) * row
        for k in range(row):
            halves[low + k], halves[high + k] = halves[high + k], halves[low + k]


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
