"""Following the rows of a batch through a graph, to find where they affect each other.

The graph's only named size is ``ROWS``, so shapes show which axis of a value holds the rows. What
shapes cannot show is an op that works along that axis and keeps its size, and the order of the rows
in an axis that was merged with others. Composites are followed through their decompositions.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import Dim, Graph, Node, UnknownRank, Value, dims
from graphwright.ir.infer import trace_decomposition
from graphwright.runtime.batching.indices import RowIndex, picks_own_row, row_index

ROWS = "rows"


@dataclass(frozen=True)
class Flow:
    """How a value depends on the batch. Each node is the first at which that came about."""

    runs: int | None = None
    """How often the batch's axis runs through the rows: 12 for ``heads * batch``, but 1 for
    ``batch * heads``. None if all rows are alike, or if it is not known."""
    mixed: Node | None = None
    """A row depends on other rows."""
    counted: Node | None = None
    """It depends on the number of rows, or on a row's place among them."""
    doubted: Node | None = None
    """The rows could not be followed."""
    index: RowIndex | None = None
    """It holds the rows' numbers, and is ``counted`` for no other reason."""


Flows = dict[Value, Flow]


def follow_rows(graph: Graph) -> list[Flow | None]:
    """The flow of each output, or None for one that does not depend on the batch."""
    flows = {value: Flow(runs=1) for value in graph.inputs if row_axes(value)}
    _follow(graph, flows, None)
    return [flows.get(_before_squeeze(value)) for value in graph.outputs]


def _before_squeeze(output: Value) -> Value:
    """The items of an output stay in order, whichever axes of size 1 it loses at the end."""
    node = output.producer
    return node.inputs[0] if node and node.kind == "Squeeze" and node.inputs[1] is None else output


def row_axes(value: Value) -> list[int]:
    """The axes whose size depends on the number of rows."""
    shape = value.shape if value.has_rank else ()
    return [axis for axis, size in enumerate(shape) if ROWS in dims.symbols(size)]


def per_row(size: Dim) -> int | None:
    """``size`` over the number of rows, if it is a fixed multiple of that."""
    share = dims.exact_quotient(size, dims.symbol(ROWS))
    return share if isinstance(share, int) else None


def is_settled(value: Value) -> bool:
    """Whether the number of rows settles the shape of ``value``."""
    return value.has_rank and not any(map(dims.depends_on_data, value.shape))


def _follow(graph: Graph, flows: Flows, composite: Node | None) -> list[Flow | None]:
    for node in graph.nodes:
        if any(value in flows for value in node.reads):
            for value, flow in zip(node.outputs, _step(node, flows, composite or node)):
                if flow is not None and (known := _with_contents(value, flow, composite or node)):
                    flows[value] = known
    return [flows.get(value) for value in graph.outputs]


def _with_contents(value: Value, flow: Flow, blamed: Node) -> Flow | None:
    """Where the items of a small value are known, they alone say what it depends on."""
    if value.contents is not None and not value.is_symbolic:
        return None
    if value.contents is None or value.dims is None:
        return flow
    if any(ROWS in dims.symbols(item) for item in value.dims):
        return Flow(counted=blamed)
    return flow


def _merge(flows: Iterable[Flow | None]) -> Flow:
    given = [flow for flow in flows if flow is not None]
    return Flow(
        next((flow.runs for flow in given if flow.runs), None),
        next((flow.mixed for flow in given if flow.mixed), None),
        next((flow.counted for flow in given if flow.counted), None),
        next((flow.doubted for flow in given if flow.doubted), None),
    )


def _doubt(flow: Flow, node: Node) -> Flow:
    return replace(flow, doubted=flow.doubted or node)


def _mix(flow: Flow, node: Node) -> Flow:
    return replace(flow, mixed=flow.mixed or node)


def _step(node: Node, flows: Flows, blamed: Node) -> Sequence[Flow | None]:
    if node.kind == "If":
        return _branches(node, flows, blamed)
    if node.kind == "Loop":
        return _loop(node, flows, blamed)
    try:
        if node.op.kernel is None and not node.op.elementwise and node.op.axes is None:
            twins = [None if value is None else value.twin() for value in node.inputs]
            inner = {twin: flows[x] for twin, x in zip(twins, node.inputs) if twin and x in flows}
            return _follow(trace_decomposition(node.op, twins, node.attrs), inner, blamed)
        results = [_primitive(node, value, flows, blamed) for value in node.outputs]
        return [_with_index(node, flow, flows) for flow in results]
    except (UnknownRank, ShapeError, UnsupportedError):
        return [_doubt(_merge(map(flows.get, node.operands)), blamed)] * len(node.outputs)


def _with_index(node: Node, flow: Flow, flows: Flows) -> Flow:
    y, rows = node.outputs[0], dims.symbol(ROWS)
    if not flow.counted or [y.shape[axis] for axis in row_axes(y)] != [rows]:
        return flow
    given = [flows.get(x, Flow()) for x in node.inputs]
    others = [f for place, f in enumerate(given) if not f.index and place not in node.op.sizes]
    if node.kind != "Range" and any(other.counted for other in others):
        return flow
    index = row_index(node, [other.index for other in given], rows)
    return replace(flow, runs=1, index=index) if index else flow


def _branches(node: Node, flows: Flows, blamed: Node) -> list[Flow | None]:
    results = [_follow(graph, flows, None) for graph in node.subgraphs if graph.failure is None]
    choice = flows.get(node.inputs[0])
    if choice is not None:
        choice = _doubt(replace(choice, counted=None), blamed)
    return [_merge([*sides, choice]) if choice or any(sides) else None for sides in zip(*results)]


def _loop(node: Node, flows: Flows, blamed: Node) -> list[Flow | None]:
    body = node.attrs["body"]
    if any(value in flows for value in node.inputs[:2]):
        # The turns may be the rows. Whether each turn keeps to its own is not known.
        flow = replace(_merge(map(flows.get, node.reads)), counted=None)
        return [_doubt(flow, blamed)] * len(node.outputs)
    initial = zip(body.inputs[2:], node.inputs[2:])
    carried = {inner: replace(flows[x], index=None) for inner, x in initial if x in flows}
    while True:
        flows.update(carried)
        going, *results = _follow(body, flows, None)
        passed = zip(body.inputs[2:], results)
        wider = carried | {x: _merge([carried.get(x), flow]) for x, flow in passed if flow}
        if wider == carried:
            break
        carried = wider
    results[: len(body.inputs) - 2] = map(carried.get, body.inputs[2:])
    return [_doubt(_merge([flow, going]), blamed) for flow in results] if going else results


def _primitive(node: Node, result: Value, flows: Flows, blamed: Node) -> Flow:
    given = {i: flows[value] for i, value in enumerate(node.inputs) if value in flows}
    if node.kind in ("Shape", "Dims"):
        counted = blamed if any(row_axes(value) for value in node.operands) else None
        return replace(_merge(given.values()), runs=None, counted=counted)

    # A size that only shapes the result is judged by that shape.
    if node.kind != "Slice" or row_axes(node.inputs[0]):
        given = {i: replace(f, counted=None) if i in node.op.sizes else f for i, f in given.items()}
    flow = _merge(given.values())
    holders = [i for i in given if row_axes(node.inputs[i])]
    if _takes_indices(node) and 0 in holders and given.get(1, Flow()).counted:
        # As in x[arange(batch), last]: each row may well pick itself.
        others = _merge(other for i, other in given.items() if i != 1)
        flow = replace(flow, counted=others.counted)
        return flow if _picks_itself(node, given) else _doubt(flow, blamed)
    if not holders and flow.counted and node.kind in ("Slice", "Gather", "Split", "Concat"):
        # Part of a shape that was cast to floats, perhaps without the number of rows.
        return flow if row_axes(result) else _doubt(replace(flow, counted=None), blamed)
    if node.kind in ("Concat", "Tile") and (joined := _joined_runs(node, flows)):
        return replace(flow, runs=joined)

    for index in holders:
        working = _working_axes(node, index)
        if working is None:
            return _doubt(flow, blamed)
        if set(working) & set(row_axes(node.inputs[index])):
            if index == 0 and (runs := _kept_runs(node, result, given[0].runs)):
                return replace(flow, runs=runs)
            return _crossing(node, index, given, blamed)
    axes = row_axes(result)
    if len(axes) > 1 or (holders and not axes and is_settled(result)):
        return _mix(flow, blamed)
    if not axes or not is_settled(result):
        return flow if not holders or (axes and node.op.elementwise) else _doubt(flow, blamed)
    if node.kind == "Tile" and not holders and per_row(result.shape[axes[0]]) != 1:
        return flow if _is_uniform(node.inputs[0]) else replace(flow, runs=1)
    if node.kind == "Reshape" and 0 in holders and (runs := flow.runs or _alike_runs(node)):
        runs = _reshaped_runs(node.inputs[0], result, runs)
        return replace(flow, runs=runs) if runs else _mix(flow, blamed)
    if len({given[i].runs for i in holders} - {None}) > 1:
        return _mix(flow, blamed)
    return flow


def _picks_itself(node: Node, given: dict[int, Flow]) -> bool:
    x, index = node.inputs[0], given[1].index
    if index is None or given[0].runs not in (None, 1) or not is_settled(node.output):
        return False
    if len(row_axes(x)) != 1 or len(row_axes(node.output)) != 1:
        return False
    (axis,) = row_axes(x)
    return picks_own_row(node, index, axis, per_row(x.shape[axis]) or 0)


def _alike_runs(reshape: Node) -> int | None:
    """Rows that are all alike still have an order to keep, unless their items are all alike too."""
    x = reshape.inputs[0]
    return 1 if per_row(x.shape[row_axes(x)[0]]) == 1 and not _is_uniform(x) else None


def _is_uniform(value: Value) -> bool:
    while (node := value.producer) and (node.op.selects or node.kind == "Cast"):
        value = node.inputs[0]
    is_single = value.has_rank and dims.product(value.shape) == 1
    return is_single or (node is not None and node.kind == "ConstantOfShape")


def _takes_indices(node: Node) -> bool:
    return node.op.operands[1:2] == ("indices",)


def _working_axes(node: Node, index: int) -> list[int] | None:
    """The axes of one operand along which ``node`` works, or None if that is not known."""
    rule = () if node.op.elementwise or node.op.rearranges else node.op.axes
    axes = rule(node, index) if callable(rule) else rule
    return None if axes is None else [axis % node.inputs[index].rank for axis in axes]


def _kept_runs(node: Node, result: Value, runs: int | None) -> int | None:
    """How many runs a part has, if a Split or a Slice cuts only between whole runs of the rows."""
    x, axes = node.inputs[0], row_axes(result)
    if node.kind not in ("Split", "Slice") or not runs or len(axes) != 1 or row_axes(x) != axes:
        return None
    if not all(map(is_settled, node.outputs)):
        return None
    cuts = [y.shape[axes[0]] for y in node.outputs]
    if node.kind == "Slice":
        starts, steps = node.inputs[1].dims, node.inputs[4]
        if (
            starts is None
            or len(starts) != 1
            or (steps is not None and list(steps.dims or ()) != [1])
        ):
            return None
        cuts.append(starts[0])
    width = (per_row(x.shape[axes[0]]) or 0) // runs
    shares = [0 if cut == 0 else per_row(cut) for cut in cuts]
    if not width or any(share is None or share % width for share in shares):
        return None
    return (per_row(result.shape[axes[0]]) or 0) // width


def _crossing(node: Node, index: int, given: dict[int, Flow], blamed: Node) -> Flow:
    """An op works along the rows' axis of an operand. If it picks, it may yet keep them apart."""
    flow, x = _merge(given.values()), node.inputs[index]
    if node.kind not in ("Slice", "Split") and not _takes_indices(node):
        return _mix(flow, blamed)
    is_merged = per_row(x.shape[row_axes(x)[0]]) != 1
    is_open = not is_settled(node.output) or given.get(1, Flow()).doubted
    if is_merged or is_open or given[index].runs is None:
        return _doubt(replace(flow, runs=None), blamed)
    return _mix(flow, blamed)


def _joined_runs(node: Node, flows: Flows) -> int | None:
    """The runs of whole batches that are laid end to end along their own axis."""
    axes = row_axes(node.output)
    parts = node.operands if node.kind == "Concat" else node.operands[:1]
    if len(axes) != 1 or not all(x in flows and row_axes(x) == axes for x in parts):
        return None
    total, sizes = per_row(node.output.shape[axes[0]]), [per_row(x.shape[axes[0]]) for x in parts]
    widths = {size // (flows[x].runs or size) if size else 0 for x, size in zip(parts, sizes)}
    if not total or total == sizes[0] or len(widths) > 1 or 0 in widths:
        return None
    return total // widths.pop()


def _reshaped_runs(x: Value, y: Value, runs: int) -> int | None:
    """None if the new shape cuts through the rows."""
    before, after = row_axes(x)[0], row_axes(y)[0]
    if not is_settled(x):
        raise UnknownRank(x.name)
    blocks, outer = dims.product(x.shape[:before]) * runs, dims.product(y.shape[:after])
    share = per_row(y.shape[after])
    if not (isinstance(blocks, int) and isinstance(outer, int) and outer and blocks and share):
        return None if blocks else 1
    return None if blocks % outer or share % (blocks // outer) else blocks // outer
