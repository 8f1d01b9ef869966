"""``torch.nn``: modules and layers."""
# ruff: noqa: F403

from typing import Any

from graphwright.runtime.torch.core.errors import missing
from graphwright.runtime.torch.nn.containers import *
from graphwright.runtime.torch.nn.module import *
from graphwright.runtime.torch.nn.parameter import *


def __getattr__(name: str) -> Any:
    raise missing("torch.nn", name)
