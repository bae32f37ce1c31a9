"""The grids of GGUF's IQ types. They are the format's data, which the `gguf` package has."""

from importlib import import_module

import numpy as np

from armcl._lowbit.ggml import GgmlType
from armcl._process.forks import importing


def grid_of(kind: GgmlType) -> bytes:
    """The int8 of each point in turn. A reader's index has just enough bits to count the points."""
    if not kind.grid:
        return b""
    try:
        with importing:
            own = getattr(import_module("gguf.quants"), kind.name)
    except ImportError as error:
        raise ImportError(f"{kind.name} has a grid that the package gguf holds; pip install gguf") from error
    own.init_grid()
    if own.grid.shape[-2:] != kind.grid:
        raise ImportError(
            f"gguf has a grid of {own.grid.shape} for {kind.name}, not {kind.grid}; upgrade armcl"
        )
    return bytes(own.grid.astype(np.int8).tobytes())
