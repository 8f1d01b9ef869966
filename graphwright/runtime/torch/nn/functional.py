"""``torch.nn.functional``."""

from graphwright.runtime.tensors.complex_numbers.dispatch import extend_functions as _extend
from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.nn.functional.activations import *
from graphwright.runtime.tensors.nn.functional.convolution import *
from graphwright.runtime.tensors.nn.functional.dense import *
from graphwright.runtime.tensors.nn.functional.dropping import *
from graphwright.runtime.tensors.nn.functional.losses import *
from graphwright.runtime.tensors.nn.functional.normalization import *
from graphwright.runtime.tensors.nn.functional.padding import *
from graphwright.runtime.tensors.nn.functional.pooling import *
from graphwright.runtime.tensors.nn.functional.resizing import *
from graphwright.runtime.tensors.nn.functional.sampling import *

_extend(globals())
__getattr__ = _lacking("torch.nn.functional")
