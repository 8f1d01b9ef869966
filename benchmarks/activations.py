"""What a model's own file says of its memory. None of this uses graphwright's graph or planner."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from graphwright.frontends.tflite.reader import read


class Needs(NamedTuple):
    """The bytes of the constants, and the largest sum of activations that are live together."""

    weights: int
    live: int


def needs(path: Path) -> Needs:
    return _of_onnx(path) if path.suffix == ".onnx" else _of_tflite(path)


def largest_live_sum(
    steps: Sequence[Collection[Hashable]],
    sizes: Mapping[Hashable, int],
    state: Collection[Hashable],
) -> int:
    """A tensor is live from the first step that names it to the last, and state at every step."""
    first, last = {}, {}
    for index, step in enumerate(steps):
        for tensor in step:
            first.setdefault(tensor, index)
            last[tensor] = index
    return max(
        sum(sizes.get(x, 0) for x in first if x in state or first[x] <= index <= last[x])
        for index in range(len(steps))
    )


def _of_tflite(path: Path) -> Needs:
    graph = read(path).subgraphs[0]
    operands = ([*filter(None, x.inputs), *x.outputs] for x in graph.operators)
    steps = [[x.index for x in step] for step in (graph.inputs, *operands, graph.outputs)]
    state = {x.outputs[0].index for x in graph.operators if x.kind == "READ_VARIABLE"}
    state |= {x.index for x in graph.tensors if x.is_variable}
    sizes = {
        x.index: math.prod(x.shape) * x.dtype.itemsize
        for x in graph.tensors
        if x.data is None and x.dtype is not None
    }
    weights = sum(x.data.nbytes for x in graph.tensors if x.data is not None)
    return Needs(weights, largest_live_sum(steps, sizes, state))


def _of_onnx(path: Path) -> Needs:
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
    constants = {x.name: onnx.numpy_helper.to_array(x).nbytes for x in graph.initializer}
    sizes = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        item = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
        sizes[value.name] = item * math.prod(dim.dim_value or 1 for dim in tensor.shape.dim)
    constants |= {x.output[0]: sizes[x.output[0]] for x in graph.node if x.op_type == "Constant"}
    steps = [[x.name for x in graph.input], *([*x.input, *x.output] for x in graph.node)]
    steps.append([x.name for x in graph.output])
    activations = {name: size for name, size in sizes.items() if name not in constants}
    return Needs(sum(constants.values()), largest_live_sum(steps, activations, ()))
