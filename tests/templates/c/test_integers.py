"""8-bit convolutions and products, with every dot product, against exact arithmetic."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.templates.c.support import assert_close, with_epilogue
from tests.templates.c.test_windows import extent, geometries, torch_pads, window

BYTES = ["int8", "uint8"]


def random_bytes(rng, shape, dtype, extreme=False):
    limits = np.iinfo(dtype)
    if extreme:
        return rng.choice([limits.min, limits.max], shape).astype(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def layer(rng, batch, channels, geometry, extreme=False, x_type=None):
    """The driver's arguments for random operands, and the sums that they must give."""
    (groups, inputs, outputs), (size, kernel, stride, dilation, begin, end) = channels, geometry
    x_type, w_type = x_type or rng.choice(BYTES), rng.choice(BYTES)
    x = random_bytes(rng, (batch, groups * inputs, *size), x_type, extreme)
    w = random_bytes(rng, (groups * outputs, inputs, *kernel), w_type, extreme)
    x_zero = random_bytes(rng, 1, x_type, extreme)
    w_zero = random_bytes(rng, rng.choice([1, len(w)]), w_type, extreme)
    if rng.random() < 0.4:
        w_zero[:] = 0 if w_type == "int8" else 128
    image = F.pad(torch.tensor(x.astype(float) - x_zero), torch_pads(begin, end))
    weights = torch.tensor(w.astype(float) - w_zero.reshape(-1, *[1] * (w.ndim - 1)))
    sums = torch.convolution(image, weights, None, stride, [0], dilation, False, [0], groups)
    arguments = {
        "x": np.moveaxis(x, 1, -1),
        "w": w,
        "x_zero": x_zero,
        "w_zero": w_zero,
        "x_layout": [x_type == "int8", 0, 0],
        "w_layout": [w_type == "int8", 0, 0],
        "filter": [x.shape[1], len(w), groups, *window(kernel, stride, dilation)],
        "extent": extent(x, sums, begin),
    }
    return arguments, sums.movedim(1, -1).to(torch.int32)


def check(call, rng, *description, **options):
    arguments, sums = layer(rng, *description, **options)
    assert torch.equal(call("qconv", torch.ones_like(sums), **arguments), sums), description

    channels, dtype = sums.shape[-1], rng.choice(BYTES)
    bias = rng.integers(-5000, 5000, channels, np.int32)
    # Powers of two make many ties.
    spread = np.abs(sums.numpy()).max(initial=1)
    scale = np.exp2(np.round(np.log2(200 / spread)) + rng.choice([0, 0, 0.3, 30], channels))
    scale = scale.astype(np.float32)
    zero, *ends = random_bytes(rng, 3, dtype).tolist()
    low, high = sorted(ends) if rng.random() < 0.5 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    steps = np.rint((sums.numpy() + bias).astype(np.float32) * scale)
    expected = torch.tensor(np.clip(steps + zero, low, high).astype(dtype))
    requantized = {"offsets": bias, "scale": scale, "codes": [zero, low, high]}
    assert torch.equal(call("qconv", ~expected, **arguments, **requantized), expected), description


# (groups, input channels of each, output channels of each)
CHANNELS = {
    "dense": [(1, 1, 1), (1, 3, 16), (1, 8, 67), (1, 21, 40), (1, 64, 64), (1, 70, 5)],
    "grouped": [(2, 4, 4), (3, 1, 2), (2, 33, 65), (5, 2, 1)],
    "depthwise": [(2, 1, 1), (8, 1, 1), (19, 1, 1), (64, 1, 1), (77, 1, 1)],
}


@pytest.mark.parametrize("kind", CHANNELS)
def test_random_geometries(integer_call, kind):
    rng, choose = np.random.default_rng(0), random.Random(0).choice
    for index, geometry in enumerate(geometries(40)):
        check(
            integer_call,
            rng,
            choose([1, 2]),
            choose(CHANNELS[kind]),
            geometry,
            extreme=index % 3 == 0,
        )


def square(size, kernel, stride=1, pad=0):
    return size, (kernel, kernel), (stride, stride), (1, 1), (pad, pad), (pad, pad)


@pytest.mark.parametrize(
    ("channels", "geometry"),
    [
        ((1, 256, 70), square((7, 7), 3, pad=1)),
        ((1, 16, 24), square((23, 19), 1)),
        ((1, 16, 32), square((9, 11), 3)),
        ((2, 64, 128), square((5, 9), 1)),
        ((1, 32, 8), square((9, 9), 1, stride=2)),
        ((1, 5, 8), square((3, 3), 1, pad=2)),
        ((1, 3, 64), square((30, 30), 7, stride=2, pad=3)),
        ((40, 1, 1), square((9, 150), 3, pad=1)),
        ((200, 1, 1), square((6, 41), 5, stride=2, pad=2)),
    ],
)
def test_layers_of_several_blocks(integer_call, channels, geometry):
    rng = np.random.default_rng(1)
    for x_type in BYTES:  # A dot product reads one of them in place, and the other from a copy.
        check(integer_call, rng, 1, channels, geometry, x_type=x_type)


@pytest.mark.parametrize("channels", [(1, 9, 20), (20, 1, 1)])
def test_empty_images(integer_call, channels):
    rng = np.random.default_rng(2)
    check(integer_call, rng, 0, channels, square((4, 4), 3))
    check(integer_call, rng, 2, channels, square((0, 3), 3, pad=2))
    check(integer_call, rng, 2, channels, square((3, 0), 3, pad=2))


@pytest.mark.parametrize("channels", [(1, 9, 70), (2, 3, 5), (21, 1, 1)])
@pytest.mark.parametrize("activation", ["relu", "hard_swish"])
def test_sums_scaled_to_floats(integer_call, channels, activation):
    arguments, sums = layer(np.random.default_rng(3), 2, channels, square((5, 6), 3, pad=1))
    scale = torch.rand(sums.shape[-1]) / 10_000
    fused, expected = with_epilogue(sums * scale, activation, in_place=True)
    assert_close(integer_call("qconv", scale=scale, **arguments, **fused), expected)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 70, 130), (17, 64, 64), (50, 300, 33), (5, 0, 3)])
def test_products_with_a_zero_point_for_each_row_and_column(integer_call, m, k, n):
    rng = np.random.default_rng(4)
    a, a_zero = random_bytes(rng, (m, k), "int8"), random_bytes(rng, (m, 1), "int8")
    b, b_zero = random_bytes(rng, (k, n), "uint8"), random_bytes(rng, n, "uint8")
    expected = torch.tensor((a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero))
    operands = {"a": a, "b": b, "a_zero": a_zero, "b_zero": b_zero, "m": m, "k": k, "n": n}
    y = integer_call("qgemm", ~expected, a_layout=[1, k, 1], b_layout=[0, n, 1], **operands)
    assert torch.equal(y, expected)


def test_sums_wrap_around_rather_than_saturate(integer_call):
    m, k, n = 3, 70_000, 2
    operands = {"a": np.full((m, k), 255, np.uint8), "b": np.full((k, n), -128, np.int8)}
    layouts = {"a_layout": [0, k, 1], "b_layout": [1, n, 1], "m": m, "k": k, "n": n}
    y = integer_call("qgemm", torch.zeros(m, n, dtype=torch.int32), **operands, **layouts)
    assert y.unique().tolist() == [255 * -128 * k + 2**32]
