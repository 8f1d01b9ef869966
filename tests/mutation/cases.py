"""Making a case from its number, and running it through the command line under limits."""

import faulthandler
import os
import random
import resource
import shlex
import signal
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from graphwright.cli import main
from tests.mutation.damaging import damage

MEMORY = 1 << 30
"""Bytes of address space, beyond what the libraries take when they are loaded."""
CPU_SECONDS = 20
WALL_SECONDS = 300
"""For a process that waits for ever, and so uses no CPU time."""

COMMANDS = {
    "run {} --engine numpy -o dest/out.npz --force": 25,
    "run {} --engine native -o dest/out.npz --force": 3,
    "inspect {}": 8,
    "inspect {} --html dest/out.html --force": 2,
    "convert {} -o dest/out.onnx --force": 15,
    "convert {} -o dest/out --to numpy --force": 10,
    "convert {} -o dest/out.gw --force": 5,
    "convert {} -o dest/out --to onnx-python --force": 4,
    "convert {} -o dest/out --to c --no-verify --force": 3,
    "convert {} -o dest/out --to torchsharp --no-verify --force": 3,
    "convert {} -o dest/out --force": 22,
}
"""Each command, with its share of the cases. The one that imports torch comes last."""

PASSES = ("result", "error", "mismatch")
"""Damage can leave a valid model on which two frameworks differ, as with weights that are NaN."""

_EARLIER = ("dest/out/model.py", "dest/out.onnx", "dest/out.gw", "dest/out.npz", "dest/out.html")


@dataclass(frozen=True)
class Case:
    family: str
    description: str
    files: dict[str, bytes]
    command: str


def command_of(seed, number):
    chance = random.Random(f"{seed}:{number}:command")
    return chance.choices(list(COMMANDS), list(COMMANDS.values()))[0]


def make_case(seed, number, originals):
    """The same case for the same seed and number, whichever others are run."""
    chance = random.Random(f"{seed}:{number}")
    family = chance.choice(sorted(originals))
    original = chance.choice(originals[family])
    files, what = damage(chance, original)
    description = f"{original.name}{original.suffix}, {what}"
    return Case(family, description, files, command_of(seed, number).format(next(iter(files))))


def prepare(case, folder):
    """Write the case's files, and earlier outputs that a refusal must leave alone."""
    for name, data in {**case.files, **dict.fromkeys(_EARLIER, b"earlier")}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def judge(case, folder):
    """The outcome, which is one of ``PASSES`` or the name of a failure, and what was printed."""
    prepare(case, folder)
    before = _contents(folder / "dest")
    status, printed = _run(case.command, folder)
    if status < 0:
        hung = -status in (signal.SIGXCPU, signal.SIGALRM)
        return "hang" if hung else f"crash ({signal.Signals(-status).name})", printed
    if "failed unexpectedly" in printed:
        return "traceback", _run(case.command, folder, debug=True)[1]
    if "Traceback (most recent" in printed:
        return "traceback", printed
    if status == 0:
        return "result", printed
    if _contents(folder / "dest") != before:
        return "damaged DEST", printed
    if status == 1 and printed.startswith("mismatch: "):
        return "mismatch", printed
    is_clear = status == 2 and any(line.startswith("error: ") for line in printed.splitlines())
    return "error" if is_clear else f"exit status {status}", printed


def _contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def _run(command, folder, debug=False):
    """The exit status of a forked child, which is negative for a signal, and what it printed."""
    log = folder / "printed.txt"
    sys.stdout.flush()
    if not (child := os.fork()):
        status = 1
        try:
            _confine(folder, log, debug)
            main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)  # Whatever a child that was killed had started.
    return status, log.read_text(errors="replace")


def _confine(folder, log, debug):
    os.setpgrp()
    os.chdir(folder)
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    if debug:
        os.environ["GRAPHWRIGHT_DEBUG"] = "1"
    loaded = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (loaded + MEMORY, loaded + MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 5))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.register(signal.SIGXCPU, chain=True)
    signal.alarm(WALL_SECONDS)
