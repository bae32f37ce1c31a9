"""Records with gaps. In those of `records[["a", "c"]]` lie the other fields."""

from functools import lru_cache
from typing import Any

import numpy as np

Runs = tuple[tuple[int, int], ...]  # Offsets and lengths, in bytes.


@lru_cache(maxsize=64)
def field_runs(dtype: np.dtype[Any]) -> Runs | None:
    """The bytes of a record that its fields hold, or None if that is all of them."""
    held = _held(dtype)
    edges = np.flatnonzero(np.diff(held, prepend=False, append=False)).reshape(-1, 2).tolist()
    return None if held.all() else tuple([(start, stop - start) for start, stop in edges])


def is_padded(dtype: np.dtype[Any]) -> bool:
    """Whether its gaps are just those that a C compiler would leave."""
    return bool(dtype == _aligned(dtype))


def _held(dtype: Any) -> np.ndarray[Any, Any]:
    if dtype.subdtype:
        return np.tile(_held(dtype.base), dtype.itemsize // (dtype.base.itemsize or 1))
    held = np.full(dtype.itemsize, dtype.names is None)
    for field, offset, *_ in (dtype.fields or {}).values():
        held[offset : offset + field.itemsize] |= _held(field)
    return held


def _aligned(dtype: Any) -> Any:
    if dtype.subdtype:
        return np.dtype((_aligned(dtype.base), dtype.shape))
    return np.dtype([(name, _aligned(dtype[name])) for name in dtype.names], True) if dtype.names else dtype
