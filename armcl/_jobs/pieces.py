"""Work that writes a result from one array or from a list, none of which it may overwrite before reading."""

from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from armcl._arrays.inputs import Inputs
from armcl._arrays.operand import Operand
from armcl._jobs.constants import Values
from armcl._jobs.prepared import Prepared, move_through_scratch, overlaps
from armcl._jobs.work import OWN_BYTES, Rows, Work
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, RawLayout, Span, reach
from armcl._plan.op import Change

Operands = Callable[[], list[Operand]]  # Making them is slow, and the CPU's kernels need only addresses.


class Pieces(Work):
    """`lows` and `highs` are the reach of each source."""

    def __init__(self, lows: Any, highs: Any, result: Layout) -> None:
        low, high = reach(result)
        self.result, self._near, self._far = result, lows - high, highs - low

    def write(self, addresses: "array[int]", operands: Operands, dst: Operand) -> None:
        """To a destination that overlaps no source."""
        raise NotImplementedError

    def run(self, src: Operand, dst: Operand, a: Values = None, b: Values = None) -> None:
        addresses = src.addresses if isinstance(src, Inputs) else array("q", [src.address])

        def operands() -> list[Operand]:
            return src.operands if isinstance(src, Inputs) else [src]

        distances = dst.address - np.frombuffer(addresses, np.int64)
        near = ((self._near < distances) & (distances < self._far)).nonzero()[0]
        if len(near) and any(overlaps(operands()[i], dst) for i in near):
            recipe, change = self.asked
            move_through_scratch(src, recipe, dst, change, a, b)
        else:
            self.write(addresses, operands, dst)


class Copies(Pieces):
    """One strided copy for each source: from a view of it, to a view of the result at some offset."""

    def __init__(
        self,
        found: list[tuple[RawLayout, RawLayout, int]],
        result: Layout,
        change: Change | None,
        device: Any,
    ) -> None:
        shared = dict[Any, Prepared]()
        lows, highs = np.array([reach(src) for src, _, _ in found]).T
        super().__init__(lows, highs, result)
        self._copies = []
        for src, view, offset in found:
            check_bounds("a piece of the result", Span(*reach(view)).shifted(offset), reach(result))
            if (src, view) not in shared:
                shared[src, view] = Prepared(src, tuple(range(len(src[0]))), view, change, device)
            self._copies.append((shared[src, view], offset))
        self._first, self._distinct = self._copies[0][0], list(shared.values())
        self.program = self._first.program if len(found) == 1 else None

    @property
    def nbytes(self) -> int:
        return OWN_BYTES + 200 * len(self._copies) + sum([copy.nbytes for copy in self._distinct])

    def run(self, src: Operand, dst: Operand, a: Values = None, b: Values = None) -> None:
        if isinstance(src, Inputs):
            return super().run(src, dst)
        self._first.run(src, dst)

    def write(self, addresses: "array[int]", operands: Operands, dst: Operand) -> None:
        for src, (copy, offset) in zip(operands(), self._copies, strict=True):
            copy.run(src, dst.part(offset, copy.result))

    def phases(self, src: Operand, dst: Operand | None) -> Any:
        return self._first.phases(getattr(src, "first", src), dst)

    def load(self, phases: Any) -> None:
        for copy in self._distinct:
            copy.load(phases)

    def script(self, a: Values, b: Values) -> Any:
        return self._first.script(a, b)

    def describe(self, phases: Any) -> Rows:
        count = [("copies", f"{len(self._copies)}, of which this is the first")] * (len(self._copies) > 1)
        return count + self._first.describe(phases)
