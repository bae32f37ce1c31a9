"""Where plain elements, their codes and their constants lie, in the fewest axes."""

from math import prod
from typing import NamedTuple

from armcl._lowbit.formats import Code, Finding
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Span, span_of
from armcl._plan.op import Rule, Scalar

LONGEST = 1 << 30  # Axes merge up to this extent, since GPUs count along one in 32 bits.
WHOLE_VECTORS, LONG_ROW = (
    16,
    64,
)  # Rows this long stay apart if, end to end, their blocks would split vectors.


class Axis(NamedTuple):
    """Strides are in bytes. Those of the constants `a` and `b` lead from one block to the next."""

    extent: int
    block: int
    plain: int
    coded: int
    a: int
    b: int

    @property
    def blocks(self) -> int:
        return -(-self.extent // self.block)


UNIT = Axis(1, 1, 0, 0, 0, 0)


class Grid(NamedTuple):
    """`rule` takes plain elements to codes if it `encodes`, and otherwise back.

    There are at least two `axes`. Along the last, a row of codes lies in pieces of `unit` bytes, `coded`
    apart. Along the one before it, plain elements lie nearest. With a `finding`, `a` and `b` are dense
    results.
    """

    axes: tuple[Axis, ...]
    encodes: bool
    rule: Rule
    code: Code
    unit: int
    constants: tuple[Scalar, ...]  # The types of `a` and `b`. GGUF has none.
    finding: Finding | None
    fractional: bool  # Whether zero points are floats that nothing has checked to be whole.

    @property
    def plain(self) -> Scalar:
        return self.rule.src if self.encodes else self.rule.dst

    @property
    def elements(self) -> int:
        return prod([axis.extent for axis in self.axes])

    @property
    def traffic(self) -> int:
        return self.elements * self.plain.size + self.code.bytes_of(self.elements)

    @property
    def is_transposed(self) -> bool:
        """Whether plain elements lie nearer from row to row than along one."""
        rows, columns = self.axes[-2:]
        return rows.extent > 1 and abs(rows.plain) < abs(columns.plain)

    def coded_offset(self, column: int) -> int:
        return self.code.bytes_of(column) // self.unit * self.axes[-1].coded

    def measuring(self) -> "Grid":
        """With `a` and `b` as each block's two 32-bit extremes, in place of its results."""
        size = self.constants[0].size
        axes = [axis._replace(a=axis.a // size * 4, b=axis.a // size * 4) for axis in self.axes]
        return self._replace(axes=tuple(axes))

    def check(self, owned: list[tuple[int, int]]) -> None:
        """Hold it to the reaches of the plain side, the coded side and the constants."""
        *outer, last = self.axes
        units = self.code.bytes_of(last.extent) // self.unit
        touched: list[Span] = [
            span_of([(axis.extent - 1) * axis.plain for axis in self.axes], self.plain.size),
            span_of(
                [*[(axis.extent - 1) * axis.coded for axis in outer], (units - 1) * last.coded], self.unit
            ),
            *[
                span_of([(axis.blocks - 1) * axis[4 + side] for axis in self.axes], kind.size)
                for side, kind in enumerate(self.constants)
            ],
        ]
        for name, span, own in zip(
            ("elements", "codes", "constants", "constants"), touched, owned, strict=False
        ):
            check_bounds(f"a walk over {name}", span, own)


def merged(axes: list[Axis], code: Code, size: int, unit: int) -> tuple[Axis, ...]:
    """From an axis for each of an array's, none of them empty. A plain element has `size` bytes."""
    axes = [axis._replace(block=axis.extent, a=0, b=0) if axis.blocks == 1 else axis for axis in axes]
    fixed = [axes.pop()] if axes and (code.elements > 1 or unit < code.nbytes) else []
    axes = sorted([axis for axis in axes if axis.extent > 1], key=lambda axis: -abs(axis.coded)) + fixed
    found = [axes.pop() if axes else Axis(1, 1, size, unit, 0, 0)]
    for axis in reversed(axes):
        inner, is_row = found[-1], len(found) == 1
        steps = code.bytes_of(inner.extent) // unit if is_row else inner.extent
        both = (
            _joined(axis, inner) if axis[2:4] == (inner.extent * inner.plain, steps * inner.coded) else None
        )
        if both and is_row:
            splits = (
                inner.blocks == 1 < both.blocks and both.block % WHOLE_VECTORS and inner.extent >= LONG_ROW
            )
            both = None if splits or inner.extent % code.elements else both
        found[-1:] = [both] if both else [inner, axis]
    last, *others = found
    rows = min(others, key=lambda axis: abs(axis.plain), default=UNIT)
    return *[axis for axis in reversed(others) if axis is not rows], rows, last


def _joined(outer: Axis, inner: Axis) -> Axis | None:
    """One axis with the blocks of both, if there is one."""
    extent = outer.extent * inner.extent
    if extent > LONGEST:
        return None
    if inner.blocks == 1:
        return inner._replace(extent=extent, block=outer.block * inner.extent, a=outer.a, b=outer.b)
    follows = (outer.a, outer.b) == (inner.a * inner.blocks, inner.b * inner.blocks)
    return (
        inner._replace(extent=extent)
        if follows and outer.block == 1 and not inner.extent % inner.block
        else None
    )
