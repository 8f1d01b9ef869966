"""Each layer against its definition, worked out here item by item."""

import itertools
import math

import numpy as np
import pytest

import graphwright as gw
from tests.support.darknet import drawn, write

X = np.random.default_rng(1).normal(0, 3, (2, 4, 6, 8)).astype(np.float32)
NET = "[net] channels=4 height=6 width=8 [empty] "


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(layers, expected, arrays=(), *, can_be_free=True, **header):
    write(NET + layers, arrays, **header)
    for shapes in [{}, {"data": "n,4,h,w"}][: 1 + can_be_free]:
        actual = gw.compile(gw.load("net.cfg", shapes=shapes), "numpy")(X)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def shares(x):
    return x / (x.sum(1, keepdims=True) + 1e-4)


ACTIVATIONS = {
    "logistic": sigmoid(X),
    "loggy": np.tanh(X / 2),
    "relu6": np.clip(X, 0, 6),
    "leaky": np.where(X > 0, X, X / 10),
    "relie": np.where(X > 0, X, X / 100),
    "ramp": np.where(X > 0, 1.1 * X, X / 10),
    "elu": np.where(X > 0, X, np.expm1(X)),
    "selu": 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X)),
    "gelu": X / 2 * (1 + np.tanh(0.797885 * X + 0.035677 * X**3)),
    "swish": X * sigmoid(X),
    "mish": X * np.tanh(np.log1p(np.exp(X))),
    "hard_mish": np.select([X > 0, X > -2], [X, X * X / 2 + X]),
    "hardtan": np.clip(X, -1, 1),
    "lhtan": np.select([X < 0, X > 1], [X / 1000, 1 + (X - 1) / 1000], X),
    "plse": np.select([X < -4, X > 4], [(X + 4) / 100, 1 + (X - 4) / 100], X / 8 + 0.5),
    "stair": X // 2 + np.where(np.floor(X) % 2, X % 1, 0),
    "normalize_channels": shares(np.maximum(X, 0)),
    "normalize_channels_softmax": shares(np.exp(X)),
    "normalize_channels_softmax_maxval": shares(np.exp(X - X.max(1, keepdims=True))),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    check(f"[activation] activation={name}", ACTIVATIONS[name])


def normalized(x, bias, scale, mean, variance):
    return ((x.swapaxes(1, -1) - mean) / np.sqrt(variance + 1e-6) * scale + bias).swapaxes(1, -1)


@pytest.mark.parametrize("flipped", [0, 1])
def test_a_convolution_with_every_option(flipped):
    bias, scale, mean, weight = drawn(6, 6, 6, (6, 2, 3, 3))
    variance = np.float32([1, 2, 3, 1, 1e-5, 1e-6])
    scale *= np.sqrt(variance)
    padded, y = np.pad(X, [(0, 0), (0, 0), (2, 2), (2, 2)]), np.zeros((2, 6, 6, 4))
    for f, i, j in np.ndindex(6, 6, 4):
        window = padded[:, f // 3 * 2 :, i::2, 2 * j :: 2][:, :2, :3, :3]
        y[:, f, i, j] = (window * weight[f]).sum((1, 2, 3))
    check(
        "[conv] filters=6 groups=2 size=3 pad=1 dilation=2 stride_x=2 batch_normalize=1 "
        f"flipped={flipped}",
        sigmoid(normalized(y, bias, scale, mean, variance)),
        [bias, scale, mean, variance, weight.reshape(6, -1).T if flipped else weight],
    )


@pytest.mark.parametrize("header", [(0, 1, 0, 0), (0, 2, 5, 0, 0), (0, 1001, 0, 0, 0)])
def test_a_connected_layer_has_its_norm_after_its_weights(header):
    bias, weight, scale, mean = drawn(3, (3, 192), 3, 3)
    y = normalized(X.reshape(2, -1) @ weight.T, bias, scale, mean, 4)
    arrays = [bias, weight.T if header[1] > 1000 else weight, scale, mean, [4] * 3]
    layer = "[connected] output=3 batch_normalize=1 activation=linear"
    check(layer, y, arrays, can_be_free=False, header=header)


def test_a_norm_on_its_own():
    arrays = [*drawn(4, 4, 4), np.float32([1, 2, 3, 4])]
    check("[batchnorm]", normalized(X, *arrays), arrays)


@pytest.mark.parametrize(("kind", "reduce"), [("maxpool", np.max), ("local_avgpool", np.mean)])
@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(2, 1, 1), (2, 2, 1), (2, 5, 1), (3, 2, 0), (4, 3, 3)]
)
def test_pools_count_no_padding_and_put_its_odd_pixel_last(kind, reduce, size, stride, padding):
    y = np.zeros((2, 4, *((n + padding - size) // stride + 1 for n in (6, 8))))
    for i, j in np.ndindex(y.shape[2:]):
        top, left = i * stride - padding // 2, j * stride - padding // 2
        window = X[..., max(top, 0) : top + size, max(left, 0) : left + size]
        y[..., i, j] = reduce(window, (2, 3))
    given = "" if padding == size - 1 else f"padding={padding}"
    check(f"[{kind}] size={size} stride={stride} {given}", y)


def test_reorg_reads_its_input_in_another_shape():
    y = np.zeros(X.shape)
    for k, j, i in np.ndindex(4, 6, 8):
        y[:, k, j, i] = X.reshape(2, -1)[:, (2 * j + k // 2) * 16 + 2 * i + k % 2]
    check("[reorg] stride=2", y.reshape(2, 16, 3, 4))


MEANS, CORNERS = X.mean((2, 3), keepdims=True), X[..., ::2, ::2]
SPREAD = np.kron(CORNERS, [[1, 0], [0, 0]])
HALVED = "[maxpool] size=1 stride=2"
CASES = {
    "[reorg3d] stride=2": np.hstack([X[..., i::2, j::2] for i, j in np.ndindex(2, 2)]),
    "[upsample] stride=3 scale=.5": np.kron(X, np.full((3, 3), 0.5)),
    "[crop] crop_height=3 crop_width=4": 2 * X[..., 1:4, 2:6] - 1,
    "[crop] crop_height=6 crop_width=1 noadjust=1": X[..., 3:4],
    "[softmax] groups=2 temperature=4 [cost]": softmax(X.reshape(4, -1) / 4).reshape(X.shape),
    "[avgpool] [softmax]": softmax(MEANS[..., 0, 0])[..., None, None],
    "[logistic] [route] layers=-1,0 groups=2 group_id=1": np.hstack([sigmoid(X)[:, 2:], X[:, 2:]]),
    "[avgpool] [scale_channels] from=-2": X * MEANS,
    "[route] layers=0 groups=4 [scale_channels] from=0 scale_wh=1": X * X[:, :1],
    "[logistic] [sam] from=0 activation=tanh": np.tanh(X * sigmoid(X)),
    "[logistic] [shortcut] from=0 alpha=2 beta=3": 2 * sigmoid(X) + 3 * X,
    "[logistic] [dropout] [shortcut] from=0,-2": 2 * sigmoid(X) + X,
    "[route] layers=0 groups=2 group_id=1 [shortcut] from=0": X[:, 2:] + X[:, :2],
    "[route] layers=0,0 [shortcut] from=0": np.hstack([2 * X, X]),
    f"{HALVED} [logistic] [shortcut] from=0": sigmoid(CORNERS) + CORNERS,
    f"{HALVED} [route] layers=0 [shortcut] from=1": X + SPREAD,
}


@pytest.mark.parametrize("layers", CASES)
def test_layers_without_weights(layers):
    check(layers, CASES[layers])


@pytest.mark.parametrize("kind", ["yolo", "new_coords", "region"])
def test_heads(kind):
    """Seven copies of the input are four anchors with two classes, on a grid of 3 by 4."""
    raw = np.tile(CORNERS, (1, 7, 1, 1)).reshape(2, 4, 7, 3, 4).astype(float)
    anchors, mask = np.arange(1, 11).reshape(5, 2), range(4) if kind == "region" else [4, 0, 2, 1]
    rows = []
    for n, i, j, a in itertools.product(*map(range, (2, 3, 4, 4))):
        t = raw[n, a, :, i, j]
        s = t if kind == "new_coords" else sigmoid(t)
        x, y = s[:2] if kind == "region" else 1.2 * s[:2] - 0.1
        size = [(2 * v) ** 2 if kind == "new_coords" else math.exp(v) for v in t[2:4]]
        size *= anchors[mask[a]] / ((4, 3) if kind == "region" else (8, 6))
        classes = softmax(t[5:]) if kind == "region" else s[5:]
        rows.append([(j + x) / 4, (i + y) / 3, *size, s[4], *(s[4] * classes)])
    head = f"[yolo] num=5 mask=4,0,2,1 scale_x_y=1.2 new_coords={int(kind == 'new_coords')}"
    head = "[region] num=4 softmax=1" if kind == "region" else head
    layers = f"{HALVED} [route] layers=1,1,1,1,1,1,1 {head} classes=2 anchors=1,2,3,4,5,6,7,8,9,10"
    check(layers, np.reshape(rows, (2, 48, 7)))
