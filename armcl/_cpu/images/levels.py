"""Load the colours of a row of `Levels` into registers."""

from collections.abc import Sequence
from itertools import product

from armcl._cpu.codegen.memory import emit_prefetch
from armcl._cpu.emit import Emitter, Value, filled, inlined, vector, word
from armcl._cpu.images.state import PIXEL, WIDTH, Levels
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE, LINE

WINDOW = ISA.window_bytes


@inlined
def lowest(levels: Levels) -> int:
    """The address of the first pixel. Green always lies in the middle."""
    return levels.starts[1] - 1


@inlined
def set_planes(levels: Levels, first: int, pitch: int) -> None:
    levels.step, levels.ahead = 1, 0
    for c in range(3):
        levels.starts[c] = first + c * pitch


@inlined
def set_pixels(levels: Levels, first: int, step: int, places: Sequence[int]) -> None:
    levels.step, levels.ahead = step, 0
    for c in range(3):
        levels.starts[c] = first + places[c]


class Pixels:
    """Reads rows of pixels like one of `Levels`, in windows of so many bytes. Each pixel takes 4."""

    def __init__(self, emit: Emitter, levels: Levels, window: int = WINDOW) -> None:
        build, starts = emit.ir, levels.starts
        self._emit, self._step, self._window, self._ahead = emit, levels.step, window, levels.ahead
        self.first = self.first_of(levels)
        self._places = [build.sub(emit.nth(starts, c), self.first) for c in range(3)]
        # In a mirrored row, a window begins at its last pixel.
        self._back = emit.lesser(build.mul(self._step, word(window // PIXEL - 1)), word(0))

    def first_of(self, levels: Levels) -> Value:
        return self._emit.ir.sub(self._emit.nth(levels.starts, 1), word(1))

    def offset(self, x: Value) -> Value:
        """That of the window which holds the pixels from `x` on."""
        return self._emit.ir.add(self._emit.ir.mul(word(x), self._step), self._back)

    def load(self, x: Value, count: int) -> list[Value]:
        """Registers of windows, with so many pixels from `x` on. It prefetches what lies ahead of them."""
        emit, build, each = self._emit, self._emit.ir, self._window // PIXEL
        start, parts = build.add(self.first, self.offset(x)), WIDTH // self._window
        for at in range(0, count, LINE // PIXEL):
            emit_prefetch(emit, build.add(start, build.add(self._ahead, build.mul(self._step, word(at)))))
        offsets = [build.mul(self._step, word(at)) for at in range(0, count, each)]
        windows = [emit.load(vector(self._window), start, offset) for offset in offsets]
        return [emit.join(windows[i : i + parts]) for i in range(0, len(windows), parts)]

    def picks(self, lane: Sequence[tuple[int, int] | None]) -> Value:
        """For `ISA.look_up`. Each lane gets these of its four pixels and their colours, and 0 for None."""
        emit, build, kind = self._emit, self._emit.ir, vector(WIDTH)
        pixels, bases, colours = [], [], []
        for at in range(0, WIDTH, LANE):
            for pixel, colour in [entry or (0, -1) for entry in lane]:
                pixels.append(at % self._window // PIXEL + pixel)
                bases.append(at // self._window * self._window % WINDOW)
                colours.append(colour)
        picks = build.add(build.mul(kind(pixels), emit.splat(self._step, kind)), kind(bases))
        places = filled(picks, 0)
        for colour in sorted(set(colours) - {-1}):
            place = emit.splat(build.sub(self._places[colour], self._back), kind)
            places = emit.shuffle(places, place, [i + WIDTH * (colours[i] == colour) for i in range(WIDTH)])
        return build.or_(build.add(picks, places), kind([-(colour < 0) for colour in colours]))

    def picks_of_words(self, colour: int) -> Value:
        """Those that give one colour of each pixel as an int32."""
        return self.picks([(i // 4, colour) if i % 4 == 0 else None for i in range(LANE)])

    def picks_of_pairs(self, *colours: int) -> Value:
        """Those that give one or two colours of each pixel as `ISA.add_weighted_pairs` takes them."""
        lane: list[tuple[int, int] | None] = [None] * LANE
        for pixel in range(4):
            for side, colour in enumerate(colours):
                lane[2 * ISA.place_in_pairs(pixel, side)] = pixel, colour
        return self.picks(lane)

    def words(self, windows: Value, picks: Value) -> Value:
        return self._emit.ir.bitcast(ISA.look_up(self._emit, windows, picks), vector(WIDTH // 4, 4))


def interleaved(emit: Emitter, planes: list[Value]) -> Value:
    """Three registers, as pixels."""
    joined = emit.join(planes)
    return emit.shuffle(joined, joined, [c * WIDTH + i for i in range(WIDTH) for c in range(3)])


def each_lane(emit: Emitter, register: Value, picks: Sequence[int | None]) -> Value:
    """The same bytes of every lane, and 0 for None."""
    register = emit.ir.bitcast(register, vector(WIDTH))
    every = [WIDTH + at if i is None else at + i for at in range(0, WIDTH, LANE) for i in picks]
    return emit.shuffle(register, register.type(None), every)


def as_pairs(emit: Emitter, firsts: Value, seconds: Value) -> list[Value]:
    """Two registers of bytes as four for `ISA.add_weighted_pairs`. Each has a quarter of every lane."""
    order = sorted(product(range(4), (0, 1)), key=lambda one: ISA.place_in_pairs(*one))
    found = []
    for half in (0, LANE // 2):
        starts = [lane + half + quarter for lane in range(0, WIDTH, LANE) for quarter in (0, 4)]
        both = emit.shuffle(firsts, seconds, [at + i + side * WIDTH for at in starts for i, side in order])
        for start in (0, LANE // 2):
            found.append(each_lane(emit, both, [None if i % 2 else start + i // 2 for i in range(LANE)]))
    return found


def in_order(emit: Emitter, packed: Value) -> Value:
    """After `ISA.saturate_to_bytes`: the bytes of the first register, then those of the second, and so on."""
    words, lanes = emit.ir.bitcast(packed, vector(WIDTH // 4, 4)), WIDTH // LANE
    picks = [4 * lane + register for register in range(4) for lane in range(lanes)]
    return emit.ir.bitcast(emit.shuffle(words, words, picks), packed.type)
