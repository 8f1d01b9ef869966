"""Quantising and dequantising with one scale."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.tflite.model import MOVES, Quantization, Tensor
from graphwright.emitters.tflite.writer import Writer, spelling
from graphwright.ir import Node
from graphwright.ir.types import FLOAT32

INT8, UINT8, INT16 = map(np.dtype, ("int8", "uint8", "int16"))


def _quantization(node: Node, shift: int = 0) -> Quantization:
    return Quantization((node.attrs["scale"],), (node.attrs["zero_point"] + shift,))


@spelling("tflite.Quantize")
def quantize(w: Writer, node: Node) -> None:
    """The integer kernels are int8's, so uint8 codes are converted from and to those."""
    x = w.tensor(node.inputs[0])
    if node.output.dtype == UINT8:
        x = w.add("QUANTIZE", [x], x.like(INT8, _quantization(node, -128)))
    w.add("QUANTIZE", [x], node.output).quantization = _quantization(node)


def _comes_from_outside(w: Writer, x: Tensor) -> bool:
    maker = w.producers.get(x)
    return maker.name == "READ_VARIABLE" if maker else x in w.subgraphs[0].inputs


@spelling("tflite.Dequantize", dtypes=[INT8, UINT8, INT16])
def dequantize(w: Writer, node: Node) -> None:
    """A tensor has one quantisation. Codes that are read with another take plain arithmetic."""
    x = source = w.tensor(node.inputs[0])
    while source in w.producers and w.producers[source].name in MOVES:
        source = w.producers[source].inputs[0]
    if source.quantization is None and _comes_from_outside(w, source):
        source.quantization = _quantization(node)
    if source.quantization != _quantization(node):
        centred = w.same("SUB", w.cast(x, FLOAT32), np.float32(node.attrs["zero_point"]))
        w.add("MUL", [centred, np.float32(node.attrs["scale"])], node.output)
        return
    x.quantization = source.quantization
    if x.dtype == UINT8 and x in w.producers and w.producers[x].name == "QUANTIZE":
        x = w.producers[x].inputs[0]
    elif x.dtype == UINT8:
        x = w.add("QUANTIZE", [x], x.like(INT8, _quantization(node, -128)))
    w.add("DEQUANTIZE", [x], node.output)
