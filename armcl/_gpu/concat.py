"""A `ConcatPlan` as launches of concat.cl: one for as many inputs as fit."""

from math import gcd
from typing import cast

import numpy as np
from numpy.typing import NDArray

from armcl._gpu.calls import Call, DeviceSide, Launcher, Uploaded
from armcl._gpu.sources import KernelSource
from armcl._plan.backend import Located, Phases, Program, Rows, Source
from armcl._plan.concat import CONSTANT, MODES, ConcatPlan, InputAxis, InputEntry, ResultAxis
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.records import Record, pack_all

# As the copying kernels have them. They have not been tuned.
LANES, WORDS_PER_LANE = 256, 4
_WIDEST_WORD = 16
_OWN_SLOTS = 2  # The result and the table come before the inputs.


class ConcatArguments(Record):
    rank: int
    joined: int
    itemsize: int
    mode: int
    word_bytes: int
    word_count: int  # In this launch.
    input_count: int  # Likewise.
    start: int  # What it covers of the joined axis.
    length: int
    inputs: int  # The offset in the table of its first input.
    input_bytes: int
    fills: int  # The offset of the first.
    fill_bytes: int


_SOURCE = KernelSource(
    ("concat.cl",),
    ("concat",),
    (ConcatArguments, ResultAxis, InputEntry, InputAxis),
    defines=(
        *[(f"MODE_{mode.upper()}", i) for i, mode in enumerate(MODES)],
        ("WORDS_PER_LANE", WORDS_PER_LANE),
    ),
)


class ConcatProgram(Program[DeviceSide, Uploaded]):
    def __init__(self, plan: ConcatPlan, skipped: NDArray[np.bool_], device: Launcher) -> None:
        self._plan, self._device, self._word_bytes = plan, device, _widest_word(plan)
        # Each fill is repeated, so that a word can be read from any byte of its first element.
        self._fill_bytes = round_up(plan.itemsize, _WIDEST_WORD) + _WIDEST_WORD
        fills = [(fill * 2 * _WIDEST_WORD)[: self._fill_bytes] for fill in plan.fills]
        axes, inputs = pack_all(plan.axes), plan.input_table(skipped)
        self._inputs, self._fills = len(axes), len(axes) + len(inputs)
        self._table = Uploaded(b"".join([axes, inputs, *fills]), None)
        self.nbytes = 2 * len(self._table.data)

    def bind(self, located: Located, dst: DeviceSide, kept: bool) -> Uploaded:
        return Uploaded(self._table.data, dst if kept else None)

    def run(self, src: Source, dst: DeviceSide, bound: Uploaded | None) -> None:
        self._device.build(_SOURCE)
        plan, arrays, room = self._plan, cast("list[DeviceSide]", src.arrays), self._device.slots - _OWN_SLOTS
        word_bytes = gcd(
            self._word_bytes, dst.address, dst.grain, *src.addresses, *{one.grain for one in arrays}
        )
        lanes, table = min(LANES, self._device.limits.lanes), (bound or self._table).beside(dst)
        for first in range(0, len(arrays), room):
            inputs = arrays[first : first + room]
            start, stop = int(plan.edges[first]), int(plan.edges[first + len(inputs)])
            word_count = plan.nbytes // plan.axes[plan.joined].extent * (stop - start) // word_bytes
            if not word_count:
                continue
            arguments = ConcatArguments.packed(
                rank=len(plan.axes),
                joined=plan.joined,
                itemsize=plan.itemsize,
                mode=plan.mode,
                word_bytes=word_bytes,
                word_count=word_count,
                input_count=len(inputs),
                start=start,
                length=stop - start,
                inputs=self._inputs + first * plan.input_bytes,
                input_bytes=plan.input_bytes,
                fills=self._fills,
                fill_bytes=self._fill_bytes,
            )
            groups = ceil_div(word_count, lanes * WORDS_PER_LANE)
            dst.start(Call(_SOURCE, "concat", groups, lanes, arguments, [dst, table, *inputs]))

    def load(self, phases: Phases) -> None:
        self._device.build(_SOURCE)

    def describe(self, phases: Phases, bound: Uploaded | None) -> Rows:
        launches = ceil_div(len(self._plan.extents), self._device.slots - _OWN_SLOTS)
        kernel = f"words of up to {self._word_bytes} bytes, in {launches} launches"
        return [("device", self._device.name), ("kernel", kernel)]


def _widest_word(plan: ConcatPlan) -> int:
    """A word may hold several elements if rows are dense, and change their source only between words."""
    last, size, is_long = len(plan.axes) - 1, plan.itemsize, plan.extents > 1
    row = plan.axes[last]
    has_dense_rows = row.stride == size and (plan.strides[is_long[:, last], last] == size).all()
    if has_dense_rows and (plan.mode == CONSTANT or not plan.is_padded_along(last)):
        changes = [row.extent, row.before, *plan.extents[:, last].tolist()]
        if plan.joined == last:
            changes += plan.edges.tolist()
        steps = [size * count for count in changes] + plan.strides[:, :last][is_long[:, :last]].tolist()
    else:
        steps = [size, row.stride, *plan.strides[is_long].tolist()]
    return gcd(_WIDEST_WORD, *steps, *[axis.stride for axis in plan.axes[:last]])
