"""What a public function asks for, before anything is planned."""

from armcl._arrays.operand import Operand
from armcl._jobs.constants import Constants
from armcl._jobs.work import How
from armcl._plan.op import Change


class Request:
    """`src`, reordered or rebuilt as `how` says, with a `change` of type, into `out` or a new array."""

    __slots__ = ("change", "constants", "how", "order", "out", "src")

    def __init__(
        self,
        src: Operand,
        how: How,
        out: object = None,
        change: Change | None = None,
        constants: Constants | None = None,
        order: str = "C",
    ) -> None:
        self.src = src
        self.how = how
        self.out = out
        self.change = change
        self.constants = constants
        self.order = order  # In which a new array is dense.
