"""transformers' image and video processors, and the processors that hold them. Tried on transformers 5.27.

A processor's own code runs. With the torchvision backend, the step that makes a tensor of each image gives a
stand-in. With the Pillow backend, which needs no PyTorch, armcl takes three steps one by one.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from copy import deepcopy
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from transformers.image_processing_backends import PilBackend, TorchvisionBackend
from transformers.image_processing_utils import BaseImageProcessor
from transformers.processing_utils import ProcessorMixin
from transformers.utils import is_torchvision_available

from armcl._arrays.frames import Frame
from armcl._functions.conversions import convert
from armcl._fuse import probe, record
from armcl._fuse.affines import affine_of, in_turn, numbers_of
from armcl._fuse.fused import Fused, describe, fused_copy
from armcl._fuse.images import DeferredImage, is_frame, picture_of_frame, picture_of_image
from armcl._fuse.pictures import Picture
from armcl._process.imported import is_instance
from armcl._process.torch_private import is_observed
from armcl._process.warning import warn

if is_torchvision_available():
    import torch

    from armcl._fuse import with_torchvision  # It also gives torchvision's functions their stand-ins.
    from armcl._fuse.tensors.canvases import Canvases
    from armcl._fuse.tensors.deferred import Deferred, Unfusable, deferred, finished
    from armcl._fuse.tensors.frames import clip_of, tensor_of

_BASE_STEPS = TorchvisionBackend.rescale, TorchvisionBackend.normalize
Call = Callable[..., object]
Array = NDArray[np.generic]

# Other methods than `preprocess` get real tensors.
_deferring: ContextVar[bool] = ContextVar("armcl's stand-ins", default=False)


def _frames_as_images(given: object) -> object:
    """A frame stands for a Pillow image, and a batch for a list of them."""
    if isinstance(given, (list, tuple)):
        each = [*map(_frames_as_images, given)]
        return given if all(new is old for new, old in zip(each, given, strict=True)) else each
    if not is_frame(given):
        return given
    picture = picture_of_frame(given)
    if picture.is_batch:
        return [DeferredImage(picture.frames(i, i + 1), {}) for i in range(picture.count)]
    return DeferredImage(picture, {})


def _picture_of(image: object, to_rgb: bool = False) -> Picture | None:
    if isinstance(image, DeferredImage):
        return image.picture
    return picture_of_image(image, to_rgb) if isinstance(image, Image.Image) else None


def _with_clips(videos: object, data_format: object) -> object:
    """Each list of images in RGB becomes one stand-in."""
    videos = _frames_as_images(videos)
    if not (isinstance(videos, (list, tuple)) and videos):
        return videos
    clips = []
    for video in [videos] if isinstance(videos[0], Image.Image) else videos:
        pictures = [_picture_of(one) for one in video] if isinstance(video, (list, tuple)) else []
        if not pictures or not all(one and one.look.channels == 3 for one in pictures):
            return videos
        clip = clip_of(cast("list[Picture]", pictures))
        clips.append(clip.permute(0, 2, 3, 1) if data_format == "channels_last" else clip)
    return clips


class _FusedImages(Fused):
    __slots__ = ()

    def fetch_images(self, images: object) -> object:
        return super().fetch_images(_frames_as_images(images))  # type: ignore[misc]

    def preprocess(self, *args: object, **kwargs: object) -> object:
        if args:
            args = (_frames_as_images(args[0]), *args[1:])
        kwargs.update(
            {name: _frames_as_images(kwargs[name]) for name in ("images", "videos") if name in kwargs}
        )
        return self._fused(super().preprocess, args, kwargs)  # type: ignore[misc]

    def _fused(self, own: Call, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        return own(*args, **kwargs)


class _FusedTensors(_FusedImages):
    __slots__ = ()

    def _fused(self, own: Call, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        if _deferring.get() or is_observed():
            return own(*args, **kwargs)
        token = _deferring.set(True)
        try:
            try:
                with Canvases():
                    result = own(*args, **kwargs)
            except Unfusable:  # It writes through the views of a canvas.
                result = own(*args, **kwargs)
            return finished(result)
        except Exception as error:
            if record.current.get():
                raise
            failure = "" if isinstance(error, Unfusable) else repr(error)
        finally:
            _deferring.reset(token)
        result = own(*args, **kwargs)  # It does what stand-ins cannot, or gives its own error.
        if failure:
            warn(f"{type(self).__name__} ran unfused, since with armcl's stand-ins it raised {failure}")
        return result


class _FusedVideos(_FusedTensors):
    __slots__ = ()

    def preprocess(self, videos: object, *args: object, **kwargs: object) -> object:  # type: ignore[override]
        data_format = kwargs.get("input_data_format", getattr(self, "input_data_format", None))
        return super().preprocess(_with_clips(videos, data_format), *args, **kwargs)

    def _prepare_input_videos(self, videos: list[object], *args: object, **kwargs: object) -> object:
        each = [*map(_deferred_levels if _deferring.get() else finished, videos)]
        return super()._prepare_input_videos(each, *args, **kwargs)  # type: ignore[misc]


def _deferred_levels(x: object) -> object:
    """For an array of levels, with its own axes."""
    if type(x) is np.ndarray and x.dtype == np.uint8:
        x = torch.from_numpy(x)
    return deferred(x) if getattr(x, "dtype", None) is torch.uint8 else x


class _TensorSteps(TorchvisionBackend):  # type: ignore[misc]
    def process_image(
        self,
        image: object,
        do_convert_rgb: bool | None = None,
        input_data_format: object = None,
        device: object = None,
        **kwargs: object,
    ) -> object:
        own = partial(super().process_image, do_convert_rgb=do_convert_rgb, device=device, **kwargs)
        if not _deferring.get():
            return own(image, input_data_format=input_data_format)
        if picture := _picture_of(image, bool(do_convert_rgb)):
            x = tensor_of(picture, batched=False)
            return x if device is None else x.to(device)
        return _deferred_levels(own(_deferred_levels(image), input_data_format=input_data_format))

    def resize(self, image: object, *args: object, **kwargs: object) -> object:
        return _at_once(super().resize, image, args, kwargs)

    def preprocess(self, images: object, *args: object, **kwargs: object) -> object:
        """The base class takes as long to check the types of no options as armcl takes to resize."""
        if [*kwargs] != ["return_tensors"] or kwargs["return_tensors"] not in ("pt", "np"):
            return super().preprocess(images, *args, **kwargs)
        kwargs = self._merge_and_standardize_kwargs(**kwargs)
        self._validate_preprocess_kwargs(**kwargs)
        return self._preprocess_image_like_inputs(images, *args, **kwargs)

    def rescale_and_normalize(
        self,
        images: object,
        do_rescale: bool,
        rescale_factor: float,
        do_normalize: bool,
        image_mean: object,
        image_std: object,
    ) -> object:
        """One step in the place of three, unless the model has its own."""
        own = type(self).rescale, type(self).normalize
        if type(images) is Deferred and do_rescale and do_normalize and own == _BASE_STEPS:
            first = affine_of(scale=numbers_of(rescale_factor))
            second = affine_of(numbers_of(image_mean), std=numbers_of(image_std))
            if first and second and (new := images.converted(in_turn(first, second))) is not None:
                return new
        options = do_rescale, rescale_factor, do_normalize, image_mean, image_std
        return _at_once(super().rescale_and_normalize, images, options, {})


def _at_once(step: Call, x: object, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    """A real tensor that the processor has made may yet be changed, so its step cannot wait."""
    if type(x) is torch.Tensor and _deferring.get() and (stand_in := _deferred_levels(x)) is not x:
        return finished(step(stand_in, *args, **kwargs))
    return step(x, *args, **kwargs)


class _ArraySteps(PilBackend):  # type: ignore[misc]
    def process_image(
        self, image: object, do_convert_rgb: bool | None = None, *args: object, **kwargs: object
    ) -> object:
        has_own_way = do_convert_rgb and type(self).convert_to_rgb is not PilBackend.convert_to_rgb
        if not has_own_way and (picture := _picture_of(image, bool(do_convert_rgb))):
            return np.moveaxis(DeferredImage(picture, {}).pixels(), -1, 0)
        return super().process_image(image, do_convert_rgb, *args, **kwargs)

    def resize(self, image: Array, *args: object, **kwargs: object) -> object:
        if _is_image(image, "uint8") and len(image) in (1, 3):
            frame = Frame.of(np.moveaxis(image, 0, -1))
            image = DeferredImage(Picture.of(frame, len(image), frame.size), {})
        return super().resize(image, *args, **kwargs)

    def rescale(self, image: Array, scale: float, **kwargs: object) -> object:
        if not _is_image(image, "uint8"):
            return super().rescale(image, scale, **kwargs)
        record.note_fused("rescale")
        return convert(image, "float32", scale=scale)

    def normalize(self, image: Array, mean: object, std: object, **kwargs: object) -> object:
        affine = _is_image(image, "uint8", "float32") and affine_of(numbers_of(mean), std=numbers_of(std))
        if not affine or affine.channels not in (1, len(image)):
            return super().normalize(image, mean, std, **kwargs)
        return affine.apply(image, axis=0)


def _is_image(x: object, *dtypes: str) -> bool:
    return type(x) is np.ndarray and x.ndim == 3 and x.size > 0 and x.dtype in dtypes


class _FusedProcessor(Fused):
    """It holds a tokenizer beside its fused parts, and reads its videos again after they have."""

    __slots__ = ()

    def __call__(self, *args: object, **kwargs: object) -> object:
        if "videos" in kwargs and isinstance(part := getattr(self, "video_processor", None), _FusedVideos):
            options = {**kwargs, **cast("dict[str, object]", kwargs.get("videos_kwargs") or {})}
            data_format = options.get("input_data_format", getattr(part, "input_data_format", None))
            kwargs["videos"] = _with_clips(kwargs["videos"], data_format)
        kwargs.update({"images": _frames_as_images(kwargs["images"])} if "images" in kwargs else {})
        return super().__call__(*map(_frames_as_images, args), **kwargs)  # type: ignore[misc]


def fuse(processor: object) -> object:
    name = type(processor).__name__
    if isinstance(processor, ProcessorMixin):
        parts = {key: one for key, one in vars(processor).items() if isinstance(one, BaseImageProcessor)}
        return _fuse_parts(processor, _FusedProcessor, parts, fuse)
    if name == "TimmWrapperImageProcessor":
        parts = {key: getattr(processor, key) for key in ("val_transforms", "train_transforms")}
        return _fuse_parts(processor, _FusedImages, parts, with_torchvision.fuse)
    if is_instance(processor, "transformers.pipelines.base", "Pipeline"):
        raise ValueError(f"fuse: {name} is a pipeline; set its image_processor to armcl.fuse of that")
    processor = deepcopy(processor) if isinstance(processor, BaseImageProcessor) else processor
    if is_instance(processor, "transformers.video_processing_utils", "BaseVideoProcessor"):
        fused = fused_copy(processor, _FusedVideos, _TensorSteps)
    elif isinstance(processor, TorchvisionBackend):
        fused = fused_copy(processor, _FusedTensors, _TensorSteps)
    elif isinstance(processor, PilBackend):
        fused = fused_copy(processor, _FusedImages, _ArraySteps)
    else:
        raise ValueError(
            f"fuse: {name} has neither transformers' TorchvisionBackend nor its PilBackend, so armcl cannot "
            "take over its step process_image; pass an image_processor or a video_processor that has one"
        )
    describe(fused, _probed(name, cast(Call, processor), cast(Call, fused)))
    return fused


def _fuse_parts(processor: object, front: type[Fused], parts: dict[str, object], fuse: Call) -> object:
    """A part of which nothing can be fused stays as it is, unless all do."""
    fused, refusals = fused_copy(processor, front), {}
    for name, part in parts.items():
        try:
            setattr(fused, name, part if isinstance(part, Fused) else fuse(part))
        except ValueError as error:
            if "would change" in str(error):
                raise
            refusals[name] = error
    if len(refusals) == len(parts):
        absent = f"fuse: this {type(processor).__name__} has no image_processor and no video_processor"
        raise next(iter(refusals.values()), ValueError(absent))
    describe(fused, str(record.Record([name for name in parts if name not in refusals], [*refusals])))
    return fused


def _probed(name: str, original: Call, fused: Call) -> str:
    refusal = None
    for given, options in _probes(original):
        try:
            with probe.seeded(0):
                theirs = original(given, **options)
        except Exception as error:
            refusal = refusal or error
            continue
        with probe.seeded(0), record.recording() as steps:
            try:
                levels = probe.PILLOW_LEVELS if isinstance(original, PilBackend) else 0
                fault = probe.difference(fused(given, **options), theirs, levels)
            except Exception as error:
                fault = f"it raises {error!r}"
        if fault:
            raise ValueError(
                f"fuse: {name} would change: {fault}, after the steps {steps}; keep the original"
            )
        if not steps.fused:
            raise ValueError(f"fuse: armcl can take no step of {name}: it fuses {steps}; keep the original")
        return str(steps)
    raise ValueError(
        f"fuse: {name} cannot be checked, since its step preprocess does not take images alone: {refusal!r}"
    ) from refusal


def _probes(processor: object) -> Iterator[tuple[object, dict[str, object]]]:
    """Calls, of which the first that the original takes is compared."""
    first, second = probe.images()
    options: dict[str, object] = {"device": "cpu"} if getattr(processor, "device", None) else {}
    if hasattr(processor, "sample_frames"):
        options["do_sample_frames"] = False
        forms = [[[first] * 4, [second] * 4], [[first] * 4]]
    else:
        if getattr(processor, "do_convert_rgb", False):
            second.putalpha(second.getchannel("G"))
        forms = [[first, second], [first], [[first, second]]]
    for given in forms:
        yield given, {**options, "return_tensors": "np" if isinstance(processor, PilBackend) else "pt"}
        yield given, options
