"""Which arrays may stand for a C++ pointer, in ACL's calls and in Arm NN's."""

import subprocess
import sys

import numpy as np
import pytest
from acl_tools import declared, make_info, refused

from armcl import DataType, Strides, Tensor, TensorInfo, TensorShape, armnn, capi


def counting(shape, dtype="f4"):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


MISREAD = [
    ((3, 5), counting(15, "f8"), "dtype float64, but the tensor holds float32"),
    ((3, 5), counting(64, "f2"), "dtype float16"),
    ((3, 5), counting((3, 5), "i4"), "dtype int32"),
    ((3, 5), counting(15, "c8"), "dtype complex64"),
    ((3, 5), counting((3, 8)), "strides are (32, 4) and the tensor's (20, 4)"),
    ((3, 5), counting((3, 32), "u1"), "strides are (32, 1)"),
    ((3, 4), counting((3, 16)), "rows would shift"),
    ((3, 1), counting((3, 8)), "rows would shift"),
    ((2, 6), counting((3, 4)), "rows would shift"),
    ((2, 3, 4), counting((2, 4, 4)), "rows would shift"),
    ((2, 3, 4), counting((6, 8)), "rows would shift"),
    ((1, 3, 4, 4), counting((16, 3)), "rows would shift"),
]
READ_RIGHT = [
    counting(24),
    counting(30),
    counting((24, 1)),
    counting((1, 2, 3, 4)),
    counting((6, 4)),
    counting((2, 12)),
    counting((5, 3, 4)),
    counting((2, 3, 2, 2)),
    counting(24).tobytes(),
    counting(24).view("i1"),
    counting(24).view("V12"),
    counting((2, 3, 4)).view("u1"),
    counting((24, 1)).view("u1"),
]


def handle_of(shape):
    handle = armnn.ScopedTensorHandle(armnn.TensorInfo(shape, armnn.DataType.Float32))
    handle.Allocate()
    return handle


@pytest.mark.parametrize(("shape", "memory", "text"), MISREAD)
def test_what_would_be_misread_is_refused_and_nothing_is_written(shape, memory, text):
    tensor, handle, out = declared(make_info(shape[::-1])), handle_of(shape), memory.copy()
    assert text in tensor.allocator().import_memory(memory).error_description()
    for call in (handle.CopyInFrom, handle.CopyOutTo, lambda x: armnn.Tensor(handle.GetTensorInfo(), x)):
        with refused(armnn.InvalidArgumentException, text):
            call(out)
    assert (tensor.buffer(), handle.Map().any(), out.tobytes()) == (None, False, memory.tobytes())


@pytest.mark.parametrize("memory", READ_RIGHT)
def test_bytes_and_regrouped_axes_are_accepted(memory):
    tensor, handle = declared(make_info((4, 3, 2))), handle_of((2, 3, 4))
    tensor.allocator().import_memory(memory).throw_if_error()
    handle.CopyInFrom(memory)
    assert np.asarray(tensor).ravel().tolist() == handle.GetTensor("f4").tolist() == list(range(24))


@pytest.mark.parametrize("shape", [(2, 3, 8), (6, 8), (2, 24)])
def test_the_pitch_of_a_padded_tensor_includes_its_padding(shape):
    tensor = declared(make_info((5, 1, 2), padding=(1, 2, 1, 1)))
    assert not tensor.allocator().import_memory(counting((2, 3, 10)))
    tensor.allocator().import_memory(counting(shape)).throw_if_error()
    assert np.asarray(tensor)[:, 0, 0].tolist() == [9, 33]


def test_explicit_strides_set_the_pitch():
    info = TensorInfo()
    info.init(TensorShape(5, 3), 1, DataType.F32, Strides(12, 4), 0, 60)
    tensor, columns = declared(info), counting((5, 3))
    assert not tensor.allocator().import_memory(counting((3, 5)))
    assert tensor.allocator().import_memory(columns)
    assert np.array_equal(tensor, columns.T)


def test_channels_are_a_last_axis_or_a_complex_number():
    allocator = declared(make_info((4, 3), "F32", 2)).allocator()
    for memory in (counting((3, 4, 2)), counting((3, 8)), counting((12, 2)), counting((3, 4), "c8")):
        allocator.import_memory(memory).throw_if_error()
    for memory in (counting((2, 3, 4)), counting((3, 4), "f8"), counting((3, 5), "c8")):
        assert not allocator.import_memory(memory)


@pytest.mark.parametrize(("data_type", "good", "bad"), [("U8", "?", "u2"), ("BFLOAT16", "u2", "f2")])
def test_a_type_may_have_a_second_dtype(data_type, good, bad):
    allocator = declared(make_info((4,), data_type)).allocator()
    assert [bool(allocator.import_memory(np.zeros(4, dtype))) for dtype in (good, bad)] == [True, False]


def test_arm_nn_permutes_check_dtypes_against_the_size_and_each_other():
    dst = np.zeros(6, "f4")
    for src, text in ((counting(6, "f8"), "dataTypeSize is 4"), (counting(6, "i4"), "dst has float32")):
        with refused(armnn.InvalidArgumentException, text):
            armnn.Transpose([2, 3], [1, 0], src, dst, 4)
    assert not dst.any()
    pixels, out = counting((2, 4, 3)), np.zeros((4, 2, 3), "f4")
    armnn.Transpose([2, 4], [1, 0], pixels, out, 12)
    assert np.array_equal(out, pixels.transpose(1, 0, 2))


def test_a_context_s_allocator_may_return_any_dtype():
    options = capi.AclContextOptions(allocator=capi.AclAllocator(lambda _, size: np.empty(size, "f8")))
    _, context = capi.AclCreateContext(capi.AclCpu, options)
    _, handle = capi.AclCreateTensor(context, capi.AclTensorDescriptor(1, [6], capi.AclFloat32))
    assert capi.AclMapTensor(handle)[1].size == 24


def test_a_pytorch_bfloat16_tensor_is_shared():
    torch = pytest.importorskip("torch")
    x = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
    wrapped, imported = Tensor.from_numpy(x.T), declared(make_info((3, 2), "BFLOAT16"))
    imported.allocator().import_memory(x).throw_if_error()
    x[1, 2] = -7
    assert torch.equal(torch.from_dlpack(wrapped), x.T)
    assert torch.equal(torch.from_dlpack(imported), x)
    status = declared(make_info((3, 2), "F16")).allocator().import_memory(x)
    assert "dtype bfloat16, but the tensor holds float16" in status.error_description()


def test_pytorch_bfloat16_needs_no_ml_dtypes():
    pytest.importorskip("torch")
    code = (
        "import sys; sys.modules['ml_dtypes'] = None; import armcl, torch;"
        "print(armcl.Tensor.from_numpy(torch.ones(2, dtype=torch.bfloat16)).info().data_type().name)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["BFLOAT16"]


@pytest.mark.parametrize(
    ("make", "kind", "text"),
    [
        (lambda torch: torch.ones(4, requires_grad=True), ValueError, ".detach()"),
        (lambda torch: torch.ones(4, dtype=torch.complex64).conj(), ValueError, ".resolve_conj()"),
        (lambda torch: torch.ones(4, dtype=torch.complex64).conj().imag, ValueError, ".resolve_neg()"),
        (lambda torch: torch.ones(4, device="meta"), TypeError, "on device meta"),
        (lambda torch: torch.ones(4).to_sparse(), TypeError, "dense"),
        (lambda torch: torch.ones(4).to(torch.float8_e5m2), TypeError, ".view(torch.uint8)"),
    ],
)
def test_a_pytorch_tensor_that_is_more_than_its_bytes_is_refused(make, kind, text):
    x = make(pytest.importorskip("torch"))
    with refused(kind, text):
        Tensor.from_numpy(x)
    assert text in declared(make_info((4,))).allocator().import_memory(x).error_description()
