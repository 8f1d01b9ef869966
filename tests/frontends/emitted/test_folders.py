"""NumPy, onnx-python and C folders as sources."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import graphwright as gw
from tests.support.models import CASE_NAMES, CASES

LINEAR = """
net (float[n, 2] x) => (float[n, 2] y) <float[2, 2] "fc.weight" = {1, 2, 3, 4}> {
    z = Gemm <transB = 1> (x, "fc.weight")
    y = Relu (z)
}
"""
RETURN = "        return "


@pytest.mark.parametrize("name", [name for name in CASE_NAMES if "control_flow" not in name])
def test_a_numpy_folder_reads_back_with_its_signature(name, tmp_path):
    case = CASES / name
    original = gw.load(case / "model.onnx")
    gw.emit(original, tmp_path, "numpy")
    graph = gw.load(tmp_path)
    assert [(x.name, x.type) for x in graph.inputs] == [(x.name, x.type) for x in original.inputs]
    found = gw.compile(graph, "numpy").run(dict(np.load(case / "inputs.npz")))
    assert list(found) == original.output_names
    for name, expected in np.load(case / "expected.npz").items():
        assert found[name].dtype == expected.dtype
        np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-4)


@pytest.fixture
def edit(net, cli):
    """Write net.onnx as NumPy, and have forward run these lines on its result ``y``."""

    def edit(*lines):
        cli("convert net.onnx -o out --to numpy --no-verify")
        before, _, after = Path("out/model.py").read_text().rpartition(RETURN)
        result, _, after = after.partition("\n")
        body = "".join(f"        {line}\n" for line in [f"y = {result}", *lines, "return y"])
        Path("out/model.py").write_text(before + body + after)

    return edit


@pytest.mark.parametrize(
    "line",
    [
        "y *= 3",
        "y = np.tanh(y[::-1, None, 1:3]).clip(0.1, 0.9)",
        "y = y.argmax(-1) // 2 + np.arange(len(y)) / 2",
        "y = np.where(y > 0, y, np.float64(2)).reshape(y.shape[0] * 2, -1).T",
        "y = np.stack([y.sum(0), y[-1]], axis=-1)[..., [1, 0]]",
        "y = np.concatenate([y, np.ones((max(y.shape[0], 3), 4))])",
        "y = y + 1 if isinstance(y, np.ndarray) else y",
    ],
)
def test_edits_to_numpy_source_count(line, edit, net):
    edit(line)
    expected = runpy.run_path("out/model.py")["load"]()(net.x)
    found = gw.compile(gw.load("out"), "numpy")(net.x)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = np.sort(y)", "np.sort cannot be traced"),
        ("y = y + np.random.rand(4)", "np.random cannot be traced"),
        ("y[0] = 1", "writing to a part of an array"),
        ("z = y.T; y += 1", "a view in place"),
        ("y = -y if y.shape[0] == 1 else y", "tracing would freeze"),
        ("self.last = y", "own state"),
    ],
)
def test_edits_that_cannot_be_traced_are_refused(line, message, edit, cli):
    edit(line)
    assert message in cli("ops out", status=2)


def test_a_numpy_folder_can_be_cut_at_its_modules(cli, save):
    save(LINEAR)
    cli("convert net.onnx -o out --to numpy --no-verify")
    found = gw.compile(gw.load("out", outputs=["fc"]), "numpy")(np.float32([[1, -1]]))
    assert found.tolist() == [[-1, -1]]


def test_an_edited_helper_is_not_taken_for_its_op(save, cli):
    save("net (float[n, 3] x) => (float[n, 3] y) { y = Softmax (x) }")
    cli("convert net.onnx -o out --to numpy --no-verify")
    assert [node.kind for node in gw.load("out").nodes] == ["Softmax"]
    file = Path("out/model.py")
    edited = (
        file.read_text()
        .replace(", initial=-np.inf", "")
        .replace("return powers /", "return -powers /")
    )
    file.write_text(edited)
    found = gw.compile(gw.load("out"), "numpy")(np.zeros((1, 3), np.float32))
    np.testing.assert_allclose(found, [[-1 / 3] * 3], rtol=1e-6)


def test_an_onnx_python_folder_is_read_as_the_model_that_it_writes(net, cli):
    cli("convert net.onnx -o out --to onnx-python --no-verify")
    file = Path("out/model.py")
    file.write_text(file.read_text().replace("Relu", "Abs"))
    found = gw.compile(gw.load("out", outputs=["active"]), "numpy")(net.x)
    np.testing.assert_array_equal(found, abs(net.scaled))
    assert "with out in ONNX Runtime" in cli("convert out -o back.gw")
    assert not Path("out/model.onnx").exists()


@pytest.mark.parametrize("target", ["c", "torchsharp"])
def test_other_folders_are_named_and_sent_to_verify(target, net, cli):
    cli(f"convert net.onnx -o out --to {target} --no-verify")
    printed = cli("run out", status=2)
    assert f"the {target} target" in printed
    assert "graphwright verify" in printed
