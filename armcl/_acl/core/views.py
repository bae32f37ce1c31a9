"""Views of a tensor's elements, as arithmetic on extents and strides. Dimension 0 is first."""

from math import prod
from typing import NamedTuple

from armcl._plan.layout import Layout


class View(NamedTuple):
    """Elements of the memory numbered `slot`, the first of them `offset` bytes into it.

    New dimensions are appended, so that the others keep their numbers.
    """

    slot: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def layout(self) -> Layout:
        return Layout(self.shape, self.strides, self.itemsize)

    def cut(self, d: int, start: int, count: int, step: int = 1) -> "View":
        """`count` positions along `d`, from `start`."""
        stride = self.strides[d]
        return self._replace(
            offset=self.offset + start * stride,
            shape=changed(self.shape, {d: count}),
            strides=changed(self.strides, {d: stride * step if count > 1 else stride}),
        )

    def flipped(self, d: int) -> "View":
        return self.cut(d, self.shape[d] - 1, self.shape[d], -1)

    def at(self, d: int, index: int) -> "View":
        """One position along `d`, which is dropped: the higher dimensions move down."""
        return self.cut(d, index, 1).ordered(*range(d), *range(d + 1, len(self.shape)), d)

    def ordered(self, *dims: int) -> "View":
        """With these dimensions first, and the rest where they were."""
        shape, strides, _ = self.layout().transposed((*dims, *range(len(dims), len(self.shape))))
        return self._replace(shape=shape, strides=strides)

    def appended(self, count: int, stride: int = 0) -> "View":
        """With one more dimension, which by default repeats the others."""
        return self._replace(shape=(*self.shape, count), strides=(*self.strides, stride))

    def inner(self, d: int, count: int) -> "View":
        """With `d` split, and its inner factor `count` as one more dimension."""
        return self.cut(d, 0, self.shape[d] // count, count).appended(count, self.strides[d])

    def outer(self, d: int, count: int) -> "View":
        """With `d` split, and its outer factor `count` as one more dimension."""
        rest = self.shape[d] // count
        return self.cut(d, 0, rest).appended(count, rest * self.strides[d])


def changed(values: tuple[int, ...], changes: dict[int, int]) -> tuple[int, ...]:
    return tuple([changes.get(d, value) for d, value in enumerate(values)])


def matched(a: View, b: View) -> tuple[View, View] | None:
    """Views of one shape that list the elements of `a` and `b` in order, or None if strides cannot."""
    if not prod(a.shape):
        return a, b
    runs, found = [_runs(a), _runs(b)], [view._replace(shape=(), strides=()) for view in (a, b)]
    while runs[0]:
        count = min(side[0][0] for side in runs)
        for i, side in enumerate(runs):
            extent, stride = side.pop(0)
            if extent % count:
                return None
            found[i] = found[i].appended(count, stride)
            if extent > count:
                side.insert(0, (extent // count, stride * count))
    return found[0], found[1]


def _runs(view: View) -> list[tuple[int, int]]:
    """Extents and strides, merged wherever one dimension carries on from the one below."""
    runs: list[tuple[int, int]] = []
    for extent, stride in zip(view.shape, view.strides, strict=True):
        if runs and stride == prod(runs[-1]):
            runs[-1] = runs[-1][0] * extent, runs[-1][1]
        elif extent > 1:
            runs.append((extent, stride))
    return runs
