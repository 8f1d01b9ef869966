"""The forms of a prototxt, cuts and shapes, and what is refused."""

import re
from pathlib import Path

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import GraphwrightError
from graphwright.frontends.caffe import prototxt
from graphwright.frontends.caffe.source import companions
from tests.support.caffe import Net, caffemodel, classifier
from tests.support.routes import prepare

TRAINING = """
layer { name: "train" type: "Data" top: "data" top: "label" include { phase: TRAIN } }
layer { name: "test" type: "Data" top: "data" top: "label" include { phase: TEST } }
layer { name: "noise" type: "Noise" bottom: "data" top: "data" exclude { not_stage: "noisy" } }
layer { name: "deep" type: "Power" bottom: "data" top: "data" include { min_level: 1 } }
layer { name: "score" type: "AbsVal" bottom: "data" top: "score" }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss" }
"""


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(source, inputs, /, **options):
    graph = gw.load(source, **options)
    return dict(zip(graph.output_names, prepare(graph, "numpy", Path())(inputs)))


def by_numpy(net):
    """The results of ``classifier``: the convolution's, the blob after the ReLU, and the scores."""
    (weight, bias), (mean, variance, total), (gain, shift), *_ = net.weights.values()
    windows = np.lib.stride_tricks.sliding_window_view(net.inputs["data"], (3, 3), (2, 3))
    conv = np.einsum("nchwij,ocij->nhwo", windows, weight) + bias
    relu = np.maximum((conv - mean / total) / np.sqrt(variance / total + 1e-5) * gain + shift, 0)
    cells = [relu[:, i : i + 3, j : j + 3].mean((1, 2)) for i in (0, 2, 4) for j in (0, 2, 4)]
    scores = np.stack(cells, 2).reshape(1, -1) @ net.weights["fc"][0].T + net.weights["fc"][1]
    return conv.transpose(0, 3, 1, 2), relu.transpose(0, 3, 1, 2), scores


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", ' # a "comment" { é\n').replace(" ", "\t "),
        lambda text: text.replace('"', "'").replace(" {", ": <").replace("}", ">;"),
        lambda text: re.sub("input_shape.*", "".join(f"input_dim:{n} " for n in "1288"), text),
        lambda text: re.sub(
            r"input: .*\n.*",
            'layer{name:"in"type:"Input"top:"data"input_param{shape{dim:[1,2,8,8]}}}',
            text,
        ),
    ],
)
def test_spellings_read_alike(respell):
    net = classifier()
    net.save(Path())
    Path("deploy.prototxt").write_bytes(respell(net.text).encode())
    found = run("deploy.prototxt", net.inputs, weights="net.caffemodel", outputs=["fc"])
    assert_close(found["fc"], by_numpy(net)[2])


def test_the_old_list_and_its_blobs_of_four_axes():
    weight, bias, x = np.arange(6).reshape(2, 3), [1, 2], np.float32([[[[1]], [[-2]], [[0.5]]]])
    Path("old.caffemodel").write_bytes(caffemodel({"ip": [weight, bias]}, old=True))
    Path(
        "old.prototxt"
    ).write_text("""input: "x" input_dim: 1 input_dim: 3 input_dim: 1 input_dim: 1
        layers { name: "ip" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1 blobs_lr: 2
            inner_product_param { num_output: 2 } }
        layers { name: "relu" type: RELU bottom: "y" top: "y" }""")
    assert run("old.caffemodel", {"x": x})["y"].tolist() == [[0, 0]]
    assert run("old.prototxt", {"x": x}, outputs=["ip"])["ip"].tolist() == [[0, -0.5]]


def test_a_shared_parameter_is_one_weight():
    net = Net(x=(1, 2))
    settings = 'param { name: "w" } inner_product_param { num_output: 2 bias_term: false }'
    (weight,) = net.add("a", "InnerProduct", "x", settings, (2, 2))
    net.add("b", "InnerProduct", "a", settings)
    assert [x.name for x in gw.load(net.save(Path())).constants] == ["a.weight"]
    assert_close(run("net.caffemodel", net.inputs)["b"], net.inputs["x"] @ weight.T @ weight.T)


def test_cuts_go_by_blob_or_layer():
    net = classifier()
    conv, relu, scores = by_numpy(net)
    found = run(net.save(Path()), net.inputs, outputs=["conv1:0", "conv1", "relu1"])
    assert_close(list(found.values()), [conv, relu, relu])
    found = run("net.caffemodel", {"conv1": relu}, inputs=["conv1"], outputs=["fc"])
    assert_close(found["fc"], scores)


def test_shape_frees_any_size():
    net = classifier()
    net.inputs["data"] = net.draw(1, 2, 11, 9)
    options = {"shapes": {"data": "n,2,h,w"}, "outputs": ["relu1", "pool1"]}
    found = run(net.save(Path()), net.inputs, **options)
    assert found["pool1"].shape == (1, 4, 4, 3)
    assert_close(found["pool1"][..., 3, 2], found["relu1"][..., 6:, 4:].mean((2, 3)))


def test_a_training_network_is_read_in_its_test_phase():
    Path("net.prototxt").write_text(TRAINING)
    with pytest.raises(GraphwrightError, match=r"(?s)for training.*--output score"):
        gw.load("net.prototxt")
    with pytest.raises(GraphwrightError, match="--shape data="):
        gw.load("net.prototxt", outputs=["score"])
    found = run("net.prototxt", {"data": np.float32([-2])}, outputs=["score"], shapes={"data": "1"})
    assert found["score"].tolist() == [2]


def test_a_network_that_silences_its_result_still_gives_it():
    net = classifier()
    net.text += 'layer { name: "quiet" type: "Silence" bottom: "prob" }'
    assert list(gw.load(net.save(Path())).output_names) == ["prob"]


def test_what_is_cut_off_may_be_unknown():
    net = Net(x=(1, 2))
    net.add("odd", "Python", "x", 'python_param { module: "os" }')
    net.add("y", "ReLU", "odd")
    net.add("z", "ReLU", "y", "relu_param { ceiling: 1 }")
    options = {"inputs": ["odd"], "outputs": ["y"], "shapes": {"odd": "2"}}
    assert run(net.save(Path()), {"odd": np.float32([-1, 3])}, **options)["y"].tolist() == [0, 3]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("num_output: 4", "num_output: 5", r"'conv1'.*\[4, 2, 3, 3\].*needs \[5, 2, 3, 3\]"),
        ('name: "fc"', 'name: "fc2"', "'fc2': net.caffemodel has no weights"),
        ("num_output: 3", "num_output: 3 bias_term: false", "'fc'.*2 blobs for it, but it takes 1"),
        ("kernel_size: 3 }", "kernel_size: 3 hole: 2 }", "'conv1'.*convolution_param.hole"),
        ('type: "ReLU"', 'type: "ReLU" quantize { bits: 8 }', "'relu1'.*field quantize"),
        ('"Softmax"', '"Hardmax"', "Hardmax +1 layer, prob"),
        ("pool: AVE", "pool: MEAN", "'pool1'.*one of MAX, AVE"),
        ("kernel_size: 3 stride: 2", "kernel_size: 1 stride: 2", "'pool1'.*outside the image"),
        ("num_output: 4", "num_output: 4.5", "'conv1'.*integer, not 4.5"),
        ("num_output: 4", "num_output: 4 num_output: 4", "given 2 times"),
        ("num_output: 4", "num_output 4", "line 5 has '4' in place of ':'"),
        ('bottom: "fc"', 'bottom: "fx"', "no layer before it makes 'fx'"),
        ('top: "prob"', 'top: "data"', "'data' is made twice"),
        ("8, 8]", "80000000, 80000000]", "too large"),
        ("input_shape", "a { " * 20, "nested more than 16 deep"),
        ("input_shape", "base_lr: 1 input_shape", "a solver"),
    ],
)
def test_faults_are_named(old, new, cause):
    net = classifier()
    net.text = net.text.replace(old, new)
    with pytest.raises(GraphwrightError, match=cause):
        gw.load(net.save(Path()))


def test_memory_that_caffe_would_overwrite_is_refused():
    net = Net(x=(1, 2))
    net.add("split", "Split", "x", tops="a b")
    net.add("relu", "ReLU", "a", tops="a")
    net.add("y", "TanH", "b")
    with pytest.raises(GraphwrightError, match="'relu' overwrites the memory of 'b'"):
        gw.load(net.save(Path()))


def test_bad_files_are_named(monkeypatch):
    path = classifier().save(Path())
    assert companions(path) == ["net.prototxt"]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(GraphwrightError, match="cut short"):
        gw.load(path)
    with pytest.raises(GraphwrightError, match=r"net\.prototxt --weights other\.caffemodel"):
        gw.load(path.rename("other.caffemodel"))
    with pytest.raises(GraphwrightError, match=r"'conv1': it needs weights.*--weights"):
        gw.load("net.prototxt")
    monkeypatch.setattr(prototxt, "MAX_BYTES", 100)
    with pytest.raises(GraphwrightError, match="the limit of a prototxt is 100"):
        gw.load("net.prototxt")


def test_pytorch_has_the_layers_names():
    gw.emit(gw.load(classifier().save(Path())), "out")
    source = Path("out/model.py").read_text()
    for line in ("conv1 = nn.Conv2d(", "conv1_bn = nn.BatchNorm2d(4", "drop1 = nn.Dropout(0.3"):
        assert f"self.{line}" in source
    assert "scale" not in source


def test_convert_is_verified_by_opencv(cli):
    if not pytest.importorskip("cv2").__version__.startswith("4."):
        pytest.skip("OpenCV 5 has no Caffe reader")
    printed = cli(f"convert {classifier().save(Path())} -o net.onnx --shape n,2,8,8")
    assert "\nverified: " in printed and "in OpenCV" in printed


def test_finding_nothing_does_not_verify_a_detector(cli):
    if not pytest.importorskip("cv2").__version__.startswith("4."):
        pytest.skip("OpenCV 5 has no Caffe reader")
    net = Net(image=(1, 1, 2, 2), conf=(1, 8))
    net.add(
        "loc", "InnerProduct", "image", "inner_product_param { num_output: 16 }", (16, 4), (16,)
    )
    net.add("scores", "Sigmoid", "conf")
    net.add("priors", "PriorBox", "image image", "prior_box_param { min_size: 1 }")
    settings = "num_classes: 2 keep_top_k: 3 confidence_threshold: 2 nms_param{nms_threshold: 0.4}"
    net.add(
        "found", "DetectionOutput", "loc scores priors", f"detection_output_param {{ {settings} }}"
    )
    printed = cli(f"convert {net.save(Path())} -o net.onnx")
    assert "partly verified" in printed and "'loc.weight'" in printed
