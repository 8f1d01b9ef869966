"""The C identifiers that carry a model's names.

Each is a prefix and then lower-case words: ``T_`` for a tensor, ``W_`` for a weight, ``S_`` for a
size and ``gw_forward_`` for a function. No keyword, system header or kernel has a name of these
forms, so no list of reserved words is needed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from graphwright.emitters.names import Namespace, identifier
from graphwright.emitters.structure.weights import Path

_LONGEST = 36


def words(text: str, fallback: str) -> str:
    """Any text as a short name in snake case, which starts with a letter."""
    return identifier(text[-256:], fallback, _LONGEST)


class Symbols:
    """Hands out identifiers, and remembers them in the order of their indices."""

    def __init__(self) -> None:
        self.tensors: list[str] = []
        self.sizes: list[str] = []
        self.weights: dict[str, str] = {}
        """Each weight's identifier, with what its comment says."""
        self.modules: dict[Path, str] = {}
        self._names = Namespace()

    def tensor(self, name: str) -> str:
        self.tensors.append(self._claim("T", name, "tensor"))
        return self.tensors[-1]

    def size(self, name: str) -> str:
        self.sizes.append(self._claim("S", name, "size"))
        return self.sizes[-1]

    def weight(self, name: str, description: str) -> str:
        symbol = self._claim("W", name, "weight")
        self.weights[symbol] = description
        return symbol

    def prepared(self, name: str) -> str:
        """The member of the model that holds a layer's packed weights, or its other state."""
        return self._claim("prepared", name, "layer")

    def function(self, module: Path, part: str) -> str:
        name = self.modules.get(module, "")
        is_said = not part or part in name.split("_")
        return self._claim("gw_forward", name if is_said else f"{name} {part}", "module")

    def _claim(self, prefix: str, name: str, fallback: str) -> str:
        return self._names.claim(f"{prefix}_{identifier(name[-256:], fallback)}")


def short_names(paths: Iterable[Path]) -> dict[Path, str]:
    """A name for each module and its parents: the numbered levels, and as few others as will do.

    So ``encoder.layer.0.attention.self.query`` is ``layer_0_query``.
    """
    pending = list(dict.fromkeys(p[:n] for p in dict.fromkeys(paths) for n in range(1, len(p) + 1)))
    names: dict[Path, str] = {}
    kept = 1
    while pending:
        tried = {path: _last_levels(path, kept) for path in pending}
        counts = Counter([*tried.values(), *names.values()])
        names |= {p: name for p, name in tried.items() if counts[name] == 1 or kept >= len(p)}
        pending, kept = [path for path in pending if path not in names], kept + 1
    return names


def _last_levels(path: Path, kept: int) -> str:
    numbered = [name for name in path[:-kept] if name[-1:].isdigit()]
    return words(" ".join([*numbered, *path[-kept:]]), "module")
