"""Marking the results of modules, so that a traced graph can be cut at them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from graphwright.frontends.torch.aten.registry import lowers
from graphwright.frontends.torch.export.interpreter import scope_of
from graphwright.ir import marks
from graphwright.ir.modules import Work, module_calls
from graphwright.runtime.torch import Tensor

torch.library.define("graphwright::mark", "(Tensor x, str path, int call, int index) -> Tensor")
torch.library.register_fake("graphwright::mark", lambda x, *_: torch.empty_like(x))
mark = torch.fx.node.has_side_effect(torch.ops.graphwright.mark.default)
"""Takes a tensor, and the path, call and index of the module's result that it is."""


@lowers("graphwright::mark")
def _mark(x: Tensor, path: str, call: int, index: int) -> Tensor:
    return Tensor.from_value(marks.mark(x.value, path, call, index))


@contextmanager
def unwinding() -> Iterator[None]:
    """Restore export's stack of modules after the block. An exception leaves entries on it."""
    entered = getattr(getattr(get_proxy_mode(), "tracer", None), "module_stack", {})
    depth = len(entered)
    try:
        yield
    finally:
        while len(entered) > depth:
            entered.popitem()


def mark_program(program: Any, paths: Iterable[str]) -> None:
    """Mark the results of these modules in an exported program, by what its nodes record."""
    graph = program.graph
    for path in paths:
        nodes = [node for node in graph.nodes if node.op == "call_function"]
        works = [Work(scope_of(node, {}), _tensors_read(node), [node]) for node in nodes]
        given = set(program.graph_signature.user_inputs)
        inputs = [node for node in graph.find_nodes(op="placeholder") if node.name in given]
        calls = module_calls(path, works, inputs, graph.output_node().all_input_nodes)
        for call, results in enumerate(calls):
            for index, node in enumerate(filter(_is_tensor, results)):
                _insert_mark(program, node, (path, call, index))
    program.graph_module.recompile()


def _is_tensor(node: Any) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _tensors_read(node: Any) -> list[Any]:
    is_size = isinstance(node.meta.get("val"), torch.SymInt | int)
    return [] if is_size else list(node.all_input_nodes)


def _insert_mark(program: Any, node: Any, place: tuple[str, int, int]) -> None:
    with program.graph.inserting_after(node):
        marked = program.graph.call_function(mark, (node, *place))
    marked.meta = dict(node.meta)
    node.replace_all_uses_with(marked, lambda user: user is not marked)
    for spec in program.graph_signature.output_specs:
        if spec.arg.name == node.name:
            spec.arg.name = marked.name
