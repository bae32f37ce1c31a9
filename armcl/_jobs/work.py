"""The one road from a request to a kernel: work that is checked and planned for any addresses.

Every kind of work is cached, has its constants bound and has its overlap staged here. The plain copy is here
too, since those last two are made of plain copies.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar, cast

import numpy as np

from armcl._arrays.adapters import source
from armcl._arrays.operand import Operand, on_host
from armcl._jobs import cache
from armcl._jobs.backends import AnyProgram, backend_of
from armcl._jobs.constants import Constants, HostCopy, HostValues, Values, checked_on_host
from armcl._jobs.overlap import distances, overlaps
from armcl._plan.axes import Axes, permutation
from armcl._plan.backend import NO_CONSTANT, Constant, Located, Misaligned, Phases, Rows
from armcl._plan.extents import Shape, differ, surely
from armcl._plan.guard import check_distinct
from armcl._plan.layout import Layout, RawLayout, reach
from armcl._plan.op import CONSTANT_NAMES, COPY, SIZES, Change, Op, Rule, Step, op_of
from armcl._plan.plan import plan_copy

if TYPE_CHECKING:
    from armcl._gpu.device import Device

Target = RawLayout | str  # The layout of `out`, or the order in which a new array is dense.

OWN_BYTES = 2500  # What tracemalloc finds of a copy of rank 4 and its key, apart from its tables.
# Work remembers so many of the constants that it has bound, in so many bytes: enough for a few cameras in
# turn.
MEMOS, MEMO_BYTES = 8, 1 << 20
_ANYWHERE = 1 << 64
_BOUND_BYTES = 1000  # What tracemalloc finds of one, apart from frames' tables.


@dataclass(slots=True)
class Outline:
    """What a call gives, from shapes and dtypes alone."""

    shape: Shape
    itemsize: int
    whose: str  # What has that shape, for messages.
    rule: Rule | None = None  # What is done to each element.
    further: Sequence[tuple[Shape, str]] = ()  # The shapes and dtypes of any more results.

    def check_target(self, out_shape: Shape | None) -> None:
        """For an `out` of that shape, or for a new array."""
        if out_shape is None:
            nbytes = math.prod([extent for extent in self.shape if not surely(extent == 0)]) * self.itemsize
            if surely(nbytes >= 1 << 62) or any(surely(extent >= 1 << 62) for extent in self.shape):
                raise ValueError(f"{self.whose} would have shape {self.shape}, which no memory holds")
        elif differ(out_shape, self.shape):
            raise ValueError(
                f"out has shape {out_shape}, but {self.whose} needs an out of shape {self.shape}"
            )

    def layout(self, target: Target) -> Layout:
        """The result's."""
        if isinstance(target, str):
            if not 0 < math.prod(self.shape) * self.itemsize < 1 << 62:
                self.check_target(None)
            return Layout.dense(self.shape, self.itemsize, target)
        result = Layout.of(*target)
        if result.shape != self.shape:
            self.check_target(result.shape)
        check_distinct("out", result)
        return result


_Key = TypeVar("_Key")
_Outline = TypeVar("_Outline", bound=Outline)


class Recipe(Generic[_Key, _Outline]):
    """What a function asks for, if that is more than an order of axes.

    Subclasses are dataclasses that hold only metadata and never change, since each is part of a key of the
    cache. They are not frozen, which would add a microsecond to each call.
    """

    dask_advice: ClassVar[str] = ""  # What to use on a Dask array, if this cannot take one.

    @staticmethod
    def source(x: object) -> Operand:
        """The function's first argument."""
        return source(x)

    def outline(self, src: _Key, change: Change | None) -> _Outline:
        """Check the call against the source's `key`, in plain arithmetic that also takes symbols."""
        raise NotImplementedError

    def plan(self, src: _Key, outline: _Outline, setting: "Setting") -> "Work":
        raise NotImplementedError

    def with_data(
        self, src: Operand, constants: Constants, data: Mapping[str, object]
    ) -> "tuple[Recipe[_Key, _Outline], Constants] | None":
        """For a prepared job that is given new values of some arguments, by name. None if it takes none."""
        return None


How = Axes | Recipe | None  # type: ignore[type-arg]  # An order of axes; a recipe; or None to reverse the axes.


@dataclass(slots=True)
class Setting:
    """What work is planned for, besides its source."""

    how: How
    change: Change | None
    device: "Device | None"
    result: Layout
    fresh: bool  # Whether the result is new memory.
    lanes: int = 0  # A size of work-group that a copy on a GPU must use, or 0.


class Work:
    """Nothing is compiled before it is bound, loaded or run. Threads may share one."""

    __slots__ = ("_kept", "_memo_bytes", "_memos", "far", "near", "program", "result", "rule", "setting")

    program: AnyProgram
    # Whether `a` and `b`, if they are arrays beside the source, are read in their own dtypes and strides.
    reads_tables = False

    def __init__(self, setting: Setting, rule: Rule | None) -> None:
        self.setting, self.result, self.rule = setting, setting.result, rule
        # The distances from source to destination at which the two may overlap.
        self.near, self.far = -_ANYWHERE, _ANYWHERE
        self._kept: tuple[Constants | None, object] = None, None  # What `keep` gave, and what it bound.
        self._memos: dict[Hashable, tuple[object, int]] = {}  # What was bound for a key, and its bytes.
        self._memo_bytes = 0  # The most that those have taken.

    @property
    def nbytes(self) -> int:
        return OWN_BYTES + self.program.nbytes + self._memo_bytes

    def run(self, src: Operand, dst: Operand, constants: Constants | None = None) -> tuple[object, ...]:
        """Fill `dst` as if all of `src` and the constants were read first. It gives any further results."""
        if self.near < dst.address - src.address < self.far:
            for suspect in self.suspects(src, dst):
                if overlaps(suspect, dst):
                    return self._through_scratch(src, dst, constants)
        return self.write(src, dst, constants)

    def write(self, src: Operand, dst: Operand, constants: Constants | None) -> tuple[object, ...]:
        """`run`, where `dst` is known not to overlap `src`."""
        kept, bound = self._kept
        if constants is not kept:
            bound = self._bound(constants, dst)
        try:
            self.program.run(src, dst, bound)
        except Misaligned:
            self._aligned(src, dst, constants)
        return ()

    def suspects(self, src: Operand, dst: Operand) -> Sequence[Operand]:
        """Those of the source's arrays that lie near enough to `dst` to be worth an exact test."""
        return (src,)

    def watch(self, src: RawLayout) -> None:
        """Narrow `near` and `far`, for a source of one array."""
        self.near, self.far = distances(src, self.result)

    def keep(self, constants: Constants | None, beside: Operand) -> Constants | None:
        """Bind copies of the constants for good, so that `run` with those has no more to check or to pack."""
        if constants is not None:
            a, b = (self._own(side, values, beside) for side, values in enumerate((constants.a, constants.b)))
            constants = Constants(a, b, constants.frames)
        if constants is not None or not beside.on_host:  # On a GPU, a program may have tables to upload.
            located = Located() if constants is None else self.locate(constants, beside)
            self._kept = constants, self.program.bind(located, beside, True)
        return constants

    def load(self, phases: Phases) -> None:
        self.program.load(phases)

    def describe(self, phases: Phases) -> Rows:
        return self.program.describe(phases, self.kept)

    @property
    def kept(self) -> object:
        """What `keep` bound."""
        return self._kept[1]

    def whole_program(self) -> AnyProgram | None:
        """One program that does all of it from one array, for compiled code to run."""
        return self.program

    def locate(self, constants: Constants, dst: Operand) -> Located:
        return Located(self._constant(0, constants.a, dst), self._constant(1, constants.b, dst))

    def _bound(self, constants: Constants | None, dst: Operand) -> object:
        """The constants as the program takes them."""
        if constants is None:
            return None
        key = constants.key()
        memo = self._memos.get(key)
        if memo:
            return memo[0]
        located = self.locate(constants, dst)
        bound = self.program.bind(located, dst, False)
        if key is not None:
            tables = getattr(located.pictures, "nbytes", 0)
            self._remember(key, bound, _BOUND_BYTES + 2 * tables)  # The key has as much of them.
        return bound

    def _remember(self, key: Hashable, bound: object, nbytes: int) -> None:
        """Threads may race here, which at worst loses a memo."""
        memos = self._memos
        total = nbytes
        for _, size in memos.values():
            total += size
        if len(memos) == MEMOS or total > MEMO_BYTES:
            memos, total = {}, nbytes
        if total <= MEMO_BYTES:
            self._memos = {**memos, key: (bound, nbytes)}
            if total > self._memo_bytes:
                cache.charge(total - self._memo_bytes)
                self._memo_bytes = total

    def _constant(self, side: int, values: Values, dst: Operand) -> Constant:
        """`a` or `b`, read in place unless it has another type or writing `dst` could change it."""
        rule, change = self.rule, self.setting.change
        if values is None or rule is None or change is None:
            return NO_CONSTANT
        if isinstance(values, Operand):
            if overlaps(values, dst) or not (self.reads_tables or _is_of(values, rule.constant_types[side])):
                values = cast(Operand, self._own(side, values, dst))
            return Constant(values.address, _step_of(values), values)
        constant = checked_on_host(change.step, rule, side, cast(HostValues, values))
        if isinstance(values, np.ndarray) and constant.owner is values:
            layout = values.shape, values.strides, values.itemsize
            if not dst.on_host or overlaps(on_host(layout, constant.address), dst):
                return checked_on_host(change.step, rule, side, values.copy())
        return constant

    def _own(self, side: int, values: Values, beside: Operand) -> Values:
        """A copy that nothing else can change."""
        if isinstance(values, np.ndarray):
            return values.copy()
        if not isinstance(values, Operand) or self.rule is None:
            return values
        if self.reads_tables:
            copy = copy_with_strides(values)
            return HostCopy(copy.array, copy.layout) if copy.on_host else copy
        shape, dtype = values.shape, self.rule.constant_types[side]
        copy = beside.scratch(Layout.dense(shape, SIZES[dtype]))
        copy.dtype = dtype
        move(values, unchanged(shape), copy, Change(Step.CAST, values.dtype_name(), dtype))
        return copy

    def _through_scratch(self, src: Operand, dst: Operand, constants: Constants | None) -> tuple[object, ...]:
        """Go by way of new memory, which overlaps nothing and is aligned."""
        setting, result = self.setting, self.result
        staged = dst.scratch(Layout.dense(result.shape, result.itemsize))
        work = prepared(src.key, setting.how, staged.layout, setting.change, dst.device, setting.lanes)
        further = work.write(src, staged, constants)
        move(staged, unchanged(result.shape), dst, lanes=setting.lanes)
        return further

    def _aligned(self, src: Operand, dst: Operand, constants: Constants | None) -> None:
        """A GPU converts only aligned elements, but copies any."""
        if is_aligned(src):
            self._through_scratch(src, dst, constants)
            return
        setting, (shape, _, size) = self.setting, src.layout
        staged = dst.scratch(Layout.dense(shape, size))
        move(src, unchanged(shape), staged, lanes=setting.lanes)
        move(staged, setting.how, dst, setting.change, constants, setting.lanes)


@dataclass(slots=True)
class CopyOutline(Outline):
    axes: Axes = ()
    op: Op = COPY


def outline_copy(src: RawLayout, given: Axes | None, change: Change | None) -> CopyOutline:
    """`Recipe.outline`, for an order of axes."""
    shape, _, itemsize = src
    axes = permutation(given, shape)
    op = op_of(change, shape, axes) if change else COPY
    result = tuple([shape[axis] for axis in axes])
    return CopyOutline(
        result, op.rule.dst.size if op.rule else itemsize, f"x of shape {shape}", op.rule, (), axes, op
    )


class Copy(Work):
    """One strided copy, with an optional conversion on the way."""

    __slots__ = ("axes", "op", "plan")

    def __init__(self, src: RawLayout, outline: CopyOutline, setting: Setting) -> None:
        super().__init__(setting, outline.rule)
        self.axes, self.op = outline.axes, outline.op
        _, strides, itemsize = src
        reordered = outline.shape, tuple([strides[axis] for axis in self.axes]), itemsize
        self.plan = plan_copy(reordered, self.result, self.op)
        self.watch(src)
        self.program = backend_of(setting.device).copy(self.plan, setting.lanes, cache.charge)

    def locate(self, constants: Constants, dst: Operand) -> Located:
        located = super().locate(constants, dst)
        if not self.plan.backwards:
            return located
        return Located(located.a.from_last(self.plan.channels), located.b.from_last(self.plan.channels))

    def describe(self, phases: Phases) -> Rows:
        (rule, flipped, channel_axis), change, rows = self.op, self.setting.change, []
        if flipped:
            rows.append(("flip", f"axes {tuple(self.axes[axis] for axis in flipped)} of the source"))
        if rule and change:
            verb = "convert" if change.step in (Step.CAST, Step.AFFINE) else change.step.name.lower()
            text = f"{verb} {change.src} to {change.element or change.dst}"
            if change.step in CONSTANT_NAMES:
                text += f", in {rule.work.name}, with {' and '.join(CONSTANT_NAMES[change.step])}"
            if channel_axis is not None:
                text += f" for each position along axis {channel_axis}"
            rows.append(("values", text))
        loops = " x ".join(f"{n} ({step:+}, {to:+})" for n, step, to in reversed(self.plan.loops))
        rows.append(("loops", f"{loops}: extent (source, destination stride), in bytes" if loops else "none"))
        return [*rows, *super().describe(phases)]


def prepared(
    src: Hashable, how: How, target: Target, change: Change | None, device: "Device | None", lanes: int = 0
) -> Work:
    """`new_work`, from the cache."""
    key = src, how, target, change, device, lanes
    found = cache.recent(key)
    if found is None:
        found = cache.older(key) or new_work(*key)
        cache.keep(key, found)
    return found  # type: ignore[return-value]


def new_work(
    src: Hashable, how: How, target: Target, change: Change | None, device: "Device | None", lanes: int = 0
) -> Work:
    """For a source's `key`."""
    fresh = isinstance(target, str)
    if isinstance(how, Recipe):
        outline = how.outline(src, change)
        return how.plan(src, outline, Setting(how, change, device, outline.layout(target), fresh))
    layout = Layout.of(*cast(RawLayout, src))
    copy = outline_copy(layout, how, change)
    return Copy(layout, copy, Setting(copy.axes, change, device, copy.layout(target), fresh, lanes))


def move(
    src: Operand,
    how: How,
    dst: Operand,
    change: Change | None = None,
    constants: Constants | None = None,
    lanes: int = 0,
) -> None:
    """Do work between two operands on one device."""
    prepared(src.key, how, dst.layout, change, dst.device, lanes).run(src, dst, constants)


def copy_with_strides(operand: Operand) -> Operand:
    """A copy of all the bytes that it reaches, so that views of the one are views of the other."""
    low, high = reach(operand.layout)
    flat = Layout.dense((high - low,), 1)
    copy = operand.scratch(flat)
    move(operand.part(low, flat), (0,), copy)
    return copy.part(-low, operand.layout)


def unchanged(shape: Shape) -> Axes:
    return tuple(range(len(shape)))


def is_aligned(operand: Operand) -> bool:
    shape, strides, size = operand.layout
    steps = [stride for extent, stride in zip(shape, strides, strict=True) if extent > 1]
    return math.gcd(operand.address, operand.grain, *steps) % size == 0


def _is_of(operand: Operand, dtype: str) -> bool:
    return operand.dtype_name() == dtype and is_aligned(operand)


def _step_of(operand: Operand) -> int:
    """From one channel's value to the next. At most one axis is longer than 1."""
    shape, strides, _ = operand.layout
    return sum([stride for extent, stride in zip(shape, strides, strict=True) if extent > 1])
