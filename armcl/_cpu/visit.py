"""A compiled loop that calls a user's function at each position of a six-dimensional grid.

It is compiled for each function and set of array types, so it cannot use the disk cache.
"""

from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from armcl._cpu.emit import I64


def _moved(typing_context: Any, arrays: Any, jumps: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, views = context.make_array(jumps)(context, builder, values[1]).data, []
        for i, (kind, value) in enumerate(zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)):
            view = context.make_array(kind)(context, builder, value)
            jump = builder.load(builder.gep(table, [I64(i)]))
            moved = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [builder.mul(jump, values[2])])
            view.data = builder.bitcast(moved, view.data.type)
            # The caller keeps the memory alive. With no owner, no step counts references.
            view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
            views.append(view._getvalue())
        return context.make_tuple(builder, arrays, views)

    return arrays(arrays, jumps, numba.int64), generate


moved = intrinsic(_moved)  # moved(arrays, jumps, k) is the tuple with array i moved k * jumps[i] bytes.


def _visit(function: Any, counts: Any, starts: Any, steps: Any, firsts: Any, jumps: Any, args: Any) -> None:
    for k5 in range(counts[5]):
        c5, at5 = starts[5] + k5 * steps[5], moved(firsts, jumps[5], k5)
        for k4 in range(counts[4]):
            c4, at4 = starts[4] + k4 * steps[4], moved(at5, jumps[4], k4)
            for k3 in range(counts[3]):
                c3, at3 = starts[3] + k3 * steps[3], moved(at4, jumps[3], k3)
                for k2 in range(counts[2]):
                    c2, at2 = starts[2] + k2 * steps[2], moved(at3, jumps[2], k2)
                    for k1 in range(counts[1]):
                        c1, at1 = starts[1] + k1 * steps[1], moved(at2, jumps[1], k1)
                        for k0 in range(counts[0]):
                            coords = (starts[0] + k0 * steps[0], c1, c2, c3, c4, c5)
                            function(*((coords,) + moved(at1, jumps[0], k0) + args))  # noqa: RUF005


visit = numba.njit(nogil=True)(_visit)
