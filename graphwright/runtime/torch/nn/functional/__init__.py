"""``torch.nn.functional``: the layers as functions."""
# ruff: noqa: F403

from typing import Any

from graphwright.runtime.torch.core.errors import missing
from graphwright.runtime.torch.nn.functional.activations import *
from graphwright.runtime.torch.nn.functional.convolution import *
from graphwright.runtime.torch.nn.functional.dense import *
from graphwright.runtime.torch.nn.functional.dropping import *
from graphwright.runtime.torch.nn.functional.losses import *
from graphwright.runtime.torch.nn.functional.normalization import *
from graphwright.runtime.torch.nn.functional.padding import *
from graphwright.runtime.torch.nn.functional.pooling import *
from graphwright.runtime.torch.nn.functional.resizing import *
from graphwright.runtime.torch.nn.functional.sampling import *


def __getattr__(name: str) -> Any:
    raise missing("torch.nn.functional", name)
