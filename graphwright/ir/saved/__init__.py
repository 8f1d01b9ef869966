"""The ``.gw`` file: a graph's flat tables as JSON, then its arrays. See docs/gw-format.md."""

from __future__ import annotations

import json
import math
import struct
from pathlib import Path
from typing import Any

from graphwright.errors import GraphwrightError, ModelError, UnsupportedError
from graphwright.files import check_file, guess_kind
from graphwright.ir.check import BrokenGraph
from graphwright.ir.flat import flatten, unflatten
from graphwright.ir.graph import Graph
from graphwright.ir.mapped import ALIGNMENT, aligned_pieces, map_bytes, padded
from graphwright.ir.saved import validation
from graphwright.ir.saved.validation import expect
from graphwright.ir.types import Array, dtype_named

VERSION = 2
"""Version 2 adds state. A graph without any is written as version 1, which older releases read."""

_MAGIC = b"\x89GWIR\r\n\x1a"
_PREAMBLE = struct.Struct("<8sQQ")
"""The magic bytes, the version, and the length of the JSON."""


def write(graph: Graph, path: Path) -> None:
    """Write all but the seal. A float32 constant may hold its data as float16."""
    graph = graph.copy()
    for node in graph.walk():
        node.guards, node.stale = (), True
        for value in node.outputs:
            value.contents = None
    tables, arrays = flatten(graph)
    distinct = {id(array): array for array in arrays}
    offsets, end = {}, 0
    for key, array in distinct.items():
        offsets[key], end = end, end + padded(array.nbytes)
    tables["arrays"] = [[x.dtype.name, x.shape, offsets[id(x)]] for x in arrays]
    text = json.dumps(tables, separators=(",", ":")).encode()
    text = text.ljust(padded(_PREAMBLE.size + len(text)) - _PREAMBLE.size)
    with path.open("wb") as file:
        file.write(_PREAMBLE.pack(_MAGIC, VERSION if graph.state else 1, len(text)) + text)
        file.writelines(aligned_pieces(distinct.values()))


def check_version(path: Path) -> None:
    """Refuse a file of another kind, or of a version that this release does not know."""
    _open(path)


def _open(path: Path) -> tuple[Array, int]:
    """The bytes after the preamble, and how many of them are JSON."""
    check_file(path)
    data = map_bytes(path)
    preamble = data[: _PREAMBLE.size].tobytes()
    if not preamble.startswith(_MAGIC):
        raise ModelError(f"{path} is not a .gw file{guess_kind(path, '.gw')}")
    if len(preamble) < _PREAMBLE.size:
        raise ModelError(f"{path} is damaged: it is cut short")
    _, version, length = _PREAMBLE.unpack(preamble)
    if version > VERSION:
        raise UnsupportedError(
            f"{path} is in version {version} of the .gw format, and this graphwright reads "
            f"up to version {VERSION}. Upgrade graphwright"
        )
    if version < 1:
        raise ModelError(f"{path} is damaged: the format has no version {version}")
    return data[_PREAMBLE.size :], length


def read(path: Path) -> Graph:
    """The checked graph, whose constants are views of the file. The seal is not looked at."""
    data, length = _open(path)
    try:
        expect(length <= len(data), "it is cut short")
        expect((_PREAMBLE.size + length) % ALIGNMENT == 0, "its arrays are not aligned")
        tables = json.loads(data[:length].tobytes())
        validation.check_sizes(tables["sizes"])
        graph = unflatten(tables, [_view(data[length:], *row) for row in tables["arrays"]])
        validation.restore(graph)
    except UnsupportedError as error:
        raise UnsupportedError(
            f"cannot read {path}: {error}. Is it from a newer release?"
        ) from None
    except (GraphwrightError, BrokenGraph) as error:
        raise ModelError(f"{path} is damaged: {error}") from None
    except RecursionError:
        raise ModelError(f"{path} is damaged: its tables are nested too deeply") from None
    except MemoryError:
        raise
    except Exception as error:  # Tables of the wrong form, or operands that a rule cannot take.
        reason = f"{type(error).__name__}: {error}"
        raise ModelError(f"{path} is damaged: its tables are malformed ({reason})") from error
    return graph


def _view(data: Array, dtype_name: str, shape: list[Any], offset: int) -> Array:
    expect(dtype_name in validation.NUMBER_TYPES, f"an array has the dtype {dtype_name!r}")
    expect(all(type(n) is int and n >= 0 for n in (*shape, offset)), "an array has a bad size")
    expect(offset % ALIGNMENT == 0, "an array is not aligned")
    dtype = dtype_named(dtype_name)
    end = offset + math.prod(shape) * dtype.itemsize
    expect(end <= len(data), "an array ends past the end of the file")
    return data[offset:end].view(dtype).reshape(shape)
