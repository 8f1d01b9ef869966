"""The whole of ``model.py``: the classes in NumPy's names, and copies of what they call."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from graphwright.emitters import python_folder
from graphwright.emitters.names import Namespace
from graphwright.emitters.numpy import layers
from graphwright.emitters.numpy.context import np
from graphwright.emitters.numpy.copying import Copies
from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.pytorch.source import interface
from graphwright.emitters.templates import render
from graphwright.ir import Graph
from graphwright.ir.mapped import is_large


def _translated(expr: t.Expr, copies: Copies, helpers: set[str]) -> t.Expr:
    """``expr`` without the names of torch that the shared parts of the tree are written in."""
    match expr:
        case t.Call(t.Global("nn", "ModuleList"), (items,)):
            listed = t.lift([items]) if isinstance(items, t.Repeat) else items
            return _translated(listed, copies, helpers)
        case t.Global("nn", "ParameterDict"):
            return _translated(t.nn.ModuleDict, copies, helpers)
        case t.Literal(float(value)) if not math.isfinite(value):
            return np.nan if math.isnan(value) else np.inf if value > 0 else -np.inf
        case t.Global("torch", name):
            return t.Global("np", name)
        case t.Global("math", _):
            copies.add(layers.__name__, "math")
        case t.Global("helpers", name):
            helpers.add(name)
        case t.Global(module, name) if module not in ("np", "builtins"):
            copies.add(layers.__name__ if module == "nn" else module, name)
            return t.Global("helpers", name)
    return expr.map(lambda child: _translated(child, copies, helpers))


def _rename(named: Iterable[t.Variable | t.Class], taken: set[str]) -> None:
    """Give other names to whatever would hide one of the file's own."""
    items = list(named)
    names = Namespace([*taken, *(item.name for item in items)])
    new = {name: names.claim(name) for name in sorted(taken & {item.name for item in items})}
    for item in items:
        item.name = new.get(item.name, item.name)


def _translate(module: t.Class, copies: Copies, helpers: set[str]) -> None:
    statements = list(t.walk(module.setup + module.body))
    for statement in statements:
        statement.value = _translated(statement.value, copies, helpers)
    called = {x.name for s in statements for x in s.value.walk() if isinstance(x, t.Global)}
    targets = (target for statement in statements for target in statement.targets)
    variables = dict.fromkeys([*module.arguments, *module.parameters, *targets])
    _rename(variables, called & {*copies.names} | {"np"})


def model_source(graph: Graph, classes: Sequence[t.Class], ties: dict[str, str]) -> str:
    """The file for ``graph``. The last of ``classes`` is the model itself.

    ``ties`` maps the key of each weight that is not stored to that of the one which it is.
    """
    copies, helpers = Copies(), set[str]()
    for name in ("Array", "Module", "assign_weights"):
        copies.add(layers.__name__, name)
    copies.add(python_folder.__name__, "Path")
    for module in classes:
        _translate(module, copies, helpers)
    _rename(classes[:-1], {*copies.names, "Model"})
    return render(
        "numpy/model.py.jinja",
        **interface(graph, classes[-1]),
        standard_imports=copies.imports(standard=True),
        numpy_imports=copies.imports(standard=False),
        copies=copies.source(),
        helpers=sorted(helpers),
        ties=ties,
        is_large=is_large(value.data for value in graph.constants),
        classes=[printer.class_source(module, "Module", "Array") for module in classes],
    )
