// Concatenations and pads. Finding where a byte of the result comes from takes a division for each axis. So a lane
// does that once, for a *line*: the elements along one axis, within one input's room. Then it follows the line.
//
// Array 0 is the result, and the inputs follow array 1. That is the table, unless the arguments carry it.
// concat.py, concat_parts.py and concat_walks.py declare the records.

#define PART (GIVEN.part)
#define WALK (GIVEN.walk)
#if CARRIED_TABLE
#define TABLE ((const u8 *)GIVEN.table)
#else
#define TABLE ((GLOBAL const u8 *)ARRAY(1) + PART.table)
#endif
#define AXES ((GLOBAL const PartAxis *)TABLE)

#if IS_LARGE
typedef i64 offset;
typedef u64 count;
#else
typedef int offset;
typedef u32 count;
#endif

#ifdef __OPENCL_VERSION__
#define high_product mul_hi
#define joined_words(low, high, bits) (u32)(upsample(high, low) >> (bits))
#else
#define high_product(a, b) (IS_LARGE ? (count)__umul64hi(a, b) : (count)__umulhi(a, b))
#define joined_words __funnelshift_r
#endif

INLINE count divided(count n, Divisor by) { return high_product(2 * n, (count)by.factor) >> (u32)by.shift; }

// Remove the lowest digit of `rest`, and return it.
INLINE offset take_digit(count *rest, Divisor base) {
    const count n = *rest;
    *rest = divided(n, base);
    return n - *rest * (count)base.value;
}

// The element of an input that an index repeats, in any mode but the constant one.
INLINE offset repeated(offset index, offset extent, PartAxis axis, ARGUMENTS) {
    count rest = index + (offset)axis.lead;
    const offset phase = take_digit(&rest, axis.period);
    const offset mirrored = (offset)axis.period.value - ((int)PART.mode == MODE_SYMMETRIC) - phase;
    return (int)PART.mode == MODE_EDGE ? max((offset)0, min(index, extent - 1)) : phase < extent ? phase : mirrored;
}

// An input, and its room along the joined axis.
typedef struct {
    int number;
    offset start, stop;
} Room;

INLINE GLOBAL const InputEntry *entry_of(int input, ARGUMENTS) {
    return (GLOBAL const InputEntry *)(TABLE + (u32)PART.inputs + input * (u32)PART.input_bytes);
}

INLINE Room room_holding(count element, ARGUMENTS) {
    Room room = {0, 0, 0};
    if ((int)PART.joined < 0) return room;
    element = divided(element, PART.within_joined);
    const offset index = take_digit(&element, PART.length);
    if ((int)PART.are_even) {
        room.number = (int)divided(index, PART.room);
        room.start = room.number * (offset)PART.room.value, room.stop = room.start + (offset)PART.room.value;
        return room;
    }
    ROLLED for (u32 left = (u32)PART.input_count; left > 1; left -= left / 2) {
        if ((offset)entry_of(room.number + left / 2, PASSED)->start <= index) room.number += left / 2;
    }
    room.start = (offset)entry_of(room.number, PASSED)->start, room.stop = (offset)entry_of(room.number, PASSED)->stop;
    return room;
}

// The line through a byte of the result. Indices along it are the result's.
typedef struct {
    GLOBAL u8 *to;          // That byte.
    GLOBAL const u8 *from;  // The input's first element along the line.
    offset index, within_element;  // Where the byte lies.
    offset first, extent, stride;  // Those of the input.
    offset stop;                   // Where its room ends.
    int fill;                      // -1, unless another axis makes the whole line constant padding.
    int is_skipped;                // Whether the input's own elements are left alone.
} Line;

INLINE Line line_through(count byte, ARGUMENTS) {
    Line line = {0, 0, 0, 0, 0, 0, 0, 0, -1, 0};
    line.within_element = take_digit(&byte, PART.itemsize);
    const Room room = room_holding(byte, PASSED);
    GLOBAL const InputEntry *entry = entry_of(room.number, PASSED);
    offset to = line.within_element, from = 0;
    line.is_skipped = (int)entry->skipped;
    ROLLED for (int i = (int)PART.rank - 1; i >= 0; i--) {
        const PartAxis axis = AXES[i];
        const InputAxis own = ((GLOBAL const InputAxis *)(entry + 1))[i];
        const int is_joined = i == (int)PART.joined;
        const offset index = take_digit(&byte, axis.extent), first = (offset)axis.before + (is_joined ? room.start : 0);
        offset in_input = index - first;
        if (i == (int)WALK.axis) {
            line.index = index, line.first = first, line.extent = (offset)own.extent, line.stride = (offset)own.stride;
            line.stop = is_joined ? room.stop : (offset)axis.extent.value;
            in_input = 0;
        } else if ((count)in_input >= (count)own.extent) {
            const int is_constant = (int)PART.mode == MODE_CONSTANT;
            if (is_constant) line.fill = max(line.fill, (int)axis.fill + (in_input >= 0));
            in_input = is_constant ? 0 : repeated(in_input, (offset)own.extent, axis, PASSED);
            line.is_skipped = 0;
        }
        to += index * (offset)axis.stride, from += in_input * (offset)own.stride;
    }
    line.to = ARRAY(0) + PART.start + to, line.from = ARRAY(2 + room.number) + from;
    return line;
}

// The fill of an element of a line, by its index in the input; or -1. In a corner the later axis wins.
INLINE int fill_of(const Line *line, offset in_input, ARGUMENTS) {
    if ((count)in_input < (count)line->extent || (int)PART.mode != MODE_CONSTANT) return line->fill;
    return max(line->fill, (int)AXES[(int)WALK.axis].fill + (in_input >= 0));
}

// Sixteen bytes that begin `past` bytes into five aligned words. The fifth is read only if it is needed.
INLINE uint4 load_shifted(GLOBAL const u8 *aligned, u32 past) {
    GLOBAL const u32 *words = (GLOBAL const u32 *)aligned;
    const u32 a = words[0], b = words[1], c = words[2], d = words[3], e = past ? words[4] : 0;
    uint4 four;
    four.x = joined_words(a, b, 8 * past), four.y = joined_words(b, c, 8 * past);
    four.z = joined_words(c, d, 8 * past), four.w = joined_words(d, e, 8 * past);
    return four;
}

// Sixteen bytes of a fill, repeated, from a byte of its element on.
INLINE uint4 load_fill(int fill, offset within_element, ARGUMENTS) {
    const u32 at = (u32)PART.fills + fill * (u32)PART.fill_bytes + (u32)within_element;
    return load_shifted(TABLE + (at & ~3u), at & 3);
}

// The bytes from `start` to `stop`, counted through the part in order.
typedef struct {
    count start, stop;
    offset number;  // Within its span.
} Piece;

// That of a number beyond the last is empty.
INLINE Piece piece_numbered(count number, ARGUMENTS) {
    Piece piece;
    piece.number = take_digit(&number, WALK.pieces);
    const count span_start = number * (count)WALK.span_bytes;
    piece.start = span_start + piece.number * (count)WALK.piece_bytes;
    piece.stop = min(piece.start + (count)WALK.piece_bytes, span_start + (count)WALK.span_bytes);
    if (number >= (count)WALK.spans) piece.start = piece.stop = 0;
    return piece;
}
