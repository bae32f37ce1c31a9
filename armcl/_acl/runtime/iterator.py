"""Walk a window over tensors: in Python, or with a compiled function."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from armcl._acl.core.arguments import MAX_DIMS, dim, expect
from armcl._acl.core.datatypes import DataType, numpy_dtype
from armcl._acl.core.dimensions import Coordinates
from armcl._acl.core.geometry import check_reach
from armcl._acl.core.window import Window, counted
from armcl._acl.runtime.tensor import ITensor, as_tensor
from armcl._arrays.memory import Bytes
from armcl._process.imported import is_instance
from armcl._process.loading import on_first_use


class Iterator:
    """A position in a tensor that follows a window loop. Its own window gives its start and its steps.

    It sees the tensor's layout and memory as they are when it is made.
    """

    def __init__(self, tensor: ITensor, window: Window) -> None:
        info = as_tensor(tensor, "tensor").info()
        self._shape, self._reach = info.tensor_shape(), info._reach()
        self._geometry, self._memory = tensor._padded("an Iterator's tensor")
        self._ranges = expect(window, Window, "window")._ranges
        rank = len(self._shape)
        if rank and any(start or end != step for start, end, step in self._ranges[rank:]):
            raise ValueError(f"{window!r} has more dimensions than {self._shape!r}")
        self._jumps = [
            step * stride for (_, _, step), stride in zip(self._ranges, self._geometry.strides, strict=True)
        ]
        first = self._geometry.offset_of(tuple(start for start, _, _ in self._ranges))
        self._starts = [first - self._geometry.offset] * MAX_DIMS  # Of the present row, plane and so on.

    def offset(self) -> int:
        """In bytes, from the tensor's first element."""
        return self._starts[0]

    def ptr(self) -> Bytes:
        """The bytes of the tensor's buffer from this position onwards."""
        at = self._geometry.offset + self._starts[0]
        if not 0 <= at <= self._memory.nbytes - self._geometry.itemsize:
            raise IndexError(f"the iterator is at byte {at}, outside a buffer of {self._memory.nbytes}")
        return self._memory.array[at:]

    def increment(self, dimension: int) -> None:
        """Take a step in one dimension, and go back to the start of all those below it."""
        d = dim(dimension)
        self._starts[: d + 1] = [self._starts[d] + self._jumps[d]] * (d + 1)

    def reset(self, dimension: int) -> None:
        """Go back to the start of one dimension and of all those below it."""
        d = dim(dimension, count=MAX_DIMS - 1)
        self._starts[: d + 1] = [self._starts[d + 1]] * (d + 1)

    def _elements(self, counts: Sequence[int], width: int) -> np.ndarray[Any, Any]:
        """`width` elements from the start, once every position of a loop is known to have as many."""
        geometry, along = self._geometry, min(self._ranges[0][2], 1)
        bounds = [
            (start, start + (n - 1) * step) for (start, _, step), n in zip(self._ranges, counts, strict=True)
        ]
        first = geometry.offset_of(tuple(low for low, _ in bounds))
        bounds[0] = bounds[0][0], bounds[0][1] + (width - 1) * along
        check_reach("the window", bounds, self._shape, self._reach)
        half = geometry.data_type in (DataType.F16, DataType.BFLOAT16)  # Numba has neither on the CPU.
        dtype = np.dtype(np.uint16) if half else numpy_dtype(geometry.data_type)
        axes = 1 if geometry.channels == 1 else 2
        shape, strides = (width, geometry.channels), (geometry.strides[0] * along, dtype.itemsize)
        return np.ndarray(shape[:axes], dtype, self._memory.array, first, strides[:axes])


def execute_window_loop(w: Window, function: Callable[[Coordinates], object], *iterators: Iterator) -> None:
    """Call `function(coords)` at each position of a window, x fastest, moving the iterators along.

    This runs at Python's speed; `execute_window_kernel` is the compiled form. The iterators end
    where they began.
    """
    counted(w)
    if _is_jitted(function):
        raise TypeError("execute_window_loop calls Python functions; for @njit, use execute_window_kernel")
    before = [list(expect(iterator, Iterator, "an iterator")._starts) for iterator in iterators]

    def loop(d: int, outer: tuple[int, ...]) -> None:
        for position in range(*w._ranges[d]):
            if d:
                loop(d - 1, (position, *outer))
            else:
                function(Coordinates._of((position, *outer)))
            for iterator in iterators:
                iterator.increment(d)

    try:
        loop(MAX_DIMS - 1, ())
    finally:
        for iterator, starts in zip(iterators, before, strict=True):
            iterator._starts = starts


def execute_window_kernel(
    w: Window, function: Callable[..., object], *tensors: ITensor | Iterator, args: Sequence[Any] = ()
) -> None:
    """Call an `@njit` function at each position of a window, x fastest, from a compiled loop.

    The call is `function(coords, *elements, *args)`. `coords` is a tuple of six integers, x first.
    Each tensor gives an array of the elements of this step along x: 1-D, or `(step, channels)` if it
    has several channels. F16 and BFLOAT16 come as uint16. Pass an `Iterator` to give a tensor a window
    of its own, as for a broadcast. Every position is checked against the tensors and their padding
    before the first call. The loop runs on the calling thread, without the GIL.

    >>> import numba
    >>> from armcl import Tensor, calculate_max_window
    >>> @numba.njit
    ... def number(coords, out, scale):
    ...     out[0] = coords[0] + scale * coords[1]
    >>> tensor = Tensor.from_numpy(np.zeros((2, 3), np.int32))
    >>> execute_window_kernel(calculate_max_window(tensor.info()), number, tensor, args=(10,))
    >>> np.asarray(tensor).tolist()
    [[0, 1, 2], [10, 11, 12]]
    """
    counts = counted(w)
    if not _is_jitted(function):
        raise TypeError(
            f"execute_window_kernel needs a function decorated with numba.njit, not {function!r}; "
            "for a Python function, use execute_window_loop"
        )
    iterators = [item if isinstance(item, Iterator) else Iterator(item, w) for item in tensors]
    if 0 in counts:
        return
    starts, _, steps = zip(*w._ranges, strict=True)
    firsts = tuple(iterator._elements(counts, steps[0]) for iterator in iterators)
    jumps = np.zeros((MAX_DIMS, len(iterators)), np.int64)
    for i, iterator in enumerate(iterators):
        jumps[:, i] = [jump if n > 1 else 0 for jump, n in zip(iterator._jumps, counts, strict=True)]
    dense = all(a.shape == (1,) and jump == a.itemsize for a, jump in zip(firsts, jumps[0], strict=True))
    visit = _visit().visitor(dense)
    visit(function, counts, starts, steps, firsts, jumps, tuple(args))


def _is_jitted(function: object) -> bool:
    return is_instance(function, "numba.core.dispatcher", "Dispatcher")


@on_first_use
def _visit() -> ModuleType:
    from armcl._cpu import visit

    return visit
