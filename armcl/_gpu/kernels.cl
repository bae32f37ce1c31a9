// Strided copies and conversions, in the C that OpenCL and CUDA share. No kernel knows a shape or a rank.
//
// A work-group moves one box of the index space. Every box is whole: where an extent is not a
// multiple of the box's, the last box steps back and writes some bytes again, with the same values.
//
//   direct    16-byte words go straight from source to destination.
//   tile_U_W  The box's source rows go to local memory as aligned 16-byte chunks, whatever their own
//             alignment. Then U-byte units are gathered from there into W-byte stores.
//
// With STEP defined, the program has only tiles, whose units are elements that arithmetic.cl converts as
// they are gathered. Every offset within a box of the destination is then shifted up by TAG bits, which hold
// its channel within the box.
//
// tables.py declares the records. sources.py defines BATCH, MARGIN, NARROW, SPREAD, TAG and CARRIED.

#ifdef STEP
typedef struct __attribute__((aligned(2 * WORK_SIZE))) {
    work a, b;
} Pair;
#define SHARES_PAIR (STEP == QUANTIZE)  // Only a division has enough to gain from a second copy of the loops.
#else
typedef struct {
    u32 a, b;
} Pair;
#define SHARES_PAIR 0
#endif

#if CARRIED
INLINE work load_constant(const CarriedConstants *given, GLOBAL const u8 *memory, const int side, u32 channel) {
    i64 at = given->start[side] + channel * given->step[side];
    if (!given->carried[side]) return *(GLOBAL const work *)(memory + at);
    const u32 first = (u32)at / 4;
    return as_work(WORK_SIZE == 4 ? given->values[first] : given->values[first] | (u64)given->values[first + 1] << 32);
}
#endif

// Set the offsets of this work-group's box, and return its first channel.
INLINE u32 find_box(CONSTANT CopyTable *table, i64 *src, i64 *dst) {
    u32 rest = GROUP, channel = 0;
    *src = table->src_start;
    *dst = table->dst_start;
    ROLLED for (u32 w = 0; w < table->walks; w++) {
        CONSTANT BoxLoop *walk = &table->walk[w];
        u32 above = mul_hi(rest, walk->magic) >> walk->shift, index = rest - above * walk->count;
        *src += index * walk->src;
        *dst += index * walk->dst;
        channel += index * walk->channels;
        if (index + 1 == walk->count) {
            *src -= walk->src_back;
            *dst -= walk->dst_back;
        }
        rest = above;
    }
    return min(channel, table->last_channel);
}

// Remove the lowest digit of `rest`, and return it.
INLINE u32 take(u32 *rest, CONSTANT InnerLoop *digit) {
    u32 above = mul_hi(*rest, digit->magic), index = *rest - above * digit->extent;
    *rest = above;
    return index;
}

INLINE i64 weigh(u32 index, CONSTANT InnerLoop *digits, u32 count) {
    i64 sum = 0;
    ROLLED for (u32 d = 0; d < count; d++) sum += take(&index, digits + d) * digits[d].weight;
    return sum;
}

INLINE void move_direct(GLOBAL const u8 *src, GLOBAL u8 *dst, CONSTANT CopyTable *table) {
    i64 src_box, dst_box;
    find_box(table, &src_box, &dst_box);
    ROLLED for (u32 first = LANE; first < table->loads; first += BATCH * LANES) {
        u32 rest[BATCH];
        i64 from[BATCH], to[BATCH];
        uint4 word[BATCH];
        UNROLLED for (int k = 0; k < BATCH; k++) {
            rest[k] = first + k * LANES;
            from[k] = src_box;
            to[k] = dst_box;
        }
        ROLLED for (u32 d = 0; d < table->load_digits; d++) {
            UNROLLED for (int k = 0; k < BATCH; k++) {
                u32 index = take(&rest[k], &table->digit[d]);
                from[k] += index * table->digit[d].weight;
                to[k] += index * table->digit[table->load_digits + d].weight;
            }
        }
        UNROLLED for (int k = 0; k < BATCH; k++) {
            if (first + k * LANES < table->loads) word[k] = *(GLOBAL const uint4 *)(src + from[k]);
        }
        UNROLLED for (int k = 0; k < BATCH; k++) {
            if (first + k * LANES < table->loads) *(GLOBAL uint4 *)(dst + to[k]) = word[k];
        }
    }
}

// Local rows are aligned to 4 bytes or to a unit, and no more, so that their pitch can spread over the banks.
INLINE void put_chunk(LOCAL u8 *to, uint4 chunk, const int unit) {
    if (unit == 16) {
        *(LOCAL uint4 *)to = chunk;
    } else if (unit == 8) {
        uint2 low, high;
        low.x = chunk.x, low.y = chunk.y, high.x = chunk.z, high.y = chunk.w;
        ((LOCAL uint2 *)to)[0] = low, ((LOCAL uint2 *)to)[1] = high;
    } else {
        LOCAL u32 *words = (LOCAL u32 *)to;
        words[0] = chunk.x, words[1] = chunk.y, words[2] = chunk.z, words[3] = chunk.w;
    }
}

// A local stride equals its source stride modulo that alignment, so each aligned chunk lands aligned.
INLINE void load_rows(GLOBAL const u8 *src, i64 box, CONSTANT CopyTable *table, LOCAL u8 *tile, const int unit) {
    ROLLED for (u32 first = LANE; first < table->loads; first += BATCH * LANES) {
        u32 rest[BATCH], whole = 0, partial = 0;
        i64 place[BATCH];
        int to[BATCH];
        uint4 chunk[BATCH];
        UNROLLED for (int k = 0; k < BATCH; k++) rest[k] = first + k * LANES, place[k] = 0;
        ROLLED for (u32 d = 0; d < table->load_digits; d++) {
            UNROLLED for (int k = 0; k < BATCH; k++) {
                place[k] += take(&rest[k], &table->digit[d]) * table->digit[d].weight;
            }
        }
        UNROLLED for (int k = 0; k < BATCH; k++) {
            i64 at = box + (place[k] >> 16);
            int past = (int)((size_t)src + at) & 15;
            at -= past;
            to[k] = (int)(place[k] & 0xFFFF) - past;
            if (first + k * LANES < table->loads) {
                if (at >= table->src_low && at <= table->src_high) {
                    chunk[k] = *(GLOBAL const uint4 *)(src + at);
                    whole |= 1 << k;
                } else {
                    partial |= 1 << k;
                }
            }
        }
        UNROLLED for (int k = 0; k < BATCH; k++) {
            if (whole >> k & 1) put_chunk(tile + to[k], chunk[k], unit);
        }
        // A chunk that sticks out of either end of the source is read only where it is inside.
        ROLLED for (u32 index = first; partial; partial >>= 1, index += LANES) {
            if (!(partial & 1)) continue;
            i64 both = weigh(index, table->digit, table->load_digits), at = box + (both >> 16);
            int past = (int)((size_t)src + at) & 15;
            ROLLED for (int b = -past; b < 16 - past; b++) {
                if (at + b >= table->src_low && at + b < table->src_high + 16) {
                    tile[(int)(both & 0xFFFF) + b] = src[at + b];
                }
            }
        }
    }
}

INLINE uint4 fetch(LOCAL const u8 *from, const int unit) {
    uint4 value;
    value.x = value.y = value.z = value.w = 0;
    if (unit == 1) {
        value.x = *from;
    } else if (unit == 2) {
        value.x = *(LOCAL const u16 *)from;
    } else if (unit == 4) {
        value.x = *(LOCAL const u32 *)from;
    } else if (unit == 8) {
        uint2 pair = *(LOCAL const uint2 *)from;
        value.x = pair.x, value.y = pair.y;
    } else {
        value = *(LOCAL const uint4 *)from;
    }
    return value;
}

// The `each` units of one store, packed from the low end. Each lies at `row` plus one of `offsets`, all of
// which have a place in the tile in their low 16 bits, and above those a channel, counted from `constants`.
INLINE uint4 gather(LOCAL const u8 *tile, u32 row, const u32 *offsets, LOCAL const u8 *constants,
                    Pair pair, const int shared, const int unit, const int width, const int each) {
    const int size = width / each;
    u32 w[4] = {0, 0, 0, 0};
    UNROLLED for (int j = 0; j < 16; j++) {
        if (j >= each) break;
        uint4 value = fetch(tile + (row & 0xFFFF) + (offsets[j] & 0xFFFF), unit);
#ifdef STEP
        if (CARRIED && !shared) pair = ((LOCAL const Pair *)constants + (row >> 16))[offsets[j] >> 16];
        u64 result = convert_element((word)((u64)value.y << 32 | value.x), pair.a, pair.b);
        value.x = (u32)result, value.y = (u32)(result >> 32);
#endif
        w[j * size / 4 % 4] += value.x << j * size % 4 * 8;
        if (size >= 8) w[j % 2 * 2 + 1] = value.y;
        if (size == 16) w[2] = value.z, w[3] = value.w;
    }
    uint4 values;
    values.x = w[0], values.y = w[1], values.z = w[2], values.w = w[3];
    return values;
}

INLINE void store(GLOBAL u8 *to, uint4 values, const int width) {
    if (width == 1) {
        *to = (u8)values.x;
    } else if (width == 2) {
        *(GLOBAL u16 *)to = (u16)values.x;
    } else if (width == 4) {
        *(GLOBAL u32 *)to = values.x;
    } else if (width == 8) {
        uint2 pair;
        pair.x = values.x, pair.y = values.y;
        *(GLOBAL uint2 *)to = pair;
    } else {
        *(GLOBAL uint4 *)to = values;
    }
}

// If the pair of constants is `shared` by the whole box, what depends on it alone leaves the loops.
INLINE void store_rows(LOCAL const u8 *tile, GLOBAL u8 *dst, CONSTANT CopyTable *table, LOCAL const u8 *constants,
                       LOCAL const i64 *columns, const int unit, const int width, const u32 each,
                       const int shared) {
    const u32 stores = table->columns / each, inside = (1 << 16 << TAG) - 1;
    LOCAL const i64 *rows = columns + table->columns;
    Pair same = {0, 0};
    if (shared) same = *(LOCAL const Pair *)constants;
    u32 top = table->across == 1 ? LANE : mul_hi(LANE, table->across_magic);
    if (top >= table->down) return;
    const int spread = width <= NARROW ? SPREAD : 1;  // Narrow stores share the look-up of their row.
    ROLLED for (u32 first = LANE - top * table->across; first < stores; first += spread * table->across) {
        u32 offsets[SPREAD][16];
        GLOBAL u8 *to[SPREAD];
        UNROLLED for (int k = 0; k < SPREAD; k++) {
            if (k >= spread) break;
            u32 c = min(first + k * table->across, stores - 1);
            to[k] = dst + (columns[c] >> 16 >> TAG);
            UNROLLED for (int j = 0; j < 16; j++) {
                if (j < each) offsets[k][j] = (u32)columns[j * stores + c] & inside;
            }
        }
        _Pragma("unroll 2") for (u32 r = top; r < table->rows; r += table->down) {
            i64 row = rows[r];
            uint4 values[SPREAD];
            UNROLLED for (int k = 0; k < SPREAD; k++) {
                if (k >= spread) break;
                values[k] = gather(tile, row & inside, offsets[k], constants, same, shared, unit, width, each);
            }
            UNROLLED for (int k = 0; k < SPREAD; k++) {
                if (k < spread && first + k * table->across < stores) {
                    store(to[k] + (row >> 16 >> TAG), values[k], width);
                }
            }
        }
    }
}

INLINE void move_tile(GLOBAL const u8 *src, GLOBAL u8 *dst, CONSTANT CopyTable *table, LOCAL uint4 *shared,
                      GLOBAL const u8 *a, GLOBAL const u8 *b, const CarriedConstants *given,
                      const int unit, const int width, const u32 each) {
    const u32 stores = table->columns / each;
    i64 src_box, dst_box;
    const u32 channel = find_box(table, &src_box, &dst_box);
    LOCAL u8 *tile = (LOCAL u8 *)shared + MARGIN + (unit < 4 ? (int)((size_t)src + src_box) & 3 : 0);
    load_rows(src, src_box, table, tile, unit);

    // The place of a unit is that of its column plus that of its row. Columns are listed by their
    // position within a store first, so that neighbouring lanes read neighbouring entries.
    LOCAL u8 *constants = (LOCAL u8 *)shared + table->tables;
    LOCAL i64 *columns = (LOCAL i64 *)constants;
#if CARRIED
    ROLLED for (u32 c = LANE; c < table->channels; c += LANES) {
        Pair pair = {load_constant(given, a, 0, channel + c), load_constant(given, b, 1, channel + c)};
        ((LOCAL Pair *)constants)[c] = pair;
    }
    columns += table->channels * sizeof(Pair) / 8;
#endif
    LOCAL i64 *rows = columns + table->columns;
    CONSTANT InnerLoop *digits = table->digit + table->load_digits;
    ROLLED for (u32 c = LANE; c < table->columns; c += LANES) {
        columns[c % each * stores + c / each] = table->column_start + weigh(c, digits, table->column_digits);
    }
    ROLLED for (u32 r = LANES - 1 - LANE; r < table->rows; r += LANES) {
        rows[r] = table->row_start + weigh(r, digits + table->column_digits, table->row_digits);
    }
    BARRIER();

    if (SHARES_PAIR && table->channels == 1) {
        store_rows(tile, dst + dst_box, table, constants, columns, unit, width, each, 1);
    } else {
        store_rows(tile, dst + dst_box, table, constants, columns, unit, width, each, 0);
    }
}

#define TILE(unit, width, each) \
    ENTRY(tile_##unit##_##width, move_tile(src, dst, table, shared, CONSTANTS, unit, width, each))
#define DIRECT ENTRY(direct, move_direct(src, dst, table))
