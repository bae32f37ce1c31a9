"""The compiled half of permuting in place. `inplace` describes the method, and writes the tables.

Each routine does a whole permutation in one call, so Python can raise nothing until it is complete. Threads
draw numbered tasks from one counter. A task waits only for tasks with lower numbers, which some thread has
already begun, so any number of threads will finish.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, fence, prefetch, words
from armcl._cpu.codegen.system import take
from armcl._cpu.emit import WORD, Table, inlined
from armcl._cpu.machine import LINE

# A tile: its kind, its offsets in the source and the result, and in an orbit the tile that it lands on.
KIND, SRC, DST, NEXT, TILE_WORDS = range(5)
# A kind of tile: the walker's table that permutes it into a buffer, and its blocks; how far apart runs lie
# in that buffer; then for each side the length of a run, their number, and the address of their offsets.
TABLE, BLOCKS, PITCH, DST_RUN, DST_RUNS, DST_OFFSETS, SRC_RUN, SRC_RUNS, SRC_OFFSETS = range(9)

# A job. A thread's work begins with its buffers; the walker's own is at `WALKER_WORK`.
WALKER, WALKER_WORK, TILES, TILE_COUNT, BUFFER = range(5)
BATCH, BATCHES, LEAP = range(5, 8)  # Of orbits: tiles in a task, tasks, and batches from one to the next.
NBYTES, HEAD, PAGE, SHIFT, PAGES = range(8, 13)  # Page 0 begins `HEAD` bytes before the array.
WHERE, HOLES, HOLE_COUNT, SPARES = range(13, 17)
MARKS, WORK, EACH, PARTS = range(17, 21)  # At `MARKS` in its work, a thread has a bit for each page.
YIELD = 21  # The system's call that lets another thread run.
DRAWN, LOADED, STORED, JOB_WORDS = range(32, 96, 16)  # The counters, which share no cache line.

SCAN = 256  # Pages that one task searches for cycles: a multiple of 64.
AHEAD = 2  # Runs between a prefetch and its store. On 2 Zen 4 cores.


def _pointer_to(kind: Any) -> Any:
    def define(typing_context: Any, address: Any) -> Any:
        target = ir.IntType(kind.bitwidth).as_pointer()
        return types.CPointer(kind)(WORD), lambda _, builder, __, values: builder.inttoptr(values[0], target)

    return intrinsic(define)


int32s, uint16s = _pointer_to(types.int32), _pointer_to(types.uint16)


def copy_back(job: Table, scratch: int, array: int, constants: int, work: int, first: int, stop: int) -> None:
    """The second half of a permutation that fits in scratch."""
    job[DRAWN] = 1
    copy_bytes(array + first, scratch + first, stop - first)


def turn_orbits(
    job: Table, array: int, unused: int, constants: int, work: int, first: int, stop: int
) -> None:
    """Turn each orbit from its lowest tile. Neighbouring tiles share lines, so threads work far apart."""
    while True:
        task = _draw(job)
        if task >= job[BATCHES]:
            return
        start = task * job[LEAP] % job[BATCHES] * job[BATCH]
        for leader in range(start, min(start + job[BATCH], job[TILE_COUNT])):
            at = _tile(job, leader)[NEXT]
            while at > leader:
                at = _tile(job, at)[NEXT]
            if at == leader:
                _turn(job, leader, array, work)


def assign_pages(table: int, consumed: int, capacity: int, limit: int) -> None:
    """Rehearse the sweep, and give each page of the result a place that is free by the time it is written.

    A place is a page of the array, or the complement of a spare page's number; 0 means none yet. `HOLES` is
    a stack with room for `capacity` free places, so the next to be written is the one most recently read.
    `SPARES` ends above `limit` on failure.
    """
    job = words(table)
    where, free, used = int32s(job[WHERE]), int32s(job[HOLES]), uint16s(consumed)
    shift, size, spares, top = job[SHIFT], job[PAGE], 0, 0
    for t in range(job[TILE_COUNT]):
        tile = _tile(job, t)
        kind = words(tile[KIND])
        for r in range(kind[SRC_RUNS]):
            at = job[HEAD] + tile[SRC] + words(kind[SRC_OFFSETS])[r]
            end = at + kind[SRC_RUN]
            while at < end:
                page = at >> shift
                count = min(end, (page + 1) << shift) - at
                at += count
                count += used[page]
                used[page] = count
                if count == size:
                    if top == capacity:
                        job[SPARES] = limit + 1
                        return
                    free[top] = page
                    top += 1
        for r in range(kind[DST_RUNS]):
            at = job[HEAD] + tile[DST] + words(kind[DST_OFFSETS])[r]
            for page in range(at >> shift, ((at + kind[DST_RUN] - 1) >> shift) + 1):
                if where[page]:
                    continue
                if top:
                    top -= 1
                    where[page] = free[top]
                else:
                    where[page] = ~spares
                    spares += 1
        if spares > limit:
            break
    job[SPARES], job[HOLE_COUNT] = spares, top


def move_pages(job: Table, array: int, spare: int, constants: int, work: int, first: int, stop: int) -> None:
    """Sweep the tiles into their pages' places; then bring every page home, by chains and then by cycles."""
    tiles, holes, base = job[TILE_COUNT], job[HOLE_COUNT], array - job[HEAD]
    while True:
        task = _draw(job)
        if task < tiles:
            _load(job, _tile(job, task), array, work, work)
            _wait(job, LOADED, task)  # Its places may be pages of any tile up to itself.
            _signal(job, LOADED)
            _scatter(job, _tile(job, task), work, base, spare)
            _signal(job, STORED)
            continue
        _wait(job, STORED, tiles)
        start = (task - tiles - holes) * SCAN
        if start >= job[PAGES]:
            return
        if start < 0:
            _pull(job, int32s(job[HOLES])[task - tiles], base, spare, work)
        else:
            _scan(job, start, base, spare, work)


@inlined
def _draw(job: Table) -> int:
    task: int = take(address_of(job) + 8 * DRAWN, 1)
    return task


@inlined
def _signal(job: Table, counter: int) -> None:
    fence(0)
    take(address_of(job) + 8 * counter, 1)


@inlined
def _wait(job: Table, counter: int, count: int) -> None:
    while take(address_of(job) + 8 * counter, 0) < count:
        call(job[YIELD], address_of(job))
    fence(0)


@inlined
def _tile(job: Table, number: int) -> Table:
    tile: Table = words(job[TILES] + 8 * TILE_WORDS * number)
    return tile


@inlined
def _load(job: Table, tile: Table, array: int, buffer: int, work: int) -> None:
    """Permute a tile into a buffer."""
    kind = words(tile[KIND])
    call(job[WALKER], kind[TABLE], array + tile[SRC], buffer, 0, work + job[WALKER_WORK], 0, kind[BLOCKS])


@inlined
def _copy(dst: int, src: int, count: int, later: int) -> None:
    """Copy by whole lines of `dst`, and prefetch as much from `later`."""
    if count < LINE:
        copy_bytes(dst, src, count)
        return
    prefetch(later)
    copy_bytes(dst, src, LINE)
    at = LINE - (dst & (LINE - 1))
    while at < count - LINE:
        prefetch(later + at)
        copy_bytes(dst + at, src + at, LINE)
        at += LINE
    prefetch(later + count - 1)
    copy_bytes(dst + count - LINE, src + count - LINE, LINE)


@inlined
def _turn(job: Table, leader: int, array: int, work: int) -> None:
    """Move each tile of an orbit onto the next, once that has been read."""
    tile, held, free = _tile(job, leader), work, work + job[BUFFER]
    _load(job, tile, array, held, work)
    while True:
        if tile[NEXT] != leader:
            _load(job, _tile(job, tile[NEXT]), array, free, work)
        kind = words(tile[KIND])
        origin, offsets, runs = array + tile[DST], words(kind[DST_OFFSETS]), kind[DST_RUNS]
        for r in range(runs):
            later = origin + offsets[min(r + AHEAD, runs - 1)]
            _copy(origin + offsets[r], held + r * kind[PITCH], kind[DST_RUN], later)
        if tile[NEXT] == leader:
            return
        tile, held, free = _tile(job, tile[NEXT]), free, held


@inlined
def _address(job: Table, place: int, base: int, spare: int) -> int:
    return base + place * job[PAGE] if place >= 0 else spare + ~place * job[PAGE]


@inlined
def _scatter(job: Table, tile: Table, buffer: int, base: int, spare: int) -> None:
    """Write a tile's runs to the places of the pages that they belong to."""
    kind, where, shift, mask = words(tile[KIND]), int32s(job[WHERE]), job[SHIFT], job[PAGE] - 1
    origin, offsets, runs = job[HEAD] + tile[DST], words(kind[DST_OFFSETS]), kind[DST_RUNS]
    for r in range(runs):
        at, later = origin + offsets[r], origin + offsets[min(r + AHEAD, runs - 1)]
        src, end = buffer + r * kind[PITCH] - at, at + kind[DST_RUN]
        prefetch(job[WHERE] + 4 * ((origin + offsets[min(r + 4 * AHEAD, runs - 1)]) >> shift))
        # A run's first page was begun by an earlier tile, and has left the cache.
        stale = _address(job, where[later >> shift], base, spare)
        for line in range(later & mask & -LINE, min(mask + 1, (later & mask) + kind[DST_RUN]), LINE):
            prefetch(stale + line)
        while at < end:
            count = min(end, (at | mask) + 1) - at
            to = _address(job, where[at >> shift], base, spare) + (at & mask)
            _copy(to, src + at, count, to)
            at += count


@inlined
def _pull(job: Table, start: int, base: int, spare: int, work: int) -> None:
    """Fill page `start` from its place, then the page just emptied, until a spare page or `start` is next.

    In a cycle, the thread's buffer has what `start` held.
    """
    where, marks, size, page = int32s(job[WHERE]), words(work + job[MARKS]), job[PAGE], start
    low = max(job[HEAD] - page * size, 0)  # The first and last pages may overhang the array.
    count = min(job[HEAD] + job[NBYTES] - page * size, size) - low
    place = where[page]
    near = where[place] if place >= 0 else place
    far = where[near] if near >= 0 else near
    while True:
        prefetch(job[WHERE] + 4 * far)
        src = work if place == start else _address(job, place, base, spare)
        _copy(base + page * size + low, src + low, count, _address(job, far, base, spare))
        marks[page >> 6] |= 1 << (page & 63)
        if place < 0 or place == start:
            return
        page, place, near, far, low, count = place, near, far, where[far] if far >= 0 else far, 0, size


@inlined
def _scan(job: Table, start: int, base: int, spare: int, work: int) -> None:
    """Turn the cycles whose lowest pages are the `SCAN` from `start`. Marks only spare a search."""
    where, own = int32s(job[WHERE]), words(work + job[MARKS])
    for word in range(start >> 6, (min(start + SCAN, job[PAGES]) + 63) >> 6):
        marked = 0
        for part in range(job[PARTS]):
            marked |= words(job[WORK] + part * job[EACH] + job[MARKS])[word]
        if marked == -1:
            continue
        for page in range(64 * word, min(64 * word + 64, job[PAGES])):
            at = where[page]
            if (marked | own[word]) >> (page & 63) & 1 or at == page:
                continue
            while at > page:
                at = where[at]
            if at == page:
                _copy(work, base + page * job[PAGE], job[PAGE], base + (page + 1) * job[PAGE])
                _pull(job, page, base, spare, work)
