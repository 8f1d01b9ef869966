"""``torch.nn.utils``."""

from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.torch.nn.utils import rnn as rnn

__getattr__ = _lacking("torch.nn.utils")
