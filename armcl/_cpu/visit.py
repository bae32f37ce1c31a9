"""A compiled loop that calls a user's function at each position of a six-dimensional grid.

It is compiled for each function and set of array types, so it cannot use the disk cache.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from armcl._cpu.emit import I64


def _shifted(context: Any, builder: Any, kinds: Any, arrays: Any, count: Any, jumps: Any) -> Any:
    """Each array, `count` jumps on. With no table of jumps, each has one element and jumps by that."""
    views = []
    for i, (kind, value) in enumerate(zip(kinds, cgutils.unpack_tuple(builder, arrays), strict=True)):
        view = context.make_array(kind)(context, builder, value)
        if jumps is None:
            jump = I64(context.get_abi_sizeof(view.data.type.pointee))
            view.nitems, view.shape = I64(1), cgutils.pack_array(builder, [I64(1)])
            view.strides = cgutils.pack_array(builder, [jump])
        else:
            jump = builder.load(builder.gep(jumps, [I64(i)]))
        data = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [builder.mul(jump, count)])
        view.data = builder.bitcast(data, view.data.type)
        # The caller keeps the memory alive. With no owner, no step counts references.
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        views.append(view._getvalue())
    return context.make_tuple(builder, kinds, views)


def _moved(typing_context: Any, arrays: Any, count: Any, jumps: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table = None if jumps is numba.none else context.make_array(jumps)(context, builder, values[2]).data
        return _shifted(context, builder, arrays, values[0], values[1], table)

    return arrays(arrays, numba.int64, jumps), generate


moved = intrinsic(_moved)  # moved(arrays, k, jumps) is the tuple with array i moved k * jumps[i] bytes.


@cache
def visitor(dense: bool) -> Callable[..., None]:
    """The loop. `dense` promises single scalars that lie side by side along x, which lets it vectorise."""

    def visit(
        function: Any, counts: Any, starts: Any, steps: Any, firsts: Any, jumps: Any, args: Any
    ) -> None:
        for k5 in range(counts[5]):
            c5, at5 = starts[5] + k5 * steps[5], moved(firsts, k5, jumps[5])
            for k4 in range(counts[4]):
                c4, at4 = starts[4] + k4 * steps[4], moved(at5, k4, jumps[4])
                for k3 in range(counts[3]):
                    c3, at3 = starts[3] + k3 * steps[3], moved(at4, k3, jumps[3])
                    for k2 in range(counts[2]):
                        c2, at2 = starts[2] + k2 * steps[2], moved(at3, k2, jumps[2])
                        for k1 in range(counts[1]):
                            c1, at1 = starts[1] + k1 * steps[1], moved(at2, k1, jumps[1])
                            for k0 in range(counts[0]):
                                at0 = moved(at1, k0, None) if dense else moved(at1, k0, jumps[0])
                                coords = (starts[0] + k0 * steps[0], c1, c2, c3, c4, c5)
                                function(*((coords,) + at0 + args))  # noqa: RUF005

    compiled: Callable[..., None] = numba.njit(nogil=True)(visit)
    return compiled
