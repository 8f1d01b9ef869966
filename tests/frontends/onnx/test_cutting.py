"""The source options: shapes and cuts."""

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright.frontends.common.shapes import parse_shape
from tests.support.models import make_model, run_onnxruntime

CUSTOM = """
net (float[n, 4] x) => (float[n, 4] y) {
    a = custom.Before (x)
    b = Neg (a)
    y = custom.After (b)
}
"""


@pytest.mark.parametrize(
    ("text", "dims"),
    [
        ("1x3x224x224", (1, 3, 224, 224)),
        ("Nx3x8X8", ("N", 3, 8, 8)),
        ("[batch, 3]", ("batch", 3)),
        ("(5,)", (5,)),
        ("max_length", ("max_length",)),
        ("batch,x2:int64", ("batch", "x2")),
        ("1\u00d73\u00d7max_len", (1, 3, "max_len")),
        ("1xmax_lenx768", (1, "max_len", 768)),
        ("batch x seq", ("batch", "seq")),
        ("x1", ("x1",)),
        ("?x?x3x-1", (None, None, 3, None)),
        ("(None, 3)", (None, 3)),
        ("", ()),
    ],
)
def test_shapes_as_people_type_them(text, dims):
    assert parse_shape(text).dims == dims


@pytest.mark.parametrize("text", ["-2,3", "1,,3", "1.5", "1 3", "3:float", "3:object", "9" * 30])
def test_bad_shapes(text):
    with pytest.raises(gw.GraphwrightError):
        parse_shape(text)


def test_a_size_changes_in_every_input_that_has_it(cli, save):
    save("net (float[n, 4] a, float[n, 4] b) => (float[n, 4] y) { y = Add (a, b) }")
    cli("convert net.onnx -o out.onnx --shape a=3x4")
    for info in onnx.load("out.onnx").graph.input:
        assert [dim.dim_value for dim in info.type.tensor_type.shape.dim] == [3, 4]
    assert "2 axes" in cli("run net.onnx --shape a=3", status=2)
    assert "'a', 'b'" in cli("run net.onnx --shape c=3", status=2)


def test_cutting_leaves_the_given_model_alone(net):
    model = onnx.load("net.onnx")
    tail = gw.compile(gw.load(model, inputs=["scaled"]), "numpy")
    np.testing.assert_array_equal(tail(net.scaled), net.y)
    head = gw.compile(gw.load(model, outputs=["y", "scaled"]), "numpy").run({"x": net.x})
    assert list(head) == ["y", "scaled"]
    np.testing.assert_array_equal(head["scaled"], net.scaled)
    assert model == onnx.load("net.onnx")


def test_unsupported_operators_can_be_cut_off(cli, save):
    save(CUSTOM)
    printed = cli("convert net.onnx -o out.onnx", status=2)
    assert "custom::Before" in printed
    assert "custom::After" in printed
    cut = "convert net.onnx -o out.onnx --input a --output b"
    assert "--shape a=" in cli(cut, status=2)
    assert "\nverified" in cli(cut, "--shape", "a=n,4:float32")
    assert run_onnxruntime("out.onnx", {"a": np.ones((1, 4), np.float32)})[0].sum() == -4


def test_wrong_names_are_refused(cli, net):
    assert "Did you mean 'scaled'" in cli("run net.onnx --output scale", status=2)
    assert "do not depend on" in cli("run net.onnx --input active --output scaled", status=2)


@pytest.mark.parametrize("external", [False, True])
def test_a_cut_model_keeps_its_large_weights(tmp_path, external):
    x, w = np.ones((1, 100), np.float32), np.arange(10000, dtype=np.float32).reshape(100, 100)
    nodes = [
        onnx.helper.make_node("MatMul", ["x", "w"], ["a"]),
        onnx.helper.make_node("Neg", ["a"], ["y"]),
    ]
    path = tmp_path / "mod\u00e8le final.ONNX"
    onnx.save(make_model(nodes, {"x": x}, constants={"w": w}), path, save_as_external_data=external)
    assert gw.convert(path, tmp_path / "out.onnx", outputs=["a"]).status == "verified"
    np.testing.assert_array_equal(run_onnxruntime(tmp_path / "out.onnx", {"x": x})[0], x @ w)


@pytest.mark.parametrize(
    "body",
    [
        "y = Reshape (x, flat)",
        "wide = Reshape (x, whole) y = Relu (wide)",
    ],
)
@pytest.mark.parametrize("shape", ["batch,2,3", "?x2x3", "4x2x3"])
def test_a_fixed_size_that_the_graph_relies_on_cannot_change(cli, save, body, shape):
    constants = "<int64[2] flat = {1, -1}, int64[2] whole = {6, 1}>"
    save(f"net (float[1, 2, 3] x) => (float[?, ?] y) {constants} {{ {body} }}")
    assert "Reshape node" in cli(f"ops net.onnx --shape {shape}", status=2)


def test_a_fixed_size_that_nothing_relies_on_can_vary(cli, save):
    save("net (float[1, 4] x) => (float[1, 4] y) { y = Relu (x) }")
    assert "verified" in cli("convert net.onnx -o out.onnx --shape batch,4")
    assert str(gw.load("out.onnx").outputs[0].type) == "float32[batch, 4]"


BRANCHING = """
net (float[n] x, bool flag) => (float[n] y) <float[1] w = {2}> {
    scaled = Mul (x, w)
    y = If (flag) <
        then_branch = yes () => (float[n] a) { inner = Neg (scaled) a = Exp (inner) },
        else_branch = no () => (float[n] b) { b = Abs (scaled) }
    >
}
"""


@pytest.mark.filterwarnings("ignore:the outputs also need")
@pytest.mark.parametrize("source", ["net.onnx", "net.gw"])
def test_cuts_at_branches_and_constants(cli, save, source):
    save(BRANCHING)
    gw.emit(gw.load("net.onnx"), "net.gw")
    assert "inside the If node" in cli(f"ops {source} --output inner", status=2)
    x = np.float32([1, -3])
    tail = gw.compile(gw.load(source, outputs=["scaled"], inputs=["w"]), "numpy")
    assert tail.run({"w": np.float32([5]), "x": x})["scaled"].tolist() == [5, -15]
    assert gw.compile(gw.load(source, outputs=["w"]), "numpy").run({})["w"] == 2
    np.savez("in.npz", x=x, flag=True)
    assert "on the given data" in cli(f"convert {source} --output scaled --data in.npz -o out.onnx")


def test_only_the_results_of_a_module_that_are_read_become_inputs(save):
    save("""net (float[n] x) => (float[n] y, float[n] side) {
        ["/block/Neg"] side = Neg (x)
        ["/block/Abs"] hidden = Abs (x)
        ["/head/Exp"] y = Exp (hidden)
    }""")
    assert gw.load("net.onnx", outputs=["block"]).output_names == ["block:0", "block:1"]
    assert [x.name for x in gw.load("net.onnx", inputs=["block"], outputs=["y"]).inputs] == [
        "block:1"
    ]
