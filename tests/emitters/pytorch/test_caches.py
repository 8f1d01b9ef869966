"""State with numbered ports is one list, in PyTorch source and in NumPy source alike."""

from functools import cache

import numpy as np
import pytest
import torch

import graphwright as gw
from graphwright.errors import ModelError
from graphwright.ir import Origin, Scope, op
from graphwright.ir.builder import credited_to
from graphwright.ir.evaluate import evaluate
from graphwright.ir.ports import Ports
from graphwright.ir.state import State
from graphwright.runtime.containers import leaves, map_leaves
from tests.emitters.pytorch import decoders
from tests.emitters.pytorch.originals import without_names
from tests.emitters.pytorch.test_structure import SNAPSHOTS
from tests.ir.graphs import parameter, trace
from tests.support.files import assert_passes_ruff, edit
from tests.support.routes import import_file

TARGETS = ["pytorch", "numpy"]


@cache
def decoder(count, window=None, names="scopes"):
    original = decoders.decoder(count, window)
    model, state = decoders.exported(original)
    if names != "scopes":
        without_names(model, weights=names == "none")
    return original, gw.load(model, state=state)


def written(graph, folder, target="pytorch", **options):
    """The emitted model as a function of arrays, and its text."""
    gw.emit(graph, folder, to=target, **options)
    model = import_file(folder / "model.py").load()

    def call(*arguments):
        if target == "numpy":
            return model(*arguments)
        with torch.no_grad():
            return map_leaves(torch.Tensor.numpy, model(*map_leaves(torch.tensor, arguments)))

    return call, (folder / "model.py").read_text()


def assert_decodes(call, original):
    """A prompt with no cache, and then a token at a time, give what one long call does."""
    ids, positions = torch.randint(decoders.WORDS, (2, 7)), torch.arange(7).repeat(2, 1)
    with torch.no_grad():
        expected, kept = original(ids, positions, decoders.past_of(original, 2, 0))
    logits, past = call(ids.numpy()[:, :4], positions.numpy()[:, :4])
    for n in range(4, 7):
        step, past = call(ids.numpy()[:, n : n + 1], positions.numpy()[:, n : n + 1], past)
        logits = np.concatenate([logits, step], 1)
    assert type(past) is list and {type(entry) for entry in past} == {tuple}
    np.testing.assert_allclose(logits, expected, atol=1e-5)
    np.testing.assert_allclose(past, map_leaves(torch.Tensor.numpy, kept), atol=1e-5)


def test_the_source_is_as_reviewed(tmp_path):
    _, text = written(decoder(4, 2)[1], tmp_path)
    snapshot = SNAPSHOTS / "decoder.txt"
    if not snapshot.exists():
        snapshot.write_text(text)
        pytest.fail(f"wrote {snapshot.name}: read it, and commit it")
    assert text == snapshot.read_text()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("names", ["scopes", "weights", "none"])
def test_a_decoder_loops_over_its_layers(target, names, tmp_path):
    original, graph = decoder(4, 2, names)
    call, text = written(graph, tmp_path, target)
    assert_decodes(call, original)
    assert "for layer, (key, value), mask in zip(" in text
    assert text.count("rotate_half(") == 3


@pytest.mark.parametrize(("count", "flat"), [(1, False), (4, True)])
def test_the_list_does_not_need_a_loop(count, flat, tmp_path):
    original, graph = decoder(count, 2)
    assert_decodes(written(graph, tmp_path, flat=flat)[0], original)
    assert_passes_ruff(tmp_path)


def test_more_layers_take_no_more_lines(tmp_path):
    short, long = (written(decoder(n, 2)[1], tmp_path / str(n))[1] for n in (4, 6))
    assert short.count("\n") == long.count("\n")


@pytest.mark.parametrize("target", TARGETS)
def test_a_folder_verifies_and_reads_back_with_flat_ports(target, tmp_path):
    _, graph = decoder(4, 2)
    gw.emit(graph, tmp_path, to=target)
    assert gw.verify(graph, tmp_path)
    back = gw.load(tmp_path)
    assert Ports.of(back).inputs == Ports.of(graph).inputs
    assert (back.output_names, back.state) == (graph.output_names, graph.state)


def test_a_part_of_a_folder_keeps_the_state_that_it_reads(tmp_path):
    gw.emit(decoder(4, 2)[1], tmp_path)
    check = "        if input_ids.shape[1] > 99:\n            raise ValueError('too long')\n"
    edit(tmp_path / "model.py", "        present = []\n", f"{check}        present = []\n")
    part = gw.load(tmp_path, outputs=["layers.0.up_proj"])
    assert [pair.output for pair in part.state] == ["present.0.key", "present.0.value"]


def test_a_cache_that_does_not_fit_is_refused(tmp_path):
    original, graph = decoder(4, 2)
    call, _ = written(graph, tmp_path)
    ids, past = np.ones((2, 1), int), map_leaves(np.asarray, decoders.past_of(original, 2, 3))
    with pytest.raises(ValueError, match="shorter"):
        call(ids, ids, past[:3])
    with pytest.raises(ValueError, match=r"past_key_values must hold \[batch, 2, past, 4\]"):
        call(ids, ids, [*past[:3], (past[3][0], past[3][1][:1])])


def test_a_list_that_an_edit_left_behind_is_named(tmp_path):
    gw.emit(decoder(4, 2)[1], tmp_path)
    edit(tmp_path / "model.py", '{"past_key_values.0.key"', '{"past"')
    with pytest.raises(ModelError, match="LISTS has 'past', which INPUTS lacks"):
        gw.load(tmp_path)


def recurrence(names, shapes=None, kept=(), first=None):
    """A layer for each number in ``names``, which renews that number's state unless it is kept."""
    numbers = ["".join(filter(str.isdigit, name)) for name in names]

    def model(x, *state):
        made = list(state)
        for layer, number in enumerate(sorted(set(numbers))):
            with credited_to(Origin(scope=(Scope("layers"), Scope(str(layer), "Cell")))):
                x = op.Tanh(op.Linear(x, parameter(3, 3, name=f"layers.{layer}.weight_hh")))
                for index in (index for index, own in enumerate(numbers) if own == number):
                    if not names[index].endswith(kept):
                        made[index] = op.Concat(state[index], op.Unsqueeze(x, [1]), axis=1)
                    x = x + op.ReduceSum(made[index], [1], keepdims=False)
        return [x, *made]

    graph = trace(model, ("batch", 3), *(("batch", n, 3) for n in shapes or ["past"] * len(names)))
    for value, name in zip(graph.inputs[1:], names):
        value.name = name
    graph.output_names = ["y", *(f"new_{name}" for name in names)]
    graph.state = [State(f"new_{name}", name, first) for name in names]
    return graph


def numbered(*patterns, count=3):
    return [pattern.replace("#", str(n)) for n in range(count) for pattern in patterns]


LONG = numbered("c.#.decoder.key", "c.#.decoder.value", "c.#.encoder.key", "c.#.encoder.value")
FORMS = {
    "one tensor for each": (recurrence(numbered("h_#")), [[0, 1, 2]]),
    "the number last": (recurrence(numbered("h#", "c#")), [[(0, 1), (2, 3), (4, 5)]]),
    "by kind": (recurrence(numbered("k_#") + numbered("v_#")), [[0, 1, 2], [3, 4, 5]]),
    "long names": (recurrence(LONG), [[(0, 1, 2, 3), (4, 5, 6, 7), (8, 9, 10, 11)]]),
    "some handed on": (
        recurrence(LONG, kept=("encoder.key", "encoder.value")),
        [[(0, 1, 2, 3), (4, 5, 6, 7), (8, 9, 10, 11)]],
    ),
    "uneven": (recurrence(["c.0.conv", "c.2.key", "c.2.value"]), [[(0,), (1, 2)]]),
    "two lengths": (recurrence(numbered("h_#", count=5), "ababa"), [[0, 1, 2, 3, 4]]),
    "lengths of their own": (
        recurrence(numbered("c.#.k", "c.#.v"), "aabbcc"),
        [[(0, 1), (2, 3), (4, 5)]],
    ),
    "braces and quotes": (recurrence(numbered('{n}".#.\\')), [[0, 1, 2]]),
    "then another": (recurrence([*numbered("h_#"), "total"]), [[0, 1, 2], 3]),
    "a first value": (
        recurrence(numbered("h_#"), first=np.ones((1, 1, 3), np.float32)),
        [[0, 1, 2]],
    ),
    "one number": (recurrence(["h0", "c0"]), [0, 1]),
    "out of order": (recurrence(["h_0", "h_1", "h_3", "h_2"]), [0, 1, 2, 3]),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("form", FORMS)
def test_the_lists_follow_the_numbers_in_the_names(form, target, tmp_path):
    graph, layout = FORMS[form]
    sizes, random = {}, np.random.default_rng(0)
    shapes = [[sizes.setdefault(n, 3 + len(sizes)) for n in x.shape[:-1]] for x in graph.inputs]
    x, *state = (random.standard_normal([*shape, 3], np.float32) for shape in shapes)
    expected = evaluate(graph, [x, *state])
    call, text = written(graph, tmp_path, target)
    y, *made = call(x, *map_leaves(state.__getitem__, layout))
    assert map_leaves(lambda _: 0, made) == map_leaves(lambda _: 0, layout)
    for actual, wanted in zip(leaves([y, made]), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5)
    is_optional = all(isinstance(item, list) for item in layout) and form != "a first value"
    assert ("or None at first" in text) == is_optional
    if is_optional:
        empty = evaluate(graph, [x, *(item[:, :0] for item in state)])
        np.testing.assert_allclose(call(x)[0], empty[0], atol=1e-5)
    assert Ports.of(gw.load(tmp_path)).inputs == Ports.of(graph).inputs


def test_a_number_in_a_size_is_not_taken_for_the_layers(tmp_path):
    _, text = written(FORMS["one tensor for each"][0], tmp_path)
    assert '    OUTPUTS += [(f"new_h_{n}", "float32", ["batch", "past + 1", 3])]' in text


def test_every_form_satisfies_ruff(tmp_path):
    for index, (graph, _) in enumerate(FORMS.values()):
        gw.emit(graph, tmp_path / f"form{index}")
    assert_passes_ruff(tmp_path)
