"""Replacing calls by the nodes of their functions, so that a graph can be cut inside them."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace

from graphwright.errors import ModelError
from graphwright.frontends.tensorflow.nodes import CALLS, Library, Node, Nodes, Ref, folder_of
from graphwright.ir.names import unused_name


def inline(nodes: Nodes, library: Library, chosen: Container[str]) -> Nodes:
    """Inline the ``chosen`` calls, whose size ``survey`` has checked. Each leaves an IdentityN."""
    taken = set(nodes)

    def expand(call: Node) -> Iterator[Node]:
        if call.op not in CALLS:
            yield call
            return
        function = library[call.attr("f")]
        if len(call.inputs) != len(function.arguments):
            raise ModelError(f"the call {call.name!r} has the wrong number of arguments")
        given = dict(zip(function.arguments, call.inputs))
        own = [node for node in function.nodes.values() if node.name not in given]
        names = {x.name: unused_name(folder_of(call.name) + x.name, taken) for x in own}
        names |= {name: ref.node for name, ref in given.items()}

        def moved(ref: Ref) -> Ref:
            return given.get(ref.node) or Ref(names[ref.node], ref.port)

        for node in own:
            inputs, after = list(map(moved, node.inputs)), [names[x] for x in node.after]
            after += call.after if given.keys() >= set(node.needs) else ()
            yield from expand(replace(node, name=names[node.name], inputs=inputs, after=after))
        done = unused_name(f"{call.name}/done", taken)
        yield Node(done, "NoOp", after=[*call.after, *(names[x] for x in function.effects)])
        if results := list(map(moved, function.results)):
            yield Node(call.name, "IdentityN", results, [done], {"T": call.attrs["Tout"]})
        else:
            yield Node(call.name, "NoOp", after=[done])

    return {y.name: y for x in nodes.values() for y in (expand(x) if x.name in chosen else [x])}
