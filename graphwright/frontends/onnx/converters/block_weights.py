"""ONNX Runtime's ops on weights that are quantised in blocks, with several codes to a byte."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.converters.support import contrib, plus
from graphwright.frontends.onnx.registry import Call
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Role, Value, constant
from graphwright.ir.ops.narrow import carrier
from graphwright.ir.ops.quantization import UINT8, centred
from graphwright.ir.ops.rules import cast, with_size
from graphwright.ir.types import FLOAT32, INT32, DType, Shape


def _shaped(x: Value, shape: Shape) -> Value:
    if x.data is None:
        return op.Reshape(x, list(shape))
    return constant(x.data.reshape(np.array(shape)), Role.BUFFER, x.name)


def _unpacked(packed: Value, bits: int, count: Dim, dtype: DType = UINT8) -> Value:
    """The first ``count`` codes along the last axis, low bits first. Stored codes stay stored."""
    if bits not in (2, 4, 8):
        raise UnsupportedError(f"codes of {bits} bits are not supported")
    shifts, mask = np.arange(0, 8, bits, dtype=np.uint8), np.uint8((1 << bits) - 1)
    room = packed.shape[-1] * len(shifts)
    guards.no_less(room, count, "the number of packed codes")
    if packed.data is not None:
        codes = ((packed.data[..., None] >> shifts) & mask).reshape(*packed.data.shape[:-1], -1)
        return constant(codes[..., :count].astype(dtype), Role.BUFFER, packed.name)
    shifted = op.BitShift(op.Unsqueeze(packed, [-1]), shifts, direction="RIGHT")
    rows = op.Reshape(op.BitwiseAnd(shifted, mask), [*packed.shape[:-1], room])
    return op.Slice(rows, [0], [count], [-1])


def _dequantized(
    codes: Value, scales: Value, zeros: Value | None, blocks: Value, axis: int
) -> Value:
    """``blocks`` names the block of each place along ``axis``. One zero may serve them all."""
    if zeros is not None and zeros.rank:
        zeros = op.Gather(zeros, blocks, axis=axis)
    factors = op.Gather(cast(scales, FLOAT32), blocks, axis=axis)
    return cast(centred(codes, zeros, FLOAT32) * factors, scales.dtype)


@contrib("MatMulNBits")
def matmul(
    _: Call,
    a: Value,
    b: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Value:
    """``accuracy_level`` only permits a coarser product, so it is always taken in full."""
    if weight_prepacked:
        raise UnsupportedError("weights that are packed for a GPU's kernels are not supported")
    if min(K, N, block_size) < 1:
        raise ModelError("K, N and block_size must be positive")
    if 0 in b.shape:
        y = op.ConstantOfShape([*a.shape[:-1], N], value=a.dtype.type(0))
        return plus(y, bias)
    count = -(-K // block_size)
    is_standard = groups is None and (zeros is None or zeros.dtype == UINT8)
    is_stored = all(x is None or x.data is not None for x in (b, zeros))
    dtype = np.dtype(ml_dtypes.uint4) if bits < 8 and is_standard and is_stored else UINT8
    codes = _unpacked(_shaped(b, (N, dims.product(b.shape) // N)), bits, K, dtype)
    scales = _shaped(scales, (N, count))
    if zeros is None:
        zeros = constant(np.full((N, count), 1 << bits - 1, dtype), Role.BUFFER)
    else:
        zeros = _shaped(zeros, (N, dims.product(zeros.shape) // N))
        zeros = _unpacked(zeros, bits, count, dtype) if zeros.dtype == UINT8 else zeros
    if is_standard:
        weight = op.DequantizeLinear(codes, scales, zeros, axis=1, block_size=block_size)
    else:
        blocks = op.Range(0, K, 1) / block_size if groups is None else op.Slice(groups, [0], [K])
        weight = _dequantized(codes, scales, zeros, blocks, 1)
    return op.Linear(a, weight, bias)


@contrib("GatherBlockQuantized")
def gather(
    _: Call,
    data: Value,
    indices: Value,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """Where the two axes differ, only what is gathered gets dequantised."""
    along, axis = (guards.axis_index(index, data.rank) for index in (gather_axis, quantize_axis))
    if data.dtype == UINT8:
        data = _unpacked(data, bits, data.shape[-1] * 8 // bits)
        middle = constant(np.uint8(1 << bits - 1))
        zeros = middle if zeros is None else _unpacked(zeros, bits, scales.shape[-1])
    else:
        data, zeros = cast(data, carrier(data.dtype)), zeros and cast(zeros, carrier(zeros.dtype))
    size = data.shape[axis]
    count = dims.ceildiv(size, block_size) if block_size else 1
    scales = op.Expand(scales, list(with_size(data.shape, axis, count)))
    blocks = op.Range(0, size, 1) / (block_size or size)
    if along == axis:
        return op.Gather(_dequantized(data, scales, zeros, blocks, axis), indices, axis=along)
    data, scales = (op.Gather(x, indices, axis=along) for x in (data, scales))
    if zeros is not None and zeros.rank:
        zeros = op.Gather(zeros, indices, axis=along)
    return _dequantized(data, scales, zeros, blocks, axis + (indices.rank - 1) * (axis > along))


def expert_weights(
    packed: Value, scales: Value, zeros: Value | None, bits: int, block_size: int
) -> Value:
    """Weights of (experts, outputs, inputs), with a scale for each row or each block of one."""
    guards.same(packed.rank, 3, "the rank of the experts' weights")
    codes = _unpacked(packed, bits, packed.shape[2] * 8 // max(bits, 1))
    if zeros is None:
        zeros = constant(np.uint8(1 << bits - 1))
    else:
        zeros = _unpacked(zeros, bits, scales.shape[-1])
    if scales.rank == 2:
        scales = op.Unsqueeze(scales, [2])
        zeros = op.Unsqueeze(zeros, [2]) if zeros.rank else zeros
    width = codes.shape[2]
    size = width if scales.shape[2] == 1 else block_size
    guards.no_less(size, 1, "block_size")
    return _dequantized(codes, scales, zeros, op.Range(0, width, 1) / size, 2)


_FP4 = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
_NF4_BELOW = [-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036]
_NF4_ABOVE = [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
_BNB_LEVELS = {0: [*_FP4, *-_FP4], 1: [*_NF4_BELOW, 0, *_NF4_ABOVE]}
"""What each code of bitsandbytes stands for, by ``quant_type``."""


@contrib("MatMulBnb4")
def bnb_matmul(
    _: Call,
    a: Value,
    b: Value,
    scales: Value,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: bool = True,
    training_mode: bool = False,
) -> Value:
    """A byte's high half comes first, and a block may run on from one row into the next."""
    if min(K, N, block_size) < 1 or quant_type not in _BNB_LEVELS:
        raise ModelError("K, N and block_size must be positive, and quant_type 0 or 1")
    if not transB:  # ONNX Runtime's CPU kernel does not do what its schema says.
        raise UnsupportedError("transB=0 is not supported")
    count, length = -(-N * K // block_size), dims.product(b.shape)
    guards.same(length, (N * K + 1) // 2, "the number of bytes of codes")
    levels = np.array(_BNB_LEVELS[quant_type], np.float32)
    pairs = np.stack([levels.repeat(16), np.tile(levels, 16)], axis=1)
    items = op.Reshape(op.Gather(pairs, cast(b, INT32)), [2 * length])
    blocks = op.Reshape(op.Pad(items, [0, count * block_size - 2 * length]), [count, block_size])
    scaled = op.Reshape(blocks * op.Reshape(cast(scales, FLOAT32), [count, 1]), [-1])
    weight = cast(op.Reshape(op.Slice(scaled, [0], [N * K]), [N, K]), a.dtype)
    return op.Linear(a, weight)
