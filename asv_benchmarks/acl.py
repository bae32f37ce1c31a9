"""ACL's classes beside the functions that they share kernels with: `python -m asv_benchmarks.acl`.

Each figure is the ACL call's time over that of its yardstick. The two take turns within one process, so that
a noisy machine slows both alike.
"""

from functools import partial
from timeit import Timer

import numba
import numpy as np

import armcl
from armcl import DataType, PaddingSize, PermutationVector, Tensor, TensorInfo, TensorShape, TensorType

from .tracks import report

ACL_SRC, ACL_DST = TensorType.ACL_SRC, TensorType.ACL_DST
TO_NHWC = PermutationVector(2, 0, 1)


def agree(got, expected):
    if got.tobytes() != expected.tobytes():
        raise AssertionError("the result is wrong")


def padded(shape, data_type):
    tensor = Tensor()
    tensor.allocator().init(TensorInfo(shape, 1, data_type))
    tensor.info().extend_padding(PaddingSize(1, 3, 2, 5))
    tensor.allocator().allocate()
    tensor.buffer()[:] = np.random.default_rng(0).integers(0, 256, tensor.buffer().size, np.uint8)
    return tensor


def ratio(ours, yardstick, calls=1):
    timers = Timer(ours), Timer(yardstick)
    best = np.min([[timer.timeit(calls) for timer in timers] for _ in range(25)], axis=0)
    return float(best[0] / best[1])


class Padded:
    """Calls on padded float32 tensors, beside the function on arrays that does the same to their views."""

    params, param_names = (("100MB", "120floats"),), ("size",)
    unit = "times as long"

    def tensors(self, size, result):
        """A source, a destination of the shape `result(w, h, c, n)`, and the calls in one timing."""
        extents, calls = ((224, 224, 64, 8), 1) if size == "100MB" else ((5, 4, 3, 2), 2000)
        return *[padded(TensorShape(*shape), DataType.F32) for shape in (extents, result(*extents))], calls

    def track_run_op(self, size):
        src, dst, calls = self.tensors(size, lambda w, h, c, n: (c, w, h, n))
        kernel, pack = armcl.CpuPermuteKernel(), armcl.ITensorPack({ACL_SRC: src, ACL_DST: dst})
        kernel.configure(src.info(), dst.info(), TO_NHWC)
        x, out = np.asarray(src), np.asarray(dst)
        kernel.run_op(pack, kernel.window())
        agree(out, x.transpose(0, 2, 3, 1))
        permute = partial(armcl.permute, x, (0, 2, 3, 1), out=out)
        return ratio(lambda: kernel.run_op(pack, kernel.window()), permute, calls)

    def track_concatenate(self, size):
        src, dst, calls = self.tensors(size, lambda w, h, c, n: (w, h, 2 * c, n))
        function, x, out = armcl.NEConcatenateLayer(), np.asarray(src), np.asarray(dst)
        function.configure([src, src], dst, 2)
        function.run()
        agree(out, np.concatenate([x, x], 1))
        return ratio(function.run, partial(armcl.concatenate, [x, x], 1, out=out), calls)


class Loops:
    unit = "times as long"

    def track_offsets(self):
        """`element_offsets` of a million random elements, beside NumPy's unchecked `coords @ strides`."""
        info = TensorInfo(TensorShape(31, 17, 13, 11), 1, DataType.F32)
        strides = np.array(info.strides_in_bytes().to_numpy())
        coords = np.random.default_rng(0).integers(0, info.tensor_shape().to_numpy(), (1_000_000, 4))
        agree(armcl.element_offsets(info, coords), coords @ strides)
        return ratio(partial(armcl.element_offsets, info, coords), lambda: coords @ strides)

    def track_window_kernel(self):
        """A jitted function over the window of a padded 1080p image, beside loops written for it by hand."""

        @numba.njit
        def brighten(coords, src, dst):
            dst[0] = min(src[0] + 40, 255)

        @numba.njit
        def by_hand(src, dst):
            for y in range(src.shape[0]):
                for x in range(src.shape[1]):
                    dst[y, x] = min(src[y, x] + 40, 255)

        src, dst = (padded(TensorShape(1920, 1080), DataType.U8) for _ in range(2))
        window, x, out = armcl.calculate_max_window(src.info()), np.asarray(src), np.asarray(dst)
        ours = partial(armcl.execute_window_kernel, window, brighten, src, dst)
        ours()
        agree(out, np.minimum(x, 215) + 40)
        return ratio(ours, partial(by_hand, x, out))


if __name__ == "__main__":
    report(Padded, Loops)
