"""What makes a public function of one that only describes its call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from inspect import Signature, signature
from typing import TYPE_CHECKING, Any, ParamSpec

from numpy import ndarray

from armcl._arrays.frames import leaves
from armcl._arrays.tracing import NeedsOperator, eagerly, loaded
from armcl._jobs.definitions import DATA, DEFINITIONS, Batched, Definition, Gradient, Takes, name_call
from armcl._jobs.request import Request
from armcl._jobs.results import deliver
from armcl._process.imported import is_instance
from armcl._process.loading import importing
from armcl._process.torch_private import DYNAMO, constant_when_compiled, is_compiling

if TYPE_CHECKING:
    from armcl._torch import calls as _calls  # The way to PyTorch's operator, once a call has needed it.

_Parameters = ParamSpec("_Parameters")

BY_FUNCTION: dict[object, Definition] = {}


def operation(
    *,
    takes: Takes = Takes.ARRAY,
    gradient: Gradient | None = None,
    offsets: tuple[str, ...] = (),
    batched: Batched | None = None,
    data: tuple[str, ...] = (),
    names_axes: bool = False,
    module: str = "",
) -> Callable[[Callable[_Parameters, Request]], Callable[_Parameters, Any]]:
    """For a function that checks the form of its arguments and returns a `Request`. See `Definition`.

    If it `names_axes`, a DataArray's dimensions may stand for them. The public `module` is part of its name.
    """

    def define(describe: Callable[_Parameters, Request]) -> Callable[_Parameters, Any]:
        name = f"{module}.{describe.__name__}" if module else describe.__name__
        parameters = signature(describe).replace(return_annotation=Signature.empty)
        definition = DEFINITIONS[name] = Definition(
            name, describe, parameters, takes, gradient, offsets, batched, (*DATA, *data)
        )
        function = _public(describe, name, tuple(parameters.parameters), definition.data, names_axes)
        function.__signature__ = parameters  # type: ignore[attr-defined]
        BY_FUNCTION[function] = definition
        return function

    return define


def _public(
    describe: Callable[..., Request],
    name: str,
    names: tuple[str, ...],
    data: tuple[str, ...],
    names_axes: bool,
) -> Callable[..., object]:
    """A call goes to PyTorch's operator only in a compiler, or once a tensor has asked for that."""
    first = names[0]

    @wraps(describe)
    def function(*args: object, **kwargs: object) -> object:
        if DYNAMO in loaded and is_compiling():
            if (
                loaded["torch"].compiler.is_dynamo_compiling()
                and _takes_tensors(first, args, kwargs)
                and _register_operator()
                and _calls.is_static(names, data, args, kwargs)
            ):
                return _calls.enter(name, args, kwargs)
            return eagerly(function)(*args, **kwargs)
        request = None
        try:
            if names_axes and "xarray" in loaded:
                x = args[0] if args else kwargs.get(first)
                if type(x) is not ndarray and is_instance(x, "xarray", "DataArray"):
                    with importing:
                        from armcl._functions import dimensions

                    kwargs, args = dimensions.arguments_of(describe, args, kwargs), ()
                    if dimensions.has_names(kwargs):
                        return dimensions.by_name(function, **kwargs)
            request = describe(*args, **kwargs)
            if request.src.lazy and request.out is None:
                with importing:
                    from armcl._jobs.chunks import lazily

                return lazily(request)
            return deliver(request)
        except Exception as error:
            if not (isinstance(error, NeedsOperator) and _takes_tensors(first, args, kwargs)):
                name_call(name, error)
                raise
        if request is not None and any(isinstance(one, Iterator) for one in (*args, *kwargs.values())):
            raise TypeError(
                f"{name}: an argument is an iterator, which PyTorch would need again; pass a tuple"
            )
        _register_operator()
        return _calls.enter(name, args, kwargs)

    return function


def formerly_in(module: str, *names: str) -> Callable[[str], object]:
    """A module's `__getattr__`. A pickle names a function by the module in which its release had it."""

    def moved(name: str) -> object:
        if name not in names:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(loaded["armcl"], name)

    return moved


def _takes_tensors(first: str, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    """Whether the operator can take the call. PyTorch has all that it needs from 2.5 on."""
    if "torch" not in loaded or not hasattr(loaded["torch"].library, "register_vmap"):
        return False
    arrays, out = leaves(args[0] if args else kwargs.get(first)), kwargs.get("out")
    tensor = loaded["torch"].Tensor
    return (
        len(arrays) > 0
        and all(isinstance(one, tensor) for one in arrays)
        and (out is None or isinstance(out, tensor))
    )


@constant_when_compiled
def _register_operator() -> bool:
    global _calls
    with importing:
        from armcl._torch import calls as _calls
    return True
