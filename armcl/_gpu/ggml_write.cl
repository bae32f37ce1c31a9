// ggml's `quantize_row_*_ref`, with the bits of `_cpu/lowbit/ggml_write.py`. ggml_read.cl lists the definitions.
//
// Four lanes share a block. Each has four values of its first half, and the four that share their bytes of `qs`.
// Each type has a `quantize_block(x, block, inside)`. All lanes call it, and those `inside` the array store.

#define PART ((int)(LANE % 4))
#define LOG2_TEAM 2
#define EACH_OF_EIGHT(i) UNROLLED for (int i = 0; i < 8; i++)
#define PLACE(i) (4 * PART + (i) % 4 + (i) / 4 * 16)  // Of this lane's value `i` in the block.

// `count` bytes, the first lowest.
INLINE void put(Block block, int offset, u32 bits, const int count) {
    UNROLLED for (int i = 0; i < count; i += 1 + IN_PAIRS) {
        if (IN_PAIRS) *(GLOBAL u16 *)(block.start + offset + i) = (u16)(bits >> 8 * i);
        else block.start[(offset + i) * block.step] = (u8)(bits >> 8 * i);
    }
}

INLINE u32 half_bits(float x) { return x != x ? 0x7E00 : to_half(x); }
INLINE int truncated(float x) { return fabs(x) < 256 ? (int)x : 0; }
INLINE float inverse_of(float d) { return d == 0 ? 0 : nearest_quotient(1, d); }

// The bits of the block's largest magnitude.
INLINE int amax_of(const float *x, ARGUMENTS) {
    int amax = 0;
    EACH_OF_EIGHT(i) amax = max(amax, (int)(as_uint(x[i]) & 0x7FFFFFFF));
    return team_max(amax, LOG2_TEAM, PASSED);
}

#ifdef FIELD_qh
#define QMAX 31
#else
#define QMAX 15
#endif

// Store quants of 4 or 5 bits, and the header. Each 16 bits of that come from a lane of their own.
INLINE void put_nibbles(const int *quants, u32 first_field, u32 m, Block block, int inside, ARGUMENTS) {
    u32 qs = 0, header = first_field;
    EACH_OF_EIGHT(i) qs |= (u32)(quants[i] & 15) << (i % 4 * 8 + i / 4 * 4);
#ifdef FIELD_m
    if (2 * PART == FIELD_m) header = m;
#endif
#ifdef FIELD_qh
    u32 qh = 0;
    EACH_OF_EIGHT(i) qh |= (u32)(quants[i] >> 4 & 1) << (i % 4 + i / 4 * 16);
    qh = team_union(qh << 4 * PART, LOG2_TEAM, PASSED);
    if (2 * PART >= FIELD_qh) header = qh >> (8 * (2 * PART - FIELD_qh) & 31);
#endif
    if (!inside) return;
    put(block, FIELD_qs + 4 * PART, qs, 4);
    if (2 * PART < FIELD_qs) put(block, 2 * PART, header, FIELD_qs == 1 ? 1 : 2);
}

#if defined(GGML_Q8_0)
INLINE void quantize_block(const float *x, Block block, int inside, ARGUMENTS) {
    const float d = nearest_quotient(as_float(amax_of(x, PASSED)), 127), inverse = inverse_of(d);
    u32 qs[2] = {0, 0};
    EACH_OF_EIGHT(i) {  // Ties go away from 0.
        const float scaled = x[i] * inverse, nearly_half = as_float((as_uint(scaled) & 0x80000000) | 0x3EFFFFFF);
        qs[i / 4] |= (u32)(truncated(scaled + nearly_half) & 255) << i % 4 * 8;
    }
    if (!inside) return;
    put(block, FIELD_qs + PLACE(0), qs[0], 4);
    put(block, FIELD_qs + PLACE(4), qs[1], 4);
    if (!PART) put(block, FIELD_d, half_bits(d), 2);
}

#elif defined(GGML_Q4_0) || defined(GGML_Q5_0)
// The first value of largest magnitude, with its sign, gets quant 0.
INLINE void quantize_block(const float *x, Block block, int inside, ARGUMENTS) {
    const int amax = amax_of(x, PASSED);
    int earliest = 0, quants[8];  // That has the sign in its low bit.
    UNROLLED for (int i = 7; i >= 0; i--) {
        if ((as_uint(x[i]) & 0x7FFFFFFF) == amax) earliest = 2 * (32 - PLACE(i)) + (as_uint(x[i]) >> 31);
    }
    const float peak = as_float(amax | (u32)team_max(earliest, LOG2_TEAM, PASSED) << 31);
    const float d = peak * (-2.0f / (QMAX + 1)), inverse = inverse_of(d);
    EACH_OF_EIGHT(i) quants[i] = min(truncated(x[i] * inverse + ((QMAX + 1) / 2 + 0.5f)), QMAX);
    put_nibbles(quants, half_bits(d), 0, block, inside, PASSED);
}

#elif defined(GGML_Q4_1) || defined(GGML_Q5_1)
// Between the bits of floats and integers in the same order, either way.
INLINE int ordered(int bits) { return bits ^ (int)((u32)(bits >> 31) >> 1); }

INLINE void quantize_block(const float *x, Block block, int inside, ARGUMENTS) {
    int high = -0x7FFFFFFF - 1, low_inverted = high, quants[8];
    EACH_OF_EIGHT(i) {
        high = max(high, ordered((int)as_uint(x[i])));
        low_inverted = max(low_inverted, ~ordered((int)as_uint(x[i])));
    }
    const float greatest = as_float(ordered(team_max(high, LOG2_TEAM, PASSED)));
    float least = as_float(ordered(~team_max(low_inverted, LOG2_TEAM, PASSED)));
    if (greatest != greatest) least = greatest;
    const float d = nearest_quotient(greatest - least, QMAX), inverse = inverse_of(d);
    EACH_OF_EIGHT(i) quants[i] = min(truncated((x[i] - least) * inverse + 0.5f), QMAX);
    put_nibbles(quants, half_bits(d), half_bits(least), block, inside, PASSED);
}

#elif defined(GGML_MXFP4)
// `_mxfp4_header` explains `steps`. Ties go towards zero, and there is no negative zero.
INLINE void quantize_block(const float *x, Block block, int inside, ARGUMENTS) {
    const int amax = amax_of(x, PASSED), log = (amax >> 23) - 127, finite = amax < (int)INFINITY_BITS;
    const int steps = (int)(as_float(as_uint((float)(log ^ log >> 31)) & INFINITY_BITS) * 0.6875f);
    const int e = finite ? max(((amax + steps) >> 23) - 2, 0) : 0;
    const float inverse = finite ? as_float((254 - e) << 23) : 0;
    int quants[8];
    EACH_OF_EIGHT(i) {
        const float y = fabs(x[i] * inverse);
        int size = y > 1.75f ? 4 + (y > 2.5f) + (y > 3.5f) + (y > 5) : (y > 0.25f) + (y > 0.75f) + (y > 1.25f);
        size = min(size, e > 252 ? 5 : 7);
        quants[i] = size ? size | as_uint(x[i]) >> 31 << 3 : 0;
    }
    put_nibbles(quants, e, 0, block, inside, PASSED);
}
#endif

CALL(convert) {
    const Tile tile = tile_numbered(GROUP, PASSED);
    float x[CHUNKS][8];
    u32 row, column;
    UNROLLED for (int k = 0; k < CHUNKS; k++) {
        const int inside = locate_chunk(tile, k, &row, &column, PASSED) > 0;
        const u32 block_start = column - 8 * PART;
        UNROLLED for (int i = 0; i < 8; i += 4) {
            Chunk four = {{0}};
            if (inside) four = load_values(tile, row, block_start + PLACE(i), 4, 4, PASSED);
            UNROLLED for (int j = 0; j < 4; j++) x[k][i + j] = as_float(float_bits(&four, j));
        }
    }
    UNROLLED for (int k = 0; k < CHUNKS; k++) {
        const int inside = locate_chunk(tile, k, &row, &column, PASSED) > 0;
        quantize_block(x[k], block_at(tile, row, column, PASSED), inside, PASSED);
    }
}
