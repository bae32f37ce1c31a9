"""`torch.ops.armcl.call(function, arrays, constants, sizes, options)`: any function that makes new tensors.

All that PyTorch must know of a function comes from its `Definition`. The results end with a spare, empty
tensor, since Inductor's C++ wrapper takes a list of one for a bare tensor.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from operator import itemgetter
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from armcl._arrays.torches import dtype_named
from armcl._arrays.tracing import eagerly, loaded
from armcl._jobs.definitions import DEFINITIONS, Definition
from armcl._jobs.request import Request
from armcl._jobs.results import deliver, outline_of
from armcl._process import torch_private as private
from armcl._torch.options import Call, decoded, encoded
from armcl._torch.standins import Like, TensorStandIn, stand_ins, without_values

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
Context = Any  # Autograd's, on which we set what we like.
Axes = Sequence[int | None] | None  # For each of a list's tensors, the axis that is mapped over.


class _Library(torch.library.Library):  # type: ignore[misc]
    """AOTInductor passes None for an empty list, which PyTorch's own kernel for autograd cannot pass on."""

    def impl(self, name: str, kernel: Callable[..., object], key: str = "", **options: object) -> None:
        def with_lists(keys: object, *inputs: Any) -> object:
            return kernel(keys, *Call.of(*inputs))

        super().impl(name, with_lists if key == "Autograd" else kernel, key, **options)


_LIBRARY = _Library("armcl", "DEF")
_LIBRARY.define(
    "call(str function, Tensor[] arrays, Tensor[] constants, SymInt[] sizes, str options) -> Tensor[]",
    tags=[
        getattr(torch.Tag, tag) for tag in ("pt2_compliant_tag", "flexible_layout") if hasattr(torch.Tag, tag)
    ],
)
_OPERATOR = torch.ops.armcl.call.default
_batching = ContextVar("batching", default=False)  # Within `_vmap`, derivatives have been seen to.


def apply(call: Call) -> list[Tensor]:
    """`torch.func.grad` refuses an operator's own gradient, and forward mode would drop its tangents."""
    if (private.in_forward_mode() or private.in_differentiating_transform()) and not _batching.get():
        plain = _Plain(call.function, len(call.arrays), call.sizes, call.options)
        return list(_Transformed.apply(plain, *call.arrays, *call.constants))
    return list(_OPERATOR(*call)[:-1])


def _with_spare(call: Call, results: list[Tensor], *batch: int) -> list[Tensor]:
    return [*results, call.arrays[0].new_empty(*batch, 0, dtype=torch.bool)] if call.has_spare else results


def _uncompiled(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """PyTorch calls back into Python, where `torch.compile` may still be looking for frames."""

    @wraps(function)
    def guarded(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        return (eagerly(function) if private.DYNAMO in loaded and private.is_compiling() else function)(
            *args, **kwargs
        )

    return guarded


@_uncompiled
def _run(*inputs: Any) -> list[Tensor]:
    call = Call.of(*inputs)
    with torch.no_grad():
        definition, arguments = decoded(call, call.arrays)
        if isinstance(out := arguments.get("out"), Like):
            arguments["out"] = call.arrays[0].new_empty(out.shape, dtype=out.dtype)
        return _with_spare(call, _listed(deliver(definition.request(arguments))))


def _listed(results: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
    return list(results) if isinstance(results, tuple) else [results]


def _described(
    call: Call, arrays: list[TensorStandIn], device: torch.device
) -> tuple[Definition, dict[str, object], Request]:
    """The arguments have the call's own constants, and the request has stand-ins."""
    definition, arguments = decoded(call, arrays)
    return definition, arguments, definition.request(without_values(arguments, definition.data, device))


def _fake(*inputs: Any) -> list[Tensor]:
    call = Call.of(*inputs)
    first = call.arrays[0]
    if not first.is_meta and any(one.is_meta for one in call.constants):
        raise ValueError(f"x is on {first.device}, but a constant is on the meta device, and has no values")
    _, _, request = _described(call, stand_ins(call.arrays), first.device)
    outline = outline_of(request)
    dtype = request.src.dtype if request.change is None else dtype_named(request.change.dst)
    result = first.new_empty(outline.shape, dtype=dtype)
    if request.order == "F":
        strides = first.new_empty(outline.shape[::-1]).stride()[::-1]
        result = first.new_empty_strided(outline.shape, strides, dtype=dtype)
    further = [first.new_empty(shape, dtype=dtype_named(name)) for shape, name in outline.further]
    return _with_spare(call, [result, *further])


def _save(ctx: Context, inputs: Sequence[Any], output: object) -> None:
    """No array is kept: every gradient depends on constants and shapes alone."""
    call = Call.of(*inputs)
    ctx.call = call._replace(arrays=[], constants=[])
    ctx.device, ctx.stand_ins = call.arrays[0].device, stand_ins(call.arrays)
    ctx.save_for_backward(*call.constants)


def _saved_call(ctx: Context) -> Call:
    call: Call = ctx.call._replace(constants=list(ctx.saved_tensors))
    if DEFINITIONS[call.function].gradient is None:
        raise RuntimeError(
            f"armcl.{call.function} has no derivative; pass it x.detach(), or detach its results"
        )
    return call


@_uncompiled
def _gradients(ctx: Context, gradient: Tensor) -> tuple[list[Tensor], list[None]]:
    """Those of the arrays and of the constants."""
    call = _saved_call(ctx)
    definition, _, request = _described(call, ctx.stand_ins, ctx.device)
    return definition.gradient(gradient, request), [None] * len(call.constants)  # type: ignore[misc]


def _backward(ctx: Context, gradients: Sequence[Tensor]) -> tuple[object, ...]:
    """PyTorch takes an empty list of sizes for one of tensors."""
    return None, *_gradients(ctx, gradients[0]), None if ctx.call.sizes else [], None


@_uncompiled
def _vmap(info: Any, mapped: Sequence[Axes], *inputs: Any) -> tuple[list[Tensor], list[int]]:
    call, count, (_, array_axes, constant_axes, _, _) = Call.of(*inputs), info.batch_size, mapped
    arrays = _in_front(call.arrays, array_axes, count)
    constants = _in_front(call.constants, constant_axes, count)

    def member(pick: Callable[[Tensor], Tensor]) -> Call:
        return call._replace(arrays=list(map(pick, arrays)), constants=list(map(pick, constants)))

    results = None
    if not count:
        results = [
            one.expand(0, *one.shape) for one in _fake(*member(lambda one: one.new_empty(one.shape[1:])))
        ]
    elif all(axis is None for axis in constant_axes or ()):
        results = _at_once(call, arrays)
    if results is None:
        each = [_OPERATOR(*member(itemgetter(i))) for i in range(count)]
        stackings = [encoded(DEFINITIONS["stack"], {"arrays": parts}) for parts in zip(*each, strict=True)]
        results = [_OPERATOR(*stacking)[0] for stacking in stackings]
    return results, [0] * len(results)


def _in_front(tensors: list[Tensor], axes: Axes, count: int) -> list[Tensor]:
    pairs = zip(tensors, axes or [None] * len(tensors), strict=True)
    return [one.expand(count, *one.shape) if axis is None else one.movedim(axis, 0) for one, axis in pairs]


def _at_once(call: Call, arrays: list[Tensor]) -> list[Tensor] | None:
    """The results for a whole batch, if the function can make them so."""
    members = [TensorStandIn(Like(one.shape[1:], one.dtype), one.device) for one in arrays]
    definition, given, request = _described(call, members, arrays[0].device)
    outline_of(request)  # A mistake is refused as it would be for one member.
    if definition.batched is None or request.out is not None:
        return None
    bound = definition.signature.bind_partial()
    bound.apply_defaults()
    arguments = {**bound.arguments, **given}
    others = {name: value for name, value in arguments.items() if name not in (definition.first, "out")}
    token = _batching.set(True)
    try:
        results = definition.batched(arrays, others, request)
    finally:
        _batching.reset(token)
    return None if results is None else _with_spare(call, _listed(results), arrays[0].shape[0])


for _device in ("CPU", "CUDA"):
    _LIBRARY.impl("call", _run, _device)
torch.library.register_fake(_OPERATOR, _fake, lib=_LIBRARY)
torch.library.register_autograd(_OPERATOR, _backward, setup_context=_save, lib=_LIBRARY)
torch.library.register_vmap(_OPERATOR, _vmap, lib=_LIBRARY)


@dataclass
class _Plain:
    """The arguments that are not tensors, as one object that no transform looks into."""

    function: str
    array_count: int  # After the arrays come the constants.
    sizes: list[int]
    options: str

    def call(self, tensors: Sequence[Tensor]) -> Call:
        arrays, constants = list(tensors[: self.array_count]), list(tensors[self.array_count :])
        return Call(self.function, arrays, constants, self.sizes, self.options)


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(plain: _Plain, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(_OPERATOR(*plain.call(tensors))[:-1])

    @staticmethod
    def setup_context(ctx: Context, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        plain, *tensors = inputs
        call = plain.call(tensors)
        _save(ctx, call, output)
        ctx.save_for_forward(*call.constants)
        ctx.are_integers = [not (one.is_floating_point() or one.is_complex()) for one in output]

    @staticmethod
    def backward(ctx: Context, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        of_arrays, of_constants = _gradients(ctx, gradients[0])
        return None, *of_arrays, *of_constants

    @staticmethod
    def jvp(ctx: Context, _: None, *tangents: Tensor) -> tuple[Tensor | None, ...]:
        if all(ctx.are_integers):
            return (None,) * len(ctx.are_integers)
        definition, arguments = decoded(_saved_call(ctx), tangents[: len(ctx.stand_ins)])
        linear = {name: 0 for name in definition.offsets if arguments.get(name) is not None}
        return tuple(apply(encoded(definition, arguments | linear)))
