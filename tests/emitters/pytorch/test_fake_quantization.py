"""Quantised models become float layers that train, and read back as the graphs that they were."""

from collections import Counter

import numpy as np
import pytest
from onnx.helper import make_node

import graphwright as gw
from tests.support.models import make_model
from tests.support.quantized_tflite import classifier
from tests.support.routes import ROUND_TRIP, assert_route_matches, import_file

torch = pytest.importorskip("torch")


def quantisers(graph):
    """The dtype, scales and zero points of each, with the codes if those are stored."""
    found = Counter()
    for node in graph.nodes:
        if node.kind.endswith("uantizeLinear"):
            stored = (np.unique(x.data).tobytes() for x in node.operands if x.data is not None)
            found[node.kind, node.inputs[0].dtype, node.output.dtype, *stored] += 1
        elif node.kind == "DynamicFakeQuantize":
            found[node.kind, *node.attrs.values()] += 1
    return found


def has_all_gradients(module, x):
    module.train()(torch.from_numpy(x)).square().sum().backward()
    return all(weight.grad.any() for weight in module.parameters())


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float32"])
def test_a_tflite_model_trains_and_reads_back(dtype, tmp_path):
    (x,) = classifier(tmp_path / "model.tflite", dtype).arrays
    graph = gw.load(tmp_path / "model.tflite")
    gw.emit(graph, tmp_path / "out")
    module = import_file(tmp_path / "out" / "model.py").load()
    kinds = torch.nn.Conv2d, torch.nn.ConvTranspose2d, torch.nn.Linear
    assert sum(isinstance(layer, kinds) for layer in module.modules()) == 5
    assert len(list(module.parameters())) == 10
    codes = module(torch.from_numpy(x)).detach()
    assert codes.numpy().dtype == dtype
    assert torch.equal(module.train()(torch.from_numpy(x)), codes.float())
    assert has_all_gradients(module, x)
    assert quantisers(gw.load(tmp_path / "out")) == quantisers(graph)


def test_a_fine_tuned_module_is_a_qdq_graph_with_new_codes(tmp_path):
    (x,) = classifier(tmp_path / "model.tflite").arrays
    graph = gw.load(tmp_path / "model.tflite")
    gw.emit(graph, tmp_path / "out")
    module = import_file(tmp_path / "out" / "model.py").load()
    assert has_all_gradients(module, x)
    torch.optim.Adam(module.parameters(), 0.01).step()
    tuned = gw.load(module.eval(), data={"x0": x})
    assert quantisers(tuned) != quantisers(graph)
    assert quantisers(tuned).total() == quantisers(graph).total()
    assert not any(node.kind == "Round" for node in tuned.nodes)


def test_an_onnx_model_whose_codes_are_moved_and_whose_weight_is_a_matrix(tmp_path):
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 3, 2), np.float32)
    constants = {
        "step": np.float32(0.03),
        "zero": np.uint8(120),
        "first.weight": random.standard_normal((2, 2), np.float32),
        "dense.weight_quantized": random.integers(-60, 60, (6, 4), np.int8),
        "steps": random.uniform(0.01, 0.02, 4).astype(np.float32),
    }
    nodes = [
        make_node("MatMul", ["x", "first.weight"], ["a"]),
        make_node("QuantizeLinear", ["a", "step", "zero"], ["codes"]),
        make_node("Flatten", ["codes"], ["flat"]),
        make_node("DequantizeLinear", ["flat", "step", "zero"], ["b"]),
        make_node("DequantizeLinear", ["dense.weight_quantized", "steps"], ["weight"], axis=1),
        make_node("MatMul", ["b", "weight"], ["y"]),
    ]
    model = make_model(nodes, {"x": x}, "y", constants, symbolic=[0])
    for route in ("pytorch", ROUND_TRIP):
        assert_route_matches(model, route, {"x": x})
    gw.emit(gw.load(model), tmp_path / "out")
    module = import_file(tmp_path / "out" / "model.py").load()
    assert isinstance(module.dense, torch.nn.Linear)
    assert has_all_gradients(module, x)


def test_repeated_blocks_store_their_scales_and_read_back(tmp_path):
    random = np.random.default_rng(0)
    x, nodes, constants = random.standard_normal((2, 4), np.float32), [], {}
    for n in range(3):
        constants[f"layers.{n}.dense.weight"] = random.standard_normal((4, 4), np.float32)
        constants[f"step{n}"], constants[f"zero{n}"] = np.float32(0.01 + n / 99), np.uint8(99 + n)
        rounding, scope = [f"step{n}", f"zero{n}"], f"/layers.{n}"
        nodes += [
            make_node(
                "MatMul", [f"x{n}", f"layers.{n}.dense.weight"], [f"a{n}"], f"{scope}/dense/M"
            ),
            make_node("QuantizeLinear", [f"a{n}", *rounding], [f"b{n}"], f"{scope}/Q"),
            make_node("DequantizeLinear", [f"b{n}", *rounding], [f"c{n}"], f"{scope}/D"),
            make_node("Tanh", [f"c{n}"], [f"x{n + 1}"], f"{scope}/Tanh"),
        ]
    model = make_model(nodes, {"x0": x}, ["x3"], constants, symbolic=[0])
    assert_route_matches(model, "pytorch", {"x0": x})
    gw.emit(gw.load(model), tmp_path / "out")
    text = (tmp_path / "out" / "model.py").read_text()
    assert text.count("= Quantizer(dtype=torch.uint8)") == 1 and "for _ in range(3)" in text
    assert quantisers(gw.load(tmp_path / "out")) == quantisers(gw.load(model))
