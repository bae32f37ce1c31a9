import os

from hypothesis import HealthCheck, settings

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
