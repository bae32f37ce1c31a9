"""Where values, their quants and their constants lie, in the fewest axes."""

from math import prod
from typing import NamedTuple

from armcl._lowbit.formats import DynamicScaling, Storage
from armcl._lowbit.packings import Packing, packing_of
from armcl._plan.extents import ceil_div
from armcl._plan.guard import check_bounds
from armcl._plan.layout import span_of
from armcl._plan.op import Rule, Scalar
from armcl._plan.records import Record

LONGEST = 1 << 30  # Axes merge up to this extent, since GPUs count along one in 32 bits.
# Rows of `LONG_ROW` values or more stay apart if, end to end, their blocks would split vectors of so many.
WHOLE_VECTORS, LONG_ROW = 16, 64
EXTREME_BYTES = 4  # An extreme is the bits of a float32.
GROUP_BYTES = 8  # A zero point and a scale.


class BlockAxis(NamedTuple):
    """Strides are in bytes. Those of the constants `a` and `b` lead from one block to the next."""

    extent: int
    block: int
    value_stride: int
    quant_stride: int
    a_stride: int
    b_stride: int

    @property
    def blocks(self) -> int:
        return ceil_div(self.extent, self.block)


class AxisEntry(Record):
    """A `BlockAxis`, as kernels read it."""

    extent: int
    block: int
    value_stride: int
    quant_stride: int
    a_stride: int
    b_stride: int


UNIT_AXIS = BlockAxis(1, 1, 0, 0, 0, 0)
NO_VALUES = UNIT_AXIS, UNIT_AXIS._replace(extent=0)  # The axes of an empty array.


class QuantPlan(NamedTuple):
    """`rule` takes values to quants if it `quantizes`, and otherwise back.

    There are at least two `axes`. Along the last, the columns, a row of quants lies in pieces of `unit`
    bytes, `quant_stride` apart. The one before it, the rows, is that of the others along which values lie
    nearest.
    """

    axes: tuple[BlockAxis, ...]
    quantizes: bool
    rule: Rule
    storage: Storage
    unit: int
    constants: tuple[Scalar, ...]  # The types of `a` and `b`. GGUF has none, unless `a` is an importance.
    block_count: int
    dynamic: DynamicScaling | None  # With this, `a` and `b` are dense results.
    fractional: bool  # Whether zero points are floats that nothing has checked to be whole.
    # If columns name their groups, how many there are. Then `a` has each column's, as an int32 that kernels
    # hold below this, and `b` has for each row the zero point and the scale of each group, as float32.
    groups: int = 0

    @property
    def rows(self) -> BlockAxis:
        return self.axes[-2]

    @property
    def columns(self) -> BlockAxis:
        return self.axes[-1]

    @property
    def packing(self) -> Packing | None:
        """If it writes one of GGUF's types by a search."""
        ggml = self.storage.ggml
        return packing_of(ggml, bool(self.constants)) if ggml and self.quantizes else None

    @property
    def value_type(self) -> Scalar:
        return self.rule.src if self.quantizes else self.rule.dst

    @property
    def value_count(self) -> int:
        return prod([axis.extent for axis in self.axes])

    @property
    def traffic(self) -> int:
        return self.value_count * self.value_type.size + self.storage.bytes_of(self.value_count)

    @property
    def is_transposed(self) -> bool:
        """Whether values lie nearer from row to row than along one."""
        return self.rows.extent > 1 and abs(self.rows.value_stride) < abs(self.columns.value_stride)

    def quant_offset(self, column: int) -> int:
        return self.storage.bytes_of(column) // self.unit * self.columns.quant_stride

    def for_extremes(self) -> "QuantPlan":
        """With each block's two extremes in the place of `a` and `b`."""
        scale, _ = self.constants
        strides = [axis.a_stride // scale.size * EXTREME_BYTES for axis in self.axes]
        axes = [
            axis._replace(a_stride=one, b_stride=one) for axis, one in zip(self.axes, strides, strict=True)
        ]
        return self._replace(axes=tuple(axes))

    def check(
        self, values: tuple[int, int], quants: tuple[int, int], constants: list[tuple[int, int]]
    ) -> None:
        """The guard: hold it to the reach of each array."""
        reaches = [(axis.extent - 1) * axis.value_stride for axis in self.axes]
        check_bounds("a walk over values", span_of(reaches, self.value_type.size), values)
        units = self.storage.bytes_of(self.columns.extent) // self.unit
        reaches = [(axis.extent - 1) * axis.quant_stride for axis in self.axes[:-1]]
        reaches.append((units - 1) * self.columns.quant_stride)
        check_bounds("a walk over quants", span_of(reaches, self.unit), quants)
        for side, (kind, owned) in enumerate(zip(self.constants, constants, strict=True)):
            reaches = [(axis.blocks - 1) * (axis.b_stride if side else axis.a_stride) for axis in self.axes]
            size = self.groups * GROUP_BYTES if side and self.groups else kind.size
            check_bounds("a walk over constants", span_of(reaches, size), owned)


def merged(axes: list[BlockAxis], storage: Storage, value_size: int, unit: int) -> tuple[BlockAxis, ...]:
    """A plan's axes, from one for each of an array's. None of those is empty."""
    axes = [
        axis._replace(block=axis.extent, a_stride=0, b_stride=0) if axis.blocks == 1 else axis
        for axis in axes
    ]
    is_packed_along_last = bool(axes) and (storage.quants > 1 or unit < storage.nbytes)
    last = [axes.pop()] if is_packed_along_last else []
    axes = sorted([axis for axis in axes if axis.extent > 1], key=lambda axis: -abs(axis.quant_stride)) + last

    columns = axes.pop() if axes else BlockAxis(1, 1, value_size, unit, 0, 0)
    while axes and (longer := _longer_row(axes[-1], columns, storage, unit)):
        columns = longer
        axes.pop()
    others: list[BlockAxis] = []  # Innermost first.
    for axis in reversed(axes):
        if others and (both := _joined(axis, others[-1], others[-1].extent)):
            others[-1] = both
        else:
            others.append(axis)
    rows = min(others, key=lambda axis: abs(axis.value_stride), default=UNIT_AXIS)
    return *[axis for axis in reversed(others) if axis is not rows], rows, columns


def _longer_row(outer: BlockAxis, columns: BlockAxis, storage: Storage, unit: int) -> BlockAxis | None:
    both = _joined(outer, columns, storage.bytes_of(columns.extent) // unit)
    if both is None or columns.extent % storage.quants:
        return None
    splits_vectors = columns.blocks == 1 < both.blocks and both.block % WHOLE_VECTORS != 0
    return None if splits_vectors and columns.extent >= LONG_ROW else both


def _joined(outer: BlockAxis, inner: BlockAxis, quant_steps: int) -> BlockAxis | None:
    """One axis with the values and blocks of both, if there is one. `inner` takes so many quant strides."""
    extent = outer.extent * inner.extent
    values_follow = outer.value_stride == inner.extent * inner.value_stride
    if extent > LONGEST or not values_follow or outer.quant_stride != quant_steps * inner.quant_stride:
        return None
    if inner.blocks == 1:
        block = outer.block * inner.extent
        return inner._replace(extent=extent, block=block, a_stride=outer.a_stride, b_stride=outer.b_stride)
    constants_follow = (
        outer.a_stride == inner.a_stride * inner.blocks and outer.b_stride == inner.b_stride * inner.blocks
    )
    if constants_follow and outer.block == 1 and inner.extent % inner.block == 0:
        return inner._replace(extent=extent)
    return None
