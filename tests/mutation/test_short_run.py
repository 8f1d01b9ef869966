"""The first cases of ``python -m tests.mutation``, which needs a process of its own to fork."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_damaged_files_give_results_or_clear_errors():
    command = [sys.executable, "-m", "tests.mutation", "--count", "80"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout.endswith("80 cases, 0 failures\n"), done.stdout + done.stderr
    assert not done.stderr
