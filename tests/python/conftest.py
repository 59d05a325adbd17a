from hypothesis import HealthCheck, settings

from hexglass.testing import npu

__all__ = ["npu"]

# Each example compiles a model, and `npu` keeps nothing from one model to the next.
settings.register_profile(
    "hexglass",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("hexglass")
