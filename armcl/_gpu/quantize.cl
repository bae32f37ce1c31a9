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
} Pair;

// One number travels with the launch.
INLINE Pair pair_at(Tile tile, u32 row, u32 column, ARGUMENTS) {
    Pair pair = {as_work(GIVEN.carried.a), as_work(GIVEN.carried.b)};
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

// Convert a chunk and store it. `pair` is that of its first value.
INLINE void convert_chunk(Chunk from, Pair pair, const int one_block, Tile tile, u32 row, u32 column, int count, ARGUMENTS) {
    const int read = QUANTIZES ? 8 * SRC_SIZE : QUANT_BITS, written = QUANTIZES ? QUANT_BITS : 8 * DST_SIZE;
    Chunk to = {{0}};
    UNROLLED for (int i = 0; i < CHUNK; i++) {
        if (!VALUES_FAST && !QUANTS_FAST && i >= count) break;
        if (i && !one_block) pair = pair_at(tile, row, column + i, PASSED);
        set_field(&to, i, written, convert_element((word)field(&from, i, read), pair.a, pair.b));
    }
    if (QUANTIZES) {
        store_chunk(quants_at(tile, row, column, PASSED), to, COLUMNS.quant_stride, UNITS(count), UNIT, CHUNK_BYTES, QUANTS_FAST);
    } else {
        store_values(to, tile, row, column, count, PASSED);
    }
}

#ifndef EXTREMES
// All loads come first, so that they are on their way together.
CALL(convert) {
    Tile tile = tile_numbered(GROUP, PASSED);
    Chunk chunks[CHUNKS];
    Pair pairs[CHUNKS];
    u32 row, column;
    UNROLLED for (int k = 0; k < CHUNKS; k++) {
        int count = locate_chunk(tile, k, &row, &column, PASSED);
        if (count <= 0) continue;
        GLOBAL const u8 *quants = quants_at(tile, row, column, PASSED);
        chunks[k] = QUANTIZES ? load_values(tile, row, column, count, CHUNK, PASSED)
                            : load_chunk(quants, COLUMNS.quant_stride, UNITS(count), UNIT, CHUNK_BYTES, QUANTS_FAST);
        pairs[k] = pair_at(tile, row, column, PASSED);
    }
    UNROLLED for (int k = 0; k < CHUNKS; k++) {
        int count = locate_chunk(tile, k, &row, &column, PASSED);
        if (count > 0) convert_chunk(chunks[k], pairs[k], ONE_BLOCK_IN_CHUNK, tile, row, column, count, PASSED);
    }
}
#else
// Dynamic quantization. The definitions are those of `DynamicScaling`, and the bits of its floats.

// Choose a block's constants from its extremes, and return them. One lane of a team also `stores` them.
INLINE Pair choose_scale(int high, int low, int stores, i64 a, i64 b, ARGUMENTS) {
    int amax = max(high, low), finite = amax < (int)INFINITY_BITS;
    u32 exact = as_uint(nearest_quotient(as_float(high) + as_float(low), as_float(LEVELS_BITS)));
    u32 stored = narrow(amax ? as_float(min(max(exact, SMALLEST_BITS), LARGEST_BITS)) : 1, CAST, A_TYPE);
    if (A_KIND == POWER) stored = max((amax >> 23) - EMAX, 0);
    if (!finite) stored = A_KIND == IEEE && A_SIZE == 2 ? 0x7E00 : narrow(as_float(NAN_BITS), CAST, A_TYPE);
    float scale = widen(stored, A_TYPE), zero_point = 0;
    if (EXTREMES == 2 && finite) {
        zero_point = rint(fmin(as_float(QMIN_BITS) + nearest_quotient(as_float(low), scale), as_float(QMIN_BITS) + as_float(LEVELS_BITS)));
    }
    if (stores) {
        store_bytes(ARRAY(2) + a, stored, A_SIZE);
        store_bytes(ARRAY(3) + b, (u32)(int)zero_point & ~0u >> (32 - B_KEPT), B_SIZE);
    }
    Pair pair = {scale, zero_point};
    return pair;
}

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
    int active = item < TILING.items, high = 0, low = 0;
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
            u32 x = VALUES_FAST || i < TAKEN ? float_bits(chunks + k, i) : 0;
            high = max(high, (int)(EXTREMES == 1 ? x & 0x7FFFFFFF : x));
            if (EXTREMES == 2) low = max(low, (int)(x ^ 0x80000000));
        }
    }
    high = team_max(high, bits, PASSED);
    if (EXTREMES == 2) low = team_max(low, bits, PASSED);
    i64 a = tile.a + block_row * ROWS.a_stride + block_column * COLUMNS.a_stride;
    i64 b = tile.b + block_row * ROWS.b_stride + block_column * COLUMNS.b_stride;
#if FUSED
    Pair pair = choose_scale(high, low, active && !lane, a, b, PASSED);
    EACH_ROUND {
        if (!ONE_ROUND) EACH_CHUNK chunks[k] = load_values(tile, row, COLUMN, TAKEN, CHUNK, PASSED);
        EACH_CHUNK convert_chunk(chunks[k], pair, 1, tile, row, COLUMN, TAKEN, PASSED);
    }
#else
#ifndef __OPENCL_VERSION__
#define atomic_max atomicMax
#endif
    if (active && !lane) atomic_max((GLOBAL int *)(ARRAY(2) + a), high);
    if (active && !lane && EXTREMES == 2) atomic_max((GLOBAL int *)(ARRAY(3) + b), low);
#endif
}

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
