"""A tensor that notes the steps that armcl can take. Any other step is given the real tensor."""

from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar
from weakref import ref

import torch
from torch import Tensor

from armcl._fuse.affines import Affine, Numbers
from armcl._fuse.pictures import Filter, Picture
from armcl._fuse.record import note_left
from armcl._fuse.tensors.contents import Content, Drawn, Stored
from armcl._fuse.tensors.joined import Joined
from armcl._images.placement import Size
from armcl._plan.extents import Shape
from armcl._process import torch_private as private

Function = Callable[..., object]
Keywords = Mapping[str, object]
_Step = TypeVar("_Step", bound=Function)
_Size = torch.Size
_hollow, without_functions = private.for_stand_ins()

# The stand-in itself has the true answers to these.
_DESCRIBING = {
    *("is_cpu", "is_cuda", "is_meta", "is_nested", "layout", "requires_grad", "get_device", "itemsize"),
    *("element_size", "is_complex", "is_floating_point", "is_contiguous", "stride", "storage_offset"),
}
_OPERATORS = (
    "add",
    "sub",
    "mul",
    "truediv",
    "div",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
)
_CHANGING = {"__setitem__", *[f"__i{name}__" for name in _OPERATORS]}
# Resampled floats are within 1e-6 of their range from PyTorch's, which is too far while they are in levels.
_LARGEST_SCALE = 1 / 32

_LEVELS = frozenset(range(256))

_steps: dict[Function, Function] = {}


class Unfusable(Exception):
    """The call must start again with no stand-ins."""


class Deferred(Tensor):  # type: ignore[misc]
    """Its own steps give None for what they cannot note."""

    # Plain attributes, which hide PyTorch's slower ones.
    shape: Shape = ()
    dtype: torch.dtype = None
    device: torch.device = None
    ndim = 0

    content: Content
    _family: "list[ref[Deferred]] | None" = None  # It and its views, if it has any.

    def __new__(cls, content: Content, shape: Sequence[int]) -> "Deferred":
        self: Deferred = _hollow(cls, shape, dtype=content.dtype, device=content.device)
        self.content, self.shape, self.ndim = content, _Size(shape), len(shape)
        self.dtype, self.device = content.dtype, content.device
        return self

    @classmethod
    def __torch_function__(
        cls, function: Function, types: object, args: Sequence[object] = (), kwargs: Keywords | None = None
    ) -> object:
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":
            name = function.__self__.__name__  # type: ignore[attr-defined]
        if name in _DESCRIBING:
            with without_functions():
                return function(*args, **kwargs)
        step = _steps.get(function)
        result = step(*args, **kwargs) if step and "out" not in kwargs else None
        return _with_values(function, name, args, kwargs) if result is None else result

    @classmethod
    def __torch_dispatch__(
        cls, function: Function, types: object, args: Sequence[object] = (), kwargs: Keywords | None = None
    ) -> object:
        """For the few functions that ask no `__torch_function__`, such as `torch.tensor`."""
        return _with_values(function, function.__name__.partition(".")[0], args, kwargs or {})

    def value(self) -> Tensor:
        """The real tensor, which is made once."""
        with without_functions():
            tensor = self.content.value(self.shape)
        self.content = Stored(tensor)
        return tensor

    def stored(self) -> Stored:
        """As a view of memory. Its levels are made now, but they are converted only at the end."""
        content, shape = self.content, self.shape
        if not (isinstance(content, Stored) and (stored := content.shaped(shape))):
            levels, affine = content.unconverted(shape[-3:]) if self.ndim >= 3 else (content, None)
            with without_functions():
                self.content = stored = Stored(levels.value(shape), affine)
        return stored

    def alias(self, content: Content, shape: Sequence[int]) -> "Deferred":
        return self.as_view(Deferred(content, shape))

    def as_view(self, other: "Deferred") -> "Deferred":
        """`other`, which in PyTorch would share this one's memory."""
        self._family = other._family = family = self._family or [ref(self)]
        family.append(ref(other))
        return other

    @property
    def is_shared(self) -> bool:
        """Whether another tensor would see it change in place."""
        return sum([member() is not None for member in self._family or ()]) > 1

    def redrawn(self, step: Callable[[Picture], Picture | None], size: Size) -> "Deferred | None":
        """A step for each image, of which the last three axes are the channels, rows and columns."""
        if self.ndim < 3 or min(size) < 1:
            return None
        shape = tuple(self.shape)
        for settle in (Deferred.stored, Deferred.value, None):
            changed = [*map(step, self.content.pictures(shape[-3:]) or ())]
            if changed and all(changed):
                return Deferred(Drawn(changed, self.device), shape[:-2] + size)  # type: ignore[arg-type]
            if settle:
                settle(self)
        return None

    def resized(self, size: Size, interpolation: str, antialias: bool) -> "Deferred | None":
        """As `interpolate` does on the CPU."""
        if interpolation not in ("bilinear", "bicubic", *["lanczos"] * antialias) or self.ndim < 3:
            return None
        if self.dtype is not torch.uint8:
            levels, affine = self.content.unconverted(self.shape[-3:])
            if not affine or levels.dtype is not torch.uint8 or max(map(abs, affine.scale)) > _LARGEST_SCALE:
                return None
            self.value()
        elif interpolation == "bilinear" and not antialias:  # armcl's has OpenCV's bits.
            return None
        filter = Filter(interpolation, antialias)
        return self.redrawn(lambda picture: picture.resized(size, filter), size)

    def windowed(self, top: int, left: int, size: Size, fill: Numbers = (0,)) -> "Deferred | None":
        if self.dtype is torch.uint8 and not _LEVELS.issuperset(fill):
            return None
        return self.redrawn(lambda picture: picture.windowed(top, left, size, fill), size)

    def converted(self, affine: Affine | None) -> "Deferred | None":
        image = self.shape[-3:]
        if not affine or (affine.channels > 1 and (self.ndim < 3 or affine.channels != image[0])):
            return None
        content = self.content.converted(affine, image) or self.stored().converted(affine, image)
        return Deferred(content, self.shape) if content else None


def deferred(tensor: Tensor) -> object:
    """A stand-in for a plain tensor of levels or floats. Anything else stays as it is."""
    if type(tensor) is Tensor and is_readable(tensor) and tensor.dtype in (torch.uint8, torch.float32):
        return Deferred(Stored(tensor), tensor.shape)
    return tensor


def is_readable(tensor: Tensor) -> bool:
    is_placed = tensor.is_cpu or (tensor.is_cuda and not torch.version.hip)
    return bool(is_placed and not tensor.requires_grad and tensor.layout is torch.strided and tensor.numel())


def finished(value: object) -> object:
    """With each stand-in made real, in lists, tuples and dicts too."""
    if type(value) is Deferred:
        return value.value()
    if type(value) in (list, tuple):
        return type(value)(map(finished, value))  # type: ignore[call-arg,call-overload]
    if type(value) is dict:
        return {key: finished(one) for key, one in value.items()}
    if isinstance(value, (dict, UserDict)):  # Such as transformers' results.
        value.update({key: finished(one) for key, one in value.items()})
    return value


def method(*names: str) -> Callable[[_Step], _Step]:
    """Give `Deferred` a step under these names of PyTorch's. Where it gives None, PyTorch takes the step."""

    def install(step: _Step) -> _Step:
        for name in names:
            setattr(Deferred, name, _or_else(step, name))
            if callable(own := getattr(torch, name, None)):
                _steps[own] = lambda *args, **kwargs: (
                    step(*args, **kwargs) if args and type(args[0]) is Deferred else None
                )
        return step

    return install


def function(*functions: Function) -> Callable[[_Step], _Step]:
    """The same for functions, of which any argument may be the stand-in."""

    def install(step: _Step) -> _Step:
        _steps.update(dict.fromkeys(functions, step))
        return step

    return install


def _or_else(step: Function, name: str) -> Function:
    own = getattr(Tensor, name)

    def tried(*args: object, **kwargs: object) -> object:
        with without_functions():
            result = step(*args, **kwargs)
        return _with_values(own, name, args, kwargs) if result is None else result

    return tried


def _with_values(function: Function, name: str, args: Sequence[object], kwargs: Keywords) -> object:
    is_in_place = name in _CHANGING or (name[-1] == "_" and name[-2] != "_") or kwargs.get("inplace")
    if type(changed := args[0] if is_in_place and args else kwargs.get("out")) is Deferred:
        if changed.is_shared:
            raise Unfusable(f"{name} changes a view of an image in place")
        changed.content = Joined([changed.content])  # Its memory may be read for other stand-ins.
    note_left(name.strip("_"))
    return function(*map(finished, args), **{key: finished(one) for key, one in kwargs.items()})
