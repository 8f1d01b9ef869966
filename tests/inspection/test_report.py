"""The figures and the table of ``graphwright inspect``."""

import json
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from graphwright.cli import main
from graphwright.inspection.wording import short

NET = """
import torch
from torch import nn

print("a source may print")

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 8)
        self.blocks = nn.Sequential(
            *(nn.Sequential(nn.Conv1d(8, 8, 3, padding=1, groups=2), nn.BatchNorm1d(8), nn.ReLU())
              for _ in range(4))
        )
        self.up = nn.ConvTranspose1d(8, 8, 4, stride=2)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        x = self.up(self.blocks(self.embed(ids).transpose(1, 2))).transpose(1, 2)
        return self.head((x @ x.transpose(1, 2)).softmax(-1) @ x)
"""

BRANCHES = """
net (float[n, 4] x, bool c) => (y) {
    y = If (c) <
        then_branch = a () => (p) <float[4, 1] v = {1, 2, 3, 4}> { p = MatMul (x, v) },
        else_branch = b () => (q) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}> { q = MatMul (x, w) }>
}
"""

LOOP = """
net (float[1, 2] x, int64 given) => (y) <int64 five = {5}, float[2, 2] w = {1, 2, 3, 4}> {
    y = Loop (%s, "", x) <body = body (i, going, h) => (going, z) { z = MatMul (h, w) }>
}
"""


@pytest.fixture
def report(capsys):
    """What ``inspect --json`` prints on standard output, which has to be JSON alone."""

    def report(line):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(["inspect", "--json", *line.split()])
        printed = capsys.readouterr()
        assert stop.value.code == 0, printed.err
        return json.loads(printed.out)

    return report


def add_weights(**arrays):
    model = onnx.load("net.onnx")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in arrays.items())
    onnx.save(model, "net.onnx")


def test_counts_agree_with_torch(report, cli, save):
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    Path("net.py").write_text(NET)
    net = runpy.run_path("net.py")["Net"]().eval()
    with FlopCounterMode(display=False) as counter:
        net(torch.zeros(3, 5, dtype=torch.int64))
    flops = {name: sum(ops.values()) for name, ops in counter.get_flop_counts().items()}

    source = "net.py:Net --tracer own --shape ids=3,5:int64"
    found = report(source)
    assert found["parameters"] == sum(weight.numel() for weight in net.parameters())
    assert 2 * found["macs"] == counter.get_total_flops()
    assert found["exact"]
    modules = {module["name"]: module for module in found["modules"]}
    for name in ("blocks", "blocks.2", "up"):
        own = net.get_submodule(name)
        assert modules[name]["parameters"] == sum(weight.numel() for weight in own.parameters())
        assert 2 * modules[name]["macs"] == flops[f"Net.{name}"]
    assert modules["up"]["output_shape"] == [3, 8, 12]
    assert modules["head"]["parameters"] == 0

    table = cli(f"inspect {source}")
    assert "... to blocks.3" in table and "blocks.2" not in table
    assert "blocks.2.0" in cli(f"inspect {source} --depth 3")
    assert "blocks.0" not in cli(f"inspect {source} --depth 1")


def test_every_name_that_is_shown_can_be_an_output(report, save):
    layers = " ".join(
        f"m{i} = MatMul (x{i}, w{i}) s{i} = Sigmoid (m{i}) x{i + 1} = Add (s{i}, x{i})"
        for i in range(3)
    )
    save(f"net (float[batch, 4] x0) => (y) {{ {layers} y = MatMul (x3, last) }}")
    weights = {f"w{i}": np.full((4, 4), i + 1, np.float32) for i in range(3)}
    add_weights(**weights, last=np.ones((4, 2), np.float32))
    modules = report("net.onnx")["modules"]
    assert len(modules) > 3
    for module in modules:
        for name in (module["name"], module["output"]):
            (output,) = report(f"net.onnx --output {name}")["outputs"]
            assert output["shape"] == ["batch", *module["output_shape"][1:]]


@pytest.mark.parametrize(("first", "last", "nodes"), [("m/a", "m/b", 6), ("m.0", "m.1", 4)])
def test_unscoped_nodes_join_the_module_around_them_but_no_list(report, save, first, last, nodes):
    save("""net (float[2] x) => (y) {
        a = Sin (x) b = Cos (a) c = Tanh (b) d = Erf (c) e = Exp (d) y = Sin (e)
    }""")
    model = onnx.load("net.onnx")
    for node, folder in zip(model.graph.node, [first, first, "", "", last, last]):
        node.name = f"/{folder}/{node.op_type}" if folder else node.op_type
    onnx.save(model, "net.onnx")
    module = report("net.onnx")["modules"][0]
    assert (module["name"], module["activation_bytes"]) == ("m", nodes * 8)


def test_memory(report, net):
    found = report("net.onnx --data in.npz")
    assert found["sizes"] == {"batch": 2}
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 4]}]
    assert found["activation_bytes"] == 3 * net.x.nbytes
    assert found["peak_activation_bytes"] == 2 * net.x.nbytes
    assert found["weight_bytes"] == 16


@pytest.mark.parametrize(
    "body",
    [
        "w = DequantizeLinear (codes, scale, zero) y = MatMul (x, w)",
        "q, s, z = DynamicQuantizeLinear (x) y = MatMulInteger (q, codes, z, zero)",
        "t = Cast <to = 1> (codes) w = Mul (t, x1) y = MatMul (x, w)",
        "rows = Gather (codes, ids) y = DequantizeLinear (rows, scale, zero)",
    ],
)
def test_quantised_weights_are_parameters_and_their_scales_are_not(report, save, body):
    save(f"net (float[1, 40] x, float x1, int64[2] ids) => (y) {{ {body} }}")
    codes = np.arange(40 * 30).reshape(40, 30).astype(np.int8)
    add_weights(codes=codes, scale=np.full(30, 0.37, np.float32), zero=np.ones(30, np.int8))
    assert report("net.onnx")["parameters"] == codes.size


@pytest.mark.parametrize(
    ("inputs", "body", "sizes"),
    [
        ("float[n, 3, h, w] x", "y = Relu (x)", {"n": 1, "h": 224, "w": 224}),
        ("float[seq, batch, 3] x", "y = Relu (x)", {"seq": 128, "batch": 1}),
        (
            "float[a, 1, t] x",
            "y = MaxPool <kernel_shape = [400]> (x)",
            {"a": 1, "t": 512},
        ),
        ("float[a, k] x, float[7, 2] w", "y = MatMul (x, w)", {"a": 1, "k": 7}),
    ],
)
def test_open_sizes_are_typical_valid_and_stated(report, cli, save, inputs, body, sizes):
    save(f"net ({inputs}) => (y) {{ {body} }}")
    assert report("net.onnx")["sizes"] == sizes
    assert ", ".join(f"{name}={size}" for name, size in sizes.items()) in cli("inspect net.onnx")


def test_both_branches_have_parameters_but_only_one_runs(report, save):
    save(BRANCHES)
    found = report("net.onnx --shape x=3,4")
    assert (found["parameters"], found["macs"], found["exact"]) == (12, 3 * 8, False)
    assert "costlier branch" in found["notes"][0]
    np.savez("in.npz", x=np.ones((3, 4), np.float32), c=True)
    found = report("net.onnx --data in.npz")
    assert (found["parameters"], found["macs"], found["exact"]) == (12, 3 * 4, True)


def test_a_loop_counts_each_trip(report, save):
    save(LOOP % "five")
    found = report("net.onnx")
    assert (found["parameters"], found["macs"], found["exact"]) == (4, 5 * 4, True)
    save(LOOP % "given")
    found = report("net.onnx")
    assert found["macs"] == 4 and "One trip" in found["notes"][0]
    np.savez("in.npz", x=np.ones((1, 2), np.float32), given=7)
    assert report("net.onnx --data in.npz")["macs"] == 7 * 4


def test_sizes_that_depend_on_data_are_left_out_or_measured(report, cli, save):
    save("""net (float[6, 2] x, bool[6] keep) => (y) <float[2, 2] w = {1, 2, 3, 4}> {
        first = MatMul (x, w)
        kept = Compress <axis = 0> (first, keep)
        y = MatMul (kept, w)
    }""")
    found = report("net.onnx")
    assert (found["macs"], found["exact"]) == (6 * 4, False)
    assert found["outputs"][0]["shape"] == [None, 2]
    table = cli("inspect net.onnx")
    assert "24 +?" in table and "first in kept" in table
    np.savez("in.npz", x=np.ones((6, 2), np.float32), keep=np.arange(6) < 2)
    found = report("net.onnx --data in.npz")
    assert (found["macs"], found["exact"]) == (6 * 4 + 2 * 4, True)


@pytest.mark.parametrize(
    "graph",
    [
        "(float[2] x) => (x) {}",
        "() => (w) <float[2] w = {0.3, 0.7}> {}",
        "(float[] x) => (y) { y = MatMul (x, x) }",
        "(float[n] x) => (y) { y = Shape (x) }",
        "(seq(float[n]) x) => (y) { y = ConcatFromSequence <axis = 0> (x) }",
    ],
)
def test_graphs_with_nothing_to_count(report, cli, save, graph):
    save(f"net {graph}")
    found = report("net.onnx")
    assert found["macs"] == 0 and len(found["outputs"]) == 1
    assert found["parameters"] == (2 if "0.3" in graph else 0)
    assert "Total" in cli("inspect net.onnx --html net.html")


def test_a_narrow_terminal_gets_names_without_their_prefixes(cli, save, monkeypatch):
    Path("net.py").write_text(NET)
    line = "inspect net.py:Net --tracer own --shape ids=1,5:int64 --depth 3"
    assert "\n    blocks.2.0 " in cli(line)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    assert "\n    blocks.2.0 " in cli(line)
    monkeypatch.setenv("COLUMNS", "60")
    printed = cli(line)
    assert "\nblocks " in printed and "\n  .2 " in printed and "\n    .0 " in printed


def test_wrong_data_is_refused(cli, net):
    np.savez("bad.npz", x=np.ones((2, 5), np.float32))
    assert "must have shape" in cli("inspect net.onnx --data bad.npz", status=2)


def test_a_name_cannot_forge_a_row(cli, report, net):
    name = "a\nTotal \x1b[2J\u2028"
    model = onnx.load("net.onnx")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.save(model, "net.onnx")
    table = cli("inspect net.onnx")
    assert r"a\nTotal \x1b[2J\u2028" in table and table.count("\nTotal") == 1
    assert report("net.onnx")["inputs"][0]["name"] == name


def test_the_page_replaces_only_itself(cli, net):
    page = Path("net.html")
    for _ in range(2):
        assert "wrote net.html" in cli("inspect net.onnx --html net.html")
    written = page.read_bytes()
    page.write_bytes(edited := written.replace(b"<title>", b"<title>Mine: "))
    assert "--force" in cli("inspect net.onnx --html net.html", status=2)
    assert page.read_bytes() == edited
    cli("inspect net.onnx --html net.html --force")
    assert page.read_bytes() == written
    assert "destroy an input" in cli("inspect net.onnx --html net.onnx --force", status=2)


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (999, "999"),
        (1000, "1.00 k"),
        (9_996, "10.0 k"),
        (999_600, "1.00 M"),
        (25_530_472, "25.5 M"),
    ],
)
def test_rounding(count, text):
    assert short(count) == text


@pytest.mark.parametrize(("shift", "parameters"), [(0, 12), (1, 24)])
def test_a_transposed_copy_of_an_embedding_counts_once(report, save, shift, parameters):
    save("net (int64[n] x) => (y) { h = Gather (table, x) y = MatMul (h, head) }")
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    add_weights(table=table, head=table.T + shift)
    assert report("net.onnx")["parameters"] == parameters


def test_decoded_weights_and_biases_count_for_the_layer_that_reads_them(report, save):
    save("""net (float[n, 2] x) => (y) <float s = {0.5}, int32[2] c = {5, 6},
            int8[2, 2] v = {1, 2, 3, 4}, int8[2, 3] w = {1, 2, 3, 4, 5, 6}> {
        last = DequantizeLinear (w, s) first = DequantizeLinear (v, s) b = DequantizeLinear (c, s)
        ["/stem/Gemm"] h = Gemm (x, first, b)
        q = QuantizeLinear (h, s) d = DequantizeLinear (q, s)
        ["/head/MatMul"] y = MatMul (d, last)
    }""")
    rows = [(row["name"], row["parameters"], row["macs"]) for row in report("net.onnx")["modules"]]
    assert rows == [("stem", 6, 4), ("head", 6, 6)]


def test_typical_sizes_keep_positions_inside_their_table(report, save):
    save("""net (float[past] old, float[length] new, float[total] mask) => (y)
            <int64 zero = {0}, int64 one = {1}> {
        keys = Concat <axis = 0> (old, new) n = Size (keys) places = Range (zero, n, one)
        y = Gather (mask, places)
    }""")
    assert report("net.onnx")["sizes"] == {"past": 128, "length": 128, "total": 256}
