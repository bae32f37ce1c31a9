"""The words through which the routines of this folder meet."""

from itertools import accumulate

from armcl._images.formats import Matrix


def _after(start: int, *lengths: int) -> list[int]:
    """Where fields of so many words begin, and where the last one ends."""
    return list(accumulate(lengths, initial=start))


# A picture's record. Offsets into scratch count from the thread's own `work`.
TOP, LEFT, HEIGHT, WIDTH, FILL, SHIFTS, FILTER, READ, _AT = _after(0, *[1] * 8)
FIRST_ROW, ROWS, COLUMNS, _AT = _after(_AT, 1, 1, 1)  # What is read of the frame.
# Taps: the addresses of `first` and `weights`, how many weights a pixel has, and their point.
DOWN, ACROSS, _AT = _after(_AT, 4, 4)
RING, RING_PITCH, RING_ROWS, _AT = _after(_AT, 1, 1, 1)  # Rows that have been filtered across.
# Two routines or 0, and what they need.
DECODE, DECODED_PIXELS, SKIP, GRAY, GRAY_WEIGHTS, _AT = _after(_AT, *[1] * 5)
BUFFERS, BUFFER_PITCH, _AT = _after(
    _AT, 1, 1
)  # Four for each row that is read at once: three channels, and pixels.
MATRIX, LOW_BIT, SAMPLE, CHANNELS, CHANNEL = _after(_AT, len(Matrix._fields), 1, 1, 1)
# Each channel: its `pair` and `odd`; its shift of rows; then, of one row, its samples, whether they are
# gathered, their step, the bytes that hold them, and the bytes that vectors read.
PAIR, ODD, SHIFT, SAMPLES, GATHER, STEP, USED, TOUCHED, CHANNEL_WORDS = range(9)

# A thread's state: where each channel starts and its plane ends; the rows that were read; what the ring
# holds; whether permutes reach all taps.
STARTS, LIMITS, PIXELS, HELD, NEAR, WORK, STATE = _after(0, 3, 3, 4, 2, 1, 1)

SLACK = 256  # Vectors read and write at most this many bytes beyond a row, and beyond its taps.
