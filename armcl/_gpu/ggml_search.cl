// The writer of the GGUF types that search. A lane takes a sub-block, which is its CHUNK, and a team a block.
//
// ggml_search.py defines three blocks of statements: TAME changes `value`; SEARCH sets the fields of `Found`, and
// `inverse`, from `x` and `weights`; and ROUND sets `quant` from `value`, `inverse` and `least`.

#define EACH_VALUE(k) UNROLLED for (int k = 0; k < CHUNK; k++)
#define TEAM (1 << LOG2_TEAM)
#define CODE_WORDS (CHUNK / 4 + 2)  // A lane's quants; its multiple and its min; and `d` and `dmin`.

// For each byte of a block. From the top: the place of a code among its team's, in 16 bits; a mask, in 8; and
// in 4 each, the shift down before that and the shift up after it.
FIXED u32 pieces[BLOCK_BYTES * MOST_PIECES] = {PIECES};

CALL(convert) {
    const Tile tile = tile_numbered(GROUP, PASSED);
    u32 row, column;
    const int inside = locate_chunk(tile, 0, &row, &column, PASSED) > 0;
    if (!inside) row = column = 0;  // All lanes must take part in their team's steps.
    const Chunk chunk = load_values(tile, row, column, CHUNK, CHUNK, PASSED);
    float x[CHUNK], weights[CHUNK];
    EACH_VALUE(k) {
        float value = as_float(float_bits(&chunk, k));
        TAME
        x[k] = value;
        weights[k] = HAS_IMPORTANCE ? (float)((GLOBAL const work *)(ARRAY(2) + tile.a))[column + k] : 1;
    }

    float d, multiple, dmin, min_multiple, inverse;
    SEARCH
    const float least = dmin * min_multiple;
    LOCAL u32 *codes = shared + 2 * LANES + LANE * CODE_WORDS;  // `team_max` has the words before these.
    u32 four = 0;
    EACH_VALUE(k) {
        const float value = x[k];
        float quant;
        ROUND
        four = four >> 8 | (u32)(int)quant << 24;
        if (k % 4 == 3) codes[k / 4] = four;
    }
    codes[CHUNK / 4] = (u32)((int)multiple + BIAS & 255) | (u32)((int)min_multiple & 255) << 8;
    codes[CHUNK / 4 + 1] = to_half(d) | (u32)to_half(dmin) << 16;
    BARRIER();

    if (!inside) return;
    const u32 member = LANE % TEAM;
    LOCAL const u8 *of_team = (LOCAL const u8 *)(codes - member * CODE_WORDS);
    const Block block = block_at(tile, row, column, PASSED);
    ROLLED for (u32 j = member; j < BLOCK_BYTES; j += TEAM) {
        u32 bits = 0;
        UNROLLED for (int rank = 0; rank < MOST_PIECES; rank++) {
            const u32 piece = pieces[j * MOST_PIECES + rank];
            bits |= (of_team[piece >> 16] >> (piece >> 4 & 15) & piece >> 8 & 255) << (piece & 15);
        }
        block.start[j * block.step] = (u8)bits;
    }
}
