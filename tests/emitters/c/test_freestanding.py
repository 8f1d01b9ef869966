"""Freestanding C against ONNX Runtime, and the promises that its header makes."""

import re
import subprocess
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import helper

import graphwright as gw
from graphwright.emitters.c.freestanding import arena
from graphwright.errors import InputError, UnsupportedError
from graphwright.ir.ports import Ports
from graphwright.runtime.cross import CrossToolchain
from graphwright.runtime.frameworks.cc import run_main
from tests.cross.support import require, tools
from tests.support import float_models
from tests.support.float_models import normal
from tests.support.models import assert_matches, make_model, parse, run_onnxruntime

node = helper.make_node
STRICT = "-std=c99 -pedantic -Wall -Wextra -Werror"
CORTEX_M4 = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard"


def write(model, folder, reading=None, quantize=None, **options):
    onnx.save(model, folder / "net.onnx")
    graph = gw.load(folder / "net.onnx", **reading or {})
    graph = gw.quantize(graph, quantize) if quantize else graph
    gw.emit(graph, folder / "c", "c", freestanding=True, **options)
    return graph


def shell(command, folder):
    require(command)
    result = subprocess.run(command.split(), cwd=folder / "c", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run(graph, folder, inputs, flags="-O1"):
    shell(f"cc {STRICT} {flags} model.c model_main.c -lm -o model", folder)
    return run_main(
        [folder / "c" / "model"], Ports.of(graph), [inputs[x.name] for x in graph.inputs]
    )


def check(model, folder, inputs, flags="-O1"):
    assert_matches(run(write(model, folder), folder, inputs, flags), run_onnxruntime(model, inputs))


def figure(folder, name):
    return int(re.search(rf"MODEL_{name}_BYTES (\d+)", (folder / "c/model.h").read_text())[1])


def random_window(random, index):
    """A convolution or a pool with drawn sizes and attributes, its input and its weights."""
    kind = ["Conv", "Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"][index % 6]
    rank = int(random.integers(1, 4))

    def draw(low, high, count=rank):
        return random.integers(low, high + 1, count).tolist()

    kernel, groups = draw(1, 3), int(random.choice([1, 1, 2, 5]))
    inner, outer = (1, 1) if groups == 5 else draw(1, 6, 2)
    attrs = {"kernel_shape": kernel, "strides": draw(1, 2), "dilations": draw(1, 2)}
    attrs["pads"] = [int(random.integers(0, width + (kind == "Conv"))) for width in kernel * 2]
    x, weights = normal(index, 2, groups * inner, *draw(6, 11)), {}
    if kind.startswith("Conv"):
        channels = (groups * outer, inner) if kind == "Conv" else (groups * inner, outer)
        weights = {
            f"w{index}": normal(1, *channels, *kernel),
            f"b{index}": normal(2, groups * outer),
        }
        attrs["group"] = groups
    else:
        attrs["ceil_mode"] = int(random.integers(2))
        attrs |= {"count_include_pad": index // 6 % 2} if kind == "AveragePool" else {}
    return node(kind, [f"x{index}", *weights], [f"y{index}"], **attrs), x, weights


def test_windows_of_every_kind(tmp_path):
    random = np.random.default_rng(0)
    nodes, arrays, weights = zip(*(random_window(random, index) for index in range(36)))
    inputs = {layer.input[0]: x for layer, x in zip(nodes, arrays)}
    constants = {name: x for own in weights for name, x in own.items()}
    check(
        make_model(nodes, inputs, [x.output[0] for x in nodes], constants), tmp_path, inputs, "-O0"
    )


GRAPHS = {
    "attention": """(float[2,5,6] x, float[6,6] w) => (y, top, best) {
        q = MatMul(x, w)
        k = Transpose<perm=[0,2,1]>(x)
        s = MatMul(q, k)
        p = Softmax(s)
        m = MatMul(p, x)
        r = Add(m, x)
        g = Constant<value=float[6]{1,2,3,4,5,6}>()
        y = LayerNormalization(r, g, g)
        two = Constant<value=int64[1]{2}>()
        top, places = TopK<axis=1>(y, two)
        best = ArgMax<axis=1>(y) }""",
    "a result that must not overwrite its operand": """(float[4,4] x) => (y, z, x) {
        a = Tanh(x)
        t = Transpose(a)
        b = Sub(a, t)
        c = Softmax(b)
        y = MatMul(c, b)
        z = Identity(t) }""",
    "types that take turns in the arena": """(float[64] x) => (y) {
        a = Abs(x)
        i = Cast<to=7>(a)
        zero = Constant<value=int64{0}>()
        s = CumSum(i, zero)
        g = Gather(x, s)
        d = Cast<to=11>(g)
        e = CumSum<reverse=1>(d, zero)
        y = Cast<to=1>(e) }""",
    "borders and resizing": """(float[1,2,4,5] x) => (a, b, c, d) {
        pads = Constant<value=int64[8]{0,0,2,-1,0,1,1,3}>()
        one = Constant<value=float{1}>()
        a = Pad(x, pads, one)
        b = Pad<mode="edge">(x, pads)
        scales = Constant<value=float[4]{1,1,2,1.6}>()
        c = Resize<mode="linear">(x, , scales)
        d = Resize(x, , scales) }""",
    "a loop that swaps its values": """(float[9] x, float[9] z) => (p, q, rows) {
        n = Constant<value=int64{4}>()
        outer = Sin(x)
        p, q, rows = Loop(n, , x, z) <body = b (int64 i, bool go, float[9] u, float[9] v)
                => (bool on, float[9] s, float[9] t, float[9] row) {
            on = Identity(go)
            m = Mul(u, outer)
            row = Softmax(m)
            s = Add(row, v)
            t = Identity(u) }> }""",
    "Fourier transforms": """(float[2,60,1] x, float[7,3,2] z) => (a, b, c, d) {
        n = Constant<value=int64{64}>()
        first = Constant<value=int64{0}>()
        a = DFT<onesided=1>(x, n)
        b = DFT(x)
        c = DFT<inverse=1>(b)
        d = DFT(z, , first) }""",
    "an integer convolution": """(float[1,4,5,5] x, float[6,2,3,2] w) => (y) {
        a, s, z = DynamicQuantizeLinear(x)
        b, t, u = DynamicQuantizeLinear(w)
        y = ConvInteger<group=2, pads=[1,0,1,1]>(a, b, z, u) }""",
    "branches": """(float[9] x) => (y) {
        a = Exp(x)
        total = ReduceSum<keepdims=0>(x)
        zero = Constant<value=float{0}>()
        c = Greater(total, zero)
        r = If(c) <then_branch = t () => (float[9] u) { u = Softmax(a) },
                   else_branch = e () => (float[9] v) { v = Neg(a) }>
        y = Add(r, a) }""",
    "recurrent layers": """(float[7,2,3] x, float[2,20,3] w, float[2,20,5] r, float[1,15,3] gw,
            float[1,15,5] gr) => (y, h, c, g) {
        y, h, c = LSTM<hidden_size=5, direction="bidirectional">(x, w, r)
        g = GRU<hidden_size=5>(x, gw, gr) }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_matches_onnxruntime(tmp_path, name):
    model = parse("net " + GRAPHS[name])
    inputs = {
        port.name: normal(seed, *(axis.dim_value for axis in port.type.tensor_type.shape.dim))
        for seed, port in enumerate(model.graph.input)
    }
    check(model, tmp_path, inputs, "-O2")


@pytest.mark.parametrize(("mode", "share"), [("int8-weights", 0.3), ("int4-weights", 0.22)])
@pytest.mark.parametrize("is_image", [True, False])
def test_quantised_weights_stay_small(tmp_path, mode, share, is_image):
    model = float_models.classifier() if is_image else float_models.language_model()
    inputs = float_models.images(1) if is_image else float_models.tokens(1)
    graph = write(model, tmp_path, {"shapes": {k: x.shape for k, x in inputs.items()}}, mode)
    expected = gw.compile(graph, engine="numpy").run(inputs)
    assert_matches(run(graph, tmp_path, inputs, "-O0"), list(expected.values()))
    floats = sum(len(x.raw_data) for x in model.graph.initializer)
    assert figure(tmp_path, "WEIGHT") < share * floats


def test_half_weights_take_half_the_flash(tmp_path):
    model, inputs = float_models.classifier(()), float_models.images(1)
    outputs = run(write(model, tmp_path, half=True), tmp_path, inputs, "-O0")
    assert_matches(outputs, run_onnxruntime(model, inputs), 2e-3)
    assert figure(tmp_path, "WEIGHT") < 0.51 * sum(len(x.raw_data) for x in model.graph.initializer)


def test_an_index_out_of_range_ends_the_run(tmp_path):
    graph = write(parse("net (float[3] x, int64[2] i) => (y) { y = Gather(x, i) }"), tmp_path)
    with pytest.raises(InputError, match="an index is out of range"):
        run(graph, tmp_path, {"x": normal(0, 3), "i": np.array([0, 2**32])}, "-O0")
    with pytest.raises(InputError, match=r"'x' must have the dtype <f4 and the shape \(3,\)"):
        run_main([tmp_path / "c/model"], Ports.of(graph), [normal(0, 3, 1), np.array([0, 1])])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(float[batch,3] x) => (y) { y = Relu(x) }", "--shape x=batch,3"),
        (
            "(float[3] x) => (y) { [find] n = NonZero(x) y = Neg(n) }",
            "NonZero .* find: .* data\nCut",
        ),
    ],
)
def test_sizes_that_are_not_fixed_are_refused(tmp_path, text, cause):
    with pytest.raises(UnsupportedError, match=cause):
        write(parse("net " + text), tmp_path)


def test_two_models_and_two_streams_live_in_one_program(tmp_path):
    model = parse("""net (float[1] x, float[1] a, float[1] b)
        => (float[1] y, float[1] c, float[1] d) {
        c = Add(b, x)
        d = Identity(a)
        y = Add(a, c) }""")
    write(model, tmp_path, {"state": {"c": "a", "d": "b"}}, name="sum")
    onnx.save(parse("net (float[1] x) => (y) { y = Neg(x) }"), tmp_path / "neg.onnx")
    gw.emit(gw.load(tmp_path / "neg.onnx"), tmp_path / "n", "c", freestanding=True, name="neg")
    (tmp_path / "c/app.c").write_text("""#include <stdio.h>
        #include "sum.h"
        #include "../n/neg.h"
        int main(void) {
            sum_state first, second;
            float y, z;
            sum_reset(&first), sum_reset(&second);
            for (float x = 1; x < 6; x++) {
                if (x == 5) sum_reset(&first);
                if (sum_step(&first, &x, &y) || neg_run(&x, &z)) return 1;
                if (sum_step(&second, &z, &z)) return 1;
                printf("%g %g ", y, z);
            }
            return 0;
        }\n""")
    shell(f"cc {STRICT} -O2 app.c sum.c ../n/neg.c -lm -o app", tmp_path)
    output = subprocess.check_output(tmp_path / "c/app", text=True)
    assert output == "1 -1 3 -3 6 -6 10 -10 5 -15 "


def test_buffers_that_are_live_together_lie_apart():
    random = np.random.default_rng(0)
    for _ in range(30):
        lives = random.choice([1, 1, 1, 2, 6], 40)
        buffers = [
            arena.Buffer(
                "", np.dtype("int8"), (), 8 * int(random.integers(1, 500)), i, i + int(life)
            )
            for i, life in enumerate(lives)
        ]
        size = arena.plan(buffers)
        assert max(x.offset + x.size for x in buffers) == size
        assert size <= 1.2 * max(arena.live_sums(buffers))
        for step in range(50):
            live = sorted((x.offset, x.size) for x in buffers if x.first <= step <= x.last)
            assert all(start + size <= after for (start, size), (after, _) in pairwise(live))


def test_a_large_image_is_transposed_where_it_lies(tmp_path):
    nodes = [
        node("Conv", ["x", "w"], ["a"], strides=[8, 8]),
        node("ConvTranspose", ["a", "w"], ["y"], strides=[8, 8]),
    ]
    inputs = {"x": normal(0, 2, 3, 32, 40)}
    check(make_model(nodes, inputs, constants={"w": normal(1, 4, 3, 8, 8)}), tmp_path, inputs)
    assert figure(tmp_path, "ARENA") < 1.1 * inputs["x"].nbytes


def sections(folder):
    listed = shell("arm-none-eabi-size -A model.o", folder)
    return {name: int(size) for name, size in re.findall(r"^\.(\w+) +(\d+)", listed, re.MULTILINE)}


def test_a_perceptron_is_small_on_a_cortex_m4(tmp_path):
    nodes = [
        node("Gemm", ["x", "w", "b"], ["h"]),
        node("Relu", ["h"], ["r"]),
        node("MatMul", ["r", "v"], ["s"]),
        node("Softmax", ["s"], ["y"]),
    ]
    constants = {"w": normal(0, 12, 16), "b": normal(1, 16), "v": normal(2, 16, 4)}
    write(make_model(nodes, {"x": normal(3, 1, 12)}, constants=constants), tmp_path)
    shell(f"{CORTEX_M4} {STRICT} -O2 -c model.c", tmp_path)
    assert sections(tmp_path)["text"] < 2500


PAINTED = """#include <stdio.h>
#include "model.h"
int main(void) {
    volatile unsigned *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    int words = 2048;
    for (int i = 1; i <= words; i++) top[-i] = 0xA5C3A5C3;
    for (int i = 0; i < MODEL_IN_X_ITEMS; i++) model_in_x()[i] = i;
    model_run(model_in_x(), model_out_y());
    while (top[-words] == 0xA5C3A5C3) words--;
    return printf("used %d", 4 * words) < 0;
}"""


@pytest.mark.parametrize("quantize", [None, "int8-weights"])
def test_the_header_tells_the_truth_about_a_cortex_m4(tmp_path, quantize):
    cross = CrossToolchain.given(**tools("cortex-m4f"))
    model = float_models.classifier(())
    model.graph.node[-1].output[0] = "logits"
    model.graph.node.append(node("Softmax", ["logits"], ["y"]))
    write(model, tmp_path, quantize=quantize)
    shell(f"{CORTEX_M4} -O2 -c model.c", tmp_path)
    needed = set(shell("arm-none-eabi-nm -u -j model.o", tmp_path).split())
    assert needed <= {"memcpy", "memset", "expf"}
    found = sections(tmp_path)
    assert found["data"] == 0 and found["bss"] == figure(tmp_path, "ARENA")
    assert found["bss"] <= 1.2 * 2 * 40 * 8 * 8 * 4
    assert 0 <= found["rodata"] - figure(tmp_path, "WEIGHT") < 512
    assert 0.6 < found["text"] / figure(tmp_path, "CODE") < 1.4
    (tmp_path / "c/painted.c").write_text(PAINTED)
    program = cross.build([tmp_path / "c/model.c", tmp_path / "c/painted.c"], tmp_path)
    used = int(cross.run(program, [], tmp_path).split()[-1])
    assert 100 < used <= figure(tmp_path, "STACK")
