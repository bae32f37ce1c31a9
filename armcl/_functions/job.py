"""A call that was prepared from examples, and the checks of the arrays that it is later given."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from armcl._arrays import adapters
from armcl._arrays.foreign import needs_out
from armcl._arrays.gaps import field_runs
from armcl._arrays.lists import ArrayList
from armcl._arrays.operand import HOST, Operand
from armcl._arrays.tracing import eagerly, loaded
from armcl._jobs.constants import Constants
from armcl._jobs.definitions import name_call
from armcl._jobs.overlap import overlaps
from armcl._jobs.request import Request
from armcl._jobs.results import deliver, destination, fill
from armcl._jobs.work import Copy, Recipe, Target, new_work
from armcl._plan.backend import Phases, Rows
from armcl._plan.layout import RawLayout
from armcl._process.lazy import lazy_attribute
from armcl._process.loading import importing, on_first_use
from armcl._process.torch_private import DYNAMO, is_compiling
from armcl._version import VERSION

if TYPE_CHECKING:
    from armcl._arrays.torches import Known
    from armcl._cpu.runtime.launch import CpuProgram
    from armcl._cpu.script import Script

# What a pickle leaves out.
_DERIVED = "_into", "_fresh", "_shortcut", "_known", "_script", "_native", "_numba_type_"
_MALLOC_PHASE = 16  # How far into a line a large new array begins on the host.


class Expected(NamedTuple):
    """One of the arrays that a job takes."""

    layout: RawLayout
    dtype: str


class Job:
    """What `prepare` returns. Call it as `job(x, out=None)`; print it to see how it runs.

    One of `preprocess` also takes new `boxes` and `flip` by name, and one of `warp` new `matrices`.
    """

    # Checks and moves a small array with no more Python.
    _shortcut: Callable[[int, int], int | None] | None = None
    _known: "Known | None" = None  # Checks tensors against those of an earlier call.

    def __init__(self, name: str, request: Request, compiled: bool) -> None:
        src, how, change = request.src, request.how, request.change
        if src.lazy:
            raise TypeError(
                f"x is a Dask array of shape {src.shape}, whose chunks are planned one by one; "
                "pass one of them, such as x.blocks[0].compute()"
            )
        dst = None if request.out is None else destination(request.out, src, change)
        if not (dst or src.allocates):
            raise needs_out(src)
        self._name, self._compiled = name, compiled
        self._how, self._order, self._change = how, request.order, change
        self._source = how.source if isinstance(how, Recipe) else adapters.source
        self._key, self._signature, self._form, self._dtype = src.key, src.signature, src.form, src.dtype
        self._arrays = [Expected(one.layout, one.dtype_name()) for one in src.arrays]
        self._from_copies = _are_copies(src)
        self._device, self._place = src.device, src.place()
        self._out_name = change.dst if change else src.dtype_name()
        self._out_dtype = dst.dtype if dst else src.dtype_named(change.dst) if change else src.dtype
        self._plan(dst.layout if dst else request.order, request.constants, dst or src)
        self._overlapped = dst is not None and any(overlaps(one, dst) for one in src.arrays)
        dst_phase = dst.address % dst.grain if dst else _MALLOC_PHASE if src.on_host else 0
        self._phases = Phases(src.address % src.grain, dst_phase, src.grain, (dst or src).grain)
        self._load()

    def _plan(self, target: Target, constants: Constants | None, beside: Operand) -> None:
        """`_into` fills the caller's `out`, and `_fresh` a new array."""
        self._into = self._fresh = new_work(self._key, self._how, target, self._change, self._device)
        self._constants = self._into.keep(constants, beside)
        if not isinstance(target, str):
            fresh = new_work(self._key, self._how, self._order, self._change, self._device)
            self._fresh = self._into if fresh.result == target else fresh

    def _load(self) -> None:
        if not self._compiled:
            return
        self._into.load(self._phases)
        if self._device is None and not self._form:
            is_small = cast("CpuProgram[object]", self._into.whole_program()).is_small
            if is_small and self._script:
                self._shortcut = self._script.shortcut()

    @lazy_attribute
    def _script(self) -> "Script | None":
        """The job as compiled code runs it, or None unless it takes one array on the CPU and gives one."""
        if self._device is not None or len(self._arrays) != 1:
            return None
        steps = cast("CpuProgram[object]", self._into.whole_program()).launches(self._into.kept)
        if steps is None:
            return None
        return _script_type()(steps, self._arrays[0].layout, self._into.result, self._dtype, self._out_dtype)

    @lazy_attribute
    def _numba_type_(self) -> object:
        """Numba asks any object that it does not know for this."""
        return _in_numba().JOB

    @lazy_attribute
    def _native(self) -> object:
        """The job within `@njit`."""
        if self._device is not None:
            fault = f"runs on {self._place}"
        elif not self._script:
            fault = "has several arrays to read or to write"
        elif getattr(self._out_dtype, "names", None) and field_runs(self._out_dtype):
            fault = "writes records with gaps"
        else:
            result = Expected(self._into.result, self._out_name)
            return _in_numba().Native(self._name, self._script.address, self._arrays[0], result)
        raise TypeError(
            f"{self._name}: this job {fault}, but compiled code runs only those from one array "
            "on the CPU to the whole elements of another; call it from Python"
        )

    def __call__(self, x: object, out: object = None, **data: object) -> Any:
        if DYNAMO in loaded and is_compiling():
            return eagerly(self.__call__)(x, out, **data)
        if data:
            return self._with_data(x, out, data)
        if out is not None and self._shortcut and self._shortcut(id(x), id(out)):
            return out
        if self._known and (sides := self._known.operands(x, out)):
            src, dst = sides
            self._into.run(src, dst, self._constants)
            dst.written()
            return out
        try:
            src = self._source(x)
            is_same = (
                src.signature == self._signature and src.dtype is self._dtype and src.device is self._device
            )
            if not is_same and not self._check_source(src):
                return deliver(Request(src, self._how, out, self._change))
            if out is None:
                if not src.allocates:
                    raise needs_out(src)
                dtype = src.dtype_named(self._out_name) if self._change else src.dtype
                dst = src.like(self._fresh.result, self._order, dtype)
                further = self._fresh.write(src, dst, self._constants)
                return (dst.array, *further) if further else dst.array
            dst, into = adapters.destination(out, src), self._into
            if (
                dst.layout != into.result
                or dst.dtype is not self._out_dtype
                or dst.device is not self._device
            ):
                self._check("out", dst, Expected(into.result, self._out_name))
            if further := fill(into, src, dst, self._constants):
                return out, *further
            if not self._known and hasattr(src, "known_with") and src.array is x:
                self._known = src.known_with(dst)
            return out
        except Exception as error:
            name_call(self._name, error)
            raise

    def _with_data(self, x: object, out: object, data: dict[str, object]) -> object:
        """There may be more or fewer results than in the example, so it finds its work as a call does."""
        try:
            src, how = self._source(x), self._how
            if (
                src.signature != self._signature
                or src.dtype is not self._dtype
                or src.device is not self._device
            ):
                self._check_source(src)
            found = isinstance(how, Recipe) and self._constants and how.with_data(src, self._constants, data)
            if not found:
                raise TypeError(f"this job takes only x and out, not {', '.join(data)}")
            recipe, constants = found
            return deliver(Request(src, recipe, out, self._change, constants))
        except Exception as error:
            name_call(self._name, error)
            raise

    def _check_source(self, src: Operand) -> bool:
        """Does the plan hold? Strides may differ only where armcl has copied an iterator's arrays."""
        if src.form != self._form or len(src.arrays) != len(self._arrays):
            raise self._differs("x", f"is {src.form or 'one array'}", self._form or "one array")
        any_strides = self._from_copies or _are_copies(src)
        for name, one, expected in zip(src.names(), src.arrays, self._arrays, strict=True):
            self._check(name, one, expected, any_strides)
        return not any_strides or src.signature == self._signature

    def _check(self, name: str, operand: Operand, expected: Expected, any_strides: bool = False) -> None:
        """Another library's name for the dtype is no difference, nor is the stride of a unit axis."""
        (shape, strides, _), (wanted, steps, _) = operand.layout, expected.layout
        if operand.lazy or operand.device is not self._device:
            raise self._differs(name, f"is on {operand.place()}", f"one on {self._place}")
        if shape != wanted:
            raise self._differs(name, f"has shape {shape}", f"shape {wanted}")
        if operand.dtype_name() != expected.dtype:
            raise self._differs(name, f"has dtype {operand.dtype_name()}", f"dtype {expected.dtype}")
        if any_strides or 0 in shape:
            return
        if any(extent > 1 and have != want for extent, have, want in zip(shape, strides, steps, strict=True)):
            raise self._differs(name, f"has byte strides {strides}", f"strides {steps}")

    def _differs(self, name: str, have: str, want: str) -> ValueError:
        return ValueError(
            f"{name} {have}, but the job was prepared for {want}; "
            f"prepare another with such an {name}, or call armcl.{self._name} itself"
        )

    def __getstate__(self) -> dict[str, object]:
        if self._device is not None:
            raise TypeError(
                f"a job on {self._place} cannot be pickled; prepare it in the process that runs it"
            )
        state = {key: value for key, value in vars(self).items() if key not in _DERIVED}
        return {**state, "plan": (VERSION, tuple(self._into.result))}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        version, result = vars(self).pop("plan")
        if version != VERSION:
            raise ValueError(f"this job was pickled by armcl {version}, not {VERSION}; prepare it again")
        self._plan(result, self._constants, HOST)
        self._load()

    def _rows(self) -> Rows:
        result, ((shape, strides, _), dtype) = self._into.result, self._arrays[0]
        new_dtype = f"{self._out_name} " if self._change else ""
        rows = [
            ("source", self._form or f"{dtype} {shape}, strides {strides}"),
            ("result", f"{new_dtype}{result.shape}, strides {result.strides}"),
        ]
        if self._overlapped:
            more = result.itemsize * math.prod(result.shape)
            rows.append(("overlap", f"out may share bytes with x, so all goes through {more:,} bytes more"))
        return [*rows, *self._into.describe(self._phases)]

    def __repr__(self) -> str:
        return "\n".join(f"{label:<8} {text}" for label, text in self._rows())

    def _repr_html_(self) -> str:
        with importing:
            from armcl._html import markup, permutation

        if isinstance(self._into, Copy):
            return permutation.draw(self._rows(), self._arrays[0].layout[0], self._into.axes)
        return markup.picture(self._name, markup.facts(self._rows()))


def _are_copies(src: Operand) -> bool:
    return isinstance(src, ArrayList) and src.are_copies


@on_first_use
def _script_type() -> "type[Script]":
    from armcl._cpu.script import Script

    return Script


@on_first_use
def _in_numba() -> ModuleType:
    from armcl._cpu import in_numba

    return in_numba
