import os
import tempfile
from pathlib import Path

import pytest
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

# These test what leads to the generated C, and the others test that C as users build it.
UNOPTIMISED = {"api", "cli", "frontends", "mutation", "outputs", "quantization", "verification"}
UNOPTIMISED |= {"test_large.py", "test_package.py", "test_portability.py", "test_saving_over.py"}


@pytest.fixture(autouse=True)
def compile_quickly(request):
    """Without the optimiser, the C compiler takes much less time."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.relative_to(Path(__file__).parent).parts[0] in UNOPTIMISED:
            patch.setenv("GRAPHWRIGHT_CFLAGS", "-O0")
        yield
