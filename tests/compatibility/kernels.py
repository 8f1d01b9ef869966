"""The functions that NumPy folders get a copy of, and the table by which they are known again."""

import ast
import json

from graphwright.emitters.numpy import layers
from graphwright.emitters.numpy.copying import Copies
from graphwright.emitters.numpy.digests import definitions_in, digest
from graphwright.emitters.numpy.kernels import has_kernel
from graphwright.emitters.templates import render
from graphwright.frontends.emitted.numpy.known import BROADCAST_SIZE, LAYERS, RELEASED
from graphwright.ir.registry import OPS


def digest_in(text, name):
    return digest(name, definitions_in(ast.parse(text)))


def copy_of(function):
    copies = Copies()
    copies.add(function.__module__, function.__name__)
    imports = [*copies.imports(standard=True), *copies.imports(standard=False)]
    return "\n".join([*imports, copies.source()])


def current():
    """The meaning, the name and the text of each function, as it is copied today."""
    functions = {name: op.kernel for name, op in OPS.items() if has_kernel(op)}
    functions |= {name: getattr(layers, name) for name in LAYERS}
    for meaning, function in functions.items():
        yield meaning, function.__name__, copy_of(function)
    yield BROADCAST_SIZE, BROADCAST_SIZE, render(f"pytorch/helpers/{BROADCAST_SIZE}.py.jinja")


def released():
    return json.loads(RELEASED.read_bytes())


def record():
    """Add today's copies to the table."""
    table = released()
    for meaning, name, text in current():
        table.setdefault(meaning, {})[digest_in(text, name)] = name
    rows = (f"  {json.dumps(key)}: {json.dumps(table[key])}" for key in sorted(table))
    RELEASED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
