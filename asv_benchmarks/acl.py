"""ACL's classes beside the functions that they share kernels with.

Each `track_*` is the ACL call's time over that of its yardstick. The two take turns within one
process, so that a noisy machine slows both alike.
"""

from timeit import Timer

import numba
import numpy as np

import armcl
from armcl import DataType, PaddingSize, PermutationVector, Tensor, TensorInfo, TensorShape, TensorType

ACL_SRC, ACL_DST = TensorType.ACL_SRC, TensorType.ACL_DST
LARGE = {
    "nchw-f32": (TensorShape(224, 224, 64, 8), DataType.F32, PermutationVector(2, 0, 1)),
    "plane-u8": (TensorShape(12000, 8000), DataType.U8, PermutationVector(1, 0)),
}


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


class _Beside:
    """A subclass's `setup` sets the calls `ours` and `yardstick`, and checks that they agree."""

    calls = 1  # In each of the ratio's timings.

    def time_acl(self, *_):
        self.ours()

    def time_yardstick(self, *_):
        self.yardstick()

    def track_ratio(self, *_):
        timers = Timer(self.ours), Timer(self.yardstick)
        ours, yardstick = np.min([[timer.timeit(self.calls) for timer in timers] for _ in range(25)], axis=0)
        return float(ours / yardstick)

    track_ratio.unit = "ratio of times"

    def configure(self, shape, data_type, perm):
        src = padded(shape, data_type)
        dst = padded(armcl.compute_permutation_output_shape(src.info(), perm), data_type)
        kernel, pack = armcl.CpuPermuteKernel(), armcl.ITensorPack({ACL_SRC: src, ACL_DST: dst})
        kernel.configure(src.info(), dst.info(), perm)
        x, out = np.asarray(src), np.asarray(dst)
        axes = perm.to_numpy(x.ndim)
        self.ours = lambda: kernel.run_op(pack, kernel.window())
        self.ours()
        agree(out, x.transpose(axes))
        return x, axes, out


class LargeRunOp(_Beside):
    """`run_op` on padded tensors of about 100 MB, beside `permute` on the same views."""

    params = (tuple(LARGE),)
    param_names = ("tensor",)

    def setup(self, name):
        x, axes, out = self.configure(*LARGE[name])
        self.yardstick = lambda: armcl.permute(x, axes, out=out)


class LargeCopyFrom(_Beside):
    """`copy_from` between padded tensors of about 100 MB, beside `copy` on the same views."""

    params = (tuple(LARGE),)
    param_names = ("tensor",)

    def setup(self, name):
        src, dst = padded(*LARGE[name][:2]), padded(*LARGE[name][:2])
        x, out = np.asarray(src), np.asarray(dst)
        out[...] = 0
        self.ours, self.yardstick = lambda: dst.copy_from(src), lambda: armcl.copy(x, out=out)
        self.ours()
        agree(out, x)


class TinyRunOp(_Beside):
    """A configured `run_op` on 120 floats, `window()` included, beside `permute` on plain arrays."""

    params = (("allocating", "out"),)
    param_names = ("permute",)
    calls = 2000

    def setup(self, kind):
        x, axes, out = self.configure(TensorShape(5, 4, 3, 2), DataType.F32, PermutationVector(2, 0, 1))
        x, out = x.copy(), out.copy() if kind == "out" else None
        self.yardstick = lambda: armcl.permute(x, axes, out=out)


class BulkOffsets(_Beside):
    """`element_offsets` of a million random elements, beside NumPy's unchecked `coords @ strides`."""

    params = ((2, 4, 6), ("C", "F"))
    param_names = ("rank", "order")

    def setup(self, rank, order):
        info = TensorInfo(TensorShape(*[31, 17, 13, 11, 7, 5][:rank]), 1, DataType.F32)
        strides = np.array(info.strides_in_bytes().to_numpy())
        coords = np.random.default_rng(0).integers(0, info.tensor_shape().to_numpy(), (1_000_000, rank))
        coords = np.asarray(coords, order=order)
        self.ours, self.yardstick = lambda: armcl.element_offsets(info, coords), lambda: coords @ strides
        agree(self.ours(), self.yardstick())


class WindowKernel(_Beside):
    """A jitted function over the window of a padded 1080p image, beside loops written for it by hand."""

    def setup(self):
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
        self.ours = lambda: armcl.execute_window_kernel(window, brighten, src, dst)
        self.yardstick = lambda: by_hand(x, out)
        self.ours()
        agree(out, np.minimum(x, 215) + 40)
        self.yardstick()
