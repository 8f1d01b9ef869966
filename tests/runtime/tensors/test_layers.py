"""Layers and their functions against real torch: eagerly, and traced with symbolic sizes."""

import numpy as np
import pytest
import torch

from graphwright.errors import GraphwrightError
from graphwright.frontends.torch.tracer import trace_module
from graphwright.ir import dims
from graphwright.ir.types import FLOAT32, TensorType
from graphwright.runtime import torch as ours
from tests.support.routes import prepare

SHAPES = {
    2: [(3, 4), (5, 4)],
    3: [(2, 4, 11), (1, 4, 6)],
    4: [(2, 4, 7, 10), (1, 4, 12, 5)],
    5: [(2, 4, 5, 4, 7), (1, 4, 4, 6, 5)],
}
ACTIVATIONS = """ReLU() ReLU6() LeakyReLU(0.2) RReLU() ELU(0.7) CELU(2) SELU() GELU() GELU('tanh')
GLU() SiLU() Mish() Sigmoid() LogSigmoid() Tanh() Tanhshrink() Hardtanh(-2,0.5) Hardsigmoid()
Hardswish() Hardshrink() Softshrink(0.3) Softplus() Softplus(2,1) Softsign() Threshold(0.1,20)
Softmax(0) Softmin(1) LogSoftmax(-1) PReLU() PReLU(4) Dropout() AlphaDropout() Identity(1)"""
LAYERS = {
    2: f"{ACTIVATIONS} Linear(4,3) Linear(4,3,False) BatchNorm1d(4) LayerNorm(4) RMSNorm(4) "
    "LayerNorm([4],0.1,bias=False) Unflatten(1,(2,2)) GroupNorm(2,4)",
    3: """Conv1d(4,6,3,2,1,groups=2) Conv1d(4,2,4,padding='same',padding_mode='reflect')
    ConvTranspose1d(4,2,3,2,1,1) MaxPool1d(3,2,1,2) AvgPool1d(3,2,1,True,False) LPPool1d(2,2)
    AdaptiveAvgPool1d(4) AdaptiveAvgPool1d(13) AdaptiveMaxPool1d(4) InstanceNorm1d(4)
    Upsample(7,mode='linear') Upsample(None,1.05,'linear') Upsample(None,2.1) CircularPad1d((3,2))
    ConstantPad1d((1,-2),0.5) ReflectionPad1d((4,-3)) LocalResponseNorm(2,0.5)""",
    4: """Conv2d(4,4,(2,3),padding='same',dilation=(3,1)) Conv2d(4,2,3,padding='valid',bias=False)
    Conv2d(4,2,3,2,(1,2),padding_mode='circular') Conv2d(4,2,3,1,1,padding_mode='replicate')
    ConvTranspose2d(4,6,(2,3),2,(0,1),(1,0),2,True,2) MaxPool2d(2) MaxPool2d(3,2,1,ceil_mode=True)
    MaxPool2d(3,2,1,1,True) AvgPool2d(3,2,1,True) AvgPool2d(3,2,1,True,True,5) LPPool2d(2,3,3)
    LPPool2d(4,2,ceil_mode=True) AdaptiveAvgPool2d(1) AdaptiveAvgPool2d((3,4)) Softmax2d()
    AdaptiveAvgPool2d((None,5)) AdaptiveMaxPool2d((5,3)) AdaptiveMaxPool2d(1) BatchNorm2d(4,0.1)
    BatchNorm2d(4,affine=False) BatchNorm2d(4,track_running_stats=False) GroupNorm(2,4,0.1,False)
    InstanceNorm2d(4,affine=True) InstanceNorm2d(4,track_running_stats=True) Dropout2d() Flatten()
    LocalResponseNorm(3,0.5) LocalResponseNorm(4,0.5,0.6,2) PixelShuffle(2) ChannelShuffle(2)
    Unfold((2,3),(2,1),1,2) ZeroPad2d(1) ReflectionPad2d((4,-2,-1,3)) CircularPad2d((1,2,3,0))
    ReplicationPad2d((2,-1,-1,3)) CircularPad2d((-1,2,2,-1)) UpsamplingNearest2d(scale_factor=3)
    UpsamplingBilinear2d((9,1)) UpsamplingBilinear2d(scale_factor=1.5)""",
    5: """Conv3d(4,2,2,padding=1) ConvTranspose3d(4,2,2,2) MaxPool3d(2,1) AvgPool3d(2)
    AdaptiveAvgPool3d((2,3,4)) AdaptiveMaxPool3d(3) BatchNorm3d(4) InstanceNorm3d(4)
    ReplicationPad3d(1) Upsample(None,(2,0.6,1.3),'trilinear') Upsample((3,9,4))""",
}
RESIZES = [
    f"F.interpolate(x, {target}, mode={mode})"
    for mode in (
        "'nearest'",
        "'nearest-exact'",
        "'area'",
        "'bilinear'",
        "'bicubic'",
        "'bicubic', align_corners=True",
        "'bilinear', antialias=True",
        "'bicubic', antialias=True",
    )
    for target in (
        "(26, 3)",
        "(x.shape[2] * 2, x.shape[3] + 3)",
        "scale_factor=(2, 0.5)",
        "scale_factor=(1.05, 0.7)",
        "scale_factor=(2.1, 1.25), recompute_scale_factor=True",
    )
]
GRID = "x[:, :2].permute(0, 2, 3, 1)"
FUNCTIONS = [
    *RESIZES,
    *(
        f"F.grid_sample(x, {GRID}, '{mode}', '{padding}', {aligned})"
        for mode in ("bilinear", "nearest", "bicubic")
        for padding, aligned in (("zeros", False), ("border", True), ("reflection", False))
    ),
    "F.affine_grid(x[:, 0, :2, :3], (x.shape[0], 1, 1, x.shape[3]), True)",
    "F.affine_grid(x[:, 0, :2, :3], x.shape, False)",
    "F.pad(x, (x.shape[2] - 9, 1, 0, 0, 1, 2), value=-1.5)",
    "F.pad(x, (x.shape[2] - 9, 3, 0, 0), mode='reflect')",
    "F.fold(F.unfold(x, 3, padding=1, stride=2), x.shape[2:], 3, padding=1, stride=2)",
    "F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape)",
    "F.avg_pool2d(x, x.shape[2:])",
    "F.avg_pool2d(x[0], 2)",
    "F.conv2d(x[0], torch.ones(2, 4, 2, 2), padding=x.shape[0])",
    "F.conv_tbc(x[0, ..., :4] * 1, torch.arange(24.).view(3, 4, 2) / 9, torch.ones(2), 2)",
    "F.pixel_unshuffle(x[0, :, :4, :4], 2)",
    "[F.normalize(x, p, -1) for p in (1, 2, 3, float('inf'))]",
    "F.cosine_similarity(x, x[:, :1] + 1), F.pairwise_distance(x, x * x, 3)",
    "F.one_hot(x.argmax(1), 5), F.embedding(x.argmax(1), x[0, :, 0])",
    "F.bilinear(x[..., :2], x[..., :3], torch.arange(12.).view(2, 2, 3) / 9)",
    "F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)",
    "F.scaled_dot_product_attention(x, x, x, x[..., :1] > -1, scale=0.3)",
    "F.cross_entropy(x, x.argmin(1), ignore_index=1), F.cross_entropy(x, x.softmax(1))",
    "F.nll_loss(x, x.argmin(1), x[0, :, 0, 0], reduction='none'), F.mse_loss(x, x * 2)",
    "(y := x.clone(), F.relu(y[:, 1], True), F.elu(y[:, 2], 0.5, inplace=True))",
    "(y := x.clone(), F.dropout(y, 0.2, False).mul_(2))",
]


def evaluated(source, library, **names):
    return eval(source, {"torch": library, "F": library.nn.functional, **names})


def layer_pair(source):
    """The real layer with random state, and ours with the same."""
    torch.manual_seed(0)
    real, own = (evaluated(f"torch.nn.{source}", library).eval() for library in (torch, ours))
    for tensor in real.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.2)
    assert list(own.state_dict()) == list(real.state_dict())
    own.load_state_dict({k: ours.from_numpy(v.numpy()) for k, v in real.state_dict().items()})
    return real, own


def function_pair(source):
    own = ours.nn.Module()
    own.forward = lambda x: evaluated(source, ours, x=x)
    return lambda x: evaluated(source, torch, x=x), own


def arrays(result):
    return [y.detach().numpy() for y in (result if isinstance(result, list | tuple) else [result])]


def assert_close(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-5, atol=2e-5, strict=True)


def assert_agree(real, own, shapes, route="numpy", folder=None):
    shape = [a if a == b else dims.symbol(f"size{i}") for i, (a, b) in enumerate(zip(*shapes))]
    run = prepare(trace_module(own, {"x": TensorType(FLOAT32, tuple(shape))}), route, folder)
    for each in shapes:
        x = np.random.default_rng(0).standard_normal(each, FLOAT32)
        expected = arrays(real(torch.from_numpy(x)))
        assert_close(arrays(own(ours.from_numpy(x))), expected)
        assert_close(run({"x": x}), expected)


@pytest.mark.parametrize(
    ("rank", "source"), [(rank, each) for rank, text in LAYERS.items() for each in text.split()]
)
def test_layer(rank, source):
    assert_agree(*layer_pair(source), SHAPES[rank])


@pytest.mark.parametrize("source", FUNCTIONS)
def test_function(source):
    assert_agree(*function_pair(source), SHAPES[4])


@pytest.mark.parametrize("route", ["native", "pytorch", "onnx"])
def test_awkward_sizes_survive_each_target(route, tmp_path):
    source = """(
        F.adaptive_avg_pool2d(x, (3, 4)),
        F.adaptive_max_pool2d(x, (5, x.shape[2] // 2)),
        F.adaptive_avg_pool2d(x[..., :4, :4], 2),
        F.pad(x, (1, 2, 3, -1), mode="circular"),
        F.pad(x, (4, -2, -1, 3), mode="reflect"),
        F.interpolate(x, (26, 3)),
        F.interpolate(x, scale_factor=0.7, mode="bilinear"),
        F.interpolate(x, (9, 1), mode="bicubic"),
        F.local_response_norm(x, 2, 0.5),
    )"""
    assert_agree(*function_pair(source), SHAPES[4], route, tmp_path)
    if route == "pytorch":
        assert "F.adaptive_avg_pool2d(x, (3, 4))" in (tmp_path / "model.py").read_text()


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_the_items_that_torch_does(mode):
    for old in (2, 6, 14, 26):
        x = np.arange(old, dtype=FLOAT32).reshape(1, 1, old)
        for new in (3, 22, 41, 46, 82, 123):
            real, own = function_pair(f"F.interpolate(x, {new}, mode='{mode}')")
            assert_close(arrays(own(ours.from_numpy(x))), arrays(real(torch.from_numpy(x))))


@pytest.mark.parametrize(
    "source",
    ["BatchNorm2d(4)", "BatchNorm2d(4,momentum=None)", "InstanceNorm2d(4,0.1,0.3,True,True)"],
)
def test_training_updates_statistics_and_is_not_traced(source):
    real, own = (layer.train() for layer in layer_pair(source))
    x = np.random.default_rng(0).standard_normal(SHAPES[4][0], FLOAT32)
    assert_close(arrays(own(ours.from_numpy(x))), arrays(real(torch.from_numpy(x))))
    assert_close(*(arrays(list(layer.state_dict().values())) for layer in (own, real)))
    with pytest.raises(GraphwrightError, match=r"call \.eval\(\)"):
        trace_module(own, {"x": TensorType(FLOAT32, x.shape)})


def test_dropout_drops_in_training():
    y = ours.nn.Dropout(0.75)(ours.ones(4000)).numpy()
    assert set(y) == {0, 4}
    assert 0.65 < (y == 0).mean() < 0.85


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("F.pad(x, (3, 0, 0, 0), mode='reflect')", "reflect padding"),
        ("F.max_pool2d(x, 2, padding=2)", "half of the kernel"),
        ("F.conv1d(x, x[0])", "2 or 3 axes"),
        ("F.conv2d(x, x.double())", "float64"),
        ("F.layer_norm(x, [4])", "normalised size"),
        ("F.embedding(torch.tensor([-1]), x[0, 0])", "out of the range"),
        ("F.interpolate(x, 2, mode='linear')", "4 axes"),
        ("F.dropout2d(x)", "training mode"),
        ("F.ctc_loss", "torch.nn.functional.ctc_loss"),
        ("torch.nn.LazyLinear", "torch.nn.LazyLinear"),
    ],
)
def test_refusal(source, message):
    with pytest.raises(GraphwrightError, match=message):
        evaluated(source, ours, x=ours.ones(1, 2, 3, 3))
