"""Tensors that share their base's storage, with torch's strides and offsets."""
# ruff: noqa: F403

from graphwright.runtime.torch.views.axes import *
from graphwright.runtime.torch.views.parts import *
from graphwright.runtime.torch.views.reshapes import *
from graphwright.runtime.torch.views.windows import *
