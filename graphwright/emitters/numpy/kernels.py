"""Which ops are written as a call of their own kernel, copied into the file."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

import numpy as np

from graphwright.emitters.numpy import layers
from graphwright.emitters.numpy.copying import Copies
from graphwright.emitters.numpy.digests import Definitions, definitions_in, digest
from graphwright.emitters.program.tree import Global
from graphwright.emitters.templates import render
from graphwright.errors import UnsupportedError
from graphwright.ir.registry import OPS, Op

LAYER_FUNCTIONS = ("linear", "layer_norm", "rms_norm", "batch_norm", "gelu", "softmax", "attend")
"""The functions in ``layers`` that are read back as one op."""
BROADCAST_SIZE = "broadcast_size"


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


def is_plain(item: Any) -> bool:
    """Whether an attribute can be written as a Python literal or a dtype."""
    if isinstance(item, tuple):
        return all(map(is_plain, item))
    return item is None or type(item) in (bool, int, float, str) or isinstance(item, np.dtype)


def unedited_copies(definitions: Definitions) -> dict[str, dict[str, str]]:
    """The functions of a file that are today's copies: each name by digest, under what it means."""
    functions = {kind: op.kernel for kind, op in OPS.items()}
    functions |= {name: getattr(layers, name) for name in LAYER_FUNCTIONS}
    originals = [
        (BROADCAST_SIZE, BROADCAST_SIZE, render("program/helpers/broadcast_size.py.jinja"))
    ]
    for meaning, function in functions.items():
        if (name := getattr(function, "__qualname__", "")) in definitions:
            with suppress(UnsupportedError):
                copies = Copies()
                copies.add(function.__module__, name)
                imports = [*copies.imports(standard=True), *copies.imports(standard=False)]
                originals.append((meaning, name, "\n".join([*imports, copies.source()])))
    found = {}
    for meaning, name, code in originals:
        expected = digest(name, definitions_in(ast.parse(code)))
        if name in definitions and digest(name, definitions) == expected:
            found[meaning] = {expected: name}
    return found
