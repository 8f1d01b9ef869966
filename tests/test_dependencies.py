"""A real use of each dependency, through the public API and the command line alone.

``scripts/test-floors`` runs this file on the oldest versions that pyproject.toml allows.
"""

import io
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

import graphwright as gw
from graphwright.cli import graphwright

TESTS = Path(__file__).parent
CASES = sorted(path.parent for path in TESTS.glob("data/cases/*/model.onnx"))
HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
needs_export = pytest.mark.skipif(torch.__version__ < "2.13", reason="torch.export is too old")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def classifier():
    """model.onnx and in.npz, with what ONNX Runtime computes from them."""
    script = TESTS.parent / "examples/small_model.py"
    subprocess.run([sys.executable, script, "model.onnx", "in.npz"], check=True)
    return onnxruntime.InferenceSession("model.onnx").run(None, dict(np.load("in.npz")))[0]


def assert_computes(source, inputs, expected, engine="numpy"):
    actual = gw.compile(source, engine).run(inputs).values()
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_onnx_to_pytorch_and_back(case):
    source, inputs = case / "model.onnx", dict(np.load(case / "inputs.npz"))
    stored = np.load(case / "expected.npz")
    expected = [stored[output.name] for output in onnx.load(source).graph.output]
    gw.convert(source, "net", "pytorch", verify=False)
    gw.convert("net", "back.onnx", data=inputs, verify=False)
    assert_computes("back.onnx", inputs, expected)
    for file in (source, "back.onnx"):
        try:
            gw.verify(file, "net", data=inputs)
        except gw.MismatchError:
            # Older releases of ONNX Runtime have bugs, which verification is right to report.
            theirs = onnxruntime.InferenceSession(file).run(None, inputs)
            assert not all(np.allclose(a, b, 1e-4, 1e-5) for a, b in zip(theirs, expected))


@pytest.mark.parametrize(
    "options",
    ["-o net --to numpy", "-o net --to c", "-o net --to onnx-python", "-o net --half", "-o net.gw"],
)
def test_the_other_targets(cli, classifier, options):
    assert "\nverified" in cli(f"convert model.onnx {options}")


@pytest.mark.parametrize("engine", ["native", "numpy", "torch"])
def test_the_engines(cli, classifier, engine):
    cli(f"run model.onnx --data in.npz -o out.npz --engine {engine} --batch-size 1")
    np.testing.assert_allclose(np.load("out.npz")["probabilities"], classifier, atol=1e-6)


@needs_export
def test_a_module_of_real_torch():
    torch.manual_seed(0)
    module = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    graph = gw.trace(module, (torch.randn(2, 5, 8),), dynamic={"src": {0: "batch"}})
    x = torch.randn(3, 5, 8)
    assert_computes(graph, {"src": x.numpy()}, [module(x).detach()])


@needs_export
def test_an_exported_program():
    torch.manual_seed(0)
    module, x = torch.nn.Sequential(torch.nn.Conv1d(2, 3, 3), torch.nn.GELU()), torch.randn(1, 2, 6)
    torch.export.save(torch.export.export(module, (x,)), "net.pt2")
    assert gw.convert("net.pt2", "net.onnx").status == "verified"
    assert_computes("net.onnx", {"input": x.numpy()}, [module(x).detach()])


def test_an_older_torch_export_is_refused_and_our_tracer_serves(cli, monkeypatch):
    module, x = torch.nn.Linear(2, 3), torch.ones(1, 2)
    torch.export.save(torch.export.export(module, (x,)), "net.pt2")
    Path("net.py").write_text("from torch import nn\ndef make(): return nn.Linear(2, 3)")
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    with pytest.raises(gw.GraphwrightError, match=r"needs torch 2\.13"):
        gw.trace(module, (x,))
    assert "needs torch 2.13" in cli("convert net.pt2 -o net.onnx", status=2)
    line = "convert net.py:make --shape 1,2 -o net.onnx"
    assert "needs torch 2.13" in cli(f"{line} --tracer torch", status=2)
    assert "traced with graphwright's own tracer" in cli(line)


@pytest.mark.parametrize("name", ["sequential.k2.h5", "sequential.k3.keras"])
def test_a_keras_file(name):
    (path,) = TESTS.rglob(name)
    data = np.load(path.with_suffix(".npz"))
    actual = gw.compile(path, "numpy")(data["input_0"])
    np.testing.assert_allclose(actual, data["output_0"], atol=1e-5)


def test_narrow_dtypes():
    model = onnx.parser.parse_model(
        HEADER + "net (float[3] x) => (bfloat16[3] y, float8e4m3fn[3] z)"
        "{ y = Cast <to = 16> (x)\n z = Cast <to = 17> (x) }"
    )
    y, z = gw.compile(model, "numpy")(np.float32([1.01, -3.3, 1000]))
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [1.0078125, -3.296875, 1000])
    assert (z.dtype, z.tolist()) == (ml_dtypes.float8_e4m3fn, [1, -3.25, 448])


def test_an_image_is_decoded():
    pixels, file = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    model = onnx.parser.parse_model(
        HEADER + "net (uint8[n] x) => (uint8[h, w, 3] y) { y = ImageDecoder (x) }"
    )
    assert_computes(model, {"x": np.frombuffer(file.getvalue(), np.uint8)}, [pixels])


def test_the_reports(cli, classifier):
    assert "probabilities" in cli("inspect model.onnx --html model.html")
    assert "dagre" in Path("model.html").read_text()
    assert "pytorch" in cli("ops model.onnx")


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="there are no pseudo-terminals")
def test_progress_on_a_terminal(classifier):
    screen, terminal = os.openpty()
    line = "-m graphwright run model.onnx --data in.npz -o out.npz --engine numpy --batch-size 1"
    environment = os.environ | {"TERM": "xterm", "PYTHONPATH": str(TESTS.parent)}
    process = subprocess.Popen([sys.executable, *line.split()], stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux ends with an error.
        while piece := file.read(4096):
            shown += piece
    assert process.wait() == 0, shown
    assert b"Starting" in shown
    assert b" rows" in shown


def test_the_peers_of_a_benchmark(cli, net):
    printed = cli("bench net.onnx --threads 1 --against onnxruntime --against openvino --json")
    report, _ = json.JSONDecoder().raw_decode(printed)  # A note on stderr follows it.
    assert [peer["difference"] for peer in report["against"].values()] == [0, 0]


@pytest.mark.parametrize("command", graphwright.commands)
def test_help_and_mistakes(cli, command):
    assert f"Usage: graphwright {command}" in cli(f"{command} --help")
    assert "--no-such-option" in cli(f"{command} --no-such-option", status=2)
