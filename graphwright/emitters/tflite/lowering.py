"""The passes that leave only nodes which have a spelling."""

from __future__ import annotations

from graphwright.emitters.tflite import control, idioms, spellings  # noqa: F401
from graphwright.emitters.tflite.checks import add_checks
from graphwright.emitters.tflite.empty import without_empty_tensors
from graphwright.emitters.tflite.folding import fold_into_layer, open_batch_norm, open_hard_sigmoid
from graphwright.emitters.tflite.fourier import lower_dft
from graphwright.emitters.tflite.grids import Grid, find_grids
from graphwright.emitters.tflite.indices import keep_narrow, simplify_indexing
from graphwright.emitters.tflite.layers import LAYERS, lower_layer, lower_quantiser
from graphwright.emitters.tflite.lowerings import substitute, widen
from graphwright.emitters.tflite.model import TENSOR_TYPES
from graphwright.emitters.tflite.ranks import merge_axes
from graphwright.emitters.tflite.writer import SPELLINGS, is_spelled
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, Node
from graphwright.ir.passes.anchors import anchor_sizes_early
from graphwright.ir.passes.legalize import decompose_unsupported, legalize
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.remove_dropout import remove_dropout
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.transposes import reshape_trivial_transposes, sink_transposes
from graphwright.ir.pattern import first_match
from graphwright.ir.rewrite import rewrite

_LOWERINGS = [
    without_empty_tensors,
    lower_layer,
    lower_dft,
    lower_quantiser,
    substitute,
    widen,
    merge_axes,
]


def lower(graph: Graph) -> tuple[Graph, dict[str, int], list[Grid]]:
    """A lowered copy, the default of each free size, and the grids of its quantised weights."""
    _check_ports(graph)
    graph = graph.copy()
    remove_dropout(graph)
    simplify(graph)
    rewrite(graph, first_match(idioms.RULES))
    grids = find_grids(graph)
    _tidy(graph)
    raise_layers(graph)
    defaults = add_checks(graph)
    decompose_unsupported(
        graph, _stays_whole, [open_batch_norm, open_hard_sigmoid, lower_quantiser]
    )
    _tidy(graph)
    rewrite(graph, lambda node: lower_layer(node) if node.kind == "MatMul" else None)
    _tidy(graph)
    rewrite(graph, fold_into_layer)
    rewrite(graph, without_empty_tensors)
    rewrite(graph, lower_layer)
    decompose_unsupported(graph, _passes_transposes, _LOWERINGS)
    _tidy(graph)
    sink_transposes(graph)
    reshape_trivial_transposes(graph)
    _tidy(graph)
    decompose_unsupported(graph, is_spelled, _LOWERINGS)
    _tidy(graph)
    for _ in range(2):  # The first round uncovers the counters of loops.
        if rewrite(graph, lambda node: keep_narrow(node) or simplify_indexing(node)):
            _tidy(graph)
    legalize(graph, is_spelled, "TFLite", _LOWERINGS)
    return graph, defaults, grids


def _check_ports(graph: Graph) -> None:
    ports = [*((x.name, x) for x in graph.inputs), *zip(graph.output_names, graph.outputs)]
    for name, value in ports:
        if not value.has_rank or value.dtype not in TENSOR_TYPES:
            raise UnsupportedError(
                f"TFLite cannot have the port {name!r}, which is a {value.type}. A port must be a "
                f"tensor of a known rank, of {', '.join(map(str, TENSOR_TYPES))}"
            )


def _stays_whole(node: Node) -> bool:
    """Other ops are opened first, so that the layers inside them are folded like any other."""
    return node.op.kernel is not None or node.kind in SPELLINGS or node.kind in LAYERS


def _passes_transposes(node: Node) -> bool:
    return node.op.elementwise or is_spelled(node)


def _tidy(graph: Graph) -> None:
    simplify(graph, weights=True)
    anchor_sizes_early(graph)
