// The kernels of quantize.cl for blocks that are tall, and narrower than a chunk, as with a scale for each column.
//
// A lane takes a *strip*: the same chunk of many rows, all within one row of blocks. So it loads each column's
// constants once, or keeps each column's extremes in its registers.

typedef struct {
    Tile tile;
    u32 block_row, top, bottom, step;  // Its rows are `step` apart.
    u32 column;
    int count;  // Of the values in each chunk.
} Strip;

INLINE Strip strip_of_lane(ARGUMENTS) {
    Strip strip;
    strip.tile = tile_numbered(GROUP, PASSED);
    const u32 bits = (u32)TILING.log2_across, height = (u32)TILING.height, tall = (u32)ROWS.block;
    const u32 downs = (tall + height - 1) / height;
    strip.block_row = strip.tile.down / downs;
    const u32 top = strip.block_row * tall + strip.tile.down % downs * height;
    strip.top = top + (LANE >> bits), strip.step = LANES >> bits;
    strip.column = strip.tile.across * (u32)TILING.width + (LANE & ((1u << bits) - 1)) * CHUNK;
    strip.count = min((int)((u32)COLUMNS.extent - strip.column), CHUNK);
    strip.bottom = strip.count > 0 ? min(min(top + height, (strip.block_row + 1) * tall), (u32)ROWS.extent) : 0;
    return strip;
}

#define EACH_BATCH ROLLED for (u32 first = strip.top; first < strip.bottom; first += CHUNKS * strip.step)
#define ROW (first + k * strip.step)
#define EACH_ROW UNROLLED for (u32 k = 0; k < CHUNKS; k++) if (ROW < strip.bottom)

#ifndef EXTREMES
CALL(convert) {
    const Strip strip = strip_of_lane(PASSED);
    if (strip.top >= strip.bottom) return;
    Pair pairs[CHUNK];
    UNROLLED for (int i = 0; i < CHUNK; i++) {
        pairs[i] = pair_at(strip.tile, strip.top, strip.column + min(i, strip.count - 1), PASSED);
    }
    UNROLLED for (int i = 0; i < CHUNK; i++) pairs[i] = with_inverse(pairs[i]);
    EACH_BATCH {
        Chunk chunks[CHUNKS];
        EACH_ROW chunks[k] = load_source(strip.tile, ROW, strip.column, strip.count, PASSED);
        EACH_ROW {
            const int is_tame = is_tame_chunk(chunks + k, pairs, PAIR_FOR_EACH);
            convert_chunk(chunks[k], pairs, PAIR_FOR_EACH, is_tame, strip.tile, ROW, strip.column, strip.count, PASSED);
        }
    }
}
#else
// Each column is a block. The group gathers its lanes' extremes in local memory, and then in `a` and `b`.
CALL(find_extremes) {
    const Strip strip = strip_of_lane(PASSED);
    const u32 across = 1u << TILING.log2_across, width = across * CHUNK;
    LOCAL int *highs = (LOCAL int *)shared, *lows = highs + width;
    for (u32 i = LANE; i < EXTREMES * width; i += LANES) highs[i] = 0;
    BARRIER();
    Extremes own[CHUNK];
    UNROLLED for (int i = 0; i < CHUNK; i++) own[i].high = own[i].low = 0;
    EACH_BATCH {
        Chunk chunks[CHUNKS];
        EACH_ROW chunks[k] = load_values(strip.tile, ROW, strip.column, strip.count, CHUNK, PASSED);
        EACH_ROW UNROLLED for (int i = 0; i < CHUNK; i++) own[i] = including(own[i], float_bits(chunks + k, i));
    }
    UNROLLED for (int i = 0; i < CHUNK; i++) {  // Neighbouring lanes take neighbouring banks.
        atomic_max(highs + i * across + (LANE & (across - 1)), own[i].high);
        if (EXTREMES == 2) atomic_max(lows + i * across + (LANE & (across - 1)), own[i].low);
    }
    BARRIER();
    const u32 left = strip.tile.across * width;
    for (u32 i = LANE; i < min(width, (u32)COLUMNS.extent - left); i += LANES) {
        const u32 at = i % CHUNK * across + i / CHUNK;
        const i64 place = strip.tile.a + strip.block_row * ROWS.a_stride + (left + i) * COLUMNS.a_stride;
        atomic_max((GLOBAL int *)(ARRAY(2) + place), highs[at]);
        if (EXTREMES == 2) atomic_max((GLOBAL int *)(ARRAY(3) + place), lows[at]);
    }
}
#endif
