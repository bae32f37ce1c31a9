"""The block formats of GGUF files. Reading and writing the files is the `gguf` package's job."""

from armcl._functions.ggml import dequantize, quantize
from armcl._lowbit.ggml import TYPES as _TYPES

READS = frozenset(_TYPES)
"""The names of the types that `dequantize` reads."""

WRITES = frozenset(name for name, kind in _TYPES.items() if kind.is_written)
"""The names of the types that `quantize` writes."""

__all__ = ["READS", "WRITES", "dequantize", "quantize"]
