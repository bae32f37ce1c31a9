// ggml's `dequantize_row_*`, with the bits of `_cpu/lowbit/ggml_read.py`.
//
// ggml.py defines GGML_<type>, BLOCK_VALUES, BLOCK_BYTES, and the offset of each field as FIELD_<name>.
// Each type has a `dequantize_four(block, i, x)`, which gives values `i` to `i + 3` of a block. Those of the
// types with grids are in ggml_grids.cl.

#define BYTES 0x01010101u  // A multiple of this has the same in each of four bytes.

// `count` bytes, the first lowest.
INLINE u32 get(Block block, int offset, const int count) {
    if (count == 1) return block.start[offset * block.step];
    u32 bits = 0;
    UNROLLED for (int i = 0; i < count; i += 1 + IN_PAIRS) {
        bits |= (u32)(IN_PAIRS ? *(GLOBAL const u16 *)(block.start + offset + i) : block.start[(offset + i) * block.step]) << 8 * i;
    }
    return bits;
}

INLINE float get_half(Block block, int offset) { return from_half((u16)get(block, offset, 2)); }

// Byte `k` of four quants, less `middle`. Beside 2 ** 23, a float's low bits are a whole number.
INLINE float quant(u32 quants, int k, const int middle) {
    return as_float(0x4B000000 | (quants >> 8 * k & 255)) - (0x1p23f + middle);
}

#define EACH_OF_FOUR(k) UNROLLED for (int k = 0; k < 4; k++)

// `width` bits of a field, from its bit `start`. They lie within one byte.
INLINE u32 get_bits(Block block, int offset, u32 start, const int width) {
    return get(block, offset + start / 8, 1) >> start % 8 & (1 << width) - 1;
}

// Of 256 quants, each 32 bytes of `qs` hold 128.
#define TWO_BITS(block, i) (get(block, FIELD_qs + (i) / 128 * 32 + (i) % 32, 4) >> (i) / 32 % 4 * 2 & 3 * BYTES)

// Byte `k` of four quants, as one of the 16 int8 in `low` and `high`.
INLINE float looked_up(u32 quants, int k, const u64 low, const u64 high) {
    const u32 own = quants >> 8 * k;
    return quant((u32)((own & 8 ? high : low) >> (own & 7) * 8) ^ 128, 0, 128);
}

#if BLOCK_VALUES == 32
// Byte j of `qs` holds quant j, and above it quant j + 16. Bit j of `qh`, if there is one, is its fifth.
INLINE u32 nibbles(Block block, u32 i) {
    u32 quants = get(block, FIELD_qs + i % 16, 4) >> i / 16 * 4 & 15 * BYTES;
#ifdef FIELD_qh
    const u32 four_bits = get(block, FIELD_qh + i / 8, 1) >> i % 8 & 15;
    quants |= (four_bits * 0x204081 & BYTES) << 4;  // The product puts one in each byte.
#endif
    return quants;
}
#endif

#if defined(GGML_Q8_0)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const float d = get_half(block, FIELD_d);
    const u32 quants = get(block, FIELD_qs + i, 4) ^ 128 * BYTES;
    EACH_OF_FOUR(k) x[k] = quant(quants, k, 128) * d;
}

#elif defined(GGML_Q4_0)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const float d = get_half(block, FIELD_d);
    const u32 quants = nibbles(block, i);
    EACH_OF_FOUR(k) x[k] = quant(quants, k, 8) * d;
}

#elif defined(GGML_Q5_0)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const float d = get_half(block, FIELD_d);
    const u32 quants = nibbles(block, i);
    EACH_OF_FOUR(k) x[k] = quant(quants, k, 16) * d;
}

#elif defined(GGML_Q4_1) || defined(GGML_Q5_1)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const float d = get_half(block, FIELD_d), m = get_half(block, FIELD_m);
    const u32 quants = nibbles(block, i);
    EACH_OF_FOUR(k) x[k] = quant(quants, k, 0) * d + m;
}

#elif defined(GGML_MXFP4)
// ggml doubles each quant and halves the scale. So 255 is a power like any other, and -0 reads as 0.
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 e = get(block, FIELD_e, 1), quants = nibbles(block, i);
    const float half_scale = as_float(e < 2 ? 1u << (21 + e) : (e - 1) << 23);
    EACH_OF_FOUR(k) x[k] = (widen(quants >> 8 * k & 255, E2M1_TYPE) * 2 + 0.0f) * half_scale;
}

#elif defined(GGML_Q4_K) || defined(GGML_Q5_K)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 j = i / 32, l = i % 32;
    // ggml's `get_scale_min_k4`.
    const u32 of_scale = get(block, FIELD_scales + j % 4, 1), of_min = get(block, FIELD_scales + 4 + j % 4, 1);
    const u32 low_bits = get(block, FIELD_scales + 8 + j % 4, 1);
    const float scale = get_half(block, FIELD_d) * (float)(j < 4 ? of_scale & 63 : (low_bits & 15) | of_scale >> 6 << 4);
    const float least = get_half(block, FIELD_dmin) * (float)(j < 4 ? of_min & 63 : low_bits >> 4 | of_min >> 6 << 4);
    u32 quants = get(block, FIELD_qs + j / 2 * 32 + l, 4) >> j % 2 * 4 & 15 * BYTES;
#ifdef FIELD_qh
    quants |= (get(block, FIELD_qh + l, 4) >> j & BYTES) << 4;
#endif
    EACH_OF_FOUR(k) x[k] = quant(quants, k, 0) * scale - least;
}

#elif defined(GGML_Q6_K)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 which_half = i / 128, quarter = i / 32 % 4;
    const u32 low = get(block, FIELD_ql + 64 * which_half + i % 64, 4) >> quarter / 2 * 4 & 15 * BYTES;
    const u32 high = get(block, FIELD_qh + 32 * which_half + i % 32, 4) >> quarter * 2 & 3 * BYTES;
    const int own_scale = (int)(get(block, FIELD_scales + i / 16, 1) ^ 128) - 128;
    const float scale = get_half(block, FIELD_d) * (float)own_scale;
    EACH_OF_FOUR(k) x[k] = quant(low | high << 4, k, 32) * scale;
}

#elif defined(GGML_Q2_K)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 both = get(block, FIELD_scales + i / 16, 1), quants = TWO_BITS(block, i);
    const float scale = get_half(block, FIELD_d) * (float)(both & 15), least = get_half(block, FIELD_dmin) * (float)(both >> 4);
    EACH_OF_FOUR(k) x[k] = quant(quants, k, 0) * scale - least;
}

#elif defined(GGML_Q3_K)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 j = i / 16, low = get_bits(block, FIELD_scales + j % 8, j / 8 * 4, 4);
    const u32 high = get_bits(block, FIELD_scales + 8 + j % 4, j / 4 * 2, 2);
    const float scale = get_half(block, FIELD_d) * quant(low | high << 4, 0, 32);
    const u32 quants = TWO_BITS(block, i) | (get(block, FIELD_hmask + i % 32, 4) >> i / 32 & BYTES) << 2;
    EACH_OF_FOUR(k) x[k] = quant(quants, k, 4) * scale;
}

#elif defined(GGML_TQ2_0)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 quants = TWO_BITS(block, i);
    EACH_OF_FOUR(k) x[k] = quant(quants, k, 1) * get_half(block, FIELD_d);
}

#elif defined(GGML_TQ1_0)
// Times a power of 3, a byte loses that many digits. `qh` follows `qs`.
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 digit = i < 160 ? i / 32 : i < 240 ? (i - 160) / 16 : (i - 240) / 4;
    const u32 packed = get(block, FIELD_qs + (i < 160 ? i % 32 : i < 240 ? 32 + i % 16 : 48), 4);
    const u32 power = digit == 4 ? 81 : 0x1B090301 >> 8 * digit & 255;
    EACH_OF_FOUR(k) x[k] = quant(((packed >> 8 * k) * power & 255) * 3 >> 8, 0, 1) * get_half(block, FIELD_d);
}

#elif defined(GGML_NVFP4)
// As for MXFP4, quants are doubled. A scale's top bit counts only in that 127 is 0, and 255 is not.
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 code = get(block, FIELD_d + i / 16, 1), size = code & 127;
    const float scale = code == 127 ? 0 : size < 8 ? (float)size * 0x1p-10f : as_float((size << 20) + (119 << 23));
    const u32 quants = get(block, FIELD_qs + i / 16 * 8 + i % 8, 4) >> i / 8 % 2 * 4 & 15 * BYTES;
    EACH_OF_FOUR(k) x[k] = (widen(quants >> 8 * k & 255, E2M1_TYPE) * 2 + 0.0f) * scale;
}

#elif defined(GGML_IQ4_NL) || defined(GGML_IQ4_XS)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    float scale = get_half(block, FIELD_d);
#ifdef FIELD_scales_l
    scale *= quant(get_bits(block, FIELD_scales_l, i / 32 * 4, 4) | get_bits(block, FIELD_scales_h, i / 32 * 2, 2) << 4, 0, 32);
#endif
    const u32 quants = get(block, FIELD_qs + i / 32 * 16 + i % 16, 4) >> i / 16 % 2 * 4;
    EACH_OF_FOUR(k) x[k] = looked_up(quants, k, IQ4_LEVELS) * scale;
}
#endif

INLINE void dequantize_four(Block block, u32 i, float *x);

CALL(convert) {
    const Tile tile = tile_numbered(GROUP, PASSED);
    float x[CHUNKS][CHUNK];
    u32 rows[CHUNKS], columns[CHUNKS];
    int counts[CHUNKS];
    UNROLLED for (int k = 0; k < CHUNKS; k++) {  // With no branch, all loads are on their way together.
        counts[k] = locate_chunk(tile, k, rows + k, columns + k, PASSED);
        const u32 row = counts[k] > 0 ? rows[k] : 0, column = counts[k] > 0 ? columns[k] : 0;
        const Block block = block_at(tile, row, column, PASSED);
        UNROLLED for (int i = 0; i < CHUNK; i += 4) dequantize_four(block, column % BLOCK_VALUES + i, x[k] + i);
    }
    UNROLLED for (int k = 0; k < CHUNKS; k++) {
        Chunk to = {{0}};
        UNROLLED for (int i = 0; i < CHUNK; i++) set_field(&to, i, 8 * DST_SIZE, convert_element(as_uint(x[k][i]), 0, 0));
        if (counts[k] > 0) store_values(to, tile, rows[k], columns[k], CHUNK, PASSED);
    }
}
