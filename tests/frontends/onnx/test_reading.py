"""Files in their ordinary forms load, and damaged ones get errors that name the cause."""

import contextlib
import random
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from graphwright.errors import GraphwrightError, ModelError, UnsupportedError
from graphwright.frontends.onnx import load
from graphwright.frontends.onnx.reader import read
from tests.support.models import CASE_NAMES, CASES, make_model

node = helper.make_node
X = {"x": np.zeros(1, np.float32)}
WEIGHT = np.arange(1 << 19, dtype=np.float32)


def adder(weight=WEIGHT):
    return make_model([node("Add", ["x", "w"], ["y"])], X, constants={"w": weight})


def save_external(folder):
    folder.mkdir()
    onnx.save(adder(), folder / "m.onnx", save_as_external_data=True, location="w.bin")
    return folder / "m.onnx"


@pytest.mark.parametrize("form", ["raw", "listed", "node", "external"])
def test_weights_are_mapped_not_copied(tmp_path, form):
    model, path = adder(), tmp_path / "é MODEL.ONNX"
    if form == "listed":
        tensor = helper.make_tensor("w", TensorProto.FLOAT, WEIGHT.shape, WEIGHT)
        model.graph.initializer[0].CopyFrom(tensor)
    if form == "node":
        model.graph.node.append(node("Constant", [], ["w"], value=model.graph.initializer.pop()))
    path.write_bytes(model.SerializeToString())
    path = save_external(tmp_path / "a") if form == "external" else path
    load(path)  # The first load also imports.
    tracemalloc.start()
    (weight,) = load(path).constants
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(weight.data, WEIGHT)
    assert peak < WEIGHT.nbytes / 4


def test_text_syntax(tmp_path):
    path = tmp_path / "m.onnxtxt"
    path.write_text(onnx.printer.to_text(adder(WEIGHT[:3])), encoding="utf-8-sig")
    assert [n.kind for n in load(path).nodes] == ["Add"]
    path.write_text("not a model")
    with pytest.raises(ModelError, match="text syntax"):
        load(path)


def test_declarations_are_kept_and_the_proto_is_unchanged():
    model = adder(WEIGHT[:1])
    shape = ["batch", "?", "?", "", -1, None, 3]
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [1]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 9]))
    model.doc_string = "Adds."
    helper.set_model_props(model, {"author": "me"})
    before = model.SerializeToString()
    graph = load(model)
    (x,) = graph.inputs
    assert str(x.type) == "float32[batch, x_dim1, x_dim2, x_dim3, x_dim4, x_dim5, 3]"
    assert (graph.doc, graph.metadata) == ("Adds.", {"author": "me"})
    assert (graph.output_names, graph.output_dims) == (["y"], {"y": ("n", 9)})
    assert model.SerializeToString() == before


def sparse(indices):
    values = numpy_helper.from_array(np.float32([5, 7]))
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 2])


NARROW = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, ml_dtypes.float4_e2m1fn]
ARRAYS = [np.array([1, 0, 2]).astype(dtype) for dtype in [*NARROW, ml_dtypes.uint2, bool]]


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"value_float": 0.1}, np.float32(0.1)),
        ({"value_floats": [0.1, 2.0]}, np.float32([0.1, 2])),
        ({"value_int": 3}, np.int64(3)),
        ({"value_ints": [3]}, np.int64([3])),
        ({"value_string": "é"}, np.array("é", object)),
        ({"value_strings": ["a", "b"]}, np.array(["a", "b"], object)),
        ({"sparse_value": sparse([1, 2])}, np.float32([[0, 5], [7, 0]])),
        ({"sparse_value": sparse([[0, 1], [1, 0]])}, np.float32([[0, 5], [7, 0]])),
        *(({"value": numpy_helper.from_array(array)}, array) for array in ARRAYS),
    ],
)
def test_constant_forms(attrs, expected):
    data = load(make_model([node("Constant", [], ["y"], **attrs)], {})).outputs[0].data
    assert (data.dtype, data.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (adder().SerializeToString()[:50_000], "truncated"),
        (b"PK\x03\x04 an archive", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["missing", "empty", "truncated", "foreign", "pointer"],
)
def test_bad_files(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        load(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("gone", "does not exist"),
        ("../w.bin", "outside"),
        ("link", "outside"),
        ("short", "too few"),
    ],
)
def test_bad_external_data(tmp_path, location, cause):
    path = save_external(tmp_path / "a")
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    (path.parent / "link").symlink_to(tmp_path / "w.bin")
    (path.parent / "short").write_bytes(b"1234")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match=cause):
        load(path)


def nested(depth):
    if not depth:
        return node("Relu", ["x"], ["y"])
    output = [helper.make_empty_tensor_value_info("y")]
    then, otherwise = (helper.make_graph([nested(d)], "g", [], output) for d in (depth - 1, 0))
    return node("If", ["x"], ["y"], then_branch=then, else_branch=otherwise)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("Relu", ["a"], ["y"]), node("Relu", ["y"], ["a"])], "cycle"),
        ([node("Relu", ["ghost"], ["y"])], "reads 'ghost'"),
        ([node("Relu", ["x"], ["y"])] * 2, "defined 2 times"),
        ([node("Softmax", ["x"], ["y"], axis="last")], "axis must be INT, not STRING"),
        ([node("Relu", ["x"], ["y"], slope=1)], "no attribute slope"),
        ([node("ReduceSum", ["x"], ["y"], keepdims=2)], "keepdims must be 0 or 1, not 2"),
        ([node("Concat", ["x"], ["y"])], "axis is missing"),
        ([node("Reshape", ["x"], ["y"])], "first 2 inputs"),
        ([nested(20)], "nested more than 16"),
    ],
)
def test_bad_graphs(nodes, cause):
    with pytest.raises(ModelError, match=cause):
        load(make_model(nodes, X))


@pytest.mark.parametrize("shape", [[1 << 40], [1 << 40, 1 << 40], [-3]])
def test_absurd_sizes(shape):
    model = adder(WEIGHT[:3])
    model.graph.initializer[0].dims[:] = shape
    with pytest.raises(ModelError, match=r"tensor 'w'.*shape"):
        load(model)


def test_missing_operators_are_listed_together():
    nodes = [
        node("Warp", ["x"], ["a"], "/neck/warp", domain="deploy"),
        node("Warp", ["a"], ["b"], domain="deploy"),
        node("Linear", ["b"], ["y"], "/head"),
        node("Unused", ["x"], ["z"]),
    ]
    with pytest.raises(UnsupportedError) as caught:
        load(make_model(nodes, X))
    assert str(caught.value).splitlines()[:3] == [
        "the model uses 2 operators that graphwright does not have",
        "  deploy::Warp   2 nodes, first /neck/warp",
        "  Linear         1 node, /head",
    ]


@pytest.mark.parametrize("opset", [0, 999])
def test_opsets_out_of_range(opset):
    model = adder(WEIGHT[:1])
    model.opset_import[0].version = opset
    with pytest.raises(UnsupportedError, match=f"uses opset {opset}"):
        load(model)


def test_damaged_files_load_or_are_refused(tmp_path):
    rng = random.Random(0)
    for trial in range(600):
        data = bytearray((CASES / rng.choice(CASE_NAMES) / "model.onnx").read_bytes())
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 7, rng.randrange(256)])
        (tmp_path / f"{trial}.onnx").write_bytes(data)
        with contextlib.suppress(GraphwrightError):
            assert load(tmp_path / f"{trial}.onnx").outputs


def test_a_model_can_be_edited_between_reading_and_loading(tmp_path):
    onnx.save(adder(), tmp_path / "m.onnx")
    model, storage = read(tmp_path / "m.onnx")
    model.graph.node[0].op_type = "Sub"
    (only,) = load(model, storage=storage).nodes
    assert only.kind == "Sub"
    np.testing.assert_array_equal(only.inputs[1].data, WEIGHT)
