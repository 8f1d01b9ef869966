"""Names for members and variables. Targets share the reserved ones, so that their keys agree."""

from __future__ import annotations

import builtins
import keyword
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from graphwright.emitters.names import Namespace, identifier
from graphwright.emitters.program import tree as t
from graphwright.emitters.structure.weights import PADDLE_SLOT, weight_path
from graphwright.emitters.templates import list_templates
from graphwright.emitters.tensorflow_names import is_tensor_name, own_layer
from graphwright.ir import Node, Value

_MODULE_ATTRIBUTES = """
    add_module apply bfloat16 buffers call_super_init children compile cpu cuda double
    dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter
    get_submodule half ipu load_state_dict modules mtia named_buffers named_children named_modules
    named_parameters parameters register_backward_hook register_buffer register_forward_hook
    register_forward_pre_hook register_full_backward_hook register_full_backward_pre_hook
    register_load_state_dict_post_hook register_load_state_dict_pre_hook register_module
    register_parameter register_state_dict_post_hook register_state_dict_pre_hook requires_grad_
    set_extra_state set_submodule share_memory state_dict to to_empty train training type xpu
    zero_grad T_destination"""

_SLOT = re.compile(r"[._/](weights?|bias|kernel|scale|gamma|[wb](_\d+)?)$")
_BARE_SLOT = re.compile(r"[wb]|weight|bias|scale|(coefficient|intercepts)\d*", re.IGNORECASE)

_VARIABLE_LIMIT = 24
_LONG_LIFE = 12
"""A tensor that lives through more statements than this is not called ``x``."""
_NEVER_X = re.compile(
    r"mask|positions|indices|angles|cos|sin|query|key|value|\w+_gate|candidate|cell"
)


@cache
def reserved_locals() -> frozenset[str]:
    helpers = (name.partition(".")[0] for name in list_templates("*/helpers") if ".py" in name)
    file_level = ["self", "torch", "nn", "math", "load", "load_file", "model"]
    ambiguous = ["l", "I", "O"]
    interactive = ["exit", "quit", "help", "copyright", "credits", "license"]
    python = [*keyword.kwlist, *dir(builtins), *interactive]
    return frozenset([*python, *helpers, *file_level, *ambiguous])


def member_namespace() -> Namespace:
    return Namespace([*keyword.kwlist, *_MODULE_ATTRIBUTES.split()])


def is_anonymous(name: str) -> bool:
    """Whether an exporter made the name up."""
    made_up = r"onnx::|val_\d|/.*_output_\d|(?i:const(ant)?)(_fold_opt)?_+\d+$|jax2tf_"
    return not re.search("[A-Za-z]", name) or bool(re.match(made_up, name))


def member_name(node: Node | None, weights: list[Value], fallback: str, is_layer: bool) -> str:
    """What the model calls a member: by its weights, or else by the scope of its node.

    A weight that is named only for its layer gets ``fallback``, which is its role, after that.
    """
    names = [".".join(weight_path(weight)) or weight.name for weight in weights]
    for name in names:
        if is_anonymous(name) or _is_named_for_operation(name):
            continue
        if not is_layer:
            return identifier(PADDLE_SLOT.sub(f"_{fallback}", name), fallback)
        if not _BARE_SLOT.fullmatch(stem := _SLOT.sub("", name)):
            return identifier(stem, fallback)
    if node is None:
        return fallback
    if layer := own_layer(node, weights):
        return identifier(layer if is_layer else f"{layer}_{fallback}", fallback)
    scope = "_".join(level.name for level in node.origin.scope) if is_layer else ""
    return identifier(scope, fallback)


def _is_named_for_operation(name: str) -> bool:
    return is_tensor_name(name) and bool(re.search(r";|:\d+$|ReadVariableOp", name))


def variable_name(text: str, fallback: str) -> str:
    """An identifier, without what TensorFlow puts around the name of every input."""
    return identifier(re.sub(r"^serving_default_|:0$", "", text), fallback, _VARIABLE_LIMIT)


def _steps(block: list[t.Statement]) -> Iterator[t.Statement]:
    """Each statement in order, and a loop once more after its block."""
    for statement in block:
        yield statement
        for inner in statement.blocks:
            yield from _steps(inner)
        if isinstance(statement, t.For | t.While):
            yield statement


def _lifetimes(body: list[t.Statement]) -> dict[t.Variable, int]:
    """The position of the last step that needs each variable."""
    first: dict[t.Variable | t.Statement, int] = {}
    last: dict[t.Variable, int] = {}
    for position, statement in enumerate(_steps(body), 1):
        start = first.setdefault(statement, position)
        needed = [*statement.reads, *statement.targets]
        if start < position:  # The next turn needs whatever came from outside the loop.
            used = (v for part in t.walk([statement]) for v in (*part.reads, *part.targets))
            needed = [variable for variable in used if first.get(variable, 0) <= start]
        last.update(dict.fromkeys(needed, position))
        for target in statement.targets:
            first.setdefault(target, position)
    return last


def name_variables(module: t.Class, hints: dict[t.Variable, str]) -> None:
    """Give each variable a name that is free for as long as it lives.

    ``hints`` remembers the names that variables came with, so that this can be run again.
    """
    last = _lifetimes(module.body)
    read = {variable for statement in t.walk(module.body) for variable in statement.reads}
    names, named = Namespace(reserved_locals()), set[t.Variable]()
    endings: dict[int, list[t.Variable]] = defaultdict(list)

    def give(variable: t.Variable, position: int) -> None:
        hint, end = hints.setdefault(variable, variable.name), last.get(variable, 0)
        is_plain = not variable.telling and not (position and _NEVER_X.fullmatch(hint))
        if is_plain and end - position <= _LONG_LIFE and "x" not in names:
            hint = "x"
        variable.name = names.claim(hint)
        named.add(variable)
        endings[end].append(variable)

    for parameter in module.parameters:
        give(parameter, 0)
    for position, statement in enumerate(_steps(module.body), 1):
        for variable in endings.pop(position, []):
            names.release(variable.name)
        for target in statement.targets:
            if target not in read:
                target.name = "_"
            elif target not in named:
                give(target, position)
