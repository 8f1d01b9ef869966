"""The whole of ``model.py``: the classes, and copies of what they call."""

from __future__ import annotations

from collections.abc import Iterable

from graphwright.emitters import python_folder
from graphwright.emitters.names import Namespace
from graphwright.emitters.numpy import layers
from graphwright.emitters.numpy.copying import Copies
from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.classes import Program
from graphwright.emitters.program.header import template_variables
from graphwright.emitters.templates import render


def _rename(named: Iterable[t.Variable | t.Class], taken: set[str]) -> None:
    """Give other names to whatever would hide one of the file's own."""
    items = list(named)
    names = Namespace([*taken, *(item.name for item in items)])
    new = {name: names.claim(name) for name in sorted(taken & {item.name for item in items})}
    for item in items:
        item.name = new.get(item.name, item.name)


def _copy_definitions(module: t.Class, copies: Copies) -> None:
    """Copy the layers and kernels that ``module`` calls, which then go by their bare names."""
    bare: dict[t.Expr, t.Expr] = {}
    for name in module.globals:
        if name.module == "math":
            copies.add(layers.__name__, "math")
        elif name.module not in ("np", "builtins", "helpers"):
            copies.add(name.module, name.name)
            bare[name] = t.Global("helpers", name.name)
    module.substitute(lambda expr: bare.get(expr, expr) if isinstance(expr, t.Global) else expr)
    targets = (target for statement in t.walk(module.body) for target in statement.targets)
    variables = dict.fromkeys([*module.arguments, *module.parameters, *targets])
    _rename(variables, {name.name for name in module.globals} & {*copies.items} | {"np"})


def model_source(program: Program) -> str:
    copies, classes = Copies(), program.classes
    helpers = {x.name for module in classes for x in module.globals if x.module == "helpers"}
    for name in ("Array", "Module", "assign_weights"):
        copies.add(layers.__name__, name)
    copies.add(python_folder.__name__, "Path")
    for module in classes:
        _copy_definitions(module, copies)
    _rename(classes[:-1], {*copies.items, "Model"})
    return render(
        "numpy/model.py.jinja",
        **template_variables(program),
        standard_imports=copies.imports(standard=True),
        numpy_imports=copies.imports(standard=False),
        copies=copies.source(),
        helpers=sorted(helpers),
        classes=[printer.class_source(module, "Module", "Array") for module in classes],
    )
