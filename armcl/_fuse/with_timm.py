"""timm's own steps, which stand in torchvision's `Compose`. Tried on timm 1.0.32."""

import sys

MODULE = "timm.data.transforms"

# These only resize, crop or pad, through torchvision's functions.
GEOMETRIC = (
    *("RandomResizedCropAndInterpolation", "ResizeKeepRatio", "TrimBorder"),
    *("CenterCropOrPad", "RandomCropOrPad", "RandomPad"),
)
# These make a tensor of anything else: of floats from 0 to 1, or of levels.
TO_FLOATS, TO_LEVELS = "MaybeToTensor", "MaybePILToTensor"


def name_of(kind: type) -> str:
    """Or nothing, if it is not timm's."""
    return kind.__name__ if getattr(sys.modules.get(MODULE), kind.__name__, None) is kind else ""
