"""Patterns, joins and pads, as the operator takes them."""

from functools import reduce
from typing import Any

import torch

from armcl._functions import joins
from armcl._functions.joins import _by_axis, _integer, _sides
from armcl._torch.conversions import axis_of, convert, permute
from armcl._torch.operator import RULES, Like, Options, Rule, Tensor, call


class Join(Rule):
    """A gradient is a view of the result's, so nothing moves."""

    def request(self, arrays: list[Tensor], options: Options) -> Any:
        return self.describe(arrays, **options)

    def linear(self, options: Options) -> Options | None:
        return options if options.get("fill") is None else {**options, "fill": 0}

    def batched(self, rank: int, options: Options) -> Options | None:
        return {**options, "axis": options["axis"] + 1}


class Stack(Join):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        shape = list(arrays[0].shape)
        if options["fill"] is not None:
            shape = [reduce(torch.sym_max, each) for each in zip(*[one.shape for one in arrays], strict=True)]
        shape.insert(options["axis"], len(arrays))
        return [Like(shape, arrays[0].dtype)]

    def gradients(self, gradient: Tensor, arrays: list[Like], options: Options) -> list[Tensor]:
        parts = gradient.unbind(options["axis"])
        if options["fill"] is None:
            return list(parts)
        return [part[tuple(map(slice, like.shape))] for part, like in zip(parts, arrays, strict=True)]


class Concatenate(Join):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        shape, axis = list(arrays[0].shape), options["axis"]
        shape[axis] = sum([one.shape[axis] for one in arrays])
        return [Like(shape, arrays[0].dtype)]

    def gradients(self, gradient: Tensor, arrays: list[Like], options: Options) -> list[Tensor]:
        return list(gradient.split([like.shape[options["axis"]] for like in arrays], options["axis"]))


class Pad(Rule):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        pairs = zip(arrays[0].shape, options["pad_width"], strict=True)
        return [Like([n + before + after for n, (before, after) in pairs], arrays[0].dtype)]

    def gradients(self, gradient: Tensor, arrays: list[Like], options: Options) -> list[Tensor]:
        """Each border is added to what it repeats, in one copy of the gradient."""
        mode, sides = (
            options["mode"],
            list(enumerate(zip(arrays[0].shape, options["pad_width"], strict=True))),
        )
        if mode != "constant":
            gradient = permute(gradient, range(gradient.dim()))
        for axis, (n, (before, after)) in sides:
            whole, gradient = gradient, gradient.narrow(axis, before, n)
            if mode != "constant" and before + after:
                sources = pad(torch.arange(n, device=whole.device), [[before, after]], mode, 0)
                for start, count in ((0, before), (before + n, after)):
                    gradient.index_add_(
                        axis, sources.narrow(0, start, count), whole.narrow(axis, start, count).clone()
                    )
        return [gradient]

    def linear(self, options: Options) -> Options | None:
        return {**options, "constant_values": 0}

    def batched(self, rank: int, options: Options) -> Options | None:
        values = options["constant_values"]
        values = [values[0], *values] if isinstance(values, list) else values
        return {**options, "pad_width": [[0, 0], *options["pad_width"]], "constant_values": values}


def _checked(given: Any) -> list[Tensor]:
    arrays = list(given)
    for i, one in enumerate(arrays):
        if one.dim() != arrays[0].dim():
            have, want = tuple(one.shape), tuple(arrays[0].shape)
            raise ValueError(f"arrays[{i}] has shape {have}, but arrays[0] has {want}; all need as many axes")
    return arrays


def _size(name: str, value: Any) -> Any:
    """A symbol stays one, as does the tensor that `torch.jit.trace` makes of an extent."""
    is_symbol = isinstance(value, torch.SymInt) or (
        torch.jit.is_tracing() and isinstance(value, torch.Tensor)
    )
    value = value if is_symbol else _integer(name, value)
    if not isinstance(value, torch.Tensor) and value < 0:
        raise ValueError(f"{name} is {value}, but cannot be negative")
    return value


def stack(arrays: Any, axis: Any, fill: Any) -> Tensor:
    arrays = _checked(arrays)
    return call("stack", arrays, axis=axis_of("axis", axis, arrays[0].dim() + 1), fill=fill)[0]


def concatenate(arrays: Any, axis: Any) -> Tensor:
    arrays = _checked([one.flatten() for one in arrays] if axis is None else arrays)
    return call("concatenate", arrays, axis=axis_of("axis", 0 if axis is None else axis, arrays[0].dim()))[0]


def pad(x: Tensor, pad_width: Any, mode: Any, constant_values: Any) -> Tensor:
    def pairs(flat: list[Any]) -> list[Any]:
        return list(zip(flat[::2], flat[1::2], strict=True))

    if not x.dim():
        return permute(x, ())
    shape = tuple(x.shape)
    widths = [
        _size("each of pad_width", one) for one in _sides("pad_width", _by_axis(pad_width, shape), shape)
    ]
    if isinstance(constant_values, list) or getattr(constant_values, "ndim", None):
        constant_values = pairs(_sides("constant_values", constant_values, shape))
    return call("pad", [x], pad_width=pairs(widths), mode=str(mode).lower(), constant_values=constant_values)[
        0
    ]


def rearrange(x: Any, pattern: str, dtype: Any, sizes: dict[str, Any]) -> Tensor:
    """One permutation between views, since the split and the merge move nothing."""
    from einops import EinopsError, einops

    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be a string such as 'h w c -> c h w', not {pattern!r}")
    x = stack(x, 0, None) if isinstance(x, list) else x
    named = tuple([(name, _size(name, size)) for name, size in sizes.items()])
    try:  # einops' own calls would hash the extents, which symbols do not allow.
        recipe = einops._prepare_transformation_recipe(pattern, "repeat", tuple(sizes), x.dim())
        split, order, _, added, merged, _ = einops._reconstruct_from_shape_uncached(
            recipe, list(x.shape), named
        )
    except (EinopsError, ZeroDivisionError) as error:
        raise ValueError(f"pattern {pattern!r} does not fit shape {tuple(x.shape)}: {error}") from None
    x = x if split is None else x.reshape(split)
    axes = list(order or range(x.dim()))
    for place, extent in sorted(added.items()):
        axes.insert(place, x.dim())
        x = x.unsqueeze(-1).expand(*x.shape, extent)
    moved = (
        permute(x, axes)
        if dtype is None
        else convert(x, (), dtype=dtype, axes=axes, scale=None, channel_axis=None)
    )
    return moved if merged is None else moved.view(merged)


RULES.update(stack=Stack(joins.stack), concatenate=Concatenate(joins.concatenate), pad=Pad(joins.pad))
