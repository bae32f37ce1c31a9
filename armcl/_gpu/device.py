"""What CUDA's devices and OpenCL's share: each is a `Backend`."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from armcl._gpu.concat import ConcatProgram
from armcl._gpu.launch import Launch
from armcl._gpu.program import CopyProgram
from armcl._gpu.quantize import QuantProgram
from armcl._gpu.resize import ResizeProgram
from armcl._gpu.schedule import Limits
from armcl._gpu.sources import Key
from armcl._images.plan import ResizePlan
from armcl._lowbit.plan import QuantPlan
from armcl._plan.concat import ConcatPlan
from armcl._plan.plan import Plan


class Device(ABC):
    """`Launcher` says what the members mean."""

    name: str
    limits: Limits
    slots: int
    has_float64 = True
    table_bytes = 0

    @abstractmethod
    def build(self, key: Key = None) -> None: ...

    @abstractmethod
    def prepare(self, launch: Launch) -> object: ...

    def copy(self, plan: Plan, lanes: int, grew: Callable[[int], None]) -> CopyProgram:
        return CopyProgram(plan, self, lanes, grew)

    def concatenate(self, plan: ConcatPlan, skipped: NDArray[np.bool_], fresh: bool) -> ConcatProgram:
        return ConcatProgram(plan, skipped, self)

    def preprocess(self, plan: ResizePlan) -> ResizeProgram:
        return ResizeProgram(plan, self)

    def quantize(self, plan: QuantPlan, fresh: bool) -> QuantProgram:
        return QuantProgram(plan, self)
