"""The cache of compiled libraries."""

import ctypes
import os
import signal
import subprocess
import sys
import time

import pytest

from graphwright.runtime.store import libraries as cache
from graphwright.runtime.store.libraries import build_library, reporting
from graphwright.runtime.toolchain import CompilerError

SOURCE = "int answer(void) { return 42; }"
BUILD = f"import {cache.__name__} as cache; print(cache.build_library({SOURCE!r}))"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CACHE", str(tmp_path / "my caché"))


@pytest.fixture
def starts(tmp_path, monkeypatch):
    """Makes CC a compiler that first sleeps for $DELAY, and gives the log of its starts."""
    log, script = tmp_path / "starts", tmp_path / "slow-cc"
    script.write_text(f'#!/bin/sh\necho start >> "{log}"\nsleep "${{DELAY:-0}}"\nexec cc "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("CC", str(script))
    return log


def start_build(delay):
    return subprocess.Popen(
        [sys.executable, "-c", BUILD],
        env=os.environ | {"DELAY": str(delay)},
        stdout=subprocess.PIPE,
        start_new_session=True,
    )


def answer(path):
    return ctypes.CDLL(str(path)).answer()


def test_a_hit_starts_no_process_and_reports_nothing(monkeypatch):
    messages = []
    with reporting(messages.append):
        path = build_library(SOURCE)
        monkeypatch.delattr(subprocess, "Popen")
        assert build_library(SOURCE) == path
    assert len(messages) == 1
    assert answer(path) == 42


def test_flags_reach_the_compiler_and_the_key(monkeypatch):
    for value in (1, 2):
        monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", f"-DVALUE={value}")
        assert answer(build_library("int answer(void) { return VALUE; }")) == value


def test_a_changed_compiler_compiles_again(starts):
    build_library(SOURCE)
    with open(os.environ["CC"], "a") as script:
        script.write("# A new release.\n")
    build_library(SOURCE)
    assert starts.read_text().count("start") == 2


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:999], lambda b: b[::-1]])
def test_a_damaged_entry_is_rebuilt(damage):
    path = build_library(SOURCE)
    path.write_bytes(damage(path.read_bytes()))
    assert answer(build_library(SOURCE)) == 42


def test_two_processes_share_one_compile(starts):
    processes = [start_build(delay=0.5) for _ in range(2)]
    first, second = (process.communicate()[0].decode().strip() for process in processes)
    assert first == second
    assert answer(first) == 42
    assert starts.read_text().count("start") == 1


def test_a_killed_compile_blocks_nothing_and_is_swept_up(starts):
    with start_build(delay=60) as process:
        while not starts.exists():
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    (left_behind,) = (path for path in cache.cache_folder().iterdir() if path.is_dir())
    os.utime(left_behind, (0, 0))
    assert answer(build_library(SOURCE)) == 42
    assert not left_behind.exists()


def test_the_entry_used_longest_ago_goes_first(monkeypatch):
    old, reused = build_library(SOURCE + "//a"), build_library(SOURCE + "//b")
    os.utime(old, (2, 2))
    os.utime(reused, (1, 1))
    build_library(SOURCE + "//b")
    monkeypatch.setattr(cache, "MAX_BYTES", old.stat().st_size * 2.5)
    new = build_library(SOURCE + "//c")
    assert set(cache.cache_folder().glob("*.so")) == {reused, new}


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CC", "no-such-compiler", "no-such-compiler"),
        ("CC", "true", "made no library"),
        ("GRAPHWRIGHT_CFLAGS", "-fno-such-flag", "no-such-flag"),
        ("GRAPHWRIGHT_CFLAGS", "-ffast-math", "wrong results"),
    ],
)
def test_a_bad_setup_names_its_cause(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(CompilerError, match=message):
        build_library(SOURCE)
