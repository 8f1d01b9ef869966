"""Darknet files as users hold them: finding, cutting, verifying and refusing them."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import graphwright as gw
from graphwright.frontends.darknet import heads
from graphwright.runtime.store import entries, keys
from tests.support import darknet
from tests.support.darknet import DETECTOR, detector_weights, write

X = np.random.default_rng(0).random((2, 3, 8, 16), np.float32)
needs_opencv = pytest.mark.skipif(find_spec("cv2") is None, reason="OpenCV is not installed")


@pytest.fixture(autouse=True)
def detector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(DETECTOR, detector_weights())


def run(source="net.weights", x=X, **options):
    graph = gw.load(source, **options)
    return gw.compile(graph, "numpy").run({graph.inputs[0].name: x})


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-5, atol=1e-6)


def test_the_outputs_are_the_heads_at_any_size():
    assert {k: y.shape for k, y in run().items()} == {"yolo_7": (2, 16, 7), "yolo_12": (2, 32, 7)}
    wide = np.tile(X, (1, 1, 3, 2))
    free, fixed = (run(x=wide, shapes={"data": shape}) for shape in ("n,3,h,w", "2,3,24,32"))
    assert free["yolo_7"].shape == (2, 96, 7)
    assert_same(free, fixed)


def test_a_cfg_as_editors_save_it():
    expected = run()
    text = Path("net.cfg").read_text().replace("=", " =\t").replace(",", ",  ")
    text = "\ufeff# Größe\n\n; more\n" + text.replace("\n", "  # a=1 [b]\n\n  ") + "classes=9\nnum="
    Path("net.cfg").write_text(text, "utf-8", newline="\r\n")
    assert_same(run(), expected)


def test_cuts():
    bias, weight = detector_weights()[5:7]
    parts = run(outputs=["maxpool_5", "conv_6"])
    raw = np.einsum("nchw,fc->nfhw", parts["maxpool_5"], weight) + bias[:, None, None]
    np.testing.assert_allclose(parts["conv_6"], raw, atol=1e-5)
    decoded = run(x=parts["conv_6"], inputs=["conv_6"], outputs=["yolo_7"])
    assert_same(decoded, {"yolo_7": run()["yolo_7"]})


def test_a_head_that_is_refused_can_be_cut_off(refused):
    expected = run(outputs=["conv_6", "conv_11"])
    write(DETECTOR.replace("[yolo]", "[Gaussian_yolo]"), detector_weights())
    refused("net.cfg", r"layer 7 \[Gaussian_yolo\].*--output")
    assert_same(run(outputs=["conv_6", "conv_11"]), expected)


@needs_opencv
def test_pytorch_is_verified_and_keeps_the_layers_for_training(cli):
    Path("net.weights").rename("best.weights")
    assert "\nverified" in cli("convert net.cfg --weights best.weights -o net")
    source = Path("net/model.py").read_text()
    assert "nn.BatchNorm2d(" in source
    assert "nn.Dropout(0.25)" in source


@needs_opencv
@pytest.mark.parametrize(
    "options", ["--shape n,3,h,w", "--output conv_0 --output convolutional_0 --output route_10"]
)
def test_opencv_agrees(cli, options):
    Path("net.weights").rename("best.weights")
    cli(f"convert net.cfg --weights best.weights -o net.onnx --no-verify {options}")
    printed = cli(f"verify net.cfg net.onnx --weights best.weights {options}")
    assert printed.startswith("verified")
    assert "in OpenCV" in printed


REGION = "[net] width=3 height=2 channels=14 [empty] [region] anchors=1,2,3,4 num=2 classes=2"


@needs_opencv
@pytest.mark.parametrize("end", ["activation=swish [softmax]", "activation=logistic"])
def test_opencv_agrees_on_a_classifier(end):
    cfg = darknet.CLASSIFIER.replace("activation=swish\n[softmax]", end)
    write(cfg, [3 * x for x in darknet.classifier_weights()])
    assert gw.convert("net.cfg", "net.onnx").status == "verified"


@needs_opencv
@pytest.mark.parametrize("head", ["[yolo]", "[region] softmax=1"])
def test_even_the_small_scores_of_a_head_are_checked(head, monkeypatch):
    write(REGION.replace("[empty] [region]", f"[maxpool] {head}"))
    assert gw.convert("net.cfg", "right.onnx").status == "verified"
    rows = heads._rows
    monkeypatch.setattr(heads, "_rows", lambda *x: rows(*x[:-1], heads.op.Max(x[-1], 0.1)))
    with pytest.raises(gw.MismatchError):
        gw.convert("net.cfg", "wrong.onnx")


@pytest.mark.parametrize(
    ("layer", "cause"), [("[upsample] scale=2", "the option scale"), ("[softmax]", "a softmax")]
)
def test_what_opencv_would_misread_is_not_called_verified(cli, layer, cause):
    write(f"[net] width=2 height=2 channels=2 {layer}")
    printed = cli("convert net.cfg -o net.onnx")
    assert f"OpenCV lacks {cause}" in printed
    assert "\nverified" not in printed


def test_the_cache_follows_both_files_and_the_working_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(entries, "MIN_NODES", 0)
    monkeypatch.setattr(keys, "COARSEST_TICK_NS", 0)
    cfg, one = "[net] width=1 height=1 channels=1 [conv] activation=", np.ones((1,) * 4, "f")

    def result():
        return run(tmp_path / "net.cfg", one, weights="net.weights")["convolutional_0"].item()

    for activation, weight, expected in ("relu", 2, 2), ("relu", -2, 0), ("linear", -2, -2):
        write(cfg + activation, [0, weight])
        assert result() == result() == expected
    Path("other").mkdir()
    monkeypatch.chdir("other")
    write("", [0, 7])
    assert result() == 7


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("filters=7", "filters=9", r"layer 11 \[convolutional\] on line 43: .*only 1,704"),
        ("size=3 stride=2", "size=1 stride=2", "768 bytes left over after .* layer 11"),
        ("classes=2 scale", "classes=3 scale", r"layer 7 \[yolo\].*need filters=16"),
        ("mask=1,2", "mask=1,3", "mask must hold indices below num"),
        ("activation=mish", "activation=mush", "layer 2 .*activation=mush is not supported"),
        ("activation=mish", "xnor=1", "xnor=1 is not supported"),
        ("from=0", "from=0 weights_type=per_channel", "weights_type=per_channel"),
        ("from=0", "from=3", "from holds 3, which is no earlier layer"),
        ("layers=-3", "layers=-1", "reads layer 7, which is a detection head"),
        ("[dropout]", "[lstm]", r"layer 4 \[lstm\].*does not have this layer"),
        ("groups=4", "groups=3", "4, cannot be divided by groups, 3"),
        ("filters=8", "filters=eight", "filters holds 'eight', which is not a number"),
        ("[upsample]", "[upsample] stride=1000", "stride is 1000, and must be from 1 to 255"),
        ("[upsample]", "upsample", "line 40: 'upsample' is neither"),
        ("width=16 height=8", "width=1e6 height=1e6", "too large"),
        ("width=16", "", r"\[net\] on line 1: it lacks the option width"),
        ("[net]", "[metadata]", "not a Darknet cfg"),
        pytest.param("[dropout]", "[dropout] " * 2048, "from 1 to 2,048", id="layers"),
        pytest.param("[dropout]", "#" * 2**20, "the limit for a cfg", id="bytes"),
    ],
)
def test_refusals(refused, old, new, cause):
    write(DETECTOR.replace(old, new), detector_weights())
    refused("net.weights", cause)


def test_files_that_are_missing_or_of_another_kind(refused):
    refused("net.weights --weights net.weights", "--weights goes with the cfg")
    refused("net.cfg --shape 1,1,8,8", "batch,3,height,width")
    Path("net.weights").rename("best.weights")
    refused("best.weights", "needs best.cfg beside it.*NET.cfg --weights best.weights")
    refused("net.cfg", "needs net.weights beside it")
    Path("net.weights").write_text("<!DOCTYPE html><html>Too many downloads</html>")
    refused("net.cfg", "a web page")
