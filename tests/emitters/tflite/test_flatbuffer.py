"""The file itself: its ports, buffers and versions."""

import numpy as np
import pytest
from onnx.helper import make_node

from graphwright.emitters.tflite import flatbuffer
from tests.support.models import make_model, parse
from tests.support.written_tflite import assert_right, write

tflite = pytest.importorskip("tflite")
INPUTS = {"x": np.arange(54, dtype="f4").reshape(1, 6, 3, 3)}
WEIGHTS = {"w": np.arange(18, dtype="f4").reshape(9, 2, 1, 1), "b": np.ones(9, "f4")}
GROUPED = make_model([make_node("Conv", ["x", *WEIGHTS], ["y"], group=3)], INPUTS, ["y"], WEIGHTS)


def test_the_signature_has_the_ports_in_order(tmp_path):
    model = parse("""g (float[n, 2] z, float[1] a)
        => (float[n, 2] y, float[n, 2] c, float[1] k, float[1] b)
        <float[1] k = {3}> { y = Neg (z) c = Identity (y) b = Identity (a) }""")
    assert_right(model, tmp_path, {"z": np.ones((3, 2), "f4"), "a": np.ones(1, "f4")})
    root = tflite.Model.GetRootAs((tmp_path / "model.tflite").read_bytes())
    signature = root.SignatureDefs(0)
    assert [signature.Inputs(i).Name() for i in range(2)] == [b"z", b"a"]
    assert [signature.Outputs(i).Name() for i in range(4)] == [b"y", b"c", b"k", b"b"]
    assert root.Subgraphs(0).Tensors(0).ShapeSignatureAsNumpy().tolist() == [-1, 2]


def test_buffers_are_aligned_and_versions_are_those_needed(tmp_path):
    root = tflite.Model.GetRootAs(write(GROUPED, tmp_path)[0].read_bytes())
    tables = [root.Buffers(i)._tab for i in range(1, root.BuffersLength())]
    assert {table.Vector(table.Offset(4)) % 16 for table in tables} == {0}
    codes = map(root.OperatorCodes, range(root.OperatorCodesLength()))
    versions = {tflite.opcode2name(code.BuiltinCode()): code.Version() for code in codes}
    assert versions == {"TRANSPOSE": 1, "CONV_2D": 6}


def test_arrays_past_the_limit_of_a_flatbuffer_lie_outside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(flatbuffer, "LARGEST_FLATBUFFER", 10)
    assert_right(GROUPED, tmp_path, INPUTS)
    assert tflite.Model.GetRootAs((tmp_path / "model.tflite").read_bytes()).Buffers(1).Offset() > 1
