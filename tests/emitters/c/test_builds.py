"""The stored cases under sanitizers, and with other compilers and CPUs. One graph holds all."""

import os
import pickle
import platform
import shutil
import subprocess
import sys

import pytest

from graphwright.emitters.c import generate
from graphwright.frontends.onnx import load
from graphwright.ir import Graph
from tests.support.models import CASE_NAMES, assert_matches, load_case
from tests.templates.c.support import KERNELS

SANITIZED = "-O0 -march=x86-64 -fsanitize=address,undefined -fno-sanitize-recover=all"
RUN = """
import pickle, sys
from graphwright.runtime.engines.native.engine import NativeEngine
graph, input_sets = pickle.load(sys.stdin.buffer)
engine = NativeEngine(graph, 2)
pickle.dump([engine.run(inputs) for inputs in input_sets], sys.stdout.buffer)
"""
OVERRUN = """
#include "../model.h"
#include "../runtime/arena.c"
int main(void) {
    gw_arena arena = {0};
    gw_tensor first, second;
    for (int run = 0; run < 2; run++) {
        gw_arena_restart(&arena);
        gw_new(&arena, &first, GW_LIST(12));
        gw_new(&arena, &second, GW_LIST(12));
    }
    return ((char *)first.data)[12];
}
"""

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the flags are for x86 Linux"
)


def require(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")


def sanitizer_library():
    require("gcc")
    path = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    if not os.path.isabs(path):
        pytest.skip("gcc has no AddressSanitizer")
    return path


@pytest.fixture(scope="module")
def cases():
    """All the cases side by side in one graph, and two sets of its inputs and outputs."""
    merged, input_sets, output_sets = Graph("cases"), [[], []], [[], []]
    for name in CASE_NAMES:
        model, pairs = load_case(name)
        for declared in model.graph.input:
            for size in declared.type.tensor_type.shape.dim:
                if size.dim_param:
                    size.dim_param = f"{name}_{size.dim_param}"
        graph = load(model)
        for index, (inputs, expected) in zip([0, 1], [pairs[0], pairs[-1]]):
            input_sets[index] += [inputs[value.name] for value in graph.inputs]
            output_sets[index] += [expected[output] for output in graph.output_names]
        for value in graph.inputs:
            value.name = f"{name}_{value.name}"
        merged.inputs += graph.inputs
        merged.nodes += graph.nodes
        merged.set_outputs(merged.outputs + graph.outputs)
    return merged.copy(), input_sets, output_sets


def assert_cases_match(cases, **environment):
    """The run has a process of its own, since a sanitizer must be the first library to load."""
    graph, input_sets, output_sets = cases
    result = subprocess.run(
        [sys.executable, "-c", RUN],
        input=pickle.dumps((graph, input_sets * 2)),
        env=os.environ | environment,
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr.decode()
    for actual, expected in zip(pickle.loads(result.stdout), output_sets * 2, strict=True):
        assert_matches(actual, expected)


def test_sanitizers_find_nothing_with_vectors_as_wide_as_avx512(cases):
    assert_cases_match(
        cases,
        CC="env -u LD_PRELOAD gcc",
        GRAPHWRIGHT_CFLAGS=f"{SANITIZED} -DGW_LANES=16",
        LD_PRELOAD=sanitizer_library(),
        ASAN_OPTIONS="detect_leaks=0",
    )


def test_the_arena_hides_no_overrun_from_the_sanitizer(tmp_path):
    sanitizer_library()
    command = ["gcc", *SANITIZED.split(), f"-I{KERNELS}", "-xc", "-", "-o", tmp_path / "overrun"]
    subprocess.run(command, input=OVERRUN, text=True, check=True)
    result = subprocess.run(tmp_path / "overrun", capture_output=True, text=True)
    assert "heap-buffer-overflow" in result.stderr


def test_clang_without_avx_gives_the_same_results(cases):
    require("clang")
    assert_cases_match(cases, CC="clang", GRAPHWRIGHT_CFLAGS="-march=x86-64")


@pytest.mark.parametrize("cpu", ["skylake-avx512", "icelake-server"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_source_is_valid_for_avx512(cases, compiler, cpu):
    require(compiler)
    source = f'{generate(cases[0]).source}\n#include "qgemm.c"\n'
    command = [compiler, f"-march={cpu}", f"-I{KERNELS}", "-Werror", "-fsyntax-only", "-xc", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
