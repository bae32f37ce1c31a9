import os

import pytest
from hypothesis import HealthCheck, settings

import armcl

# Seeded and quick. ARMCL_TEST_EXAMPLES=5000 searches further, from a fresh seed.
_EXAMPLES = os.environ.get("ARMCL_TEST_EXAMPLES")
settings.register_profile(
    "armcl",
    max_examples=int(_EXAMPLES or 200),
    derandomize=not _EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("armcl")


def pytest_collection_modifyitems(items):
    """PyPI's PoCL cannot compile for a processor newer than it is. Only CI insists on another device."""
    on_gpu = [item for item in items if "gpu" in (item.path.parent.name, item.path.stem)]
    if on_gpu and "CI" not in os.environ:
        try:
            import pyopencl.array

            armcl.permute(pyopencl.array.empty(armcl.CLScheduler.get().queue(), (2, 2), "u1"))
        except Exception as error:  # Any other is for the tests to report.
            for item in on_gpu if "older than the processor" in str(error) else ():
                item.add_marker(pytest.mark.skip(reason=str(error).partition(" It reported")[0]))
