"""What ``graphwright.runtime.torch`` shows is public for good, so it must all be torch's."""

import importlib
import pkgutil

import pytest

from graphwright.errors import GraphwrightError
from graphwright.runtime import torch as ours

MODULES = [
    ours.__name__,
    *(m.name for m in pkgutil.walk_packages(ours.__path__, f"{ours.__name__}.")),
]


@pytest.mark.parametrize("name", MODULES)
def test_a_module_holds_only_names_of_torch(name):
    own = importlib.import_module(name)
    real = importlib.import_module(name.removeprefix("graphwright.runtime."))
    assert [x for x in dir(own) if not x.startswith("_") and not hasattr(real, x)] == []
    with pytest.raises(GraphwrightError, match=f"has no {real.__name__}.absent"):
        _ = own.absent
