"""Writing a release's samples of what users store, with ONNX Runtime's results beside them."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

import graphwright as gw
from tests.support.models import make_model, run_onnxruntime

RANDOM = np.random.default_rng(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(4)
        self.project = nn.Linear(4, 12)

    def forward(self, x, mask):
        query, key, value = self.project(self.norm(x)).chunk(3, -1)
        scores = query @ key.transpose(1, 2) * 0.5 + mask
        return x + nn.functional.gelu(scores.softmax(-1) @ value)


class Network(nn.Module):
    """A convolution, a loop of attention layers and a recurrent layer."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.memory = nn.LSTM(4, 3, batch_first=True)

    def forward(self, image, mask):
        x = self.stem(image).flatten(2).transpose(1, 2)
        for block in self.blocks:
            x = block(x, mask)
        return self.memory(x)[0], x.mean(1)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def network():
    torch.manual_seed(0)
    inputs, file = {"image": floats(3, 2, 4, 4), "mask": floats(4, 4)}, io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Network().eval(),
            (torch.zeros(1, 2, 4, 4), torch.zeros(4, 4)),
            file,
            input_names=list(inputs),
            output_names=["states", "pooled"],
            dynamic_axes={name: {0: "batch"} for name in ("image", "states", "pooled")},
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue()), inputs


def helpers():
    """Nodes for which PyTorch source needs its helper functions."""
    model = onnx.parser.parse_model(Path(__file__).with_name("helpers.onnxtxt").read_text())
    inputs = {
        "x": floats(3, 2),
        "image": floats(1, 1, 3, 5),
        "steps": floats(4, 3, 2),
        "lengths": np.int32([4, 1, 2]),
        "index": np.int64([[-1, 0]]),
        "size": np.int64([2, 4]),
    }
    return model, inputs


def linear():
    inputs = {"x": floats(3, 2)}
    node = onnx.helper.make_node("MatMul", ["x", "weight"], ["y"])
    return make_model([node], inputs, constants={"weight": floats(2, 2)}), inputs


def forest():
    tree = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [1, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.25, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [-1.5, 2.0],
        "n_targets": 1,
    }
    inputs = {"x": np.float32([[0, 0.25], [0, 0.5], [1, -1]])}
    node = onnx.helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", **tree)
    return make_model([node], inputs), inputs


def counter():
    """With ``--state``, which only version 2 of ``.gw`` holds."""
    inputs = {"x": floats(3), "total": floats(3)}
    nodes = [
        onnx.helper.make_node("Mul", ["x", "total"], ["y"]),
        onnx.helper.make_node("Add", ["x", "total"], ["sum"]),
    ]
    return make_model(nodes, inputs, ["y", "sum"]), inputs


def store(folder):
    """Of a C folder only the header is kept: the rest is large, and graphwright never reads it."""
    outputs = {
        network: ["pytorch", "numpy", "onnx-python", "c", "torchsharp"],
        helpers: ["pytorch"],
        linear: ["model.gw", "model.onnx"],
        forest: ["model.gw", "pytorch", "numpy"],
        counter: ["model.gw", "pytorch"],
    }
    for make, names in outputs.items():
        home, (model, inputs) = folder / make.__name__, make()
        home.mkdir(parents=True)
        results = zip((y.name for y in model.graph.output), run_onnxruntime(model, inputs))
        np.savez(home / "inputs.npz", **inputs)
        np.savez(home / "expected.npz", **dict(results))
        state = {"sum": "total"} if make is counter else None
        for name in names:
            gw.emit(gw.load(model, state=state), home / name, None if "." in name else name)
    for path in [*folder.glob("*/c/*"), *folder.glob("*/torchsharp/*")]:
        if path.name not in ("model.h", "Model.cs"):
            path.unlink()
