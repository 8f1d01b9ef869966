"""``torch.nn.utils.rnn``."""

from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.nn.packing import *

__getattr__ = _lacking("torch.nn.utils.rnn")
