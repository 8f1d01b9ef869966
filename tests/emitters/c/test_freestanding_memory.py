"""Random graphs in which views, results in place, control flow and state share the arena."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.emitters.c.test_freestanding import run, write
from tests.support.float_models import normal
from tests.support.models import assert_matches, make_model, run_onnxruntime

SHAPE = (4, 4, 4)
CONSTANTS = {
    "w": normal(0, 4, 4, 3, scale=0.3),
    "m": normal(1, 4, 4, scale=0.4),
    "last": np.array([-1]),
    "lowest": np.array([-9]),
    "axis": np.array([1]),
    "order": np.array([2, 0, 3, 0]),
    "two": np.array(2),
    "quarter": np.float32(0.25),
    "zero": np.float32(0),
}


class Drawing:
    """Nodes whose results all have one shape, so that any may be read by any later one."""

    def __init__(self, seed):
        self.random, self.count = np.random.default_rng(seed), 0

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def add(self, nodes, kind, *operands, results=1, **attrs):
        names = [self.name() for _ in range(results)]
        nodes.append(helper.make_node(kind, operands, names, **attrs))
        return names[0] if results == 1 else names

    def pick(self, values):
        return values[-min(self.random.geometric(0.35), len(values))]

    def body(self, values, is_loop):
        nodes, inputs = [], [self.name() for _ in range(4 * is_loop)]
        values = self.nodes(nodes, values + inputs[2:], 3, nested=True)
        results = [*inputs[1:2], self.pick(values), self.pick(values)]
        outputs = [self.add(nodes, "Identity", x) for x in results]
        types = [(7, ()), (9, ()), (1, SHAPE), (1, SHAPE)]
        ports = (
            [
                helper.make_tensor_value_info(x, *type_)
                for x, type_ in zip(side, types[-len(side) :])
            ]
            for side in (inputs, outputs)
        )
        return helper.make_graph(nodes, self.name(), *ports)

    def nodes(self, nodes, values, count, nested=False):
        def add(*arguments, **attrs):
            return self.add(nodes, *arguments, **attrs)

        def halves_swapped(a, b):
            first, second = (add("Split", x, results=2, axis=1, num_outputs=2) for x in (a, b))
            return add("Concat", second[1], first[0], axis=1)

        def branch(a, _):
            test = add("Greater", add("ReduceSum", a, keepdims=0), "zero")
            sides = {side: self.body(values, False) for side in ("then_branch", "else_branch")}
            return add("If", test, results=2, **sides)

        forms = [
            lambda a, b: add("Tanh", add("Sub", a, b)),
            lambda a, b: add("Mul", add("Add", a, add("ReduceMean", b, "axis")), "quarter"),
            lambda a, _: add("Transpose", a, perm=self.random.permutation(3).tolist()),
            lambda a, _: add("Slice", a, "last", "lowest", "axis", "last"),
            lambda a, _: add("Gather", a, "order", axis=int(self.random.integers(3))),
            lambda a, _: add("Softmax", a, axis=int(self.random.integers(3))),
            lambda a, b: add("Add", add("Conv", a, "w", pads=[1, 1]), b),
            lambda a, b: add("Add", add("MatMul", a, "m"), b),
            lambda a, b: add("Sin", add("MatMul", a, b)),
            halves_swapped,
            branch,
            lambda a, b: add("Loop", "two", "", a, b, results=2, body=self.body(values, True)),
        ]
        for _ in range(count):
            form = forms[self.random.integers(len(forms) - 2 * nested)]
            made = form(self.pick(values), self.pick(values))
            values = values + (made if isinstance(made, list) else [made])
        return values


@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph_with_state_matches_onnxruntime(tmp_path, seed):
    drawing, nodes = Drawing(seed), []
    inputs = {name: normal(index, *SHAPE) for index, name in enumerate(["x", "a", "b"])}
    values = drawing.nodes(nodes, list(inputs), 16)
    chosen = [values[-1], *drawing.random.choice(values, 4).tolist()]
    outputs = [drawing.add(nodes, "Identity", value) for value in chosen]
    model = make_model(nodes, inputs, outputs, CONSTANTS)
    for port in model.graph.output:
        port.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, SHAPE))
    graph = write(model, tmp_path, {"state": dict(zip(outputs[-2:], "ab"))})
    assert_matches(run(graph, tmp_path, inputs), run_onnxruntime(model, inputs), 1e-4)
