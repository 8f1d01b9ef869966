"""Dropout, initial values, keys and free sizes: what fine-tuning needs of emitted source."""

import io
import re
import runpy
from collections import Counter

import onnx
import pytest
import torch
from torch import nn

import graphwright as gw
from graphwright.emitters.onnx import to_model
from graphwright.ir import op
from graphwright.ir.passes.raising import raise_layers
from tests.ir.graphs import trace
from tests.support.files import emit

SOURCE = """
import torch
import torch.nn.functional as F
from torch import nn


def attend(x, dropout=0.0):
    return F.scaled_dot_product_attention(x, x, x, dropout_p=dropout)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel = nn.Parameter(torch.rand(8, 8))

    def forward(self, x):
        return F.dropout(x, 0.11, self.training) @ self.kernel


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 4, 2, batch_first=True, dropout=0.12, bidirectional=True)
        self.gru = nn.GRU(8, 8, 3, batch_first=True, dropout=0.13)
        self.mha = nn.MultiheadAttention(8, 2, dropout=0.14, batch_first=True)
        self.mlp = nn.Sequential(
            nn.Linear(8, 8),
            nn.Dropout(0.15, inplace=True),
            nn.ReLU(inplace=True),
            nn.Dropout1d(0.16),
            nn.AlphaDropout(0.17),
            nn.Dropout(0.0),
        )
        self.head, self.rate = Head(), 0.18
        self.gain, self.shift = nn.Parameter(torch.rand(8)), nn.Parameter(torch.rand(8))

    def forward(self, x):
        x = self.gru(self.lstm(x)[0])[0]
        x = self.head(self.mlp(x + self.mha(x, x, x)[0]))
        x = attend(x, dropout=0.0 if not self.training else self.rate)
        if self.training:
            p = 0.19
        else:
            p = 0.0
        x = x + F.scaled_dot_product_attention(x, x, x, None, p)
        return F.scaled_dot_product_attention(x, x, x) * self.gain + self.shift
"""
RATES = Counter(f"0.1{digit}" for digit in range(1, 10))
X = torch.randn(2, 5, 8, generator=torch.Generator().manual_seed(0))


def written(graph, folder):
    gw.emit(graph, folder)
    return (folder / "model.py").read_text(), runpy.run_path(folder / "model.py")


def rates(source):
    return Counter(re.findall(r"(?:Dropout\w*\(|dropout(?:_p)?=)(0\.\d+)", source))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "net.py"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def original(file):
    return runpy.run_path(file)["Net"]().eval()


@pytest.fixture(scope="module")
def graph(original):
    return gw.trace(original, (X,), dynamic={"x": {0: "batch"}})


@pytest.mark.filterwarnings("ignore:no --weights")
@pytest.mark.parametrize("route", ["dispatcher", "export", "own tracer", "read back"])
def test_dropout_and_keys_survive(route, file, original, graph, tmp_path):
    if route == "export":
        graph = gw.trace(original, (X,))
    elif route == "own tracer":
        graph = gw.load(f"{file}:Net", shapes={"x": (2, 5, 8)}, tracer="own")
    elif route == "read back":
        gw.emit(graph, tmp_path / "first")
        graph = gw.load(tmp_path / "first")
    source, names = written(graph, tmp_path / "net")
    assert rates(source) == RATES
    assert "nn.Dropout1d(0.16)" in source
    assert "nn.AlphaDropout(0.17)" in source
    model = names["Model"]().eval()
    model.load_state_dict(original.state_dict())
    torch.testing.assert_close(model(X), original(X))
    assert not torch.equal(model.train()(X), model(X))


def test_dropout_survives_torchs_decompositions(tmp_path):
    conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 5, 1))
    net = nn.Sequential(conv, nn.Dropout(0.25, inplace=True), nn.Dropout(0.5)).eval()
    program = torch.export.export(net, (X,))
    torch.export.save(program, tmp_path / "net.pt2")
    source, _ = written(gw.load(tmp_path / "net.pt2"), tmp_path / "net")
    assert rates(source) == {"0.25": 1, "0.5": 1}


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.rate = 0.125

    def forward(self, x):
        rate = self.rate if self.training else 0.0
        return nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=rate)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_dropout_survives_torchscript(tmp_path):
    net = nn.Sequential(nn.Dropout(0.25), Attention(), nn.LSTM(8, 4, 2, dropout=0.5)).eval()
    torch.jit.script(net).save(tmp_path / "net.pt")
    source, _ = written(gw.load(tmp_path / "net.pt", shapes={"input": (2, 5, 8)}), tmp_path / "net")
    assert rates(source) == {"0.25": 1, "0.125": 1, "0.5": 1}


def test_other_targets_have_no_dropout(graph):
    assert "Dropout" not in {node.op_type for node in to_model(graph).graph.node}


def test_dropout_does_not_hide_attention():
    def attention(x):
        weights = op.Softmax(x @ op.Transpose(x, perm=(0, 2, 1)), axis=2)
        return op.Dropout(weights, ratio=0.25) @ x

    graph = trace(attention, (2, 3, 4))
    raise_layers(graph)
    assert [(node.kind, node.attrs["dropout"]) for node in graph.nodes] == [
        ("ScaledDotProductAttention", 0.25)
    ]


def test_a_fresh_model_starts_neutral_and_learns(graph, tmp_path):
    torch.manual_seed(0)
    model = written(graph, tmp_path / "net")[1]["Model"]().eval()
    assert model.gain.eq(1).all()
    assert not model.shift.any()
    assert not model.mha.in_proj_bias.any()
    assert model.mha.in_proj_weight.std() > 0
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append((model(X) - 1).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[2] < losses[1] < losses[0]


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(1, 16, 8))
        self.embedding = nn.Embedding(16, 8)
        self.register_buffer("positions", torch.arange(16), persistent=False)
        self.register_buffer("mask", torch.ones(16, 16).tril())

    def forward(self, x):
        count = x.shape[1]
        x = x + self.table[:, :count] + self.embedding(self.positions[:count])
        return self.mask[:count, :count] @ x


def test_tables_are_right_in_a_fresh_model_and_export(tmp_path):
    net = Positions().eval()
    graph = gw.trace(net, (X,), dynamic={"x": {0: "batch", 1: "seq"}})
    model = written(graph, tmp_path / "net")[1]["Model"]()
    assert torch.equal(model.mask, net.mask)
    model.load_state_dict(net.state_dict())
    free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    program = torch.export.export(model, (X,), dynamic_shapes=(free,)).module()
    other = torch.randn(3, 9, 8)
    torch.testing.assert_close(program(other), net(other))


def test_size_checks_refuse_and_do_not_block_export(tmp_path):
    def checked(x):
        count = x.shape[0]
        is_fit = op.And(op.LessOrEqual(count, 16), ~op.Equal(count, 7) | op.Less(count, 0))
        op.Check(is_fit, message="a wrong length")
        return x + 1

    graph = trace(checked, ("seq", 2))
    emit("torchsharp", graph, tmp_path / "sharp")
    assert ") || ((" in (tmp_path / "sharp" / "Model.cs").read_text()
    model = written(graph, tmp_path / "net")[1]["Model"]()
    free = {0: torch.export.Dim.DYNAMIC}
    program = torch.export.export(model, (torch.zeros(3, 2),), dynamic_shapes=(free,)).module()
    assert program(torch.zeros(16, 2)).eq(1).all()
    for count in (7, 17):
        with pytest.raises(ValueError, match="a wrong length"):
            model(torch.zeros(count, 2))


class Stacks(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 4, 3, bidirectional=True)
        self.gru, self.last = nn.GRU(8, 8, 2), nn.GRU(8, 8)

    def forward(self, x, h):
        x, (hidden, cell) = self.lstm(x)
        x, h = self.gru(x, h)
        return self.last(x)[0], hidden, cell[-1], h


@pytest.mark.filterwarnings("ignore")
def test_stacked_layers_of_an_onnx_file_keep_their_keys(tmp_path):
    net, inputs, saved = Stacks().eval(), (X, X + 1), io.BytesIO()
    axes = {"x": {0: "steps", 1: "batch"}, "h": {1: "batch"}}
    torch.onnx.export(net, inputs, saved, dynamo=False, input_names=["x", "h"], dynamic_axes=axes)
    source, names = written(gw.load(onnx.load_from_string(saved.getvalue())), tmp_path / "net")
    model = names["Model"]()
    model.load_state_dict(net.state_dict())
    torch.testing.assert_close(model(*inputs), net(*inputs))
    torch.testing.assert_close(names["load"]()(*inputs), net(*inputs))
    assert "torch.cat" not in source


def test_a_model_that_is_a_sequential_keeps_its_keys(tmp_path):
    def make():
        inner = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
        return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), inner, nn.Linear(4, 2)).eval()

    x, other = torch.randn(2, 3), make()
    gw.emit(gw.trace(make(), (x,)), tmp_path / "net")
    emitted = runpy.run_path(str(tmp_path / "net" / "model.py"))["load"]()
    emitted.load_state_dict(other.state_dict())
    torch.testing.assert_close(emitted(x), other(x))
