"""Choosing an opset, and rewriting a graph until that opset can say each of its nodes."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.onnx import dtypes, schemas
from graphwright.emitters.onnx.adapters.control import make_conditions_scalar
from graphwright.emitters.onnx.adapters.layout import restore_reshapes
from graphwright.emitters.onnx.adapters.trees import use_one_tree_opset
from graphwright.emitters.onnx.calls import ADAPTERS, NO_KERNEL, Call, Rebuild, require
from graphwright.emitters.onnx.quantized_weights import keep_weights_quantized
from graphwright.errors import InputError, UnsupportedError
from graphwright.ir import Graph, Node, TensorType, Value, bind
from graphwright.ir.infer import trace_decomposition
from graphwright.ir.ops.rules import cast
from graphwright.ir.passes.legalize import legalize
from graphwright.ir.passes.remove_dropout import remove_dropout
from graphwright.ir.passes.share_sizes import share_sizes
from graphwright.ir.passes.slim import slim
from graphwright.ir.rewrite import remove_dead_code
from graphwright.ir.types import INT64

OLDEST = 7
DEFAULT = 17
NEWEST_LOADABLE = 28
"""The newest opset that ONNX Runtime 1.32 loads."""

_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")
_PER_AXIS = 13
"""The first opset whose quantisers take a scale for each channel."""

_LAST_KERNELS = {
    **dict.fromkeys(["RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"], 21),
    **dict.fromkeys(["GlobalLpPool", "MaxRoiPool", "Multinomial", "RoiAlign"], 21),
    **dict.fromkeys([*_QUANTISERS, "Optional", "OptionalGetElement", "OptionalHasElement"], 27),
}
"""The ops that ONNX Runtime 1.32 runs only up to some opset."""

_INDEX_TYPES = {"tensor(int32)", "tensor(int64)"}


class OpsetGraph:
    """A graph, changed in place, in which every node has a call or an expansion.

    A Dims node stays in the graph, so that what is known of sizes survives. Its expansion is a
    small graph of shape arithmetic, which the writer puts in its place.
    """

    def __init__(self, graph: Graph, opset: int, *, of_sizes: bool = False) -> None:
        self.graph = graph
        self.opset = opset
        self.calls: dict[Node, Call] = {}
        self.expansions: dict[Node, OpsetGraph] = {}
        self._of_sizes = of_sizes
        self._expanded: dict[Any, OpsetGraph] = {}
        self._obstacles: dict[Node, Rebuild | UnsupportedError] = {}
        remove_dead_code(graph)
        remove_dropout(graph)
        make_conditions_scalar(graph)
        keep_weights_quantized(graph)
        legalize(graph, self._supports, f"ONNX opset {opset}", [self._replace])
        self._share_sizes()
        use_one_tree_opset(self.calls)

    def _share_sizes(self) -> None:
        """This comes last, since decompositions read sizes too."""
        if share_sizes(self.graph):
            for node in self.graph.walk():
                if node.kind == "Dims":
                    self._expand(node)

    def _supports(self, node: Node) -> bool:
        obstacle: Rebuild | UnsupportedError | None
        try:
            obstacle = self._expand(node) if node.kind == "Dims" else self._spell(node)
        except UnsupportedError as error:
            obstacle = error
        if obstacle is not None:
            self._obstacles[node] = obstacle
        return obstacle is None

    def _replace(self, node: Node) -> Any:
        obstacle = self._obstacles.pop(node, None)
        if isinstance(obstacle, UnsupportedError):
            raise obstacle
        return obstacle and obstacle()

    def _spell(self, node: Node) -> Rebuild | None:
        call = Call(node.kind, list(node.inputs), dict(node.attrs))
        if node.kind in ADAPTERS and (rebuild := ADAPTERS[node.kind](node, call, self.opset)):
            return rebuild
        if call.domain:
            self.calls[node] = call
            return None
        schema = schemas.fit_form(node, call, self.opset)
        if rebuild := dtypes.widening(node, call, schema, self._of_sizes):
            return rebuild
        try:
            schemas.check_types(node, call, schema)
        except UnsupportedError:
            if rebuild := _with_int64_indices(node, call, schema):
                return rebuild
            raise
        require(dtypes.has_kernel(call) or not node.op.decompose, NO_KERNEL)
        self.calls[node] = call
        return None

    def _expand(self, node: Node) -> Rebuild | None:
        key = (*node.attrs.values(), *(value.dtype for value in node.inputs))
        if key not in self._expanded:
            tensors = [Value(TensorType(value.dtype, None)) for value in node.inputs]
            arithmetic = trace_decomposition(node.op, tensors, node.attrs)
            try:
                self._expanded[key] = OpsetGraph(arithmetic, self.opset, of_sizes=True)
            except UnsupportedError:
                raise UnsupportedError("this opset lacks the arithmetic on sizes") from None
        self.expansions[node] = self._expanded[key]
        return None


def _with_int64_indices(node: Node, call: Call, schema: schemas.Schema) -> Rebuild | None:
    """The IR takes indices, sizes and axes of any integer dtype; ONNX always takes int64."""
    narrow = [
        index
        for index, (value, spelled) in enumerate(zip(node.inputs, call.inputs))
        if value is not None
        and value is spelled
        and value.dtype.kind in "iu"
        and value.dtype != INT64
        and "tensor(int64)" in schema.input(index).types
        and schema.input(index).types <= _INDEX_TYPES
    ]

    def rebuild() -> Any:
        operands = [cast(x, INT64) if i in narrow else x for i, x in enumerate(node.inputs)]
        return bind(node.kind, *operands, **node.attrs)

    return rebuild if narrow else None


def check_opset(opset: int) -> None:
    """Refuse an opset that is not written."""
    if opset not in range(OLDEST, schemas.NEWEST + 1):
        raise InputError(f"the opset must be from {OLDEST} to {schemas.NEWEST}, not {opset!r}")


def lower(graph: Graph, opset: int | None) -> OpsetGraph:
    """A copy of ``graph`` for ``opset``, or else for the lowest that can say it.

    That is the source's own or a later one if the source is ONNX, whose graph is also slimmed.
    Other sources keep their weights as they were trained, and start from ``DEFAULT``.
    """
    if opset is not None:
        check_opset(opset)
    graph = graph.copy()
    if graph.opset:
        slim(graph)
        restore_reshapes(graph)
    if opset is not None:
        try:
            return OpsetGraph(graph.copy(), opset)
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}{_advice(graph, opset)}") from None
    first = min(max(graph.opset or DEFAULT, OLDEST), schemas.NEWEST)
    lowered = _attempt(graph, first) or _lowest_above(graph, first)
    return _with_kernels(graph, _with_quantisers(graph, lowered))


def _with_kernels(graph: Graph, lowered: OpsetGraph) -> OpsetGraph:
    """Go back to an older opset where the source's would give a file that does not run."""
    kinds = {lowered.calls[node].kind for node in lowered.graph.walk() if node in lowered.calls}
    last = min(
        (_LAST_KERNELS.get(kind, NEWEST_LOADABLE) for kind in kinds), default=NEWEST_LOADABLE
    )
    return (_attempt(graph, last) if last < graph.opset else None) or lowered


def _with_quantisers(graph: Graph, lowered: OpsetGraph) -> OpsetGraph:
    """Runtimes compute in integers only where quantisers are not spelled out as arithmetic."""
    if lowered.opset >= _PER_AXIS or not any(node.kind in _QUANTISERS for node in graph.walk()):
        return lowered
    later = _attempt(graph, _PER_AXIS) or lowered
    own, most = (sum(x.kind in _QUANTISERS for x in y.calls.values()) for y in (lowered, later))
    return later if most > own else lowered


def _advice(graph: Graph, refused: int) -> str:
    try:
        return f"\nOpset {_lowest_above(graph, refused).opset} can express this model."
    except UnsupportedError:
        return ""


def _lowest_above(graph: Graph, too_old: int) -> OpsetGraph:
    best = _attempt(graph, NEWEST_LOADABLE) if too_old < NEWEST_LOADABLE else None
    if best is None:
        best, too_old = OpsetGraph(graph.copy(), schemas.NEWEST), NEWEST_LOADABLE
    while best.opset - too_old > 1:
        middle = (too_old + best.opset) // 2
        if lowered := _attempt(graph, middle):
            best = lowered
        else:
            too_old = middle
    return best


def _attempt(graph: Graph, opset: int) -> OpsetGraph | None:
    try:
        return OpsetGraph(graph.copy(), opset)
    except UnsupportedError:
        return None
