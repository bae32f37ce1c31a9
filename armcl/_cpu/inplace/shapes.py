"""Choose the tiles in which a dense array is permuted within its own memory.

Loops are over bytes, as `byte_loops` gives them. A tile takes a piece of each.
The constants are in bytes, from grids over `asv_benchmarks/inplace.py` on 2 Zen 4 cores (1 MB of L2 each).
"""

from math import gcd, prod

from armcl._cpu.machine import LINE
from armcl._plan.extents import ceil_div
from armcl._plan.plan import Loop

SRC, DST = 1, 2  # The sides, as fields of a `Loop`.

ORBIT_TILE, LARGEST_ORBIT_TILE = 1 << 18, 1 << 21  # What a tile aims at; what whole loops may force on it.
ORBIT_RUN = 128  # With shorter runs, one pass is slower than two through pages.
# Each tile takes a row of a table, and each shape of tile a plan. These keep both within the memory allowed.
LEAST_MEAN_TILE, MOST_RAGGED = 8192, 4
SWEPT_TILE = 3 << 17


def run_length(loops: list[Loop], pieces: list[int], side: int) -> int:
    """How many bytes of a tile lie together on one side."""
    run = 1
    for stride, piece in sorted(zip([loop[side] for loop in loops], pieces, strict=True)):
        if stride == run:
            run *= piece
    return run


def orbit_pieces(loops: list[Loop]) -> tuple[list[int], list[int]] | None:
    """Tiles that each land exactly on another, if there are any; and the loop whose place each loop takes.

    A loop can be cut if it takes the place of one of its own extent, and that one of another, until the
    ring closes. All loops of a ring are cut alike, and the rest stay whole.
    """
    places = {(loop.extent, loop.src): i for i, loop in enumerate(loops)}
    takes = [places.get((loop.extent, loop.dst), -1) for loop in loops]
    rings = [_ring(takes, i) for i in range(len(loops))]
    pieces = [1 if ring else loop.extent for loop, ring in zip(loops, rings, strict=True)]
    if prod(pieces) > LARGEST_ORBIT_TILE:
        return None
    for i in rising(loops, SRC):
        if rings[i] and pieces[i] == 1:
            run = run_length(loops, pieces, SRC)
            most = max(
                int((ORBIT_TILE / prod(pieces)) ** (1 / len(rings[i])) + 1e-6), ceil_div(ORBIT_RUN, run)
            )
            piece = _even_piece(loops[i].extent, most, run)
            for member in rings[i]:
                pieces[member] = piece
            if piece < loops[i].extent:
                break
    cuts = [(loop.extent, piece) for loop, piece in zip(loops, pieces, strict=True)]
    mean = prod(extent / ceil_div(extent, piece) for extent, piece in cuts)
    ragged = sum(extent % piece > 0 for extent, piece in cuts)
    if prod(pieces) > LARGEST_ORBIT_TILE or mean < LEAST_MEAN_TILE or ragged > MOST_RAGGED:
        return None
    return pieces, [place if rings[i] else i for i, place in enumerate(takes)]


def _ring(takes: list[int], start: int) -> list[int]:
    ring = [start]
    while (following := takes[ring[-1]]) != start:
        if following < 0:
            return []
        ring.append(following)
    return ring


def swept_pieces(loops: list[Loop]) -> list[int]:
    """A tile whose runs are about as long on one side as on the other, and as long as its size allows."""
    orders = [rising(loops, side) for side in (SRC, DST)]

    def tile(target: int) -> list[int]:
        pieces = [1] * len(loops)
        for order in orders:
            run = 1
            for i in order:
                pieces[i] = max(pieces[i], _even_piece(loops[i].extent, max(1, target // run), run))
                if pieces[i] < loops[i].extent:
                    break
                run *= pieces[i]
        return pieces

    low, high = 1, SWEPT_TILE + 1
    while high - low > 1 + low // 16:
        middle = round((low * high) ** 0.5 + 0.25)
        low, high = (middle, high) if prod(tile(middle)) <= SWEPT_TILE else (low, middle)
    return tile(low)


def seams(loops: list[Loop], loop: Loop) -> int:
    """How many unbroken stretches, on both sides together, end where `loop` is cut in two."""
    nbytes = prod(extent for extent, _, _ in loops)
    return nbytes // (loop.extent * loop.src) + nbytes // (loop.extent * loop.dst)


def rising(loops: list[Loop], side: int) -> list[int]:
    return sorted(range(len(loops)), key=lambda i: (loops[i][side], i))


def _even_piece(extent: int, most: int, run: int) -> int:
    """Up to `most` steps of `run` bytes: whole lines if that is cheap, and no sliver at the end."""
    step = LINE // gcd(LINE, run)
    step = step if 2 * step <= most < extent else 1
    count = ceil_div(extent, most // step * step)
    return ceil_div(extent, count * step) * step
