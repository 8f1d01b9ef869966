"""``torch.linalg``."""

from graphwright.runtime.tensors.complex_numbers.dispatch import extend_functions as _extend
from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.linalg import *

_extend(globals(), "linalg_")
__getattr__ = _lacking("torch.linalg")
