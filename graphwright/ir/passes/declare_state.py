"""Making outputs and inputs of a graph its state, and dropping what of that is never read."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from graphwright.ir import Dim, Graph, Value, dims
from graphwright.ir.infer import infer
from graphwright.ir.ports import Ports
from graphwright.ir.rewrite import remove_dead_code
from graphwright.ir.state import State
from graphwright.ir.types import map_dims, tensor_of


def declare_state(graph: Graph, state: Sequence[State]) -> None:
    """Set the graph's state, and move its ports after the others. See ``ir.state.fault`` first."""
    graph.state = list(state)
    inputs = {pair.input: place for place, pair in enumerate(state)}
    outputs = {pair.output: place for place, pair in enumerate(state)}
    graph.inputs.sort(key=lambda value: inputs.get(value.name, -1))
    named = sorted(zip(graph.output_names, graph.outputs), key=lambda y: outputs.get(y[0], -1))
    graph.set_outputs([value for _, value in named], [name for name, _ in named])


def drop_unread_state(graph: Graph, groups: Mapping[str, Hashable]) -> None:
    """Remove the state on which no other output depends, in this call or a later one.

    ``groups`` has a group for each input that is state, and a group stays or goes as a whole.
    """
    results = Ports.of(graph).without_state().output_names
    read: set[Hashable] = set()
    while True:
        kept = [pair for pair in graph.state if groups[pair.input] in read]
        trial = graph.copy()
        _keep_outputs(trial, results + [pair.output for pair in kept])
        used = {groups[x.name] for x in trial.inputs if x.uses and x.name in groups}
        if used <= read:
            break
        read |= used
    _keep_outputs(graph, trial.output_names)
    graph.inputs = [x for x in graph.inputs if x.name not in groups or groups[x.name] in read]
    graph.state = kept


def _keep_outputs(graph: Graph, names: Sequence[str]) -> None:
    outputs = dict(zip(graph.output_names, graph.outputs))
    graph.set_outputs([outputs[name] for name in names], names)
    remove_dead_code(graph)


def share_batch_sizes(graph: Graph, state: Sequence[State]) -> None:
    """Tie each free size of these inputs to one that a first call has, unless it is a length.

    A file need not say that the batch of its state is that of its other inputs. Left apart, that
    size would start at 0, as does the length of a cache, which the model appends to.
    """
    held = {pair.input for pair in graph.state}
    others = [x for x in graph.inputs if x.name not in held and x.has_rank]
    known = {name for x in others for size in x.shape for name in dims.symbols(size)}
    outputs = dict(zip(graph.output_names, graph.outputs))
    inputs = {value.name: value for value in graph.inputs}
    lengths = _appended_to(graph)
    tied: dict[str, Dim] = {}
    for pair in state:
        given = tensor_of(outputs[pair.output].type).shape
        shape = inputs[pair.input].shape
        for axis, size in enumerate(shape):
            if not isinstance(size, int) and str(size) not in known | lengths:
                related = [*_demanded(graph, size), *(given or ())[axis : axis + 1]]
                choices = (dims.substitute(other, {str(size): 1}) for other in related)
                fitting = (x for x in choices if x != 1 and (isinstance(x, int) or x.name in known))
                has_batch = any(str(other) in known | tied.keys() for other in shape)
                tied.setdefault(str(size), next(fitting, size if has_batch else _batch(others)))
    if tied:
        for value in graph.inputs:
            value.type = map_dims(value.type, lambda size: dims.substitute(size, tied))
        infer(graph)


def _appended_to(graph: Graph) -> set[str]:
    """The symbols in the sizes along which tensors are joined."""
    return {
        name
        for node in graph.walk()
        if node.kind == "Concat"
        for value in node.operands
        if value.has_rank
        for name in dims.symbols(value.shape[node.attrs["axis"]])
    }


def _demanded(graph: Graph, size: Dim) -> list[Dim]:
    """The sizes that some node needs ``size`` to equal, or to broadcast to."""
    guards = (guard for node in graph.walk() for guard in node.guards if guard.relation != ">=")
    return [
        guard.right if guard.left == size else guard.left
        for guard in guards
        if size in (guard.left, guard.right)
    ]


def _batch(inputs: Sequence[Value]) -> Dim:
    return next((value.shape[0] for value in inputs if value.rank > 1), 1)
