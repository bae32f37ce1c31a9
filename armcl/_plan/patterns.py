"""einops' patterns, such as "b c (h p) (w q) -> b (h w) (p q c)": split axes, reorder, repeat, and merge."""

import re
from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple

from armcl._plan.extents import Shape, surely

_ELLIPSIS = "..."
_TOKEN = re.compile(r"[()]|[^\s()]+")

Group = tuple[str, ...]  # The names within one axis of an array, outermost first. A unit axis has none.


class Rearrangement(NamedTuple):
    """What a pattern does to one shape."""

    parts: Shape  # The source's shape, once its axes are split.
    taken: tuple[int | None, ...]  # For each axis before the merge: which part it is, or None if it repeats.
    extents: Shape  # Those of the same axes.
    shape: Shape  # The result's.

    def strides(self, of_parts: Shape) -> Shape:
        """Those with which the source is read along each axis before the merge."""
        return tuple([0 if part is None else of_parts[part] for part in self.taken])


def solve(pattern: str, sizes: Mapping[str, int], shape: Shape) -> Rearrangement:
    try:
        return _solved(*_parsed(pattern), sizes, shape)
    except ValueError as error:
        given = "".join([f", {name}={size}" for name, size in sizes.items()])
        raise ValueError(f"pattern {pattern!r}{given} does not fit shape {shape}: {error}") from None


def with_batch_axis(pattern: str) -> str:
    """The pattern for arrays that have one more axis in front, which stays there."""
    name = "batch"
    while name in pattern:
        name += "0"
    left, right = pattern.split("->")
    return f"{name} {left} -> {name} {right}"


@lru_cache(maxsize=256)
def _parsed(pattern: str) -> tuple[list[Group | str], list[Group | str]]:
    left, right = pattern.replace("…", _ELLIPSIS).split("->")
    return _side(left), _side(right)


def _side(text: str) -> list[Group | str]:
    """A group for each axis. An ellipsis that stands outside parentheses is not a group."""
    axes: list[Group | str] = []
    group: list[str] | None = None
    for token in _TOKEN.findall(text):
        if token == "(":
            if group is not None:
                raise ValueError("parentheses cannot be nested")
            group = []
        elif token == ")":
            if group is None:
                raise ValueError("a parenthesis closes that was not opened")
            axes.append(tuple(group))
            group = None
        elif group is not None:
            group += _names(token)
        else:
            axes.append(_ELLIPSIS if token == _ELLIPSIS else _names(token))
    if group is not None:
        raise ValueError("a parenthesis is not closed")
    return axes


def _names(token: str) -> Group:
    if token.isdecimal() and int(token) > 0:
        return () if int(token) == 1 else (token,)
    if token != _ELLIPSIS and not (token.isidentifier() and token == token.strip("_")):
        raise ValueError(f"{token!r} is not a name, a length from 1 up, or ...")
    return (token,)


def _solved(
    left: list[Group | str], right: list[Group | str], sizes: Mapping[str, int], shape: Shape
) -> Rearrangement:
    if any(_ELLIPSIS in group for group in left if isinstance(group, tuple)):
        raise ValueError("... cannot stand within parentheses on the left")
    if left.count(_ELLIPSIS) > 1 or sum([_ELLIPSIS in axis for axis in right]) != left.count(_ELLIPSIS):
        raise ValueError("... must stand once on each side, or on neither")
    has_ellipsis = _ELLIPSIS in left
    spare = len(shape) - len(left) + has_ellipsis
    if spare < 0 or (spare and not has_ellipsis):
        raise ValueError(f"its left side has {len(left) - has_ellipsis} axes")
    if any(axis.count(_ELLIPSIS) > 1 for axis in right):
        raise ValueError("... must stand once on each side, or on neither")
    sources, results = _expanded(left, spare), _expanded(right, spare)
    parts = [name for group in sources for name in group]
    wanted = [name for group in results for name in group]
    _check_names(parts, wanted, sizes)

    lengths = {name: int(name) for name in wanted if name.isdecimal()} | dict(sizes)
    for group, extent in zip(sources, shape, strict=True):
        lengths |= _inferred(group, extent, sizes)
    return Rearrangement(
        parts=tuple([lengths[name] for name in parts]),
        taken=tuple([parts.index(name) if name in parts else None for name in wanted]),
        extents=tuple([lengths[name] for name in wanted]),
        shape=tuple([prod([lengths[name] for name in group]) for group in results]),
    )


def _expanded(side: list[Group | str], count: int) -> list[Group]:
    """With a name for each of the axes that an ellipsis stands for."""
    names = [f"{_ELLIPSIS}{i}" for i in range(count)]
    groups: list[Group] = []
    for axis in side:
        if axis == _ELLIPSIS:
            groups += [(name,) for name in names]
        else:
            groups.append(tuple([one for name in axis for one in (names if name == _ELLIPSIS else [name])]))
    return groups


def _check_names(parts: list[str], wanted: list[str], sizes: Mapping[str, int]) -> None:
    for name in parts:
        if name.isdecimal():
            raise ValueError(f"the length {name} on the left needs a name, so that the right can place it")
        if name not in wanted:
            raise ValueError(f"{name} is only on the left, and nothing is reduced")
    for name in wanted:
        if name.isdecimal():
            continue
        if parts.count(name) > 1 or wanted.count(name) > 1:
            raise ValueError(f"{name} stands twice on one side")
        if name not in parts and name not in sizes:
            raise ValueError(f"{name} is a new axis, so pass its length as {name}=")
    for name in sizes:
        if name not in wanted or not name.isidentifier():
            raise ValueError(f"it has no axis {name}")


def _inferred(group: Group, extent: int, sizes: Mapping[str, int]) -> dict[str, int]:
    """The length of the one name in a group that has no size."""
    unknown = [name for name in group if name not in sizes]
    known = prod([sizes[name] for name in group if name in sizes])
    if len(unknown) > 1:
        raise ValueError(f"pass the lengths of all but one of {', '.join(unknown)}")
    if not unknown:
        if surely(known != extent):
            raise ValueError(f"({' '.join(group)}) has length {known}, but its axis has {extent}")
        return {}
    if surely(known == 0) or surely(extent % known != 0):
        raise ValueError(f"an axis of {extent} cannot be divided into parts of {known}")
    return {unknown[0]: extent // known}
