"""The releases of torch whose ``torch.export`` can be read."""

from graphwright.errors import UnsupportedError
from graphwright.runtime.extras import require


def require_export() -> None:
    """Refuse an older torch, whose graphs can be silently wrong at sizes other than those traced.

    In 2.9, for example, the length of ``x[:4]`` is frozen as either 4 or ``len(x)``, with no guard.
    """
    version = require("torch").__version__
    if tuple(map(int, version.split(".")[:2])) < (2, 13):
        raise UnsupportedError(
            f"reading a model through torch.export needs torch 2.13 or newer, not {version}. "
            "Upgrade torch, or give the model's source as FILE.py:Name with --tracer own"
        )
