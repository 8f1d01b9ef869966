"""The header of emitted source names the sizes that an exporter only numbered."""

import runpy

import pytest
from onnx import TensorProto, helper

import graphwright as gw

CASES = [
    (["unk__7", 3, "p2o.DynamicDimension.1", None], ["batch", 3, "height", "width"]),
    (["unk__7", "unk__8", "rows", 3], ["batch", "height", "rows", 3]),
    (["unk__7", 1, 80], ["x_dim0", 1, 80]),
    (["unk__7", "unk__8", 80], ["x_dim0", "x_dim1", 80]),
    (["unk__7", 3, "batch", 8], ["x_dim0", 3, "batch", 8]),
]


@pytest.mark.parametrize(("declared", "expected"), CASES)
def test_made_up_names_give_way(declared, expected, tmp_path):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, declared)
    junk = [f"Reluy_dim_{axis}" for axis in range(len(declared))]
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, junk)
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    gw.emit(gw.load(model), tmp_path / "out", to="numpy")
    file = runpy.run_path(str(tmp_path / "out" / "model.py"))
    assert file["INPUTS"] == [("x", "float32", expected)]
    assert file["OUTPUTS"] == [("y", "float32", expected)]
    assert f"y: float32[{', '.join(map(str, expected))}]" in file["__doc__"]
