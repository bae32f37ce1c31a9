"""Permutations and conversions, as the operator takes them."""

from typing import Any

from armcl._arrays.torches import dtype_named
from armcl._functions import conversions, copies
from armcl._functions.blocks import byte_for
from armcl._functions.conversions import _flipped, _is_bool, dtype_name
from armcl._plan.axes import as_axes, axes_between, permutation
from armcl._plan.op import NARROW
from armcl._torch.operator import RULES, Like, Options, Rule, Tensor, call


class Permute(Rule):
    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        (x,), dtype = arrays, options.get("dtype")
        return [Like([x.shape[axis] for axis in options["axes"]], holding(dtype) if dtype else x.dtype)]

    def gradients(self, gradient: Tensor, arrays: list[Like], options: Options) -> list[Tensor]:
        return call("permute", [gradient], axes=_inverse(options["axes"]))

    def linear(self, options: Options) -> Options | None:
        return options

    def batched(self, rank: int, options: Options) -> Options | None:
        return with_batch_axis(options)


class Convert(Permute):
    def gradients(self, gradient: Tensor, arrays: list[Like], options: Options) -> list[Tensor]:
        axes, flip, channel, scale = (options[key] for key in ("axes", "flip", "channel_axis", "scale"))
        channel, back = None if channel is None else axes[channel], _inverse(axes)
        if scale is not None:
            scale = scale.reshape(-1) if hasattr(scale, "reshape") else _flat(scale)
            if channel in flip:
                scale = scale.flip(0) if hasattr(scale, "flip") else scale[::-1]
        flip, dtype = [back[axis] for axis in flip], dtype_name(arrays[0].dtype)
        return call(
            "convert", [gradient], dtype=dtype, axes=back, flip=flip, scale=scale, channel_axis=channel
        )

    def linear(self, options: Options) -> Options | None:
        return {**options, "mean": None}


def holding(name: str) -> Any:
    """The dtype of a tensor that holds elements of this type one by one."""
    return dtype_named(byte_for(name) if name in NARROW else name)


def _inverse(axes: list[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]


def _flat(values: Any) -> list[Any]:
    return [one for part in values for one in _flat(part)] if isinstance(values, list) else [values]


def with_batch_axis(options: Options) -> Options:
    shifted = {**options, "axes": [0, *[axis + 1 for axis in options["axes"]]]}
    if options.get("flip"):
        shifted["flip"] = [axis + 1 for axis in options["flip"]]
    if options.get("channel_axis") is not None:
        shifted["channel_axis"] = options["channel_axis"] + 1
    return shifted


def axis_of(name: str, axis: Any, rank: int) -> int:
    """Counted from 0, so that an axis in front moves it."""
    if _is_bool(axis) or not hasattr(axis, "__index__"):
        raise TypeError(f"{name} must be an integer, the number of an axis, not {axis!r}")
    if not -rank <= (number := int(axis)) < rank:
        raise ValueError(f"{name} names axis {number}, but there are {rank} axes")
    return number % rank


def settled(x: Tensor, options: Options) -> Options:
    """With axes counted from 0, and dtypes by name."""
    axes, channel = options["axes"], options.get("channel_axis")
    options = {
        **options,
        "axes": permutation(as_axes(range(x.dim()) if axes is None else axes), tuple(x.shape)),
    }
    if channel is not None:
        options["channel_axis"] = axis_of("channel_axis", channel, x.dim())
    return options | {key: dtype_name(options[key]) for key in ("dtype", "scale_dtype") if key in options}


def permute(x: Tensor, axes: Any) -> Tensor:
    return call("permute", [x], axes=permutation(None if axes is None else as_axes(axes), tuple(x.shape)))[0]


def to_layout(x: Tensor, src: str, dst: str) -> Tensor:
    axes = axes_between(src, dst)
    if len(axes) != x.dim():
        raise ValueError(
            f"layout {src!r} names {len(axes)} axes, but x of shape {tuple(x.shape)} has {x.dim()}"
        )
    return permute(x, axes)


def copy(x: Tensor, order: str) -> Tensor:
    if order not in ("C", "F", "c", "f"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    axes = tuple(range(x.dim()))
    return permute(x, axes) if order in "Cc" else permute(x, None).permute(axes[::-1])


def convert(x: Tensor, flip: Any, **options: Any) -> Tensor:
    flip = [axis_of("flip", axis, x.dim()) for axis in _flipped(() if flip is None else flip)]
    return call("convert", [x], flip=flip, **settled(x, options))[0]


RULES.update(permute=Permute(copies.permute), convert=Convert(conversions.convert))
