"""The package as a user gets it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import graphwright as gw
from graphwright.cli import graphwright

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize("command", ["", *graphwright.commands])
def test_help_imports_nothing_heavy(command):
    printed = python("-X", "importtime", "-m", "graphwright", *command.split(), "--help")
    assert f"Usage: graphwright {command}" in printed
    assert not re.search(r"\| +(onnx|torch|numpy)$", printed, re.MULTILINE)


def test_the_public_names_are_those_documented():
    documented = re.findall(r"^\| `gw\.(\w+)`", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(gw.__all__)
    assert all(callable(getattr(gw, name)) for name in documented)


def test_the_wheel_works_outside_the_checkout(tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "graphwright", project / "graphwright", ignore=ignore)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    python("-m", "build", "--wheel", "--no-isolation", cwd=project)
    (wheel,) = (project / "dist").iterdir()
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "-t", site, wheel)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}

    assert files(site / "graphwright") == files(project / "graphwright")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in python("-c", "import graphwright; print(graphwright.__file__)", **outside)
    assert "convert" in python(site / "bin/graphwright", "--help", **outside)
    printed = python(ROOT / "examples/demo.py", "--small", **outside)
    assert "\nverified" in printed
    assert "'probabilities' float32" in printed
