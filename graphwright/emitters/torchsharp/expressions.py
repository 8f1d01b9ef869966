"""The tree's expressions in C#. Each gets a static type, since that decides its spelling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.torchsharp import calls
from graphwright.emitters.torchsharp.syntax import (
    ATOM,
    SIGN,
    Piece,
    collection,
    joined,
    literal,
    refusal,
    tuple_type,
)
from graphwright.emitters.torchsharp.weights import DTYPES
from graphwright.ir import TensorType

_LEVELS = {
    "|": 3,
    "^": 4,
    "&": 5,
    **dict.fromkeys(["==", "!="], 6),
    **dict.fromkeys(["<", "<=", ">", ">="], 7),
    **dict.fromkeys(["+", "-"], 9),
    **dict.fromkeys(["*", "/", "%"], 10),
}
_NUMBERS = {"long", "double"}
_CASTS = {"bool": "bool", "int": "int32", "long": "int64"}
_PROPERTIES = {"shape": "long[]", "dtype": "ScalarType", "device": "Device"}
LSTM_RESULT = "(Tensor y, Tensor h, Tensor c)"
"""It is flat, where torch's has the two states as a pair."""
_RECURRENT_RESULTS = {"LSTM": LSTM_RESULT, "GRU": "(Tensor, Tensor)", "RNN": "(Tensor, Tensor)"}
_LONGEST_RANGE = 2**31 - 1


@dataclass
class Interface:
    """How a module is made and called."""

    name: str
    base: str
    result: str
    method: str = "call"
    arguments: Sequence[str] = ()


@dataclass
class Expressions:
    """The printer for one class. ``members`` has what each key of the class is reached by."""

    interfaces: dict[t.Class, Interface]
    variables: dict[str, Piece] = field(default_factory=dict)
    members: dict[str, Piece] = field(default_factory=dict)

    def __call__(self, expr: t.Expr) -> Piece:
        match expr:
            case t.Variable():
                return self.variables[expr.name]
            case t.Member():
                return self.members[expr.name]
            case t.Code(text) if text.removeprefix("self.") in self.members:
                return self.members[text.removeprefix("self.")]
            case t.Literal("cpu"):
                return Piece("torch.CPU", "Device")
            case t.Literal(value):
                return literal(value)
            case t.Global("torch", name) if name in DTYPES:
                return Piece(f"ScalarType.{DTYPES[name][1]}", "ScalarType")
            case t.Attribute(owner, name):
                return self._attribute(self(owner), name)
            case t.Items(items, is_list):
                return self._items([self(item) for item in items], is_list)
            case t.Unary("-" | "~" as operator, operand):
                inner = self(operand)
                return Piece(operator + inner.operand(), inner.type, SIGN)
            case t.Binary(left, operator, right):
                return self._binary(self(left), operator, self(right))
            case t.Index(owner, items):
                return self._index(self(owner), items)
            case t.Call(t.Global("builtins", "next"), (t.Call(t.Attribute(_, "parameters")),)):
                return Piece("this.parameters().First()", "Tensor")
            case t.Call(t.Global("torch", "tensor"), (data, *options)):
                return self._tensor(data, options)
            case t.Call(function, arguments):
                return self._call(function, arguments)
        raise refusal(printer.text(expr))

    def _attribute(self, owner: Piece, name: str) -> Piece:
        if owner.type == "Tensor" and name in _PROPERTIES:
            return Piece(f"{owner.operand()}.{name}", _PROPERTIES[name])
        if owner.type in calls.LAYERS and name in ("weight", "bias"):
            return Piece(f"{owner.text}.{name}", "Tensor")
        raise refusal(f"{owner.type}.{name}")

    def _items(self, items: list[Piece], is_list: bool) -> Piece:
        types = {item.type for item in items}
        if types <= _NUMBERS:
            return collection(items, "double" if "double" in types else "long")
        if types != {"Tensor"}:
            raise refusal(f"a list of {' and '.join(sorted(types))}")
        if is_list or len(items) == 1:
            return collection(items, "Tensor")
        return Piece(f"({joined(items)})", tuple_type(x.type for x in items), items=tuple(items))

    def _binary(self, left: Piece, operator: str, right: Piece) -> Piece:
        types = {left.type, right.type}
        if operator == "@":
            return Piece(f"{left.operand()}.matmul({right.text})", "Tensor")
        if types == {"long"} and operator in ("//", "%"):
            # C# rounds towards zero, and Python down.
            name = "FloorDivide" if operator == "//" else "FloorModulo"
            return Piece(f"{name}({left.text}, {right.text})", "long")
        if operator in ("&", "|", "^"):
            fits = types == {"Tensor"}
        elif "Tensor" in types:
            fits = operator in _LEVELS and types - {"Tensor"} <= _NUMBERS
        else:
            fits = operator in ("+", "-", "*") and types <= _NUMBERS
        if not fits:
            raise refusal(f"{left.type} {operator} {right.type}")
        level = _LEVELS[operator]
        kind = next(kind for kind in ("Tensor", "double", "long") if kind in types)
        return Piece(f"{left.operand(level)} {operator} {right.operand(level + 1)}", kind, level)

    def _index(self, owner: Piece, items: Sequence[t.Expr]) -> Piece:
        if owner.type == "Tensor":
            return Piece(f"{owner.operand()}[{', '.join(map(self._pick, items))}]", "Tensor")
        match items:
            case (t.Literal(int(index)),) if owner.type.endswith("[]") and owner.items is None:
                position = index if index >= 0 else f"^{-index}"
                return Piece(f"{owner.operand()}[{position}]", owner.type[:-2])
            case (t.Literal(1),) if owner.type == LSTM_RESULT:
                return Piece(f"States({owner.text})", "(Tensor, Tensor)")
            case (t.Literal(int(index)),) if owner.type.startswith("(") and index >= 0:
                return Piece(f"{owner.operand()}.Item{index + 1}", "Tensor")
        raise refusal(f"this subscript of a {owner.type}")

    def _pick(self, item: t.Expr) -> str:
        if isinstance(item, t.Slice):
            ends = [_range_end(item.start), _range_end(item.stop)]
            if item.step is None and None not in ends:
                return f"{ends[0]}..{ends[1]}"
            bounds = [item.start, item.stop, *([item.step] if item.step else [])]
            return f"TensorIndex.Slice({joined(self(x or t.Literal(None)) for x in bounds)})"
        if item in (t.Literal(None), t.Literal(...)):
            return f"TensorIndex.{'None' if item == t.Literal(None) else 'Ellipsis'}"
        piece = self(item)
        if piece.type not in ("long", "Tensor"):
            raise refusal(f"a subscript that is a {piece.type}")
        return piece.text if piece.type == "long" else f"TensorIndex.Tensor({piece.text})"

    def _tensor(self, data: t.Expr, options: Sequence[t.Expr]) -> Piece:
        """The dtype is always given, as TorchSharp would make float64 and int32."""
        shape, leaves = [], [data]
        while leaves and isinstance(leaves[0], t.Items):
            shape.append(len(leaves[0].items))
            leaves = [item for row in leaves for item in row.children]
        items = [self(leaf) for leaf in leaves]
        types = {item.type for item in items} or {"long"}
        kind = "double" if types == _NUMBERS else min(types)
        implied = {"double": "Float32", "long": "Int64", "bool": "Bool"}
        if kind not in implied:
            raise refusal(f"torch.tensor of a {kind}")
        named = {"dtype": f"ScalarType.{implied[kind]}"}
        named |= {x.name: self(x.value).text for x in options if isinstance(x, t.Keyword)}
        values = f"new {kind}[] {{ {joined(items)} }}" if shape else items[0].text
        if not shape and kind == "long":
            values = f"(long){items[0].operand(SIGN)}"
        text = f"torch.tensor({values}, {', '.join(f'{k}: {x}' for k, x in named.items())})"
        if len(shape) > 1:
            text += f".reshape({', '.join(map(str, shape))})"
        return Piece(text, "Tensor")

    def _call(self, function: t.Expr, arguments: Sequence[t.Expr]) -> Piece:
        given = [self(x) for x in arguments if not isinstance(x, t.Keyword)]
        named = {x.name: self(x.value) for x in arguments if isinstance(x, t.Keyword)}
        match function:
            case t.ClassName(module):
                given += [named.get(name) or self(x) for name, x in module.defaults.items()]
                return _construct(self.interfaces[module], given)
            case t.Global("helpers", "run_packed"):
                return Piece(f"RunPacked({joined(given)})", _RECURRENT_RESULTS[given[0].type])
            case t.Global("torch", "div"):
                # The static torch.div ignores its rounding mode.
                if given[0].type != "Tensor":
                    return Piece(f"Divide({joined(given)})", "Tensor")
                return _method(given[0], "div", given[1:], named)
            case t.Global("F", "scaled_dot_product_attention") if "scale" in named:
                return calls.spell("scaled attention", given, named)
            case t.Global(module, name):
                return calls.spell(f"{module}.{name}", given, named)
            case t.Attribute(owner, "item") if _holds_integers(owner):
                return Piece(f"{self(owner).operand()}.ToInt64()", "long")
            case t.Attribute(owner, name) if name in _CASTS:
                return self(owner.method("to", t.Global("torch", _CASTS[name])))
            case t.Attribute(owner, name):
                return _method(self(owner), name, given, named)
        layer = self(function)
        if layer.type in calls.LAYERS:
            result = _RECURRENT_RESULTS.get(layer.type, "Tensor")
            return Piece(f"{layer.text}.call({joined(given)})", result)
        own = next(x for x in self.interfaces.values() if layer.type in (x.name, x.base))
        return Piece(f"{layer.text}.{own.method}({joined(given)})", own.result)


def _holds_integers(tensor: t.Expr) -> bool:
    match tensor:
        case t.Variable(type=TensorType(dtype=dtype)):
            return bool(dtype.kind == "i")
        case t.Call(t.Attribute(owner, "amax" | "amin" | "reshape" | "squeeze" | "unsqueeze")):
            return _holds_integers(owner)
        case t.Call(t.Attribute(_, "int" | "long")):
            return True
    return False


def _range_end(bound: t.Expr | None) -> str | None:
    """A bound as C#'s ``..`` takes it, which is only as a 32-bit number."""
    if isinstance(bound, t.Literal) and abs(bound.value) < _LONGEST_RANGE:
        return str(bound.value).replace("-", "^")
    return "" if bound is None else None


def _method(owner: Piece, name: str, given: list[Piece], named: dict[str, Piece]) -> Piece:
    if owner.type != "Tensor":
        raise refusal(f"{owner.type}.{name}")
    if name == "squeeze" and len(given) > 1 and all(x.text.isdecimal() for x in given):
        for axis in sorted(given, key=lambda x: -int(x.text)):
            owner = _method(owner, name, [axis], {})
        return owner
    call = calls.spell(f".{name}", given, named)
    return Piece(owner.operand(ATOM) + call.text, call.type)


def _construct(interface: Interface, given: list[Piece]) -> Piece:
    kinds = ("longs" if kind == "long[]" else kind for kind in interface.arguments)
    texts = [calls.converted(piece, kind) for piece, kind in zip(given, kinds)]
    if None in texts:
        raise refusal(f"{interface.name}({joined(given)})")
    return Piece(f"new {interface.name}({', '.join(filter(None, texts))})", interface.name)
