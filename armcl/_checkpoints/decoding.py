"""Views of a layer's tensors, whichever library and device they have, and armcl's own work on those."""

from math import prod
from typing import NamedTuple

from armcl._arrays.operand import Operand
from armcl._jobs.constants import Constants
from armcl._jobs.quantizing import Quantization, Table
from armcl._jobs.work import move, unchanged
from armcl._lowbit.formats import Storage
from armcl._plan.axes import Axes
from armcl._plan.extents import Shape
from armcl._plan.layout import Layout
from armcl._plan.op import SCALARS, SIZES, Change, Scalar, Step


class Part(NamedTuple):
    """Each view lies within the elements of the part that it comes from."""

    operand: Operand
    dtype: str

    @property
    def array(self) -> object:
        return self.operand.array

    @property
    def layout(self) -> Layout:
        return Layout.of(*self.operand.layout)

    @property
    def shape(self) -> Shape:
        return self.operand.shape

    def transposed(self, axes: Axes = (1, 0)) -> "Part":
        return self._with(self.layout.transposed(axes))

    def at(self, axis: int, position: int) -> "Part":
        """Without that axis."""
        shape, strides, itemsize = self.layout
        own = [(*one[:axis], *one[axis + 1 :]) for one in (shape, strides)]
        return self._with(Layout(own[0], own[1], itemsize), range(shape[axis])[position] * strides[axis])

    def cut(self, length: int) -> "Part":
        """The start of its last axis."""
        layout = self.layout
        return self._with(layout._replace(shape=(*layout.shape[:-1], min(length, layout.shape[-1]))))

    def reshaped(self, *shape: int, dtype: str | None = None) -> "Part":
        """Its little-endian bytes in C order, perhaps as another type. It is copied only if it must be."""
        dense, dtype = self.dense(), dtype or SCALARS[self.dtype].name
        if prod(shape) * SIZES[dtype] != prod(self.shape) * self.operand.itemsize:
            raise ValueError(f"{self.dtype} of shape {self.shape} cannot be seen as {dtype} of shape {shape}")
        return Part(dense.operand.part(0, Layout.dense(shape, SIZES[dtype])), dtype)

    def as_bytes(self) -> "Part":
        return self.reshaped(*self.shape[:-1], self.shape[-1] * self.operand.itemsize, dtype="uint8")

    def dense(self) -> "Part":
        (shape, strides, itemsize), scalar = self.layout, SCALARS[self.dtype]
        wanted = Layout.dense(shape, itemsize).strides
        is_dense = all(
            own == want for own, want, extent in zip(strides, wanted, shape, strict=True) if extent > 1
        )
        return self if is_dense and not scalar.swapped else self.copy_to(self.scratch(shape, scalar.name))

    def scratch(self, shape: Shape, dtype: str = "float32") -> "Part":
        return Part(self.operand.scratch(Layout.dense(shape, SIZES[dtype])), dtype)

    def copy_to(self, out: "Part") -> "Part":
        change = None if out.dtype == self.dtype else Change(Step.CAST, self.dtype, out.dtype)
        move(self.operand, unchanged(self.shape), out.operand, change)
        return out

    def _with(self, layout: Layout, offset: int = 0) -> "Part":
        return Part(self.operand.part(offset, layout), self.dtype)


def codes_of(name: str, packed: bool = True, swaps_nibbles: bool = False) -> Storage:
    return Storage.of(Scalar(name), packed)._replace(swaps_nibbles=swaps_nibbles)


def decode(
    codes: Part,
    storage: Storage,
    out: Part,
    scale: Part | float = 1,
    offset: Part | float = 0,
    block: Shape | None = None,
    step: Step = Step.AFFINE,
) -> Part:
    """`(code - offset) * scale`, or what `step` says. All have the axes of `codes`, whose rows are bytes."""
    offsets, scales = [one.operand if isinstance(one, Part) else one for one in (offset, scale)]
    a, b = (Table(one.layout, one.dtype) if isinstance(one, Part) else None for one in (offset, scale))
    a_shape, b_shape = (one.shape if isinstance(one, Part) else () for one in (offset, scale))
    recipe = Quantization(False, storage, unchanged(out.shape), block, (a, b), row_length=out.shape[-1])
    change = Change(step, storage.name, out.dtype, a_shape=a_shape, b_shape=b_shape)
    move(codes.operand, recipe, out.operand, change, Constants(offsets, scales))
    return out


def decode_by_group(codes: Part, storage: Storage, out: Part, groups: Part, pairs: Part) -> Part:
    """For a matrix. `groups` has each column's, and `pairs` each row's offset and scale in each group."""
    tables = Table(groups.layout, groups.dtype), Table(pairs.layout, pairs.dtype)
    recipe = Quantization(
        False, storage, (0, 1), tables=tables, row_length=out.shape[1], groups=pairs.shape[1]
    )
    change = Change(Step.AFFINE, storage.name, out.dtype)
    move(codes.operand, recipe, out.operand, change, Constants(groups.operand, pairs.operand))
    return out
