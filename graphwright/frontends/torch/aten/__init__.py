"""The lowerings of ATen's ops.

Importing the package registers those of every module in it that needs no torch. TorchScript is
read with these alone, and ``torch.export`` adds the rest.
"""

import importlib
import pkgutil

from graphwright.frontends.torch.aten.registry import LOWERINGS

_NEED_TORCH = {
    "detection",
    "dropout",
    "numbers",
    "python",
    "recurrent",
    "rerouting",
    "squeezing",
    "stand_ins",
    "transformer",
}


def register_all() -> None:
    """Also register the lowerings and stand-ins that import torch."""
    for name in sorted(_NEED_TORCH):
        importlib.import_module(f"{__name__}.{name}")


for _module in pkgutil.iter_modules(__path__):
    if _module.name not in _NEED_TORCH:
        importlib.import_module(f"{__name__}.{_module.name}")

WITHOUT_TORCH = dict(LOWERINGS)
