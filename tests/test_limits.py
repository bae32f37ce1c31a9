"""Extreme sizes take little time and memory, and are refused before any work if they must be."""

import gc
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from test_frames import LEVELS, noise
from test_refusals import refused

import armcl

CLASSIFIER = {"fit": "crop", "short_side": 256, "interpolation": "bicubic", "antialias": True}


@contextmanager
def within(peak, retained=None):
    """In bytes. Taps and tables are NumPy's, so their memory stands for the time to make them."""
    tracemalloc.start()
    try:
        yield
        gc.collect()
        now, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert most < peak
    assert now < (retained or peak)


@pytest.mark.parametrize("shape", [(1, 65535), (65535, 1), (2, 3000)])
@pytest.mark.parametrize("how", [CLASSIFIER, {"fit": "crop"}, {"fit": "crop", "interpolation": "nearest"}])
def test_no_taps_are_made_for_pixels_that_are_cut_off(shape, how):
    x, middle = np.zeros(shape, "u1"), [slice(max(0, side // 2 - 9), side // 2 + 9) for side in shape]
    x[tuple(middle)] = 9
    armcl.preprocess(noise(7, 9), 224, **how, **LEVELS)  # It compiles.
    with within(2e6):
        found = armcl.preprocess(x, 224, **how, **LEVELS)
    assert np.array_equal(found, np.full((224, 224, 3), 9))


def test_a_wrong_size_is_refused_before_any_tap_is_made():
    x = noise(7, 9, 3)
    armcl.preprocess(x, 4)
    with within(1e6), refused(ValueError, "out has shape (3, 4, 4)"):
        armcl.preprocess(x, 4_000_000, out=np.empty((3, 4, 4), "f4"))


def test_a_result_that_no_memory_holds_is_refused_before_any_tap_is_made(monkeypatch):
    monkeypatch.setattr(armcl._jobs.preprocessing, "picture_maker", None)
    with pytest.raises(MemoryError):
        armcl.preprocess(noise(7, 9, 3), 16_000_000)


def test_a_side_that_taps_cannot_count_is_refused():
    for frames in (tall := np.broadcast_to(np.uint8(1), (1 << 31, 2)), [tall[:2], tall[:2], tall]):
        with refused(ValueError, "a side must be below 2**31"):
            armcl.preprocess(frames, 4)
    assert armcl.preprocess(tall[1:], 4, interpolation="nearest").all()


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_lengths_whose_sum_passes_64_bits_are_refused(count):
    for long in (np.broadcast_to(np.uint8(1), 1 << 62), np.empty((1 << 62, 0), "u1")):
        for axis in (0, None) if long.size else (0,):
            with refused(ValueError, "which no memory holds"):
                armcl.concatenate([long] * count, axis)
            with refused(ValueError, f"needs an out of shape ({count << 62},"):
                armcl.concatenate([long] * count, axis, out=np.empty((0,) * long.ndim, "u1"))


@pytest.mark.parametrize(
    "call",
    [
        armcl.concatenate,
        lambda x: armcl.stack(x, fill=0),
        lambda x: armcl.preprocess(x, 2, channels="GRAY"),
        lambda x: armcl.rearrange([one[:1] for one in x], "n a b -> a b n"),
    ],
)
def test_long_lists_do_not_stay_in_the_cache(call):
    pieces = [noise(rows, 2) for rows in (1, 2, 3)]
    lists = [(pieces * 40_000)[first : 100_000 + 2 * first] for first in (0, 1)]
    call(pieces)
    with within(1e9, retained=2e6):
        for arrays in lists:
            call(arrays)


def test_new_crops_share_one_plan_and_retain_little(monkeypatch):
    from armcl._jobs import cache

    x, rng, planned = noise(200, 300, 3), np.random.default_rng(0), []
    frame = armcl.Frame("RGB", x)

    def boxes():
        return [
            np.s_[top : top + rng.integers(2, 90), left : left + rng.integers(2, 90)]
            for top, left in rng.integers(0, 99, (5, 2))
        ]

    for source in (frame, x):
        armcl.preprocess([source[box] for box in boxes()], 8)
    monkeypatch.setattr(cache, "keep", lambda key, work: planned.append(key))
    monkeypatch.setattr(cache, "charge", lambda nbytes: None)
    with within(1e6):
        for _ in range(300):
            each = boxes()
            assert np.array_equal(
                *[armcl.preprocess([source[box] for box in each], 8) for source in (frame, x)]
            )
    assert not planned
