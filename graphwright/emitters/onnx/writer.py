"""A lowered graph as a ModelProto. Its constants are kept apart, so that nothing copies them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from graphwright.emitters.half import stored
from graphwright.emitters.names import Namespace
from graphwright.emitters.onnx import signature
from graphwright.emitters.onnx.adapters.control import size_check
from graphwright.emitters.onnx.calls import Call
from graphwright.emitters.onnx.lowering import OpsetGraph
from graphwright.emitters.onnx.schemas import find_schema
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, Node, Role, Scope, Value, constant, state
from graphwright.ir.infer import SMALL
from graphwright.ir.names import module_path
from graphwright.ir.ports import repeated_sizes
from graphwright.ir.types import STRING, Array, fixed_sizes

_OLDEST_IR = 4
"""Before this IR version, every initializer had to be an input too."""

_IR_OF_DTYPES = {
    TensorProto.FLOAT8E4M3FN: 9,
    TensorProto.UINT4: 10,
    TensorProto.FLOAT4E2M1: 11,
    TensorProto.FLOAT8E8M0: 12,
    TensorProto.UINT2: 13,
    TensorProto.INT2 + 1: 14,
}
"""The first dtype code that each IR version added."""


def write_model(
    lowered: OpsetGraph, *, half: bool = False
) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """The model without initializers, and the arrays that they are to hold.

    With ``half``, weights are float16, and the graph starts with a Cast of each.
    """
    graph, writer = lowered.graph, _Writer(lowered, half)
    imports = [helper.make_opsetid("", lowered.opset)]
    model = onnx.ModelProto(
        producer_name="graphwright",
        opset_import=imports,
        doc_string=graph.doc or None,
        domain=graph.domain or None,
        model_version=graph.version or None,
        graph=onnx.GraphProto(doc_string=graph.graph_doc or None),
    )
    recorded = {state.METADATA_KEY: state.to_json(graph.state)} if graph.state else {}
    helper.set_model_props(model, graph.metadata | recorded)
    domains = dict(sorted({(x.domain, x.version) for x in lowered.calls.values() if x.domain}))
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in domains.items())
    model.graph.name = graph.name or "model"
    model.graph.input.extend(signature.model_inputs(graph))
    model.graph.output.extend(signature.model_outputs(graph))
    writer.write_main(model.graph)
    # Only a value that no op touches can have a dtype that is newer than the opset.
    code = max(helper.np_dtype_to_tensor_dtype(v.dtype) for v in graph.inputs + graph.outputs)
    for_dtypes = [version for first, version in _IR_OF_DTYPES.items() if code >= first]
    model.ir_version = max(_OLDEST_IR, helper.find_min_ir_version_for(imports), *for_dtypes)
    return model, writer.arrays


class _Writer:
    """All constants are initializers of the main graph, which subgraphs can read."""

    def __init__(self, lowered: OpsetGraph, half: bool) -> None:
        self.lowered, self.half = lowered, half
        self.widened: dict[str, str] = {}
        self.arrays: dict[str, Array] = {}
        nodes = list(lowered.graph.walk())
        values = (value for node in nodes for value in node.operands + node.outputs)
        self.value_names = Namespace(expected=(value.name for value in values))
        # Of the nodes that one source node became, the last keeps its name.
        self.namesakes = {node.origin.name: node for node in nodes}
        self.node_names = Namespace(expected=self.namesakes)
        self.names: dict[Value, str] = {}
        self.literals: dict[Any, str] = {}
        self.size_arithmetic: ChainMap[Any, str] = ChainMap()

    def write_main(self, proto: onnx.GraphProto) -> None:
        graph = self.lowered.graph
        self.names.update({value: value.name for value in graph.inputs})
        owners = {value.name: value for value in graph.inputs}
        for name, value in zip(graph.output_names, graph.outputs):
            if owners.setdefault(name, value) is not value:
                raise UnsupportedError(f"ONNX cannot give two values the one name {name!r}")
            if value.producer in self.lowered.calls:
                self.names.setdefault(value, name)
        self.value_names.taken.update(owners)
        for value in graph.constants:
            if value.role is not Role.LITERAL:
                self.names[value] = self.value_names.claim(value.name, "weight")
        for repeat in repeated_sizes(graph):
            self._write_inner(proto, size_check(repeat))
        self._write_nodes(graph, proto)
        for name, value in owners.items():
            if self.names.get(value) != name:
                self._add(proto, Call("Identity", [value]), [name])
        if self.widened:
            nodes = [self._cast(*names) for names in self.widened.items()] + list(proto.node)
            del proto.node[:]
            proto.node.extend(nodes)

    def _cast(self, narrow: str, wide: str) -> onnx.NodeProto:
        name = self.node_names.claim("", "Cast")
        return helper.make_node("Cast", [narrow], [wide], name, to=TensorProto.FLOAT)

    def _write_subgraph(self, graph: Graph, proto: onnx.GraphProto, name: str) -> None:
        assert graph.owner is not None
        proto.name = graph.name or name
        # ONNX wants a result even of a node that is there only for the checks inside it.
        fillers = [] if graph.owner.outputs else [constant(np.float32(0))]
        if graph.failure is not None:
            for value in graph.owner.outputs + fillers:
                self._write_failure(graph.failure, value, proto)
            return
        for value in graph.inputs:
            self.names[value] = self.value_names.claim(value.name, "carried")
            proto.input.append(_declare(self.names[value], value))
        self.size_arithmetic = self.size_arithmetic.new_child()
        self._write_nodes(graph, proto)
        self.size_arithmetic = self.size_arithmetic.parents
        # Each output must come from a node of the subgraph, and be returned once.
        unreturned = {name for node in proto.node for name in node.output}
        for value in graph.outputs + fillers:
            result = self._name(value)
            if result not in unreturned:
                result = self._write_inner(proto, Call("Identity", [value]))
            unreturned.discard(result)
            proto.output.append(_declare(result, value))

    def _write_failure(self, message: str, like: Value, proto: onnx.GraphProto) -> None:
        """An output of a branch that cannot run: an item from beyond the end of a table."""
        shape = [1] * (1 + (like.rank if like.has_rank else 0))
        table = np.full(shape, "" if like.dtype == STRING else 0, like.dtype)
        call = Call("Gather", [constant(table), constant(np.int64(1))], message=message)
        proto.output.append(signature.declare(self._write_inner(proto, call), like.type, None))

    def _write_nodes(self, graph: Graph, proto: onnx.GraphProto) -> None:
        for node in graph.nodes:
            if node in self.lowered.expansions:
                self._write_expansion(node, proto)
                continue
            call = self.lowered.calls[node]
            for value in node.outputs:
                if value not in self.names:
                    self.names[value] = self.value_names.claim(value.name, call.kind.lower())
            outputs = [self.names[value] for value in node.outputs]
            name = node.origin.name
            if name and self.namesakes[name] is not node:
                name = f"{name}/{call.kind}"
            start = len(proto.node)
            self._add(proto, call, outputs or [self.value_names.claim("", "unused")], name)
            if node.origin.scope and not name.startswith("/"):  # Such a name tells its modules.
                for written in proto.node[start:]:
                    _record_scope(written, node.origin.scope)

    def _write_expansion(self, node: Node, proto: onnx.GraphProto) -> None:
        """Put in the arithmetic of a Dims node, but for the steps that are already there."""
        expansion = self.lowered.expansions[node]
        self.names.update(zip(expansion.graph.inputs, map(self._name, node.inputs)))
        for step in expansion.graph.nodes:
            self.names[step.output] = self._write_once(proto, expansion.calls[step])
        self.names[node.output] = self._name(expansion.graph.outputs[0])

    def _write_once(self, proto: onnx.GraphProto, call: Call) -> str:
        """As ``_write_inner``, unless an equal node is in reach."""
        key = (call.kind, *self._operands(proto, call), *call.attrs.items())
        if key not in self.size_arithmetic:
            self.size_arithmetic[key] = self._write_inner(proto, call)
        return self.size_arithmetic[key]

    def _operands(self, proto: onnx.GraphProto, call: Call) -> list[str]:
        return [
            self._write_once(proto, x) if isinstance(x, Call) else self._name(x)
            for x in call.inputs
        ]

    def _write_inner(self, proto: onnx.GraphProto, call: Call) -> str:
        """Add a node that stands for none of the graph's, and return the name of its result."""
        name = self.value_names.claim("", call.kind.lower())
        self._add(proto, call, [name])
        return name

    def _add(
        self, proto: onnx.GraphProto, call: Call, outputs: Sequence[str], name: str = ""
    ) -> None:
        inputs = self._operands(proto, call)
        name = self.node_names.claim(call.message or name, call.kind)
        node = proto.node.add(op_type=call.kind, name=name, input=inputs, output=outputs)
        if call.message not in ("", name):  # Two nodes cannot have one name.
            node.doc_string = call.message
        if call.domain:
            node.domain = call.domain
            node.attribute.extend(helper.make_attribute(*pair) for pair in call.attrs.items())
            return
        schema = find_schema(call.kind, self.lowered.opset)
        assert schema is not None
        for key, attr in call.attrs.items():
            if isinstance(attr, Graph):
                holder = node.attribute.add(name=key, type=AttributeProto.GRAPH)
                self._write_subgraph(attr, holder.g, key)
            else:
                node.attribute.append(_attribute(key, attr, schema.attr_types[key]))

    def _name(self, value: Value | None) -> str:
        """What a node reads ``value`` by. Equal small literals share an initializer."""
        if value is None:
            return ""
        if (data := value.data) is None:
            return self.names[value]
        if value not in self.names:
            key: Any = value
            if value.role is Role.LITERAL and data.size <= SMALL and data.dtype != STRING:
                key = (data.dtype, data.shape, data.tobytes())
            if key not in self.literals:
                self.literals[key] = self.value_names.claim(value.name, "constant")
            self.names[value] = self.literals[key]
        name = self.names[value]
        if name not in self.arrays:
            self.arrays[name] = stored(value, self.half)
            if self.arrays[name].dtype != data.dtype:
                self.widened[name] = self.value_names.claim("", f"{name}_float")
        return self.widened.get(name, name)


def _record_scope(node: onnx.NodeProto, scope: Sequence[Scope]) -> None:
    """Note a node's modules as PyTorch's exporter does: the root first, and the op last."""
    paths = [module_path(scope[: depth + 1]) for depth in range(len(scope))]
    classes = [level.class_name for level in scope]
    for key, names in (("name_scopes", paths), ("class_hierarchy", classes)):
        node.metadata_props.add(key=f"pkg.torch.onnx.{key}", value=repr(["", *names, node.op_type]))
    if any(calls := [level.call for level in scope]):
        node.metadata_props.add(key="pkg.graphwright.calls", value=repr(calls))


def _declare(name: str, value: Value) -> onnx.ValueInfoProto:
    return signature.declare(name, value.type, fixed_sizes(value.type))


def _attribute(key: str, attr: Any, type_: int) -> AttributeProto:
    """The schema decides the type, whichever kind of number the IR holds."""
    number = int if type_ in (AttributeProto.INT, AttributeProto.INTS) else float
    if type_ in (AttributeProto.INT, AttributeProto.FLOAT):
        attr = number(attr)
    elif type_ in (AttributeProto.INTS, AttributeProto.FLOATS):
        attr = list(map(number, attr))
    elif type_ == AttributeProto.TENSOR:
        attr = numpy_helper.from_array(np.atleast_1d(attr))
    return helper.make_attribute(key, attr)
