"""The one cache of planned work. Its size is bounded in bytes.

There are two generations. When the young one is full it becomes the old one, and whatever was old and has
not been used since is dropped. So a hit costs one look-up, and no lock can be left held.
"""

from collections.abc import Hashable
from typing import Protocol

LIMIT = 16 << 20  # A small copy takes about 3 KB of it, and a large one up to about 150 KB.
LARGEST = LIMIT // 4  # Larger work is planned at each call. A join of 10,000 arrays is about so large.


class Entry(Protocol):
    @property
    def nbytes(self) -> int:
        """Its size, with that of its key. If that grows, the entry calls `charge`."""


_young: dict[Hashable, Entry] = {}
_old: dict[Hashable, Entry] = {}
_spent = 0

recent = _young.get


def older(key: Hashable) -> Entry | None:
    """What `recent` did not find. Pass it to `keep`."""
    return _old.pop(key, None)


def keep(key: Hashable, entry: Entry) -> None:
    nbytes = entry.nbytes
    if nbytes <= LARGEST:
        charge(nbytes)
        _young[key] = entry


def charge(nbytes: int) -> None:
    global _old, _spent
    _spent += nbytes
    if _spent > LIMIT // 2:
        _old, _spent = _young.copy(), nbytes
        _young.clear()
