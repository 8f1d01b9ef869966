"""Convolution and pooling, against torch."""

import math
import random

import pytest
import torch
import torch.nn.functional as F

from tests.templates.c.support import assert_close, unwritten, with_epilogue


def three(values, fill=1):
    return [fill] * (3 - len(values)) + list(values)


def window(size, stride, dilation):
    return three(size) + three(stride) + three(dilation)


def extent(x, y, pad):
    return [len(x), *three(x.shape[2:]), *three(y.shape[2:]), *three(pad, 0)]


def torch_pads(begin, end):
    return [amount for pair in reversed(list(zip(begin, end))) for amount in pair]


def check_filter(call, name, x, w, product, groups, stride, dilation, begin, **epilogue):
    arguments = {
        "x": x.movedim(1, -1),
        "w": w,
        "filter": [x.shape[1], product.shape[1], groups, *window(w.shape[2:], stride, dilation)],
        "extent": extent(x, product, begin),
    }
    product = product.movedim(1, -1)
    assert_close(call(name, unwritten(*product.shape), **arguments), product, 2e-5)
    fused, expected = with_epilogue(product, **epilogue)
    assert_close(call(name, **arguments, **fused), expected, 2e-5)


def check_conv(call, x, w, begin, end, stride=(1, 1), dilation=(1, 1), **epilogue):
    groups = x.shape[1] // w.shape[1]
    padded = F.pad(x, torch_pads(begin, end)).double()
    product = torch.convolution(
        padded, w.double(), None, stride, [0], dilation, False, [0], groups
    ).float()
    check_filter(call, "conv", x, w, product, groups, stride, dilation, begin, **epilogue)


def geometries(count):
    """Random (input size, kernel, stride, dilation, pad at the start, pad at the end)."""
    rng = random.Random(0)
    for _ in range(count):
        rank = rng.choice([1, 2, 2, 3])
        axes = []
        for _ in range(rank):
            kernel, dilation = rng.randint(1, 6 - rank), rng.choice([1, 1, 2, 3])
            begin, end = rng.choice([(0, 0), (1, 1), (0, 2), (3, 1)])
            size = max((kernel - 1) * dilation + 1 - begin - end, 1) + rng.randint(0, 24 // rank**2)
            axes.append((size, kernel, rng.choice([1, 1, 2, 3]), dilation, begin, end))
        yield zip(*axes)


# (input channels, output channels, groups)
CHANNELS = [(3, 20, 1), (19, 1, 1), (33, 2, 1), (6, 10, 2), (5, 5, 5), (77, 77, 77), (3, 6, 3)]
CHANNELS += [(2, 2, 1), (3, 7, 1), (1, 1, 1)]  # Several pixels share a vector.


@pytest.mark.parametrize(("inputs", "outputs", "groups"), CHANNELS)
def test_conv(call, inputs, outputs, groups):
    for size, kernel, stride, dilation, begin, end in geometries(14):
        x, w = torch.randn(2, inputs, *size), torch.randn(outputs, inputs // groups, *kernel)
        check_conv(call, x, w, begin, end, stride, dilation, activation="hard_swish")


@pytest.mark.parametrize(
    ("image", "weights"),
    [
        ((1, 200, 4, 5), (9, 200, 3, 3)),  # a tap longer than a pass
        ((1, 2, 12, 12), (6, 1, 9, 9)),  # more taps than a pass
        ((0, 3, 5, 5), (4, 3, 3, 3)),
        ((2, 19, 14, 17), (70, 19, 3, 3)),  # Winograd, with partial patches and vectors
        ((1, 16, 9, 9), (16, 16, 3, 3)),
    ],
)
def test_large_and_empty_conv(call, image, weights):
    check_conv(call, torch.randn(image), torch.randn(weights), [1, 2], [1, 0], in_place=True)


def test_a_long_filter_with_few_channels(call):
    x, w = torch.randn(2, 3, 4, 45), torch.randn(7, 3, 2, 33)
    check_conv(call, x, w, [1, 16], [0, 16], in_place=True, affine=True)


@pytest.mark.parametrize(
    ("image", "kernel", "begin", "end", "stride"),
    [
        ((2, 4, 220_000), [3], [4], [150_000], [40]),  # the last band lies in the padding
        ((1, 3, 520, 520), [3, 3], [1, 1], [1, 1], [7, 9]),
    ],
)
def test_a_large_image_goes_in_bands(call, image, kernel, begin, end, stride):
    x, w = torch.randn(image), torch.randn(5, image[1], *kernel)
    check_conv(call, x, w, begin, end, stride, [2] * len(kernel), activation="silu", affine=True)


@pytest.mark.parametrize(("inputs", "outputs"), [(16, 16), (2, 2)])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_nan_and_infinity_reach_only_their_own_outputs(call, value, inputs, outputs):
    x, w = torch.randn(1, inputs, 12, 12), torch.randn(outputs, inputs, 3, 3)
    x[0, 1, 6, 7] = value
    check_conv(call, x, w, [1, 1], [1, 1])


@pytest.mark.parametrize(("inputs", "outputs", "groups"), CHANNELS[:5])
def test_conv_transpose(call, inputs, outputs, groups):
    for size, kernel, stride, dilation, begin, end in geometries(14):
        x, w = torch.randn(2, inputs, *size), torch.randn(inputs, outputs // groups, *kernel)
        full = torch.convolution(x, w, None, stride, [0], dilation, True, [0], groups)
        # Cut one end and extend the other, as pads and output_padding do.
        for sign in (1, -1):
            cut = [sign * min(amount, n - 1) for amount, n in zip(begin, full.shape[2:])]
            product = F.pad(full, torch_pads([-amount for amount in cut], end))
            geometry = groups, stride, dilation, cut
            check_filter(call, "conv_transpose", x, w, product, *geometry, affine=sign < 0)


def pooling(call, x, expected, kernel, stride, dilation, pad, **options):
    geometry = {"window": window(kernel, stride, dilation), "extent": extent(x, expected, pad)}
    expected = expected.movedim(1, -1)
    y = unwritten(*expected.shape)
    y = call("pooling", y, x=x.movedim(1, -1), channels=x.shape[1], **geometry, **options)
    assert_close(y, expected)


def test_max_pool(call):
    for size, kernel, stride, dilation, begin, end in geometries(20):
        x = torch.randn(2, 19, *size)
        x[x > 2.5] = math.nan
        padded = F.pad(x, torch_pads(begin, end), value=-math.inf)
        expected = getattr(F, f"max_pool{len(size)}d")(padded, kernel, stride, 0, dilation)
        pooling(call, x, expected, kernel, stride, dilation, begin)


@pytest.mark.parametrize("include", [False, True])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_average_pool(call, include, ceil_mode):
    x, kernel, stride, pad = torch.randn(2, 19, 10, 14), [3, 4], [2, 3], [1, 1]
    expected = F.avg_pool2d(x, kernel, stride, pad, ceil_mode, include)
    options = {"average": True, "count_include_pad": include, "pad_end": three(pad, 0)}
    pooling(call, x, expected, kernel, stride, [1, 1], pad, **options)


def test_global_average_pool(call):
    for shape in [(2, 49, 300), (1, 20000, 3), (2, 0, 3), (0, 4, 4)]:
        x = torch.rand(shape)
        y = call("global_average_pool", unwritten(shape[0], shape[2]), x=x, shape=shape)
        assert_close(y, x.double().mean(1))
