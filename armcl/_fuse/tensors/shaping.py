"""PyTorch's operations that move a stand-in's elements: reshapes, views, crops, pads and joins."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from operator import index
from typing import cast

import torch
from torch import Tensor

from armcl._fuse.pictures import Picture
from armcl._fuse.tensors.contents import Content, Drawn, Filled, Stored
from armcl._fuse.tensors.deferred import Deferred, function, is_readable, method
from armcl._fuse.tensors.joined import Joined
from armcl._images.placement import Size
from armcl._plan.extents import Shape

# Estimates. On Zen 3, a stand-in costs 100 to 200 us on its way through a processor.
_SMALL_PART, _MANY_PARTS = 1 << 15, 32


@method("dim")
def _dim(x: Deferred) -> int:
    return x.ndim


@method("numel")
def _numel(x: Deferred) -> int:
    return x.content.count


@method("size")
def _size(x: Deferred, dim: int | None = None) -> Shape | int:
    return x.shape if dim is None else x.shape[dim]


@method("__len__")
def _length(x: Deferred) -> int:
    return x.shape[0]


@method("__iter__")
def _rows(x: Deferred) -> Iterator[object]:
    is_crumbled = _are_crumbs(x, x.content.count // x.shape[0])
    return iter(x.value()) if is_crumbled else map(x.__getitem__, range(x.shape[0]))


def _are_crumbs(x: Deferred, count: int) -> bool:
    """Whether parts of so many elements are so small and so many that real tensors are quicker."""
    return count < _SMALL_PART and count * _MANY_PARTS < x.content.count


@method("contiguous")
def _contiguous(x: Deferred, memory_format: object = None) -> Deferred:
    is_copied = isinstance(x.content, Stored) and not x.content.tensor.is_contiguous()
    return Deferred(x.content, x.shape) if is_copied else x


@method("clone")
def _clone(x: Deferred, memory_format: object = None) -> Deferred:
    return Deferred(Joined([x.content]), x.shape)


@method("reshape", "view")
def _reshape(x: Deferred, *extents: object, shape: object = None) -> Deferred | None:
    given = integers(extents or (shape,))
    if not given or given.count(-1) > 1 or min(given) < -1 or 0 in given:
        return None
    rest = x.content.count // abs(prod(given))
    given = [rest if extent == -1 else extent for extent in given]
    return x.alias(x.content, given) if prod(given) == x.content.count else None


@method("unsqueeze")
def _unsqueeze(x: Deferred, dim: int) -> Deferred | None:
    if not -x.ndim - 1 <= dim <= x.ndim:
        return None
    shape = [*x.shape]
    shape.insert(dim % (x.ndim + 1), 1)
    return x.alias(x.content, shape)


def _reshaping(name: str) -> None:
    @method(name)
    def step(x: Deferred, *args: object, **kwargs: object) -> Deferred:
        return x.alias(x.content, getattr(torch.empty(()).expand(x.shape), name)(*args, **kwargs).shape)


def _viewing(name: str) -> None:
    @method(name)
    def step(x: Deferred, *args: object, **kwargs: object) -> Deferred | None:
        return _viewed(x, lambda tensor: getattr(tensor, name)(*args, **kwargs))


for _name in ("squeeze", "flatten", "unflatten"):
    _reshaping(_name)
for _name in ("permute", "transpose", "movedim", "expand", "unfold"):
    _viewing(_name)


def _viewed(x: Deferred, view: Callable[[Tensor], Tensor]) -> Deferred | None:
    if type(x.content) is Filled and not x.content.box:
        shape = view(torch.empty(()).expand(x.shape)).shape
        return x.alias(Filled(x.content.number, prod(shape), x), shape) if prod(shape) else None
    stored = x.stored().viewed(view)
    return x.alias(stored, stored.tensor.shape) if stored and stored.count else None


@method("repeat")
def _repeat(x: Deferred, *repeats: object) -> Deferred | None:
    counts = integers(repeats)
    if len(counts) < x.ndim or min(counts) < 1:
        return None
    shape = (1,) * (len(counts) - x.ndim) + tuple(x.shape)
    units = [extent for own in shape for extent in (1, own)]
    copies = [extent for pair in zip(counts, shape, strict=True) for extent in pair]
    stored = x.stored().viewed(lambda tensor: tensor.view(units).expand(copies))
    if not stored:
        return None
    return Deferred(Joined([stored]), [count * own for count, own in zip(counts, shape, strict=True)])


@method("flip")
def _flip(x: Deferred, *axes: object, dims: object = None) -> Deferred | None:
    if x.ndim < 3 or integers(axes or (dims,)) not in ([-1], [x.ndim - 1]):
        return None
    return x.redrawn(Picture.mirrored, (x.shape[-2], x.shape[-1]))


@method("__getitem__")
def _getitem(x: Deferred, where: object) -> Tensor | None:
    if type(where) is int:
        if x.ndim and _are_crumbs(x, x.content.count // x.shape[0]):
            return x.value()[where]
        return _taken(x, [where], ())
    if type(where) is list or getattr(where, "ndim", 0) == 1:
        chosen = where if type(where) is list else where.tolist()  # type: ignore[attr-defined]
        return _taken(x, chosen, (len(chosen),)) if {*map(type, chosen)} == {int} else None
    if where is None:
        return _unsqueeze(x, 0)
    if not is_basic(where):
        return None
    if type(x.content) in (Drawn, Joined) and (crop := _crop_of(x, where)):
        if _are_crumbs(x, prod(x.shape[:-2]) * prod(crop[2])):
            return x.value()[where]
        cropped = x.windowed(*crop)
        return None if cropped is None else x.as_view(cropped)
    part = _viewed(x, lambda tensor: tensor[where])
    return x.value()[where] if part is not None and _are_crumbs(x, part.content.count) else part


def is_basic(where: object) -> bool:
    parts = where if isinstance(where, tuple) else (where,)
    return all(part is None or part is ... or type(part) in (int, slice) for part in parts)


def for_each_axis(where: object, ndim: int) -> "list[int | slice | None]":
    """A basic index with no ellipsis."""
    parts: list[object] = [*where] if isinstance(where, tuple) else [where]
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * (ndim - len(parts) + parts.count(...))
    return cast("list[int | slice | None]", parts)


def _taken(x: Deferred, chosen: list[int], front: Shape) -> Deferred | None:
    """Along the first axis, in whose place comes `front`."""
    extent, content, shape = x.shape[0] if x.ndim else 0, x.content, (*front, *x.shape[1:])
    if not -extent <= min(chosen) <= max(chosen) < extent:
        return None
    if extent == 1 and not front:
        return x.alias(content, shape)
    length = content.count // extent
    starts = [one % extent * length for one in chosen]
    parts = [part for start in starts if (part := content.part(start, start + length))]
    if len(parts) < len(starts):
        return None if front else _viewed(x, lambda tensor: tensor[chosen[0]])
    return Deferred(Joined(parts), shape) if front else x.alias(parts[0], shape)


def _crop_of(x: Deferred, where: object) -> tuple[int, int, Size] | None:
    """The top, left and size, if it cuts only the last two axes."""
    parts = for_each_axis(where, x.ndim)
    if x.ndim < 3 or len(parts) != x.ndim or {*map(type, parts)} != {slice}:
        return None
    *outer, rows, columns = [
        range(extent)[cast(slice, part)] for extent, part in zip(x.shape, parts, strict=True)
    ]
    if outer != [*map(range, x.shape[:-2])] or rows.step != 1 or columns.step != 1:
        return None
    return rows.start, columns.start, (len(rows), len(columns))


@function(torch.nn.functional.pad)
def _pad(x: Deferred, pad: Sequence[int], mode: str = "constant", value: object = None) -> Deferred | None:
    widths, fill = integers((pad,)), 0 if value is None else value
    if (
        mode != "constant"
        or not isinstance(fill, (int, float))
        or len(widths) not in range(2, 2 * x.ndim + 1, 2)
    ):
        return None
    if not any(widths):
        return _clone(x)
    if x.ndim >= 3 and not any(widths[4:]):
        left, right, top, bottom = [*widths, 0, 0][:4]
        return x.windowed(-top, -left, (top + x.shape[-2] + bottom, left + x.shape[-1] + right), (fill,))
    if len(widths) == 2 * x.ndim and not any(widths[:-1]) and widths[-1] > 0:  # More of the first axis.
        more = Filled(fill, widths[-1] * prod(x.shape[1:]), x)
        return Deferred(Joined([x.content, more]), (x.shape[0] + widths[-1], *x.shape[1:]))
    return None


@function(torch.stack)
def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Deferred | None:
    shape = [*tensors[0].shape]
    if dim not in range(-len(shape) - 1, len(shape) + 1) or len({one.shape for one in tensors}) > 1:
        return None
    dim %= len(shape) + 1
    shape.insert(dim, len(tensors))
    return _joined(tensors, shape, dim)


@function(torch.cat, torch.concat)
def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Deferred | None:
    shape = [*tensors[0].shape]
    if dim not in range(-len(shape), len(shape)):
        return None
    dim %= len(shape)
    if len({(one.ndim, one.shape[:dim], one.shape[dim + 1 :]) for one in tensors}) > 1:
        return None
    shape[dim] = sum([one.shape[dim] for one in tensors])
    return _joined(tensors, shape, dim)


def _joined(tensors: Sequence[Tensor], shape: list[int], dim: int) -> Deferred | None:
    """If they follow one another in the result."""
    parts: list[Content] = []
    for one in tensors:
        if type(one) is Deferred:
            parts.append(one.content)
        elif type(one) is Tensor and is_readable(one):
            parts.append(Stored(one))
    is_alike = len(parts) == len(tensors) and len({(part.dtype, part.device) for part in parts}) == 1
    return (
        Deferred(Joined(parts), shape) if is_alike and (len(parts) == 1 or prod(shape[:dim]) == 1) else None
    )


def integers(given: tuple[object, ...]) -> list[int]:
    """From several arguments, or from one sequence. None at all if any is no integer."""
    try:
        return [*map(index, given[0] if len(given) == 1 and isinstance(given[0], (tuple, list)) else given)]  # type: ignore[arg-type]
    except TypeError:
        return []
