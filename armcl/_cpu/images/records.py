"""The words through which the routines of this folder meet."""

# A picture's record. Offsets into scratch count from the thread's own `work`.
TOP, LEFT, HEIGHT, WIDTH, FILL, SHIFTS, FILTER, READ = range(8)
FIRST_ROW, ROWS, COLUMNS = range(8, 11)  # What is read of the frame.
# Taps: the addresses of `first` and `weights`, how many weights a pixel has, and their point.
DOWN, ACROSS = 11, 15
RING, RING_PITCH, RING_ROWS = range(19, 22)  # Rows that have been filtered across.
DECODE, DECODED_PIXELS, SKIP, GRAY, GRAY_WEIGHTS = range(22, 27)  # Two routines or 0, and what they need.
BUFFERS, BUFFER_PITCH = 27, 28  # Four buffers for each row that is read at once: three channels, and pixels.
MATRIX, LOW_BIT, SAMPLE, CHANNELS, CHANNEL = 29, 37, 38, 39, 40
# Each channel: its `pair` and `odd`; its shift of rows; then, of one row, its samples, their step if they
# are gathered, the bytes that hold them, and the bytes that vectors read if they are not.
PAIR, ODD, SHIFT, SAMPLES, GATHER, STEP, USED, TOUCHED, CHANNEL_WORDS = range(9)

# A thread's state: where each channel starts and its plane ends; the rows that were read; what the ring
# holds.
STARTS, LIMITS, PIXELS, HELD, WORK, STATE = 0, 3, 6, 10, 12, 13

SLACK = 256  # Vectors read and write at most this many bytes beyond a row, and beyond its taps.
