"""Quantised TFLite files are verified layer by layer, as sources and as what was written."""

import numpy as np
import pytest

import graphwright as gw
from graphwright.emitters import Target
from graphwright.errors import MismatchError
from graphwright.frontends.tflite.source import TFLiteSource
from tests.support.quantized_tflite import Network, classifier


def spoil(graph, what):
    """A copy in which one number of the second convolution is wrong."""
    graph = graph.copy()
    layer = [node for node in graph.nodes if node.kind == "Conv"][1]
    codes, scale, _ = layer.inputs[1].producer.inputs
    quantiser = layer.output.only_consumer
    quantiser.set_input(2, zero_point := quantiser.inputs[2].twin())
    value = {"weight": codes, "scale": scale, "zero point": zero_point}[what]
    value.data = value.data.copy()
    first = value.data.flat[0]
    value.data.flat[0] = {"weight": -first, "scale": first * 1.2, "zero point": first + 3}[what]
    return graph


@pytest.fixture
def models(tmp_path):
    classifier(tmp_path / "model.tflite")
    gw.emit(gw.load(tmp_path / "model.tflite"), tmp_path / "model.onnx")
    return tmp_path


DIRECTIONS = [("model.tflite", "out.onnx"), ("model.onnx", "out.tflite")]


@pytest.mark.parametrize(("source", "dest"), DIRECTIONS)
def test_a_right_conversion_is_verified(source, dest, models):
    verdict = gw.convert(models / source, models / dest)
    assert verdict.status == "verified"
    assert "each is within one step of LiteRT's reference kernels" in str(verdict)


@pytest.mark.parametrize(
    ("source", "dest", "what"),
    [(*DIRECTIONS[0], "weight"), (*DIRECTIONS[0], "zero point"), (*DIRECTIONS[1], "scale")],
)
def test_a_spoiled_conversion_is_a_mismatch(source, dest, what, models, monkeypatch):
    """Only the file itself is spoiled, and not the copies that verification writes."""
    write, written = Target.emit, []

    def emit(self, graph, *arguments, **options):
        written.append(graph)
        return write(self, graph if written[1:] else spoil(graph, what), *arguments, **options)

    monkeypatch.setattr(Target, "emit", emit)
    with pytest.raises(MismatchError):
        gw.convert(models / source, models / dest)


@pytest.mark.parametrize("what", ["weight", "scale", "zero point"])
def test_a_file_that_is_read_wrongly_is_a_mismatch(what, models, monkeypatch):
    read = TFLiteSource.read
    monkeypatch.setattr(TFLiteSource, "read", lambda self: spoil(read(self), what))
    with pytest.raises(MismatchError, match="steps from what LiteRT's reference kernel"):
        gw.convert(models / "model.tflite", models / "out.onnx")


def test_given_limits_hold_the_outputs_themselves(models):
    pair = models / "model.tflite", models / "model.onnx"
    with pytest.raises(MismatchError):
        gw.verify(*pair, atol=0)
    assert gw.verify(*pair, atol=8).status == "verified"


def test_a_sum_is_held_to_the_kernel_that_works(tmp_path):
    net = Network("int8")
    operands = [net.input(2, 3, 4), np.array([1], np.int32)]
    y = net.add("SUM", operands, "ReducerOptions", grid=net.grid(12))
    path = net.file.save(tmp_path / "model.tflite", [y])
    assert gw.convert(path, tmp_path / "out.onnx").status == "verified"
