"""Two nodes that stand in a graph only between its frontend and its cut.

Neither is in the registry of ops, so no target and no file ever meets one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.ir.builder import current
from graphwright.ir.graph import Node, Value
from graphwright.ir.infer import infer_node
from graphwright.ir.registry import Op
from graphwright.ir.types import Array, Type


def _pass_on(x: Array, *, path: str, call: int, index: int) -> Array:
    return x


def _refuse(*operands: Array, types: Sequence[Type], reason: str) -> Any:
    raise UnsupportedError(reason)


MARK = Op("Mark", _pass_on, types=lambda x, **_: [x.type], effect=True)
GAP = Op("Gap", _refuse, types=lambda *_, types, **__: types, random=True)


def mark(x: Value, path: str, call: int, index: int) -> Value:
    """``x``, as one result of one call of a module. No pass moves, merges or removes it."""
    return _append(MARK, [x], path=path, call=call, index=index).output


def gap(operands: Sequence[Value], types: Sequence[Type], reason: str) -> list[Value]:
    """The results of something that cannot be converted, and so has to be cut off."""
    return _append(GAP, operands, types=tuple(types), reason=reason).outputs


def _append(op: Op, operands: Sequence[Value], **attrs: Any) -> Node:
    builder = current()
    node = Node(builder.graph, op, operands, attrs, builder.origin)
    infer_node(node)
    builder.graph.nodes.append(node)
    builder.notice(node.outputs)
    return node
