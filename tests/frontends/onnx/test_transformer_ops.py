"""Attention and ONNX Runtime's fused layers, against ONNX Runtime."""

from functools import partial

import numpy as np
import pytest
import torch

from graphwright.errors import UnsupportedError
from graphwright.frontends.onnx import load
from tests.support.arrays import floats_from
from tests.support.contrib import case
from tests.support.models import assert_matches, run_onnxruntime
from tests.support.routes import ROUTES, assert_route_matches, run_route

RNG = np.random.default_rng(0)
floats = floats_from(RNG)


def ints(*items, dtype=np.int32):
    return np.array(items, dtype)


def bits(*shape):
    return (RNG.random(shape) < 0.7).astype(np.int32)


X, QKV = floats(2, 3, 16), (floats(2, 3, 16), floats(2, 5, 16), floats(2, 5, 16))
HEADS = floats(2, 4, 3, 8), floats(2, 2, 3, 8), floats(2, 2, 3, 8)
PAST = floats(2, 2, 4, 8), floats(2, 2, 4, 8)
PROJECTION = floats(16, 48) / 4, floats(48)
ANGLES = floats(12, 4), floats(12, 4)
WIDE_ANGLES = floats(12, 8), floats(12, 8)
IDS = ints([1, 5, 2], [0, 7, 3], dtype=np.int64)
IMAGE, FILTER = floats(2, 4, 5, 5), (floats(4, 2, 3, 3), floats(4))
TABLES = floats(9, 16), floats(8, 16), floats(2, 16), floats(16), floats(16)


def bert(mask=None, past=None, bias=None, **attrs):
    attrs |= {"outputs": "y" if past is None else "yp", "fixed": (1, 2), "num_heads": 2}
    return case("Attention", X, *PROJECTION, mask, past, bias, **attrs)


def multi_head(*operands, **attrs):
    return case("MultiHeadAttention", *operands, num_heads=2, **attrs)


def grouped(batch, length, room, last, total, *more, packed=False, **attrs):
    widths = [128, None, None] if packed else [64, 32, 32]
    qkv = [width and floats(batch, length, width) for width in widths]
    past = [floats(batch, 2, room, 16) if room else None for _ in "kv"]
    attrs |= {"num_heads": 4, "kv_num_heads": 2, "outputs": "ykv"}
    return case("GroupQueryAttention", *qkv, *past, ints(*last), ints(total), *more, **attrs)


def fused_conv(*more, **attrs):
    return case("FusedConv", IMAGE, *FILTER, *more, fixed=(1, 2), group=2, pads=[1] * 4, **attrs)


def fused_gemm(activation, **settings):
    attrs = {f"activation_{name}": x for name, x in settings.items()} | {"activation": activation}
    return case("FusedGemm", floats(3, 4), floats(5, 4), floats(5), transB=1, alpha=0.5, **attrs)


def quantized(scale, zero):
    x, weight = RNG.integers(0, 100, X.shape, np.uint8), RNG.integers(-9, 9, (16, 48), np.int8)
    operands = x, weight, floats(48), np.float32(0.01), scale, ints(3, 2), np.uint8(50), zero
    return case("QAttention", *operands, fixed=(1, 2, 3, 4, 6, 7), num_heads=2)


CASES = {
    "standard_causal": case("Attention", *HEADS, is_causal=1, opset=23),
    "standard_merged": case(
        "Attention", *QKV, floats(3, 5), q_num_heads=2, kv_num_heads=2, scale=0.2, opset=23
    ),
    "standard_past": case(
        "Attention", *HEADS, bits(3, 7) > 0, *PAST, is_causal=1, outputs="ykv", opset=24
    ),
    "standard_softcap": case("Attention", *HEADS, softcap=1.5, outputs="ykvs", opset=23),
    "standard_counts": case(
        "Attention", HEADS[0], *PAST, None, None, None, ints(4, 3, dtype=np.int64), opset=24
    ),
    "standard_rotary": case("RotaryEmbedding", X, *ANGLES, IDS, num_heads=2, opset=23),
    "standard_rotary_partial": case(
        "RotaryEmbedding",
        *(HEADS[0], floats(2, 3, 2), floats(2, 3, 2)),
        rotary_embedding_dim=4,
        interleaved=1,
        opset=23,
    ),
    "scatter": case(
        "TensorScatter", PAST[0], HEADS[1], ints(3, 1, dtype=np.int64), mode="circular", opset=24
    ),
    "bert_plain": bert(scale=0.1),
    "bert_ends": bert(ints(3, 1)),
    "bert_ends_and_starts": bert(ints(3, 2, 1, 0)),
    "bert_nothing_kept": bert(ints(0, 2), mask_filter_value=-3.0),
    "bert_lowest_penalty": bert(ints(0, 2), mask_filter_value=float(np.finfo(np.float32).min)),
    "bert_mask": bert(ints([1, 1, 0], [0, 1, 1]), bias=floats(1, 2, 3, 3)),
    "bert_dummy_mask": bert(ints([0], [1]), mask_filter_value=-2.0),
    "bert_square_mask": bert(bits(2, 3, 3), mask_filter_value=-2.0),
    "bert_causal": bert(unidirectional=1),
    "bert_causal_mask": bert(ints([0, 1, 1], [1, 0, 1]), unidirectional=1, mask_filter_value=-2.0),
    "bert_past": bert(bits(2, 7) | ints(1, 0, 0, 0, 0, 0, 0), np.stack(PAST), unidirectional=1),
    "bert_widths": bert(qkv_hidden_sizes=[12, 12, 24]),
    "quantized": quantized(np.float32(0.1), np.int8(1)),
    "quantized_columns": quantized(abs(floats(48)) / 9, RNG.integers(-2, 2, 48, np.int8)),
    "multi_bias": multi_head(*QKV, floats(48), ints(5, 2), floats(2, 1, 3, 5), fixed=(3,)),
    "multi_split_keys": multi_head(X, *PAST, floats(48), bits(2, 4) | ints(1, 0, 0, 0)),
    "multi_past": multi_head(X, X, X, None, None, None, *PAST, unidirectional=1, outputs="ykv"),
    "multi_cross_causal": multi_head(*QKV, unidirectional=1),
    "multi_lone_query": multi_head(floats(2, 1, 16), *QKV[1:], unidirectional=1),
    "multi_offsets_mask": multi_head(*QKV, None, ints(4, 2, 0, 3, 6, 0, 5, 10)),
    "grouped_prompt": grouped(2, 3, 0, [2, 2], 3, packed=True),
    "grouped_prompt_with_room": grouped(2, 3, 6, [2, 2], 3, *WIDE_ANGLES, do_rotary=1),
    "grouped_step": grouped(2, 1, 4, [4, 2], 5, *WIDE_ANGLES, do_rotary=1, rotary_interleaved=1),
    "grouped_window": grouped(1, 3, 9, [6], 7, local_window_size=2, scale=0.3),
    "grouped_softcap": grouped(1, 2, 3, [4], 5, softcap=1.5, smooth_softmax=1),
    "grouped_ids": grouped(2, 1, 4, [4, 4], 5, *WIDE_ANGLES, IDS[:, 1:2], do_rotary=1),
    "grouped_prompt_ids": grouped(2, 3, 0, [2, 2], 3, *WIDE_ANGLES, IDS, do_rotary=1),
    "grouped_sink": grouped(1, 2, 8, [4], 5, None, None, None, floats(1, 4, 2, 5), floats(4)),
    "grouped_both_ways": grouped(1, 3, 2, [4], 5, causal=0),
    "rotary_ids": case("RotaryEmbedding", X, IDS, *ANGLES, fixed=(2, 3)),
    "rotary_offset": case("RotaryEmbedding", HEADS[0], IDS[0, 1:2], *ANGLES, interleaved=1),
    "rotary_partial": case("RotaryEmbedding", X, IDS, *ANGLES, num_heads=1, rotary_embedding_dim=8),
    "conv_residual": fused_conv(IMAGE, activation="Relu"),
    "conv_clip": fused_conv(activation="Clip", activation_params=[-1.0, 2.0]),
    "conv_leaky": fused_conv(activation="LeakyRelu", activation_params=[0.3]),
    "conv_hard_sigmoid": fused_conv(activation="HardSigmoid", activation_params=[0.3, 0.4]),
    "gemm_tanh": fused_gemm("Tanh"),
    "gemm_selu": fused_gemm("Selu", alpha=1.5, gamma=0.7),
    "gemm_scaled_tanh": fused_gemm("ScaledTanh", alpha=1.5, beta=0.7),
    "gemm_softplus": fused_gemm("ParametricSoftplus", alpha=1.5, beta=0.7),
    "matmul": case("FusedMatMul", X, QKV[1], transB=1, alpha=0.5),
    "matmul_vector": case("FusedMatMul", floats(3), X, transA=1),
    "matmul_batch": case(
        "FusedMatMul",
        *(floats(5, 2, 3, 4), floats(5, 2, 3, 6)),
        transA=1,
        transBatchA=1,
        transBatchB=1,
    ),
    "gelu": case("Gelu", X),
    "bias_gelu": case("BiasGelu", X, floats(16)),
    "fast_gelu": case("FastGelu", X, floats(16)),
    "quick_gelu": case("QuickGelu", X),
    "skip_norm": case("SkipLayerNormalization", X, floats(3, 16), *floats(3, 16), outputs="y  s"),
    "skip_rms": case("SkipSimplifiedLayerNormalization", X, X, *floats(2, 16), outputs="y  s"),
    "rms": case("SimplifiedLayerNormalization", X, floats(3, 16), axis=1, outputs="ys", opset=14),
    "early_layer_norm": case("LayerNormalization", X, *floats(2, 16), outputs="yms", opset=12),
    "embed": case(
        "EmbedLayerNormalization",
        *(IDS.astype(np.int32), bits(2, 3), *TABLES, bits(2, 3)),
        fixed=range(2, 7),
        outputs="yms",
    ),
    "embed_positions": case(
        "EmbedLayerNormalization",
        *(IDS.astype(np.int32), None, *TABLES[:2], None, *TABLES[3:], None, ints([4, 2, 7])),
        fixed=(2, 3, 5, 6),
        outputs="ym",
    ),
}
ON_EVERY_ROUTE = ["standard_past", "scatter", "bert_lowest_penalty", "grouped_step"]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_op_matches_onnxruntime(name, symbolic):
    model, inputs = CASES[name](symbolic)
    assert_route_matches(model, "numpy", inputs)


@pytest.mark.parametrize("route", ROUTES[1:])
@pytest.mark.parametrize("name", ON_EVERY_ROUTE)
def test_op_matches_onnxruntime_on_the_other_routes(name, route):
    model, inputs = CASES[name](symbolic=True)
    assert_route_matches(model, route, inputs)


def result(build):
    model, inputs = build()
    return run_route(model, "numpy", inputs)[0]


def test_forms_with_no_cpu_kernel_match_their_plain_equivalents():
    packed, table = floats(2, 3, 2, 3, 8), bits(2, 1, 5, 5) | np.eye(5, dtype=np.int32)
    parts = [packed[:, :, :, index].reshape(2, 3, 16) for index in range(3)]
    for form, plain in [
        (multi_head(packed), multi_head(*parts)),
        (multi_head(parts[0], packed[:, :, :, 1:]), multi_head(*parts)),
        (bert(table), bert(table[:, 0, :3, :3])),
    ]:
        assert_matches(result(form), run_onnxruntime(*plain()))


def test_grouped_attention_normalizes_each_head():
    def normalized(x, gain, epsilon):
        heads = torch.tensor(x).unflatten(-1, (-1, 16))
        return torch.rms_norm(heads, [16], torch.tensor(gain), epsilon).flatten(2).numpy()

    query, key, value, gains = floats(1, 3, 32), floats(1, 3, 16), floats(1, 3, 16), floats(2, 16)
    rest = value, None, None, ints(2), ints(3)
    layer = partial(case, "GroupQueryAttention", num_heads=2, kv_num_heads=1, outputs="ykv")
    fused = layer(query, key, *rest, *[None] * 7, *gains, q_norm_epsilon=0.5)
    plain = layer(normalized(query, gains[0], 0.5), normalized(key, gains[1], 1e-6), *rest)
    assert_matches(result(fused), run_onnxruntime(*plain()))


def test_ops_with_no_cpu_kernel_match_torch():
    functional, x, bias = torch.nn.functional, torch.tensor(X), torch.tensor(floats(16))
    value, gate = (x + bias).chunk(2, -1)
    image, affine = torch.tensor(IMAGE), torch.tensor(floats(2, 4))
    normal = functional.silu(functional.group_norm(image, 2, *affine)).permute(0, 2, 3, 1)
    channels_last = IMAGE.transpose(0, 2, 3, 1)
    for build, expected in [
        (case("BiasAdd", X, bias.numpy(), X), x + bias + x),
        (case("BiasSplitGelu", X, bias.numpy()), value * functional.gelu(gate)),
        (case("BiasSoftmax", X, X[:, :1], axis=2, is_inner_broadcast=1), (x + x[:, :1]).softmax(2)),
        (case("BiasSoftmax", X, X[:1], axis=2, is_inner_broadcast=0), (x + x[:1]).softmax(2)),
        (case("GroupNorm", channels_last, *affine.numpy(), groups=2, activation=1), normal),
    ]:
        assert_matches(result(build), [expected.numpy()])


@pytest.mark.parametrize("name", ["standard_past", "bert_mask", "multi_bias", "grouped_step"])
def test_attention_stays_one_node(name):
    kinds = [node.kind for node in load(CASES[name]()[0]).nodes]
    assert kinds.count("ScaledDotProductAttention") == 1 and "Softmax" not in kinds


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (bert(do_rotary=1), "do_rotary"),
        (bert(past_present_share_buffer=1), "past_present_share_buffer"),
        (grouped(1, 1, 4, [4], 5, k_quant_type="PER_TENSOR"), "k_quant_type"),
        (fused_conv(activation="Mystery"), "Mystery"),
        (case("SkipLayerNormalization", X, X, floats(16), outputs="ym"), "output 'm'"),
    ],
)
def test_other_forms_are_refused(build, cause):
    with pytest.raises(UnsupportedError, match=cause):
        load(build()[0])
