"""What every Python target writes: ``model.py`` and ``model.safetensors``."""

from __future__ import annotations

from pathlib import Path

from graphwright.emitters import SourceFolder
from graphwright.emitters.weights import write_safetensors


def write(lowered: SourceFolder, folder: Path) -> None:
    (folder / "model.py").write_bytes(lowered.code.encode())
    write_safetensors(lowered.weights, folder / "model.safetensors")
