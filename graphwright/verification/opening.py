"""Opening two models with one set of options, each of which may suit only one of them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from typing import Any

from graphwright.api.sources import SourceLike, is_named_module
from graphwright.errors import InputError
from graphwright.frontends.common.source import Source
from graphwright.frontends.torch.module.examples import ParameterError
from graphwright.ir import Graph
from graphwright.verification.folders import NARROWING, open_model
from graphwright.verification.pairing import pair_names
from graphwright.verification.sides import Side

_FOR_MODULES = ("weights", "tracer")


def open_sides(a: SourceLike, b: SourceLike, **options: Any) -> tuple[Side, Side, list[str]]:
    """Both models, and what their user should know. The keywords are ``open_source``'s."""
    specs = [os.fspath(spec) if isinstance(spec, os.PathLike) else spec for spec in (a, b)]
    labels = [spec if isinstance(spec, str) else letter for spec, letter in zip(specs, "AB")]
    options = {name: value for name, value in options.items() if value}
    traced = [is_named_module(spec) for spec in specs]
    for name in _FOR_MODULES:
        if name in options and not any(traced):
            raise InputError(f"--{name} is for a source of the form net.py:Name")

    sides: dict[int, Side] = {}
    refused: dict[str, InputError] = {}
    notes: list[str] = []
    for index in sorted((0, 1), key=traced.__getitem__):
        other = sides[1 - index].source.graph if sides else None
        own = {k: v for k, v in options.items() if traced[index] or k not in _FOR_MODULES}
        source, left_out = _open_fitting(specs[index], own, other)
        for name in left_out.keys() & refused.keys():
            raise refused[name]
        refused = left_out
        notes += [
            f"{NARROWING[name]} does not fit {labels[index]}, which was taken as it is"
            for name in left_out
        ]
        notes += source.notes
        sides[index] = Side(source, labels[index])
    return sides[0], sides[1], notes


def _open_fitting(
    spec: Any, options: dict[str, Any], other: Graph | None
) -> tuple[Source, dict[str, InputError]]:
    """Open ``spec`` with as many options as fit, since it may be cut already or use other names.

    Also gives the options that were left out, with the refusal.
    """
    given = [name for name in NARROWING if name in options]
    refusals: list[InputError] = []
    for count in range(len(given) + 1):
        for left_out in itertools.combinations(given, count):
            kept = {name: value for name, value in options.items() if name not in left_out}
            try:
                source = _open_module(spec, kept, other) if is_named_module(spec) else None
                source = source or open_model(spec, **kept)
            except InputError as error:
                refusals.append(error)
            else:
                return source, dict(zip(left_out, refusals[:1] * count))
    raise refusals[0]


def _open_module(spec: str, options: dict[str, Any], other: Graph | None) -> Source:
    """Trace ``net.py:Name``, on the other side's signature if there is nothing else to go by."""
    data, shapes = options.get("data", {}), options.get("shapes", {})
    if other is not None and not data:
        declared = _declared_shapes(other)
        shapes = declared | shapes if shapes.keys() <= declared.keys() else shapes
    try:
        return open_model(spec, **(options | {"shapes": shapes}))
    except ParameterError as error:
        names = [] if other is None else [value.name for value in other.inputs]
        if not names or set(names) != {*data, *shapes} or len(names) > len(error.parameters):
            raise
        parameters = error.parameters[: len(names)]
    renamed = {names[index]: name for name, index in zip(parameters, pair_names(parameters, names))}
    changed = {"data": _rekeyed(data, renamed), "shapes": _rekeyed(shapes, renamed)}
    return open_model(spec, **(options | changed))


def _rekeyed(items: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    return {keys[key]: item for key, item in items.items()}


def _declared_shapes(graph: Graph) -> dict[str, str]:
    """The inputs of ``graph`` as ``--shape`` would give them."""
    spellings: dict[str, str] = {}

    def spelled(size: object) -> str:
        text = str(size)
        is_plain = text.isdecimal() or (text.isidentifier() and text != "None")
        return text if is_plain else spellings.setdefault(text, f"size_{len(spellings)}")

    return {
        value.name: f"{''.join(f'{spelled(size)},' for size in value.shape)}:{value.dtype.name}"
        for value in graph.inputs
        if value.has_rank
    }
