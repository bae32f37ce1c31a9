"""`torch.ops.armcl.call(function, arrays, constants, sizes, options)`: any function that makes new tensors.

`options` is the other arguments as JSON, in which tensors and symbolic integers are places in `constants` and
`sizes`. What PyTorch must know of each function is its `Rule`.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from armcl._functions.operation import DESCRIPTIONS, DYNAMO, eagerly, is_compiling, loaded
from armcl._jobs.results import deliver

Tensor = Any
Options = dict[str, Any]


class Like(NamedTuple):
    """A dense tensor, whose extents may be symbols."""

    shape: Sequence[Any]
    dtype: Any


class Rule:
    """One function of the operator. Its public form takes the one array, and then the options by name."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.describe = DESCRIPTIONS[function]

    def request(self, arrays: list[Tensor], options: Options) -> Any:
        return self.describe(*arrays, **options)

    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        """What valid arguments give. Others are refused when the operator runs, if not here."""
        raise NotImplementedError

    def gradients(self, gradient: Tensor, arrays: list[Like], options: Options) -> list[Tensor]:
        """Those of the arrays, in operations that can be differentiated again."""
        raise NotImplementedError

    def linear(self, options: Options) -> Options | None:
        """The options with which it maps tangents, or None if it has no derivative."""
        return None

    def batched(self, rank: int, options: Options) -> Options | None:
        """The options for arrays with an axis in front of their `rank`, or None to take each in turn."""
        return None


RULES: dict[str, Rule] = {}

_LIBRARY = torch.library.Library("armcl", "DEF")
_LIBRARY.define(
    "call(str function, Tensor[] arrays, Tensor[] constants, SymInt[] sizes, str options) -> Tensor[]",
    tags=[
        getattr(torch.Tag, tag) for tag in ("pt2_compliant_tag", "flexible_layout") if hasattr(torch.Tag, tag)
    ],
)
_OPERATOR = torch.ops.armcl.call.default


def call(function: str, arrays: Sequence[Tensor], **options: Any) -> list[Tensor]:
    constants, sizes, text = _encoded(options)
    if _is_transformed():
        return list(_Transformed.apply(_Plain(function, len(arrays), sizes, text), *arrays, *constants))
    return list(_OPERATOR(function, list(arrays), constants, sizes, text))


def _encoded(options: Options) -> tuple[list[Tensor], list[Any], str]:
    constants, sizes = list[Tensor](), list[Any]()

    def place(value: Any) -> Any:
        if isinstance(value, (torch.Tensor, torch.SymInt)):
            key, among = ("size", sizes) if isinstance(value, torch.SymInt) else ("constant", constants)
            among.append(value)
            return {f"#{key}": len(among) - 1}
        if isinstance(value, (torch.SymFloat, torch.SymBool)):
            return (float if isinstance(value, torch.SymFloat) else bool)(value)
        if isinstance(value, complex):
            return {"#complex": [value.real, value.imag]}
        raise TypeError(f"{value!r} cannot be an argument in a graph of PyTorch's; pass numbers or tensors")

    return constants, sizes, json.dumps(options, default=place)


def _options(text: str, constants: Sequence[Tensor], sizes: Sequence[Any]) -> Options:
    def found(entry: dict[str, Any]) -> Any:
        for key, among in (("#constant", constants), ("#size", sizes)):
            if key in entry:
                return among[entry[key]]
        return complex(*entry["#complex"]) if "#complex" in entry else entry

    options: Options = json.loads(text, object_hook=found)
    return options


def _uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch calls back into Python, where `torch.compile` may still be looking for frames."""

    @wraps(function)
    def guarded(*args: Any) -> Any:
        return (eagerly(function) if DYNAMO in loaded and is_compiling() else function)(*args)

    return guarded


@_uncompiled
def _run(
    function: str, arrays: list[Tensor], constants: list[Tensor], sizes: list[int], text: str
) -> list[Tensor]:
    with torch.no_grad():
        results = deliver(*RULES[function].request(arrays, _options(text, constants, sizes)))
    return list(results) if isinstance(results, tuple) else [results]


def _fake(
    function: str, arrays: list[Tensor], constants: list[Tensor], sizes: list[Any], text: str
) -> list[Tensor]:
    likes = RULES[function].results(arrays, _options(text, constants, sizes))
    return [arrays[0].new_empty(shape, dtype=dtype) for shape, dtype in likes]


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    """No array is kept: every gradient depends on constants and shapes alone."""
    ctx.function, arrays, constants, ctx.sizes, ctx.text = inputs
    ctx.likes, ctx.count = [Like(array.shape, array.dtype) for array in arrays], len(constants)
    ctx.save_for_backward(*constants)


def _rule_of(ctx: Any) -> tuple[Rule, Options, Options]:
    rule, options = RULES[ctx.function], _options(ctx.text, ctx.saved_tensors, ctx.sizes)
    linear = rule.linear(options)
    if linear is None:
        raise RuntimeError(
            f"armcl.{ctx.function} has no derivative; pass it x.detach(), or detach its results"
        )
    return rule, options, linear


@_uncompiled
def _backward(ctx: Any, gradients: Sequence[Tensor]) -> Any:
    rule, options, _ = _rule_of(ctx)
    # PyTorch takes an empty list of sizes for one of tensors.
    return (
        None,
        rule.gradients(gradients[0], ctx.likes, options),
        [None] * ctx.count,
        None if ctx.sizes else [],
        None,
    )


def _vmap(info: Any, dims: Any, function: str, arrays: Any, constants: Any, sizes: Any, text: str) -> Any:
    def in_front(tensors: list[Tensor], axes: Any) -> list[Tensor]:
        return [
            one.expand(info.batch_size, *one.shape) if axis is None else one.movedim(axis, 0)
            for one, axis in zip(tensors, axes or [None] * len(tensors), strict=True)
        ]

    arrays, options = in_front(arrays, dims[1]), None
    if all(axis is None for axis in dims[2] or ()):
        options = RULES[function].batched(arrays[0].dim() - 1, _options(text, constants, sizes))
    both = arrays, in_front(constants, dims[2])
    if not info.batch_size:
        one_of_each = [[one.new_empty(one.shape[1:]) for one in some] for some in both]
        results = [
            one.expand(0, *one.shape) for one in _fake(function, one_of_each[0], one_of_each[1], sizes, text)
        ]
    elif options is not None:
        results = _OPERATOR(function, arrays, *_encoded(options))
    else:
        each = [
            _OPERATOR(function, *[[one[i] for one in some] for some in both], sizes, text)
            for i in range(info.batch_size)
        ]
        stacking = _encoded({"axis": 0, "fill": None})
        results = [_OPERATOR("stack", parts, *stacking)[0] for parts in zip(*each, strict=True)]
    return results, [0] * len(results)


for _device in ("CPU", "CUDA"):
    _LIBRARY.impl("call", _run, _device)
torch.library.register_fake(_OPERATOR, _fake, lib=_LIBRARY)
torch.library.register_autograd(_OPERATOR, _backward, setup_context=_save, lib=_LIBRARY)
torch.library.register_vmap(_OPERATOR, _vmap, lib=_LIBRARY)


def _is_transformed() -> bool:
    """`torch.func.grad` refuses an operator's own gradient, and forward mode would drop its tangents."""
    kinds = torch._C._functorch.TransformType
    stack = torch._C._functorch.get_interpreter_stack() or ()
    return forward_ad._current_level >= 0 or any(level.key() in (kinds.Grad, kinds.Jvp) for level in stack)


@dataclass
class _Plain:
    """The arguments that are not tensors, as one object that no transform looks into."""

    function: str
    count: int  # Of the arrays, after which come the constants.
    sizes: list[Any]
    text: str

    def arguments(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        return self.function, list(tensors[: self.count]), list(tensors[self.count :]), self.sizes, self.text


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(plain: _Plain, *tensors: Tensor) -> Any:
        return tuple(_OPERATOR(*plain.arguments(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        arguments = inputs[0].arguments(inputs[1:])
        _save(ctx, arguments, output)
        ctx.save_for_forward(*arguments[2])
        ctx.whole = [not (one.is_floating_point() or one.is_complex()) for one in output]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return None, *_backward(ctx, gradients)[1], *[None] * ctx.count

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        arrays = tangents[1:][: len(ctx.likes)]
        if all(ctx.whole):
            return (None,) * len(ctx.whole)
        return tuple(call(ctx.function, arrays, **_rule_of(ctx)[2]))
