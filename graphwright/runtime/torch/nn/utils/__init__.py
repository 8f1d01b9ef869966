"""``torch.nn.utils``."""

from typing import Any

from graphwright.runtime.torch.core.errors import missing
from graphwright.runtime.torch.nn.utils import rnn as rnn


def __getattr__(name: str) -> Any:
    raise missing("torch.nn.utils", name)
