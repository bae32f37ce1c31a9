// `preprocess` straight from the planes: each lane makes a few pixels of one column of the result.

INLINE int first_tap(ARGUMENTS, const Taps *taps, int pixel) { return ((GLOBAL const int *)(PICTURES + taps->first))[pixel]; }

#if IN_FLOATS
typedef float weight;
#else
typedef short weight;
#endif

INLINE GLOBAL const weight *weights_of(ARGUMENTS, const Taps *taps, int pixel) {
    return (GLOBAL const weight *)(PICTURES + taps->weights) + (i64)pixel * taps->filter_size;
}

// Pixel (y, x) of the picture, before that is turned.
INLINE Pixel resized(ARGUMENTS, const Picture *picture, Row planes, int y, int x, const int is_usual) {
    const int is_copied = picture->filter == FILTER_COPY;
    const int top = is_copied ? y : first_tap(PASSED, &picture->down, y);
    const int left = is_copied ? x : first_tap(PASSED, &picture->across, x);
    if (picture->filter <= FILTER_NEAREST) return pixel_at(PASSED, picture, row_at(picture, planes, top, is_usual), left, is_usual);
    GLOBAL const weight *down = weights_of(PASSED, &picture->down, y), *across = weights_of(PASSED, &picture->across, x);
    Pixel sum;
#if IN_FLOATS
    sum.of[0] = 0;
    ROLLED for (int j = 0; j < picture->down.filter_size; j++) {
        if (!down[j]) continue;
        const Row row = row_at(picture, planes, top + j, is_usual);
        float of_row = 0;
        _Pragma("unroll 2") for (int k = 0; k < picture->across.filter_size; k++) {
            const float sample = pixel_at(PASSED, picture, row, left + k, is_usual).of[0];
            of_row += across[k] != 0 ? sample * across[k] : 0;
        }
        sum.of[0] += of_row * down[j];
    }
#elif BLENDS
    if (picture->filter == FILTER_LINEAR) {
        const int left_weight = across[0], right_weight = across[1];
        EACH_VALUE(c) sum.of[c] = 2;
        UNROLLED for (int j = 0; j < 2; j++) {
            const Row row = row_at(picture, planes, top + j, is_usual);
            const Pixel a = pixel_at(PASSED, picture, row, left, is_usual), b = pixel_at(PASSED, picture, row, left + 1, is_usual);
            EACH_VALUE(c) sum.of[c] += (down[j] * ((a.of[c] * left_weight + b.of[c] * right_weight) >> 4)) >> 16;
        }
        EACH_VALUE(c) sum.of[c] >>= 2;
        return sum;
    }
    EACH_VALUE(c) sum.of[c] = 1 << picture->down.shift >> 1;
    ROLLED for (int j = 0; j < picture->down.filter_size; j++) {
        if (!down[j]) continue;
        const Row row = row_at(picture, planes, top + j, is_usual);
        Pixel of_row;
        EACH_VALUE(c) of_row.of[c] = 1 << picture->across.shift >> 1;
        _Pragma("unroll 2") for (int k = 0; k < picture->across.filter_size; k++) {
            const Pixel pixel = pixel_at(PASSED, picture, row, left + k, is_usual);
            EACH_VALUE(c) of_row.of[c] += pixel.of[c] * across[k];
        }
        EACH_VALUE(c) sum.of[c] += clip_uint8(of_row.of[c] >> picture->across.shift) * down[j];
    }
    EACH_VALUE(c) sum.of[c] = clip_uint8(sum.of[c] >> picture->down.shift);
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
    EACH_PASS(pass) {
        word bits[VALUES];
        EACH_VALUE(c) {
            const Channel channel = channel_at(PASSED, pass + c);
            bits[c] = (word)channel.fill;
            if (!GIVEN.is_fill_converted) bits[c] = convert_element(bits[c], as_work(channel.mean), as_work(channel.scale));
        }
        GLOBAL u8 *to = place_of(PASSED, frame, pass, first, x);
        ROLLED for (int y = first; y < end; y++, to += GIVEN.strides.row) {
            if (y >= *start && y < *stop) continue;
            EACH_VALUE(c) if (!c || GIVEN.channels > 1) store_bytes(to + c * GIVEN.strides.channel, bits[c], DST_SIZE);
        }
    }
}

// The pixel that is at (y, x) of the result.
INLINE Pixel shown(ARGUMENTS, const Picture *picture, Row planes, int y, int x, const int is_usual) {
    const int turn = picture->turn, is_transposed = !is_usual && turn & TRANSPOSED;
    y -= picture->top, x -= picture->left;
    if (turn & (is_transposed ? MIRRORED : UPSIDE_DOWN)) y = picture->height - 1 - y;
    if (turn & (is_transposed ? UPSIDE_DOWN : MIRRORED)) x = picture->width - 1 - x;
    return resized(PASSED, picture, planes, is_transposed ? x : y, is_transposed ? y : x, is_usual);
}

// It takes any picture.
INLINE void store_column(ARGUMENTS, const Frame *frame, const Picture *picture, int start, int stop, int x) {
    EACH_PASS(pass) {
        const Row planes = planes_of_pass(PASSED, picture, frame->planes, pass);
        GLOBAL u8 *to = place_of(PASSED, frame, pass, start, x);
        ROLLED for (int y = start; y < stop; y++, to += GIVEN.strides.row) {
            store_pixel(PASSED, to, pass, shown(PASSED, picture, planes, y, x, 0));
        }
    }
}

// A few pixels are read before any is stored, so that their loads overlap.
INLINE void store_usual_column(ARGUMENTS, const Frame *frame, Picture picture, int start, int stop, int x, const int filter) {
    picture.filter = filter == FILTER_NEAREST ? min(picture.filter, FILTER_NEAREST) : filter;
    GLOBAL u8 *to = place_of(PASSED, frame, 0, start, x);
    const int count = filter == FILTER_NEAREST ? TAKEN_AT_ONCE : filter == FILTER_LINEAR ? BLENDED_AT_ONCE : 1;
    ROLLED for (int y = start; y < stop; y += count) {
        Pixel pixels[TAKEN_AT_ONCE];
        UNROLLED for (int i = 0; i < TAKEN_AT_ONCE; i++) {
            if (i < count) pixels[i] = shown(PASSED, &picture, frame->planes, min(y + i, stop - 1), x, 1);
        }
        UNROLLED for (int i = 0; i < TAKEN_AT_ONCE; i++) {
            if (i < count && y + i < stop) store_pixel(PASSED, to, 0, pixels[i]), to += GIVEN.strides.row;
        }
    }
}

#if !IN_TILES
CALL(resize) {
    int top, left, start, stop;
    const Frame frame = find_tile(PASSED, &top, &left);
    if (!frame.picture) return;
    const int x = left + LANE % (u32)GIVEN.lanes_across;
    store_border(PASSED, &frame, top + LANE / (u32)GIVEN.lanes_across * ROWS, x, &start, &stop);
    if (start >= stop) return;
    const Picture picture = *frame.picture;
    if (!is_usual_picture(PASSED, &picture) || picture.turn & TRANSPOSED) {
        store_column(PASSED, &frame, &picture, start, stop, x);
    } else if (picture.filter <= FILTER_NEAREST) {
        store_usual_column(PASSED, &frame, picture, start, stop, x, FILTER_NEAREST);
    } else if (picture.filter == FILTER_LINEAR) {
        store_usual_column(PASSED, &frame, picture, start, stop, x, FILTER_LINEAR);
    } else {
        store_usual_column(PASSED, &frame, picture, start, stop, x, FILTER_WEIGHTED);
    }
}
#endif
