"""A grid as launches of codes.cl or ggml.cl. `_cpu/lowbit/coder.py` has the same face."""

import struct
from collections.abc import Iterator
from itertools import product
from math import gcd, lcm, prod
from typing import Any, NamedTuple

from armcl._gpu.program import Call, Device
from armcl._gpu.programs import Source, defines_of
from armcl._lowbit.formats import GGUF, GGUF_FLOATS, SCALE_RANGES
from armcl._lowbit.grid import LONGEST, Axis, Grid
from armcl._plan.layout import Layout
from armcl._plan.op import Scalar

# Measured on an H100: the lanes of a group, and the most elements of a block for each. Where rows are
# transposed, few lanes lie across, so that both sides fill 32-byte sectors.
LANES, LANE_SHARE, TRANSPOSED_ACROSS = 256, 512, 4
# The plain bytes that a lane has on their way, in at most so many chunks: for GGUF, as a rule, and where
# scales are found for a large block or for transposed rows.
GGML_BYTES, USUAL_BYTES, LARGE_BYTES, MOST_CHUNKS, LARGE_BLOCK = 32, 64, 128, 4, 1024
RANK = 5  # The axes that fit a launch's words.
_HEAD = 7  # The words before CARRIES, in chunks.cl.

Phases = tuple[
    int, int, bool
]  # What the addresses of the plain and coded sides are multiples of; aligned constants.


class Start(NamedTuple):
    """A launch, whose plain side, coded side, `a` and `b` begin `offsets` further on."""

    source: Source
    kernel: str
    groups: int
    lanes: int
    words: list[int]
    offsets: list[int]


class Coder:
    """`blocks` is how many scales there are."""

    nbytes = 6000

    def __init__(self, grid: Grid, blocks: int, device: Device) -> None:
        if grid.code.name in GGUF_FLOATS:  # These are a plain cast.
            grid = grid._replace(rule=grid.rule._replace(src=Scalar(GGUF_FLOATS[grid.code.name])))
        self._grid, self._blocks, self._device = grid, blocks, device
        self._is_ggml = grid.code.name in GGUF and grid.code.elements > 1
        self._starts: dict[Phases, list[Start]] = {}

    def run(self, src: Any, dst: Any, constants: list[Any]) -> None:
        """A constant is an array, or the bytes of one number."""
        grid, carried, arrays, aligned = self._grid, [0, 0, 0], [dst, dst], True
        for side, one in enumerate(constants):
            if isinstance(one, bytes):
                carried[0] |= 1 << side
                carried[1 + side] = int.from_bytes(one, "little", signed=True)
            else:
                arrays[side], aligned = (
                    one,
                    aligned and not gcd(one.address, one.grain) % grid.constants[side].size,
                )
        plain, coded = (src, dst) if grid.encodes else (dst, src)
        phases = gcd(plain.address, plain.grain), gcd(coded.address, coded.grain), aligned
        starts, extremes = self._starts.get(phases) or self._built(phases), None
        for source, kernel, groups, lanes, words, offsets in starts:
            sides = [dst, src, *arrays]
            if kernel == "clear":
                extremes = dst.scratch(Layout.dense((2, self._blocks), 4))
            if kernel in ("clear", "settle"):
                sides[1] = extremes
            elif kernel == "measure" and extremes:
                sides[2:] = extremes, extremes.part(4 * self._blocks, extremes.layout)
            if any(offsets):
                sides = [side.part(offset, side.layout) for side, offset in zip(sides, offsets, strict=True)]
            dst.start(Call(source, kernel, groups, lanes, [*words[:_HEAD], *carried, *words[_HEAD:]], sides))

    def load(self) -> None:
        self._built((16, 16, True))

    def describe(self) -> list[tuple[str, str]]:
        starts = self._planned((16, 16, True))
        kernels = [
            ("kernel", f"{one.kernel}, in {one.groups:,} work-groups of {one.lanes}") for one in starts[:4]
        ]
        return [("device", self._device.name), *kernels]

    def _built(self, phases: Phases) -> list[Start]:
        """Building a program may lower the device's limits, and so change the plan."""
        while True:
            limits, starts = self._device.limits, self._planned(phases)
            for start in starts:
                self._device.build(start.source)
            if limits == self._device.limits:
                return self._starts.setdefault(phases, starts)

    def _planned(self, phases: Phases) -> list[Start]:
        grid, lanes = self._grid, _power_within(min(LANES, self._device.limits.lanes))
        if not grid.finding:
            return list(self._coding(grid, phases, lanes))
        *outer, rows, columns = grid.axes
        across, down = self._team(8, lanes, columns.block)
        fused = (
            all(axis.block == 1 for axis in outer)
            and (columns.blocks <= 1 or not columns.block % grid.code.elements)
            and -(-rows.block // down) * -(-columns.block // across) <= LANE_SHARE
            and (columns.block >= 8 or rows.block == 1)
        )
        if fused and grid.elements:
            return list(self._measuring(grid, phases, lanes, fused=True))
        if not self._blocks:
            return []
        measures = list(self._measuring(grid.measuring(), phases, lanes, fused=False))
        source = measures[0].source if measures else self._finder(grid, phases, 1, 1, False, False)
        clear = Start(source, "clear", -(-self._blocks // lanes), lanes, [0, 0, 0, self._blocks, 0, 0, 0], [])
        return [clear, *measures, clear._replace(kernel="settle"), *self._coding(grid, phases, lanes)]

    def _coding(self, grid: Grid, phases: Phases, lanes: int) -> Iterator[Start]:
        size, columns = grid.plain.size, grid.axes[-1]
        each = 8 if grid.encodes or size < 4 or grid.is_transposed else 4
        batch = self._batch(each)
        across = min(
            TRANSPOSED_ACROSS if grid.is_transposed else lanes, _power_over(-(-columns.extent // each)), lanes
        )
        chunks, down = -(-columns.extent // each), lanes // across
        while (
            across > 32 and -chunks % (across * batch) > chunks // 8 and grid.axes[-2].extent > down
        ):  # Few idle.
            across, down = across // 2, down * 2
        tile = (down, across * each * batch) if chunks > across else (down * batch, across * each)
        uniform = columns.blocks == 1 or not columns.block % each
        own = {"UNIFORM": int(uniform)}
        if self._is_ggml:
            own = {"FORMAT": grid.code.name, "ELEMENTS": grid.code.elements, "NBYTES": grid.code.nbytes}  # type: ignore[dict-item]
        source = self._source(grid, phases, each, batch, not columns.extent % each, ("code",), own)
        for axes, offsets in _parts(grid):
            counts = [-(-axis.extent // side) for axis, side in zip(axes[-2:], tile, strict=True)]
            groups, words = _words(axes, counts)
            yield Start(
                source, "code", groups, lanes, [len(axes), _bits(across), 0, 0, 0, *tile, *words], offsets
            )

    def _team(self, each: int, lanes: int, width: int) -> tuple[int, int]:
        """How many lanes lie across and down a block."""
        grid = self._grid
        across = min(_power_over(-(-width // (each * self._batch(each)))), lanes)
        across = min(across, TRANSPOSED_ACROSS) if grid.is_transposed else across
        return across, 1 if each == 1 and not grid.is_transposed else min(
            _power_over(grid.axes[-2].block), lanes // across
        )

    def _batch(self, each: int) -> int:
        grid = self._grid
        large = grid.finding and (
            grid.is_transposed or prod([axis.block for axis in grid.axes]) > LARGE_BLOCK
        )
        nbytes = GGML_BYTES if self._is_ggml else LARGE_BYTES if large else USUAL_BYTES
        return max(1, min(MOST_CHUNKS, nbytes // (each * grid.plain.size)))

    def _measuring(self, grid: Grid, phases: Phases, lanes: int, fused: bool) -> Iterator[Start]:
        rows, columns = grid.axes[-2:]
        each = 8 if fused or columns.block >= 8 else 1
        (across, down), batch = self._team(each, lanes, columns.block), self._batch(each)
        height, width = rows.block, columns.block
        if not fused:  # A lane has a few rounds.
            width = min(width, 4 * across * each * batch)
            height = min(height, down * max(1, LANE_SHARE // 8 // -(-width // across)))
        source = self._finder(
            grid, phases, each, batch, fused, height <= down and width <= across * each * batch
        )
        for axes, offsets in _parts(grid):
            counts = [
                axis.blocks * -(-axis.block // side)
                for axis, side in zip(axes[-2:], (height, width), strict=True)
            ]
            (items, words), team = _words(axes, counts), across * down
            head = [len(axes), _bits(across), _bits(team), items, grid.is_transposed, height, width]
            yield Start(source, "measure", -(-items * team // lanes), lanes, [*head, *words], offsets)

    def _finder(self, grid: Grid, phases: Phases, each: int, batch: int, fused: bool, once: bool) -> Source:
        finding: Any = grid.finding
        columns = grid.axes[-1]
        numbers = finding.levels, finding.least, *SCALE_RANGES[finding.scale]
        bits = struct.unpack("4I", struct.pack("4f", *numbers))
        own: dict[str, object] = {
            name: f"{one}u"
            for name, one in zip(("LEVELS", "LEAST", "SMALLEST", "LARGEST"), bits, strict=True)
        }
        own |= {
            "SIDES": 2 - finding.symmetric,
            "EXPONENT": finding.exponent,
            "FUSED": int(fused),
            "ONCE": int(once),
        }
        kernels = ("measure",) if fused else ("measure", "clear", "settle")
        return self._source(
            grid, phases, each, batch, not (columns.extent % each or columns.block % each), kernels, own
        )

    def _source(
        self,
        grid: Grid,
        phases: Phases,
        each: int,
        batch: int,
        whole: bool,
        kernels: tuple[str, ...],
        own: Any,
    ) -> Source:
        """`whole` says that all chunks are."""
        (*outer, columns), code, size = grid.axes, grid.code, grid.plain.size
        plain_bytes = min(16, (4 if self._is_ggml and grid.encodes else each) * size)
        coded_bytes = 2 - code.nbytes % 2 if self._is_ggml else min(16, code.bytes_of(each))
        plain_fast = (
            columns.plain == size and not gcd(phases[0], *[axis.plain for axis in outer]) % plain_bytes
        )
        coded_fast = (
            columns.coded == grid.unit and not gcd(phases[1], *[axis.coded for axis in outer]) % coded_bytes
        )
        defines = {"EACH": each, "BATCH_OF": batch, "ENCODES": int(grid.encodes), "UNIT": grid.unit, **own}
        defines |= {"PLAIN_FAST": int(whole and plain_fast), "CODED_FAST": int(whole and coded_fast)}
        defines |= {"CODE_BITS": 8 * code.nbytes // code.elements, "SHARED_WORDS": 2 * LANES}
        kinds = grid.constants or (Scalar("float32"),) * 2
        steps = [gcd(*[axis[4 + side] for axis in grid.axes]) % kind.size for side, kind in enumerate(kinds)]
        defines |= defines_of("A", kinds[0]) | defines_of("B", kinds[1])
        defines["CONSTANTS_ALIGNED"] = int(phases[2] and not any(steps))
        defines["HAS_DOUBLES"] = int(any(kind.name == "float64" for kind in kinds))
        return Source(
            "chunks.cl " + ("ggml.cl" if self._is_ggml else "codes.cl"),
            kernels,
            grid.rule,
            tuple(defines.items()),
        )


def _parts(grid: Grid) -> Iterator[tuple[list[Axis], list[int]]]:
    """Cut it to what one launch can count: its axes, and the offsets of result, source, `a` and `b`."""
    spare, last = max(0, len(grid.axes) - RANK), len(grid.axes) - 1
    steps = [
        1 if number < spare else _longest(axis, grid.code.elements) for number, axis in enumerate(grid.axes)
    ]
    for starts in product(
        *[range(0, axis.extent, step) for axis, step in zip(grid.axes, steps, strict=True)]
    ):
        axes, plain, coded, a, b = [], 0, 0, 0, 0
        for number, (axis, start, step) in enumerate(zip(grid.axes, starts, steps, strict=True)):
            extent = min(step, axis.extent - start)
            axes.append(
                axis._replace(
                    extent=extent, block=min(axis.block, extent) if axis.blocks == 1 else axis.block
                )
            )
            plain += start * axis.plain
            coded += grid.coded_offset(start) if number == last else start * axis.coded
            a, b = a + start // axis.block * axis.a, b + start // axis.block * axis.b
        yield axes[spare:], [coded, plain, a, b] if grid.encodes else [plain, coded, a, b]


def _longest(axis: Axis, elements: int) -> int:
    least = lcm(axis.block if axis.blocks > 1 else 1, elements, 64)
    if axis.extent > LONGEST < least:
        raise ValueError(
            f"blocks of {axis.block:,} along an axis of {axis.extent:,} are too long for a GPU; work in parts"
        )
    return LONGEST if axis.extent <= LONGEST else LONGEST // least * least


def _words(axes: list[Axis], inner: list[int]) -> tuple[int, list[int]]:
    """How many tiles or pieces there are, given so many along the `inner` two axes, and the axes' words."""
    counts = [*[axis.extent for axis in axes[:-2]], *inner]
    if prod(counts) >> 31:
        raise ValueError(f"{prod(counts):,} blocks are more than one launch can have; work in parts")
    pairs = zip(axes[::-1], counts[::-1], strict=True)
    return prod(counts), [
        word for axis, count in pairs for word in (*axis, _by(axis.block), count, _by(count))
    ]


def _by(divisor: int) -> int:
    """A shift above a factor, such that `n * factor >> shift` is `n // divisor` for `n` below 2**31."""
    shift = 31 + (divisor - 1).bit_length()
    return shift << 32 | -(-(1 << shift) // divisor)


def _bits(power: int) -> int:
    return power.bit_length() - 1


def _power_within(n: int) -> int:
    return 1 << _bits(n)


def _power_over(n: int) -> int:
    return 1 << max(0, n - 1).bit_length()
