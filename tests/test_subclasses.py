"""Nothing that a subclass can override is believed, and an iterator may reuse what it yields."""

import numpy as np
import pytest
from test_refusals import refused

import armcl

X = np.arange(6 * 8 * 3, dtype="u1").reshape(6, 8, 3)
LIES = {
    "shape": property(lambda self: (2, 2)),
    "ndim": property(lambda self: 2),
    "strides": property(lambda self: (1 << 40, 1)),
    "size": lambda self, *axis: (2, 2),
    "stride": lambda self, *axis: (1 << 40, 1),
    "dtype": property(lambda self: np.dtype("f8")),
    "data_ptr": lambda self: 8,
    "reshape": lambda self, *shape: None,
    "new_empty": lambda self, *shape, **options: None,
}
CALLS = {
    "permute": lambda x: armcl.permute(x),
    "convert": lambda x: armcl.convert(x, "float32", scale=(1, 2, 3), channel_axis=2),
    "stack": lambda x: armcl.stack([x, x, x]),
    "pad": lambda x: armcl.pad(x, 1, "wrap"),
    "rearrange": lambda x: armcl.rearrange(x, "h w c -> c (h w)"),
    "preprocess": lambda x: armcl.preprocess([x, x, x], 4),
    "crop": lambda x: armcl.preprocess(armcl.Frame("BGR", x)[1:, -3:]),
    "job": lambda x: armcl.prepare(armcl.permute, x)(x),
    "blocks": lambda x: armcl.dequantize(x, x, block=1),
    "gguf": lambda x: armcl.gguf.dequantize(armcl.permute(x, (0, 2, 1)), "BF16"),
    "in place": lambda x: armcl.permute_inplace(x, (0, 2, 1)),
}


def lying_array(x):
    return x.copy().view(type("Lying", (np.ndarray,), LIES))


def lying_torch(x):
    torch = pytest.importorskip("torch")
    return torch.tensor(x).as_subclass(type("Lying", (torch.Tensor,), LIES))


def plain(result):
    if isinstance(result, np.ndarray):
        return np.ndarray.view(result, np.ndarray)
    return result.numpy()


@pytest.mark.parametrize("lying", [lying_array, lying_torch])
@pytest.mark.parametrize("name", CALLS)
def test_a_subclass_is_read_as_its_memory_lies(name, lying):
    np.testing.assert_array_equal(plain(CALLS[name](lying(X))), CALLS[name](X.copy()))


@pytest.mark.parametrize("lying", [lying_array, lying_torch])
def test_a_subclass_is_written_as_its_memory_lies(lying):
    out = lying(np.zeros((6, 8, 6), "u1"))
    assert armcl.concatenate([X, X], 2, out=out) is out
    np.testing.assert_array_equal(plain(armcl.copy(out)), np.concatenate([X, X], 2))


def test_torch_weights_whose_shape_is_that_of_their_values():
    """As ComfyUI holds those of a GGUF file."""
    torch = pytest.importorskip("torch")
    values = torch.randn(64, 256).bfloat16()
    kind = type("Weights", (torch.Tensor,), {"shape": property(lambda self: values.shape)})
    found = armcl.gguf.dequantize(values.view(torch.uint8).as_subclass(kind), "BF16")
    assert torch.equal(found, values.float())
    x = torch.randn(2, 3, requires_grad=True)
    armcl.permute(x.as_subclass(kind)).sum().backward()
    assert torch.equal(x.grad, torch.ones(2, 3))


def test_a_torch_dtensor_is_told_of_its_shard():
    torch = pytest.importorskip("torch")
    distributed = pytest.importorskip("torch.distributed.tensor")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        x = distributed.DTensor.from_local(torch.ones(2, 3), distributed.init_device_mesh("cpu", (1,)))
        with refused(TypeError, "pass x.to_local()"):
            armcl.permute(x)
        assert armcl.permute(x.to_local()).shape == armcl.permute(x.full_tensor()).shape == (3, 2)
    finally:
        torch.distributed.destroy_process_group()


def through_one_buffer(rows):
    buffer = np.empty(2 * rows[0].size, rows.dtype)[::2].reshape(rows[0].shape)
    for row in rows:
        buffer[...] = row
        yield buffer


@pytest.mark.parametrize("join", [armcl.stack, armcl.concatenate])
def test_an_iterator_may_yield_one_buffer_again_and_again(join):
    expected, strided = getattr(np, join.__name__)(list(X)), list(np.asfortranarray(X))
    assert np.array_equal(join(through_one_buffer(X)), expected)
    assert np.array_equal(armcl.prepare(join, strided)(through_one_buffer(X)), expected)
    assert np.array_equal(armcl.prepare(join, through_one_buffer(X))(strided), expected)
