"""Emitted folders as sources: one module for each target, and here, telling which wrote one."""

from __future__ import annotations

import ast
import os
from pathlib import Path

from graphwright.outputs import c_files, manifest

_PYTHON_TARGETS = ("pytorch", "numpy", "onnx-python")


def main_file(spec: str, name: str) -> Path:
    """The code of an emitted folder, given the folder or that file."""
    return Path(spec, name) if os.path.isdir(spec) else Path(spec)


def is_written_by(target: str, name: str, spec: object) -> bool:
    """Whether ``spec`` is a folder of ``target``, whose code is in the file ``name``."""
    if not isinstance(spec, str):
        return False
    if target == "c":
        return bool(c_files.find_code(Path(spec))) or c_files.is_code(Path(spec))
    file = main_file(spec, name)
    is_there = file.name == name and os.path.isfile(file)
    if target in _PYTHON_TARGETS:
        is_named = spec.endswith(".py") and not os.path.isdir(spec)
        return (is_there or is_named) and _python_target(file) == target
    return is_there


def _python_target(file: Path) -> str:
    """Three targets write a ``model.py``. Where no manifest says which, its imports do."""
    entries = manifest.read(file.parent)
    if file.name in entries["sha256"] and entries.get("target") in _PYTHON_TARGETS:
        return str(entries["target"])
    try:
        statements = ast.parse(file.read_bytes() if file.is_file() else "import torch").body
    except (OSError, SyntaxError, ValueError, RecursionError):
        return "pytorch"  # Its reader says what is wrong.
    modules = {x.module or "" for x in statements if isinstance(x, ast.ImportFrom)}
    modules |= {alias.name for x in statements if isinstance(x, ast.Import) for alias in x.names}
    packages = {module.partition(".")[0] for module in modules}
    if "safetensors.torch" in modules or (
        "torch" in packages and "safetensors.numpy" not in modules
    ):
        return "pytorch"
    return "onnx-python" if "onnx" in packages else "numpy"
