"""The C folder inside a user's own program."""

import subprocess

import numpy as np
import pytest

import graphwright as gw
from tests.support.models import assert_matches, parse, run_onnxruntime

STEP = """net (float[8, 8] s, float[8, 8] k) => (float[8, 8] y, float[8, 8] z) {
    a = Softmax (s) b = MatMul (a, k) y = MatMul (b, s) z = Identity (s) }"""
FEEDBACK = """#include <stdio.h>
#include "model.h"
int main(void) {
    float start[64];
    model_handle *model;
    if (model_create("model.bin", 1, &model)) return 1;
    for (int i = 0; i < 64; i++) start[i] = (i * 5 % 11) / 40.0f;
    model_tensor first = {MODEL_FLOAT32, start, 2, {8, 8}}, state[2] = {first, first};
    for (int i = 0; i < 4; i++)
        if (model_run(model, state, state)) return 2;
    for (int i = 0; i < 2; i++) fwrite(state[i].data, 4, 64, stdout);
    state[0].shape[0] = 1 << 20;
    if (model_run(model, state, state) != MODEL_BAD_INPUT) return 3;
    model_free(model);
}"""


def test_outputs_can_be_the_next_inputs(tmp_path):
    source, folder = parse(STEP), tmp_path / "out"
    gw.convert(source, folder, "c", verify=False)
    (folder / "loop.c").write_text(FEEDBACK)
    subprocess.run(["cc", "model.c", "loop.c", "-lm", "-pthread"], cwd=folder, check=True)
    written = subprocess.run([folder / "a.out"], cwd=folder, check=True, capture_output=True).stdout
    state = [(np.arange(64) * 5 % 11 / 40).reshape(8, 8).astype(np.float32)] * 2
    for _ in range(4):
        state = run_onnxruntime(source, dict(zip("sk", state)))
    assert_matches(list(np.frombuffer(written, np.float32).reshape(2, 8, 8)), state)


@pytest.mark.parametrize("second", ["Relu", "Neg"])
def test_a_header_may_be_included_twice_but_not_beside_another_models(second, tmp_path):
    for kind in {"Relu", second}:
        source = parse(f"net (float[4] x) => (y) {{ y = {kind} (x) }}")
        gw.convert(source, tmp_path / kind, "c", verify=False)
    (tmp_path / "both.c").write_text(f'#include "Relu/model.h"\n#include "{second}/model.h"\n')
    built = subprocess.run(["cc", "-c", "both.c"], cwd=tmp_path, capture_output=True, text=True)
    assert bool(built.returncode) == ("another model.h" in built.stderr) == (second == "Neg")


def test_two_models_of_one_name_link_once_five_functions_are_renamed(tmp_path):
    source = parse("net (float[4] x) => (float[4] y) { y = Neg (x) }")
    gw.convert(source, tmp_path, "c", state={"y": "x"}, verify=False)
    names = ("create", "run", "error", "status_text", "free")
    renamed = [f"-Dmodel_{name}=other_{name}" for name in names]
    subprocess.run(["cc", *renamed, "-c", "model.c", "-o", "other.o"], cwd=tmp_path, check=True)
    link = ["cc", "model.c", "model_main.c", "other.o", "-lm", "-pthread"]
    assert subprocess.run(link, cwd=tmp_path).returncode == 0
