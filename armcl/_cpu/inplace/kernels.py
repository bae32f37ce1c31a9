"""The compiled half of permuting in place. `inplace` describes the method, and writes the tables.

Each routine does a whole permutation in one call, so Python can raise nothing until it is complete. Threads
draw numbered tasks from one counter. A task waits only for tasks with lower numbers, which some thread has
already begun, so any number of threads will finish.
"""

from collections.abc import Sequence
from typing import Annotated

from armcl._cpu import records
from armcl._cpu.codegen.memory import address_of, call, copy_bytes, fence, int32s, prefetch, uint16s, words
from armcl._cpu.codegen.system import take
from armcl._cpu.emit import inlined
from armcl._cpu.machine import LINE
from armcl._plan.records import Record


class Tile(Record):
    kind: int  # The address of its `TileKind`.
    src: int  # Its offsets in the source and in the result.
    dst: int
    next: int  # In an orbit, the tile that it lands on.


class TileKind(Record):
    table: int  # The walker's, which permutes it into a buffer in so many `blocks`.
    blocks: int
    pitch: int  # How far apart runs lie in that buffer.
    dst_run: int  # For each side: the length of a run, their number, and the address of their offsets.
    dst_runs: int
    dst_offsets: int
    src_run: int
    src_runs: int
    src_offsets: int


class Counter(Record):
    """It shares no cache line, nor the one that is fetched with it."""

    apart: Annotated[Sequence[int], 15]
    count: int


class InPlaceTable(Record):
    walker: int
    walker_work: int  # A thread's work begins with its buffers, and the walker's own is here.
    tiles: int
    tile_count: int
    buffer: int
    batch: int  # Of orbits: the tiles in a task, the tasks, and the batches from one to the next.
    batches: int
    leap: int
    nbytes_in_all: int
    head: int  # Page 0 begins so many bytes before the array.
    page: int
    shift: int
    pages: int
    where: int
    holes: int
    hole_count: int
    spares: int
    marks: int  # Here in its work, a thread has a bit for each page.
    work: int
    each: int
    parts: int
    give_way: int  # The system's call that lets another thread run.
    drawn: Counter
    loaded: Counter
    stored: Counter


_COUNT = Counter.offset_of("count")
SCAN = 256  # Pages that one task searches for cycles: a multiple of 64.
AHEAD = 2  # Runs between a prefetch and its store. On 2 Zen 4 cores.


def copy_back(
    job: InPlaceTable, scratch: int, array: int, constants: int, work: int, first: int, stop: int
) -> None:
    """The second half of a permutation that fits in scratch."""
    job.drawn.count = 1
    copy_bytes(array + first, scratch + first, stop - first)


def turn_orbits(
    job: InPlaceTable, array: int, unused: int, constants: int, work: int, first: int, stop: int
) -> None:
    """Turn each orbit from its lowest tile. Neighbouring tiles share lines, so threads work far apart."""
    while True:
        task = _draw(job)
        if task >= job.batches:
            return
        start = task * job.leap % job.batches * job.batch
        for leader in range(start, min(start + job.batch, job.tile_count)):
            at = _tile(job, leader).next
            while at > leader:
                at = _tile(job, at).next
            if at == leader:
                _turn(job, leader, array, work)


def assign_pages(table: int, consumed: int, capacity: int, limit: int) -> None:
    """Rehearse the sweep, and give each page of the result a place that is free by the time it is written.

    A place is a page of the array, or the complement of a spare page's number; 0 means none yet. `holes` is
    a stack with room for `capacity` free places, so the next to be written is the one most recently read.
    `spares` ends above `limit` on failure.
    """
    job = records.at(InPlaceTable, table)
    where, free, used = int32s(job.where), int32s(job.holes), uint16s(consumed)
    shift, size, spares, top = job.shift, job.page, 0, 0
    for t in range(job.tile_count):
        tile = _tile(job, t)
        kind = records.at(TileKind, tile.kind)
        for r in range(kind.src_runs):
            at = job.head + tile.src + words(kind.src_offsets)[r]
            end = at + kind.src_run
            while at < end:
                page = at >> shift
                count = min(end, (page + 1) << shift) - at
                at += count
                count += used[page]
                used[page] = count
                if count == size:
                    if top == capacity:
                        job.spares = limit + 1
                        return
                    free[top] = page
                    top += 1
        for r in range(kind.dst_runs):
            at = job.head + tile.dst + words(kind.dst_offsets)[r]
            for page in range(at >> shift, ((at + kind.dst_run - 1) >> shift) + 1):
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
    job.spares, job.hole_count = spares, top


def move_pages(
    job: InPlaceTable, array: int, spare: int, constants: int, work: int, first: int, stop: int
) -> None:
    """Sweep the tiles into their pages' places; then bring every page home, by chains and then by cycles."""
    tiles, holes, base = job.tile_count, job.hole_count, array - job.head
    while True:
        task = _draw(job)
        if task < tiles:
            _load(job, _tile(job, task), array, work, work)
            _wait(job, job.loaded, task)  # Its places may be pages of any tile up to itself.
            _signal(job.loaded)
            _scatter(job, _tile(job, task), work, base, spare)
            _signal(job.stored)
            continue
        _wait(job, job.stored, tiles)
        start = (task - tiles - holes) * SCAN
        if start >= job.pages:
            return
        if start < 0:
            _pull(job, int32s(job.holes)[task - tiles], base, spare, work)
        else:
            _scan(job, start, base, spare, work)


@inlined
def _draw(job: InPlaceTable) -> int:
    task: int = take(address_of(job.drawn) + _COUNT, 1)
    return task


@inlined
def _signal(counter: Counter) -> None:
    fence(0)
    take(address_of(counter) + _COUNT, 1)


@inlined
def _wait(job: InPlaceTable, counter: Counter, count: int) -> None:
    while take(address_of(counter) + _COUNT, 0) < count:
        call(job.give_way)
    fence(0)


@inlined
def _tile(job: InPlaceTable, number: int) -> Tile:
    return records.nth(Tile, job.tiles, number)


@inlined
def _load(job: InPlaceTable, tile: Tile, array: int, buffer: int, work: int) -> None:
    """Permute a tile into a buffer."""
    kind = records.at(TileKind, tile.kind)
    call(job.walker, kind.table, array + tile.src, buffer, 0, work + job.walker_work, 0, kind.blocks)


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
def _turn(job: InPlaceTable, leader: int, array: int, work: int) -> None:
    """Move each tile of an orbit onto the next, once that has been read."""
    tile, held, free = _tile(job, leader), work, work + job.buffer
    _load(job, tile, array, held, work)
    while True:
        if tile.next != leader:
            _load(job, _tile(job, tile.next), array, free, work)
        kind = records.at(TileKind, tile.kind)
        origin, offsets, runs = array + tile.dst, words(kind.dst_offsets), kind.dst_runs
        for r in range(runs):
            later = origin + offsets[min(r + AHEAD, runs - 1)]
            _copy(origin + offsets[r], held + r * kind.pitch, kind.dst_run, later)
        if tile.next == leader:
            return
        tile, held, free = _tile(job, tile.next), free, held


@inlined
def _address(job: InPlaceTable, place: int, base: int, spare: int) -> int:
    return base + place * job.page if place >= 0 else spare + ~place * job.page


@inlined
def _scatter(job: InPlaceTable, tile: Tile, buffer: int, base: int, spare: int) -> None:
    """Write a tile's runs to the places of the pages that they belong to."""
    kind, where, shift, mask = records.at(TileKind, tile.kind), int32s(job.where), job.shift, job.page - 1
    origin, offsets, runs = job.head + tile.dst, words(kind.dst_offsets), kind.dst_runs
    for r in range(runs):
        at, later = origin + offsets[r], origin + offsets[min(r + AHEAD, runs - 1)]
        src, end = buffer + r * kind.pitch - at, at + kind.dst_run
        prefetch(job.where + 4 * ((origin + offsets[min(r + 4 * AHEAD, runs - 1)]) >> shift))
        # A run's first page was begun by an earlier tile, and has left the cache.
        stale = _address(job, where[later >> shift], base, spare)
        for line in range(later & mask & -LINE, min(mask + 1, (later & mask) + kind.dst_run), LINE):
            prefetch(stale + line)
        while at < end:
            count = min(end, (at | mask) + 1) - at
            to = _address(job, where[at >> shift], base, spare) + (at & mask)
            _copy(to, src + at, count, to)
            at += count


@inlined
def _pull(job: InPlaceTable, start: int, base: int, spare: int, work: int) -> None:
    """Fill page `start` from its place, then the page just emptied, until a spare page or `start` is next.

    In a cycle, the thread's buffer has what `start` held.
    """
    where, marks, size, page = int32s(job.where), words(work + job.marks), job.page, start
    low = max(job.head - page * size, 0)  # The first and last pages may overhang the array.
    count = min(job.head + job.nbytes_in_all - page * size, size) - low
    place = where[page]
    near = where[place] if place >= 0 else place
    far = where[near] if near >= 0 else near
    while True:
        prefetch(job.where + 4 * far)
        src = work if place == start else _address(job, place, base, spare)
        _copy(base + page * size + low, src + low, count, _address(job, far, base, spare))
        marks[page >> 6] |= 1 << (page & 63)
        if place < 0 or place == start:
            return
        page, place, near, far, low, count = place, near, far, where[far] if far >= 0 else far, 0, size


@inlined
def _scan(job: InPlaceTable, start: int, base: int, spare: int, work: int) -> None:
    """Turn the cycles whose lowest pages are the `SCAN` from `start`. Marks only spare a search."""
    where, own = int32s(job.where), words(work + job.marks)
    for word in range(start >> 6, (min(start + SCAN, job.pages) + 63) >> 6):
        marked = 0
        for part in range(job.parts):
            marked |= words(job.work + part * job.each + job.marks)[word]
        if marked == -1:
            continue
        for page in range(64 * word, min(64 * word + 64, job.pages)):
            at = where[page]
            if (marked | own[word]) >> (page & 63) & 1 or at == page:
                continue
            while at > page:
                at = where[at]
            if at == page:
                _copy(work, base + page * job.page, job.page, base + (page + 1) * job.page)
                _pull(job, page, base, spare, work)
