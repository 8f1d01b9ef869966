"""The main jobs, in an interpreter that lacks what Windows or macOS lacks."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.large import build

ROOT = Path(__file__).parents[1]

MACOS = """
import mmap, os, platform, sys

if "--with-torch" in sys.orig_argv:
    import torch  # Its build for Linux needs what is about to go.

def remove(module, *prefixes):
    for name in dir(module):
        if name.startswith(prefixes):
            delattr(module, name)

remove(os, "sched_", "posix_fa", "memfd_", "pidfd_", "copy_file_range", "fdatasync")
remove(mmap, "MAP_POPULATE", "MADV_HUGEPAGE")
platform.libc_ver = lambda: ("", "")
"""

WINDOWS = """
import signal, socket, subprocess

remove(os, "fork", "register_at_fork", "sysconf", "killpg", "pread", "pwrite", "getloadavg")
remove(signal, "SIGKILL", "SIGPROF", "SIGXCPU", "SIGALRM", "SIGHUP", "setitimer", "pthread_")
remove(mmap, "MAP_", "MADV_", "PROT_")
remove(socket, "AF_UNIX")
sys.modules["resource"] = None
subprocess.Popen.kill = subprocess.Popen.terminate

class Mapping(mmap.mmap):
    madvise = property()

    def __new__(cls, fileno, length, access=mmap.ACCESS_DEFAULT, offset=0):
        return super().__new__(cls, fileno, length, access=access, offset=offset)

mmap.mmap = Mapping

def refuse_as_windows_does(event, arguments):
    if event == "os.symlink":
        raise OSError("a required privilege is not held")
    if event in ("os.rename", "os.remove") and os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", "rb") as file:
            maps = file.read()
        for path in arguments[: 1 + (event == "os.rename")]:
            path = os.fsencode(os.path.realpath(path))
            if path + b"\\n" in maps or path + b"/" in maps:
                raise PermissionError(13, f"{path} is mapped")

sys.addaudithook(refuse_as_windows_does)
"""

JOBS = """
import os, sys
import graphwright as gw
from graphwright.cli import main
from graphwright.outputs import swap

swap.IS_WINDOWS = not hasattr(os, "fork")
assert gw.load("net.onnx").outputs
for source, dest, options in [
    ("net.onnx", "out", {}),
    ("net.onnx", "out", {}),
    ("net.onnx", "out.gw", {}),
    ("net.onnx", "cut.onnx", {"outputs": ["features"]}),
    ("out", "back.onnx", {}),
]:
    verdict = gw.convert(source, dest, **options)
    assert verdict.status == "verified", verdict
assert gw.convert(sys.argv[1], "keras.onnx").status in ("verified", "self-check passed")
for line in [
    "run net.onnx --data x=x.npy -o whole.npz",
    "run back.onnx --data x=x.npy -o batches.npz --batch-size 2",
    "run out.gw --data x=x.npy -o budget.npz --memory 100MB",
    "inspect net.onnx",
]:
    try:
        main(line.split())
    except SystemExit as stop:
        assert not stop.code, line
"""


@pytest.mark.parametrize("system", [MACOS, MACOS + WINDOWS], ids=["macos", "windows"])
def test_the_main_jobs(system, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    build(tmp_path / "net.onnx", 2 * 4 * 256**2, layers=2)
    x = np.random.default_rng(0).random((5, 256), np.float32)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(system)  # Workers run it too.
    keras = ROOT / "tests/frontends/keras/fixtures/sequential.k3.keras"
    path = os.pathsep.join(map(str, [tmp_path / "site", ROOT]))
    done = subprocess.run(
        [sys.executable, "-c", JOBS, keras, "--with-torch"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Error" not in done.stderr, done.stderr
    (expected,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": x})
    for name in ("whole", "batches", "budget"):
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npz")["y"], expected, 1e-4)
