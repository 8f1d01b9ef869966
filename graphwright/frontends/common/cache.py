"""Reading an ONNX file once: its graph is stored, with the weights as places in its files.

An entry serves only while every byte of the file and of its external data is the same.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphwright.errors import GraphwrightError
from graphwright.frontends.common.plugins import DEFINITIONS
from graphwright.frontends.common.source import Source, SourceOptions
from graphwright.ir import Graph
from graphwright.ir.flat import flatten, unflatten
from graphwright.ir.mapped import map_bytes
from graphwright.runtime.store import entries, keys


class Loaded(NamedTuple):
    """What ``load`` needs of a source."""

    graph: Graph
    files: list[Path]
    notes: list[str]


def recall(path: Path, options: SourceOptions, open_source: Callable[[], Source]) -> Loaded:
    """The stored graph of ``path``, or else that of ``open_source``, which is then stored."""
    key = keys.digest("graph", str(path.absolute()), repr(replace(options, example={})))
    before = None
    if keys.running_code() is not None and not _has_plugins() and os.path.isfile(path):
        with suppress(OSError), entries.collector_paused():
            if loaded := _read(key):
                return loaded
        with suppress(OSError, GraphwrightError):  # Opening it gives the error, if it matters.
            before = _describe(_maps(path))
    opened = open_source()
    if before is not None and sum(1 for _ in opened.graph.walk()) >= entries.MIN_NODES:
        with suppress(OSError, GraphwrightError):
            _write(key, opened, before)
    return Loaded(opened.graph, list(opened.files), list(opened.notes))


def _has_plugins() -> bool:
    """A plug-in's function may depend on anything, so no key can stand for it."""
    return bool(DEFINITIONS)


def _maps(path: Path) -> dict[Path, memoryview]:
    from graphwright.frontends.onnx.reader import read
    from graphwright.frontends.onnx.surgery import external_files

    model, storage = read(path)
    for location in external_files(model):
        storage.external(os.fsdecode(location))
    return storage.mapped


def _describe(maps: Mapping[Path, memoryview]) -> dict[str, list[str]]:
    """For each file, where its links lead and what it holds."""
    return {
        str(path.absolute()): [os.path.realpath(path), keys.digest_array(np.frombuffer(data, "B"))]
        for path, data in maps.items()
    }


def _read(key: str) -> Loaded | None:
    entry = entries.read(key)
    if entry is None:
        return None
    tables, contents, notes = entry.content
    files = [Path(name) for name in contents]
    if not all(path.is_file() for path in files):
        return None
    owners = [map_bytes(path) for path in files]
    if _describe({path: owner.data for path, owner in zip(files, owners)}) != contents:
        return None
    return Loaded(unflatten(tables, entry.arrays(owners)), files, notes)


def _write(key: str, opened: Source, contents: dict[str, list[str]]) -> None:
    """Store the graph, unless a file has changed while it was read."""
    maps = {str(path.absolute()): data for path, data in opened.mapped.items()}
    if _describe(opened.mapped).items() <= contents.items():
        owners = [np.frombuffer(maps.get(name, b""), "B") for name in contents]
        tables, arrays = flatten(opened.graph)
        entries.write(key, [tables, contents, list(opened.notes)], arrays, owners)
