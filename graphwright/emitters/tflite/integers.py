"""Integer kernels for the operators that stand between a DEQUANTIZE and a QUANTIZE.

An operator that LiteRT has no integer kernel for stays in float, between the two.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphwright.emitters.tflite.grids import Grid, quantised
from graphwright.emitters.tflite.model import MOVES, Operator, Quantization, Subgraph, Tensor
from graphwright.ir.types import FLOAT32, INT32, INT64

FILTER_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "TRANSPOSE_CONV": 0, "FULLY_CONNECTED": 0}
"""The axis of the output channels in each layer's second operand."""

_KEEP_CODES = {"RESHAPE", "TRANSPOSE", "STRIDED_SLICE", "GATHER", "SPLIT_V", "SPLIT", "PAD"}
_KEEP_CODES |= {"MAX_POOL_2D", "RESIZE_NEAREST_NEIGHBOR", "REDUCE_MAX", "REDUCE_MIN"}
_KEEP_CODES_OF_INT8 = {"REVERSE_V2", "MIRROR_PAD", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "TILE"}
_SAME_SCALE = {"AVERAGE_POOL_2D", "RESIZE_BILINEAR", "MAXIMUM", "MINIMUM", "CONCATENATION"}
_RESCALE = {"ADD", "SUB", "MUL", "MEAN", "RELU", "LEAKY_RELU", *FILTER_AXES}
_RESCALE_INT8 = {"RELU6", "RELU_N1_TO_1", "HARD_SWISH", "PRELU", "BATCH_MATMUL", "SUM", "GELU"}
_FIXED_OUTPUTS = {
    ("int8", "LOGISTIC"): (1 / 256, -128),
    ("int8", "SOFTMAX"): (1 / 256, -128),
    ("int8", "TANH"): (1 / 128, 0),
    ("int16", "SOFTMAX"): (1 / 32768, 0),
}


def use_integer_kernels(subgraph: Subgraph, grids: Sequence[Grid]) -> None:
    if any(operator.name == "QUANTIZE" for operator in subgraph.operators):
        _delay_dequantizing(subgraph)
        _absorb_quantizers(subgraph, grids)
    for operator in subgraph.operators:
        if operator.name in MOVES and operator.inputs[0].quantization:
            for y in operator.outputs:
                y.quantization = operator.inputs[0].quantization


def _delay_dequantizing(subgraph: Subgraph) -> None:
    """Operators that only pick items can as well pick codes."""
    codes: dict[Tensor, Tensor] = {}
    pool_pads = _pads_of_max_pools(subgraph)
    operators, subgraph.operators = subgraph.operators, []
    for operator in operators:
        subgraph.operators.append(operator)
        place = int(operator.name == "SPLIT")
        if operator.name == "DEQUANTIZE":
            codes[operator.output] = operator.inputs[0]
        elif operator.inputs and (x := codes.get(operator.inputs[place])):
            if operator.name == "PADV2" and operator.output in pool_pads and x.dtype == np.int8:
                operator.inputs[2] = Tensor.of(np.array(-128, np.int8), "", x.quantization)
            elif not _keeps(operator, x):
                continue
            operator.inputs[place], floats = x, operator.outputs
            operator.outputs = [y.like(x.dtype, x.quantization) for y in floats]
            codes.update(zip(floats, operator.outputs))
            subgraph.operators += (Operator("DEQUANTIZE", [codes[y]], [y]) for y in floats)
    subgraph.remove_dead_operators()


def _pads_of_max_pools(subgraph: Subgraph) -> set[Tensor]:
    """The tensors that are padded with -inf for a max pool alone, as the lowest code can be.

    Where a pad is as wide as the window, that window would show the difference.
    """
    producers, uses, found = subgraph.producers(), subgraph.use_counts(), set()
    for pool in subgraph.operators:
        pad = producers.get(pool.inputs[0]) if pool.name == "MAX_POOL_2D" else None
        if pad is None or pad.name != "PADV2" or uses[pad.output] > 1:
            continue
        amounts, value = (x.data for x in pad.inputs[1:])
        window = [[1], [pool.options["FilterHeight"]], [pool.options["FilterWidth"]], [1]]
        if amounts is not None and value == -np.inf and (amounts < window).all():
            found.add(pad.output)
    return found


def _keeps(operator: Operator, codes: Tensor) -> bool:
    is_int8 = codes.dtype == np.int8
    return operator.name in _KEEP_CODES or (is_int8 and operator.name in _KEEP_CODES_OF_INT8)


def _absorb_quantizers(subgraph: Subgraph, grids: Sequence[Grid]) -> None:
    producers, uses = subgraph.producers(), subgraph.use_counts()
    same: dict[Tensor, Tensor] = {}
    for quantizer in subgraph.operators:
        quantizer.inputs = [same.get(x, x) for x in quantizer.inputs]
        if quantizer.name != "QUANTIZE" or not (source := producers.get(quantizer.inputs[0])):
            continue
        y = quantizer.output
        if source.name == "DEQUANTIZE":
            x = source.inputs[0]
            if (x.dtype, x.quantization) == (y.dtype, y.quantization) and y not in subgraph.outputs:
                same[y] = x
            elif (
                (x.dtype, x.quantization) == (y.dtype, y.quantization)
                and x in producers
                and uses[x] == uses[source.output] == 1
            ):
                maker = producers[x]
                maker.outputs[maker.outputs.index(x)], quantizer.outputs = y, []
            else:
                quantizer.inputs = [x]
            continue
        chain = [source]
        while chain[-1].name in ("RESHAPE", "TRANSPOSE") and chain[-1].inputs[0] in producers:
            chain.append(producers[chain[-1].inputs[0]])
        if source.output.dtype != FLOAT32 or any(uses[step.output] > 1 for step in chain):
            continue
        if operands := _integer_operands(chain[-1], y, producers, grids):
            chain[-1].inputs = operands
            if y.dtype == np.int16 and chain[-1].name in ("ADD", "SUB"):
                chain[-1].options["PotScaleInt16"] = False
            for step in chain[1:]:
                step.output.dtype, step.output.quantization = y.dtype, y.quantization
            source.outputs, quantizer.outputs = [y], []
            producers[y] = source
    subgraph.remove_dead_operators()


def _integer_operands(
    operator: Operator, y: Tensor, producers: dict[Tensor, Operator], grids: Sequence[Grid]
) -> list[Tensor] | None:
    """The operands with which the operator gives the codes ``y`` at once, if it can."""
    name, target = operator.name, y.quantization
    assert target is not None
    fixed = _FIXED_OUTPUTS.get((str(y.dtype), name)) == (target.scales[0], target.zero_points[0])
    if not (
        fixed or name in _RESCALE | _SAME_SCALE or (y.dtype == np.int8 and name in _RESCALE_INT8)
    ):
        return None

    def codes(x: Tensor) -> Tensor | None:
        if x.dtype != FLOAT32:
            return x
        if x in producers and producers[x].name == "DEQUANTIZE":
            found = producers[x].inputs[0]
        else:
            found = quantised(x, (grid for grid in grids if grid.dtype == y.dtype))
        if not found or found.dtype != y.dtype:
            return None
        return None if name in _SAME_SCALE and found.quantization != target else found

    if name not in FILTER_AXES:
        operands = [found for x in operator.inputs if (found := codes(x))]
        return operands if len(operands) == len(operator.inputs) else None
    operands, place = list(operator.inputs), 2 * (name == "TRANSPOSE_CONV")
    symmetric = (grid for grid in grids if grid.dtype == np.int8 and not grid.zero_points.any())
    x, weight = codes(operands[place]), quantised(operands[1], symmetric, FILTER_AXES[name])
    if not x or not weight:
        return None
    operands[place], operands[1] = x, weight
    if operands[-1]:
        if not (bias := _bias(operands[-1], x, weight)):
            return None
        operands[-1] = bias
    return operands


def _bias(bias: Tensor, x: Tensor, weight: Tensor) -> Tensor | None:
    """A stored bias as integers, in units of the product of the two scales."""
    if bias.data is None or not x.quantization or not weight.quantization:
        return None
    scales = np.array(weight.quantization.scales, FLOAT32) * np.float32(x.quantization.scales[0])
    with np.errstate(all="ignore"):
        steps = np.rint(bias.data.astype(np.float64) / scales)
    dtype = INT64 if x.dtype == np.int16 else INT32
    if not (np.abs(steps) < np.iinfo(dtype).max // 2).all():
        return None
    quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales))
    return Tensor.of(steps.astype(dtype), bias.name, quantization)
