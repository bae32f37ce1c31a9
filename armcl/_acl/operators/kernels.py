"""Kernels: configured once from infos, then run on any tensors that match, over any part of a window."""

from collections.abc import Sequence

from armcl._acl.core.arguments import expect
from armcl._acl.core.dimensions import PermutationVector, Slots
from armcl._acl.core.geometry import Ranges, whole
from armcl._acl.core.info import ITensorInfo
from armcl._acl.core.info_helpers import auto_init_if_empty
from armcl._acl.core.regions import BorderSize
from armcl._acl.core.status import Status, status_of
from armcl._acl.core.window import Window
from armcl._acl.runtime.host import move_on_host
from armcl._acl.runtime.movement import check_copy, check_permute, resolve, result_of
from armcl._acl.runtime.pack import ITensorPack, TensorType
from armcl._acl.runtime.tensor import ITensor

_SRC, _DST = int(TensorType.ACL_SRC), int(TensorType.ACL_DST)


class MovementKernel:
    """What a kernel that permutes or copies keeps between `configure` and `run_op`, on any device."""

    _shape: Slots = ()
    _perm: Slots = ()
    _ranges: Ranges = ()

    def name(self) -> str:
        return type(self).__name__

    def is_parallelisable(self) -> bool:
        """True: the parts of any split of the window add up to the whole."""
        return True

    def border_size(self) -> BorderSize:
        """Empty: nothing outside the elements is read or written."""
        return BorderSize()

    def is_window_configured(self) -> bool:
        return bool(self._ranges)

    def window(self) -> Window:
        """A copy of the kernel's window, which covers the source."""
        if not self._ranges:
            raise self._unconfigured()
        window = object.__new__(Window)
        window._ranges = self._ranges
        return window

    def _configure(self, src: ITensorInfo, dst: ITensorInfo, perm: PermutationVector) -> None:
        auto_init_if_empty(dst, result_of(src, perm))
        self._shape, self._perm, self._ranges = src._shape._slots, perm._complete(), whole(src._shape._slots)

    def _operands(self, tensors: ITensorPack, window: Window) -> tuple[ITensor, ITensor]:
        """The source and the destination of one run."""
        if not self._ranges:
            raise self._unconfigured()
        if type(tensors) is not ITensorPack or type(window) is not Window:
            expect(tensors, ITensorPack, "tensors")
            expect(window, Window, "window")
        src, dst = tensors._readable.get(_SRC), tensors._writable.get(_DST)
        if src is None or dst is None:
            missing = "tensor under ACL_SRC" if src is None else "writable tensor under ACL_DST"
            raise ValueError(f"{self.name()}.run_op: the pack has no {missing}")
        return src, dst

    def _unconfigured(self) -> RuntimeError:
        return RuntimeError(f"{self.name()} is not configured; call configure first")


class CpuMovementKernel(MovementKernel):
    def run_op(self, tensors: ITensorPack, window: Window, info: object = None) -> None:
        """Move the source's elements that lie in `window`, which is all or part of `window()`, collapsed or
        not.

        The tensors may have other padding than `configure` saw. Large windows are shared among
        threads, and threads of your own may each run a part. `info`, ACL's ThreadInfo, is not needed.
        """
        src, dst = self._operands(tensors, window)
        (have, src_memory), (want, dst_memory) = src._located("src"), dst._located("dst")
        for run in resolve(
            self._shape, self._perm, have, src_memory.nbytes, want, dst_memory.nbytes, window._ranges
        ):
            move_on_host(run, src_memory, dst_memory)


class CpuPermuteKernel(CpuMovementKernel):
    """`dst[c permuted] = src[c]`, for any permutation of up to six dimensions and any element size."""

    @staticmethod
    def validate(src: ITensorInfo, dst: ITensorInfo, perm: PermutationVector) -> Status:
        """Whether `configure` would accept these. It raises nothing and changes nothing."""
        return status_of("CpuPermuteKernel.validate", check_permute, src, dst, perm)

    def configure(self, src: ITensorInfo, dst: ITensorInfo, perm: PermutationVector) -> None:
        """Raise what `validate` reports; otherwise fill `dst` if it is empty, and set the window."""
        self.validate(src, dst, perm).throw_if_error()
        self._configure(src, dst, perm)


class CpuCopyKernel(CpuMovementKernel):
    """`dst[c] = src[c]`, between tensors of one shape and type, whatever their strides.

    `padding`, ACL's `PaddingList`, may hold only zeros. To copy into part of a tensor, use a `SubTensor`.
    """

    @staticmethod
    def validate(src: ITensorInfo, dst: ITensorInfo, padding: Sequence[tuple[int, int]] = ()) -> Status:
        """Whether `configure` would accept these. It raises nothing and changes nothing."""
        return status_of("CpuCopyKernel.validate", check_copy, src, dst, padding)

    def configure(self, src: ITensorInfo, dst: ITensorInfo, padding: Sequence[tuple[int, int]] = ()) -> None:
        """Raise what `validate` reports; otherwise fill `dst` if it is empty, and set the window."""
        self.validate(src, dst, padding).throw_if_error()
        self._configure(src, dst, PermutationVector())
