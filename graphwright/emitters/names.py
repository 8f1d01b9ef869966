"""Turning a model's names, which are any text at all, into identifiers."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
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
    """Hands out names that differ from each other and from the reserved ones.

    Numbered names keep clear of the ``expected`` ones, which may yet be asked for.
    """

    def __init__(self, reserved: Iterable[str] = (), expected: Iterable[str] = ()) -> None:
        self.taken, self._expected = set(reserved), set(expected)
        self._suffixes: Counter[str] = Counter()

    def __contains__(self, name: str) -> bool:
        return name in self.taken

    def claim(self, wanted: str, stem: str = "") -> str:
        """``wanted`` if it is free, and else with a number. An empty one is a numbered ``stem``."""
        name, stem = wanted, wanted or stem
        is_free = name == stem and name not in self.taken
        while not is_free:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
            is_free = name not in self.taken and name not in self._expected
        self.taken.add(name)
        return name

    def release(self, name: str) -> None:
        """Let ``name`` be claimed again."""
        self.taken.discard(name)
        self._suffixes.pop(name.rpartition("_")[0], None)
