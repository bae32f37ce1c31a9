"""Check and plan a call once, to run it many times or to see how it would run."""

from collections.abc import Callable
from types import FunctionType

from armcl._arrays.standins import example
from armcl._functions.arguments import AnyAxes
from armcl._functions.copies import permute
from armcl._functions.job import Job
from armcl._functions.operation import BY_FUNCTION
from armcl._jobs.definitions import Definition, Takes, name_call


def prepare(function: Callable[..., object], /, *args: object, **kwargs: object) -> Job:
    """The call `function(*args, **kwargs)`, checked, planned and compiled, as a job: `job(x, out=None)`.

    `function` is any of armcl's that makes a new result. Its `x` and `out` are examples: nothing is moved,
    and the job keeps neither. It takes arrays of the same shape, dtype, strides and device, at any address.
    With no example `out`, `out` must be dense. The job has its own copy of the constants, serves several
    threads at once, and on the CPU can be pickled. Print it to see its plan.

    >>> import numpy as np, armcl
    >>> frame, batch = np.full((48, 64, 3), 51, np.uint8), np.empty((8, 3, 48, 64), np.float32)
    >>> job = prepare(armcl.convert, frame, "float32", axes=(2, 0, 1), scale=1 / 255)
    >>> job(frame, out=batch[5])[:, 0, 0]
    array([0.20000002, 0.20000002, 0.20000002], dtype=float32)
    """
    definition = BY_FUNCTION.get(function) if isinstance(function, FunctionType) else None
    if definition is None:
        names = ", ".join(sorted([known.name for known in BY_FUNCTION.values()]))
        raise TypeError(
            f"prepare: function is {getattr(function, '__name__', type(function).__name__)}, but must be one "
            f"of armcl's that make a new result: {names}"
        )
    return _job(definition.name, definition, args, kwargs, compiled=True)


def explain(x: object, axes: AnyAxes | None = None, *, out: object = None) -> Job:
    """How `permute(x, axes, out=out)` would run: its loops, blocks, kernels and threads.

    This is the job of `prepare(permute, x, axes, out=out)`, with nothing compiled. It prints as text, and
    in a notebook draws itself. What it says is for people, and follows the planner from release to release.

    >>> import numpy as np
    >>> explain(np.zeros((480, 640, 3), np.uint8), (2, 0, 1))  # doctest: +ELLIPSIS
    source   uint8 (480, 640, 3), strides (1920, 3, 1)
    result   (3, 480, 640), strides (307200, 640, 1)
    loops    3 (+1, +307200) x 307200 (+3, +1): extent (source, destination stride), in bytes
    ...
    kernel   deinterleave ...
    """
    return _job("explain", BY_FUNCTION[permute], (x, axes), {"out": out}, compiled=False)


def _job(
    call: str, definition: Definition, args: tuple[object, ...], kwargs: dict[str, object], compiled: bool
) -> Job:
    first, takes_list = definition.first, definition.takes is not Takes.ARRAY
    if args:
        args = example(args[0], takes_list), *args[1:]
    elif first in kwargs:
        kwargs[first] = example(kwargs[first], takes_list)
    try:
        return Job(definition.name, definition.describe(*args, **kwargs), compiled)
    except Exception as error:
        name_call(call, error)
        raise
