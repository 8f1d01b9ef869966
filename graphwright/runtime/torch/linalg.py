"""``torch.linalg``."""

from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.linalg import *

__getattr__ = _lacking("torch.linalg")
