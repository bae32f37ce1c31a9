"""`fuse` finds whose object it was given. No library is imported until then."""

from typing import TypeVar, cast

from armcl._fuse.fused import Fused
from armcl._process.imported import is_instance
from armcl._process.loading import importing

_Original = TypeVar("_Original")


def fuse(original: _Original) -> _Original:
    """A copy of a model's own preprocessing, in which armcl resizes, crops, pads and normalises in one pass.

    `original` is an image or video processor of transformers, or a processor that holds one; or a transform
    of torchvision or timm: a `Compose`, one step, or the `transforms()` of a model's weights. The copy is
    called as the original is, has its attributes and methods, and also takes `Frame`s and PyAV frames.
    Printing it shows what was fused.

    Resized levels equal those of the original's path for tensors on the CPU, and floats are within 1e-5.
    Where the original resizes with Pillow, photographs are within 2 levels. One seed gives both the same
    crops and flips. Both are run on two small images now, and a `ValueError` says if they differ, or if
    nothing can be fused.
    """
    unfused = original._original() if isinstance(original, Fused) else original
    if is_instance(unfused, "transformers.utils.hub", "PushToHubMixin"):
        with importing:
            from armcl._fuse import with_transformers

        return cast(_Original, with_transformers.fuse(unfused))
    if any(
        kind.__module__.startswith(("torchvision.", "timm.", "torch.nn.")) for kind in type(unfused).__mro__
    ):
        with importing:
            from armcl._fuse import with_torchvision

        return cast(_Original, with_torchvision.fuse(unfused))
    name = f"the class {original.__name__}" if isinstance(original, type) else f"a {type(original).__name__}"
    raise ValueError(
        f"fuse: cannot fuse {name}; pass an image or video processor of transformers, or a transform of "
        "torchvision or timm, such as a Compose"
    )


fuse.__module__ = "armcl"  # Pickles name it.
