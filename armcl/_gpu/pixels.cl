// What the kernels of `preprocess` and `warp` share: finding a frame, reading a pixel of it, and storing one.
//
// The arithmetic is that of `_cpu/images`. Every index is held within the samples that the guard has seen.
// A pixel has three 8-bit levels; or if the frames are BANDS, one channel's value, and a kernel takes each in turn.
// A program for USUAL frames leaves out all that `resize_kernels.py` knows them not to need, and so has half the registers.

#define RESULT ARRAY(0)
#define PICTURES ARRAY(1)
#define FLIPS ARRAY(2)
#define UPLOADED ARRAY(3)

#if IN_FLOATS
typedef float value;
#define bits_of_value as_uint
#define value_of_bits(bits) as_float((u32)(bits))
#elif SRC_SIZE == 8
typedef u64 value;
#define bits_of_value
#define value_of_bits(bits) ((u64)(bits))
#else
typedef int value;
#define bits_of_value (u32)
#define value_of_bits(bits) ((int)(bits))
#endif

#if USUAL
typedef int span;  // Within one frame.
#else
typedef i64 span;
#endif

#define VALUES (BANDS ? 1 : 3)
#define EACH_VALUE(c) UNROLLED for (int c = 0; c < VALUES; c++)
#define EACH_PASS(pass, frame) ROLLED for (int pass = frame->first_pass; pass < frame->stop_pass; pass++)

typedef struct {
    value of[VALUES];
} Pixel;

typedef struct {
    GLOBAL const u8 *start[ALPHA + 1];  // For each component.
} Row;

// One frame of the result.
typedef struct {
    i64 number;
    GLOBAL const Picture *picture;  // Or 0 if another launch has its arrays.
    Row planes;
    GLOBAL u8 *corner;
    span column_stride;  // Negative if it is flipped here.
    int first_pass, stop_pass;  // The bands that this work-group makes.
} Frame;

INLINE Frame frame_of(ARGUMENTS, i64 number) {
    const FrameEntry entry = ((GLOBAL const FrameEntry *)PICTURES)[number];
    Frame frame;
    frame.number = number, frame.picture = 0;
    if (entry.slot < GIVEN.first_slot || entry.slot > GIVEN.last_slot) return frame;
    frame.picture = (GLOBAL const Picture *)(PICTURES + entry.picture);
    UNROLLED for (int c = 0; c <= ALPHA; c++) {
        GLOBAL const Samples *samples = &frame.picture->components[c];
        frame.planes.start[c] = ARRAY(OWN_SLOTS + entry.slot - GIVEN.first_slot + samples->array);
        frame.planes.start[c] += samples->offset + entry.number * samples->frame_stride;
    }
    frame.corner = RESULT + number * GIVEN.strides.frame, frame.column_stride = GIVEN.strides.column;
    int is_flipped = 0;  // Any bit but a float's sign says so.
    ROLLED for (int i = 0; i < GIVEN.flips.size; i++) {
        const int mask = GIVEN.flips.is_float && i == GIVEN.flips.size - 1 ? 127 : 255;
        is_flipped |= FLIPS[GIVEN.flips.offset + number * GIVEN.flips.strides[0] + i] & mask;
    }
    if (is_flipped) frame.corner += (GIVEN.width - 1) * frame.column_stride, frame.column_stride = -frame.column_stride;
    return frame;
}

// The frame of this work-group, and the corner of its tile in that.
INLINE Frame find_tile(ARGUMENTS, int *top, int *left) {
    const u32 columns = (u32)GIVEN.tiles_across, rows = (u32)GIVEN.tiles_down, across = (u32)GIVEN.lanes_across;
    const u32 parts = BANDS ? (u32)GIVEN.band_parts : 1, tile = GROUP / parts;
    *top = tile / columns % rows * (LANES / across * ROWS), *left = tile % columns * across;
    Frame frame = frame_of(PASSED, GIVEN.first_frame + tile / columns / rows);
    frame.first_pass = BANDS ? GROUP % parts * (int)GIVEN.part_bands : 0;
    frame.stop_pass = BANDS ? min(frame.first_pass + (int)GIVEN.part_bands, (int)GIVEN.channels) : 1;
    return frame;
}

INLINE int clip_uint8(int level) { return min(max(level, 0), 255); }

// In an interlaced frame, chroma rows alternate between the two fields as luma rows do.
INLINE int chroma_row(const Picture *picture, int y) {
    if (USUAL || !picture->decoding.interlaced) return y >> picture->decoding.log2_chroma_h;
    const int row = (y >> 2) * 2 + (y & 1);
    return row <= (picture->frame_height - 1) >> 1 ? row : max(row - 2, 0);
}

INLINE span row_offset(const Samples *samples, int row) {
    return (row >> 1) * (span)samples->pair_stride + (row & 1 ? (span)samples->row_stride : 0);
}

// Row `y` of those that are needed, from the starts of the planes.
INLINE Row row_at(const Picture *picture, Row planes, int y) {
    y = picture->down.origin + min(max(y, 0), picture->down.needed - 1);
    const int chroma = chroma_row(picture, y);
    UNROLLED for (int c = 0; c < 3; c++) planes.start[c] += row_offset(&picture->components[c], c ? chroma : y);
    if (picture->decoding.model != MODEL_PALETTE) planes.start[ALPHA] += row_offset(&picture->components[ALPHA], y);
    return planes;
}

#if BANDS
INLINE Channel channel_at(ARGUMENTS, int c) { return ((GLOBAL const Channel *)(UPLOADED + GIVEN.channel_table))[c]; }

// The planes of one channel of the result, as the first component.
INLINE Row planes_of_pass(ARGUMENTS, const Picture *picture, Row planes, int pass) {
    planes.start[0] += channel_at(PASSED, pass).order * (picture->components[1].offset - picture->components[0].offset);
    return planes;
}

INLINE value sample_at(GLOBAL const u8 *at) {
    word bits = (word)(USUAL ? load_aligned(at, SAMPLE_SIZE) : load_bytes(at, SAMPLE_SIZE));
    if (!IN_FLOATS) return value_of_bits(bits);
    if (SAMPLE_SWAPPED) bits = swap(bits, SAMPLE_SIZE);
    if (SAMPLE_KIND >= IEEE) return (value)widen((u32)bits, SAMPLE_TYPE);
    return SAMPLE_KIND == SIGNED ? (value)(short)bits : (value)(u32)bits;
}

INLINE Pixel pixel_at(ARGUMENTS, const Picture *picture, Row row, int x) {
    const span offset = (picture->across.origin + min(max(x, 0), picture->across.needed - 1)) * (span)picture->components[0].step;
    Pixel pixel = {{sample_at(row.start[0] + offset)}};
#if IN_FLOATS
    if (!USUAL && GIVEN.channels == 1 && picture->decoding.model == MODEL_RGB) {
        const float green = sample_at(row.start[1] + offset), blue = sample_at(row.start[2] + offset);
        pixel.of[0] = pixel.of[0] * FLOAT_GRAY_R + green * FLOAT_GRAY_G + blue * FLOAT_GRAY_B;
    }
#endif
    return pixel;
}

#else
INLINE Channel channel_at(ARGUMENTS, int c) { return GIVEN.colours[c]; }

INLINE Row planes_of_pass(ARGUMENTS, const Picture *picture, Row planes, int pass) { return planes; }

// Before they are shifted and clipped.
INLINE Pixel yuv_to_sums(const Matrix *matrix, int y, int u, int v) {
    y = (max(y, matrix->least) - matrix->black) * matrix->luma + (1 << (MATRIX_POINT - 1));
    u -= matrix->neutral, v -= matrix->neutral;
    const Pixel sums = {{y + matrix->red_v * v, y + (matrix->green_u * u + matrix->green_v * v), y + matrix->blue_u * u}};
    return sums;
}

INLINE int gray_of(int red, int green, int blue) {
    return (GRAY_R * red + GRAY_G * green + GRAY_B * blue + (1 << (GRAY_POINT - 1))) >> GRAY_POINT;
}

// The reader of every format in resize_kernels.py's READERS. Gray is the first of its levels.
INLINE Pixel pixel_at(ARGUMENTS, const Picture *picture, Row row, int x) {
    const Decoding *decoding = &picture->decoding;
    const int is_wide = !USUAL && decoding->sample_bytes > 1;
    Pixel pixel;
    x = picture->across.origin + min(max(x, 0), picture->across.needed - 1);
    EACH_VALUE(c) {
        GLOBAL const u8 *sample = row.start[c] + (c ? x >> decoding->log2_chroma_w : x) * (span)picture->components[c].step;
        if (is_wide) {
            const int bits = sample[decoding->swapped] | sample[1 - decoding->swapped] << 8;
            pixel.of[c] = bits >> decoding->shift & ((1 << decoding->depth) - 1);
        } else {
            pixel.of[c] = *sample;
        }
    }
    if (is_wide || decoding->model == MODEL_YUV) {  // Deep gray is luma whose matrix gives chroma no weight.
        pixel = yuv_to_sums(&decoding->matrix, pixel.of[0], pixel.of[1], pixel.of[2]);
        EACH_VALUE(c) pixel.of[c] = clip_uint8(pixel.of[c] >> MATRIX_POINT);
    }
    if (USUAL) return pixel;
    const Samples *last = &picture->components[ALPHA];
    if (decoding->model == MODEL_PALETTE) {
        row.start[ALPHA] += row_offset(last, pixel.of[0]), x = ALPHA;
        EACH_VALUE(c) pixel.of[c] = row.start[ALPHA][(2 - c) * last->step];
    }
    if (decoding->has_alpha) {
        const int alpha = row.start[ALPHA][x * last->step];
        EACH_VALUE(c) {
            const int total = pixel.of[c] * alpha + (decoding->background >> 8 * c & 255) * (255 - alpha) + 128;
            pixel.of[c] = (total + (total >> 8)) >> 8;
        }
    }
    if (GIVEN.channels == 1) pixel.of[0] = gray_of(pixel.of[0], pixel.of[1], pixel.of[2]);
    return pixel;
}
#endif

// From the frames' order of colours to the result's, or back.
INLINE Pixel reordered(ARGUMENTS, Pixel pixel) {
    const value first = pixel.of[0];
    if (!BANDS && GIVEN.colours[0].order) pixel.of[0] = pixel.of[VALUES - 1], pixel.of[VALUES - 1] = first;
    return pixel;
}

INLINE Pixel fill_of(ARGUMENTS, int pass) {
    Pixel fill;
    EACH_VALUE(c) fill.of[c] = value_of_bits(channel_at(PASSED, pass + c).fill);
    return reordered(PASSED, fill);
}

INLINE GLOBAL u8 *place_of(ARGUMENTS, const Frame *frame, int pass, int y, int x) {
    return frame->corner + pass * GIVEN.strides.channel + (y * (span)GIVEN.strides.row + x * frame->column_stride);
}

INLINE word converted(value own, Channel channel) {
    return convert_element(bits_of_value(own), as_work(channel.mean), as_work(channel.scale));
}

INLINE void store_pixel(ARGUMENTS, GLOBAL u8 *to, int pass, Pixel pixel) {
    pixel = reordered(PASSED, pixel);
    EACH_VALUE(c) {
        if (c && !USUAL && GIVEN.channels == 1) break;
        store_aligned(to + c * GIVEN.strides.channel, converted(pixel.of[c], channel_at(PASSED, pass + c)), DST_SIZE);
    }
}
