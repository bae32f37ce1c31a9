"""What makes a public function of one that only describes its call."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

from numpy import ndarray

from armcl._arrays.tracing import DYNAMO as DYNAMO
from armcl._arrays.tracing import are_tensors, has_operators, need_operator
from armcl._arrays.tracing import is_compiling as is_compiling
from armcl._arrays.tracing import loaded as loaded
from armcl._jobs.results import deliver
from armcl._process.loading import importing

_Function = TypeVar("_Function", bound=Callable[..., Any])

XARRAY = "xarray"
_calls: Any = None  # The way to PyTorch's operator, once a call has needed it.
_BY_NAME = "permute", "convert", "quantize", "dequantize"  # These take the dimensions of a DataArray.
DESCRIPTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}  # By public function, for `prepare`.


def operation(describe: _Function) -> _Function:
    """`describe` checks the form of its arguments and returns a `Request`. The function carries that out.

    A call goes to PyTorch's operator only in a compiler, or once its tensors have been refused.
    """
    name = "gguf." * (describe.__module__ == "armcl.gguf") + describe.__name__
    names, takes_names = describe.__code__.co_varnames, name in _BY_NAME
    first = names[0]

    @wraps(describe)
    def function(*args: Any, **kwargs: Any) -> Any:
        if DYNAMO in loaded and is_compiling():
            traced = loaded["torch"].compiler.is_dynamo_compiling()
            if (
                traced
                and _takes_tensors(first, args, kwargs)
                and _register_operator()
                and _calls.is_static(names, args, kwargs)
            ):
                return _calls.enter(name, args, kwargs)
            return eagerly(function)(*args, **kwargs)
        try:
            if (
                XARRAY in loaded
                and takes_names
                and type(x := args[0] if args else kwargs.get(first)) is not ndarray
                and isinstance(x, getattr(loaded[XARRAY], "DataArray", ()))
            ):
                with importing:
                    from armcl._functions import dimensions

                kwargs, args = dimensions.arguments_of(describe, args, kwargs), ()
                if dimensions.has_names(kwargs):
                    return dimensions.by_name(function, **kwargs)
            request = describe(*args, **kwargs)
            if request[0].lazy and request[2] is None:
                with importing:
                    from armcl._functions.chunks import lazily

                return lazily(*request)
            return deliver(*request)
        except Exception as error:
            if not (_takes_tensors(first, args, kwargs) and need_operator([*args, *kwargs.values()])):
                name_call(name, error)
                raise
        _register_operator()
        return _calls.enter(name, args, kwargs)

    DESCRIPTIONS[function] = describe
    return cast(_Function, function)


def _takes_tensors(first: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    arrays, out = args[0] if args else kwargs.get(first), kwargs.get("out")
    return (
        has_operators() and are_tensors(arrays) and (out is None or isinstance(out, loaded["torch"].Tensor))
    )


def _register_operator() -> bool:
    global _calls
    with importing:
        _calls = import_module("armcl._torch.calls")
    return True


# The mark of `torch.compiler.assume_constant_result`: the compiler runs this, rather than tracing it.
_register_operator._dynamo_marked_constant = True  # type: ignore[attr-defined]


def eagerly(function: _Function) -> _Function:
    """A break in the graph, within which tensors have memory."""
    return cast(_Function, loaded["torch"].compiler.disable(function))


def name_call(call: str, error: Exception) -> None:
    """Begin one of our messages with the name of the public function."""
    if type(error) in (TypeError, ValueError) and not str(error).startswith((f"{call}(", f"{call}: ")):
        error.args = (f"{call}: {error}",)
