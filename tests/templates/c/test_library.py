"""The thread pool, and the promises that the files make to the emitter."""

import shutil
import subprocess

import pytest
import torch

from tests.templates.c.support import KERNELS


def test_every_loop_visits_every_item_once(call):
    for items in (1, 2, 37):
        counts = call("loops", torch.zeros(items, dtype=torch.int64), loops=3000)
        assert counts.tolist() == [3000] * items


def test_a_pool_still_works_after_fork(call):
    assert call("forked", torch.ones(1, dtype=torch.int32)) == 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_file_compiles_alone(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    machine = subprocess.check_output([compiler, "-dumpmachine"], text=True)
    # No other build is sure to see the AVX-512 branches.
    target = ["-march=skylake-avx512"] if machine.startswith("x86_64") else []
    flags = ["-std=c11", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", *target]
    subprocess.run([compiler, *flags, *KERNELS.glob("*.c")], check=True)


def test_the_readme_lists_every_file():
    readme = (KERNELS / "README.md").read_text()
    assert [path.name for path in KERNELS.glob("*.c") if f"`{path.name}`" not in readme] == []
