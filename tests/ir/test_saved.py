"""The .gw format."""

import hashlib
import json
import struct
from pathlib import Path

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import ModelError, UnsupportedError
from graphwright.ir import check
from graphwright.ir.mapped import file_of
from graphwright.ir.registry import OPS, REQUIRED
from graphwright.ir.saved.validation import is_storable
from tests.support.models import CASE_NAMES, assert_matches, load_case

DATA = Path(__file__).parents[1] / "data" / "gw"
VERSION_1 = DATA / "version1.gw"


def run(graph, inputs):
    return list(gw.compile(graph, engine="numpy").run(inputs).values())


@pytest.mark.parametrize("name", CASE_NAMES)
def test_a_saved_case_gives_the_expected_outputs(name, tmp_path):
    model, pairs = load_case(name)
    gw.emit(gw.load(model), tmp_path / "model.gw")
    graph = gw.load(tmp_path / "model.gw")
    check(graph)
    for inputs, expected in pairs:
        assert_matches(run(graph, inputs), [expected[y.name] for y in model.graph.output])


@pytest.mark.parametrize("number", [0, 1])
def test_the_version_1_file_still_gives_its_outputs(number):
    """Never write this file again: it stands for the files that users keep."""
    graph = gw.load(VERSION_1)
    expected = np.load(DATA / f"expected{number}.npz")
    assert graph.output_names == list(expected)
    assert_matches(run(graph, dict(np.load(DATA / f"inputs{number}.npz"))), list(expected.values()))


def signatures():
    def signature(op):
        operands = [name + "?" * (i >= op.required) for i, name in enumerate(op.operands)]
        attrs = [name if x is REQUIRED else f"{name}={x!r}" for name, x in op.attrs.items()]
        return "; ".join([", ".join(operands + ["..."] * op.variadic), *attrs])

    return {name: signature(op) for name, op in sorted(OPS.items()) if is_storable(op)}


def test_the_operators_are_those_that_version_1_may_hold():
    """List a new operator, optional operand or defaulted attribute; change nothing else there."""
    assert signatures() == json.loads((DATA / "operators.json").read_text())


def test_weights_are_aligned_views_of_the_file():
    arrays = [value.data for value in gw.load(VERSION_1).constants if value.data.size]
    assert arrays
    assert all(file_of(x) is not None and x.ctypes.data % 64 == 0 for x in arrays)


def test_convert_verifies_and_reads_back(tmp_path):
    model, _ = load_case("control_flow_if_outer_values")
    assert gw.convert(model, tmp_path / "a.gw").status == "verified"
    assert gw.convert(tmp_path / "a.gw", tmp_path / "b.onnx").status == "self-check passed"


def test_shapes_and_outputs_can_be_chosen():
    graph = gw.load(VERSION_1, shapes={"x": (5, 2, 4, 4)}, outputs=["logits"])
    assert [value.shape for value in graph.outputs] == [(5, 3)]


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda data: b"", ModelError, "is empty"),
        (lambda data: b"PK" + data, ModelError, "not a .gw file"),
        (lambda data: data[:12], ModelError, "cut short"),
        (lambda data: data[:-200], ModelError, "checksum"),
        (lambda data: data[:-130] + bytes([data[-130] ^ 1]) + data[-129:], ModelError, "checksum"),
        (lambda data: data[:8] + b"\3" + data[9:], UnsupportedError, "version 3 .* Upgrade"),
    ],
)
def test_damaged_bytes_are_refused(damage, error, message, tmp_path):
    (tmp_path / "model.gw").write_bytes(damage(VERSION_1.read_bytes()))
    with pytest.raises(error, match=message):
        gw.load(tmp_path / "model.gw")


def rewritten(change, folder):
    """The version-1 file with changed tables and a right checksum, as the documentation has it."""
    data = VERSION_1.read_bytes()
    end = 24 + struct.unpack_from("<Q", data, 16)[0]
    tables = json.loads(data[24:end])
    change(tables)
    text = json.dumps(tables).encode()
    text += b" " * (-(24 + len(text)) % 64)
    body = data[:16] + struct.pack("<Q", len(text)) + text + data[end:-71]
    (folder / "model.gw").write_bytes(body + b"sha256:" + hashlib.sha256(body).hexdigest().encode())
    return folder / "model.gw"


def conv(tables):
    return next(node for node in tables["graph"]["nodes"] if node["op"] == "Conv")


def double_sizes(tables):
    for row in range(len(tables["sizes"]), len(tables["sizes"]) + 60):
        tables["sizes"].append(["min", ["size", row - 1], ["size", row - 1]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.pop("values"), "malformed"),
        (lambda t: t["arrays"][0].__setitem__(0, "object"), "dtype 'object'"),
        (lambda t: t["arrays"][0].__setitem__(2, 1 << 20), "past the end"),
        (lambda t: t["arrays"][0].__setitem__(1, [1]), "the constant .* is not a"),
        (lambda t: t["graph"]["nodes"].reverse(), "out of reach"),
        (lambda t: t["graph"].update(output_names=[1, 2, 3]), "not text"),
        (lambda t: conv(t).update(op="Teleport"), "no operator Teleport"),
        (lambda t: conv(t).update(inputs=[]), "lacks an operand"),
        (lambda t: conv(t)["attrs"].update(colour=1), "no attribute 'colour'"),
        (lambda t: conv(t)["attrs"].update(group="1"), "group .* wrong type"),
        (lambda t: conv(t)["attrs"].update(group=2), "damaged: Conv node"),
        (double_sizes, "more than 100000 parts"),
    ],
)
def test_wrong_tables_are_refused(change, message, tmp_path):
    with pytest.raises(gw.GraphwrightError, match=message):
        gw.load(rewritten(change, tmp_path))


def test_stored_types_are_not_trusted(tmp_path):
    def change(tables):
        tables["values"][conv(tables)["outputs"][0]][0][2] = ["tuple", 9, 9, 9, 9]

    graph = gw.load(rewritten(change, tmp_path))
    assert next(node for node in graph.nodes if node.kind == "Conv").output.shape[1:] == (3, 2, 2)
