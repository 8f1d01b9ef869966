"""Classes, loops and names. To renew a snapshot, delete it, run the test, and read the new one."""

from pathlib import Path

import numpy as np
import pytest
import torch
from onnx import helper
from torch import nn

from graphwright.ir import op
from graphwright.ir.evaluate import evaluate
from tests.emitters.pytorch.originals import (
    Backbone,
    Encoder,
    build,
    emitted,
    exported,
    without_names,
)
from tests.ir.graphs import parameter, trace
from tests.support.files import assert_passes_ruff, emit
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import NUMPY_SOURCE, ROUND_TRIP, assert_route_matches, import_file

SNAPSHOTS = Path(__file__).parent / "snapshots"


def assert_same_results(file, original, inputs):
    torch.testing.assert_close(file.load()(*inputs.values()), original(*inputs.values()))


@pytest.mark.parametrize("kind", [Encoder, Backbone])
@pytest.mark.parametrize("names", ["scopes", "weights", "none"])
def test_the_source_is_as_reviewed(kind, names, tmp_path):
    original, inputs = build(kind)
    model = exported(original, inputs)
    if names != "scopes":
        without_names(model, weights=names == "none")
    file, text = emitted(model, tmp_path)
    assert_same_results(file, original, inputs)
    assert "for _ in range(" in text
    if names != "none":
        assert file.Model().state_dict().keys() == original.state_dict().keys()
    snapshot = SNAPSHOTS / f"{kind.__name__.lower()}_{names}.txt"
    if not snapshot.exists():
        snapshot.write_text(text)
        pytest.fail(f"wrote {snapshot.name}: read it, and commit it")
    assert text == snapshot.read_text()


def test_the_snapshots_satisfy_ruff(tmp_path):
    for snapshot in SNAPSHOTS.glob("*.txt"):
        (tmp_path / f"{snapshot.stem}.py").write_text(snapshot.read_text())
    assert_passes_ruff(tmp_path)


def test_flat_gives_one_class(tmp_path):
    original, inputs = build(Encoder)
    file, text = emitted(exported(original, inputs), tmp_path, flat=True)
    assert text.count("class ") == 1
    assert_same_results(file, original, inputs)


class Tangle(nn.Module):
    """Calls one module twice, skips part of a list, and taps the middle of another."""

    def __init__(self):
        super().__init__()
        self.twice, self.sparse, self.tapped = (
            nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)) for _ in "abc")
            for _ in range(3)
        )

    def forward(self, x):
        x = self.twice[0](self.twice[1](self.twice[0](x)))
        x = self.sparse[2](self.sparse[0](x))
        taps = []
        for block in self.tapped:
            x = block(x)
            taps.append(x)
        return x + taps[0] * taps[1]

    def example(self):
        return {"x": torch.randn(3, 4)}


def test_modules_that_are_no_plain_chain(tmp_path):
    original, inputs = build(Tangle)
    file, _ = emitted(exported(original, inputs), tmp_path)
    assert_same_results(file, original, inputs)
    unused = ("twice.2", "sparse.1")
    wanted = {key for key in original.state_dict() if not key.startswith(unused)}
    assert set(file.load().state_dict()) == wanted


def weight(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def run_emitted(model, inputs, folder):
    file, text = emitted(model, folder)
    with torch.no_grad():
        result = file.load()(*map(torch.from_numpy, inputs.values()))
    assert_matches([result.numpy()], run_onnxruntime(model, inputs))
    return file, text


def test_channels_last_transposes_cancel(tmp_path):
    nodes, constants, x = [], {}, "x"
    for i in range(3):
        constants |= {f"w{i}": weight(4, 4, i + 1, 2), f"b{i}": weight(4) + i}
        nodes += [
            helper.make_node("Transpose", [x], [f"first{i}"], perm=[0, 3, 1, 2]),
            helper.make_node("Conv", [f"first{i}", f"w{i}"], [f"conv{i}"]),
            helper.make_node("Transpose", [f"conv{i}"], [f"last{i}"], perm=[0, 2, 3, 1]),
            helper.make_node("Add", [f"last{i}", f"b{i}"], [f"sum{i}"]),
            helper.make_node("Relu", [f"sum{i}"], [x := f"relu{i}"]),
        ]
    inputs = {"x": weight(2, 9, 8, 4)}
    _, text = run_emitted(make_model(nodes, inputs, [x], constants), inputs, tmp_path)
    assert text.count("permute") == 2
    assert "bias=False" not in text


def test_pixel_shuffle(tmp_path):
    nodes = [
        helper.make_node("Reshape", ["x", "split"], ["blocks"]),
        helper.make_node("Transpose", ["blocks"], ["turned"], perm=[0, 1, 4, 2, 5, 3]),
        helper.make_node("Reshape", ["turned", "whole"], ["y"]),
    ]
    inputs, shapes = (
        {"x": weight(1, 8, 3, 5)},
        {"split": [1, 2, 2, 2, 3, 5], "whole": [1, 2, 6, 10]},
    )
    _, text = run_emitted(make_model(nodes, inputs, constants=shapes), inputs, tmp_path)
    assert "F.pixel_shuffle(x, 2)" in text


def test_a_weight_under_its_original_key_keeps_its_layout(tmp_path):
    constants = {"proj.weight": weight(4, 4), "proj.bias": weight(4)}
    nodes, inputs = [helper.make_node("Gemm", ["x", *constants], ["y"])], {"x": weight(2, 4)}
    file, _ = run_emitted(make_model(nodes, inputs, constants=constants), inputs, tmp_path)
    np.testing.assert_array_equal(file.load().state_dict()["proj.weight"], constants["proj.weight"])


def test_a_tied_table_is_one_parameter_under_both_keys(tmp_path):
    nodes = [
        helper.make_node("Gather", ["head.weight", "ids"], ["rows"], name="/words/Gather"),
        helper.make_node("Gemm", ["rows", "head.weight"], ["y"], name="/head/Gemm", transB=1),
    ]
    inputs = {"ids": np.int64([3, 0, 5])}
    model = make_model(nodes, inputs, constants={"head.weight": weight(7, 4)})
    file, _ = run_emitted(model, inputs, tmp_path)
    for module in (file.load(), file.Model()):
        assert set(module.state_dict()) == {"words.weight", "head.weight"}
        assert len(list(module.parameters())) == 1


@pytest.mark.parametrize("name", ["class", "forward", "keys", "a-b", "0", "x\n", '"]', "_modules"])
def test_awkward_module_names_stay_text(name, tmp_path):
    nodes, constants, x = [], {}, "x"
    for i, path in enumerate([name, f"a.{name}", f"a.{name}.b", f"{name}.0"]):
        constants |= {f"{path}.weight": weight(4, 4) + i, f"{path}.bias": weight(4) + i}
        scope = f"/{path.replace('.', '/')}/"
        operands = [x, f"{path}.weight", f"{path}.bias"]
        nodes.append(helper.make_node("Gemm", operands, [f"g{i}"], name=scope + "Gemm", transB=1))
        nodes.append(helper.make_node("Tanh", [f"g{i}"], [x := f"t{i}"], name=scope + "Tanh"))
    inputs = {"x": weight(2, 4)}
    file, _ = run_emitted(make_model(nodes, inputs, [x], constants), inputs, tmp_path)
    assert len(list(file.load().parameters())) == 8


@pytest.mark.parametrize("route", ["pytorch", NUMPY_SOURCE, ROUND_TRIP])
def test_numbered_weights(route, tmp_path):
    """A ParameterList keeps its keys. Numbered buffers, and whatever joins the list, get others."""
    kept = ["gains.0", "gains.1", "deep.gains.0", "heads.0.bias"]
    added = [*kept, "gains.extra", "gains.2.bias", "heads.1"]
    constants = {name: weight(4) + i for i, name in enumerate(added)} | {
        "order.0": np.arange(99) % 4
    }
    nodes = [helper.make_node("Gather", ["x", "order.0"], ["t0"])]
    for i, name in enumerate(added):
        nodes.append(helper.make_node("Tanh", [f"t{i}"], [f"u{i}"]))
        nodes.append(helper.make_node("Add", [f"u{i}", name], [f"t{i + 1}"]))
    inputs = {"x": weight(4, 4)}
    model = make_model(nodes, inputs, [f"t{len(added)}"], constants)
    assert_route_matches(model, route, inputs)
    if route == "pytorch":
        assert emitted(model, tmp_path)[0].load().state_dict().keys() > set(kept)


def test_weights_that_no_layer_could_name_keep_their_keys(tmp_path):
    constants = {"norm.gamma": weight(4), "norm.beta": weight(4) + 1, "head.table": weight(4, 4)}
    nodes = [
        helper.make_node("LayerNormalization", ["x", "norm.gamma", "norm.beta"], ["normed"]),
        helper.make_node("MatMul", ["normed", "head.table"], ["y"]),
    ]
    inputs = {"x": weight(2, 4)}
    file, _ = run_emitted(make_model(nodes, inputs, constants=constants), inputs, tmp_path)
    np.testing.assert_equal({k: v.numpy() for k, v in file.load().state_dict().items()}, constants)


def detector(x):
    """Blocks that keep or widen their channels, with flat names and a head half way."""
    count = iter(range(99))

    def conv(x, stem, channels, size=1, group=1):
        name = f"{stem}_{next(count)}.weight"
        weight = parameter(channels, x.shape[1] // group, size, size, name=name)
        return op.Conv(x, weight, group=group, pads=[size // 2] * 4)

    heads = []
    x = conv(x, "stem", 4)
    for index, channels in enumerate([4, 6, 9, 9, 9, 14]):
        y = conv(conv(x, "depthwise", x.shape[1], 3, x.shape[1]), "pointwise", channels)
        if extra := channels - x.shape[1]:
            x = op.Pad(x, [0, extra], None, [1])
        x = op.PRelu(x + y, parameter(channels, 1, 1, name=f"act_{index}.weight"))
        heads += [x] if index in (2, 5) else []
    return [conv(x, "head", 2) for x in heads]


def test_heads_whose_layers_come_in_turns(tmp_path):
    def block(x):
        y = op.Conv(op.Relu(op.Conv(x, parameter(2, 4, 1, 1))), parameter(4, 2, 1, 1))
        return x + y

    def heads(x):
        a = b = op.Conv(x, parameter(4, 3, 1, 1))
        for _ in range(4):
            a, b = block(a), block(b)
        return [a, b]

    emit("pytorch", trace(heads, (1, 3, 2, 2)), tmp_path)
    assert (tmp_path / "model.py").read_text().count("ResidualBlock() for _ in range(4)") == 2


def test_blocks_that_differ_in_width_and_padding_share_a_class(tmp_path):
    graph = trace(detector, (1, 3, 5, 5))
    emit("pytorch", graph, tmp_path)
    model, text = import_file(tmp_path / "model.py").load(), (tmp_path / "model.py").read_text()
    assert text.count("class ") == 2
    assert text.count("nn.Sequential(") == 2
    assert "self.extra_channels = out_channels - in_channels" in text
    names = [name for name, _ in model.blocks2[0].named_children()]
    assert names == ["depthwise", "pointwise", "act"]
    x = torch.randn(1, 3, 5, 5, generator=torch.Generator().manual_seed(0))
    for y, wanted in zip(model(x), evaluate(graph, [x.numpy()]), strict=True):
        np.testing.assert_allclose(y.detach(), wanted, atol=1e-5 * np.abs(wanted).max())
