// GGUF's blocks, with the bits of `_cpu/lowbit/ggml.py`. FORMAT names one, of ELEMENTS in NBYTES.

enum { Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, MXFP4, Q4_K, Q5_K, Q6_K };
#define HAS_LEAST (FORMAT == Q4_1 || FORMAT == Q5_1)
#define HAS_FIFTH (FORMAT == Q5_0 || FORMAT == Q5_1 || FORMAT == Q5_K)
#define FIFTHS (2 + 2 * HAS_LEAST)  // Where those bits lie, and then the low four.
#define NIBBLES (FORMAT == MXFP4 ? 1 : FIFTHS + 4 * HAS_FIFTH)
#define PAIRED (CODED_FAST && NBYTES % 2 == 0)  // Whether two bytes can be taken at once.

typedef struct {
    GLOBAL u8 *at;
    i64 step;
} Block;

INLINE Block block_at(Place place, u32 row, u32 column, ARGUMENTS) {
    i64 step = CODED_FAST ? 1 : COLUMNS(CODED);
    Block block = {CODED_ARRAY + place.coded + row * ROWS(CODED) + (i64)(column / ELEMENTS) * NBYTES * step, step};
    return block;
}

#if ENCODES
INLINE void put(Block block, int offset, u32 bits, const int count) {
    UNROLLED for (int i = 0; i < count; i += 1 + PAIRED) {
        if (PAIRED) *(GLOBAL u16 *)(block.at + offset + i) = (u16)(bits >> 8 * i);
        else block.at[(offset + i) * block.step] = (u8)(bits >> 8 * i);
    }
}

INLINE u32 half_bits(float x) { return x != x ? 0x7E00 : to_half(x); }
INLINE int whole(float x) { return fabs(x) < 256 ? (int)x : 0; }
INLINE int ordered(int bits) { return bits ^ (int)((u32)(bits >> 31) >> 1); }

// Four lanes share a block. Each has four elements of its first half, and the four that share their bytes.
INLINE void write_block(const float *x, Block block, int inside, ARGUMENTS) {
    const int most = HAS_FIFTH ? 31 : 15, part = LANE % 4;
    int top = 0, high = -0x7FFFFFFF - 1, low = high, first = 0;
    UNROLLED for (int i = 0; i < 8; i++) {
        int bits = (int)as_uint(x[i]);
        top = max(top, bits & 0x7FFFFFFF), high = max(high, ordered(bits)), low = max(low, ~ordered(bits));
    }
    float scale, least = 0;
    if (HAS_LEAST) {
        float greatest = as_float(ordered(of_team(high, 2, 0, PASSED)));
        least = as_float(ordered(~of_team(low, 2, 0, PASSED)));
        least = greatest != greatest ? greatest : least;
        scale = nearest_quotient(greatest - least, most);
    } else {
        top = of_team(top, 2, 0, PASSED);
        scale = nearest_quotient(as_float(top), 127);
    }
    if (FORMAT == Q4_0 || FORMAT == Q5_0) {
        UNROLLED for (int i = 7; i >= 0; i--) {
            if ((as_uint(x[i]) & 0x7FFFFFFF) == top) first = 2 * (32 - i % 4 - i / 4 * 16 - 4 * part) + (as_uint(x[i]) >> 31);
        }
        scale = as_float(top | (u32)of_team(first, 2, 0, PASSED) << 31) * (HAS_FIFTH ? -0.0625f : -0.125f);
    }
    float inverse = scale == 0 ? 0 : nearest_quotient(1, scale);
    int exponent = 0;
    if (FORMAT == MXFP4) {
        int log = (top >> 23) - 127, finite = top < (int)INFINITY_BITS;
        int steps = (int)(as_float(as_uint((float)(log ^ log >> 31)) & INFINITY_BITS) * 0.6875f);
        exponent = finite ? max(((top + steps) >> 23) - 2, 0) : 0;
        inverse = finite ? as_float((254 - exponent) << 23) : 0;
    }
    u32 halves[2] = {0, 0}, fifths = 0;
    UNROLLED for (int i = 0; i < 8; i++) {
        float y = (HAS_LEAST ? x[i] - least : x[i]) * inverse;
        int code = min(whole(y + (HAS_LEAST ? 0.5f : most / 2 + 1.5f)), most);
        if (FORMAT == Q8_0) code = whole(y + as_float((as_uint(y) & 0x80000000) | 0x3EFFFFFF));
        if (FORMAT == MXFP4) {
            y = fabs(y);
            code = y > 1.75f ? 4 + (y > 2.5f) + (y > 3.5f) + (y > 5) : (y > 0.25f) + (y > 0.75f) + (y > 1.25f);
            code = min(code, exponent > 252 ? 5 : 7);
            code |= code ? as_uint(x[i]) >> 31 << 3 : 0;
        }
        halves[i / 4] |= (u32)(code & (FORMAT == Q8_0 ? 255 : 15)) << i % 4 * 8;
        fifths |= (u32)(code >> 4 & 1) << (i % 4 + i / 4 * 16);
    }
    if (HAS_FIFTH) fifths = of_team(fifths << 4 * part, 2, 1, PASSED);
    if (!inside) return;
    if (FORMAT == Q8_0) put(block, 2 + 4 * part, halves[0], 4), put(block, 18 + 4 * part, halves[1], 4);
    else put(block, NIBBLES + 4 * part, halves[0] | halves[1] << 4, 4);
    if (FORMAT == MXFP4 && !part) put(block, 0, exponent, 1);
    // Each of the numbers before the codes comes from a lane of its own.
    u32 own = !part ? half_bits(scale) : HAS_LEAST && part == 1 ? half_bits(least) : fifths >> 16 * (part - 1 - HAS_LEAST & 1);
    if (FORMAT != MXFP4 && 2 * part < NIBBLES) put(block, 2 * part, own, 2);
}

CALL(code) {
    Place place = place_of(GROUP, PASSED);
    float x[BATCH_OF][8];
    u32 row, column;
    UNROLLED for (int k = 0; k < BATCH_OF; k++) {
        int inside = chunk_at(place, k, &row, &column, PASSED) > 0;
        UNROLLED for (int side = 0; side < 2; side++) {
            Chunk chunk = {{0}};
            if (inside) chunk = load_plain(place, row, column - LANE % 4 * 4 + 16 * side, 4, 4, PASSED);
            UNROLLED for (int i = 0; i < 4; i++) x[k][4 * side + i] = as_float(float_bits(&chunk, i));
        }
    }
    UNROLLED for (int k = 0; k < BATCH_OF; k++) {
        int inside = chunk_at(place, k, &row, &column, PASSED) > 0;
        write_block(x[k], block_at(place, row, column, PASSED), inside, PASSED);
    }
}
#else
INLINE u32 get(Block block, int offset, const int count) {
    if (count == 1) return block.at[offset * block.step];
    u32 bits = 0;
    UNROLLED for (int i = 0; i < count; i += 1 + PAIRED) {
        bits |= (u32)(PAIRED ? *(GLOBAL const u16 *)(block.at + offset + i) : block.at[(offset + i) * block.step]) << 8 * i;
    }
    return bits;
}

INLINE float half_at(Block block, int offset) { return from_half((u16)get(block, offset, 2)); }

// Elements `at` to `at + 3`.
INLINE void read_four(Block block, u32 at, float *x) {
    const u32 ones = 0x01010101, j = at / 32, l = at % 32;
    u32 codes;
    float scale = FORMAT == MXFP4 ? 0 : half_at(block, FORMAT == Q6_K ? 208 : 0), least = 0;
    if (FORMAT == Q8_0) {
        codes = get(block, 2 + at, 4) ^ 128 * ones;
    } else if (FORMAT == Q6_K) {
        codes = get(block, j / 4 * 64 + at % 64, 4) >> j % 4 / 2 * 4 & 15 * ones;
        codes |= (get(block, 128 + j / 4 * 32 + l, 4) >> j % 4 * 2 & 3 * ones) << 4;
        scale *= (float)((int)(get(block, 192 + at / 16, 1) ^ 128) - 128);
    } else if (ELEMENTS == 256) {
        u32 own = get(block, 4 + j % 4, 1), other = get(block, 8 + j % 4, 1), rest = get(block, 12 + j % 4, 1);
        scale *= (float)(j < 4 ? own & 63 : (rest & 15) | own >> 6 << 4);
        least = half_at(block, 2) * (float)(j < 4 ? other & 63 : rest >> 4 | other >> 6 << 4);
        codes = get(block, 16 + 32 * HAS_FIFTH + j / 2 * 32 + l, 4) >> j % 2 * 4 & 15 * ones;
        if (HAS_FIFTH) codes |= (get(block, 16 + l, 4) >> j & ones) << 4;
    } else {
        codes = get(block, NIBBLES + at % 16, 4) >> at / 16 * 4 & 15 * ones;
        if (HAS_FIFTH) codes |= ((get(block, FIFTHS + at / 8, 1) >> at % 8 & 15) * 0x204081 & ones) << 4;
        if (HAS_LEAST) least = half_at(block, 2);
    }
    if (FORMAT == MXFP4) {
        u32 power = get(block, 0, 1);
        scale = as_float(power < 2 ? 1u << (21 + power) : (power - 1) << 23);
    }
    const int middle = FORMAT == Q8_0 ? 128 : FORMAT == Q6_K ? 32 : FORMAT == Q5_0 ? 16 : FORMAT == Q4_0 ? 8 : 0;
    UNROLLED for (int i = 0; i < 4; i++) {
        u32 code = codes >> 8 * i & 255;
        float y = as_float(0x4B000000 | code) - (0x1p23f + middle);
        if (FORMAT == MXFP4) y = widen(code, MINIFLOAT, 1, 4, 1, 1, 7, 8) * 2 + 0.0f;
        x[i] = HAS_LEAST ? y * scale + least : FORMAT == Q4_K || FORMAT == Q5_K ? y * scale - least : y * scale;
    }
}

CALL(code) {
    Place place = place_of(GROUP, PASSED);
    float x[BATCH_OF][EACH];
    u32 rows[BATCH_OF], columns[BATCH_OF];
    int counts[BATCH_OF];
    UNROLLED for (int k = 0; k < BATCH_OF; k++) {  // With no branch, all loads are on their way together.
        counts[k] = chunk_at(place, k, rows + k, columns + k, PASSED);
        u32 row = counts[k] > 0 ? rows[k] : 0, column = counts[k] > 0 ? columns[k] : 0;
        UNROLLED for (int i = 0; i < EACH; i += 4) read_four(block_at(place, row, column, PASSED), column % ELEMENTS + i, x[k] + i);
    }
    UNROLLED for (int k = 0; k < BATCH_OF; k++) {
        Chunk to = {{0}};
        UNROLLED for (int i = 0; i < EACH; i++) set_field(&to, i, 8 * DST_SIZE, convert_element(as_uint(x[k][i]), 0, 0));
        if (counts[k] > 0) store_plain(to, place, rows[k], columns[k], EACH, PASSED);
    }
}
#endif
