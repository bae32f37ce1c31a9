// Make the table of `Pictures` on the device: a work-group for each frame of the result.
//
// Its steps are those of `views.py`, `geometry.py` and `inverting.py` in `_cpu/images`. It starts from the source's
// whole pictures, which the guard has seen, and no box takes more than one of those holds.

#define MADE ARRAY(0)
#define WHOLE ARRAY(1)
#define REGIONS ARRAY(2)

INLINE double region_at(ARGUMENTS, int row, int column) {
    const i64 offset = GIVEN.regions.offset + GROUP * GIVEN.regions.strides[0] + row * GIVEN.regions.strides[1];
    return to_float((word)load_bytes(REGIONS + offset + column * GIVEN.regions.strides[2], SRC_SIZE));
}

INLINE int edge(double position, int length) { return (int)rint(fmin(fmax(position, 0.0), (double)length)); }

INLINE i64 half_down(i64 n) { return n >> 1; }

INLINE i64 centred(i64 own, i64 length) { return own > length ? -(i64)rint((own - length) / 2.0) : half_down(length - own); }

INLINE Place fitted(ARGUMENTS, i64 rows, i64 columns) {
    const i64 height = GIVEN.height, width = GIVEN.width;
    Place place = {rows, columns, 0, 0};
    if (GIVEN.fit == STRETCH) {
        place.height = height, place.width = width;
    } else if (GIVEN.fit == LETTERBOX) {
        const double scale = fmin(ratio(height, rows), ratio(width, columns));
        place.height = max((i64)rint(rows * scale), (i64)1), place.width = max((i64)rint(columns * scale), (i64)1);
        place.top = half_down(height - place.height), place.left = half_down(width - place.width);
    } else if (GIVEN.fit != PAD) {
        const i64 tall = GIVEN.short_side ? GIVEN.short_side : height, wide = GIVEN.short_side ? GIVEN.short_side : width;
        const int is_wider = tall * columns >= wide * rows;
        place.height = is_wider ? tall : wide * rows / columns, place.width = is_wider ? tall * columns / rows : wide;
        place.top = GIVEN.fit == CROP ? -half_down(place.height - height) : centred(place.height, height);
        place.left = GIVEN.fit == CROP ? -half_down(place.width - width) : centred(place.width, width);
    }
    return place;
}

// It gives the origin.
INLINE int set_row(GLOBAL int *to, const double *own, const double *zs, double unit, int length, int is_backwards) {
    const double middle = own[2] / zs[2];
    const int origin = middle > 0 ? (int)fmin(middle, (double)(length - 1)) & -2 : 0;
    UNROLLED for (int k = 0; k < 3; k++) to[k] = (int)as_uint((float)((own[k] - origin * zs[k]) / (is_backwards ? -unit : unit)));
    return is_backwards ? length - 1 - origin : origin;
}

INLINE void make_warp(ARGUMENTS, GLOBAL const Picture *picture, GLOBAL Warp *warp) {
    double m[9] = {0, 0, 0, 0, 0, 0, 0, 0, 1};
    UNROLLED for (int k = 0; k < 9; k++) if (k < GIVEN.region_length) m[k] = region_at(PASSED, k / 3, k % 3);
    const double a = m[0], b = m[1], c = m[2], d = m[3], e = m[4], f = m[5], g = m[6], h = m[7], i = m[8];
    double rows[3][3] = {
        {e * i - f * h, c * h - b * i, b * f - c * e},
        {f * g - d * i, a * i - c * g, c * d - a * f},
        {d * h - e * g, b * g - a * h, a * e - b * d},
    };
    const double determinant = a * rows[0][0] + b * rows[1][0] + c * rows[2][0];
    const double terms = fabs(a) * (fabs(e * i) + fabs(f * h)) + fabs(b) * (fabs(f * g) + fabs(d * i)) + fabs(c) * (fabs(d * h) + fabs(e * g));
    UNROLLED for (int k = 0; k < 3; k++) rows[k][2] = rows[k][0] * (picture->width >> 1) + rows[k][1] * (picture->height >> 1) + rows[k][2];
    const double *zs = rows[2];
    warp->is_affine = zs[0] == 0 && zs[1] == 0;
    double unit = warp->is_affine ? zs[2] : fmax(fmax(fabs(zs[0]), fabs(zs[1])), fabs(zs[2]));
    if (!(fabs(determinant) > terms * SINGULAR)) unit = as_float(NAN_BITS);
    const int turn = picture->turn, across = turn & TRANSPOSED ? 1 : 0;
    warp->origin_x = set_row(warp->matrix, rows[across], zs, unit, picture->across.needed, turn & MIRRORED);
    warp->origin_y = set_row(warp->matrix + 3, rows[1 - across], zs, unit, picture->down.needed, turn & UPSIDE_DOWN);
    UNROLLED for (int k = 0; k < 3; k++) warp->matrix[6 + k] = (int)as_uint((float)(zs[k] / unit));
}

// The frame of the source for this one, or -1.
INLINE i64 source_number(ARGUMENTS) {
    if (GIVEN.region_length != 5) return min((i64)GROUP, GIVEN.source_count - 1);
    const double index = region_at(PASSED, 0, 0);
    return index >= 0 && index < GIVEN.source_count && index == floor(index) ? (i64)index : -1;
}

CALL(make_pictures) {
    const i64 source = source_number(PASSED), own = GIVEN.pictures + GROUP * (i64)sizeof(Picture);
    FrameEntry entry = ((GLOBAL const FrameEntry *)WHOLE)[max(source, (i64)0)];
    GLOBAL const Picture *whole = (GLOBAL const Picture *)(WHOLE + entry.picture);
    GLOBAL Picture *picture = (GLOBAL Picture *)(MADE + own);
    const int turn = whole->turn, is_transposed = (turn & TRANSPOSED) != 0;
    if (!LANE) {
        entry.picture = own;
        ((GLOBAL FrameEntry *)MADE)[GROUP] = entry;
        *picture = *whole;
        if (GIVEN.warps) make_warp(PASSED, whole, (GLOBAL Warp *)(MADE + GIVEN.warps) + GROUP);
    }
    if (GIVEN.warps) return;

    // These are of the upright picture: first down, and then across.
    int starts[2] = {0, 0}, lengths[2], is_shown = source >= 0;
    UNROLLED for (int axis = 0; axis < 2; axis++) {
        lengths[axis] = axis == is_transposed ? whole->down.needed : whole->across.needed;
        if (!GIVEN.region_length) continue;
        const int first = (int)GIVEN.region_length - 3 - axis;
        const double low = region_at(PASSED, 0, first), high = region_at(PASSED, 0, first + 2);
        starts[axis] = edge(low, lengths[axis]), lengths[axis] = edge(high, lengths[axis]) - starts[axis];
        is_shown &= isfinite(low) && isfinite(high) && lengths[axis] > 0;
    }
    const Place place = fitted(PASSED, max(lengths[0], 1), max(lengths[1], 1));
    const i64 top = max(place.top, (i64)0), left = max(place.left, (i64)0);
    const i64 height = min(place.top + place.height, GIVEN.height) - top, width = min(place.left + place.width, GIVEN.width) - left;
    is_shown &= height > 0 && width > 0;
    const int is_resized = is_shown && (place.height != lengths[0] || place.width != lengths[1]);
    if (!LANE) {
        picture->top = is_shown * top, picture->left = is_shown * left;
        picture->height = is_shown * height, picture->width = is_shown * width;
        picture->filter = is_resized ? GIVEN.filter : FILTER_COPY;
    }

    ROLLED for (int is_down = 0; is_down < 2; is_down++) {  // Of the stored picture.
        const int is_across_result = is_down == is_transposed;
        Taps taps = is_down ? whole->down : whole->across;
        Axis axis;
        axis.samples = max(is_across_result ? lengths[1] : lengths[0], 1), axis.pixels = is_across_result ? place.width : place.height;
        axis.start = is_across_result ? left - place.left : top - place.top, axis.count = (int)(is_across_result ? width : height);
        axis.is_down = is_down, axis.is_backwards = turn & (is_down ? UPSIDE_DOWN : MIRRORED);
        axis.any_grows = place.height > lengths[0] || place.width > lengths[1];
        axis.method = (int)GIVEN.method, axis.radius = (int)GIVEN.radius, axis.in_floats = (int)GIVEN.in_floats;
        taps.first = GIVEN.taps + (2 * (i64)GROUP + is_down) * GIVEN.axis_bytes, taps.weights = taps.first + GIVEN.first_bytes;
        axis.first = (GLOBAL int *)(MADE + taps.first), axis.weights = MADE + taps.weights;
        axis.filter_size = most_weights(&axis), axis.shift = MOST_SHIFT;
        shared[LANE] = is_resized ? own_shift(&axis) : 0;
        BARRIER();
        const int lanes = shifts_differ(&axis) ? LANES : 1;
        _Pragma("unroll 8") for (int lane = 0; lane < lanes; lane++) axis.shift = min(axis.shift, (int)shared[lane]);
        BARRIER();
        if (is_resized) make_taps(&axis);
        const int start = (is_across_result ? starts[1] : starts[0]) + (is_resized ? 0 : (int)axis.start);
        const int needed = is_resized ? axis.samples : axis.count;
        taps.origin += axis.is_backwards ? taps.needed - start - needed : start, taps.needed = needed;
        taps.filter_size = axis.filter_size, taps.shift = axis.shift;
        if (!LANE && is_shown) *(is_down ? &picture->down : &picture->across) = taps;
    }
}
