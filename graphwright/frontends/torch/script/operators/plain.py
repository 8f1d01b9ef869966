"""Operators on numbers, texts, lists, tuples and dicts. A number may be one that a run decides."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.torch.script.syntax import Code, dotted, outline
from graphwright.frontends.torch.script.values import (
    CPU,
    MAX_ITEMS,
    Instance,
    Maybe,
    Member,
    bounded,
    walk,
)
from graphwright.frontends.torch.tracer import calls, lists
from graphwright.frontends.torch.tracer.branches import truth
from graphwright.frontends.torch.tracer.calls import aware
from graphwright.ir import op
from graphwright.ir.types import BOOL, FLOAT64, INT64
from graphwright.runtime import torch as api
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.numbers import Symbolic, maximum, minimum, number, scalar
from graphwright.runtime.tensors.training_rates import Zero
from graphwright.runtime.torch import Tensor

BUILTINS = {
    "sorted": "sorted",
    "int": "Int",
    "float": "Float",
    "bool": "Bool",
    "str": "str",
    "print": "prim::Print",
}
"""The functions that the code calls by a bare name."""
IMPLICIT = {"int": "Int", "float": "Float", "number": "item"}
"""What ``annotate`` does to a tensor, by the type."""
CHANGING = {
    "append", "extend", "insert", "pop", "popitem", "clear", "remove", "reverse", "sort", "update",
    "setdefault", "_set_item", "Delete",
}  # fmt: skip
STORING = CHANGING | {"dict", "get", "list", "copy", "slice", "values", "items", "add", "add_"}
"""These do not look at the items that they are given."""
ON_ANYTHING = {"str", "prim::Print", "_unwrap_optional", "prim::unchecked_unwrap_optional"}
UNINSPECTED = {"append", "__getitem__", "_set_item", "__is__", "__isnot__", "wait"}
"""These take the same time whatever their operands hold."""

_LARGEST = 1 << 63
_TEXT_METHODS = """
    lower upper strip lstrip rstrip startswith endswith split rsplit find rfind isdigit isalpha
    isnumeric islower isupper isspace capitalize title partition rpartition
"""
_FLOAT_FUNCTIONS = """
    sqrt exp expm1 log log10 log1p log2 sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh
    atanh erf erfc fabs isnan isinf isfinite copysign fmod degrees radians gamma lgamma floor ceil
"""


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | complex | Symbolic)


def _kind(x: Any) -> type[Any]:
    return {BOOL: bool, INT64: int}.get(x.dtype, float) if isinstance(x, Symbolic) else type(x)


def integer(x: Any) -> Any:
    if _kind(x) is not int:
        raise ModelError(f"an integer is needed, not {_text(x)[:40]}")
    return x


def _numeric(function: Callable[..., Any]) -> Callable[..., Any]:
    """For numbers alone. Integers have 64 bits, as in torch."""

    def call(*operands: Any) -> Any:
        if not all(map(_is_number, operands)):
            raise TypeError("it takes numbers")
        result = aware(function)(*operands)
        return (result + _LARGEST) % (2 * _LARGEST) - _LARGEST if type(result) is int else result

    return call


def _float(x: Any) -> Any:
    if isinstance(x, Symbolic):
        return x if x.dtype == FLOAT64 else number(scalar(x, FLOAT64)) if x.dim is None else x / 1
    return float(x)


def _int(x: Any) -> Any:
    return (
        number(scalar(x, INT64)) if _kind(x) is bool and isinstance(x, Symbolic) else aware(int)(x)
    )


def _divide(a: Any, b: Any) -> Any:
    if type(b) in (int, float, Zero) and b == 0 and not isinstance(a, Symbolic):
        return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)
    return a / b


def _round(x: Any) -> Any:
    """Half to even, and a float stays one."""
    if isinstance(x, Symbolic):
        return number(op.Round(scalar(x, FLOAT64)))
    return float(round(x)) if math.isfinite(x) else x


def _shift(sign: int, a: Any, b: Any) -> Any:
    if isinstance(b, Symbolic) or not 0 <= b < 64:
        raise UnsupportedError("a shift must be by a fixed count below 64")
    return a * 2**b if sign > 0 else a // 2**b


def _xor(a: Any, b: Any) -> Any:
    return a != b if _kind(a) is bool else a ^ b


def _add(a: Any, b: Any) -> Any:
    if isinstance(a, _Message) or isinstance(b, _Message):
        return _Message(a + b)
    return a + b if isinstance(a, list | str) else _numeric(operator.add)(a, b)


def _multiply(a: Any, b: Any) -> Any:
    items, count = (b, a) if isinstance(b, list | str) else (a, b)
    if not isinstance(items, list | str):
        return _numeric(operator.mul)(a, b)
    if len(lists.closed(items)) * operator.index(count) > MAX_ITEMS:
        raise ModelError(f"a list or a text would have more than {MAX_ITEMS:,} items")
    return items * count


def _extend(items: list[Any], more: list[Any]) -> list[Any]:
    list.extend(items, more)
    return items


def _append(items: list[Any], item: Any) -> list[Any]:
    list.append(items, item)
    return items


def _set_item(container: Any, key: Any, item: Any) -> Any:
    if not isinstance(container, list | dict):
        raise TypeError("it takes a list or a dict")
    lists.closed(container)[_key(key)] = item
    return container


def _key(key: Any) -> Any:
    if not isinstance(key, str | int | float | Symbolic):
        raise UnsupportedError("a key must be a text or a number")
    return key


def _item(container: Any, index: Any) -> Any:
    if isinstance(container, dict):
        return container[_key(index)]
    if not isinstance(container, list | tuple | str):
        raise TypeError("it takes a list, a tuple, a dict or a text")
    if isinstance(index, Symbolic) and container and all(map(_is_number, container)):
        dtype = api.float64 if float in map(_kind, container) else None
        items: Any = api.tensor(list(container), dtype=dtype)
        return items[index].item()
    return calls.item(container, integer(index))


def _slice(items: Any, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    return lists.closed(items)[start:end:step]


def unpacked(value: Any, count: int) -> Sequence[Any]:
    """The items of a tuple or a list that is assigned to ``count`` variables."""
    if lists.is_open(value):
        message = f"a list does not have the {count} items that it is unpacked to"
        op.Check(scalar(lists.length(value) == count, BOOL), message=message)
        return [lists.item_at(value, index) for index in range(count)]
    if not isinstance(value, list | tuple):
        raise ModelError("only a list or a tuple can be unpacked")
    if len(value) != count:
        raise TorchError(f"{len(value)} items cannot be unpacked to {count} variables")
    return value


def not_(x: Any) -> Any:
    """The code often negates a test for zero, which should not leave two nodes."""
    test = truth(x)
    if not isinstance(test, Symbolic):
        return not test
    negation = test.value.made_by("Not")
    return number(~test.value if negation is None else negation.operands[0])


def _every(tests: Any) -> Any:
    known = [truth(test) for test in tests]
    unknown: list[Any] = [test for test in known if isinstance(test, Symbolic)]
    holds = all(test for test in known if not isinstance(test, Symbolic))
    return holds and reduce(operator.and_, unknown or [True])


def _some(tests: Any) -> Any:
    return not_(_every(map(not_, tests)))


def _equal(a: Any, b: Any) -> Any:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(lists.closed(a)) == len(lists.closed(b)) and _every(map(_equal, a, b))
    if isinstance(a, Maybe | dict) or isinstance(b, Maybe | dict):
        raise UnsupportedError("dicts, and state that may be None, cannot be compared")
    return truth(a == b)


def _contains(container: Any, item: Any) -> Any:
    if isinstance(container, str) or (isinstance(container, dict) and isinstance(item, str)):
        return item in container
    return _some(_equal(x, item) for x in lists.closed(container))


def _is(a: Any, b: Any) -> Any:
    if isinstance(a, Maybe) or isinstance(b, Maybe):
        maybe, other = (a, b) if isinstance(a, Maybe) else (b, a)
        if other is not None:
            raise UnsupportedError("state that may be None can only be compared with None")
        return not_(maybe.is_set)
    if _is_number(a) and _is_number(b):
        return _equal(a, b)
    return a is b


def _unwrap(x: Any) -> Any:
    if isinstance(x, Maybe):
        op.Check(scalar(x.is_set, BOOL), message="an optional value is None")
        return x.value
    if x is None:
        raise TorchError("an optional value is None")
    return x


def _extreme(pick: Callable[[Any, Any], Any], known: Any, *operands: Any) -> Any:
    items = lists.closed(operands[0]) if len(operands) == 1 else operands
    if not any(isinstance(x, Symbolic) for x in items):
        result = known(items)
        return float(result) if float in map(type, items) else result
    if known is min:  # The count of a loop with no end of its own would overflow a size.
        items = [x for x in items if type(x) is not int or x < _LARGEST - 1]
    return reduce(pick, items)


def _range_length(start: Any, stop: Any, step: Any) -> Any:
    if not isinstance(step, Symbolic) and step < 0:
        start, stop, step = stop, start, -step
    count = -((start - stop) // step)
    return maximum(count, 0) if isinstance(count, Symbolic) else max(count, 0)


def _text(x: Any) -> str:
    if isinstance(x, list | tuple):
        inner = ", ".join(map(_text, bounded(x)))
        return f"[{inner}]" if isinstance(x, list) else f"({inner})"
    if isinstance(x, Symbolic):
        return str(x.dim) if x.dim is not None and str(x.dim).isidentifier() else "?"
    if isinstance(x, float) and x.is_integer() and abs(x) < 1e10:
        return f"{int(x)}."
    return str(x) if x is None or isinstance(x, str | int | float) else "?"


class _Message(str):
    """A text with a part that only a run decides. It can be raised, but not looked into."""

    __slots__ = ()

    def __hash__(self) -> int:
        raise UnsupportedError("this text depends on the inputs, so it cannot be traced")

    def __eq__(self, other: object) -> bool:
        return bool(hash(self))

    __len__ = __hash__


def _format(template: str, *items: Any) -> str:
    first, *rest = str.split(template, "{}")
    if len(rest) > len(items):
        raise TorchError("format is given too few arguments")
    text = first + "".join(_text(item) + after for item, after in zip(items, rest))
    is_known = all(
        x is None or type(x) in (str, int, float, Zero, bool, list, tuple) for x in walk(items)
    )
    return text if is_known else _Message(text)


def failure(message: Any = "", kind: Any = None) -> str:
    """What a ``raise`` says."""
    name = _text("an error" if kind is None else kind).rpartition(".")[2]
    return f"the model raises {name}: {_text(message)[:500]}".removesuffix(": ")


def _join(separator: str, parts: list[str]) -> str:
    if len(separator) * len(parts) > MAX_ITEMS:
        raise ModelError(f"a text would have more than {MAX_ITEMS:,} letters")
    return str.join(separator, parts)


def _method(name: str, *kinds: type[Any]) -> Callable[..., Any]:
    """One of our own choice of the methods of Python's containers."""

    def call(owner: Any, *arguments: Any) -> Any:
        if not isinstance(owner, kinds):
            raise TypeError(f"it takes a {kinds[0].__name__}")
        result = getattr(lists.closed(owner), name)(*arguments)
        return list(result) if name in ("keys", "values", "items") else result

    return call


def _sorted(items: list[Any], reverse: bool = False) -> list[Any]:
    return sorted(lists.closed(items), reverse=reverse)


def _delete(container: Any, key: Any) -> None:
    _method("pop", list, dict)(container, key)


def has_type(x: Any, annotation: ast.expr, code: Code) -> bool:
    """``isinstance``."""
    if isinstance(x, Maybe):
        raise UnsupportedError("isinstance cannot be traced for state that may be None")
    name, inner = outline(annotation)
    has = partial(has_type, code=code)
    match name, inner:
        case "Optional" | "Union", _:
            return (x is None and name == "Optional") or any(has(x, each) for each in inner)
        case "List", [item]:
            return isinstance(x, list) and all(has(each, item) for each in x)
        case "Dict", [key, item]:
            return isinstance(x, dict) and all(has(k, key) and has(v, item) for k, v in x.items())
        case "Tuple", _:
            return isinstance(x, tuple) and len(x) == len(inner) and all(map(has, x, inner))
        case "Tensor", _:
            return isinstance(x, Tensor | lists.Stretch) or hasattr(type(x), "is_empty")
        case "number", _:
            return _kind(x) in (int, float, complex)
    if isinstance(x, Instance):
        return x.class_ is code.definitions.get(dotted(annotation) or "")
    if isinstance(x, Member):
        raise UnsupportedError("isinstance cannot be traced for an enum")
    return name.rpartition(".")[2] in (_kind(x).__name__, "Any")


def _nothing(*_: Any) -> None:
    """Nothing in the model's results follows from it."""


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _FLOAT_FUNCTIONS.split()},
    **{name: getattr(operator, name) for name in ("sub", "floordiv", "neg")},
    "__and__": operator.and_,
    "__or__": operator.or_,
    "__xor__": _xor,
    "__lshift__": partial(_shift, 1),
    "__rshift__": partial(_shift, -1),
    "__derive_index": lambda index, start, step: start + index * step,
    "__range_length": _range_length,
    "__round_to_zero_floordiv": lambda a, b: _int(a / b),
    "div": _divide,
    "pow": lambda a, b: aware(math.pow)(a, b),
    "prim::abs": abs,
    "remainder": operator.mod,
    "round": _round,
}

OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _numeric(function) for name, function in _ARITHMETIC.items()},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **{name: _method(name, str) for name in _TEXT_METHODS.split()},
    **{name: _method(name, list) for name in ("insert", "remove", "reverse")},
    **{name: _method(name, dict) for name in ("keys", "values", "items", "get", "popitem")},
    **{name: _method(name, dict) for name in ("update", "setdefault")},
    **{name: _method(name, list, dict) for name in ("pop", "clear", "copy")},
    **{name: _method(name, list, str) for name in ("index", "count")},
    **dict.fromkeys(("warn", "prim::Print", "set_grad_enabled"), _nothing),
    **dict.fromkeys(
        ("is_grad_enabled", "is_autocast_enabled", "is_autocast_cpu_enabled"), lambda *_: False
    ),
    "Bool": truth,
    "Delete": _delete,
    "Float": _float,
    "Int": _int,
    "__contains__": _contains,
    "__getitem__": _item,
    "__is__": _is,
    "__isnot__": lambda a, b: not_(_is(a, b)),
    "__not__": not_,
    "_set_item": _set_item,
    "_unwrap_optional": _unwrap,
    "add": _add,
    "add_": _extend,
    "all": _every,
    "any": _some,
    "append": _append,
    "device": lambda *_: CPU,
    "dict": lambda pairs=(): {_key(key): item for key, item in dict(pairs).items()},
    "divmod": lambda a, b: (_numeric(operator.floordiv)(a, b), _numeric(operator.mod)(a, b)),
    "eq": _equal,
    "extend": _extend,
    "format": _format,
    "join": _join,
    "len": lambda items: aware(len)(items),
    "list": lambda items: list(lists.closed(items)),
    "list_with_default": lambda sizes, defaults: [
        old if size is None else size for size, old in zip(sizes, defaults[-len(sizes) :])
    ],
    "mul": _multiply,
    "ne": lambda a, b: not_(_equal(a, b)),
    "prim::index": lambda device: None,
    "prim::max": partial(_extreme, maximum, max),
    "prim::min": partial(_extreme, minimum, min),
    "prim::type": lambda device: "cpu",
    "prim::unchecked_unwrap_optional": _unwrap,
    "slice": _slice,
    "sort": lambda items, reverse=False: items.__setitem__(slice(None), _sorted(items, reverse)),
    "sorted": _sorted,
    "str": lambda x: _format("{}", x),
    "sum": lambda items: reduce(_numeric(operator.add), items, 0),
    "wait": lambda result: result,
}
