"""One C function for each recovered module."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from graphwright.emitters.c.freestanding.writer import Writer
from graphwright.emitters.names import identifier

_DEEPEST = 4
"""Deeper modules stay inside their parents, which bounds the stack."""


class Step(NamedTuple):
    """The lines of one step, the module that it stands in, and whether it may end the run."""

    path: tuple[str, ...]
    lines: list[str]
    may_fail: bool


def arrange(c: Writer, steps: Sequence[Step], functions: list[str], depth: int = 0) -> list[str]:
    """The lines that run ``steps``. The functions that they call are added to ``functions``."""
    lines: list[str] = []
    for name, group in groupby(steps, lambda step: step.path[depth : depth + 1]):
        members = list(group)
        if not name or len(members) == 1 or depth == _DEEPEST:
            lines += [line for step in members for line in step.lines]
            continue
        body = arrange(c, members, functions, depth + 1)
        children = {step.path[depth + 1 : depth + 2] or i for i, step in enumerate(members)}
        if len(children) < 2:
            lines += body  # The module only wraps another.
            continue
        function = c.names.claim(
            "run_" + identifier(".".join(members[0].path[: depth + 1]), "part")
        )
        c.call_depth = max(c.call_depth, depth + 1)
        may_fail = any(step.may_fail for step in members)
        body += [f"return {c.naming.upper}_OK;"] * may_fail
        text = "".join(f"    {line}\n" for line in body)
        functions.append(
            f"GW_KERNEL {'int' if may_fail else 'void'} {function}(void) {{\n{text}}}\n"
        )
        lines.append(f"GW_TRY({function}());" if may_fail else f"{function}();")
    return lines
