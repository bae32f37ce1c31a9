// Antialiased colours, in two passes through local memory. A work-group makes a tile of TILE x TILE pixels.
//
// It goes down the frame a band of rows at a time. TILE lanes load and convert a quad, which is four rows, and scale
// that across. Then all add the band to the sums of the tile's rows that it reaches. Wide rows go in chunks, so any
// scale fits. A word holds four neighbouring levels of one colour, and is weighed at once.

#define WIDEST (1 << 28)  // The columns whose bytes an int counts.
#define OVERREACH 32  // Words reach fewer bytes than this beyond the ends of a row.
#define QUADS (TILE / ROWS)  // That are loaded at a time.

// Local memory: a word for each row of a quad; a byte for each; and the first weights of each column, then of each row.
#define SOURCE(c, quad, column) (shared + 4 * (((c) * QUADS + (quad)) * CHUNK_WORDS + (column)))
#define SCALED(c, quad, x) shared[12 * QUADS * CHUNK_WORDS + ((c) * BAND_QUADS + (quad)) * TILE + (x)]
#define KEPT(is_down, n, pixel) ((LOCAL u64 *)&SCALED(3, 0, 0))[((is_down) * KEPT_WORDS + (n)) * TILE + (pixel)]
#define FIRST_TAP(y) ((LOCAL int *)&KEPT(2, 0, 0))[y]  // After those, each row's.

#ifdef __OPENCL_VERSION__
#define QUAD_BARRIER BARRIER
#define PREFETCH(at)
#else
#define QUAD_BARRIER __syncwarp
#define PREFETCH(at) asm volatile("prefetch.global.L1 [%0];" : : "l"(at))  // No address can fault.
#endif

// How four pixels are loaded: pixels have 3 or 4 bytes, and YUV's chroma samples lie 1 or 2 bytes apart.
#define ONE_BY_ONE 0
#define AS_PLANES 1
#define AS_THREES 2
#define AS_FOURS 3
#define AS_I420 4
#define AS_NV12 5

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

// So many words from word `first` on of a row at any address, through the aligned ones that hold them.
INLINE void load_words(GLOBAL const u8 *row, int first, u32 *words, const int count) {
    const u32 skipped = (u32)(size_t)row & 3;
    GLOBAL const u32 *aligned = (GLOBAL const u32 *)(row - skipped) + first;
    u32 loaded[5];
    UNROLLED for (int i = 0; i < 5; i++) if (i <= count) loaded[i] = aligned[i];
    UNROLLED for (int i = 0; i < 4; i++) if (i < count) words[i] = (u32)(((u64)loaded[i + 1] << 32 | loaded[i]) >> 8 * skipped);
}

INLINE int way_of(ARGUMENTS, const Picture *picture) {
    const Samples *own = picture->components;
    const Decoding *decoding = &picture->decoding;
    if (!USUAL && (decoding->sample_bytes > 1 || decoding->model == MODEL_PALETTE || decoding->has_alpha)) return ONE_BY_ONE;
    if (own[1].step != own[2].step || picture->across.origin + picture->across.needed > WIDEST) return ONE_BY_ONE;
    if (decoding->model == MODEL_YUV) {
        if (own[0].step != 1 || decoding->log2_chroma_w != 1) return ONE_BY_ONE;
        return own[1].step == 1 ? AS_I420 : own[1].step == 2 ? AS_NV12 : ONE_BY_ONE;
    }
    if (own[0].step != own[1].step) return ONE_BY_ONE;
    if (own[0].step == 1) return AS_PLANES;
    const i64 apart = own[1].offset - own[0].offset;
    const int are_neighbours = own[0].array == own[2].array && own[2].offset - own[1].offset == apart && apart * apart == 1;
    return !are_neighbours ? ONE_BY_ONE : own[0].step == 3 ? AS_THREES : own[0].step == 4 ? AS_FOURS : ONE_BY_ONE;
}

// Whether the words that hold columns `first` up to `stop` of a row lie within the reach that the guard has seen.
// Few rows need this, so it reads the table itself, and keeps no registers.
INLINE int is_within(ARGUMENTS, const Frame *frame, Row row, int first, int stop) {
    const i64 number = ((GLOBAL const FrameEntry *)PICTURES)[frame->number].number;
    int is_safe = 1;
    EACH_VALUE(c) {
        GLOBAL const Samples *own = &frame->picture->components[c];
        const i64 start = row.start[c] - frame->planes.start[c] + own->offset + number * own->frame_stride;
        const int shift = c ? frame->picture->decoding.log2_chroma_w : 0;
        is_safe &= start + (first >> shift) * own->step - 3 >= own->begin && start + (stop >> shift) * own->step + 4 <= own->end;
    }
    return is_safe;
}

// A word of each colour, for the four columns of the frame from `4 * column` on.
INLINE void load_four(ARGUMENTS, const Picture *picture, Row row, int column, const int way, u32 *colours) {
    int sums[3][4];
    if (way == AS_PLANES) {
        EACH_VALUE(c) load_words(row.start[c], column, colours + c, 1);
    } else if (way == AS_THREES || way == AS_FOURS) {
        u32 words[4], low, high;
        if (way == AS_THREES) {
            load_words(row.start[1] - 1, 3 * column, words, 3);
            low = pick_bytes(pick_bytes(words[0], words[1], 0x0630), words[2], 0x5210);
            colours[1] = pick_bytes(pick_bytes(words[0], words[1], 0x0741), words[2], 0x6210);
            high = pick_bytes(pick_bytes(words[0], words[1], 0x0052), words[2], 0x7410);
        } else {
            load_words(row.start[1] - 1, 4 * column, words, 4);
            const u32 left = pick_bytes(words[0], words[1], 0x5140), right = pick_bytes(words[2], words[3], 0x5140);
            low = pick_bytes(left, right, 0x5410), colours[1] = pick_bytes(left, right, 0x7632);
            high = pick_bytes(pick_bytes(words[0], words[1], 0x0062), pick_bytes(words[2], words[3], 0x0062), 0x5410);
        }
        const int is_red_low = picture->components[0].offset < picture->components[2].offset;
        colours[0] = is_red_low ? low : high, colours[2] = is_red_low ? high : low;
    } else if (way != ONE_BY_ONE) {
        const int step = way == AS_NV12 ? 2 : 1;
        GLOBAL const u8 *u = row.start[1] + 2 * step * column, *v = row.start[2] + 2 * step * column;
        u32 lumas;
        load_words(row.start[0], column, &lumas, 1);
        UNROLLED for (int i = 0; i < 4; i++) {
            const Pixel pixel = yuv_to_sums(&picture->decoding.matrix, lumas >> 8 * i & 255, u[i / 2 * step], v[i / 2 * step]);
            EACH_VALUE(c) sums[c][i] = pixel.of[c];
        }
        EACH_VALUE(c) colours[c] = four_levels(sums[c], MATRIX_POINT);
    } else {
        EACH_VALUE(c) colours[c] = 0;
        ROLLED for (int i = 0; i < 4; i++) {
            const Pixel pixel = pixel_at(PASSED, picture, row, 4 * column + i - picture->across.origin);
            EACH_VALUE(c) colours[c] |= (u32)pixel.of[c] << 8 * i;
        }
        return;
    }
    if (!USUAL && GIVEN.channels == 1) {
        UNROLLED for (int i = 0; i < 4; i++) sums[0][i] = gray_of(colours[0] >> 8 * i & 255, colours[1] >> 8 * i & 255, colours[2] >> 8 * i & 255);
        colours[0] = four_levels(sums[0], 0);
    }
}

// Every eighth word of a chunk, in this lane's row. A few are loaded before any is stored, so that they overlap.
INLINE void load_row(ARGUMENTS, const Picture *picture, Row row, int chunk, int words, const int way) {
    const int at_once = way == ONE_BY_ONE ? 1 : LOADED_AT_ONCE;
    ROLLED for (int first = LANE % TILE / 4; first < words; first += at_once * TILE / 4) {
        u32 colours[LOADED_AT_ONCE][3];
        UNROLLED for (int i = 0; i < LOADED_AT_ONCE; i++) {
            if (i < at_once) load_four(PASSED, picture, row, chunk / 4 + min(first + i * TILE / 4, words - 1), way, colours[i]);
        }
        UNROLLED for (int i = 0; i < LOADED_AT_ONCE; i++) {
            const int column = first + i * TILE / 4;
            if (i < at_once && column < words) EACH_VALUE(c) SOURCE(c, LANE / TILE, column)[LANE % 4] = colours[i][c];
        }
    }
}

// Column `x` of the row that this lane loads next.
INLINE void prefetch_row(const Picture *picture, Row row, int x, int way) {
    EACH_VALUE(c) {
        const Samples *own = &picture->components[c];
        const int pairs = 2 * QUADS >> (c ? picture->decoding.log2_chroma_h : 0);
        if (c && (way == AS_THREES || way == AS_FOURS)) break;
        PREFETCH(row.start[c] + (pairs * (span)own->pair_stride + (c ? x >> picture->decoding.log2_chroma_w : x) * (span)own->step));
    }
}

// Those for word `n` of a pixel's taps, which begin `skipped` levels into word 0.
// Both makers of taps give these filters a multiple of four weights, at a multiple of 8 bytes.
INLINE u64 four_weights(GLOBAL const weight *weights, int count, int n, int skipped) {
    GLOBAL const u64 *fours = (GLOBAL const u64 *)weights;
    const u64 own = 4 * n < count ? fours[n] : 0, before = n && skipped ? fours[n - 1] : 0;
    return own << 16 * skipped | before >> 16 >> (48 - 16 * skipped);
}

// Add one word of each row of this lane's quad.
INLINE void add_quad(ARGUMENTS, int sums[3][4], int column, u64 weights) {
    EACH_VALUE(c) {
        const uint4 rows = *(LOCAL const uint4 *)SOURCE(c, LANE / TILE, column);
        sums[c][0] = add_four(sums[c][0], rows.x, weights), sums[c][1] = add_four(sums[c][1], rows.y, weights);
        sums[c][2] = add_four(sums[c][2], rows.z, weights), sums[c][3] = add_four(sums[c][3], rows.w, weights);
    }
}

CALL(resize) {
    int top, left, start, stop;
    const Frame frame = find_tile(PASSED, &top, &left);
    if (!frame.picture) return;
    const int quad = LANE / TILE, lane = LANE % TILE;
    store_border(PASSED, &frame, top + quad * ROWS, left + lane, &start, &stop);
    Picture picture = *frame.picture;
    if (picture.filter == FILTER_COPY) {
        if (start < stop) store_column(PASSED, &frame, &picture, start, stop, left + lane, 1);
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
    const int way = way_of(PASSED, &picture);
    // A row with four more on each side needs no check, since no load reaches as far as those lie.
    const int first_inner = max(4 - down->origin, 0);
    u32 inner_rows = max(min(picture.frame_height - 4 - down->origin, down->needed) - first_inner, 0);
    EACH_VALUE(c) {
        const i64 apart = picture.components[c].pair_stride;
        if (-OVERREACH < apart && apart < OVERREACH) inner_rows = 0;
    }
    if (picture.decoding.interlaced) inner_rows = 0;
    const int own_y = min(first_y + lane, height - 1), first_row = first_tap(PASSED, down, first_y);
    const int own_row = first_tap(PASSED, down, own_y), own_skipped = (own_row - first_row) & 3;
    if (!quad) FIRST_TAP(lane) = own_row;
    const int words_across = (across->filter_size + 6) >> 2, words_down = (down->filter_size + 6) >> 2;
    ROLLED for (int n = quad; n < min(words_across, KEPT_WORDS); n += QUADS) {
        KEPT(0, n, lane) = four_weights(weights_of(PASSED, across, x), across->filter_size, n, own_first & 3);
    }
    ROLLED for (int n = quad; n < min(words_down, KEPT_WORDS); n += QUADS) {
        KEPT(1, n, lane) = four_weights(weights_of(PASSED, down, own_y), down->filter_size, n, own_skipped);
    }
#ifndef __OPENCL_VERSION__
    BARRIER();  // On OpenCL, the first QUAD_BARRIER does this.
#endif
    int totals[ROWS][3];
    UNROLLED for (int i = 0; i < ROWS; i++) EACH_VALUE(c) totals[i][c] = first_sum(down);

    ROLLED for (int band = first_row; band < bottom; band += 4 * BAND_QUADS) {
        ROLLED for (int batch = band; batch < min(band + 4 * BAND_QUADS, bottom); batch += 4 * QUADS) {
            const int y = batch + 4 * quad + lane % 4, is_inner = (u32)(y - first_inner) < inner_rows;
            const Row row = row_at(&picture, frame.planes, y);
            int sums[3][4];
            EACH_VALUE(c) UNROLLED for (int i = 0; i < 4; i++) sums[c][i] = first_sum(across);
            ROLLED for (int chunk = begin; chunk < end; chunk += 4 * CHUNK_WORDS) {
                const int words = batch + 4 * quad < bottom ? min((end - chunk + 3) / 4, CHUNK_WORDS) : 0;
                const int is_safe = is_inner || is_within(PASSED, &frame, row, chunk, chunk + 4 * words);
                prefetch_row(&picture, row, chunk + lane / 4 * (4 * words) / (TILE / 4 - 1), way);
#define LOAD_IF(own_way) if (way == own_way) load_row(PASSED, &picture, row, chunk, words, own_way)
                if (way == ONE_BY_ONE || !is_safe) load_row(PASSED, &picture, row, chunk, words, ONE_BY_ONE);
                else LOAD_IF(AS_THREES);
                else LOAD_IF(AS_FOURS);
                else LOAD_IF(AS_NV12);
                else LOAD_IF(AS_I420);
                else LOAD_IF(AS_PLANES);
                QUAD_BARRIER();
                const int own = (own_first - chunk) >> 2, last = min(words_across, words - own);
                int n = max(-own, 0);
                ROLLED for (; n < min(last, KEPT_WORDS); n++) add_quad(PASSED, sums, own + n, KEPT(0, n, lane));
                ROLLED for (; n < last; n++) {
                    add_quad(PASSED, sums, own + n, four_weights(weights_of(PASSED, across, x), across->filter_size, n, own_first & 3));
                }
                EACH_VALUE(c) SCALED(c, (batch - band) / 4 + quad, lane) = four_levels(sums[c], across->shift);
                QUAD_BARRIER();
            }
        }
        BARRIER();
        UNROLLED for (int i = 0; i < ROWS; i++) {
            const int y = min(first_y + quad + QUADS * i, height - 1), first = FIRST_TAP(quad + QUADS * i) - band;
            const int own = first >> 2, last = min(((first + down->filter_size + 3) >> 2), BAND_QUADS) - own;
            int sums[3] = {0, 0, 0}, n = max(-own, 0);
            ROLLED for (; n < min(last, KEPT_WORDS); n++) {
                const u64 weights = KEPT(1, n, quad + QUADS * i);
                EACH_VALUE(c) sums[c] = add_four(sums[c], SCALED(c, own + n, lane), weights);
            }
            ROLLED for (; n < last; n++) {
                const u64 weights = four_weights(weights_of(PASSED, down, y), down->filter_size, n, first & 3);
                EACH_VALUE(c) sums[c] = add_four(sums[c], SCALED(c, own + n, lane), weights);
            }
            EACH_VALUE(c) totals[i][c] += sums[c];
        }
        BARRIER();
    }

    const int row = turn & UPSIDE_DOWN ? height - 1 - first_y - quad : first_y + quad, column = turn & MIRRORED ? width - 1 - x : x;
    const span step = (turn & UPSIDE_DOWN ? -QUADS : QUADS) * (is_transposed ? frame.column_stride : (span)GIVEN.strides.row);
    GLOBAL u8 *to = place_of(PASSED, &frame, 0, picture.top + (is_transposed ? column : row), picture.left + (is_transposed ? row : column));
    UNROLLED for (int i = 0; i < ROWS; i++, to += step) {
        Pixel pixel;
        EACH_VALUE(c) pixel.of[c] = last_sum(totals[i][c], down);
        if (first_y + quad + QUADS * i < height && first_x + lane < width) store_pixel(PASSED, to, 0, pixel);
    }
}
