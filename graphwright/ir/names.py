"""The names by which reports show values, and by which ``--input`` and ``--output`` find them."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from graphwright.errors import InputError
from graphwright.ir.graph import Graph, Scope, Value


def module_path(scope: Sequence[Scope]) -> str:
    """The dotted path of a module, as in ``encoder.layer.0``."""
    return ".".join(level.name for level in scope)


def scope_along(
    parts: Sequence[str], classes: Mapping[str, str], calls: Mapping[str, int]
) -> tuple[Scope, ...]:
    """A level for each part of a module's path. ``classes`` and ``calls`` go by dotted paths."""
    paths = zip(parts, accumulate(parts, "{}.{}".format))
    return tuple(Scope(part, classes.get(path, ""), calls.get(path, 0)) for part, path in paths)


def value_names(graph: Graph) -> dict[Value, str]:
    """A unique name for each input and result, those in subgraphs too.

    A value keeps the name that its source gave it. One with none is called after its module and
    its op, as in ``encoder.layer.0/Add``. A repeat gets a number, as in ``encoder.layer.0/Add_1``.
    """
    wanted = {value: value.name for value in graph.inputs}
    for value, name in zip(graph.outputs, graph.output_names):
        if value.producer is not None:
            wanted.setdefault(value, name)
    made_up = {}
    for node in graph.walk():
        path = module_path(node.origin.scope)
        stem = f"{path}/{node.kind}" if path else node.kind
        for value in [*node.outputs, *(v for inner in node.subgraphs for v in inner.inputs)]:
            if value.name:
                wanted.setdefault(value, value.name)
            elif value not in wanted:
                made_up[value] = stem

    names: dict[Value, str] = {}
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    reserved = set(wanted.values())
    for value, stem in (wanted | made_up).items():
        name = stem
        while name in taken or (name in reserved and name != wanted.get(value)):
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem]}"
        taken.add(name)
        names[value] = name
    return names


def size_name(value: str, axis: int, taken: set[str]) -> str:
    """A new symbol for an axis of an input that has none. It is added to ``taken``."""
    stem = re.sub(r"[^0-9A-Za-z]+", "_", value).strip("_") or "input"
    return unused_name(f"{stem}_dim{axis}", taken)


def unused_name(name: str, taken: set[str]) -> str:
    """``name``, with underscores after it until it is new. It is added to ``taken``."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def unknown_name(name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is none of ``known``, with those that come close."""
    known = sorted(set(known))
    ending = [other for other in known if other.endswith((f".{name}", f"/{name}"))]
    close = ending[:3] or difflib.get_close_matches(name, known)
    if name.lower().endswith((".npy", ".npz", ".onnx", ".gw")):
        hint = "--input and --output cut the graph: files go with --data and -o"
    elif close:
        hint = f"Did you mean {' or '.join(map(repr, close))}?"
    else:
        hint = "`inspect` lists the modules, and `run --trace` the values"
    return InputError(f"the model has no value or module {name!r}. {hint}")
