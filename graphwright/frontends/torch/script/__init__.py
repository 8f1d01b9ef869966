"""TorchScript, read as data. It needs no torch, and none of a file's code runs in Python.

``archive`` reads the pickles and ``syntax`` parses the code. ``interpreter`` walks that code on our
own tracer, and can call nothing but the table in ``operators``. ``screening`` decides whether real
torch may be given the file, as the oracle.
"""

from __future__ import annotations

import sys
from typing import Any


def is_live(spec: Any) -> bool:
    """Whether ``spec`` is a scripted or traced module or function in memory."""
    jit = sys.modules.get("torch.jit")
    return jit is not None and isinstance(spec, (jit.ScriptModule, jit.ScriptFunction))
