"""torchvision's transforms, v1 and v2, and its weights' presets. Tried on torchvision 0.28 and 0.29.

Steps that resize, crop, pad or flip run their own code on a stand-in. Unknown steps get real images.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import _presets as presets
from torchvision.transforms import v2
from torchvision.transforms.v2.functional._utils import _register_kernel_internal

from armcl._arrays.frames import Frame
from armcl._fuse import with_timm
from armcl._fuse.affines import affine_of
from armcl._fuse.chains import Step, probed
from armcl._fuse.fused import Fused, describe, fused_copy
from armcl._fuse.images import DeferredImage, is_frame, picture_of_frame, picture_of_image
from armcl._fuse.pictures import Picture
from armcl._fuse.record import note_left
from armcl._fuse.tensors.arithmetic import normalized
from armcl._fuse.tensors.contents import Drawn
from armcl._fuse.tensors.deferred import Deferred, deferred
from armcl._fuse.tensors.frames import tensor_of
from armcl._process.torch_private import is_observed

Taker = Callable[[Step, object], object]  # It takes a step on a stand-in, or gives None.

_TO_UNIT = affine_of(std=(255,))
_GEOMETRIC = "Resize", "CenterCrop", "RandomCrop", "RandomResizedCrop", "RandomHorizontalFlip", "Pad"
_CHAINS = v1.Compose, v2.Compose, torch.nn.Sequential
_TYPED = tv_tensors.Image, tv_tensors.Video


# v2's functions on a stand-in. transformers calls them too.


@_register_kernel_internal(v2.functional.resize, Deferred)  # type: ignore[untyped-decorator]
def _resize(
    x: Deferred,
    size: object,
    interpolation: object = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> object:
    if max_size is None and isinstance(size, (list, tuple)) and [*map(type, size)] == [int, int]:
        new = size[0], size[1]
    else:  # An image with no channels costs nothing to resize.
        new = v2.functional.resize_image(torch.empty(0, *x.shape[-2:]), size, max_size=max_size).shape[-2:]
    if new == x.shape[-2:]:
        return x
    resized = x.resized((new[0], new[1]), getattr(interpolation, "value", interpolation), bool(antialias))  # type: ignore[arg-type]
    if resized is not None:
        return resized
    note_left("resize")
    return deferred(v2.functional.resize_image(x.value(), size, interpolation, max_size, antialias))


@_register_kernel_internal(v2.functional.crop, Deferred)  # type: ignore[untyped-decorator]
def _crop(x: Deferred, top: int, left: int, height: int, width: int) -> object:
    """A quicker way than by slices, for what is mostly a picture that is still to be made."""
    if type(x.content) is Drawn and type(top) is type(left) is type(height) is type(width) is int:
        if (top, left, height, width) == (0, 0, *x.shape[-2:]):
            return x
        if (cropped := x.windowed(top, left, (height, width))) is not None:
            return x.as_view(cropped)
    return v2.functional.crop_image(x, top, left, height, width)


@_register_kernel_internal(v2.functional.resized_crop, Deferred)  # type: ignore[untyped-decorator]
def _resized_crop(
    x: Deferred, top: int, left: int, height: int, width: int, size: object, **filter: object
) -> object:
    return v2.functional.resize(_crop(x, top, left, height, width), size, **filter)


@_register_kernel_internal(v2.functional.pad, Deferred)  # type: ignore[untyped-decorator]
def _pad(x: Deferred, padding: object, fill: object = None, padding_mode: str = "constant") -> object:
    """torchvision writes a fill for each channel into the border afterwards."""
    is_by_channel = isinstance(fill, (list, tuple)) and len(fill) == x.shape[-3] > 1
    if (
        is_by_channel
        and padding_mode == "constant"
        and isinstance(padding, (list, tuple))
        and len(padding) == 4
    ):
        left, top, right, bottom = padding
        size = top + x.shape[-2] + bottom, left + x.shape[-1] + right
        if (padded := x.windowed(-top, -left, size, tuple(cast("list[float]", fill)))) is not None:
            return padded
    return v2.functional.pad_image(x.value() if is_by_channel else x, padding, fill, padding_mode)


@_register_kernel_internal(v2.functional.normalize, Deferred)  # type: ignore[untyped-decorator]
def _normalize(x: Deferred, mean: object, std: object, inplace: bool = False) -> object:
    new = None if inplace and x.is_shared else normalized(x, mean, std)
    if new is None:
        return v2.functional.normalize_image(x, mean, std, inplace)
    if inplace:
        x.content = new.content
    return x if inplace else new


# The steps that are known.


def _own_code(step: Step, x: object) -> object:
    is_by_type = isinstance(getattr(step, "fill", None), dict)  # It would not know the stand-in's.
    return None if is_by_type else _forward(step)(x)


def _forward(step: Step) -> Step:
    """Without a module's hooks, which a fused module has run already."""
    return getattr(step, "forward", step)


def _as_tensor(x: object) -> Deferred:
    return tensor_of(x.picture, batched=False) if isinstance(x, DeferredImage) else cast(Deferred, x)


def _pillow_to_levels(step: Step, x: object) -> object:
    return _as_tensor(x) if isinstance(x, DeferredImage) else None


def _pillow_to_floats(step: Step, x: object) -> object:
    is_plain = isinstance(x, DeferredImage) and torch.get_default_dtype() is torch.float32
    return _as_tensor(x).converted(_TO_UNIT) if is_plain else None


def _any_to_levels(step: Step, x: object) -> object:
    return _as_tensor(x)


def _any_to_floats(step: Step, x: object) -> object:
    return x if type(x) is Deferred else _pillow_to_floats(step, x)


def _as_it_is(step: Step, x: object) -> object:
    return x


def _to_dtype(step: Step, x: object) -> object:
    if type(x) is not Deferred or step.dtype not in (x.dtype, torch.float32):  # type: ignore[attr-defined]
        return None
    is_scaled = x.dtype is not step.dtype and getattr(step, "scale", True)  # type: ignore[attr-defined]
    return x.converted(_TO_UNIT) if is_scaled else x.to(step.dtype)  # type: ignore[attr-defined]


def _normalize_step(step: Step, x: object) -> object:
    return normalized(x, step.mean, step.std) if type(x) is Deferred else None  # type: ignore[attr-defined]


def _preset(step: presets.ImageClassification, x: object) -> object:
    """Its own code would go on with a real tensor, once it has resized."""
    is_video = isinstance(step, presets.VideoClassification)
    if getattr(x, "ndim", 3) not in ((4,) if is_video else (3, 4)):
        return None
    if step.resize_size:
        antialias = not is_video and step.antialias
        x = deferred(v1.functional.resize(x, step.resize_size, step.interpolation, antialias=antialias))
    if hasattr(step, "crop_size"):
        x = v1.functional.center_crop(x, step.crop_size)
    if isinstance(x, Image.Image):
        x = _as_tensor(x) if isinstance(x, DeferredImage) else deferred(v1.functional.pil_to_tensor(x))
    floats = v1.functional.convert_image_dtype(x, torch.float32)
    new = normalized(floats, step.mean, step.std) if type(floats) is Deferred else None
    new = v1.functional.normalize(floats, step.mean, step.std) if new is None else new
    return new.transpose(0, 1) if is_video else new


_TAKERS: dict[type, Taker] = {
    **{getattr(version, name): _own_code for version in (v1, v2) for name in _GEOMETRIC},
    **dict.fromkeys((v2.RandomResize, v2.RandomShortestSize, v2.ScaleJitter), _own_code),
    **dict.fromkeys((v1.PILToTensor, v2.PILToTensor), _pillow_to_levels),
    **dict.fromkeys((v1.ToTensor, v2.ToTensor), _pillow_to_floats),
    **dict.fromkeys((v1.ConvertImageDtype, v2.ConvertImageDtype, v2.ToDtype), _to_dtype),
    **dict.fromkeys((v1.Normalize, v2.Normalize), _normalize_step),
    v2.ToImage: _any_to_levels,
    v2.ToPureTensor: _as_it_is,
    **dict.fromkeys(
        (presets.ImageClassification, presets.SemanticSegmentation, presets.VideoClassification), _preset
    ),
    presets.ObjectDetection: lambda step, x: _forward(step)(_as_tensor(x)),
}
_TIMM_TAKERS: dict[str, Taker] = {
    **dict.fromkeys(with_timm.GEOMETRIC, _own_code),
    with_timm.TO_FLOATS: _any_to_floats,
    with_timm.TO_LEVELS: _any_to_levels,
}


def _taker_of(step: Step) -> Taker | None:
    """A subclass may do anything, so it is not known."""
    return _TAKERS.get(type(step)) or _TIMM_TAKERS.get(with_timm.name_of(type(step)))


def _ways_in(kind: type) -> tuple[object, object]:
    return kind.__call__, getattr(kind, "forward", None)


_CHAIN_WAYS = {_ways_in(kind) for kind in _CHAINS}  # A subclass that keeps these is still a chain.


def _steps_of(transform: object) -> Iterator[Step]:
    kind = getattr(transform, "_original_class", type(transform))
    if issubclass(kind, _CHAINS) and _ways_in(kind) in _CHAIN_WAYS:
        for step in getattr(transform, "transforms", transform):  # type: ignore[attr-defined]
            yield from _steps_of(step)
    else:
        yield cast(Step, transform._original() if isinstance(transform, Fused) else transform)


def _stand_in(steps: Sequence[Step], x: object) -> object:
    """For a real image, if there is one that the first of these steps can take."""
    step = steps[0]
    if isinstance(x, Image.Image):
        picture = picture_of_image(x)
        return picture and DeferredImage(picture, x.info, x)
    if type(x) is np.ndarray:
        is_image = x.dtype == np.uint8 and x.ndim == 3 and x.shape[2] in (1, 3) and x.size
        if not (is_image and isinstance(step, (v1.ToTensor, v2.ToTensor, v2.ToImage))):
            return None
        return DeferredImage(Picture.of(Frame.of(x), x.shape[2], (x.shape[0], x.shape[1])), {})
    if getattr(x, "dtype", None) is torch.float32 and any(getattr(one, "inplace", False) for one in steps):
        return None  # The caller's tensor may have to change.
    if type(x) in _TYPED and isinstance(step, v2.Transform):
        x = cast(Tensor, x).as_subclass(Tensor)
    return x if type(x := deferred(x)) is Deferred and x.ndim >= 3 else None


def _real(x: object, typed: type | None) -> object:
    x = x.value() if isinstance(x, (Deferred, DeferredImage)) else x
    return cast(Tensor, x).as_subclass(typed) if typed and type(x) is Tensor else x


def _through(steps: Sequence[Step], x: object) -> object:
    typed = None  # The class that a tensor has among v2's steps, while a stand-in takes its place.
    for number, step in enumerate(steps):
        taker, result = _taker_of(step), None
        if taker and (not typed or isinstance(step, v2.Transform)):
            if isinstance(x, (Deferred, DeferredImage)):
                result = taker(step, x)
            elif (stand_in := _stand_in(steps[number:], x := _real(x, typed))) is not None:
                result, typed = taker(step, stand_in), type(x) if type(x) in _TYPED else None
        if result is None:
            result, typed = (_forward(step) if taker else step)(_real(x, typed)), None
        elif type(step) is v2.ToImage:
            typed = typed or tv_tensors.Image
        elif type(step) is v2.ToPureTensor:
            typed = None
        x = result
    return _real(x, typed)


class _FusedTransform(Fused):
    __slots__ = ()

    def __call__(self, *inputs: object, **named: object) -> object:
        """A module's hooks run as they did."""
        is_module = isinstance(self, torch.nn.Module)
        return (
            torch.nn.Module.__call__(self, *inputs, **named) if is_module else self.forward(*inputs, **named)
        )

    def forward(self, *inputs: object, **named: object) -> object:
        if not is_observed():
            if len(inputs) == 1 and not named and not isinstance(x := inputs[0], (list, tuple, dict)):
                return _through([*_steps_of(self)], self._image_of(x) if is_frame(x) else x)
            inputs, named = cast(
                "tuple[tuple[object], dict[str, object]]", self._with_images((inputs, named))
            )
        return _forward(cast(Step, self._original()))(*inputs, **named)

    def _with_images(self, sample: object) -> object:
        """Real ones in the place of frames."""
        if type(sample) in (list, tuple):
            return type(sample)(map(self._with_images, sample))  # type: ignore[call-arg,call-overload]
        if type(sample) is dict:
            return {key: self._with_images(one) for key, one in sample.items()}
        return _real(self._image_of(sample), None) if is_frame(sample) else sample

    def _image_of(self, frame: object) -> object:
        """A frame stands for a Pillow image, unless the steps need a tensor, and none may make one."""
        picture, steps = picture_of_frame(frame), [*_steps_of(self)]
        takers = {*map(_taker_of, steps)} - {None, _own_code, _as_it_is}
        has_users_step = not all(
            type(step).__module__.startswith(("torchvision.", "timm.")) for step in steps
        )
        if picture.is_batch or (takers and takers <= {_to_dtype, _normalize_step} and not has_users_step):
            return tensor_of(picture, picture.is_batch)
        return DeferredImage(picture, {})

    def __prepare_scriptable__(self) -> object:
        """TorchScript compiles the original."""
        original = self._original()
        return getattr(original, "__prepare_scriptable__", lambda: original)()


def fuse(transform: object) -> object:
    steps, name = [*_steps_of(transform)], type(transform).__name__
    if not any(_taker_of(step) for step in steps):
        names = ", ".join(dict.fromkeys([type(step).__name__ for step in steps])) or "it has none"
        raise ValueError(
            f"fuse: armcl knows no step of this {name} ({names}); it fuses torchvision's and timm's own "
            "resizes, crops, pads, horizontal flips, conversions to tensors and Normalize"
        )
    fused = fused_copy(transform, _FusedTransform)
    describe(fused, probed(name, steps, _through, lambda step: bool(_taker_of(step))))
    return fused
