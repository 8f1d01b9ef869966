"""A mismatch names the first layer that differs, and no innocent one."""

import re

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

import graphwright as gw
from graphwright.ir import evaluate
from graphwright.verification.locating.records import Record
from tests.support.files import edit

NET = """
net (float[n, 2, 8, 8] x) => (float[] y)
<float two = {2}, float eps = {0.00001}, int64[1] last = {-1}> {
    stem = Conv <pads = [1, 1, 1, 1]> (x, stem_w)
    active = Relu (stem)
    inner = Conv <strides = [1, 1]> (active, inner_w)
    mean = ReduceMean (inner, last)
    centred = Sub (inner, mean)
    square = Pow (centred, two)
    variance = ReduceMean (square, last)
    padded = Add (variance, eps)
    root = Sqrt (padded)
    unit = Div (centred, root)
    stretched = Mul (unit, norm_w)
    normed = Add (stretched, norm_b)
    shares = Softmax <axis = 1> (normed)
    y = Conv (shares, head_w)
}
"""
RAISED = re.sub(
    r"mean = .*norm_b\)", "normed = LayerNormalization (inner, norm_w, norm_b)", NET, flags=re.S
)
SHAPES = {
    "stem_w": (4, 2, 3, 3),
    "inner_w": (4, 4, 1, 1),
    "norm_w": (8,),
    "norm_b": (8,),
    "head_w": (3, 4, 1, 1),
}


@pytest.fixture
def write(save):
    """Save a.onnx, and give a function that saves a variant of it as b.onnx."""

    def write(text=NET, changed=None, stripped=False, name="b.onnx"):
        save(text, name)
        model, random = onnx.load(name), np.random.default_rng(0)
        for key, shape in SHAPES.items():
            array = random.standard_normal(shape, np.float32)
            array.flat[1] += key == changed
            module = key.replace("_w", ".weight").replace("_b", ".bias")
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, module))
            for node in model.graph.node:
                node.input[:] = [module if x == key else x for x in node.input]
        if stripped:
            graph, names = model.graph, {}
            for item in [*graph.input, *graph.output, *graph.initializer]:
                item.name = names.setdefault(item.name, f"v{len(names)}")
            for slots in (slots for node in graph.node for slots in (node.input, node.output)):
                slots[:] = [names.setdefault(x, f"v{len(names)}") for x in slots]
        onnx.save(model, name)

    write(name="a.onnx")
    return write


def blamed(a, b):
    """The line about each side's layer, and the whole report."""
    with pytest.raises(gw.MismatchError) as raised:
        gw.verify(a, b)
    report = str(raised.value)
    return *(re.search(rf"^    {side}: (.*)", report, re.M)[1] for side in (a, b)), report


@pytest.mark.parametrize("stripped", [False, True])
@pytest.mark.parametrize(
    ("change", "layer", "cause"),
    [
        ({"changed": "inner_w"}, "Conv 'inner'", "the weight 'inner.weight' differs: by 1,"),
        ({"changed": "head_w"}, "Conv 'y'", "head.weight"),
        ({"text": NET.replace("Relu", "Tanh")}, "Relu 'active'", "Tanh"),
        (
            {"text": NET.replace("axis = 1", "axis = 2")},
            "Softmax 'shares'",
            "axis is 1 in the first",
        ),
        ({"text": NET.replace("0.00001", "0.5")}, "Add 'padded'", "'eps' differs"),
        ({"text": NET.replace("des = [1, 1]", "des = [2, 1]")}, "Conv 'inner'", "[2, 4, 4, 8]"),
        ({"text": RAISED, "changed": "head_w"}, "Conv 'y'", "head.weight"),
        ({"text": RAISED, "changed": "norm_w"}, "LayerNormalization 'normed'", "norm.weight"),
        ({"text": RAISED.replace("tion (", "tion <epsilon = 0.5> (")}, "'normed'", "epsilon"),
        ({"text": NET.replace("Conv (shares", "Conv (normed")}, "Softmax 'shares'", "Conv"),
        (
            {
                "text": NET.replace(
                    "y = Conv (shares, head_w)", "z = Conv (shares, head_w) y = Abs (z)"
                )
            },
            "Conv 'y'",
            "Abs",
        ),
    ],
)
def test_changes_to_an_onnx_copy(write, change, layer, cause, stripped):
    write(**change, stripped=stripped)
    first, _, report = blamed("a.onnx", "b.onnx")
    assert layer in first
    assert "shape [2, " in first
    assert cause in report
    assert layer in blamed("b.onnx", "a.onnx")[1]


@pytest.mark.parametrize("to", ["pytorch", "numpy"])
def test_a_changed_weight_in_a_folder(write, to):
    gw.emit(gw.load("a.onnx"), "out", to)
    weights = {key: x.copy() for key, x in load_file("out/model.safetensors").items()}
    weights["inner.weight"].flat[3] += 0.1
    save_file(weights, "out/model.safetensors")
    first, second, _ = blamed("a.onnx", "out")
    assert "Conv 'inner'" in first
    assert "'inner" in second


def test_edits_to_pytorch_source(write):
    gw.emit(gw.load("a.onnx"), "out")
    edit("out/model.py", "F.relu(", "F.silu(")
    assert "Relu 'active'" in blamed("a.onnx", "out")[0]
    edit("out/model.py", "F.silu(", "(lambda x: torch.from_numpy(x.numpy().clip(1)))(")
    assert "between 'stem', which agrees, and it" in blamed("a.onnx", "out")[2]


def test_numpy_source_that_gives_no_graph_is_watched(write):
    gw.emit(gw.load("a.onnx"), "out", "numpy")
    edit("out/model.py", "self.inner(", "(lambda x: self.inner(np.float32(x.tolist()) ** 2))(")
    with pytest.raises(gw.GraphwrightError):
        gw.load("out")
    assert "between 'stem', which agrees, and it" in blamed("a.onnx", "out")[2]


def test_a_layer_that_fails_is_named(cli, write):
    gw.emit(gw.load("a.onnx"), "out")
    edit("out/model.py", "F.relu(", "(lambda x: x[:, :3])(")
    assert "fails in the module 'inner'" in cli("verify a.onnx out", status=1)


def test_a_fault_inside_a_branch(save):
    model = """
        net (float[n] x) => (float[] y) <float zero = {0}> {
            a = Abs (x) total = ReduceSum <keepdims = 0> (a) some = Greater (total, zero)
            y = If (some) <
                then_branch = t () => (float[] r) { inside = %s (x) r = Neg (inside) },
                else_branch = e () => (float[] s) { s = Exp (x) }>
        }
    """
    save(model % "Sin", "a.onnx")
    save(model % "Cos", "b.onnx")
    assert "Sin 'inside'" in blamed("a.onnx", "b.onnx")[0]


def test_a_framework_that_strays_from_our_runtime(cli, write, monkeypatch):
    """A fault of ours, as ONNX Runtime would show it: convert names the layer too."""
    run_kernel = evaluate.run_kernel

    def faulty(node, *operands):
        results = run_kernel(node, *operands)
        return [results[0] * 2] if node.kind == "Conv" else results

    monkeypatch.setattr(evaluate, "run_kernel", faulty)
    printed = cli("convert a.onnx -o out.gw", status=1)
    assert "a.onnx in ONNX Runtime: Conv 'stem'" in printed


def test_a_record_is_small_and_misses_no_item():
    x = np.random.default_rng(0).standard_normal(2_000_000, np.float32)
    before = Record.of("x", "", "", x)
    x[1_234_567] += 1
    assert before.sketch.nbytes < 10_000
    assert before.distance(Record.of("x", "", "", x)) > 1e-3
