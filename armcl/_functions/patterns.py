"""`rearrange`: a copy that splits, reorders, repeats and merges axes."""

from typing import TYPE_CHECKING, SupportsIndex, cast

from armcl._arrays.lists import ArrayList
from armcl._functions.arguments import cast_of, integer
from armcl._functions.conversions import convert
from armcl._functions.copies import permute
from armcl._functions.joins import stack
from armcl._functions.operation import operation
from armcl._jobs.definitions import Arguments, Takes
from armcl._jobs.rearranging import PatternOutline, Rearrange
from armcl._jobs.request import Request
from armcl._jobs.results import outline_of
from armcl._plan.extents import surely
from armcl._plan.op import Step
from armcl._plan.patterns import with_batch_axis

if TYPE_CHECKING:
    from torch import Tensor


def _rearrange_back(gradient: "Tensor", request: Request) -> "list[Tensor]":
    """One permutation between views, with the repeated axes in front, which are then summed."""
    outline = cast(PatternOutline, outline_of(request))
    taken, split = outline.steps.taken, gradient.reshape(outline.steps.extents)
    repeated = [axis for axis, part in enumerate(taken) if part is None]
    axes = repeated + [taken.index(part) for part in range(len(outline.steps.parts))]
    moved = convert(split, request.src.dtype, axes=axes) if request.change else permute(split, axes)
    if repeated:
        moved = moved.sum(list(range(len(repeated))))
    whole = moved.reshape(outline.stacked)
    return list(whole.unbind(0)) if isinstance(request.src, ArrayList) else [whole]


def _rearrange_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor":
    x = stack(arrays, 1) if isinstance(request.src, ArrayList) else arrays[0]
    return rearrange(x, with_batch_axis(arguments["pattern"]), dtype=arguments["dtype"], **arguments["sizes"])


@operation(takes=Takes.EITHER, gradient=_rearrange_back, batched=_rearrange_batch)
def rearrange(
    x: object, pattern: str, /, *, dtype: object = None, out: object = None, **sizes: SupportsIndex
) -> Request:
    """einops' `rearrange` and `repeat`, always in one pass, and cast to `dtype` as `convert` does.

    A list of arrays counts as the first axis. The result is `out` or a new dense array, never a view.

    >>> import numpy as np
    >>> images = np.zeros((2, 3, 224, 224), np.uint8)
    >>> rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=16, q=16, dtype="float32").shape
    (2, 196, 768)
    """
    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be a string such as 'h w c -> c h w', not {pattern!r}")
    if pattern.count("->") != 1:
        raise ValueError(f"pattern {pattern!r} needs one '->', between the axes of x and those of the result")
    src, named = Rearrange.source(x), tuple([(name, integer(name, size)) for name, size in sizes.items()])
    for name, size in named:
        if surely(size < 0):
            raise ValueError(f"{name} is {size}, but is the length of an axis")
    change = None if dtype is None else cast_of(Step.CAST, src, src.dtype_name(), dtype, out)
    return Request(src, Rearrange(pattern, named), out, change)
