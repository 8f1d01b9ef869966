"""TorchScript, read as data. It needs no torch, and none of a file's code runs in Python.

``archive`` reads the pickles and ``syntax`` parses the code. ``interpreter`` walks that code on our
own tracer, and can call nothing but the table in ``operators``. ``screening`` decides whether real
torch may be given the file, as the oracle.
"""

from __future__ import annotations

import os
import sys
import zipfile
from typing import Any

SUFFIXES = (".pt", ".pth", ".jit", ".ptl", ".torchscript")
_SHARED_WITH_WEIGHTS = (".pt", ".pth")


def is_live(spec: Any) -> bool:
    """Whether ``spec`` is a scripted or traced module or function in memory."""
    jit = sys.modules.get("torch.jit")
    return jit is not None and isinstance(spec, (jit.ScriptModule, jit.ScriptFunction))


def is_torchscript(spec: Any) -> bool:
    """State dicts have the same suffixes, but no ``constants.pkl``."""
    if not isinstance(spec, str):
        return is_live(spec)
    suffix = os.path.splitext(spec)[1].lower()
    if suffix not in _SHARED_WITH_WEIGHTS:
        return suffix in SUFFIXES
    if not os.path.isfile(spec):
        return False
    try:
        with zipfile.ZipFile(spec) as archive:
            return any(name.partition("/")[2] == "constants.pkl" for name in archive.namelist())
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return os.access(spec, os.R_OK) and _is_cut_short(spec)


def _is_cut_short(path: str) -> bool:
    """Whether a damaged archive has code, so that its error is not that of a state dict."""
    with open(path, "rb") as file:
        start = file.read(1 << 20)
    return start.startswith(b"PK\x03\x04") and b"/code/__torch__" in start
