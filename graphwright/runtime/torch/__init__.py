"""PyTorch's API for inference, on graphwright's strided tensor and IR ops. It has no autograd.

The same functions compute eagerly and, inside a trace, record nodes.
"""
# ruff: noqa: F403

from typing import Any

from graphwright.runtime.torch import fft as fft
from graphwright.runtime.torch import linalg as linalg
from graphwright.runtime.torch import nn as nn
from graphwright.runtime.torch import special as special
from graphwright.runtime.torch.basics import *
from graphwright.runtime.torch.complex_numbers import *
from graphwright.runtime.torch.core.errors import missing
from graphwright.runtime.torch.core.tensor import Size as Size
from graphwright.runtime.torch.core.tensor import Tensor as Tensor
from graphwright.runtime.torch.creation import *
from graphwright.runtime.torch.indexing import *
from graphwright.runtime.torch.linear_algebra import *
from graphwright.runtime.torch.pointwise import *
from graphwright.runtime.torch.recurrent import *
from graphwright.runtime.torch.reductions import *
from graphwright.runtime.torch.shaping import *
from graphwright.runtime.torch.spectrogram import *
from graphwright.runtime.torch.views import *


def __getattr__(name: str) -> Any:
    raise missing("torch", name)
