"""The CL classes of ACL's functions, on the cases of the NE ones."""

import numpy as np
import pyopencl as cl
import pytest
from acl_tools import make_info, make_tensor, refused
from either_device import OnEitherDevice
from hypothesis import given, settings
from hypothesis import strategies as st
from movements import CASES, Device, check

import armcl
from armcl import CLCompileContext, CLScheduler, PaddingMode

CL = Device("CL")


class TestOnOpenCL(OnEitherDevice):
    device = CL


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=settings().max_examples // 10)
@given(data=st.data())
def test_a_function_gives_what_numpy_gives(name, data):
    check(CL, name, data.draw)


def test_every_ne_function_has_a_cl_twin():
    twins = [{name[2:] for name in armcl.__all__ if name.startswith(prefix)} for prefix in ("NE", "CL")]
    assert set(CASES) < twins[0] < twins[1]


@pytest.mark.parametrize("by_name", [False, True])
def test_a_compile_context_may_come_first(by_name):
    src, dst, function, context = CL.holding([1, 2]), CL.holding([0] * 4), armcl.CLTile(), CLCompileContext()
    if by_name:
        function.configure(src, dst, multiples=[2], compile_context=context)
    else:
        function.configure(context, src, dst, [2])
    function.run()
    assert CL.values(dst).tolist() == [1, 2, 1, 2]


def test_a_tensor_that_the_device_may_not_use_is_named():
    x, output = CL.holding([1]), CL.holding([0, 0])
    with refused(TypeError, "inputs_vector[1] is a Tensor in host memory"):
        CL.run("ConcatenateLayer", [x, make_tensor((1,), "U8")], output, 0)
    x.map()
    with refused(RuntimeError, "inputs_vector[0] is mapped"):
        CL.run("ConcatenateLayer", [x, x], output, 0)
    assert not CL.values(output).any()


def test_an_output_may_be_write_only_but_not_an_input():
    x = CL.declare(make_info((3,), "U8"))
    x.allocator().import_memory(cl.Buffer(CLScheduler.get().context(), cl.mem_flags.WRITE_ONLY, 3))
    CL.run("PadLayer", CL.holding([1, 2]), x, [(0, 1)], 0, PaddingMode.REFLECT)
    assert CL.values(x).tolist() == [1, 2, 1]
    with refused(ValueError, "input is in a WRITE_ONLY buffer"):
        CL.result("Copy", x)


def test_the_kernel_takes_part_of_a_collapsed_window():
    a, kernel = np.arange(1, 25).reshape(2, 3, 4), armcl.ClPermuteKernel()
    src, dst = CL.holding(a, padding=(1, 1, 1, 1)), CL.holding(a.swapaxes(1, 2) * 0)
    kernel.configure(src.info(), dst.info(), armcl.PermutationVector(1, 0))
    window = kernel.window().collapse(kernel.window(), 0).split_window(0, 2, 5)
    kernel.run_op(armcl.ITensorPack({armcl.TensorType.ACL_SRC: src, armcl.TensorType.ACL_DST: dst}), window)
    assert np.array_equal(CL.values(dst), np.where((a > 10) & (a <= 15), a, 0).swapaxes(1, 2))
