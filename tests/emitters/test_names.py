"""Text from a model stays text: in every target, in the native engine and on the terminal."""

import io
import itertools
import json
import re
import runpy
import shutil
import tokenize
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphwright as gw
from graphwright.cli import main
from graphwright.emitters import TARGETS
from graphwright.runtime.extras import UnavailableError
from tests.support.arrays import floats_from
from tests.support.files import assert_passes_ruff, run_written
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import signature
from tests.support.wasm import skip_without_toolchain

MARKER = "INJECTED"
ESCAPES = [
    *("'", '"', "'''", '"""', "\\", "\\N{", "\\u", "*/", "??/", "%s%n", "{{ 1 }}{% if", "$(x)"),
    *("\n", "\r", "\f", "\u2028", "\x85", "\0", "\x1b[2J", "\u202e", "\U0001f600", "\\\n"),
    *("</script>", "]]>", "../../", "..\\", "\n# coding: utf-7\n", "[/bold]"),
]
TEXTS = [f"{escape}{MARKER}(){escape}" for escape in ESCAPES]
EVERYTHING = "".join(TEXTS)
BUNDLES = ["".join(TEXTS[start : start + 4]) + "\\" for start in range(0, len(TEXTS), 4)]
"""The same in fewer names, since C is slow to compile."""
WORDS = [
    *("class", "True", "int", "self", "forward", "training", "torch", "np", "nn", "base", "l"),
    *("\ufb01", "fi", "__metadata__", "T_destination", "I", "Model", "2*n", "a.0", "x" * 999),
]
"""Harmless in a string, and trouble as an identifier, a key or a size."""
floats = floats_from(np.random.default_rng(0))


def port(name, *shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape, doc_string=EVERYTHING)


def scoped(kind, operands, result, path, class_name):
    """A node as PyTorch's dynamo exporter writes it."""
    node = helper.make_node(kind, operands, [result], f"/{path}/{result}", EVERYTHING)
    scopes = {"name_scopes": ["", path, kind], "class_hierarchy": ["Net", class_name, kind]}
    for key, items in scopes.items():
        quoted = ", ".join(f"'{item}'" for item in items)
        node.metadata_props.add(key=f"pkg.torch.onnx.{key}", value=f"[{quoted}]")
    return node


def network(names, bare):
    """A module for each name. One of "input", "weight" and "output" has the name as it is."""
    nodes, inputs, outputs, weights = [], [], [], []
    for index, name in enumerate(names):
        x, w, y = (name if bare == role else role + name for role in ("input", "weight", "output"))
        # A different last op gives some modules a class of their own.
        steps = [("MatMul", w), ("Tanh",), ("Add", f"{name}.bias"), ("Mul", x)]
        steps += [("Sin",)] * (index % 4) + [("Sigmoid",)]
        results = [f"{step} {name}" for step in range(len(steps) - 1)] + [y]
        for (kind, *others), operand, result in zip(steps, [x, *results], results):
            nodes.append(scoped(kind, [operand, *others], result, name, name))
        size = name.lstrip("?")  # With a question mark first, it would be unnamed.
        inputs.append(port(x, size, 3))
        outputs.append(port(y, size, 3))
        weights.append(numpy_helper.from_array(floats(3, 3), w))
        weights.append(numpy_helper.from_array(floats(3), f"{name}.bias"))
    nodes[-1].op_type, nodes[-1].domain = EVERYTHING, "local"
    body = [helper.make_node("Relu", [EVERYTHING], [TEXTS[0]], EVERYTHING)]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    function = helper.make_function("local", EVERYTHING, [EVERYTHING], TEXTS[:1], body, opsets[:1])
    graph = helper.make_graph(nodes, EVERYTHING, inputs, outputs, weights, EVERYTHING)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=[function])
    model.doc_string = model.producer_name = EVERYTHING
    helper.set_model_props(model, {EVERYTHING: EVERYTHING})
    return model, {x.name: floats(1 + i % 3, 3) for i, x in enumerate(inputs)}


def code_of(file):
    """A source file without its strings and comments."""
    text = file.read_bytes().decode()
    assert re.fullmatch(r"[\n -~]*", text), f"{file.name} has controls, or text that is not ASCII"
    if file.suffix == ".py":
        tokens = tokenize.tokenize(io.BytesIO(text.encode()).readline)
        return " ".join(
            x.string for x in tokens if x.type not in (tokenize.STRING, tokenize.COMMENT)
        )
    assert "??" not in text or file.suffix == ".cs", "a trigraph"
    inert = r'"(\\.|[^"\\\n])*"|\'(\\.|[^\'\\\n])+\'|//.*|/\*(?s:.*?)\*/'
    return re.sub(inert, " ", text.replace("\\\n", ""))


def assert_inert(folder):
    sources = [x for x in folder.rglob("*") if x.suffix in (".py", ".c", ".h", ".cs", ".csproj")]
    for file in sources:
        assert MARKER not in code_of(file)
    if any(file.suffix == ".py" for file in sources):
        assert_passes_ruff(folder)


def printed_by(capsys, *arguments, status=0):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    printed = "".join(capsys.readouterr())
    assert stop.value.code == status, printed
    assert printed.replace("\n", "").isprintable()
    assert f"\n{MARKER}" not in printed, "a name began a line of its own"
    return printed


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The working directory, deep enough that whatever climbs out of it stays in tmp_path."""
    (path := tmp_path / "a" / "b" / "work").mkdir(parents=True)
    monkeypatch.chdir(path)
    return path


def save(model):
    path = Path(re.sub("[/\0]", "", "".join(ESCAPES)) + f"{MARKER}().onnx")
    path.write_bytes(model.SerializeToString())
    return path


def assert_converts(source, to, inputs, expected, work):
    """Returns DEST, once it has passed every check."""
    target = TARGETS[to]
    dest = work / f"out{target.suffix or ''}"
    graph = gw.load(source)
    gw.emit(graph, dest, to)
    files = {x for x in work.parents[2].rglob("*") if x.is_file() and not x.is_relative_to(dest)}
    assert files == {work / source}
    if dest.is_dir():
        assert_inert(dest)
    try:
        actual = run_written(to, dest, graph, inputs)
    except UnavailableError:
        assert to == "torchsharp"
    else:
        assert_matches(actual, expected)
    return dest


MODELS = {"texts": (TEXTS, "input"), "inputs": (WORDS, "input"), "weights": (WORDS, "weight")}
MODELS["bundles"] = BUNDLES, "input"
CASES = [("bundles" if to in ("c", "wasm") else "texts", to) for to in TARGETS]
CASES += itertools.product(("inputs", "weights"), ("pytorch", "numpy", "onnx-python", "torchsharp"))


@pytest.mark.parametrize(("case", "to"), CASES)
def test_names_stay_text_and_come_back(case, to, work):
    skip_without_toolchain(to)
    model, inputs = network(*MODELS[case])
    source, expected = save(model), run_onnxruntime(model, inputs)
    dest = assert_converts(source, to, inputs, expected, work)
    if to == "onnx-python":
        runpy.run_path(str(dest / "model.py"), run_name="__main__")
        dest /= "model.onnx"
    if to not in ("c", "torchsharp", "wasm"):
        gw.emit(gw.load(dest), "back.onnx")
        assert signature("back.onnx") == signature(source)
        assert_matches(run_onnxruntime("back.onnx", inputs), expected)


@pytest.mark.parametrize("to", ["onnx", "onnx-python", "ir"])
def test_string_tensors_and_attributes(to, work):
    texts = [text.encode() for text in TEXTS]
    table = TensorProto(name=EVERYTHING, data_type=TensorProto.STRING, dims=[len(texts)])
    table.string_data.extend(texts)
    nodes = [
        helper.make_node("StringConcat", ["x", EVERYTHING], ["joined"]),
        helper.make_node("StringSplit", ["joined"], ["parts", "counts"], delimiter=TEXTS[3]),
    ]
    model = make_model(nodes, {"x": np.array(["a"], object)}, ["parts", "counts"])
    model.graph.initializer.append(table)
    inputs = {"x": np.array([EVERYTHING], object)}
    assert_converts(save(model), to, inputs, run_onnxruntime(model, inputs), work)


@pytest.mark.parametrize("to", ["pytorch", "numpy", "onnx-python"])
def test_keras_layer_names(to, work):
    """Keras itself refuses only a slash, and HDF5 a NUL."""
    fixture = Path(__file__).parents[1] / "frontends/keras/fixtures" / "sequential.k2.h5"
    source = Path(shutil.copy(fixture, "net.h5"))
    with h5py.File(source, "r+") as file:
        text, weights = file.attrs["model_config"], file["model_weights"]
        layers = {
            name: re.sub("[/\0]", "", EVERYTHING) + name for name in weights.attrs["layer_names"]
        }
        for old, new in layers.items():
            text = text.replace(f'"name": "{old}"', f'"name": {json.dumps(new)}')
            weights.move(old, new)
        file.attrs["model_config"], weights.attrs["layer_names"] = text, list(layers.values())
    graph, data = gw.load(source), np.load(fixture.with_suffix(".npz"))
    assert any(MARKER in node.origin.name for node in graph.nodes)
    assert_converts(source, to, {graph.inputs[0].name: data["input_0"]}, [data["output_0"]], work)


def test_the_native_engine_and_its_cache(work, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CACHE", str(work / "cache"))
    model, inputs = network(BUNDLES, "output")
    source, expected = save(model), run_onnxruntime(model, inputs)
    for _ in ("cold", "warm"):
        outputs = gw.compile(source, engine="native", threads=1).run(inputs)
        assert list(outputs) == [y.name for y in model.graph.output]
        assert_matches(list(outputs.values()), expected)
    assert_inert(work / "cache")
    for file in set(work.parents[2].rglob("*.*")) - {work / source}:
        assert re.fullmatch(r"cache/[\w./-]+", str(file.relative_to(work)))


def test_no_output_climbs_out_of_an_npz_file_or_hides_another(work, capsys):
    kept = ["/head/Conv_output_0", "a", "..", "a..b/c", "%2E%2E/x", "file", "\n\u202e\\"]
    names = ["../x", "a/../../b", "..\\x", "a\0", "é" * 40_000, *kept, "a.npy"]
    nodes = [helper.make_node("Add", [x, "x"], [y]) for x, y in itertools.pairwise(["x", *names])]
    np.savez("in.npz", x=np.ones(1, np.float32))
    source = save(make_model(nodes, np.load("in.npz"), names))
    printed = printed_by(
        capsys, "run", source, "--data", "in.npz", "-o", "out.npz", "--engine=numpy"
    )
    for member in zipfile.ZipFile("out.npz").namelist():
        assert ".." not in re.split(r"[/\\]", member)
    outputs = np.load("out.npz")
    assert [outputs[key].item() for key in outputs] == list(range(2, len(names) + 2))
    assert [key for key, name in zip(outputs, names) if key == name] == kept
    assert repr(outputs.files[0]) in printed


@pytest.mark.parametrize(
    "command",
    [
        "run --engine numpy --trace",
        "run --engine numpy",
        "inspect",
        "ops --to onnx",
        "convert -o out.onnx",
    ],
)
def test_the_terminal_gets_no_controls(command, work, capsys):
    printed_by(capsys, *command.split(), save(network(TEXTS, "output")[0]))


def test_an_error_gets_no_controls(work, capsys):
    model, _ = network(TEXTS, "output")
    del model.functions[:]
    assert MARKER in printed_by(capsys, "run", save(model), status=2)
