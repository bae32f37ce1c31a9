"""Tables at fixed addresses, for kernels to read."""

from array import array
from collections.abc import Sequence

from armcl._plan.records import Record, pack_all

_ARRAY_BYTES = 80  # Of a Python array, apart from its words.


class Store(list["array[int]"]):
    """Each method keeps a copy for as long as the store lives, and gives its address."""

    def keep(self, words: list[int] | bytes) -> int:
        self.append(table := array("q", words))
        return table.buffer_info()[0]

    def record(self, record: Record) -> int:
        return self.keep(record.pack())

    def records(self, records: Sequence[Record]) -> int:
        return self.keep(pack_all(records))

    @property
    def nbytes(self) -> int:
        return 8 * sum(map(len, self)) + _ARRAY_BYTES * len(self)
