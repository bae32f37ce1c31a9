"""Calls that name the dimensions of an xarray DataArray. Imported only once the caller has passed one."""

from collections.abc import Callable, Hashable, Iterator
from importlib.util import find_spec
from inspect import signature
from typing import Any

import numpy as np
from xarray import DataArray
from xarray.core.indexing import ExplicitlyIndexed

_NAMING, _CONSTANTS = ("axes", "flip", "channel_axis"), ("mean", "scale", "zero_point")


def arguments_of(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    given = dict(signature(function).bind(*args, **kwargs).arguments)
    return {key: tuple(value) if isinstance(value, Iterator) else value for key, value in given.items()}


def has_names(given: dict[str, Any]) -> bool:
    return any(_is_name(item, given["x"]) for key in _NAMING for item in _items(given.get(key)))


def by_name(function: Callable[..., Any], x: Any, out: Any = None, **given: Any) -> Any:
    """`function` of the data of `x`, with its labels moved likewise."""
    dims = _ordered(given.get("axes"), x)
    flipped = [_dimension("flip", item, x.dims) for item in _items(given.get("flip"))]
    like = x.isel(dict.fromkeys(flipped, slice(None, None, -1))).transpose(*dims)
    given["axes"] = [x.dims.index(dim) for dim in dims]
    if flipped:
        given["flip"] = [x.dims.index(dim) for dim in flipped]
    if given.get("channel_axis") is not None:
        given["channel_axis"] = dims.index(_dimension("channel_axis", given["channel_axis"], dims))
    for name in _CONSTANTS:
        if isinstance(given.get(name), DataArray) and given[name].ndim:
            given[name] = _aligned(name, given, like, flipped)
    if out is not None:
        function(x.data, out=_memory_of(out, dims), **given)
        return out
    data = function(_data_of(x), **given)
    resized = {dim for dim, old, new in zip(dims, like.shape, data.shape, strict=True) if old != new}
    like = like.drop_vars([name for name, coord in like.coords.items() if resized & set(coord.dims)])
    return DataArray(data, like.coords, dims, attrs=x.attrs).rename(x.name)


def _items(value: Any) -> tuple[Any, ...]:
    if isinstance(value, (tuple, list, range)) or getattr(value, "ndim", None):
        return tuple(value)
    return () if value is None else (value,)


def _is_name(item: Any, x: Any) -> bool:
    return item is ... or isinstance(item, str) or (not hasattr(item, "__index__") and item in x.dims)


def _dimension(argument: str, item: Any, dims: tuple[Hashable, ...]) -> Hashable:
    """From its name or its number."""
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        if -len(dims) <= item < len(dims):
            return dims[item]
    elif item in dims:
        return dims[dims.index(item)]
    raise ValueError(f"{argument} has {item!r}, but the dimensions are {dims}")


def _ordered(axes: Any, x: Any) -> tuple[Hashable, ...]:
    """The result's dimensions. An ellipsis stands for those that are not named, in their order."""
    items = (...,) if axes is None else _items(axes)
    named = [item if item is ... else _dimension("axes", item, x.dims) for item in items]
    rest = [dim for dim in x.dims if dim not in named]
    dims = tuple([dim for item in named for dim in (rest if item is ... else [item])])
    if len(set(named)) < len(named) or len(set(dims)) != x.ndim:
        raise ValueError(f"axes {items} must name each of {x.dims} once, or have one ... for the rest")
    return dims


def _aligned(name: str, given: dict[str, Any], like: Any, flipped: list[Hashable]) -> Any:
    """A constant with dimensions of its own, in the order of the result. It also tells `channel_axis`."""
    values = given[name]
    if not set(values.dims) <= set(like.dims):
        raise ValueError(
            f"{name} has dimensions {values.dims}, but x has {like.dims}; rename them, or pass {name}.values"
        )
    if given.get("block") is not None:
        for dim in values.dims:  # Labels name positions only where each is a block of its own.
            values = _by_labels(name, values, like, dim) if values.sizes[dim] == like.sizes[dim] else values
        return values.transpose(*like.dims, missing_dims="ignore").data
    dim, channel = values.dims[0], given.get("channel_axis")
    if values.ndim > 1 or (channel is not None and like.dims[channel] != dim):
        wanted = "one dimension" if channel is None else f"channel_axis, {like.dims[channel]!r}"
        raise ValueError(f"{name} has dimensions {values.dims}, but must run along {wanted}")
    given["channel_axis"] = like.dims.index(dim)
    return _by_labels(name, values[::-1] if dim in flipped else values, like, dim).data


def _by_labels(name: str, values: Any, like: Any, dim: Hashable) -> Any:
    if dim in values.indexes and dim in like.indexes and not values.indexes[dim].equals(like.indexes[dim]):
        missing = like.indexes[dim].difference(values.indexes[dim])
        if len(missing):
            raise ValueError(
                f"{name} has no value for {dim} {missing[:1].tolist()[0]!r}; pass one for each, or "
                f"{name}.values"
            )
        values = values.sel({dim: like.indexes[dim]})
    return values


def _is_on_disk(x: Any) -> bool:
    """Opened with no Dask chunks, and not read yet."""
    return isinstance(x.variable._data, ExplicitlyIndexed) and not x.variable._in_memory


def _data_of(x: Any) -> Any:
    if _is_on_disk(x) and find_spec("dask"):
        stored = x.encoding.get("preferred_chunks", {})
        return x.chunk({dim: stored.get(dim, "auto") for dim in x.dims}).data
    return x.data


def _memory_of(out: Any, dims: tuple[Hashable, ...]) -> Any:
    if not isinstance(out, DataArray):
        return out
    if out.dims != dims:
        raise ValueError(
            f"out has dimensions {out.dims}, but the result has {dims}; pass out.transpose{dims}"
        )
    if _is_on_disk(out):
        raise TypeError(
            "out has not been read from its file, and would not be written to it; pass out.load()"
        )
    return out.data
