import os
import warnings
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

import armcl

# PoCL's optimiser takes longer than all the GPU tests themselves. Set this to nothing to run it.
os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")

# Seeded and quick. ARMCL_TEST_EXAMPLES=5000 searches further, from a fresh seed.
_EXAMPLES = os.environ.get("ARMCL_TEST_EXAMPLES")
settings.register_profile(
    "armcl",
    max_examples=int(_EXAMPLES or 120),
    derandomize=not _EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("armcl")


def pytest_collection_modifyitems(items):
    """PyPI's PoCL cannot compile for a processor newer than it is. ARMCL_TEST_OPENCL=1 forbids skipping."""
    on_gpu = [item for item in items if "gpu" in (item.path.parent.name, item.path.stem)]
    if on_gpu and "ARMCL_TEST_OPENCL" not in os.environ and not compiles_an_empty_kernel():
        for item in on_gpu:
            item.add_marker(pytest.mark.skip(reason="the OpenCL driver cannot compile even an empty kernel"))


def compiles_an_empty_kernel():
    """None of armcl's source takes part, so no fault of its kernels can pass for the driver's."""
    if not find_spec("pyopencl"):
        return True  # The tests will say what is missing.
    import pyopencl

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pyopencl.CompilerWarning)
            pyopencl.Program(armcl.CLScheduler.get().queue().context, "__kernel void empty() {}").build()
    except pyopencl.Error:
        return False
    except RuntimeError:  # There is no device, which is also for the tests to say.
        pass
    return True
