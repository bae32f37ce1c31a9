"""ggml's own quantizers and readers, on all of armcl's threads.

conda-forge's llama.cpp has the library. Set ARMCL_LIBGGML to the path of its libggml-base.so.
"""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

import armcl

from .tracks import requires


@cache
def _library():
    if "ARMCL_LIBGGML" not in os.environ:
        raise NotImplementedError("ARMCL_LIBGGML is not set")
    return ctypes.CDLL(os.environ["ARMCL_LIBGGML"])


@cache
def _pool():
    return ThreadPoolExecutor(armcl.get_num_threads())


def _by_rows(function, source, result):
    parts = [np.array_split(array, armcl.get_num_threads()) for array in (source, result)]
    list(_pool().map(function, *parts))
    return result


def _address(array):
    return None if array is None else ctypes.c_void_p(array.ctypes.data)


def quantize(x, name, importance=None):
    """Both arrays are dense float32."""
    gguf, write = requires("gguf"), _library().ggml_quantize_chunk
    kind = gguf.GGMLQuantizationType[name]

    def part(rows, out):
        write(
            kind.value,
            _address(rows),
            _address(out),
            *map(ctypes.c_int64, (0, *rows.shape)),
            _address(importance),
        )

    return _by_rows(part, x, np.empty(gguf.quant_shape_to_byte_shape(x.shape, kind), np.uint8))


def dequantize(data, name):
    gguf, read = requires("gguf"), getattr(_library(), f"dequantize_row_{name.lower().replace('_k', '_K')}")
    result = np.empty(
        gguf.quant_shape_from_byte_shape(data.shape, gguf.GGMLQuantizationType[name]), np.float32
    )
    return _by_rows(
        lambda rows, out: read(_address(rows), _address(out), ctypes.c_int64(out.size)), data, result
    )
