"""``graphwright ops`` and ``--opset``."""

import re
from pathlib import Path

import onnx
import pytest

from graphwright.emitters import TARGETS
from tests.support.models import assert_matches, run_onnxruntime

SCATTER = """net (float[4] x, int64[2] i, float[2] u) => (float[4] y) {
    [put] y = ScatterElements <reduction = "max"> (x, i, u)
}"""


def test_the_table_of_targets(cli):
    printed = cli("ops")
    assert re.search(r"^operator +pytorch +numpy +onnx +ir .* native$", printed, re.M)
    assert re.search(r"^Conv( +direct){4,}$", printed, re.M)
    assert not re.search(r"^(Dims|Linear|c\.\w+) ", printed, re.M)
    assert re.search(r"^Gelu +direct$", cli("ops --to onnx"), re.M)
    assert re.search(r"^Gelu +decomposed$", cli("ops --to onnx --opset 13"), re.M)


def test_a_model_that_all_take(net, cli):
    printed = cli("ops net.onnx")
    assert re.search(r"^  Relu +1$", printed, re.M)
    takers = re.findall(r"^(\S+): takes it", printed, re.M)
    assert set(takers) == {*TARGETS, "native"} - {"onnx-python", "torchsharp", "wasm"}
    assert "at opset 13" in cli("ops net.onnx --to onnx-python --opset 13")
    assert "wholly in C" in printed


def test_missing_operators_are_all_listed(save, cli):
    save("net (float[4] x) => (float[4] y) { a = Abs (x) b = custom.A (a) y = custom.B (b) }")
    assert re.search("custom::A.*\n.*custom::B", cli("ops net.onnx", status=2))
    cli("ops net.onnx --output a --to pytorch")


@pytest.mark.parametrize("command", ["ops net.onnx", "convert net.onnx -o out.onnx"])
def test_a_refused_opset_names_the_node_and_an_opset_that_will_do(save, cli, command):
    save(SCATTER)
    printed = cli(f"{command} --opset 11", status=2)
    assert re.search("ScatterElements +1 node, put", printed)
    assert "Opset 18 can express this model" in printed
    assert not Path("out.onnx").exists()
    cli(f"{command} --opset 18")


@pytest.mark.parametrize("opset", [7, 13, 24])
def test_opsets_up_and_down(net, cli, opset):
    assert "\nverified" in cli(f"convert net.onnx -o out.onnx --opset {opset}")
    assert [entry.version for entry in onnx.load("out.onnx").opset_import] == [opset]
    assert_matches(run_onnxruntime("out.onnx", {"x": net.x}), [net.y])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ops --opset 0", "must be from 7"),
        ("ops --to pytorch --opset 13", "has no option 'opset'"),
        ("ops --output y", "need a SOURCE"),
    ],
)
def test_wrong_usage(cli, line, message):
    assert message in cli(line, status=2)
