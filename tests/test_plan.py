"""The planner and the guards, with no kernel."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from views import copies

from armcl._plan.guard import check_distinct, overlap
from armcl._plan.layout import Layout
from armcl._plan.plan import Loop, plan_copy


def offsets(shape, strides):
    return [sum(i * s for i, s in zip(index, strides, strict=True)) for index in np.ndindex(*shape)]


def covered(layout, address=0):
    return [address + offset + byte for offset in offsets(*layout[:2]) for byte in range(layout.itemsize)]


@st.composite
def any_layout(draw):
    shape = tuple(draw(st.lists(st.integers(1, 4), max_size=3)))
    return Layout(shape, tuple(draw(st.integers(-14, 14)) for _ in shape), draw(st.integers(1, 3)))


@given(copies(600))
def test_a_plan_pairs_the_same_offsets_as_the_two_layouts(pair):
    src, dst = (Layout(*side[:3]) for side in pair)
    plan = plan_copy(src, dst)
    extents = [loop.extent for loop in plan.loops]
    planned = zip(
        [plan.src_start + offset for offset in offsets(extents, [loop.src for loop in plan.loops])],
        [plan.dst_start + offset for offset in offsets(extents, [loop.dst for loop in plan.loops])],
        strict=True,
    )
    assert sorted(planned) == sorted(zip(offsets(*src[:2]), offsets(*dst[:2]), strict=True))
    assert (plan.src_span(), plan.dst_span()) == (src.span(), dst.span())
    assert all(0 < a.dst < b.dst for a, b in itertools.pairwise(plan.loops))


def test_nchw_to_nhwc_becomes_a_batch_of_matrices():
    src = Layout.dense((2, 3, 4, 5), 4).transposed((0, 2, 3, 1))
    plan = plan_copy(src, Layout.dense(src.shape, 4))
    assert plan.loops == (Loop(3, 80, 4), Loop(20, 4, 12), Loop(2, 240, 240))


@given(any_layout())
def test_a_destination_is_refused_exactly_when_two_elements_share_a_byte(layout):
    used = covered(layout)
    if len(set(used)) == len(used):
        check_distinct("out", layout)
    else:
        with pytest.raises(ValueError, match="overlaps itself"):
            check_distinct("out", layout)


@given(any_layout(), any_layout(), st.integers(-30, 30))
def test_overlap_is_exact_on_small_layouts(a, b, distance):
    assert overlap(a, 4096, b, 4096 + distance) == bool(set(covered(a)) & set(covered(b, distance)))
