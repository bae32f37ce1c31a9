// Joins and pads of any layout, in aligned *words* of 1 to 16 bytes.
//
// A team of lanes covers `step` indices of the walk's axis, a word each, and steps along that axis through its piece.

INLINE uint4 load_word(GLOBAL const u8 *at, const int size) {
    uint4 word;
    if (size == 16) return *(GLOBAL const uint4 *)at;
    const u64 bits = load_aligned(at, size);
    word.x = (u32)bits, word.y = (u32)(bits >> 32), word.z = word.w = 0;
    return word;
}

INLINE void store_word(GLOBAL u8 *at, uint4 word, const int size) {
    if (size == 16) *(GLOBAL uint4 *)at = word;
    else store_aligned(at, (u64)word.y << 32 | word.x, size);
}

#define BATCH (size > 4 ? WIDE_BATCH : NARROW_BATCH)
#define EACH_STEP UNROLLED for (int k = 0; k < BATCH; k++)

// Move a word of a line at each of its next `steps`. The loads of a batch come first, to be on their way together.
INLINE void follow_line(Line line, offset steps, const int size, ARGUMENTS) {
    const PartAxis axis = AXES[(int)WALK.axis];
    const offset step = (offset)WALK.step.value;
    const uint4 line_fill = load_fill(max(line.fill, 0), line.within_element, PASSED);
    offset in_input = line.index - line.first;
    line.from += line.within_element;
    if ((int)WALK.is_periodic) {  // Every step comes back to the same element.
        line.from += repeated(in_input, line.extent, axis, PASSED) * line.stride;
        in_input = line.stride = line.is_skipped = 0, line.extent = line.stop;
    }
    const i64 from_step = (i64)step * line.stride, to_step = step * axis.stride;
    ROLLED for (; steps > 0; steps -= BATCH, in_input += BATCH * step) {
        uint4 words[NARROW_BATCH];
        GLOBAL const u8 *from = line.from + (i64)in_input * line.stride;
        const int taken = (int)min(steps, (offset)BATCH);
        if (in_input >= 0 && in_input + (taken - 1) * step < line.extent) {
            if (line.is_skipped) {
                line.to += taken * to_step;
                continue;
            }
            EACH_STEP words[k] = k < taken && line.fill < 0 ? load_word(from, size) : line_fill, from += from_step;
        } else if ((int)PART.mode == MODE_CONSTANT) {
            const uint4 before = load_fill(fill_of(&line, -1, PASSED), line.within_element, PASSED);
            const uint4 after = load_fill(fill_of(&line, line.extent, PASSED), line.within_element, PASSED);
            EACH_STEP {
                const offset own = in_input + k * step;
                words[k] = own < 0 ? before : own < line.extent ? line_fill : after;
                if (k < taken && line.fill < 0 && (count)own < (count)line.extent) words[k] = load_word(from, size);
                from += from_step;
            }
        } else {
            EACH_STEP {
                const offset own = repeated(in_input + min(k, taken - 1) * step, line.extent, axis, PASSED);
                words[k] = load_word(line.from + own * line.stride, size);
            }
        }
        EACH_STEP {
            if (k < taken) store_word(line.to, words[k], size);
            line.to += to_step;
        }
    }
}

INLINE void move_words(const int size, ARGUMENTS) {
    count team = (count)GROUP * LANES + LANE;
    const offset lane = take_digit(&team, WALK.team), step = (offset)WALK.step.value;
    const Piece piece = piece_numbered(team, PASSED);
    const offset stop = (piece.number + 1) * (offset)WALK.piece_length;
    ROLLED for (count byte = piece.start + lane * size; byte < piece.stop;) {  // Once for each room.
        const Line line = line_through(byte, PASSED);
        const offset steps = divided(min(line.stop, stop) - line.index + step - 1, WALK.step);
        follow_line(line, steps, size, PASSED);
        byte += steps * (offset)WALK.team.value * size;
    }
}

CALL(words_1) { move_words(1, PASSED); }
CALL(words_2) { move_words(2, PASSED); }
CALL(words_4) { move_words(4, PASSED); }
CALL(words_8) { move_words(8, PASSED); }
CALL(words_16) { move_words(16, PASSED); }
