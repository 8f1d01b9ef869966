"""Small PyTorch models with a hierarchy, and their way through ONNX to emitted source."""

import io
import warnings

import onnx
import torch
import torch.nn.functional as F
from torch import nn

from graphwright.frontends.onnx import load
from tests.support.files import emit
from tests.support.routes import import_file


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(16, 16) for _ in range(3))

    def forward(self, x, mask):
        def heads(y):
            return y.view(y.size(0), y.size(1), 2, 8).transpose(1, 2)

        scores = heads(self.query(x)) @ heads(self.key(x)).transpose(-1, -2) / 8**0.5
        context = (scores + mask).softmax(-1) @ heads(self.value(x))
        return context.transpose(1, 2).reshape(x.size(0), x.size(1), 16)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.norm = Attention(), nn.LayerNorm(16)
        self.up, self.down = nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x, mask):
        x = self.norm(x + self.attention(x, mask))
        return x + self.down(F.gelu(self.up(x)))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(20, 16)
        self.layers = nn.ModuleList(Layer() for _ in range(3))

    def forward(self, ids, keep):
        x, mask = self.words(ids), (1 - keep[:, None, None].to(self.words.weight.dtype)) * -1e4
        for layer in self.layers:
            x = layer(x, mask)
        return x

    def example(self):
        return {"ids": torch.randint(20, (2, 5)), "keep": torch.tensor([[1] * 5, [1, 1, 1, 0, 0]])}


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.norm, self.dropout = nn.BatchNorm2d(width), nn.Dropout(0.25)

    def forward(self, x):
        return F.relu(x + self.conv2(self.dropout(self.norm(F.relu(self.conv1(x))))))


class Stage(nn.Module):
    def __init__(self, inputs, outputs, stride, depth):
        super().__init__()
        self.down = nn.Conv2d(inputs, outputs, 1, stride)
        self.blocks = nn.Sequential(*(Residual(outputs) for _ in range(depth)))

    def forward(self, x):
        return self.blocks(self.down(x))


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.Sequential(Stage(3, 4, 1, 2), Stage(4, 6, 2, 3))
        self.head = nn.Linear(6, 2)

    def forward(self, image):
        return self.head(self.stages(image).mean((2, 3)))

    def example(self):
        return {"image": torch.randn(2, 3, 8, 8)}


def build(kind):
    """A model whose weights all differ, since the exporter merges equal ones, and its inputs."""
    torch.manual_seed(0)
    module = kind().eval()
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.1 * torch.rand_like(tensor)
    return module, module.example()


def exported(module, inputs):
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=["y"],
            dynamic_axes={name: {0: "batch"} for name in inputs},
            opset_version=14,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def without_names(model, weights):
    """The model with numbers for the names of its nodes and values, and perhaps its weights."""
    graph = model.graph
    kept = {port.name for port in [*graph.input, *graph.output]} | {""}
    if not weights:
        kept |= {tensor.name for tensor in graph.initializer}
    numbers = {}

    def renamed(name):
        return name if name in kept else numbers.setdefault(name, str(len(numbers)))

    for tensor in graph.initializer:
        tensor.name = renamed(tensor.name)
    for index, node in enumerate(graph.node):
        node.name = str(index)
        node.input[:], node.output[:] = ([*map(renamed, x)] for x in (node.input, node.output))
        del node.metadata_props[:]
    return model


def emitted(model, folder, **options):
    """The emitted file, imported, and its text."""
    emit("pytorch", load(model), folder, **options)
    return import_file(folder / "model.py"), (folder / "model.py").read_text()
