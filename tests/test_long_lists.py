"""Long lists are looked at in compiled code. Each array in one is still held to the memory that it has."""

import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import armcl


def noise(number, shape=(9, 11, 3)):
    return np.random.default_rng(number).integers(0, 255, shape, np.uint8)


def mapped(x, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, x)
    return np.load(path, mmap_mode="r")


WAYS = {
    "unpickled": lambda x, _: pickle.loads(pickle.dumps(x)),
    "unpickled by protocol 5": lambda x, _: pickle.loads(pickle.dumps(x, 5)),
    "of bytes": lambda x, _: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "of a bytearray": lambda x, _: np.frombuffer(bytearray(x), x.dtype).reshape(x.shape),
    "mapped": mapped,
    "strided by hand": lambda x, _: as_strided(x, x.shape, x.strides),
    "tensors": lambda x, _: pytest.importorskip("torch").from_numpy(x),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_loaders_samples_are_joined_and_resized(way, tmp_path):
    plain, ragged = [noise(i) for i in range(40)], [noise(i, (5 + i, 11, 3)) for i in range(40)]
    alike, unlike = ([WAYS[way](x, tmp_path) for x in arrays] for arrays in (plain, ragged))
    assert np.array_equal(armcl.stack(alike, 1), np.stack(plain, 1))
    assert np.array_equal(armcl.concatenate(unlike), np.concatenate(ragged))
    assert np.array_equal(armcl.concatenate(unlike, None), np.concatenate(ragged, None))
    assert np.array_equal(armcl.preprocess(unlike, 8), [armcl.preprocess(x, 8) for x in ragged])


@pytest.mark.parametrize("call", [armcl.stack, lambda frames: armcl.preprocess(frames, 8)])
def test_one_view_beyond_its_memory_is_refused(call):
    arrays = [noise(i) for i in range(40)]
    arrays[31] = as_strided(noise(0, (8, 11, 3)), (9, 11, 3))
    with pytest.raises(ValueError, match="reaches bytes"):
        call(arrays)


@pytest.mark.parametrize("is_ragged", [False, True])
def test_one_torch_tensor_whose_storage_has_shrunk_is_refused(is_ragged):
    torch = pytest.importorskip("torch")
    tensors = [torch.ones(5 + i * is_ragged, 4) for i in range(40)]
    armcl.concatenate(tensors)
    tensors[31].untyped_storage().resize_(8)
    with pytest.raises(ValueError, match="reaches bytes"):
        armcl.concatenate(tensors)
