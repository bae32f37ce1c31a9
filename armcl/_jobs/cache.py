"""The one cache of prepared copies. Its keys hold only metadata, and its size is bounded in bytes.

There are two generations. When the young one is full it becomes the old one, and whatever was old and has
not been used since is dropped. So a hit costs one look-up, and no lock can be left held.
"""

from collections.abc import Callable, Hashable
from typing import Any

LIMIT = 16 << 20  # A small copy takes about 3 KB of it, and a large one up to about 150 KB.

_young: dict[Hashable, Any] = {}
_old: dict[Hashable, Any] = {}
_spent = 0

recent = _young.get


def older(key: Hashable) -> Any:
    """What `recent` did not find, or None. Pass it to `keep`."""
    return _old.pop(key, None)


def keep(key: Hashable, entry: Any) -> None:
    """`entry.nbytes` is its size. If that grows, the entry calls `charge`."""
    charge(entry.nbytes)
    _young[key] = entry


def kept(make: Callable[..., Any], *arguments: Hashable) -> Any:
    """`make(*arguments)`, for a part that many jobs may share."""
    key = make, arguments
    found = recent(key)
    if found is None:
        keep(key, found := older(key) or make(*arguments))
    return found


def charge(nbytes: int) -> None:
    global _old, _spent
    _spent += nbytes
    if _spent > LIMIT // 2:
        _old, _spent = _young.copy(), nbytes
        _young.clear()
