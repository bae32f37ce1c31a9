"""Keep memory busy while a kernel shuffles: prefetch a later block, and stream out the one before.

A core overlaps only what lies within a few hundred instructions, and stalls on a long burst of requests.
So kernels call `pump` every few lines, and each call issues its part of a block's traffic. It is written
into the kernel, because the registers that a call saves would wait in the store queue behind the streamed
lines.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from armcl._cpu.codegen.memory import emit_prefetch, emit_stream
from armcl._cpu.emit import Emitter, Value, operation, vector, word
from armcl._cpu.machine import LINE

# The words of a thread's state. Each list is the address of its entries, then how far one pump moves
# through them, in units of 2 ** -SCALE, then the address that their offsets count from.
PUMPS, DONE = 0, 1  # How often a block pumps, and how often this one has.
SRC_LINES, OTHER_LINES = 2, 5  # Offsets to prefetch: in the source; in the destination or carried rows.
PIECES = 8  # See `_stream_piece`.
SCRATCH, HELD, SKIP, ROWS = range(11, 15)
# For a block that is converted: the call's constants; the block's first channel; the thread's table of
# constants; and where those in that table came from.
CONSTANTS, CHANNEL, SPREAD, SPREAD_FROM = range(15, 19)
STATE = SPREAD_FROM + 2
SCALE = 24
PIECE_WORDS = 5


def _pump(emit: Emitter, state: Value, stream: bool = True) -> None:
    """Issue the next part of the prefetches, and of the pieces that wait in scratch."""
    ir, done = emit.ir, emit.entry(state, DONE)
    after = ir.add(done, word(1))

    @contextmanager
    def part(at: int, words: int) -> Iterator[tuple[Value, Value]]:
        entries, step, base = (emit.entry(state, at + i) for i in range(3))
        with ir.if_then(ir.icmp_signed("!=", step, word(0))):
            first, stop = (
                ir.add(entries, ir.mul(ir.lshr(ir.mul(n, step), word(SCALE)), word(8 * words)))
                for n in (done, after)
            )
            with emit.walk(first, stop, 8 * words) as entry:
                yield entry, base

    with ir.if_then(ir.icmp_signed("<", done, emit.entry(state, PUMPS)), likely=True):
        emit.store(after, state, 8 * DONE)
        for lines in (SRC_LINES, OTHER_LINES):
            with part(lines, 1) as (entry, base):
                emit_prefetch(emit, ir.add(base, emit.entry(entry, 0)))
        if stream:
            with part(PIECES, PIECE_WORDS) as (entry, base):
                _stream_piece(emit, state, entry, base)


pump = operation()(_pump)


@operation()
def fetch(emit: Emitter, state: Value) -> None:
    """`pump` for a kernel that leaves nothing in scratch."""
    _pump(emit, state, stream=False)


def _stream_piece(emit: Emitter, state: Value, entry: Value, base: Value) -> None:
    """Stream the lines that end within one piece, which is at least a line long.

    Its `entry` says where it goes, where in scratch it lies, how long it is, which held line is its
    run's, and whether it begins that run (-1) or not (0).

    Only whole, aligned lines can be streamed. So the bytes after the last one are held until the piece
    that continues them completes their line. If `SKIP` bytes of each run were written before, its first
    line is the one in which they end. Scratch has a line to spare at each end.
    """
    ir, line = emit.ir, vector(LINE)
    offset, position, length, held, begins = (emit.entry(entry, i) for i in range(PIECE_WORDS))
    start, held = ir.add(base, offset), ir.add(emit.entry(state, HELD), held)
    shift = ir.sub(ir.add(emit.entry(state, SCRATCH), position), start)
    first = ir.and_(ir.add(start, ir.and_(emit.entry(state, SKIP), begins)), word(-LINE))
    last = ir.and_(ir.add(start, length), word(-LINE))
    with ir.if_then(ir.icmp_signed("<", first, last), likely=True):
        kept = ir.icmp_signed("<", line(list(range(LINE))), emit.splat(ir.sub(start, first), line))
        emit_stream(emit, ir.select(kept, emit.load(line, held), emit.load(line, first, shift)), first)
        with emit.walk(ir.add(first, word(LINE)), last, LINE) as at:
            emit_stream(emit, emit.load(line, at, shift), at)
    emit.store(emit.load(line, last, shift), held)
