"""``torch.nn.init``."""

from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.nn.init import *

__getattr__ = _lacking("torch.nn.init")
