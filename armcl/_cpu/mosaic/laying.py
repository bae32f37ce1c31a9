"""Cut a mosaic's result into bands, and fill each from the pieces that reach into it.

A band is a box of the last three axes. No byte is written twice. If the result is large and dense, bands are
made in scratch and streamed past the caches.
"""

from array import array
from functools import cache
from typing import Any

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, fence, prefetch, stack, stream_line, words
from armcl._cpu.emit import Table, inlined
from armcl._cpu.kernels import weave
from armcl._cpu.kernels.family import Store
from armcl._cpu.kernels.runs import move_code, move_row
from armcl._cpu.machine import HOST, LANE, LINE
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import NO_CONSTANTS, Constants, Launch, threads_for
from armcl._plan.mosaic import CONSTANT, EDGE, REFLECT, WRAP, Mosaic
from armcl._process.lazy import lazy_attribute

# The job's words. An axis is those of `Axis`, then a band's extent, and the number of bands. A piece is its
# two edges, whether its own elements are left to another copy, and its extents and strides.
RANK, JOIN, SIZE, MODE, AXES, PIECES, COUNT, FILLS, STREAM, WEAVE, BOX, ONE_PIECE = range(12)
EXTENT, STRIDE, BEFORE, FILL, BAND, BANDS, AXIS_WORDS = range(7)
MAX_RANK = 64

# Measured on 2 Zen 5 cores. The bytes of a band through the caches, and of a streamed one; nanoseconds a
# byte.
BAND_BYTES, STREAMED_BAND, BYTE_TIME = 64 << 10, 16 << 10, 0.03
SHARE_BYTES, SHORT_ROW = 64 << 10, 256


class Program:
    """`skipped` says which pieces' own elements are left out. A `fresh` result is streamed only for short
    rows: the system clears each of its pages just before it is written, and so leaves it in the caches.
    """

    def __init__(self, mosaic: Mosaic, skipped: Any, fresh: bool) -> None:
        self._mosaic, self._skipped = mosaic, skipped
        self.nbytes = 5 * mosaic.extents.nbytes + BAND_BYTES * len(set(mosaic.fills))
        run, dense = mosaic.size, True
        for extent, stride, _, _ in reversed(mosaic.axes):
            run, dense = run * extent, dense and (stride == run or extent == 1)
        short = mosaic.axes[-1].extent * mosaic.size < SHORT_ROW and len(skipped) == 1
        large = 2 * run > min(HOST.shared_cache, HOST.tuning.shared_cache)
        self._dense, self._stream = dense, dense and large and (short or not fresh) and not skipped.any()
        room, self._bands = (
            (STREAMED_BAND if self._stream else BAND_BYTES) // mosaic.size,
            [1] * len(mosaic.axes),
        )
        for i in (-1, -2, -3):
            extent = mosaic.axes[i].extent
            self._bands[i] = -(-extent // -(-extent // max(room, 1)))
            room //= extent

    def run(self, addresses: "array[int]", pieces: Any, dst: Any) -> None:
        self._launch.run(addresses[0] if len(addresses) == 1 else addresses.buffer_info()[0], dst.address)

    def keep(self, beside: Any) -> None:
        """Its tables already lie where kernels read them."""

    def load(self) -> Launch:
        return self._launch

    def script(self) -> list[tuple[Launch, Constants]]:
        return [(self._launch, NO_CONSTANTS)]

    def describe(self) -> list[tuple[str, str]]:
        count, time = self._work()
        kernel = "interleave" if self._weaves() else "runs"
        return [
            ("blocks", f"{count:,} of {' x '.join(map(str, self._bands[-3:]))} elements"),
            ("kernel", kernel),
            ("stores", "past the caches, from scratch" if self._stream else "through the caches"),
            ("threads", f"up to {threads.usable(threads_for(count, time))}"),
        ]

    def _work(self) -> tuple[int, float]:
        count = 1
        for axis, band in zip(self._mosaic.axes, self._bands, strict=True):
            count *= -(-axis.extent // band)
        return count, self._mosaic.nbytes * BYTE_TIME

    def _weaves(self) -> int:
        """The bytes that each of a few dense planes adds to a pixel, or 0."""
        axes, join, size, _, _, _, extents, strides = mosaic = self._mosaic
        if (
            join != len(axes) - 1
            or len(extents) not in weave.CHANNELS
            or not self._dense
            or self._skipped.any()
        ):
            return 0
        each = axes[-1].extent // len(extents)
        alike = (extents[:, -1] == each).all() and (each == 1 or (strides[:, -1] == size).all())
        whole = not mosaic.is_padded
        return (
            each
            * size
            * int(alike and whole and each * size in weave.SIZES and (strides[:, -2] == each * size).all())
        )

    @lazy_attribute
    def _launch(self) -> Launch:
        (axes, join, size, mode, fills, *_), store = self._mosaic, Store()
        listed = [
            word
            for axis, band in zip(axes, self._bands, strict=True)
            for word in (*axis, band, -(-axis.extent // band))
        ]
        pieces = self._mosaic.pieces(self._skipped)
        rows = {
            fill: store.keep(fill * self._bands[-1] + bytes(-size * self._bands[-1] % 8))
            for fill in set(fills)
        }
        woven = self._weaves()
        job = [len(axes), join, size, mode, store.keep(listed), store.array(pieces), len(pieces)]
        job += store.keep([rows[fill] for fill in fills]), self._stream, woven and weave.interleaver(woven)
        job += _routines()[1], len(pieces) == 1
        (count, time), nbytes = self._work(), self._mosaic.nbytes
        scratch = (-(-max(STREAMED_BAND, size) // LINE) + 2) * LINE * self._stream
        launch = Launch(
            _routines()[0],
            store.keep(job),
            count,
            time,
            2 * nbytes,
            -(-SHARE_BYTES * count // nbytes),
            scratch,
        )
        launch.owner = store
        return launch


@cache
def _routines() -> tuple[int, int]:
    return routine(lay_bands), routine(move_box)


def lay_bands(job: Table, src: int, dst: int, constants: int, work: int, first: int, stop: int) -> None:
    """`src` is the address of the one piece, or of the addresses of all."""
    rank, join, low, high = job[RANK], job[JOIN], stack(MAX_RANK), stack(MAX_RANK)
    rest, held, line, skip, piece, ahead = first, 0, 0, 0, 0, stack(2)
    for i in range(rank - 1, -1, -1):
        rest, band = divmod(rest, _axis(job, i)[BANDS])
        low[i] = band * _axis(job, i)[BAND]
    for number in range(first, stop):
        to, nbytes = dst, job[SIZE]
        for i in range(rank):
            high[i] = min(low[i] + _axis(job, i)[BAND], _axis(job, i)[EXTENT])
            to, nbytes = to + low[i] * _axis(job, i)[STRIDE], nbytes * (high[i] - low[i])
        if job[STREAM]:  # Scratch stands for the result from `line` on, of which it already holds some bytes.
            if number == first:
                line, held = to & -LINE, to & (LINE - 1)
                skip = held
            to = work + held
        ahead[0] = ahead[1] = 0
        if _piece(job, piece)[0] > low[join]:
            piece = 0
        while _piece(job, piece)[1] <= low[join]:
            piece += 1
        if not (job[WEAVE] and _weave(job, src, low, high, to)):
            for p in range(piece, job[COUNT]):
                if _piece(job, p)[0] >= high[join]:
                    break
                _lay(job, _piece(job, p), src if job[ONE_PIECE] else words(src)[p], low, high, to, ahead)
        if job[STREAM]:
            whole = (held + nbytes) & -LINE
            if skip and whole:
                copy_bytes(line + skip, work + skip, LINE - skip)
            for at in range(LINE if skip else 0, whole, LINE):
                stream_line(line + at, work + at)
                prefetch(ahead[1] + at)
            if whole:
                copy_bytes(work, work + whole, LINE)
                skip = 0
            line, held = line + whole, held + nbytes - whole
        for i in range(rank - 1, -1, -1):
            low[i] = high[i] if high[i] < _axis(job, i)[EXTENT] else 0
            if low[i]:
                break
    if job[STREAM]:
        copy_bytes(line + skip, work + skip, held - skip)
        fence(0)


@inlined
def _axis(job: Table, i: int) -> Table:
    return words(job[AXES] + 8 * AXIS_WORDS * i)  # type: ignore[no-any-return]


@inlined
def _piece(job: Table, i: int) -> Table:
    return words(job[PIECES] + 8 * (3 + 2 * job[RANK]) * i)  # type: ignore[no-any-return]


@inlined
def _lay(job: Table, piece: Table, src: int, low: Table, high: Table, to: int, ahead: Table) -> None:
    """The part of a band that is one piece's, as boxes within which each axis runs one way.

    `ahead` keeps the elements of the largest box that was read, and the address at which it ended.
    """
    rank, fill, box = job[RANK], -1, stack(9)
    for i in range(rank - 3):
        _, offset, _, own = _segment(job, piece, i, low[i], low[i] + 1)
        src, fill = src + offset, max(fill, own)
    i, i_stop = _span(job, piece, rank - 3, low, high)
    while i < i_stop:
        box[0], i_offset, box[1], i_fill = _segment(job, piece, rank - 3, i, i_stop)
        j, j_stop = _span(job, piece, rank - 2, low, high)
        while j < j_stop:
            box[3], j_offset, box[4], j_fill = _segment(job, piece, rank - 2, j, j_stop)
            k, k_stop = _span(job, piece, rank - 1, low, high)
            while k < k_stop:
                box[6], k_offset, box[7], k_fill = _segment(job, piece, rank - 1, k, k_stop)
                there = to
                for n, index in enumerate((i, j, k)):
                    box[3 * n + 2] = _axis(job, rank - 3 + n)[STRIDE]
                    there += (index - low[rank - 3 + n]) * box[3 * n + 2]
                chosen = max(fill, i_fill, j_fill, k_fill)
                if chosen >= 0:
                    call(
                        job[BOX], address_of(box), words(job[FILLS])[chosen], there, job[SIZE], 1, job[STREAM]
                    )
                elif not piece[2]:
                    here = src + i_offset + j_offset + k_offset
                    call(job[BOX], address_of(box), here, there, job[SIZE], 0, job[STREAM])
                    if box[0] * box[3] * box[6] > ahead[0]:
                        ahead[0] = box[0] * box[3] * box[6]
                        ahead[1] = here + (box[0] - 1) * box[1] + (box[3] - 1) * box[4] + box[6] * box[7]
                k += box[6]
            j += box[3]
        i += box[0]


@inlined
def _span(job: Table, piece: Table, i: int, low: Table, high: Table) -> tuple[int, int]:
    return (max(low[i], piece[0]), min(high[i], piece[1])) if i == job[JOIN] else (low[i], high[i])


@inlined
def _segment(job: Table, piece: Table, i: int, index: int, stop: int) -> tuple[int, int, int, int]:
    """From `index` of axis `i` on: how many elements run one way, the first one's offset in the piece, the
    step, and the number of their fill or -1.
    """
    axis, mode, extent, stride = _axis(job, i), job[MODE], piece[3 + i], piece[3 + job[RANK] + i]
    at, most = index - axis[BEFORE] - (piece[0] if i == job[JOIN] else 0), stop - index
    if not 0 <= at < extent:
        if mode == CONSTANT:
            return min(most, -at) if at < 0 else most, 0, 0, axis[FILL] + (at >= 0)
        if mode == EDGE or extent == 1:
            return min(most, -at) if at < 0 else most, 0 if at < 0 else (extent - 1) * stride, 0, -1
        period = extent if mode == WRAP else 2 * extent - 2 * (mode == REFLECT)
        at %= period
        if at >= extent:
            return min(most, period - at), (period - at - (mode != REFLECT)) * stride, -stride, -1
    return min(most, extent - at), at * stride, stride, -1


def move_box(box: Table, src: int, dst: int, size: int, filled: int, fetched: int) -> None:
    """Three loops of an extent and two strides. If it is `filled`, `src` is a row of the fill.

    `memcpy` gains nothing from lines that were `fetched`, and then takes half as long again on Zen 5.
    """
    a, b, c = (box[0], box[1], box[2]), (box[3], box[4], box[5]), (box[6], box[7], box[8])
    if filled:
        a, b, c = (a[0], 0, a[2]), (b[0], 0, b[2]), (c[0], size, c[2])
    if c[1] == c[2] == size:
        size, c = size * c[0], (1, 0, 0)
    if a[0] > b[0]:
        a, b = b, a
    if b[0] > c[0]:
        b, c = c, b
    code = move_code(min(size, 2 * LINE) if fetched else size)
    for i in range(a[0]):
        for j in range(b[0]):
            move_row(code, size, c[0], src + i * a[1] + j * b[1], c[1], dst + i * a[2] + j * b[2], c[2])


@inlined
def _weave(job: Table, src: int, low: Table, high: Table, to: int) -> bool:
    """Interleave a band of planes, unless its rows are too short for the kernel."""
    rank, count, planes = job[RANK], job[COUNT], stack(4)
    pixels, size = high[rank - 2] - low[rank - 2], _piece(job, 0)[3 + 2 * rank - 2]
    if pixels * size < LANE:
        return False
    for depth in range(high[rank - 3] - low[rank - 3]):
        for p in range(count):
            strides = words(address_of(_piece(job, p)) + 8 * (3 + rank))
            planes[p] = words(src)[p] + depth * strides[rank - 3]
            for i in range(rank - 1):
                planes[p] += low[i] * strides[i]
        weave.interleave_row(
            job[WEAVE], count, pixels, size, planes, to + depth * _axis(job, rank - 3)[STRIDE]
        )
    return True
