"""Comparing quantised models layer by layer.

Two correct frameworks differ in the last bits of a float. Next to a tie that decides which way a
quantiser rounds, and a whole step then moves everything that follows. So where the outputs differ,
each layer is given the same quantised values on both sides, and must then agree as usual.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.emitters.names import Namespace
from graphwright.frontends.common.source import IntegerLayer, Pinned, Source
from graphwright.ir import Graph, Node, TensorType
from graphwright.ir.evaluate import Interpreter, run_kernel
from graphwright.ir.names import value_names
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.types import Array, Ints
from graphwright.runtime.runner import FunctionRunner, Inputs, Runner, RunOptions
from graphwright.verification.integer_layers import Layout, follow
from graphwright.verification.items import NOISE_FACTOR, Items, gaps
from graphwright.verification.sides import Side, on_own_runtime

_CLOSE_CALL = 1e-5
"""How far rounding error may move what is rounded, as a share of its largest value."""
_TIE = 2e-6
"""The same, for the last few bits of a float32 alone."""
_LOOK_AHEAD = 8
_MOST_TIPPED = 0.01
"""The share of a quantiser's codes that may be close calls."""


def rounds(graph: Graph) -> bool:
    """Whether ``graph`` rounds to whole steps, as a quantiser that is spelled out does too."""
    return any(node.op.quantises or node.kind == "Round" for node in graph.walk())


def could_be_tipping(items: Items, plain: Array, tipped: Sequence[Array]) -> bool:
    """Whether close calls that went the other way change as many items, and as much.

    Which items they change is a matter of chance, so this cannot be asked item by item.
    """
    if items.is_unlike or any(run.shape != plain.shape for run in tipped):
        return any(run.shape != plain.shape for run in tipped)
    moved = [Items("", run, plain, None).open_gaps for run in tipped]
    largest = max(run.max(initial=0) for run in moved)
    is_as_large = items.open_gaps.max() <= NOISE_FACTOR * largest
    return bool(is_as_large and items.open.size <= NOISE_FACTOR * max(map(len, moved)))


def are_close_calls(got: Array, wanted: Array, ties: Array | None = None) -> bool:
    """Whether the codes of one quantiser differ by one step, and in few items but for ``ties``."""
    if got.shape != wanted.shape or got.dtype != wanted.dtype or got.dtype.kind not in "iu":
        return False
    steps = gaps(got, wanted)
    count = (steps if ties is None or ties.shape != steps.shape else steps[~ties]).sum()
    return bool(steps.max(initial=0) <= 1 and count <= max(1, _MOST_TIPPED * steps.size))


def ties_of(graph: Graph, inputs: Inputs) -> dict[str, Array]:
    """For each output of a quantiser, the items that lie halfway between two codes.

    There can be many: a quarter of the averages of four codes are such.
    """
    probe = graph.copy()
    makers = {
        name: y.made_by("QuantizeLinear") for name, y in zip(probe.output_names, probe.outputs)
    }
    nodes = {name: node for name, node in makers.items() if node and node.inputs[1].scalar}
    probe.set_outputs(node.inputs[0] for node in nodes.values())
    results = Interpreter(probe).run([inputs[x.name] for x in probe.inputs])
    return {name: _ties(node, x) for (name, node), x in zip(nodes.items(), results)}


def _ties(quantiser: Node, x: Array, width: float = _TIE) -> Array:
    steps = np.asarray(x, np.float64) / quantiser.inputs[1].scalar
    reach = min(_largest(steps), 256**quantiser.output.dtype.itemsize)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(steps % 1 - 0.5) <= width * reach)


def _differ_at_ties_alone(got: Array, wanted: Array, ties: Array) -> bool:
    """As ``are_close_calls``, without its allowance for a few other items."""
    return are_close_calls(got, wanted, ties) and bool(np.all(ties | (got == wanted)))


def has_only_plain_quantisers(graph: Graph) -> bool:
    """Whether all that it rounds has one fixed scale, and lies outside branches and loops."""
    return all(
        node.kind == "QuantizeLinear" and node.graph is graph and node.inputs[1].scalar
        for node in graph.walk()
        if node.op.quantises or node.kind == "Round"
    )


def runs_on_same_codes(
    reference: Side, candidate: Side, inputs: Inputs, *, is_strict: bool = False
) -> tuple[list[Any], list[Any] | None]:
    """As ``runs_in_step``, for plain quantisers in any layout. None if a layer's codes differ.

    With ``is_strict``, each code that differs must lie within rounding error of a tie.
    """
    width, are_close = (
        (_CLOSE_CALL, _differ_at_ties_alone) if is_strict else (_TIE, are_close_calls)
    )
    assert reference.steady is not None and candidate.steady is not None
    codes: dict[IntegerLayer, Array] = {}
    ties: dict[IntegerLayer, Array] = {}

    def kernel(node: Node, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
        results = run_kernel(node, operands, attrs)
        if node.kind == "QuantizeLinear":
            _, scale, zero_point = node.inputs
            layer = IntegerLayer(node.label, scale.scalar, zero_point.scalar if zero_point else 0)
            codes[layer], ties[layer] = np.asarray(results[0]), _ties(node, operands[0], width)
        return results

    def accepts(layer: IntegerLayer, ours: Array, theirs: Array, layout: Layout) -> bool:
        return are_close(ours, theirs, layout(ties[layer]))

    expected = Interpreter(reference.steady, kernel).run(reference.feed(inputs))
    run = follow(Interpreter(candidate.steady), candidate.feed(inputs), codes, accepts)
    actual = None if run.missed else [run.outputs[index] for index in candidate.order]
    return [expected[index] for index in reference.order], actual


def pin(graph: Graph, inputs: Inputs, label: str) -> Pinned | None:
    """As ``Source.pin_quantisers``, with the values that our runtime computes."""
    graph = graph.copy()
    codes = [node.output for node in _quantisers(graph)]
    if not codes:
        return None
    outputs, names, graph.state = list(graph.outputs), graph.output_names, []
    graph.set_outputs(codes)
    results = Interpreter(graph).run([inputs[x.name] for x in graph.inputs])
    taken, labels = Namespace([*inputs, *names]), value_names(graph)
    rounded = [taken.claim(labels[value]) for value in codes]
    fed = {taken.claim(f"{name}_pinned"): np.asarray(x) for name, x in zip(rounded, results)}
    for value, (name, x) in zip(codes, fed.items()):
        value.replace_with(graph.add_input(name, TensorType(x.dtype, x.shape)))
    graph.set_outputs([*outputs, *codes], [*names, *rounded])
    simplify(graph)
    return Pinned(GraphSource(graph, label), {**inputs, **fed}, frozenset(rounded))


def with_codes_as_outputs(graph: Graph) -> Graph:
    """A copy that gives only the codes of its quantisers, in the order of its nodes."""
    graph = graph.copy()
    graph.state = []
    codes = [node.output for node in _quantisers(graph)]
    taken = Namespace([x.name for x in graph.inputs])
    graph.set_outputs(codes, [taken.claim(f"codes_{place}") for place in range(len(codes))])
    return graph


def run_on_codes(graph: Graph, inputs: Inputs, codes: Sequence[Array]) -> list[Any] | None:
    """The outputs if the quantisers give ``codes``. None unless those differ at ties alone."""
    given = dict(zip(_quantisers(graph), codes, strict=True))
    missed = []

    def kernel(node: Node, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
        results = run_kernel(node, operands, attrs)
        if node not in given or not node.inputs[1].scalar:
            return results
        ties = _ties(node, operands[0], _CLOSE_CALL)
        if _differ_at_ties_alone(given[node], np.asarray(results[0]), ties):
            return [given[node]]
        missed.append(node)
        return results

    outputs = Interpreter(graph, kernel).run([inputs[x.name] for x in graph.inputs])
    return None if missed else outputs


def _quantisers(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.kind == "QuantizeLinear"]


class GraphSource(Source):
    """A graph on our runtime, with fixed numbers for its random draws."""

    def __init__(self, graph: Graph, label: str) -> None:
        self.graph, self.label = graph, label

    def runner(self, options: RunOptions) -> Runner:
        return on_own_runtime(self.graph)


def runs_in_step(reference: Side, candidate: Side, inputs: Inputs) -> tuple[list[Any], list[Any]]:
    """The outputs of both, with the candidate's close calls decided as the reference's were."""
    seen: dict[Ints, list[Array]] = defaultdict(list)

    def keep(x: Array) -> Array:
        seen[x.shape].append(x)
        return x

    def follow(x: Array) -> Array:
        waiting = seen[x.shape]
        for index, known in enumerate(waiting[:_LOOK_AHEAD]):
            if known.dtype == x.dtype and _largest(x - known) <= _CLOSE_CALL * _largest(known):
                return waiting.pop(index)
        return x

    return _run(reference, inputs, keep), _run(candidate, inputs, follow)


def _largest(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def _run(side: Side, inputs: Inputs, adjust: Callable[[Array], Array]) -> list[Any]:
    """Run a side's graph, with ``adjust`` applied to everything that is about to be rounded."""
    assert side.steady is not None
    graph = side.steady.copy()
    decompose_unsupported(graph, lambda node: node.op.kernel is not None)
    rounded = {node.inputs[0] for node in graph.walk() if node.kind == "Round"}

    def observe(node: Node, results: list[Any]) -> None:
        results[:] = [
            np.asarray(adjust(x)) if value in rounded else x
            for value, x in zip(node.outputs, results)
        ]

    interpreter = Interpreter(graph)
    return side.run(FunctionRunner(lambda fed: interpreter.run(fed, observe)), inputs)
