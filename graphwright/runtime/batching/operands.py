"""Along which axes of its operands a primitive op combines or moves items."""

from __future__ import annotations

from collections.abc import Iterable

from graphwright.ir import Node

SIZE_OPERANDS = {
    "Reshape": (1,),
    "Expand": (1,),
    "Tile": (1,),
    "Split": (1,),
    "Slice": (1, 2),
    "ConstantOfShape": (0,),
    "RandomUniform": (0,),
    "RandomNormal": (0,),
}
"""The operands that give the sizes of the result."""

INDEX_OPERANDS = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")
"""The ops whose second operand holds indices into their first."""

_KEEPING = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Expand", "BitCast", "Check")
_STRINGS = ("StringConcat", "RegexFullMatch")


def working_axes(node: Node, index: int) -> list[int] | None:
    """The axes of one operand along which ``node`` works, or None if that is not known."""
    if node.op.elementwise or node.kind in _KEEPING or node.kind in _STRINGS:
        return []
    rank = node.inputs[index].rank
    axes = _axes(node, index, rank)
    return None if axes is None else [axis % rank for axis in axes]


def _axes(node: Node, index: int, rank: int) -> Iterable[int] | None:
    inputs, every = node.inputs, range(rank)
    match node.kind, index:
        case "MatMul", _:
            return [-1 if index == 0 or rank == 1 else -2]
        case "Conv" | "ConvTranspose", _:
            return every[1:] if index == 0 else every
        case "MaxPool" | "AveragePool", _:
            return every[2:]
        case "RNN" | "GRU" | "LSTM" | "TorchRecurrent", _:
            name = node.op.operands[index] if index < len(node.op.operands) else "weight"
            batch = {"x": 1, "h": 1, "c": 1, "lengths": 0}.get(name)
            return [axis for axis in every if axis != batch]
        case "ReduceSum" | "ReduceMean" | "ReduceProd" | "ReduceMax" | "ReduceMin", 0:
            return every if inputs[1] is None else inputs[1].ints
        case "CumSum" | "CumProd", 0:
            return inputs[1].ints
        case "DFT", 0:
            return [-2] if inputs[2] is None else inputs[2].ints
        case ("Concat", _) | ("ArgMax" | "ArgMin" | "TopK" | "Split", 0):
            return [node.attrs["axis"]]
        case ("Gather" | "GatherElements", 0) | ("ScatterElements", _):
            return [node.attrs["axis"]]
        case "Gather" | "GatherElements" | "GatherND", 1:
            return []
        case "GatherND", 0 if isinstance(depth := inputs[1].shape[-1], int):
            return every[node.attrs["batch_dims"] :][:depth]
        case "ScatterND", 0 if isinstance(depth := inputs[1].shape[-1], int):
            return every[:depth]
        case "ScatterND", _:
            return []
        case "Tile" | "Slice" | "Pad", 0:
            return _shifted_axes(node, rank)
        case "Det", _:
            return [-2, -1]
    return None


def _shifted_axes(node: Node, rank: int) -> list[int] | None:
    """The axes that change their size, or keep it but are reversed or shifted."""
    x, y = node.inputs[0], node.output
    changed = [axis for axis in range(rank) if x.shape[axis] != y.shape[axis]]
    if node.kind == "Tile":
        return changed
    amounts = node.inputs[4 if node.kind == "Slice" else 1]
    if amounts is None:
        return changed
    axes = range(rank) if node.inputs[3] is None else node.inputs[3].ints
    if axes is None or amounts.dims is None:
        return None
    still = 1 if node.kind == "Slice" else 0
    return changed + [axis for axis, amount in zip(axes, amounts.dims) if amount != still]
