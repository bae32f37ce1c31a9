"""The C interface: status codes, descriptors and lifetimes."""

import inspect
import itertools

import numpy as np
import pytest

from armcl import CpuPermuteKernel, PermutationVector, capi
from armcl.capi import (
    AclAllocator,
    AclContextOptions,
    AclCreateContext,
    AclCreateTensor,
    AclCreateTensorPack,
    AclDestroyContext,
    AclDestroyTensor,
    AclDestroyTensorPack,
    AclFloat32,
    AclGetTensorDescriptor,
    AclGetTensorSize,
    AclInvalidArgument,
    AclMapTensor,
    AclOutOfMemory,
    AclPackTensors,
    AclSuccess,
    AclTensorDescriptor,
    AclTensorImport,
    AclUInt8,
)

CALLS = [getattr(capi, name) for name in capi.__all__ if inspect.isfunction(getattr(capi, name))]


def value(result):
    assert result[0] == AclSuccess
    return result[1]


def status(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.fixture
def context():
    return value(AclCreateContext(capi.AclCpu))


def create(context, shape, data_type=AclUInt8, strides=None, boffset=0, allocate=True):
    return AclCreateTensor(
        context, AclTensorDescriptor(len(shape), shape, data_type, strides, boffset), allocate
    )


@pytest.mark.parametrize(("code", "size"), list(enumerate([1, 1, 2, 2, 4, 4, 2, 2, 4], start=1)))
def test_every_listed_data_type_makes_a_tensor(context, code, size):
    tensor = value(create(context, [2, 3], code))
    assert value(AclGetTensorSize(tensor)) == value(AclMapTensor(tensor)).size == 6 * size
    assert value(AclGetTensorDescriptor(tensor)).data_type == code


@pytest.mark.parametrize(
    ("strides", "boffset", "rows"),
    [
        ([2, 8], 1, [[1, 3, 5], [9, 11, 13]]),
        (None, 4, [[4, 5, 6], [7, 8, 9]]),
        ([1, -4], 4, [[4, 5, 6], [0, 1, 2]]),
    ],
)
def test_a_kernel_honours_a_descriptors_strides_and_offset(context, strides, boffset, rows):
    src, dst = (
        value(create(context, [3, 2], AclUInt8, strides, boffset, False)),
        value(create(context, [2, 3])),
    )
    size = value(AclGetTensorSize(src))
    assert size == np.max(rows) + 1
    assert AclTensorImport(src, bytes(size - 1), capi.AclHostPtr) == capi.AclRuntimeError
    assert AclTensorImport(src, bytes(range(size)), capi.AclHostPtr) == AclSuccess
    pack, kernel = value(AclCreateTensorPack(context)), CpuPermuteKernel()
    assert AclPackTensors(pack, [src, dst], [capi.AclSrc, capi.AclDst], 2) == AclSuccess
    kernel.configure(src.tensor().info(), dst.tensor().info(), PermutationVector(1, 0))
    kernel.run_op(pack.get_tensor_pack(), kernel.window())
    assert value(AclMapTensor(dst)).tolist() == np.transpose(rows).ravel().tolist()


@pytest.mark.parametrize(
    "desc",
    [
        AclTensorDescriptor(7, [1] * 7, AclFloat32),
        AclTensorDescriptor(3, [2, 2], AclFloat32),
        AclTensorDescriptor(2, [2, 2], AclFloat32, [4]),
        AclTensorDescriptor(2, [2, 2], AclFloat32, [4, -8]),
        AclTensorDescriptor(2, [2, 2], AclFloat32, None, -4),
        AclTensorDescriptor(1, [2.5], AclFloat32),
    ],
)
def test_a_descriptor_that_makes_no_sense_is_an_invalid_argument(context, desc):
    assert AclCreateTensor(context, desc, True) == (AclInvalidArgument, None)
    assert AclDestroyContext(context) == AclSuccess


@pytest.mark.parametrize("extent", [2**30, 2**40])
def test_a_failed_allocation_is_out_of_memory(context, extent):
    assert create(context, [extent, extent], AclFloat32) == (AclOutOfMemory, None)


def test_a_descriptor_is_copied_on_the_way_in_and_out(context):
    tensor = value(create(context, shape := np.array([4, 1], np.int32)))
    shape[0] = value(AclGetTensorDescriptor(tensor)).shape[0] = 9
    assert value(AclGetTensorDescriptor(tensor)) == AclTensorDescriptor(2, [4, 1], AclUInt8)


@pytest.mark.parametrize("call", [call for call in CALLS if call is not AclCreateContext])
def test_a_destroyed_handle_or_one_of_the_wrong_kind_is_an_invalid_argument(call):
    def handles():
        context = value(AclCreateContext(capi.AclCpu))
        return {
            "tensor": value(create(context, [2])),
            "pack": value(AclCreateTensorPack(context)),
            "ctx": context,
        }

    live, dead = handles(), handles()
    for destroy, handle in zip(
        (AclDestroyTensor, AclDestroyTensorPack, AclDestroyContext), dead.values(), strict=True
    ):
        assert destroy(handle) == AclSuccess
    good = {**live, "desc": AclTensorDescriptor(1, [2], AclUInt8), "handle": bytearray(2), "slot_id": 0}
    good |= {"tensors": [live["tensor"]], "slot_ids": [0]}
    good = {name: good[name] for name in inspect.signature(call).parameters if name in good}
    for name in good.keys() & live.keys():
        for bad in [*dead.values(), *[live[other] for other in live if other != name], 7, None]:
            assert status(call(**{**good, name: bad})) == AclInvalidArgument
    assert status(call(**good)) == (capi.AclInvalidObjectState if call is AclDestroyContext else AclSuccess)


@pytest.mark.parametrize("call", CALLS)
def test_no_argument_makes_a_call_raise(call, context):
    junk = [
        None,
        -1,
        "x",
        2.5,
        [1],
        np.zeros(3),
        context,
        value(create(context, [2])),
        value(AclCreateTensorPack(context)),
    ]
    for arguments in itertools.product(junk, repeat=min(len(inspect.signature(call).parameters), 3)):
        assert isinstance(status(call(*arguments)), capi.AclStatus)


def test_a_context_outlives_its_tensors_and_a_mapping_outlives_both(context):
    tensor = value(create(context, [1 << 20]))
    mapped = value(AclMapTensor(tensor))
    mapped[:] = 5
    assert AclDestroyContext(context) == capi.AclInvalidObjectState
    assert AclDestroyTensor(tensor) == AclDestroyContext(context) == AclSuccess
    assert (mapped == 5).all()


def test_tensors_packed_before_a_failure_stay_packed(context):
    pack, tensor = value(AclCreateTensorPack(context)), value(create(context, [2]))
    assert AclPackTensors(pack, [tensor, None, tensor], [0, 1, 2]) == AclInvalidArgument
    assert [pack.get_tensor_pack().get_tensor(slot) for slot in range(3)] == [tensor.tensor(), None, None]


def test_a_contexts_allocator_gets_its_memory_back_after_the_last_view():
    def alloc(log, size):
        log.append(bytearray(size))
        return log[-1]

    allocator = AclAllocator(alloc, lambda log, buffer: log.remove(buffer), user_data=(held := []))
    tensor = value(create(value(AclCreateContext(capi.AclCpu, AclContextOptions(allocator=allocator))), [3]))
    view = np.asarray(tensor.tensor())[1:]
    AclDestroyTensor(tensor)
    view[:] = 7
    assert held == [b"\0\7\7"]
    del view
    assert held == []


@pytest.mark.parametrize(
    ("alloc", "expected"),
    [
        (lambda *_: None, AclOutOfMemory),
        (lambda *_: bytearray(2), AclOutOfMemory),
        ({}.pop, capi.AclRuntimeError),
    ],
)
def test_an_allocator_that_fails_gives_a_status(alloc, expected):
    allocator = AclAllocator(aligned_alloc=lambda data, size, alignment: alloc(size))
    context = value(AclCreateContext(capi.AclCpu, AclContextOptions(allocator=allocator)))
    assert create(context, [3]) == (expected, None)
