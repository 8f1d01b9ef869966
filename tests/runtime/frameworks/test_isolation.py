"""A crash or a hang in another project's code becomes an error."""

import ctypes
import os
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from operator import truediv
from pathlib import Path

import pytest

from graphwright.runtime.extras import CrashError, UnavailableError
from graphwright.runtime.frameworks import isolation
from graphwright.runtime.frameworks.isolation import Isolated, call_isolated


@pytest.fixture
def no_idle_workers(monkeypatch):
    monkeypatch.setattr(isolation, "_idle", [])


def worker_id(**options):
    return call_isolated("it", os.getpid, **options)


def python(code):
    code = f"import os\nfrom {isolation.__name__} import *\n{code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)


def test_a_worker_keeps_its_function_and_passes_on_errors():
    one, two = (Isolated("it", partial, truediv, n) for n in (1, 2))
    with pytest.raises(ZeroDivisionError):
        one(0)
    assert (one(4), two(4)) == (0.25, 0.5)


def test_a_crash():
    read = Isolated("the library", partial, ctypes.string_at)
    for _ in range(2):
        with pytest.raises(CrashError, match=r"the library crashed \(Segmentation"):
            read(0)
    del read
    assert call_isolated("it", abs, -1) == 1


def test_a_hang_that_holds_the_gil():
    with pytest.raises(CrashError, match="did not finish"):
        call_isolated("the library", sum, range(1 << 60), seconds=0.05)


def test_a_time_limit_ends_with_its_call():
    first = worker_id(seconds=0.5)
    time.sleep(0.6)
    assert worker_id() == first


def test_a_worker_that_held_much_is_ended():
    process = worker_id(size=1 << 30)
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


def test_printing_does_not_reach_the_pipe(no_idle_workers, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('hello', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert call_isolated("it", os.write, 1, b"noise") == 5


def test_modules_come_from_the_parents_path(no_idle_workers, tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/only_here.py").write_text("def answer(): return 42")
    for name in ("typing", "queue", "pickle"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), "lib", *sys.path])
    assert call_isolated("it", import_module("only_here").answer) == 42


def test_a_worker_that_cannot_start_is_not_a_crash(no_idle_workers, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "nonsense")
    with pytest.raises(UnavailableError, match="cannot start a worker"):
        worker_id()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_has_its_own_workers():
    done = python(
        "first = call_isolated('it', os.getpid)\n"
        "if not os.fork(): print(call_isolated('it', os.getpid) == first); raise SystemExit\n"
        "os.wait(); print(call_isolated('it', os.getpid) == first)"
    )
    assert (done.stdout.split(), done.stderr) == (["False", "True"], "")


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs Linux")
def test_a_busy_worker_ends_when_its_parent_dies():
    done = python(
        "print(call_isolated('it', os.getpid), flush=True)\n"
        "threading.Timer(0.2, os._exit, [0]).start(); call_isolated('it', time.sleep, 60)"
    )
    status, deadline = Path(f"/proc/{int(done.stdout)}/status"), time.monotonic() + 20
    with pytest.raises((FileNotFoundError, ProcessLookupError)):
        while time.monotonic() < deadline:
            if "zombie" in status.read_text():
                raise ProcessLookupError
            time.sleep(0.01)
