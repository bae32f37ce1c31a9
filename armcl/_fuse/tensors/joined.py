"""The content of a stack or a concatenation, whose parts are written in as few calls as may be."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby, pairwise
from math import prod
from operator import attrgetter
from typing import cast

from torch import Tensor

from armcl._fuse.affines import Affine
from armcl._fuse.pictures import Picture
from armcl._fuse.tensors.contents import Content, Drawn, Filled, Stored
from armcl._plan.extents import Shape


class Joined(Content):
    """Parts of one dtype, in turn. Its value is always a new tensor."""

    __slots__ = ("ends", "parts")

    def __init__(self, parts: Iterable[Content]) -> None:
        self.parts: list[Content] = []
        for part in parts:
            self.parts += part.parts if type(part) is Joined else [part]
        self.ends = [*accumulate(map(attrgetter("count"), self.parts))]
        self.count, self.dtype, self.device = self.ends[-1], self.parts[0].dtype, self.parts[0].device

    def write(self, out: Tensor) -> None:
        if len(self.parts) == 1:
            self.parts[0].write(out)
            return
        flat, start = out.view(-1), 0
        for part in _merged(self.parts):
            part.write(flat[start : start + part.count])
            start += part.count

    def part(self, start: int, stop: int) -> Content | None:
        first, last = bisect_right(self.ends, start), bisect_left(self.ends, stop)
        found = self.parts[first : last + 1]
        for number in {first, last}:
            part = self.parts[number]
            begin = self.ends[number] - part.count
            low, high = max(start - begin, 0), min(stop - begin, part.count)
            if not (piece := part if high - low == part.count else part.part(low, high)):
                return None
            found[number - first] = piece
        return Joined(found) if len(found) > 1 else found[0]

    def replaced(self, start: int, stop: int, new: Content) -> "Joined | None":
        """With `new` in the place of those elements."""
        first, last = bisect_right(self.ends, start), bisect_left(self.ends, stop)
        begin, end = self.ends[first] - self.parts[first].count, self.ends[last]
        before = [self.part(begin, start)] if begin < start else []
        after = [self.part(stop, end)] if stop < end else []
        if not all(before + after):
            return None
        inner = Joined(filter(None, [*before, new, *after]))
        inner.parts = self.parts[:first] + inner.parts + self.parts[last + 1 :]
        inner.ends = self.ends[:first] + [begin + own for own in inner.ends] + self.ends[last + 1 :]
        inner.count = self.count
        return inner

    def converted(self, affine: Affine, image: Shape) -> Content | None:
        if affine.channels > 1 and not self._holds_whole(image):
            return None
        parts = [new for part in self.parts if (new := part.converted(affine, image))]
        return Joined(parts) if len(parts) == len(self.parts) else None

    def pictures(self, image: Shape) -> list[Picture] | None:
        if not self._holds_whole(image):
            return None
        each = [pictures for part in self.parts if (pictures := part.pictures(image))]
        return [one for pictures in each for one in pictures] if len(each) == len(self.parts) else None

    def unconverted(self, image: Shape) -> tuple[Content, Affine | None]:
        if self._holds_whole(image):
            parts, affines = zip(*[part.unconverted(image) for part in self.parts], strict=True)
            if affines[0] and len({*affines}) == len({part.dtype for part in parts}) == 1:
                return Joined(parts), affines[0]
        return self, None

    def _holds_whole(self, image: Shape) -> bool:
        length = prod(image)
        return not any(part.count % length for part in self.parts)


def _merged(parts: list[Content]) -> Iterator[Content]:
    """Those that one call can write."""
    for kind, run in groupby(parts, _kind):
        first, *others = alike = [*run]
        if kind is None or not others:
            yield from alike
        elif isinstance(first, Filled):
            yield Filled(first.number, sum([part.count for part in alike]), first)
        elif isinstance(first, Stored):
            yield from _as_batch(cast("list[Stored]", alike))
        else:
            yield Drawn([one for part in alike for one in cast(Drawn, part).each], first.device)


def _kind(part: Content) -> object:
    if type(part) is Drawn:
        return part.each[0].shape
    if type(part) is Stored:
        tensor = part.tensor
        return (
            tensor.untyped_storage().data_ptr(),
            tensor.dtype,
            tensor.shape,
            tensor.stride(),
            part.affine,
            part.axis,
        )
    return str(part.number) if type(part) is Filled and not part.box else None


def _as_batch(parts: list[Stored]) -> list[Stored]:
    """The tiles of one image lie at even steps."""
    first, offsets = parts[0], [part.tensor.storage_offset() for part in parts]
    step, *others = {after - before for before, after in pairwise(offsets)}
    if others or step < 0:
        return parts
    batch = first.tensor.as_strided((len(parts), *first.tensor.shape), (step, *first.tensor.stride()))
    return [Stored(batch, first.affine, None if first.axis is None else first.axis + 1)]
