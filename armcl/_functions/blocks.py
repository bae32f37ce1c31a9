"""The requests of calls on low-bit tensors, and what they become on a Dask array."""

from dataclasses import dataclass, replace
from itertools import accumulate
from math import isnan, lcm, prod
from typing import Any

import numpy as np

from armcl._arrays import source
from armcl._arrays.operand import Operand, name_of
from armcl._cpu.runtime import threads
from armcl._jobs.coding import Coded, Shapes
from armcl._jobs.constants import Values, given, table
from armcl._jobs.prepared import Prepared
from armcl._jobs.results import Request, deliver
from armcl._jobs.work import Recipe, Work
from armcl._lowbit.formats import Code
from armcl._plan.axes import Axes, as_axes
from armcl._plan.layout import RawLayout
from armcl._plan.op import CONSTANT_NAMES, NARROW, WIDENED, Change, Shape, Step, checked_scalar


def held_in(name: str, src: Operand, out: Any) -> tuple[str, str]:
    """The dtype of an array that holds elements of a type one by one, and their `Scalar`'s name there."""
    if name not in NARROW:
        return name, name
    own = src.lazy or isinstance(src.array, np.ndarray)
    if out is not None:
        own = name_of(getattr(out, "dtype", "")) not in ("int8", "uint8")
    return (name, name) if own else (byte_for(name), WIDENED.get(name, name))


def byte_for(name: str) -> str:
    return "int8" if name in WIDENED else "uint8"


@dataclass(frozen=True)
class Held(Recipe):
    """A conversion to a type that its result holds in int8 or uint8."""

    axes: Axes
    scalar: str

    def prepare(self, src: Any, dst: RawLayout | str, change: Any, device: Any) -> Work:
        return Prepared(src, self.axes, dst, (*change[:2], self.scalar, *change[3:]), device)  # type: ignore[arg-type]


def code_of(name: str, packed: bool) -> Code:
    scalar = checked_scalar(name, "the result")
    if packed and (scalar.bits >= 8 or name == "bool"):
        raise ValueError(f"{name} cannot be packed; leave packed unset, or choose one of {', '.join(NARROW)}")
    return Code.of(scalar, packed)


def checked_block(block: Any, channel: int | None, rank: int) -> Shape | None:
    if block is None:
        return None
    if channel is not None:
        raise ValueError(f"block is {block!r} and channel_axis is {channel}; pass only one of them")
    extents = as_axes(block, "block")
    if min(extents, default=1) < 1 or isinstance(block, (bool, np.bool_)):
        raise ValueError(f"block is {block!r}; its extents must be whole numbers from 1 up")
    return (1,) * (rank - 1) + extents if np.ndim(block) == 0 and not hasattr(block, "__next__") else extents


def with_constants(
    src: Operand, recipe: "Blocks", step: Step, dtype: str, channel: int | None, out: Any, *both: Any
) -> Request:
    read = given if recipe.block is None else table
    (a, a_shape), (b, b_shape) = map(read, CONSTANT_NAMES[step], both, (src, src))
    tables = [(one.layout, one.dtype_name()) if isinstance(one, Operand) else None for one in (a, b)]
    change = step, src.dtype_name(), dtype, (), channel, a_shape, b_shape
    return src, replace(recipe, tables=tuple(tables)), out, "C", change, a, b


@dataclass(frozen=True)
class Blocks(Coded):
    def lazily(self, src: Any, change: Any, a: Values, b: Values) -> Any:
        if any(map(isnan, src.layout[0])):
            raise ValueError(
                f"x, of shape {src.layout[0]}, has chunks of unknown size; call x.compute_chunk_sizes() first"
            )
        shapes = self.shapes(src.layout[0], src.layout[2], change)
        view, (step, _, dtype, _, channel, *_) = src.reordered(shapes.axes), change
        plain, result = self._chunks(view.chunks, shapes, src.layout[2])
        counts = [
            tuple([-(-extent // each) for extent in extents]) if each else (1,)
            for extents, each in zip(plain, shapes.block, strict=True)
        ]
        constants = (
            []
            if a is None
            else [
                self._chunked(src, one, shape, counts) for one, shape in zip((a, b), change[5:], strict=True)
            ]
        )
        outputs = [(dtype, result)]
        if self.finding:
            outputs += [(name, counts) for name in (self.finding.scale, self.finding.zero_point)]
        outputs = [(src.dtype_named(name), chunks) for name, chunks in outputs]
        q, *found = src.mapped_with(
            view, "armcl-code", code_chunk, (self, shapes.axes, step, dtype, channel), constants, outputs
        )
        return (q, *[one.reshape(shapes.constants) for one in found]) if found else q

    def _chunks(
        self, chunks: tuple[Shape, ...], shapes: Shapes, size: int
    ) -> tuple[list[Shape], list[Shape]]:
        """Those of the elements and of the result, once each is known to hold whole blocks and bytes."""
        code, plain, better = self.code, list(chunks), list(chunks)
        rows = len(chunks) - 1 if self.encodes else shapes.axes.index(len(chunks) - 1) if chunks else 0
        in_bytes = not self.encodes and (code.elements > 1 or size < code.nbytes)
        for axis, (extents, each) in enumerate(zip(chunks, shapes.block, strict=True)):
            least = lcm(
                each or (shapes.plain[axis] if self.finding else 0) or 1, code.elements if axis == rows else 1
            )
            if axis == rows and in_bytes:
                least = code.bytes_of(least) // size
                plain[axis] = tuple([extent * size // code.nbytes * code.elements for extent in extents])
            if any(edge % least for edge in accumulate(extents[:-1])):
                better[axis] = (min(-(-max(extents) // least) * least, sum(extents)),)
        if better != list(chunks):
            have, want = (
                [max(one[shapes.axes.index(axis)]) for axis in range(len(chunks))] for one in (chunks, better)
            )
            raise ValueError(
                f"x has chunks of {tuple(have)}, which cut through blocks that share a scale or a byte; "
                f"pass x.rechunk({tuple(want)})"
            )
        if self.encodes and shapes.result != shapes.plain:
            return plain, [*plain[:-1], tuple(map(code.bytes_of, plain[-1]))]
        return plain, plain

    def _chunked(self, src: Any, values: Values, shape: Shape, counts: list[Shape]) -> Any:
        """One number as it is, and more with a chunk for each of those of `x`."""
        if isinstance(values, Operand):
            values = values.array
        elif prod(shape) == 1:
            return np.ravel(values)[0].item()
        return src.chunked(values, counts)


def code_chunk(
    recipe: Blocks, axes: Axes, step: Step, dtype: str, channel: int | None, chunk: Any, *constants: Any
) -> Any:
    """`chunk` comes reordered. Found constants get an axis for each of the result's."""
    src = source(chunk.transpose([axes.index(axis) for axis in range(len(axes))]))
    change: Change = step, src.dtype_name(), dtype, (), channel, (), ()
    request: Request = src, recipe, None, "C", change, None, None
    with threads.alone():
        result = deliver(
            *with_constants(src, recipe, step, dtype, channel, None, *constants) if constants else request
        )
    if recipe.finding and recipe.block is None:
        shape = [
            -1 if channel is not None and axis == channel % len(axes) else 1 for axis in range(len(axes))
        ]
        return result[0], *[found.reshape(shape) for found in result[1:]]
    return result
