"""Import modules and load kernels on first use, where neither a fork nor Ctrl-C can leave them half done."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from armcl._process import forks, interrupts

importing = forks.importing  # Every import that is not at the top of a file stands under `with importing:`.


@contextmanager
def loading() -> Iterator[None]:
    """For whatever imports Numba or compiles with it. Numba survives no interrupted import."""
    with interrupts.deferred():
        with importing:
            try:
                from numba.core.compiler_lock import global_compiler_lock
            except (AttributeError, ImportError) as error:
                raise ImportError(
                    f"Numba could not be imported ({error!r}); if an earlier import of it was interrupted, "
                    "restart Python or the notebook's kernel"
                ) from error
        with global_compiler_lock:
            yield


@cache
def load(module: str) -> Any:
    """A module that needs Numba."""
    with loading():
        return import_module(module)


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` with no import: a module that nobody has imported made none of the caller's values."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
