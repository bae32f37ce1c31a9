// Joins and pads: each lane finds where a few words of the result come from.
//
// The table has each axis of a `Mosaic`; then each piece as its two edges, whether it is left out, its extents
// and its strides; then the fills. A launch covers `LENGTH` of the joined axis from `START`.

enum { RANK, JOIN, SIZE, MODE, WIDTH, COUNT, FIRST, PIECES, START, LENGTH, FILLS, FILL_BYTES };

typedef struct {
    i64 extent, stride, before, fill;
} Axis;

// Remove the lowest digit of `rest`, and return it. Dividing in 32 bits is several times as fast.
INLINE u64 take(u64 *rest, u64 base) {
    u64 above = (*rest | base) >> 32 ? *rest / base : (u32)*rest / (u32)base, digit = *rest - above * base;
    *rest = above;
    return digit;
}

INLINE i64 mirrored(i64 at, i64 extent, int mode) {
    if (mode == EDGE_MODE || extent == 1) return at < 0 ? 0 : extent - 1;
    const i64 period = mode == WRAP_MODE ? extent : 2 * extent - 2 * (mode == REFLECT_MODE);
    at %= period;
    at += at < 0 ? period : 0;
    return at < extent ? at : period - at - (mode != REFLECT_MODE);
}

CALL(lay) {
    const int rank = (int)WORD(RANK), join = (int)WORD(JOIN), width = (int)WORD(WIDTH), each = 3 + 2 * rank;
    GLOBAL const Axis *axes = (GLOBAL const Axis *)ARRAY(1);
    GLOBAL const i64 *pieces = (GLOBAL const i64 *)(axes + rank) + WORD(FIRST) * each;
    ROLLED for (int turn = 0; turn < EACH; turn++) {
        u64 rest = ((u64)GROUP * EACH + turn) * LANES + LANE;
        if (rest >= WORD(COUNT)) return;
        rest *= width;
        const i64 within = take(&rest, WORD(SIZE));
        int low = 0;
        if (WORD(PIECES) > 1) {
            u64 outer = rest;
            ROLLED for (int i = rank - 1; i > join; i--) take(&outer, axes[i].extent);
            const i64 index = WORD(START) + take(&outer, WORD(LENGTH));
            for (int high = (int)WORD(PIECES) - 1; low < high;) {
                const int middle = (low + high) / 2;
                if (pieces[middle * each + 1] <= index) low = middle + 1; else high = middle;
            }
        }
        GLOBAL const i64 *piece = pieces + low * each;
        GLOBAL const u8 *from = ARRAY(2 + low) + within;
        GLOBAL u8 *to = ARRAY(0) + within;
        i64 fill = -1;
        ROLLED for (int i = rank - 1; i >= 0; i--) {
            const Axis axis = axes[i];
            const i64 index = i == join ? WORD(START) + take(&rest, WORD(LENGTH)) : take(&rest, axis.extent);
            i64 at = index - axis.before - (i == join ? piece[0] : 0);
            to += index * axis.stride;
            if (at < 0 || at >= piece[3 + i]) {
                if (WORD(MODE) == CONSTANT_MODE) fill = max(fill, axis.fill + (at >= 0));
                else at = mirrored(at, piece[3 + i], (int)WORD(MODE));
            }
            from += at * piece[3 + rank + i];
        }
        if (fill >= 0) {
            from = ARRAY(1) + WORD(FILLS) + fill * WORD(FILL_BYTES) + within;
            if (width == 16) store_bytes(to + 8, load_bytes(from + 8, 8), 8);
        } else if (piece[2]) {
            continue;
        } else if (width == 16) {
            *(GLOBAL uint4 *)to = *(GLOBAL const uint4 *)from;
            continue;
        }
        store_bytes(to, load_bytes(from, min(width, 8)), min(width, 8));
    }
}
