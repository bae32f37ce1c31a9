"""`fuse` beside the originals, from decoded Pillow images to tensors. Run as a module, it prints them all.

A processor gets `CALLS` random calls of one to eight photographs, and a transform gets those singly.
"""

from functools import cache
from pathlib import Path
from random import Random
from statistics import geometric_mean

import numpy as np

import armcl

from .random_jobs import use_threads
from .random_jobs.drawing import between, noise
from .tracks import lead, report, requires

SEED, CALLS = 1, 6
PROCESSORS = "ViT", "CLIP", "Siglip", "Detr", "Sam", "Qwen2VL", "LlavaNext", "Gemma3", "Idefics3"
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def photograph(draw):
    """With a long side of 400 to 2400 pixels, and mostly on its side."""
    long = between(draw, 400, 2400)
    size = long, round(long / draw.choice([1, 4 / 3, 4 / 3, 3 / 2, 16 / 9]))
    cat = requires("PIL.Image").open(Path(__file__).parents[1] / "notebooks" / "chelsea.png").convert("RGB")
    return cat.resize(size if draw.random() < 0.7 else size[::-1])


@cache
def calls(seed=SEED):
    draw = Random(seed)
    return [[photograph(draw) for _ in range((1, 1, 2, 4, 1, 8)[number % 6])] for number in range(CALLS)]


def gain(original, given, **options):
    fused = armcl.fuse(original)
    return lead(lambda: fused(given, **options), lambda: original(given, **options))


def processor(name):
    use_threads(2)
    requires("torchvision")
    return getattr(requires("transformers"), f"{name}ImageProcessor")()


@cache
def _gains(name):
    return [gain(processor(name), images, return_tensors="pt") for images in calls()]


class Processors:
    params, param_names = (list(PROCESSORS),), ("model",)
    unit, timeout = "times the original", 600

    def track_mean(self, model):
        return geometric_mean(_gains(model))

    def track_worst(self, model):
        return min(_gains(model))

    def track_one_small(self, model):
        """One image of 640 x 480, where Python's share is greatest."""
        return gain(processor(model), calls()[0][0].resize((640, 480)), return_tensors="pt")


class Video:
    unit, timeout = "times the original", 600

    def track_qwen(self):
        """16 PyAV frames of 1080p. The original takes them from `to_ndarray`."""
        use_threads(2)
        requires("torchvision")
        original, make = (
            requires("transformers").Qwen2VLVideoProcessor(),
            requires("av").VideoFrame.from_ndarray,
        )
        frames, fused = [make(noise((1620, 1920)), "yuv420p") for _ in range(16)], armcl.fuse(original)
        options = {"return_tensors": "pt", "cap_pixels_per_frame": False}
        return lead(
            lambda: fused(frames, **options),
            lambda: original(np.stack([frame.to_ndarray(format="rgb24") for frame in frames]), **options),
        )


def _training(version):
    torch, steps = requires("torch"), requires("torchvision.transforms" + ".v2" * (version == 2))
    to_floats = (
        [steps.ToTensor()] if version == 1 else [steps.ToImage(), steps.ToDtype(torch.float32, scale=True)]
    )
    crop = steps.RandomResizedCrop(224), steps.RandomHorizontalFlip()
    return steps.Compose([*crop, *to_floats, steps.Normalize(*IMAGENET)])


def _evaluation():
    torch, steps = requires("torch"), requires("torchvision.transforms.v2")
    to_floats = steps.ToImage(), steps.ToDtype(torch.float32, scale=True)
    return steps.Compose([steps.Resize(256), steps.CenterCrop(224), *to_floats, steps.Normalize(*IMAGENET)])


def _timm(**options):
    return requires("timm.data").create_transform(224, interpolation="bicubic", **options)


TRANSFORMS = {  # With the threads of each.
    "timm, evaluation": (2, _timm),
    "weights' preset": (2, lambda: requires("torchvision.models").ResNet50_Weights.DEFAULT.transforms()),
    "v2, evaluation": (2, _evaluation),
    "timm, training": (1, lambda: _timm(is_training=True, color_jitter=None)),
    "v1, training": (1, lambda: _training(1)),
    "v2, training": (1, lambda: _training(2)),
}


class Transforms:
    params, param_names = (list(TRANSFORMS), ["random", "500 x 375"]), ("transform", "images")
    unit, timeout = "times the original", 600

    def track_gain(self, transform, images):
        """Over all the images, each of which gets the same crop from both."""
        threads, make = TRANSFORMS[transform]
        use_threads(threads)
        original, every = make(), [image for call in calls() for image in call]
        every = every if images == "random" else [image.resize((500, 375)) for image in every]

        def through(function):
            requires("random").seed(0)
            requires("torch").default_generator.manual_seed(0)
            for image in every:
                function(image)

        fused = armcl.fuse(original)
        return lead(lambda: through(fused), lambda: through(original))


if __name__ == "__main__":
    report(Processors, Video, Transforms)
