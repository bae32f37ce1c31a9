"""A scene as drawing.cl reads it: one table of records and taps, and a launch for as many planes as fit."""

import struct
from array import array
from typing import Any

from armcl._gpu.program import Call, Device, Side
from armcl._gpu.programs import Source
from armcl._images import formats, taps
from armcl._images.scene import Picture, Scene
from armcl._plan.op import Constant

# On an H100 these draw letterboxes at about half the speed of a plain copy. No others were tried.
LANES, ACROSS, ROWS = 128, 32, 8  # Of a work-group, of a row of it, and the rows that one lane draws.
_RECORD, _ENTRY = struct.Struct("=9q32i"), struct.Struct("=3q4i")
_DEFINES = (
    *[(name, getattr(formats, name)) for name in ("YUV", "GRAY", "POINT", "GRAY_POINT")],
    *[(f"GRAY_{c}", weight) for c, weight in zip("RGB", formats.GRAY_WEIGHTS, strict=True)],
    *[(name, getattr(taps, name)) for name in ("COPY", "NEAREST", "LINEAR")],
    ("ROWS", ROWS),
)


class Program:
    def __init__(self, scene: Scene, device: Device) -> None:
        self._scene, self._device, self._kept = scene, device, None
        self._source = Source("drawing.cl", ("draw",), scene.rule, _DEFINES)
        self._table, self._launches = _table(scene), list[tuple[int, int, int, int]]()
        for i, (picture, slot, _) in enumerate(
            scene.frames
        ):  # The first frame and plane of each, and their ends.
            stop = slot + len(scene.pictures[picture].pixels.reaches)
            if not self._launches or stop - self._launches[-1][1] > device.slots - 2:
                self._launches.append((i, slot, 0, 0))
            self._launches[-1] = *self._launches[-1][:2], i + 1, stop
        self.nbytes = 2 * len(self._table) + 3000 * len(scene.pictures)

    def run(self, planes: list[Side], dst: Side, bound: list[int] | None) -> None:
        self.load()
        _, _, (height, width), order, fill, strides, _ = self._scene
        lanes = min(LANES, self._device.limits.lanes)
        across = min(ACROSS, lanes)
        columns, rows = -(-width // across), -(-height // (lanes // across * ROWS))
        words = [height, width, across, columns, rows, len(order), order[0], *strides, *(*fill, 0, 0)[:3]]
        table = self._kept or dst.upload(self._table)
        for first, slot, stop, end in self._launches:
            sides, groups = [dst, table, *planes[slot:end]], (stop - first) * columns * rows
            own = [first, slot - 2, *words, *(bound or ())]
            dst.start(Call(self._source, "draw", groups, lanes // across * across, own, sides))

    def bind(self, a: Constant, b: Constant) -> list[int]:
        """The bits of three of each."""
        code = "I" if self._scene.rule.work.size == 4 else "q"
        return [bits for side in (a, b) for bits in (array(code, side.owner.tobytes()) * 3)[:3]]

    def keep(self, beside: Any) -> None:
        self._kept = beside.upload(self._table)
        self._kept.finish()

    def load(self) -> None:
        self._device.build(self._source)

    def describe(self) -> list[tuple[str, str]]:
        launches = f"{len(self._launches)} launches, with a table of {len(self._table):,} bytes"
        return [
            ("device", self._device.name),
            ("kernel", f"a column of {ROWS} pixels for each lane; {launches}"),
        ]


def _table(scene: Scene) -> bytes:
    """An entry for each frame, a record for each picture, and then taps."""
    records = _ENTRY.size * len(scene.frames)
    parts, places, end = list[bytes](), dict[int, int](), records + _RECORD.size * len(scene.pictures)

    def place(table: Any) -> int:
        nonlocal end
        if table is not None and id(table) not in places:
            places[id(table)], end = end, end + table.nbytes
            parts.append(table.tobytes())
        return places.get(id(table), 0)

    def record(picture: Picture) -> bytes:
        pixels, matrix, origin, box, kind, *both = picture
        depth = -1 if pixels.low_bit is None else pixels.low_bit
        return _RECORD.pack(
            *[word for channel in pixels.channels for word in channel[2:]],
            *(*box, *origin, kind, pixels.model, *pixels.shifts, depth, pixels.swapped, *(matrix or [0] * 8)),
            *[
                word
                for one in both
                for word in (one.needed, place(one.first), place(one.weights), one.width, one.point, 0)
            ],
        )

    entries = []
    for picture, slot, number in scene.frames:
        pixels = scene.pictures[picture].pixels
        offsets = [channel.offset + number * pixels.strides[channel.plane] for channel in pixels.channels]
        slots = [slot + channel.plane for channel in pixels.channels]
        entries.append(_ENTRY.pack(*offsets, *slots, records + _RECORD.size * picture))
    return b"".join([*entries, *map(record, scene.pictures), *parts])
