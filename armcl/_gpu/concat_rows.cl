// Joins and pads whose rows are long and dense, but whose words would be narrow.
//
// A team of lanes takes a piece of a row. That has up to three *runs* in each room: padding, the input's own bytes,
// and padding again. The team stores a run as aligned 16-byte *chunks*, however its source is aligned, and stores
// the rest byte by byte. Bytes along a row are counted from the first of the input.

// The element that a byte lies in, by its index in the input. `within_element` is set too.
INLINE offset element_at(const Line *line, offset at, offset *within_element, ARGUMENTS) {
    count index = at + line->first * (offset)PART.itemsize.value;
    *within_element = take_digit(&index, PART.itemsize);
    return (offset)index - line->first;
}

INLINE u8 byte_at(const Line *line, offset at, ARGUMENTS) {
    offset within_element, in_input = element_at(line, at, &within_element, PASSED);
    const int fill = fill_of(line, in_input, PASSED);
    if (fill >= 0) return (u8)load_fill(fill, within_element, PASSED).x;
    if ((count)in_input >= (count)line->extent) in_input = repeated(in_input, line->extent, AXES[(int)WALK.axis], PASSED);
    return line->from[in_input * line->stride + within_element];
}

// This lane's chunks from `start` to `stop`, which are `step` apart.
INLINE void copy_chunks(GLOBAL u8 *to, GLOBAL const u8 *from, offset start, offset stop, offset step) {
    const u32 past = (u32)(size_t)(from + start) & 3;
    ROLLED for (offset at = start; at < stop; at += WIDE_BATCH * step) {
        uint4 chunks[WIDE_BATCH];
#define EACH_CHUNK UNROLLED for (int k = 0; k < WIDE_BATCH; k++)
        // A load beyond the last chunk repeats the first, so that no branch keeps the loads apart.
        EACH_CHUNK chunks[k] = load_shifted(from - past + (at + k * step < stop ? at + k * step : at), past);
        EACH_CHUNK if (at + k * step < stop) *(GLOBAL uint4 *)(to + at + k * step) = chunks[k];
    }
}

// `to` is where the input's first byte goes.
INLINE void move_run(const Line *line, GLOBAL u8 *to, offset start, offset stop, int is_own, offset lane, ARGUMENTS) {
    const offset team = (offset)WALK.team.value;
    const int fill = fill_of(line, is_own ? 0 : start < 0 ? -1 : line->extent, PASSED);
    // Unaligned loads reach up to 3 bytes beyond a chunk, and must stay within the run.
    const offset margin = fill < 0 && ((size_t)to - (size_t)line->from) % 4 ? 3 : 0;
    offset first_chunk = start + margin + (offset)(-(size_t)(to + start + margin) % 16);
    offset chunks_stop = stop - margin - (offset)((size_t)(to + stop - margin) % 16);
    if (chunks_stop <= first_chunk || (fill < 0 && !is_own)) first_chunk = chunks_stop = stop;

    if (fill < 0) {
        copy_chunks(to, line->from, first_chunk + 16 * lane, chunks_stop, 16 * team);
    } else {
        ROLLED for (offset at = first_chunk + 16 * lane; at < chunks_stop; at += 16 * team) {
            offset within_element;
            element_at(line, at, &within_element, PASSED);
            *(GLOBAL uint4 *)(to + at) = load_fill(fill, within_element, PASSED);
        }
    }
    const offset chunk_bytes = chunks_stop - first_chunk;
    ROLLED for (offset i = start + lane; i < stop - chunk_bytes; i += team) {
        const offset at = i < first_chunk ? i : i + chunk_bytes;
        to[at] = is_own && fill < 0 ? line->from[at] : byte_at(line, at, PASSED);
    }
}

CALL(rows) {
    count team = (count)GROUP * LANES + LANE;
    const offset lane = take_digit(&team, WALK.team), size = (offset)PART.itemsize.value;
    const Piece piece = piece_numbered(team, PASSED);
    ROLLED for (count byte = piece.start; byte < piece.stop;) {  // Once for each room.
        const Line line = line_through(byte, PASSED);
        const offset start = (line.index - line.first) * size + line.within_element, length = line.extent * size;
        const offset stop = min(start + (offset)(piece.stop - byte), (line.stop - line.first) * size);
        ROLLED for (offset at = start, run_stop; at < stop; at = run_stop) {
            const int is_own = at >= 0 && at < length;
            run_stop = min(stop, at < 0 ? 0 : is_own ? length : stop);
            if (!(is_own && line.is_skipped)) move_run(&line, line.to - start, at, run_stop, is_own, lane, PASSED);
        }
        byte += stop - start;
    }
}
