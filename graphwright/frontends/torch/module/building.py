"""Making the module that a file names, in real torch or in ours: both have the same methods."""

from __future__ import annotations

import ast
import inspect
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from graphwright.errors import GraphwrightError, ModelError
from graphwright.ir.types import Array

_MOST_LISTED = 5


def build(source: ModuleType, call: str, base: type) -> Any:
    """The instance of ``base`` that ``Name`` or ``Name(10, width=64)`` gives, in eval mode."""
    name, args, kwargs = _parse_call(call)
    if not hasattr(source, name):
        classes = [
            key
            for key, item in vars(source).items()
            if isinstance(item, type) and item.__module__ == source.__name__
        ]
        hint = f". Its classes are {', '.join(classes)}" if classes else ""
        raise ModelError(f"{Path(str(source.__file__)).name} does not define {name!r}{hint}")
    model = getattr(source, name)
    if callable(model) and not isinstance(model, base):
        try:
            inspect.signature(model).bind(*args, **kwargs)
        except TypeError as error:
            how = "with these" if args or kwargs else "without"
            raise ModelError(
                f"{name} cannot be called {how} arguments ({error}). "
                f"Give them as in 'net.py:{name}(10, width=64)'"
            ) from None
        model = model(*args, **kwargs)
    elif args or kwargs:
        raise ModelError(f"{name} takes no arguments: it is no class or function")
    if not isinstance(model, base):
        raise ModelError(f"{name} gives a {type(model).__name__}, not an nn.Module")
    model.eval()  # type: ignore[attr-defined]
    return model


def _parse_call(call: str) -> tuple[str, list[Any], dict[str, Any]]:
    name = call.partition("(")[0].strip()
    if "(" not in call:
        return name, [], {}
    try:
        match ast.parse(call.strip(), mode="eval").body:
            case ast.Call(ast.Name(), args, keywords):
                kwargs = {x.arg: ast.literal_eval(x.value) for x in keywords if x.arg}
                if len(kwargs) == len(keywords):
                    return name, list(map(ast.literal_eval, args)), kwargs
    except (SyntaxError, ValueError, TypeError, RecursionError):
        pass
    raise ModelError(
        f"cannot read the arguments of {call}. Each must be a literal, given once, with text in "
        f"quotes, as in \"net.py:{name}(10, act='relu')\". For anything else, add a function "
        "that builds the model, and name that"
    )


def load_weights(
    model: Any,
    read: Callable[[Collection[str]], Mapping[str, Array]],
    to_tensor: Callable[[Array], Any],
) -> None:
    """Load every weight or refuse. A tied one need be given under only one of its names."""
    own = model.state_dict(keep_vars=True)
    weights = {key: to_tensor(array) for key, array in read(own.keys()).items()}
    try:
        missing, unknown = model.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        raise ModelError(f"the weights do not fit the model: {error}") from None
    loaded = {id(own[key]) for key in weights if key in own}
    missing = [key for key in missing if id(own[key]) not in loaded]
    faults = [_listed("missing", missing), _listed("not in the model", unknown)]
    if any(faults):
        raise ModelError(f"the weights do not fit the model{''.join(faults)}")


def _listed(fault: str, names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return f"\n  {fault}: {', '.join(names[:_MOST_LISTED])}{more}" if names else ""


@contextmanager
def explained(file: Path) -> Iterator[None]:
    """Report an exception in the user's ``file`` with its line."""
    try:
        yield
    except (GraphwrightError, MemoryError):
        raise
    except SyntaxError as error:
        raise ModelError(f"{error.filename}:{error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename) == file.absolute()]
        if not own:
            raise
        where = f"{file}:{own[-1].lineno}: {own[-1].line}"
        raise ModelError(f"{type(error).__name__}: {error}\n  {where}") from error
