"""Reading a cfg: INI with repeated sections, of which the first is ``[net]``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from graphwright.errors import ModelError, UnsupportedError
from graphwright.files import check_file, guess_kind

MAX_BYTES = 1 << 20
MAX_LAYERS = 2048
MAX_NUMBER = 1 << 24
MAX_WINDOW = 255
"""The largest size, stride, dilation or padding."""

_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "conn": "connected",
    "max": "maxpool",
    "avg": "avgpool",
    "local_avg": "local_avgpool",
    "soft": "softmax",
    "silence": "empty",
}
_Setting = TypeVar("_Setting", int, float, str)


@dataclass
class Section:
    """A layer and its options. As in Darknet, an option that nothing asks for has no effect."""

    kind: str
    index: int
    line: int
    options: dict[str, str] = field(default_factory=dict)
    settings: dict[str, object] = field(default_factory=dict)
    """The options that have been asked for, with the defaults of those that are absent."""
    changed: set[str] = field(default_factory=set)
    """Those of them that differ from their defaults."""

    @property
    def label(self) -> str:
        number = f"layer {self.index} " if self.index >= 0 else ""
        return f"{number}[{self.kind}] on line {self.line}"

    def text(self, key: str, default: str) -> str:
        return self._settle(key, self.options.get(key, default), default)

    def number(self, key: str, default: float) -> float:
        value = self._number(key, self.options[key]) if key in self.options else default
        return self._settle(key, value, default)

    def integer(self, key: str, default: int, least: int = 1, most: int = MAX_NUMBER) -> int:
        value = self._integer(key, self.options[key]) if key in self.options else default
        if not least <= value <= most:
            raise ModelError(f"{key} is {value}, and must be from {least} to {most}")
        return self._settle(key, value, default)

    def window(self, key: str, default: int, least: int = 1) -> int:
        return self.integer(key, default, least, MAX_WINDOW)

    def flag(self, key: str) -> bool:
        return bool(self._settle(key, int(self.integer(key, 0, 0) > 0), 0))

    def numbers(self, key: str) -> list[float]:
        return [self._number(key, item) for item in self._items(key)]

    def integers(self, key: str, default: Sequence[int] = ()) -> list[int]:
        is_given = key in self.options or not default
        values = [self._integer(key, x) for x in self._items(key)] if is_given else list(default)
        self.settings[key] = ",".join(map(str, values))
        return values

    def refuse(self, *keys: str, unless: str = "0") -> None:
        """Refuse options that would change the result."""
        for key in keys:
            if (value := self.options.get(key, unless)) != unless:
                raise UnsupportedError(f"{key}={value} is not supported")

    def _settle(self, key: str, value: _Setting, default: _Setting) -> _Setting:
        self.settings[key] = value
        if value != default:
            self.changed.add(key)
        return value

    def _items(self, key: str) -> list[str]:
        if key not in self.options:
            raise ModelError(f"it lacks the option {key}")
        self.settings[key] = self.options[key].rstrip(",")
        return self.options[key].rstrip(",").split(",")

    def _number(self, key: str, text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if math.isnan(value):
            raise ModelError(f"{key} holds {text[:40]!r}, which is not a number")
        if abs(value) > MAX_NUMBER:
            raise ModelError(f"{key} holds {text[:40]}, and the limit is {MAX_NUMBER:,}")
        return value

    def _integer(self, key: str, text: str) -> int:
        if not (value := self._number(key, text)).is_integer():
            raise ModelError(f"{key} holds {text[:40]}, which is not a whole number")
        return int(value)


def read_cfg(path: Path) -> list[Section]:
    """The ``[net]`` section, and then the layers."""
    check_file(path)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ModelError(f"{path} has {size:,} bytes, and the limit for a cfg is {MAX_BYTES:,}")
    sections: list[Section] = []
    # Only comments hold anything but ASCII.
    for number, raw in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
        line = "".join(raw.partition("#")[0].partition(";")[0].split())
        if not line:
            continue
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]") and line[1:-1].isidentifier():
            kind = _ALIASES.get(line[1:-1], line[1:-1])
            sections.append(Section(kind, len(sections) - 1, number))
        elif sections and equals and not line.startswith("["):
            if value:
                sections[-1].options.setdefault(key, value)  # Darknet finds the first of a name.
        elif sections:
            raise ModelError(
                f"{path}, line {number}: {raw.strip()[:40]!r} is neither [section] nor option=value"
            )
        if not sections or sections[0].kind != "net":
            break
    if not sections or sections[0].kind != "net":
        raise ModelError(
            f"{path} is not a Darknet cfg, which is UTF-8 text that starts with [net]"
            f"{guess_kind(path)}"
        )
    if not 1 <= (count := len(sections) - 1) <= MAX_LAYERS:
        raise ModelError(f"{path} has {count:,} layers, and must have from 1 to {MAX_LAYERS:,}")
    return sections
