"""A `ConcatPlan` as launches of concat_words.cl or concat_rows.cl: one for as many inputs as fit."""

from collections.abc import Sequence
from functools import cache
from math import gcd
from typing import Annotated, cast

import numpy as np
from numpy.typing import NDArray

from armcl._gpu.calls import Call, DeviceSide, Launcher, Uploaded
from armcl._gpu.concat_parts import PartAxis, PartEntry, Parts
from armcl._gpu.concat_walks import Chosen, Walk, Walks
from armcl._gpu.sources import CUDA_TABLE_BYTES, KernelSource
from armcl._plan.backend import Located, Phases, Program, Rows, Source
from armcl._plan.concat import MODES, ConcatPlan, InputAxis, InputEntry
from armcl._plan.extents import ceil_div
from armcl._plan.records import Record

# Measured on an H100: the lanes of a group, and how many words or chunks each loads before it stores any.
LANES, NARROW_BATCH, WIDE_BATCH = 256, 8, 4
_WORDS = 1, 2, 4, 8, 16
_OWN_SLOTS = 2  # The result and the table come before the inputs.


class ConcatArguments(Record):
    walk: Walk
    part: PartEntry


class CarryingArguments(ConcatArguments):
    """A table that travels with its launch saves a second launch, which would upload it."""

    table: Annotated[Sequence[int], CUDA_TABLE_BYTES // 8]


@cache
def _source(is_carried: bool, is_large: bool) -> KernelSource:
    return KernelSource(
        ("concat.cl", "concat_words.cl", "concat_rows.cl"),
        ("rows", *[f"words_{size}" for size in _WORDS]),
        (CarryingArguments if is_carried else ConcatArguments, PartAxis, InputEntry, InputAxis),
        defines=(
            *[(f"MODE_{mode.upper()}", i) for i, mode in enumerate(MODES)],
            ("NARROW_BATCH", NARROW_BATCH),
            ("WIDE_BATCH", WIDE_BATCH),
            ("CARRIED_TABLE", int(is_carried)),
            ("IS_LARGE", int(is_large)),
        ),
    )


class ConcatProgram(Program[DeviceSide, Uploaded]):
    def __init__(self, plan: ConcatPlan, skipped: NDArray[np.bool_], device: Launcher) -> None:
        parts, slots = Parts(plan, skipped), device.slots - _OWN_SLOTS
        carried = parts.inputs_within(device.table_bytes)
        self._device, self._walks = device, Walks(parts, skipped, device.limits.cores)
        self._is_carried, self._source = carried > 0, _source(carried > 0, parts.is_large)
        self._parts = parts.of(min(carried or slots, slots))
        self._tables = Uploaded(b"" if carried else b"".join([part.table for part in self._parts]), None)
        self._chosen: dict[int, list[Chosen]] = {}  # For each size of word, and each part.
        walk_bytes = len(_WORDS) * 2 * Walk.nbytes
        self.nbytes = sum([2 * (len(part.entry) + len(part.table)) + walk_bytes for part in self._parts])

    def bind(self, located: Located, dst: DeviceSide, kept: bool) -> Uploaded:
        return Uploaded(self._tables.data, dst if kept and not self._is_carried else None)

    def run(self, src: Source, dst: DeviceSide, bound: Uploaded | None) -> None:
        addresses, representative = src.addresses, src.representative
        arrays = cast("list[DeviceSide]", [representative] if representative else src.arrays)
        word_bytes = gcd(
            self._walks.widest_word, dst.address, dst.grain, *addresses, *{one.grain for one in arrays}
        )
        chosen = self._chosen.get(word_bytes) or self._choose(word_bytes)
        tables = dst if self._is_carried else (bound or self._tables).beside(dst)
        lanes = min(LANES, self._device.limits.lanes)
        for (inputs, _, entry, table), (kernel, all_lanes, walk) in zip(self._parts, chosen, strict=True):
            arguments = walk + entry + (table.ljust(CUDA_TABLE_BYTES) if self._is_carried else b"")
            sides, places = (arrays, addresses[inputs]) if representative else (arrays[inputs], ())
            groups = ceil_div(all_lanes, lanes)
            dst.start(Call(self._source, kernel, groups, lanes, arguments, [dst, tables, *sides], places))

    def _choose(self, word_bytes: int) -> list[Chosen]:
        self._device.build(self._source)
        chosen = [self._walks.choose(part, word_bytes) for part in self._parts]
        return self._chosen.setdefault(word_bytes, chosen)

    def load(self, phases: Phases) -> None:
        self._device.build(self._source)

    def describe(self, phases: Phases, bound: Uploaded | None) -> Rows:
        kernel = self._walks.choose(self._parts[0], self._walks.widest_word).kernel
        return [("device", self._device.name), ("kernel", f"{kernel}, in {len(self._parts)} launches")]
