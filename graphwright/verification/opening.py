"""Opening two models with one set of options, each of which may suit only one of them."""

from __future__ import annotations

import itertools
import os
from dataclasses import replace
from typing import Any

from graphwright import frontends
from graphwright.errors import InputError
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.verification.sides import Side

_NARROWING = {
    "shapes": "--shape",
    "inputs": "--input",
    "outputs": "--output",
    "fix": "--fix",
    "state": "--state",
}
"""The options that a side may not fit."""


def open_sides(a: Any, b: Any, options: ReadOptions) -> tuple[Side, Side, list[str]]:
    """Both models, and what their user should know."""
    labels = [
        os.fspath(x) if isinstance(x, str | os.PathLike) else n for x, n in ((a, "A"), (b, "B"))
    ]
    specs = [frontends.resolve(a), frontends.resolve(b)]
    takes = [f.takes if f else () for f in map(frontends.find_format, specs)]
    if options.cross is not None:
        if not any("cross" in names for names in takes):
            raise InputError(
                f"--compiler is for a folder of C, and neither {labels[0]} nor {labels[1]} is one"
            )
        options.cross.check()
    traced = ["example" in names for names in takes]
    # Where neither is traced, the options for tracing stay, so that they are refused.
    untraced = replace(options, tracer=None) if any(traced) else options
    # A module, which has no weights beside it, has the first claim to --weights.
    claims = [("weights" in names) * (1 + ("example" in names)) for names in takes]
    sides: dict[int, Side] = {}
    refused: dict[str, InputError] = {}
    notes: list[str] = []
    for index in sorted((0, 1), key=traced.__getitem__):
        other = sides[1 - index].ports if sides else None
        own = replace(options, example_ports=other) if traced[index] else untraced
        if claims[index] < claims[1 - index]:
            own = replace(own, weights=None)
        if "task" in takes[1 - index] and "task" not in takes[index]:
            own = replace(own, task=None, dtype=None)
        if "signature" in takes[1 - index] and "signature" not in takes[index]:
            own = replace(own, signature=None)
        if "cross" not in takes[index]:
            own = replace(own, cross=None)
        source, left_out = _open_fitting(specs[index], own)
        for name in left_out.keys() & refused.keys():
            raise refused[name]
        refused = left_out
        notes += [
            f"{_NARROWING[name]} does not fit {labels[index]}, which was taken as it is"
            for name in left_out
        ]
        notes += source.notes
        sides[index] = Side(source, labels[index])
    return sides[0], sides[1], notes


def _open_fitting(spec: Any, options: ReadOptions) -> tuple[Source, dict[str, InputError]]:
    """Open ``spec`` with as many options as fit, since it may be cut already or use other names.

    Also gives the options that were left out, with the refusal.
    """
    given, defaults = [name for name in _NARROWING if getattr(options, name)], vars(ReadOptions())
    refusals: list[InputError] = []
    for count in range(len(given) + 1):
        for left_out in itertools.combinations(given, count):
            try:
                source = frontends.open(
                    spec, replace(options, **{n: defaults[n] for n in left_out})
                )
                _ = source.ports  # A source with no graph tries the options only here.
            except InputError as error:
                refusals.append(error)
            else:
                return source, dict(zip(left_out, refusals[:1] * count))
    raise refusals[0]
