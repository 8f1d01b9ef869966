"""The graph of a part of a model, in which the variables that it assigns are state."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from graphwright.errors import GraphwrightError, UnsupportedError
from graphwright.frontends.common.roles import assign_roles
from graphwright.frontends.tensorflow.cutting import Part
from graphwright.frontends.tensorflow.files import Model
from graphwright.frontends.tensorflow.importer import KNOWN_OPS, Importer, tensor
from graphwright.frontends.tensorflow.nodes import Node
from graphwright.frontends.tensorflow.structuring import structure
from graphwright.frontends.tensorflow.survey import Survey, survey
from graphwright.frontends.tensorflow.variables import Variables, identity_of
from graphwright.ir import Graph, Role, TensorType, building, constant
from graphwright.ir.limits import check_limits
from graphwright.ir.names import unused_name
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.ports import Ports
from graphwright.ir.rewrite import remove_dead_code
from graphwright.ir.state import State
from graphwright.ir.types import Array

Feeds = Mapping[str, TensorType | Array]
"""For each input, its type or the value that it is fixed to."""


@dataclass(frozen=True)
class Loaded:
    """``state`` has the variable of each of the graph's pairs."""

    graph: Graph
    survey: Survey
    state: list[Node]


def load(model: Model, part: Part, feeds: Feeds, stored: Variables) -> Loaded:
    """An op that we lack is no obstacle if it lies in a branch that cannot be taken."""
    found = survey(part.nodes, model.library)
    state: dict[str, Node] = {}
    try:
        while True:  # Until a variable is known to be state, branches on its value fold away.
            importer = Importer(found, stored)
            graph = _convert(model, part, feeds, importer, list(state.values()))
            written = {
                identity_of(x.node): x.node for x in importer.variables.values() if x.is_written
            }
            if written.keys() <= state.keys():
                break
            state |= written
    except GraphwrightError as error:
        raise found.refusal(KNOWN_OPS, model.title) or error from None
    if reason := Ports.of(graph).state_fault():
        raise UnsupportedError(f"a variable of {model.title} changes its shape: {reason}")
    remove_dead_code(graph)
    assign_roles(graph)
    if importer.variables:  # What was trained is then in variables.
        untrained = {value.name for value in importer.constants.values()}
        for value in graph.constants:
            if value.role is Role.PARAMETER and value.name in untrained:
                value.role = Role.BUFFER
    check_limits(graph)
    simplify(graph)
    return Loaded(graph, found, list(state.values()))


def _convert(
    model: Model, part: Part, feeds: Feeds, importer: Importer, state: list[Node]
) -> Graph:
    graph = Graph(model.title.removesuffix(".pb"))
    arguments = [
        graph.add_input(name, x) if isinstance(x := feeds[name], TensorType) else constant(x)
        for name in part.inputs
    ]
    taken = {*part.inputs, *part.outputs}
    for node in state:
        variable, name = importer.variable(node), re.sub(r"\W+", "_", node.name)
        first, name = variable.value.data, unused_name(name, taken)
        assert first is not None
        graph.state.append(State(unused_name(f"next_{name}", taken), name, first.copy()))
        variable.value = graph.add_input(name, variable.value.type)
        importer.state.append(variable)
    block = structure(
        part.nodes, list(part.inputs.values()), list(part.outputs.values()), part.effects
    )
    with building(graph, near=graph.inputs):
        results = [*importer.run(block, arguments, {}, ""), *importer.state]
    graph.set_outputs(map(tensor, results), [*part.outputs, *(x.output for x in graph.state)])
    return graph
