// What the kernels of quantize.cl and of GGUF share. A lane takes CHUNKS chunks of CHUNK values of a row.
//
// Array 0 is the result, and array 1 the source. quant_starts.py has the definitions. If chunks ARE_WHOLE, no
// row or block ends within one. VALUES_FORM and QUANTS_FORM say how the pieces of a chunk lie on that side.

#define ANYWHERE 0
#define ALIGNED 1  // Each by itself.
#define DENSE 2    // The chunk is whole, dense and aligned, and so takes wide loads or stores.
#define VALUES_FAST (VALUES_FORM == DENSE)
#define QUANTS_FAST (QUANTS_FORM == DENSE)

#define TILING (GIVEN.tiling)
#define COLUMNS (TILING.axes[0])
#define ROWS (TILING.axes[1])

#define VALUE_SIZE (QUANTIZES ? SRC_SIZE : DST_SIZE)
#define VALUE_ARRAY ARRAY(QUANTIZES ? 1 : 0)
#define QUANT_ARRAY ARRAY(QUANTIZES ? 0 : 1)

typedef struct {
    u32 word[(CHUNK * (SRC_SIZE > DST_SIZE ? SRC_SIZE : DST_SIZE) + 3) / 4];
} Chunk;

// Its offsets in bytes along the outer axes, and its number along the two inner ones.
typedef struct {
    i64 values, quants, a, b;
    u32 across, down;
} Tile;

// `n`, below 2 ** 31, over the divisor for which `_divider` made `by`.
INLINE u32 divided(u32 n, i64 by) { return (u32)((u64)n * (u32)by >> (by >> 32)); }

INLINE u32 take_digit(u32 *rest, int axis, ARGUMENTS) {
    u32 n = *rest;
    *rest = divided(n, TILING.axes[axis].count_divider);
    return n - *rest * (u32)TILING.axes[axis].count;
}

INLINE Tile tile_numbered(u32 number, ARGUMENTS) {
    Tile tile = {0, 0, 0, 0, 0, 0};
    if (TILING.down_first) tile.down = take_digit(&number, 1, PASSED);
    tile.across = take_digit(&number, 0, PASSED);
    if (!TILING.down_first) tile.down = take_digit(&number, 1, PASSED);
    ROLLED for (int axis = 2; axis < (int)TILING.rank; axis++) {
        u32 at = take_digit(&number, axis, PASSED), block = divided(at, TILING.axes[axis].block_divider);
        tile.values += at * TILING.axes[axis].value_stride, tile.quants += at * TILING.axes[axis].quant_stride;
        tile.a += block * TILING.axes[axis].a_stride, tile.b += block * TILING.axes[axis].b_stride;
    }
    return tile;
}

// A group takes a tile. Set where this lane's chunk `k` of it begins, and return how many values that has.
INLINE int locate_chunk(Tile tile, int k, u32 *row, u32 *column, ARGUMENTS) {
    u32 bits = (u32)TILING.log2_across, down = LANES >> bits, along = TILING.height == down;
    *row = tile.down * (u32)TILING.height + (LANE >> bits) + (along ? 0 : k * down);
    *column = tile.across * (u32)TILING.width + ((LANE & ((1u << bits) - 1)) + (along ? k << bits : 0)) * CHUNK;
    return *row < (u32)ROWS.extent ? min((int)((u32)COLUMNS.extent - *column), CHUNK) : 0;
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

INLINE u64 load_piece(GLOBAL const u8 *at, const int size, const int form) {
    return form == ANYWHERE ? load_bytes(at, size) : load_aligned(at, size);
}

INLINE void store_piece(GLOBAL u8 *at, u64 bits, const int size, const int form) {
    if (form == ANYWHERE) store_bytes(at, bits, size);
    else store_aligned(at, bits, size);
}

// `count` pieces of `size` bytes, `step` apart. A whole chunk has `nbytes`.
INLINE Chunk load_chunk(GLOBAL const u8 *at, i64 step, int count, const int size, const int nbytes, const int form) {
    Chunk chunk = {{0}};
    if (form != DENSE) {
        UNROLLED for (int i = 0; i < nbytes / size; i++) {
            if (ARE_WHOLE || i < count) set_field(&chunk, i, 8 * size, load_piece(at + i * step, size, form));
        }
    } else if (nbytes >= 16) {
        UNROLLED for (int i = 0; i < nbytes / 16; i++) {
            uint4 four = ((GLOBAL const uint4 *)at)[i];
            u32 *to = chunk.word + 4 * i;
            to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
        }
    } else {
        set_field(&chunk, 0, 8 * nbytes, load_piece(at, nbytes, form));
    }
    return chunk;
}

INLINE void store_chunk(GLOBAL u8 *at, Chunk chunk, i64 step, int count, const int size, const int nbytes, const int form) {
    if (form != DENSE) {
        UNROLLED for (int i = 0; i < nbytes / size; i++) {
            if (ARE_WHOLE || i < count) store_piece(at + i * step, field(&chunk, i, 8 * size), size, form);
        }
    } else if (nbytes >= 16) {
        UNROLLED for (int i = 0; i < nbytes / 16; i++) {
            uint4 four;
            const u32 *from = chunk.word + 4 * i;
            four.x = from[0], four.y = from[1], four.z = from[2], four.w = from[3];
            ((GLOBAL uint4 *)at)[i] = four;
        }
    } else {
        store_piece(at, field(&chunk, 0, 8 * nbytes), nbytes, form);
    }
}

INLINE GLOBAL u8 *values_at(Tile tile, u32 row, u32 column, ARGUMENTS) {
    return VALUE_ARRAY + tile.values + row * ROWS.value_stride + column * (VALUES_FAST ? (i64)VALUE_SIZE : COLUMNS.value_stride);
}

INLINE Chunk load_values(Tile tile, u32 row, u32 column, int count, const int each, ARGUMENTS) {
    return load_chunk(values_at(tile, row, column, PASSED), COLUMNS.value_stride, count, VALUE_SIZE, each * VALUE_SIZE, VALUES_FORM);
}

INLINE void store_values(Chunk chunk, Tile tile, u32 row, u32 column, int count, ARGUMENTS) {
    store_chunk(values_at(tile, row, column, PASSED), chunk, COLUMNS.value_stride, count, VALUE_SIZE, CHUNK * VALUE_SIZE, VALUES_FORM);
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

INLINE int team_max(int value, u32 log2_team, ARGUMENTS) { return of_team(value, log2_team, 0, PASSED); }
INLINE int team_union(int value, u32 log2_team, ARGUMENTS) { return of_team(value, log2_team, 1, PASSED); }

#ifdef BLOCK_BYTES
#define IN_PAIRS (QUANTS_FAST && BLOCK_BYTES % 2 == 0)  // Whether two bytes can be taken at once.

// One of GGUF's, whose bytes are `step` apart.
typedef struct {
    GLOBAL u8 *start;
    i64 step;
} Block;

INLINE Block block_at(Tile tile, u32 row, u32 column, ARGUMENTS) {
    const i64 step = QUANTS_FAST ? 1 : COLUMNS.quant_stride, first_byte = (i64)(column / BLOCK_VALUES) * BLOCK_BYTES;
    Block block = {QUANT_ARRAY + tile.quants + row * ROWS.quant_stride + first_byte * step, step};
    return block;
}
#endif
