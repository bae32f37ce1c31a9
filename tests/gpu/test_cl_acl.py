"""ACL's OpenCL classes, on the real kernels."""

import json
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from acl_tools import (
    SIZES,
    elements,
    make_info,
    make_tensor,
    numpy_axes,
    pack,
    paddings,
    perms,
    refused,
    shapes,
)
from hypothesis import given
from hypothesis import strategies as st
from views import noise

import armcl
from armcl import (
    CLCompileContext,
    CLPermute,
    ClPermuteKernel,
    CLScheduler,
    CLTensor,
    Coordinates,
    PermutationVector,
    SubTensor,
    TensorInfo,
    TensorShape,
    capi,
)

RECORDED = Path(__file__).parents[1] / "acl" / "cases" / "permute_run.jsonl"
CASES = [json.loads(line) for line in RECORDED.read_text(encoding="utf-8").splitlines()]
SWAP = PermutationVector(1, 0)


def declared(info=None):
    tensor = CLTensor()
    tensor.allocator().init(info or TensorInfo())
    return tensor


def filled(tensor, value=None):
    tensor.allocator().allocate()
    tensor.map()
    tensor.buffer()[:] = np.arange(tensor.buffer().size) % 251 if value is None else value
    tensor.unmap()
    return tensor


def read(tensor):
    """The device's bytes, without armcl's help."""
    CLScheduler.get().sync()
    found = np.empty(tensor.info().total_size(), np.uint8)
    cl.enqueue_copy(CLScheduler.get().queue(), found, tensor.cl_buffer())
    return found


def configured(src_info, dst_info=None, perm=SWAP):
    src, dst, kernel = declared(src_info), declared(dst_info), ClPermuteKernel()
    kernel.configure(CLCompileContext(), src.info(), dst.info(), perm)
    return filled(src), filled(dst, 0xFF), kernel


@pytest.fixture
def scheduler():
    scheduler = CLScheduler.get()
    queue = scheduler.queue()
    yield scheduler
    scheduler.set_queue(queue)


@pytest.mark.parametrize("case", [c for c in CASES if not c.get("acl_unsafe")], ids=lambda case: case["id"])
def test_the_kernel_gives_what_the_library_gave(case):
    asked = case["input"]
    infos = [asked[side] and make_info(**asked[side]) for side in ("src", "dst")]
    src, dst, kernel = configured(*infos, PermutationVector(*asked["perm"]))
    kernel.run_op(pack(src, dst), kernel.window(), CLScheduler.get().queue())
    assert read(dst).tobytes().hex() == case["expected"]["dst_hex"]
    assert list(dst.info().strides_in_bytes()) == case["expected"]["dst"]["strides"]


@given(shapes, perms, st.sampled_from(list(SIZES)), paddings, paddings, st.integers(0, 5), st.integers(1, 3))
def test_each_part_of_a_window_moves_its_own_elements_and_no_others(
    shape, perm, dtype, pad, dst_pad, d, parts
):
    src, dst, kernel = declared(make_info(shape, dtype, padding=pad)), declared(), ClPermuteKernel()
    kernel.configure(src.info(), dst.info(), PermutationVector(*perm))
    dst.info().extend_padding(armcl.PaddingSize(*dst_pad))
    have, expected = elements(read(filled(src)), shape, SIZES[dtype], pad), read(filled(dst, 0xFF))
    want = elements(expected, tuple(dst.info().tensor_shape()), SIZES[dtype], dst_pad)
    want = want.transpose(*np.argsort(numpy_axes(perm, 6)), 6)
    for i in range(parts):
        part = kernel.window().split_window(d, i, parts)
        kernel.run_op(pack(src, dst), part, CLScheduler.get().queue())
        box = (slice(None),) * (5 - d) + (slice(part[d].start(), part[d].end()),)
        want[box] = have[box]
        assert np.array_equal(read(dst), expected)


@pytest.mark.parametrize("with_context", [False, True])
def test_the_function_turns_nchw_into_nhwc(with_context):
    host = noise((2, 3, 4, 5), "i4")
    src, dst, function = (
        declared(make_info((5, 4, 3, 2), "S32", padding=(1, 2, 1, 2))),
        CLTensor(),
        CLPermute(),
    )
    assert CLPermute.validate(src.info(), dst.info(), PermutationVector(2, 0, 1))
    function.configure(*[CLCompileContext()] * with_context, src, dst, perm=PermutationVector(2, 0, 1))
    src.allocator().allocate()
    dst.allocator().allocate()
    src.map(True)
    src.copy_from(armcl.Tensor.from_numpy(host))
    src.unmap()
    function.run()
    dst.map(CLScheduler.get().queue(), False)
    CLScheduler.get().sync()
    assert np.array_equal(np.asarray(dst), host.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("hint", [1, (8, 3), (4, 4, 4), (1 << 20, 1)])
def test_a_hint_sets_the_work_group_if_it_can_and_never_changes_the_result(hint, monkeypatch):
    src, dst, kernel = configured(make_info((70, 90), "U8"))
    device, sizes = CLCompileContext()._device, []
    launch = device.launch
    monkeypatch.setattr(device, "launch", lambda job, *rest: sizes.append(job[0].lanes) or launch(job, *rest))
    assert kernel.lws_hint() is None
    kernel.set_lws_hint(hint)
    CLScheduler.get().enqueue_op(kernel, pack(src, dst))
    assert np.prod(kernel.lws_hint()) == np.prod(hint)
    assert sizes == [np.prod(hint) if np.prod(hint) < 1 << 20 else device.limits.lanes]
    assert np.array_equal(read(dst).reshape(70, 90), read(src).reshape(90, 70).T)


def test_bad_configurations_are_reported_and_raised():
    src, kernel = make_info((3, 2)), ClPermuteKernel()
    status = ClPermuteKernel.validate(src, make_info((3, 2)), SWAP)
    assert not status
    with refused(ValueError, status.error_description()):
        kernel.configure(src, make_info((3, 2)), SWAP)
    assert not ClPermuteKernel.validate(src, TensorInfo(), PermutationVector(0, 0, 1))
    with refused(TypeError, "takes (src, dst, perm)"):
        kernel.configure(src, TensorInfo())
    with refused(TypeError, "must be a CLCompileContext"):
        kernel.configure("context", src, TensorInfo(), SWAP)
    with refused(ValueError, "at least 1"):
        kernel.set_lws_hint((0, 4))


def test_run_op_refuses_tensors_that_the_device_cannot_use():
    src, dst, kernel = configured(make_info((3, 2)))
    window, queue = kernel.window(), CLScheduler.get().queue()
    with refused(TypeError, "src is a Tensor in host memory", "CLTensor"):
        kernel.run_op(pack(make_tensor((3, 2)), dst), window, queue)
    with refused(RuntimeError, "src has no memory"):
        kernel.run_op(pack(declared(src.info()), dst), window, queue)
    with refused(ValueError, "another OpenCL context"):
        kernel.run_op(pack(src, dst), window, cl.CommandQueue(cl.Context([queue.device])))
    with refused(TypeError, "pyopencl.CommandQueue"):
        kernel.run_op(pack(src, dst), window, 0)
    src.map()
    with refused(RuntimeError, "src is mapped", "unmap()"):
        kernel.run_op(pack(src, dst), window, queue)
    assert set(read(dst)) == {0xFF}


def test_a_tensor_can_be_permuted_onto_itself_but_not_in_parts():
    tensor, _, kernel = configured(make_info((50, 50), "U8"))
    before = read(tensor).reshape(50, 50)
    with refused(ValueError, "share memory"):
        kernel.run_op(pack(tensor, tensor), kernel.window().split_window(1, 0, 2))
    kernel.run_op(pack(tensor, tensor), kernel.window())
    assert np.array_equal(read(tensor).reshape(50, 50), before.T)


def test_the_host_sees_a_tensor_only_while_it_is_mapped_and_views_never_dangle():
    tensor = declared(make_info((5, 3), "U8"))
    with refused(RuntimeError, "no memory to map"):
        tensor.map()
    tensor.allocator().allocate()
    assert tensor.buffer() is None
    assert not tensor.info().is_resizable()
    with refused(RuntimeError, "call map() first"):
        np.asarray(tensor)
    tensor.map()
    view = np.asarray(tensor)
    assert not view.any()
    view[...] = 7
    tensor.unmap()
    assert set(read(tensor)) == {7}
    tensor.allocator().free()
    assert tensor.cl_buffer() is None
    assert view.sum() == 105


def test_a_map_waits_for_a_run_on_another_queue():
    src, dst, kernel = configured(make_info((700, 900), "U8"))
    kernel.run_op(pack(src, dst), kernel.window(), cl.CommandQueue(CLScheduler.get().context()))
    dst.map()
    assert np.array_equal(np.asarray(dst), read(src).reshape(900, 700).T)


def test_import_memory_shares_a_buffer_that_is_long_enough():
    queue, tensor = CLScheduler.get().queue(), declared(make_info((5, 3), padding=(0, 3, 0, 0)))
    for memory, text in [
        (cl.Buffer(queue.context, 0, 60), "holds 60 bytes, but the tensor needs 96"),
        (cl.Buffer(cl.Context([queue.device]), 0, 96), "another context"),
        (np.zeros(96, "u1"), "must be a pyopencl.Buffer"),
        (None, "must be a pyopencl.Buffer"),
    ]:
        assert text in tensor.allocator().import_memory(memory).error_description()
        assert tensor.cl_buffer() is None
    host = np.arange(32, dtype="f4").reshape(4, 8)
    array = cla.to_device(queue, host)
    assert tensor.allocator().import_memory(array.data)
    assert np.array_equal(armcl.permute(tensor).get(), host[:3, :5].T)
    armcl.copy(cla.zeros(queue, (3, 5), "f4"), out=tensor)
    host[:3, :5] = 0
    assert np.array_equal(array.get(), host)


def test_a_sub_tensor_of_a_cl_tensor_is_on_the_device_too():
    parent, dst, function = filled(declared(make_info((8, 6), "U8"))), CLTensor(), CLPermute()
    function.configure(SubTensor(parent, TensorShape(3, 2), Coordinates(4, 1)), dst, SWAP)
    dst.allocator().allocate()
    function.run()
    assert read(dst).tolist() == [12, 20, 13, 21, 14, 22]


def test_an_empty_tensor_runs_without_memory():
    src, dst, function = declared(make_info((4, 0, 2))), CLTensor(), CLPermute()
    function.configure(src, dst, SWAP)
    dst.allocator().allocate()
    function.run()
    dst.map()
    assert np.asarray(dst).shape == (2, 4, 0)


def test_a_tensor_too_large_for_the_device_is_a_memory_error():
    tensor = declared(make_info((1 << 20, 1 << 20)))
    with refused(MemoryError, "4,398,046,511,104 bytes"):
        tensor.allocator().allocate()
    assert tensor.info().is_resizable()


def test_the_scheduler_takes_a_given_context_and_its_programs_are_cached(scheduler):
    old = filled(declared(make_info((2,), "U8")))
    context = cl.Context([scheduler.queue().device])
    queue = cl.CommandQueue(context)
    with refused(ValueError, "another context"):
        scheduler.init(context, scheduler.queue())
    scheduler.init(context, queue, queue.device)
    scheduler.default_init()
    assert (scheduler.is_initialised(), scheduler.context(), scheduler.queue()) == (True, context, queue)
    compiler = CLCompileContext(context, queue.device)
    assert not compiler.get_built_programs()
    ClPermuteKernel().configure(compiler, make_info((3, 2)), TensorInfo(), SWAP)
    (program,) = compiler.get_built_programs().values()
    src, _, _ = configured(make_info((9, 4, 2), "U8"))
    assert list(CLCompileContext().get_built_programs().values()) == [program]
    assert src.cl_buffer().context == compiler.context() == context
    old.map()
    assert old.buffer().tolist() == [0, 1]


def test_the_c_interface_makes_maps_imports_and_packs_tensors_on_the_device():
    status, context = capi.AclCreateContext(capi.AclGpuOcl)
    assert status == capi.AclSuccess
    _, src = capi.AclCreateTensor(
        context, capi.AclTensorDescriptor(2, [3, 2], capi.AclUInt8, [1, 8], 2), True
    )
    _, dst = capi.AclCreateTensor(context, capi.AclTensorDescriptor(2, [2, 3], capi.AclUInt8), False)
    assert capi.AclMapTensor(dst) == (capi.AclSuccess, None)
    assert capi.AclTensorImport(dst, None) == capi.AclRuntimeError
    result = cla.zeros(CLScheduler.get().queue(), 6, "u1")
    assert capi.AclTensorImport(dst, result.data) == capi.AclSuccess
    _, mapped = capi.AclMapTensor(src)
    mapped[:] = np.arange(13)
    assert capi.AclUnmapTensor(src, mapped) == capi.AclSuccess
    _, tensors = capi.AclCreateTensorPack(context)
    capi.AclPackTensors(tensors, [src, dst], [capi.AclSrc, capi.AclDst])
    kernel = ClPermuteKernel()
    kernel.configure(src.tensor().info(), dst.tensor().info(), SWAP)
    kernel.run_op(tensors.get_tensor_pack(), kernel.window())
    assert result.get().tolist() == [2, 10, 3, 11, 4, 12]
    huge = capi.AclTensorDescriptor(2, [1 << 20, 1 << 20], capi.AclFloat32)
    assert capi.AclCreateTensor(context, huge, True) == (capi.AclOutOfMemory, None)
    assert capi.AclDestroyTensor(src) == capi.AclSuccess
    assert src.tensor().cl_buffer() is None
