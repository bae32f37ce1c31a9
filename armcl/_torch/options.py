"""The operator's `options`: a call's arguments as text. Exported and traced programs store it.

It is `armcl 2 ` and then JSON, of the public function's arguments by name. Inductor pastes the text into C++,
so `'` stands for `"`, and `'`, `\\`, `%` and `?` are escaped as in a URL. An object with one key that
begins with `#` stands for what JSON lacks:

    #array, #constant, #size   a place in the operator's list of that name
    #complex                   [real, imaginary]
    #dict                      [[key, value], ...]
    #dtype                     the name of one of PyTorch's
    #like                      [shape, dtype], of `out`
    #frame, #placement         the fields of a `Frame` or a `Placement`

What a release wrote must be read for ever. To change the meaning of any text, raise `FORMAT`.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote

import torch

from armcl._arrays.frames import Frame
from armcl._images.placement import Placement
from armcl._jobs.definitions import DEFINITIONS, Definition, Takes
from armcl._torch.standins import Like
from armcl._version import VERSION

FORMAT = 2
FRAME, PLACEMENT = "#frame", "#placement"

_PREFIX = re.compile(r"armcl (\d+) ")
_ESCAPES = str.maketrans({'"': "'", **{letter: f"%{ord(letter):02X}" for letter in "'\\%?"}})
_Json = dict[str, Any]


class Call(NamedTuple):
    """The operator's arguments."""

    function: str
    arrays: list[torch.Tensor]
    constants: list[torch.Tensor]
    sizes: list[int]
    options: str

    @classmethod
    def of(
        cls,
        function: str,
        arrays: list[torch.Tensor],
        constants: list[torch.Tensor] | None,
        sizes: list[int] | None,
        options: str,
    ) -> "Call":
        return cls(function, arrays, constants or [], sizes or [], options)

    @property
    def has_spare(self) -> bool:
        """Whether its results end with an empty tensor. In format 1 they do not."""
        return not self.options.startswith("{")


def fields_of(value: Frame | Placement) -> dict[str, object]:
    """As plain data, which the compiler can trace."""
    if isinstance(value, Placement):
        return {PLACEMENT: {"source_size": value.source_size, "size": value.size, "corner": value.corner}}
    planes = list(value._planes)
    fields = {"format": value._format, "planes": planes, "colours": value._colours, "crop": value._crop}
    return {FRAME: fields if value._orientation == 1 else {**fields, "orientation": value._orientation}}


def encoded(definition: Definition, arguments: dict[str, object]) -> Call:
    call, plain = Call(definition.name, [], [], [], ""), {}
    for name, value in arguments.items():
        plain[name] = _plain(value, name, call.arrays if name == definition.first else call.constants, call)
    text = json.dumps(plain, separators=(",", ":"))
    return call._replace(options=f"armcl {FORMAT} {text.translate(_ESCAPES)}")


def _plain(value: object, name: str, tensors: list[torch.Tensor], call: Call) -> object:
    """As JSON holds it. Its tensors are added to one of the call's lists, and its symbols to `sizes`."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return {"#array" if tensors is call.arrays else "#constant": len(tensors) - 1}
    if isinstance(value, (list, tuple)):
        items = [_plain(item, name, tensors, call) for item in value]
        return {"#like": items} if isinstance(value, Like) else items
    if isinstance(value, torch.SymInt):
        call.sizes.append(value)
        return {"#size": len(call.sizes) - 1}
    if isinstance(value, (torch.SymFloat, torch.SymBool)):
        return float(value) if isinstance(value, torch.SymFloat) else bool(value)
    if isinstance(value, complex):
        return {"#complex": [value.real, value.imag]}
    if isinstance(value, torch.dtype):
        return {"#dtype": str(value).removeprefix("torch.")}
    if isinstance(value, (Frame, Placement)):
        value = fields_of(value)
    if not isinstance(value, dict):
        raise TypeError(f"{name} has {value!r}, which PyTorch's graphs cannot hold; pass numbers or tensors")
    for key in (FRAME, PLACEMENT):
        if key in value:
            return {key: {field: _plain(item, name, tensors, call) for field, item in value[key].items()}}
    return {"#dict": _plain(list(value.items()), name, tensors, call)}


def decoded(call: Call, arrays: Sequence[object]) -> tuple[Definition, dict[str, object]]:
    """The function and its arguments by name, with `arrays` in the place of the call's own."""

    def restored(entry: _Json) -> object:
        key = next(iter(entry), "")
        if not key.startswith("#"):
            return entry
        value = entry[key]
        match key:
            case "#array":
                return arrays[value]
            case "#constant":
                return call.constants[value]
            case "#size":
                return call.sizes[value]
            case "#complex":
                return complex(*value)
            case "#dict":
                return dict(value)
            case "#dtype":
                return getattr(torch, value)
            case "#like":
                return Like(*value)
            case "#frame":
                return _frame(**value)
            case "#placement":
                return Placement(**value)
        _refuse_later(f"an argument of the kind {key}")

    prefix = _PREFIX.match(call.options)
    if not (int(prefix[1]) == FORMAT if prefix else call.options.startswith("{")):
        _refuse_later(f"options that begin {call.options[:12]!r}")
    definition = DEFINITIONS.get(call.function) or _refuse_later(f"the function {call.function}")
    if prefix:
        arguments = json.loads(unquote(call.options[prefix.end() :].replace("'", '"')), object_hook=restored)
    else:
        arguments = _upgraded(definition, json.loads(call.options, object_hook=restored), arrays)
    for name in arguments.keys() - definition.signature.parameters.keys():
        _refuse_later(f"the argument {name} of {call.function}")
    return definition, arguments


def _frame(
    format: str, planes: list[object], colours: tuple[str, bool], crop: list[int] | None, orientation: int = 1
) -> Frame:
    matrix, full_range = colours
    frame = Frame(format, *planes, matrix=matrix, full_range=full_range, orientation=orientation)
    if crop is not None:  # `preprocess` holds it to the planes.
        top, left, height, width = crop
        frame._crop = top, left, height, width
    return frame


def _refuse_later(what: str) -> NoReturn:
    raise RuntimeError(
        f"this program holds {what}, which armcl {VERSION} does not know, so a later release saved it; "
        "upgrade armcl, or export the model again with this one"
    )


def _upgraded(definition: Definition, options: _Json, arrays: Sequence[Any]) -> dict[str, object]:
    """From format 1: plain JSON with no prefix, of the arguments but the first."""
    options[definition.first] = _frames(options, arrays) if "frames" in options else arrays[0]
    if definition.takes is Takes.LIST:
        options[definition.first] = list(arrays)
    fit = options.get("fit")
    if isinstance(fit, dict):
        options["fit"] = Placement(**fit)
    elif isinstance(fit, list):
        options["fit"] = [Placement(**one) for one in fit]
    length = options.pop("length", None)  # Of a packed row, where `dequantize` had an `out`.
    if length is not None:
        shape = *arrays[0].shape[:-1], length
        options["out"] = Like(
            tuple([shape[axis] for axis in options["axes"]]), getattr(torch, options["dtype"])
        )
    return options


def _frames(options: _Json, arrays: Sequence[object]) -> object:
    """In format 1, a frame has the count of its planes, and a bare array has no format."""
    planes, frames = iter(arrays), list[object]()
    for frame in options["frames"]:
        own = [next(planes) for _ in range(frame["planes"])]
        frames.append(own[0] if frame["format"] is None else _frame(**{**frame, "planes": own}))
    return frames if options.pop("listed") else frames[0]
