"""Matrix products and attention, against torch."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx.helper import make_node

from tests.support.models import make_model, run_onnxruntime
from tests.templates.c.support import ACTIVATIONS, assert_close, unwritten, with_epilogue

SIZES = [
    *[(m, 13, n) for m, n in zip(range(1, 13), [1, 3, 4, 8, 9, 16, 17, 31, 33, 48, 64, 70])],
    (1, 3100, 70),
    (13, 1100, 35),
    (500, 7, 20),
    (20, 130, 530),
    (0, 3, 4),
    (3, 0, 4),
    (3, 4, 0),
]


def gemm(call, a, b, **arguments):
    (m, k), n = a.shape, b.shape[1]
    layout = {"a": a, "a_stride": k, "b": b, "b_strides": [n, 1], "y_stride": n}
    return call("gemm", m=m, k=k, n=n, **layout | arguments)


def test_gemm_of_every_size(call):
    for m, k, n in SIZES:
        a, b = torch.randn(m, k), torch.randn(k, n)
        assert_close(gemm(call, a, b, y=unwritten(m, n)), a @ b)
        arguments, expected = with_epilogue(a @ b, in_place=True)
        assert_close(gemm(call, a, b, **arguments), expected)


def test_gemm_on_slices_and_transposed_weights(call):
    wide, weight = torch.randn(9, 50), torch.randn(37, 41)
    expected = unwritten(9, 40)
    expected[:, :37] = F.linear(wide[:, :41], weight)
    sizes = {"m": 9, "k": 41, "n": 37, "a_stride": 50, "b_strides": [1, 41], "y_stride": 40}
    y = call("gemm", unwritten(9, 40), a=wide, b=weight, **sizes)
    assert_close(y[:, :37], expected[:, :37])
    assert torch.equal(y[:, 37:], expected[:, 37:])


def test_activations_keep_nan(call):
    a, b = torch.randn(8, 5), torch.randn(5, 21)
    a[2, 3] = math.nan
    for activation in ACTIVATIONS:
        arguments, expected = with_epilogue(a @ b, activation)
        assert_close(gemm(call, a, b, **arguments), expected)


def storage(view):
    return torch.empty(0).set_(view.untyped_storage())


def test_matmul_broadcasts_and_follows_strides(call):
    for a, b in [
        (torch.randn(3, 1, 7, 20), torch.randn(1, 5, 20, 19)),
        (torch.randn(3, 20, 17).mT, torch.randn(3, 33, 20).mT),
        (torch.randn(2, 10, 18)[:, ::2, ::2], torch.randn(2, 18, 12)[:, ::2, ::3]),
        (torch.randn(70, 40), torch.randn(40, 90)),
        (torch.randn(0, 2, 3), torch.randn(0, 3, 2)),
    ]:
        arguments, expected = with_epilogue(a @ b)
        *batch, m, n = expected.shape
        k = a.shape[-1]
        arguments |= {
            "a_strides": a.expand(*batch, m, k).stride(),
            "b_strides": b.expand(*batch, k, n).stride(),
            "y_strides": arguments["y"].stride(),
        }
        y = call("matmul", a=storage(a), b=storage(b), batch=batch, m=m, k=k, n=n, **arguments)
        assert_close(y, expected)


@pytest.mark.parametrize("types", [("uint8", "int8"), ("int8", "uint8")])
def test_quantized_product_is_exact(call, types):
    rng = np.random.default_rng(0)

    def extreme(dtype, *shape):
        limits = np.iinfo(dtype)
        return rng.choice([limits.min, limits.max, 3, 77], shape).astype(dtype)

    for m, k, n in [(1, 1, 1), (7, 131, 35), (70, 64, 17), (2, 0, 3)]:
        a, b = extreme(types[0], m, k), extreme(types[1], k, n)
        for rows, columns in [(1, 1), (m, n)]:
            a_zero, b_zero = extreme(types[0], rows, 1), extreme(types[1], columns)
            left, right = a.astype(np.int32) - a_zero, b.astype(np.int32) - b_zero
            layouts = {"a_layout": [a.dtype == "int8", k, 1], "b_layout": [b.dtype == "int8", n, 1]}
            y = torch.ones(m, n, dtype=torch.int32)
            y = call("qgemm", y, a=a, b=b, a_zero=a_zero, b_zero=b_zero, m=m, k=k, n=n, **layouts)
            assert torch.equal(y, torch.tensor(left) @ torch.tensor(right))


@pytest.mark.parametrize("activation", ["identity", "relu", "gelu"])
def test_scaled_integer_product(call, activation):
    for m, k, n in [(1, 5, 3), (29, 64, 35), (57, 4001, 17)]:
        a, b = torch.randint(256, (m, k)), torch.randint(-128, 128, (k, n))
        scale = torch.rand(n) / 10_000
        arguments, expected = with_epilogue(a @ b * scale, activation, in_place=m > 30)
        operands = {"a": a.to(torch.uint8), "b": b.to(torch.int8), "scale": scale}
        layouts = {"a_layout": [0, k, 1], "b_layout": [1, n, 1]}
        assert_close(call("qgemm", m=m, k=k, n=n, **operands, **layouts, **arguments), expected)


def quantize(call, x):
    y = call("quantize", torch.ones(len(x) + 5, dtype=torch.uint8), x=x).numpy()
    return y[5:], y[:4].view(np.float32)[0], y[4]


def test_dynamic_quantisation_is_that_of_onnxruntime(call):
    ties = torch.arange(-101, 410) / 2
    for x in (torch.randn(40_003), torch.rand(7), -torch.rand(1025), torch.zeros(9), ties):
        inputs, outputs = {"x": x.numpy()}, ["codes", "scale", "zero"]
        model = make_model([make_node("DynamicQuantizeLinear", ["x"], outputs)], inputs, outputs)
        for actual, expected in zip(quantize(call, x), run_onnxruntime(model, inputs), strict=True):
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("stray", [math.nan, math.inf])
def test_dynamic_quantisation_passes_nan_and_infinity_to_the_scale(call, stray):
    for place in (0, 1500, 3002):
        x = torch.randn(3003)
        x[place] = stray
        np.testing.assert_equal(quantize(call, x)[1], stray)


def attention(call, q, k, v, mask=None, **options):
    """All tensors are [batch, head, row, column] views, and the result is stored rows first."""
    batch, heads, queries, depth = q.shape
    key_heads, keys, value_depth = v.shape[1:]
    y = unwritten(batch, queries, heads, value_depth)
    views = {"q": q, "k": k, "v": v}
    if mask is not None:
        views["mask"] = mask.expand(batch, heads, queries, keys)
    for name, view in views.items():
        options |= {name: storage(view), f"{name}_strides": view.stride()[:3]}
    sizes = [batch, key_heads, heads // key_heads, queries, keys, depth, value_depth]
    strides = y.transpose(1, 2).stride()[:3]
    return call("attention", y, y_strides=strides, sizes=sizes, scale=0.3, **options).transpose(
        1, 2
    )


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (5, 19), (110, 75), (3, 0)])
def test_attention(call, queries, keys):
    q = torch.randn(2, queries, 2, 12).transpose(1, 2)
    k, v = torch.randn(2, 2, keys, 12), torch.randn(2, 1, keys, 9).expand(-1, 2, -1, -1)
    mask = torch.randn(2, 1, 1, keys)

    def expected(**options):
        return F.scaled_dot_product_attention(q, k, v, scale=0.3, **options)

    assert_close(attention(call, q, k, v, mask), expected(attn_mask=mask))
    assert_close(attention(call, q, k, v, causal=True), expected(is_causal=True))


def plain_attention(q, k, v, mask):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    return (q @ k.mT * 0.3 + mask).softmax(-1) @ v


@pytest.mark.parametrize(
    ("queries", "keys", "depth"), [(1, 530, 64), (2, 256, 83), (6, 17, 3), (7, 40, 20)]
)
def test_grouped_attention(call, queries, keys, depth):
    q = torch.randn(2, queries, 4, depth).transpose(1, 2)
    k, v = (torch.randn(2, 2, keys + 3, depth)[:, :, :keys] for _ in "kv")
    mask = torch.randn(2, 4, queries, keys)
    mask[0, :, :, : keys // 2] = -math.inf
    assert_close(attention(call, q, k, v, mask), plain_attention(q, k, v, mask))
    causal = torch.full((queries, keys), -math.inf).triu(1)
    assert_close(attention(call, q, k, v, causal=True), plain_attention(q, k, v, causal))


@pytest.mark.parametrize("hiding", [-math.inf, torch.finfo().min])
@pytest.mark.parametrize("queries", [1, 50])
def test_hidden_keys_are_skipped_only_where_that_changes_nothing(call, hiding, queries):
    q, k, v = torch.randn(1, 8, queries, 4), torch.randn(1, 4, 300, 4), torch.randn(1, 4, 300, 70)
    mask = torch.full((1, 8, queries, 300), hiding).triu(40)
    mask[0, 1, 0, 200] = 0
    k[0, 1, 290, 0] = v[0, 2, 290, 0] = math.nan
    mask[0, 6, 0] = hiding
    assert_close(attention(call, q, k, v, mask), plain_attention(q, k, v, mask))


@pytest.mark.parametrize("length", [4, 9])
def test_attention_with_a_fully_masked_row(call, length):
    q, k, v = torch.randn(3, 1, 2, length, 8).unbind()
    q, k, v = q.clone(), k.clone(), v.clone()
    mask = torch.zeros(length, length)
    mask[1] = -math.inf
    q[0, 1, 2, 0] = math.nan
    plain = (q @ k.mT * 0.3 + mask).softmax(-1) @ v
    assert_close(attention(call, q, k, v, mask), plain)
    plain[:, :, 1] = 0
    assert_close(attention(call, q, k, v, mask, zero_masked_rows=True), plain)
