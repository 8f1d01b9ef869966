"""Weights reach C intact wherever they lie, and leave no copies in memory."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from graphwright.emitters.c import generate
from graphwright.frontends.onnx import load
from graphwright.ir.mapped import MappedFile, file_of
from graphwright.runtime.model import CompiledModel

MODEL = """
<ir_version: 9, opset_import: ["" : 17]>
tied (int64[n] ids) => (float[n, ?] y) {
    rows = Gather(table, ids)
    mixed = MatMul(rows, first)
    back = MatMul(mixed, second)
    y = Gemm<transB = 1>(back, table, bias)
}
"""
SHAPES = {"table": (9001, 128), "first": (128, 200), "second": (200, 128), "bias": (9001,)}
INPUTS = {"ids": np.array([0, 9000, 17])}


def save(path, shift):
    """The model, with its weights `shift` bytes further into the file."""
    model, random = parser.parse_model(MODEL), np.random.default_rng(0)
    model.doc_string = "x" * (1 + shift)
    for name, shape in SHAPES.items():
        array = random.normal(0, 0.1, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


def resident_kilobytes(graph):
    """Those of the file that the graph's weights are mapped from."""
    (file,) = {file_of(value.data) for value in graph.constants} - {None}
    address = np.frombuffer(file, np.uint8).ctypes.data
    mapping = Path("/proc/self/smaps").read_text(errors="replace").split(f"\n{address:x}-")[1]
    return int(mapping.split("Rss:")[1].split()[0])


@pytest.mark.parametrize("shift", range(4))
def test_weights_at_any_offset_give_the_right_result(tmp_path, shift):
    path = save(tmp_path / "model.onnx", shift)
    [expected] = onnxruntime.InferenceSession(path).run(None, INPUTS)
    graph = load(path)
    for _ in range(2):  # The first compilation must leave the graph's weights as they were.
        result = CompiledModel(graph, engine="native").run(INPUTS)["y"]
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
@pytest.mark.parametrize("shift", range(2))
def test_the_file_is_not_resident_after_compiling(tmp_path, shift):
    path = save(tmp_path / "model.onnx", shift)
    graph = load(path)
    model = CompiledModel(graph, engine="native")
    assert model.engine == "native"
    assert resident_kilobytes(graph) == 0


def test_only_a_gathered_table_may_stay_unaligned(tmp_path):
    model = onnx.load(save(tmp_path / "model.onnx", 0))
    model.graph.node[-1].CopyFrom(onnx.helper.make_node("Identity", ["back"], ["y"]))
    program = generate(load(model))
    assert [program.weights[index].shape for index in program.bytewise] == [SHAPES["table"]]


def test_dropped_pages_come_back(tmp_path):
    items = np.arange(1 << 20, dtype=np.int32)
    items.tofile(tmp_path / "items")
    with (tmp_path / "items").open("rb") as file:
        mapped = MappedFile(file)
    view = np.frombuffer(memoryview(mapped)[4:], np.int32)[::-3]
    assert file_of(view) is mapped
    mapped.drop_pages(view)
    np.testing.assert_array_equal(view, items[1:][::-3])


def test_a_mapping_that_can_hold_changes_is_left_alone(tmp_path):
    np.zeros(4096, np.float32).tofile(tmp_path / "items")
    assert file_of(np.memmap(tmp_path / "items", np.float32, "c")) is None
