// The steps of `_cpu/images/taps.py`, in the same order and so with the same bits. Lanes share an axis's pixels.

#define LINEAR_SHIFT 11
#define UNIT_SHIFT 14
#define MOST_SHIFT 22
#define SLIVER 0.001
#define PI 3.141592653589793

// `count` pixels from `start` on, of an upright axis that is resized from `samples` to `pixels`.
typedef struct {
    i64 pixels, start;
    int samples, count, is_down, is_backwards, any_grows, method, radius, in_floats;
    int filter_size, shift;
    GLOBAL int *first;
    GLOBAL u8 *weights;
} Axis;

INLINE double rounded(double x, int to_float) { return to_float ? (double)(float)x : x; }

INLINE double ratio(i64 above, i64 below) { return (double)above / (double)below; }

// `geometry_call` in geometry.py makes room for so many.
INLINE int most_weights(const Axis *axis) {
    if (axis->method == NEAREST) return 0;
    if (axis->method == BILINEAR) return 2;
    if (axis->method == BICUBIC) return 4;
    const int window = (int)min((i64)(2 * axis->radius * fmax(ratio(axis->samples, axis->pixels), 1.0)) + 2, (i64)axis->samples);
    return axis->in_floats ? window : (window + 3) & -4;
}

// Say that pixel `i` reads from `first` up to `stop`. It gives the pixel's place in the tables.
INLINE int put_window(const Axis *axis, int i, int first, int stop) {
    const int place = axis->is_backwards ? axis->count - 1 - i : i;
    axis->first[place] = axis->is_backwards ? min(axis->samples - stop, axis->samples - 1) : first;
    return place;
}

INLINE void put_weight(const Axis *axis, int place, int first, int stop, int sample, double weight) {
    const i64 index = (i64)place * axis->filter_size + (axis->is_backwards ? stop - 1 - sample : sample - first);
    if (axis->in_floats) {
        ((GLOBAL float *)axis->weights)[index] = (float)weight;
    } else {
        ((GLOBAL short *)axis->weights)[index] = (short)(int)(weight * (1 << axis->shift) + (weight < 0 ? -0.5 : 0.5));
    }
}

INLINE void nearest_taps(const Axis *axis, int i) {
    const double step = ratio(axis->samples, axis->pixels);
    double position = 0.5 * step, power = 0x1p-64;
    for (i64 count = axis->start + i; count;) {
        while (power <= position) power *= 2;
        position += step, count -= 1;
        if (position + 2 * step < power) {
            const double rounded_step = (position + step) - position;
            const i64 leap = min(count, (i64)((power - position) / rounded_step) - 1);
            position += leap * rounded_step, count -= leap;
        }
    }
    const int first = (int)min((i64)position, (i64)axis->samples - 1);
    put_window(axis, i, first, first + 1);
}

INLINE void linear_taps(const Axis *axis, int i) {
    const int last = axis->samples - 1;
    int first;
    double own, next;
    if (axis->in_floats) {
        const double position = fmax(rounded((axis->start + i + 0.5) * rounded(ratio(axis->samples, axis->pixels), 1) - 0.5, 1), 0.0);
        first = (int)min((i64)position, (i64)last), next = first < last ? position - first : 0, own = 1 - next;
    } else {
        const float position = (float)((axis->start + i + 0.5) * (1 / ratio(axis->pixels, axis->samples)) - 0.5);
        const i64 whole = (i64)floor(position);
        const float fraction = !axis->is_down && (whole < 0 || whole >= last) ? 0 : position - floor(position);
        first = (int)max(min(whole, (i64)last), (i64)-axis->is_down);
        own = rint((1 - fraction) * 2048) / 2048.0, next = rint(fraction * 2048) / 2048.0;
    }
    const int stop = first + 1 + (axis->in_floats ? first < last : next != 0), place = put_window(axis, i, first, stop);
    put_weight(axis, place, first, stop, first, own);
    if (stop > first + 1) put_weight(axis, place, first, stop, first + 1, next);
}

INLINE double keys(double x, double a) {
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

// This and `windowed_taps` give a pixel's largest weight. Unless `i` is -1, they write its taps too.
INLINE double cubic_taps(const Axis *axis, i64 pixel, int i) {
    const double scale = rounded(ratio(axis->samples, axis->pixels), axis->in_floats);
    const double position = rounded((pixel + 0.5) * scale - 0.5, axis->in_floats);
    const i64 last = axis->samples - 1, whole = min((i64)floor((float)position), last);
    const double fraction = fmin(fmax(position - whole, 0.0), 1.0);
    const int first = (int)max(whole - 1, (i64)0), stop = (int)min(whole + 2, last) + 1, place = i < 0 ? 0 : put_window(axis, i, first, stop);
    double weight = 0, largest = 0;
    int previous = -1;
    ROLLED for (int k = -1; k < 3; k++) {
        const int sample = (int)min(max(whole + k, (i64)0), last);
        weight = keys(fabs(k - fraction), -0.75) + (sample == previous ? weight : 0), previous = sample;
        largest = fmax(largest, weight);
        if (i >= 0) put_weight(axis, place, first, stop, sample, weight);
    }
    return largest;
}

INLINE double sinc(double x) {
    const int whole = (int)(x + 0.5);
    const double angle = (x - whole) * PI;
    double series = 1;
    UNROLLED for (int n = 22; n > 0; n -= 2) series = 1 - series * (angle * angle * (1.0 / (n * (n + 1))));
    return x != 0 ? (whole & 1 ? -angle : angle) * series / (x * PI) : 1;
}

INLINE double weight_at(const Axis *axis, double offset, double scale, double inverse) {
    if (axis->method == AREA) {
        const double covered = fmin(offset + 1, scale) - fmax(offset, 0.0);
        return axis->any_grows ? 1 - fabs(offset) : covered > SLIVER ? covered : 0;
    }
    const double x = fabs((offset + 0.5) * inverse);
    if (axis->method == ANTIALIASED_BILINEAR) return fmax(1 - x, 0.0);
    if (axis->method == ANTIALIASED_BICUBIC) return keys(x, -0.5);
    return x < 3 ? sinc(x) * sinc(x / 3) : 0;
}

INLINE double windowed_taps(const Axis *axis, i64 pixel, int i) {
    const i64 samples = axis->samples;
    const double scale = axis->method == AREA ? 1 / ratio(axis->pixels, samples) : rounded(ratio(samples, axis->pixels), axis->in_floats);
    const double reach = axis->radius * fmax(scale, 1.0), inverse = 1 / fmax(scale, 1.0);
    double centre = rounded((pixel + 0.5) * scale, axis->in_floats), total = 0, peak = 0;
    int first = (int)max((i64)(centre - reach + 0.5), (i64)0), stop = (int)min((i64)(centre + reach + 0.5), samples);
    if (axis->method == AREA) {
        first = (int)min((i64)(pixel * scale), samples - 1);
        const double beyond = fmax(rounded(pixel + 1 - (first + 1) * ratio(axis->pixels, samples), 1), 0.0);
        centre = axis->any_grows ? first + (beyond - floor(beyond)) : pixel * scale;
        stop = (int)min(axis->any_grows ? (i64)first + 2 : (i64)(pixel * scale + scale - SLIVER) + 1, samples);
    }
    stop = (int)min((i64)stop, (i64)first + axis->filter_size);
    const int place = i < 0 ? 0 : put_window(axis, i, first, stop);
    ROLLED for (int is_writing = 0; is_writing <= (i >= 0); is_writing++) {
        ROLLED for (int sample = first; sample < stop; sample++) {
            const double weight = weight_at(axis, sample - centre, scale, inverse);
            if (is_writing) {
                put_weight(axis, place, first, stop, sample, weight / total);
            } else {
                total += weight, peak = fmax(peak, weight);
            }
        }
    }
    return peak / total;
}

INLINE double weighted_taps(const Axis *axis, i64 pixel, int i) {
    return axis->method == BICUBIC ? cubic_taps(axis, pixel, i) : windowed_taps(axis, pixel, i);
}

INLINE int shifts_differ(const Axis *axis) {
    return axis->method != NEAREST && axis->method != BILINEAR && !axis->in_floats && axis->pixels < axis->samples;
}

// That which this lane's pixels allow. The axis has the least of all lanes'.
INLINE int own_shift(const Axis *axis) {
    if (!shifts_differ(axis)) return axis->method == BILINEAR ? LINEAR_SHIFT : UNIT_SHIFT;
    double largest = 0;
    ROLLED for (i64 pixel = LANE; pixel < axis->pixels; pixel += LANES) largest = fmax(largest, weighted_taps(axis, pixel, -1));
    int shift = 0;
    while (shift < MOST_SHIFT && (int)(0.5 + largest * (2 << shift)) < 1 << 15) shift++;
    return shift;
}

INLINE void make_taps(const Axis *axis) {
    ROLLED for (int i = LANE; i < axis->count; i += LANES) {
        const int nbytes = axis->filter_size * (axis->in_floats ? 4 : 2), place = axis->is_backwards ? axis->count - 1 - i : i;
        ROLLED for (int k = 0; k < nbytes; k++) axis->weights[(i64)place * nbytes + k] = 0;
        const int own = (int)axis->start + i;
        if (axis->method == NEAREST) {
            nearest_taps(axis, i);
        } else if (axis->method == BILINEAR) {
            linear_taps(axis, i);
        } else if (axis->samples == axis->pixels) {
            put_weight(axis, put_window(axis, i, own, own + 1), own, own + 1, own, 1);
        } else {
            weighted_taps(axis, axis->start + i, i);
        }
    }
}
