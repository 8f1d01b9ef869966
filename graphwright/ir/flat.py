"""A graph as flat tables: plain lists, dicts, strings and numbers, with the arrays beside them.

Values and nodes refer to each other, so pickling them as they are recurses once for each node.
Here they refer to rows by number. The tables hold no code, and JSON can store them.

They are also the content of a ``.gw`` file, so a change here is a change to docs/gw-format.md.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.ir import dims
from graphwright.ir.dims import Dim, Sym
from graphwright.ir.graph import Graph, Node, Origin, Role, Scope, Value
from graphwright.ir.guards import Guard
from graphwright.ir.state import State
from graphwright.ir.types import Array, DType, OptionalType, SequenceType, TensorType, dtype_named

_OPTIONAL_KEYS = ("graph_doc", "domain", "version", "opset")
"""The fields of a graph that are left out while they are empty."""

Tables = dict[str, Any]

_PLAIN = frozenset({type(None), bool, int, float, str})
_RECORDS = {
    record.__name__: record
    for record in (TensorType, SequenceType, OptionalType, Guard, Origin, Scope)
}


def flatten(graph: Graph) -> tuple[Tables, list[Array]]:
    """The tables of a whole graph, and the arrays that they refer to, which are not copied."""
    writer = _Writer()
    main = writer.graph(graph)
    return {"sizes": writer.sizes, "values": writer.values, "graph": main}, writer.arrays


def unflatten(tables: Tables, arrays: list[Array]) -> Graph:
    """The graph that ``flatten`` was given. Its fresh symbols are new, so they clash with none."""
    return _Reader(tables, arrays).graph(tables["graph"])


def flatten_item(item: Any) -> tuple[Tables, list[Array]]:
    """``flatten`` for anything that a graph can hold, such as a list of graphs and guards."""
    writer = _Writer()
    flat = writer._item(item)
    return {"sizes": writer.sizes, "values": writer.values, "item": flat}, writer.arrays


def unflatten_item(tables: Tables, arrays: list[Array]) -> Any:
    """The item that ``flatten_item`` was given."""
    return _Reader(tables, arrays)._item(tables["item"])


@cache
def _dtype_name(dtype: DType) -> str:
    """The name is cached, since NumPy computes it slowly on each access."""
    return str(dtype.name)


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.sizes: list[list[Any]] = []
        self.values: list[list[Any]] = []
        self._rows: dict[Value | Sym | dims.Atom, int] = {}

    def graph(self, graph: Graph) -> Tables:
        return {
            "name": graph.name,
            "doc": graph.doc,
            "metadata": dict(graph.metadata),
            **({"is_layer_list": True} if graph.is_layer_list else {}),
            **{key: item for key in _OPTIONAL_KEYS if (item := getattr(graph, key))},
            **({"state": [list(map(self._item, x)) for x in graph.state]} if graph.state else {}),
            "failure": graph.failure,
            "inputs": [self._value(value) for value in graph.inputs],
            "nodes": [self._node(node) for node in graph.nodes],
            "outputs": [self._value(value) for value in graph.outputs],
            "output_names": list(graph.output_names),
            "output_dims": {name: list(sizes) for name, sizes in graph.output_dims.items()},
        }

    def _node(self, node: Node) -> Tables:
        return {
            "op": node.kind,
            "inputs": [None if value is None else self._value(value) for value in node.inputs],
            "attrs": {name: self._item(attr) for name, attr in node.attrs.items()},
            "outputs": [self._value(value) for value in node.outputs],
            "origin": self._item(node.origin),
            "guards": self._item(node.guards),
            "stale": node.stale,
        }

    def _value(self, value: Value) -> int:
        if value not in self._rows:
            self._rows[value] = len(self.values)
            fields = (value.type, value.name, value.data, value.role, value.contents)
            self.values.append([self._item(field) for field in fields])
        return self._rows[value]

    def _size(self, size: Sym | dims.Atom) -> int:
        """The row of a polynomial or an atom, which comes after the rows that it refers to."""
        if size not in self._rows:
            if isinstance(size, Sym):
                row = ["sum", *([factor, *map(self._size, atoms)] for atoms, factor in size.terms)]
            else:
                row = [size.kind, *map(self._item, size.args or [size.name])]
            self._rows[size] = len(self.sizes)
            self.sizes.append(row)
        return self._rows[size]

    def _item(self, item: Any) -> Any:
        """A plain value as it is, and anything else as a list that starts with a tag."""
        if type(item) in _PLAIN:
            return item
        if type(item) in _RECORDS.values():
            return [type(item).__name__, *map(self._item, vars(item).values())]
        if isinstance(item, np.generic):
            return ["scalar", self._item(np.asarray(item))]
        if isinstance(item, int | float | str):
            return item
        if isinstance(item, tuple | list):
            return ["tuple" if isinstance(item, tuple) else "list", *map(self._item, item)]
        if isinstance(item, Sym):
            return ["size", self._size(item)]
        if isinstance(item, np.dtype):
            return ["dtype", _dtype_name(item)]
        if isinstance(item, np.ndarray):
            if item.dtype == object:
                return ["objects", self._item(item.shape), *map(self._item, item.flat)]
            self.arrays.append(item)
            return ["array", len(self.arrays) - 1]
        if isinstance(item, bytes):
            return ["bytes", item.hex()]
        if isinstance(item, Role):
            return ["role", item.value]
        if isinstance(item, Graph):
            return ["graph", self.graph(item)]
        raise UnsupportedError(f"cannot store an attribute of type {type(item).__name__}")


class _Reader:
    def __init__(self, tables: Tables, arrays: list[Array]) -> None:
        self._arrays = arrays
        self._sizes: list[Dim] = []
        for kind, *parts in tables["sizes"]:
            self._sizes.append(self._size(kind, parts))
        self._values = [self._value(row) for row in tables["values"]]

    def graph(self, table: Tables) -> Graph:
        graph = Graph(table["name"])
        graph.doc, graph.failure = table["doc"], table["failure"]
        graph.metadata = dict(table["metadata"])
        graph.is_layer_list = table.get("is_layer_list", False)
        for key in table.keys() & _OPTIONAL_KEYS:
            setattr(graph, key, table[key])
        graph.inputs = [self._values[row] for row in table["inputs"]]
        graph.nodes = [self._node(graph, node) for node in table["nodes"]]
        graph.set_outputs([self._values[row] for row in table["outputs"]], table["output_names"])
        graph.output_dims = {name: tuple(sizes) for name, sizes in table["output_dims"].items()}
        graph.state = [State(*map(self._item, row)) for row in table.get("state", ())]
        return graph

    def _node(self, graph: Graph, table: Tables) -> Node:
        from graphwright.ir.registry import lookup  # A warm start reads no node.

        inputs = [None if row is None else self._values[row] for row in table["inputs"]]
        attrs = {name: self._item(attr) for name, attr in table["attrs"].items()}
        node = Node(graph, lookup(table["op"]), inputs, attrs, self._item(table["origin"]))
        node.outputs = [self._values[row] for row in table["outputs"]]
        node.guards, node.stale = self._item(table["guards"]), table["stale"]
        for value in node.outputs:
            value.producer = node
        return node

    def _value(self, row: list[Any]) -> Value:
        type_, name, data, role, contents = map(self._item, row)
        value = Value(type_, name)
        value.data, value.role, value.contents = data, role, contents
        return value

    def _size(self, kind: str, parts: list[Any]) -> Dim:
        if kind == "symbol":
            return dims.fresh() if dims.is_fresh(parts[0]) else dims.symbol(parts[0])
        if kind == "sum":
            terms = (c * dims.product(self._sizes[row] for row in rows) for c, *rows in parts)
            return sum(terms, start=0)
        return dims.FUNCTIONS[kind](*map(self._item, parts))

    def _item(self, item: Any) -> Any:
        if not isinstance(item, list):
            return item
        if item[0] in _RECORDS:
            return _RECORDS[item[0]](*map(self._item, item[1:]))
        match item:
            case ["tuple", *items]:
                return tuple(map(self._item, items))
            case ["list", *items]:
                return list(map(self._item, items))
            case ["size", row]:
                return self._sizes[row]
            case ["dtype", name]:
                return dtype_named(name)
            case ["array", index]:
                return self._arrays[index]
            case ["scalar", array]:
                return self._item(array)[()]
            case ["objects", shape, *items]:
                return np.array(list(map(self._item, items)), object).reshape(self._item(shape))
            case ["bytes", text]:
                return bytes.fromhex(text)
            case ["role", name]:
                return Role(name)
            case ["graph", table]:
                return self.graph(table)
        raise UnsupportedError(f"cannot read a stored item of the kind {item[0]!r}")
