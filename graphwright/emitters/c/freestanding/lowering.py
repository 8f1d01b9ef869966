"""The passes that leave a graph with only nodes that have a spelling, or refuse it."""

from __future__ import annotations

import shlex
from typing import Any

from graphwright.emitters.c.freestanding import (  # noqa: F401 (they fill the table of spellings)
    control,
    indexing,
    integers,
    layers,
    layout,
    reductions,
    signal,
    trees,
)
from graphwright.emitters.c.freestanding.integers_select import (
    finish_integer_kernels,
    is_code_reduction,
    select_integer_kernels,
)
from graphwright.emitters.c.freestanding.spelling import SPELLINGS, find_spelling, is_fixed
from graphwright.emitters.c.layers import select
from graphwright.emitters.c.layers.epilogues import fuse_epilogues
from graphwright.emitters.c.layers.select_compressed import keep_weights_compressed
from graphwright.emitters.c.lowerings import expand_power, widening_halves
from graphwright.emitters.c.scalars import is_native
from graphwright.emitters.integer_form import to_integer_form
from graphwright.emitters.structure.paths import find_modules
from graphwright.errors import UnsupportedError
from graphwright.ir.builder import bind
from graphwright.ir.graph import Graph, Node, Origin, Scope, Value
from graphwright.ir.passes.canonicalize import canonicalize
from graphwright.ir.passes.common_subexpressions import merge_common_subexpressions
from graphwright.ir.passes.fold_constants import fold_constants
from graphwright.ir.passes.fold_shapes import fold_shapes
from graphwright.ir.passes.keep_axes import keep_axes
from graphwright.ir.passes.legalize import decompose_unsupported, describe
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.remove_dropout import remove_dropout
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.transposes import reshape_trivial_transposes, sink_transposes
from graphwright.ir.passes.widen_narrow import widen_narrow
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, FLOAT64, HALVES


def lower(original: Graph) -> Graph:
    """A copy of the graph in which every node has a spelling."""
    graph = original.copy()
    remove_dropout(graph)
    keep_axes(graph)
    _check_inputs(graph)
    _record_modules(graph)
    to_integer_form(graph)
    keep_weights_compressed(graph)
    simplify(graph, weights=True)
    select_integer_kernels(graph)
    raise_layers(graph)
    decompose_unsupported(graph, _stays_whole, _LOWERINGS)
    simplify(graph, weights=True)
    sink_transposes(graph)
    finish_integer_kernels(graph)
    reshape_trivial_transposes(graph)
    _tidy(graph)
    fuse_epilogues(graph)
    rewrite(graph, _split_activation)
    rewrite(graph, expand_power)
    lowerings = [widen_narrow, widening_halves(SPELLINGS), *_LOWERINGS]
    decompose_unsupported(graph, _is_spelled, lowerings)
    fold_shapes(graph)
    fold_constants(graph, weights=True)
    _refuse(decompose_unsupported(graph, _is_spelled, lowerings))
    for name, value in zip(graph.output_names, graph.outputs):
        if not is_fixed(value):
            raise UnsupportedError(
                f"freestanding C cannot give the output {name!r}, a {value.type}"
            )
    return graph


def _check_inputs(graph: Graph) -> None:
    for value in graph.inputs:
        if not is_native(value):
            raise UnsupportedError(
                f"the input {value.name!r} is {value.type}, and C exchanges only tensors of bools "
                "and ordinary numbers, with a known number of axes"
            )
    if free := [value for value in graph.inputs if not is_fixed(value)]:
        shapes = (f"{x.name}={','.join(map(str, x.shape))}" for x in free)
        options = " ".join(f"--shape {shlex.quote(shape)}" for shape in shapes)
        raise UnsupportedError(
            "freestanding C plans its memory at conversion, so every size must be fixed. "
            f"Give numbers for the names in\n  {options}"
        )


def _record_modules(graph: Graph) -> None:
    """Keep each node's recovered module in its origin, which its replacements inherit."""
    for node, path in find_modules(graph).paths.items():
        node.origin = Origin(node.origin.name, tuple(map(Scope, path)))


def _is_spelled(node: Node) -> bool:
    return find_spelling(node) is not None


def _stays_whole(node: Node) -> bool:
    """Activations stay whole for now, since transposes pass them and epilogues take them."""
    if is_code_reduction(node):
        return True
    return node.op.elementwise or _is_spelled(node)


def _select_kernel(node: Node) -> Any:
    """The hosted C's choice of kernels, where there is a small one. Attention decomposes."""
    if node.kind == "ScaledDotProductAttention" or not node.outputs:
        return None
    if not all(map(is_fixed, node.operands + node.outputs)):
        return None
    has_kernel = node.output.dtype in (FLOAT32, *HALVES) or node.kind == "MaxPool"
    has_kernel |= node.kind == "Conv" and node.output.dtype == FLOAT64
    return select.select_kernel(node) if has_kernel else None


_LOWERINGS = [_select_kernel]


def _split_activation(node: Node) -> Value | None:
    """A layer keeps its bias and its residual. Its activation is a loop over the result."""
    if node.kind not in ("c.Conv", "c.ConvTranspose", "c.MatMul"):
        return None
    if (activation := node.attrs["activation"]) is None:
        return None
    y = bind(node.kind, *node.inputs, **node.attrs | {"activation": None})
    y.name = node.output.name
    return activation.applied_to(y)


def _tidy(graph: Graph) -> None:
    canonicalize(graph)
    fold_constants(graph, weights=True)
    merge_common_subexpressions(graph)


def _refuse(refused: dict[Node, str]) -> None:
    """Name the nodes at which sizes start to depend on data, and not all that follow them."""
    causes = {}
    for node, reason in refused.items():
        if all(map(is_fixed, node.operands)):
            is_free = any(is_native(y) and not is_fixed(y) for y in node.outputs)
            causes[node] = "the size of its result depends on the data" if is_free else reason
    if refused:
        raise UnsupportedError(
            f"freestanding C cannot express these operators\n{describe(causes or refused)}\n"
            "Cut them off with --input or --output, make an input a constant with --fix, "
            "or leave out --freestanding."
        )
