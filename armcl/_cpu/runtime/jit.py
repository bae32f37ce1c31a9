"""Compile kernels, and keep them in Numba's disk cache without its hazards."""

import ctypes
import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba

from armcl._cpu import machine
from armcl._cpu.emit import TABLE, WORD, Table
from armcl._cpu.isa import ISA
from armcl._cpu.records import Reference
from armcl._plan.records import Record
from armcl._process.loading import loading

# Numba hashes only a function's own file, and keeps every variant and processor in one unlocked
# index, which processes that compile at once can cross. A name for each has neither fault.
_FILES = [
    path
    for folder in ("_cpu", "_images", "_lowbit", "_plan")
    for path in sorted((Path(machine.__file__).parents[1] / folder).rglob("*.py"))
]
_SOURCES = b"".join(path.read_bytes() for path in _FILES)
_DIGEST = hashlib.sha256(_SOURCES + repr((ISA.target, numba.__version__)).encode()).hexdigest()[:12]
del _SOURCES

_compiled: dict[str, Any] = {}  # Never emptied: jobs hold the addresses of this code.
_may_compile = ContextVar("may_compile", default=True)


class NotCompiled(Exception):
    """A kernel that may not be compiled now is neither loaded nor on disk."""


@contextmanager
def compiling(is_allowed: bool) -> Iterator[None]:
    token = _may_compile.set(is_allowed)
    try:
        yield
    finally:
        _may_compile.reset(token)


def routine(function: Callable[..., None], *variant: int) -> int:
    """The address of `function` compiled for other kernels to call. Its annotations give its signature.

    `variant` must list every value that `function` closes over.
    """
    signature = numba.void(
        *[_parameter(hint) for name, hint in function.__annotations__.items() if name != "return"]
    )
    address: int = _compile(numba.cfunc, function, signature, variant).address
    return address


def _parameter(hint: object) -> numba.types.Type:
    if hint == Table:
        return TABLE
    return Reference(hint) if isinstance(hint, type) and issubclass(hint, Record) else WORD


def entry(
    function: Callable[..., int | None], *, parallel: bool = False, nogil: bool = True
) -> Callable[..., int]:
    """`function` compiled for Python to call with integers."""
    signature = (WORD,) * function.__code__.co_argcount
    options = {"nogil": nogil, "parallel": parallel, "no_cfunc_wrapper": True}
    dispatcher = _compile(numba.njit, function, signature, (), **options)
    compiled: Callable[..., int] = dispatcher.get_overload(signature)
    return compiled


def _compile(decorator: Any, function: Any, signature: Any, variant: tuple[int, ...], **options: bool) -> Any:
    name = "_".join([function.__name__, *map(str, variant), _DIGEST])
    if name not in _compiled:
        if numba.config.DISABLE_JIT:
            raise RuntimeError(
                "NUMBA_DISABLE_JIT is set, but armcl's kernels are machine code and cannot run as Python; "
                "unset it, or debug your own function through its py_func"
            )
        with loading():
            if name not in _compiled:
                function.__qualname__ = name
                if not (_may_compile.get() or _is_on_disk(function)):
                    raise NotCompiled(name)
                settings = {"error_model": "numpy", **options}
                try:
                    _compiled[name] = decorator(signature, cache=True, **settings)(function)
                except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
                    # There is nowhere to write the cache, or what is there cannot be read.
                    _compiled[name] = decorator(signature, **settings)(function)
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(_compiled[name]))  # Workers run it after exit.
    return _compiled[name]


def _is_on_disk(function: Callable[..., object]) -> bool:
    try:
        folder = numba.njit(cache=True)(function).stats.cache_path
    except RuntimeError:  # There is nowhere to write a cache.
        return False
    return any(Path(folder).glob(f"*.{function.__qualname__}-*.nbi"))
