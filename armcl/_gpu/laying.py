"""A mosaic as laying.cl reads it, and a launch for as many pieces as fit."""

from array import array
from math import gcd
from typing import Any

import numpy as np

from armcl._gpu.program import Call, Device, Side
from armcl._gpu.programs import Source
from armcl._plan.mosaic import CONSTANT, MODES, Mosaic

# As the copying kernels have them. They have not been tuned.
LANES, EACH = 256, 4  # Of a work-group, and the words that one lane moves.
_SOURCE = Source(
    "laying.cl",
    ("lay",),
    None,
    (*[(f"{mode.upper()}_MODE", i) for i, mode in enumerate(MODES)], ("EACH", EACH)),
)


class Program:
    """`skipped` says which pieces' own elements are left out."""

    def __init__(self, mosaic: Mosaic, skipped: Any, device: Device) -> None:
        self._mosaic, self._device, self._kept = mosaic, device, None
        axes, join, size, mode, fills, edges, extents, strides = mosaic
        pieces = mosaic.pieces(skipped)
        self._room = size + 16 + -size % 16  # Of one fill, which is repeated so that any word is there.
        self._table = (
            np.array(axes).tobytes()
            + pieces.tobytes()
            + b"".join([(fill * 32)[: self._room] for fill in fills])
        )
        self._fills, self.nbytes = 32 * len(axes) + pieces.nbytes, 3 * len(self._table)
        # A word may hold several elements if rows are dense, and change source only between words.
        last, long = axes[-1], extents > 1
        dense = last.stride == size and (strides[long[:, -1], -1] == size).all()
        if dense and (mode == CONSTANT or not mosaic.padded(len(axes) - 1)):
            counts = [
                last.extent,
                last.before,
                *extents[:, -1].tolist(),
                *(edges.tolist() if join == len(axes) - 1 else ()),
            ]
            steps = [size * count for count in counts] + strides[:, :-1][long[:, :-1]].tolist()
        else:
            steps = [size, last.stride, *strides[long].tolist()]
        self._width = gcd(16, *steps, *[axis.stride for axis in axes[:-1]])

    def run(self, addresses: "array[int]", pieces: Any, dst: Side) -> None:
        self.load()
        (axes, join, size, mode, _, edges, *_), sides = self._mosaic, pieces()
        width = gcd(self._width, dst.address, dst.grain, *addresses, *{side.grain for side in sides})
        lanes, table = min(LANES, self._device.limits.lanes), self._kept or dst.upload(self._table)
        for first in range(0, len(sides), self._device.slots - 2):
            own = sides[first : first + self._device.slots - 2]
            start, stop = int(edges[first]), int(edges[first + len(own)])
            count = self._mosaic.nbytes // axes[join].extent * (stop - start) // width
            words = [
                len(axes),
                join,
                size,
                mode,
                width,
                count,
                first,
                len(own),
                start,
                stop - start,
                self._fills,
                self._room,
            ]
            if count:
                dst.start(Call(_SOURCE, "lay", -(-count // (lanes * EACH)), lanes, words, [dst, table, *own]))

    def keep(self, beside: Any) -> None:
        self._kept = beside.upload(self._table)
        self._kept.finish()

    def load(self) -> None:
        self._device.build(_SOURCE)

    def describe(self) -> list[tuple[str, str]]:
        launches = -(-len(self._mosaic.extents) // (self._device.slots - 2))
        kernel = f"words of up to {self._width} bytes, in {launches} launches"
        return [("device", self._device.name), ("kernel", kernel)]
