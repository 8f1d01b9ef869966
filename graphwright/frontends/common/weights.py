"""Reading weights by name from safetensors or from ``torch.save``, without running any code."""

from __future__ import annotations

import zipfile
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, ModelError
from graphwright.files import Archive, check_file, first_bytes
from graphwright.frontends.common.pickles import ArchiveUnpickler, StreamUnpickler
from graphwright.frontends.common.safetensors import read_safetensors
from graphwright.ir.types import Array

Place = tuple[Any, ...]
"""The keys that lead to something in a checkpoint."""

_USUAL_PLACES = (("state_dict",), ("model_state_dict",), ("model",))
_ZIP = b"PK\x03\x04"
_OLD_FORMAT = b"\x80\x02\x8a\x0a"
"""How ``torch.save`` began its files before it wrote zip archives."""
_DEEPEST = 4
"""How far inside a checkpoint a state dict is looked for."""


def read_weights(path: Path, names: Collection[str] = ()) -> dict[str, Array]:
    """The arrays of a safetensors file, a state dict, or a checkpoint that holds one.

    ``names`` are those of the model's own weights. They decide among several state dicts, and show
    what a wrapper such as ``DataParallel`` has put before each name.
    """
    check_file(path)
    start = first_bytes(path)[: len(_OLD_FORMAT)]
    if start not in (_ZIP, _OLD_FORMAT):
        return _unwrapped(read_safetensors(path), names)
    return _state_dict(_unpickled(path, start == _ZIP), path, names)


class _Object:
    """Stands for an instance of any class, or the result of any function, and does nothing."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, item: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass

    @property
    def is_module(self) -> bool:
        return isinstance(self.state, dict) and "_parameters" in self.state


class _Inert:
    """Lets a checkpoint hold other objects beside its weights."""

    def find_other(self, module: str, name: str) -> Any:
        return type("_Object", (_Object,), {"__qualname__": f"{module}.{name}"})


class _ArchiveCheckpoint(_Inert, ArchiveUnpickler):
    pass


class _StreamCheckpoint(_Inert, StreamUnpickler):
    pass


def _unpickled(path: Path, is_archive: bool) -> Any:
    try:
        if is_archive:
            with Archive(path) as archive:
                return _ArchiveCheckpoint(archive).load()
        with path.open("rb") as file:
            return _StreamCheckpoint(file, path.stat().st_size).load()
    except MemoryError:
        raise
    except GraphwrightError as error:
        raise ModelError(f"cannot read {path}: {error}") from None
    except zipfile.BadZipFile as error:
        raise ModelError(f"{path} is truncated or damaged: {error}") from None
    except Exception as error:  # A damaged pickle can raise anything.
        raise ModelError(f"{path} is damaged, or is no checkpoint: {error}") from None


def _walk(saved: Any) -> Iterator[tuple[Place, Any]]:
    """What a checkpoint holds, from the outside in, leaving out optimizers."""
    waiting: deque[tuple[Place, Any]] = deque([((), saved)])
    seen = set()
    while waiting:
        place, item = waiting.popleft()
        if id(item) in seen or (isinstance(item, dict) and "param_groups" in item):
            continue
        seen.add(id(item))
        yield place, item
        if len(place) < _DEEPEST and isinstance(item, dict | list | tuple):
            for key, inner in item.items() if isinstance(item, dict) else enumerate(item):
                if isinstance(inner, dict | list | tuple | _Object):
                    waiting.append(((*place, key), inner))


def _state_dict(saved: Any, path: Path, names: Collection[str]) -> dict[str, Array]:
    items = dict(_walk(saved))
    dicts = {place: _unwrapped(x, names) for place, x in items.items() if isinstance(x, dict)}
    found = {place: x for place, x in dicts.items() if _arrays(x)}
    matches = {place: sum(name in names for name in _arrays(x)) for place, x in found.items()}
    best = max(matches.values(), default=0)
    places = [place for place in found if matches[place] == best]
    modules = [place for place, x in items.items() if isinstance(x, _Object) and x.is_module]
    if modules and not best:
        raise ModelError(
            f"{path} holds a whole pickled module, and loading that would run its code. "
            f"If you trust it, save its weights alone:\n{_line(path, modules[0], '.state_dict()')}"
        )
    if len(usual := [place for place in places if place in _USUAL_PLACES]) == 1:
        places = usual
    if len(places) > 1 and best:
        raise ModelError(
            f"{path} holds {len(places)} state dicts that suit the model: "
            f"{', '.join(_subscripts(place) or 'its top level' for place in places[:8])}. "
            f"Save the one that you want alone:\n{_line(path, places[0])}"
        )
    state = found[places[0]] if places else dicts.get(())
    if state is None:
        raise ModelError(f"{path} holds no state dict. Save model.state_dict()")
    for key, item in state.items():
        if isinstance(item, _Object) and (key in names or not best):
            raise ModelError(
                f"{key!r} in {path} is not a plain tensor: it needs {type(item).__qualname__}, "
                "and unpickling that could run code"
            )
    return _arrays(state)


def _arrays(state: dict[Any, Any]) -> dict[str, Array]:
    return {str(key): item for key, item in state.items() if isinstance(item, np.ndarray)}


def _unwrapped(state: dict[Any, Any], names: Collection[str]) -> dict[Any, Any]:
    """Without a prefix that all its tensors have, if only then they bear the model's names."""
    keys, prefix = list(_arrays(state)), ""
    for part in keys[0].split(".")[:_DEEPEST] if keys else ():
        if not all(key.startswith(prefix) for key in keys):
            break
        if any(key.removeprefix(prefix) in names for key in keys):
            return {str(key).removeprefix(prefix): item for key, item in state.items()}
        prefix += f"{part}."
    return state


def _subscripts(place: Place) -> str:
    return "".join(f"[{key!r:.80}]" for key in place)


def _line(path: Path, place: Place, ending: str = "") -> str:
    loaded = f"torch.load({str(path)!r}, weights_only=False){_subscripts(place)}{ending}"
    return f"  torch.save({loaded}, 'weights.pt')"
