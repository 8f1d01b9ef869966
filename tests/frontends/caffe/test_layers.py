"""Each layer against OpenCV where that agrees with Caffe, and else against Caffe's formula."""

import numpy as np
import pytest

import graphwright as gw
from graphwright import frontends
from graphwright.frontends.caffe.layers import CONVERTERS
from graphwright.frontends.common.source import ReadOptions
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import RunOptions
from tests.support.caffe import Net, detector
from tests.support.routes import prepare

WITH_OPENCV = [
    (
        "Convolution",
        "x",
        "num_output: 6 kernel_size: 3 group: 2 pad: 2 dilation: 2",
        (6, 2, 3, 3),
        (6,),
    ),
    (
        "Convolution",
        "x",
        "num_output: 2 kernel_h: 1 kernel_w: 3 stride_h: 2 stride_w: 1 pad_h: 0 pad_w: 1",
        (2, 4, 1, 3),
        (2,),
    ),
    ("ConvolutionDepthwise", "x", "num_output: 4 kernel_size: 3", (4, 1, 3, 3), (4,)),
    ("DepthwiseConvolution", "x", "num_output: 4 group: 4 kernel_size: 3", (4, 1, 3, 3), (4,)),
    (
        "Deconvolution",
        "x",
        "num_output: 6 kernel_size: 4 stride: 2 pad: 1 group: 2",
        (4, 3, 4, 4),
        (6,),
    ),
    ("Pooling", "x", "kernel_size: 3 stride: 2"),
    ("Pooling", "x", "kernel_size: 3 stride: 2 round_mode: FLOOR"),
    ("Pooling", "x", "kernel_size: 3 stride: 2 ceil_mode: false"),
    ("Pooling", "x", "pool: AVE kernel_size: 3 stride: 2 pad: 1"),
    ("Pooling", "x", "pool: AVE kernel_size: 2 stride: 2 pad: 1"),
    ("Pooling", "x", "pool: AVE kernel_h: 2 kernel_w: 3 stride: 3 pad_h: 1 pad_w: 0"),
    ("Pooling", "x", "pool: AVE global_pooling: true"),
    ("Pooling", "x", "global_pooling: true"),
    ("InnerProduct", "x", "num_output: 3", (3, 224), (3,)),
    ("InnerProduct", "x", "num_output: 3 axis: 2 bias_term: false", (3, 56)),
    ("LRN", "x", "local_size: 3 alpha: 0.5"),
    ("LRN", "x", "local_size: 3 norm_region: WITHIN_CHANNEL k: 3"),
    ("BatchNorm", "x", "eps: 0.01", (4,), np.float32([1, 2, 3, 4]), np.float32([3])),
    ("BatchNorm", "x", "", (4,), np.float32([1, 2, 3, 4]), np.float32([0])),
    ("Scale", "x", "bias_term: true", (4,), (4,)),
    ("Scale", "x", "axis: 2 num_axes: -1", (7, 8)),
    ("Scale", "x gate", "axis: 0"),
    ("Axpy", "gain one one", ""),
    ("Eltwise", "x y x", "coeff: [2, -1, 0.5]"),
    ("Eltwise", "x y", "operation: PROD"),
    ("Eltwise", "x y x", "operation: MAX"),
    ("Concat", "x y", "axis: -1"),
    ("Crop", "x small", "offset: [1, 2]"),
    ("Crop", "x small", "axis: 1 offset: 1"),
    ("Flatten", "x", "axis: 1 end_axis: 2"),
    ("Reshape", "x", "shape { dim: [0, -1, 2] }"),
    ("Reshape", "x", "axis: 1 num_axes: 1 shape { dim: [2, 2] }"),
    ("Permute", "x", "order: [0, 3, 1, 2]"),
    ("Softmax", "x", ""),
    ("Softmax", "x", "axis: -1"),
    ("ReLU", "x", "negative_slope: 0.1"),
    ("PReLU", "x", "", (4,)),
    ("PReLU", "x", "channel_shared: true", (1,)),
    ("ELU", "x", "alpha: 0.5"),
    ("Power", "x", "power: 2 scale: 3 shift: 1"),
    ("Exp", "x", "base: 2 scale: 0.5 shift: 1"),
    ("Dropout", "x", "dropout_ratio: 0.2"),
    ("Dropout", "x", "dropout_ratio: 0.2 scale_train: false"),
    ("MVN", "x", ""),
    ("MVN", "x", "across_channels: true normalize_variance: false"),
    ("Normalize", "x", "across_spatial: false channel_shared: false eps: 0.5", (4,)),
    ("Normalize", "x", "", (1,)),
    ("PriorBox", "small x", "min_size: [2, 4] max_size: [3, 6] aspect_ratio: [2, 3]"),
    (
        "PriorBox",
        "small x",
        "min_size: 3 aspect_ratio: [2, 0.5, 1] flip: false step: 2 offset: 0.2",
    ),
    ("PriorBox", "small x", "min_size: 3 step_h: 2 step_w: 3"),
    ("ROIPooling", "x rois", "pooled_h: 2 pooled_w: 3 spatial_scale: 0.5"),
    *((kind, "x", "") for kind in ("AbsVal", "BNLL", "Sigmoid", "TanH", "ReLU6", "Split")),
]


def add(net, kind, bottoms, settings, *blobs, **options):
    block = CONVERTERS[kind].block
    name = f"{kind}{len(net.weights)}"
    net.add(name, kind, bottoms, settings and f"{block} {{ {settings} }}", *blobs, **options)
    return name


def results(net, folder, route="numpy"):
    graph = gw.load(net.save(folder))
    inputs = {x.name: net.inputs[x.name] for x in graph.inputs}
    return dict(zip(graph.output_names, prepare(graph, route, folder)(inputs)))


def differing(found, expected):
    assert found.keys() == expected.keys()
    return [
        name
        for name, y in expected.items()
        if found[name].shape != y.shape or not np.allclose(found[name], y, rtol=1e-4, atol=1e-4)
    ]


def on_opencv(net, folder):
    source = frontends.open(net.save(folder), ReadOptions())
    if not pytest.importorskip("cv2").__version__.startswith("4."):
        pytest.skip("OpenCV 5 has no Caffe reader")
    outputs = source.runner(RunOptions()).run([net.inputs[x] for x in source.ports.input_names])
    return dict(zip(source.ports.output_names, outputs))


def test_layers_match_opencv(tmp_path):
    image, single = (2, 4, 7, 8), {"one": (1, 4, 3, 3), "gain": (1, 4, 1, 1)}
    net = Net(x=image, y=image, small=(2, 2, 3, 4), gate=(2, 4), rois=(2, 5), **single)
    net.inputs["x"] *= 3
    net.inputs["rois"] = np.float32([[1, 0, 2, 9, 12], [0, 4, 4, 6, 8]])
    for case in WITH_OPENCV:
        add(net, *case)
    add(net, "Slice", "x", "axis: 2 slice_point: [2, 3]", tops="a b c")
    add(net, "Slice", "x", "", tops="d e")
    assert differing(results(net, tmp_path), on_opencv(net, tmp_path)) == []


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_layers_match_caffes_formulas(tmp_path):
    net = Net(x=(2, 4, 4, 6), ids=(2, 3))
    x, expected = net.inputs["x"], {}
    net.inputs["ids"] = ids = np.float32([[1, 4, 4], [0, 2, 0]])

    def case(kind, settings, formula, *blobs, bottoms="x"):
        name = add(net, kind, bottoms, settings, *blobs)
        expected[name] = np.asarray(formula(*net.weights[name]), np.float32)

    squares = np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)])
    total = squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]
    case("LRN", "local_size: 3 k: 2", lambda: x * (2 + total / 3) ** -0.75)
    case("Permute", "order: [0, 3]", lambda: x.transpose(0, 3, 1, 2))
    centred = x - x.mean((2, 3), keepdims=True)
    case("MVN", "eps: 0.5", lambda: centred / (x.std((2, 3), keepdims=True) + 0.5))
    case("Bias", "", lambda b: x + b[:, None, None], (4,))
    case("Scale", "num_axes: 0", lambda a: x * a, np.float32(3))
    case("Log", "base: 10 scale: 2 shift: 20", lambda: np.log10(2 * x + 20))
    case("Threshold", "threshold: 0.5", lambda: x > 0.5)
    case("Swish", "beta: 2", lambda: x * sigmoid(2 * x))
    case("Clip", "min: -1 max: 0.5", lambda: x.clip(-1, 0.5))
    case("Reduction", "operation: SUMSQ axis: 2 coeff: 2", lambda: 2 * (x * x).sum((2, 3)))
    case("Reduction", "operation: MEAN", x.mean)
    case("Reduction", "operation: ASUM axis: -1", lambda: abs(x).sum(3))
    case("Tile", "axis: 2 tiles: 3", lambda: np.tile(x, (1, 1, 3, 1)))
    case("ShuffleChannel", "group: 2", lambda: x[:, [0, 2, 1, 3]])
    case("Upsample", "scale: 2", lambda: x.repeat(2, 2).repeat(2, 3))
    case("Interp", "shrink_factor: 2 pad_end: -1", lambda: x[:, :, :3:2, :5:2])
    tall = np.insert(x, [1, 2, 3], (x[:, :, 1:] + x[:, :, :-1]) / 2, axis=2)
    case("Interp", "height: 7 width: 6", lambda: tall)
    case(
        "Interp",
        "zoom_factor: 2",
        lambda: np.insert(tall, range(1, 6), (tall[..., 1:] + tall[..., :-1]) / 2, 3),
    )
    quarters = x.reshape(2, 4, 2, 2, 2, 3).max((3, 5)).reshape(2, -1)
    case("SPP", "pyramid_height: 2", lambda: np.hstack([x.max((2, 3)), quarters]))
    case(
        "InnerProduct",
        "num_output: 2 transpose: true",
        lambda w, b: x.reshape(2, -1) @ w + b,
        (96, 2),
        (2,),
    )
    mean, variance = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
    case(
        "BatchNorm",
        "use_global_stats: false",
        lambda *_: (x - mean) / np.sqrt(variance + 1e-5),
        (4,),
        (4,),
        (1,),
    )
    case(
        "Embed",
        "num_output: 2 input_dim: 5",
        lambda w, b: w[ids.astype(int)] + b,
        (5, 2),
        (2,),
        bottoms="ids",
    )
    case("ArgMax", "axis: 1", lambda: [[2], [1]], bottoms="ids")
    case(
        "ArgMax",
        "top_k: 2 out_max_val: true",
        lambda: [[[2, 1], [4, 4]], [[1, 2], [2, 0]]],
        bottoms="ids",
    )
    case("Parameter", "shape { dim: 3 }", lambda w: w, (3,), bottoms="")
    assert differing(results(net, tmp_path), expected) == []
    with pytest.raises(UnavailableError, match="differs from Caffe for a k other than 1"):
        frontends.open(net.save(tmp_path), ReadOptions()).runner(RunOptions())


@pytest.mark.filterwarnings("ignore:'z' starts each call")
@pytest.mark.parametrize("route", ["numpy", "onnx"])
def test_recurrent_layers_reset_where_a_sequence_starts(tmp_path, route):
    net = Net(x=(4, 2, 3), cont=(4, 2), static=(2, 5), h0=(1, 2, 2), c0=(1, 2, 2))
    net.inputs["cont"] = np.float32([[1, 0], [1, 1], [0, 1], [1, 1]])
    x, cont, static, (h,), (c,) = net.inputs.values()
    settings = "recurrent_param { num_output: 2 expose_hidden: true }"
    shapes = (8, 3), (8,), (8, 5), (8, 2)
    w, b, s, r = net.add("lstm", "LSTM", "x cont static h0 c0", settings, *shapes, tops="y h c")
    shapes = (2, 3), (2,), (2, 2), (2, 2), (2,)
    xh, bh, hh, ho, bo = net.add("z", "RNN", "x cont", "recurrent_param { num_output: 2 }", *shapes)
    ys, zs, state = [], [], np.zeros((2, 2))
    for step, keep in zip(x, cont[..., None]):
        i, f, o, g = np.split(step @ w.T + b + static @ s.T + (keep * h) @ r.T, 4, axis=1)
        c = keep * sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        ys.append(h := sigmoid(o) * np.tanh(c))
        state = np.tanh(step @ xh.T + bh + (keep * state) @ hh.T)
        zs.append(np.tanh(state @ ho.T + bo))
    expected = {"y": np.array(ys), "h": h[None], "c": c[None], "z": np.array(zs)}
    assert differing(results(net, tmp_path, route), expected) == []


@pytest.mark.parametrize(
    ("settings", "places"),
    [
        ("code_type: CENTER_SIZE confidence_threshold: 0.5", 1),
        ("code_type: CENTER_SIZE confidence_threshold: 1.5 share_location: false", 3),
        ("confidence_threshold: 0.1 background_label_id: 2 clip: 1", 1),
    ],
)
def test_detections_match_opencv(tmp_path, settings, places):
    net = detector(settings, places)
    expected = on_opencv(net, tmp_path)
    assert expected["found"].shape[2] > 4
    assert differing(results(net, tmp_path), expected) == []


@pytest.mark.parametrize("route", ["numpy", "onnx"])
def test_detections_are_caffes_rows(tmp_path, route):
    graph = gw.load(detector().save(tmp_path))
    run = prepare(graph, route, tmp_path)
    inputs = {x.name: np.zeros(x.shape, np.float32) for x in graph.inputs}
    assert run(inputs)[0].tolist() == [[[[0] + [-1] * 6, [1] + [-1] * 6]]]
    # The first two priors of the sixth cell overlap, and the first is 10 pixels around (12, 12).
    inputs["conf"].reshape(2, 48, 3)[1, 20:22, 2] = 0.9, 0.8
    row = [1, 2, 0.9, 7 / 32, 7 / 24, 17 / 32, 17 / 24]
    np.testing.assert_allclose(run(inputs)[0], [[[row]]], rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "shift"),
    [
        ("code_type: CORNER_SIZE", 0.1 * 0.5 * 10 / 32),
        ("variance_encoded_in_target: true", 0.5),
    ],
)
def test_other_codings_of_boxes(tmp_path, settings, shift):
    net = detector(f"{settings} confidence_threshold: 0.5")
    net.inputs = {name: np.zeros_like(x) for name, x in net.inputs.items()}
    net.inputs["conf"].reshape(2, 48, 3)[0, 20, 1] = 0.9
    net.inputs["loc"].reshape(2, 48, 4)[0, 20, 0] = 0.5
    row = [0, 1, 0.9, 7 / 32 + shift, 7 / 24, 17 / 32, 17 / 24]
    np.testing.assert_allclose(results(net, tmp_path)["found"], [[[row]]], rtol=1e-6)
