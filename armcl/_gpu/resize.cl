// `preprocess` straight from the planes: each lane makes a few pixels of one column of the result.

INLINE int first_tap(ARGUMENTS, const Taps *taps, int pixel) { return ((GLOBAL const int *)(PICTURES + taps->first))[pixel]; }

// A sum begins as `first_sum`, adds what is `weighed`, and ends as `last_sum`.
#if IN_FLOATS
typedef float weight;
INLINE float first_sum(const Taps *taps) { return 0; }
INLINE float weighed(float sample, float by) { return by != 0 ? sample * by : 0; }
INLINE float last_sum(float sum, const Taps *taps) { return sum; }
#else
typedef short weight;
INLINE int first_sum(const Taps *taps) { return 1 << taps->shift >> 1; }
INLINE int weighed(int sample, int by) { return sample * by; }
INLINE int last_sum(int sum, const Taps *taps) { return clip_uint8(sum >> taps->shift); }
#endif

INLINE GLOBAL const weight *weights_of(ARGUMENTS, const Taps *taps, int pixel) {
    return (GLOBAL const weight *)(PICTURES + taps->weights) + (i64)pixel * taps->filter_size;
}

// A pixel's taps along one axis. If it has two weights, they have been loaded.
typedef struct {
    int first;
    GLOBAL const weight *weights;
    weight two[2];
} Window;

INLINE Window window_of(ARGUMENTS, const Picture *picture, const Taps *taps, int pixel) {
    Window window = {pixel, weights_of(PASSED, taps, pixel), {0, 0}};
    if (picture->filter != FILTER_COPY) window.first = first_tap(PASSED, taps, pixel);
    if (picture->filter == FILTER_LINEAR) window.two[0] = window.weights[0], window.two[1] = window.weights[1];
    return window;
}

INLINE Pixel resized(ARGUMENTS, const Picture *picture, Row planes, Window down, Window across) {
    if (picture->filter <= FILTER_NEAREST) return pixel_at(PASSED, picture, row_at(picture, planes, down.first), across.first);
    Pixel sum;
#if BLENDS
    if (picture->filter == FILTER_LINEAR) {
        EACH_VALUE(c) sum.of[c] = IN_FLOATS ? 0 : 2;
        UNROLLED for (int j = 0; j < 2; j++) {
            const Row row = row_at(picture, planes, down.first + j);
            const Pixel a = pixel_at(PASSED, picture, row, across.first), b = pixel_at(PASSED, picture, row, across.first + 1);
#if IN_FLOATS
            sum.of[0] += weighed(0 + weighed(a.of[0], across.two[0]) + weighed(b.of[0], across.two[1]), down.two[j]);
#else
            EACH_VALUE(c) sum.of[c] += (down.two[j] * ((a.of[c] * across.two[0] + b.of[c] * across.two[1]) >> 4)) >> 16;
#endif
        }
#if !IN_FLOATS
        EACH_VALUE(c) sum.of[c] >>= 2;
#endif
        return sum;
    }
    EACH_VALUE(c) sum.of[c] = first_sum(&picture->down);
    ROLLED for (int j = 0; j < picture->down.filter_size; j++) {
        const weight of_row = down.weights[j];
        if (!of_row) continue;
        const Row row = row_at(picture, planes, down.first + j);
        Pixel own;
        EACH_VALUE(c) own.of[c] = first_sum(&picture->across);
        _Pragma("unroll 4") for (int k = 0; k < picture->across.filter_size; k++) {
            const Pixel pixel = pixel_at(PASSED, picture, row, across.first + k);
            EACH_VALUE(c) own.of[c] += weighed(pixel.of[c], across.weights[k]);
        }
        EACH_VALUE(c) sum.of[c] += last_sum(own.of[c], &picture->across) * of_row;
    }
    EACH_VALUE(c) sum.of[c] = last_sum(sum.of[c], &picture->down);
#endif
    return sum;
}

// The border in ROWS rows of a column from `first` on. The picture has those from `*start` up to `*stop`.
INLINE void store_border(ARGUMENTS, const Frame *frame, int first, int x, int *start, int *stop) {
    GLOBAL const Picture *picture = frame->picture;
    const int end = x < GIVEN.width ? min(first + ROWS, (int)GIVEN.height) : 0;
    *start = max(first, picture->top);
    *stop = (u32)(x - picture->left) < (u32)picture->width ? min(end, picture->top + picture->height) : 0;
    if (*start == first && *stop == end) return;
    EACH_PASS(pass, frame) {
        word bits[VALUES];
        EACH_VALUE(c) {
            const Channel channel = channel_at(PASSED, pass + c);
            bits[c] = (word)channel.fill;
            if (!GIVEN.is_fill_converted) bits[c] = convert_element(bits[c], as_work(channel.mean), as_work(channel.scale));
        }
        GLOBAL u8 *to = place_of(PASSED, frame, pass, first, x);
        ROLLED for (int y = first; y < end; y++, to += GIVEN.strides.row) {
            if (y >= *start && y < *stop) continue;
            EACH_VALUE(c) if (!c || USUAL || GIVEN.channels > 1) store_aligned(to + c * GIVEN.strides.channel, bits[c], DST_SIZE);
        }
    }
}

// From a row of the result to the picture's own row, or its column if it is transposed; and the same from a column.
INLINE Window window_of_row(ARGUMENTS, const Picture *picture, int y, int is_transposed) {
    y -= picture->top;
    if (picture->turn & (is_transposed ? MIRRORED : UPSIDE_DOWN)) y = picture->height - 1 - y;
    const Taps taps = is_transposed ? picture->across : picture->down;
    return window_of(PASSED, picture, &taps, y);
}

INLINE Window window_of_column(ARGUMENTS, const Picture *picture, int x, int is_transposed) {
    x -= picture->left;
    if (picture->turn & (is_transposed ? UPSIDE_DOWN : MIRRORED)) x = picture->width - 1 - x;
    const Taps taps = is_transposed ? picture->down : picture->across;
    return window_of(PASSED, picture, &taps, x);
}

// So many pixels are read before any is stored, so that their loads overlap.
INLINE void store_column(ARGUMENTS, const Frame *frame, const Picture *picture, int start, int stop, int x, const int at_once) {
    const int is_transposed = (!USUAL || IN_TILES) && picture->turn & TRANSPOSED;
    const Window of_column = window_of_column(PASSED, picture, x, is_transposed);
    ROLLED for (int y = start; y < stop; y += at_once) {
        Window of_rows[TAKEN_AT_ONCE];
        UNROLLED for (int i = 0; i < TAKEN_AT_ONCE; i++) {
            if (i < at_once) of_rows[i] = window_of_row(PASSED, picture, min(y + i, stop - 1), is_transposed);
        }
        EACH_PASS(pass, frame) {
            const Row planes = planes_of_pass(PASSED, picture, frame->planes, pass);
            Pixel pixels[TAKEN_AT_ONCE];
            UNROLLED for (int i = 0; i < TAKEN_AT_ONCE; i++) {
                if (i >= at_once) break;
                const Window down = is_transposed ? of_column : of_rows[i], across = is_transposed ? of_rows[i] : of_column;
                pixels[i] = resized(PASSED, picture, planes, down, across);
            }
            UNROLLED for (int i = 0; i < TAKEN_AT_ONCE; i++) {
                if (i < at_once && y + i < stop) store_pixel(PASSED, place_of(PASSED, frame, pass, y + i, x), pass, pixels[i]);
            }
        }
    }
}

#if IN_FLOATS
INLINE float blended_across(ARGUMENTS, const Picture *picture, Row planes, int y, Window across) {
    const Row row = row_at(picture, planes, y);
    const float a = pixel_at(PASSED, picture, row, across.first).of[0], b = pixel_at(PASSED, picture, row, across.first + 1).of[0];
    return 0 + weighed(a, across.two[0]) + weighed(b, across.two[1]);
}

// `store_column` with two weights, where several rows of the result lie between the same two of the frame.
INLINE void store_grown_column(ARGUMENTS, const Frame *frame, const Picture *picture, int start, int stop, int x) {
    const Window of_column = window_of_column(PASSED, picture, x, 0);
    ROLLED for (int y = start; y < stop; y += TAKEN_AT_ONCE) {
        Window of_rows[TAKEN_AT_ONCE];
        UNROLLED for (int i = 0; i < TAKEN_AT_ONCE; i++) of_rows[i] = window_of_row(PASSED, picture, min(y + i, stop - 1), 0);
        EACH_PASS(pass, frame) {
            const Row planes = planes_of_pass(PASSED, picture, frame->planes, pass);
            const Channel channel = channel_at(PASSED, pass);
            GLOBAL u8 *to = place_of(PASSED, frame, pass, y, x);
            float upper = 0, lower = 0;
            UNROLLED for (int i = 0; i < TAKEN_AT_ONCE; i++, to += (span)GIVEN.strides.row) {
                const int first = of_rows[i].first, last = i ? of_rows[i ? i - 1 : 0].first : -2;
                if (first != last) {
                    upper = i && first == last + 1 ? lower : blended_across(PASSED, picture, planes, first, of_column);
                    lower = blended_across(PASSED, picture, planes, first + 1, of_column);
                }
                const float sum = 0 + weighed(upper, of_rows[i].two[0]) + weighed(lower, of_rows[i].two[1]);
                if (y + i < stop) store_aligned(to, converted(sum, channel), DST_SIZE);
            }
        }
    }
}
#endif

#if WEIGHS && !IN_TILES
// Of the rows from `y` on, the first that any of these windows reads; or else `stop`.
INLINE int next_row(const Taps *down, const int *firsts, int y, int stop) {
    UNROLLED for (int i = 0; i < ROWS; i++) if (y < firsts[i] + down->filter_size) stop = min(stop, max(y, firsts[i]));
    return stop;
}

// `store_column` with weights, in the same order. It scales each row across once, and a few with each weight.
INLINE void store_weighed_column(ARGUMENTS, const Frame *frame, const Picture *picture, int start, int stop, int x) {
    const Taps *down = &picture->down, *across = &picture->across;
    const Window of_column = window_of_column(PASSED, picture, x, 0);
    int firsts[ROWS];
    UNROLLED for (int i = 0; i < ROWS; i++) firsts[i] = window_of_row(PASSED, picture, min(start + i, stop - 1), 0).first;
    EACH_PASS(pass, frame) {
        const Row planes = planes_of_pass(PASSED, picture, frame->planes, pass);
        Pixel totals[ROWS];
        UNROLLED for (int i = 0; i < ROWS; i++) EACH_VALUE(c) totals[i].of[c] = first_sum(down);
        ROLLED for (int y = 0; (y = next_row(down, firsts, y, down->needed)) < down->needed; y += WEIGHED_AT_ONCE) {
            Pixel own[WEIGHED_AT_ONCE];
            UNROLLED for (int j = 0; j < WEIGHED_AT_ONCE; j++) EACH_VALUE(c) own[j].of[c] = first_sum(across);
            _Pragma("unroll 2") for (int k = 0; k < across->filter_size; k++) {
                const weight by = of_column.weights[k];
                UNROLLED for (int j = 0; j < WEIGHED_AT_ONCE; j++) {
                    const Pixel pixel = pixel_at(PASSED, picture, row_at(picture, planes, y + j), of_column.first + k);
                    EACH_VALUE(c) own[j].of[c] += weighed(pixel.of[c], by);
                }
            }
            UNROLLED for (int i = 0; i < ROWS; i++) {
                if (y + WEIGHED_AT_ONCE <= firsts[i] || y >= firsts[i] + down->filter_size) continue;
                GLOBAL const weight *weights = window_of_row(PASSED, picture, min(start + i, stop - 1), 0).weights;
                UNROLLED for (int j = 0; j < WEIGHED_AT_ONCE; j++) {
                    const int k = y + j - firsts[i];
                    const weight by = (u32)k < (u32)down->filter_size ? weights[k] : 0;
                    EACH_VALUE(c) totals[i].of[c] += weighed(last_sum(own[j].of[c], across), by);
                }
            }
        }
        UNROLLED for (int i = 0; i < ROWS; i++) {
            EACH_VALUE(c) totals[i].of[c] = last_sum(totals[i].of[c], down);
            if (start + i < stop) store_pixel(PASSED, place_of(PASSED, frame, pass, start + i, x), pass, totals[i]);
        }
    }
}
#endif

#if !IN_TILES
CALL(resize) {
    int top, left, start, stop;
    const Frame frame = find_tile(PASSED, &top, &left);
    if (!frame.picture) return;
    const int x = left + LANE % (u32)GIVEN.lanes_across;
    store_border(PASSED, &frame, top + LANE / (u32)GIVEN.lanes_across * ROWS, x, &start, &stop);
    if (start >= stop) return;
    Picture picture = *frame.picture;
    // Two float weights are blended by the linear filter's steps, which give them the same bits.
    if (IN_FLOATS && picture.filter == FILTER_WEIGHTED && picture.down.filter_size == 2 && picture.across.filter_size == 2) {
        picture.filter = FILTER_LINEAR;
    }
    if (!USUAL) {
        store_column(PASSED, &frame, &picture, start, stop, x, 1);
    } else if (picture.filter <= FILTER_NEAREST) {
        store_column(PASSED, &frame, &picture, start, stop, x, TAKEN_AT_ONCE);
#if IN_FLOATS
    } else if (picture.filter == FILTER_LINEAR && picture.down.needed < picture.height) {
        store_grown_column(PASSED, &frame, &picture, start, stop, x);
#endif
#if WEIGHS
    } else if (!IN_FLOATS || picture.filter == FILTER_WEIGHTED) {
        picture.filter = FILTER_WEIGHTED;
        store_weighed_column(PASSED, &frame, &picture, start, stop, x);
#endif
    } else {
        picture.filter = FILTER_LINEAR;
        store_column(PASSED, &frame, &picture, start, stop, x, TAKEN_AT_ONCE);
    }
}
#endif
