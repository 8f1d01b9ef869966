"""The emitted file as a whole: its names, its opset and where its weights are."""

import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from graphwright.emitters.onnx import storage, to_model
from graphwright.errors import InputError
from graphwright.ir import Graph, Origin, Role, TensorType, building, constant, dims, op
from tests.support.files import emit
from tests.support.models import assert_matches, run_onnxruntime

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 3, 64), np.float32)
W = RANDOM.standard_normal((32, 64), np.float32)


def build(function, names=None):
    graph = Graph("net")
    x = graph.add_input("x", TensorType(X.dtype, (dims.symbol("batch"), 3, 64)))
    with building(graph, Origin("layer")):
        graph.set_outputs(function(x), names)
    return graph


def linear(weight=W):
    return build(lambda x: [op.Linear(x, constant(weight, Role.PARAMETER, "fc.weight"))])


def labels(info):
    return [d.dim_param or d.dim_value or None for d in info.type.tensor_type.shape.dim]


def test_names_and_metadata_are_kept():
    graph = linear()
    graph.doc, graph.metadata = "A layer.", {"labels": "a,b"}
    model = to_model(graph)
    assert (model.graph.name, model.doc_string) == ("net", "A layer.")
    assert [(p.key, p.value) for p in model.metadata_props] == [("labels", "a,b")]
    assert [(node.op_type, node.name) for node in model.graph.node] == [("MatMul", "layer")]
    assert [tensor.name for tensor in model.graph.initializer] == ["fc.weight"]
    assert labels(model.graph.output[0]) == ["batch", 3, 32]
    assert [node.kind for node in graph.nodes] == ["Linear"]


@pytest.mark.parametrize(("declared", "expected"), [("rows", "rows"), ("batch", "2 * batch")])
def test_declared_dims_are_kept_unless_stale(declared, expected):
    graph = build(lambda x: [op.Concat(x, x, axis=0)], ["y"])
    graph.output_dims["y"] = (declared, 3, 7)
    assert labels(to_model(graph).graph.output[0]) == [expected, 3, 64]


def test_outputs_that_no_node_of_their_own_makes():
    graph = build(lambda x: [x, x, constant(W), y := -x, y], ["x", "a", "b", "c", "d"])
    model = to_model(graph)
    onnx.checker.check_model(model, full_check=True)
    assert_matches(run_onnxruntime(model, {"x": X}), [X, X, W, -X, -X])


def test_opset_rises_only_when_needed():
    plain = to_model(linear())
    wrapped = to_model(build(lambda x: [op.Pad(x, [1] * 6, mode="wrap")]))
    assert (plain.opset_import[0].version, plain.ir_version) == (17, 8)
    assert (wrapped.opset_import[0].version, wrapped.ir_version) == (19, 9)
    with pytest.raises(InputError, match="opset must be from 7"):
        to_model(linear(), 6)


def test_bytes_do_not_depend_on_fresh_symbols():
    first, second = (to_model(build(lambda x: [op.NonZero(x)])) for _ in range(2))
    assert first.SerializeToString() == second.SerializeToString()


@pytest.mark.parametrize("external", [False, True])
def test_weights_are_streamed(tmp_path, monkeypatch, external):
    monkeypatch.setattr("graphwright.ir.mapped.PIECE_BYTES", 1 << 15)
    if external:
        monkeypatch.setattr(storage, "MAX_FILE_BYTES", 4096)
    weight, path = np.tile(W, (512, 1)), tmp_path / "net.onnx"
    emit("onnx", linear(), path)
    tracemalloc.start()
    emit("onnx", linear(weight), path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weight.nbytes / 4
    assert (tmp_path / "net.onnx.data").exists() == external
    onnx.checker.check_model(path, full_check=True)
    assert_matches(run_onnxruntime(path, {"x": X}), [X @ weight.T])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16, bool])
def test_narrow_weights_are_stored_as_onnx_reads_them(tmp_path, dtype):
    weight = W.astype(dtype)
    emit("onnx", build(lambda _: [op.Cast(weight, to=X.dtype)]), tmp_path / "net.onnx")
    (tensor,) = onnx.load(tmp_path / "net.onnx").graph.initializer
    assert numpy_helper.to_array(tensor).tobytes() == weight.tobytes()
