"""The strided tensor, and PyTorch's functions and layers on it, written over IR ops.

The same functions compute eagerly and, inside a trace, record nodes. This package is internal:
``graphwright.runtime.torch`` holds its public names. Importing it imports every module in it, since
each attaches its own methods to the tensor.
"""

import importlib
import pkgutil

from graphwright.runtime.tensors.complex_numbers.dispatch import extend_tensors

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
extend_tensors()
