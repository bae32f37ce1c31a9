"""What was done by whom in a probe, for `repr`, for errors, and to know how near two results must be."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Record:
    fused: list[str] = field(default_factory=list)  # The steps of each of armcl's calls.
    left: list[str] = field(default_factory=list)  # The functions that needed a stand-in's values.

    def __str__(self) -> str:
        text = "; ".join(dict.fromkeys(self.fused)) or "nothing"
        return text + (f" (not fused: {', '.join(dict.fromkeys(self.left))})" if self.left else "")


current: ContextVar[Record | None] = ContextVar("armcl's probe", default=None)


@contextmanager
def recording() -> Iterator[Record]:
    token = current.set(record := Record())
    try:
        yield record
    finally:
        current.reset(token)


def note_fused(steps: str) -> None:
    if steps and (record := current.get()):
        record.fused.append(steps)


def note_left(function: str) -> None:
    if record := current.get():
        record.left.append(function)
