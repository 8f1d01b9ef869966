"""The torch engine: it writes a graph as PyTorch source, and runs that on real torch."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphwright.emitters import TARGETS
from graphwright.errors import InputError
from graphwright.ir import Graph
from graphwright.ir.ports import Ports
from graphwright.runtime.extras import require
from graphwright.runtime.frameworks.torch import TorchRunner, load_emitted
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions


def start(graph: Graph, options: RunOptions) -> Runner:
    """Without a number of threads, torch chooses."""
    torch = require("torch")
    device = _usable_device(options.device or "cpu")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        TARGETS["pytorch"].emit(graph, Path(folder))
        model = load_emitted(Path(folder, "model.py")).to(device)
    runner = TorchRunner(model, Ports.of(graph), options)

    def run(inputs: Sequence[Any]) -> list[Any]:
        before = torch.get_num_threads()
        torch.set_num_threads(options.threads or before)
        try:
            with device:
                return runner.run(inputs)
        except (RuntimeError, IndexError, ValueError) as error:
            raise InputError(f"PyTorch cannot run the model on these inputs: {error}") from error
        finally:
            torch.set_num_threads(before)

    return FunctionRunner(run, runner.name)


def _usable_device(name: str) -> Any:
    torch = require("torch")
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # Each backend that is absent has an error class of its own.
        reason = str(error).partition("\n")[0]
        raise InputError(f"PyTorch cannot use the device {name!r}: {reason}") from None
    return torch.device(name)
