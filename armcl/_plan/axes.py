"""Check the ways in which callers spell a reordering of axes."""

from contextlib import suppress
from operator import index
from typing import Any

Axes = tuple[int, ...]


class InnermostFirst:
    """Marks ACL's types, which count dimensions in the opposite order to NumPy."""

    __slots__ = ()


def as_axes(axes: Any, name: str = "axes") -> Axes:
    """A sequence of any kind of integers, or one integer, as a tuple of Python's."""
    try:
        if type(axes) is tuple or not isinstance(axes, (set, frozenset, dict, str, bytes, InnermostFirst)):
            return tuple(map(index, axes))
    except TypeError:
        if not getattr(axes, "ndim", 0):
            with suppress(TypeError):
                return (index(axes),)
    if isinstance(axes, InnermostFirst):
        raise TypeError(
            f"{name} is {axes!r}, which lists the innermost dimension first, but NumPy order is needed "
            f"here; {_conversion(axes, name)}"
        )
    hint = "; only to_layout takes letters" if isinstance(axes, str) and name == "axes" else ""
    raise TypeError(f"{name} must be a sequence of integers, such as (0, 2, 1), not {axes!r}{hint}")


def permutation(axes: Axes | None, shape: tuple[int, ...]) -> Axes:
    """`axes` counted from 0, once it is known to name each axis of `shape` once. None reverses them."""
    rank = len(shape)
    if axes is None:
        return tuple(range(rank - 1, -1, -1))
    found = tuple([axis + rank if axis < 0 else axis for axis in axes])
    if sorted(found) == list(range(rank)):
        return found
    outside = [given for given, axis in zip(axes, found, strict=True) if not 0 <= axis < rank]
    if len(axes) != rank:
        fault = f"has length {len(axes)}, not {rank}"
    elif outside:
        fault = f"has {_listed(outside)} out of range"
    else:
        repeated = sorted({axis for axis in found if found.count(axis) > 1})
        fault = f"repeats {_listed(repeated)} and omits {_listed(sorted(set(range(rank)) - set(found)))}"
    need = f"each of 0..{rank - 1} once" if rank else "none"
    raise ValueError(f"axes {axes} {fault}; shape {shape} needs {need}")


def inverse(axes: Axes) -> Axes:
    """The permutation that undoes one."""
    return tuple([axes.index(axis) for axis in range(len(axes))])


def axes_between(src: str, dst: str) -> Axes:
    """The axes that take layout `src` to layout `dst`. Case counts only where it tells two axes apart."""
    for text in (src, dst):
        if not isinstance(text, str):
            raise TypeError(f"a layout is a string with a letter for each axis, such as 'NCHW', not {text!r}")
        if text and not text.isalpha():
            raise ValueError(f"layout {text!r} must have one letter for each axis and nothing else")
    for have, want in ((src, dst), (src.upper(), dst.upper())):
        if len(set(have)) == len(src) and sorted(have) == sorted(want):
            return tuple(map(have.index, want))
    raise ValueError(f"layouts {src!r} and {dst!r} must have the same letters, each of them once")


def _conversion(given: InnermostFirst, name: str) -> str:
    """What to write in place of one of ACL's types. A permutation is not converted by reversing it."""
    kind = type(given).__name__
    if kind == "Window":
        return "a window is not a list of integers, but its shape().to_numpy() is"
    if name.endswith(".from_numpy"):
        return f"leave out from_numpy, and write {name.split()[-1].removesuffix('.from_numpy')}(*{given!r})"
    if name not in ("axes", "mappings"):
        return f"convert it with {given!r}.to_numpy()"
    perm = repr(given) if kind == "PermutationVector" else f"PermutationVector(*{given!r})"
    if name == "mappings":
        return f"for Transpose, pass {perm}.to_numpy(len(shape)), and for Permute, numpy.argsort of that"
    return (
        f"for an array x, pass {perm}.to_numpy(x.ndim), and for ACL's own types, "
        "use NEPermute or permute_dimensions"
    )


def _listed(values: list[int]) -> str:
    return ", ".join(map(str, values))
