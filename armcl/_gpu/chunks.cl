// What the kernels of codes.cl and ggml.cl share. A lane takes chunks of EACH consecutive elements of a row.
//
// coder.py defines EACH, BATCH_OF, ENCODES, UNIT and CODE_BITS, and for each side whether chunks are whole,
// dense and aligned: PLAIN_FAST and CODED_FAST.

enum { RANK, ACROSS_BITS, TEAM_BITS, ITEMS, DOWN_FIRST, HEIGHT, WIDTH, CARRIES, VALUES, AXES = VALUES + 2 };
enum { EXTENT, BLOCK, PLAIN, CODED, A, B, BY_BLOCK, COUNT, BY_COUNT, AXIS_WORDS };  // Axes go innermost first.
#define AXIS(number, field) WORD(AXES + AXIS_WORDS * (number) + (field))
#define COLUMNS(field) AXIS(0, field)
#define ROWS(field) AXIS(1, field)

#define PLAIN_SIZE (ENCODES ? SRC_SIZE : DST_SIZE)
#define PLAIN_ARRAY ARRAY(ENCODES)
#define CODED_ARRAY ARRAY(!ENCODES)

typedef struct {
    u32 word[(EACH * (SRC_SIZE > DST_SIZE ? SRC_SIZE : DST_SIZE) + 3) / 4];
} Chunk;

// Offsets in bytes, and a tile's or a piece's number along the two inner axes.
typedef struct {
    i64 plain, coded, a, b;
    u32 across, down;
} Place;

// `n`, below 2 ** 31, over the divisor for which coder.py made `by`.
INLINE u32 over(u32 n, i64 by) { return (u32)((u64)n * (u32)by >> (by >> 32)); }

INLINE u32 digit(u32 *rest, int axis, ARGUMENTS) {
    u32 n = *rest;
    *rest = over(n, AXIS(axis, BY_COUNT));
    return n - *rest * (u32)AXIS(axis, COUNT);
}

INLINE Place place_of(u32 number, ARGUMENTS) {
    Place place = {0, 0, 0, 0, 0, 0};
    if (WORD(DOWN_FIRST)) place.down = digit(&number, 1, PASSED);
    place.across = digit(&number, 0, PASSED);
    if (!WORD(DOWN_FIRST)) place.down = digit(&number, 1, PASSED);
    ROLLED for (int axis = 2; axis < (int)WORD(RANK); axis++) {
        u32 at = digit(&number, axis, PASSED), block = over(at, AXIS(axis, BY_BLOCK));
        place.plain += at * AXIS(axis, PLAIN), place.coded += at * AXIS(axis, CODED);
        place.a += block * AXIS(axis, A), place.b += block * AXIS(axis, B);
    }
    return place;
}

// A group takes a tile of HEIGHT by WIDTH. Where this lane's chunk `k` begins, and how many elements it has.
INLINE int chunk_at(Place place, int k, u32 *row, u32 *column, ARGUMENTS) {
    u32 bits = (u32)WORD(ACROSS_BITS), down = LANES >> bits, along = WORD(HEIGHT) == down;
    *row = place.down * (u32)WORD(HEIGHT) + (LANE >> bits) + (along ? 0 : k * down);
    *column = place.across * (u32)WORD(WIDTH) + ((LANE & ((1u << bits) - 1)) + (along ? k << bits : 0)) * EACH;
    return *row < (u32)ROWS(EXTENT) ? min((int)((u32)COLUMNS(EXTENT) - *column), EACH) : 0;
}

INLINE u64 field(const Chunk *chunk, const int i, const int bits) {
    if (bits == 64) return (u64)chunk->word[2 * i + 1] << 32 | chunk->word[2 * i];
    return chunk->word[i * bits / 32] >> i * bits % 32 & ~0u >> (32 - bits) % 32;
}

// It must have been 0.
INLINE void set_field(Chunk *chunk, const int i, const int bits, u64 value) {
    chunk->word[i * bits / 32] |= (u32)value << i * bits % 32;
    if (bits == 64) chunk->word[2 * i + 1] = (u32)(value >> 32);
}

// `count` pieces of `size` bytes, `step` apart. If it is `fast`, they are `nbytes` in all, dense and aligned.
INLINE Chunk load_chunk(GLOBAL const u8 *at, i64 step, int count, const int size, const int nbytes, const int fast) {
    Chunk chunk = {{0}};
    if (!fast) {
        UNROLLED for (int i = 0; i < nbytes / size; i++) {
            if (i < count) set_field(&chunk, i, 8 * size, load_bytes(at + i * step, size));
        }
    } else if (nbytes >= 16) {
        UNROLLED for (int i = 0; i < nbytes / 16; i++) {
            uint4 four = ((GLOBAL const uint4 *)at)[i];
            u32 *to = chunk.word + 4 * i;
            to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
        }
    } else if (nbytes == 8) {
        set_field(&chunk, 0, 64, *(GLOBAL const u64 *)at);
    } else {
        chunk.word[0] = nbytes == 4 ? *(GLOBAL const u32 *)at : nbytes == 2 ? *(GLOBAL const u16 *)at : *at;
    }
    return chunk;
}

INLINE void store_chunk(GLOBAL u8 *at, Chunk chunk, i64 step, int count, const int size, const int nbytes, const int fast) {
    if (!fast) {
        UNROLLED for (int i = 0; i < nbytes / size; i++) {
            if (i < count) store_bytes(at + i * step, field(&chunk, i, 8 * size), size);
        }
    } else if (nbytes >= 16) {
        UNROLLED for (int i = 0; i < nbytes / 16; i++) {
            uint4 four;
            const u32 *from = chunk.word + 4 * i;
            four.x = from[0], four.y = from[1], four.z = from[2], four.w = from[3];
            ((GLOBAL uint4 *)at)[i] = four;
        }
    } else if (nbytes == 8) {
        *(GLOBAL u64 *)at = field(&chunk, 0, 64);
    } else if (nbytes == 4) {
        *(GLOBAL u32 *)at = chunk.word[0];
    } else if (nbytes == 2) {
        *(GLOBAL u16 *)at = (u16)chunk.word[0];
    } else {
        *at = (u8)chunk.word[0];
    }
}

INLINE GLOBAL u8 *plain_at(Place place, u32 row, u32 column, ARGUMENTS) {
    return PLAIN_ARRAY + place.plain + row * ROWS(PLAIN) + column * (PLAIN_FAST ? (i64)PLAIN_SIZE : COLUMNS(PLAIN));
}

INLINE Chunk load_plain(Place place, u32 row, u32 column, int count, const int each, ARGUMENTS) {
    return load_chunk(plain_at(place, row, column, PASSED), COLUMNS(PLAIN), count, PLAIN_SIZE, each * PLAIN_SIZE, PLAIN_FAST);
}

INLINE void store_plain(Chunk chunk, Place place, u32 row, u32 column, int count, ARGUMENTS) {
    store_chunk(plain_at(place, row, column, PASSED), chunk, COLUMNS(PLAIN), count, PLAIN_SIZE, EACH * PLAIN_SIZE, PLAIN_FAST);
}

INLINE u32 float_bits(const Chunk *chunk, const int i) {
    word bits = (word)field(chunk, i, 8 * SRC_SIZE);
    if (SRC_SWAPPED) bits = swap(bits, SRC_SIZE);
    if (SRC_KIND == BOOLEAN) bits = bits != 0;
    return as_uint((float)to_float(bits & ~(word)0 >> SPARE(SRC_BITS)));
}

// The greatest value in a team of `1 << bits` neighbouring lanes, or their union. All of a group must ask.
#define COMBINED(a, b) (unites ? (a) | (b) : max(a, b))
INLINE int of_team(int value, u32 bits, const int unites, ARGUMENTS) {
    u32 team = 1u << bits, first = LANE & -team;
#ifdef __OPENCL_VERSION__
    u32 few = min(team, 16u);
    shared[LANE] = value;
    BARRIER();
    for (u32 i = 0; i < few; i++) value = COMBINED(value, (int)shared[(LANE & -few) + i]);
    shared[LANES + LANE] = value;
    BARRIER();
    for (u32 i = 0; i < team; i += 16) value = COMBINED(value, (int)shared[LANES + first + i]);
#else
    UNROLLED for (int i = 1; i < 32; i *= 2) {
        if (i < team) value = COMBINED(value, __shfl_xor_sync(~0u, value, i));
    }
    if (team > 32) {
        BARRIER();
        shared[LANE / 32] = value;
        BARRIER();
        for (u32 i = 0; i < team / 32; i++) value = COMBINED(value, (int)shared[first / 32 + i]);
    }
#endif
    return value;
}
