"""One quantized layer's tensors, checked as they are asked for."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from armcl._arrays.adapters import source
from armcl._arrays.downloads import downloaded
from armcl._arrays.operand import Operand, name_of
from armcl._checkpoints.decoding import Part
from armcl._functions.conversions import convert
from armcl._jobs.constants import numbers
from armcl._plan.extents import Shape
from armcl._plan.layout import Layout
from armcl._plan.op import MINIFLOATS, SCALARS, SIZES

Config = Mapping[str, object]
_Known = TypeVar("_Known")
WORDS, BYTES = ("int32", "uint32"), ("uint8", "int8")
FLOATS = tuple([name for name in SIZES if "float" in name and name != "float4_e2m1fn"])


class Layer:
    """Its tensors' names are `stem` and an ending. The first one that is fetched has its codes."""

    def __init__(self, stem: str, names: Collection[str], fetch: Callable[[str], object], dtype: str) -> None:
        self.stem, self._names, self._fetch, self._dtype = stem, names, fetch, dtype
        self._codes: Operand | None = None

    def has(self, end: str) -> bool:
        return self.stem + end in self._names

    def part(self, end: str, dtypes: Collection[str], *shapes: Shape, rank: int = 0) -> Part:
        """Where it lies. It must have one of any `shapes`, and at least `rank` axes."""
        name, operand = self.stem + end, source(self._fetch(self.stem + end))
        dtype = operand.dtype_name()
        if dtype not in SCALARS or SCALARS[dtype].name not in dtypes:
            raise TypeError(f"{name} has dtype {dtype}, but must have {' or '.join(dtypes)}")
        if operand.lazy or operand.traced:
            raise TypeError(f"{name} is lazy or traced, but its values are needed now; pass a real array")
        codes = self._codes = self._codes or operand
        if operand.device is not codes.device:
            raise ValueError(f"{name} is on {operand.place()}, but the layer's codes are on {codes.place()}")
        if len(operand.shape) < rank or 0 in operand.shape or (shapes and operand.shape not in shapes):
            self.refuse(
                end, operand.shape, " or ".join(map(str, shapes)) or f"{rank} axes, of which none is empty"
            )
        return Part(operand, dtype)

    def matrix(self, end: str, dtypes: Collection[str]) -> Part:
        part = self.part(end, dtypes, rank=2)
        return part if len(part.shape) == 2 else self.refuse(end, part.shape, "2 axes")

    def values(self, end: str, count: int | None = None) -> NDArray[np.number]:
        """Of a small tensor, on the host and in one row."""
        tensor = downloaded(self._fetch(self.stem + end))
        if name_of(getattr(tensor, "dtype", "")) in MINIFLOATS:  # Their own libraries are slow to widen them.
            tensor = convert(tensor, "float32")
        found = numbers(self.stem + end, tensor, "numbers")
        return (
            found.reshape(-1)
            if count in (None, found.size)
            else self.refuse(end, found.shape, f"{count} elements")
        )

    def beside(self, table: NDArray[np.number]) -> Part:
        """A table of the host's, where the codes are."""
        table, codes = np.ascontiguousarray(table), self._own_codes()
        operand = source(table) if codes.on_host else codes.upload(table.tobytes())
        return Part(operand.part(0, Layout.dense(table.shape, table.itemsize)), table.dtype.name)

    def result(self, shape: Shape) -> Part:
        codes = self._own_codes()
        if not codes.allocates:
            raise TypeError(
                f"armcl cannot make a {type(codes.array).__name__}; pass NumPy's or PyTorch's arrays"
            )
        layout = Layout.dense(shape, SIZES[self._dtype])
        return Part(codes.like(layout, "C", codes.dtype_named(self._dtype)), self._dtype)

    def refuse(self, end: str, shape: Shape, wanted: str) -> NoReturn:
        raise ValueError(
            f"{self.stem}{end} has shape {shape}, but the config and the rest of the layer need {wanted}"
        )

    def _own_codes(self) -> Operand:
        return cast(Operand, self._codes)


class Method(NamedTuple):
    """A format. Those from `signs` to `result` are the endings of names."""

    name: str
    read: Callable[[Layer], Part]
    signs: tuple[str, ...]  # Any of these shows that a layer is quantized.
    needs: tuple[str, ...]  # `|` parts those of which one will do.
    takes: tuple[str, ...] = ()  # These it may have.
    result: str = ".weight"
    codes: tuple[str, ...] = ()  # The dtypes that no tensor but a quantized layer's has.


def setting(config: Config, key: str, *known: _Known, default: object = None) -> _Known:
    """One of a config's values, which must be one of those that armcl reads."""
    value = default if config.get(key) is None else config[key]
    value = getattr(value, "value", value)  # transformers has enums.
    for one in known:
        if (value.lower() if isinstance(value, str) else value) == one:
            return one
    raise ValueError(f"the config's {key} is {value!r}, but armcl reads only {', '.join(map(repr, known))}")


def group_size(config: Config, default: int | None = None) -> int | None:
    """None if a group is a whole row."""
    size = config.get("group_size", default)
    if size is not None and (not isinstance(size, (int, np.integer)) or size == 0 or size < -1):
        raise ValueError(f"the config's group_size is {size!r}, but must be above 0, or -1 for whole rows")
    return None if size is None or size == -1 else int(size)


def section(value: object, name: str) -> Config:
    """A part of a config, which may be absent."""
    if value is not None and not isinstance(value, Mapping):
        raise ValueError(f"{name} is {value!r}, but must be a dict, as in a checkpoint's config.json")
    return value or {}


def sections(config: Config, key: str) -> list[Config]:
    named = section(config.get(key), f"the config's {key}")
    return [section(one, f"{name} in the config's {key}") for name, one in named.items()]
