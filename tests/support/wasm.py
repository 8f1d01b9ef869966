"""Skipping what needs a WebAssembly toolchain or Node.js."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest

from graphwright.emitters.wasm import clang
from graphwright.errors import GraphwrightError


@cache
def _lack():
    with tempfile.TemporaryDirectory() as work:
        (source := Path(work, "probe.c")).write_text("#include <math.h>\n")
        try:
            clang.build(clang.find(), source, source.with_suffix(".wasm"))
        except GraphwrightError as error:
            return str(error)
    return None if shutil.which("node") else "there is no node on PATH"


def skip_without_toolchain(target="wasm"):
    if target == "wasm" and _lack():
        pytest.skip(_lack())
