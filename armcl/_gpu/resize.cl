// `preprocess`: each lane makes a few pixels of one column of the result, straight from the planes.
//
// The arithmetic is that of `_cpu/images`. Every index is held within the samples that the guard has seen.
// Array 0 is the result, array 1 the table of `Pictures`, and the frames' arrays follow.

typedef struct {
    int level[3];
} Pixel;

typedef struct {
    GLOBAL const u8 *start[3];  // For each component.
} Row;

#define EACH_COMPONENT(c) UNROLLED for (int c = 0; c < 3; c++)

INLINE int clip_uint8(int value) { return min(max(value, 0), 255); }

// In an interlaced frame, chroma rows alternate between the two fields as luma rows do.
INLINE int chroma_row(const Picture *picture, int y) {
    if (!picture->decoding.interlaced) return y >> picture->decoding.log2_chroma_h;
    const int row = (y >> 2) * 2 + (y & 1);
    return row < picture->chroma_rows ? row : max(row - 2, 0);
}

// Row `y` of those that are needed, from the starts of the planes.
INLINE Row row_at(const Picture *picture, Row planes, int y) {
    y = picture->down.origin + min(max(y, 0), picture->down.needed - 1);
    const int chroma = chroma_row(picture, y);
    EACH_COMPONENT(c) {
        const u32 row = c ? chroma : y;
        planes.start[c] += (row >> 1) * picture->components[c].pair_stride;
        planes.start[c] += row & 1 ? picture->components[c].row_stride : 0;
    }
    return planes;
}

INLINE Pixel yuv_to_rgb(const Matrix *matrix, Pixel yuv) {
    const int y = (max(yuv.level[0], matrix->least) - matrix->black) * matrix->luma + (1 << (MATRIX_POINT - 1));
    const int u = yuv.level[1] - matrix->neutral, v = yuv.level[2] - matrix->neutral;
    Pixel rgb;
    rgb.level[0] = clip_uint8((y + matrix->red_v * v) >> MATRIX_POINT);
    rgb.level[1] = clip_uint8((y + matrix->green_u * u + matrix->green_v * v) >> MATRIX_POINT);
    rgb.level[2] = clip_uint8((y + matrix->blue_u * u) >> MATRIX_POINT);
    return rgb;
}

// The reader of every format in resize.py's READERS. Samples are `wide` if they have 16 bits.
INLINE Pixel pixel_at(const Picture *picture, Row row, int x, const int wide, const int to_gray) {
    const Decoding *decoding = &picture->decoding;
    Pixel pixel;
    x = picture->across.origin + min(x, picture->across.needed - 1);
    EACH_COMPONENT(c) {
        GLOBAL const u8 *sample = row.start[c] + (u32)(c ? x >> decoding->log2_chroma_w : x) * picture->components[c].step;
        if (wide) {
            const int bits = sample[decoding->swapped] | sample[1 - decoding->swapped] << 8;
            pixel.level[c] = bits >> decoding->shift & ((1 << decoding->depth) - 1);
        } else {
            pixel.level[c] = *sample;
        }
    }
    if (decoding->model == MODEL_YUV) pixel = yuv_to_rgb(&decoding->matrix, pixel);
    if (to_gray) {
        const int sum = GRAY_R * pixel.level[0] + GRAY_G * pixel.level[1] + GRAY_B * pixel.level[2];
        pixel.level[0] = (sum + (1 << (GRAY_POINT - 1))) >> GRAY_POINT;
    }
    return pixel;
}

// Pixel (y, x) of the picture.
INLINE Pixel resized(const Picture *picture, GLOBAL const u8 *table, Row planes, int y, int x, const int wide, const int to_gray) {
    if (picture->filter == FILTER_COPY) return pixel_at(picture, row_at(picture, planes, y), x, wide, to_gray);
    const int top = ((GLOBAL const int *)(table + picture->down.first))[y];
    const int left = ((GLOBAL const int *)(table + picture->across.first))[x];
    if (picture->filter == FILTER_NEAREST) return pixel_at(picture, row_at(picture, planes, top), left, wide, to_gray);
    GLOBAL const short *down = (GLOBAL const short *)(table + picture->down.weights) + (i64)y * picture->down.filter_size;
    GLOBAL const short *across = (GLOBAL const short *)(table + picture->across.weights) + (i64)x * picture->across.filter_size;
    Pixel sum;
    if (picture->filter == FILTER_LINEAR) {
        const int left_weight = across[0], right_weight = across[1];
        EACH_COMPONENT(c) sum.level[c] = 2;
        UNROLLED for (int j = 0; j < 2; j++) {
            const int weight = down[j];
            if (j && !weight) break;
            const Row row = row_at(picture, planes, top + j);
            Pixel a = pixel_at(picture, row, left, wide, to_gray), b = a;
            if (right_weight) b = pixel_at(picture, row, left + 1, wide, to_gray);
            EACH_COMPONENT(c) sum.level[c] += (weight * ((a.level[c] * left_weight + b.level[c] * right_weight) >> 4)) >> 16;
        }
        EACH_COMPONENT(c) sum.level[c] >>= 2;
        return sum;
    }
    EACH_COMPONENT(c) sum.level[c] = 1 << picture->down.shift >> 1;
    ROLLED for (int j = 0; j < picture->down.filter_size; j++) {
        const int weight = down[j];
        if (!weight) continue;
        const Row row = row_at(picture, planes, top + j);
        Pixel of_row;
        EACH_COMPONENT(c) of_row.level[c] = 1 << picture->across.shift >> 1;
        _Pragma("unroll 2") for (int k = 0; k < picture->across.filter_size; k++) {
            const Pixel pixel = pixel_at(picture, row, left + k, wide, to_gray);
            EACH_COMPONENT(c) of_row.level[c] += pixel.level[c] * across[k];
        }
        EACH_COMPONENT(c) sum.level[c] += clip_uint8(of_row.level[c] >> picture->across.shift) * weight;
    }
    EACH_COMPONENT(c) sum.level[c] = clip_uint8(sum.level[c] >> picture->down.shift);
    return sum;
}

INLINE void store_pixel(ARGUMENTS, GLOBAL u8 *to, Pixel pixel) {
    EACH_COMPONENT(c) {
        if (c && GIVEN.channels == 1) break;
        const word bits = convert_element(pixel.level[c], as_work(GIVEN.mean[c]), as_work(GIVEN.scale[c]));
        store_bytes(to + c * GIVEN.strides.channel, bits, DST_SIZE);
    }
}

CALL(resize) {
    const u32 across = (u32)GIVEN.lanes_across, columns = (u32)GIVEN.tiles_across, rows = (u32)GIVEN.tiles_down;
    const i64 number = GIVEN.first_frame + GROUP / columns / rows;
    const int x = GROUP % columns * across + LANE % across;
    const int first = (GROUP / columns % rows * (LANES / across) + LANE / across) * ROWS;
    if (x >= GIVEN.width) return;
    GLOBAL const u8 *table = ARRAY(1);
    const FrameEntry frame = ((GLOBAL const FrameEntry *)table)[number];
    GLOBAL const Picture *in_table = (GLOBAL const Picture *)(table + frame.picture);
    GLOBAL u8 *column = ARRAY(0) + number * GIVEN.strides.frame + x * GIVEN.strides.column;

    // The border comes first, so that a lane which has nothing else reads no more of the table.
    const int top = in_table->top, left = in_table->left, stop = min(first + ROWS, (int)GIVEN.height);
    const int shown_first = max(first, top);
    const int shown_stop = (u32)(x - left) < (u32)in_table->width ? min(stop, top + in_table->height) : 0;
    if (shown_first > first || shown_stop < stop) {
        Pixel fill;
        EACH_COMPONENT(c) fill.level[c] = (int)GIVEN.fill[c];
        ROLLED for (int y = first; y < stop; y++) {
            if (y < shown_first || y >= shown_stop) store_pixel(PASSED, column + y * GIVEN.strides.row, fill);
        }
    }
    if (shown_first >= shown_stop) return;

    const Picture picture = *in_table;
    Row planes;
    EACH_COMPONENT(c) {
        planes.start[c] = ARRAY(frame.slot + picture.components[c].array - GIVEN.first_slot);
        planes.start[c] += picture.components[c].offset + frame.number * picture.components[c].frame_stride;
    }
    const int to_gray = GIVEN.channels == 1, wide = picture.decoding.sample_bytes > 1;
    GLOBAL u8 *to = column + shown_first * GIVEN.strides.row;
    ROLLED for (int y = shown_first - top; y < shown_stop - top; y++, to += GIVEN.strides.row) {
        Pixel pixel;
        if (!wide && !to_gray && !picture.decoding.interlaced) {  // The usual case gets code of its own.
            pixel = resized(&picture, table, planes, y, x - left, 0, 0);
        } else {
            pixel = resized(&picture, table, planes, y, x - left, wide, to_gray);
        }
        const int red = pixel.level[0];
        if (GIVEN.is_bgr) pixel.level[0] = pixel.level[2], pixel.level[2] = red;
        store_pixel(PASSED, to, pixel);
    }
}
