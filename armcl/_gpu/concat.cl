// Concatenations and pads: each lane finds where a few words of the result come from.
//
// Array 0 is the result, and array 1 a table of its axes, then of the inputs, then of the fills. The inputs of
// this launch follow.

// Remove the lowest digit of `rest`, and return it. Dividing in 32 bits is several times as fast.
INLINE u64 take_digit(u64 *rest, u64 base) {
    u64 above = (*rest | base) >> 32 ? *rest / base : (u32)*rest / (u32)base, digit = *rest - above * base;
    *rest = above;
    return digit;
}

// The element of an input that an index beyond it repeats.
INLINE i64 repeated(i64 index, i64 extent, int mode) {
    if (mode == MODE_EDGE || extent == 1) return index < 0 ? 0 : extent - 1;
    const i64 period = mode == MODE_WRAP ? extent : mode == MODE_REFLECT ? 2 * extent - 2 : 2 * extent;
    index %= period;
    if (index < 0) index += period;
    if (index < extent) return index;
    return mode == MODE_REFLECT ? period - index : period - index - 1;
}

INLINE GLOBAL const InputEntry *input_at(int number, ARGUMENTS) {
    return (GLOBAL const InputEntry *)(ARRAY(1) + GIVEN.inputs + number * GIVEN.input_bytes);
}

// The number of the input whose room holds an element of this launch.
INLINE int input_holding(u64 element, ARGUMENTS) {
    GLOBAL const ResultAxis *axes = (GLOBAL const ResultAxis *)ARRAY(1);
    ROLLED for (int i = (int)GIVEN.rank - 1; i > (int)GIVEN.joined; i--) take_digit(&element, axes[i].extent);
    const i64 index = GIVEN.start + take_digit(&element, GIVEN.length);
    int low = 0, high = (int)GIVEN.input_count - 1;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (input_at(middle, PASSED)->stop <= index) low = middle + 1; else high = middle;
    }
    return low;
}

CALL(concat) {
    const int rank = (int)GIVEN.rank, joined = (int)GIVEN.joined, word_bytes = (int)GIVEN.word_bytes;
    GLOBAL const ResultAxis *axes = (GLOBAL const ResultAxis *)ARRAY(1);
    ROLLED for (int turn = 0; turn < WORDS_PER_LANE; turn++) {
        u64 rest = ((u64)GROUP * WORDS_PER_LANE + turn) * LANES + LANE;
        if (rest >= GIVEN.word_count) return;
        rest *= word_bytes;
        const i64 within_element = take_digit(&rest, GIVEN.itemsize);
        const int number = GIVEN.input_count > 1 ? input_holding(rest, PASSED) : 0;
        GLOBAL const InputEntry *input = input_at(number, PASSED);
        GLOBAL const InputAxis *input_axes = (GLOBAL const InputAxis *)(input + 1);
        GLOBAL const u8 *from = ARRAY(2 + number) + within_element;
        GLOBAL u8 *to = ARRAY(0) + within_element;
        i64 fill = -1;
        int is_skipped = (int)input->skipped;
        ROLLED for (int i = rank - 1; i >= 0; i--) {
            const ResultAxis axis = axes[i];
            const i64 index = i == joined ? GIVEN.start + take_digit(&rest, GIVEN.length) : take_digit(&rest, axis.extent);
            i64 in_input = index - axis.before - (i == joined ? input->start : 0);
            to += index * axis.stride;
            if (in_input < 0 || in_input >= input_axes[i].extent) {
                is_skipped = 0;
                if (GIVEN.mode == MODE_CONSTANT) fill = max(fill, in_input < 0 ? axis.fill : axis.fill + 1);
                else in_input = repeated(in_input, input_axes[i].extent, (int)GIVEN.mode);
            }
            from += in_input * input_axes[i].stride;
        }
        if (fill >= 0) {
            from = ARRAY(1) + GIVEN.fills + fill * GIVEN.fill_bytes + within_element;
            if (word_bytes == 16) store_bytes(to + 8, load_bytes(from + 8, 8), 8);
        } else if (is_skipped) {
            continue;
        } else if (word_bytes == 16) {
            *(GLOBAL uint4 *)to = *(GLOBAL const uint4 *)from;
            continue;
        }
        store_bytes(to, load_bytes(from, min(word_bytes, 8)), min(word_bytes, 8));
    }
}
