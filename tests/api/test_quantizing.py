"""``--quantize``: what is written, what is proved of it, and what is refused."""

import io
import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from rich.console import Console
from rich.progress import Progress

import graphwright as gw
from graphwright.cli.terminal import Steps
from graphwright.emitters import Target
from graphwright.frontends.onnx.source import OnnxSource
from graphwright.quantization import MODES
from graphwright.runtime.toolchain import has_compiler
from graphwright.verification.quantisers import run_on_codes
from tests.support.float_models import (
    classifier,
    images,
    language_model,
    node,
    normal,
    relative_error,
    tokens,
)
from tests.support.models import assert_matches, make_model, run_onnxruntime


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A model with a batch of 1, and 20 rows for it."""
    monkeypatch.chdir(tmp_path)
    onnx.save(classifier(symbolic=False), "net.onnx")
    np.savez("in.npz", **images(20))


def test_convert_run_and_bench_get_the_same_graph(cli, files):
    options = "net.onnx --quantize int8 --data in.npz"
    printed = cli(f"convert {options} -o q.onnx")
    assert "\nverified: q.onnx equals the quantised graph, not the float model" in printed
    assert "on 4 rows that calibration did not see (it saw 16)" in printed
    cli(f"run {options} --engine numpy -o out.npz")
    wanted = [run_onnxruntime("q.onnx", {"x": row[None]})[0] for row in images(20)["x"]]
    assert relative_error(np.load("out.npz")["y"], np.concatenate(wanted)) < 0.003
    model = gw.compile("net.onnx", "numpy", quantize="int8", data=images(20))
    assert_matches([model.run(images(20), batch_size=1)["y"]], [np.load("out.npz")["y"]])
    assert "onnxruntime" in cli(f"bench {options} --threads 1 --against onnxruntime")


@pytest.mark.parametrize("mode", MODES)
def test_the_report_gives_the_size_and_the_error_of_the_file(mode, tmp_path):
    data = {"x": images(1)["x"].repeat(10, axis=0)}
    verdict = gw.convert(classifier(), path := tmp_path / "q.onnx", data=data, quantize=mode)
    report, (wanted,) = verdict.quantization, run_onnxruntime(classifier(), data)
    assert verdict.status == "verified" and report.size == path.stat().st_size
    assert report.size < 0.4 * report.float_size
    error = relative_error(run_onnxruntime(path, data)[0], wanted)
    assert report.errors == {"y": pytest.approx(error, rel=0.1)} and report.agreement == {"y": 1}
    assert report.held_out == (2 if mode == "int8" else 10) and report.worst_layers


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"quantize": "int8", "data": images(4)}, "4 rows that calibration saw.* takes 5 rows"),
        ({"quantize": "int8-weights"}, "on drawn inputs"),
        ({"quantize": "int8-weights", "verify": False}, "(?s)^not verified.*was not measured"),
    ],
)
def test_the_report_says_when_it_had_no_unseen_data(keywords, text, tmp_path):
    verdict = gw.convert(classifier(), tmp_path / "q.gw", **keywords)
    assert re.search(text, str(verdict)) and verdict.quantization.held_out == 0


def test_zeros_are_refused_as_calibration_data():
    data = {name: np.zeros_like(x) for name, x in images(10).items()}
    with pytest.raises(gw.GraphwrightError, match="the data is all zeros"):
        gw.quantize(classifier(), "int8", data)


def test_the_report_does_not_call_a_fixed_batch_a_row(tmp_path):
    data = {"x": normal(0, 6, 32)}
    model = make_model([node("MatMul", ["x", "w"], ["y"])], data, constants={"w": normal(1, 32, 8)})
    verdict = gw.convert(model, tmp_path / "q.gw", data=data, quantize="int8")
    assert "on the 1 batch that calibration saw" in str(verdict)


@pytest.mark.parametrize(
    ("to", "mode"), [("numpy", "int4-weights"), ("onnx-python", "int4-weights"), ("numpy", "int8")]
)
def test_source_targets(to, mode, tmp_path):
    verdict = gw.convert(language_model(), tmp_path / "q", to, data=tokens(5), quantize=mode)
    assert verdict.status == "verified"
    assert verdict.quantization.size == (tmp_path / "q/model.safetensors").stat().st_size


def test_pytorch_gets_fake_quantisation(tmp_path):
    pytest.importorskip("torch")
    verdict = gw.convert(classifier(), tmp_path / "q", data=images(5), quantize="int8")
    assert verdict.status == "verified" and "QuantConv2d" in (tmp_path / "q/model.py").read_text()


def test_tflite_gets_integer_operators_between_its_ports(tmp_path):
    from tests.support.written_tflite import write

    _, counts = write(gw.quantize(classifier(), "int8", images(5)), tmp_path)
    assert (counts["QUANTIZE"], counts["DEQUANTIZE"], counts["CONV_2D"]) == (1, 1, 2)
    keywords = {"data": images(5), "quantize": "int8", "channels_last": True}
    assert gw.convert(classifier(), tmp_path / "q.tflite", **keywords).status == "verified"


@pytest.mark.parametrize("mode", ["int8", "int8-weights"])
def test_tflite_stores_a_table_in_8_bits(mode, tmp_path):
    pytest.importorskip("ai_edge_litert")
    path = tmp_path / "q.tflite"
    verdict = gw.convert(language_model(), path, data=tokens(5), quantize=mode)
    assert verdict.status == "verified"
    tables = [x.dtype for x in gw.load(path).constants if x.shape == (50, 72)]
    assert tables and set(tables) == {np.dtype(np.int8)}


@pytest.mark.parametrize(
    ("model", "data", "mode"),
    [
        (classifier(), images(5), "int8"),
        *((language_model(), tokens(5), mode) for mode in MODES),
    ],
    ids=["convolutions", *MODES],
)
def test_onnx_runtime_is_left_with_no_float_layer(model, data, mode, tmp_path):
    gw.emit(gw.quantize(model, mode, data), tmp_path / "q.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(tmp_path / "q.onnx", options)
    kinds = Counter(x.op_type for x in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert kinds.keys().isdisjoint({"Conv", "FusedConv", "Gemm", "FusedGemm", "MatMul"}), kinds


def _spoil(graph, kind, place, slot):
    """A copy in which one scale is 2% off, or one zero point is a step off."""
    graph = graph.copy()
    nodes = [x for x in graph.nodes if x.kind == "DequantizeLinear" and x.inputs[0].dtype != "i4"]
    chosen = [x for x in nodes if (x.inputs[0].data is None) == (kind == "activation")]
    if chosen:
        value = chosen[place].inputs[slot].twin()
        wrong = value.data * 1.02 if slot == 1 else value.data.astype(int) ^ 1
        value.data = np.asarray(wrong).astype(value.dtype)
        chosen[place].set_input(slot, value)
    return graph


@pytest.mark.parametrize("slot", [1, 2], ids=["scale", "zero point"])
@pytest.mark.parametrize(
    ("mode", "kind", "dest"),
    [
        ("int8", "activation", "q.onnx"),
        ("int8", "weight", "q.onnx"),
        ("int8", "activation", "q.tflite"),
        ("int4-weights", "weight", "q.onnx"),
    ],
)
def test_a_wrong_number_in_the_file_is_a_mismatch(mode, kind, dest, slot, tmp_path, monkeypatch):
    """Only the file that is kept is wrong, and none of the copies that verification writes."""
    if dest.endswith(".tflite"):
        pytest.importorskip("ai_edge_litert")
    emit = Target.emit

    def spoiling(target, graph, path, options):
        wrong = _spoil(graph, kind, 1, slot) if path.name == dest else graph
        return emit(target, wrong, path, options)

    monkeypatch.setattr(Target, "emit", spoiling)
    with pytest.raises(gw.MismatchError):
        gw.convert(classifier(), tmp_path / dest, data=images(10), quantize=mode)
    assert not (tmp_path / dest).exists()


def _changing(monkeypatch, shape, change):
    """Change the integers of this shape in what is kept, and not in verification's copies."""
    emit = Target.emit

    def spoiling(target, graph, path, options):
        graph = graph.copy()
        for value in graph.constants:
            if path.stem != "model" and value.shape == shape and value.dtype.kind == "i":
                value.data = value.data.copy()
                change(value.data)
        return emit(target, graph, path, options)

    monkeypatch.setattr(Target, "emit", spoiling)


def _two_convolutions(size):
    nodes = [node("Conv", ["x", "first"], ["a"]), node("Conv", ["a", "second"], ["y"])]
    constants = {"first": normal(1, 16, 3, 3, 3), "second": normal(2, 16, 16, 3, 3)}
    data = {"x": normal(3, 5, 3, size, size)}
    return make_model(nodes, {"x": data["x"][:1]}, constants=constants, opset=17), data


@pytest.mark.parametrize("dest", ["q.onnx", "c"])
def test_a_fault_as_small_as_a_close_call_is_not_verified(dest, tmp_path, monkeypatch):
    """One code of a weight is a step off, which moves under 1% of the next layer's codes."""
    if dest == "c" and not has_compiler():
        pytest.skip("there is no C compiler")
    _changing(monkeypatch, (16, 3, 3, 3), lambda x: x.put(7, x.flat[7] ^ 1))
    model, data = _two_convolutions(32)
    to = "c" if dest == "c" else None
    try:
        status = gw.convert(model, tmp_path / dest, to, data=data, quantize="int8").status
    except gw.MismatchError:
        status = "mismatch"
    assert status in ("not verified", "mismatch")


def test_codes_may_differ_from_the_graphs_at_ties_alone():
    scale = {"s": np.float32(1)}
    nodes = [node("QuantizeLinear", ["x", "s"], ["a"]), node("DequantizeLinear", ["a", "s"], ["y"])]
    data = {"x": np.float32([2.5, 100.4])}
    graph = gw.load(make_model(nodes, data, constants=scale))
    assert run_on_codes(graph, data, [np.uint8([3, 100])])[0].tolist() == [3, 100]
    assert run_on_codes(graph, data, [np.uint8([2, 101])]) is None


@pytest.mark.parametrize("dest", ["q.onnx", "q.gw"])
def test_a_wrong_row_of_a_table_is_found_though_no_input_reads_it(dest, tmp_path, monkeypatch):
    nodes = [node("Gather", ["table", "ids"], ["y"])]
    model = make_model(nodes, tokens(1), constants={"table": normal(1, 5000, 64)}, opset=17)
    assert gw.convert(model, tmp_path / dest, quantize="int8-weights").status == "verified"
    _changing(monkeypatch, (5000, 64), lambda x: x[4321].fill(0))
    verdict = gw.convert(model, tmp_path / dest, quantize="int8-weights")
    assert verdict.status == "not verified" and "the table 'table'" in str(verdict)


def test_a_fault_in_reading_the_source_is_a_mismatch(tmp_path, monkeypatch):
    read = OnnxSource.read

    def misread(source):
        graph = read(source)
        for value in graph.constants:
            value.data = value.data * 1.1 if value.name == "bias" else value.data
        return graph

    monkeypatch.setattr(OnnxSource, "read", misread)
    with pytest.raises(gw.MismatchError, match="the float graph"):
        gw.convert(classifier(), tmp_path / "q.gw", quantize="int8-weights")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("net.onnx -o q.onnx --quantize int8", "calibrates on real inputs"),
        ("net.onnx -o q.onnx --quantize int8-weights --half", "not both"),
        ("net.onnx -o q.tflite --quantize int4-weights", "cannot store 4-bit"),
        ("net.onnx -o q.onnx --quantize int8 --data empty.npz", "no rows"),
        ("small.onnx -o q.onnx --quantize int4-weights", "quantised already"),
        ("relu.onnx -o q.onnx --quantize int8 --data in.npz", "nothing to quantise"),
    ],
)
def test_refusals(line, cause, cli, files):
    gw.emit(gw.quantize("net.onnx", "int8-weights"), "small.onnx")
    onnx.save(make_model([node("Relu", ["x"], ["y"])], images(1)), "relu.onnx")
    np.savez("empty.npz", **images(0))
    assert cause in cli(f"convert {line}", status=2)
    assert not list(Path().glob("q.*"))


def test_state_is_kept_and_must_be_in_the_calibration_data(tmp_path):
    data = {"x": normal(0, 10, 32), "h": normal(1, 10, 32)}
    nodes = [
        node("MatMul", ["h", "w"], ["a"]),
        node("Add", ["a", "x"], ["y"]),
        node("Tanh", ["y"], ["next"]),
    ]
    one = {name: x[:1] for name, x in data.items()}
    model = make_model(nodes, one, ["y", "next"], {"w": normal(2, 32, 32, scale=0.2)})
    graph = gw.load(model, state={"next": "h"})
    with pytest.raises(gw.GraphwrightError, match="lacks the state 'h'"):
        gw.quantize(graph, "int8", {"x": data["x"]})
    for mode, given in (("int8", data), ("int4-weights", {"x": data["x"]})):
        verdict = gw.convert(graph, path := tmp_path / f"{mode}.onnx", data=given, quantize=mode)
        assert verdict.status == "self-check passed" and gw.load(path).state


def test_each_stage_gets_a_bar_that_ends_with_it(tmp_path):
    display = Progress("{task.description}", "", "", console=Console(file=io.StringIO()))
    display.add_task("Starting", total=None)
    show, seen = Steps(display), set()

    def bar(*state):
        show.bar(*state)
        (task,) = display.tasks
        assert (task.description.lower(), task.completed, task.total) == (
            state[0].lower(),
            *state[1:],
        )
        seen.add(task.description)

    gw.convert(classifier(), tmp_path / "q.gw", data=images(50), quantize="int8", bar=bar)
    show("Writing")
    assert {"Calibrating", "Measuring the error"} <= seen and display.tasks[0].total is None
