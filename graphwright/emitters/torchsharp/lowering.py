"""Decomposing the ops whose spelling in torch has none in C#."""

from __future__ import annotations

from graphwright.emitters.names import Namespace
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.naming import name_variables
from graphwright.emitters.pytorch.lowering import legalize_for_torch
from graphwright.emitters.pytorch.spellings import Lowering
from graphwright.emitters.torchsharp.expressions import Expressions
from graphwright.emitters.torchsharp.statements import Body
from graphwright.emitters.torchsharp.syntax import Piece
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, Node
from graphwright.ir.passes.legalize import decompose_unsupported


def _unspelled(graph: Graph) -> set[Node]:
    """The nodes that C# refuses. Nothing is inlined here, so each statement has one node."""
    names = Namespace()
    lowering, expressions = Lowering(lambda *_: names.claim("member")), Expressions({})
    module, body, refused = lowering.module, Body(expressions), set()
    module.parameters = [lowering.variable(value) for value in graph.inputs]
    lowering.lower_nodes(graph.nodes)
    lowering.define_placement(graph.inputs)
    name_variables(module, {})
    for parameter in module.parameters:
        body.bind(parameter, "Tensor")
    for statement in module.body:
        try:
            for member in (x for x in statement.value.walk() if isinstance(x, t.Member)):
                kind = expressions(member.initial).type if member.kind == "layer" else "Tensor"
                expressions.members[member.name] = Piece(member.name, kind)
            body.lines([statement])
        except UnsupportedError:
            refused.add(statement.node)
            for target in (x for part in t.walk([statement]) for x in part.targets):
                body.bind(target, "Tensor" if target.type else "long")
    return {node for node in graph.nodes if node in refused}


def decomposed(graph: Graph) -> Graph:
    """``graph``, rewritten until C# takes each node that has a decomposition."""
    while refused := _unspelled(graph):
        if decompose_unsupported(graph, lambda node: node not in refused).keys() == refused:
            break
        legalize_for_torch(graph)
    return graph
