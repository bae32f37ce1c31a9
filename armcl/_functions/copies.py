"""Copies that change where elements lie and never what they hold."""

from typing import TYPE_CHECKING, cast

from armcl._arrays.adapters import source
from armcl._functions.arguments import AnyAxes
from armcl._functions.operation import operation
from armcl._jobs.definitions import Arguments
from armcl._jobs.request import Request
from armcl._jobs.work import unchanged
from armcl._plan.axes import Axes, as_axes, axes_between, inverse, permutation

if TYPE_CHECKING:
    from torch import Tensor


def axes_of(request: Request) -> Axes:
    """Those of a request that is one copy, counted from 0."""
    return permutation(cast(Axes | None, request.how), request.src.shape)


def behind_batch(axes: Axes) -> Axes:
    """The same order, after an axis in front that stays there."""
    return 0, *[axis + 1 for axis in axes]


def _permute_back(gradient: "Tensor", request: Request) -> "list[Tensor]":
    return [permute(gradient, inverse(axes_of(request)))]


def _permute_batch(arrays: "list[Tensor]", arguments: Arguments, request: Request) -> "Tensor":
    axes = axes_of(request)
    if request.order == "F":
        backwards = behind_batch(unchanged(axes)[::-1])
        return permute(arrays[0], behind_batch(axes[::-1])).permute(backwards)
    return permute(arrays[0], behind_batch(axes))


@operation(gradient=_permute_back, batched=_permute_batch, names_axes=True)
def permute(x: object, axes: AnyAxes | None = None, *, out: object = None) -> Request:
    """Copy `x` with its axes reordered: axis `i` of the result is axis `axes[i]` of `x`.

    Axes count outermost first, as in `numpy.transpose`; omitted, they are reversed. The result is never
    a view of `x`. It is `out` if you pass one, with any strides; otherwise a new C-contiguous array,
    which is a PyTorch, CuPy or pyopencl array on the same device if `x` is one. If `out` overlaps `x`,
    all of `x` is read first. On a GPU, the copy is queued and the call does not wait for it. A Dask
    array gives a lazy one, each of whose chunks is C-contiguous.

    >>> import numpy as np
    >>> frames = np.zeros((2, 48, 64, 3), np.uint8)  # NHWC
    >>> permute(frames, (0, 3, 1, 2)).shape  # NCHW
    (2, 3, 48, 64)
    """
    return Request(source(x), None if axes is None else as_axes(axes), out)


@operation(gradient=_permute_back, batched=_permute_batch)
def to_layout(x: object, src: str, dst: str, *, out: object = None) -> Request:
    """`permute` by letters: `src` names the axes of `x`, outermost first, and `dst` those of the result.

    Any letters will do, in either case.

    >>> import numpy as np
    >>> to_layout(np.zeros((16, 8, 3, 5), np.float32), "OIHW", "HWIO").shape
    (3, 5, 8, 16)
    """
    axes, operand = axes_between(src, dst), source(x)
    shape = operand.shape
    if len(axes) != len(shape):
        raise ValueError(f"layout {src!r} names {len(axes)} axes, but x of shape {shape} has {len(shape)}")
    return Request(operand, axes, out)


@operation(gradient=_permute_back, batched=_permute_batch)
def copy(x: object, *, out: object = None, order: str = "C") -> Request:
    """Copy `x`, whatever its strides, to a new array that is dense in `order` ("C" or "F"), or into `out`.

    With `out`, its strides decide the layout, and the bytes between its elements are left as they are.

    >>> import numpy as np
    >>> pitched = np.zeros((3, 8), np.uint8)[:, :5]
    >>> copy(pitched).strides, copy(pitched, order="F").strides
    ((5, 1), (1, 3))
    """
    if not (isinstance(order, str) and order in ("C", "F", "c", "f")):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    operand = source(x)
    return Request(operand, unchanged(operand.shape), out, order=order.upper())
