"""Composite ops whose torch spelling C# lacks. Their values are checked without .NET."""

import numpy as np
import pytest
from onnx.helper import make_node

import graphwright as gw
from graphwright.emitters import WriteOptions, torchsharp
from graphwright.emitters.pytorch.lowering import prepare
from graphwright.emitters.torchsharp.lowering import decomposed
from graphwright.errors import UnsupportedError
from tests.support.models import assert_matches, make_model, parse, run_onnxruntime

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 3, (2, 4, 4, 4)).astype(np.float32)
AXES = np.array([1, 3])
ACTIVATIONS = ("Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish", "ThresholdedRelu", "Shrink")
CASES = {
    **{kind: ([], {}) for kind in ACTIVATIONS},
    **{kind: ([AXES], {}) for kind in ("ReduceL1", "ReduceL2", "ReduceLogSumExp")},
    "PRelu": ([X[0, :, :1, :1]], {}),
    "RMSNormalization": ([X[0, 0, 0]], {}),
    "LpNormalization": ([], {}),
    "DepthToSpace": ([], {"blocksize": 2, "mode": "CRD"}),
    "Trilu": ([], {}),
    "Einsum": ([X[0, 0]], {"equation": "abcd,de->abce"}),
}


def lowered(model):
    """The C# of a model, and the graph that it was printed from."""
    graph = gw.load(model)
    code = torchsharp.lower(graph, WriteOptions()).code
    return code, decomposed(prepare(graph, quantized_layers=False))


@pytest.mark.parametrize("symbolic", [False, (0,)])
@pytest.mark.parametrize("kind", CASES)
def test_a_composite_op_is_decomposed_and_keeps_its_values(kind, symbolic):
    operands, attributes = CASES[kind]
    constants = {f"c{index}": operand for index, operand in enumerate(operands)}
    node = make_node(kind, ["x", *constants], ["y"], **attributes)
    model = make_model([node], {"x": X}, constants=constants, opset=23, symbolic=symbolic)
    _, graph = lowered(model)
    assert kind not in {node.kind for node in graph.nodes}
    actual = gw.compile(graph, engine="numpy").run({"x": X})
    assert_matches(list(actual.values()), run_onnxruntime(model, {"x": X}))


def test_the_neighbours_of_a_decomposed_op_keep_their_spellings():
    body = "a = Relu(x) b = Softsign(a) y = HardSwish(b)"
    code, _ = lowered(parse(f"g (float[3] x) => (float[3] y) {{ {body} }}"))
    assert "F.relu(" in code and "F.hardswish(" in code and "softsign" not in code


def test_the_refusal_names_what_has_no_decomposition():
    branches = "then_branch = t () => (float[3] p) { p = Neg(a) }, "
    branches += "else_branch = e () => (float[3] q) { q = Abs(a) }"
    body = f"a = Elu(x) b = If<{branches}>(c) y = Relu(b)"
    with pytest.raises(UnsupportedError, match="if statement"):
        lowered(parse(f"g (float[3] x, bool c) => (float[3] y) {{ {body} }}"))
