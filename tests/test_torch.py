"""PyTorch tensors on the CPU."""

import warnings

import ml_dtypes
import numpy as np
import pytest

import armcl

torch = pytest.importorskip("torch")


def bits(tensor):
    return tensor.contiguous().view(torch.uint8)


@pytest.mark.parametrize(
    "name", ["bool", "uint8", "float8_e4m3fn", "float16", "bfloat16", "float32", "int64", "complex128"]
)
def test_a_tensor_comes_back_as_a_dense_tensor(name):
    x = (torch.arange(6 * 50 * 71) % 251).reshape(6, 50, 71).to(getattr(torch, name))[1:, ::2]
    result = armcl.permute(x, (2, 0, 1))
    assert (type(result), result.dtype, result.is_contiguous()) == (torch.Tensor, x.dtype, True)
    assert torch.equal(bits(result), bits(x.permute(2, 0, 1)))


def test_fortran_order_gives_reversed_strides():
    x = torch.arange(24).reshape(2, 3, 4)
    result = armcl.copy(x, order="F")
    assert result.stride() == (1, 2, 6)
    assert torch.equal(result, x)


def test_tensors_and_arrays_fill_each_other():
    x, array, back = (
        torch.rand(3, 5).bfloat16(),
        np.zeros((5, 3), ml_dtypes.bfloat16),
        torch.zeros(3, 5).bfloat16(),
    )
    assert armcl.permute(x, out=array) is array
    assert armcl.permute(array, out=back) is back
    assert torch.equal(back, x)
    with pytest.raises(TypeError, match="out has dtype float16, but x has bfloat16"):
        armcl.permute(x, out=np.zeros((5, 3), np.float16))


def test_overlap_is_seen_across_libraries():
    array = np.arange(90000).reshape(300, 300)
    expected = array.T.copy()
    armcl.permute(torch.from_numpy(array), out=array)
    assert np.array_equal(array, expected)


def test_lazy_conjugates_and_negations_are_read_by_value_and_never_written():
    z = torch.randn(3, 4, dtype=torch.complex64)
    for lazy in (z.conj(), z.conj().imag):
        assert torch.equal(armcl.permute(lazy), lazy.T)
        with pytest.raises(ValueError, match="lazily"):
            armcl.copy(torch.zeros(3, 4, dtype=lazy.dtype), out=lazy)


def test_a_gradient_is_never_lost_silently():
    weight = torch.nn.Parameter(torch.rand(3, 4))
    with pytest.raises(ValueError, match=r"pass x\.detach\(\)"):
        armcl.permute(weight, out=np.zeros((4, 3), np.float32))
    with pytest.raises(ValueError, match=r"out\.detach\(\)"):
        armcl.copy(torch.zeros(3, 4), out=weight)
    with pytest.raises(ValueError, match=r"pass arrays\[1\]\.detach\(\)"):
        armcl.stack([np.zeros((3, 4), np.float32), weight])
    with torch.no_grad():
        assert torch.equal(armcl.permute(weight), weight.T)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_forward_gradient_is_never_lost_silently():
    job = armcl.prepare(armcl.permute, torch.rand(2, 3))
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.rand(2, 3), torch.rand(2, 3))
        for call in (job, lambda x: armcl.copy(x, out=torch.zeros(2, 3))):
            with pytest.raises(ValueError, match="gradient"):
                call(dual)


def test_autograd_notices_that_a_saved_tensor_was_overwritten():
    weight, saved = torch.rand(3, requires_grad=True), torch.rand(3)
    loss = (weight * saved).sum()
    armcl.copy(torch.zeros(3), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_tensors_can_be_written():
    with torch.inference_mode():
        assert armcl.copy(torch.ones(3), out=torch.zeros(3)).tolist() == [1, 1, 1]


def test_an_expanded_tensor_is_a_source_but_no_destination():
    wide = torch.arange(3.0).expand(4, 3)
    assert torch.equal(armcl.permute(wide), wide.T)
    with pytest.raises(ValueError, match="overlaps itself"):
        armcl.copy(torch.zeros(4, 3), out=wide)


def test_an_empty_tensor_with_no_memory_is_permuted():
    assert armcl.permute(torch.empty(2, 0, 3), (2, 0, 1)).shape == (3, 2, 0)


def test_a_tensor_whose_storage_was_freed_is_refused():
    x = torch.zeros(4, 5)
    x.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="holds 0"):
        armcl.permute(x)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda x: x.to_sparse(), "sparse"),
        (lambda x: torch.quantize_per_tensor(x, 0.5, 0, torch.qint8), "scale would be lost"),
    ],
)
def test_tensors_that_are_not_plain_memory_are_refused(make, text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        x = make(torch.ones(2, 3))
    with pytest.raises(TypeError, match=text):
        armcl.permute(x)


def test_a_job_is_refused_where_tensors_have_no_memory():
    job = armcl.prepare(armcl.permute, torch.ones(3, 4))
    with pytest.raises(TypeError, match="no memory of its own"):
        torch.vmap(job)(torch.ones(2, 3, 4))
    with pytest.raises(TypeError, match="meta"):
        job(torch.ones(3, 4, device="meta"))
