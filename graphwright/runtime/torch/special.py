"""``torch.special``."""

from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.special import *

__getattr__ = _lacking("torch.special")
