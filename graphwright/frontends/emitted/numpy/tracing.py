"""Reading an emitted NumPy file back, by running it on arrays that record what is done to them."""

from __future__ import annotations

import ast
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.emitted.numpy.arrays import Traced, value_of
from graphwright.frontends.emitted.numpy.known import RequireInPlaceOfRaise, stand_ins
from graphwright.frontends.torch.tracer.reporting import reporting
from graphwright.frontends.torch.tracer.signature import declared_inputs, restore_outputs
from graphwright.ir import Graph, Role, Scope, building
from graphwright.ir.builder import credited_to, current
from graphwright.ir.graph import constant
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.types import is_float
from graphwright.runtime.containers import take_flat_ports
from graphwright.runtime.frameworks.numpy import members
from graphwright.runtime.importing import imported

_UNTRAINED = ("running_", "constant")


def load(file: Path) -> Graph:
    """The simplified graph of a NumPy ``model.py``, as the code now stands."""
    with reporting(file):
        tree = ast.parse(file.read_bytes(), str(file))
        replacements = stand_ins(tree, file.parent)
        with imported(file, ast.fix_missing_locations(RequireInPlaceOfRaise().visit(tree))) as code:
            vars(code)[RequireInPlaceOfRaise.NAME] = replacements[RequireInPlaceOfRaise.NAME]
            model = take_flat_ports(code.load(), code)
            vars(code).update(replacements)
            graph = _trace(model, code)
        restore_outputs(graph, getattr(code, "OUTPUTS", []))
    simplify(graph)
    return graph


def _trace(model: Any, code: Any) -> Graph:
    graph = Graph(type(model).__name__)
    for name, type_ in declared_inputs(code.INPUTS, model).items():
        if not graph.add_input(name, type_).has_rank:
            raise UnsupportedError(f"the input {name!r} is {type_}: tracing needs a plain array")
    _lift_weights(model)
    _credit_modules(model, code.Module)
    before = [item for _, _, _, item in members(model)]
    with building(graph, near=graph.inputs):
        returned = model(*map(Traced, graph.inputs))
        results = returned if isinstance(returned, tuple) else [returned]
        if any(isinstance(result, list | dict | None) for result in results):
            raise ModelError("forward must return an array, or a tuple of arrays")
        graph.set_outputs(map(value_of, results))
    after = [item for _, _, _, item in members(model)]
    if list(map(id, before)) != list(map(id, after)):
        raise UnsupportedError("forward changes the model's own state, which a graph cannot keep")
    return graph


def _lift_weights(model: Any) -> None:
    """Put a named constant in the place of each array. A tied one keeps its first name."""
    lifted: dict[int, Traced] = {}
    for path, table, key, item in list(members(model)):
        if isinstance(item, np.ndarray):
            is_trained = is_float(item.dtype) and not path[-1].startswith(_UNTRAINED)
            weight = constant(item, Role.PARAMETER if is_trained else Role.BUFFER, ".".join(path))
            table[key] = lifted.setdefault(id(item), Traced(weight))


def _credit_modules(model: Any, base: Any) -> None:
    """Have the nodes of each call know the module that made them."""
    paths = {id(item): path for path, _, _, item in reversed(list(members(model)))}
    calls: Counter[int] = Counter()
    call = base.__call__

    def credited(module: Any, *args: Any, **kwargs: Any) -> Any:
        outer, path = current().origin, paths.get(id(module))
        if path is None:
            return call(module, *args, **kwargs)
        entered = {
            tuple(s.name for s in outer.scope[: i + 1]): s for i, s in enumerate(outer.scope)
        }
        parents = (entered.get(path[: i + 1], Scope(name)) for i, name in enumerate(path[:-1]))
        own = Scope(path[-1], type(module).__name__, calls[id(module)])
        calls[id(module)] += 1
        with credited_to(replace(outer, scope=(*parents, own))):
            return call(module, *args, **kwargs)

    base.__call__ = credited
