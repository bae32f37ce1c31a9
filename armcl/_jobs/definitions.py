"""Each public function's one definition, from which plain calls, jobs, Dask and PyTorch's operator work."""

from collections.abc import Callable, Mapping
from enum import Enum
from inspect import BoundArguments, Signature
from typing import TYPE_CHECKING, Any, NamedTuple

from armcl._arrays.tracing import NeedsOperator
from armcl._jobs.request import Request

if TYPE_CHECKING:
    from torch import Tensor

DATA = "mean", "scale", "zero_point", "fill", "constant_values"

Arguments = Mapping[str, Any]  # Those of a call by name, with their defaults, but for the first and `out`.
Gradient = Callable[["Tensor", Request], "list[Tensor]"]
Batched = Callable[[list["Tensor"], Arguments, Request], "Tensor | tuple[Tensor, ...] | None"]


class Takes(Enum):
    """What a function's first argument is."""

    ARRAY = "one array"
    LIST = "a list of arrays, or an array that stands for the list of its rows"
    EITHER = "one array or frame, or a list of them"


class Definition(NamedTuple):
    """The requests that `gradient` and `batched` get are of stand-ins, whose extents may be symbols."""

    name: str
    # Checks the form of the arguments. The request's recipe checks them against shapes, and gives the
    # result's.
    describe: Callable[..., Request]
    signature: Signature
    takes: Takes
    # From the result's gradient to those of the source's arrays, by calls that can be differentiated again.
    gradient: Gradient | None
    # The arguments that only add a constant. With these set to 0, the function maps tangents.
    offsets: tuple[str, ...]
    # The result for arrays with one more axis in front, or None if each must be taken in turn.
    batched: Batched | None
    # The arguments on whose values no shape depends, with all of `DATA`. In a graph they may be tensors.
    data: tuple[str, ...]

    @property
    def first(self) -> str:
        """The name of the argument that has the arrays."""
        return next(iter(self.signature.parameters))

    def request(self, arguments: Arguments) -> Request:
        """From any of the arguments, by name."""
        bound = BoundArguments(self.signature, arguments)  # type: ignore[arg-type]
        return self.describe(*bound.args, **bound.kwargs)


DEFINITIONS: dict[str, Definition] = {}


def name_call(call: str, error: Exception) -> None:
    """Begin one of our messages with the name of the public function."""
    is_ours = type(error) in (TypeError, ValueError) or isinstance(error, NeedsOperator)
    if is_ours and not str(error).startswith((f"{call.rpartition('.')[2]}(", f"{call}: ")):
        error.args = (f"{call}: {error}",)
