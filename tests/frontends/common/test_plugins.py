"""Custom ops, against the same arithmetic in NumPy."""

import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright.frontends.common.plugins import DEFINITIONS, plugged_in
from tests.support.models import assert_matches, run_onnxruntime

ROOT = Path(__file__).parents[3]
X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
MODEL = """net (float[batch, 4] x) => (float[batch, 4] y) {
    t = custom.Foo <gain = 3.0> (x)
    y = Neg (t)
}"""


def plugin(body, header="def foo(op, x, *, gain):", decorator='"custom::Foo"', name="ops.py"):
    """The body starts on line 4."""
    text = f"import graphwright as gw\n@gw.custom_op({decorator})\n{header}\n    {body}\n"
    Path(name).write_text(text)


@pytest.fixture
def model(save):
    save(MODEL)
    np.savez("in.npz", x=X)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return gain * op.Clip(x, 0, 1) - 1", 3 * X.clip(0, 1) - 1),
        ("return op.Where(x > 0, x, 7)", np.where(X > 0, X, np.float32(7))),
        ("return op.Cast(x != 2, to=x.dtype)", (X != 2).astype(X.dtype)),
        ("return op.LeakyRelu(x, alpha=2)", np.where(X > 0, X, 2 * X)),
        ("return op.Reshape(x, [x.shape[0] * 2, x.shape[1] // 2])", X.reshape(6, 2)),
        ("return op.Concat(*op.Split(x, axis=1, num_outputs=2)[::-1], axis=1)", np.roll(X, 2, 1)),
        ("return op.TopK(x, [1])[0]", X.max(1, keepdims=True)),
        ("return x", X),
    ],
)
def test_what_a_definition_can_say(model, cli, body, expected):
    plugin(body)
    cli("run net.onnx --plugin ops.py --data in.npz -o out.npz --engine numpy")
    assert_matches([np.load("out.npz")["y"]], [-expected])


def test_every_target_and_engine_has_the_op(model, cli):
    plugin("return op.Sin(x) * gain")
    cli("run net.onnx --plugin ops.py --data in.npz -o out.npz")
    assert_matches([np.load("out.npz")["y"]], [-3 * np.sin(X)])
    for dest in ("out.onnx", "folder"):
        printed = cli(f"convert net.onnx --plugin ops.py -o {dest}")
        assert "\nverified" in printed
        assert "taking the plug-in's word for custom::Foo" in printed
    assert_matches(run_onnxruntime("out.onnx", {"x": X}), [-3 * np.sin(X)])
    assert re.search(r"custom::Foo +decomposed", cli("ops --plugin ops.py"))
    assert "custom::Foo" in cli("run net.onnx", status=2)


def test_operators_mean_what_the_chosen_opset_says(model):
    plugin("return op.ReduceSum(x, axes=[1])", decorator='"custom::Foo", opset=11')
    with plugged_in(["ops.py"]):
        result = gw.compile("net.onnx", "numpy")(X)
    assert_matches([result], [-X.sum(1, keepdims=True)])


def test_a_pickle_needs_no_plugin(model):
    plugin("return x * gain")
    with plugged_in(["ops.py"]):
        stored = pickle.dumps(gw.compile("net.onnx", "numpy"))
    assert not DEFINITIONS
    assert_matches([pickle.loads(stored)(X)], [-3 * X])


def test_two_outputs_and_an_absent_input_inside_a_branch(save, cli):
    save("""net (float[3, 4] x, bool c) => (float[3, 4] y) {
        y = If (c) <
            then_branch = a () => (float[3, 4] r) { p, q = custom.Foo (x, , x) r = Sub (p, q) },
            else_branch = b () => (float[3, 4] s) { s = Abs (x) }>
    }""")
    plugin("return x * 5, z if absent is None else x * 0", "def foo(op, x, absent, z, last=None):")
    np.savez("in.npz", x=X, c=True)
    assert "\nverified" in cli("convert net.onnx --plugin ops.py --data in.npz -o out.onnx")
    assert_matches(run_onnxruntime("out.onnx", np.load("in.npz")), [4 * X])


def test_inside_a_local_function_it_is_a_self_check(save, cli):
    save("""net (float[3, 4] x) => (float[3, 4] y) { y = custom.Outer (x) }
    <domain: "custom", opset_import: ["custom" : 1]>
    Outer (a) => (b) { b = custom.Foo <gain = 2.0> (a) }""")
    plugin("return x * gain")
    assert "self-check passed" in cli("convert net.onnx --plugin ops.py -o out.onnx")


def test_a_wrong_definition_shows_where_onnxruntime_has_the_op(model, cli):
    source = onnx.load("net.onnx")
    source.opset_import[1].domain = source.graph.node[0].domain = "com.microsoft"
    source.graph.node[0].op_type = "Gelu"
    del source.graph.node[0].attribute[:]
    onnx.save(source, "net.onnx")
    plugin("return op.Relu(x)", "def foo(op, x):", '"com.microsoft::Gelu"')
    assert "mismatch" in cli("convert net.onnx --plugin ops.py -o out.onnx", status=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"body": "return x +"}, "line 4: SyntaxError"),
        ({"body": "return y"}, "line 4: NameError: name 'y'"),
        ({"body": "raise SystemExit"}, "line 4: SystemExit"),
        ({"body": "return op.Sine(x)"}, "line 4: opset 21 of ONNX has no operator Sine"),
        ({"body": "return op.Relu(x, slope=1)"}, "line 4: Relu .* no attribute slope"),
        ({"body": "return x + [1, 2, 3]"}, r"line 4: Add node .*float32\[3\]"),
        ({"body": "return x if x > 0 else -x"}, "line 4: a tensor has no value"),
        ({"body": "return x if x.shape[0] == 1 else -x"}, "line 4: a tensor has no value"),
        ({"body": "return op.Shape(x) * 0.5"}, "line 4: 0.5 does not fit in int64"),
        ({"body": "x * gain"}, "line 2: foo must return 1 output"),
        ({"header": "def foo(op, x):"}, "line 2: foo must take op, .*'gain'"),
        ({"decorator": '"Foo"'}, "line 2: name the operator with its domain"),
        ({"decorator": '"ai.onnx::Relu"'}, "line 2: Relu is a standard operator"),
    ],
)
def test_a_fault_is_reported_at_its_line(model, cli, changes, message):
    plugin(**{"body": "return x"} | changes)
    printed = cli("convert net.onnx --plugin ops.py -o out.onnx", status=2)
    assert re.search(f"ops.py, {message}", printed), printed
    assert not Path("out.onnx").exists()


def test_files_that_are_missing_empty_or_at_odds(model, cli):
    assert "no plug-in file ops.py" in cli("ops --plugin ops.py", status=2)
    Path("ops.py").write_text("")
    assert "defines no operator" in cli("ops --plugin ops.py", status=2)
    plugin("return x")
    plugin("return -x", name="more.py")
    assert "both define" in cli("ops --plugin ops.py --plugin more.py", status=2)
    cli("ops net.onnx --to numpy --plugin ops.py --plugin ./ops.py")


def test_the_manual_runs_the_example(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    manual = (ROOT / "docs/extending.md").read_text()
    assert (
        re.search(r"```python\n(.*?)```", manual, re.S)[1] in Path("examples/plugin.py").read_text()
    )
    line = re.search(r"^graphwright (convert .*)", manual, re.M)[1]
    assert "\nverified" in cli("", *shlex.split(line))
