"""Import modules and load kernels on first use, where neither a fork nor Ctrl-C can leave them half done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import TypeVar

from armcl._process import forks, interrupts

_Loaded = TypeVar("_Loaded")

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


def on_first_use(function: Callable[[], _Loaded]) -> Callable[[], _Loaded]:
    """For a function that imports what needs Numba. It runs once, under `loading`."""

    @cache
    @wraps(function)
    def loaded() -> _Loaded:
        with loading():
            return function()

    return loaded
