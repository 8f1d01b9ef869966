"""PyTorch's API for inference, with no autograd and no need of torch.

This package is public, and holds only torch's own names. Their code is in ``runtime.tensors``.
"""

from graphwright.runtime.tensors.basics.conversions import *
from graphwright.runtime.tensors.basics.copies import *
from graphwright.runtime.tensors.basics.devices import *
from graphwright.runtime.tensors.basics.modes import *
from graphwright.runtime.tensors.basics.names import *
from graphwright.runtime.tensors.basics.queries import *
from graphwright.runtime.tensors.complex_numbers.dispatch import extend_functions as _extend
from graphwright.runtime.tensors.complex_numbers.maths import *
from graphwright.runtime.tensors.complex_numbers.tensor import *
from graphwright.runtime.tensors.core.errors import lacking as _lacking
from graphwright.runtime.tensors.core.tensor import Size as Size
from graphwright.runtime.tensors.core.tensor import Tensor as Tensor
from graphwright.runtime.tensors.creation.filled import *
from graphwright.runtime.tensors.creation.given import *
from graphwright.runtime.tensors.creation.legacy import *
from graphwright.runtime.tensors.creation.randomness import *
from graphwright.runtime.tensors.creation.windows import *
from graphwright.runtime.tensors.indexing.along import *
from graphwright.runtime.tensors.indexing.masks import *
from graphwright.runtime.tensors.indexing.picking import *
from graphwright.runtime.tensors.linear_algebra import *
from graphwright.runtime.tensors.matrices.older_names import *
from graphwright.runtime.tensors.pointwise.arithmetic import *
from graphwright.runtime.tensors.pointwise.broadcasting import *
from graphwright.runtime.tensors.pointwise.logic import *
from graphwright.runtime.tensors.pointwise.maths import *
from graphwright.runtime.tensors.pointwise.spacing import *
from graphwright.runtime.tensors.pointwise.special_functions import *
from graphwright.runtime.tensors.recurrent import *
from graphwright.runtime.tensors.reductions.binning import *
from graphwright.runtime.tensors.reductions.ordering import *
from graphwright.runtime.tensors.reductions.ranks import *
from graphwright.runtime.tensors.reductions.totals import *
from graphwright.runtime.tensors.shaping import *
from graphwright.runtime.tensors.spectrogram import *
from graphwright.runtime.tensors.views.axes import *
from graphwright.runtime.tensors.views.parts import *
from graphwright.runtime.tensors.views.reshapes import *
from graphwright.runtime.tensors.views.windows import *
from graphwright.runtime.torch import fft as fft
from graphwright.runtime.torch import linalg as linalg
from graphwright.runtime.torch import nn as nn
from graphwright.runtime.torch import special as special

_extend(globals())
__getattr__ = _lacking("torch")
