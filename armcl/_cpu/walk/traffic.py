"""Keep memory busy while a kernel shuffles: prefetch a later block, and stream out the one before.

A core overlaps only what lies within a few hundred instructions, and stalls on a long burst of requests.
So kernels call `pump` every few lines, and each call issues its part of a block's traffic. It is written
into the kernel, because the registers that a call saves would wait in the store queue behind the streamed
lines.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from armcl._cpu.codegen.memory import emit_prefetch, emit_stream
from armcl._cpu.emit import I64, Emitter, Value, emitted, vector, word
from armcl._cpu.machine import LINE
from armcl._plan.records import Record

SCALE = 24  # Bits after the point in `Paced.step`.


class Paced(Record):
    """A list that the pumps of one block work through."""

    entries: int = 0
    step: int = 0  # The entries that one pump takes, or 0 if there are none.
    base: int = 0  # The address from which their offsets count.


class Piece(Record):
    """Part of a run that waits in scratch. It is at least a line long."""

    offset: int  # In the destination.
    position: int  # In scratch.
    length: int
    held: int  # Where its run's held line lies among those.
    begins: int  # -1 if it begins that run, and otherwise 0.


class State(Record):
    """A thread's own."""

    pumps: int = 0  # How often a block pumps.
    done: int = 0  # How often this one has.
    src_lines: Paced = Paced()  # Offsets to prefetch in the source.
    other_lines: Paced = Paced()  # The same in the destination, or in carried rows.
    pieces: Paced = Paced()  # Of the block before, to be streamed.
    scratch: int = 0  # Where that block lies.
    held: int = 0  # A line for each of its runs, with the bytes after the last whole line.
    skip: int = 0  # Bytes of each run that were written before.
    rows: int = 0  # The source offsets of a `Streamed` stage's rows.
    constants: int = 0  # The call's `ConstantTable`.
    channel: int = 0  # The block's first.
    spread: int = 0  # The thread's two tables of constants.
    a_spread_from: int = 0  # Where the constants in each came from.
    b_spread_from: int = 0


def _pump(emit: Emitter, state: State, stream: bool = True) -> None:
    """Issue the next part of the prefetches, and of the pieces that wait in scratch."""
    ir, done = emit.ir, state.done
    after = ir.add(done, word(1))

    @contextmanager
    def part(paced: Paced, entry_bytes: int) -> Iterator[tuple[Value, Value]]:
        entries, step, base = paced.entries, paced.step, paced.base
        with ir.if_then(ir.icmp_signed("!=", step, word(0))):
            first, stop = (
                ir.add(entries, ir.mul(ir.lshr(ir.mul(n, step), word(SCALE)), word(entry_bytes)))
                for n in (done, after)
            )
            with emit.walk(first, stop, entry_bytes) as entry:
                yield entry, base

    with ir.if_then(ir.icmp_signed("<", done, state.pumps), likely=True):
        state.done = after
        for lines in (state.src_lines, state.other_lines):
            with part(lines, 8) as (entry, base):
                emit_prefetch(emit, ir.add(base, emit.load(I64, entry)))
        if stream:
            with part(state.pieces, Piece.nbytes) as (entry, base):
                _stream_piece(emit, state, emit.record(Piece, entry), base)


pump = emitted()(_pump)


@emitted()
def fetch(emit: Emitter, state: State) -> None:
    """`pump` for a kernel that leaves nothing in scratch."""
    _pump(emit, state, stream=False)


def _stream_piece(emit: Emitter, state: State, piece: Piece, base: Value) -> None:
    """Stream the lines that end within one piece.

    Only whole, aligned lines can be streamed. So the bytes after the last one are held until the piece
    that continues them completes their line. If `skip` bytes of each run were written before, its first
    line is the one in which they end. Scratch has a line to spare at each end.
    """
    ir, line, length = emit.ir, vector(LINE), piece.length
    start, held = ir.add(base, piece.offset), ir.add(state.held, piece.held)
    shift = ir.sub(ir.add(state.scratch, piece.position), start)
    first = ir.and_(ir.add(start, ir.and_(state.skip, piece.begins)), word(-LINE))
    last = ir.and_(ir.add(start, length), word(-LINE))
    with ir.if_then(ir.icmp_signed("<", first, last), likely=True):
        kept = ir.icmp_signed("<", line(list(range(LINE))), emit.splat(ir.sub(start, first), line))
        emit_stream(emit, ir.select(kept, emit.load(line, held), emit.load(line, first, shift)), first)
        with emit.walk(ir.add(first, word(LINE)), last, LINE) as at:
            emit_stream(emit, emit.load(line, at, shift), at)
    emit.store(emit.load(line, last, shift), held)
