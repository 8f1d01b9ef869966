"""A C program steps through a model whose handle keeps the state."""

import subprocess

import numpy as np

import graphwright as gw
from graphwright.ir.state import State
from tests.support.models import assert_matches, parse, run_onnxruntime

MODEL = """net (float[n, 1, 2] x, float[n, 1, 2] h, float[n, t, 2] past, int64 count) =>
    (float[n, 1, 2] y, float[n, 1, 2] old, float[n, 1, 2] h2, float[n, u, 2] all, int64 count2) {
    one = Constant <value_int = 1> ()
    count2 = Add (count, one)
    scale = Cast <to = 1> (count)
    sum = Add (x, h)
    h2 = Sin (sum)
    old = Identity (h)
    all = Concat <axis = 1> (past, h2)
    mean = ReduceMean <axes = [1]> (all)
    y = Mul (mean, scale) }"""
FIRST = np.array([[[0.1, -0.7]]], np.float32)
PROGRAM = """#include <stdio.h>
#include "rnn.h"
int main(void) {
    static const float start[] = {1, 2, 3, 4, 5, 6};
    rnn_handle *model;
    if (rnn_create("rnn.bin", 1, &model)) return 1;
    for (int batch = 3; batch >= 2; batch--) {
        rnn_tensor x = {RNN_FLOAT32, start, 3, {batch, 1, 2}}, y[RNN_STEP_OUTPUT_COUNT];
        rnn_tensor bad = {RNN_FLOAT32, start, 3, {1, 1, 3}};
        if (rnn_step(model, &bad, y) != RNN_BAD_INPUT) return 2;
        for (int i = 0; i < 40; i++) {
            if (i == 20 && rnn_step(model, &bad, y) != RNN_BAD_INPUT) return 3;
            if (rnn_step(model, &x, y)) return 4;
            fwrite(y[0].data, 8, (size_t)batch, stdout);
            x.data = i == 19 ? start : y[1].data;
        }
        rnn_reset(model);
    }
    rnn_free(model);
}"""


def expected(source, batch):
    start = np.arange(1, 2 * batch + 1, dtype=np.float32).reshape(batch, 1, 2)
    x, state = start, [FIRST.repeat(batch, 0), np.zeros((batch, 0, 2), np.float32), np.array(5)]
    for i in range(40):
        y, old, *state = run_onnxruntime(
            source, dict(zip(("x", "h", "past", "count"), [x, *state]))
        )
        x = start if i == 19 else old
        yield y.ravel()


def test_steps_keep_the_state_until_a_reset(tmp_path):
    source = parse(MODEL)
    source.opset_import[0].version = 17
    graph = gw.load(source)
    graph.state = [
        State("h2", "h", FIRST),
        State("all", "past"),
        State("count2", "count", np.array(5)),
    ]
    gw.emit(graph, tmp_path, "c", name="rnn", half=True)
    (tmp_path / "steps.c").write_text(PROGRAM)
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "rnn.c", "steps.c", "-lm", "-pthread"], cwd=tmp_path, check=True)
    written = subprocess.check_output(tmp_path / "a.out", cwd=tmp_path)
    wanted = np.concatenate([*expected(source, 3), *expected(source, 2)])
    assert_matches([np.frombuffer(written, np.float32)], [wanted])
