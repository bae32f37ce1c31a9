"""Say where each page of the result lies before it is brought home, and prove that those places exist."""

from itertools import count
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from armcl._cpu.inplace import kernels
from armcl._cpu.inplace.tiles import Tiles
from armcl._cpu.runtime.jit import entry
from armcl._plan.extents import ceil_div
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Span
from armcl._plan.plan import Loop

Places = np.ndarray[Any, np.dtype[np.int32]]

MOST_PAGES = (1 << 31) - 1
CUT, CHAINS = 256, 2048  # Pages from one cut to the next, unless that makes more chains than this.


class PageMap(NamedTuple):
    """Pages of `size` bytes, of which the first begins `head` bytes before the array."""

    size: int
    head: int
    where: Places  # The place of each: a page of the array, or the complement of a spare page's number.
    holes: Places  # The pages of the array that are no page's place.
    spares: int

    def nbytes(self) -> int:
        return self.where.nbytes + self.holes.nbytes + self.spares * self.size

    def check(self, nbytes: int) -> None:
        """Every place is a whole page of the array or of the spares, and every hole is a page."""
        size, head, where, holes, spares = self
        lowest, highest = int(where.min()), int(where.max())
        first = int(np.count_nonzero(where) == len(where))
        check_bounds("a page", Span(first * size, (highest + 1) * size), Span(head or size, head + nbytes))
        check_bounds("a spare page", Span(0, -lowest * size), Span(0, spares * size))
        check_bounds("a hole", Span(int(holes.min()), int(holes.max()) + 1), Span(0, len(where)))
        check_bounds("the last page", Span(0, (len(where) - 1) * size + 1), Span(0, head + nbytes))


def cut_of(pages: int) -> int:
    """How many pages lie from one cut to the next. A transposition's cycles keep to multiples of the factors
    of `pages - 1`, so a step that shared one would miss most of them."""
    return next(cut for cut in count(max(CUT, pages // CHAINS) | 1, 2) if gcd(cut, pages * (pages - 1)) == 1)


def of_runs(loops: list[Loop], size: int, nbytes: int) -> PageMap:
    """The map of a source whose shared runs are whole pages. Spare page `i` must be given cut `i`."""
    pages, filled = nbytes // size, 1
    where, holes = np.zeros(pages, np.int32), np.arange(0, pages, cut_of(pages))
    cuts_homes = np.zeros_like(holes)
    for extent, src, dst in [Loop(loops[0].extent // size, size, size), *loops[1:]]:
        steps = np.arange(1, extent, dtype=np.int32)[:, None]
        steps *= src // size
        np.add(steps, where[:filled], out=where[filled : filled * extent].reshape(-1, filled))
        filled *= extent
        cuts_homes += holes // (src // size) % extent * (dst // size)
    where[cuts_homes] = ~np.arange(len(holes))
    return PageMap(size, 0, where, holes.astype(np.int32), len(holes))


def of_sweep(tiles: Tiles, size: int, head: int, nbytes: int, room: int) -> PageMap | None:
    """The map that a sweep through `tiles` leaves, unless that would take more than `room` bytes."""
    pages = ceil_div(head + nbytes, size)
    # A stack never holds more than the spares and what one tile frees.
    limit = min((room - 4 * pages) // (size + 4), pages)
    capacity = limit + tiles.buffer // size + 2
    if limit < 0 or pages > MOST_PAGES or 6 * pages + 8 * capacity > room + tiles.buffer:
        return None
    where, consumed = np.zeros(pages, np.int32), np.zeros(pages, np.uint16)
    kept = np.append(np.arange(0, pages - 1, cut_of(pages)), pages - 1)
    consumed[kept] = size + 1  # So the cuts, and the two pages that overhang the array, never come free.
    free = np.empty(capacity, np.int32)
    job = kernels.InPlaceTable.zeros(1)
    job["tiles"], job["tile_count"] = tiles.rows.ctypes.data, len(tiles.rows)
    describe(job, PageMap(size, head, where, free, 0), nbytes)
    entry(kernels.assign_pages)(job.ctypes.data, consumed.ctypes.data, capacity, limit)
    spares, hole_count = job["spares"].item(), job["hole_count"].item()
    if spares > limit:
        return None
    holes = np.concatenate([kept, free[:hole_count]], dtype=np.int32)
    return PageMap(size, head, where, holes, spares)


def describe(job: np.ndarray[tuple[int], np.dtype[np.void]], pages: PageMap, nbytes: int) -> None:
    """Write a map into a `kernels.InPlaceTable`."""
    job["nbytes_in_all"], job["head"] = nbytes, pages.head
    job["page"], job["shift"] = pages.size, pages.size.bit_length() - 1
    job["where"], job["pages"] = pages.where.ctypes.data, len(pages.where)
    job["holes"], job["hole_count"] = pages.holes.ctypes.data, len(pages.holes)
