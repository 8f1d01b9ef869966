"""Rewriting a model's random nodes so that they give the numbers of ``ir.passes.fix_noise``."""

from __future__ import annotations

from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper, parser

from graphwright.frontends.onnx import surgery
from graphwright.ir.passes.fix_noise import NORMAL, PERIOD, UNIFORM

_LEAST_OPSET = 11
_NOISE = f"""
    zero = Constant<value = int64 {{0}}>()  one = Constant<value = int64 {{1}}>()
    period = Constant<value = int64 {{{PERIOD}}}>()  count = ReduceProd<keepdims = 0>(shape)
    all = Range(zero, count, one)  places = Mod(all, period)
    items = Gather(table, places)  noise = Reshape(items, shape)"""


def fix_noise(model: ModelProto) -> bool:
    """Rewrite in place, and say whether no random node is left."""
    opset = max((x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), default=0)
    if opset < _LEAST_OPSET or any(_body(n, opset) for f in model.functions for n in f.node):
        return False
    taken = surgery.all_names(model.graph)
    for graph in reversed(list(surgery.graphs(model.graph))):
        for index in reversed(range(len(graph.node))):
            if body := _body(graph.node[index], opset):
                nodes = _inlined(graph.node[index], body, taken)
                del graph.node[index]
                for place, node in enumerate(nodes, index):
                    graph.node.insert(place, node)
    return True


def _body(node: NodeProto, opset: int) -> str | None:
    """The nodes that compute ``y0`` and ``y1`` from ``x0`` to ``x2``, if ``node`` draws."""
    kind = node.op_type if node.domain in ("", "ai.onnx") else ""
    attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute if a.name != "seed"}

    def typed(name: str, result: str = "y0") -> str:
        if "dtype" in attrs or not node.input or opset < 15:
            return f"{result} = Cast<to = {attrs.get('dtype', TensorProto.FLOAT)}>({name})"
        return f"{result} = CastLike({name}, x0)"

    def number(name: str, value: float) -> str:
        return f"{name} = Constant<value = float {{{float(value)!r}}}>()"

    if kind.removesuffix("Like") in ("RandomNormal", "RandomUniform"):
        scale, offset = attrs.get("scale", 1), attrs.get("mean", 0)
        if "Uniform" in kind:
            scale, offset = attrs.get("high", 1) - attrs.get("low", 0), attrs.get("low", 0)
        sizes = attrs.get("shape", [])
        fixed = f"Constant<value = int64[{len(sizes)}] {{{', '.join(map(str, sizes))}}}>()"
        return f"""shape = {"Shape(x0)" if node.input else fixed} {_NOISE}
            {number("scale", scale)} {number("offset", offset)}
            scaled = Mul(noise, scale)  moved = Add(scaled, offset) {typed("moved")}"""
    if kind == "Bernoulli":
        return f"""shape = Shape(x0) {_NOISE}
            chance = Cast<to = 1>(x0)  hit = Less(noise, chance) {typed("hit")}"""
    if kind == "Multinomial":
        samples = attrs.get("sample_size", 1)
        return f"""sizes = Shape(x0)  first = Constant<value = int64[1] {{0}}>()
            rows = Gather(sizes, first)  rest = Constant<value = int64[2] {{{samples}, 1}}>()
            shape = Concat<axis = 0>(rows, rest) {_NOISE}
            chances = Softmax(x0)  sums = CumSum(chances, one)
            row = Constant<value = int64[3] {{0, 1, -1}}>()  totals = Reshape(sums, row)
            last = Constant<value = int64[1] {{-1}}>()  total = Gather<axis = 2>(totals, last)
            draws = Mul(noise, total)  beyond = Greater(totals, draws)
            flags = Cast<to = 1>(beyond)  found = ArgMax<axis = 2, keepdims = 0>(flags)
            y0 = Cast<to = {attrs.get("dtype", TensorProto.INT32)}>(found)"""
    if kind == "Dropout" and len(node.input) == 3 and node.input[2]:
        ratio = "ratio = Cast<to = 1>(x1)" if node.input[1] else number("ratio", 0.5)
        return f"""shape = Shape(x0) {_NOISE} {ratio} {number("none", 0)} {number("unit", 1)}
            chance = Where(x2, ratio, none)  y1 = GreaterOrEqual(noise, chance)
            share = Sub(unit, chance) {typed("share", "divisor")} {typed("none", "blank")}
            scaled = Div(x0, divisor)  y0 = Where(y1, scaled, blank)"""
    return None


def _inlined(node: NodeProto, body: str, taken: set[str]) -> list[NodeProto]:
    table = numpy_helper.from_array(NORMAL if "Normal" in node.op_type else UNIFORM)
    nodes = [helper.make_node("Constant", [], ["table"], value=table)]
    nodes += parser.parse_graph(f"body () => () {{ {body} }}").node
    names = {f"x{index}": name for index, name in enumerate(node.input)}
    names |= {f"y{index}": name for index, name in enumerate(node.output) if name}
    for inner in nodes:
        (result,) = inner.output
        if result not in names:
            names[result] = surgery.unused_name(f"{node.output[0]}/{result}", taken)
        inner.input[:], inner.output[:] = [names[name] for name in inner.input], [names[result]]
    return nodes
