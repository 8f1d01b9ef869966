"""The common layers, with torch's constructors, attributes and state-dict keys."""
# ruff: noqa: F403

from graphwright.runtime.torch.nn.layers.convolution import *
from graphwright.runtime.torch.nn.layers.dense import *
from graphwright.runtime.torch.nn.layers.normalization import *
from graphwright.runtime.torch.nn.layers.stateless import *
