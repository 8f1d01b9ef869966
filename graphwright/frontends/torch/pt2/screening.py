"""Checking a serialised program for everything that torch would import, call or compile.

torch resolves a node's target to any callable that it can reach, pastes names into Python that it
executes, imports the modules that a tree spec mentions, and executes the guards' code.
"""

from __future__ import annotations

import json
import re
from typing import Any

from graphwright.errors import ModelError

_OPERATORS = re.compile(
    r"""
    torch\.ops\.(aten|prims)\.(?!from_file\.|save\.)\w+\.\w+
    | torch\.ops\.higher_order\.
      (cond|while_loop|scan|map_impl|wrap_with_set_grad_enabled|wrap_with_autocast)
    | _operator\.
      (eq|ne|le|ge|lt|gt|neg|pos|mul|add|sub|floordiv|mod|pow|truediv|and_|or_|[lr]shift|getitem)
    | math\.(trunc|floor|ceil)
    | torch\.(sym_(not|int|float|ite|max|min|sqrt)|_sym_sqrt)
    """,
    re.VERBOSE,
)
_IDENTIFIER = re.compile(r"\w*")
_LABEL = re.compile(r"[\w .:/+-]*")
"""Text that cannot end the quotes that torch puts round it."""

_LABELS = {"parameter_name", "buffer_name", "tensor_constant_name", "fqn", "torch_version"}
_KEPT_METADATA = ("nn_module_stack", "stack_trace", "torch_fn")
_CPU = {"type": "cpu", "index": None}


def screen(program: dict[str, Any]) -> dict[str, Any]:
    """A copy of the program's JSON that is safe to deserialise, once its sizes are built."""
    program["graph_module"].pop("treespec_namedtuple_fields", None)
    # The key of a range may be a size such as 2*s0, which torch only looks up.
    ranges = {key: _screen(x, "", False) for key, x in program["range_constraints"].items()}
    rest = _screen(program | {"guards_code": [], "range_constraints": {}}, "", False)
    return {**rest, "range_constraints": ranges}


def _screen(item: Any, key: str, in_call: bool) -> Any:
    """``item`` stands under ``key``. ``in_call`` says that it is an argument of a node."""
    if key == "metadata":
        return {name: str(item[name]) for name in _KEPT_METADATA if name in item}
    if key in ("device", "as_device"):
        return dict(_CPU)
    if isinstance(item, list):
        return [_screen(part, key, in_call) for part in item]
    if isinstance(item, dict):
        in_call = key == "nodes" or (in_call and key != "graph")
        return {_plain(name): _screen(part, name, in_call) for name, part in item.items()}
    if not isinstance(item, str) or key == "expr_str":
        return item
    if key in ("in_spec", "out_spec"):
        protocol, tree = json.loads(item)
        return json.dumps([protocol, _builtin_tree(tree)])
    if key in ("target", "as_operator"):
        if not _OPERATORS.fullmatch(item):
            raise ModelError(f"it calls {item!r}, which is not one of torch's own tensor operators")
        return item
    if key in ("as_string", "as_strings"):
        return item if in_call else _plain(item, _LABEL)  # torch writes an argument with repr.
    return _plain(item, _LABEL if key in _LABELS or key.startswith("as_float") else _IDENTIFIER)


def _plain(text: str, form: re.Pattern[str] = _IDENTIFIER) -> str:
    if not form.fullmatch(text):
        raise ModelError(f"torch would compile its text {text[:80]!r} as Python")
    return text


def _builtin_tree(tree: dict[str, Any]) -> dict[str, Any]:
    """The same nesting in dicts, lists and tuples, which need no import."""
    kind, context = tree["type"], tree["context"]
    children = [_builtin_tree(child) for child in tree["children_spec"]]
    if kind is None:
        return {"type": None, "context": None, "children_spec": []}
    if kind == "collections.defaultdict":
        keys = context["dict_context"]
    else:
        keys = None if kind == "collections.namedtuple" else json.loads(context)
    if isinstance(keys, list) and len(keys) == 2 and isinstance(keys[0], list):
        keys = keys[0]  # A dataclass lists its fields, and then those that are None.
    if isinstance(keys, list) and len(keys) == len(children):
        keys = [key if isinstance(key, int) else _plain(str(key), _LABEL) for key in keys]
        return {"type": "builtins.dict", "context": json.dumps(keys), "children_spec": children}
    kind = kind if kind == "builtins.list" else "builtins.tuple"
    return {"type": kind, "context": "null", "children_spec": children}
