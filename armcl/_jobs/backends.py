"""The one interface of the back ends: a program for each kind of plan."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from armcl._cpu.backend import CPU
from armcl._images.plan import ResizePlan
from armcl._lowbit.plan import QuantPlan
from armcl._plan.backend import Program
from armcl._plan.concat import ConcatPlan
from armcl._plan.plan import Plan

if TYPE_CHECKING:
    from armcl._gpu.device import Device

AnyProgram = Program[Any, Any]  # Each back end has its own kinds of side and of bound data.


class Backend(Protocol):
    """`fresh` says that the result is new memory."""

    def copy(self, plan: Plan, lanes: int, grew: Callable[[int], None]) -> AnyProgram:
        """`lanes` is a size of work-group to use, or 0. It calls `grew` with the bytes of its new tables."""

    def concatenate(self, plan: ConcatPlan, skipped: NDArray[np.bool_], fresh: bool) -> AnyProgram:
        """`skipped` says which inputs' own elements are left to other copies."""

    def preprocess(self, plan: ResizePlan) -> AnyProgram: ...

    def quantize(self, plan: QuantPlan, fresh: bool) -> AnyProgram: ...


def backend_of(device: "Device | None") -> Backend:
    return CPU if device is None else device
