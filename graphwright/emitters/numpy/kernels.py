"""Which ops are written as a call of their own kernel, copied into the file."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.numpy.copying import Copies
from graphwright.emitters.pytorch.tree import Global
from graphwright.errors import UnsupportedError
from graphwright.ir import Node
from graphwright.ir.registry import Op


def copied(definition: Any) -> Global:
    """The name of a function or a class, which the file then gets a copy of."""
    return Global(definition.__module__, definition.__qualname__)


def has_kernel(op: Op) -> bool:
    """Whether the op has a kernel that needs only NumPy."""
    if not hasattr(op.kernel, "__qualname__"):
        return False
    name = copied(op.kernel)
    try:
        Copies().add(name.module, name.name)
    except UnsupportedError:
        return False
    return True


def _is_plain(item: Any) -> bool:
    if isinstance(item, tuple):
        return all(map(_is_plain, item))
    return item is None or type(item) in (bool, int, float, str) or isinstance(item, np.dtype)


def has_plain_attributes(node: Node) -> bool:
    """Whether every attribute can be written as a Python literal or a dtype."""
    return all(map(_is_plain, node.attrs.values()))
