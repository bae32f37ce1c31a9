"""The real kernels against NumPy, with every byte around the destination watched."""

import numpy as np
import pytest
import schedules
import views
from gpu_tools import OPENCL, RAW, bare, on, transposition
from hypothesis import given
from hypothesis import strategies as st

import armcl
from armcl._gpu import opencl
from armcl._gpu.launch import encode
from armcl._gpu.schedule import Limits, make_schedule
from armcl._gpu.sources import kernels
from armcl._plan.layout import Layout
from armcl._plan.plan import plan_copy

H100 = Limits(256, 48 << 10, 132)
# OpenCL's embedded profile promises no more than the last of these.
SMALL = [Limits(64, 32 << 10, 2), Limits(64, 4 << 10, 1), Limits(7, 2 << 10, 4), Limits(1, 1 << 10, 1)]


def copy(x, out):
    armcl.copy(x, out=out)


def make_launch(plan, limits, *phases):
    return encode(plan, make_schedule(plan, limits, *phases), limits)


def plan_of(src, dst):
    return plan_copy(Layout(*src[:3]), Layout(*dst[:3]))


@st.composite
def aligned_copies(draw):
    """Most real arrays are aligned and have round extents, and only those reach the wide stores."""
    itemsize = draw(st.sampled_from([1, 1, 2, 2, 3, 4, 8, 16]))
    shape = list(draw(views.shapes((1 << 15) // itemsize)))
    axes = draw(st.permutations(range(len(shape))))
    shape[axes[-1]] *= draw(st.sampled_from([2, 4, 16]))
    shape[-1] *= draw(st.sampled_from([1, 1, 4]))
    src, dst = transposition(shape, axes, itemsize, draw(st.sampled_from([0, 0, 0, itemsize])))
    signs = [draw(st.sampled_from([1, 1, 1, -1])) for _ in shape]
    return views.view(src.shape, itemsize, list(np.argsort(axes)), None, signs, src.offset % 16), dst


any_copies = st.one_of(views.copies(), aligned_copies())


@pytest.mark.parametrize("gpu", RAW)
@given(pair=views.copies())
def test_any_strides_give_numpys_bytes_and_no_others(gpu, pair):
    on(gpu, copy, *pair)


@pytest.mark.parametrize("gpu", RAW)
@given(pair=aligned_copies())
def test_aligned_permutations_give_numpys_bytes_and_no_others(gpu, pair):
    on(gpu, copy, *pair)


@pytest.mark.parametrize("gpu", RAW)
@given(pair=any_copies)
def test_elements_at_the_very_ends_of_their_buffers_arrive(gpu, pair):
    on(gpu, copy, *map(bare, pair))


def reaching(kernel):
    if kernel == "direct":
        return transposition((37, 29, 40), (1, 0, 2), 4)
    unit, width = map(int, kernel.split("_")[1:])
    return transposition((251 * width // unit, 128), (1, 0), unit)


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("kernel", kernels(None))
def test_every_kernel_is_chosen_and_right_where_its_last_box_steps_back(gpu, kernel):
    src, dst = reaching(kernel)
    assert make_launch(plan_of(src, dst), H100, 0, 0).kernel == kernel
    assert any(walk.dst_back for walk in make_schedule(plan_of(src, dst), H100, 0, 0).walks)
    on(gpu, copy, src, dst)


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize("itemsize", [1, 2, 4])
def test_one_layout_is_right_at_every_alignment_in_turn(gpu, itemsize):
    for shift in (0, 8, 4, 2, 1, 0):
        on(gpu, copy, *transposition((96, 80), (1, 0), itemsize, shift, 0))
        on(gpu, copy, *transposition((96, 80), (1, 0), itemsize, 0, shift))


@pytest.mark.parametrize("gpu", RAW)
@pytest.mark.parametrize(
    ("shape", "axes", "itemsize"),
    [
        ((270, 480, 3), (2, 0, 1), 1),
        ((3, 270, 480), (1, 2, 0), 1),
        ((272, 480, 3), (1, 0, 2), 1),
        ((9, 256, 7, 7), (0, 2, 3, 1), 2),
        ((64, 64, 3, 3), (2, 3, 1, 0), 4),
        ((4, 3, 14, 16, 14, 16), (0, 2, 4, 3, 5, 1), 4),
        ((5, 3, 10007), (1, 0, 2), 1),
        ((2,) * 16, (5, 15, 7, 14, 6, 13, 8, 0, 9, 11, 3, 2, 1, 12, 4, 10), 8),
        ((3, 2), (1, 0), 70001),
    ],
)
def test_short_extents_and_many_tiny_axes_are_right(gpu, shape, axes, itemsize):
    on(gpu, copy, *transposition(shape, axes, itemsize))


@pytest.mark.parametrize("gpu", RAW)
def test_a_batch_of_odd_matrices_gets_narrow_stores_rather_than_small_boxes(gpu):
    assert make_schedule(plan_of(*transposition((9000, 131, 54), (0, 2, 1), 1)), H100, 0, 0).groups <= 4500
    on(gpu, copy, *transposition((400, 131, 54), (0, 2, 1), 1))


@pytest.mark.parametrize("gpu", RAW)
def test_a_source_of_sliding_windows_is_right(gpu):
    src = views.View((300, 5, 7), (2, 602, 2), 2, 64, 4000)
    on(gpu, copy, src, views.view(src.shape, 2))


@given(pair=any_copies, limits=st.sampled_from([SMALL[0], SMALL[2], H100._replace(cores=1)]))
def test_the_kernels_are_right_within_other_devices_limits(pair, limits):
    device = opencl.device(OPENCL.queue.context, OPENCL.queue.device)
    device.build()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            device, "limits", limits._replace(local_bytes=min(limits.local_bytes, device.limits.local_bytes))
        )
        schedules.forget_plans(patch)
        on(OPENCL, copy, *pair)


@given(pair=views.copies(1 << 36), limits=st.sampled_from([H100, *SMALL[:2]]))
def test_arrays_of_any_size_get_a_job_within_the_limits(pair, limits):
    src, dst = pair
    job = make_launch(plan_of(src, dst), limits, src.offset % 16, dst.offset % 16)
    assert job.lanes <= limits.lanes
    assert job.local_bytes <= limits.local_bytes
    assert 0 < job.groups < 1 << 31


@given(pair=any_copies)
def test_the_least_local_memory_that_opencl_allows_is_enough(pair):
    src, dst = pair
    assert make_launch(plan_of(src, dst), SMALL[-1], src.offset % 16, dst.offset % 16).local_bytes <= 1 << 10


@pytest.mark.parametrize("kernel", ["direct", "tile_4_16"])
def test_the_guard_stops_a_schedule_whose_last_box_does_not_step_back(kernel):
    plan = plan_of(*reaching(kernel))
    schedule = make_schedule(plan, H100, 0, 0)
    with pytest.raises(ValueError, match="the schedule's destination reaches"):
        encode(plan, schedule._replace(walks=[walk._replace(dst_back=0) for walk in schedule.walks]), H100)


def test_the_guard_stops_a_tile_that_outgrows_local_memory():
    plan = plan_of(*reaching("tile_4_16"))
    schedule = make_schedule(plan, H100, 0, 0)
    with pytest.raises(ValueError, match="a tile reaches"):
        encode(plan, schedule, SMALL[-1])
    with pytest.raises(ValueError, match="a tile's loads reaches"):
        encode(plan, schedule._replace(tile=schedule.tile._replace(tables=schedule.tile.tables // 2)), H100)
