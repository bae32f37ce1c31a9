"""Load the colours of a row of `Levels` into registers."""

from collections.abc import Sequence

from armcl._cpu.emit import Emitter, Value, filled, inlined, vector, word
from armcl._cpu.images.state import PIXEL, WIDTH, Levels
from armcl._cpu.isa import ISA
from armcl._cpu.machine import LANE

WINDOW = ISA.window_bytes


@inlined
def lowest(levels: Levels) -> int:
    """The address of the first pixel. Green always lies in the middle."""
    return levels.starts[1] - 1


@inlined
def set_planes(levels: Levels, first: int, pitch: int) -> None:
    levels.step = 1
    for c in range(3):
        levels.starts[c] = first + c * pitch


@inlined
def set_pixels(levels: Levels, first: int, step: int, places: Sequence[int]) -> None:
    levels.step = step
    for c in range(3):
        levels.starts[c] = first + places[c]


class Pixels:
    """Reads rows of pixels like one of `Levels`, in windows of so many bytes. Each pixel takes 4."""

    def __init__(self, emit: Emitter, levels: Levels, window: int = WINDOW) -> None:
        build, starts = emit.ir, levels.starts
        self._emit, self._step, self._window = emit, levels.step, window
        self.first = self.first_of(levels)
        self._places = [build.sub(emit.nth(starts, c), self.first) for c in range(3)]
        # In a mirrored row, a window begins at its last pixel.
        self._back = emit.lesser(build.mul(self._step, word(window // PIXEL - 1)), word(0))

    def first_of(self, levels: Levels) -> Value:
        return self._emit.ir.sub(self._emit.nth(levels.starts, 1), word(1))

    def offset(self, x: Value) -> Value:
        """That of the window which holds the pixels from `x` on."""
        return self._emit.ir.add(self._emit.ir.mul(word(x), self._step), self._back)

    def load(self, x: Value) -> Value:
        """A register of windows, with the pixels from `x` on."""
        emit, build = self._emit, self._emit.ir
        start = build.add(self.first, self.offset(x))
        offsets = [build.mul(self._step, word(at // PIXEL)) for at in range(0, WIDTH, self._window)]
        return emit.join([emit.load(vector(self._window), start, offset) for offset in offsets])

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

    def words(self, windows: Value, picks: Value) -> Value:
        return self._emit.ir.bitcast(ISA.look_up(self._emit, windows, picks), vector(WIDTH // 4, 4))


def each_lane(emit: Emitter, register: Value, picks: Sequence[int | None]) -> Value:
    """The same bytes of every lane, and 0 for None."""
    register = emit.ir.bitcast(register, vector(WIDTH))
    every = [WIDTH + at if i is None else at + i for at in range(0, WIDTH, LANE) for i in picks]
    return emit.shuffle(register, register.type(None), every)


def in_order(emit: Emitter, packed: Value) -> Value:
    """After `ISA.saturate_to_bytes`: the bytes of the first register, then those of the second, and so on."""
    words, lanes = emit.ir.bitcast(packed, vector(WIDTH // 4, 4)), WIDTH // LANE
    picks = [4 * lane + register for register in range(4) for lane in range(lanes)]
    return emit.ir.bitcast(emit.shuffle(words, words, picks), packed.type)
