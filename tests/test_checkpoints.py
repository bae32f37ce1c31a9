"""`armcl.checkpoints`, against NumPy's packing of each format, and against the formats' own libraries."""

import json
import re
import tracemalloc
import weakref

import checkpoints
import numpy as np
import pytest
from checkpoints import EXAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from model import assert_same

import armcl


def weight_of(tensors, config, dtype="float32"):
    ((name, weight),) = armcl.checkpoints.dequantize(tensors, config, dtype)
    assert name == "layer.weight"
    return weight


def as_users_have_it(array):
    """With its axes the other way round in memory, and big-endian if its type can be."""
    is_plain = array.dtype.kind in "iuf" and array.dtype.isbuiltin == 1
    return np.asfortranarray(array.astype(array.dtype.newbyteorder(">") if is_plain else array.dtype))


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_format_in_any_strides_and_byte_order(name):
    tensors, config, expected = EXAMPLES[name]()
    assert_same(weight_of(tensors, config), expected)
    assert_same(weight_of({key: as_users_have_it(one) for key, one in tensors.items()}, config), expected)


@settings(max_examples=40)
@given(
    st.integers(1, 40),
    st.integers(1, 700),
    st.sampled_from([8, 24, 128, 1 << 14]),
    st.sampled_from(["any", None]),
)
def test_any_sizes(outputs, words, group, order):
    for tensors, config, expected in (
        checkpoints.awq(8 * outputs, words, group),
        checkpoints.gptq(outputs, 8 * words, group, order=order),
        checkpoints.packed_integers(outputs, words, group, symmetric=False, order=order),
        checkpoints.bitsandbytes(outputs, words),
    ):
        assert_same(weight_of(tensors, config), expected)


def test_rows_longer_than_a_tile_name_their_groups():
    tensors, config, expected = checkpoints.gptq(8, 40_008, 128, order="any")
    ((_, weight),) = armcl.checkpoints.dequantize(tensors, config)
    assert_same(weight, expected.astype("bfloat16"))


def test_other_tensors_come_as_they_are_and_one_layer_is_held_at_a_time():
    layer, config, _ = checkpoints.gptq()
    fetched, norm = [], np.ones(3)

    class Lazy(dict):
        def __getitem__(self, name):
            fetched.append(weakref.ref(array := np.array(super().__getitem__(name))))
            return norm if name == "norm.weight" else array

    tensors = Lazy(
        {f"{i}.{name}": one for name, one in layer.items() for i in range(3)} | {"norm.weight": norm}
    )
    names, found = [], armcl.checkpoints.dequantize(tensors, {"quantization_config": config}, "float32")
    assert not fetched
    for name, array in found:
        names.append(name)
        assert (array is norm) == (name == "norm.weight")
        assert all(one() is None for one in fetched)
    assert names == ["0.layer.weight", "1.layer.weight", "2.layer.weight", "norm.weight"]


def test_a_mapped_file_is_read_where_it_lies(tmp_path):
    tensors, config, expected = checkpoints.packed_integers(1024, 4096, 128)
    np.save(tmp_path / "codes.npy", tensors["layer.weight_packed"])
    tensors["layer.weight_packed"] = codes = np.load(tmp_path / "codes.npy", "r")
    assert_same(weight_of(tensors, config), expected)
    tracemalloc.start()
    weight_of(tensors, config)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < expected.nbytes + codes.nbytes * 0.7


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("awq", {"quant_method": "hqq"}, "quant_method is 'hqq', but armcl reads only 'awq', 'gptq'"),
        ("awq", {"version": "gemv"}, "version is 'gemv'"),
        ("gptq", {"bits": 3}, "bits is 3, but armcl reads only 2, 4, 8"),
        ("gptq", {"checkpoint_format": "marlin"}, "checkpoint_format is 'marlin'"),
        ("gptq", {"group_size": 0}, "group_size is 0"),
        ("gptq of 2 bits", {"desc_act": True}, "lacks layer.g_idx"),
        ("gptq", {"dynamic": {"-:head": False}}, "-:head in the config's dynamic is False"),
        ("nvfp4", {"config_groups": [1]}, "config_groups is [1], but must be a dict"),
        ("nf4", {"load_in_8bit": True}, "load_in_8bit is True"),
        ("nvfp4", {"format": "marlin-24"}, "format is 'marlin-24'"),
        ("mlx", {"mode": "mxfp4"}, "mode is 'mxfp4'"),
        ("mlx", {"other": {"bits": 6}}, "bits is 6"),
    ],
)
def test_what_armcl_lacks_is_refused_before_the_first_tensor(name, changes, message):
    tensors, config, _ = EXAMPLES[name]()
    with pytest.raises(ValueError, match=re.escape(message)):
        armcl.checkpoints.dequantize(tensors, config | changes)


@pytest.mark.filterwarnings("ignore:no tensor")
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_missing_or_misshapen_tensor_is_named(name):
    tensors, config, _ = EXAMPLES[name]()
    for key, tensor in tensors.items():
        if not key.endswith("g_idx") or config.get("desc_act"):
            with pytest.raises(ValueError, match=r"lacks"):
                weight_of({other: one for other, one in tensors.items() if other != key}, config)
        with pytest.raises(ValueError, match=r"layer\.\S+ (has shape|is no JSON)"):
            weight_of(tensors | {key: np.concatenate([tensor] * 2)}, config)


@pytest.mark.parametrize("group", [3, -1, 2**31 - 1])
def test_a_group_that_does_not_exist_is_refused(group):
    tensors, config, _ = checkpoints.gptq(order="any")
    tensors["layer.g_idx"][7] = group
    with pytest.raises(ValueError, match=rf"layer.g_idx\[7\] is {group}, but the layer has 3 groups"):
        weight_of(tensors, config)


def test_a_table_the_wrong_way_round_is_refused():
    tensors, config, _ = checkpoints.fp8_by_channel()
    with pytest.raises(ValueError, match=r"weight_scale has shape \(1, 9\)"):
        weight_of(tensors | {"layer.weight_scale": tensors["layer.weight_scale"].T}, config)


def test_a_config_that_finds_no_layer_warns():
    with pytest.warns(UserWarning, match="no tensor's name ends in _scale_inv"):
        armcl.checkpoints.dequantize(checkpoints.gptq()[0], {"quant_method": "fp8"})


def test_layers_may_differ_in_their_schemes():
    tensors, config, expected = checkpoints.gptq(order=None, group=16)
    assert_same(
        weight_of(tensors, config | {"group_size": 64, "dynamic": {"+:l": {"group_size": 16}}}), expected
    )
    tensors, config, expected = checkpoints.packed_integers(group=24, symmetric=False)
    own = config["config_groups"]["group_0"]
    for other, targets in ({"symmetric": True}, ["Linear"]), ({"group_size": 32}, ["re:.*yer$"]):
        groups = {"first": {**own, "weights": own["weights"] | other}, "own": {**own, "targets": targets}}
        assert_same(weight_of(tensors, config | {"config_groups": groups}), expected)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def w(torch):
    return torch.randn(96, 256, generator=torch.manual_seed(0))


def layer_of(tensors):
    return {f"layer.{name}": one for name, one in tensors.items()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
def test_bitsandbytes_on_torch_through_a_safetensors_file(torch, w, kind, nested, tmp_path):
    bnb, safetensors = (
        pytest.importorskip("bitsandbytes.functional"),
        pytest.importorskip("safetensors.torch"),
    )
    q, state = bnb.quantize_4bit(w, blocksize=64, quant_type=kind, compress_statistics=nested)
    own = {f"weight.{name}": one for name, one in state.as_dict(packed=True).items()}
    safetensors.save_file(layer_of({"weight": q, **own}), tmp_path / "model.safetensors")
    config = pytest.importorskip("transformers").BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type=kind
    )
    with safetensors.safe_open(tmp_path / "model.safetensors", "pt") as file:
        torch.testing.assert_close(weight_of(file, config), bnb.dequantize_4bit(q, state), rtol=2e-7, atol=0)
    if kind == "nf4" and not nested:
        ours, scale, _ = armcl.quantize_dynamic(w, "nf4", block=64, packed=True)
        assert torch.equal((ours << 4 | ours >> 4).view(-1, 1), q)
        assert torch.equal(scale.view(-1), state.absmax)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("preset", "format"),
    [
        ("W4A16", "pack-quantized"),
        ("W4A16_ASYM", "pack-quantized"),
        ("W8A16", "pack-quantized"),
        ("W8A8", "int-quantized"),
        ("FP8", "float-quantized"),
        ("FP8_BLOCK", "float-quantized"),
        ("NVFP4A16", "nvfp4-pack-quantized"),
        ("MXFP4A16", "mxfp4-pack-quantized"),
    ],
)
def test_compressed_tensors_on_torch(torch, w, preset, format):
    library = pytest.importorskip("compressed_tensors")
    scheme = library.quantization.preset_name_to_scheme(preset, ["Linear"])
    how, compressor = scheme.weights, library.compressors.BaseCompressor.get_value_from_registry(format)
    shape = {"tensor": (1,), "channel": (96, 1), "block": (1, 2)}.get(how.strategy) or (
        96,
        256 // how.group_size,
    )
    scale = 2.0 ** torch.randint(-5, -1, shape)  # Each format holds these exactly.
    state = {
        "weight": w,
        "weight_scale": scale,
        "weight_zero_point": torch.randint(-3, 4, shape).char() * (not how.symmetric),
    }
    if preset == "NVFP4A16":
        state["weight_global_scale"] = torch.tensor([0.25])
    tensors = compressor.compress(state, scheme)
    config = library.quantization.QuantizationConfig(config_groups={"group_0": scheme}, format=format)
    ours = weight_of(layer_of(tensors), json.loads(config.model_dump_json()))
    assert torch.equal(ours, compressor.decompress(tensors, scheme)["weight"].float())


@pytest.mark.filterwarnings("ignore")
def test_awq_on_torch_is_what_compressed_tensors_converts_it_to(torch):
    converters = pytest.importorskip("compressed_tensors.entrypoints.convert.converters")
    arrays, config, _ = checkpoints.awq()
    tensors = {name: torch.from_numpy(one) for name, one in arrays.items()}
    converted = converters.AutoAWQConverter(bits=4, group_size=32).process(dict(tensors))
    scheme = checkpoints.compressed("pack-quantized", num_bits=4, group_size=32, symmetric=False)
    assert torch.equal(weight_of(tensors, config), weight_of(converted, scheme))


@pytest.mark.filterwarnings("ignore")
def test_fp8_and_gpt_oss_on_torch_are_as_in_transformers(torch, w):
    fp8 = pytest.importorskip("transformers.integrations.finegrained_fp8")
    q, scale = w.to(torch.float8_e4m3fn), torch.rand(3, 2)
    config = {"quant_method": "fp8", "weight_block_size": [32, 128]}
    ours = weight_of(layer_of({"weight": q, "weight_scale_inv": scale}), config)
    assert torch.equal(ours, fp8._dequantize_fp8_weight(q, scale, [32, 128], torch.float32))
    arrays, config, _ = checkpoints.gpt_oss()
    tensors = {name: torch.from_numpy(one) for name, one in arrays.items()}
    theirs = pytest.importorskip("transformers.integrations.mxfp4").convert_moe_packed_tensors(
        *tensors.values()
    )
    assert torch.equal(weight_of(tensors, config, torch.bfloat16), theirs)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_mlx_beside_torch(w, bits):
    mx = pytest.importorskip("mlx.core")
    own = mx.quantize(mx.array(w.numpy()), group_size=64, bits=bits)
    tensors = layer_of(dict(zip(("weight", "scales", "biases"), map(np.array, own), strict=True)))
    theirs = np.array(mx.dequantize(*own, group_size=64, bits=bits))
    np.testing.assert_allclose(weight_of(tensors, {"bits": bits, "group_size": 64}), theirs, 0, 1e-6)
