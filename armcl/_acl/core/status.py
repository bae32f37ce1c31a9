"""The result of a check that reports instead of raising."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from armcl._acl.core.arguments import member


class ErrorCode(IntEnum):
    """Why a `Status` is false."""

    OK = 0
    RUNTIME_ERROR = 1
    UNSUPPORTED_EXTENSION_USE = 2


class Status:
    """True on success; otherwise an error code and a description.

    >>> Status(), bool(Status(ErrorCode.RUNTIME_ERROR, "no"))
    (Status(OK), False)
    """

    __slots__ = ("_code", "_description", "_exception")

    def __init__(self, error_status: ErrorCode = ErrorCode.OK, error_description: str = "") -> None:
        self._code = member(error_status, ErrorCode, "error_status")
        self._description = error_description
        self._exception: type[Exception] = RuntimeError

    def error_code(self) -> ErrorCode:
        return self._code

    def error_description(self) -> str:
        return self._description

    def throw_if_error(self) -> None:
        """Raise an exception whose message is the description, unless this is a success."""
        if not self:
            raise self._exception(self._description)

    def __bool__(self) -> bool:
        return self._code is ErrorCode.OK

    def __repr__(self) -> str:
        return "Status(OK)" if self else f"Status({self._code.name}, {self._description!r})"


def status_of(call: str, check: Callable[..., object], *arguments: Any) -> Status:
    """What `check` makes of `arguments`, reported in the name of `call`."""
    try:
        check(*arguments)
    except (TypeError, ValueError, IndexError, OverflowError, RuntimeError, BufferError) as error:
        status = Status(ErrorCode.RUNTIME_ERROR, f"{call}: {error}")
        status._exception = TypeError if isinstance(error, TypeError) else ValueError
        return status
    return Status()
