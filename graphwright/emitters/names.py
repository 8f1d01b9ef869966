"""Turning a model's names, which are any text at all, into identifiers."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable


def identifier(text: str, fallback: str, limit: int = 46) -> str:
    """``text`` in ASCII snake case. Past ``limit`` the first words go, as they say the least."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", plain).lower())
    name = "_".join(words)
    if len(name) > limit:
        name = name[-limit - 1 :].partition("_")[2] or name[-limit:]
    if not name:
        return fallback
    return f"{fallback}_{name}" if name[0].isdigit() else name


class Namespace:
    """Hands out identifiers that differ from each other and from the reserved ones."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._suffixes: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def claim(self, wanted: str) -> str:
        """``wanted`` if it is free, and else with a number after it."""
        name = wanted
        while name in self._taken:
            self._suffixes[wanted] = self._suffixes.get(wanted, 0) + 1
            name = f"{wanted}_{self._suffixes[wanted]}"
        self._taken.add(name)
        return name

    def release(self, name: str) -> None:
        """Let ``name`` be claimed again."""
        self._taken.discard(name)
        self._suffixes.pop(name.rpartition("_")[0], None)
