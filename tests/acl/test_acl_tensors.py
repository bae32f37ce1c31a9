"""Tensors, their memory, and their views in other libraries."""

import copy
import gc
import io
import mmap
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from acl_tools import (
    declared,
    elements,
    filled,
    make_info,
    make_region,
    make_tensor,
    paddings,
    refused,
    shapes,
)
from hypothesis import given
from hypothesis import strategies as st
from views import noise, same_bits, views

import armcl
from armcl import (
    Coordinates,
    DataType,
    IOFormatInfo,
    ITensor,
    PaddingSize,
    Strides,
    SubTensor,
    Tensor,
    TensorInfo,
    TensorShape,
)

DTYPES = ["bool", "uint8", "int16", "float16", "float32", "int64", "complex64", "complex128"]


@given(st.lists(st.integers(1, 4), max_size=6), st.sampled_from(DTYPES), st.data())
def test_any_view_survives_a_round_trip_through_a_tensor(shape, dtype, data):
    place = data.draw(views(tuple(shape), np.dtype(dtype).itemsize, True))
    x = place.over(place.buffer(0)).view(dtype)
    tensor = Tensor.from_numpy(x)
    back = np.asarray(tensor)
    assert same_bits(back, x)
    assert back.ctypes.data == x.ctypes.data
    assert same_bits(armcl.permute(tensor), x.T)
    last = Coordinates.from_numpy([n - 1 for n in shape])
    assert tensor.ptr_to_element(last)[: x.itemsize].tobytes() == x[(*[-1] * x.ndim, ...)].tobytes()


@given(shapes, st.integers(1, 3), paddings)
def test_an_array_view_skips_the_padding_and_gives_channels_an_axis(shape, channels, padding):
    tensor = make_tensor(shape, "U8", channels, padding)
    view = np.asarray(tensor)
    assert view.shape == (*shape[::-1], *[channels][: channels > 1])
    assert view.tobytes() == elements(tensor.buffer(), shape, channels, padding).tobytes()
    assert np.shares_memory(view, tensor.buffer())
    assert not np.shares_memory(np.array(tensor), tensor.buffer())


def test_s2_memory_that_is_too_small_is_refused_with_both_sizes():
    tensor = declared(make_info((5, 3), padding=(0, 3, 0, 0)))
    status = tensor.allocator().import_memory(np.zeros((3, 5), np.float32))
    assert "holds 60 bytes, but the tensor needs 96" in status.error_description()
    assert (bool(status), tensor.buffer(), tensor.info().is_resizable()) == (False, None, True)


def test_s3_an_array_is_wrapped_reversed_and_not_imported_unreversed():
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = Tensor.from_numpy(a)
    assert tensor.info().tensor_shape() == TensorShape(3, 2)
    assert tensor.ptr_to_element(Coordinates(2, 1)).view(np.float32)[0] == a[1, 2]
    assert (
        "same shape reversed" in declared(make_info((2, 3))).allocator().import_memory(a).error_description()
    )
    assert declared(make_info((3, 2))).allocator().import_memory(a)


@pytest.mark.parametrize(
    ("memory", "text"),
    [
        pytest.param(np.zeros(64, np.uint8).ctypes.data, "whose length can be checked", id="address"),
        ([0.0] * 24, "whose length can be checked"),
        (np.zeros(200, np.float32)[::2], "not one run of bytes"),
        (np.zeros((2, 3, 4), np.float32, "F"), "not one run of bytes"),
        (np.zeros((3, 4, 2), np.float32), "the same shape in another order"),
        (np.zeros((2, 3, 4), np.float64), "dtype float64, but the tensor holds float32"),
        (np.zeros(24, np.dtype(np.float32).newbyteorder()), "bytes are swapped"),
        (np.zeros(24, object), "references"),
        (np.ma.zeros(24, np.float32), "masked"),
    ],
)
def test_memory_that_would_be_misread_is_not_imported(memory, text):
    tensor = make_tensor((4, 3, 2))
    before = tensor.buffer().ctypes.data
    assert text in tensor.allocator().import_memory(memory).error_description()
    assert tensor.buffer().ctypes.data == before


@pytest.mark.parametrize(
    "make", [bytearray, lambda n: mmap.mmap(-1, n), lambda n: np.zeros((n // 8, 8), np.uint8)]
)
def test_imported_memory_is_written_where_it_lies(make):
    memory, tensor = make(32), declared(make_info((5, 3), "U8", padding=(0, 3, 0, 0)))
    assert tensor.allocator().import_memory(memory)
    np.asarray(tensor)[2, 1] = 9
    assert bytes(memory)[17] == 9
    assert tensor.buffer().size == 24


def test_memory_lives_as_long_as_its_last_view():
    x = np.arange(1 << 16, dtype=np.int32)
    alive, tensor = weakref.ref(x), Tensor.from_numpy(x)
    view = np.asarray(tensor)[5:]
    del x
    tensor.allocator().free()
    gc.collect()
    assert alive() is not None
    assert view[-1] == 65535
    with refused(RuntimeError, "has no memory"):
        np.asarray(tensor)
    del view
    assert alive() is None


def test_views_of_allocated_memory_stay_valid_after_free_and_reallocation():
    tensor = make_tensor((1 << 20,), "U8", value=7)
    held = [
        np.asarray(tensor),
        tensor.buffer(),
        np.from_dlpack(tensor),
        tensor.ptr_to_element(Coordinates(3)),
    ]
    tensor.allocator().free()
    filled(tensor, 8)
    assert all((view == 7).all() for view in held)


@pytest.mark.parametrize(
    "grow",
    [
        lambda info: info.set_tensor_shape(TensorShape(5, 4)),
        lambda info: info.set_data_type(DataType.F64),
        lambda info: info.set_num_channels(2),
        lambda info: info.set_is_resizable(True).extend_padding(PaddingSize(1)),
        lambda info: info.init(TensorShape(5, 3), 1, DataType.F32, Strides(4, 40), 0, 120),
    ],
)
def test_an_info_cannot_outgrow_its_memory(grow):
    tensor = make_tensor((5, 3))
    with refused(ValueError, "already has memory of 60"):
        grow(tensor.info())
    assert tensor.info().set_is_resizable(True) == make_info((5, 3))
    tensor.allocator().free()
    grow(tensor.info())
    assert tensor.info().total_size() > 60


def test_an_allocated_tensor_may_be_reshaped_within_its_memory():
    tensor = make_tensor((6, 2), "U8")
    tensor.info().set_tensor_shape(TensorShape(3, 4))
    assert np.array_equal(tensor, np.arange(12).reshape(4, 3))


def test_a_pitched_tensor_may_be_relabelled_but_not_laid_out_again():
    frame = noise((3, 8), np.uint8)[:, :5]
    tensor = Tensor.from_numpy(frame)
    tensor.info().set_data_type(DataType.QASYMM8)
    with refused(ValueError, "strides of its own"):
        tensor.info().set_tensor_shape(TensorShape(15))
    assert np.array_equal(tensor, frame)


def test_a_shared_info_that_outgrows_one_of_its_tensors_is_caught_before_any_access():
    info, small, other = make_info((4, 2)), Tensor(), Tensor()
    for tensor in (small, other):
        tensor.allocator().soft_init(info)
    filled(small)
    other.allocator().free()
    info.set_tensor_shape(TensorShape(4, 200))
    assert small.info() is info
    with refused(ValueError, "needs 3200 bytes, but its buffer has 32"):
        np.asarray(small)
    with refused(ValueError, "dst reaches bytes 0 to 3200 of a buffer that holds 32"):
        small.copy_from(make_tensor((4, 200)))


def test_init_keeps_a_copy_and_drops_the_memory():
    tensor, info = make_tensor((2,)), make_info((5, 3))
    tensor.allocator().init(info, 256)
    info.set_tensor_shape(TensorShape(9))
    assert (tensor.buffer(), tensor.info(), tensor.allocator().alignment()) == (None, make_info((5, 3)), 256)


def test_an_allocation_that_fails_names_its_size():
    with refused(MemoryError, f"{2**62:,} bytes"):
        declared(make_info((2**30, 2**30))).allocator().allocate()


def test_a_sub_tensor_is_a_live_view_of_its_parent():
    parent = Tensor()
    early = SubTensor(parent, TensorShape(3, 2), Coordinates(1, 2))
    inner = SubTensor(early, TensorShape(2, 1), Coordinates(1, 1))
    parent.allocator().init(make_info((5, 4), "U8", padding=(1, 2, 1, 2)))
    whole = np.asarray(filled(parent))
    assert np.array_equal(early, whole[2:4, 1:4])
    armcl.copy(np.array([[254, 255]], np.uint8), out=inner)
    assert whole[3, 2:4].tolist() == [254, 255]


def test_a_sub_tensor_that_its_parent_no_longer_holds_is_refused():
    parent = make_tensor((6, 4), "U8")
    view = SubTensor(parent, TensorShape(3, 2), Coordinates(3, 0))
    parent.info().set_tensor_shape(TensorShape(4, 6))
    with refused(IndexError, "leaves its parent"):
        view.copy_from(make_tensor((3, 2), "U8"))


def test_the_functions_take_tensors_on_either_side():
    x = noise((1, 3, 4, 5), np.float32)
    out = make_tensor((3, 5, 4), padding=(1, 2, 1, 2), value=0)  # Its batch of one goes unsaid.
    assert armcl.to_layout(Tensor.from_numpy(x), "NCHW", "NHWC", out=out) is out
    assert same_bits(np.asarray(out), x.transpose(0, 2, 3, 1)[0])
    assert np.count_nonzero(out.buffer()) == np.count_nonzero(x.view(np.uint8))
    assert type(armcl.copy(out)) is np.ndarray
    assert "(4, 5, 3)" in str(armcl.explain(out))
    with refused(RuntimeError, "out has no memory"):
        armcl.copy(x, out=declared(make_info((5, 4, 3))))
    with refused(TypeError, "out has dtype int32"):
        armcl.copy(x, out=make_tensor((5, 4, 3), "S32"))
    with refused(ValueError, "read-only"):
        armcl.copy(np.zeros(3, np.uint8), out=Tensor.from_numpy(b"abc"))


@pytest.mark.parametrize(
    ("array", "kind", "text"),
    [
        (np.zeros((1,) * 7), ValueError, "at most 6 dimensions, not 7"),
        (np.zeros(3, "M8[s]"), TypeError, "no DataType for dtype datetime64[s]"),
        (np.zeros(3, np.dtype(np.uint16).newbyteorder()), TypeError, "astype('uint16')"),
        ([1, 2], TypeError, "not a list"),
        (np.lib.stride_tricks.as_strided(np.zeros(4), (9,)), ValueError, "buffer that holds 32"),
    ],
)
def test_an_array_that_a_tensor_cannot_share_is_refused(array, kind, text):
    with refused(kind, text):
        Tensor.from_numpy(array)


@pytest.mark.parametrize("dtype", ["F32", "BFLOAT16"])
def test_pytorch_shares_a_padded_tensor_through_dlpack(dtype):
    torch = pytest.importorskip("torch")
    tensor = make_tensor((5, 3, 1), dtype, padding=(1, 2, 1, 2), value=0)
    shared = torch.from_dlpack(tensor)
    assert (shared.shape, shared.dtype) == ((1, 3, 5), torch.float32 if dtype == "F32" else torch.bfloat16)
    assert torch.from_dlpack(tensor.__dlpack__()).dtype == shared.dtype  # The older kind of capsule.
    armcl.copy(torch.full((1, 3, 5), 1.5, dtype=shared.dtype), out=tensor)
    assert (shared == 1.5).all()


def test_dlpack_refuses_what_would_harm_its_consumer():
    with refused(BufferError, "negative"):
        np.from_dlpack(Tensor.from_numpy(np.zeros((3, 4))[::-1]))
    with refused(BufferError, "read-only"):
        np.from_dlpack(Tensor.from_numpy(b"abc"))


def test_bfloat16_is_a_real_dtype_with_ml_dtypes():
    x = np.array([1.5, -2], pytest.importorskip("ml_dtypes").bfloat16)
    assert Tensor.from_numpy(x).info().data_type() is DataType.BFLOAT16
    assert np.asarray(armcl.copy(x, out=make_tensor((2,), "BFLOAT16"))).tolist() == [1.5, -2]


def test_the_classes_need_no_optional_package_and_load_numba_only_to_move_data():
    script = """if True:
        import sys
        sys.modules["ml_dtypes"] = None
        import armcl, numpy as np
        assert "armcl._acl" not in sys.modules
        from armcl import *
        a, b = Tensor(), Tensor()
        for tensor in (a, b):
            tensor.allocator().init(TensorInfo(TensorShape(3), 1, DataType.BFLOAT16))
            tensor.allocator().allocate()
        assert armcl.capi.AclSuccess == armcl.armnn.DataType.Float16 == 0 and "numba" not in sys.modules
        a.buffer()[:] = range(6)
        print(copy(a, out=b).buffer().tolist(), np.asarray(b).dtype)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stdout == "[0, 1, 2, 3, 4, 5] |V2\n", done.stderr


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda tensor: pickle.loads(pickle.dumps(tensor))])
def test_a_copied_tensor_has_memory_of_its_own(twin_of):
    x = np.arange(12, dtype=np.uint8).reshape(3, 4)[::-1, 1:]
    twin = twin_of(Tensor.from_numpy(x))
    assert np.array_equal(twin, x)
    twin.copy_from(make_tensor((3, 3), "U8", value=99))
    assert (np.asarray(twin) == 99).all()
    assert x.max() == 11


def test_a_subclass_that_supplies_info_and_buffer_gets_the_rest():
    class Mine(ITensor):
        def __init__(self, nbytes):
            self.described, self.bytes = make_info((3, 2), "U8"), bytearray(nbytes)

        def info(self):
            return self.described

        def buffer(self):
            return self.bytes

    mine = Mine(6)
    mine.copy_from(make_tensor((3, 2), "U8"))
    assert np.asarray(mine).tolist() == [[0, 1, 2], [3, 4, 5]]
    with refused(ValueError, "buffer that holds 5"):
        Mine(5).copy_from(mine)


def test_a_tensor_is_used_until_it_is_marked_otherwise():
    tensor = Tensor()
    states = [tensor.is_used(), tensor.mark_as_unused() or tensor.is_used(), Tensor().is_used()]
    assert [*states, tensor.mark_as_used() or tensor.is_used()] == [True, False, True, True]


def test_print_spells_wide_integers_and_special_floats_in_full(capsys):
    Tensor.from_numpy(np.array([2**63 - 1, -(2**40)])).print()
    Tensor.from_numpy(np.array([np.inf, np.nan, -np.nan, -0.0], np.float32)[::-1]).print()
    assert capsys.readouterr().out.split() == [str(2**63 - 1), str(-(2**40)), "-0", "-nan", "nan", "inf"]


def test_print_stays_within_the_tensor():
    tensor, stream = make_tensor((3, 2), "U8", padding=(0, 0, 0, 1)), io.StringIO()
    SubTensor(tensor, TensorShape(2, 1), Coordinates(0, 1)).print(
        stream, IOFormatInfo(IOFormatInfo.PrintRegion.Full)
    )
    tensor.info().set_valid_region(make_region((2, 0), (3, 2)))
    with refused(IndexError, "reaches 4 in dimension 0"):
        tensor.print(stream)
    with refused(ValueError, "F64"):
        make_tensor((1,), "F64").print(stream)
    assert stream.getvalue() == "4 5 6 \n\n"


def test_an_uninitialised_tensor_says_so():
    with refused(RuntimeError, "no shape or type yet"):
        np.asarray(Tensor())
    with refused(ValueError, "UNKNOWN"):
        Tensor().copy_from(make_tensor((2,)))
    assert Tensor().info() == TensorInfo()
