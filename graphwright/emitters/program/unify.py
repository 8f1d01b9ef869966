"""Giving equal modules one class. The numbers in which they differ become its arguments."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from graphwright.emitters.names import Namespace
from graphwright.emitters.program import naming
from graphwright.emitters.program import tree as t
from graphwright.ir import Value

Column = tuple[t.Expr, ...]
"""What each instance has in one hole: a place for a number, in which instances may differ."""

_WINDOW = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "bias": True}
_CONVOLUTION = (("in_channels", "out_channels", "kernel_size"), _WINDOW)
_SIGNATURES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "Conv": _CONVOLUTION,
    "ConvTranspose": (_CONVOLUTION[0], _WINDOW | {"output_padding": 0}),
    "Linear": (("in_features", "out_features"), {"bias": True}),
    "QuantizedLinear": (("in_features", "out_features"), {"bias": True}),
    "QuantConv": _CONVOLUTION,
    "QuantConvTranspose": (_CONVOLUTION[0], {"bias": True}),
    "QuantLinear": (("in_features", "out_features"), {"bias": True}),
    "quantize": (("x", "scale", "zero_point"), {}),
    "fake_quantize": (("x", "scale", "zero_point"), {}),
    "PReLU": (("channels",), {}),
    "pad": (("size", "padding"), {}),
    "Embedding": (("count", "width"), {}),
    "QuantizedEmbedding": (("count", "width"), {}),
    "BatchNorm": (("channels",), {}),
    "LayerNorm": (("width",), {}),
    "RMSNorm": (("width",), {}),
    "GroupNorm": (("groups", "channels"), {}),
}
"""For the layers, what their positional arguments mean, and the defaults that are left out."""
_USUAL = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "output_padding": 0}
_USUAL |= {"squeeze_channels": 0}
"""The defaults of a class's own arguments. A flag or a layer's class defaults to the commonest."""


def _signature(call: t.Call) -> tuple[tuple[str, ...], dict[str, Any]]:
    function = call.function
    if isinstance(function, t.ClassName):
        module = function.module
        return tuple(x.name for x in module.arguments), module.defaults
    if isinstance(function, t.Attribute) and function.name == "register_buffer":
        return ("name", getattr(call.arguments[0], "value", "size")), {}
    if isinstance(function, t.Global):
        return _SIGNATURES.get(re.sub("[123]d$", "", function.name), ((), {}))
    return (), {}


def _with_defaults(expr: t.Expr) -> t.Expr:
    if not isinstance(expr, t.Call) or not (defaults := _signature(expr)[1]):
        return expr
    given = {item.name: item.value for item in expr.arguments if isinstance(item, t.Keyword)}
    positional = [item for item in expr.arguments if not isinstance(item, t.Keyword)]
    return expr.function(*positional, **defaults | given)


def _without_defaults(expr: t.Expr) -> t.Expr:
    if not isinstance(expr, t.Call):
        return expr
    usual = [t.Keyword(name, t.lift(value)) for name, value in _signature(expr)[1].items()]
    return replace(expr, arguments=tuple(item for item in expr.arguments if item not in usual))


def join_lists(module: t.Class) -> None:
    """Let each list of numbers in the constructor be one hole."""

    def join(expr: t.Expr) -> t.Expr:
        if isinstance(expr, t.Items) and expr.is_list:
            leaves = [part for part in expr.walk() if not isinstance(part, t.Items)]
            if len(leaves) > 1 and all(_is_hole(leaf, False) for leaf in leaves):
                return t.Numbers(expr.items, is_list=True)
        return expr.map(join)

    for statement in module.setup:
        statement.value = join(statement.value)


def add_layer(module: t.Class, name: str, layer: t.Expr, weights: dict[str, Value]) -> t.Member:
    """Give a class that is already lowered one more member."""
    name = _free_member_names(module).claim(name)
    member = t.Member(name, "layer", layer, weights, f"self.{name}")
    module.members.append(member)
    module.setup.append(t.Store(layer, place=member.access))
    return member


def _free_member_names(module: t.Class) -> Namespace:
    """A namespace in which the names of the members of ``module`` are taken."""
    names = naming.member_namespace()
    for name in dict.fromkeys(member.name.partition(".")[0] for member in module.members):
        names.claim(name)
    return names


def _is_hole(expr: t.Expr, in_constructor: bool) -> bool:
    """Whether instances may differ here. A layer's size may be a number or a pair of them."""
    if isinstance(expr, t.Numbers | t.LayerClass):
        return True
    if isinstance(expr, t.Items) and in_constructor and not expr.is_list and expr.items:
        return all(isinstance(item, t.Literal) and type(item.value) is int for item in expr.items)
    return isinstance(expr, t.Literal) and isinstance(expr.value, int | float)


def _fill(module: t.Class, fill: Callable[[t.Expr, str, bool], t.Expr]) -> None:
    """Replace each hole, in a fixed order. ``fill`` also gets its meaning and where it stands."""

    def visit(expr: t.Expr, meaning: str, in_constructor: bool) -> t.Expr:
        if _is_hole(expr, in_constructor):
            return fill(expr, meaning, in_constructor)
        if isinstance(expr, t.Call):
            meanings = iter(_signature(expr)[0])
            own = "activation" if isinstance(expr.function, t.LayerClass) else "size"
            function = visit(expr.function, own, in_constructor)
            usual = meaning if isinstance(next(iter(expr.arguments), None), t.Numbers) else "size"
            given = (visit(x, next(meanings, usual), in_constructor) for x in expr.arguments)
            return t.Call(function, tuple(given))
        if isinstance(expr, t.Binary) and expr.operator == "/":
            left = visit(expr.left, meaning, in_constructor)
            return t.Binary(left, "/", visit(expr.right, "divisor", in_constructor))
        if isinstance(expr, t.Repeat):
            return t.Repeat(visit(expr.item, meaning, True), visit(expr.count, "repeats", True))
        meaning = expr.name if isinstance(expr, t.Keyword) else meaning
        meaning = expr.flag if isinstance(expr, t.Conditional) else meaning
        return expr.map(lambda child: visit(child, meaning, in_constructor))

    for statement in module.setup:
        name = statement.place.rpartition(".")[2]
        statement.value = visit(statement.value, name if name.isidentifier() else "size", True)
    for statement in t.walk(module.body):
        statement.value = visit(statement.value, "size", False)


def outline(module: t.Class) -> tuple[Any, list[t.Expr]]:
    """A key that is equal for modules which differ in numbers at most, and those numbers."""
    numbers: list[t.Expr] = []
    variables = {variable: index for index, variable in enumerate(module.parameters)}

    def key(expr: t.Expr, in_constructor: bool) -> Any:
        if _is_hole(expr, in_constructor):
            numbers.append(expr)  # In the order in which ``_fill`` meets them.
            if isinstance(expr, t.Numbers | t.LayerClass):
                return type(expr)
            return float if isinstance(getattr(expr, "value", None), float) else int
        if isinstance(expr, t.Variable):
            return variables.setdefault(expr, len(variables))
        if isinstance(expr, t.Member | t.ClassName):
            return expr.access if isinstance(expr, t.Member) else expr
        plain = [x for x in vars(expr).values() if not isinstance(x, t.Expr | tuple)]
        absent = tuple(x is None for x in vars(expr).values())
        inner = (key(child, in_constructor) for child in expr.children)
        return (type(expr), *plain, absent, *inner)

    def keys(block: list[t.Statement], in_constructor: bool) -> Iterator[Any]:
        for s in block:
            value, targets = key(s.value, in_constructor), tuple(key(x, False) for x in s.targets)
            blocks = tuple(tuple(keys(inner, False)) for inner in s.blocks)
            yield type(s), s.place, value, targets, blocks

    module.substitute(_with_defaults)
    kinds = tuple(type(parameter.type) for parameter in module.parameters)
    return (kinds, tuple(keys(module.setup, True)), tuple(keys(module.body, False))), numbers


def generalize(module: t.Class, instances: list[list[t.Expr]]) -> list[list[t.Expr]]:
    """Make ``module`` serve every instance, and return the arguments that each one passes."""
    columns = [tuple(column) for column in zip(*instances)]
    varying = [column for column in dict.fromkeys(columns) if len(set(column)) > 1]
    formulas = _formulas(varying)
    names = Namespace(naming.reserved_locals())
    attributes = _free_member_names(module)
    defaults: dict[Column, t.Expr] = {}
    arguments: dict[Column, t.Variable] = {}
    kept: dict[Column, t.Code] = {}
    derived: dict[Column, t.Expr] = {}
    remaining = iter(columns)

    def fill(hole: t.Expr, meaning: str, in_constructor: bool) -> t.Expr:
        column = next(remaining)
        if column not in formulas:
            return hole
        if meaning == "divisor":  # A true division is the same by 10 as by 10.0.
            sizes = (
                x for x in formulas if _integers(x) == [getattr(y, "value", 0) for y in column]
            )
            column, meaning = next(sizes, column), "size"
        is_pad = meaning == "padding" and not in_constructor
        if is_pad and (pair := _difference(column, arguments)):
            if column not in kept:
                kept[column] = t.Code(f"self.{attributes.claim('extra_channels')}")
                derived[column] = pair[0] - pair[1]
            return kept[column]
        base, formula = (column, lambda x: x) if is_pad else formulas[column]
        if base not in arguments:
            if meaning == "size" and _annotation(base) == "float":
                meaning = "scale"
            arguments[base] = t.Variable(names.claim(meaning.rstrip("_0123456789")))
            if (default := _default(arguments[base].name, base)) is not None:
                defaults[base] = default
        if in_constructor:
            return formula(arguments[base])
        if base not in kept:
            kept[base] = t.Code(f"self.{attributes.claim(arguments[base].name)}")
        return formula(kept[base])

    _fill(module, fill)
    module.substitute(_without_defaults)
    stored = arguments | derived
    module.setup[:0] = [t.Store(stored[base], place=kept[base].text) for base in kept]
    ordered = sorted(arguments, key=defaults.__contains__)
    module.arguments = [arguments[column] for column in ordered]
    module.annotations = [_annotation(column) for column in ordered]
    module.defaults = {arguments[column].name: value for column, value in defaults.items()}
    return [
        [t.Keyword(arguments[x].name, x[index]) if x in defaults else x[index] for x in ordered]
        for index in range(len(instances))
    ]


def _default(name: str, column: Column) -> t.Expr | None:
    """The value that calls may leave out, if there is one that some instance has."""
    if isinstance(column[0], t.LayerClass) or _annotation(column) == "bool":
        return Counter(column).most_common(1)[0][0]
    usual = t.Literal(_USUAL.get(name))
    return usual if usual in column else None


def _integers(column: Column) -> list[int] | None:
    values = [item.value if isinstance(item, t.Literal) else None for item in column]
    return values if all(type(value) is int for value in values) else None  # type: ignore[return-value]


def _difference(
    column: Column, arguments: dict[Column, t.Variable]
) -> tuple[t.Expr, t.Expr] | None:
    """The two numbers of channels among ``arguments`` whose difference ``column`` is, if any."""
    wanted = _integers(column)
    widths = {x: _integers(own) for own, x in arguments.items() if "channels" in x.name}
    for (larger, a), (smaller, b) in itertools.permutations(widths.items(), 2):
        if a and b and [m - n for m, n in zip(a, b)] == wanted:
            return larger, smaller
    return None


def _formulas(columns: list[Column]) -> dict[Column, tuple[Column, Callable[[t.Expr], t.Expr]]]:
    """Each column as a formula of one that becomes an argument: itself, a multiple or a part."""
    formulas: dict[Column, tuple[Column, Callable[[t.Expr], t.Expr]]] = {}
    for column in columns:
        bases = (base for base, (own, _) in formulas.items() if own is base)
        found = ((base, _formula(_integers(base), _integers(column))) for base in bases)
        formulas[column] = next((pair for pair in found if pair[1]), (column, lambda x: x))
    return formulas


def _formula(base: list[int] | None, wanted: list[int] | None) -> Any:
    if base is None or wanted is None or min(base) < 1 or min(wanted) < 0:
        return None
    factor = wanted[0] // base[0]
    if [factor * size for size in base] == wanted:
        return lambda x: factor * x
    for divisor in (2, 4):
        if [size // divisor for size in base] == wanted:
            return lambda x, divisor=divisor: x // divisor
    factor = wanted[0] // base[0] ** 2
    if [factor * size * size for size in base] == wanted:
        return lambda x: x * x if factor == 1 else factor * x * x
    return None


def _annotation(column: Column) -> str:
    if isinstance(column[0], t.LayerClass):
        return f"type[{column[0].module}.Module]"
    if isinstance(column[0], t.Numbers):
        return "list"
    kinds = (type(x.value).__name__ if isinstance(x, t.Literal) else "tuple" for x in column)
    return " | ".join(sorted(set(kinds)))
