"""The tensors that a kernel is handed when it runs."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any

from armcl._acl.core.arguments import integer
from armcl._acl.runtime.tensor import ITensor, as_tensor


class TensorType(IntEnum):
    """The usual ids in a pack. Any integer will do."""

    ACL_UNKNOWN = -1
    ACL_SRC = ACL_SRC_DST = ACL_SRC_0 = 0
    ACL_SRC_1 = 1
    ACL_SRC_2 = ACL_BIAS = 2
    ACL_SRC_3 = 3
    ACL_SRC_4 = 4
    ACL_SRC_5 = 5
    ACL_SRC_6 = 6
    ACL_DST = ACL_DST_0 = 30
    ACL_DST_1 = 31
    ACL_DST_2 = 32
    ACL_INT = ACL_INT_0 = 50
    ACL_INT_1 = 51
    ACL_INT_2 = 52
    ACL_INT_3 = 53
    ACL_INT_4 = 54
    ACL_SRC_VEC = 256
    ACL_DST_VEC = 512
    ACL_INT_VEC = 1024


def _number(id: Any) -> int:
    """An id is a plain integer in ACL, so any enum of integers may stand for one."""
    return int(id) if isinstance(id, IntEnum) else integer(id, "id")


class ITensorPack:
    """Tensors by integer id, from a mapping or from `(id, tensor)` pairs. It keeps them alive."""

    __slots__ = ("_readable", "_writable")

    def __init__(self, tensors: Mapping[Any, ITensor] | Iterable[tuple[int, ITensor]] = ()) -> None:
        self._readable: dict[int, ITensor | None] = {}
        self._writable: dict[int, ITensor | None] = {}
        for id, tensor in dict(tensors).items():
            self.add_tensor(id, tensor)

    def add_tensor(self, id: int, tensor: ITensor | None) -> None:
        """Add a tensor that kernels may write, in place of any with this id."""
        self.add_const_tensor(id, tensor)
        self._writable[_number(id)] = tensor

    def add_const_tensor(self, id: int, tensor: ITensor | None) -> None:
        """Add a tensor that kernels may only read, in place of any with this id."""
        id = _number(id)
        self._readable[id] = None if tensor is None else as_tensor(tensor, "tensor")
        self._writable.pop(id, None)

    def get_tensor(self, id: int) -> ITensor | None:
        """The tensor with this id, or None if there is none or it is const."""
        return self._writable.get(id)

    def get_const_tensor(self, id: int) -> ITensor | None:
        return self._readable.get(id)

    def remove_tensor(self, id: int) -> None:
        self._readable.pop(id, None)
        self._writable.pop(id, None)

    def size(self) -> int:
        return len(self._readable)

    def empty(self) -> bool:
        return not self._readable

    def __repr__(self) -> str:
        return f"ITensorPack({self._readable})"
