// Draw frames: each lane makes a few pixels of one column of the result, straight from the planes.
//
// The arithmetic is that of `_cpu/images`. Every index is held within the samples that the guard has seen.
// drawing.py fills the structures, and defines ROWS and the constants of `_images`.

typedef struct {
    int count, first, weights, width, point, unused;  // `first` and `weights` are offsets in the table.
} Taps;

typedef struct {
    struct {
        i64 pair, odd, step;
    } channel[3];
    int top, left, height, width, first_row, first_column, filter, model, down, across, low_bit, swapped;
    int least, black, grey, luma, red_v, green_u, green_v, blue_u;
    Taps rows, columns;
} Record;

typedef struct {
    i64 offset[3];
    int slot[3], record;
} Entry;

enum { FIRST_FRAME, FIRST_SLOT, HEIGHT, WIDTH, ACROSS, TILES_ACROSS, TILES_DOWN, CHANNELS, FIRST_COLOUR };
enum { FRAME_STRIDE = FIRST_COLOUR + 1, CHANNEL_STRIDE, ROW_STRIDE, STRIDE, FILL, MEAN = FILL + 3, SCALE = MEAN + 3 };

typedef struct {
    int v[3];
} Levels;

typedef struct {
    GLOBAL const u8 *at[3];
} Row;

#define EACH(c) UNROLLED for (int c = 0; c < 3; c++)

INLINE int level(int value) { return min(max(value, 0), 255); }

INLINE Row row_at(const Record *r, Row planes, int y) {
    y = r->first_row + min(max(y, 0), r->rows.count - 1);
    EACH(c) {
        u32 row = c ? y >> r->down : y;
        planes.at[c] += (row >> 1) * r->channel[c].pair + (row & 1 ? r->channel[c].odd : 0);
    }
    return planes;
}

INLINE Levels pixel_at(const Record *r, Row row, int x, const int deep, const int gray) {
    Levels p;
    x = r->first_column + min(x, r->columns.count - 1);
    EACH(c) {
        GLOBAL const u8 *at = row.at[c] + (u32)(c ? x >> r->across : x) * r->channel[c].step;
        p.v[c] = deep ? (at[r->swapped] | at[1 - r->swapped] << 8) >> r->low_bit & 1023 : *at;
    }
    if (r->model == YUV) {
        int y = (max(p.v[0], r->least) - r->black) * r->luma + (1 << (POINT - 1));
        int u = p.v[1] - r->grey, v = p.v[2] - r->grey;
        p.v[0] = level((y + r->red_v * v) >> POINT);
        p.v[1] = level((y + r->green_u * u + r->green_v * v) >> POINT);
        p.v[2] = level((y + r->blue_u * u) >> POINT);
    }
    if (gray) p.v[0] = (GRAY_R * p.v[0] + GRAY_G * p.v[1] + GRAY_B * p.v[2] + (1 << (GRAY_POINT - 1))) >> GRAY_POINT;
    return p;
}

INLINE Levels resized(const Record *r, GLOBAL const u8 *table, Row planes, int y, int x, const int deep, const int gray) {
    if (r->filter == COPY) return pixel_at(r, row_at(r, planes, y), x, deep, gray);
    const int top = ((GLOBAL const int *)(table + r->rows.first))[y];
    const int left = ((GLOBAL const int *)(table + r->columns.first))[x];
    if (r->filter == NEAREST) return pixel_at(r, row_at(r, planes, top), left, deep, gray);
    GLOBAL const short *down = (GLOBAL const short *)(table + r->rows.weights) + (i64)y * r->rows.width;
    GLOBAL const short *across = (GLOBAL const short *)(table + r->columns.weights) + (i64)x * r->columns.width;
    Levels sum;
    if (r->filter == LINEAR) {
        const int near = across[0], far = across[1];
        EACH(c) sum.v[c] = 2;
        UNROLLED for (int j = 0; j < 2; j++) {
            const int weight = down[j];
            if (j && !weight) break;
            Row row = row_at(r, planes, top + j);
            Levels a = pixel_at(r, row, left, deep, gray), b = a;
            if (far) b = pixel_at(r, row, left + 1, deep, gray);
            EACH(c) sum.v[c] += (weight * ((a.v[c] * near + b.v[c] * far) >> 4)) >> 16;
        }
        EACH(c) sum.v[c] >>= 2;
        return sum;
    }
    EACH(c) sum.v[c] = 1 << r->rows.point >> 1;
    ROLLED for (int j = 0; j < r->rows.width; j++) {
        const int weight = down[j];
        if (!weight) continue;
        Row row = row_at(r, planes, top + j);
        Levels line;
        EACH(c) line.v[c] = 1 << r->columns.point >> 1;
        _Pragma("unroll 2") for (int k = 0; k < r->columns.width; k++) {
            Levels p = pixel_at(r, row, left + k, deep, gray);
            EACH(c) line.v[c] += p.v[c] * across[k];
        }
        EACH(c) sum.v[c] += level(line.v[c] >> r->columns.point) * weight;
    }
    EACH(c) sum.v[c] = level(sum.v[c] >> r->rows.point);
    return sum;
}

INLINE work as_work(i64 bits) {
#if WORK_SIZE == 8
    return as_double(bits);
#else
    return as_float((u32)bits);
#endif
}

CALL(draw) {
    const u32 across = (u32)WORD(ACROSS), columns = (u32)WORD(TILES_ACROSS), rows = (u32)WORD(TILES_DOWN);
    const i64 frame = WORD(FIRST_FRAME) + GROUP / columns / rows;
    const int x = GROUP % columns * across + LANE % across;
    const int first = (GROUP / columns % rows * (LANES / across) + LANE / across) * ROWS;
    if (x >= WORD(WIDTH)) return;
    GLOBAL const u8 *table = ARRAY(1);
    const Entry entry = ((GLOBAL const Entry *)table)[frame];
    const Record r = *(GLOBAL const Record *)(table + entry.record);
    Row planes;
    EACH(c) planes.at[c] = ARRAY(entry.slot[c] - WORD(FIRST_SLOT)) + entry.offset[c];
    const int gray = WORD(CHANNELS) == 1, stop = min(first + ROWS, (int)WORD(HEIGHT));
    GLOBAL u8 *to = ARRAY(0) + frame * WORD(FRAME_STRIDE) + first * WORD(ROW_STRIDE) + x * WORD(STRIDE);
    ROLLED for (int y = first; y < stop; y++, to += WORD(ROW_STRIDE)) {
        Levels p;
        if ((u32)(y - r.top) < (u32)r.height && (u32)(x - r.left) < (u32)r.width) {
            if (r.low_bit < 0 && !gray) {
                p = resized(&r, table, planes, y - r.top, x - r.left, 0, 0);
            } else {
                p = resized(&r, table, planes, y - r.top, x - r.left, r.low_bit >= 0, gray);
            }
            const int red = p.v[0];
            if (WORD(FIRST_COLOUR)) p.v[0] = p.v[2], p.v[2] = red;
        } else {
            EACH(c) p.v[c] = (int)WORD(FILL + c);
        }
        EACH(c) {
            if (c && gray) break;
            word bits = convert_element(p.v[c], as_work(WORD(MEAN + c)), as_work(WORD(SCALE + c)));
            store_bytes(to + c * WORD(CHANNEL_STRIDE), bits, DST_SIZE);
        }
    }
}
