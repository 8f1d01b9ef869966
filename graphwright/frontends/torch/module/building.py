"""Making the module that a file names, in real torch or in ours: both have the same methods."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from graphwright.errors import GraphwrightError, ModelError

_WRAPPERS = ("module.", "_orig_mod.")
"""What ``DataParallel`` and ``torch.compile`` put before every name in a state dict."""

_MOST_LISTED = 5


def build(source: ModuleType, name: str, base: type) -> Any:
    """The instance of ``base`` that ``name`` is or returns, in eval mode."""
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
            inspect.signature(model).bind()
        except TypeError as error:
            raise ModelError(
                f"{name} cannot be called without arguments ({error}). "
                "Add a function that builds the model, and name that"
            ) from None
        model = model()
    if not isinstance(model, base):
        raise ModelError(f"{name} gives a {type(model).__name__}, not an nn.Module")
    model.eval()  # type: ignore[attr-defined]
    return model


def load_weights(model: Any, weights: Mapping[str, Any]) -> None:
    """Load every weight or refuse. A tied one need be given under only one of its names."""
    own = model.state_dict(keep_vars=True)
    for prefix in _WRAPPERS:
        if own.keys().isdisjoint(weights) and all(key.startswith(prefix) for key in weights):
            weights = {key.removeprefix(prefix): x for key, x in weights.items()}
    try:
        missing, unknown = model.load_state_dict(dict(weights), strict=False)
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
