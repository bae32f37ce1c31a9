// `warp`: each lane makes a few pixels of one column of the result, by the steps of `_cpu/images/points.py`.

INLINE int is_inside(const Picture *picture, int y, int x) {
    return (u32)y < (u32)picture->down.needed && (u32)x < (u32)picture->across.needed;
}

INLINE Pixel tap(ARGUMENTS, const Picture *picture, Row planes, Pixel fill, int y, int x) {
    const Pixel pixel = pixel_at(PASSED, picture, row_at(picture, planes, y), x);
    const int shows = is_inside(picture, y, x);
    EACH_VALUE(c) fill.of[c] = shows ? pixel.of[c] : fill.of[c];
    return fill;
}

INLINE Pixel warped(ARGUMENTS, const Picture *picture, const Warp *warp, Row planes, Pixel fill, int y, int x) {
    const float u = (float)(x - (picture->width >> 1)), v = (float)(y - (picture->height >> 1));
    float at[3];
    UNROLLED for (int i = 0; i < 3; i++) {
        const int *row = warp->matrix + 3 * i;
        at[i] = as_float(row[0]) * u + (as_float(row[1]) * v + as_float(row[2]));
    }
    if (!warp->is_affine) at[0] = nearest_quotient(at[0], at[2]), at[1] = nearest_quotient(at[1], at[2]);
    if (!(fabs(at[0]) < FARTHEST && fabs(at[1]) < FARTHEST)) return fill;
    const float column = BLENDS ? floor(at[0]) : rint(at[0]), row = BLENDS ? floor(at[1]) : rint(at[1]);
    const int left = (int)((u32)(int)column + (u32)warp->origin_x), top = (int)((u32)(int)row + (u32)warp->origin_y);
    if ((u32)left + 1 > (u32)picture->across.needed || (u32)top + 1 > (u32)picture->down.needed) return fill;
#if !BLENDS
    return tap(PASSED, picture, planes, fill, top, left);
#else
    const float right = at[0] - column, below = at[1] - row;
    Pixel sum;
#if IN_FLOATS
    const float weights[] = {(1 - right) * (1 - below), (1 - right) * below, right * (1 - below), right * below};
    sum.of[0] = 0;
#else
    const int one = 1 << WARP_POINT, of_right = (int)(right * one + 0.5f), of_below = (int)(below * one + 0.5f);
    const int both = (int)(right * below * one + 0.5f);
    const int weights[] = {one - of_right - of_below + both, of_below - both, of_right - both, both};
    EACH_VALUE(c) sum.of[c] = one >> 1;
#endif
    UNROLLED for (int k = 0; k < 4; k++) {
        const Pixel pixel = tap(PASSED, picture, planes, fill, top + k % 2, left + k / 2);
        EACH_VALUE(c) sum.of[c] += !IN_FLOATS || weights[k] != 0 ? pixel.of[c] * weights[k] : 0;
    }
#if !IN_FLOATS
    EACH_VALUE(c) sum.of[c] >>= WARP_POINT;
#endif
    return sum;
#endif
}

INLINE void warp_column(ARGUMENTS, const Frame *frame, const Picture *picture, int start, int stop, int x) {
    const Warp warp = ((GLOBAL const Warp *)(PICTURES + GIVEN.warps))[frame->number];
    EACH_PASS(pass, frame) {
        const Row planes = planes_of_pass(PASSED, picture, frame->planes, pass);
        const Pixel fill = fill_of(PASSED, pass);
        GLOBAL u8 *to = place_of(PASSED, frame, pass, start, x);
        ROLLED for (int y = start; y < stop; y++, to += GIVEN.strides.row) {
            store_pixel(PASSED, to, pass, warped(PASSED, picture, &warp, planes, fill, y, x));
        }
    }
}

CALL(resize) {
    int top, left;
    const Frame frame = find_tile(PASSED, &top, &left);
    const int x = left + LANE % (u32)GIVEN.lanes_across, start = top + LANE / (u32)GIVEN.lanes_across * ROWS;
    if (!frame.picture || x >= GIVEN.width) return;
    const Picture picture = *frame.picture;
    const int stop = min(start + ROWS, (int)GIVEN.height);
    warp_column(PASSED, &frame, &picture, start, stop, x);
}
