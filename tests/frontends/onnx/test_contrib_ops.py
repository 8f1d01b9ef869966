"""ONNX Runtime's experts, gates and forerunners of standard operators, against ONNX Runtime."""

import numpy as np
import pytest

from graphwright.errors import UnsupportedError
from graphwright.frontends.onnx import load
from tests.support.arrays import floats_from
from tests.support.contrib import case
from tests.support.models import assert_matches, run_onnxruntime
from tests.support.routes import assert_route_matches, run_route

RNG = np.random.default_rng(0)
floats = floats_from(RNG)


def codes(*shape):
    return RNG.integers(0, 256, shape, np.uint8)


X, LOGITS, IMAGE = floats(2, 3, 32), floats(6, 4), floats(2, 5, 5, 4)
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = SWIGLU | {"swiglu_limit": 0.7, "activation_alpha": 1.702, "activation_beta": 1.0}


def experts(**attrs):
    width = 32 if "swiglu_fusion" in attrs else 16
    up, down = (floats(4, width, 32) / 4, floats(4, width)), (floats(4, 32, 16), floats(4, 32))
    return case("MoE", X, LOGITS, *up, *down, fixed=(2, 3, 4, 5), k=2, **attrs)


def quantized_experts(bits, block=0, zeros=False, router=None, **attrs):
    def layer(rows):
        blocks = (32 // block,) if block else ()
        scales = abs(floats(4, rows, *blocks)) / 2**bits
        points = codes(4, rows, 32 // block * bits // 8) if block else codes(4, rows * bits // 8)
        return codes(4, rows, 4 * bits), scales, floats(4, rows), points if zeros else None

    up, down = layer(64), layer(32)
    operands = X, LOGITS, *up[:3], *down[:3], None, None, None, up[3], down[3], None, router
    attrs |= CLAMPED | {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    return case("QMoE", *operands, fixed=range(2, 8), k=2, **attrs)


def bitsandbytes(**attrs):
    operands = floats(2, 7), codes(25), floats(4)
    return case("MatMulBnb4", *operands, fixed=(1, 2), K=7, N=7, block_size=16, **attrs)


def rotary(x, **attrs):
    operands = x, RNG.integers(0, 9, (3, 2, 3)), floats(9, 8), floats(9, 8)
    return case("MRotaryEmbedding", *operands, mrope_section=[5, 2, 1], **attrs)


def linear_attention(*more, **attrs):
    operands = X, floats(2, 3, 16) / 4, floats(2, 3, 16), *more
    return case("LinearAttention", *operands, outputs="ys", q_num_heads=4, kv_num_heads=2, **attrs)


def embedding():
    ids = [RNG.integers(0, 2, (2, 3), np.int32) for _ in range(3)]
    weights = codes(9, 8), codes(4, 8), codes(2, 8), codes(8), codes(8)
    scales, zeros = map(np.array, abs(floats(5)) / 99), map(np.array, codes(5))
    operands = *ids[:2], *weights, ids[2], *scales, *zeros
    return case("QEmbedLayerNormalization", *operands, outputs="ym")


CASES = {
    "grid": case("GridSample", IMAGE, floats(2, 3, 3, 2)),
    "grid_cubic": case("GridSample", IMAGE, floats(2, 3, 3, 2), mode="bicubic", align_corners=1),
    "triangle": case("Trilu", X, np.array([1]), upper=0),
    "inverse": case("Inverse", floats(2, 3, 3) + 3 * np.eye(3, dtype=np.float32)),
    "expand": case("ExpandDims", X, np.array(-1, np.int32), fixed=(1,)),
    "gather": case("GatherND", X, np.array([[1, 2], [0, 0]], np.int32)),
    "range": case("Range", np.array(1, np.float32), np.array(4.5, np.float32)),
    "pad": case("Pad", LOGITS, np.array([0, 1, 2, 0]), floats(1), fixed=(1,)),
    "short": case("MatMulInteger16", *(RNG.integers(-999, 999, (3, 3), np.int16) for _ in "ab")),
    "pool": case(
        "NhwcMaxPool", codes(2, 5, 5, 4), kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1
    ),
    "embedding": embedding(),
    "fp4": bitsandbytes(quant_type=0),
    "nf4": bitsandbytes(quant_type=1),
    "experts": experts(),
    "experts_gelu": experts(activation_type="gelu", normalize_routing_weights=1),
    "experts_silu": experts(activation_type="silu"),
    "experts_swiglu": experts(**SWIGLU),
    "experts_clamped": experts(**CLAMPED, normalize_routing_weights=1),
    "experts_4": quantized_experts(4),
    "experts_2": quantized_experts(2, normalize_routing_weights=1),
    "experts_4_blocks": quantized_experts(4, 16),
    "experts_4_zeros": quantized_experts(4, zeros=True),
    "experts_4_block_zeros": quantized_experts(4, 16, zeros=True),
    "experts_routed": quantized_experts(8, router=abs(floats(6, 4))),
    "experts_routed_to_one": quantized_experts(
        8, router=abs(floats(6, 4)), normalize_routing_weights=1
    ),
    "gated_norm": case("GatedRMSNorm", X / 99, floats(8), floats(2, 3, 32), fixed=(1,)),
    "gated_norm_sigmoid": case("GatedRMSNorm", X, floats(32), X, fixed=(1,), activation="sigmoid"),
    "gated_add": case("GatedAdd", X, floats(2, 3, 32), floats(2, 3, 1)),
    "gate": case("LinearAttentionGate", X, floats(32), floats(32), X, outputs="db"),
    "linear": linear_attention(None, update_rule="linear", scale=0.5),
    "gated_delta": linear_attention(floats(2, 2, 8, 8), -abs(floats(2, 3, 2)), floats(2, 3, 2)),
    "causal": case("CausalConvWithState", X, floats(3, 1, 4), outputs="ys"),
    "causal_step": case(
        "CausalConvWithState",
        X,
        floats(3, 1, 3),
        floats(3),
        floats(2, 3, 4),
        outputs="ys",
        activation="silu",
        dilation=2,
    ),
    "rotary_sections": rotary(X, num_heads=2),
    "rotary_alternating": rotary(floats(2, 2, 3, 16), mrope_layout=1, interleaved=1),
    "rotary_partial": rotary(X, num_heads=1, rotary_embedding_dim=16),
}


@pytest.mark.parametrize("name", CASES)
def test_op_matches_onnxruntime(name):
    model, inputs = CASES[name]()
    assert_route_matches(model, "numpy", inputs)


@pytest.mark.parametrize("name", ["experts_clamped", "experts_4_block_zeros", "nf4"])
def test_op_matches_onnxruntime_as_pytorch_with_free_sizes(name):
    model, inputs = CASES[name](symbolic=True)
    assert_route_matches(model, "pytorch", inputs)


def test_ops_with_no_cpu_kernel_match_their_plain_equivalents():
    def ours(build):
        model, inputs = build()
        return run_route(model, "numpy", inputs)[0]

    weight, bias, skip = floats(4, 3, 3, 2), floats(4), floats(2, 4)
    first, last = (0, 3, 1, 2), (0, 2, 3, 1)
    plain = case("Conv", IMAGE.transpose(first), weight.transpose(first), bias, group=2, opset=21)
    (y,) = run_onnxruntime(*plain())
    assert_matches(ours(case("NhwcConv", IMAGE, weight, bias, group=2)), [y.transpose(last)])

    total, attrs = IMAGE + skip[:, None, None] + bias, {"groups": 2, "activation": 1}
    fused = case("SkipGroupNorm", IMAGE, bias, bias, skip, bias, outputs="ys", **attrs)
    assert_matches(ours(fused), [*ours(case("GroupNorm", total, bias, bias, **attrs)), total])

    matrix = floats(32, 4)
    expected = run_onnxruntime(*case("FastGelu", X @ matrix, bias)())
    assert_matches(ours(case("GemmFastGelu", X, matrix, bias)), expected)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (bitsandbytes(quant_type=1, transB=0), "transB"),
        (experts(use_sparse_mixer=1), "use_sparse_mixer"),
        (experts(activation_type="swiglu", swiglu_fusion=2), "swiglu_fusion=1"),
        (quantized_experts(4, quant_type="fp4"), "fp4"),
    ],
)
def test_other_forms_are_refused(build, cause):
    with pytest.raises(UnsupportedError, match=cause):
        load(build()[0])
