"""Looking inside a model while its own framework runs it, as far as that framework allows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from graphwright.runtime.runner import Inputs
from graphwright.verification.locating.records import Index, Record, Recording
from graphwright.verification.sides import Side

_ITEMS_AT_ONCE = 1 << 25


@dataclass
class Watched:
    """The layers of one run, in the order in which they ended, and the module that failed."""

    records: list[Record]
    failed: str | None = None


def watch(side: Side, inputs: Inputs, own: Recording | None) -> Watched | None:
    """The layers of ``side`` in its framework. ``own`` is its run on our runtime, if any."""
    if side.is_stand_in:
        return None
    if own is not None and (values := list(_inner_values(side, inputs, own))):
        return Watched(values)
    records: list[Record] = []
    open_calls: list[tuple[str, list[Record]]] = []

    def see(path: str, kind: str, arrays: list[Any], has_ended: bool) -> None:
        seen = [Record.of(path, kind, path, array) for array in arrays]
        if not has_ended:
            open_calls.append((path, seen))
            return
        _, operands = open_calls.pop()
        for record in seen[:1]:
            record.operands = operands
            records.append(record)

    runner = side.start()
    watching = runner.watch(see)
    if watching is None:
        return None
    try:
        with watching:
            runner.run(side.feed(inputs))
    except Exception:  # The failure itself is in the verdict already.
        return Watched(records, open_calls[-1][0] if open_calls else None)
    return Watched(records)


def _inner_values(side: Side, inputs: Inputs, own: Recording) -> Iterator[Record]:
    """Have the framework give the values of ``own``, a bounded number of items at a time."""
    batches: list[dict[str, Record]] = []
    room = 0
    for record in own.records:
        if record.value is not None and record.value.has_rank:
            if room <= 0:
                batches.append({})
                room = _ITEMS_AT_ONCE
            batches[-1][record.name] = record
            room -= math.prod(record.shape)
    for batch in batches:
        if found := side.source.value_runner(list(batch)):
            names, runner = found
            for name, array in zip(names, runner.run(side.feed(inputs))):
                yield Record.of(name, batch[name].kind, batch[name].module, array)


def first_stray(
    watched: list[Record], others: list[Record], threshold: float
) -> tuple[Record, Record, str] | None:
    """The first of ``watched`` with a counterpart but no equal among ``others``.

    Gives it, its counterpart, and a remark if the difference arose before it. The counterpart is
    the result of the same name or the module's last; failing all such, the next of its shape.
    """
    index = Index(others, threshold)
    by_name = {record.module: record for record in others} | {r.name: r for r in others[::-1]}
    strays: list[tuple[Record, Record | None]] = []
    agreed: Record | None = None
    for record in watched:
        if index.matches(record):
            agreed = record
        else:
            strays.append((record, agreed))
    found = [(r, by_name[r.name], last) for r, last in strays if r.name and r.name in by_name]
    if not found:
        start = 0 if agreed is None else others.index(index.matches(agreed)[-1]) + 1
        later = [r for r in others[start:] if r.kind != "input"]
        trailing = [record for record, last in strays if last is agreed and record.name]
        for record in trailing[:1]:
            alike = [other for other in later if other.shape == record.shape]
            found = [(record, min(alike, key=record.distance), agreed)] if alike else []
    if not found:
        return None
    record, counterpart, last = found[0]
    inputs = Index([*others, *counterpart.operands], threshold)
    if all(map(inputs.matches, record.operands)):
        return record, counterpart, ""
    since = "before it" if last is None else f"between {last.name!r}, which agrees, and it"
    return record, counterpart, f"its input differs already, so look at the code {since}"
