"""Function objects: a kernel bound to its tensors."""

from collections.abc import Callable
from typing import Any, ClassVar

from armcl._acl.core.dimensions import PermutationVector
from armcl._acl.operators.kernels import CpuPermuteKernel
from armcl._acl.runtime.pack import ITensorPack, TensorType
from armcl._acl.runtime.tensor import ITensor, as_tensor


class KernelFunction:
    """Runs a kernel over its whole window. A subclass names the kernel and spells out `configure`."""

    _Kernel: ClassVar[Callable[[], Any]]
    _bound: tuple[Any, ITensorPack] | None = None

    def prepare(self) -> None:
        """Nothing needs preparing; ported code may call it all the same."""

    def run(self) -> None:
        """Read the input as it is now, and write the output."""
        if self._bound is None:
            raise RuntimeError(f"{type(self).__name__} is not configured; call configure first")
        kernel, pack = self._bound
        kernel.run_op(pack, kernel.window())

    def _bind(self, input: ITensor, output: ITensor, *settings: Any, **named: Any) -> None:
        kernel = type(self)._Kernel()
        kernel.configure(
            as_tensor(input, "input").info(), as_tensor(output, "output").info(), *settings, **named
        )
        self._bound = kernel, ITensorPack({TensorType.ACL_SRC: input, TensorType.ACL_DST: output})


class NEPermute(KernelFunction):
    """Permute one tensor into another.

    >>> import numpy as np
    >>> from armcl import Tensor
    >>> nchw, nhwc = Tensor.from_numpy(np.zeros((2, 3, 48, 64), np.float32)), Tensor()
    >>> function = NEPermute()
    >>> function.configure(nchw, nhwc, PermutationVector(2, 0, 1))
    >>> nhwc.allocator().allocate()
    >>> function.run()
    >>> np.asarray(nhwc).shape
    (2, 48, 64, 3)
    """

    _Kernel = CpuPermuteKernel
    validate = staticmethod(CpuPermuteKernel.validate)

    def configure(self, input: ITensor, output: ITensor, perm: PermutationVector) -> None:
        """Bind the tensors, and fill the output's info if it is empty. They need no memory until `run`."""
        self._bind(input, output, perm)
