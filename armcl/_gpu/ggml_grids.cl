// The readers of the IQ types whose indices name the points of a grid. They follow ggml_read.cl.

FIXED u32 grid[GRID_POINTS * GRID_VALUES / 4] = {GRID};  // Four int8 in each word.

// The four of a point that stand for values `i` to `i + 3`. The index is cut to the bits that it needs.
INLINE void point(u32 index, u32 i, float *x) {
    const u32 four = grid[index % GRID_POINTS * (GRID_VALUES / 4) + i % GRID_VALUES / 4] ^ 128 * BYTES;
    EACH_OF_FOUR(k) x[k] = quant(four, k, 128);
}

// `signs` has a bit for each of eight values.
INLINE void signed_point(u32 index, float scale, u32 signs, u32 i, float *x) {
    point(index, i, x);
    EACH_OF_FOUR(k) x[k] = scale * x[k] * (signs >> (i % 8 + k) & 1 ? -1.0f : 1.0f);
}

// From the low seven bits. The eighth makes the count of minuses even.
INLINE u32 even_signs(u32 bits) {
    bits &= 127;
    return bits | (0x6996 >> ((bits ^ bits >> 4) & 15) & 1) << 7;
}

INLINE float odd(u32 whole) { return (float)(2 * whole + 1); }

#if defined(GGML_IQ2_XXS) || defined(GGML_IQ3_XXS)
INLINE void dequantize_four(Block block, u32 i, float *x) {
#if defined(GGML_IQ2_XXS)
    const u32 index = get(block, FIELD_qs + i / 32 * 8 + i / 8 % 4, 1), both = get(block, FIELD_qs + i / 32 * 8 + 4, 4);
#else
    const u32 index = get(block, FIELD_qs + i / 4, 1), both = get(block, FIELD_scales + i / 32 * 4, 4);
#endif
    const float scale = get_half(block, FIELD_d) * (odd(both >> 28) * (1.0f / GRID_VALUES));
    signed_point(index, scale, even_signs(both >> i / 8 % 4 * 7), i, x);
}

#elif defined(GGML_IQ2_XS)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 both = get(block, FIELD_qs + i / 8 * 2, 2);
    const float scale = get_half(block, FIELD_d) * (odd(get_bits(block, FIELD_scales, i / 16 * 4, 4)) * 0.125f);
    signed_point(both, scale, even_signs(both >> 9), i, x);
}

#elif defined(GGML_IQ2_S)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 index = get(block, FIELD_qs + i / 8, 1) | get_bits(block, FIELD_qh, i / 8 * 2, 2) << 8;
    const float scale = get_half(block, FIELD_d) * (odd(get_bits(block, FIELD_scales, i / 16 * 4, 4)) * 0.125f);
    signed_point(index, scale, get(block, FIELD_signs + i / 8, 1), i, x);
}

#elif defined(GGML_IQ3_S)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 index = get(block, FIELD_qs + i / 4, 1) | get_bits(block, FIELD_qh, i / 4, 1) << 8;
    const float scale = get_half(block, FIELD_d) * odd(get_bits(block, FIELD_scales, i / 32 * 4, 4));
    signed_point(index, scale, get(block, FIELD_signs + i / 8, 1), i, x);
}

#elif defined(GGML_IQ1_S)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    const u32 high = get(block, FIELD_qh + i / 32 * 2, 2);
    const float scale = get_half(block, FIELD_d) * odd(high >> 12 & 7);
    point(get(block, FIELD_qs + i / 8, 1) | high >> i / 8 % 4 * 3 << 8, i, x);
    EACH_OF_FOUR(k) x[k] = scale * (x[k] + (high >> 15 ? -0.125f : 0.125f));
}

#elif defined(GGML_IQ1_M)
INLINE void dequantize_four(Block block, u32 i, float *x) {
    u32 d = 0;
    EACH_OF_FOUR(k) d |= get(block, FIELD_scales + 2 * k + 1, 1) >> 4 << 4 * k;
    const float scale = from_half((u16)d) * odd(get(block, FIELD_scales + i / 64 * 2, 2) >> i / 16 % 4 * 3 & 7);
    const u32 high = get_bits(block, FIELD_qh, i / 8 * 4, 4);
    point(get(block, FIELD_qs + i / 8, 1) | high << 8, i, x);
    EACH_OF_FOUR(k) x[k] = scale * (x[k] + (high >> 3 ? -0.125f : 0.125f));
}
#endif
