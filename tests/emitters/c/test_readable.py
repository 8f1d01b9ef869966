"""The model's own part of the C: its names, functions, comments and layout."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from graphwright.emitters.c import generate
from graphwright.emitters.c.modules import MOST_LAYERS
from graphwright.emitters.c.symbols import short_names
from graphwright.emitters.c.text import WIDTH, bare, identifiers, indented
from graphwright.frontends.onnx import load
from tests.emitters.c.test_core import checked
from tests.support.models import make_model

SNAPSHOT = Path(__file__).with_name("two_layers.snapshot")
HOSTILE = [
    *("int", "errno", "linux", "near", "st_mtime", "NULL", "GW_OK", "pool", "forward", "m"),
    *("a.b", "a_b", "A_B", "a_b_1", "9", "名前", "", "x" * 5000, "$name ${x} {{ x }} %s%n"),
    *("*/ #error", '"); abort(); ("', "line\n#error\\", "??/", "w[0] w[W_int_weight]"),
]


def own_part(model):
    source = generate(load(model)).source
    return source[
        source.index("/* The model */") : source.index("gw_model *gw_model_new(int threads) {")
    ]


def generated_part(model):
    """The model's part without what is the same for every model."""
    fixed = r"/\* What all runs share.*?= model->weights\n\n"
    return re.sub(fixed, "", own_part(model), count=1, flags=re.DOTALL).rstrip() + "\n"


def functions(source):
    """The body of each module's function."""
    return dict(
        re.findall(r"int gw_forward_(\w+)\(gw_context \*m\) \{(.*?)\n\}", source, re.DOTALL)
    )


def floats(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32) / 2


def encoder(layers):
    """A model with the names that PyTorch's exporter gives."""
    nodes, constants, x = [], {}, "tokens"

    def add(module, kind, *operands, **shapes):
        scope = f"/encoder/{module}"
        for slot, shape in shapes.items():
            name = f"{scope[1:].replace('/', '.')}.{slot}"
            constants[name] = floats(len(constants), *shape)
            operands += (name,)
        nodes.append(helper.make_node(kind, operands, [f"{scope}/{kind}_0"], f"{scope}/{kind}"))
        return nodes[-1].output[0]

    for layer in range(layers):
        mlp = f"layer.{layer}/mlp"
        hidden = add(f"{mlp}/act", "Relu", add(f"{mlp}/up", "Gemm", x, weight=(4, 8), bias=(8,)))
        hidden = add(f"{mlp}/down", "Gemm", add(mlp, "Softmax", hidden), weight=(8, 4), bias=(4,))
        x = add(f"layer.{layer}/norm", "LayerNormalization", hidden, weight=(4,), bias=(4,))
    nodes[-1].output[0] = "scores"
    model = make_model(nodes, {"tokens": floats(0, 3, 4)}, ["scores"], constants)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


def test_a_small_model_reads_as_its_snapshot():
    assert generated_part(encoder(2)) == SNAPSHOT.read_text()


def test_functions_nest_as_the_modules_do():
    bodies = functions(own_part(encoder(3)))
    calls = {name: re.findall(r"gw_forward_(\w+)\(m\)", body) for name, body in bodies.items()}
    assert calls["encoder"] == ["layer_0", "layer_1", "layer_2"]
    assert calls["layer_1"] == ["layer_1_mlp"]
    assert "w[W_layer_1_up_bias]" in bodies["layer_1_mlp"]


@pytest.mark.parametrize("node_name", ["{}", "/{0}/{0}/MatMul"])
def test_hostile_names_stay_text(node_name):
    nodes, constants, x = [], {}, HOSTILE[-1]
    for index, name in enumerate(HOSTILE):
        weight, label = f"{name} " if name in ("", HOSTILE[-1]) else name, node_name.format(name)
        constants[weight] = floats(index, 4, 4)
        nodes += [
            helper.make_node("MatMul", [x, weight], [f"{name}:0"], label),
            helper.make_node("Softmax", [f"{name}:0"], [f"{name}:1"], f"{label}1"),
            helper.make_node("Sin", [f"{name}:1"], [x := f"{name}:2"], f"{label}2"),
        ]
    inputs = {HOSTILE[-1]: floats(0, 3, 4)}
    model = make_model(nodes, inputs, [x], constants, symbolic=[0])
    checked(model, inputs)
    program = generate(load(model))
    assert not program.lasting, "every weight is packed, whatever the comments and messages say"
    assert sorted(map(sorted, program.preparations)) == [[n] for n in range(len(HOSTILE))]
    found = identifiers(own_part(model))
    assert found.isdisjoint({"errno", "linux", "near", "st_mtime", "abort"})
    assert max(map(len, found)) < 63


def test_a_long_model_without_names_is_cut_into_even_parts():
    nodes = [helper.make_node("Softmax", [str(n)], [str(n + 1)], axis=n % 2) for n in range(70)]
    source = own_part(make_model(nodes, {"0": floats(0, 3, 4)}, ["70"]))
    counts = [body.count("-> float32") for body in functions(source).values()]
    assert source.count("Softmax ->") == 70
    assert MOST_LAYERS // 2 <= min(counts) <= max(counts) <= MOST_LAYERS
    assert max(map(len, source.splitlines())) <= WIDTH


def test_short_names_keep_what_tells_modules_apart():
    paths = [("net", "layer.0", "a", "dense"), ("net", "layer.0", "b", "dense"), ("net", "head")]
    names = short_names(paths)
    assert [names[path] for path in paths] == ["layer_0_a_dense", "layer_0_b_dense", "head"]


def test_strings_and_comments_hold_no_identifiers():
    code = 'f(a, "b \\" c /*", d); /* e " \n g */ h'
    assert identifiers(code) == {"f", "a", "d", "h"}


def test_only_brackets_round_a_whole_expression_go():
    assert bare("((float *)x + 1)") == "(float *)x + 1"
    for kept in ("(float)x", "(a + b) * (c + d)", "(&(pair){1, 2})"):
        assert bare(kept) == kept


def test_breaking_a_line_changes_neither_its_tokens_nor_its_strings():
    message = "one, two + \\042three\\042 (%lld " * 12
    line = f'f(a, "{message}", {", ".join(["g(first_size * second_size, (pair){1, 2})"] * 9)});'
    broken = indented([line])
    assert max(map(len, broken.splitlines())) <= WIDTH
    assert re.sub(r"\n +", " ", broken).replace('" "', "").strip() == line
