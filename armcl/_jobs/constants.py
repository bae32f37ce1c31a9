"""The constants of a conversion: from whatever the caller passed to values that a kernel reads in place.

They are called `a` and `b`, since their meaning depends on the `Step`: see `CONSTANT_NAMES`.
"""

from array import array
from collections.abc import Hashable, Sequence
from math import copysign, inf, prod
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from armcl._arrays.adapters import source
from armcl._arrays.ndarrays import address_of, refuse_masks_within
from armcl._arrays.operand import Operand
from armcl._arrays.standins import StandIn
from armcl._arrays.unknown import check_readable, is_unknown, shape_of
from armcl._images.plan import FrameTable
from armcl._plan.backend import Constant
from armcl._plan.extents import Shape, is_symbol, surely
from armcl._plan.layout import RawLayout, reach
from armcl._plan.op import CONSTANT_NAMES, Rule, Step
from armcl._process.warning import warn

FEW = 32  # Up to here, Python checks and packs values sooner than NumPy does. Estimated on Zen 3.
PLAIN = frozenset((float, int, bool))
_IMMUTABLE = frozenset((*PLAIN, tuple, type(None)))
_CODES = {"float32": "f", "float64": "d", "int32": "i", "int64": "q"}
_ON_DEVICES = "torch", "cupy", "pyopencl"


class Unknown(NamedTuple):
    """A constant of a call that PyTorch is tracing, as it was given."""

    argument: object


HostValues = float | tuple[float, ...] | NDArray[np.number]  # A tuple has at most `FEW`; an array, one axis.
Values = HostValues | Operand | Unknown | None  # An operand lies on the device of `x`.


class Constants:
    """The data that a call brings besides its arrays. None of it is part of a plan."""

    __slots__ = ("a", "b", "frames")

    def __init__(self, a: Values = None, b: Values = None, frames: FrameTable | None = None) -> None:
        self.a, self.b = a, b
        self.frames = frames  # The geometry of `preprocess` and `warp`.

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Constants, (self.a, self.b, self.frames)

    def key(self) -> Hashable | None:
        """Equal for constants that bind alike, or None if their values could change or will not recur."""
        a, b = self.a, self.b
        if self.frames and (self.frames.regions.rows or self.frames.is_on_device):
            return None
        if a is b is None or (type(a) is int and type(b) is float and b):  # As when only a scale is given.
            return a, b, self.frames
        if type(a) not in _IMMUTABLE or type(b) not in _IMMUTABLE:
            return None
        return a, b, self.frames, _signs_of_zeros(a), _signs_of_zeros(b)

    @staticmethod
    def is_on_host(values: Values) -> TypeGuard[HostValues]:
        return values is not None and not isinstance(values, (Operand, Unknown))


def _signs_of_zeros(values: object) -> object:
    """0.0 equals -0.0, but they give other bits."""
    if type(values) is tuple:
        return 0 in values and array("d", [one for one in values if not one]).tobytes()
    return type(values) is float and not values and copysign(1, values)


class HostCopy(Operand):
    """A job's own copy of a table on the host, which can be pickled. `memory` is all that it reaches."""

    def __init__(self, memory: NDArray[np.uint8], layout: RawLayout) -> None:
        self.array, self.layout, self.address = memory, layout, address_of(memory) - reach(layout)[0]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return HostCopy, (self.array, self.layout)


def given(name: str, value: Any, src: Operand) -> tuple[Values, Shape]:
    """From a number, a sequence, or an array of any library. `name` is the argument's."""
    kind = type(value)
    if kind is float or kind is int:
        return value, ()
    if (kind is tuple or kind is list) and len(value) <= FEW and PLAIN.issuperset(map(type, value)):
        return tuple(value), (len(value),)
    if kind is np.float32 or kind is np.float64:
        return (float(value),), ()
    if kind is not np.ndarray:
        if is_unknown(value):
            return Unknown(value), shape_of(value)
        if hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None:
            raise TypeError(f"{name} is lazy, but its values are needed now; pass {name}.compute()")
        value = _detached(name, value)
        operand = None if src.on_host else _beside(value, src)
        if operand:
            return operand, operand.shape
    found = numbers(name, value)
    flat = found if found.ndim == 1 else found.reshape(-1)
    return tuple(flat.tolist()) if len(flat) <= FEW else flat, found.shape


def table(name: str, value: object, src: Operand) -> tuple[Values, Shape]:
    """A constant for each block. An array is data, which is read where it lies."""
    if type(value) in PLAIN or isinstance(value, (list, tuple, range, np.generic)) or is_symbol(value):
        return given(name, value, src)
    if not isinstance(getattr(value, "shape", None), tuple):
        raise TypeError(f"{name} must be an array with a value for each block, not {value!r}")
    operand = source(_detached(name, value))
    if operand.lazy and not src.lazy:
        raise TypeError(f"{name} is lazy, but its values are needed now; pass {name}.compute()")
    if operand.device is src.device:
        return operand, operand.shape
    if operand.on_host and surely(prod(operand.shape) == 1):
        return given(name, value, src)
    raise ValueError(
        f"x is on {src.place()}, but {name} is on {operand.place()}; "
        "data never changes device, so move one of them with its own library first"
    )


def as_argument(values: Values, backwards: bool) -> object:
    """The reverse of `given`, with one axis at most. If `backwards`, the last channel comes first."""
    if isinstance(values, Unknown) and isinstance(values.argument, StandIn):
        tensor = values.argument.array.reshape(-1)
        return tensor.flip(0) if backwards else tensor
    flat = _flattened(values.argument) if isinstance(values, Unknown) else values
    return flat[::-1] if backwards and isinstance(flat, (list, tuple, np.ndarray)) else flat


def _flattened(value: object) -> list[object]:
    if isinstance(value, (list, tuple)):
        return [one for part in value for one in _flattened(part)]
    return list(value.array.reshape(-1)) if isinstance(value, StandIn) else [value]


def warn_of_gradient(name: str) -> None:
    warn(
        f"{name} needs a gradient, but is used as a constant and will get none; "
        f"pass {name}.detach(), or use torch.Tensor's own methods"
    )


def _detached(name: str, value: Any) -> Any:
    items = value if isinstance(value, (list, tuple)) else [value]
    if PLAIN.issuperset(map(type, items)):
        return value
    refuse_masks_within(items, name)
    for item in items:
        check_readable(name, item)
    needy = [item for item in items if getattr(item, "requires_grad", False) is True]
    if needy and needy[0].view_as(needy[0]).grad_fn is not None:  # Not so under `no_grad`.
        warn_of_gradient(name)
    if items is value:
        return [item.tolist() if hasattr(item, "tolist") else item for item in items]
    return value.detach() if needy else value


def _beside(value: Any, src: Operand) -> Operand | None:
    """An array on the device of `x`."""
    if (
        not src.lazy
        and not getattr(value, "is_cpu", False)
        and type(value).__module__.startswith(_ON_DEVICES)
    ):
        operand = source(value)
        if operand.device is src.device:
            return operand
    return None


def numbers(name: str, value: Any, form: str = "a number, or one for each channel") -> np.ndarray[Any, Any]:
    plain = value
    if getattr(value, "is_cpu", False) and not value.is_complex():  # NumPy lacks some of PyTorch's floats.
        plain = (value.float() if value.dtype.itemsize < 4 else value).numpy(force=True)
    elif hasattr(value, "tolist") and not isinstance(value, (np.ndarray, type)):
        plain = value.tolist()
    try:
        found = np.asarray(plain)
    except (TypeError, ValueError):  # It is ragged, or on a device.
        found = np.empty(0, object)
    if found.dtype.type.__module__ == "ml_dtypes":
        return found.astype(np.float32)
    if found.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be {form}, on the host or beside x; not {value!r}")
    return found


def checked_on_host(step: Step, rule: Rule, side: int, values: HostValues) -> Constant:
    """`a` (side 0) or `b` (side 1) on the host, checked, and in the type that the kernel reads."""
    name, dtype = CONSTANT_NAMES[step][side], rule.constant_types[side]
    if isinstance(values, np.ndarray):
        if name == "zero_point":
            check_zero_points(step, rule, values)
        if values.dtype != dtype:
            with np.errstate(over="ignore"):
                values = values.astype(dtype)
        constant = Constant(address_of(values), values.strides[0], values)
        if name == "scale" and step is not Step.AFFINE and not 0 < values.min() <= values.max() < inf:
            _check_scales(step, rule, values[~np.isfinite(values) | (values == 0)].tolist())
        return constant
    each = values if isinstance(values, tuple) else (values,)
    if name == "zero_point":
        _check_zero_points(step, rule, each)
    try:
        packed = array(_CODES[dtype], map(int, each) if dtype[0] == "i" else each)
    except OverflowError:
        raise TypeError(f"{name} holds an integer that no float can; pass float('inf')") from None
    if name == "scale" and step is not Step.AFFINE:
        _check_scales(step, rule, packed)
    return Constant(packed.buffer_info()[0], packed.itemsize * (len(packed) > 1), packed)


def _check_scales(step: Step, rule: Rule, scales: Sequence[float]) -> None:
    """A pruned channel has scale 0, which can multiply but not divide."""
    divides = step is Step.QUANTIZE
    for scale in scales:
        if not -inf < scale < inf or (divides and not scale):
            raise ValueError(
                f"scale is {scale} as {rule.work.name}; it must be finite{' and not 0' * divides}"
            )


def check_zero_points(step: Step, rule: Rule, values: NDArray[np.number]) -> None:
    """It looks at a few, which are all right only if all are."""
    broken = values[values != np.rint(values)][:1].tolist() if values.dtype.kind == "f" else []
    _check_zero_points(step, rule, [*broken, values.min().item(), values.max().item()])


def _check_zero_points(step: Step, rule: Rule, zeros: Sequence[float]) -> None:
    stored = rule.dst if step is Step.QUANTIZE else rule.src
    low, high = (0, 0) if stored.floating else stored.limits
    for zero in zeros:
        if not low <= zero <= high or zero % 1:
            allowed = f"a whole number from {low} to {high}" if high else "0"
            raise ValueError(f"zero_point is {zero:.12g}; for {stored.name} it must be {allowed}")
