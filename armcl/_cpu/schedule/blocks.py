"""The geometry of blocks: how much of each loop one takes, and in what order they are visited."""

from collections.abc import Iterable
from math import prod

from armcl._cpu.walk.loops import DST, CutLoop, cut, unbroken
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.plan import Loop, Plan

# A panel leaves alone a loop whose steps are closer than this in the destination. Measured on Zen 3.
NEAR = 512


def byte_loops(plan: Plan) -> list[Loop]:
    """The plan over single bytes. Its first loop is the run that both sides share, or a converted element."""
    loops, size = list(plan.loops), plan.itemsize
    if loops and not plan.rule and loops[0].src == loops[0].dst == size:
        size *= loops.pop(0).extent
    return [Loop(size, 1, 1), *loops]


def as_read(plan: Plan, block: list[CutLoop]) -> list[CutLoop]:
    """A block's loops over the bytes of the source, whose elements differ in size if they are converted."""
    return [CutLoop(plan.src_size, 1, 0), *block[plan.itemsize > 1 :]] if plan.rule else block


class Box:
    """How much of each loop a block takes. A tile covers `side` bytes of either side at once."""

    def __init__(self, loops: list[Loop], side: int, extents: list[int] | None = None) -> None:
        self.loops, self.side = loops, side
        self.extents = list(extents or [1] * len(loops))
        self.by_src = sorted(range(len(loops)), key=lambda i: (loops[i].src == 0, i > 0, abs(loops[i].src)))

    def nbytes(self) -> int:
        return prod(self.extents)

    def steps(self) -> list[CutLoop]:
        return [
            CutLoop(n, loop.src, loop.dst) for n, loop in zip(self.extents, self.loops, strict=True) if n > 1
        ]

    def grow(self, order: Iterable[int], target: int) -> None:
        """Take loops in `order` until they make `target` bytes."""
        run = 1
        for i in order:
            need = ceil_div(target, run)
            if self.extents[i] < need:
                self.extents[i] = self._piece(self.loops[i].extent, need, run)
            if self.extents[i] >= need:
                return
            run *= self.extents[i]

    def fill(self, order: Iterable[int], target: int) -> None:
        """Take more, in `order`, until the whole block makes `target` bytes."""
        run = 1
        for i in order:
            factor = round(target / self.nbytes())
            if factor <= 1:
                return
            self.extents[i] = self._piece(self.loops[i].extent, self.extents[i] * factor, run)
            run *= self.extents[i]

    def _piece(self, extent: int, need: int, run: int) -> int:
        """About `need` steps of a loop, with little overlap in the last block and in the last tile."""
        if extent <= need * 3 // 2:
            return extent
        side, best, least = self.side, extent, float("inf")
        for piece in (need, ceil_div(extent, extent // need), need + 1, need * 3 // 2, need * 2, need * 3):
            piece = min(piece, extent)
            repeated = round_up(extent, piece) / extent
            padded = -(-piece * run // side) * side / (piece * run)
            cost = repeated * (1 + 0.3 * (padded - 1)) * (1 + 0.05 * (piece / need - 1))
            if cost < least:
                best, least = piece, cost
        return best

    def walk(self, runs: int, reach: int) -> tuple[list[CutLoop], list[CutLoop]]:
        """From block to block: through a panel along the source, then the rest in the destination's order.

        A panel covers about `reach` bytes of each source row, and begins about `runs` runs at the most.
        """
        loops, extents, panel = self.loops, self.extents, self._panel(runs, reach)
        within = [
            cut(Loop(panel[i], *loops[i][1:]), extents[i]) for i in self.by_src if panel[i] > extents[i]
        ]
        return within, [
            cut(loop, piece) for loop, piece in zip(loops, panel, strict=True) if piece < loop.extent
        ]

    def _panel(self, runs: int, reach: int) -> list[int]:
        """How much of each loop a panel covers."""
        if runs == 1:
            return self.extents
        panel, run = list(self.extents), unbroken(self.steps(), DST)
        room = runs * run // self.nbytes()
        length = 1
        for i in self.by_src:
            extent, _, dst = self.loops[i]
            piece = panel[i]
            if piece < extent:
                want = min(room, ceil_div(reach, length * piece))
                if want < 2 or dst < NEAR or dst * piece == run:
                    break
                blocks = ceil_div(extent, piece)
                if round(blocks / want) > 1:
                    options = range(max(2, want // 2), min(blocks, want * 3 // 2 + 1))
                    count = min(options, key=lambda c: round_up(blocks, c) * (1 + 0.03 * abs(c / want - 1)))
                    panel[i] = count * piece
                    break
                panel[i] = extent
                room //= blocks
            length *= panel[i]
        return panel
