"""Doing to emitted source what its user would."""

import subprocess
import sys
from pathlib import Path

from graphwright import frontends
from graphwright.emitters import TARGETS, WriteOptions
from graphwright.ir.ports import Ports
from graphwright.runtime.runner import RunOptions


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def assert_passes_ruff(folder):
    for command in (["format", "--diff"], ["check"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", folder]
        done = subprocess.run(ruff, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def emit(target, graph, path, **options):
    """Write straight to ``path``, with no staging and no manifest."""
    TARGETS[target].emit(graph, Path(path), WriteOptions(**options))


def run_written(target, path, graph, inputs):
    """The outputs of what ``target`` wrote for ``graph``, in its own framework."""
    ports = Ports.of(graph)
    runner = frontends.open_written(Path(path), TARGETS[target], ports).runner(RunOptions())
    return runner.run([inputs[name] for name in ports.input_names])
