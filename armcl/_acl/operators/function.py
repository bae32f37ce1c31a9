"""`validate`, `configure` and `run`, on either device, from a function's one definition."""

import inspect
from collections.abc import Callable, Iterator
from copy import copy
from functools import lru_cache, wraps
from typing import Any, ClassVar, NamedTuple

from armcl._acl.core.geometry import Geometry
from armcl._acl.core.info import ITensorInfo
from armcl._acl.core.info_helpers import auto_init_if_empty
from armcl._acl.core.status import Status, status_of
from armcl._acl.operators.moves import Move, Moves, Slot
from armcl._acl.runtime.cl_runtime import CLCompileContext, CLScheduler
from armcl._acl.runtime.cl_tensor import on_device, values_of
from armcl._acl.runtime.host import check_writable
from armcl._acl.runtime.pack import TensorType
from armcl._acl.runtime.tensor import ITensor
from armcl._arrays.operand import Operand, on_host
from armcl._jobs.constants import Constants
from armcl._jobs.overlap import overlaps
from armcl._jobs.work import Work, copy_with_strides, new_work, prepared
from armcl._plan.layout import Layout
from armcl._plan.op import checked_rule


class _Part(NamedTuple):
    slot: int
    offset: int
    layout: Layout


class _Step(NamedTuple):
    src: _Part
    dst: _Part
    work: Work
    constants: Constants | None


class _Ready(NamedTuple):
    """The moves for tensors in the state `seen`, and a step for each."""

    seen: object
    moves: Moves
    steps: list[_Step]


class Function:
    """A subclass has `_define(moves, ...)`, whose further parameters are those of `validate` and `configure`.

    A run goes through the definition again if a tensor has changed, so padding may grow after `configure`.
    """

    _define: ClassVar[Callable[..., None]]
    _bound: tuple[Any, ...] | None = None
    _ready: _Ready

    def __init_subclass__(cls) -> None:
        """Let `help` and `inspect` show the definition's parameters."""
        if "_define" in vars(cls):
            cls.validate = classmethod(_signed(Function.validate.__func__, cls._define))  # type: ignore[assignment, attr-defined, method-assign]
            cls.configure = _signed(Function.configure, cls._define)  # type: ignore[method-assign]

    @classmethod
    def validate(cls, *arguments: Any, **named: Any) -> Status:
        """Whether `configure` would accept tensors with these infos. It changes nothing."""
        return cls._judge(Moves("validate"), cls._arguments("validate", arguments, named))

    def configure(self, *arguments: Any, **named: Any) -> None:
        """Raise what `validate` reports; otherwise bind the tensors, and fill any empty output's info."""
        bound, moves = self._arguments("configure", arguments, named), Moves("configure")
        self._judge(moves, bound).throw_if_error()
        for info, result in moves.empty:
            auto_init_if_empty(info, result)
        self._bound, self._ready = bound, _Ready(None, moves, [])

    def prepare(self) -> None:
        """Nothing needs preparing; ported code may call it all the same."""

    def run(self) -> None:
        """Write the outputs as if all inputs had been read first. Only now do the tensors need memory."""
        if self._bound is None:
            raise RuntimeError(f"{type(self).__name__} is not configured; call configure first")
        ready = self._ready
        operands, now = self._operands(ready.moves)
        if now != ready.seen:
            moves = Moves("run")
            type(self)._define(moves, *self._bound)
            operands, now = self._operands(moves)
            steps = [_step(step, operands[step.dst.slot]) for step in moves.moves]
            ready = self._ready = _Ready(now, moves, steps)
        if len(ready.steps) > 1:  # One move sees to its own overlap.
            _set_aside(ready.moves.slots, operands)
        for src, dst, work, constants in ready.steps:
            work.run(_part(operands, src), _part(operands, dst), constants)

    def __getstate__(self) -> dict[str, Any]:
        """Without the work, which knows where its constants lie."""
        return vars(self) | ({"_ready": self._ready._replace(seen=None, steps=[])} if self._bound else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        bound = state.get("_bound")
        if bound and "_ready" not in state:  # Release 0.1.0 kept a kernel and a pack, or a definition first.
            ids = TensorType.ACL_SRC, TensorType.ACL_DST
            tensors = map(bound[1].get_const_tensor, ids) if len(bound) == 2 else (*bound[1:3], *bound[3])
            Function.configure(self, *tensors)
        else:
            vars(self).update(state)

    @classmethod
    def _arguments(cls, call: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        signature = inspect.signature(cls._define)
        try:
            return tuple(map(_kept, _with_defaults(signature.bind(None, *arguments, **named))[1:]))
        except TypeError as error:
            names = ", ".join([*signature.parameters][1:])
            raise TypeError(f"{cls.__name__}.{call} takes ({names}): {error}") from None

    @classmethod
    def _judge(cls, moves: Moves, arguments: tuple[Any, ...]) -> Status:
        return status_of(f"{cls.__name__}.validate", cls._define, moves, *arguments)

    def _operands(self, moves: Moves) -> tuple[list[Any], object]:
        """The memory of each slot, and all about the tensors that a definition can see."""
        operands: list[Any] = []
        now: list[Any] = [values_of(*known) for known in moves.known]
        for slot in moves.slots:
            if slot.tensor is None:
                beside = next(filter(None, operands), None)  # If there is none, nothing moves.
                operands.append(beside and slot.span.stop and _beside(beside, slot))
            else:
                root, (geometry, operand) = slot.tensor.info()._root, self._located(slot)
                operands.append(operand)
                now.append((geometry, root._quantization, root._data_layout, operand and operand.device))
        return operands, now

    @staticmethod
    def _located(slot: Slot) -> tuple[Geometry, Operand | None]:
        """A tensor's layout, and its elements, once they are known to lie in memory that it may use so."""
        geometry, memory = slot.tensor._located(slot.name)
        if 0 in geometry.shape:
            return geometry, None
        if slot.written:
            check_writable(slot.name, memory)
        layout = _fitted(slot.name, geometry, memory.nbytes)
        return geometry, on_host(layout, memory.address + geometry.offset, memory)


class CLFunction(Function):
    """Listed before a function in the bases of a class, it takes the function to OpenCL."""

    def configure(self, *arguments: Any, **named: Any) -> None:
        """As the NE class does. Given a `CLCompileContext` first, it builds its programs now."""
        context = named.pop("compile_context", None)
        if arguments and isinstance(arguments[0], CLCompileContext):
            context, arguments = arguments[0], arguments[1:]
        if context is not None and not isinstance(context, CLCompileContext):
            raise TypeError(f"compile_context must be a CLCompileContext, not {type(context).__name__}")
        super().configure(*arguments, **named)
        if context:
            for change in [move.change for move in self._ready.moves.moves]:
                context._device.build(change and checked_rule(change.step, change.src, change.dst))

    def run(self) -> None:
        """Queue the work. `CLScheduler.get().sync()` or an output's `map()` waits for it."""
        super().run()
        CLScheduler.get().queue().flush()

    @staticmethod
    def _located(slot: Slot) -> tuple[Geometry, Operand | None]:
        geometry, memory = on_device(slot.tensor, slot.name)
        if 0 in geometry.shape:
            return geometry, None
        queue = CLScheduler.get().queue()
        operand = memory.operand(slot.name, geometry.offset, geometry.layout(), None, queue)
        return geometry, operand.for_writing() if slot.written else operand.for_reading()


@lru_cache(maxsize=1024)
def _fitted(name: str, geometry: Geometry, nbytes: int) -> Layout:
    geometry.check_fits(name, nbytes)
    return geometry.layout()


def _signed(method: Callable[..., Any], define: Callable[..., None]) -> Callable[..., Any]:
    @wraps(method)
    def signed(*arguments: Any, **named: Any) -> Any:
        return method(*arguments, **named)

    own, (_, *rest) = inspect.signature(method), inspect.signature(define).parameters.values()
    signed.__signature__ = own.replace(parameters=[next(iter(own.parameters.values())), *rest])  # type: ignore[attr-defined]
    return signed


def _with_defaults(bound: inspect.BoundArguments) -> tuple[Any, ...]:
    bound.apply_defaults()
    return bound.args


def _kept(value: Any) -> Any:
    """An argument as it is now, since C++ passes settings by value."""
    if isinstance(value, (list, Iterator)) or type(value) is tuple:
        return [_kept(item) for item in value]
    return value if isinstance(value, (ITensor, ITensorInfo)) else copy(value)


def _beside(operand: Operand, slot: Slot) -> Operand:
    """The memory of a constant or of scratch, on the device of `operand`."""
    return (
        operand.upload(slot.constant)
        if slot.constant
        else operand.scratch(Layout.dense((slot.span.stop,), 1))
    )


def _step(move: Move, beside: Operand) -> _Step:
    src, dst = (_Part(view.slot, view.offset, view.layout()) for view in (move.src, move.dst))
    if move.a is None:
        return _Step(src, dst, prepared(src.layout, move.how, dst.layout, move.change, beside.device), None)
    # Not from the cache, since it keeps constants of its own.
    work = new_work(src.layout, move.how, dst.layout, move.change, beside.device)
    return _Step(src, dst, work, work.keep(Constants(move.a, move.b), beside))


def _part(operands: list[Operand], view: _Part) -> Operand:
    slot, offset, layout = view
    whole = operands[slot]
    return on_host(layout, whole.address + offset) if whole.on_host else whole.part(offset, layout)


def _set_aside(slots: list[Slot], operands: list[Any]) -> None:
    """Put a copy in the place of each input that shares a byte with an output."""
    outputs = [operand for slot, operand in zip(slots, operands, strict=True) if slot.written and operand]
    for i, (slot, operand) in enumerate(zip(slots, operands, strict=True)):
        if slot.tensor and operand and not slot.written and any(overlaps(operand, out) for out in outputs):
            operands[i] = copy_with_strides(operand)
