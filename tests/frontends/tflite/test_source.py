import zipfile

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import InputError, UnsupportedError
from tests.support.tflite import Builder, flatbuffers, schema
from tests.support.tflite_models import assert_stream_matches, binary, dense, normal, oracle_of


def two_signatures(path, first="encode"):
    file = Builder()
    x = file.input("encode_x:0", (1, 4))
    outputs = [dense(file, x, normal(n, n, 4), f"Call:{n}") for n in (3, 2)]
    file.signature(first, {"x": x}, {"narrow": outputs[1], "wide": outputs[0]})
    other = file.subgraph()
    code = other.input("decode_code:0", (1, 2))
    other.returns([dense(other, code, normal(0, 4, 2))])
    other.signature("decode", {"code": code}, {"y": other.graph.outputs[0]})
    return file.save(path, outputs)


def test_ports_have_the_signatures_names_and_the_subgraphs_order(tmp_path):
    path = two_signatures(tmp_path / "m.tflite", "serving_default")
    graph = assert_stream_matches(path, [normal(0, 1, 4)])
    assert (graph.inputs[0].name, graph.output_names) == ("x", ["wide", "narrow"])


def test_picking_a_signature(tmp_path):
    path, code = two_signatures(tmp_path / "m.tflite"), normal(1, 1, 2)
    with pytest.raises(InputError, match=r"'encode', 'decode'\. Pick one with --signature"):
        gw.load(path)
    with pytest.raises(InputError, match="no signature 'other'"):
        gw.load(path, signature="other")
    ours = gw.compile(gw.load(path, signature="decode"), engine="numpy").run({"code": code})["y"]
    for y in (ours, *oracle_of(path, signature="decode").run([code])):
        np.testing.assert_allclose(y, code @ normal(0, 4, 2).T, rtol=1e-5)


def reshaping(path, shape, target):
    file = Builder()
    return file.save(path, [file.add("RESHAPE", [file.input("x", shape), np.int32(target)])])


def sizes(graph):
    return [str(size) for x in graph.inputs for size in x.shape]


def test_free_sizes(tmp_path):
    path = reshaping(tmp_path / "m.tflite", (-1, -1, 4), [-1, 2])
    assert sizes(assert_stream_matches(path, [normal(0, 2, 3, 4)])) == ["batch", "x_dim1", "4"]
    assert sizes(gw.load(path, shapes={"x": "5,steps,4"})) == ["5", "steps", "4"]


def test_inputs_share_a_batch_only_where_they_must(tmp_path):
    file = Builder()
    a, b, c = (file.input(name, (-1, 2)) for name in "abc")
    joined = file.add("CONCATENATION", [a, b], "ConcatenationOptions", axis=1)
    path = file.save(tmp_path / "m.tflite", [joined, file.add("NEG", [c])])
    assert sizes(gw.load(path))[::2] == ["batch", "batch", "c_dim0"]


def test_a_batch_that_a_reshape_fixes(tmp_path):
    path = reshaping(tmp_path / "m.tflite", (-1, 2, 3), [1, 6])
    assert sizes(gw.load(path)) == ["1", "2", "3"]
    with pytest.raises(InputError, match="cannot take the shapes given"):
        gw.load(path, shapes={"x": "4,2,3"})


@pytest.mark.parametrize("batch", ["batch", 4])
@pytest.mark.parametrize("target", [[1, 6], [1, -1]])
def test_a_fixed_batch_is_not_freed_past_a_reshape_to_one(tmp_path, batch, target):
    with pytest.raises(InputError):
        gw.load(reshaping(tmp_path / "m.tflite", (1, 2, 3), target), shapes={"x": (batch, 2, 3)})


def test_freeing_a_fixed_batch(tmp_path):
    path = reshaping(tmp_path / "m.tflite", (1, 2, 3), [-1, 6])
    assert_stream_matches(path, [normal(0, 4, 2, 3)], shapes={"x": "batch,2,3"})
    with pytest.raises(InputError, match="can change only its sizes"):
        gw.load(path, shapes={"x": "batch,6"})


@pytest.fixture
def with_customs(tmp_path):
    file = Builder()
    x = dense(file, file.input("x", (1, 4)), normal(0, 3, 4), "head/Relu;head/MatMul")
    for kind, name in (("Warp", "first"), ("Warp", "second"), ("Rank", "third")):
        x = file.add(kind, [x], outputs=[file.tensor(name, (1, 3))], custom=b"")
    y = binary(file, "ADD", x, file.input("offset", (1, 3)), (1, 3), name="y")
    return file.save(tmp_path / "m.tflite", [y])


def test_missing_operators_are_listed_together(with_customs):
    with pytest.raises(UnsupportedError) as caught:
        gw.load(with_customs)
    assert str(caught.value).splitlines()[:3] == [
        "m.tflite uses 2 operators that graphwright does not have",
        "  Warp  2 nodes,  first from head/Relu to first",
        "  Rank  1 node,   from second to third",
    ]
    with pytest.raises(InputError, match="Did you mean 'third'"):
        gw.load(with_customs, inputs=["thirds"])


@pytest.mark.parametrize(
    ("cut", "inputs"),
    [({"outputs": ["head/Relu"]}, ["x"]), ({"inputs": ["third"]}, ["third", "offset"])],
)
@pytest.mark.filterwarnings("ignore:the outputs also need")
def test_missing_operators_are_cut_off_and_litert_runs_the_rest(with_customs, cut, inputs):
    assert [x.name for x in gw.load(with_customs, **cut).inputs] == inputs
    verdict = str(gw.convert(with_customs, with_customs.with_suffix(".gw"), **cut))
    assert verdict.startswith("verified") and "LiteRT" in verdict


def test_a_cut_at_one_of_two_results(tmp_path):
    file = Builder()
    halves = [file.tensor(name, (2,)) for name in ("left", "right")]
    file.add(
        "SPLIT", [np.int32(0), file.input("x", (4,))], "SplitOptions", outputs=halves, num_splits=2
    )
    path = file.save(tmp_path / "m.tflite", [binary(file, "SUB", *halves, (2,), name="y")])
    left, x = normal(0, 2), normal(1, 4)
    with pytest.warns(match="also need 'x'"):
        model = gw.compile(gw.load(path, inputs=["left"]), engine="numpy")
    for y in (
        model.run({"left": left, "x": x})["y"],
        *oracle_of(path, inputs=["left"]).run([left, x]),
    ):
        np.testing.assert_allclose(y, left - x[2:])


@pytest.mark.filterwarnings("ignore:the outputs also need")
def test_a_weight_as_an_input(tmp_path):
    file = Builder()
    operands = file.input("x", (2,)), file.constant(normal(0, 2), "gain")
    path = file.save(tmp_path / "m.tflite", [binary(file, "MUL", *operands, (2,), name="y")])
    gain, x = normal(1, 2, 2)
    ours = gw.compile(gw.load(path, inputs=["gain"]), engine="numpy").run({"gain": gain, "x": x})
    for y in (ours["y"], *oracle_of(path, inputs=["gain"]).run([gain, x])):
        np.testing.assert_allclose(y, gain * x)


def metadata_bytes():
    builder = flatbuffers.Builder()

    def table(offsets, kind=None):
        builder.StartObject(8)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        if kind is not None:
            builder.PrependInt8Slot(*kind, 0)
        return builder.EndObject()

    def listed(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    text, numbers = builder.CreateString, builder.CreateNumpyVector
    scaling = table({0: numbers(np.float32([127.5])), 1: numbers(np.float32([2, 4]))})
    given = table({4: listed(table({1: scaling}, (0, 1)))})
    result = table({6: listed(table({0: text("pets.txt")}, (2, 2)))})
    subgraph = table({2: listed(given), 3: listed(result)})
    builder.Finish(table({1: text("Tells pets."), 3: listed(subgraph), 5: text("MIT")}))
    return bytes(builder.Output())


def described(path, content):
    file = Builder()
    file.model.metadata.append(schema.MetadataT("TFLITE_METADATA", file.buffer(content)))
    file.save(path, [dense(file, file.input("x", (1, 4)), normal(0, 2, 4), "y")])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("pets.txt", "cat\ndog\n")
    return path


def test_labels_and_metadata_come_along(tmp_path):
    graph = gw.load(described(tmp_path / "m.tflite", metadata_bytes()))
    assert graph.doc == "Tells pets."
    assert graph.metadata == {
        "pets.txt": "cat\ndog\n",
        "y.labels": "pets.txt",
        "license": "MIT",
        "x.mean": "[127.5]",
        "x.std": "[2.0, 4.0]",
    }


def test_damaged_metadata_costs_only_a_note(tmp_path):
    with pytest.warns(match="metadata of m.tflite is damaged"):
        graph = gw.load(described(tmp_path / "m.tflite", b"\xff" * 8))
    assert graph.metadata == {"pets.txt": "cat\ndog\n"}
