"""``torch.nn.parameter``."""

from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.nn.parameter import *

__getattr__ = _lacking("torch.nn.parameter")
