"""``torch.fft``."""

from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.fft import *

__getattr__ = _lacking("torch.fft")
