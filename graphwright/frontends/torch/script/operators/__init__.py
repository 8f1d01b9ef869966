"""The operators that TorchScript's code can call, by their names without ``aten::``.

A file names no overload, so the operands choose one: ``plain`` has those for numbers, texts and
containers. Those for tensors are ATen's lowerings, which ``torch.export`` uses too, but for the
ones that the other modules here register.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from graphwright.errors import GraphwrightError, ModelError, UnsupportedError
from graphwright.frontends.torch import aten
from graphwright.frontends.torch.aten.complex_numbers import on_complex
from graphwright.frontends.torch.aten.registry import PLACEMENT, Lowering, copied, in_place
from graphwright.frontends.torch.script.operators import (
    composed,
    plain,
    recurrent,
    tensors,
    transformer,
)
from graphwright.frontends.torch.script.operators.optional import settled, with_empty
from graphwright.frontends.torch.script.values import (
    Emptiable,
    Maybe,
    Uncomputed,
    bounded,
    like,
    walk,
)
from graphwright.runtime.tensors.complex_numbers.tensor import ComplexTensor, is_complex
from graphwright.runtime.tensors.core.errors import TorchError, TorchIndexError
from graphwright.runtime.torch import Tensor

_IGNORED_KEYWORDS = PLACEMENT | {"requires_grad"}
_MOVE_AXES = ("squeeze", "unsqueeze", "transpose", "t", "swapaxes", "swapdims")
_ON_TENSORS = {**tensors.OPERATORS, **recurrent.OPERATORS, **transformer.OPERATORS}


def exists(name: str) -> bool:
    return name in plain.OPERATORS or _for_tensors(name) is not None


def changes_operand(name: str) -> bool:
    return name in plain.CHANGING or _pure_name(name) is not None


def call(name: str, arguments: list[Any], keywords: dict[str, Any], version: int) -> Any:
    """``version`` is that of the file, since a few operators have changed their meaning."""
    try:
        if name in plain.UNINSPECTED:
            return plain.OPERATORS[name](*arguments, **keywords)
        bounded([arguments, keywords])
        lowering = _for_tensors(name)
        if lowering is None or (name in plain.OPERATORS and _is_plain(name, arguments)):
            if any(isinstance(x, Tensor) for x in arguments[:1]) and name not in plain.ON_ANYTHING:
                raise UnsupportedError(f"graphwright has {name} for numbers, but not for tensors")
            if name not in plain.STORING:
                arguments = settled(arguments)
            return bounded(plain.OPERATORS[name](*arguments, **keywords))
        keywords = {key: x for key, x in keywords.items() if key not in _IGNORED_KEYWORDS}
        if "dtype" in keywords:
            keywords["dtype"] = tensors.dtype_of(keywords["dtype"])
        lowering = tensors.as_of_version(name, version) or lowering
        if is_complex([arguments, *keywords.values()]) and not tensors.takes_complex(name):
            lowering = on_complex(name, "default", lowering)
        if (out := keywords.pop("out", None)) is not None:
            return tensors.written_to(out, lowering(*arguments, **keywords))
        if any(isinstance(x, Maybe | Emptiable) for x in walk([arguments, keywords])):
            return with_empty(name, lowering, arguments, keywords)
        result = tensors.as_value(lowering(*arguments, **keywords))
        if isinstance(result, tuple) and name not in transformer.OPERATORS:
            return like(result, [Uncomputed(name) if x is None else x for x in result])
        return result
    except GraphwrightError:
        raise
    except (ZeroDivisionError, IndexError, KeyError) as error:
        kind = TorchIndexError if isinstance(error, LookupError) else TorchError
        raise kind(f"{name} fails: {type(error).__name__}: {error}") from None
    except RecursionError:
        raise ModelError("its code or one of its values is nested too deeply") from None
    except (
        TypeError,
        ValueError,
        AttributeError,
        LookupError,
        ArithmeticError,
        AssertionError,
    ) as error:
        raise UnsupportedError(f"cannot convert this call of {name}: {error}") from error


def _is_plain(name: str, arguments: list[Any]) -> bool:
    if arguments and isinstance(arguments[0], list | tuple | dict | str):
        return not isinstance(arguments[0], Maybe | Emptiable | transformer.Nested)
    return not any(isinstance(x, Tensor | ComplexTensor | Emptiable) for x in arguments)


def _pure_name(name: str) -> str | None:
    """``add`` for ``add_``, and ``__and__`` for ``__iand__``."""
    if name in ("__iand__", "__ior__", "__ixor__", "__ilshift__", "__irshift__"):
        return name.replace("__i", "__")
    return name[:-1] if name.endswith("_") and not name.endswith("__") else None


@cache
def _for_tensors(name: str) -> Lowering | None:
    if lowering := _named(name):
        return lowering
    if (pure_name := _pure_name(name)) and (pure := _named(pure_name)):
        if pure_name in _MOVE_AXES:
            return lambda x, *arguments: x.become(pure(x, *arguments))
        return in_place(pure)
    if name.endswith("_copy") and (view := _named(name.removesuffix("_copy"))):
        return lambda *arguments, **keywords: copied(view(*arguments, **keywords))
    return None


def _named(name: str) -> Lowering | None:
    shared = aten.WITHOUT_TORCH
    own = _ON_TENSORS.get(name) or shared.get(name) or shared.get(f"{name}.default")
    return own or composed.OPERATORS.get(name)
