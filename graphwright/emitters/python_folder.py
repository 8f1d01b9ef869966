"""What every Python target writes: ``model.py`` and ``model.safetensors``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from graphwright.emitters import Lowered
from graphwright.emitters.weights import write_safetensors
from graphwright.ir.types import Array


@dataclass(frozen=True)
class PythonFolder(Lowered):
    code: str
    weights: Mapping[str, Array]


def write(lowered: PythonFolder, folder: Path) -> None:
    (folder / "model.py").write_bytes(lowered.code.encode())
    write_safetensors(lowered.weights, folder / "model.safetensors")
