"""`checkpoints.dequantize`: which tensors belong to which layer, and one layer at a time."""

from collections.abc import Callable, Iterator, Mapping

from armcl._arrays.operand import name_of
from armcl._checkpoints.layers import Config, Layer, Method, section
from armcl._checkpoints.methods import method_of
from armcl._functions.arguments import float_named
from armcl._process.warning import warn


def dequantize(tensors: object, config: object, dtype: object = "bfloat16") -> Iterator[tuple[str, object]]:
    """Yield `(name, array)` for a checkpoint's float model, one tensor at a time.

    `tensors` maps the checkpoint's names to arrays, or is an open safetensors file. `config` is the
    `quantization_config` of its config.json. Each quantized layer comes as `<layer>.weight`, of `dtype`, in
    the shape of a float `Linear`'s, and in the library and on the device of its codes. Every other tensor
    comes as it is.

    It reads AWQ, GPTQ, compressed-tensors, bitsandbytes' 4 bits, block fp8, gpt-oss's MXFP4 and MLX's affine
    form. Any other method, and a layer that lacks a tensor, raise `ValueError` at once.

    >>> import numpy as np
    >>> tensors = {"up.weight": np.full((1, 1), 0x76543210, np.uint32), "norm.weight": np.ones(2)}
    >>> tensors |= {"up.scales": np.full((1, 1), 2.0), "up.biases": np.full((1, 1), -1.0)}
    >>> for name, array in dequantize(tensors, {"bits": 4, "group_size": 8}, "float32"):
    ...     print(name, array)
    up.weight [[-1.  1.  3.  5.  7.  9. 11. 13.]]
    norm.weight [1. 1.]
    """
    result = float_named(dtype)
    fetch = getattr(tensors, "get_tensor", None) or getattr(tensors, "__getitem__", None)
    if not (fetch and hasattr(tensors, "keys")):
        raise TypeError(f"tensors is a {type(tensors).__name__}, but must map a checkpoint's names to arrays")
    names, method = [*tensors.keys()], method_of(_as_dict(config))
    if not (stems := _layers(names, method)):
        warn(
            f"no tensor's name ends in {' or '.join(method.signs)}, as one of each {method.name} layer's does"
        )
    return _each(names, fetch, method, stems, result)


def _as_dict(config: object) -> Config:
    config = config.to_dict() if hasattr(config, "to_dict") else config
    if not isinstance(config, Mapping):
        raise TypeError(
            f"config is {config!r}, but must be the quantization_config of the checkpoint's config.json"
        )
    return section(config.get("quantization_config") or config.get("quantization") or config, "the config")


def _layers(names: list[str], method: Method) -> dict[str, str]:
    """For each tensor of a quantized layer, what its name begins with."""
    known, found = set(names), {}
    for name in names:
        for stem in [name.removesuffix(sign) for sign in method.signs if name.endswith(sign)][:1]:
            needed = [[stem + one for one in ends.split("|")] for ends in method.needs]
            if missing := [" or ".join(either) for either in needed if known.isdisjoint(either)]:
                raise ValueError(
                    f"the checkpoint has {name}, but lacks {' and '.join(missing)}, which {method.name} needs"
                )
            own = [one for either in needed for one in either] + [stem + end for end in method.takes]
            found.update(dict.fromkeys(known.intersection(own), stem))
    return found


def _each(
    names: list[str], fetch: Callable[[str], object], method: Method, stems: dict[str, str], dtype: str
) -> Iterator[tuple[str, object]]:
    done = set()
    for name in names:
        if (stem := stems.get(name)) is None:
            yield name, _unquantized(name, fetch(name), method)
        elif stem not in done:
            done.add(stem)
            yield stem + method.result, method.read(Layer(stem, stems, fetch, dtype)).array


def _unquantized(name: str, tensor: object, method: Method) -> object:
    """Codes whose scales are missing have nothing else to show them by."""
    dtype = name_of(getattr(tensor, "dtype", ""))
    if dtype in method.codes and getattr(tensor, "ndim", 0) > 1 and not name.endswith("zero_point"):
        raise ValueError(f"{name} has codes of {dtype}, but the checkpoint lacks its {method.needs[1]}")
    return tensor
