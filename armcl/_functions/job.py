"""A call that was prepared from examples, and the checks of the arrays that it is later given."""

from typing import Any

from armcl import _arrays
from armcl._arrays.operand import Operand, on_host
from armcl._functions.operation import DYNAMO, eagerly, is_compiling, loaded, name_call
from armcl._jobs.prepared import Prepared, overlaps
from armcl._jobs.results import Request, destination, move_fields, needs_out
from armcl._plan.layout import RawLayout
from armcl._plan.op import CONSTANT_NAMES
from armcl._version import VERSION


class Job:
    """What `prepare` returns. Call it as `job(x, out=None)`; print it to see how it runs."""

    def __init__(self, name: str, request: Request, compiled: bool) -> None:
        src, axes, out, order, change, a, b = request
        if src.lazy:
            raise TypeError(
                f"x is a Dask array of shape {src.layout[0]}, whose chunks are planned one by one; "
                "pass one of them, such as x.blocks[0].compute()"
            )
        dst = None if out is None else destination(out, src, change)
        if not (dst or src.allocates):
            raise needs_out(src)
        self._name, self._order, self._change = name, order, change
        self._layout, self._dtype, self._dtype_name = src.layout, src.dtype, src.dtype_name()
        self._out_dtype, self._device, self._place = (dst or src).dtype, src.device, src.place()
        if change and not dst:
            self._out_dtype = src.dtype_named(change[2])
        self._plan(axes, dst.layout if dst else order, a, b, dst or src)
        self._overlapped = bool(dst and overlaps(src, dst))
        self._phases = self._into.program.phases(src, dst)
        if compiled:
            self._into.program.load(self._phases)

    def _plan(self, axes: Any, target: RawLayout | str, a: Any, b: Any, beside: Operand) -> None:
        self._into = self._fresh = Prepared(self._layout, axes, target, self._change, self._device)
        self._a, self._b = self._into.keep(a, b, beside)
        if not isinstance(target, str):
            fresh = Prepared(self._layout, axes, self._order, self._change, self._device)
            self._fresh = self._into if fresh.result == target else fresh

    def __call__(self, x: Any, out: Any = None) -> Any:
        if DYNAMO in loaded and is_compiling():
            return eagerly(self.__call__)(x, out)
        try:
            src = _arrays.source(x)
            if src.layout != self._layout or src.dtype is not self._dtype or src.device is not self._device:
                self._check("x", src, self._layout, self._dtype_name)
            if out is None:
                if not src.allocates:
                    raise needs_out(src)
                dtype = src.dtype_named(self._change[2]) if self._change else src.dtype
                dst = src.like(self._fresh.result, self._order, dtype)
                self._fresh.run(src, dst, self._a, self._b)
                return dst.array
            dst, into = _arrays.destination(out, src), self._into
            if (
                dst.layout != into.result
                or dst.dtype is not self._out_dtype
                or dst.device is not self._device
            ):
                self._check("out", dst, into.result, self._change[2] if self._change else self._dtype_name)
            if getattr(dst.dtype, "names", None) and dst.field_runs():
                move_fields(src, into.axes, dst)
            else:
                into.run(src, dst, self._a, self._b)
            dst.written()
            return out
        except Exception as error:
            name_call(self._name, error)
            raise

    def _check(self, name: str, operand: Operand, layout: RawLayout, dtype: str) -> None:
        """Another library's name for the dtype is no difference, nor is the stride of a unit axis."""
        (shape, strides, _), (wanted, steps, _) = operand.layout, layout
        if operand.lazy or operand.device is not self._device:
            fault = f"is on {operand.place()}", f"one on {self._place}"
        elif shape != wanted:
            fault = f"has shape {shape}", f"shape {wanted}"
        elif operand.dtype_name() != dtype:
            fault = f"has dtype {operand.dtype_name()}", f"dtype {dtype}"
        elif 0 not in shape and any(n > 1 and a != b for n, a, b in zip(shape, strides, steps, strict=True)):
            fault = f"has byte strides {strides}", f"strides {steps}"
        else:
            return
        raise ValueError(
            f"{name} {fault[0]}, but the job was prepared for {fault[1]}; "
            f"prepare another with such an {name}, or call armcl.{self._name} itself"
        )

    def __getstate__(self) -> dict[str, Any]:
        if self._device is not None:
            raise TypeError(
                f"a job on {self._place} cannot be pickled; prepare it in the process that runs it"
            )
        state = {key: value for key, value in vars(self).items() if key not in ("_into", "_fresh")}
        return {**state, "plan": (VERSION, self._into.axes, tuple(self._into.result))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        version, axes, result = vars(self).pop("plan")
        if version != VERSION:
            raise ValueError(f"this job was pickled by armcl {version}, not {VERSION}; prepare it again")
        self._plan(axes, result, self._a, self._b, on_host(result, 0))

    def _rows(self) -> list[tuple[str, str]]:
        into, (shape, strides, _) = self._into, self._layout
        plan, (rule, flipped, channel_axis) = into.plan, into.op
        loops = " x ".join(f"{n} ({step:+}, {to:+})" for n, step, to in reversed(plan.loops))
        dtype = f"{self._change[2]} " if self._change else ""
        rows = [
            ("source", f"{self._dtype_name} {shape}, strides {strides}"),
            ("result", f"{dtype}{into.result.shape}, strides {into.result.strides}"),
        ]
        if flipped:
            rows.append(("flip", f"axes {tuple(into.axes[axis] for axis in flipped)} of the source"))
        if rule and self._change:
            names = " and ".join(CONSTANT_NAMES.get(self._change[0], ()))
            along = "" if channel_axis is None else f" for each position along axis {channel_axis}"
            constants = f", in {rule.work.name}, with {names}{along}" if names else ""
            rows.append(("values", f"{self._name} {self._dtype_name} to {self._change[2]}{constants}"))
        rows.append(("loops", f"{loops}: extent (source, destination stride), in bytes" if loops else "none"))
        if self._overlapped:
            rows.append(
                ("overlap", f"out may share bytes with x, so all goes through {plan.nbytes:,} bytes more")
            )
        return [*rows, *into.program.describe(self._phases)]

    def __repr__(self) -> str:
        return "\n".join(f"{label:<8} {text}" for label, text in self._rows())

    def _repr_html_(self) -> str:
        from armcl._pictures.permutation import draw

        return draw(self._rows(), self._layout[0], self._into.axes)
