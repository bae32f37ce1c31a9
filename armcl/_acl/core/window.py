"""Windows: the iterations of a kernel, as a range in each of six dimensions."""

import math
from collections.abc import Iterable, Iterator
from ctypes import c_bool
from typing import Any, SupportsIndex, cast

import numpy as np

from armcl._acl.core.arguments import MAX_DIMS, dim, expect, integer
from armcl._acl.core.dimensions import Coordinates, Steps, TensorShape
from armcl._acl.core.drawn import draw
from armcl._acl.core.geometry import Range, Ranges
from armcl._acl.core.info import ITensorInfo
from armcl._acl.core.quantization import float32
from armcl._acl.core.regions import PaddingSize, ValidRegion
from armcl._plan.axes import InnermostFirst
from armcl._plan.extents import round_up

_ONCE: Range = (0, 1, 1)
_STILL: Range = (0, 0, 0)


class Window(InnermostFirst):
    """Six half-open ranges, x first. Each begins as `Dimension(0, 1, 1)`. `Window(other)` makes a copy.

    >>> window = Window()
    >>> window.set(Window.DimY, Window.Dimension(0, 5))
    >>> [window.split_window(Window.DimY, i, 2).y() for i in range(2)]
    [Dimension(0, 3, 1), Dimension(3, 5, 1)]
    """

    __slots__ = ("_ranges", "_split")  # Only a share has `_split`, which its picture reads.

    _split: tuple[Ranges, int, int, int]

    DimX, DimY, DimZ, DimW, DimV = range(5)

    class Dimension:
        """From `start` up to `end`, by `step`. `(0, 0, 0)` is a broadcast: it stands still."""

        __slots__ = ("_range",)

        def __init__(self, start: int = 0, end: int = 1, step: int = 1) -> None:
            self._range: Range = integer(start, "start"), integer(end, "end"), integer(step, "step", 0)

        def start(self) -> int:
            return self._range[0]

        def end(self) -> int:
            return self._range[1]

        def step(self) -> int:
            return self._range[2]

        def set_end(self, end: int) -> None:
            self._range = self.start(), integer(end, "end"), self.step()

        def set_step(self, step: int) -> None:
            self._range = self.start(), self.end(), integer(step, "step", 0)

        def __eq__(self, other: object) -> bool:
            return self._range == other._range if isinstance(other, Window.Dimension) else NotImplemented

        def __repr__(self) -> str:
            return f"Dimension{self._range}"

    def __init__(self, src: "Window | None" = None) -> None:
        self._ranges: Ranges = (_ONCE,) * MAX_DIMS if src is None else expect(src, Window, "src")._ranges

    @classmethod
    def from_numpy(cls, slices: Iterable[slice]) -> "Window":
        """From slices, outermost first, each with its stop. Negative values do not wrap."""
        given = list(slices)
        if not all(isinstance(part, slice) and part.stop is not None for part in given):
            raise TypeError(f"Window.from_numpy takes slices that each have a stop, not {given!r}")
        columns = [[part.start or 0, part.stop, 1 if part.step is None else part.step] for part in given]
        starts, ends, steps = (Coordinates.from_numpy([row[i] for row in columns]) for i in range(3))
        return cls._of([Window.Dimension(*row)._range for row in zip(starts, ends, steps, strict=True)])

    def to_numpy(self, rank: int) -> tuple[slice, ...]:
        """The slices that select this window's positions from an array of `rank` axes."""
        rank = dim(rank, "rank", MAX_DIMS + 1)
        if any(values[0] or _count(values) != 1 for values in self._ranges[rank:]):
            raise ValueError(f"{self!r} has more than {rank} dimensions")
        if any(min(start, end) < 0 or not step for start, end, step in self._ranges[:rank]):
            raise ValueError(f"{self!r} is broadcast or reaches into padding, which slices cannot express")
        columns = [Coordinates(*[row[i] for row in self._ranges[:rank]]).to_numpy() for i in range(3)]
        return tuple(map(slice, *columns))

    def __getitem__(self, dimension: int) -> "Window.Dimension":
        """A copy of one dimension."""
        return Window.Dimension(*self._ranges[dim(dimension)])

    def __iter__(self) -> Iterator["Window.Dimension"]:
        return (Window.Dimension(*values) for values in self._ranges)

    def x(self) -> "Window.Dimension":
        return self[0]

    def y(self) -> "Window.Dimension":
        return self[1]

    def z(self) -> "Window.Dimension":
        return self[2]

    def set(self, dimension: int, range: "Window.Dimension") -> None:
        self._put(dimension, expect(range, Window.Dimension, "a window's range")._range)

    def set_dimension_step(self, dimension: int, step: SupportsIndex) -> None:
        start, end, _ = self._ranges[dim(dimension)]
        self._put(dimension, (start, end, integer(step, "step", 0)))

    def set_broadcasted(self, dimension: int) -> None:
        self._put(dimension, _STILL)

    def is_broadcasted(self, dimension: int) -> bool:
        return self._ranges[dim(dimension)] == _STILL

    def validate(self) -> None:
        """Raise unless every range runs forwards by a whole number of steps."""
        for d, (start, end, step) in enumerate(self._ranges):
            if end < start or (step and (end - start) % step):
                fault = "ends before it starts" if end < start else "is not a whole number of steps"
                raise ValueError(f"dimension {d} of the window, {self[d]!r}, {fault}")

    def num_iterations(self, dimension: int) -> int:
        """The whole steps in one dimension. A broadcast dimension counts as 1."""
        return _count(self._ranges[dim(dimension)])

    def num_iterations_total(self) -> int:
        return math.prod(map(_count, self._ranges))

    def shape(self) -> TensorShape:
        """The number of iterations in each dimension."""
        return TensorShape(*TensorShape(*map(_count, self._ranges)))

    def split_window(self, dimension: int, id: int, total: int) -> "Window":
        """Share number `id` of `total` along a dimension. The first shares take what is left over."""
        start, _, step = values = self._ranges[dim(dimension)]
        total = integer(total, "total", 1)
        id = dim(id, "id", total)
        if not step:
            raise ValueError(f"dimension {dimension} of the window has step 0, so it cannot be split")
        each, extra = divmod(_count(values), total)
        first, stop = (start + (each * share + min(share, extra)) * step for share in (id, id + 1))
        part = Window(self)
        part._put(dimension, (first, stop, step))
        part._split = self._ranges, dim(dimension), id, total
        return part

    def collapse_if_possible(
        self,
        full_window: "Window",
        first: int,
        last: int | c_bool = MAX_DIMS,
        has_collapsed: c_bool | None = None,
    ) -> "Window":
        """A copy, with dimensions `first` to `last - 1` merged into `first` if they can be.

        They can be if each covers all of `full_window`, from 0. Higher dimensions stay where they are.
        A `ctypes.c_bool`, after `last` or in its place, is set to whether they were: it is C++'s `bool *`.

        >>> full, has_collapsed = calculate_max_window(TensorShape(5, 4, 3)), c_bool()
        >>> full.collapse_if_possible(full, Window.DimY, has_collapsed), bool(has_collapsed)
        (<Window (0, 5, 1), (0, 12, 1)>, True)
        """
        if has_collapsed is None and isinstance(last, (c_bool, bool, list)):
            return self.collapse_if_possible(full_window, first, MAX_DIMS, cast(c_bool, last))
        if not isinstance(has_collapsed, c_bool | None):
            raise TypeError(
                f"has_collapsed is set by the call, so pass a ctypes.c_bool(), not {has_collapsed!r}"
            )
        merged = self._collapsed(full_window, first, last)
        if has_collapsed is not None:
            has_collapsed.value = merged is not None
        return Window(self) if merged is None else merged

    def collapse(self, full_window: "Window", first: int, last: int = MAX_DIMS) -> "Window":
        """As `collapse_if_possible`, but it raises if that is not possible."""
        merged = self._collapsed(full_window, first, last)
        if merged is None:
            raise ValueError(
                f"dimensions {first}..{last - 1} of {self!r} cannot be merged: each must cover "
                f"{full_window!r} from 0, with no gaps"
            )
        return merged

    def first_slice_window_1D(self) -> "Window":
        """The first row: every dimension above x is cut to its first position."""
        return self._first_slice(1)

    def first_slice_window_2D(self) -> "Window":
        return self._first_slice(2)

    def first_slice_window_3D(self) -> "Window":
        return self._first_slice(3)

    def first_slice_window_4D(self) -> "Window":
        return self._first_slice(4)

    def slide_window_slice_1D(self, slice: "Window") -> bool:
        """Move `slice` to the next row of this window, in place. False if it was the last."""
        return self._slide(slice, 1)

    def slide_window_slice_2D(self, slice: "Window") -> bool:
        return self._slide(slice, 2)

    def slide_window_slice_3D(self, slice: "Window") -> bool:
        return self._slide(slice, 3)

    def slide_window_slice_4D(self, slice: "Window") -> bool:
        return self._slide(slice, 4)

    def shift(self, dimension: int, shift_value: int) -> None:
        """Move both ends of a dimension."""
        self.adjust(dimension, shift_value, True)
        self.adjust(dimension, shift_value, False)

    def adjust(self, dimension: int, adjust_value: int, is_at_start: bool) -> None:
        """Move the start or the end of a dimension."""
        (start, end, step), by = self._ranges[dim(dimension)], integer(adjust_value, "the distance")
        self._put(dimension, (start + by, end, step) if is_at_start else (start, end + by, step))

    def scale(self, dimension: int, scale_value: float) -> None:
        """Multiply start, step and length, truncate them, and round the length up to whole steps."""
        (start, end, step), factor = self._ranges[dim(dimension)], float32(scale_value, "scale_value")
        start, length, scaled = (int(np.float32(value) * factor) for value in (start, end - start, step))
        if scaled < 1:
            raise ValueError(f"scaling step {step} by {scale_value} would make it {scaled}")
        self._put(dimension, (start, start + _round_up(length, scaled), scaled))

    def shift_dimensions(self, shift_value: int, start_dim: int = 0) -> "Window":
        """A copy without `shift_value` dimensions from `start_dim`; the higher ones move down."""
        first, count = dim(start_dim, "start_dim"), dim(shift_value, "shift_value", MAX_DIMS + 1)
        return Window._of(self._ranges[:first] + self._ranges[first + count :])

    def broadcast_if_dimension_le_one(self, shape: TensorShape | ITensorInfo) -> "Window":
        """A copy that stands still wherever `shape` has no more than one element."""
        pairs = zip(self._ranges, _shape_of(shape)._slots, strict=True)
        return Window._of([values if extent > 1 else _STILL for values, extent in pairs])

    def use_tensor_dimensions(self, shape: TensorShape, first_dimension: int = 0) -> None:
        """Cover `shape`, from `first_dimension` up to its rank."""
        for d in range(integer(first_dimension, "first_dimension", 0), len(_shape_of(shape))):
            self._put(d, (0, max(_shape_of(shape)[d], 1), 1))

    def __eq__(self, other: object) -> bool:
        return self._ranges == other._ranges if isinstance(other, Window) else NotImplemented

    def __repr__(self) -> str:
        used = max((d + 1 for d, values in enumerate(self._ranges) if values != _ONCE), default=1)
        return f"<Window {', '.join(map(str, self._ranges[:used]))}>"

    def _repr_html_(self) -> str | None:
        return draw(self)

    @staticmethod
    def _of(ranges: Iterable[Range]) -> "Window":
        window = object.__new__(Window)
        window._ranges = (*ranges, *(_ONCE,) * MAX_DIMS)[:MAX_DIMS]
        return window

    def _put(self, dimension: int, values: Range) -> None:
        d = dim(dimension)
        self._ranges = (*self._ranges[:d], values, *self._ranges[d + 1 :])

    def _collapsed(self, full_window: "Window", first: int, last: Any) -> "Window | None":
        full = expect(full_window, Window, "full_window")._ranges
        first, last = dim(first, "first"), dim(last, "last", MAX_DIMS + 1)
        outer = range(first + 1, last)
        start, end, step = self._ranges[first]
        factor = math.prod(self._ranges[d][1] for d in outer)
        gapless = step > 0 and end % step == 0 and (start, end) == (0, full[first][1]) == full[first][:2]
        if not all(self._ranges[d] == (0, full[d][1], 1) and full[d][0] == 0 for d in outer):
            return None
        if factor != 1 and not gapless:
            return None
        merged = Window(self)
        merged._put(first, (start, end * factor, step))
        for d in outer:
            merged._put(d, _ONCE)
        return merged

    def _first_slice(self, kept: int) -> "Window":
        return Window._of(self._ranges[:kept] + tuple(map(_first_position, self._ranges[kept:])))

    def _slide(self, part: "Window", kept: int) -> bool:
        now, first = expect(part, Window, "slice")._ranges, self._first_slice(kept)._ranges
        if any(start == end for start, end, _ in first[kept:]):
            return False
        for d in range(kept, MAX_DIMS):
            _, end, step = self._ranges[d]
            position = now[d][0] + step
            if step and position < end:
                part._ranges = (*now[:kept], *first[kept:d], (position, position + 1, 1), *now[d + 1 :])
                return True
        return False


def calculate_max_window(
    shape: TensorShape | ITensorInfo | ValidRegion,
    steps: Steps | None = None,
    skip_border: bool = False,
    border_size: PaddingSize | None = None,
) -> Window:
    """The window over a shape, an info's shape or a valid region.

    Along x and y it is rounded up to whole steps, so it may overshoot into the padding.

    >>> calculate_max_window(TensorShape(10, 3), Steps(4))
    <Window (0, 12, 4), (0, 3, 1)>
    """
    region = shape if isinstance(shape, ValidRegion) else ValidRegion(None, _shape_of(shape))
    steps = Steps() if steps is None else expect(steps, Steps, "steps")
    border = PaddingSize() if border_size is None else expect(border_size, PaddingSize, "border_size")
    top, right, bottom, left = border if skip_border else PaddingSize()
    ranges = []
    for d in range(max(len(region.anchor), len(region.shape), 1)):
        start, length, step = region.anchor[d], region.shape[d], steps[d] if d < 3 else 1
        if d < 2:
            before, after = (top, bottom) if d else (left, right)
            start, length = start + before, _round_up(max(length - before - after, 0), step)
        ranges.append((start, start + length, step))
    return Window._of(ranges)


def counted(window: Window) -> tuple[int, ...]:
    """The iterations in each dimension of a window that a loop is to run over."""
    expect(window, Window, "the window").validate()
    if not all(step for _, _, step in window._ranges):
        raise ValueError(f"a loop cannot run over {window!r}, which has a step of 0; only an Iterator's may")
    return tuple(map(_count, window._ranges))


def _shape_of(shape: Any) -> TensorShape:
    return shape._shape if isinstance(shape, ITensorInfo) else expect(shape, TensorShape, "shape")


def _count(values: Range) -> int:
    start, end, step = values
    return max(end - start, 0) // step if step else 1


def _first_position(values: Range) -> Range:
    """A range over only the first position, or over none if there is none."""
    start, end, step = values
    return start, start + (end > start or not step), 1


def _round_up(length: int, step: int) -> int:
    return round_up(length, step)
