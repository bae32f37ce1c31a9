// Elements to codes and back, under constants for each block: the bits of `_cpu/lowbit/rows.py` and `scales.py`.
//
// Arrays 2 and 3 are `a` and `b`, whose types coder.py defines. UNIFORM says that no chunk has two blocks.

#define CHUNK_BYTES (EACH * CODE_BITS / 8)
#define UNITS(count) (((count) * CODE_BITS + 7) / 8 / UNIT)
#if WORK_SIZE == 8
#define as_work as_double
#else
#define as_work(bits) as_float((u32)(bits))
#endif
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
INLINE Pair pair_at(Place place, u32 row, u32 column, ARGUMENTS) {
    Pair pair = {as_work(WORD(VALUES)), as_work(WORD(VALUES + 1))};
    row = over(row, ROWS(BY_BLOCK)), column = over(column, COLUMNS(BY_BLOCK));
    if (STEP != CAST && !(WORD(CARRIES) & 1)) {
        pair.a = constant_at(ARRAY(2) + place.a + row * ROWS(A) + column * COLUMNS(A), 0, A_SWAPPED, A_TYPE);
    }
    if (STEP != CAST && !(WORD(CARRIES) & 2)) {
        const int whole = STEP == QUANTIZE && DST_SIZE > 2;
        pair.b = constant_at(ARRAY(3) + place.b + row * ROWS(B) + column * COLUMNS(B), whole, B_SWAPPED, B_TYPE);
    }
    return pair;
}

INLINE GLOBAL u8 *coded_at(Place place, u32 row, u32 column, ARGUMENTS) {
    i64 units = (u64)column * CODE_BITS / (8 * UNIT);
    return CODED_ARRAY + place.coded + row * ROWS(CODED) + units * (CODED_FAST ? UNIT : COLUMNS(CODED));
}

// Convert a chunk and store it. `pair` is that of its first element.
INLINE void finish(Chunk from, Pair pair, const int uniform, Place place, u32 row, u32 column, int count, ARGUMENTS) {
    const int read = ENCODES ? 8 * SRC_SIZE : CODE_BITS, written = ENCODES ? CODE_BITS : 8 * DST_SIZE;
    Chunk to = {{0}};
    UNROLLED for (int i = 0; i < EACH; i++) {
        if (!PLAIN_FAST && !CODED_FAST && i >= count) break;
        if (i && !uniform) pair = pair_at(place, row, column + i, PASSED);
        set_field(&to, i, written, convert_element((word)field(&from, i, read), pair.a, pair.b));
    }
    if (ENCODES) {
        store_chunk(coded_at(place, row, column, PASSED), to, COLUMNS(CODED), UNITS(count), UNIT, CHUNK_BYTES, CODED_FAST);
    } else {
        store_plain(to, place, row, column, count, PASSED);
    }
}

#ifndef SIDES
// All loads come first, so that they are on their way together.
CALL(code) {
    Place place = place_of(GROUP, PASSED);
    Chunk chunks[BATCH_OF];
    Pair pairs[BATCH_OF];
    u32 row, column;
    UNROLLED for (int k = 0; k < BATCH_OF; k++) {
        int count = chunk_at(place, k, &row, &column, PASSED);
        if (count <= 0) continue;
        GLOBAL const u8 *codes = coded_at(place, row, column, PASSED);
        chunks[k] = ENCODES ? load_plain(place, row, column, count, EACH, PASSED)
                            : load_chunk(codes, COLUMNS(CODED), UNITS(count), UNIT, CHUNK_BYTES, CODED_FAST);
        pairs[k] = pair_at(place, row, column, PASSED);
    }
    UNROLLED for (int k = 0; k < BATCH_OF; k++) {
        int count = chunk_at(place, k, &row, &column, PASSED);
        if (count > 0) finish(chunks[k], pairs[k], UNIFORM, place, row, column, count, PASSED);
    }
}
#else
// Scales are found. SIDES is 1 if they are symmetric; the other numbers are the bits of those of `Finding`.

// Store a block's constants, if it is for this lane to, and give them as the arithmetic takes them.
INLINE Pair settled(int high, int low, int stores, i64 a, i64 b, ARGUMENTS) {
    int top = max(high, low), finite = top < (int)INFINITY_BITS;
    u32 exact = as_uint(nearest_quotient(as_float(high) + as_float(low), as_float(LEVELS)));
    u32 stored = narrow(top ? as_float(min(max(exact, SMALLEST), LARGEST)) : 1, CAST, A_TYPE);
    if (A_KIND == POWER) stored = max((top >> 23) - EXPONENT, 0);
    if (!finite) stored = A_KIND == IEEE && A_SIZE == 2 ? 0x7E00 : narrow(as_float(NAN_BITS), CAST, A_TYPE);
    float scale = widen(stored, A_TYPE), zero_point = 0;
    if (SIDES == 2 && finite) {
        zero_point = rint(fmin(as_float(LEAST) + nearest_quotient(as_float(low), scale), as_float(LEAST) + as_float(LEVELS)));
    }
    if (stores) {
        store_bytes(ARRAY(2) + a, stored, A_SIZE);
        store_bytes(ARRAY(3) + b, (u32)(int)zero_point & ~0u >> (32 - B_KEPT), B_SIZE);
    }
    Pair pair = {scale, zero_point};
    return pair;
}

// A team takes a piece of a block, of at most HEIGHT by WIDTH. If FUSED, that is all of it, and the team codes it
// too: from registers if it took only ONCE round, or else from the caches. Otherwise `a` and `b` gather extremes.
CALL(measure) {
    u32 bits = (u32)WORD(TEAM_BITS), across = 1u << WORD(ACROSS_BITS), item = GROUP * (LANES >> bits) + (LANE >> bits);
    u32 lane = LANE & ((1u << bits) - 1), height = (u32)WORD(HEIGHT), width = (u32)WORD(WIDTH);
    Place place = place_of(item, PASSED);
    u32 tall = (u32)ROWS(BLOCK), wide = (u32)COLUMNS(BLOCK);
    u32 downs = FUSED ? 1 : (tall + height - 1) / height, alongs = FUSED ? 1 : (wide + width - 1) / width;
    u32 block_row = place.down / downs, block_column = place.across / alongs;
    u32 top = block_row * tall + place.down % downs * height, left = block_column * wide + place.across % alongs * width;
    u32 bottom = min(min(top + height, (block_row + 1) * tall), (u32)ROWS(EXTENT));
    u32 right = min(min(left + width, (block_column + 1) * wide), (u32)COLUMNS(EXTENT));
    int active = item < WORD(ITEMS), high = 0, low = 0;
    u32 down = 1u << (bits - (u32)WORD(ACROSS_BITS)), step = across * EACH;
    top += lane >> WORD(ACROSS_BITS), left += (lane & (across - 1)) * EACH, bottom = active ? bottom : 0;
    Chunk chunks[BATCH_OF];

#define EACH_ROUND                                                                       \
    for (u32 row = top; row < bottom; row = ONCE ? bottom : row + down)                  \
        for (u32 first = left; first < right; first = ONCE ? right : first + BATCH_OF * step)
#define EACH_CHUNK \
    UNROLLED for (u32 k = 0; k < BATCH_OF; k++) if (first + k * step < right)
#define COLUMN (first + k * step)
#define TAKEN min((int)(right - COLUMN), EACH)
    EACH_ROUND {
        EACH_CHUNK chunks[k] = load_plain(place, row, COLUMN, TAKEN, EACH, PASSED);
        EACH_CHUNK UNROLLED for (int i = 0; i < EACH; i++) {
            u32 x = PLAIN_FAST || i < TAKEN ? float_bits(chunks + k, i) : 0;
            high = max(high, (int)(SIDES == 1 ? x & 0x7FFFFFFF : x));
            if (SIDES == 2) low = max(low, (int)(x ^ 0x80000000));
        }
    }
    high = of_team(high, bits, 0, PASSED);
    if (SIDES == 2) low = of_team(low, bits, 0, PASSED);
    i64 a = place.a + block_row * ROWS(A) + block_column * COLUMNS(A);
    i64 b = place.b + block_row * ROWS(B) + block_column * COLUMNS(B);
#if FUSED
    Pair pair = settled(high, low, active && !lane, a, b, PASSED);
    EACH_ROUND {
        if (!ONCE) EACH_CHUNK chunks[k] = load_plain(place, row, COLUMN, TAKEN, EACH, PASSED);
        EACH_CHUNK finish(chunks[k], pair, 1, place, row, COLUMN, TAKEN, PASSED);
    }
#else
#ifndef __OPENCL_VERSION__
#define atomic_max atomicMax
#endif
    if (active && !lane) atomic_max((GLOBAL int *)(ARRAY(2) + a), high);
    if (active && !lane && SIDES == 2) atomic_max((GLOBAL int *)(ARRAY(3) + b), low);
#endif
}

#if !FUSED
// Array 1 has the extremes of ITEMS blocks: all the high ones, and then all the low.
CALL(clear) {
    i64 i = (i64)GROUP * LANES + LANE;
    if (i < WORD(ITEMS)) ((GLOBAL int *)ARRAY(1))[i] = ((GLOBAL int *)ARRAY(1))[WORD(ITEMS) + i] = 0;
}

CALL(settle) {
    i64 i = (i64)GROUP * LANES + LANE;
    GLOBAL const int *extremes = (GLOBAL const int *)ARRAY(1);
    if (i < WORD(ITEMS)) settled(extremes[i], extremes[WORD(ITEMS) + i], 1, i * A_SIZE, i * B_SIZE, PASSED);
}
#endif
#endif
