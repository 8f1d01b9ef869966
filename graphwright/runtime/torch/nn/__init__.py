"""``torch.nn``."""

from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.nn.attention import *
from graphwright.runtime.tensors.nn.containers import *
from graphwright.runtime.tensors.nn.layers.convolution import *
from graphwright.runtime.tensors.nn.layers.dense import *
from graphwright.runtime.tensors.nn.layers.normalization import *
from graphwright.runtime.tensors.nn.layers.stateless import *
from graphwright.runtime.tensors.nn.module import *
from graphwright.runtime.tensors.nn.parameter import *
from graphwright.runtime.tensors.nn.recurrent import *
from graphwright.runtime.tensors.nn.transformer import *
from graphwright.runtime.torch.nn import functional as functional
from graphwright.runtime.torch.nn import init as init
from graphwright.runtime.torch.nn import parameter as parameter
from graphwright.runtime.torch.nn import utils as utils

__getattr__ = _lacking("torch.nn")
