"""A prepared job as a value in a user's `@njit` function, where `job(x, out)` checks and runs its script.

All jobs have one type, so a function compiles once for any of them, and no address enters its cached code.
Compiled code holds a loan: a list of the job, and then any errors that Numba's own threads would drop.
"""

import hashlib
import inspect
import re
import sys
from typing import Any, NoReturn

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed, lower_builtin, lower_constant
from numba.core.registry import cpu_target
from numba.extending import NativeValue, box, models, register_model, unbox
from numba.np.numpy_support import as_dtype

from armcl._cpu.emit import I8, I64, WORD, Emitter
from armcl._cpu.records import at, emitted_at
from armcl._cpu.runtime.jit import _DIGEST
from armcl._cpu.script import ArrayForm, ScriptTable, fits, run_anywhere

BAD_X, BAD_OUT, NO_MEMORY, RAN = range(4)  # How a call ends.
_LACKING = re.compile(r"[<>][iuf]|b?float(16|8|4)|u?int[24]$")  # Numbers that Numba has no arrays of.
_WORDS = types.UniTuple(WORD, 3)  # The script's address, and the codes of both dtypes.
_CALL = inspect.signature(lambda x, out: None)
_globals: dict[int, list[Any]] = {}  # Loans to compiled functions, whose code is never unloaded.


class Given(ArrayForm):
    """An array of the user's function. `code` stands for its dtype."""

    data: int
    code: int


class Native:
    """A job's face to compiled code. `sides` has the layout and the name of the dtype of `x` and `out`."""

    def __init__(self, name: str, address: int, *sides: tuple[Any, str]) -> None:
        self._name = name
        self._sides = [
            (shape, f"uint{8 * size}" if _LACKING.match(dtype) else dtype, strides)
            for (shape, strides, size), dtype in sides
        ]
        self.words = address, *[_code(dtype) for _, dtype, _ in self._sides]

    def refuse(self, loan: list[Any], dropped: int, end: int, *found: tuple[Any, ...]) -> NoReturn:
        """`found` is the shape, dtype and strides of each side. `dropped` is set on a thread of `prange`."""
        error: Exception = MemoryError(f"{self._name}: cannot allocate scratch memory")
        if end != NO_MEMORY:
            name, facts = ("x", "out")[end], ("shape", "dtype", "byte strides")
            pairs = zip(facts, found[end], self._sides[end], strict=True)
            what, have, want = next(pair for pair in pairs if pair[1] != pair[2])
            error = ValueError(
                f"{self._name}: {name} has {what} {have}, but the job was prepared for {what} {want}; "
                f"prepare another with such an {name}"
            )
        if dropped:
            loan[1:] = [error]
            sys.excepthook(type(error), error, None)  # Only an argument's loan is looked at again.
        raise error


def _code(dtype: str) -> int:
    """The same in every process."""
    return int.from_bytes(hashlib.sha256(dtype.encode()).digest()[:7], "little")


class JobType(types.Callable):  # type: ignore[misc]
    def __init__(self) -> None:
        # Numba's cache does not see a change in armcl's source, but it does see a change of type.
        super().__init__(f"armcl.Job({_DIGEST})")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        try:
            x, out = _CALL.bind(*args, **kws).args
        except TypeError:
            raise TypingError(
                "in compiled code, a job is called as job(x, out); allocate out first"
            ) from None
        if not (isinstance(x, types.Array) and isinstance(out, types.Array)):
            raise TypingError(f"a job's x and out must be arrays, not {x} and {out}")
        if not out.mutable:
            raise TypingError("a job's out is read-only; pass a writable array, which no global is in Numba")
        return out(x, out).replace(recvr=self, pysig=_CALL)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> Any:
        return JobType


JOB = JobType()


@register_model(JobType)
class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: JobType) -> None:
        fields = [("words", _WORDS), ("loan", types.voidptr), ("owner", types.MemInfoPointer(types.voidptr))]
        super().__init__(manager, kind, fields)


@unbox(JobType)  # type: ignore[untyped-decorator]
def _unbox(kind: JobType, job: Any, c: Any) -> Any:
    build, api = c.builder, c.pyapi
    value, native = (
        cgutils.create_struct_proxy(kind)(c.context, build),
        api.object_getattr_string(job, "_native"),
    )
    with cgutils.if_likely(build, cgutils.is_not_null(build, native)):
        listed, loan = api.object_getattr_string(native, "words"), api.list_pack([job])
        value.words, value.loan = c.unbox(_WORDS, listed).value, loan
        value.owner = api.nrt_meminfo_new_from_pyobject(loan, loan)
        for reference in (native, listed, loan):
            api.decref(reference)

    def raise_dropped() -> None:
        """As Numba does with an error on the calling thread of `prange`."""
        dropped = build.icmp_signed(">", api.list_size(value.loan), I64(1))
        with cgutils.if_unlikely(build, build.and_(dropped, cgutils.is_null(build, api.err_occurred()))):
            error = api.list_getitem(value.loan, I64(1))
            api.err_set_object(api.get_type(error), error)

    return NativeValue(value._getvalue(), cgutils.is_null(build, native), raise_dropped)


@box(JobType)  # type: ignore[untyped-decorator]
def _box(kind: JobType, value: Any, c: Any) -> Any:
    job = c.pyapi.list_getitem(cgutils.create_struct_proxy(kind)(c.context, c.builder, value).loan, I64(0))
    c.pyapi.incref(job)
    c.context.nrt.decref(c.builder, kind, value)
    return job


@lower_constant(JobType)  # type: ignore[untyped-decorator]
def _global(context: Any, builder: Any, kind: JobType, job: Any) -> Any:
    """Numba sees an address in the code, and declines to cache it."""
    value = cgutils.create_struct_proxy(kind)(context, builder)
    value.words = cgutils.pack_array(builder, [I64(word) for word in job._native.words])
    value.loan = context.add_dynamic_addr(builder, id(_globals.setdefault(id(job), [job])), "armcl job")
    return value._getvalue()


@lower_builtin(JobType, JobType, types.Array, types.Array)  # type: ignore[untyped-decorator]
def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    job, sides, found = cgutils.create_struct_proxy(JOB)(context, builder, values[0]), [], []
    for kind, value in zip(signature.args[1:], values[1:], strict=True):
        array, dtype = context.make_array(kind)(context, builder, value), str(as_dtype(kind.dtype))
        shape, strides = (
            cgutils.unpack_tuple(builder, part, kind.ndim) for part in (array.shape, array.strides)
        )
        memory = builder.ptrtoint(cgutils.alloca_once(builder, I64, Given.nbytes // 8), I64)
        given = emitted_at(builder, Given, memory)
        given.data, given.code, given.rank = (
            builder.ptrtoint(array.data, I64),
            I64(_code(dtype)),
            I64(kind.ndim),
        )
        given.shape = builder.ptrtoint(cgutils.alloca_once_value(builder, array.shape), I64)
        given.strides = builder.ptrtoint(cgutils.alloca_once_value(builder, array.strides), I64)
        sides.append(memory)
        found.append((shape, dtype, strides))
    end = context.compile_internal(builder, _checked_run, WORD(_WORDS, WORD, WORD), [job.words, *sides])
    with cgutils.if_unlikely(builder, builder.icmp_signed("!=", end, I64(RAN))):
        _emit_refusal(context.get_python_api(builder), job.loan, end, found)
        context.call_conv.return_exc(builder)
    return impl_ret_borrowed(context, builder, signature.return_type, values[2])


def _checked_run(job: tuple[int, int, int], x_address: int, out_address: int) -> int:
    address, x_code, out_code = job
    script, x, out = at(ScriptTable, address), at(Given, x_address), at(Given, out_address)
    if x.code != x_code or x.rank != script.src.rank or not fits(script.src, x.shape, x.strides):
        return BAD_X
    if out.code != out_code or out.rank != script.dst.rank or not fits(script.dst, out.shape, out.strides):
        return BAD_OUT
    return NO_MEMORY if run_anywhere(script, x.data, out.data) else RAN


def _emit_refusal(api: Any, loan: Any, end: Any, found: list[tuple[Any, str, Any]]) -> None:
    """Take the GIL and call `Native.refuse`. Python knows nothing of the threads that Numba starts."""
    build, made = api.builder, []

    def new(reference: Any) -> Any:
        made.append(reference)
        return reference

    def text(string: str) -> Any:
        return new(api.string_from_string(api.context.insert_const_string(build.module, string)))

    def integers(values: list[Any]) -> Any:
        return new(api.tuple_pack([new(api.long_from_longlong(value)) for value in values]))

    dropped = cgutils.is_null(
        build, Emitter(build).external("PyGILState_GetThisThreadState", I8.as_pointer())
    )
    gil = api.gil_ensure()
    sides = [
        new(api.tuple_pack([integers(shape), text(dtype), integers(strides)]))
        for shape, dtype, strides in found
    ]
    native = new(api.object_getattr_string(api.list_getitem(loan, I64(0)), "_native"))
    api.call_method(
        native, "refuse", [loan, new(api.bool_from_bool(dropped)), new(api.long_from_longlong(end)), *sides]
    )
    for reference in made:
        api.decref(reference)
    api.gil_release(gil)


# This module is first imported while Numba types a function that names a job, when it has already looked for
# new lowerings.
cpu_target.target_context.refresh()
