// Antialiased colours, in two passes through local memory. A work-group makes a tile of TILE x TILE pixels.
//
// It goes down the frame a batch of rows at a time: it loads and converts each pixel once, scales those rows across,
// and adds them to the sums of the tile's rows that they reach. Wide rows go in chunks, so any scale fits.
// A word holds four neighbouring levels of one colour, and is weighed at once. A quad is four rows.

#define QUADS (TILE / ROWS)  // Of a batch. Each has TILE lanes.
#define SOURCE(c, quad, column) (shared + 4 * (((c) * QUADS + (quad)) * CHUNK_WORDS + (column)))  // A word for each row.
#define SCALED(c, quad, x) shared[12 * QUADS * CHUNK_WORDS + ((c) * QUADS + (quad)) * TILE + (x)]  // A byte for each.

// How four pixels are loaded.
#define ONE_BY_ONE 0
#define AS_PLANES 1
#define AS_PIXELS 2
#define AS_YUV 3

#if __CUDA_ARCH__ >= 750
#define pick_bytes __byte_perm
INLINE int add_four(int total, u32 levels, u64 weights) {
    asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(total) : "r"((u32)weights), "r"(levels));
    asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(total) : "r"((u32)(weights >> 32)), "r"(levels));
    return total;
}
INLINE u32 four_levels(const int *sums, int shift) {
    u32 levels;
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(levels) : "r"(sums[3] >> shift), "r"(sums[2] >> shift));
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(levels) : "r"(sums[1] >> shift), "r"(sums[0] >> shift));
    return levels;
}
#else
// Each of the low four hexadecimal digits of `picks` names a byte of the two words.
INLINE u32 pick_bytes(u32 low, u32 high, const u32 picks) {
    u32 picked = 0;
    UNROLLED for (int i = 0; i < 4; i++) picked |= ((picks >> 4 * i & 4 ? high : low) >> 8 * (picks >> 4 * i & 3) & 255) << 8 * i;
    return picked;
}
INLINE int add_four(int total, u32 levels, u64 weights) {
    UNROLLED for (int i = 0; i < 4; i++) total += (int)(levels >> 8 * i & 255) * (short)(weights >> 16 * i);
    return total;
}
INLINE u32 four_levels(const int *sums, int shift) {
    u32 levels = 0;
    UNROLLED for (int i = 0; i < 4; i++) levels |= (u32)clip_uint8(sums[i] >> shift) << 8 * i;
    return levels;
}
#endif

// So many words at any address, through the aligned ones that hold them.
INLINE void load_words(GLOBAL const u8 *at, u32 *words, const int count) {
    const u32 skipped = (u32)(size_t)at & 3;
    GLOBAL const u32 *aligned = (GLOBAL const u32 *)(at - skipped);
    u32 loaded[5];
    UNROLLED for (int i = 0; i < 5; i++) loaded[i] = i < count || (i == count && skipped) ? aligned[i] : 0;
    UNROLLED for (int i = 0; i < 4; i++) if (i < count) words[i] = (u32)(((u64)loaded[i + 1] << 32 | loaded[i]) >> 8 * skipped);
}

INLINE int way_of(ARGUMENTS, const Picture *picture) {
    const Samples *own = picture->components;
    const Decoding *decoding = &picture->decoding;
    if (decoding->sample_bytes > 1 || decoding->model == MODEL_PALETTE || decoding->has_alpha) return ONE_BY_ONE;
    if (own[1].step != own[2].step) return ONE_BY_ONE;
    if (decoding->model == MODEL_YUV) {
        const int is_dense = own[0].step == 1 && (own[1].step == 1 || own[1].step == 2);
        return is_dense && decoding->log2_chroma_w == 1 ? AS_YUV : ONE_BY_ONE;
    }
    if (own[0].step != own[1].step) return ONE_BY_ONE;
    if (own[0].step == 1) return AS_PLANES;
    const i64 apart = own[1].offset - own[0].offset;
    const int are_neighbours = own[0].array == own[2].array && own[2].offset - own[1].offset == apart && apart * apart == 1;
    return are_neighbours && (own[0].step == 3 || own[0].step == 4) ? AS_PIXELS : ONE_BY_ONE;
}

// Whether words that hold columns `first` up to `stop` of a row lie within its arrays.
INLINE int is_within(const Picture *picture, const Frame *frame, Row row, i64 in_batch, int first, int stop) {
    int is_safe = 1;
    EACH_VALUE(c) {
        const Samples *own = &picture->components[c];
        const i64 start = row.start[c] - frame->planes.start[c] + own->offset + in_batch * own->frame_stride;
        const int shift = c ? picture->decoding.log2_chroma_w : 0;
        is_safe &= start + (first >> shift) * own->step - 3 >= own->begin && start + (stop >> shift) * own->step + 3 <= own->end;
    }
    return is_safe;
}

// A word of each colour, from column `x` of the frame on, which is a multiple of 4.
INLINE void load_four(ARGUMENTS, const Picture *picture, Row row, int x, const int way, u32 *colours) {
    int sums[3][4];
    if (way == AS_PLANES) {
        EACH_VALUE(c) load_words(row.start[c] + x, colours + c, 1);
    } else if (way == AS_PIXELS) {
        u32 words[4], low, high;
        if (picture->components[0].step == 3) {
            load_words(row.start[1] - 1 + 3 * (i64)x, words, 3);
            low = pick_bytes(pick_bytes(words[0], words[1], 0x0630), words[2], 0x5210);
            colours[1] = pick_bytes(pick_bytes(words[0], words[1], 0x0741), words[2], 0x6210);
            high = pick_bytes(pick_bytes(words[0], words[1], 0x0052), words[2], 0x7410);
        } else {
            load_words(row.start[1] - 1 + 4 * (i64)x, words, 4);
            const u32 left = pick_bytes(words[0], words[1], 0x5140), right = pick_bytes(words[2], words[3], 0x5140);
            low = pick_bytes(left, right, 0x5410), colours[1] = pick_bytes(left, right, 0x7632);
            high = pick_bytes(pick_bytes(words[0], words[1], 0x0062), pick_bytes(words[2], words[3], 0x0062), 0x5410);
        }
        const int is_red_low = picture->components[0].offset < picture->components[2].offset;
        colours[0] = is_red_low ? low : high, colours[2] = is_red_low ? high : low;
    } else if (way == AS_YUV) {
        u32 lumas;
        load_words(row.start[0] + x, &lumas, 1);
        UNROLLED for (int i = 0; i < 4; i++) {
            const u32 chroma = (u32)(x / 2 + i / 2) * (u32)picture->components[1].step;
            const Pixel pixel = yuv_to_sums(&picture->decoding.matrix, lumas >> 8 * i & 255, row.start[1][chroma], row.start[2][chroma]);
            EACH_VALUE(c) sums[c][i] = pixel.of[c];
        }
        EACH_VALUE(c) colours[c] = four_levels(sums[c], MATRIX_POINT);
    } else {
        EACH_VALUE(c) colours[c] = 0;
        ROLLED for (int i = 0; i < 4; i++) {
            const Pixel pixel = pixel_at(PASSED, picture, row, x + i - picture->across.origin, 0);
            EACH_VALUE(c) colours[c] |= (u32)pixel.of[c] << 8 * i;
        }
        return;
    }
    if (GIVEN.channels == 1) {
        UNROLLED for (int i = 0; i < 4; i++) sums[0][i] = gray_of(colours[0] >> 8 * i & 255, colours[1] >> 8 * i & 255, colours[2] >> 8 * i & 255);
        colours[0] = four_levels(sums[0], 0);
    }
}

// Every eighth word of a chunk, in this lane's row.
INLINE void load_row(ARGUMENTS, const Picture *picture, Row row, int chunk, int words, const int way) {
    _Pragma("unroll 2") for (int column = LANE % TILE / 4; column < words; column += TILE / 4) {
        u32 colours[3];
        load_four(PASSED, picture, row, chunk + 4 * column, way, colours);
        EACH_VALUE(c) SOURCE(c, LANE / TILE, column)[LANE % 4] = colours[c];
    }
}

// Those for word `n` of a pixel's taps, which begin `skipped` levels into word 0.
INLINE u64 four_weights(GLOBAL const weight *weights, int count, int n, int skipped) {
    GLOBAL const u64 *fours = (GLOBAL const u64 *)weights;
    const u64 own = 4 * n < count ? fours[n] : 0, before = n && skipped ? fours[n - 1] : 0;
    return own << 16 * skipped | before >> 16 >> (48 - 16 * skipped);
}

CALL(resize) {
    int top, left, start, stop;
    const Frame frame = find_tile(PASSED, &top, &left);
    if (!frame.picture) return;
    const int quad = LANE / TILE, lane = LANE % TILE;
    store_border(PASSED, &frame, top + quad * ROWS, left + lane, &start, &stop);
    Picture picture = *frame.picture;
    if (picture.filter == FILTER_COPY) {
        picture.filter = FILTER_COPY;
        if (start < stop) store_column(PASSED, &frame, &picture, start, stop, left + lane);
        return;
    }

    // From here on, the tile is one of the picture before that is turned.
    const int turn = picture.turn, is_transposed = turn & TRANSPOSED;
    const int height = is_transposed ? picture.width : picture.height, width = is_transposed ? picture.height : picture.width;
    const int first_y = is_transposed ? left : top, first_x = is_transposed ? top : left;
    if (first_y >= height || first_x >= width) return;
    const Taps *across = &picture.across, *down = &picture.down;
    const int x = min(first_x + lane, width - 1), own_first = across->origin + first_tap(PASSED, across, x);
    const int begin = (across->origin + first_tap(PASSED, across, first_x)) & -4;
    const int last_first = first_tap(PASSED, across, min(first_x + TILE, width) - 1);
    const int end = across->origin + min(last_first + across->filter_size, across->needed);
    const int bottom = min(first_tap(PASSED, down, min(first_y + TILE, height) - 1) + down->filter_size, down->needed);
    const i64 in_batch = ((GLOBAL const FrameEntry *)PICTURES)[frame.number].number;
    const int way = way_of(PASSED, &picture);
    int totals[ROWS][3];
    UNROLLED for (int i = 0; i < ROWS; i++) EACH_VALUE(c) totals[i][c] = 1 << down->shift >> 1;

    ROLLED for (int batch = first_tap(PASSED, down, first_y); batch < bottom; batch += 4 * QUADS) {
        const int has_rows = batch + 4 * quad < bottom;
        int sums[3][4];
        EACH_VALUE(c) UNROLLED for (int i = 0; i < 4; i++) sums[c][i] = 1 << across->shift >> 1;
        ROLLED for (int chunk = begin; chunk < end; chunk += 4 * CHUNK_WORDS) {
            const int words = has_rows ? min((end - chunk + 3) / 4, CHUNK_WORDS) : 0;
            const Row row = row_at(&picture, frame.planes, batch + 4 * quad + lane % 4, 0);
            if (way == ONE_BY_ONE || !is_within(&picture, &frame, row, in_batch, chunk, chunk + 4 * words)) {
                load_row(PASSED, &picture, row, chunk, words, ONE_BY_ONE);
            } else if (way == AS_PIXELS) {
                load_row(PASSED, &picture, row, chunk, words, AS_PIXELS);
            } else if (way == AS_YUV) {
                load_row(PASSED, &picture, row, chunk, words, AS_YUV);
            } else {
                load_row(PASSED, &picture, row, chunk, words, AS_PLANES);
            }
            BARRIER();
            const int own = (own_first - chunk) >> 2, count = ((own_first & 3) + across->filter_size + 3) >> 2;
            ROLLED for (int n = max(-own, 0); n < min(count, words - own); n++) {
                const u64 weights = four_weights(weights_of(PASSED, across, x), across->filter_size, n, own_first & 3);
                EACH_VALUE(c) {
                    const uint4 rows = *(LOCAL const uint4 *)SOURCE(c, quad, own + n);
                    sums[c][0] = add_four(sums[c][0], rows.x, weights), sums[c][1] = add_four(sums[c][1], rows.y, weights);
                    sums[c][2] = add_four(sums[c][2], rows.z, weights), sums[c][3] = add_four(sums[c][3], rows.w, weights);
                }
            }
            EACH_VALUE(c) SCALED(c, quad, lane) = four_levels(sums[c], across->shift);
            BARRIER();
        }
        UNROLLED for (int i = 0; i < ROWS; i++) {
            const int y = min(first_y + quad + QUADS * i, height - 1), first = first_tap(PASSED, down, y) - batch;
            const int last = min((first + down->filter_size - 1) >> 2, QUADS - 1);
            ROLLED for (int own = max(first >> 2, 0); own <= last; own++) {
                const u64 weights = four_weights(weights_of(PASSED, down, y), down->filter_size, own - (first >> 2), first & 3);
                EACH_VALUE(c) totals[i][c] = add_four(totals[i][c], SCALED(c, own, lane), weights);
            }
        }
    }

    UNROLLED for (int i = 0; i < ROWS; i++) {
        const int y = first_y + quad + QUADS * i;
        if (y >= height || first_x + lane >= width) break;
        const int row = turn & UPSIDE_DOWN ? height - 1 - y : y, column = turn & MIRRORED ? width - 1 - x : x;
        Pixel pixel;
        EACH_VALUE(c) pixel.of[c] = clip_uint8(totals[i][c] >> down->shift);
        const int down_result = picture.top + (is_transposed ? column : row), across_result = picture.left + (is_transposed ? row : column);
        store_pixel(PASSED, place_of(PASSED, &frame, 0, down_result, across_result), 0, pixel);
    }
}
