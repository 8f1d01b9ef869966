"""What one engine costs a fresh process: the time until a model is ready, and peak memory."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphwright.errors import GraphwrightError
from graphwright.runtime.frameworks import load_peer
from graphwright.runtime.runner import RunOptions

OURS = "graphwright"
_RUNS = 2
_MISSED = "the model was not in the cache. Did graphwright's code change during the run?"


class Footprint(NamedTuple):
    """``load`` is in seconds, and leaves out the ``imports`` that come before it."""

    imports: float
    load: float
    peak_bytes: int


def footprint(engine: str, model: Path, data: Path, threads: int) -> Footprint:
    """Load and run ``model`` in a new process. ``data`` holds its inputs, in order."""
    paths = map(str, (model.absolute(), data.absolute()))
    command = [sys.executable, "-m", "benchmarks.footprint", engine, *paths, str(threads)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise GraphwrightError(f"{engine} failed in a fresh process: {reason}")
    return Footprint(*json.loads(done.stdout.splitlines()[-1]))


def _peak_bytes() -> int:
    """Linux's high-water mark. ``ru_maxrss`` will not do, as it starts from the parent's."""
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def _measure(engine: str, model: Path, data: Path, threads: int) -> Footprint:
    inputs = dict(np.load(data))
    start = time.perf_counter()
    if engine == OURS:
        from graphwright import compile

        imported = time.perf_counter()
        ours = compile(model, "native", threads, progress=lambda _: sys.exit(_MISSED))
        run = partial(ours.run, inputs)
    else:
        peer = load_peer(engine)
        peer.library()
        imported = time.perf_counter()
        runner = peer.start(model, list(inputs), RunOptions(threads, benchmark=True))
        run = partial(runner.run, list(inputs.values()))
    loaded = time.perf_counter()
    for _ in range(_RUNS):
        run()
    return Footprint(imported - start, loaded - imported, _peak_bytes())


if __name__ == "__main__":
    name, file, npz, count = sys.argv[1:]
    print(json.dumps(_measure(name, Path(file), Path(npz), int(count))))
