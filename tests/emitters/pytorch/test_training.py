"""The emitted module behaves as a hand-written one does."""

import copy
import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from onnx import helper

from graphwright.ir import op
from tests.emitters.pytorch.originals import Backbone, Encoder, build, emitted, exported
from tests.ir.graphs import parameter, trace
from tests.support.files import emit
from tests.support.models import make_model

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="module", params=[Encoder, Backbone])
def converted(request, tmp_path_factory):
    original, inputs = build(request.param)
    file, _ = emitted(exported(original, inputs), tmp_path_factory.mktemp("net"))
    return original, file, tuple(inputs.values())


def test_gradients_match_the_original(converted):
    original, file, inputs = converted
    model = file.load()
    for module in (original, model):
        module(*inputs).square().sum().backward()
    wanted, found = ({k: p.grad for k, p in m.named_parameters()} for m in (original, model))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)


def test_double_and_meta_reach_everything(converted):
    original, file, inputs = converted
    wide = [x.double() if x.is_floating_point() else x for x in inputs]
    expected = original(*inputs)
    torch.testing.assert_close(file.load().double()(*wide), expected.double(), rtol=1e-4, atol=1e-5)
    result = file.load().to("meta")(*(x.to("meta") for x in inputs))
    assert (result.device.type, result.shape) == ("meta", expected.shape)


def test_copying_exporting_and_compiling(converted, monkeypatch):
    original, file, inputs = converted
    monkeypatch.setitem(sys.modules, file.__name__, file)
    model = file.load()
    for twin in (
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        torch.export.export(model, inputs).module(),
        torch.compile(model, backend="eager", fullgraph=True),
    ):
        torch.testing.assert_close(twin(*inputs), original(*inputs))


def test_batch_norm_and_dropout_obey_train(tmp_path):
    vectors = {name: np.float32([1, 2]) + i for i, name in enumerate(["g", "b", "mean", "var"])}
    nodes = [
        helper.make_node("BatchNormalization", ["x", *vectors], ["normed"]),
        helper.make_node("Dropout", ["normed", "ratio"], ["y"]),
    ]
    x = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    constants = vectors | {"ratio": np.float32(0.5)}
    model = emitted(make_model(nodes, {"x": x.numpy()}, constants=constants), tmp_path)[0].load()
    before = model(x)
    assert before.count_nonzero() == 400
    assert 150 < model.train()(x).count_nonzero() < 250
    assert not torch.allclose(model.eval()(x), before)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding_has_the_right_gradient(mode, tmp_path):
    x = torch.randn(2, 3, 4, 5, dtype=torch.float64, requires_grad=True)
    nodes = [helper.make_node("Pad", ["x", "pads"], ["y"], mode=mode)]
    pads = {"pads": [0, 1, 2, -1, 0, 0, -1, 3]}
    file, _ = emitted(
        make_model(nodes, {"x": x.detach().float().numpy()}, constants=pads), tmp_path
    )
    assert torch.autograd.gradcheck(file.load().double(), x)


def test_the_tflite_example(tmp_path):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    pytest.importorskip("tflite")

    def network(x):
        y = op.Conv(op.Transpose(x, perm=[0, 3, 1, 2]), parameter(4, 3, 3, 3), parameter(4))
        return op.ReduceMean(op.Relu(y), [2, 3], keepdims=False)

    emit("tflite", trace(network, (1, 8, 8, 3)), tmp_path / "tiny.tflite")
    main = runpy.run_path(EXAMPLES / "fine_tune_tflite.py")["main"]
    losses = main(tmp_path / "tiny.tflite", tmp_path, epochs=3)
    assert losses[0] > losses[1] > losses[2]
    x = np.full((1, 8, 8, 3), 0.5, np.float32)
    runners = (
        litert.Interpreter(str(tmp_path / name)).get_signature_runner()
        for name in ("tiny.tflite", "tuned.tflite")
    )
    before, after = (run(x0=x)["output"] for run in runners)
    tuned = runpy.run_path(tmp_path / "net/model.py")["load"]()
    np.testing.assert_allclose(after, tuned(torch.from_numpy(x)).detach(), atol=1e-5)
    assert np.abs(after - before).max() > 1e-4


def test_the_fine_tuning_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    losses = runpy.run_path(EXAMPLES / "fine_tune.py")["main"](tmp_path)
    assert losses[-1] < losses[0] / 2
    assert (tmp_path / "tuned.onnx").exists()
