import os
import tempfile

from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.commands"]

# Tests neither read nor fill the user's cache of compiled models.
_cache = tempfile.TemporaryDirectory(prefix="graphwright-tests-")
os.environ["GRAPHWRIGHT_CACHE"] = _cache.name
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
