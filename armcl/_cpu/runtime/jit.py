"""Compile kernels, and keep them in Numba's disk cache without its hazards."""

import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from armcl._cpu.machine import target
from armcl._cpu.runtime import forks
from armcl._plan import conversion

WORD = numba.int64
TABLE = numba.types.CPointer(WORD)
Table = list[int]  # How a pointer to words reads to a type checker.

# Numba hashes only a function's own file, and keeps every variant and processor in one unlocked
# index, which processes that compile at once can cross. A name for each has neither fault.
_FILES = [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(conversion.__file__)]
_SOURCES = b"".join(path.read_bytes() for path in _FILES)
_DIGEST = hashlib.sha256(_SOURCES + repr((target(), numba.__version__)).encode()).hexdigest()[:12]
del _SOURCES

_Function = TypeVar("_Function")

_compiled: dict[str, Any] = {}  # Never emptied: jobs hold the addresses of this code.


def inlined(function: _Function) -> _Function:
    """Let kernels call `function`. It becomes part of their code, and so of their cache entries."""
    return cast(_Function, register_jitable(forceinline=True, error_model="numpy")(function))


def routine(function: Callable[..., None], *variant: int) -> int:
    """The address of `function` compiled as `void(table, word, ...)`, for other kernels to call.

    `variant` must list every value that `function` closes over.
    """
    words = [WORD] * (function.__code__.co_argcount - 1)
    address: int = _compile(numba.cfunc, function, numba.void(TABLE, *words), variant).address
    return address


def entry(function: Callable[..., None], *, parallel: bool = False) -> Callable[..., None]:
    """`function` compiled for Python to call with integers. It releases the GIL."""
    signature = numba.void(*[WORD] * function.__code__.co_argcount)
    compiled: Callable[..., None] = _compile(
        numba.njit, function, signature, (), nogil=True, parallel=parallel, no_cfunc_wrapper=True
    )
    return compiled


def _compile(
    decorator: Any, function: Callable[..., None], signature: Any, variant: tuple[int, ...], **options: bool
) -> Any:
    name = "_".join([function.__name__, *map(str, variant), _DIGEST])
    if name not in _compiled:
        with forks.loading:
            if name not in _compiled:
                function.__qualname__ = name
                settings = {"error_model": "numpy", **options}
                try:
                    _compiled[name] = decorator(signature, cache=True, **settings)(function)
                except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
                    # There is nowhere to write the cache, or what is there is damaged.
                    _compiled[name] = decorator(signature, **settings)(function)
    return _compiled[name]
