// Strided copies, in the C that OpenCL 1.2 and CUDA share. No kernel knows a shape or a rank.
//
// A work-group moves one box of the index space. Every box is whole: where an extent is not a
// multiple of the box's, the last box steps back and writes some bytes again, with the same values.
//
//   direct    16-byte words go straight from source to destination.
//   tile_U_W  The box's source rows go to local memory as aligned 16-byte chunks, whatever their own
//             alignment. Then U-byte units are gathered from there into W-byte stores.
//
// job.py fills `Job` and defines WALKS, DIGITS, BATCH, MARGIN, NARROW and SPREAD.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;

#ifdef __OPENCL_VERSION__
typedef ulong u64;
typedef long i64;
#define GLOBAL __global
#define LOCAL __local
#define INLINE static inline __attribute__((always_inline))
#define GROUP ((u32)get_group_id(0))
#define LANE ((u32)get_local_id(0))
#define LANES ((u32)get_local_size(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#ifdef JOB_BY_VALUE
#define CONSTANT const
#define JOB_ARGUMENT const Job argument
#define JOB_ADDRESS &argument
#else
#define CONSTANT __constant
#define JOB_ARGUMENT CONSTANT Job *argument
#define JOB_ADDRESS argument
#endif
#define ENTRY(name, call)                                                                      \
    __kernel void name(GLOBAL const u8 *from, i64 from_offset, GLOBAL u8 *to, i64 to_offset,   \
                       JOB_ARGUMENT, LOCAL uint4 *shared) {                                    \
        CONSTANT Job *job = JOB_ADDRESS;                                                       \
        GLOBAL const u8 *src = from + from_offset;                                             \
        GLOBAL u8 *dst = to + to_offset;                                                       \
        call;                                                                                  \
    }
#else
typedef unsigned long long u64;
typedef long long i64;
#define GLOBAL
#define LOCAL
#define CONSTANT const
#define INLINE static __device__ __forceinline__
#define GROUP blockIdx.x
#define LANE threadIdx.x
#define LANES blockDim.x
#define BARRIER() __syncthreads()
#define mul_hi __umulhi
#if __CUDA_ARCH__ >= 700
#define BY_VALUE const __grid_constant__
#else
#define BY_VALUE const
#endif
// The job travels with the launch, so nothing is uploaded and a captured graph owns its copy.
#define ENTRY(name, call)                                                                      \
    extern "C" __global__ void name(const u8 *__restrict__ src, u8 *__restrict__ dst,          \
                                    BY_VALUE Job value) {                                      \
        extern __shared__ uint4 shared[];                                                      \
        const Job *job = &value;                                                               \
        call;                                                                                  \
    }
#endif

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// One loop over boxes. Its last step is shorter by the `back`s.
typedef struct {
    u32 count, magic, shift, unused;
    i64 src, dst, src_back, dst_back;
} Walk;

// One loop inside a box. In a tile, a weight is a global stride times 65536 plus a local stride.
typedef struct {
    u32 extent, magic;
    i64 weight;
} Digit;

typedef struct {
    i64 src_start, dst_start;  // Of the first box.
    i64 src_low, src_high;     // The first and the last place at which a whole chunk may be read.
    u32 walks, loads, load_digits, column_digits, row_digits;
    u32 columns, rows, column_start, row_start;
    u32 across, across_magic, down;  // Lanes form `down` rows of `across` when they store.
    u32 tables, unused[3];           // Where the tables begin in local memory.
    Digit digit[DIGITS];             // Those of the loads, then of the columns, then of the rows.
    Walk walk[WALKS];
} Job;

INLINE void find_box(CONSTANT Job *job, i64 *src, i64 *dst) {
    u32 rest = GROUP;
    *src = job->src_start;
    *dst = job->dst_start;
    ROLLED for (u32 w = 0; w < job->walks; w++) {
        CONSTANT Walk *walk = &job->walk[w];
        u32 above = mul_hi(rest, walk->magic) >> walk->shift, index = rest - above * walk->count;
        *src += index * walk->src;
        *dst += index * walk->dst;
        if (index + 1 == walk->count) {
            *src -= walk->src_back;
            *dst -= walk->dst_back;
        }
        rest = above;
    }
}

// Remove the lowest digit of `rest`, and return it.
INLINE u32 take(u32 *rest, CONSTANT Digit *digit) {
    u32 above = mul_hi(*rest, digit->magic), index = *rest - above * digit->extent;
    *rest = above;
    return index;
}

INLINE i64 weigh(u32 index, CONSTANT Digit *digits, u32 count) {
    i64 sum = 0;
    ROLLED for (u32 d = 0; d < count; d++) sum += take(&index, digits + d) * digits[d].weight;
    return sum;
}

INLINE void move_direct(GLOBAL const u8 *src, GLOBAL u8 *dst, CONSTANT Job *job) {
    i64 src_box, dst_box;
    find_box(job, &src_box, &dst_box);
    ROLLED for (u32 first = LANE; first < job->loads; first += BATCH * LANES) {
        u32 rest[BATCH];
        i64 from[BATCH], to[BATCH];
        uint4 word[BATCH];
        UNROLLED for (int k = 0; k < BATCH; k++) {
            rest[k] = first + k * LANES;
            from[k] = src_box;
            to[k] = dst_box;
        }
        ROLLED for (u32 d = 0; d < job->load_digits; d++) {
            UNROLLED for (int k = 0; k < BATCH; k++) {
                u32 index = take(&rest[k], &job->digit[d]);
                from[k] += index * job->digit[d].weight;
                to[k] += index * job->digit[job->load_digits + d].weight;
            }
        }
        UNROLLED for (int k = 0; k < BATCH; k++) {
            if (first + k * LANES < job->loads) word[k] = *(GLOBAL const uint4 *)(src + from[k]);
        }
        UNROLLED for (int k = 0; k < BATCH; k++) {
            if (first + k * LANES < job->loads) *(GLOBAL uint4 *)(dst + to[k]) = word[k];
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
INLINE void load_rows(GLOBAL const u8 *src, i64 box, CONSTANT Job *job, LOCAL u8 *tile, const int unit) {
    ROLLED for (u32 first = LANE; first < job->loads; first += BATCH * LANES) {
        u32 rest[BATCH], whole = 0, partial = 0;
        i64 place[BATCH];
        int to[BATCH];
        uint4 chunk[BATCH];
        UNROLLED for (int k = 0; k < BATCH; k++) rest[k] = first + k * LANES, place[k] = 0;
        ROLLED for (u32 d = 0; d < job->load_digits; d++) {
            UNROLLED for (int k = 0; k < BATCH; k++) {
                place[k] += take(&rest[k], &job->digit[d]) * job->digit[d].weight;
            }
        }
        UNROLLED for (int k = 0; k < BATCH; k++) {
            i64 at = box + (place[k] >> 16);
            int past = (int)((size_t)src + at) & 15;
            at -= past;
            to[k] = (int)(place[k] & 0xFFFF) - past;
            if (first + k * LANES < job->loads) {
                if (at >= job->src_low && at <= job->src_high) {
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
            i64 both = weigh(index, job->digit, job->load_digits), at = box + (both >> 16);
            int past = (int)((size_t)src + at) & 15;
            ROLLED for (int b = -past; b < 16 - past; b++) {
                if (at + b >= job->src_low && at + b < job->src_high + 16) {
                    tile[(int)(both & 0xFFFF) + b] = src[at + b];
                }
            }
        }
    }
}

// The `width / unit` units of one store, from `row` plus each of `offsets`, packed from the low end.
INLINE uint4 gather(LOCAL const u8 *row, const u32 *offsets, const int unit, const int width) {
    u32 w[4] = {0, 0, 0, 0};
    UNROLLED for (int j = 0; j < 16; j++) {
        if (j >= width / unit) break;
        LOCAL const u8 *from = row + offsets[j];
        if (unit == 1) {
            w[j / 4] += (u32)*from << j % 4 * 8;
        } else if (unit == 2) {
            w[j / 2 % 4] += (u32)*(LOCAL const u16 *)from << j % 2 * 16;
        } else if (unit == 4) {
            w[j % 4] = *(LOCAL const u32 *)from;
        } else if (unit == 8) {
            uint2 pair = *(LOCAL const uint2 *)from;
            w[j % 2 * 2] = pair.x, w[j % 2 * 2 + 1] = pair.y;
        } else {
            uint4 all = *(LOCAL const uint4 *)from;
            w[0] = all.x, w[1] = all.y, w[2] = all.z, w[3] = all.w;
        }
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

INLINE void move_tile(GLOBAL const u8 *src, GLOBAL u8 *dst, CONSTANT Job *job, LOCAL uint4 *shared,
                      const int unit, const int width) {
    const u32 each = width / unit, stores = job->columns / each;
    i64 src_box, dst_box;
    find_box(job, &src_box, &dst_box);
    LOCAL u8 *tile = (LOCAL u8 *)shared + MARGIN + (unit < 4 ? (int)((size_t)src + src_box) & 3 : 0);
    load_rows(src, src_box, job, tile, unit);

    // The place of a unit is that of its column plus that of its row. Columns are listed by their
    // position within a store first, so that neighbouring lanes read neighbouring entries.
    LOCAL i64 *columns = (LOCAL i64 *)((LOCAL u8 *)shared + job->tables), *rows = columns + job->columns;
    CONSTANT Digit *digits = job->digit + job->load_digits;
    ROLLED for (u32 c = LANE; c < job->columns; c += LANES) {
        columns[c % each * stores + c / each] = job->column_start + weigh(c, digits, job->column_digits);
    }
    ROLLED for (u32 r = LANES - 1 - LANE; r < job->rows; r += LANES) {
        rows[r] = job->row_start + weigh(r, digits + job->column_digits, job->row_digits);
    }
    BARRIER();

    u32 top = job->across == 1 ? LANE : mul_hi(LANE, job->across_magic);
    if (top >= job->down) return;
    const int spread = width <= NARROW ? SPREAD : 1;  // Narrow stores share the look-up of their row.
    ROLLED for (u32 first = LANE - top * job->across; first < stores; first += spread * job->across) {
        u32 offsets[SPREAD][16];
        GLOBAL u8 *to[SPREAD];
        UNROLLED for (int k = 0; k < SPREAD; k++) {
            if (k >= spread) break;
            u32 c = min(first + k * job->across, stores - 1);
            to[k] = dst + dst_box + (columns[c] >> 16);
            UNROLLED for (int j = 0; j < 16; j++) {
                if (j < each) offsets[k][j] = (u32)columns[j * stores + c] & 0xFFFF;
            }
        }
        _Pragma("unroll 2") for (u32 r = top; r < job->rows; r += job->down) {
            i64 row = rows[r];
            uint4 values[SPREAD];
            UNROLLED for (int k = 0; k < SPREAD; k++) {
                if (k < spread) values[k] = gather(tile + ((u32)row & 0xFFFF), offsets[k], unit, width);
            }
            UNROLLED for (int k = 0; k < SPREAD; k++) {
                if (k < spread && first + k * job->across < stores) store(to[k] + (row >> 16), values[k], width);
            }
        }
    }
}

#define TILE(unit, width) ENTRY(tile_##unit##_##width, move_tile(src, dst, job, shared, unit, width))

ENTRY(direct, move_direct(src, dst, job))
TILE(1, 1) TILE(1, 2) TILE(1, 4) TILE(1, 8) TILE(1, 16)
TILE(2, 2) TILE(2, 4) TILE(2, 8) TILE(2, 16)
TILE(4, 4) TILE(4, 8) TILE(4, 16)
TILE(8, 8) TILE(8, 16)
TILE(16, 16)
