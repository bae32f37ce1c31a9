"""Functions that put one tensor's elements in another order. `a` is the input as NumPy sees it."""

from collections.abc import Sequence
from math import prod
from typing import Any

from armcl._acl.core.arguments import MAX_DIMS, integer, is_many
from armcl._acl.core.datatypes import DataLayoutDimension, DataType, get_data_layout_dimension_index
from armcl._acl.core.dimensions import TensorShape
from armcl._acl.core.views import View, changed, matched
from armcl._acl.core.window import Window
from armcl._acl.operators.function import Function
from armcl._acl.operators.moves import Moves
from armcl._acl.operators.slicing import windowed
from armcl._plan.layout import Layout

_WIDTH, _HEIGHT, _CHANNEL = (DataLayoutDimension[name] for name in ("WIDTH", "HEIGHT", "CHANNEL"))


class NECopy(Function):
    """`(input, output, dst_window=None)`: copy into a tensor of the same type, whatever their padding.

    The output has the input's shape, or `dst_window` is a part of it that has. Quantization is ignored.
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any, dst_window: Window | None = None) -> None:
        src = moves.read(input)
        dst = moves.write(output, result=moves.like(src, src.shape) if dst_window is None else None)
        moves.check_alike(src, dst, quantization=False)
        dst = windowed(dst, dst_window, "dst_window")
        if dst.shape != src.shape:
            raise ValueError(f"dst_window is {dst_window!r}, but must cover {TensorShape(*src.shape)!r}")
        moves.move(src, dst)


class NETranspose(Function):
    """`(input, output)`: swap dimensions 0 and 1, as `a.swapaxes(-1, -2)`.

    >>> import numpy as np
    >>> from armcl import Tensor
    >>> src, dst, function = Tensor.from_numpy(np.arange(6).reshape(2, 3)), Tensor(), NETranspose()
    >>> function.configure(src, dst)
    >>> dst.allocator().allocate()
    >>> function.run()
    >>> np.asarray(dst).tolist()
    [[0, 3], [1, 4], [2, 5]]
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any) -> None:
        src = moves.read(input).ordered(1, 0)
        moves.move(src, moves.result(output, src, src.shape))


class NEReshapeLayer(Function):
    """`(input, output)`: the elements in order, in the shape that the output already has."""

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any) -> None:
        src, dst = moves.read(input), moves.write(output)
        if prod(src.shape) != prod(dst.shape):
            raise ValueError(
                f"output is {moves.info_of(dst)._shape!r}, but must have a shape of {prod(src.shape)} "
                f"elements, as input's {moves.info_of(src)._shape!r} does"
            )
        moves.check_alike(src, dst)
        if pair := matched(src, dst):
            moves.move(*pair)
        else:  # Both have gaps, and the rows of neither are whole rows of the other.
            dense = moves.scratch(src.shape, src.itemsize)
            moves.move(src, dense)
            moves.move(View(dense.slot, 0, *Layout.dense(dst.shape, dst.itemsize, "F")), dst)


class NEReverse(Function):
    """`(input, output, axis, use_inverted_axis=False)`: flip some dimensions, as `numpy.flip`.

    `axis` is a 1-D tensor of U32 or S32, which each run reads. Negative entries count back from the input's
    `num_dimensions()`. With `use_inverted_axis`, 0 is the outermost of those.
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any, axis: Any, use_inverted_axis: bool = False) -> None:
        src, axes = moves.read(input), moves.info(axis, "axis")
        if axes.data_type() not in (DataType.U32, DataType.S32) or axes.num_channels() != 1:
            raise TypeError(f"axis is {axes!r}, but must hold U32 or S32, in one channel")
        if axes._shape._needed() > 1 or axes.dimension(0) > MAX_DIMS:
            raise ValueError(f"axis is {axes._shape!r}, but must be 1-D, with at most {MAX_DIMS} entries")
        dst, rank = moves.result(output, src, src.shape), moves.info_of(src).num_dimensions()
        entries, count = moves.values(axis, "axis"), rank if use_inverted_axis else MAX_DIMS
        if not all(-rank <= d < count for d in entries):
            raise ValueError(f"axis holds {entries}, but input's dimensions are {-rank} to {count - 1}")
        for d in {d + rank * (d < 0) for d in entries}:
            src = src.flipped(rank - 1 - d if use_inverted_axis else d)
        moves.move(src, dst)


class NETile(Function):
    """`(input, output, multiples)`: `np.tile(a, multiples[::-1])`, since x comes first."""

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any, multiples: Sequence[int]) -> None:
        if not is_many(multiples) or not 1 <= len(multiples) <= MAX_DIMS:
            raise ValueError(f"multiples is {multiples!r}, but must be a list of 1 to {MAX_DIMS} counts")
        src, counts = moves.read(input), [integer(n, f"multiples[{d}]", 1) for d, n in enumerate(multiples)]
        shape = changed(src.shape, {d: src.shape[d] * count for d, count in enumerate(counts)})
        dst = moves.result(output, src, shape)
        for d, count in enumerate(counts):
            src, dst = src.appended(count), dst.outer(d, count)
        moves.move(src, dst)


class NESpaceToDepthLayer(Function):
    """`(input, output, block_shape)`: move square blocks of pixels into the channels.

    Channel `c` at `(dx, dy)` in its block becomes `(dy * block_shape + dx) * C + c`. The input's
    `DataLayout` says which dimension is which.
    """

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any, block_shape: int) -> None:
        src, n = moves.read(input), integer(block_shape, "block_shape", 1)
        x, y, c = _role(moves, src, _WIDTH, n), _role(moves, src, _HEIGHT, n), _role(moves, src, _CHANNEL)
        shape = changed(src.shape, {x: src.shape[x] // n, y: src.shape[y] // n, c: src.shape[c] * n * n})
        moves.move(src.inner(y, n).inner(x, n), moves.result(output, src, shape).outer(c, n).outer(c, n))


class NEDepthToSpaceLayer(Function):
    """`(input, output, block_shape)`: the inverse of `NESpaceToDepthLayer`, which ONNX calls DCR order."""

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any, block_shape: int) -> None:
        src, n = moves.read(input), integer(block_shape, "block_shape", 1)
        x, y, c = _role(moves, src, _WIDTH), _role(moves, src, _HEIGHT), _role(moves, src, _CHANNEL, n * n)
        shape = changed(src.shape, {x: src.shape[x] * n, y: src.shape[y] * n, c: src.shape[c] // (n * n)})
        moves.move(src.outer(c, n).outer(c, n), moves.result(output, src, shape).inner(y, n).inner(x, n))


class NEChannelShuffleLayer(Function):
    """`(input, output, num_groups)`: channel `k` of group `g` becomes channel `k * num_groups + g`."""

    @staticmethod
    def _define(moves: Moves, input: Any, output: Any, num_groups: int) -> None:
        src, groups = moves.read(input), integer(num_groups, "num_groups", 1)
        c = _role(moves, src, _CHANNEL, groups)
        moves.move(src.outer(c, groups), moves.result(output, src, src.shape).inner(c, groups))


def _role(moves: Moves, src: View, role: DataLayoutDimension, factor: int = 1) -> int:
    """The dimension that has this role, whose extent must be a multiple of `factor`."""
    info = moves.info_of(src)
    d = get_data_layout_dimension_index(info.data_layout(), role)
    if src.shape[d] % factor:
        raise ValueError(
            f"input is {info._shape!r}, whose {role.name} as {info.data_layout().name} is {src.shape[d]}, "
            f"but that must be a multiple of {factor}"
        )
    return d
