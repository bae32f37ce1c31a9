"""The permute kernel and its function object on OpenCL, through the path that `armcl.permute` takes."""

from math import prod
from typing import Any

from armcl._acl.core.arguments import integer, is_many
from armcl._acl.core.dimensions import PermutationVector
from armcl._acl.core.geometry import IDENTITY
from armcl._acl.core.info import ITensorInfo
from armcl._acl.core.status import Status, status_of
from armcl._acl.core.window import Window
from armcl._acl.operators.functions import KernelFunction
from armcl._acl.operators.kernels import MovementKernel
from armcl._acl.runtime.cl_runtime import CLCompileContext, CLScheduler, as_cl
from armcl._acl.runtime.cl_tensor import on_device
from armcl._acl.runtime.movement import PARTS_OVERLAP, check_permute, resolve
from armcl._acl.runtime.pack import ITensorPack
from armcl._jobs.overlap import overlaps
from armcl._jobs.work import move


def _split(call: str, names: tuple[str, ...], given: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
    """The compile context or None, then the other arguments: ACL overloads on a leading context."""
    order = ("compile_context", *names)
    leading = len(given) + len(named) > len(names) and "compile_context" not in named
    found = dict(zip(order if leading else names, given, strict=False), **named)
    context = found.pop("compile_context", None)
    if sorted(found) != sorted(names) or len(given) + len(named) > len(order):
        raise TypeError(f"{call} takes ({', '.join(names)}), with or without a compile context before them")
    if context is not None and not isinstance(context, CLCompileContext):
        raise TypeError(f"compile_context must be a CLCompileContext, not {type(context).__name__}")
    return [context, *[found[name] for name in names]]


class ClPermuteKernel(MovementKernel):
    """`dst[c permuted] = src[c]` on CLTensors, for any permutation of up to six dimensions."""

    _hint: tuple[int, ...] | None = None

    @staticmethod
    def validate(src: ITensorInfo, dst: ITensorInfo, perm: PermutationVector) -> Status:
        """Whether `configure` would accept these. It raises nothing, changes nothing and needs no device."""
        return status_of("ClPermuteKernel.validate", check_permute, src, dst, perm)

    def configure(self, *arguments: Any, **named: Any) -> None:
        """`configure(compile_context, src, dst, perm)`, or `configure(src, dst, perm)`.

        Raise what `validate` reports; otherwise fill `dst` if it is empty, and set the window. With a
        compile context the program is built now, and without one at the first run.
        """
        context, src, dst, perm = _split(
            "ClPermuteKernel.configure", ("src", "dst", "perm"), arguments, named
        )
        self.validate(src, dst, perm).throw_if_error()
        if context:
            context._device.build()
        self._configure(src, dst, perm)

    def lws_hint(self) -> tuple[int, ...] | None:
        """The local work size that was asked for, or None if armcl chooses."""
        return self._hint

    def set_lws_hint(self, lws_hint: Any) -> None:
        """Ask for a local work size: up to three extents, of which only the product counts, or None.

        As in ACL, a hint that the device cannot meet is ignored. No hint changes the result.
        """
        extents = () if lws_hint is None else tuple(lws_hint) if is_many(lws_hint) else (lws_hint,)
        if len(extents) > 3:
            raise ValueError(f"lws_hint has at most 3 extents, not {extents}")
        self._hint = tuple(integer(extent, "an extent of lws_hint", 1) for extent in extents) or None

    def run_op(self, tensors: ITensorPack, window: Window, queue: Any = None) -> None:
        """Queue the move of the source's elements in `window`, which is all or part of `window()`.

        `queue` is a `pyopencl.CommandQueue`, by default the scheduler's. This does not wait for the device.
        """
        src, dst = self._operands(tensors, window)
        (have, src_memory), (want, dst_memory) = on_device(src, "src"), on_device(dst, "dst")
        queue = CLScheduler.get().queue() if queue is None else as_cl(queue, "CommandQueue", "queue")
        src_bytes, dst_bytes = (memory.nbytes if memory else 0 for memory in (src_memory, dst_memory))
        for run in resolve(self._shape, self._perm, have, src_bytes, want, dst_bytes, window._ranges):
            part, src_offset, room, dst_offset = run.placement
            if part.empty:
                continue
            if run.risky.start < run.risky.stop and overlaps(
                src_memory.operand("src", have.offset, have.layout(), None, queue),
                dst_memory.operand("dst", want.offset, want.layout(), None, queue),
            ):
                raise ValueError(PARTS_OVERLAP)
            read = src_memory.operand("src", src_offset, part, None, queue).for_reading()
            written = dst_memory.operand("dst", dst_offset, room, None, queue).for_writing()
            written.device.build()
            lanes = prod(self._hint or (0,))
            move(
                read, IDENTITY[: len(part.shape)], written, lanes=lanes * (lanes <= written.device.most_lanes)
            )


class CLPermute(KernelFunction):
    """Permute one CLTensor into another, on the scheduler's queue."""

    _Kernel = ClPermuteKernel
    validate = staticmethod(ClPermuteKernel.validate)

    def configure(self, *arguments: Any, **named: Any) -> None:
        """`configure(input, output, perm)`, with or without a compile context before them.

        Bind the tensors, and fill the output's info if it is empty. They need no memory until `run`.
        """
        context, *bound = _split("CLPermute.configure", ("input", "output", "perm"), arguments, named)
        self._bind(*bound, compile_context=context or CLCompileContext())

    def run(self) -> None:
        """Queue the permutation. `CLScheduler.get().sync()` or the output's `map()` waits for it."""
        super().run()
        CLScheduler.get().queue().flush()
