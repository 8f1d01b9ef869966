"""Finding the buffers that an exported program writes to, which are its state."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def written_buffers(program: Any) -> list[str]:
    """Their paths. A program either returns their new values, or writes to them or their views."""
    from torch.export.graph_signature import InputKind

    signature = program.graph_signature
    placeholders = zip(program.graph.find_nodes(op="placeholder"), signature.input_specs)
    stored = (InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
    viewed = {node: spec.target for node, spec in placeholders if spec.kind in stored}
    written = dict.fromkeys(signature.buffers_to_mutate.values())
    for node in program.graph.nodes:
        for operand, is_written in _aliased(node):
            if operand in viewed:
                viewed[node] = viewed[operand]
                written |= {viewed[operand]: None} if is_written else {}
    return list(written)


def _aliased(node: Any) -> Iterator[tuple[Any, bool]]:
    """Each operand whose memory the node's result may share, and whether the node writes to it."""
    if not hasattr(node.target, "_schema"):  # Such as the item of a list of views.
        is_item = getattr(node.target, "__name__", "") == "getitem"
        yield from ((operand, False) for operand in node.all_input_nodes * is_item)
        return
    arguments = node.target._schema.arguments
    given = dict(zip((argument.name for argument in arguments), node.args)) | node.kwargs
    for argument in arguments:
        operand = given.get(argument.name)
        if argument.alias_info is not None and hasattr(operand, "all_input_nodes"):
            yield operand, argument.alias_info.is_write
