"""What the tests of `fuse` share. They compare with the original library, and use none of armcl's probing."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

PHOTOGRAPH = Image.open(Path(__file__).parent.parent / "notebooks" / "chelsea.png").convert("RGB")
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def noise(height, width, mode="RGB", seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 4), np.uint8)
    return Image.fromarray(pixels).convert(mode)


def assert_same(ours, theirs, within=1e-5):
    assert type(ours) is type(theirs)
    if isinstance(theirs, Mapping):
        assert list(ours) == list(theirs)
        for key in theirs:
            assert_same(ours[key], theirs[key], within)
    elif isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, within)
    elif isinstance(theirs, Image.Image):
        assert (ours.mode, ours.info) == (theirs.mode, theirs.info)
        assert_same(np.asarray(ours), np.asarray(theirs), within)
    elif hasattr(theirs, "dtype"):
        assert (ours.dtype, ours.shape, ours.device) == (theirs.dtype, theirs.shape, theirs.device)
        a, b = [np.asarray(x.cpu().double() if hasattr(x, "cpu") else x, float) for x in (ours, theirs)]
        assert np.array_equal(a, b) or (np.abs(a - b) <= within + 2.0**-22 * np.abs(b)).all(), np.abs(
            a - b
        ).max()
    else:
        assert ours == theirs
