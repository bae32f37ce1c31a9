// Values to quants and back, under constants for each block: the bits of `_cpu/lowbit/rows.py` and `scales.py`.
//
// Arrays 2 and 3 are `a` and `b`, of the types A_TYPE and B_TYPE.

#define CHUNK_BYTES (CHUNK * QUANT_BITS / 8)
#define UNITS(count) (((count) * QUANT_BITS + 7) / 8 / UNIT)
#if defined(__OPENCL_VERSION__) && HAS_DOUBLES
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// If it is to be `whole`, the result's bits are those of an int32.
INLINE work constant_at(GLOBAL const u8 *at, const int whole, const int swapped, TYPE) {
    u64 bits = CONSTANTS_ALIGNED && size == 4 ? *(GLOBAL const u32 *)at : load_bytes(at, size), turned = 0;
    UNROLLED for (int i = 0; i < 8; i++) if (i < size) turned = turned << 8 | (bits >> 8 * i & 255);
    bits = (kind == BOOLEAN ? bits != 0 : swapped ? turned : bits) << (64 - width);
    i64 number = kind == SIGNED ? (i64)bits >> (64 - width) : (i64)(bits >> (64 - width));
    work x = kind >= IEEE ? widen((u32)number, kind, size, width, fraction, bias, top, nan)
             : width < 32 ? (work)(int)number : kind == SIGNED ? (work)number : (work)(u64)number;
    if (whole && kind >= IEEE) number = x != x ? 0 : (i64)rint(fmin(fmax(x, (work)-0x1p33f), (work)0x1p33f));
#if HAS_DOUBLES
    if (kind == IEEE && size == 8) x = (work)as_double(bits);
    if (kind == IEEE && size == 8 && whole) number = x != x ? 0 : (i64)rint(fmin(fmax(as_double(bits), -0x1p33), 0x1p33));
#endif
    if (kind == UNSIGNED && number < 0) number = 0x7FFFFFFF;
    return whole ? as_work(max(min(number, (i64)0x7FFFFFFF), -(i64)0x80000000)) : x;
}

typedef struct {
    work a, b;
    float inverse;  // Of `a`, once `with_inverse` has set it.
} Pair;

// One number travels with the launch.
INLINE Pair pair_at(Tile tile, u32 row, u32 column, ARGUMENTS) {
    Pair pair = {as_work(GIVEN.carried.a), as_work(GIVEN.carried.b), 0};
#if GROUPS
    const u32 group = min(*(GLOBAL const u32 *)(ARRAY(2) + tile.a + column * COLUMNS.a_stride), (u32)GROUPS - 1);
    GLOBAL const float *own = (GLOBAL const float *)(ARRAY(3) + tile.b + row * ROWS.b_stride) + 2 * group;
    pair.a = own[0], pair.b = own[1];
    return pair;
#endif
    row = divided(row, ROWS.block_divider), column = divided(column, COLUMNS.block_divider);
    if (STEP != CAST && !GIVEN.carried.has_a) {
        pair.a = constant_at(ARRAY(2) + tile.a + row * ROWS.a_stride + column * COLUMNS.a_stride, 0, A_SWAPPED, A_TYPE);
    }
    if (STEP != CAST && !GIVEN.carried.has_b) {
        const int whole = STEP == QUANTIZE && DST_SIZE > 2;
        pair.b = constant_at(ARRAY(3) + tile.b + row * ROWS.b_stride + column * COLUMNS.b_stride, whole, B_SWAPPED, B_TYPE);
    }
    return pair;
}

INLINE GLOBAL u8 *quants_at(Tile tile, u32 row, u32 column, ARGUMENTS) {
    i64 units = (u64)column * QUANT_BITS / (8 * UNIT);
    return QUANT_ARRAY + tile.quants + row * ROWS.quant_stride + units * (QUANTS_FAST ? UNIT : COLUMNS.quant_stride);
}

INLINE Chunk load_source(Tile tile, u32 row, u32 column, int count, ARGUMENTS) {
    if (QUANTIZES) return load_values(tile, row, column, count, CHUNK, PASSED);
    Chunk chunk = load_chunk(quants_at(tile, row, column, PASSED), COLUMNS.quant_stride, UNITS(count), UNIT, CHUNK_BYTES, QUANTS_FORM);
    UNROLLED for (int i = 0; i < SWAPS_NIBBLES * (CHUNK_BYTES + 3) / 4; i++) {
        chunk.word[i] = (chunk.word[i] >> 4 & 0x0F0F0F0F) | (chunk.word[i] << 4 & 0xF0F0F0F0);
    }
    return chunk;
}

// Which pairs come with a chunk.
#define PAIR_FOR_ALL 0
#define PAIR_FOR_EACH 1
#define PAIR_FOR_FIRST 2  // The others are looked up.
#define PAIR_OF(i) pairs[pairing == PAIR_FOR_EACH ? i : 0]

// Values are *tame* if they are finite, their scale is far from the ends of a float's range, their quotients are
// small and their zero point is whole. Nearly all are, and then the same quants take far fewer instructions.
#if QUANTIZES && STEP == QUANTIZE && WORK_SIZE == 4 && !DST_SWAPPED && \
    (DST_KIND == MINIFLOAT || ((DST_KIND == SIGNED || DST_KIND == UNSIGNED) && DST_SIZE <= 2))
// The inverse is NaN unless the constants are tame.
INLINE Pair with_inverse(Pair pair) {
    const float size = DST_KIND == MINIFLOAT ? pair.a : fabs(pair.a);  // An integer's zero has no sign to lose.
    const int is_tame = size > 0x1p-60f && size < 0x1p60f && pair.b == rint(pair.b) && fabs(pair.b) < 0x1p20f;
    pair.inverse = is_tame ? nearest_quotient(1, pair.a) : as_float(NAN_BITS);
    return pair;
}

INLINE int is_tame_value(float x, Pair pair) { return fabs(x * pair.inverse) < 0x1p18f; }

// With the nearest inverse, one correction gives the nearest quotient. These signs keep that of a zero.
INLINE float tame_quotient(float x, Pair pair) {
    const float rough = x * pair.inverse;
    return fma(-fma(pair.a, rough, -x), pair.inverse, rough);
}

// Integers are raised by BIAS, so that none is negative, and a word of them is a sum. An exclusive or lowers them.
#define BIAS (DST_KIND == SIGNED ? 1 << (DST_KEPT - 1) : 0)
INLINE Chunk tame_quants(const Chunk *from, const Pair *pairs, const int pairing) {
    Chunk to = {{0}}, biases = {{0}};
    UNROLLED for (int i = 0; i < CHUNK; i++) {
        const Pair pair = PAIR_OF(i);
        const float quotient = tame_quotient(as_float(float_bits(from, i)), pair);
        float raised = quotient + (LARGE + BIAS);
        if (!IS_SYMMETRIC) raised += pair.b;
        u32 quant = as_uint(fmin(fmax(raised, LARGE + BIAS + (float)LOW), LARGE + BIAS + (float)HIGH)) - as_uint(LARGE);
        if (DST_KIND == MINIFLOAT) quant = from_float(quotient - (0 - pair.b)) & ~0u >> (32 - DST_KEPT);
        to.word[i * QUANT_BITS / 32] += quant << i * QUANT_BITS % 32;
        set_field(&biases, i, QUANT_BITS, BIAS);
    }
    UNROLLED for (int i = 0; i < (CHUNK_BYTES + 3) / 4; i++) to.word[i] ^= biases.word[i];
    return to;
}
#else
#define with_inverse(pair) (pair)
#define is_tame_value(x, pair) 0
#define tame_quants(from, pairs, pairing) (*(from))
#endif

INLINE int is_tame_chunk(const Chunk *chunk, const Pair *pairs, const int pairing) {
    int is_tame = pairing != PAIR_FOR_FIRST;
    UNROLLED for (int i = 0; i < CHUNK; i++) is_tame &= is_tame_value(as_float(float_bits(chunk, i)), PAIR_OF(i));
    return is_tame;
}

// Convert a chunk and store it. One that is not whole takes the general way, which leaves spare bits clear.
INLINE void convert_chunk(Chunk from, const Pair *pairs, const int pairing, int is_tame, Tile tile, u32 row, u32 column,
                          int count, ARGUMENTS) {
    const int read = QUANTIZES ? 8 * SRC_SIZE : QUANT_BITS, written = QUANTIZES ? QUANT_BITS : 8 * DST_SIZE;
    Chunk to = {{0}};
    if (is_tame && (ARE_WHOLE || count == CHUNK)) {
        to = tame_quants(&from, pairs, pairing);
    } else {
        UNROLLED for (int i = 0; i < CHUNK; i++) {
            if (!ARE_WHOLE && i >= count) break;
            const Pair pair = i && pairing == PAIR_FOR_FIRST ? pair_at(tile, row, column + i, PASSED) : PAIR_OF(i);
            set_field(&to, i, written, convert_element((word)field(&from, i, read), pair.a, pair.b));
        }
    }
    if (QUANTIZES) {
        store_chunk(quants_at(tile, row, column, PASSED), to, COLUMNS.quant_stride, UNITS(count), UNIT, CHUNK_BYTES, QUANTS_FORM);
    } else {
        store_values(to, tile, row, column, count, PASSED);
    }
}

#if !defined(EXTREMES) && !IN_STRIPS
// All loads come first, so that they are on their way together.
CALL(convert) {
    Tile tile = tile_numbered(GROUP, PASSED);
    Chunk chunks[CHUNKS];
    Pair pairs[CHUNKS];
    u32 row, column;
    UNROLLED for (int k = 0; k < CHUNKS; k++) {
        int count = locate_chunk(tile, k, &row, &column, PASSED);
        if (count <= 0) continue;
        chunks[k] = load_source(tile, row, column, count, PASSED);
        pairs[k] = pair_at(tile, row, column, PASSED);
    }
    UNROLLED for (int k = 0; k < CHUNKS; k++) {
        int count = locate_chunk(tile, k, &row, &column, PASSED);
        if (count <= 0) continue;
        const int pairing = ONE_BLOCK_IN_CHUNK ? PAIR_FOR_ALL : PAIR_FOR_FIRST;
        const Pair pair = with_inverse(pairs[k]);
        convert_chunk(chunks[k], &pair, pairing, is_tame_chunk(chunks + k, &pair, pairing), tile, row, column, count, PASSED);
    }
}
#elif defined(EXTREMES)
// Dynamic quantization. The definitions are those of `DynamicScaling`, and the bits of its floats.

#ifndef __OPENCL_VERSION__
#define atomic_max atomicMax
#endif

// The bits of how far values reach above 0 and below it. With one extreme, `high` is for both. NaN exceeds all.
typedef struct {
    int high, low;
} Extremes;

INLINE Extremes including(Extremes found, u32 bits) {
#if __CUDA_ARCH__ >= 800  // This instruction changes a sign for free.
    const float x = as_float(bits);
    float high, low;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(high) : "f"(as_float(found.high)), "f"(EXTREMES == 1 ? fabsf(x) : x));
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(low) : "f"(as_float(found.low)), "f"(-x));
    found.high = as_uint(high), found.low = EXTREMES == 2 ? as_uint(low) : 0;
#else
    found.high = max(found.high, (int)(EXTREMES == 1 ? bits & 0x7FFFFFFF : bits));
    if (EXTREMES == 2) found.low = max(found.low, (int)(bits ^ 0x80000000));
#endif
    return found;
}

// Choose a block's constants from its extremes, and return them. One lane of a team also `stores` them.
INLINE Pair choose_scale(int high, int low, int stores, i64 a, i64 b, ARGUMENTS) {
    int amax = max(high, low), finite = amax < (int)INFINITY_BITS;
    u32 exact = as_uint(nearest_quotient(IS_SIGNED ? as_float(amax) : as_float(high) + as_float(low), as_float(LEVELS_BITS)));
    u32 stored = narrow(amax ? as_float(min(max(exact, SMALLEST_BITS), LARGEST_BITS)) : 1, CAST, A_TYPE);
    if (A_KIND == POWER) stored = max((amax >> 23) - EMAX, 0);
    if (IS_SIGNED && high > low) stored |= 1u << (A_BITS - 1);
    if (!finite) stored = A_KIND == IEEE && A_SIZE == 2 ? 0x7E00 : narrow(as_float(NAN_BITS), CAST, A_TYPE);
    float scale = widen(stored, A_TYPE), zero_point = 0;
    if (EXTREMES == 2 && !IS_SIGNED && finite) {
        zero_point = rint(fmin(as_float(QMIN_BITS) + nearest_quotient(as_float(low), scale), as_float(QMIN_BITS) + as_float(LEVELS_BITS)));
    }
    if (stores) {
        store_bytes(ARRAY(2) + a, stored, A_SIZE);
        store_bytes(ARRAY(3) + b, (u32)(int)zero_point & ~0u >> (32 - B_KEPT), B_SIZE);
    }
    Pair pair = {scale, zero_point, 0};
    return pair;
}

#if !IN_STRIPS
// A team takes a tile, which lies within one block. If FUSED, that is all of the block, and the team quantizes it
// too: from registers if it took ONE_ROUND, or else from the caches. Otherwise `a` and `b` gather extremes.
CALL(find_extremes) {
    u32 bits = (u32)TILING.log2_team, across = 1u << TILING.log2_across, item = GROUP * (LANES >> bits) + (LANE >> bits);
    u32 lane = LANE & ((1u << bits) - 1), height = (u32)TILING.height, width = (u32)TILING.width;
    Tile tile = tile_numbered(item, PASSED);
    u32 tall = (u32)ROWS.block, wide = (u32)COLUMNS.block;
    u32 downs = FUSED ? 1 : (tall + height - 1) / height, alongs = FUSED ? 1 : (wide + width - 1) / width;
    u32 block_row = tile.down / downs, block_column = tile.across / alongs;
    u32 top = block_row * tall + tile.down % downs * height, left = block_column * wide + tile.across % alongs * width;
    u32 bottom = min(min(top + height, (block_row + 1) * tall), (u32)ROWS.extent);
    u32 right = min(min(left + width, (block_column + 1) * wide), (u32)COLUMNS.extent);
    int active = item < TILING.items;
    Extremes own = {0, 0};
    u32 down = 1u << (bits - (u32)TILING.log2_across), step = across * CHUNK;
    top += lane >> TILING.log2_across, left += (lane & (across - 1)) * CHUNK, bottom = active ? bottom : 0;
    Chunk chunks[CHUNKS];

#define EACH_ROUND                                                                       \
    for (u32 row = top; row < bottom; row = ONE_ROUND ? bottom : row + down)                  \
        for (u32 first = left; first < right; first = ONE_ROUND ? right : first + CHUNKS * step)
#define EACH_CHUNK \
    UNROLLED for (u32 k = 0; k < CHUNKS; k++) if (first + k * step < right)
#define COLUMN (first + k * step)
#define TAKEN min((int)(right - COLUMN), CHUNK)
    EACH_ROUND {
        EACH_CHUNK chunks[k] = load_values(tile, row, COLUMN, TAKEN, CHUNK, PASSED);
        EACH_CHUNK UNROLLED for (int i = 0; i < CHUNK; i++) {
            own = including(own, ARE_WHOLE || i < TAKEN ? float_bits(chunks + k, i) : 0);
        }
    }
    const int high = team_max(own.high, bits, PASSED), low = EXTREMES == 2 ? team_max(own.low, bits, PASSED) : 0;
    i64 a = tile.a + block_row * ROWS.a_stride + block_column * COLUMNS.a_stride;
    i64 b = tile.b + block_row * ROWS.b_stride + block_column * COLUMNS.b_stride;
#if FUSED
    const Pair pair = with_inverse(choose_scale(high, low, active && !lane, a, b, PASSED));
    const int is_tame = is_tame_value(as_float(max(high, low)), pair);
    EACH_ROUND {
        if (!ONE_ROUND) EACH_CHUNK chunks[k] = load_values(tile, row, COLUMN, TAKEN, CHUNK, PASSED);
        EACH_CHUNK convert_chunk(chunks[k], &pair, PAIR_FOR_ALL, is_tame, tile, row, COLUMN, TAKEN, PASSED);
    }
#else
    if (active && !lane) atomic_max((GLOBAL int *)(ARRAY(2) + a), high);
    if (active && !lane && EXTREMES == 2) atomic_max((GLOBAL int *)(ARRAY(3) + b), low);
#endif
}
#endif

#if !FUSED
// Array 1 has the extremes of all blocks: all the high ones, and then all the low.
CALL(clear_extremes) {
    i64 i = (i64)GROUP * LANES + LANE;
    if (i < TILING.items) ((GLOBAL int *)ARRAY(1))[i] = ((GLOBAL int *)ARRAY(1))[TILING.items + i] = 0;
}

CALL(choose_scales) {
    i64 i = (i64)GROUP * LANES + LANE;
    GLOBAL const int *extremes = (GLOBAL const int *)ARRAY(1);
    if (i < TILING.items) choose_scale(extremes[i], extremes[TILING.items + i], 1, i * A_SIZE, i * B_SIZE, PASSED);
}
#endif
#endif
