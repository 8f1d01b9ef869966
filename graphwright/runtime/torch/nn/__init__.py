"""``torch.nn``: modules and layers."""
# ruff: noqa: F403

from typing import Any

from graphwright.runtime.torch.core.errors import missing
from graphwright.runtime.torch.nn import functional as functional
from graphwright.runtime.torch.nn import init as init
from graphwright.runtime.torch.nn import utils as utils
from graphwright.runtime.torch.nn.attention import *
from graphwright.runtime.torch.nn.containers import *
from graphwright.runtime.torch.nn.layers import *
from graphwright.runtime.torch.nn.module import *
from graphwright.runtime.torch.nn.parameter import *
from graphwright.runtime.torch.nn.recurrent import *
from graphwright.runtime.torch.nn.transformer import *


def __getattr__(name: str) -> Any:
    raise missing("torch.nn", name)
