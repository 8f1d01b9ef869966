import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import ModelError
from graphwright.frontends.tflite import reader
from graphwright.ir import Role
from tests.support.tflite import Builder
from tests.support.tflite_models import (
    assert_stream_matches,
    dense,
    normal,
    oracle_of,
    sparse_layer,
    with_buffers_outside,
)


def two_layers():
    file = Builder()
    hidden = dense(file, file.input("x", (1, 4)), normal(0, 3, 4), "hidden")
    file.returns([dense(file, hidden, normal(1, 2, 3), "y")])
    return file


@pytest.mark.parametrize("block", [None, 2])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_sparse_and_half_weights_become_plain_parameters(tmp_path, block, dtype):
    path = sparse_layer(block, dtype).save(tmp_path / "m.tflite")
    graph = assert_stream_matches(path, [normal(0, 3, 8)])
    (weight,) = graph.constants
    assert (weight.role, weight.dtype, len(graph.nodes)) == (Role.PARAMETER, np.float32, 1)


def test_buffers_after_the_flatbuffer(tmp_path):
    x, path = normal(2, 1, 4), tmp_path / "m.tflite"
    path.write_bytes(with_buffers_outside(two_layers()))
    assert_stream_matches(path, [x])
    (hidden,) = oracle_of(path, outputs=["hidden"]).run([x])
    np.testing.assert_allclose(hidden, x @ normal(0, 3, 4).T, rtol=1e-5)
    path.write_bytes(path.read_bytes()[:-16])
    with pytest.raises(ModelError, match="a buffer lies past its end"):
        gw.load(path)


def test_packed_and_text_constants(tmp_path):
    file = Builder()
    packed, texts = file.tensor("a", (3,), "INT4"), file.tensor("b", (2,), "STRING")
    file.graph.tensors[packed].buffer = file.buffer(b"\x7f\x08")
    file.graph.tensors[texts].buffer = file.buffer(np.int32([2, 16, 18, 19]).tobytes() + b"abc")
    a, b = reader.read(file.save(tmp_path / "m.tflite")).subgraphs[0].tensors
    assert (a.data.tolist(), b.data.tolist()) == ([-1, 7, -8], ["ab", "c"])


def test_a_bias_with_its_filters_axis(tmp_path):
    file = Builder()
    file.constant(np.int32([1, 2]), scale=[0.5, 0.25], axis=3)
    (bias,) = reader.read(file.save(tmp_path / "m.tflite")).subgraphs[0].tensors
    assert bias.quantization.axis == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: graph.operators[0].inputs.append(99), "refers to tensor 99"),
        (lambda graph: setattr(graph.tensors[2], "shape", [30, 4]), "does not fit its data"),
        (lambda graph: setattr(graph.tensors[2], "shape", [2**30] * 2), "has the shape"),
        (lambda graph: setattr(graph.tensors[0], "shape", [1] * 99), "limit of 64 axes"),
        (lambda graph: setattr(graph.tensors[0], "shape", [2**30] * 2), "too large"),
        (lambda graph: graph.operators.reverse(), "nothing gives the tensor 'hidden' a value"),
        (lambda graph: graph.outputs.clear(), "has no outputs"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    file = two_layers()
    damage(file.graph)
    with pytest.raises(ModelError, match=message):
        gw.load(file.save(tmp_path / "m.tflite"))


def test_files_that_are_short_or_of_another_kind(tmp_path):
    path = tmp_path / "m.tflite"
    path.write_bytes(two_layers().content()[:100])
    with pytest.raises(ModelError, match="damaged or cut short"):
        gw.load(path)
    path.write_bytes(b"<html>")
    with pytest.raises(ModelError, match=r"not a TFLite model.*a web page"):
        gw.load(path)


def test_too_many_entries(tmp_path):
    file = two_layers()
    file.graph.inputs = np.zeros(reader.MAX_TABLES, np.int32)
    with pytest.raises(ModelError, match="limit of 500,000 entries"):
        gw.load(file.save(tmp_path / "m.tflite"))


def test_a_sparse_weight_may_not_unpack_without_bound(tmp_path):
    file = sparse_layer()
    file.graph.tensors[0].shape = [5, 2**29]
    with pytest.raises(ModelError, match="would unpack to"):
        gw.load(file.save(tmp_path / "m.tflite"))
