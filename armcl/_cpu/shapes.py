"""The register shapes that kernels offer, and the codes by which a schedule asks for them."""

from bisect import bisect_left

from armcl._cpu.machine import LANE, LINE
from armcl._plan.conversion import SIZES, Rule, Scalar, Step

TILE_SIZES = range(1, 9)  # Element sizes that are transposed in registers.
WEAVE_SIZES = (1, 2, 4, 8)  # Element sizes that are interleaved and de-interleaved...
CHANNELS = (2, 3, 4)  # ...over this many planes.
PICKS = (-1, 0, *CHANNELS)  # They are also picked from a row that has this many elements in a step.
ALPHA = 5  # Stands for 3 channels in pixels of 4, which are de-interleaved as well.
BAND = 64  # Rows that tiles go down before the next columns. On Zen 3, 16 and 256 were 1% slower.

# (largest element, bytes in a move, moves): an element between two powers of two takes two moves that
# overlap, a longer one a loop of lines, and the longest the C library's memcpy.
MOVES = (
    (1, 1, 1),
    *[move for w in (2, 4, 8, 16, 32, 64) for move in ((w, w, 1), (2 * w - 1, w, 2))],
    (2048, LINE, 3),
    (1 << 63, 0, 0),
)


def lane_elements(size: int) -> int:
    """How many elements of `size` bytes a lane holds, once each is widened to a power of two."""
    return LANE >> (size - 1).bit_length()


def line_sizes(width: int) -> tuple[int, ...]:
    """Element sizes that are transposed into whole lines: those whose tile of lines fits in registers."""
    return (1, 2, 4, 8, LANE) if width == LINE else (4, 8, LANE)


def tile_code(across: int, down: int) -> int:
    return 2 * (across > 1) + (down > 1)


def weave_code(channels: int, lanes: int) -> int:
    return 2 * channels + (lanes > 1)


def move_code(size: int) -> int:
    return bisect_left(MOVES, (size,))


def convert_elements(rule: Rule) -> int:
    """How many elements are converted at a time: a line of the widest type that they pass through."""
    whole = not rule.pair_size and not (rule.src.floating or rule.dst.floating)
    return LINE // max(rule.src.size, rule.dst.size, 1 if whole else rule.work.size)


_SCALARS = [Scalar(name, swapped) for name in SIZES for swapped in (False, True)]


def rule_code(rule: Rule) -> int:
    return int.from_bytes([_SCALARS.index(rule.src), _SCALARS.index(rule.dst), rule.step], "big")


def rule_of(code: int) -> Rule:
    src, dst, step = code.to_bytes(3, "big")
    return Rule(_SCALARS[src], _SCALARS[dst], Step(step))
