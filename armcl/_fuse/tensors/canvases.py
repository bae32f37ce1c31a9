"""Tensors of zeros into which a processor pastes its images and their masks. Each byte is written once."""

from collections.abc import Sequence
from contextvars import ContextVar
from itertools import takewhile
from math import prod
from typing import cast

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from armcl._fuse.tensors.contents import Box, Content, Filled
from armcl._fuse.tensors.deferred import Deferred, Function, Keywords, function, is_readable, method
from armcl._fuse.tensors.joined import Joined
from armcl._fuse.tensors.shaping import for_each_axis, integers, is_basic
from armcl._plan.extents import Shape

_NUMBERS = {torch.zeros: 0, torch.ones: 1}
_SMALLEST = 1 << 14  # Elements. An estimate of where a stand-in costs less than PyTorch's fill.

_is_on = ContextVar("armcl's canvases", default=False)


class Canvases(TorchFunctionMode):  # type: ignore[misc]
    """Within this, and in this thread alone, large new zeros and ones are stand-ins."""

    def __enter__(self) -> object:
        self._token = _is_on.set(True)
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        _is_on.reset(self._token)
        super().__exit__(*error)

    def __torch_function__(
        self, function: Function, types: object, args: Sequence[object] = (), kwargs: Keywords | None = None
    ) -> object:
        kwargs = kwargs or {}
        if function in _NUMBERS and kwargs.keys() <= {"dtype", "device"}:
            canvas = _canvas(_NUMBERS[function], integers(tuple(args)), kwargs)
            if canvas is not None:
                return canvas
        return function(*args, **kwargs)


def _canvas(number: int, shape: Sequence[int], options: Keywords) -> Deferred | None:
    if len(shape) < 2 or min(shape) < 1 or prod(shape) < _SMALLEST or not _is_on.get():
        return None
    like = torch.empty(1, **options)
    return Deferred(Filled(number, prod(shape), like), shape) if is_readable(like) else None


def _imitating(name: str, number: int | None, takes_shape: bool) -> None:
    """These read nothing of a stand-in but its shape, dtype and device."""

    @method(name) if takes_shape else function(getattr(torch, name))
    def step(x: Deferred, *args: object, **kwargs: object) -> object:
        options = {"dtype": x.dtype, "device": x.device, **kwargs}
        if number is not None and len(options) == 2 and None not in options.values():
            canvas = _canvas(number, integers(args) if takes_shape else x.shape, options)
            if canvas is not None:
                return canvas
        like = torch.empty(() if takes_shape else x.shape, dtype=x.dtype, device=x.device)
        return getattr(Tensor if takes_shape else torch, name)(like, *args, **kwargs)


for _kind, _number in ("zeros", 0), ("ones", 1), ("empty", None), ("full", None):
    _imitating(f"{_kind}_like", _number, takes_shape=False)
    _imitating(f"new_{_kind}", _number, takes_shape=True)


@method("__setitem__")
def _paste(canvas: Deferred, where: object, x: object) -> bool | None:
    """Leading integers choose a run of elements. That is replaced, or if it is blank, given a box."""
    if canvas.is_shared or not is_basic(where) or None in (parts := for_each_axis(where, canvas.ndim)):
        return None
    chosen = cast("list[int]", [*takewhile(lambda part: type(part) is int, parts)])
    shape, cuts, start = canvas.shape[len(chosen) :], cast("list[slice]", parts[len(chosen) :]), 0
    if len(parts) != canvas.ndim or {*map(type, cuts)} != {slice}:
        return None
    for extent, position in zip(canvas.shape, chosen, strict=False):
        start = start * extent + range(extent)[position]
    start, content = start * prod(shape), canvas.content
    stop, box = start + prod(shape), [range(extent)[cut] for extent, cut in zip(shape, cuts, strict=True)]
    old = content if not chosen else content.part(start, stop)
    new = old and _pasted(old, shape, box, x)
    if new and chosen:
        new = (content if type(content) is Joined else Joined([content])).replaced(start, stop, new)
    if not new:
        return None
    canvas.content = (
        new if type(new) in (Filled, Joined) else Joined([new])
    )  # Its value is then not `x` itself.
    return True


def _pasted(old: Content, shape: Shape, box: list[range], x: object) -> Content | None:
    if not all(side and side.step == 1 for side in box):
        return None
    margins = tuple([(side.start, extent - side.stop) for extent, side in zip(shape, box, strict=True)])
    cut = [axis for axis, margin in enumerate(margins) if any(margin)]
    blank = old.number if type(old) is Filled and not old.box else None
    if type(x) in (int, bool) and x in (0, 1):
        if not cut:
            return Filled(int(x == 1), old.count, old)
        return None if blank is None else Filled(blank, old.count, old, Box(int(x == 1), shape, margins))
    if type(x) is not Deferred or (x.shape, x.dtype, x.device) != (
        tuple(map(len, box)),
        old.dtype,
        old.device,
    ):
        return None
    if not cut:
        return x.content
    if blank is None or cut[0] < len(shape) - 2:
        return None
    padded = (
        x.windowed(-box[-2].start, -box[-1].start, (shape[-2], shape[-1]), (blank,)) if x.ndim > 2 else None
    )
    return None if padded is None else padded.content


@function(Tensor.__setitem__)
def _write(target: Tensor, where: object, x: object) -> bool | None:
    """A stand-in is made in its place in a real tensor."""
    if type(target) is not Tensor or type(x) is not Deferred or not (is_basic(where) and is_readable(target)):
        return None
    place = target[where]
    if (place.shape, place.dtype, place.device) != (x.shape, x.dtype, x.device) or not place.is_contiguous():
        return None
    x.content.write(place)
    return True
