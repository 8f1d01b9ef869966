"""The warm start: from a model's file to the native engine, without importing any format."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.errors import GraphwrightError
from graphwright.runtime import stored
from graphwright.runtime.model import CompiledModel
from graphwright.runtime.store import entries, keys
from graphwright.runtime.store.libraries import reporting
from graphwright.runtime.stored import StoredModel
from graphwright.runtime.toolchain import find_toolchain

if TYPE_CHECKING:
    from graphwright.frontends.common.source import Source

_PLUGINS = "graphwright.frontends.common.plugins"


class ModelCache:
    """The place in the store for one source, read with the keywords of ``load`` in ``reading``.

    Make it before the source is read. A source of None has no place.
    """

    def __init__(self, source: Any, engine: str | None, reading: Mapping[str, Any]) -> None:
        self._engine, self._start_ns = engine, time.time_ns()
        self._key: str | None = None
        if not isinstance(source, str | os.PathLike) or engine not in (None, "native"):
            return
        self._path = os.path.expanduser(source)
        if os.path.isfile(self._path) and _is_plain(reading) and not _has_plugins():
            with suppress(GraphwrightError, OSError):  # Without a compiler there is no such start.
                path, options = str(Path(self._path).absolute()), repr(sorted(reading.items()))
                weights = str(Path(reading.get("weights") or path).expanduser().absolute())
                toolchain = find_toolchain().fingerprint()
                self._key = keys.digest("model", path, weights, options, toolchain)

    def find(self) -> StoredModel | None:
        """What ``compile`` stored, if it still stands for the source."""
        with suppress(OSError), entries.collector_paused():
            return stored.read(self._key) if self._key else None
        return None

    def compile(
        self,
        opened: Source | StoredModel,
        threads: int | None,
        device: str | None,
        progress: Callable[[str], None] | None,
    ) -> CompiledModel:
        """Start what ``find`` gave. Or compile the source, and store it for the next start."""
        if isinstance(opened, StoredModel):
            return CompiledModel(opened, self._engine, threads, device)
        graph = opened.graph
        with reporting(progress):
            model = CompiledModel(graph, self._engine, threads, device)
        if self._key is not None:
            self._store(self._key, model, opened)
        return model

    def _store(self, key: str, model: CompiledModel, opened: Source) -> None:
        from graphwright.frontends import find_format

        format_, program_key = find_format(self._path), getattr(model._engine, "key", None)
        if format_ and format_.is_cached and program_key and not _has_plugins():
            told = opened.notes, opened.dropped
            with suppress(OSError, GraphwrightError):
                stored.write(key, model._graph, program_key, *told, self._start_ns)


def _is_plain(item: Any) -> bool:
    """Whether the ``repr`` of ``item`` tells all of it."""
    if type(item) is dict:
        return all(map(_is_plain, item.items()))
    if type(item) in (list, tuple):
        return all(map(_is_plain, item))
    return type(item) in (type(None), bool, int, float, str)


def _has_plugins() -> bool:
    """A plug-in's function may depend on anything, so no key can stand for it."""
    return bool(getattr(sys.modules.get(_PLUGINS), "DEFINITIONS", None))
