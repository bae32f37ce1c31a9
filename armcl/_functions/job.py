"""A call that was prepared from examples, and the checks of the arrays that it is later given."""

import math
from typing import Any

from armcl import _arrays
from armcl._arrays.operand import Operand, on_host
from armcl._arrays.records import field_runs
from armcl._functions.operation import DYNAMO, eagerly, is_compiling, loaded, name_call
from armcl._jobs.prepared import Prepared, new_work, overlaps
from armcl._jobs.results import Request, destination, move_fields, needs_out
from armcl._jobs.work import Recipe, Rows
from armcl._plan.layout import RawLayout
from armcl._process.lazy import lazy_attribute
from armcl._process.loading import importing, load
from armcl._version import VERSION

_DERIVED = (
    "_into",
    "_fresh",
    "_shortcut",
    "_known",
    "_script",
    "_native",
    "_numba_type_",
)  # What a pickle leaves out.


class Job:
    """What `prepare` returns. Call it as `job(x, out=None)`; print it to see how it runs."""

    _shortcut: Any = None  # Checks and moves a small NumPy array with no more Python.
    _known: Any = None  # Checks tensors against those of an earlier call.

    def __init__(self, name: str, request: Request, compiled: bool) -> None:
        src, how, out, order, change, a, b = request
        if src.lazy:
            raise TypeError(
                f"x is a Dask array of shape {src.layout[0]}, whose chunks are planned one by one; "
                "pass one of them, such as x.blocks[0].compute()"
            )
        dst = None if out is None else destination(out, src, change)
        if not (dst or src.allocates):
            raise needs_out(src)
        self._name, self._how, self._order, self._change = name, how, order, change
        self._source = how.source if isinstance(how, Recipe) else _arrays.source
        self._layout, self._dtype, self._form, self._compiled = src.layout, src.dtype, src.form, compiled
        self._members = {key: (one.layout, one.dtype_name()) for key, one in src.members().items()}
        self._out_dtype, self._device, self._place = (dst or src).dtype, src.device, src.place()
        self._out_name = change[2] if change else src.dtype_name()
        if change and not dst:
            self._out_dtype = src.dtype_named(change[2])
        self._plan(dst.layout if dst else order, a, b, dst or src)
        self._overlapped = bool(dst and any(overlaps(one, dst) for one in src.members().values()))
        self._phases = self._into.phases(src, dst)
        self._load()

    def _plan(self, target: RawLayout | str, a: Any, b: Any, beside: Operand) -> None:
        self._into = self._fresh = new_work(self._layout, self._how, target, self._change, self._device)
        self._a, self._b = self._into.keep(a, b, beside)
        if not isinstance(target, str):
            fresh = new_work(self._layout, self._how, self._order, self._change, self._device)
            self._fresh = self._into if fresh.result == target else fresh

    def _load(self) -> None:
        if self._compiled:
            self._into.load(self._phases)
            if self._device is None and getattr(self._into.program, "is_small", False) and self._script:
                self._shortcut = self._script.shortcut()

    @lazy_attribute
    def _script(self) -> Any:
        """The job as compiled code runs it, or None unless it takes one array on the CPU."""
        if self._device is not None or len(self._members) != 1:
            return None
        steps = self._into.script(self._a, self._b)
        sides = next(iter(self._members.values()))[0], self._into.result, self._dtype, self._out_dtype
        return None if steps is None else load("armcl._cpu.script").Script(steps, *sides)

    @lazy_attribute
    def _numba_type_(self) -> Any:
        """Numba asks any object that it does not know for this."""
        return load("armcl._cpu.in_numba").JOB

    @lazy_attribute
    def _native(self) -> Any:
        """The job within `@njit`."""
        fault = None
        if self._device is not None:
            fault = f"runs on {self._place}"
        elif not self._script:
            fault = "has several arrays to read or to write"
        elif getattr(self._out_dtype, "names", None) and field_runs(self._out_dtype):
            fault = "writes records with gaps"
        if fault:
            raise TypeError(
                f"{self._name}: this job {fault}, but compiled code runs only those from one array "
                "on the CPU to the whole elements of another; call it from Python"
            )
        sides = *self._members.values(), (self._into.result, self._out_name)
        return load("armcl._cpu.in_numba").Native(self._name, self._script.address, *sides)

    def __call__(self, x: Any, out: Any = None) -> Any:
        if DYNAMO in loaded and is_compiling():
            return eagerly(self.__call__)(x, out)
        if out is not None and self._shortcut and self._shortcut(id(x), id(out)):
            return out
        if self._known and (sides := self._known.operands(x, out)):
            self._into.run(sides[0], sides[1], self._a, self._b)
            sides[1].written()
            return out
        try:
            src = self._source(x)
            if src.layout != self._layout or src.dtype is not self._dtype or src.device is not self._device:
                self._check_source(src)
            if out is None:
                if not src.allocates:
                    raise needs_out(src)
                dtype = src.dtype_named(self._out_name) if self._change else src.dtype
                dst = src.like(self._fresh.result, self._order, dtype)
                more = self._fresh.run(src, dst, self._a, self._b)
                return (dst.array, *more) if more else dst.array
            dst, into = _arrays.destination(out, src), self._into
            if (
                dst.layout != into.result
                or dst.dtype is not self._out_dtype
                or dst.device is not self._device
            ):
                self._check("out", dst, into.result, self._out_name)
            if getattr(dst.dtype, "names", None) and dst.field_runs():
                move_fields(src, self._how, dst)
            elif more := into.run(src, dst, self._a, self._b):
                out = out, *more
            elif not self._known and hasattr(src, "known_with") and src.array is x:
                self._known = src.known_with(dst)
            dst.written()
            return out
        except Exception as error:
            name_call(self._name, error)
            raise

    def _check_source(self, src: Operand) -> None:
        members = src.members()
        if src.form != self._form or len(members) != len(self._members):
            have, want = src.form or "one array", self._form or "one array"
            raise self._differs("x", f"is {have}", want)
        for (name, one), wanted in zip(members.items(), self._members.values(), strict=True):
            self._check(name, one, *wanted)

    def _check(self, name: str, operand: Operand, layout: RawLayout, dtype: str) -> None:
        """Another library's name for the dtype is no difference, nor is the stride of a unit axis."""
        (shape, strides, _), (wanted, steps, _) = operand.layout, layout
        if operand.lazy or operand.device is not self._device:
            raise self._differs(name, f"is on {operand.place()}", f"one on {self._place}")
        if shape != wanted:
            raise self._differs(name, f"has shape {shape}", f"shape {wanted}")
        if operand.dtype_name() != dtype:
            raise self._differs(name, f"has dtype {operand.dtype_name()}", f"dtype {dtype}")
        if 0 not in shape and any(n > 1 and a != b for n, a, b in zip(shape, strides, steps, strict=True)):
            raise self._differs(name, f"has byte strides {strides}", f"strides {steps}")

    def _differs(self, name: str, have: str, want: str) -> ValueError:
        return ValueError(
            f"{name} {have}, but the job was prepared for {want}; "
            f"prepare another with such an {name}, or call armcl.{self._name} itself"
        )

    def __getstate__(self) -> dict[str, Any]:
        if self._device is not None:
            raise TypeError(
                f"a job on {self._place} cannot be pickled; prepare it in the process that runs it"
            )
        state = {key: value for key, value in vars(self).items() if key not in _DERIVED}
        return {**state, "plan": (VERSION, tuple(self._into.result))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        version, result = vars(self).pop("plan")
        if version != VERSION:
            raise ValueError(f"this job was pickled by armcl {version}, not {VERSION}; prepare it again")
        self._plan(result, self._a, self._b, on_host(result, 0))
        self._load()

    def _rows(self) -> Rows:
        result, ((shape, strides, _), dtype) = self._into.result, next(iter(self._members.values()))
        cast = f"{self._out_name} " if self._change else ""
        rows = [
            ("source", self._form or f"{dtype} {shape}, strides {strides}"),
            ("result", f"{cast}{result.shape}, strides {result.strides}"),
        ]
        if self._overlapped:
            more = result.itemsize * math.prod(result.shape)
            rows.append(("overlap", f"out may share bytes with x, so all goes through {more:,} bytes more"))
        return [*rows, *self._into.describe(self._phases)]

    def __repr__(self) -> str:
        return "\n".join(f"{label:<8} {text}" for label, text in self._rows())

    def _repr_html_(self) -> str:
        with importing:
            from armcl._pictures import markup, permutation

        if isinstance(self._into, Prepared):
            return permutation.draw(self._rows(), self._layout[0], self._into.axes)
        return markup.picture(self._name, markup.facts(self._rows()))
