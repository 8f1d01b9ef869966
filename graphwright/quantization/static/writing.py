"""Put the quantisers of a plan into the graph, as QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from graphwright.ir import Graph, Node, Origin, Role, Value, building, constant, op
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import Array
from graphwright.quantization.static.layers import weight_slot
from graphwright.quantization.static.placement import Plan, activations
from graphwright.quantization.static.ranges import Quantizer
from graphwright.quantization.static.weights import Weight, quantize_bias


def insert_quantizers(
    graph: Graph,
    plan: Plan,
    quantizers: Mapping[Value, Quantizer],
    weights: Mapping[Node, Weight],
    biases: Mapping[Node, Array],
) -> None:
    """A layer with a weight but no place in the plan computes in float."""
    _Writer(plan, quantizers, weights, biases).write(graph)
    rewrite(graph, lambda node: None)  # This brings the types up to date.


class _Writer:
    def __init__(
        self,
        plan: Plan,
        quantizers: Mapping[Value, Quantizer],
        weights: Mapping[Node, Weight],
        biases: Mapping[Node, Array],
    ) -> None:
        self.plan, self.weights, self.biases = plan, weights, biases
        self.quantizers = dict(quantizers)
        self.stored: dict[int, list[Value]] = {}

    def write(self, graph: Graph) -> None:
        nodes, graph.nodes = graph.nodes, []
        rounded: dict[Value, Value] = {}
        for node in nodes:
            for subgraph in node.subgraphs:
                self.write(subgraph)
            is_integer = node in self.plan.nodes
            with building(graph, Origin(scope=node.origin.scope)):
                for index, x in enumerate(activations(node) if is_integer else []):
                    if x in self.quantizers:
                        if x not in rounded:
                            rounded[x] = self._round(x, x)
                        node.set_input(index, rounded[x])
                if node in self.weights:
                    self._store_weights(node)
                graph.nodes.append(node)
                for index, y in enumerate(node.outputs if is_integer else []):
                    if y in self.quantizers:
                        # The rounded tensor takes over the result's name and its users.
                        node.outputs[index] = exact = Value(y.type, producer=node)
                        y.replace_with(result := self._round(exact, y))
                        result.name, rounded[result] = y.name, result

    def _round(self, x: Value, like: Value) -> Value:
        quantizer = self.quantizers[like]
        parameters = quantizer.scale, np.int8(quantizer.zero_point)
        if x.data is None:
            codes = op.QuantizeLinear(x, *parameters)
        else:
            data = np.asarray(quantizer.steps(x.data) + quantizer.zero_point, np.int8)
            codes = constant(data, Role.LITERAL if x.role is Role.LITERAL else Role.BUFFER, x.name)
        result = op.DequantizeLinear(codes, *parameters)
        self.quantizers[result] = quantizer
        return result

    def _store_weights(self, layer: Node) -> None:
        slot, weight = weight_slot(layer), self.weights[layer]
        if id(weight) not in self.stored:
            zeros = constant(np.zeros(len(weight.scales), np.int8))
            self.stored[id(weight)] = [*_constants(weight, layer.inputs[slot].name), zeros]
        layer.set_input(slot, op.DequantizeLinear(*self.stored[id(weight)], axis=weight.axis))
        if layer in self.biases:
            x, _, bias = layer.inputs
            steps = quantize_bias(self.biases[layer], weight, self.quantizers[x])
            stored = _constants(steps, bias.name if bias else "")
            layer.set_input(2, op.DequantizeLinear(*stored, axis=0))


def _constants(weight: Weight, name: str) -> list[Value]:
    return [constant(weight.codes, Role.BUFFER, name), constant(weight.scales, Role.BUFFER)]
