"""Telling which target wrote a folder."""

from __future__ import annotations

import re
from pathlib import Path

_MAIN_FILES = {"model.py": "pytorch", "model.c": "c", "Model.cs": "torchsharp"}


def main_file(path: Path) -> Path | None:
    """The source file of an emitted folder, given the folder or that file."""
    files = [path / name for name in _MAIN_FILES] if path.is_dir() else [path]
    return next((file for file in files if file.name in _MAIN_FILES and file.is_file()), None)


def target_of(file: Path) -> str:
    """The three Python targets all write a ``model.py``, and differ in what it imports."""
    if file.suffix != ".py":
        return _MAIN_FILES[file.name]
    text = file.read_text("utf-8-sig", "replace")
    packages = re.findall(r"^(?:import|from) (\w+)", text, re.MULTILINE)
    if "safetensors.numpy" in text or "torch" not in packages:
        return "onnx-python" if "onnx" in packages else "numpy"
    return "pytorch"
